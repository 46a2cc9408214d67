"""`keras.preprocessing.image`. As in Keras, and unlike in `run`, EXIF and transparency are ignored."""

from __future__ import annotations

import os
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerasimport.data.words import check_choice
from kerasimport.errors import DataError, UnsupportedError
from kerasimport.ir import NDArray
from kerasimport.keras._names import other_names
from kerasimport.keras.backend import has_channels_first

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["array_to_img", "img_to_array", "load_img", "save_img"]

__getattr__ = other_names(__name__)
__path__: list[str] = []

# The modes that are left as they are. Any other becomes the first.
_MODES = {"rgb": ("RGB",), "rgba": ("RGBA",), "grayscale": ("L", "I;16", "I")}
_METHODS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")


def load_img(path: str | os.PathLike[str] | IO[bytes], *args: Any, **kwargs: Any) -> Image:
    """Its further arguments are `color_mode`, `target_size`, `interpolation` and `keep_aspect_ratio`.

    Keras 2 has `grayscale` in front of them, and either form is taken.
    """
    grayscale = kwargs.pop("grayscale", False)
    if args and not isinstance(args[0], str):
        grayscale, args = args[0], args[1:]
    return _loaded(path, grayscale, *args, **kwargs)


def _loaded(
    path: str | os.PathLike[str] | IO[bytes],
    grayscale: bool,
    color_mode: str = "rgb",
    target_size: tuple[int, ...] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Image:
    check_choice("color_mode", color_mode, list(_MODES))
    pillow, modes = _pillow(), _MODES["grayscale" if grayscale else color_mode]
    with pillow.open(path) as opened:
        opened.load()
        image: Image = opened if opened.mode in modes else opened.convert(modes[0])
    size = image.size if target_size is None else (int(target_size[1]), int(target_size[0]))
    if size == image.size:
        return image
    check_choice("interpolation", interpolation, _METHODS)
    width, height = image.size
    if keep_aspect_ratio:
        width, height = min(width, height * size[0] // size[1]), min(height, width * size[1] // size[0])
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.resize(
        size, pillow.Resampling[interpolation.upper()], (left, top, left + width, top + height)
    )


def img_to_array(img: ArrayLike, data_format: str | None = None, dtype: DTypeLike | None = None) -> NDArray:
    x = np.asarray(img, dtype or "float32")
    if x.ndim not in (2, 3):
        raise DataError(f"img_to_array takes one picture, but got the shape {x.shape}.")
    return np.atleast_3d(x).transpose(2, 0, 1) if has_channels_first(data_format) else np.atleast_3d(x)


def array_to_img(
    x: ArrayLike, data_format: str | None = None, scale: bool = True, dtype: DTypeLike | None = None
) -> Image:
    """With `scale`, the least value becomes 0 and the greatest 255."""
    pixels, axis = np.asarray(x, dtype or "float32"), 0 if has_channels_first(data_format) else -1
    if pixels.ndim != 3 or pixels.shape[axis] not in (1, 3, 4):
        raise DataError(f"array_to_img takes one picture of 1, 3 or 4 channels, but got {pixels.shape}.")
    pixels = np.moveaxis(pixels, axis, -1)
    if scale:
        pixels = pixels - pixels.min()
        pixels = pixels / (pixels.max() or 1) * 255
    is_grey = pixels.shape[-1] == 1
    whole = pixels.astype("int32" if is_grey and pixels.max() > 255 else "uint8")
    image: Image = _pillow().fromarray(whole[..., 0] if is_grey else whole)
    return image


def save_img(
    path: str | os.PathLike[str] | IO[bytes],
    x: ArrayLike,
    data_format: str | None = None,
    file_format: str | None = None,
    scale: bool = True,
    **kwargs: Any,
) -> None:
    image = array_to_img(x, data_format, scale)
    is_jpeg = str(file_format or path).lower().endswith(("jpg", "jpeg"))
    image = image.convert("RGB") if is_jpeg and image.mode == "RGBA" else image
    image.save(path, "jpeg" if is_jpeg else file_format, **kwargs)


def _pillow() -> ModuleType:
    try:
        import PIL.Image
    except ImportError as error:
        raise UnsupportedError("Pictures need Pillow: pip install 'kerasimport[images]'.") from error
    return PIL.Image
