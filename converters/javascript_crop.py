"""CenterCrop as TF.js computes it, which has little in common with Keras."""

import numpy as np

from kerasimport import Tensor, ops
from kerasimport.errors import UnsupportedError


def center_crop(x: Tensor, size: tuple[int, int]) -> Tensor:
    """It samples the nearest pixels in a box that it gives as shares of the image."""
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
