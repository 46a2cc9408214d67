"""The tuned numpy kernels, chunks and threads, at sizes where they come into play."""

import tracemalloc

import numpy as np
import pytest
import threadpoolctl
from graphs import assert_close, trace
from op_examples import recurrent, weight

from kerasimport import ops
from kerasimport.errors import DataError
from kerasimport.ir.primitives import Activation, Cell, Recurrent
from kerasimport.ir.primitives.elementwise import ACTIVATIONS
from kerasimport.passes import optimize
from kerasimport.runtime.cpu import winograd
from kerasimport.runtime.device import Device
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.program import Executable


def images(x):
    gate = ops.sigmoid(ops.conv(x, weight(x, 3, 3, 3, 1), padding="same"))
    x = ops.relu(ops.conv(x, weight(x, 3, 3, 3, 24) / 4, padding="same") + weight(x, 24)) * gate
    x = ops.clip(ops.depthwise_conv(x, weight(x, 3, 3, 24, 1), padding="same") + weight(x, 24) + x, 0, 6)
    x = ops.conv(ops.depthwise_conv(x, weight(x, 3, 3, 24, 1), 2), weight(x, 1, 1, 24, 96) / 4, strides=3)
    return [x, ops.tanh(ops.conv(x, weight(x, 3, 3, 96, 200) / 99) + weight(x, 200))]


def sequences(x):
    x = ops.reshape(x, (x.shape[0], -1, 96))
    x = ops.layer_norm(
        x + ops.gelu(x @ weight(x, 96, 96) + weight(x, 96)), weight(x, 96), weight(x, 96), 1e-3
    )
    return [ops.softmax(x * 30), ops.silu(ops.transpose(x, (0, 2, 1))), x - ops.mean(x, 0)]


@pytest.mark.parametrize("function", [images, sequences])
@pytest.mark.parametrize(("rows", "threads"), [(1, 1), (1, None), (1, 3), (5, 2), (0, 2)])
def test_tuned_kernels_equal_the_shared_ones(function, rows, threads):
    x = np.random.default_rng(0).standard_normal((rows, 96, 80, 3), "float32")
    graph = optimize(trace(function, [x]))
    with np.errstate(all="ignore"):
        expected = Executable(graph, Device())([x])
    assert_close(open_runner(graph, EngineOptions(threads=threads))([x]), expected)


def shared_and_tuned(function, arrays, threads=1):
    graph = optimize(trace(function, arrays))
    with np.errstate(all="ignore"):
        return open_runner(graph, EngineOptions(threads=threads))(arrays), Executable(graph, Device())(arrays)


def assert_same_where_not_finite(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(*(np.where(np.isfinite(y), 0, y) for y in (ours, theirs)))
    assert_close(*([np.where(np.isfinite(y), y, 0) for y in ys] for ys in (got, expected)))


CELLS = pytest.mark.parametrize(("kind", "reset_after"), [("lstm", False), ("gru", False), ("gru", True)])


@CELLS
@pytest.mark.parametrize("gate", [Activation("sigmoid"), Activation("hard_sigmoid", 0.2, 0.5)])
@pytest.mark.parametrize(("masked", "hold"), [(False, False), (True, False), (True, True)])
def test_tuned_cells_equal_the_shared_ones(kind, reset_after, gate, masked, hold):
    example = recurrent(kind, Activation("tanh"), gate, reset_after, masked, hold)
    x, state = example.arrays()
    x = x * 80  # Saturates gates.
    assert_close(*shared_and_tuned(example.function, [x, state]))
    x[0, 2, 1], x[0, 5, 2], x[1, 3, 1] = np.inf, np.nan, np.nan
    assert_same_where_not_finite(*shared_and_tuned(example.function, [x, state]))


def long_sequences(kind, reset_after):
    cell = Cell(kind, Activation("tanh"), Activation("sigmoid"), reset_after)

    def function(x):
        width = 32 * cell.gates
        bias = weight(x, 2, width) if reset_after else weight(x, width)
        own = weight(x, 24, width) / 4, weight(x, 32, width) / 4, bias
        states = [ops.zeros((x.shape[0], 32))] * cell.states
        return Recurrent(cell, (False, True), True, True).apply(x, x[..., 0] > 0, *[*own, *states] * 2)

    return function


@CELLS
@pytest.mark.parametrize(("rows", "threads"), [(1, 1), (1, 2), (5, 1), (5, 3)])
def test_long_sequences_are_projected_in_blocks(kind, reset_after, rows, threads):
    x = np.random.default_rng(0).standard_normal((rows, 900, 24), "float32")
    assert_close(*shared_and_tuned(long_sequences(kind, reset_after), [x], threads))


@pytest.mark.parametrize("neighbour", [-1, 1, np.inf])
def test_a_row_has_the_same_bits_however_long_its_neighbours_are(neighbour):
    x = np.random.default_rng(0).standard_normal((5, 150, 24), "float32")
    runner, other = open_runner(optimize(trace(long_sequences("lstm", False), [x]))), x.copy()
    other[:-1, :, 0] = neighbour
    for before, after in zip(runner([x]), runner([other]), strict=True):
        np.testing.assert_array_equal(before[-1], after[-1])


def wide_convolutions(x):
    first = ops.relu(ops.conv(x, weight(x, 3, 3, 64, 64) / 9, padding="same") + weight(x, 64) + x)
    return [first, ops.conv(x * 2, weight(x, 3, 3, 64, 72))]


@pytest.mark.parametrize(("shape", "threads"), [((1, 41, 36), 1), ((1, 15, 16), 2), ((9, 8, 7), 2)])
def test_winograd_equals_the_direct_convolution(shape, threads, monkeypatch):
    calls, real = [], winograd._convolve
    monkeypatch.setattr(winograd, "_convolve", lambda *arrays: calls.append(real(*arrays)))
    x = np.random.default_rng(0).standard_normal((*shape, 64), "float32")
    assert_close(*shared_and_tuned(wide_convolutions, [x], threads))
    assert calls
    x[0, 4, 3, 7], x[-1, 0, 0, 0], x[-1, -1, 5, 1] = np.inf, -np.inf, np.nan
    assert_same_where_not_finite(*shared_and_tuned(wide_convolutions, [x], threads))


@pytest.mark.parametrize("far", [1e12, np.inf])
def test_winograd_lets_nothing_outside_a_window_change_its_bits(far):
    x = np.random.default_rng(0).standard_normal((4, 12, 12, 64), "float32")
    runner, other = open_runner(optimize(trace(wide_convolutions, [x])), EngineOptions(threads=1)), x.copy()
    other[:-1], other[-1, 0], other[-1, :, 0] = far, 1e12, 1e12
    for before, after, start in zip(runner([x]), runner([other]), (2, 1), strict=True):
        np.testing.assert_array_equal(before[-1, start:, start:], after[-1, start:, start:])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("sizes", [(40,), (1, 9), (13, 37), (5, 6, 7)])
@pytest.mark.parametrize("options", [{}, {"strides": 2}, {"dilation": 2}])
def test_tuned_windows_take_any_layout(channels, sizes, options):
    def function(x):
        x, window = ops.flip(x, 1), [3] * len(sizes)
        return [
            ops.conv(x, weight(x, *window, channels, 8), padding="same", **options) + weight(x, 8),
            ops.depthwise_conv(x, weight(x, *window, channels, 1), padding="same", **options),
            ops.conv(x, weight(x, *[1] * len(sizes), channels, 8)) + weight(x, 8),
            ops.max_pool(x, 3, options.get("strides", 1), "same"),
        ]

    for rows in (1, 3):
        x = np.random.default_rng(0).standard_normal((rows, *sizes, channels), "float32")
        x.flat[[3, -2]] = np.nan, np.inf
        assert_same_where_not_finite(*shared_and_tuned(function, [x]))


def test_tanh_keeps_the_digits_of_small_values_beside_large_ones():
    x = np.random.default_rng(0).standard_normal((4, 300, 100), "float32")
    x *= np.float32([1, 1e-6, 100, 1e-3])[:, None, None] * np.float32([1, 1e-5] * 50)
    (got,) = open_runner(trace(ops.tanh, [x]), EngineOptions(threads=1))([x])
    np.testing.assert_allclose(got, np.tanh(x.astype("float64")), rtol=3e-7)


@pytest.mark.parametrize("name", sorted(ACTIVATIONS))
@pytest.mark.parametrize("neighbour", [1, 1e4, np.nan])
def test_a_row_has_the_same_bits_whatever_its_neighbours_hold(name, neighbour):
    def function(x):
        y = Activation(name, 0.3, 0.6)(x @ weight(x, 8, 64))
        return [
            y,
            Activation(name, 0.3, 0.6)(y),
            ops.softmax(y),
            ops.layer_norm(y, weight(y, 64), ops.zeros((64,)), 1e-12),
        ]

    x = np.random.default_rng(0).standard_normal((9, 40, 8), "float32") * np.float32(1e-5)
    runner = open_runner(optimize(trace(function, [x])), EngineOptions(threads=1))
    other = np.concatenate([x[:-1] * np.float32(1e5 * neighbour), x[-1:]])
    for before, after in zip(runner([x]), runner([other]), strict=True):
        np.testing.assert_array_equal(before[-1], after[-1])


def test_working_memory_does_not_grow_with_the_batch():
    def peak(rows):
        x = np.zeros((rows, 64, 64, 3), "float32")
        runner = open_runner(
            optimize(trace(lambda x: ops.mean(images(x)[1], (1, 2, 3)), [x])), EngineOptions(threads=1)
        )
        runner([x])
        tracemalloc.start()
        runner([x])
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(160) < 1.2 * peak(16)


def test_thread_limits_are_restored_also_after_a_failure():
    ids = np.array([[0], [5]])
    runner = open_runner(
        trace(lambda ids: ops.take(ops.ones((3, 2**17)), ids), [ids]), EngineOptions(threads=2)
    )
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        runner([ids * 0])
        with pytest.raises(DataError, match="index 5 is outside 0 to 2"):
            runner([ids])
        assert threadpoolctl.threadpool_info() == before
