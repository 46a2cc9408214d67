"""Layers that only Keras 1 had."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError

from .activations import per_cell_weight
from .lambda_layer import apply_function, with_masks
from .merging import batch_dot, join, merge

_ELEMENTWISE_MODES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}
_OUTPUT_KEYS = ("output_shape", "output_shape_type", "output_mask", "output_mask_type")
_INERT = ("concat_axis", "dot_axes", "arguments", *_OUTPUT_KEYS)


def _has_function(layer: Layer) -> bool:
    return layer.choice("mode_type", ["raw", "lambda", "function"], "raw") != "raw"


def _check_merge(layer: Layer) -> None:
    if _has_function(layer):
        layer.code("mode").check()


@converts("Merge", mask="own", inert=_INERT, check=_check_merge)
def keras1_merge(layer: Layer, inputs: list[Tensor]) -> object:
    if _has_function(layer):
        y = apply_function(layer, "mode", inputs)
        masks = [layer.mask_of(x) for x in inputs]
        if layer.get("output_mask") is None or all(mask is None for mask in masks):
            return with_masks(layer, y, None)
        return with_masks(layer, y, layer.code("output_mask")(masks))
    mode = layer.choice("mode", [*_ELEMENTWISE_MODES, "concat", "dot", "cos"])
    if not inputs or (mode in ("dot", "cos") and len(inputs) != 2):
        raise BadFileError(f"it cannot merge {len(inputs)} inputs")
    if mode in _ELEMENTWISE_MODES:
        rank = max(x.ndim for x in inputs)  # Keras 1 broadcasts as numpy does, by adding axes in front.
        aligned = [layer.masked(x[(None,) * (rank - x.ndim)], layer.mask_of(x)) for x in inputs]
        return merge(layer, _ELEMENTWISE_MODES[mode], aligned)
    if mode == "concat":
        return join(layer, inputs, layer.read("concat_axis", int, -1))
    (a, b), axes = inputs, layer.ints("dot_axes", 2, -1)
    if mode == "dot":
        return batch_dot(layer, a, b, axes)
    # For matrices the product can be negative, and Keras's sqrt clips that.
    lengths = ops.sqrt(ops.relu(batch_dot(layer, a, a, axes) * batch_dot(layer, b, b, axes)))
    return (batch_dot(layer, a, b, axes) / ops.maximum(lengths, 1e-7))[:, None]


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
    pieces, units = layer.count("nb_feature"), layer.read("units" if "units" in layer else "output_dim", int)
    y = ops.einsum("bi,piu->bpu", x, layer.weight("W", (pieces, x.shape[-1], units)))
    if layer.get("use_bias", layer.get("bias", True)):
        y = y + layer.weight("b", (pieces, units))
    return ops.max(y, axis=1)


@converts("SReLU", mask="keep")
def srelu(layer: Layer, x: Tensor) -> Tensor:
    names = ("t_left", "a_left", "t_right", "a_right")
    left, left_slope, width, right_slope = (per_cell_weight(layer, name, x) for name in names)
    right = left + ops.abs(width)
    below = ops.clip(x, left, right) - ops.relu(left - x) * left_slope
    if layer.writer.caps_relu_after_slope:  # The left slope may be negative.
        below = ops.minimum(below, right)
    return below + ops.relu(x - right) * right_slope


@converts("ParametricSoftplus", mask="keep")
def parametric_softplus(layer: Layer, x: Tensor) -> Tensor:
    alphas, betas = per_cell_weight(layer, "alphas", x), per_cell_weight(layer, "betas", x)
    return ops.softplus(x * betas) * alphas
