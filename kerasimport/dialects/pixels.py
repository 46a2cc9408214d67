"""Functions that change an image's colours or find its edges."""

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, AtLeast3D
from kerasimport.dialects.images import on_images
from kerasimport.dialects.shaping import channels_first
from kerasimport.dialects.table import define
from kerasimport.dialects.values import floats, tensor
from kerasimport.errors import UnsupportedError
from kerasimport.ir import DType, Operand, Tensor, sizes


@define("tf.image.rgb_to_grayscale", images="image")
def grayscale_of_any_dtype(images: Tensor) -> Tensor:
    if images.dtype != np.uint8:
        return rgb_to_grayscale(images)
    return ops.cast(rgb_to_grayscale(convert_image_dtype(images, np.dtype("float32"))) * 255.5, "uint8")


@define("keras.ops.image.rgb_to_grayscale", images="image")
def rgb_to_grayscale(images: Tensor, data_format: str | None = None) -> Tensor:
    if channels_first(data_format):
        return on_images(images, data_format, rgb_to_grayscale)
    return floats(images) @ [[0.2989], [0.5870], [0.1140]]


@define("tf.image.rgb_to_yuv")
def rgb_to_yuv(images: Tensor) -> Tensor:
    return floats(images) @ [
        [0.299, -0.14714119, 0.61497538],
        [0.587, -0.28886916, -0.51496512],
        [0.114, 0.43601035, -0.10001026],
    ]


@define("tf.image.convert_image_dtype")
def convert_image_dtype(image: Tensor, dtype: DType, saturate: object = False) -> Tensor:
    if dtype != image.dtype and (dtype.kind != "f" or image.dtype.kind not in "iuf"):
        raise UnsupportedError(f"convert_image_dtype from {image.dtype} to {dtype} is not supported")
    if image.dtype.kind == "f" or dtype == image.dtype:
        return ops.cast(image, dtype)
    return ops.cast(image, dtype) * (1 / int(np.iinfo(image.dtype).max))


@define("tf.image.per_image_standardization")
def standardize(image: AtLeast3D) -> Tensor:
    x, axes = floats(image), (-3, -2, -1)
    least = 1 / ops.sqrt(ops.constant(sizes.product(x.shape[-3:]), x.dtype))
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred / ops.maximum(ops.sqrt(ops.var(x, axes, keepdims=True)), least)


@define("{tf,keras.ops}.image.rgb_to_hsv tf.raw_ops.RGBToHSV", images="image")
def rgb_to_hsv(images: AtLeast1D, data_format: str | None = None) -> Tensor:
    if channels_first(data_format):
        return on_images(images, data_format, rgb_to_hsv)
    x = floats(images)
    red, green, blue = (x[..., channel] for channel in range(3))
    value = ops.max(x, -1)
    spread = value - ops.min(x, -1)
    sixths = ops.where(
        ops.equal(red, value),
        (green - blue) / spread,
        ops.where(ops.equal(green, value), (blue - red) / spread + 2, (red - green) / spread + 4),
    )
    hue = ops.where(spread > 0, ops.where(sixths < 0, sixths + 6, sixths) / 6, 0)
    return ops.stack([hue, ops.where(value > 0, spread / value, 0), value], -1)


@define("tf.image.adjust_contrast tf.raw_ops.AdjustContrastv2")
def adjust_contrast(images: Tensor, contrast_factor: Operand) -> Tensor:
    mean = ops.mean(floats(images), (-3, -2), keepdims=True)
    return (images - mean) * tensor(contrast_factor, mean.dtype) + mean


@define("tf.image.sobel_edges")
def sobel_edges(image: AtLeast3D) -> Tensor:
    x = floats(image)
    padded = ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="reflect")
    down, across = padded[:, 2:] - padded[:, :-2], padded[:, :, 2:] - padded[:, :, :-2]
    vertical = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    horizontal = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    return ops.stack([vertical, horizontal], -1)
