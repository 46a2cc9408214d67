"""Python's operators, truth and iteration: on plain data here, and on tensors through the table."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType, GeneratorType, NoneType
from typing import TypeVar

import numpy as np

from kerasimport import dialects, ops
from kerasimport.dialects.operators import OPERATORS
from kerasimport.errors import LimitError, UnsupportedError
from kerasimport.interpreter.failures import failure, natively
from kerasimport.interpreter.names import how_to_define
from kerasimport.interpreter.program import NOTHING, Version
from kerasimport.interpreter.values import (
    MOST_BITS,
    TENSOR_OP_STEPS,
    Budget,
    Builtin,
    DottedName,
    Method,
    UnknownText,
)
from kerasimport.ir import Size, Tensor
from kerasimport.ir.arithmetic import holds_symbols
from kerasimport.ir.graph import ancestors
from kerasimport.support.structures import leaves, replace_leaves

T = TypeVar("T")
_ARRAY = Tensor | Size | np.ndarray | np.generic
_SEQUENCES = (list, tuple, str)
_PLAIN = (*_SEQUENCES, int, float, complex, bytes, dict, set, frozenset, slice, range, NoneType, EllipsisType)
_ORDERINGS = ("<", "<=", ">", ">=")
_ON_NUMBERS: dict[str, Callable[..., object]] = OPERATORS | {"<<": operator.lshift, ">>": operator.rshift}
_ON_NUMBERS["~"] = lambda n: -n - 1


class Semantics:
    def __init__(self, context: dialects.Context, version: Version) -> None:
        self.context, self.budget, self.version = context, Budget(), version
        self._first_serial = ops.constant(0).node.serial

    def data(self, value: T) -> T:
        """`value`, which must be data or tensors throughout."""
        self.budget.weigh(value)
        pending: list[object] = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, list | tuple | dict):
                pending += item.values() if isinstance(item, dict) else item
            elif isinstance(item, slice):
                pending += item.start, item.stop, item.step
            elif isinstance(item, Tensor) and item.dtype.kind != "f":
                self._pay_for_history(item)
            elif not isinstance(item, (_PLAIN, _ARRAY)):
                raise self.misuse(item)
        return value

    def _pay_for_history(self, x: Tensor) -> None:
        """Whether a size is known at import is worked out from all the nodes that led to it."""
        self.budget.spend(4 * len(ancestors([x], lambda tensor: tensor.node.serial > self._first_serial)))

    def for_table(self, value: object) -> object:
        """A graph's constant may keep an array's memory, which the function may go on to change."""
        copied = replace_leaves(self.data(value), np.ndarray, lambda array: self.paid_for(array).copy())
        return replace_leaves(copied, range, list)

    def misuse(self, value: object) -> UnsupportedError:
        """Why `value` cannot serve as data."""
        match value:
            case DottedName(path) if "." in path and dialects.canonical(path.partition(".")[0]):
                reason = f"uses {path:.100}, which is not among the supported constants"
            case DottedName(path):
                reason = f"uses {path:.100} as a value, which was not saved. {how_to_define(path)}"
            case Method(name=name):
                reason = f"uses the attribute .{name:.100}, which is not supported"
            case Builtin(name):
                reason = f"uses {name} as a value. If that was a variable: {how_to_define(name)}"
            case UnknownText():
                reason = "computes with formatted text, which is supported for plain {} and %d only"
            case _:
                reason = f"computes with a {type(value).__name__}, which is not supported"
        return UnsupportedError(reason)

    def known(self, value: object, purpose: str) -> object:
        """A number, a Size or a list of them, for something that Python itself must decide."""
        if isinstance(value, Tensor):
            self._pay_for_history(value)
            if (value := dialects.known_value(value)) is None:
                raise UnsupportedError(f"{purpose} depends on a tensor's value, which is unknown at import")
        return value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value

    def whole(self, value: object, purpose: str) -> int:
        if isinstance(value := self.known(self.data(value), purpose), Size):
            raise UnsupportedError(f"{purpose} depends on the size {value}, which is unknown at import")
        return natively(operator.index, value)

    def truth(self, value: object) -> bool:
        if isinstance(value, DottedName | Method | UnknownText):
            raise self.misuse(value)
        if isinstance(value := self.known(value, "a branch"), Size):
            return self.truth(self.operate("!=", value, 0))
        return natively(bool, value)

    def iterate(self, value: object) -> Iterator[object]:
        if isinstance(value, Tensor | np.ndarray):
            items = dialects.unpack(value)
            self.budget.spend(len(items) * (TENSOR_OP_STEPS if isinstance(value, Tensor) else 1))
            return iter(items)
        is_ordered = isinstance(value, dict) and self.version >= (3, 6)
        if isinstance(value, set | frozenset | dict) and len(value) > 1 and not is_ordered:
            raise UnsupportedError(
                f"iterates over a {type(value).__name__}, whose order the file does not tell"
            )
        if not isinstance(value, (_PLAIN, Iterator)):
            raise self.misuse(value)
        return natively(iter, value)

    def advance(self, iterator: object) -> object:
        """The next item, or NOTHING."""
        if isinstance(iterator, GeneratorType) and not iterator.gi_running:
            with self.budget.deeper():
                return next(iterator, NOTHING)
        try:
            return natively(next, iterator, NOTHING)
        except RuntimeError as error:  # A dict or a set has changed its size.
            raise failure(str(error)) from None

    def items(self, value: object) -> list[object]:
        iterator, items = self.iterate(value), []
        while (item := self.advance(iterator)) is not NOTHING:
            self.budget.spend(1)
            items.append(item)
        return items

    def concrete(self, value: object) -> object:
        """Data that Python can compare."""
        if isinstance(value := self.data(value), np.generic):
            return value.item()
        if holds_symbols(value):
            raise UnsupportedError("a key depends on a tensor or a size that is unknown at import")
        return value

    def key(self, value: object) -> object:
        """A key of a dict or a member of a set."""
        natively(hash, value := self.concrete(value))
        return value

    def operate(self, symbol: str, *operands: object) -> object:
        if all(isinstance(each, int | float) and not isinstance(each, np.generic) for each in operands):
            return self._on_numbers(symbol, *operands)
        match symbol, operands:
            case "not" | "bool", [value]:
                return self.truth(value) == (symbol == "bool")
            case "is" | "is not", [a, b]:
                return self._same(a, b) == (symbol == "is")
            case "in" | "not in", [item, container]:
                return self._contains(container, item) == (symbol == "in")
            case "[]", [container, key]:
                return self._item(container, key)
            case "%", [str(template), values]:
                return self.format(template, "%[ds]", "%", values if isinstance(values, tuple) else [values])
            case "+", [UnknownText(), _] | [_, UnknownText()]:
                return UnknownText()
            case "+", [list() | tuple() as a, list() | tuple() as b]:
                # Saving turns tuples into lists, so the two are mixed freely.
                return self.built((type(a) if type(a) is type(b) else tuple)([*a, *b]))
            case "+", [str(a), str(b)]:
                self.budget.spend(len(a) + len(b))
                return a + b
            case "*", [list() | tuple() | str() as items, int() | np.integer() | Size() as count]:
                times = self.whole(count, "a list's length")
                self.budget.spend(len(items) * times)
                return natively(operator.mul, items, times)
            case "*", [int() | np.integer() | Size() as count, list() | tuple() | str() as items]:
                return self.operate("*", items, count)
            case "==" | "!=", [a, b] if not isinstance(a, _ARRAY) and not isinstance(b, _ARRAY):
                return self._equal(self.data(a), self.data(b)) == (symbol == "==")
            case _, [a, b] if (
                symbol in _ORDERINGS and isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES)
            ):
                return natively(OPERATORS[symbol], self.concrete(a), self.concrete(b))
        return self._in_table(symbol, *operands)

    def update(self, symbol: str, target: object, other: object) -> object:
        """`target += other` and its like, which change a list or an array for all that hold it."""
        result = self.operate(symbol, target, self.items(other) if isinstance(other, range) else other)
        if isinstance(target, list) and isinstance(result, list | tuple):
            target[:] = result
        elif isinstance(target, np.ndarray) and target.ndim and isinstance(result, np.ndarray):
            natively(np.copyto, target, result)
        else:
            return result
        return target

    def built(self, container: T) -> T:
        """Bound a new tuple's depth too, since Python hashes one without a check."""
        self.budget.weigh(container)
        return container

    def format(self, template: str, field: str, special: str, values: Sequence[object]) -> str | UnknownText:
        """Fill in the plain fields of a template, if ints and text are all there is to fill in."""
        self.budget.spend(len(template))
        pieces = re.split(field, template)
        plain = all(type(value) is int or isinstance(value, str) for value in values)
        if not plain or len(pieces) != len(values) + 1 or set(special) & set("".join(pieces)):
            return UnknownText()
        self.budget.spend(sum(len(str(value)) for value in values))
        return "".join(f"{piece}{value}" for piece, value in zip(pieces, [*values, ""], strict=True))

    def _in_table(self, symbol: str, *operands: object) -> object:
        self.budget.spend(TENSOR_OP_STEPS)
        return self.paid_for(dialects.operate(self.context, symbol, *map(self.for_table, operands)))

    def paid_for(self, result: T) -> T:
        """The table bounds each array and each list of pieces, and the budget bounds them all together."""
        if isinstance(result, np.ndarray):
            self.budget.spend(result.size // 256)
        elif isinstance(result, list):
            self.budget.spend(TENSOR_OP_STEPS * len(leaves(result, Tensor)))
        return result

    def _on_numbers(self, symbol: str, *numbers: object) -> object:
        a, b = numbers[0], numbers[-1]
        if symbol == "/2":
            symbol = "//" if isinstance(a, int) and isinstance(b, int) else "/"
        if symbol not in _ON_NUMBERS:
            outcomes = {"not": not a, "bool": bool(a), "is": self._same(a, b), "is not": not self._same(a, b)}
            if symbol not in outcomes:
                raise failure(f"{symbol} does not apply to numbers")
            return outcomes[symbol]
        if isinstance(a, int) and isinstance(b, int) and symbol in ("*", "**", "<<"):
            growth = {"*": a.bit_length() + b.bit_length(), "**": (abs(a) - 1).bit_length() * b, "<<": b}
            if max(growth[symbol], a.bit_length()) > MOST_BITS and abs(a) > (symbol == "**"):
                raise LimitError(f"its function makes a number of over {MOST_BITS} bits")
        return natively(_ON_NUMBERS[symbol], *numbers)

    def _same(self, a: object, b: object) -> bool:
        for value in (a, b):
            is_unknown = isinstance(value, DottedName) and not dialects.canonical(value.path)
            if is_unknown or isinstance(value, Method):
                raise self.misuse(value)
        if isinstance(a, str | Tensor | Builtin) or type(a) is type(b) is int:
            return isinstance(b, str | Tensor | Builtin | int) and bool(a == b)
        return a is b

    def _equal(self, a: object, b: object) -> bool:
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            pairs = zip(a, b, strict=False)
            return len(a) == len(b) and all(self.truth(self.operate("==", x, y)) for x, y in pairs)
        return natively(operator.eq, self.concrete(a), self.concrete(b)) is True

    def _contains(self, container: object, item: object) -> bool:
        if isinstance(container, str | dict | set | frozenset):
            self.budget.spend(len(container) if isinstance(container, str) else 0)
            return natively(operator.contains, container, self.concrete(item))
        others = self.items(container)
        if item is None:
            return any(other is None for other in others)
        return any(other is item or self.truth(self.operate("==", other, item)) for other in others)

    def _item(self, container: object, key: object) -> object:
        if isinstance(container, dict):
            return natively(operator.getitem, container, self.key(key))
        if isinstance(container, list) and (key is None or isinstance(key, tuple)):
            # Only an array takes such a key, and tf.keras saves an array as a list.
            container = dialects.call(self.context, "np.array", [self.data(container)], {})
        if isinstance(container, np.ndarray) and not holds_symbols(self.data(key)):
            # Without a copy, so that a view stays one.
            return self.paid_for(dialects.operate(self.context, "[]", container, key))
        if not isinstance(container, list | tuple | str | range):
            return self._in_table("[]", container, key)
        key = self.index(key)
        self.budget.spend(len(container) if isinstance(key, slice) else 0)
        return natively(operator.getitem, container, key)

    def index(self, key: object) -> int | slice:
        if isinstance(key, slice):
            bounds = key.start, key.stop, key.step
            return slice(*(n if n is None else self.whole(n, "an index") for n in bounds))
        return self.whole(key, "an index")

    def store(self, container: object, key: object, value: object) -> None:
        if isinstance(container, dict):
            container[self.key(key)] = value
        elif isinstance(container, list):
            self.budget.spend(len(container) if isinstance(key, slice) else 0)
            value = self.items(value) if isinstance(key, slice) else value
            natively(operator.setitem, container, self.index(key), value)
        elif isinstance(container, np.ndarray) and container.flags.writeable:
            self.budget.spend(TENSOR_OP_STEPS + container.size // 128)
            parts = key if isinstance(key, tuple) else (key,)
            place = tuple(... if part is ... else self.index(part) for part in parts)
            natively(operator.setitem, container, place, self.concrete(value))
        else:
            raise UnsupportedError("assigns to an item of a tensor, which is not supported")

    def delete(self, container: object, key: object) -> None:
        if not isinstance(container, list | dict):
            raise failure("only a list or a dict can lose an item")
        self.budget.spend(len(container) // 16)
        place = self.index(key) if isinstance(container, list) else self.key(key)
        natively(operator.delitem, container, place)
