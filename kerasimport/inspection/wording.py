"""Short forms that the table and the drawing share."""

import unicodedata
from collections.abc import Sequence

from kerasimport.inspection.summary import Geometry, Sizes


def width_of(text: str) -> int:
    """In the cells of a fixed-width font."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def size_text(size: int | None) -> str:
    return "?" if size is None else str(size)


def shapes_text(shapes: Sequence[Sizes]) -> str:
    return " ".join(f"({', '.join(map(size_text, shape))})" for shape in shapes)


def window_text(window: Geometry) -> str:
    """Such as `3x3 /2` or `2 d4`: the size, then any stride and dilation."""
    text = "x".join(map(str, window.size))
    for mark, values in (("/", window.strides), ("d", window.dilation)):
        if set(values) != {1}:
            text += f" {mark}" + "x".join(map(str, values[:1] if len(set(values)) == 1 else values))
    return text
