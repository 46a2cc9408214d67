"""From an opened picture to its pixels: the right way up, on a background, and on one scale."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kerasimport.errors import DataError

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION, _BITS_PER_SAMPLE = 274, 258  # Tags of EXIF and TIFF.
# For each EXIF orientation, what sets the picture upright, and what undoes that.
_TURNS = {
    2: ("FLIP_LEFT_RIGHT", "FLIP_LEFT_RIGHT"),
    3: ("ROTATE_180", "ROTATE_180"),
    4: ("FLIP_TOP_BOTTOM", "FLIP_TOP_BOTTOM"),
    5: ("TRANSPOSE", "TRANSPOSE"),
    6: ("ROTATE_270", "ROTATE_90"),
    7: ("TRANSVERSE", "TRANSVERSE"),
    8: ("ROTATE_90", "ROTATE_270"),
}
SIDEWAYS = ("TRANSPOSE", "TRANSVERSE", "ROTATE_90", "ROTATE_270")
_MIDDLE_GREY, _NEARLY_WHITE = 128, 224


def turn_of(image: Image, upright: bool) -> str | None:
    """What is left to do to the pixels that Pillow gives. It sets a TIFF and a HEIF upright by itself."""
    orientation = image.info.get("original_orientation") or image.getexif().get(_ORIENTATION)
    is_upright = image.format in ("TIFF", "HEIF")
    return _TURNS[orientation][is_upright] if orientation in _TURNS and is_upright != upright else None


def bits_of(image: Image) -> int:
    """8, 16 or 32 for each channel. Pillow's mode hides that a colour picture has 16."""
    if image.mode.startswith("I;16"):
        return 16
    tiles = getattr(image, "tile", ())
    arguments = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in tiles]
    if image.format == "PPM" and image.mode != "F":
        is_deep = image.mode == "I" or any(isinstance(n, int) and n > 255 for each in arguments for n in each)
    elif image.format == "TIFF":
        is_deep = np.max(image.getexif().get(_BITS_PER_SAMPLE, 8)) == 16
    else:
        is_deep = image.format == "PNG" and any(";16" in str(each[0]) for each in arguments)
    return 16 if is_deep else 32 if image.mode in ("I", "F") else 8


def is_deep_grey(image: Image) -> bool:
    """Whether Pillow gives its full values."""
    return image.mode.startswith(("I", "F"))


def to_eight_bits(image: Image) -> Image:
    """The high byte of 16, which is all that Pillow reads of a colour picture."""
    from PIL.Image import fromarray

    return fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_deep_grey(image) else image


def on_background(image: Image, background: str | None, path: Path) -> Image:
    """Without its transparency. Ink that one background would swallow gets the other."""
    from PIL.Image import alpha_composite, new

    if not image.has_transparency_data or background == "none":
        return image
    layer = image.convert("RGBA")
    alpha = np.asarray(layer.getchannel("A"))
    if alpha.min() == 255:
        return image
    if background is None:
        is_dark = (np.asarray(layer.convert("L"))[alpha > 0] < _MIDDLE_GREY).all()
        is_white = (np.asarray(layer)[alpha > 0, :3] >= _NEARLY_WHITE).all()
        if is_dark == is_white:
            raise DataError(
                f"{path} is partly transparent, and the model takes no alpha channel. Say what lies behind "
                "it: --background white or black, or none for the colours that the file holds there, as "
                "Keras's load_img takes them."
            )
        background = "black" if is_white else "white"
    return alpha_composite(new("RGBA", layer.size, background), layer)
