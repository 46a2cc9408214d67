"""Elementwise ops, which work in whichever layout their operands have."""

import math
from collections.abc import Sequence

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Layout, Value, completed, is_permuted, memory_order, plain
from kerasimport.ir import Tensor
from kerasimport.ir.primitives import Activation, Binary, Cast, Identity, StopGradient, Unary, Where
from kerasimport.passes.fake_quantization import Quantized

# Where ONNX's name is not numpy's in title case.
_NAMES = {"rint": "Round", "less_equal": "LessOrEqual"}
_NAMES |= {"linear": "Identity", "gelu_tanh": "Gelu"}
_IN_THREE_LETTERS = ("absolute", "negative", "subtract", "multiply", "divide", "power", "maximum", "minimum")


def onnx_name(function: str) -> str:
    short = function[:3] if function in _IN_THREE_LETTERS else function.removeprefix("logical_")
    return _NAMES.get(function, short.replace("arc", "a").title().replace("_", ""))


def shared_layout(g: OnnxBuilder, operands: Sequence[Tensor]) -> Layout:
    """The layout of an operand that spans the result. A permuted one wins, as the next op likely wants it."""
    shape = g.result.shape
    spanning = [x for x in operands if x in g.values and x.ndim == len(shape)]
    layouts = [g.layout(x) for x in spanning if {*memory_order(shape, plain(len(shape)))} <= {*g.layout(x)}]
    return max(layouts, key=lambda layout: is_permuted(shape, layout), default=plain(len(shape)))


def _read_all(g: OnnxBuilder, operands: Sequence[Tensor]) -> tuple[list[str], Layout]:
    layout, names = shared_layout(g, operands), []
    for x in operands:
        skipped = g.result.ndim - x.ndim
        own = [None if axis is None or axis < skipped else axis - skipped for axis in layout]
        while skipped and x.ndim < len(own) and own[0] is None:
            del own[0]  # Broadcasting adds these again.
        names.append(g.read(x, tuple(own)))
    return names, layout


@rule(Identity, StopGradient)
def identity(g: OnnxBuilder, op: Identity | StopGradient, x: Tensor) -> Value:
    return Value(g.read(x, g.layout(x)), g.layout(x))


@rule(Cast)
def cast(g: OnnxBuilder, op: Cast, x: Tensor) -> Value:
    return Value(g.cast(g.read(x, g.layout(x)), op.dtype), g.layout(x))


@rule(Unary)
def unary(g: OnnxBuilder, op: Unary, x: Tensor) -> Value:
    name, layout = g.read(x, g.layout(x)), g.layout(x)
    # OpenVINO's IsNaN and IsInf give flags that its Or then misreads.
    if op.function == "isnan":
        return Value(g.emit("Not", g.emit("Equal", name, name)), layout)
    if op.function == "isinf":
        return Value(g.emit("Equal", g.emit("Abs", name), g.constant(math.inf, x.dtype)), layout)
    return Value(g.emit(onnx_name(op.function), name), layout)


@rule(Activation)
def activation(g: OnnxBuilder, op: Activation, x: Tensor) -> Value:
    operands = [g.read(x, g.layout(x))]
    if op.function == "clip":
        operands += [g.constant(end, x.dtype) if math.isfinite(end) else "" for end in (op.alpha, op.beta)]
    attributes = {
        "alpha": op.alpha if op.function in ("leaky_relu", "elu", "hard_sigmoid") else None,
        "beta": op.beta if op.function == "hard_sigmoid" else None,
        "approximate": "tanh" if op.function == "gelu_tanh" else None,
    }
    return Value(g.emit(onnx_name(op.function), *operands, **attributes), g.layout(x))


@rule(Quantized)
def quantized(g: OnnxBuilder, op: Quantized, x: Tensor) -> Value:
    grid = g.constant(op.step, "float32"), g.constant(op.zero, "uint8")
    levels = g.emit("QuantizeLinear", g.read(x, g.layout(x)), *grid)
    return Value(g.emit("DequantizeLinear", levels, *grid), g.layout(x))


@rule(Binary)
def binary(g: OnnxBuilder, op: Binary, *operands: Tensor) -> Value:
    (a, b), layout = _read_all(g, operands)
    if op.function == "floor_divide":  # Of integers; Div alone would round towards zero.
        return Value(g.emit("Div", g.emit("Sub", a, _remainder(g, a, b)), b), layout)
    if op.function == "mod":
        return Value(_remainder(g, a, b), layout)
    return Value(g.emit(onnx_name(op.function), a, b), layout)


def _remainder(g: OnnxBuilder, a: str, b: str) -> str:
    """With the divisor's sign. ONNX's has the dividend's for floats, and tract's for integers too."""
    dtype = g.result.dtype
    rest, zero = g.emit("Mod", a, b, fmod=1 if dtype.kind == "f" else None), g.constant(0, dtype)
    signs_differ = g.emit("Xor", g.emit("Less", rest, zero), g.emit("Less", b, zero))
    opposed = g.emit("And", signs_differ, g.emit("Not", g.emit("Equal", rest, zero)))
    return g.emit("Where", opposed, g.emit("Add", rest, b), rest)


@rule(Where)
def where(g: OnnxBuilder, op: Where, *operands: Tensor) -> Value:
    names, layout = _read_all(g, operands)
    return Value(g.emit("Where", *names), layout)


def in_own_layout(g: OnnxBuilder, x: Tensor) -> tuple[str, Layout]:
    """`x` as it lies, with a place for each of its axes."""
    layout = completed(g.layout(x), x.ndim)
    return g.read(x, layout), layout
