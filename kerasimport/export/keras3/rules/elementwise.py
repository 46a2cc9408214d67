"""Ops that treat each element alike."""

import numpy as np

from kerasimport.export.keras3.pieces import PieceOutput
from kerasimport.export.keras3.rules.weighted import batch_normalization, with_bias
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.ir import Graph, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.elementwise import ROUNDINGS
from kerasimport.ir.training import Noise, Statistics
from kerasimport.ir.types import BOOL, STRING

_OTHER_NAMES = {"rint": "Round", "erf": "math.Erf"}
_OF_FLAGS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}
_NOISES = {"dropout": "Dropout", "alpha_dropout": "AlphaDropout", "gaussian_dropout": "GaussianDropout"}
_LARGEST_FACTOR = 2**15  # Ids up to 65,535 then stay within 32 bits.


def _class_of(function: str) -> str:
    return _OTHER_NAMES.get(function) or "".join(map(str.capitalize, function.split("_")))


@rule(p.Identity)
def identity(sheet: Sheet, op: p.Identity, y: Tensor, x: Tensor) -> Result:
    if sheet.stock.must_rest(sheet.path):
        return x
    match op.in_training:
        case Statistics() as statistics:
            return batch_normalization(sheet, statistics, x) or x
        case Noise("gaussian_noise", deviation) if deviation <= 1:
            return sheet.layer("GaussianNoise", y, x, stddev=deviation)
        case Noise(kind, rate, shared) if rate <= 1:
            shape = [1 if axis in shared else None for axis in range(x.ndim)]
            sharing = {"noise_shape": shape} if shared and kind != "gaussian_dropout" else {}
            return sheet.layer(_NOISES[kind], y, x, None, None, rate=rate, **sharing)
    sheet.stock.lost[f"the noise of {sheet.path!r}, which is above 1"] = None
    return x


@rule(p.StopGradient)
def stop_gradient(sheet: Sheet, _: p.StopGradient, y: Tensor, x: Tensor) -> PieceOutput:
    return sheet.op("core.StopGradient", y, sheet.unmasked(x))


@rule(p.Cast)
def cast(sheet: Sheet, op: p.Cast, y: Tensor, x: Tensor) -> PieceOutput | None:
    if STRING in (x.dtype, y.dtype):
        return None
    # On JAX, 64 bits are 32, and a cast that changes nothing would hand the mask on.
    return sheet.op("core.Cast", y, sheet.unmasked(x), dtype=str(op.dtype))


@rule(p.Unary)
def unary(sheet: Sheet, op: p.Unary, y: Tensor, x: Tensor) -> Result:
    if op.function in ROUNDINGS and x.dtype.kind != "f":
        return x
    return sheet.op(_class_of(op.function), y, x)


@rule(p.Binary)
def binary(sheet: Sheet, op: p.Binary, y: Tensor, a: Tensor, b: Tensor) -> PieceOutput | None:
    if a.dtype == STRING:
        return None
    if op.function == "add" and (fused := with_bias(sheet, y, a, b)):
        return fused
    if op.function == "multiply" and y.dtype == "int64" and _hashes(sheet, a, b):
        raise sheet.refusal("its products may pass the 32 bits that Keras computes with on JAX")
    function = _OF_FLAGS.get(op.function, op.function) if a.dtype == BOOL else op.function
    held = sheet[b]
    is_number = isinstance(held, np.ndarray) and held.ndim == 0 and held.dtype == "float32"
    # A plain number reads better than an array, and takes the other operand's dtype.
    return sheet.op(_class_of(function), y, a, float(np.asarray(held)) if is_number else held)


def _hashes(sheet: Sheet, *factors: Tensor) -> bool:
    """Whether a large constant multiplies the data, as opposed to sizes and positions."""
    constants = [held for x in factors if isinstance(held := sheet[x], np.ndarray)]
    return any((np.abs(each) > _LARGEST_FACTOR).any() for each in constants) and any(
        isinstance(node.op, p.Input) for node in Graph([], factors).nodes
    )


@rule(p.Where)
def where(sheet: Sheet, _: p.Where, y: Tensor, *operands: Tensor) -> PieceOutput:
    return sheet.op("Where", y, *operands)


@rule(p.Activation)
def activation(sheet: Sheet, op: p.Activation, y: Tensor, x: Tensor) -> PieceOutput | None:
    match op.function:
        case "leaky_relu":
            return sheet.op("nn.LeakyRelu", y, x, negative_slope=op.alpha)
        case "elu":
            return sheet.op("nn.Elu", y, x, alpha=op.alpha)
        case "gelu" | "gelu_tanh":
            return sheet.op("nn.Gelu", y, x, approximate=op.function == "gelu_tanh")
        case "clip" if x.dtype.kind == "f":
            return sheet.op("Clip", y, x, x_min=float(op.alpha), x_max=float(op.beta))
        case "tanh":
            return sheet.op("Tanh", y, x)
        case "relu" | "sigmoid" | "softplus" | "softsign" | "silu" if x.dtype.kind == "f":
            return sheet.op(f"nn.{op.function.capitalize()}", y, x)
    return None
