"""Convolution and pooling, with any border that Keras 3 does not have spelt out."""

from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.export.keras3.pieces import PieceOutput
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.ir import ConvolutionMode, Tensor, Window
from kerasimport.ir import primitives as p

_LAST = "channels_last"


def _padded(x: Tensor, window: Window, value: float = 0) -> Tensor:
    return p.Pad(((0, 0), *window.pads(x.shape[1:-1]), (0, 0)), value)(x)


def _bare(window: Window) -> Window:
    return Window(window.size, window.strides, window.dilation)


def _sliding(window: Window) -> dict[str, object]:
    padding = "same" if window.mode is ConvolutionMode.SAME else "valid"
    steps = {"strides": window.strides, "dilation_rate": window.dilation}
    # JSON has no tuples, and some ops take no lists.
    return {
        "padding": padding,
        "data_format": _LAST,
        **{k: v[0] if len(set(v)) == 1 else list(v) for k, v in steps.items()},
    }


def _is_plain(window: Window) -> bool:
    """Whether Keras 3 takes it: no layer both strides and dilates."""
    return len(window.size) <= 3 and min(max(window.strides), max(window.dilation)) == 1


@rule(p.Conv)
def conv(
    sheet: Sheet, op: p.Conv, y: Tensor, x: Tensor, kernel: Tensor, bias: Tensor | None = None
) -> Result | None:
    window = op.window
    if bias is not None:
        return op(x, kernel) + bias
    if layer := convolution_layer(sheet, op, y, x, kernel):
        return layer
    if not _is_plain(window) or len(set(window.strides)) > 1:
        if max(window.strides) == 1:
            return None
        dense = replace(op, window=Window(window.size, (1,) * len(window.size), window.dilation))
        return dense(_padded(x, window), kernel)[:, *(slice(None, None, step) for step in window.strides)]
    is_depthwise = op.groups == x.shape[-1] != 1 and len(window.size) < 3
    if op.groups > 1 and not is_depthwise:  # The op, unlike the layer, takes no groups.
        halves = ops.split(x, op.groups), ops.split(kernel, op.groups)
        return ops.concatenate(list(map(p.Conv(window), *halves)))
    x = x if window.mode is ConvolutionMode.SAME else _padded(x, window)
    if is_depthwise:
        kernel = ops.reshape(kernel, (*window.size, op.groups, -1))
    return sheet.op(
        "nn.DepthwiseConv" if is_depthwise else "nn.Conv", y, sheet.symbolic(x), kernel, **_sliding(window)
    )


@rule(p.ConvTranspose)
def conv_transpose(
    sheet: Sheet, op: p.ConvTranspose, y: Tensor, x: Tensor, kernel: Tensor, bias: Tensor | None = None
) -> Result | None:
    if bias is not None:
        return op(x, kernel) + bias
    if not _is_plain(op.window):
        return None
    if layer := convolution_layer(sheet, op, y, x, kernel):
        return layer
    whole = _uncropped(op)(x, kernel)
    if whole.node.op == op:
        return sheet.op("nn.ConvTranspose", y, sheet.symbolic(x), kernel, **_sliding(_bare(op.window)))
    return _cropped(op, whole)


def convolution_layer(
    sheet: Sheet,
    op: p.Conv | p.ConvTranspose,
    y: Tensor,
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
) -> PieceOutput | None:
    """If a layer can hold these weights."""
    window, rank = op.window, len(op.window.size)
    weights = {"kernel": kernel} | ({} if bias is None else {"bias": bias})
    if not (_is_plain(window) and sheet.stock.can_own(*weights.values())):
        return None
    config = {"kernel_size": list(window.size), "use_bias": bias is not None, "filters": y.shape[-1]}
    if isinstance(op, p.ConvTranspose):
        if bias is not None and any(min(more) < 0 for more in _further_crop(op)):
            return None  # The cells that are appended would lack it.
        whole = _uncropped(op)(x, kernel)
        sheet[whole] = sheet.layer(
            f"Conv{rank}DTranspose", whole, x, weights, None, **config, **_sliding(_bare(window))
        )
        return sheet.symbolic(_cropped(op, whole))
    x = x if window.mode is ConvolutionMode.SAME else _padded(x, window)
    if op.groups == x.shape[-1] != 1 and rank < 3:
        weights = {"depthwise": ops.reshape(weights.pop("kernel"), (*window.size, op.groups, -1))} | weights
        config = {key: config[key] for key in ("kernel_size", "use_bias")}
        config["depth_multiplier"] = y.shape[-1] // op.groups
        return sheet.layer(f"DepthwiseConv{rank}D", y, x, weights, None, **config, **_sliding(window))
    return sheet.layer(
        f"Conv{rank}D", y, x, weights, groups=op.groups, named=None, **config, **_sliding(window)
    )


def _uncropped(op: p.ConvTranspose) -> p.ConvTranspose:
    """What Keras's 'valid' gives."""
    axes = zip(op.window.strides, op.window.reach, strict=True)
    return replace(op, crop=tuple((0, -max(stride - reach, 0)) for stride, reach in axes))


def _further_crop(op: p.ConvTranspose) -> list[tuple[int, int]]:
    pairs = zip(op.crop, _uncropped(op).crop, strict=True)
    return [(front, behind - done) for (front, behind), (_, done) in pairs]


def _cropped(op: p.ConvTranspose, whole: Tensor) -> Tensor:
    crop = _further_crop(op)
    padded = ops.pad(whole, [(0, 0), *((max(-front, 0), max(-behind, 0)) for front, behind in crop), (0, 0)])
    return padded[:, *(slice(max(front, 0), -behind if behind > 0 else None) for front, behind in crop)]


@rule(p.Pool)
def pool(sheet: Sheet, op: p.Pool, y: Tensor, x: Tensor) -> Result | None:
    window, bare = op.window, replace(op, window=_bare(op.window))
    if max(window.dilation) > 1 or len(window.size) > 3:
        return None
    if x.dtype.kind != "f":
        return ops.cast(op(ops.cast(x, "float32")), x.dtype)
    is_same = window.mode is ConvolutionMode.SAME
    if is_same or not any(front or behind for front, behind in window.pads(x.shape[1:-1])):
        config = {"pool_size": list(window.size), "strides": list(window.strides), "data_format": _LAST}
        padding = "same" if is_same else "valid"
        return sheet.layer(
            f"{op.function.capitalize()}Pooling{x.ndim - 2}D", y, x, None, None, padding=padding, **config
        )
    if op.function == "max":
        return bare(_padded(x, window, float(np.finfo(x.dtype).min)))
    # The border takes no part in an average.
    return bare(_padded(x, window)) / bare(_padded(ops.ones((1, *x.shape[1:-1], 1), x.dtype), window))


@rule(p.Repeat)
def repeat(sheet: Sheet, op: p.Repeat, y: Tensor, x: Tensor) -> PieceOutput:
    value = sheet.symbolic(x)
    for axis, factor in enumerate(op.factors, 1):
        like = y.type.with_shape(y.shape[: axis + 1] + x.shape[axis + 1 :])
        value = sheet.op("Repeat", like, value, repeats=factor, axis=axis) if factor > 1 else value
    return value
