"""The tuned numpy kernels, chunks and threads, at sizes where they come into play."""

import tracemalloc

import numpy as np
import pytest
import threadpoolctl
from graphs import assert_close, trace
from op_examples import recurrent, weight

from kerasimport import ops
from kerasimport.errors import DataError
from kerasimport.ir.primitives import Activation
from kerasimport.ir.primitives.elementwise import ACTIVATIONS
from kerasimport.passes import optimize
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


@pytest.mark.parametrize(("masked", "hold"), [(False, False), (True, False), (True, True)])
def test_tuned_lstm_equals_the_shared_one(masked, hold):
    example = recurrent("lstm", Activation("tanh"), Activation("sigmoid"), masked=masked, hold=hold)
    arrays = [
        array * scale for array, scale in zip(example.arrays(), (80, 1), strict=True)
    ]  # Saturates gates.
    graph = optimize(trace(example.function, arrays))
    with np.errstate(all="ignore"):
        assert_close(open_runner(graph)(arrays), Executable(graph, Device())(arrays))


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
