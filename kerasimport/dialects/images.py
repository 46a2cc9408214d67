"""Cropping and padding of images, and the preprocessing of `keras.applications`."""

from collections.abc import Callable
from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import ArgumentError
from kerasimport.dialects.known import as_int, as_number, as_size, as_sizes
from kerasimport.dialects.shaping import slice_by_sizes
from kerasimport.dialects.table import define
from kerasimport.dialects.values import check_parts, only, tensor
from kerasimport.dialects.windows import per_axis, with_channels_last
from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, Tensor, sizes
from kerasimport.ir.arithmetic import as_float
from kerasimport.ops.spatial import make_window, window_taps


def batched(images: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    """TensorFlow's image functions also take one image without a batch axis."""
    x = tensor(images)
    if x.ndim not in (3, 4):
        raise ShapeError(f"images must have rank 3 or 4, not {x.ndim}")
    return function(x) if x.ndim == 4 else function(x[None])[0]


def on_images(images: Any, data_format: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (batch, height, width, channels) to one image or several, in either format."""
    return batched(images, lambda x: with_channels_last(x, data_format, function))


@define(
    "tf.image.extract_patches tf.{,image.}extract_image_patches tf.raw_ops.ExtractImagePatches",
    sizes="ksizes",
)
def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str) -> Tensor:
    size, steps, dilation = (per_axis(each, images) for each in (sizes, strides, rates))
    check_parts(size[0] * size[-1])
    return ops.concatenate(window_taps(tensor(images), make_window(size, steps, dilation, padding)))


@define("keras.ops.image.extract_patches", images="image")
def extract_patches_in_keras(
    images: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
) -> Tensor:
    steps = size if strides is None else strides
    return on_images(images, data_format, lambda x: extract_patches(x, size, steps, dilation_rate, padding))


define("tf.image.flip_left_right")(lambda image: ops.flip(tensor(image), -2))
define("tf.image.flip_up_down")(lambda image: ops.flip(tensor(image), -3))
define("tf.image.transpose{,_image}")(lambda image: ops.moveaxis(tensor(image), -2, -3))
define("tf.image.grayscale_to_rgb")(lambda images: ops.repeat(tensor(images), 3, -1))


@define("keras.ops.rot90")
def rotate(array: Any, k: Any = 1, axes: Any = (0, 1)) -> Tensor:
    x = tensor(array)
    order = list(range(x.ndim))
    order[axes[0]], order[axes[1]] = order[axes[1]], order[axes[0]]
    for _ in range(as_int(k, "k") % 4):
        x = ops.transpose(ops.flip(x, axes[1]), order)
    return x


define("tf.image.rot90")(lambda image, k=1: rotate(image, k, (-3, -2)))


@define("tf.image.crop_to_bounding_box")
def crop(image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any) -> Tensor:
    begin, size = [0, offset_height, offset_width, 0], [-1, target_height, target_width, -1]
    return batched(image, lambda x: slice_by_sizes(x, begin, size))


@define("tf.image.pad_to_bounding_box")
def pad(image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any) -> Tensor:
    top, left, height, width = as_sizes([offset_height, offset_width, target_height, target_width])
    rows, columns = tensor(image).shape[-3:-1]
    pads = [(0, 0), (top, height - top - rows), (left, width - left - columns), (0, 0)]
    return batched(image, lambda x: ops.pad(x, pads))


def _margins(front: Any, back: Any, change: Callable[[], Dim]) -> tuple[Dim, Dim]:
    """Keras takes two of the front margin, the back margin and the target size."""
    if front is None:
        return change() - as_size(back), as_size(back)
    return as_size(front), change() - as_size(front) if back is None else as_size(back)


def _define_framing(verb: str, noun: str, sign: int) -> None:
    spelling = {side: f"{side}_{noun}" for side in ("top", "left", "bottom", "right")}

    @define(f"keras.ops.image.{verb}_images", **spelling)
    def frame(
        images: Any,
        top: Any = None,
        left: Any = None,
        *,  # Releases disagree on the order of the rest.
        bottom: Any = None,
        right: Any = None,
        target_height: Any = None,
        target_width: Any = None,
        data_format: Any = None,
    ) -> Tensor:
        def framed(x: Tensor) -> Tensor:
            _, height, width, _ = x.shape
            rows = _margins(top, bottom, lambda: sign * (as_size(target_height) - height))
            columns = _margins(left, right, lambda: sign * (as_size(target_width) - width))
            if sign > 0:
                return ops.pad(x, [(0, 0), rows, columns, (0, 0)])
            return crop(x, rows[0], columns[0], height - sum(rows), width - sum(columns))

        return on_images(images, data_format, framed)


_define_framing("pad", "padding", 1)
_define_framing("crop", "cropping", -1)


@define("tf.image.resize_{,image_}with_crop_or_pad")
def crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    pairs = list(zip(tensor(image).shape[-3:-1], map(as_size, (target_height, target_width)), strict=True))
    cuts = [sizes.maximum((has - wants) // 2, 0) for has, wants in pairs]
    margins = [sizes.maximum((wants - has) // 2, 0) for has, wants in pairs]
    kept = crop(image, cuts[0], cuts[1], sizes.minimum(*pairs[0]), sizes.minimum(*pairs[1]))
    return pad(kept, margins[0], margins[1], target_height, target_width)


@define("tf.image.central_crop")
def central_crop(image: Any, central_fraction: Any) -> Tensor:
    fraction = as_number(central_fraction, "central_fraction")
    height, width = (as_int(size, "the size of a cropped image") for size in tensor(image).shape[-3:-1])
    top, left = (int((size - size * fraction) / 2) for size in (height, width))
    return crop(image, top, left, height - 2 * top, width - 2 * left)


def _centred_like_caffe(x: Tensor) -> Tensor:
    """Keras casts the negated means to the images' dtype, which is undefined for an unsigned one."""
    if x.dtype.kind in "bu":
        raise ArgumentError(f"images of {x.dtype} are not supported")
    return ops.flip(x, -1) - tensor([103.939, 116.779, 123.68], x.dtype)


@define("keras.applications.imagenet_utils.preprocess_input")
def preprocess_input(x: Any, data_format: Any = None, mode: str = "caffe") -> Tensor:
    modes: dict[str, Callable[[Tensor], Tensor]] = {
        "tf": lambda y: y / 127.5 - 1,
        "torch": lambda y: (y / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        "caffe": _centred_like_caffe,
    }
    only("mode", mode, *modes)
    x = tensor(x) if mode == "caffe" else as_float(tensor(x))
    if x.ndim == 3:
        return on_images(x, data_format, modes[mode])
    return with_channels_last(x, data_format, modes[mode])


def _define_preprocessing(families: str, mode: str) -> None:
    @define(f"keras.applications.{{{families}}}.preprocess_input")
    def preprocess(x: Any, data_format: Any = None, *, mode: str = mode) -> Tensor:
        return preprocess_input(x, data_format, mode) if mode else tensor(x)


_define_preprocessing("resnet,resnet50,vgg16,vgg19", "caffe")
_define_preprocessing(
    "inception_resnet_v2,inception_v3,mobilenet,mobilenet_v2,nasnet,resnet_v2,xception", "tf"
)
_define_preprocessing("densenet", "torch")
_define_preprocessing("convnext,efficientnet,efficientnet_v2", "")
