"""Whichever layouts the exporter's values end up in, the file computes what the executor does."""

import os

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_bytes, run, run_onnx, trace
from op_examples import weight

from kerasimport import ops
from kerasimport.ir.primitives import Activation, Cell, Recurrent

GRAPHS = int(os.environ.get("RANDOM_GRAPHS", 300))


def recur(x, masked, reverse):
    operands = [x[..., 0] > 0] * masked + [weight(x, x.shape[2], 2), weight(x, 2, 2), weight(x, 2)]
    op = Recurrent(
        Cell("simple", Activation("tanh"), Activation("sigmoid")), (reverse,), True, masked, masked
    )
    return op.apply(x, *operands, ops.zeros((x.shape[0], 2)))[0]


def random_step(rng, x, earlier):
    axis = int(rng.integers(x.ndim)) if x.ndim else None
    twins = [y for y in earlier if y.shape == x.shape]
    twin, coin = twins[rng.integers(len(twins))], bool(rng.integers(2))
    steps = [lambda: ops.expand_dims(x, int(rng.integers(x.ndim + 1))), lambda: ops.where(x > 0, twin, x * 2)]
    if x.ndim:
        before = (slice(None),) * axis
        steps += [
            lambda: ops.transpose(x, rng.permutation(x.ndim).tolist()),
            lambda: x[(*before, -1)],
            lambda: x[(*before, slice(None, None, -2))],
            lambda: ops.reshape(x, (*x.shape[:axis], -1, *x.shape[axis + 2 :])),
            lambda: ops.concatenate([x, twin], axis),
            lambda: ops.mean(x, axis, coin),
            lambda: x - ops.mean(x, range(1, x.ndim - 1), keepdims=True),
            lambda: x * ops.max(twin, 0),
            lambda: ops.softmax(x, axis) + ops.cumsum(x, axis),
            lambda: ops.take(x, [[0, -1]] if coin else 0, axis),
            lambda: ops.pad(x, [(int(place == axis), 0) for place in range(x.ndim)]),
            lambda: ops.repeat(x, 2, axis),
            lambda: ops.top_k(x, 1, axis)[0],
        ]
    if x.ndim > 1 and isinstance(width := x.shape[-1], int):
        steps += [
            lambda: x @ weight(x, width, 1 + 2 * coin),
            lambda: ops.layer_norm(x, None, weight(x, width), 1.0),
        ]
        if x.ndim in (3, 4):
            steps += [lambda: ops.conv(x, weight(x, *[2] * (x.ndim - 2), width, 1 + 7 * coin), 1, "same")] * 3
            steps += [
                lambda: ops.max_pool(x, 2, 2, "same") if x.ndim == 4 else recur(x, coin, bool(axis))
            ] * 2
    return steps[rng.integers(len(steps))]()


def random_graph(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2, *rng.choice([1, 2, 3, 4], rng.integers(1, 4))), "float32")

    def chain(x):
        made = [x]
        while len(made) < 9 and made[-1].ndim < 6:
            made.append(random_step(rng, made[-1], made))
        return [made[len(made) // 2], made[-1]]

    return trace(chain, [x], [1] * (seed % 3 == 0)), x


@pytest.mark.parametrize("first", range(0, GRAPHS, 100))
def test_random_graphs(first):
    for seed in range(first, first + 100):
        print("seed", seed)
        graph, x = random_graph(seed)
        onnx.checker.check_model(onnx_bytes(graph), full_check=True)
        assert_close(run_onnx(graph, [x]), run(graph, [x]), 1e-3)
