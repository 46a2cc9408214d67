"""The builtins and the methods of plain data that a function may call. None is looked up on the host."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from kerasimport import dialects, ops
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.values import TENSOR_OP_STEPS, Builtin, Message
from kerasimport.ir import Size, Tensor, sizes

TYPES: dict[str, type] = {
    "int": int, "float": float, "bool": bool, "str": str, "list": list, "tuple": tuple, "dict": dict,
}  # fmt: skip


class Library:
    def __init__(self, python: Semantics, call: Callable[..., Any]) -> None:
        self._python, self._call = python, call
        items, truth, operate = python.items, python.truth, python.operate
        self.builtins: dict[str, Callable[..., Any]] = {
            "abs": lambda x: operate("abs", x),
            "all": lambda values: all(map(truth, items(values))),
            "any": lambda values: any(map(truth, items(values))),
            "bool": truth,
            "dict": self._dict,
            "divmod": lambda a, b: (operate("//", a, b), operate("%", a, b)),
            "enumerate": lambda values, start=0: iter(
                list(enumerate(items(values), python.whole(start, "a count")))
            ),
            "filter": lambda test, values: self._lazy(
                x for x in items(values) if truth(x if test is None else call(test, x))
            ),
            "float": self._float,
            "int": self._int,
            "isinstance": self._isinstance,
            "len": self._len,
            "list": lambda values=(): items(values),
            "map": lambda function, *columns: self._lazy(call(function, *row) for row in self._rows(columns)),
            "max": lambda *values: self._extreme(max, sizes.maximum, values),
            "min": lambda *values: self._extreme(min, sizes.minimum, values),
            "pow": lambda a, b: operate("**", a, b),
            "print": lambda *values, **options: None,
            "range": lambda *bounds: (
                items(self._range(*bounds)) if self._is_python2 else self._range(*bounds)
            ),
            "reduce": lambda function, values, *first: reduce(
                lambda a, b: call(function, a, b), items(values), *first
            ),
            "reversed": lambda values: reversed(items(values)),
            "round": self._round,
            "slice": lambda *bounds: python.built(slice(*bounds)),
            "sorted": lambda values, reverse=False: sorted(
                python.key(list(values) if isinstance(values, set | frozenset | dict) else items(values)),
                reverse=truth(reverse),
            ),
            "str": lambda value: python.format("{}", "{}", "{}", [value]),
            "sum": lambda values, start=0: reduce(lambda a, b: operate("+", a, b), items(values), start),
            "tuple": lambda values=(): python.built(tuple(items(values))),
            "xrange": self._range,
            "zip": lambda *columns: self._lazy(self._rows(columns)),
        }

    def method(self, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The result of a method of a list, a tuple, a dict or text. NotImplemented for any other."""
        python = self._python
        python.budget.spend(len(owner) // 16 if isinstance(owner, list | dict | str) else 0)
        match owner, name, args if not kwargs else None:
            case list(), "append", [item]:
                return owner.append(item)
            case list(), "extend", [more]:
                return owner.extend(python.items(more))
            case list(), "insert", [place, item]:
                return owner.insert(python.whole(place, "an index"), item)
            case list(), "pop", [] | [_]:
                return owner.pop(*(python.whole(place, "an index") for place in args))
            case list(), "reverse", []:
                return owner.reverse()
            case list() | dict(), "copy", []:
                return python.built(owner.copy())
            case list() | tuple(), "index", [item]:
                return python.key(owner).index(python.key(item))
            case dict(), "get", [key, *default]:
                return owner.get(python.key(key), *default)
            case dict(), "keys" | "values" | "items", []:
                pairs = [(key, owner[key]) for key in python.items(owner)]
                return pairs if name == "items" else [pair[name == "values"] for pair in pairs]
            case str(), "format", _:
                return Message() if kwargs else python.format(owner, "{}", "{}", args)
            case str(), "lower" | "upper", []:
                return owner.lower() if name == "lower" else owner.upper()
            case str(), "startswith" | "endswith", [str(part)]:
                return owner.startswith(part) if name == "startswith" else owner.endswith(part)
        return NotImplemented

    @property
    def _is_python2(self) -> bool:
        return self._python.python < (3, 0)

    def _lazy(self, values: Iterable[Any]) -> Any:
        return list(values) if self._is_python2 else iter(list(values))

    def _rows(self, columns: Iterable[Any]) -> list[tuple[Any, ...]]:
        return list(zip(*map(self._python.items, columns), strict=False))

    def _range(self, *bounds: Any) -> range:
        return range(*(self._python.whole(bound, "a loop's length") for bound in bounds))

    def _dict(self, pairs: Any = (), /, **named: Any) -> dict[Any, Any]:
        pairs = map(
            self._python.items, self._python.items(list(pairs.items()) if isinstance(pairs, dict) else pairs)
        )
        return {self._python.key(key): value for key, value in pairs} | named

    def _len(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.shape[0]
        if not isinstance(value, list | tuple | dict | set | frozenset | str | range | np.ndarray):
            raise self._python.misuse(value)
        return len(value)

    def _number(self, value: Any) -> Any:
        return self._python.known(self._python.data(value), "a Python number")

    def _int(self, value: Any) -> int | Size:
        number = self._number(value)
        return number if isinstance(number, Size) else int(number)

    def _float(self, value: Any) -> float | Tensor:
        if isinstance(number := self._number(value), Size):
            self._python.budget.spend(TENSOR_OP_STEPS)
            return ops.constant(number, self._python.context.dtype)
        return float(number)

    def _round(self, value: Any, ndigits: Any = None) -> int | float:
        number = self._number(value)
        digits = None if ndigits is None else self._python.whole(ndigits, "a number of digits")
        if isinstance(number, Size) or abs(digits or 0) > 300 or (digits and self._is_python2):
            raise UnsupportedError("this use of round() is not supported")
        if self._is_python2:  # It rounds halves away from zero, and gives a float.
            return math.copysign(math.floor(abs(number) + 0.5), number)
        rounded: int | float = round(number, digits)
        return rounded

    def _extreme(self, plain: Callable[..., Any], symbolic: Callable[..., Any], values: Any) -> Any:
        numbers = [self._number(x) for x in self._python.items(values[0] if len(values) == 1 else values)]
        if not any(isinstance(number, Size) for number in numbers):
            return plain(numbers)
        self._python.budget.spend(TENSOR_OP_STEPS * len(numbers) ** 2)
        return symbolic(*(n if isinstance(n, Size) else self._python.whole(n, "a size") for n in numbers))

    def _isinstance(self, value: Any, kinds: Any) -> bool:
        for kind in (kinds := kinds if isinstance(kinds, tuple) else (kinds,)):
            if not isinstance(kind, Builtin) or kind.name not in TYPES:
                raise UnsupportedError(f"isinstance() is supported for {', '.join(TYPES)} only")
        if isinstance(self._python.data(value), Size | dialects.DTypeName):
            raise UnsupportedError("isinstance() is not supported on an unknown size or a dtype")
        return isinstance(value, tuple(TYPES[kind.name] for kind in kinds))
