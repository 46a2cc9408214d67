"""Draws values for one input: numbers of some kind, ids in range, masked steps, known words."""

import re
from typing import Literal

import numpy as np

from kerasimport.check.input_ranges import ValueRange
from kerasimport.check.input_uses import Use
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.types import BOOL, STRING
from kerasimport.support.frozen import frozen

_SMALL_INTEGERS = 10
_UNKNOWN_WORD = "unheard"


@frozen
class Distribution:
    """A distribution of floats. `tame` ones suit models that take logarithms or compute their indices."""

    pattern: Literal["normal", "uniform", "picture", "signed picture", "bits", "tame"]
    scale: float = 1.0
    # Which of the model's own ranges the values move into.
    fit: Literal["none", "scaling", "weights"] = "none"

    def is_like(self, other: "Distribution") -> bool:
        return (self.scale, self.fit) == (other.scale, other.fit) and self.pattern != "bits"


def draw(
    rng: np.random.Generator,
    x: Tensor,
    shape: tuple[int, ...],
    use: Use,
    kind: Distribution,
    into: ValueRange,
) -> NDArray:
    values: NDArray
    is_tame = kind.pattern == "tame"
    if x.dtype == STRING:
        return _texts(rng, shape, use)
    if use.known and use.bound is None:
        values = rng.choice(np.array(use.known), shape)
    elif use.is_flag:
        values = rng.integers(2, size=shape)
    elif x.dtype == np.uint8 and use.bound is None and kind.pattern.endswith("picture"):
        values = _pictures(rng, shape) * 255
    elif use.is_whole or x.dtype.kind != "f":
        most = 2 if x.dtype == BOOL else np.iinfo(x.dtype).max + 1 if x.dtype.kind in "iu" else 2**24
        bound = use.bound or (256 if x.dtype == np.uint8 else max(_SMALL_INTEGERS * kind.scale, 2))
        values = rng.integers(max(min(2 if is_tame else int(bound), int(bound), most), 1), size=shape)
    else:
        values = np.asarray(into.centre + into.spread * kind.scale * _floats(rng, shape, kind))
    markers = [marker for marker in use.markers if use.bound is None or 0 <= marker < use.bound]
    if markers and not is_tame and len(shape) > 1 and shape[1] > 2:
        # The last steps of one row, and the first and a middle one of the next.
        steps = shape[1]
        values[0, steps - steps // 3 :] = values[1:2, 0] = values[1:2, steps // 2] = markers[0]
    if kind.pattern == "bits" and shape and shape[0] > 2 and not use.known:
        values[-1] = 0  # A row that is all masked, or that only an epsilon keeps finite.
    with np.errstate(over="ignore"):
        return np.asarray(values, x.dtype)


def _floats(rng: np.random.Generator, shape: tuple[int, ...], kind: Distribution) -> NDArray:
    match kind.pattern:
        case "normal":
            return rng.standard_normal(shape, np.float32)
        case "uniform":
            return rng.random(shape, np.float32)
        case "picture":
            return _pictures(rng, shape)
        case "signed picture":
            return np.asarray(_pictures(rng, shape) * 2 - 1)
        case "bits":
            return np.asarray(rng.integers(2, size=shape))
    return rng.uniform(0.1, 0.9, shape)


def _pictures(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray:
    """Patches of many sizes and colours, from 0 to 1. To a trained network, all white noise looks alike."""
    if len(shape) != 4:
        return rng.random(shape, np.float32)
    is_channels_first = shape[1] < min(shape[2:])
    rows, height, width, channels = (shape[0], *shape[2:], shape[1]) if is_channels_first else shape
    pictures = np.empty((rows, height, width, channels), np.float32)
    whole, shares = np.array([height, width]), np.geomspace(0.8, 0.03, 60)[:, None]
    for picture in pictures:
        sizes = np.maximum(np.round(whole * shares * rng.uniform(0.3, 1, (60, 2))), 1).astype(int)
        starts = rng.integers(np.maximum(whole - sizes, 0) + 1)
        colours = 0.6 * rng.random((60, 1)) + 0.4 * rng.random((60, channels))
        picture[:] = rng.random(channels)
        for (top, left), (tall, wide), colour in zip(starts.tolist(), sizes.tolist(), colours, strict=True):
            picture[top : top + tall, left : left + wide] = colour
    pictures = 0.94 * pictures + 0.06 * rng.random(pictures.shape, np.float32)
    return np.ascontiguousarray(np.moveaxis(pictures, -1, 1)) if is_channels_first else pictures


def _texts(rng: np.random.Generator, shape: tuple[int, ...], use: Use) -> NDArray:
    # ONNX's strings cannot hold a token that is not UTF-8.
    known = [word for word in use.known if not re.search("[\ud800-\udfff]", str(word))]
    words = known or ["alpha", "beta", "gamma"]  # Hashing needs no vocabulary.

    def word() -> str:
        return _UNKNOWN_WORD if rng.random() < 0.1 else str(words[int(rng.integers(len(words)))])

    lengths = (rng.integers(3, 9) if use.is_split else 1 for _ in np.ndindex(shape))
    return np.array([" ".join(word() for _ in range(n)) for n in lengths], STRING).reshape(shape)
