"""One Keras model while it is being written. Asking it for a tensor of the IR writes what that needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from kerasimport.binding.weight_names import snake_case
from kerasimport.errors import UnsupportedError
from kerasimport.export.keras3.matching import everywhere
from kerasimport.export.keras3.pieces import (
    OPS,
    Body,
    Held,
    Piece,
    PieceCall,
    PieceOutput,
    identity,
    input_value,
    model_piece,
)
from kerasimport.export.keras3.stock import Stock
from kerasimport.ir import DType, Node, Op, Size, Tensor, TensorType, in_layer
from kerasimport.ir import primitives as p
from kerasimport.ir.graph import ancestors, as_tuple
from kerasimport.ir.primitives.text import TextOp
from kerasimport.ir.types import FLOAT32, STRING
from kerasimport.passes.constants import evaluate
from kerasimport.passes.decompose import DECOMPOSITIONS
from kerasimport.passes.simplify import shortcut
from kerasimport.support.structures import leaves, replace_leaves

# A rule gives what it has written, or the same in other ops of the IR. None leaves it to a decomposition.
Result = Held | Tensor
Rule = Callable[..., Result | Sequence[Result] | None]
RULES: dict[type[Op], Rule] = {}
R = TypeVar("R", bound=Rule)

_INT32: DType = np.dtype("int32")
_LONGEST_LITERAL = 4096  # A larger constant goes into the weights file.


def rule(*kinds: type[Op]) -> Callable[[R], R]:
    """Register `function(sheet, op, result, *operands)`."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


class Sheet:
    """A nested model's inputs are those of `arguments`, and of the outer model's tensors, that it reads."""

    def __init__(
        self,
        stock: Stock,
        outer: Sheet | None = None,
        arguments: Sequence[Tensor] = (),
        is_chain: bool = False,
    ) -> None:
        self.is_chain = is_chain  # Whether the original is a Sequential.
        self.stock, self._outer, self._arguments = stock, outer, arguments
        self.inputs: dict[PieceOutput, PieceOutput] = {}  # Of a nested model, by the outer model's values.
        self.axes: dict[Size, tuple[PieceOutput, int]] = {}  # Where each open size can be read off.
        self.path = ""  # Of the layer that is being written, after which ops are called.
        self._held: dict[Tensor, Held] = {}
        self._zero: PieceOutput | None = None
        for x in arguments:
            self[x]

    def __contains__(self, x: Tensor) -> bool:
        return x in self._held

    def __getitem__(self, x: Tensor) -> Held:
        for node in ancestors([x], lambda each: not self._has(each)):
            # A state is no tensor in Keras. The rule for its loop deals with it.
            if not isinstance(node.op, p.Input) and not all(y in self._held for y in node.outputs):
                self._write(node)
        if x not in self._held:
            raise self.refusal("it keeps a state in a way that no built-in layer does")
        return self._held[x]

    def __setitem__(self, x: Tensor, held: Held) -> None:
        self._held[x] = held
        if isinstance(held, PieceOutput) and x.dtype != STRING:
            for axis, size in enumerate(x.shape):
                if isinstance(size, Size):
                    self.axes.setdefault(size, (held, axis))

    def refusal(self, reason: str) -> UnsupportedError:
        return UnsupportedError(f"Layer {self.path!r} cannot be written for Keras 3: {reason}.")

    def op(self, name: str, like: Tensor | TensorType, /, *args: object, **config: object) -> PieceOutput:
        """A node of the op `name`, such as "nn.Relu" or numpy's "Add", whose result is typed `like` this."""
        module, _, class_name = name.rpartition(".")
        stem = f"{self.stock.name_of(self.path)}_{snake_case(class_name)}".lstrip("_")
        piece = Piece(stem, class_name, config, f"{OPS}.{module or 'numpy'}")
        operands = replace_leaves(args, Tensor, self.__getitem__)
        operands = replace_leaves(operands, np.ndarray, self._literal)
        if not leaves(operands, PieceOutput):  # Keras would compute it at once, and lose the node.
            operands = replace_leaves(operands, np.ndarray, self.symbolic)
        return PieceOutput(PieceCall(piece, operands), 0, like.type if isinstance(like, Tensor) else like)

    def layer(
        self,
        class_name: str,
        like: Tensor,
        x: Result,
        weights: Mapping[str, Tensor] | None = None,
        named: Mapping[str, object] | None = None,
        **config: object,
    ) -> PieceOutput:
        """A call of a built-in layer, which sees no mask but one that is `named`."""
        piece = self.stock.invented(self.path, class_name, config | {"dtype": str(like.dtype)}, weights or {})
        use = PieceCall(piece, [self.unmasked(x)], replace_leaves(dict(named or {}), Tensor, self.unmasked))
        return PieceOutput(use, 0, like.type)

    def symbolic(self, x: Result) -> PieceOutput:
        """Also a constant as a tensor of the model."""
        held = self[x] if isinstance(x, Tensor) else x
        if isinstance(held, PieceOutput):
            return held
        like, literal = TensorType(held.dtype, held.shape), self._literal(held)
        if isinstance(literal, PieceOutput):
            return literal
        never = self.op("core.Cast", TensorType(np.dtype(bool), ()), self.zero(), dtype="bool")
        return self.op("Where", like, never, np.zeros((), held.dtype), literal)

    def unmasked(self, x: Result) -> PieceOutput:
        """Keras hangs a mask on the very tensor, so a copy has none."""
        value = self.symbolic(x)
        return self.op("Copy", value.type, value) if value.masks else value

    def masked(self, x: Result, mask: Tensor) -> PieceOutput:
        """A copy on which `mask` hangs, as a model hangs the one that it is given on its input."""
        value = self.symbolic(x)
        own = input_value("input", value.type)
        body = Body(own, PieceOutput(PieceCall(identity("mask"), [own]), 0, own.type), was_sequential=True)
        model = model_piece(f"{value.use.piece.name}_masked", body)
        use = PieceCall(model, [self.op("Copy", value.type, value)], {"mask": self.unmasked(mask)})
        return PieceOutput(use, 0, value.type, everywhere(mask))

    def zero(self) -> PieceOutput:
        """An int32 scalar that hangs on an input, as everything in a functional model must."""
        if self._zero is None:
            values = [each for each in self._held.values() if isinstance(each, PieceOutput)]
            if not (x := next((each for each in values if each.type.dtype != STRING), None)):
                raise self.refusal("it needs a constant before any text is turned into numbers")
            corner = x.type.with_shape((1,) * x.type.ndim)
            if corner.ndim:
                x = self.op("GetItem", corner, x, (slice(1),) * corner.ndim)
            zeros = self.op("ZerosLike", TensorType(_INT32, corner.shape), x, dtype="int32")
            self._zero = self.op("Sum", TensorType(_INT32, ()), zeros)
        return self._zero

    def stored(self, holder: Piece, type: TensorType) -> PieceOutput:
        """The weight of a `Stock.holder`, which is that layer's result for a one."""
        dtype = np.dtype(holder.config["dtype"])
        one = TensorType(dtype, (1,))
        zero = self.op("core.Cast", one.with_shape(()), self.zero(), dtype=str(dtype))
        use = PieceCall(holder, [self.op("Add", one, zero, np.ones(1, dtype))])
        rows = PieceOutput(use, 0, one.with_shape((1, *holder.config["output_shape"])))
        value = self.op("GetItem", TensorType(dtype, type.shape), rows, (0,) if type.ndim else (0, 0))
        return value if dtype == type.dtype else self.op("core.Cast", type, value, dtype=str(type.dtype))

    def _literal(self, array: np.ndarray[Any, Any]) -> Held:
        if array.dtype == STRING:
            raise self.refusal("it computes with texts in a way that no built-in layer does")
        if array.dtype.kind in "iu" and not np.array_equal(array, array.astype(_INT32)):
            raise self.refusal("it has a whole number beyond the 32 bits that Keras computes with on JAX")
        if array.size <= _LONGEST_LITERAL:
            return array
        floats = array if array.dtype.kind == "f" else array.astype(FLOAT32)
        if floats is not array and not np.array_equal(floats, array):
            return array
        return self.stored(self.stock.constant(self.path, floats), TensorType(array.dtype, array.shape))

    def _has(self, x: Tensor) -> bool:
        outer = self._outer
        if x in self._held or outer is None:
            return x in self._held
        is_weight = isinstance(x.node.op, p.Parameter)
        if is_weight or not (x in self._arguments or outer._has(x)):
            return False
        held = outer[x]
        if isinstance(held, PieceOutput) and held not in self.inputs:
            self.inputs[held] = input_value("input", x.type, held.masks)
        self[x] = self.inputs[held] if isinstance(held, PieceOutput) else held
        return True

    def _write(self, node: Node) -> None:
        outer, self.path = self.path, node.layer or self.path
        with in_layer(self.path):
            for y, result in zip(node.outputs, self._results(node), strict=True):
                if y not in self._held:
                    self[y] = self[result] if isinstance(result, Tensor) else result
        self.path = outer

    def _results(self, node: Node) -> Iterable[Result]:
        op, kind = node.op, type(node.op)
        if isinstance(op, p.Constant):
            return [op.value]
        known = [held for x in node.inputs if isinstance(held := self._held.get(x), np.ndarray)]
        if len(known) == len(node.inputs) and (
            constants := evaluate(op, tuple(p.Constant(each)() for each in known))
        ):
            return constants
        is_for_training = isinstance(op, p.StopGradient) or (isinstance(op, p.Identity) and op.in_training)
        if not is_for_training and (simpler := shortcut(op, node.inputs)):
            return simpler
        results = RULES[kind](self, op, node.outputs[0], *node.inputs) if kind in RULES else None
        if results is None and kind in DECOMPOSITIONS:
            results = as_tuple(DECOMPOSITIONS[kind](op, *node.inputs))
        if results is None:
            what = snake_case(kind.__name__).replace("_", " ")
            advice = ". --from-token-ids leaves text out" if isinstance(op, TextOp) else ""
            raise self.refusal(f"a functional model has no op for its {what}{advice}")
        return [results] if isinstance(results, PieceOutput | np.ndarray | Tensor) else results
