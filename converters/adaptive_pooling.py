"""Pooling to a given size."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError

from .windows import in_channels_last


@converts(
    *(f"Adaptive{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2, 3)), mask="drop"
)
def adaptive_pooling(layer: Layer, x: Tensor) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        for axis, size in enumerate(layer.ints("output_size", x.ndim - 2), 1):
            if size < 1:
                raise ShapeError(f"it cannot pool to {size} cells")
            x = _pool_axis(x, axis, size, largest="Max" in layer.class_name)
        return x

    return in_channels_last(layer, x, pool)


def _pool_axis(x: Tensor, axis: int, size: int, largest: bool) -> Tensor:
    """Cell i covers floor(i*n/size) up to ceil((i+1)*n/size), so a window has one of two lengths."""
    total: ops.Dim = x.shape[axis]
    cells = ops.arange(size)[:, None]
    picks = cells * total // size + ops.arange(ops.ceil_divide(total, size) + 1)
    ends = ((cells + 1) * total + (size - 1)) // size
    windows = ops.take(x, ops.minimum(picks, ends - 1), axis)
    if largest:
        return ops.max(windows, axis + 1)
    inside = ops.cast(picks < ends, x.dtype)
    shares = inside / ops.sum(inside, 1, keepdims=True)
    return ops.sum(windows * ops.reshape(shares, (*shares.shape, *[1] * (x.ndim - axis - 1))), axis + 1)
