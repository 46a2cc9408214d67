"""Resizing, cropping and padding of images, and the preprocessing of `keras.applications`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerasimport import ops
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.functions.context import Context
from kerasimport.functions.known import as_int, as_ints, as_number, as_size, as_sizes
from kerasimport.functions.shaping import slice_by_sizes
from kerasimport.functions.table import define
from kerasimport.functions.values import check_parts, only, tensor
from kerasimport.functions.windows import per_axis, with_channels_last
from kerasimport.ir import Dim, Tensor, sizes
from kerasimport.ir.arithmetic import as_float
from kerasimport.ops.image import resize, resize_like_keras
from kerasimport.ops.spatial import make_window, window_taps

_NUMBERED_METHODS = {0: "bilinear", 1: "nearest", 2: "bicubic", 3: "area"}


def _batched(images: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
    """TensorFlow's image functions also take one image without a batch axis."""
    x = tensor(images)
    if x.ndim not in (3, 4):
        raise ShapeError(f"images must have rank 3 or 4, not {x.ndim}")
    return function(x) if x.ndim == 4 else function(x[None])[0]


def _resized(images: Any, size: Any, method: Any, **how: Any) -> Tensor:
    name = _NUMBERED_METHODS.get(method, method)
    return _batched(images, lambda x: resize(x, as_sizes(size, "the size of an image"), name, **how))


def _float32_sizes(images: Any, size: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The present and the wanted size, in float32, since TensorFlow's rounding decides the result."""
    what = "the size of an image that keeps its aspect ratio"
    present, wanted = as_ints(tensor(images).shape[-3:-1], what), as_ints(size, what)
    return np.array(present, np.float32), np.array(wanted, np.float32)


def _fitted(images: Any, size: Any) -> Any:
    present, wanted = _float32_sizes(images, size)
    return np.round(min(wanted / present) * present).astype(int).tolist()


@define("tf.image.resize_images tf1.image.resize")
def resize_in_tensorflow_1(
    images: Any,
    size: Any,
    method: Any = "bilinear",
    align_corners: Any = False,
    preserve_aspect_ratio: Any = False,
) -> Tensor:
    size = _fitted(images, size) if preserve_aspect_ratio else size
    return _resized(images, size, method, coordinates="align_corners" if align_corners else "asymmetric")


@define("tf.image.resize")
def resize_by_version(
    context: Context,
    images: Any,
    size: Any,
    method: Any = "bilinear",
    preserve_aspect_ratio: Any = False,
    antialias: Any = None,
    *,
    align_corners: Any = None,
) -> Tensor:
    size = _fitted(images, size) if preserve_aspect_ratio else size
    if antialias is None and (align_corners is not None or context.on_tensorflow_1("tf.image.resize")):
        return resize_in_tensorflow_1(images, size, method, align_corners)
    y = _resized(images, size, method, antialias=bool(antialias))
    return y if method == "nearest" else ops.cast(y, "float32")


@define("tf.image.resize_with_pad")
def resize_with_pad(
    image: Any, target_height: Any, target_width: Any, method: Any = "bilinear", antialias: Any = False
) -> Tensor:
    present, wanted = _float32_sizes(image, [target_height, target_width])
    size = present / max(present / wanted)
    top, left = np.maximum((wanted - size) // 2, 0).astype(int).tolist()
    y = _resized(image, size.astype(int).tolist(), method, antialias=bool(antialias))
    return pad(y if method == "nearest" else ops.cast(y, "float32"), top, left, target_height, target_width)


def _define_resize(function: str, op: str, method: str) -> None:
    @define(f"tf.image.resize_{function} tf.raw_ops.Resize{op}")
    def resize_op(
        images: Any, size: Any, align_corners: Any = False, *, half_pixel_centers: Any = False
    ) -> Tensor:
        if half_pixel_centers:
            return _resized(images, size, method)
        return resize_in_tensorflow_1(images, size, method, align_corners)


_define_resize("bilinear", "Bilinear", "bilinear")
_define_resize("nearest_neighbor", "NearestNeighbor", "nearest")
_define_resize("bicubic", "Bicubic", "bicubic")
_define_resize("area", "Area", "area")


@define("keras.ops.image.resize", images="image")
def resize_in_keras(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: Any = False,
    crop_to_aspect_ratio: Any = False,
    pad_to_aspect_ratio: Any = False,
    fill_mode: str = "constant",
    fill_value: Any = 0.0,
    data_format: Any = None,
) -> Tensor:
    only("fill_mode", fill_mode, "constant")

    def resized(x: Tensor) -> Tensor:
        return resize_like_keras(
            x,
            as_sizes(size, "the size of an image"),
            interpolation,
            antialias=antialias,
            crop_to_aspect_ratio=crop_to_aspect_ratio,
            pad_to_aspect_ratio=pad_to_aspect_ratio,
            fill_value=fill_value,
        )

    return _batched(images, lambda x: with_channels_last(x, data_format, resized))


@define("K.resize_images", x="X", data_format="dim_ordering")
def enlarge(
    context: Context,
    x: Any,
    height_factor: Any,
    width_factor: Any,
    data_format: Any,
    interpolation: str = "nearest",
) -> Tensor:
    factors = [as_int(factor, "a factor") for factor in (height_factor, width_factor)]

    def enlarged(y: Tensor) -> Tensor:
        if interpolation == "nearest":
            return ops.upsample(y, factors)
        if context.writer.computes_with_theano:
            raise UnsupportedError("Theano's bilinear resizing is not supported as a function")
        size = [y.shape[1] * factors[0], y.shape[2] * factors[1]]
        if context.writer.resizes_at_half_pixels:
            return _resized(y, size, interpolation)
        return resize_in_tensorflow_1(y, size, interpolation)

    return with_channels_last(x, data_format, enlarged)


@define("K.resize_volumes", x="X", data_format="dim_ordering")
def enlarge_volume(
    x: Any, depth_factor: Any, height_factor: Any, width_factor: Any, data_format: Any
) -> Tensor:
    factors = [as_int(factor, "a factor") for factor in (depth_factor, height_factor, width_factor)]
    return with_channels_last(x, data_format, lambda y: ops.upsample(y, factors))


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
    only("data_format", data_format, None, "channels_last")
    steps = size if strides is None else strides
    return _batched(images, lambda x: extract_patches(x, size, steps, dilation_rate, padding))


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
    return _batched(image, lambda x: slice_by_sizes(x, begin, size))


@define("tf.image.pad_to_bounding_box")
def pad(image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any) -> Tensor:
    top, left, height, width = as_sizes([offset_height, offset_width, target_height, target_width])
    rows, columns = tensor(image).shape[-3:-1]
    pads = [(0, 0), (top, height - top - rows), (left, width - left - columns), (0, 0)]
    return _batched(image, lambda x: ops.pad(x, pads))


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

        return _batched(images, lambda x: with_channels_last(x, data_format, framed))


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


@define("keras.applications.imagenet_utils.preprocess_input")
def preprocess_input(x: Any, data_format: Any = None, mode: str = "caffe") -> Tensor:
    modes: dict[str, Callable[[Tensor], Tensor]] = {
        "tf": lambda y: y / 127.5 - 1,
        "torch": lambda y: (y / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        "caffe": lambda y: ops.flip(y, -1) - [103.939, 116.779, 123.68],
    }
    only("mode", mode, *modes)
    return with_channels_last(as_float(tensor(x)), data_format, modes[mode])


def _define_preprocessing(families: str, mode: str) -> None:
    define(f"keras.applications.{{{families}}}.preprocess_input")(
        lambda x, data_format=None: preprocess_input(x, data_format, mode) if mode else tensor(x)
    )


_define_preprocessing("resnet,resnet50,vgg16,vgg19", "caffe")
_define_preprocessing(
    "inception_resnet_v2,inception_v3,mobilenet,mobilenet_v2,nasnet,resnet_v2,xception", "tf"
)
_define_preprocessing("densenet", "torch")
_define_preprocessing("convnext,efficientnet,efficientnet_v2", "")
