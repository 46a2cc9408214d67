"""Layers that rearrange, pad, crop or enlarge their input."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError

from .images import INTERPOLATIONS
from .windows import in_channels_last, says_channels_first, spatial_rank


@converts("Flatten", mask="drop")
def flatten(layer: Layer, x: Tensor) -> Tensor:
    if says_channels_first(layer):
        x = ops.moveaxis(x, 1, -1) if x.ndim > 2 else x
    return ops.reshape(x, (x.shape[0], -1))


def _with_mask_if_idle(layer: Layer, x: Tensor, y: Tensor, is_idle: bool) -> Tensor:
    """Where there is nothing to move, JAX returns the very input, and a mask is an attribute of that."""
    mask = layer.mask_of(x)
    keeps = mask is not None and is_idle and layer.writer.idle_moves_keep_mask
    return layer.masked(y, mask if keeps else None)


@converts("Reshape", mask="own")
def reshape(layer: Layer, x: Tensor) -> Tensor:
    sizes = [-1 if size is None else size for size in layer.read("target_shape", list[int | None])]
    y = ops.reshape(x, (x.shape[0], *sizes))
    return _with_mask_if_idle(layer, x, y, y.shape == x.shape)


@converts("Permute", mask="own")
def permute(layer: Layer, x: Tensor) -> Tensor:
    order = [0, *layer.ints("dims")]
    return _with_mask_if_idle(layer, x, ops.transpose(x, order), order == sorted(order))


@converts("RepeatVector", mask="drop")
def repeat_vector(layer: Layer, x: Tensor) -> Tensor:
    return ops.repeat(x[:, None], layer.read("n", int), axis=1)


@converts("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", mask="drop")
def zero_padding(layer: Layer, x: Tensor) -> Tensor:
    saved, rank = layer["padding"], spatial_rank(layer)
    # Keras 1 accepts six numbers for three axes, but reads only the first three.
    is_cut = rank == 3 and layer.writer.reads_three_paddings_only
    pairs = _pairs(layer.ints("padding")[:3] if is_cut else saved, rank)
    return in_channels_last(layer, x, lambda x: ops.pad(x, [(0, 0), *pairs, (0, 0)]))


@converts("Cropping1D", "Cropping2D", "Cropping3D", mask="own")
def cropping(layer: Layer, x: Tensor) -> Tensor:
    cuts = [slice(front, -behind or None) for front, behind in _pairs(layer["cropping"], spatial_rank(layer))]
    y = in_channels_last(layer, x, lambda x: x[:, *cuts])
    return _with_mask_if_idle(layer, x, y, cuts == [slice(0, None)])


@converts("UpSampling1D", "UpSampling2D", "UpSampling3D", mask="drop")
def upsampling(layer: Layer, x: Tensor) -> Tensor:
    factors = layer.ints("size", spatial_rank(layer))
    method = layer.choice("interpolation", INTERPOLATIONS, "nearest")

    def enlarge(x: Tensor) -> Tensor:
        if method == "nearest":
            return ops.upsample(x, factors)
        sizes = [size * factor for size, factor in zip(x.shape[1:-1], factors, strict=True)]
        if method == "bilinear" and not layer.writer.resizes_at_half_pixels:
            return ops.interpolate(x, sizes, "linear", "asymmetric")
        return layer.backend.resize(x, sizes, method)

    return in_channels_last(layer, x, enlarge)


def _pairs(saved: object, rank: int) -> list[tuple[int, int]]:
    """(front, behind) for each axis, from any of the forms that Keras accepts."""
    if isinstance(saved, dict):
        sides = ["top_pad", "bottom_pad", "left_pad", "right_pad"][-2 * rank :]
        saved = [saved.get(side, 0) for side in sides]
    amounts = list(saved) if isinstance(saved, list | tuple) else [saved] * rank
    if len(amounts) == 2 * rank:
        amounts = list(zip(amounts[::2], amounts[1::2], strict=True))
    pairs = []
    for amount in amounts:
        match amount:
            case (int(front) as behind) | [int(front), int(behind)]:
                pairs.append((front, behind))
    if not len(pairs) == len(amounts) == rank:
        raise BadFileError(f"{saved!r:.60} does not give amounts for {rank} axes")
    return pairs
