"""Python's operators, truth and iteration: on plain data here, and on tensors through the table."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kerasimport import dialects, ops
from kerasimport.errors import LimitError, UnsupportedError
from kerasimport.interpreter.names import how_to_define
from kerasimport.interpreter.values import MOST_BITS, TENSOR_OP_STEPS, Budget, Builtin, Message, Method, Name
from kerasimport.ir import Size, Tensor
from kerasimport.support.structures import leaves, replace_leaves

Array = Tensor | Size | np.ndarray | np.generic
_NUMBER = int | float
_SEQUENCE: Any = list | tuple | str
_PLAIN = _NUMBER | _SEQUENCE | bytes | dict | set | frozenset | slice | range | type(None) | type(...)
_ORDERINGS: dict[str, Callable[..., Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_ON_NUMBERS: dict[str, Callable[..., Any]] = _ORDERINGS | {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": operator.lshift, ">>": operator.rshift, "==": operator.eq, "!=": operator.ne,
    "neg": operator.neg, "pos": operator.pos, "~": lambda n: -n - 1, "abs": operator.abs,
}  # fmt: skip


class Semantics:
    def __init__(self, context: dialects.Context, budget: Budget, python: tuple[int, int]) -> None:
        self.context, self.budget, self.python = context, budget, python
        self._first_serial = ops.constant(0).node.serial

    def data(self, value: Any) -> Any:
        """`value`, which must be data or tensors throughout."""
        self.budget.weigh(value)
        pending = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, list | tuple | dict):
                pending += item.values() if isinstance(item, dict) else item
            elif isinstance(item, slice):
                pending += item.start, item.stop, item.step
            elif isinstance(item, Tensor) and item.dtype.kind != "f":
                self._pay_for_history(item)
            elif not isinstance(item, _PLAIN | Array):
                raise self.misuse(item)
        return value

    def _pay_for_history(self, x: Tensor) -> None:
        """Whether a size is known at import is worked out from all the nodes that led to it."""
        seen, pending = set(), [x.node]
        while pending:
            if (node := pending.pop()).serial > self._first_serial and node not in seen:
                seen.add(node)
                pending += [tensor.node for tensor in node.inputs]
        self.budget.spend(4 * len(seen))

    def for_table(self, value: Any) -> Any:
        """A graph's constant may keep an array's memory, which the function may go on to change."""
        copied = replace_leaves(self.data(value), np.ndarray, lambda array: self.paid_for(array).copy())
        return replace_leaves(copied, range, list)

    def misuse(self, value: Any) -> UnsupportedError:
        """Why `value` cannot serve as data."""
        match value:
            case Name(path) if "." in path and dialects.canonical(path.partition(".")[0]):
                return UnsupportedError(f"uses {path:.100}, which is not among the supported constants")
            case Name(path):
                return UnsupportedError(
                    f"uses {path:.100} as a value, which was not saved. {how_to_define(path)}"
                )
            case Method(name=name):
                return UnsupportedError(f"uses the attribute .{name:.100}, which is not supported")
            case Builtin(name):
                return UnsupportedError(
                    f"uses {name} as a value. If that was a variable: {how_to_define(name)}"
                )
            case Message():
                return UnsupportedError(
                    "computes with formatted text, which is supported for plain {} and %d only"
                )
        return UnsupportedError(f"computes with a {type(value).__name__}, which is not supported")

    def known(self, value: Any, purpose: str) -> Any:
        """A number, a Size or a list of them, for something that Python itself must decide."""
        if isinstance(value, Tensor):
            self._pay_for_history(value)
            if (value := dialects.known_value(value)) is None:
                raise UnsupportedError(f"{purpose} depends on a tensor's value, which is unknown at import")
        return value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value

    def whole(self, value: Any, purpose: str) -> int:
        if isinstance(value := self.known(self.data(value), purpose), Size):
            raise UnsupportedError(f"{purpose} depends on the size {value}, which is unknown at import")
        return operator.index(value)

    def truth(self, value: Any) -> bool:
        if isinstance(value, Name | Method | Message):
            raise self.misuse(value)
        value = self.known(value, "a branch")
        return self.truth(self.operate("!=", value, 0)) if isinstance(value, Size) else bool(value)

    def iterate(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Tensor | np.ndarray):
            items = dialects.unpack(value)
            self.budget.spend(len(items) * (TENSOR_OP_STEPS if isinstance(value, Tensor) else 1))
            return iter(items)
        unordered = isinstance(value, set | frozenset) or (isinstance(value, dict) and self.python < (3, 6))
        if unordered and len(value) > 1:
            raise UnsupportedError(
                f"iterates over a {type(value).__name__}, whose order the file does not tell"
            )
        if not isinstance(value, _PLAIN | Iterator):
            raise self.misuse(value)
        return iter(value)

    def items(self, value: Any) -> list[Any]:
        items = []
        for item in self.iterate(value):
            self.budget.spend(1)
            items.append(item)
        return items

    def key(self, value: Any) -> Any:
        """A key of a dict or a member of a set."""
        if isinstance(self.data(value), np.generic):
            return value.item()
        if _is_symbolic(value):
            raise UnsupportedError("a key depends on a tensor or a size that is unknown at import")
        return value

    def operate(self, symbol: str, *operands: Any) -> Any:
        if all(isinstance(operand, _NUMBER) and not isinstance(operand, np.generic) for operand in operands):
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
            case "+", [Message(), _] | [_, Message()]:
                return Message()
            case "+", [list() | tuple() as a, list() | tuple() as b]:
                # Saving turns tuples into lists, so the two are mixed freely.
                return self.built((type(a) if type(a) is type(b) else tuple)([*a, *b]))
            case "+", [str(a), str(b)]:
                self.budget.spend(len(a) + len(b))
                return a + b
            case "*", [list() | tuple() | str() as items, int() | np.integer() | Size() as count]:
                count = self.whole(count, "a list's length")
                self.budget.spend(len(items) * count)
                return items * count
            case "*", [int() | np.integer() | Size() as count, list() | tuple() | str() as items]:
                return self.operate("*", items, count)
            case "==" | "!=", [a, b] if not isinstance(a, Array) and not isinstance(b, Array):
                return self._equal(self.data(a), self.data(b)) == (symbol == "==")
            case _, [a, b] if symbol in _ORDERINGS and isinstance(a, _SEQUENCE) and isinstance(b, _SEQUENCE):
                return _ORDERINGS[symbol](self.key(a), self.key(b))
        return self._in_table(symbol, *operands)

    def update(self, symbol: str, target: Any, other: Any) -> Any:
        """`target += other` and its like, which change a list or an array for all that hold it."""
        result = self.operate(symbol, target, self.items(other) if isinstance(other, range) else other)
        if isinstance(target, list) and isinstance(result, list | tuple):
            target[:] = result
        elif isinstance(target, np.ndarray) and target.ndim and isinstance(result, np.ndarray):
            np.copyto(target, result)
        else:
            return result
        return target

    def built(self, container: Any) -> Any:
        """Bound a new tuple's depth too, since Python hashes one without a check."""
        self.budget.weigh(container)
        return container

    def format(self, template: str, field: str, special: str, values: Any) -> str | Message:
        """Fill in the plain fields of a template, if ints and text are all there is to fill in."""
        self.budget.spend(len(template))
        pieces = re.split(field, template)
        plain = all(type(value) is int or isinstance(value, str) for value in values)
        if not plain or len(pieces) != len(values) + 1 or set(special) & set("".join(pieces)):
            return Message()
        self.budget.spend(sum(len(str(value)) for value in values))
        return "".join(f"{piece}{value}" for piece, value in zip(pieces, [*values, ""], strict=True))

    def _in_table(self, symbol: str, *operands: Any) -> Any:
        self.budget.spend(TENSOR_OP_STEPS)
        return self.paid_for(dialects.operate(self.context, symbol, *self.for_table(operands)))

    def paid_for(self, result: Any) -> Any:
        """The table bounds each array and each list of pieces, and the budget bounds them all together."""
        if isinstance(result, np.ndarray):
            self.budget.spend(result.size // 256)
        elif isinstance(result, list):
            self.budget.spend(TENSOR_OP_STEPS * len(leaves(result, Tensor)))
        return result

    def _on_numbers(self, symbol: str, *numbers: Any) -> Any:
        a, b = numbers[0], numbers[-1]
        whole = isinstance(a, int) and isinstance(b, int)
        if symbol == "/2":
            symbol = "//" if whole else "/"
        if symbol not in _ON_NUMBERS:
            outcomes = {"not": not a, "bool": bool(a), "is": self._same(a, b), "is not": not self._same(a, b)}
            if symbol not in outcomes:
                raise TypeError(f"{symbol} does not apply to numbers")
            return outcomes[symbol]
        if whole and symbol in ("*", "**", "<<"):
            bits = {"*": a.bit_length() + b.bit_length(), "**": (abs(a) - 1).bit_length() * b, "<<": b}[
                symbol
            ]
            if max(bits, a.bit_length()) > MOST_BITS and abs(a) > (symbol == "**"):
                raise LimitError(f"its function makes a number of over {MOST_BITS} bits")
        return _ON_NUMBERS[symbol](*numbers)

    def _same(self, a: Any, b: Any) -> bool:
        for value in (a, b):
            if isinstance(value, Method) or (isinstance(value, Name) and not dialects.canonical(value.path)):
                raise self.misuse(value)
        if isinstance(a, str | Tensor | Builtin) or type(a) is type(b) is int:
            return isinstance(b, str | Tensor | Builtin | int) and bool(a == b)
        return a is b

    def _equal(self, a: Any, b: Any) -> bool:
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            pairs = zip(a, b, strict=False)
            return len(a) == len(b) and all(self.truth(self.operate("==", x, y)) for x, y in pairs)
        return bool(self.key(a) == self.key(b))

    def _contains(self, container: Any, item: Any) -> bool:
        if isinstance(container, str | dict | set | frozenset):
            self.budget.spend(len(container) if isinstance(container, str) else 0)
            return self.key(item) in container
        others = self.items(container)
        if item is None:
            return any(other is None for other in others)
        return any(other is item or self.truth(self.operate("==", other, item)) for other in others)

    def _item(self, container: Any, key: Any) -> Any:
        if isinstance(container, dict):
            return container[self.key(key)]
        if isinstance(container, list) and (key is None or isinstance(key, tuple)):
            # Only an array takes such a key, and tf.keras saves an array as a list.
            container = dialects.call(self.context, "np.array", [self.data(container)], {})
        if isinstance(container, np.ndarray) and not _is_symbolic(self.data(key)):
            # Without a copy, so that a view stays one.
            return self.paid_for(dialects.operate(self.context, "[]", container, key))
        if not isinstance(container, _SEQUENCE | range):
            return self._in_table("[]", container, key)
        key = self.index(key)
        self.budget.spend(len(container) if isinstance(key, slice) else 0)
        return container[key]

    def index(self, key: Any) -> int | slice:
        if isinstance(key, slice):
            return slice(
                *(n if n is None else self.whole(n, "an index") for n in (key.start, key.stop, key.step))
            )
        return self.whole(key, "an index")

    def store(self, container: Any, key: Any, value: Any) -> None:
        if isinstance(container, dict):
            container[self.key(key)] = value
        elif isinstance(container, list):
            self.budget.spend(len(container) if isinstance(key, slice) else 0)
            container[self.index(key)] = self.items(value) if isinstance(key, slice) else value
        elif isinstance(container, np.ndarray) and container.flags.writeable:
            self.budget.spend(TENSOR_OP_STEPS + container.size // 128)
            parts = key if isinstance(key, tuple) else (key,)
            container[tuple(... if part is ... else self.index(part) for part in parts)] = self.key(value)
        else:
            raise UnsupportedError("assigns to an item of a tensor, which is not supported")


def _is_symbolic(value: Any) -> bool:
    return bool(leaves(value, Tensor)) or bool(leaves(value, Size))
