"""A table of functions by type, which a decorator fills."""

from collections.abc import Callable
from typing import TypeVar, cast

Function = TypeVar("Function")
Entry = TypeVar("Entry")


class Registry(dict[type, Function]):
    def register(self, *types: type) -> Callable[[Entry], Entry]:
        def enter(function: Entry) -> Entry:
            self.update(dict.fromkeys(types, cast(Function, function)))
            return function

        return enter
