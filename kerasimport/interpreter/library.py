"""The builtins and the methods of plain data that a function may call. None is looked up on the host."""

import inspect
import math
import operator
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import partial, reduce

from kerasimport import dialects, ops
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure, natively
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.values import TENSOR_OP_STEPS, Builtin, UnknownText
from kerasimport.ir import Size, Tensor, sizes

TYPES: dict[str, type] = {
    "int": int, "float": float, "bool": bool, "str": str, "list": list, "tuple": tuple, "dict": dict,
}  # fmt: skip


class Library:
    def __init__(self, python: Semantics, call: Callable[..., object]) -> None:
        self._python, self._call = python, call
        items, truth, operate = python.items, python.truth, python.operate
        self.builtins: dict[str, Callable[..., object]] = {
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
            "reduce": self._reduce,
            "reversed": lambda values: reversed(items(values)),
            "round": self._round,
            "slice": lambda *bounds: python.built(natively(slice, *bounds)),
            "sorted": self._sorted,
            "str": lambda value: python.format("{}", "{}", "{}", [value]),
            "sum": lambda values, start=0: reduce(lambda a, b: operate("+", a, b), items(values), start),
            "tuple": lambda values=(): python.built(tuple(items(values))),
            "xrange": self._range,
            "zip": lambda *columns: self._lazy(self._rows(columns)),
        }

    def builtin(self, name: str, args: list[object], kwargs: dict[str, object]) -> object:
        try:
            inspect.signature(self.builtins[name]).bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"this call of {name}() is not supported: {error!s:.200}") from None
        return self.builtins[name](*args, **kwargs)

    def method(self, owner: object, name: str, args: list[object], kwargs: dict[str, object]) -> object:
        """The result of a method of a list, a tuple, a dict or text. NotImplemented for any other."""
        python = self._python
        python.budget.spend(len(owner) // 16 if isinstance(owner, list | dict | str) else 0)
        match owner, name, args if not kwargs else None:
            case list(), "append", [item]:
                return natively(owner.append, item)
            case list(), "extend", [more]:
                return natively(owner.extend, python.items(more))
            case list(), "insert", [place, item]:
                return natively(owner.insert, python.whole(place, "an index"), item)
            case list(), "pop", [] | [_]:
                return natively(owner.pop, *(python.whole(place, "an index") for place in args))
            case list(), "reverse", []:
                return natively(owner.reverse)
            case list() | dict(), "copy", []:
                return python.built(owner.copy())
            case list() | tuple(), "index", [item]:
                return natively(operator.indexOf, python.concrete(owner), python.concrete(item))
            case dict(), "get", [key, *default]:
                return natively(owner.get, python.key(key), *default)
            case dict(), "keys" | "values" | "items", []:
                pairs = [(key, owner[key]) for key in python.items(owner)]
                return pairs if name == "items" else [pair[name == "values"] for pair in pairs]
            case str(), "format", _:
                return UnknownText() if kwargs else python.format(owner, "{}", "{}", args)
            case str(), "lower" | "upper", []:
                return owner.lower() if name == "lower" else owner.upper()
            case str(), "startswith" | "endswith", [str(part)]:
                return owner.startswith(part) if name == "startswith" else owner.endswith(part)
        return NotImplemented

    @property
    def _is_python2(self) -> bool:
        return self._python.version < (3, 0)

    def _lazy(self, values: Iterable[object]) -> object:
        return list(values) if self._is_python2 else iter(list(values))

    def _rows(self, columns: Iterable[object]) -> list[tuple[object, ...]]:
        return list(zip(*map(self._python.items, columns), strict=False))

    def _range(self, *bounds: object) -> range:
        numbers = natively(range, *(self._python.whole(bound, "a loop's length") for bound in bounds))
        natively(len, numbers)  # Which overflows for a vast one.
        return numbers

    def _reduce(self, function: object, values: object, first: object = NOTHING) -> object:
        if not (items := [first] * (first is not NOTHING) + self._python.items(values)):
            raise failure("reduce() has no values")
        return reduce(lambda a, b: self._call(function, a, b), items)

    def _sorted(self, values: object, reverse: object = False) -> list[object]:
        items = list(values) if isinstance(values, set | frozenset | dict) else self._python.items(values)
        return natively(partial(sorted, reverse=self._python.truth(reverse)), self._python.concrete(items))

    def _dict(self, pairs: object = (), /, **named: object) -> dict[object, object]:
        python = self._python
        rows = map(python.items, python.items(list(pairs.items()) if isinstance(pairs, dict) else pairs))
        return natively(dict, [[*map(python.key, row[:1]), *row[1:]] for row in rows]) | named

    def _len(self, value: object) -> object:
        if isinstance(value, Tensor) and value.ndim:
            return value.shape[0]
        return natively(len, value if isinstance(value, Sized) else self._python.data(value))

    def _number(self, value: object) -> object:
        return self._python.known(self._python.data(value), "a Python number")

    def _int(self, value: object) -> int | Size:
        number = self._number(value)
        return number if isinstance(number, Size) else natively(int, number)

    def _float(self, value: object) -> float | Tensor:
        if isinstance(number := self._number(value), Size):
            self._python.budget.spend(TENSOR_OP_STEPS)
            return ops.constant(number, self._python.context.dtype)
        return natively(float, number)

    def _round(self, value: object, ndigits: object = None) -> object:
        number = self._number(value)
        digits = None if ndigits is None else self._python.whole(ndigits, "a number of digits")
        if isinstance(number, Size) or abs(digits or 0) > 300 or (digits and self._is_python2):
            raise UnsupportedError("this use of round() is not supported")
        if self._is_python2 and isinstance(number, int | float):  # It rounds halves away from zero.
            return math.copysign(natively(math.floor, natively(math.fabs, number) + 0.5), number)
        return natively(round, number, digits)

    def _extreme(
        self, plain: Callable[..., object], symbolic: Callable[..., object], values: Sequence[object]
    ) -> object:
        numbers = [self._number(x) for x in self._python.items(values[0] if len(values) == 1 else values)]
        if not any(isinstance(number, Size) for number in numbers):
            return natively(plain, numbers)
        self._python.budget.spend(TENSOR_OP_STEPS * len(numbers) ** 2)
        return symbolic(*(n if isinstance(n, Size) else self._python.whole(n, "a size") for n in numbers))

    def _isinstance(self, value: object, kinds: object) -> bool:
        kinds = kinds if isinstance(kinds, tuple) else (kinds,)
        types = tuple(TYPES[kind.name] for kind in kinds if isinstance(kind, Builtin) and kind.name in TYPES)
        if len(types) != len(kinds):
            raise UnsupportedError(f"isinstance() is supported for {', '.join(TYPES)} only")
        if isinstance(self._python.data(value), Size | dialects.DTypeName):
            raise UnsupportedError("isinstance() is not supported on an unknown size or a dtype")
        return isinstance(value, types)
