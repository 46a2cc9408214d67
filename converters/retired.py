"""Layers that only Keras 1 had."""

from kerasimport import Layer, Tensor, converts, ops

from .activations import per_cell_weight
from .merging import join, merge

_ELEMENTWISE_MODES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}
_MERGE_KEYS = (
    "concat_axis",
    "dot_axes",
    "output_shape",
    "output_shape_type",
    "output_mask",
    "output_mask_type",
)


@converts("Merge", mask="own", inert=(*_MERGE_KEYS, "arguments"))
def keras1_merge(layer: Layer, inputs: list[Tensor]) -> Tensor:
    layer.choice("mode_type", ["raw"], "raw")
    mode = layer.choice("mode", [*_ELEMENTWISE_MODES, "concat", "dot", "cos"])
    if mode in _ELEMENTWISE_MODES:
        return merge(layer, _ELEMENTWISE_MODES[mode], inputs)
    if mode == "concat":
        return join(layer, inputs, layer.get("concat_axis", -1))
    (a, b), axes = inputs, layer.ints("dot_axes", 2, -1)
    if mode == "dot":
        return ops.batch_dot(a, b, axes)
    lengths = ops.sqrt(ops.batch_dot(a, a, axes) * ops.batch_dot(b, b, axes))
    return (ops.batch_dot(a, b, axes) / ops.maximum(lengths, 1e-7))[:, None]


@converts("Highway", mask="drop", inert="transform_bias")
def highway(layer: Layer, x: Tensor) -> Tensor:
    width = x.shape[-1]
    value, gate = x @ layer.weight("W", (width, width)), x @ layer.weight("W_carry", (width, width))
    if layer.get("use_bias", layer.get("bias", True)):
        value, gate = value + layer.weight("b", (width,)), gate + layer.weight("b_carry", (width,))
    gate = ops.sigmoid(gate)
    return gate * layer.activate(value) + (1 - gate) * x


@converts("MaxoutDense", mask="drop")
def maxout_dense(layer: Layer, x: Tensor) -> Tensor:
    pieces, units = layer["nb_feature"], layer.get("units", layer.get("output_dim"))
    y = ops.einsum("bi,piu->bpu", x, layer.weight("W", (pieces, x.shape[-1], units)))
    if layer.get("use_bias", layer.get("bias", True)):
        y = y + layer.weight("b", (pieces, units))
    return ops.max(y, axis=1)


@converts("SReLU", mask="keep")
def srelu(layer: Layer, x: Tensor) -> Tensor:
    names = ("t_left", "a_left", "t_right", "a_right")
    left, left_slope, width, right_slope = (per_cell_weight(layer, name, x) for name in names)
    right = left + ops.abs(width)
    return ops.clip(x, left, right) - ops.relu(left - x) * left_slope + ops.relu(x - right) * right_slope


@converts("ParametricSoftplus", mask="keep")
def parametric_softplus(layer: Layer, x: Tensor) -> Tensor:
    alphas, betas = per_cell_weight(layer, "alphas", x), per_cell_weight(layer, "betas", x)
    return ops.softplus(x * betas) * alphas
