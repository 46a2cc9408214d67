"""The layers that resize and crop images."""

from collections.abc import Callable

import numpy as np

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError

from .core import warn_of_randomness
from .windows import says_channels_first

_COMMON_METHODS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")
INTERPOLATIONS = (*_COMMON_METHODS, "gaussian", "mitchellcubic", "area")  # The last are TensorFlow's alone.
IMAGE_INERT = ("bounding_box_format", "data_format")


@converts("Resizing", mask="drop", inert=(*IMAGE_INERT, "fill_value"))
def resizing(layer: Layer, x: Tensor) -> Tensor:
    """Every interpolation, with antialiasing, cropping or padding to the aspect ratio."""
    size = (layer.count("height"), layer.count("width"))
    method = layer.choice("interpolation", INTERPOLATIONS, "bilinear")
    layer.choice("fill_mode", ["constant"], "constant")
    crop, pad, writer = layer.get("crop_to_aspect_ratio"), layer.get("pad_to_aspect_ratio"), layer.writer

    def resize(x: Tensor) -> Tensor:
        if writer.cannot_run_resizing:
            raise UnsupportedError("TF.js cannot run it inside a model, and its formula is not Keras's")
        if crop:
            x = ops.crop_centre(x, ops.aspect_box(x, size))
        elif pad:
            x = layer.backend.pad_to_aspect(x, size, layer.read("fill_value", float, 0.0))
        antialias = layer.get("antialias", False)
        if x.dtype.kind not in "iu" or writer.resizing_layer_casts_first:
            return ops.cast(layer.backend.resize(x, size, method, antialias), layer.dtype)
        if method == "nearest":
            return layer.backend.resize(x, size, method)
        return layer.backend.resize(x, size, method, antialias, rounds=True)

    return on_images(layer, x, resize)


@converts("CenterCrop", mask="drop", inert=IMAGE_INERT)
def center_crop(layer: Layer, x: Tensor) -> Tensor:
    """An image that is too small is cropped to the aspect ratio and enlarged."""
    size = (layer.count("height"), layer.count("width"))

    def crop(x: Tensor) -> Tensor:
        if layer.writer.crops_by_sampling:
            return _crop_by_sampling(x, size)
        # 1 or 0, as a formula, since the sizes may be unknown.
        fits = ops.largest_size(ops.smallest_size(x.shape[1] - size[0] + 1, x.shape[2] - size[1] + 1, 1), 0)
        box = [fits * n + (1 - fits) * m for n, m in zip(size, ops.aspect_box(x, size), strict=True)]
        return ops.resize(ops.crop_centre(x, box), size)

    return on_images(layer, ops.cast(x, layer.dtype), crop)


@converts("RandomCrop", mask="drop", inert=IMAGE_INERT)
def random_crop(layer: Layer, x: Tensor) -> Tensor:
    """Crops to the aspect ratio and resizes, each release in its way. From Keras 3.8 it does nothing."""
    size, writer = (layer.count("height"), layer.count("width")), layer.writer
    warn_of_randomness(layer)
    if writer.random_crop_is_inert:
        return center_crop(layer, x) if layer.training else x

    def crop(x: Tensor) -> Tensor:
        (height, width), box = x.shape[1:3], ops.aspect_box(x, size)
        if writer.random_crop_resizes_first:
            rows = ops.largest_size(size[0], size[1] * height // width)
            columns = ops.largest_size(size[1], size[0] * width // height)
            return ops.crop_centre(ops.resize(x, (rows, columns)), size)
        if writer.random_crop_cuts_without_resizing:
            top, left = (height - box[0]) // 2, (width - box[1]) // 2
            return ops.resize(x[:, top : top + size[0], left : left + size[1]], size)
        return ops.resize(ops.crop_centre(x, box), size)

    return on_images(layer, ops.cast(x, layer.dtype), crop)


def on_images(layer: Layer, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of (batch, height, width, channels). Keras takes a tensor of rank 3 as one image."""
    if x.ndim == 3:
        return on_images(layer, x[None], function)[0]
    if x.ndim != 4:
        raise ShapeError(f"it needs images of rank 3 or 4, but gets {x.type}")
    if says_channels_first(layer):
        return ops.moveaxis(function(ops.moveaxis(x, 1, -1)), -1, 1)
    return function(x)


def _crop_by_sampling(x: Tensor, size: tuple[int, int]) -> Tensor:
    """TF.js's CenterCrop samples the nearest pixels in a box that it gives as shares of the image."""
    height, width = x.shape[1:3]
    if not (isinstance(height, int) and isinstance(width, int)):
        raise UnsupportedError("TF.js's CenterCrop is supported only for images of known size")
    top, left = (height - size[0]) // 2, (width - size[1]) // 2 or int(width != size[1])
    if min(top, left) < 0:
        raise UnsupportedError("it is larger than its image, which TF.js cannot run inside a model")
    for axis, (start, before, after) in enumerate(zip((top, left), (height, width), size, strict=True), 1):
        low, high = (float(np.float32(edge / before)) for edge in (start, start + after))
        step = (high - low) * (before - 1) / max(after - 1, 1)
        source = (low if after > 1 else (low + high) / 2) * (before - 1) + np.arange(after) * step
        places = np.where(source > before - 1, before, np.floor(source + 0.5)).astype("int64")
        x = ops.take(ops.pad(x, [(0, int(n == axis)) for n in range(4)]), places, axis)  # Outside lie zeros.
    return x
