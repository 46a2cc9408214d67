"""Ops that treat each element alike. Their operands broadcast, and share one dtype."""

import numpy as np

from kerasimport.errors import ShapeError
from kerasimport.ir.nodes import Op
from kerasimport.ir.sizes import Shape
from kerasimport.ir.training import Noise, Statistics
from kerasimport.ir.types import BOOL, DType, TensorType, broadcast_shapes

# Functions bear numpy's names and have numpy's meaning.
FLOAT_FUNCTIONS = frozenset(
    {"exp", "expm1", "log", "log1p", "sqrt", "erf", "sin", "cos", "tan", "sinh", "cosh"}
    | {"arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"}
)
ROUNDINGS = frozenset({"floor", "ceil", "rint"})
PREDICATES = frozenset({"isnan", "isinf", "logical_not"})
UNARY_FUNCTIONS = FLOAT_FUNCTIONS | ROUNDINGS | PREDICATES | {"negative", "absolute", "sign"}

COMPARISONS = frozenset({"equal", "less", "less_equal"})
CONNECTIVES = frozenset({"logical_and", "logical_or", "logical_xor"})
ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "divide", "floor_divide", "mod", "power", "maximum", "minimum"}
)
BINARY_FUNCTIONS = ARITHMETIC | COMPARISONS | CONNECTIVES

ACTIVATIONS = frozenset(
    {"linear", "relu", "leaky_relu", "elu", "clip", "sigmoid", "hard_sigmoid", "tanh"}
    | {"softplus", "softsign", "silu", "gelu", "gelu_tanh"}
)


class Elementwise(Op):
    def infer(self, *inputs: TensorType) -> TensorType:
        return inputs[0].with_shape(broadcast_shapes(*[operand.shape for operand in inputs]))

    def spans(self, *inputs: TensorType) -> Shape:
        return ()


class Identity(Elementwise):
    """Gives a value a second identity, such as that of a layer's output."""

    in_training: Noise | Statistics | None = None


class StopGradient(Elementwise):
    """An identity that gradients do not cross."""


class Cast(Elementwise):
    """Floats become integers by truncation."""

    dtype: DType

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.dtype, inputs[0].shape)


class Unary(Elementwise):
    function: str

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(BOOL, inputs[0].shape) if self.function in PREDICATES else inputs[0]


class Activation(Elementwise):
    """An activation that back ends know by name, also inside a recurrent cell.

    `alpha` is the slope of leaky_relu and the scale of elu. hard_sigmoid is `alpha*x + beta` held to 0..1,
    and clip holds x between `alpha` and `beta`.
    """

    function: str
    alpha: float = 0.0
    beta: float = 0.0


class Binary(Elementwise):
    """The function "complex" joins two parts. Nothing computes with its result: see `ops/complex.py`."""

    function: str

    def infer(self, *inputs: TensorType) -> TensorType:
        a, b = inputs
        if a.dtype != b.dtype:
            raise ShapeError(f"{self.function} got both {a.dtype} and {b.dtype}")
        dtype = BOOL if self.function in COMPARISONS else a.dtype
        dtype = np.promote_types(dtype, "complex64") if self.function == "complex" else dtype
        return TensorType(dtype, broadcast_shapes(a.shape, b.shape))


class Where(Elementwise):
    """Operands: the condition, the values where it holds, the values elsewhere."""

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(inputs[1].dtype, super().infer(*inputs).shape)
