"""STFTSpectrogram and MelSpectrogram. Both take the Fourier transform as a convolution."""

import math

import numpy as np

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError

_EPSILON = 1e-7
_LONGEST_TRANSFORM = 8192  # Its kernel then takes 270 MB.
_WINDOW_CENTRES = {"hann": 0.5, "hamming": 0.54, None: 1.0}


@converts("STFTSpectrogram", mask="drop", inert=("window", "periodic", "scaling"))
def stft_spectrogram(layer: Layer, x: Tensor) -> Tensor:
    """Every mode. The window and the scaling are already in its weights."""
    first = layer.choice("data_format", ["channels_last", "channels_first"]) == "channels_first"
    if x.ndim != 3:
        raise ShapeError(f"it needs an input of rank 3, but gets {x.type}")
    x = x if first else ops.moveaxis(x, -1, 1)
    y = _spectrum(layer, ops.reshape(x, (-1, x.shape[2], 1)))
    y = ops.reshape(y, (*x.shape[:2], *y.shape[1:]))
    batch, _, frames, _ = y.shape
    if layer.get("expand_dims"):
        return y if first else ops.moveaxis(y, 1, -1)
    y = ops.reshape(ops.moveaxis(y, 1, 2), (batch, frames, -1))
    return ops.moveaxis(y, -1, 1) if first else y


def _spectrum(layer: Layer, signals: Tensor) -> Tensor:
    """From (signal, time, 1) to (signal, frame, frequency)."""
    mode = layer.choice("mode", ["log", "magnitude", "psd", "real", "imag", "angle", "stft"])
    length, padding = layer.count("frame_length"), layer.choice("padding", ["valid", "same"])
    step = layer.read("frame_step", int, None) or length // 2
    bins = (layer.read("fft_length", int, None) or 2 ** math.ceil(math.log2(length))) // 2 + 1

    def part(name: str) -> Tensor:
        return ops.conv(signals, layer.weight(f"{name}_kernel", (length, 1, bins)), step, padding)

    if mode in ("real", "imag"):
        return part(mode)
    real, imaginary = part("real"), part("imag")
    if mode == "stft":
        return ops.concatenate([real, imaginary])
    if mode == "angle":
        slope = ops.arctan(ops.where(ops.equal(imaginary, 0), 0, imaginary / real))
        return slope + ops.where(real < 0, ops.where(imaginary < 0, -math.pi, math.pi), 0)
    power = real * real + imaginary * imaginary
    if mode == "psd":
        return power + ops.pad(power[..., 1:-1], [(0, 0), (0, 0), (1, 1)])
    magnitude = ops.sqrt(ops.maximum(power, _EPSILON))
    return magnitude if mode == "magnitude" else ops.log(magnitude)


@converts("MelSpectrogram", mask="drop", inert=("top_db", "min_power", "ref_power"))
def mel_spectrogram(layer: Layer, x: Tensor) -> Tensor:
    """As in Keras, `top_db` counts from the loudest value of the whole batch, so rows interact."""
    size = layer.count("fft_length")
    if size > _LONGEST_TRANSFORM:
        raise UnsupportedError(f"its fft_length is {size}; at most {_LONGEST_TRANSFORM} is supported")
    signals = ops.reshape(ops.cast(x, layer.dtype), (-1, x.shape[-1], 1))
    signals = ops.pad(signals, [(0, 0), (size // 2, size // 2), (0, 0)], "reflect")
    kernel = ops.constant(_fourier_kernel(layer, size), layer.dtype)
    real, imaginary = ops.split(ops.conv(signals, kernel, layer.count("sequence_stride")), 2)
    y = (real * real + imaginary * imaginary) ** (layer.read("mag_exp", float) / 2)
    y = y @ _mel_bands(layer, size // 2 + 1)
    if layer["power_to_db"]:
        least = layer.read("min_power", float)
        reference = max(abs(layer.read("ref_power", float)), least)
        y = (ops.log(ops.maximum(y, least)) - math.log(reference)) * (10 / math.log(10))
        y = ops.maximum(y, ops.max(y) - layer.read("top_db", float))
    return ops.moveaxis(ops.reshape(y, (*x.shape[:-1], *y.shape[1:])), -1, -2)


def _fourier_kernel(layer: Layer, size: int) -> np.ndarray:
    """Windowed cosines, then sines, as (size, 1, 2 * frequencies)."""
    centre = _WINDOW_CENTRES[layer.choice("window", _WINDOW_CENTRES)]
    length = size if layer["window"] is None else min(layer.read("sequence_length", int, None) or size, size)
    period = length - 1 if length % 2 and layer.writer.has_symmetric_odd_windows else length
    window = centre - (1 - centre) * np.cos(2 * np.pi * np.arange(length) / max(period, 1))
    window = np.pad(window, ((size - length) // 2, (size - length + 1) // 2))
    angles = np.outer(np.arange(size), np.arange(size // 2 + 1)) * (2 * np.pi / size)
    waves: np.ndarray = np.hstack([np.cos(angles), np.sin(angles)]) * window[:, None]
    return waves[:, None]


def _mel_bands(layer: Layer, frequencies: int) -> Tensor:
    """Triangles that are evenly spaced in mels. The lowest frequency is in none."""

    def mels(hertz: Tensor | float) -> Tensor:
        return ops.log(ops.constant(hertz, "float64") / 700 + 1)

    count, highest = layer.count("num_mel_bins"), layer.read("sampling_rate", float) / 2
    low, high = mels(layer.read("min_freq", float)), mels(layer.read("max_freq", float, None) or int(highest))
    places = mels(ops.arange(frequencies, "float64")[1:, None] * (highest / (frequencies - 1)))
    distances = (places - low) / (high - low) * (count + 1) - (ops.arange(count, "float64") + 1)
    return ops.cast(ops.pad(ops.maximum(1 - ops.abs(distances), 0), [(1, 0), (0, 0)]), layer.dtype)
