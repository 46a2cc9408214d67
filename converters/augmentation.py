"""Augmentation layers at inference. Most pass their images on, but two contrast layers still act."""

import itertools

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, UnsupportedError

from .core import warn_of_randomness
from .images import IMAGE_INERT, on_images

_LEVELS = 256
_CASTING = (
    *("AugMix", "CutMix", "RandAugment", "RandomElasticTransform", "RandomErasing", "RandomFlip"),
    *("RandomGaussianBlur", "RandomPerspective", "RandomRotation", "RandomSharpness", "RandomShear"),
    *("RandomTranslation", "RandomZoom", "Solarization", "RandomBrightness", "RandomContrast"),
)
_NOT_CASTING = (
    *("Equalization", "MaxNumBoundingBoxes", "MixUp", "Mosaic", "RandomColorDegeneration"),
    *("RandomColorJitter", "RandomGrayscale", "RandomHeight", "RandomHue", "RandomInvert"),
    *("RandomPosterization", "RandomSaturation", "RandomWidth"),
)
_TRAINING_ONLY = (
    *("factor", "value_range", "mode", "fill_mode", "fill_value", "interpolation", "scale", "alpha", "bins"),
    *("height_factor", "width_factor", "x_factor", "y_factor", "addition_factor", "threshold_factor"),
    *("brightness_factor", "contrast_factor", "saturation_factor", "hue_factor", "kernel_size", "sigma"),
    *("num_chains", "chain_depth", "all_ops", "num_ops", "max_number", "offset", "padding_value"),
    *("segmentation_classes", "random_erasing", "antialias"),
)


@converts(*_CASTING, *_NOT_CASTING, mask="own", inert=(*IMAGE_INERT, *_TRAINING_ONLY))
def augmentation(layer: Layer, x: object) -> object:
    """Passes its images on. With `training=True` it does so too, and warns. Bounding boxes are refused."""
    if isinstance(x, dict) and "bounding_boxes" in x:
        raise UnsupportedError(
            "it is given bounding boxes, which Keras pads and converts; that is not supported"
        )
    if layer.training and layer.class_name == "Equalization":
        raise UnsupportedError(
            "it is called with training=True; only its behaviour at inference is supported"
        )
    warn_of_randomness(layer)
    if not isinstance(x, Tensor):
        return x
    # Keras 3 adds a batch axis to a lone image and takes it off again, which loses the mask.
    mask = layer.mask_of(x)
    lost = mask is not None and x.ndim == 3 and layer.writer.lone_images_lose_mask
    y = ops.cast(x, layer.dtype) if layer.class_name in _CASTING else x
    return layer.masked(y, None if lost else mask)


@converts("AutoContrast", mask="drop", inert=IMAGE_INERT)
def auto_contrast(layer: Layer, x: Tensor) -> Tensor:
    """Acts at inference too, as in Keras."""
    x, (bottom, top) = ops.cast(x, layer.dtype), _value_range(layer)
    # Keras takes these axes whatever the data format.
    low, high = ops.min(x, (-3, -2), keepdims=True), ops.max(x, (-3, -2), keepdims=True)
    varies = high > low
    return ops.where(varies, (x - low) / ops.where(varies, high - low, 1) * (top - bottom) + bottom, x)


@converts("ContrastLimitedAdaptiveHistogramEqualization", mask="drop", inert=IMAGE_INERT)
def clahe(layer: Layer, x: Tensor) -> Tensor:
    """Acts at inference too, as in Keras."""
    (bottom, top), grid = _value_range(layer), layer.ints("tile_grid_size", 2)
    if min(grid) < 1:
        raise BadFileError(f"it cannot have {min(grid)} tiles")

    def equalize(x: Tensor) -> Tensor:
        height, width = x.shape[1:3]
        levels = x if (bottom, top) == (0, 255) else (ops.cast(x, "float32") - bottom) / (top - bottom) * 255
        margins = [
            (0, ops.ceil_divide(size, n) * n - size) for size, n in zip((height, width), grid, strict=True)
        ]
        levels = ops.pad(ops.cast(ops.clip(levels, 0, 255), "int64"), [(0, 0), *margins, (0, 0)], "symmetric")
        y = _blend_tiles(levels, _tile_curves(levels, grid, layer.read("clip_limit", float)), grid)
        return ops.cast(y[:, :height, :width] / 255 * (top - bottom) + bottom, x.dtype)

    return on_images(layer, x, equalize)


def _value_range(layer: Layer) -> tuple[float, float]:
    match layer.read("value_range", list[float], [0, 255]):
        case [bottom, top] if bottom != top:
            return bottom, top
    raise BadFileError("value_range must be two different numbers")


def _tile_curves(levels: Tensor, grid: tuple[int, ...], clip_limit: float) -> Tensor:
    """What each level becomes, as (batch, tile row, tile column, channel, level)."""
    batch, height, width, channels = levels.shape
    rows, columns = height // grid[0], width // grid[1]
    tiles = ops.reshape(levels, (batch, grid[0], rows, grid[1], columns, channels))
    tiles = ops.reshape(ops.transpose(tiles, (0, 1, 3, 5, 2, 4)), (batch, *grid, channels, rows * columns))
    counts, total = ops.cast(ops.bincount(tiles, _LEVELS), "float32"), ops.constant(rows * columns, "float32")
    if clip_limit > 0:
        kept = ops.minimum(counts, total * (clip_limit / _LEVELS))
        counts = kept + ops.sum(counts - kept, -1, keepdims=True) / _LEVELS
    running, darkest = ops.cumsum(counts, -1), counts[..., :1]
    curves = (running - darkest) * 255 / ops.where(ops.equal(darkest, total), 1, total - darkest)
    return ops.clip(curves, 0, 255)


def _blend_tiles(levels: Tensor, curves: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Each pixel through the curves of the four nearest tiles, weighted by its distance from them."""
    batch, height, width, channels = levels.shape
    neighbours = []
    for size, count in zip((height, width), grid, strict=True):
        position = ops.arange(size, "float32") / (size // count) - 0.5
        before, share = ops.cast(ops.floor(position), "int64"), position - ops.floor(position)
        neighbours.append([(ops.maximum(before, 0), 1 - share), (ops.minimum(before + 1, count - 1), share)])
    terms = []
    for (row, row_share), (column, column_share) in itertools.product(*neighbours):
        curve = (row[:, None] * grid[1] + column)[..., None] * channels + ops.arange(channels)
        picks = ops.reshape(curve * _LEVELS + levels, (batch, -1))
        values = ops.reshape(ops.take_along_axis(ops.reshape(curves, (batch, -1)), picks, 1), levels.shape)
        terms.append(values * (row_share[:, None] * column_share)[..., None])
    return sum(terms[1:], terms[0])
