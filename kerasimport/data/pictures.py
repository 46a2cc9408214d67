"""Finds and opens pictures with Pillow, which is imported only when there is one."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kerasimport.data.rows import reading
from kerasimport.errors import BadFileError, DataError, UnsupportedError
from kerasimport.support.pointers import refuse_pointer

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows these, but has no reader of its own for them. For EPS it would start Ghostscript.
_NO_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Pictures by their name, whether or not they can be read here.
_USUAL_SUFFIXES = frozenset(
    """.apng .arw .avif .bmp .cr2 .cr3 .dcm .dng .emf .eps .exr .gif .heic .heif .jfif .jpe .jpeg .jpg .jxl
    .nef .orf .pgm .png .ppm .raf .rw2 .svg .tif .tiff .webp .wmf""".split()  # noqa: SIM905
)
_RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef")  # Pillow would read only the preview in them.
_EXTRA = "pip install 'kerasimport[images]'"


def is_picture(path: Path) -> bool:
    """By its suffix, or else by its first bytes."""
    if path.suffix.lower() in _USUAL_SUFFIXES:
        return True
    try:
        from PIL import Image
    except ImportError:
        return False
    formats = _formats()
    if Image.registered_extensions().get(path.suffix.lower()) in formats:
        return True
    signed = [name for name in formats if Image.OPEN[name][1]]
    with suppress(OSError, ValueError, SyntaxError, EOFError), Image.open(path, formats=signed):
        return True
    return False


def pictures_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The pictures in a folder and those below it, sorted by path; and the other files."""

    def refuse(error: OSError) -> None:
        raise BadFileError(f"Cannot read {error.filename}: {error.strerror}.") from error

    pictures: list[Path] = []
    others: list[Path] = []
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(root)
        above = {place.resolve() for place in (here, *here.parents)}
        folders[:] = [name for name in folders if (here / name).resolve() not in above]  # No circles.
        for file in (here / name for name in names):
            is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
            is_special = file.exists() and not file.is_file()
            (others if is_hidden or is_special or not is_picture(file) else pictures).append(file)
    if not pictures:
        raise DataError(f"The folder {folder} holds no images.")
    return sorted(pictures), sorted(others)


@contextmanager
def opened(path: Path) -> Iterator[Image]:
    try:
        from PIL import Image
    except ImportError as error:
        raise UnsupportedError(f"Reading images needs Pillow: {_EXTRA}.") from error
    refuse_pointer(path)
    formats = _formats()
    if path.suffix.lower() in _RAW_SUFFIXES:
        raise UnsupportedError(f"{path} is a camera's raw file. Save it as PNG or JPEG.")
    if path.suffix.lower() in (".heic", ".heif") and "HEIF" not in formats:
        raise UnsupportedError(f"Reading {path} needs pillow-heif: {_EXTRA}.")
    failures = (ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)
    with reading(path, *failures), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of odd metadata, which changes no pixel.
        with Image.open(path, formats=formats) as image:
            yield image


@cache
def _formats() -> list[str]:
    from PIL import Image

    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name not in _NO_PICTURES]
