"""The custom objects that count for every load, as Keras keeps them."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from types import MappingProxyType
from typing import Self, TypeVar

T = TypeVar("T", bound=Callable[..., object])

_everywhere: dict[str, object] = {}
_in_scope: ContextVar[Mapping[str, object]] = ContextVar("custom objects", default=MappingProxyType({}))


def get_custom_objects() -> dict[str, object]:
    return _everywhere


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[T], T]:
    def register(value: T) -> T:
        _everywhere[f"{package}>{name or value.__name__}"] = value
        return value

    return register


class CustomObjectScope:
    def __init__(
        self, *tables: Mapping[str, object], custom_objects: Mapping[str, object] | None = None
    ) -> None:
        self._objects = {name: x for table in (*tables, custom_objects or {}) for name, x in table.items()}
        self._tokens: list[Token[Mapping[str, object]]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_in_scope.set({**_in_scope.get(), **self._objects}))
        return self

    def __exit__(self, *_: object) -> None:
        _in_scope.reset(self._tokens.pop())


custom_object_scope = CustomObjectScope


def objects_in_force(given: Mapping[str, object] | None) -> dict[str, object]:
    return {**_everywhere, **_in_scope.get(), **(given or {})}
