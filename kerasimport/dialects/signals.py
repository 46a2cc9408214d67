"""Fourier transforms, their short-time forms, windows, and mel scales."""

import math
from typing import Literal

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, AtLeast2D, Axes, as_tensor
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.known import as_int
from kerasimport.dialects.selection import frame
from kerasimport.dialects.shaping import roll
from kerasimport.dialects.table import define
from kerasimport.dialects.values import (
    check_elements,
    check_parts,
    dtype_name,
    equally_long,
    floats,
    only,
    tensor,
)
from kerasimport.ir import Dim, DType, Shape, Tensor, sizes
from kerasimport.ir.types import FLOAT32, normalize_axes
from kerasimport.ops import fourier
from kerasimport.ops.complex import from_parts, parts

_CENTRES = {"hann": 0.5, "hamming": 0.54}
_HANN = "hann_window"  # An op layer saves a function by its name.


def _fitted(x: Tensor, axis: int, length: Dim) -> Tensor:
    """Cut, or padded with zeros."""
    x = ops.moveaxis(x, axis, -1)[..., :length]
    return ops.moveaxis(ops.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, length - x.shape[-1])]), -1, axis)


def _along(axes: range, z: Tensor, inverse: bool) -> Tensor:
    for axis in axes:
        z = ops.moveaxis(fourier.fft(ops.moveaxis(z, axis, -1), inverse), -1, axis)
    return z


def fft(rank: int, inverse: bool, input: AtLeast1D) -> Tensor:
    return _along(range(-rank, 0), input, inverse)


def rfft(
    rank: int, input_tensor: AtLeast1D, fft_length: Shape | None = None, *, Tcomplex: object = None
) -> Tensor:
    lengths = fft_length or input_tensor.shape[-rank:]
    equally_long("fft_length and the axes", lengths, range(rank))
    for axis in range(-rank, -1):
        input_tensor = _fitted(input_tensor, axis, lengths[axis])
    return _along(range(-rank, -1), fourier.rfft(floats(input_tensor), lengths[-1]), inverse=False)


def irfft(
    rank: int, input_tensor: AtLeast1D, fft_length: Shape | None = None, *, Treal: object = None
) -> Tensor:
    lengths = fft_length or (*input_tensor.shape[-rank:-1], 2 * (input_tensor.shape[-1] - 1))
    equally_long("fft_length and the axes", lengths, range(rank))
    for axis in range(-rank, -1):
        input_tensor = _fitted(input_tensor, axis, lengths[axis])
    return fourier.irfft(_along(range(-rank, -1), input_tensor, inverse=True), lengths[-1])


for _rank, _suffix in enumerate(("", "2d", "3d"), 1):
    for _name, _function, _fixed in (
        ("fft", fft, [False]),
        ("ifft", fft, [True]),
        ("rfft", rfft, []),
        ("irfft", irfft, []),
    ):
        _names = f"tf.{{signal,spectral}}.{_name}{_suffix} tf.raw_ops.{(_name + _suffix).upper()}"
        define(_names, _rank, *_fixed, input_tensor="input")(_function)


@define("tf.signal.fftshift", 1)
@define("tf.signal.ifftshift", -1)
def shift(sign: int, x: Tensor, axes: Axes = None) -> Tensor:
    along = normalize_axes(axes, x.ndim)
    return roll(x, tuple(sign * (x.shape[axis] // 2) for axis in along), along)


def _joined(x: list[Tensor]) -> Tensor:
    """Keras 3 passes a complex tensor as its two parts."""
    if len(x) != 2 or not x[0].ndim:
        raise ArgumentError("x must be a pair of a real and an imaginary part")
    return from_parts(*x)


@define("keras.ops.fft", 1, False)
@define("keras.ops.fft2", 2, False)
@define("keras.ops.ifft2", 2, True)
def fft_in_keras(rank: int, inverse: bool, x: list[Tensor]) -> tuple[Tensor, Tensor]:
    return parts(fft(rank, inverse, _joined(x)))


@define("keras.ops.rfft")
def rfft_in_keras(x: AtLeast1D, fft_length: Dim | None = None) -> tuple[Tensor, Tensor]:
    return parts(rfft(1, x, None if fft_length is None else (fft_length,)))


@define("keras.ops.irfft")
def irfft_in_keras(x: list[Tensor], fft_length: Dim | None = None) -> Tensor:
    return irfft(1, _joined(x), None if fft_length is None else (fft_length,))


# Windows and frames


def _cosine_window(name: str, length: int, period: int, dtype: DType) -> Tensor:
    check_elements([length])
    wave = _CENTRES[name] - (1 - _CENTRES[name]) * np.cos(2 * np.pi * np.arange(length) / max(period, 1))
    return tensor(wave if length > 1 else np.ones(max(length, 0)), dtype)


@define("tf.signal.hann_window", "hann")
@define("tf.signal.hamming_window", "hamming")
def window_in_tensorflow(
    kind: str, window_length: int, periodic: bool = True, dtype: DType = FLOAT32
) -> Tensor:
    """One of odd length is never periodic."""
    return _cosine_window(kind, window_length, window_length - (not periodic or window_length % 2), dtype)


def _window_of(function: object, length: int, dtype: DType) -> Tensor:
    if function is None:
        return ops.ones([length], dtype)
    match function:
        case "hann_window" | "hamming_window":
            return window_in_tensorflow(str(function).partition("_")[0], length, dtype=dtype)
        case ["inverse", int(step), forward]:
            return _inverse_window(_window_of(forward, length, dtype), step)
    if not callable(function):
        raise ArgumentError(f"window_fn must be a function, not {function!r:.60}")
    return as_tensor(function(length, dtype=dtype_name(dtype)), "a window", rank=1)


@define("tf.signal.overlap_and_add")
def overlap_and_add(signal: AtLeast2D, frame_step: int) -> Tensor:
    *lead, count, length = signal.shape
    if frame_step < 1:
        raise ArgumentError(f"frames cannot be {frame_step} apart")
    pieces = check_parts(-(-as_int(length, "the length of a frame") // frame_step))
    shifted = []
    for number, piece in enumerate(ops.split(_fitted(signal, -1, pieces * frame_step), pieces)):
        margins = (number * frame_step, (pieces - 1 - number) * frame_step)
        shifted.append(
            ops.pad(ops.reshape(piece, (*lead, count * frame_step)), [*[(0, 0)] * len(lead), margins])
        )
    return sum(shifted[1:], shifted[0])[..., : (count - 1) * frame_step + length]


def _enclosing_power_of_two(length: int) -> int:
    return 1 << max(length - 1, 0).bit_length()


@define("tf.signal.stft")
def stft(
    signals: AtLeast1D,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: object = _HANN,
    pad_end: bool = False,
) -> Tensor:
    frames = frame(floats(signals), frame_length, frame_step, pad_end)
    windowed = frames * _window_of(window_fn, frame_length, signals.dtype)
    return fourier.rfft(windowed, fft_length or _enclosing_power_of_two(frame_length))


@define("tf.signal.inverse_stft")
def inverse_stft(
    stfts: AtLeast2D,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: object = _HANN,
) -> Tensor:
    frames = _fitted(
        fourier.irfft(stfts, fft_length or _enclosing_power_of_two(frame_length)), -1, frame_length
    )
    return overlap_and_add(frames * _window_of(window_fn, frame_length, frames.dtype), frame_step)


def _inverse_window(window: Tensor, step: int) -> Tensor:
    """Divided by the sum of the squares of all windows that overlap it."""
    if step < 1:
        raise ArgumentError(f"frames cannot be {step} apart")
    length = window.shape[0]
    squares = ops.reshape(_fitted(window * window, 0, sizes.ceil_divide(length, step) * step), (-1, step))
    return window / ops.take(ops.sum(squares, 0), ops.arange(length) % step)


@define("tf.signal.inverse_stft_window_fn")
def inverse_window_function(frame_step: int, forward_window_fn: object = _HANN) -> tuple[object, ...]:
    """As data, which `_window_of` reads: no function of ours is handed to a file's code."""
    return "inverse", frame_step, forward_window_fn


def _keras_window(context: Context, window: object, length: int, fft_length: int, dtype: DType) -> Tensor:
    if not 0 < length <= fft_length:
        raise ArgumentError("sequence_length must lie between 1 and fft_length")
    if window is None:
        if length != fft_length and context.writer.computes_with_torch:
            raise ArgumentError("window=None has a meaning of its own on torch")
        return ops.ones([fft_length], dtype)
    if isinstance(window, str):
        period = length - (length % 2 and context.writer.has_symmetric_odd_windows)
        window = _cosine_window(only("window", window, *_CENTRES), length, period, dtype)
    margin = fft_length - length
    return ops.pad(ops.cast(as_tensor(window, "window"), dtype), [(margin // 2, margin - margin // 2)])


@define("keras.ops.stft")
def stft_in_keras(
    context: Context,
    x: AtLeast1D,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: object = "hann",
    center: bool = True,
) -> tuple[Tensor, Tensor]:
    weights = _keras_window(context, window, sequence_length, fft_length, floats(x).dtype)
    x = ops.pad(x, [*[(0, 0)] * (x.ndim - 1), (fft_length // 2 * center,) * 2], "reflect")
    return parts(fourier.rfft(frame(x, fft_length, sequence_stride) * weights, fft_length))


@define("keras.ops.istft")
def istft_in_keras(
    context: Context,
    x: list[Tensor],
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: Dim | None = None,
    window: object = "hann",
    center: bool = True,
) -> Tensor:
    """At the ends, JAX divides by the windows that are there, and TensorFlow as if more followed."""
    frames = fourier.irfft(as_tensor(_joined(x), "x", rank=2), fft_length)
    weights = _keras_window(context, window, sequence_length, fft_length, frames.dtype)
    if context.on_jax():
        cover = overlap_and_add(ops.broadcast_to(weights * weights, frames.shape[-2:]), sequence_stride)
        y = overlap_and_add(frames * weights, sequence_stride) / ops.where(cover > 1e-10, cover, 1)
        y = y * (fft_length / sequence_stride) if window is None else y
    else:
        weights = weights if window is None else _inverse_window(weights, sequence_stride)
        y = overlap_and_add(frames * weights, sequence_stride)
    start = fft_length // 2 * center
    return y[..., start : y.shape[-1] - start if length is None else start + length]


# Mel scales


@define("tf.signal.linear_to_mel_weight_matrix")
def mel_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Triangles that are evenly spaced in mels. The lowest frequency is in none."""
    if min(num_mel_bins, num_spectrogram_bins) < 1 or not 0 <= lower_edge_hertz < upper_edge_hertz:
        raise ArgumentError("the bands are empty")
    check_elements([num_mel_bins, num_spectrogram_bins])
    low, high = math.log1p(lower_edge_hertz / 700), math.log1p(upper_edge_hertz / 700)
    places = np.log1p(np.linspace(0, abs(sample_rate) / 2, num_spectrogram_bins) / 700)[:, None]
    distances = (places - low) / (high - low) * (num_mel_bins + 1) - np.arange(1, num_mel_bins + 1)
    return tensor(np.maximum(1 - np.abs(distances), 0) * (places > 0), dtype)


@define("tf.{signal,spectral}.dct")
def dct(
    input: AtLeast1D,
    type: Literal[2] = 2,
    n: None = None,
    axis: Literal[-1] = -1,
    norm: Literal[None, "ortho"] = None,
) -> Tensor:
    count = as_int(floats(input).shape[-1], "the length of a cosine transform")
    check_elements([count, count])
    waves = 2 * np.cos(np.outer(np.arange(count) + 0.5, np.arange(count)) * (np.pi / max(count, 1)))
    scales = np.sqrt(np.where(np.arange(count), 0.5, 0.25) / max(count, 1)) if norm else 1
    return input @ tensor(waves * scales, input.dtype)


@define("tf.signal.mfccs_from_log_mel_spectrograms")
def mfccs(log_mel_spectrograms: AtLeast1D) -> Tensor:
    y = dct(log_mel_spectrograms)
    return y / math.sqrt(2 * as_int(y.shape[-1]))
