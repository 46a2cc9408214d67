"""Resizing of (batch, height, width, channels) images, as TensorFlow and JAX compute it.

Positions are worked out in float32, step by step as there, since a tie decides which pixel is read.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from kerasimport.errors import LimitError, ShapeError, UnsupportedError
from kerasimport.ir import Dim, Shape, Tensor
from kerasimport.ir import sizes as dims
from kerasimport.ir.arguments import as_shape
from kerasimport.ir.arithmetic import as_float, cast, constant
from kerasimport.ir.indexing import slice_axis
from kerasimport.ir.primitives.spatial import Coordinates
from kerasimport.ir.types import format_shape
from kerasimport.ops.activations import clip
from kerasimport.ops.elementwise import abs, ceil, exp, floor, maximum, minimum, round, sin, where
from kerasimport.ops.reduction import sum
from kerasimport.ops.shaping import arange, moveaxis, one_hot, pad, reshape, take, transpose
from kerasimport.ops.spatial import interpolate, upsample

METHODS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic", "area")

# TensorFlow reads its bicubic weights from a table with this many steps between two pixels.
BICUBIC_STEPS = 1024
# Positions are float32, which must still tell half pixels apart. Most methods build a matrix of weights.
_LONGEST_SIDE, _LONGEST_WEIGHED_SIDE, _MOST_WEIGHTS = 2**22, 2**17, 2**27


def resize(
    x: Tensor,
    sizes: Sequence[Dim],
    method: str = "bilinear",
    *,
    antialias: bool = False,
    coordinates: Coordinates = "half_pixel",
    like_jax: bool = False,
) -> Tensor:
    """`tf.image.resize`; with other coordinates, TensorFlow 1's resizing. Only nearest keeps integers.

    JAX differs in the last digits of bicubic, and in which pixel is nearest at a few sizes.
    """
    new = _image_sizes(x, sizes)
    if method not in METHODS:
        raise UnsupportedError(f"the interpolation {method!r} is not one of {', '.join(METHODS)}")
    check_sizes(x.shape[1:3], new, method, antialias)
    if method == "nearest":
        return _nearest(x, new, coordinates, like_jax)
    x = as_float(x)
    if method == "bilinear" and not antialias:
        return x if new == x.shape[1:3] else interpolate(x, new, "linear", coordinates)
    if method == "bicubic" and not antialias and like_jax:
        return interpolate(x, new, "cubic", coordinates)
    weights: Callable[[Dim, Dim], Tensor]
    if method == "bicubic" and not antialias:
        weights = partial(_tabled_bicubic_weights, coordinates=coordinates)
    elif coordinates == "align_corners":
        raise UnsupportedError(f"{method} resizing with aligned corners is not supported")
    else:
        weights = _area_weights if method == "area" else partial(_kernel_weights, method, antialias)
    return _weighed(x, new, weights)


def resize_bicubic_like_torch(x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    def weights(before: Dim, after: Dim) -> Tensor:
        source = (arange(after, "float32")[:, None] + 0.5) * _step(before, after) - 0.5
        return _edge_bicubic_weights(source, before)

    return _weighed(as_float(x), _image_sizes(x, sizes), weights)


def _weighed(x: Tensor, new: Sequence[Dim], weights: Callable[[Dim, Dim], Tensor]) -> Tensor:
    batch, height, width, channels = x.shape
    rows = cast(weights(height, new[0]), x.dtype) @ reshape(x, (batch, height, width * channels))
    return cast(weights(width, new[1]), x.dtype) @ reshape(rows, (batch, new[0], width, channels))


def resize_for_rounding(
    x: Tensor, sizes: Sequence[Dim], method: str, *, antialias: bool = False, like_jax: bool = False
) -> Tensor:
    """`resize` in the backend's own order of operations, whose last bit decides which way a half rounds."""
    new = _image_sizes(x, sizes)
    if like_jax and method in ("bilinear", "bicubic", "lanczos3", "lanczos5"):
        check_sizes(x.shape[1:3], new, method, antialias=True)
        (height, width), x = x.shape[1:3], as_float(x)
        # The cheaper contraction comes first.
        saving = new[0] * width * (height + new[1]) - new[1] * height * (width + new[0])
        for axis in (2, 1) if isinstance(saving, int) and saving > 0 else (1, 2):
            if x.shape[axis] != new[axis - 1]:
                weights = _jax_weights(method, antialias, x.shape[axis], new[axis - 1])
                x = moveaxis(moveaxis(x, axis, -1) @ transpose(weights), -1, axis)
        return x
    if method != "bilinear" or antialias:
        return resize(x, new, method, antialias=antialias, like_jax=like_jax)
    check_sizes(x.shape[1:3], new, method)
    x = as_float(x)
    for axis in (2, 1):
        before, after = x.shape[axis], new[axis - 1]
        source = (arange(after, "float32") + 0.5) * _step(before, after) - 0.5
        taps = (clip(cast(tap, "int64"), 0, before - 1) for tap in (floor(source), ceil(source)))
        first, second = (take(x, tap, axis) for tap in taps)
        x = first + (second - first) * reshape(source - floor(source), (after, *[1] * (3 - axis)))
    return x


def check_sizes(before: Sequence[Dim], after: Sequence[Dim], method: str, antialias: bool = False) -> None:
    """Refuse a resizing whose positions or weights alone would take minutes to work out."""
    weighs_all_pixels = method != "nearest" and (method != "bilinear" or antialias)
    for old, new in zip(before, after, strict=True):
        if isinstance(new, int) and new < 1:
            raise ShapeError(f"an image cannot be resized to {format_shape(after)}")
        longest: float = _LONGEST_SIDE
        if weighs_all_pixels:
            longest = min(_LONGEST_WEIGHED_SIDE, _MOST_WEIGHTS // max(dims.least(old), 1))
        if dims.least(new) > longest:
            raise LimitError(
                f"it resizes a side of {old} to {new}; the limit for {method} resizing is {int(longest):,}"
            )


def aspect_box(x: Tensor, target: Sequence[Dim]) -> list[Dim]:
    """The largest box within x that has the target's aspect ratio."""
    pairs = zip(x.shape[1:3], _matching_sizes(x, target), strict=True)
    return [dims.maximum(dims.minimum(size, matching), 1) for size, matching in pairs]


def crop_centre(x: Tensor, box: Sequence[Dim]) -> Tensor:
    box = _image_sizes(x, box)
    top, left = ((size - kept) // 2 for size, kept in zip(x.shape[1:3], box, strict=True))
    kept = slice_axis(slice_axis(x, 1, top, top + box[0]), 2, left, left + box[1])
    return reshape(kept, (x.shape[0], *box, x.shape[3]))


def pad_to_aspect(x: Tensor, target: Sequence[Dim], value: float) -> Tensor:
    pairs = zip(x.shape[1:3], _matching_sizes(x, target), strict=True)
    margins = [dims.maximum(matching - size, 0) // 2 for size, matching in pairs]
    return pad(x, [(0, 0), *((margin, margin) for margin in margins), (0, 0)], value=value)


def _image_sizes(x: Tensor, sizes: Sequence[Dim]) -> Shape:
    new = as_shape(sizes)
    if x.ndim != 4 or len(new) != 2 or 0 in x.shape[1:3] or any(isinstance(n, int) and n < 1 for n in new):
        raise ShapeError(
            f"an image of shape {format_shape(x.shape)} cannot be resized to {format_shape(new)}"
        )
    return new


def _matching_sizes(x: Tensor, target: Sequence[Dim]) -> tuple[Dim, Dim]:
    """The height that suits x's width, and the width that suits its height."""
    height, width = _image_sizes(x, target)
    return x.shape[2] * height // width, x.shape[1] * width // height


def _nearest(x: Tensor, new: Sequence[Dim], coordinates: Coordinates, like_jax: bool) -> Tensor:
    factors = [after // before for before, after in zip(x.shape[1:3], new, strict=True)]
    whole = [n for n in factors if isinstance(n, int)]
    if coordinates == "half_pixel" and [n * m for n, m in zip(whole, x.shape[1:], strict=False)] == list(new):
        return upsample(x, whole)
    for axis, after in enumerate(new, 1):
        before, cells = x.shape[axis], arange(after, "float32")
        # XLA multiplies by the reciprocal where the source divides.
        step = _float(before) * _reciprocal(_float(after)) if like_jax else _step(before, after, coordinates)
        source = (cells + 0.5) * step if coordinates == "half_pixel" else cells * step
        source = source + 0.5 if coordinates == "align_corners" else source
        x = take(x, minimum(cast(source, "int64"), before - 1), axis)
    return x


def _tabled_bicubic_weights(before: Dim, after: Dim, coordinates: Coordinates) -> Tensor:
    """With half pixels, taps outside the image are dropped. Otherwise they repeat the edge."""
    cells, step = arange(after, "float32")[:, None], _step(before, after, coordinates)
    source = (cells + 0.5) * step - 0.5 if coordinates == "half_pixel" else cells * step
    source = floor(source) + round((source - floor(source)) * BICUBIC_STEPS) / BICUBIC_STEPS
    if coordinates == "half_pixel":
        return _normalized(_keys_cubic(abs(arange(before, "float32") - source)))
    return _edge_bicubic_weights(source, before)


def _edge_bicubic_weights(source: Tensor, before: Dim) -> Tensor:
    taps = floor(source) + constant([-1.0, 0.0, 1.0, 2.0])
    weights = _keys_cubic(abs(taps - source), -0.75)
    return sum(one_hot(clip(cast(taps, "int64"), 0, before - 1), before) * weights[..., None], 1)


def _area_weights(before: Dim, after: Dim) -> Tensor:
    step, pixels = _step(before, after), arange(before, "float32")
    cells = arange(after, "float32")[:, None]
    return maximum(minimum((cells + 1) * step, pixels + 1) - maximum(cells * step, pixels), 0) / step


def _kernel_weights(method: str, antialias: bool, before: Dim, after: Dim) -> Tensor:
    """An (after, before) matrix. Antialiasing widens the kernel as much as the image shrinks."""
    step = _reciprocal(_float(after) / _float(before))
    distances = abs(arange(before, "float32") + 0.5 - (arange(after, "float32")[:, None] + 0.5) * step)
    distances = distances * _reciprocal(maximum(step, 1)) if antialias else distances
    return _normalized(_KERNELS[method](distances))


def _jax_weights(method: str, antialias: bool, before: Dim, after: Dim) -> Tensor:
    step = cast(constant(before, "float64") / constant(after, "float64"), "float32")
    source = (arange(after, "float32")[:, None] + 0.5) * step - 0.5
    distances = abs(source - arange(before, "float32"))
    return _normalized(_KERNELS[method](distances / maximum(step, 1) if antialias else distances))


def _normalized(weights: Tensor) -> Tensor:
    return weights / sum(weights, 1, keepdims=True)


def _step(before: Dim, after: Dim, coordinates: Coordinates = "half_pixel") -> Tensor:
    if coordinates == "align_corners":
        return _float(before - 1) / maximum(_float(after - 1), 1)
    return _float(before) / _float(after)


def _reciprocal(x: Tensor) -> Tensor:
    # ONNX Runtime would turn a product with `1 / x` into a division, which rounds differently.
    return 2 / (x + x)


def _float(size: Dim) -> Tensor:
    return constant(size, "float32")


def _keys_cubic(d: Tensor, a: float = -0.5) -> Tensor:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return where(d < 1, near, where(d < 2, far, 0))


def _mitchell_cubic(d: Tensor) -> Tensor:
    near, far = (d * (7 / 6) - 2) * d * d + 8 / 9, ((d * (-7 / 18) + 2) * d - 10 / 3) * d + 16 / 9
    return where(d < 1, near, where(d < 2, far, 0))


def _lanczos(radius: int, d: Tensor) -> Tensor:
    angle = maximum(d, 1e-3) * math.pi
    return where(
        d <= 1e-3, 1, where(d > radius, 0, sin(angle) * sin(angle / radius) * radius / (angle * angle))
    )


_KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "bilinear": lambda d: maximum(1 - d, 0),
    "bicubic": _keys_cubic,
    "mitchellcubic": _mitchell_cubic,
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
    "gaussian": lambda d: where(d < 1.5, exp(d * d * -2), 0),
}
