"""Resizing of images, as each namespace, release and backend does it."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast3D, AtLeast4D
from kerasimport.dialects.casts import saturated
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.images import batched, on_images, pad
from kerasimport.dialects.known import as_ints, as_sizes
from kerasimport.dialects.table import define
from kerasimport.dialects.values import only
from kerasimport.dialects.windows import with_channels_last
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Dim, NDArray, Shape, Tensor
from kerasimport.ir.primitives.spatial import Coordinates
from kerasimport.ops import image as imaging

Method: TypeAlias = str | int
_NUMBERED_METHODS: dict[Method, str] = {0: "bilinear", 1: "nearest", 2: "bicubic", 3: "area"}


def _resized(
    images: Tensor,
    size: Shape,
    method: Method,
    antialias: bool = False,
    coordinates: Coordinates = "half_pixel",
) -> Tensor:
    name = _NUMBERED_METHODS.get(method, str(method))
    return batched(images, lambda x: ops.resize(x, size, name, antialias=antialias, coordinates=coordinates))


def _float32_sizes(images: Tensor, size: Shape) -> tuple[NDArray, NDArray]:
    """The present and the wanted size, in float32, since TensorFlow's rounding decides the result."""
    what = "the size of an image that keeps its aspect ratio"
    present, wanted = as_ints(images.shape[-3:-1], what), as_ints(size, what)
    if len(wanted) != 2 or min(*present, *wanted) < 1:
        raise ArgumentError(f"an image of {present} cannot be resized to {wanted}")
    return np.array(present, np.float32), np.array(wanted, np.float32)


def _fitted(images: Tensor, size: Shape) -> Shape:
    present, wanted = _float32_sizes(images, size)
    return as_sizes(np.round(min(wanted / present) * present))


@define("tf.image.resize_images tf1.image.resize")
def resize_in_tensorflow_1(
    context: Context,
    images: AtLeast3D,
    size: Shape,
    method: Method = "bilinear",
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
) -> Tensor:
    size = _fitted(images, size) if preserve_aspect_ratio else size
    if size == images.shape[-3:-1]:
        return images
    return _resized_from_corner(context, images, size, method, align_corners)


def _resized_from_corner(
    context: Context, images: Tensor, size: Shape, method: Method, align_corners: bool
) -> Tensor:
    only("method", method, *_NUMBERED_METHODS, *_NUMBERED_METHODS.values())
    if align_corners and method in (1, "nearest") and context.writer.may_floor_aligned_pixels:
        raise ArgumentError("which pixel is nearest with aligned corners changed in this Keras's time")
    return _resized(images, size, method, coordinates="align_corners" if align_corners else "asymmetric")


@define("tf.image.resize")
def resize_by_version(
    context: Context,
    images: AtLeast3D,
    size: Shape,
    method: Method = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool | None = None,
    *,
    align_corners: bool | None = None,
) -> Tensor:
    size = _fitted(images, size) if preserve_aspect_ratio else size
    if antialias is None and (align_corners is not None or context.on_tensorflow_1("tf.image.resize")):
        return resize_in_tensorflow_1(context, images, size, method, bool(align_corners))
    y = _resized(images, size, method, bool(antialias))
    return y if method == "nearest" else ops.cast(y, "float32")


@define("tf.image.resize_with_pad")
def resize_with_pad(
    image: AtLeast3D,
    target_height: Dim,
    target_width: Dim,
    method: Method = "bilinear",
    antialias: bool = False,
) -> Tensor:
    present, wanted = _float32_sizes(image, (target_height, target_width))
    size = present / max(present / wanted)
    top, left = np.maximum((wanted - size) // 2, 0).astype(int).tolist()
    y = _resized(image, as_sizes(size.astype(int)), method, antialias)
    return pad(y if method == "nearest" else ops.cast(y, "float32"), top, left, target_height, target_width)


@define("tf.image.resize_bilinear tf.raw_ops.ResizeBilinear", "bilinear")
@define("tf.image.resize_nearest_neighbor tf.raw_ops.ResizeNearestNeighbor", "nearest")
@define("tf.image.resize_bicubic tf.raw_ops.ResizeBicubic", "bicubic")
@define("tf.image.resize_area tf.raw_ops.ResizeArea", "area")
def resize_op(
    method: str,
    context: Context,
    images: AtLeast3D,
    size: Shape,
    align_corners: bool = False,
    *,
    half_pixel_centers: bool = False,
) -> Tensor:
    if half_pixel_centers:
        return _resized(images, size, method)
    return _resized_from_corner(context, images, size, method, align_corners)


def resize_like_backend(
    context: Context, x: Tensor, size: Sequence[Dim], method: str, antialias: bool = False
) -> Tensor:
    """Resize channels-last images as the writer's backend does. It is asked only where backends differ."""
    writer, pairs = context.writer, list(zip(x.shape[1:3], size, strict=True))
    imaging.check_sizes(x.shape[1:3], size, method, antialias)
    if method == "bicubic" and not antialias and writer.resizes_like_torch:
        return imaging.resize_bicubic_like_torch(x, size)
    like_jax = True
    if method == "nearest" and not all(_nearest_is_the_same(*pair) for pair in pairs):
        like_jax = writer.resizes_like_jax
    elif method == "bicubic" and not antialias and not all(_bicubic_is_the_same(*pair) for pair in pairs):
        if context.backend_is_guessed:
            context.warn(
                "the file names no backend, so bicubic resizing is exact, as under JAX. TensorFlow's "
                'differs in the fourth digit; to match it, pass --backend tensorflow or backend="tensorflow"'
            )
        else:
            like_jax = writer.resizes_like_jax
    return ops.resize(x, size, method, antialias=antialias, like_jax=like_jax)


def pad_like_backend(context: Context, x: Tensor, size: Sequence[Dim], value: float) -> Tensor:
    if context.writer.torch_misfills_aspect:
        raise UnsupportedError("pad_to_aspect_ratio is not supported on PyTorch, where Keras pads wrongly")
    return imaging.pad_to_aspect(x, size, value)


def resize_integers(context: Context, x: Tensor, size: Sequence[Dim], method: str, antialias: bool) -> Tensor:
    if x.dtype.kind == "b":
        raise ArgumentError(f"{method} resizing of booleans is not supported")
    if context.writer.undoubted.rounds_resized_floats:
        y = resize_like_backend(context, x, size, method, antialias)
    else:
        y = imaging.resize_for_rounding(x, size, method, antialias=antialias, like_jax=context.on_jax())
    return saturated(ops.round(y), x.dtype)


def _nearest_is_the_same(before: Dim, after: Dim) -> bool:
    if not isinstance(before, int) or not isinstance(after, int):
        return isinstance(after // before, int) and after % before == 0
    centres, old, new = np.arange(after, dtype="float32") + 0.5, np.float32(before), np.float32(after)
    return np.array_equal(np.floor(centres * (old / new)), np.floor(centres * (old * (1 / new))))


def _bicubic_is_the_same(before: Dim, after: Dim) -> bool:
    """Whether every position is one of those in TensorFlow's table."""
    return before * (imaging.BICUBIC_STEPS // 2) % after == 0


@define("keras.ops.image.resize", images="image")
def resize_in_keras(
    context: Context,
    images: AtLeast3D,
    size: Shape,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: str | bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: Literal["constant"] = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    if isinstance(crop_to_aspect_ratio, str):  # Keras 3.0 has the format in this place.
        data_format, crop_to_aspect_ratio = crop_to_aspect_ratio, False
    if len(size) != 2 or any(isinstance(n, int) and n < 1 for n in size):
        raise ArgumentError(f"{size} is not the size of an image")

    def resized(x: Tensor) -> Tensor:
        if crop_to_aspect_ratio:
            x = ops.crop_centre(x, ops.aspect_box(x, size))
        elif pad_to_aspect_ratio:
            x = pad_like_backend(context, x, size, fill_value)
        if x.dtype.kind != "f" and interpolation != "nearest" and context.writer.resizing_keeps_integers:
            return resize_integers(context, x, size, interpolation, antialias)
        return resize_like_backend(context, x, size, interpolation, antialias)

    return on_images(images, data_format, resized)


@define("K.resize_images", x="X", data_format="dim_ordering")
def enlarge(
    context: Context,
    x: AtLeast4D,
    height_factor: int,
    width_factor: int,
    data_format: str | None,
    interpolation: str = "nearest",
) -> Tensor:
    def enlarged(y: Tensor) -> Tensor:
        if interpolation == "nearest":
            return ops.upsample(y, (height_factor, width_factor))
        if context.writer.computes_with_theano:
            raise UnsupportedError("Theano's bilinear resizing is not supported as a function")
        size = y.shape[1] * height_factor, y.shape[2] * width_factor
        if context.writer.resizes_at_half_pixels:
            return _resized(y, size, interpolation)
        return resize_in_tensorflow_1(context, y, size, interpolation)

    return with_channels_last(x, data_format, enlarged)


@define("K.resize_volumes", x="X", data_format="dim_ordering")
def enlarge_volume(
    x: Tensor, depth_factor: int, height_factor: int, width_factor: int, data_format: str | None
) -> Tensor:
    factors = depth_factor, height_factor, width_factor
    return with_channels_last(x, data_format, lambda y: ops.upsample(y, factors))
