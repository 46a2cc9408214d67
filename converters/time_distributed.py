"""TimeDistributed."""

from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.structures import leaves, replace_leaves


@converts("TimeDistributed", mask="own", autocast=False)
def time_distributed(layer: Layer, inputs: Any) -> Any:
    first = leaves(inputs, Tensor)[0]
    steps, mask = first.shape[:2], layer.mask_of(first)

    def folded(x: Tensor) -> Tensor:
        return ops.reshape(x, (steps[0] * steps[1], *x.shape[2:]))

    def fold(x: Tensor) -> Tensor:
        inner_mask = layer.mask_of(x)
        return layer.masked(folded(x), None if inner_mask is None else folded(inner_mask))

    def unfold(y: Tensor) -> Tensor:
        inner_mask = layer.mask_of(y)
        if inner_mask is not None:
            kept = ops.reshape(inner_mask, (*steps, *inner_mask.shape[1:]))
        else:
            kept = None if mask is None else ops.any(mask, range(2, mask.ndim))
        if kept is not None and layer.writer.time_distributed_drops_mask:
            kept = None
        return layer.masked(ops.reshape(y, (*steps, *y.shape[1:])), kept)

    outputs = layer.sublayer("layer", layer["layer"])(replace_leaves(inputs, Tensor, fold))
    return replace_leaves(outputs, Tensor, unfold)
