"""Cropping and padding of images, and the preprocessing of `keras.applications`."""

from collections.abc import Callable
from functools import partial

from kerasimport import ops
from kerasimport.dialects import imagenet
from kerasimport.dialects.arguments import AtLeast3D, Ints
from kerasimport.dialects.context import ArgumentError
from kerasimport.dialects.known import as_int
from kerasimport.dialects.shaping import slice_by_sizes, swapaxes
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_parts, only, tensor
from kerasimport.dialects.windows import per_axis, with_channels_last
from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, Tensor, sizes
from kerasimport.ir.arithmetic import as_float
from kerasimport.ir.types import normalize_axes
from kerasimport.ops.spatial import make_window, window_taps

_SIDES = ("top", "left", "bottom", "right")


def batched(images: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """TensorFlow's image functions also take one image without a batch axis."""
    if images.ndim not in (3, 4):
        raise ShapeError(f"images must have rank 3 or 4, not {images.ndim}")
    return function(images) if images.ndim == 4 else function(images[None])[0]


def on_images(images: Tensor, data_format: str | None, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (batch, height, width, channels) to one image or several, in either format."""
    return batched(images, lambda x: with_channels_last(x, data_format, function))


@define(
    "tf.image.extract_patches tf.{,image.}extract_image_patches tf.raw_ops.ExtractImagePatches",
    sizes="ksizes",
)
def extract_patches(
    images: AtLeast3D, sizes: Ints, strides: Ints, rates: Ints | None, padding: str
) -> Tensor:
    size, steps, dilation = (per_axis(each, images) for each in (sizes, strides, rates))
    check_parts(size[0] * size[-1])
    return ops.concatenate(window_taps(images, make_window(size, steps, dilation, padding)))


@define("keras.ops.image.extract_patches", images="image")
def extract_patches_in_keras(
    images: Tensor,
    size: Ints,
    strides: Ints | None = None,
    dilation_rate: Ints | None = (1,),
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    steps = size if strides is None else strides
    return on_images(images, data_format, lambda x: extract_patches(x, size, steps, dilation_rate, padding))


define("tf.image.flip_left_right")(lambda image: ops.flip(image, -2))
define("tf.image.flip_up_down")(lambda image: ops.flip(image, -3))
define("tf.image.transpose{,_image}")(lambda image: ops.moveaxis(image, -2, -3))
define("tf.image.grayscale_to_rgb")(lambda images: ops.repeat(images, 3, -1))


@define("keras.ops.rot90")
def rotate(array: Tensor, k: int = 1, axes: Ints = (0, 1)) -> Tensor:
    if len(normalize_axes(axes, array.ndim)) != 2 or len(axes) != 2:
        raise ArgumentError(f"axes must be two different ones, not {axes}")
    for _ in range(k % 4):
        array = swapaxes(ops.flip(array, axes[1]), *axes)
    return array


@define("tf.image.rot90")
def rotate_image(image: Tensor, k: int = 1) -> Tensor:
    return rotate(image, k, (-3, -2))


@define("tf.image.crop_to_bounding_box")
def crop(
    image: AtLeast3D, offset_height: Dim, offset_width: Dim, target_height: Dim, target_width: Dim
) -> Tensor:
    begin, size = (0, offset_height, offset_width, 0), (-1, target_height, target_width, -1)
    return batched(image, lambda x: slice_by_sizes(x, begin, size))


@define("tf.image.pad_to_bounding_box")
def pad(
    image: AtLeast3D, offset_height: Dim, offset_width: Dim, target_height: Dim, target_width: Dim
) -> Tensor:
    below = target_height - offset_height - image.shape[-3]
    beside = target_width - offset_width - image.shape[-2]
    pads = [(0, 0), (offset_height, below), (offset_width, beside), (0, 0)]
    return batched(image, lambda x: ops.pad(x, pads))


def _margins(
    front: Dim | None, back: Dim | None, size: Dim, target: Dim | None, sign: int
) -> tuple[Dim, Dim]:
    if front is not None and back is not None:
        return front, back
    if target is not None and front is not None:
        return front, sign * (target - size) - front
    if target is not None and back is not None:
        return sign * (target - size) - back, back
    raise ArgumentError("each axis needs two of its front margin, its back margin and its target size")


@define("keras.ops.image.pad_images", 1, **{side: f"{side}_padding" for side in _SIDES})
@define("keras.ops.image.crop_images", -1, **{side: f"{side}_cropping" for side in _SIDES})
def frame(
    sign: int,
    images: Tensor,
    top: Dim | None = None,
    left: Dim | None = None,
    *,  # Releases disagree on the order of the rest.
    bottom: Dim | None = None,
    right: Dim | None = None,
    target_height: Dim | None = None,
    target_width: Dim | None = None,
    data_format: str | None = None,
) -> Tensor:
    def framed(x: Tensor) -> Tensor:
        _, height, width, _ = x.shape
        rows = _margins(top, bottom, height, target_height, sign)
        columns = _margins(left, right, width, target_width, sign)
        if sign > 0:
            return ops.pad(x, [(0, 0), rows, columns, (0, 0)])
        return crop(x, rows[0], columns[0], height - sum(rows), width - sum(columns))

    return on_images(images, data_format, framed)


@define("tf.image.resize_{,image_}with_crop_or_pad")
def crop_or_pad(image: AtLeast3D, target_height: Dim, target_width: Dim) -> Tensor:
    pairs = list(zip(image.shape[-3:-1], (target_height, target_width), strict=True))
    cuts = [sizes.maximum((has - wants) // 2, 0) for has, wants in pairs]
    margins = [sizes.maximum((wants - has) // 2, 0) for has, wants in pairs]
    kept = crop(image, cuts[0], cuts[1], sizes.minimum(*pairs[0]), sizes.minimum(*pairs[1]))
    return pad(kept, margins[0], margins[1], target_height, target_width)


@define("tf.image.central_crop")
def central_crop(image: AtLeast3D, central_fraction: float) -> Tensor:
    if not 0 < central_fraction <= 1:
        raise ArgumentError(f"central_fraction must be above 0 and at most 1, not {central_fraction}")
    height, width = (as_int(size, "the size of a cropped image") for size in image.shape[-3:-1])
    top, left = (int((size - size * central_fraction) / 2) for size in (height, width))
    return crop(image, top, left, height - 2 * top, width - 2 * left)


@define("keras.applications.imagenet_utils.preprocess_input")
def preprocess_input(x: Tensor, data_format: str | None = None, mode: str = "caffe") -> Tensor:
    only("mode", mode, *imagenet.MODES)
    # Keras casts the negated means to the images' dtype, which is undefined for an unsigned one.
    if mode == "caffe" and x.dtype.kind in "bu":
        raise ArgumentError(f"images of {x.dtype} are not supported")
    x = x if mode == "caffe" else as_float(x)
    apply = on_images if x.ndim == 3 else with_channels_last
    return apply(x, data_format, lambda y: imagenet.scaled(y, mode, partial(tensor, dtype=y.dtype)))


def preprocess_for(usual: str, x: Tensor, data_format: str | None = None, *, mode: str = "") -> Tensor:
    return preprocess_input(x, data_format, mode or usual) if mode or usual else x


for _mode, _modules in imagenet.APPLICATIONS.items():
    define(f"keras.applications.{{{_modules}}}.preprocess_input", _mode)(preprocess_for)
