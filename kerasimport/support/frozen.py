"""Dataclasses that are quick to define, for the many that every start defines."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """As `dataclass(frozen=True)`, which compiles six methods for each class: a fifth of a small conversion.

    This compiles `__init__` alone, and leaves it to mypy that nothing assigns to a field.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or one is made of its signature.
    made: Any = dataclass(cls, eq=False, repr=False)
    values = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    methods = {
        "__eq__": lambda self, other: (
            values(self) == values(other) if type(other) is type(self) else NotImplemented
        ),
        "__hash__": lambda self: hash(values(self)),
        "__repr__": _shown,
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _shown(self: Any) -> str:
    settings = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(settings)})"
