"""Pooling over windows and over whole axes."""

from kerasimport import Layer, Tensor, converts, ops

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
