"""The namespaces, functions, classes and instances that source makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.blocks import Place
from kerasimport.interpreter.source.unknowns import Transient, Unknown
from kerasimport.interpreter.values import Function

OPEN_ARGUMENTS = "**"  # The keyword of an Unknown that was spread into a call, and may hold any argument.


class TensorShape(tuple[object, ...]):
    """A shape in tf.keras, which is no tuple to `isinstance`."""


class RaisedError(Exception):
    """An exception of the source's. `kind` is None where a statement cannot be replayed at all."""

    def __init__(self, kind: str | None, place: Place) -> None:
        self.kind, self.place = kind, place


@dataclass(eq=False, repr=False)
class Namespace(Transient):
    """A module's names, a call's, or those of a class's body."""

    names: dict[str, object] = field(default_factory=dict)
    parent: Namespace | None = None
    function: SourceFunction | None = None
    is_class: bool = False
    shared: dict[str, Namespace] = field(default_factory=dict)  # By `global` and `nonlocal`.

    def chain(self) -> Iterator[Namespace]:
        namespace: Namespace | None = self
        while namespace:
            yield namespace
            namespace = namespace.parent

    @property
    def module(self) -> Module:
        *_, outermost = self.chain()
        assert isinstance(outermost, Module)
        return outermost


@dataclass(eq=False, repr=False)
class Module(Namespace):
    path: Path = field(default_factory=Path)  # Without its suffix. A package's is its folder.
    is_package: bool = False
    stars: list[object] = field(default_factory=list)  # The libraries of which it imports everything.


@dataclass(eq=False, repr=False)
class SourceFunction(Function, Transient):
    home: Namespace = field(default_factory=Module)
    place: Place = field(default=Place(""))
    mentions: frozenset[str] = frozenset()
    owner: Class | None = None  # The class in whose body it stands, for `super()`.


@dataclass(eq=False, repr=False)
class Native(Transient):
    """A function of ours that stands for a library's. In a class, it is a method."""

    function: Callable[..., object]
    name: str = ""


@dataclass(eq=False, repr=False)
class Partial(Transient):
    """A bound method, or what `functools.partial` makes."""

    function: object
    args: tuple[object, ...] = ()
    kwargs: dict[str, object] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Descriptor:
    kind: str  # "property", "classmethod" or "staticmethod".
    function: object
    setter: object = None


@dataclass(eq=False, repr=False)
class Class(Transient):
    name: str
    bases: tuple[Class | Unknown, ...] = ()
    names: dict[str, object] = field(default_factory=dict)
    place: Place | None = None  # None for a library's.
    make: Callable[[Class], Instance] | None = None  # A library's own kind of instance.
    order: tuple[Class | Unknown, ...] = field(init=False)

    def __post_init__(self) -> None:
        # Of a base that stands twice, the last counts: Python's order, for all but contrived hierarchies.
        every = [each for base in self.bases for each in (base.order if isinstance(base, Class) else [base])]
        self.order = (self, *reversed(dict.fromkeys(reversed(every))))

    @property
    def classes(self) -> list[Class]:
        return [each for each in self.order if isinstance(each, Class)]

    def find(self, name: str, after: Class | None = None) -> object:
        """A member, or NOTHING. A base that is not at hand may have any."""
        for each in self.order[self.order.index(after) + 1 if after in self.order else 0 :]:
            if isinstance(each, Unknown):
                return NOTHING if name.startswith("__") else each
            if name in each.names:
                return each.names[name]
        return NOTHING

    def defines(self, name: str) -> bool:
        """Whether the source, and not a library, gives it this member."""
        return any(name in each.names for each in self.classes if each.place)


@dataclass(eq=False, repr=False)
class Instance(Transient):
    cls: Class
    names: dict[str, object] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Super:
    after: Class
    owner: Instance | Class


def native_class(name: str, members: dict[str, Callable[..., object]], *bases: Class) -> Class:
    """A key may hold several names. One that starts with "@" is a property."""
    names: dict[str, object] = {}
    for keys, function in members.items():
        for key in keys.split():
            native = Native(function, key.lstrip("@"))
            names[native.name] = Descriptor("property", native) if key[0] == "@" else native
    return Class(name, bases, names)
