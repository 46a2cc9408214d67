"""Reads pictures as rows of a model's input. Sizes and scales change only on request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kerasimport.data.pictures import opened
from kerasimport.data.pixels import SIDEWAYS, bits_of, is_deep_grey, on_background, to_eight_bits, turn_of
from kerasimport.data.rows import Rows
from kerasimport.dialects import imagenet
from kerasimport.errors import BadFileError, DataError, KerasImportError, UnsupportedError, UsageError
from kerasimport.ir import Dim, NDArray, TensorType
from kerasimport.ir.types import format_shape

_MODES: dict[Dim, str] = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class ImageOptions:
    resize: str | None = None
    scale: str | None = None
    upright: bool = True  # Whether the EXIF orientation is applied.
    background: str | None = None
    bits: str | None = None  # "8" or "all", for pictures of 16.
    keep_going: bool = False  # Whether a picture that cannot be read only costs its own row.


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
    if options.scale and options.bits == "all":
        raise UsageError("--scale takes values from 0 to 255, so it cannot go with --bits all.")
    surveys, broken = _surveys(paths, frame, options)
    sizes, depths = zip(*surveys.values(), strict=True)
    if len(set(depths)) > 1:
        deep, shallow = (paths[list(surveys)[depths.index(pick(depths))]] for pick in (max, min))
        raise DataError(
            f"{deep} has {max(depths)} bits a pixel and {shallow} has {min(depths)}, so their values are on "
            "different scales. Run them apart" + ", or pass --bits 8" * (max(depths) == 16) + "."
        )

    def blocks() -> Iterator[NDArray]:
        for place, path in enumerate(paths):
            if place in broken:
                yield np.zeros((1, *shape), np.float32)
            else:
                yield frame.arrange(_pixels(path, surveys[place][0], frame.channels, depths[0], options))[
                    None
                ]

    shape = frame.arrange(np.broadcast_to(0, (*sizes[0][::-1], frame.channels))).shape
    label = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    note = "" if options.scale else "The pixels are not scaled. If they were in training, pass --scale."
    names = list(map(str, paths))
    return Rows(label, (len(paths), *shape), blocks, len(set(sizes)) > 1, names, note, broken=broken)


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


def _surveys(
    paths: Sequence[Path], frame: _Frame, options: ImageOptions
) -> tuple[dict[int, tuple[tuple[int, int], int]], dict[int, KerasImportError]]:
    """By each picture's place: what `_survey` finds, or why it cannot be read."""
    surveys, broken = {}, dict[int, KerasImportError]()
    for place, path in enumerate(paths):
        try:
            size, bits = _survey(path, frame, options)
            if options.keep_going:  # The rows are counted before any is written, and damage shows only here.
                _pixels(path, size, frame.channels, bits, options)
            surveys[place] = size, bits
        except (BadFileError, DataError, UnsupportedError) as error:
            if not options.keep_going or isinstance(error, MemoryError):
                raise
            broken[place] = type(error)(str(error))  # Its traceback would hold on to the pixels.
    if not surveys:
        raise broken[0]
    return surveys, broken


def _survey(path: Path, frame: _Frame, options: ImageOptions) -> tuple[tuple[int, int], int]:
    """The width and height with which the image will reach the model, and the bits that its values span."""
    with opened(path) as image:
        bits, is_grey = bits_of(image), is_deep_grey(image)
        width, height = image.size[::-1] if turn_of(image, options.upright) in SIDEWAYS else image.size
        # A camera's file may carry a preview or a depth map as further frames, and a PSD its layers.
        frames = 1 if image.format in ("MPO", "PSD") else getattr(image, "n_frames", 1)
    if frames > 1:
        raise DataError(f"{path} holds {frames} frames. Save each as a file, or all as an .npy file.")
    if bits == 16 and (options.bits == "8" or options.scale):
        bits = 8
    elif bits == 16 and not options.bits:
        raise DataError(
            f"{path} has 16 bits a channel, and the model may take 0 to 255 or 0 to 65535. Pass --bits 8 or "
            "--bits all."
        )
    if bits > 8 and (options.scale or options.bits == "8" or frame.channels != 1 or not is_grey):
        raise DataError(
            f"{path} has {bits} bits a channel. Those are read only from a grey picture, into one channel, "
            "and without scaling. " + ("Pass --bits 8, or give" if bits == 16 else "Give") + " an .npy file."
        )
    wanted = (
        frame.width if isinstance(frame.width, int) else width,
        frame.height if isinstance(frame.height, int) else height,
    )
    if wanted != (width, height) and not options.resize:
        raise DataError(
            f"{path} is {width} pixels wide and {height} high, but the model takes {wanted[0]} and "
            f"{wanted[1]}. Pass --resize with the method used in training; Keras's load_img uses nearest."
        )
    return wanted, bits


def _pixels(path: Path, size: tuple[int, int], channels: int, bits: int, options: ImageOptions) -> NDArray:
    """Height, width and channels."""
    from PIL.Image import Resampling, Transpose
    from PIL.ImageOps import fit

    with opened(path) as image:
        turn = turn_of(image, options.upright)
        if bits > 8:
            image = image.convert("F")
        else:
            image = to_eight_bits(image)
            image = image if channels == 4 else on_background(image, options.background, path)
            image = image.convert(_MODES[channels])
    image = image.transpose(Transpose[turn]) if turn else image
    if options.resize == "crop":
        image = fit(image, size, Resampling.LANCZOS)
    elif image.size != size and options.resize:
        image = image.resize(size, Resampling[options.resize.upper()])
    pixels = np.asarray(image, np.float32).reshape(*size[::-1], channels)
    if options.scale == "unit":
        return pixels / 255
    return imagenet.scaled(pixels, options.scale, np.array) if options.scale else pixels
