"""Reads image files with Pillow, one row each. Sizes and pixel values change only on request."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kerasimport.data.rows import Rows, reading
from kerasimport.errors import DataError, UnsupportedError, UsageError
from kerasimport.ir import Dim, NDArray, TensorType
from kerasimport.ir.types import format_shape

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
RESIZE_METHODS = ("nearest", "bilinear", "bicubic", "lanczos")
# Pillow tries every format that it knows, whatever the suffix, and some of those start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MODES: dict[Dim, str] = {1: "L", 3: "RGB", 4: "RGBA"}

# The last three are the modes of `keras.applications.imagenet_utils.preprocess_input`.
SCALINGS: dict[str, Callable[[NDArray], NDArray]] = {
    "unit": lambda x: x / 255,
    "tf": lambda x: x / 127.5 - 1,
    "torch": lambda x: (x / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
    "caffe": lambda x: x[..., ::-1] - (103.939, 116.779, 123.68),
}


@dataclass(frozen=True)
class ImageOptions:
    resize: str | None = None
    scale: str | None = None


def read_images(paths: Sequence[Path], name: str, expected: TensorType, options: ImageOptions) -> Rows:
    frame = _frame(name, expected)
    if options.scale in ("torch", "caffe") and frame.channels != 3:
        raise UsageError(
            f"--scale {options.scale} is for 3 channels, but input {name!r} has {frame.channels}."
        )
    if options.scale and expected.dtype.kind != "f":
        raise UsageError(f"--scale gives fractions, but input {name!r} takes {expected.dtype}.")
    if options.resize and not (isinstance(frame.height, int) or isinstance(frame.width, int)):
        raise UsageError(f"--resize has no size to aim for: input {name!r} takes images of any size.")
    sizes = [_size(path, frame, options) for path in paths]

    def blocks() -> Iterator[NDArray]:
        for path, size in zip(paths, sizes, strict=True):
            yield frame.arrange(_pixels(path, size, frame.channels, options))[None]

    shape = frame.arrange(np.broadcast_to(0, (*sizes[0][::-1], frame.channels))).shape
    label = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    note = "" if options.scale else "The pixels are not scaled. If they were in training, pass --scale."
    return Rows(label, (len(paths), *shape), blocks, len(set(sizes)) > 1, list(map(str, paths)), note)


@dataclass(frozen=True)
class _Frame:
    """What a model's input asks of an image."""

    height: Dim
    width: Dim
    channels: int
    channel_axis: int | None

    def arrange(self, pixels: NDArray) -> NDArray:
        return pixels[..., 0] if self.channel_axis is None else np.moveaxis(pixels, -1, self.channel_axis)


def _frame(name: str, expected: TensorType) -> _Frame:
    match expected.shape[1:]:
        case (height, width):
            return _Frame(height, width, 1, None)
        case (height, width, int(channels)) if channels in _MODES:
            return _Frame(height, width, channels, 2)
        case (int(channels), height, width) if channels in _MODES:
            return _Frame(height, width, channels, 0)
    raise DataError(
        f"Input {name!r} has the shape {format_shape(expected.shape)}, which is not that of images with "
        "1, 3 or 4 channels. Give an .npy file of that shape."
    )


@contextmanager
def _opened(path: Path) -> Iterator[Image]:
    try:
        from PIL import Image
    except ImportError as error:
        raise UnsupportedError("Reading images needs Pillow: pip install 'kerasimport[images]'.") from error
    failures = (ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
    with reading(path, *failures), Image.open(path, formats=_FORMATS) as image:
        yield image


def _size(path: Path, frame: _Frame, options: ImageOptions) -> tuple[int, int]:
    """The width and height with which the image will reach the model."""
    with _opened(path) as image:
        (width, height), frames = image.size, getattr(image, "n_frames", 1)
        if frames > 1 and image.format != "MPO":  # A camera's JPEG may carry a preview as a second frame.
            raise DataError(f"{path} holds {frames} frames. Save each as a file, or all as an .npy file.")
    wanted = (
        frame.width if isinstance(frame.width, int) else width,
        frame.height if isinstance(frame.height, int) else height,
    )
    if wanted != (width, height) and not options.resize:
        raise DataError(
            f"{path} is {width} pixels wide and {height} high, but the model takes {wanted[0]} and "
            f"{wanted[1]}. Pass --resize with the method used in training; Keras's load_img uses nearest."
        )
    return wanted


def _pixels(path: Path, size: tuple[int, int], channels: int, options: ImageOptions) -> NDArray:
    """Height, width and channels."""
    from PIL.Image import Resampling

    with _opened(path) as opened:
        deep = opened.mode.startswith(("I", "F"))  # Pillow would clip these to 8 bits.
        if deep and (options.scale or channels != 1):
            raise DataError(f"{path} has more than 8 bits a pixel, so it takes one channel and no --scale.")
        image = opened.convert("F" if deep else _MODES[channels])
    if image.size != size and options.resize:
        image = image.resize(size, Resampling[options.resize.upper()])
    pixels = np.asarray(image, np.float32).reshape(*size[::-1], channels)
    return SCALINGS[options.scale](pixels) if options.scale else pixels
