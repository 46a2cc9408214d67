"""Ops that treat each element alike. Their results lie as their largest operands do."""

import math

from kerasimport.export.torch.builder import Builder, completed, rule
from kerasimport.export.torch.script import Axes, TorchValue
from kerasimport.export.torch.spelling import CASTS, call, setting, unless
from kerasimport.ir import Op, Tensor
from kerasimport.ir import primitives as p

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "mod": "%"}
_OPERATORS |= {"power": "**", "equal": "==", "less": "<", "less_equal": "<="}
_OPERATORS |= {"logical_and": "&", "logical_or": "|", "logical_xor": "^"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">="}
_FUNCTIONS = {"relu": "F.relu", "sigmoid": "torch.sigmoid", "tanh": "torch.tanh", "softplus": "F.softplus"}
_FUNCTIONS |= {"softsign": "F.softsign", "silu": "F.silu", "gelu": "F.gelu"}


def common_axes(g: Builder, y: Tensor, *operands: Tensor) -> Axes:
    """How the result of broadcasting is to lie. Among equals, a value with its channels first wins."""
    lying = [tuple(a + y.ndim - x.ndim for a in g.value(x).axes) for x in operands if not g.waits(x)]
    axes = max(
        lying, key=lambda a: (sum(y.shape[axis] != 1 for axis in a), len(a), list(a) != sorted(a)), default=()
    )
    lacking = [axis for axis in range(y.ndim) if axis not in axes]
    if lying and all(y.shape[axis] == 1 for axis in lacking):
        return axes
    return completed(axes, y.ndim)


def operands_of(g: Builder, y: Tensor, *operands: Tensor, numbers: bool = True) -> tuple[list[str], Axes]:
    """The operands, ready to broadcast, and the axes that the result has then. One at least is a tensor."""
    axes = common_axes(g, y, *operands)
    texts = [g.number(x) if numbers else None for x in operands]
    if all(texts):
        texts[0] = None
    ranks = [0]
    for place, x in enumerate(operands):
        if texts[place] is None:
            own = tuple(axis - (y.ndim - x.ndim) for axis in axes)
            texts[place], rank = g.read_to_broadcast(x, own)
            ranks.append(rank)
    return list(map(str, texts)), axes[len(axes) - max(ranks) :]


def activation_text(op: p.Activation, x: str) -> str:
    match op.function:
        case "linear":
            return x
        case "leaky_relu":
            return call("F.leaky_relu", x, setting(op.alpha))
        case "elu":
            return call("F.elu", x, alpha=unless(setting(op.alpha), setting(1)))
        case "clip" if (op.alpha, op.beta) == (0, 6):
            return call("F.relu6", x)
        case "clip":
            low, high = (None if math.isinf(bound) else setting(bound) for bound in (op.alpha, op.beta))
            return call(f"{x}.clamp", min=low, max=high) if low or high else x
        case "hard_sigmoid" if (op.alpha, op.beta) == (1 / 6, 0.5):
            return call("F.hardsigmoid", x)
        case "hard_sigmoid" if (op.alpha, op.beta) == (0.2, 0.5):
            return call("hard_sigmoid", x)
        case "hard_sigmoid":
            return f"({x} * {setting(op.alpha)} + {setting(op.beta)}).clamp(0, 1)"
        case "gelu_tanh":
            return call("F.gelu", x, approximate='"tanh"')
    return call(_FUNCTIONS[op.function], x)


@rule(p.Activation)
def activation(g: Builder, op: p.Activation, x: Tensor) -> TorchValue:
    text, axes = g.value(x)
    return TorchValue(activation_text(op, text), axes)


@rule(p.StopGradient)
def stop_gradient(g: Builder, op: p.StopGradient, x: Tensor) -> TorchValue:
    text, axes = g.value(x)
    return TorchValue(f"{text}.detach()", axes)


@rule(p.Cast)
def cast(g: Builder, op: p.Cast, x: Tensor) -> TorchValue:
    text, axes = g.value(x)
    return TorchValue(f"{text}.{CASTS[op.dtype.name]}()", axes)


@rule(p.Unary)
def unary(g: Builder, op: p.Unary, x: Tensor) -> TorchValue:
    if op.function == "logical_not" and _made_here(g, x, p.Binary("equal")):
        return _infix(g, "!=", x, *x.node.inputs)
    text, axes = g.value(x)
    if op.function == "sign" and x.dtype.kind == "f":
        return TorchValue(call("sign_or_nan", text), axes)
    sign = {"negative": "-", "logical_not": "~"}.get(op.function)
    function = {"absolute": "abs", "rint": "round"}.get(op.function, op.function.replace("arc", "a"))
    return TorchValue(f"{sign}{text}" if sign else f"torch.{function}({text})", axes)


@rule(p.Binary)
def binary(g: Builder, op: p.Binary, a: Tensor, b: Tensor) -> TorchValue:
    y = g.node.outputs[0]
    if op.function == "power" and y.dtype.kind != "f":  # Only a tensor may hold a negative exponent.
        texts, axes = operands_of(g, y, a, b, numbers=False)
        return TorchValue(call("torch.pow", *texts), axes)
    if (
        op.function == "divide"
        and g.number(a) == "(1.0)"
        and not a.ndim
        and _made_here(g, b, p.Unary("sqrt"))
    ):
        text, axes = g.value(b.node.inputs[0])
        return TorchValue(call("torch.rsqrt", text), axes)
    if op.function == "multiply" and a == b and y.dtype.kind == "f":
        text, axes = g.value(a)
        return TorchValue(f"{text}.square()", axes)
    if op.function in _OPERATORS:
        return _infix(g, _OPERATORS[op.function], y, a, b)
    a, b = (b, a) if g.number(a) else (a, b)
    (first, second), axes = operands_of(g, y, a, b)
    if g.number(b):
        return TorchValue(f"{first}.clamp({'min' if op.function == 'maximum' else 'max'}={second})", axes)
    return TorchValue(call(f"torch.{op.function}", first, second), axes)


def _made_here(g: Builder, x: Tensor, op: Op) -> bool:
    """Whether `op` makes it for this node alone, so that its own operands are at hand."""
    return x.node.op == op and g.sole_reader(x) is g.node and x.node.layer == g.node.layer


def _infix(g: Builder, operator: str, y: Tensor, a: Tensor, b: Tensor) -> TorchValue:
    if operator in _MIRRORED and g.number(a):
        operator, a, b = _MIRRORED[operator], b, a
    # For a number above the line, PyTorch multiplies by a reciprocal, which is not exact.
    is_reciprocal = operator == "/" and g.number(a) not in (None, "(1.0)")
    (first, second), axes = operands_of(g, y, a, b)
    return TorchValue(
        call("torch.div", first, second) if is_reciprocal else f"{first} {operator} {second}", axes
    )


@rule(p.Where)
def where(g: Builder, op: p.Where, condition: Tensor, a: Tensor, b: Tensor) -> TorchValue:
    y = g.node.outputs[0]
    tells_dtype = y.dtype.name in ("float32", "int64") and all(
        p.constant_value(x) is not None for x in (a, b)
    )
    has_tensor = not (g.number(a) and g.number(b)) and not any(_is_size(g, x) for x in (a, b))
    texts, axes = operands_of(g, y, condition, a, b, numbers=tells_dtype or has_tensor)
    return TorchValue(call("torch.where", *texts), axes)


def _is_size(g: Builder, x: Tensor) -> bool:
    return p.constant_value(x) is None and g.number(x) is not None
