"""Pooling over windows, over whole axes, and to a given size."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError

from .windows import in_channels_last, same_padding, shown, warn_of_centring

_NAMES = [f"{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2, 3)]


@converts(*_NAMES, mask="drop")
def pooling(layer: Layer, x: Tensor) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        sizes = x.shape[1:-1]
        size = layer.ints("pool_size", len(sizes))
        strides = layer.ints("strides", len(sizes), size)
        border: ops.Border = layer.choice("padding", ["valid", "same"], "valid")
        if border == "same":
            fronts = [n - 2 if n > 2 and n % 2 else n - 1 for n in size]
            border = same_padding(layer, ops.make_window(size, strides, 1, "valid"), sizes, fronts)
            warn_of_centring(layer, ops.make_window(size, strides, 1, "valid"), sizes)
        window = shown(layer, ops.make_window(size, strides, 1, border), sizes)
        return layer.backend.pool(x, window, "Average" in layer.class_name)

    return in_channels_last(layer, x, pool)


@converts(*(f"Global{name}" for name in _NAMES), mask="drop")
def global_pooling(layer: Layer, x: Tensor) -> Tensor:
    mask, keepdims = layer.mask_of(x), layer.get("keepdims", False)

    def pool(x: Tensor) -> Tensor:
        axes = range(1, x.ndim - 1)
        if "Max" in layer.class_name:
            return ops.max(x, axes, keepdims)
        if mask is None or x.ndim > 3:
            return ops.mean(x, axes, keepdims)
        given = layer.given_mask
        weighs = given is not None and given.dtype != bool and layer.writer.weighs_steps_by_mask
        kept = ops.cast((given if given is not None and weighs else mask)[..., None], x.dtype)
        return ops.sum(x * kept, 1, keepdims) / ops.sum(kept, 1, keepdims)

    return in_channels_last(layer, x, pool)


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
