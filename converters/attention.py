"""The attention layers, with each generation's rules for masks."""

import math
from collections.abc import Sequence
from functools import reduce
from string import ascii_lowercase

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError

from .core import warn_of_randomness

_MASKED_SCORE = -1e9


@converts(
    "MultiHeadAttention",
    "GroupedQueryAttention",
    "GroupQueryAttention",
    mask="own",
    inert=("query_shape", "key_shape", "value_shape", "flash_attention", "dropout"),
)
def multi_head_attention(
    layer: Layer,
    query: ops.Operand,
    value: ops.Operand,
    key: ops.Operand | None = None,
    query_mask: ops.Operand | None = None,
    value_mask: ops.Operand | None = None,
    key_mask: ops.Operand | None = None,
    attention_mask: ops.Operand | None = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
) -> Tensor | list[Tensor]:
    """Masks, `use_causal_mask`, `sliding_window`, `use_gate` and `attention_axes` act as in the writer."""
    query, value, key = ops.constant(query), ops.constant(value), None if key is None else ops.constant(key)
    if min(x.ndim for x in ops.tensors_in([query, value, key])) < 2:
        raise ShapeError("its inputs need an axis of features behind the batch")
    grouped = "num_query_heads" in layer
    heads, width = map(layer.count, ("num_query_heads", "head_dim") if grouped else ("num_heads", "key_dim"))
    shared_heads = layer.count("num_key_value_heads") if grouped else heads
    value_width = layer.read("value_dim", int, None) or width

    own_mask = layer.mask_of(query)
    if query_mask is not None and not grouped and layer.writer.attention_ignores_given_query_mask:
        query_mask = None
    roles = (query, query_mask, -1), (value, value_mask, -2), (key, key_mask, -2)
    steps = [_step_mask(layer, *role) for role in roles]
    masks = ops.tensors_in([*steps, None if attention_mask is None else ops.constant(attention_mask)])
    window = layer.read("sliding_window", int, None)
    masks += _position_masks(query.shape[1], value.shape[1], use_causal_mask, window)

    for x in () if grouped else (query, value, key):
        if x is not None and layer.mask_of(x) is not None and layer.writer.attention_strips_input_masks:
            layer.strip_mask(x)

    # In the order in which Keras builds them, which is that of their weights.
    q = _dense(layer, "query", query, 1, [heads, width])
    k = _dense(layer, "key", value if key is None else key, 1, [shared_heads, width])
    gate = _dense(layer, "gate", query, 1, [heads, value_width], "sigmoid") if layer.get("use_gate") else None
    v = _dense(layer, "value", value, 1, [shared_heads, value_width])
    k, v = (ops.repeat(x, heads // shared_heads, -2) for x in (k, v))

    axes = layer.axes("attention_axes", query.ndim, range(1, query.ndim - 1))
    target = ascii_lowercase[: q.ndim]
    source = "".join(label.upper() if axis in axes else label for axis, label in enumerate(target))
    pairs = [label for axis, label in enumerate(target[:-1]) if axis not in axes]
    pairs += [target[axis] for axis in axes] + [source[axis] for axis in axes]
    scores = ops.einsum(f"{target},{source}->{''.join(pairs)}", q * (1 / math.sqrt(width)), k)
    can_fuse = not (layer.get("dropout") or return_attention_scores or q.ndim != 4)
    weights = _weights(layer, scores, len(axes), masks, can_fuse)
    y = ops.einsum(f"{''.join(pairs)},{source}->{target}", _dropped(layer, weights), v)

    shape = layer.ints("output_shape", None, ()) or query.shape[-1:]
    y = layer.masked(_dense(layer, "output", y if gate is None else y * gate, 2, shape), own_mask)
    if layer.get("dropout"):
        warn_of_randomness(layer)
    return [y, weights] if return_attention_scores else y


@converts("Attention", "AdditiveAttention", mask="own", inert="dropout")
def attention(
    layer: Layer, inputs: list[Tensor], return_attention_scores: bool = False, use_causal_mask: bool = False
) -> Tensor | list[Tensor]:
    """Masked queries give zeros. Keras 3 before 3.12 mixes up the value masks of a batch's rows; here each
    row has its own, as it has there in a batch of one.
    """
    if len(inputs) not in (2, 3) or min(x.ndim for x in inputs) < 2:
        raise ShapeError("it must be called with [query, value] or [query, value, key]")
    query, value, key = inputs[0], inputs[1], inputs[-1]
    query_mask, value_mask = layer.mask_of(query), layer.mask_of(value)
    scores = _pair_scores(layer, query, key)
    masks = [] if value_mask is None else [value_mask[..., None, :]]
    if masks and layer.writer.attention_mixes_value_masks:
        layer.warn("this Keras mixes up the masks of a batch's rows; results match it for a batch of one")
    masks += _position_masks(scores.shape[-2], scores.shape[-1], layer.get("causal") or use_causal_mask)
    mask = reduce(Tensor.__and__, masks) if masks else None
    weights = ops.softmax(scores if mask is None else _penalized(scores, mask))
    if mask is not None and value_mask is not None and layer.writer.attention_zeroes_masked_weights:
        weights = ops.where(mask, weights, 0)
    y = _dropped(layer, weights) @ value
    if query_mask is not None:
        y = ops.where(query_mask[..., None], y, 0)
        y = layer.masked(y, None if layer.writer.loses_masks_of_lists else query_mask)
    if layer.get("dropout"):
        warn_of_randomness(layer)
    return [y, weights] if return_attention_scores else y


def _dropped(layer: Layer, weights: Tensor) -> Tensor:
    return ops.noise(weights, layer.for_training("dropout", float, 0))


def _pair_scores(layer: Layer, query: Tensor, key: Tensor) -> Tensor:
    if layer.class_name.endswith("AdditiveAttention"):
        terms = ops.tanh(query[..., None, :] + key[..., None, :, :])
        return terms @ layer.weight("scale", query.shape[-1:]) if layer["use_scale"] else ops.sum(terms, -1)
    scale = layer.weight("scale", ()) if layer.get("use_scale") else 1
    if layer.choice("score_mode", ["dot", "concat"], "dot") == "dot":
        return (query @ ops.moveaxis(key, -1, -2)) * scale
    terms = ops.tanh((query[..., None, :] + key[..., None, :, :]) * scale)
    return ops.sum(terms, -1) * layer.weight("concat_score_weight", ())


def _dense(
    layer: Layer, role: str, x: Tensor, summed: int, units: Sequence[ops.Dim], activation: str | None = None
) -> Tensor:
    """Replace the last `summed` axes of x by `units`, through the inner layer that has this role."""
    source, new = ascii_lowercase[: x.ndim], ascii_lowercase[x.ndim : x.ndim + len(units)]
    inner = layer.sublayer(
        f"_{role}_dense",
        "EinsumDense",
        name="attention_output" if role == "output" else role,
        equation=f"{source},{source[-summed:]}{new}->{source[:-summed]}{new}",
        output_shape=list(units),
        bias_axes=new if layer.get("use_bias", True) else None,
        activation=activation,
    )
    y: Tensor = inner(x)
    return y


def _step_mask(layer: Layer, x: Tensor | None, given: ops.Operand | None, new_axis: int) -> Tensor | None:
    """The mask that the call names for `x`, or else the one that travels with it."""
    if given is None and x is not None and (implicit := layer.mask_of(x)) is not None:
        given = implicit if layer.writer.attention_reads_masks else None
    return None if given is None else ops.expand_dims(ops.cast(given, bool), new_axis)


def _position_masks(
    queries: ops.Dim, values: ops.Dim, causal: bool, window: int | None = None
) -> list[Tensor]:
    distance = ops.arange(queries)[None, :, None] - ops.arange(values)
    return ([distance >= 0] if causal else []) + ([ops.abs(distance) < window] if window else [])


def _weights(layer: Layer, scores: Tensor, axis_count: int, masks: list[Tensor], can_fuse: bool) -> Tensor:
    """Softmax over the last axes. The writers differ in what they give a row that is wholly masked."""
    axes = range(-axis_count, 0)
    if not masks:
        return ops.softmax(scores, axes)
    mask = reduce(Tensor.__and__, (ops.cast(each, bool) for each in masks))
    while mask.ndim < scores.ndim:
        mask = ops.expand_dims(mask, max(mask.ndim - 2 * axis_count, 0))
    if can_fuse and layer.writer.attention_is_fused:
        return ops.softmax(ops.where(mask, scores, _MASKED_SCORE), axes)
    penalized = _penalized(scores, mask)
    if axis_count == 1:
        weights = ops.softmax(penalized)
    else:
        # Keras subtracts the log of the sum, which a masked score swallows: such a row comes out as ones.
        top = ops.stop_gradient(ops.max(penalized, axes, keepdims=True))
        total = ops.log(ops.sum(ops.exp(penalized - top), axes, keepdims=True)) + top
        weights = ops.exp(penalized - total)
    return ops.where(mask, weights, 0) if layer.writer.softmax_zeroes_masked_values else weights


def _penalized(scores: Tensor, mask: Tensor) -> Tensor:
    return scores + ops.cast(~mask, scores.dtype) * _MASKED_SCORE
