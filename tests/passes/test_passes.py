"""Every pass keeps the numbers, on random graphs made of the patterns that the passes look for."""

import collections

import numpy as np
import pytest
from graphs import assert_close, run, run_onnx, trace
from hypothesis import given, settings
from hypothesis import strategies as st

from kerasimport import ops
from kerasimport.ir.primitives import Conv
from kerasimport.passes import PASSES, optimize
from kerasimport.runtime.device import Device
from kerasimport.runtime.program import Executable

CHANNELS = 4


def weight(rng, *shape):
    return ops.constant(rng.normal(0, 0.4, shape), "float32")


def conv(rng, x, size, **options):
    return ops.conv(x, weight(rng, size, size, CHANNELS // options.get("groups", 1), CHANNELS), **options)


def channels_first_affine(rng, x):
    moved = ops.moveaxis(x, -1, 1)
    return ops.moveaxis(moved * weight(rng, CHANNELS, 1, 1) + weight(rng, CHANNELS, 1, 1), 1, -1)


STEPS = {
    "conv": lambda rng, x: conv(rng, x, 3, padding="same"),
    "pointwise": lambda rng, x: conv(rng, x, 1),
    "strided": lambda rng, x: conv(rng, x, 1, strides=2),
    "depthwise": lambda rng, x: conv(rng, x, 2, padding="same", groups=CHANNELS),
    "transposed": lambda rng, x: ops.conv_transpose(x, weight(rng, 2, 2, CHANNELS, CHANNELS)),
    "dense": lambda rng, x: x @ weight(rng, CHANNELS, CHANNELS),
    "scale": lambda rng, x: weight(rng, CHANNELS) * x,
    "offset": lambda rng, x: x + weight(rng, CHANNELS),
    "scalars": lambda rng, x: x * 0.5 + 1,
    "moved affine": channels_first_affine,
    "relu": lambda rng, x: ops.relu(x),
    "pad": lambda rng, x: ops.pad(x, [(0, 0), (1, 0), (1, 1), (0, 0)]),
    "pool": lambda rng, x: ops.max_pool(x, 3, 1, "same"),
    "gate": lambda rng, x: x * ops.sigmoid(ops.mean(x, (1, 2), keepdims=True)),
    "flips": lambda rng, x: ops.flip(ops.flip(x, 1), 1),
}
# Each step may add an earlier tensor of its shape, and may be an output.
RECIPES = st.lists(
    st.tuples(st.sampled_from(sorted(STEPS)), st.booleans(), st.integers(0, 5)), min_size=2, max_size=8
)


def build(recipe, x):
    rng, made, outputs = np.random.default_rng(0), [x], []
    for name, residual, chance in recipe:
        y = STEPS[name](rng, made[-1])
        earlier = [tensor for tensor in made if tensor.shape == y.shape]
        made.append(y + earlier[chance % len(earlier)] if residual and earlier else y)
        outputs += [y] * (chance == 5)
    return [*outputs, made[-1]]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(RECIPES, st.sampled_from([(), (1, 2)]))
def test_optimised_equals_unoptimised(recipe, unknown):
    x = np.random.default_rng(1).standard_normal((2, 7, 6, CHANNELS), "float32")
    graph = trace(lambda x: build(recipe, x), [x], unknown)
    expected = Executable(graph, Device())([x])  # The shared kernels alone, with nothing fused.
    for rewrite in (*PASSES, optimize):
        assert_close(run(rewrite(graph), [x]), expected)
    assert_close(run_onnx(graph, [x]), expected)


def optimised(*names):
    x = np.zeros((2, 8, 8, CHANNELS), "float32")
    return optimize(trace(lambda x: build([(name, False, 0) for name in names], x), [x]))


@pytest.mark.parametrize(
    ("names", "left"),
    [
        (["pad", "conv", "offset", "scale", "offset", "flips"], {"Conv": 1, "Constant": 2}),
        (["transposed", "moved affine"], {"ConvTranspose": 1, "Constant": 2, "Transpose": 2}),
        (["dense", "offset", "scale", "offset"], {"MatMul": 1, "Binary": 1, "Constant": 2}),
        (["relu", "pad", "pool"], {"Activation": 1, "Pool": 1}),
        (["pad", "pool"], {"Pad": 1, "Pool": 1}),
    ],
)
def test_what_is_folded(names, left):
    assert collections.Counter(type(node.op).__name__ for node in optimised(*names).nodes) == left


def test_a_stride_moves_up_to_the_first_convolution_that_reads_every_cell():
    nodes = optimised("conv", "conv", "relu", "pointwise", "strided").nodes
    assert [node.op.window.strides[0] for node in nodes if isinstance(node.op, Conv)] == [1, 2, 1, 1]


@pytest.mark.parametrize(("shown", "sizes"), [(False, [(24, 12), (10, 4)]), (True, [(26, 15), (11, 5)])])
def test_a_margin_that_no_window_reads_is_not_computed(shown, sizes):
    def function(x):
        rng = np.random.default_rng(0)
        first = ops.relu(conv(rng, x * weight(rng, CHANNELS), 3))
        return [ops.max_pool(conv(rng, ops.max_pool(first, 2), 3), 2)] + [first] * shown

    x = np.random.default_rng(1).standard_normal((2, 28, 17, CHANNELS), "float32")
    graph = trace(function, [x])
    assert [node.types[0].shape[1:3] for node in optimize(graph).nodes if isinstance(node.op, Conv)] == sizes
    expected = Executable(graph, Device())([x])
    assert_close(run(optimize(graph), [x]), expected)
    assert_close(run_onnx(graph, [x]), expected)


def test_a_trace_of_attention_gets_the_products_of_the_built_in_layer():
    def function(x):
        flat = ops.reshape(x, (-1, CHANNELS)) @ weight(np.random.default_rng(0), CHANNELS, CHANNELS)
        keys = ops.reshape(flat, x.shape)
        return ops.softmax(ops.einsum("aecd,abcd->acbe", keys, x))

    x = np.random.default_rng(1).standard_normal((2, 5, 3, CHANNELS), "float32")
    graph = trace(function, [x])
    names = [type(node.op).__name__ for node in optimize(graph).nodes]
    assert "Reshape" not in names and names[-2:] == ["MatMul", "Softmax"]
    assert_close(run(optimize(graph), [x]), Executable(graph, Device())([x]))
