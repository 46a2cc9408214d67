"""The tuned kernels against the shared numpy kernels, at the settings where their arithmetic branches."""

import itertools

import numpy as np
import pytest
from runtime.cuda.graphs import compare, graph_of, normal

from kerasimport import ConvolutionMode as Mode
from kerasimport.errors import DataError
from kerasimport.ir import Window
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.elementwise import ACTIVATIONS, BINARY_FUNCTIONS, UNARY_FUNCTIONS
from kerasimport.runtime.cuda import blas
from kerasimport.runtime.cuda.runner import CudaRunner
from kerasimport.runtime.cuda.tuned import spatial

pytestmark = pytest.mark.usefixtures("cupy")

RELU = p.Activation("relu")
WINDOWS = [
    Window((3,), (2,), (2,), Mode.CAUSAL),
    Window((1, 1), (1, 1), (1, 1)),
    Window((1, 1), (2, 1), (1, 1)),
    Window((2, 3), (2, 3), (1, 1), Mode.SAME),
    Window((3, 2), (1, 2), (2, 1), padding=((2, 0), (1, 1))),
    Window((2, 3, 2), (2, 1, 3), (1, 1, 2), Mode.SAME),
]


def image(window, channels):
    return normal(2, *(7, 5, 6)[: len(window.size)], channels)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("channels", "groups", "filters"),
    [(1, 1, 1), (3, 1, 5), (8, 1, 4), (8, 2, 6), (6, 3, 3), (8, 8, 8), (4, 4, 8)],
)
def test_conv(window, channels, groups, filters):
    weights = normal(*window.size, channels // groups, filters)
    compare(lambda *x: RELU(p.Conv(window, groups)(*x)), image(window, channels), weights, normal(filters))


def test_conv_in_pieces(monkeypatch):
    monkeypatch.setattr(spatial, "PATCH_FLOATS", 250)
    compare(p.Conv(WINDOWS[3], 2), image(WINDOWS[3], 8), normal(2, 3, 4, 6))


@pytest.mark.parametrize("groups", [1, 4])
def test_conv_with_one_bias_for_all(groups):
    compare(p.Conv(WINDOWS[0], groups), image(WINDOWS[0], 4), normal(3, 4 // groups, 4), normal(1))


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("filters", "crop"), [(3, (1, -2)), (4, (-1, 1))])
def test_conv_transpose(window, filters, crop):
    op = p.ConvTranspose(window, (crop,) * len(window.size))
    compare(op, image(window, 2), normal(*window.size, filters, 2), normal(filters))


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(("function", "channels"), list(itertools.product(["max", "average"], [3, 4])))
def test_pool(window, function, channels):
    x = image(window, channels) - 3
    x.flat[5] = np.nan
    compare(p.Pool(function, window), x)


@pytest.mark.parametrize("function", sorted(ACTIVATIONS))
def test_activation(function):
    activation = p.Activation(function, 0.3, 0.6)
    compare(activation, np.append(3 * normal(61), np.float32([0, np.nan, -0.0])))
    compare(activation, np.float32([-200, -90, 90, 200, 1]))


def test_clip_without_an_upper_bound():
    compare(p.Activation("clip", -1, 1e300), 3 * normal(9))


@pytest.mark.parametrize("start", [0, 1, 4])
@pytest.mark.parametrize("channels", [12, 13])
def test_bias_residual_and_activation_on_a_slice(start, channels):
    def block(x, bias, residual):
        return RELU(residual + (x[..., start : start + 8] + bias))

    compare(block, normal(2, 3, channels), normal(1, 8), normal(2, 3, 8))


def test_a_value_with_two_readers_is_not_merged_away():
    def block(x, bias, residual):
        y = x + bias
        return RELU(y), y + residual, y, RELU(x[::-1] + residual)

    compare(block, normal(3, 4), normal(4), normal(3, 4) + 1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((3, 1), (1, 4)),
        ((1, 5), (5, 1)),
        ((2, 3, 5), (5, 4)),
        ((3, 5), (1, 1, 5, 4)),
        ((3, 5), (2, 5, 4)),
        ((2, 1, 3, 5), (1, 4, 5, 2)),
        ((2, 3, 1, 5), (2, 3, 5, 1)),
    ],
)
def test_matmul(left, right):
    def views(x):
        turn = p.Transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))
        return x, turn(-turn(x)), x[::-1], x[..., ::-1], p.Broadcast(x.shape)(x[..., :1, :])

    compare(lambda a, b: [x @ y for x in views(a) for y in views(b)], normal(*left), normal(*right))


def test_matmul_of_more_matrices_than_one_call_takes(monkeypatch):
    monkeypatch.setattr(blas, "_MOST_BATCHES", 3)
    compare(p.MatMul(), normal(7, 2, 3), normal(7, 3, 4))


@pytest.mark.parametrize("length", [1, 5, 128, 129, 3000])
def test_softmax_and_layer_norm(length):
    def rows(x, scale, offset):
        turned = p.Transpose((1, 0, 2))(x)
        norm = p.LayerNorm(1e-3)
        return (
            p.Softmax(2)(x * 30),
            p.Softmax(2, log=True)(turned),
            p.Softmax(1)(x),
            norm(x + 5, scale, offset),
        )

    compare(rows, normal(2, 3, length), normal(length), normal(length) + 1)


def test_softmax_of_masked_and_undefined_scores():
    compare(p.Softmax(1), np.float32([[0, -np.inf, 1], [np.nan, 0, 1], [-np.inf] * 3]))


@pytest.mark.parametrize("units", [3, 40, 128, 130])
@pytest.mark.parametrize(("kind", "after"), [("simple", 0), ("lstm", 0), ("gru", 0), ("gru", 1)])
@pytest.mark.parametrize(
    ("reverse", "sequences", "masked", "hold"),
    [((True,), False, False, False), ((False, True), True, True, False), ((True, False), True, True, True)],
)
def test_recurrent(units, kind, after, reverse, sequences, masked, hold):
    cell = p.Cell(kind, p.Activation("tanh"), p.Activation("hard_sigmoid", 0.2, 0.5), bool(after))
    rng, columns = np.random.default_rng(units), cell.gates * units
    shapes = [(2, columns), (units, columns), (2, columns)[1 - after :], *[(3, units)] * cell.states]
    operands = [rng.standard_normal(shape, "float32") / 4 for shape in shapes * len(reverse)]
    mask = np.array([[0, 1, 0, 1, 1], [1, 1, 1, 0, 0], [0] * 5], bool)
    op = p.Recurrent(cell, reverse, sequences, masked, hold)
    compare(op.apply, normal(3, 5, 2), *[mask] * masked, *operands)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
@pytest.mark.parametrize(("axis", "index_type"), [(0, "int32"), (1, "int64"), (2, "int8")])
def test_lookups(dtype, axis, index_type):
    x = (normal(3, 4, 5) * 3).round().astype(dtype)
    shape = [2 if n == axis else size for n, size in enumerate(x.shape)]
    indices = np.random.default_rng(0).integers(-3, 3, shape).astype(index_type)
    gather = p.Gather(axis)
    compare(lambda x, at: (gather(x, at), gather(x, at[0, 0, 0]), p.TakeAlong(axis)(x, at)), x, indices)


@pytest.mark.parametrize(("wrap", "index"), [(True, 4), (True, -5), (False, -1), (True, 2**32)])
def test_an_index_out_of_range_is_an_error_also_in_a_replay(wrap, index):
    x, good, bad = normal(4, 2), np.array([0, 3]), np.array([1, index])
    runner = CudaRunner(graph_of(p.Gather(0, wrap), x, good))
    for _ in range(2):
        with pytest.raises(DataError, match=f"the index {index} is outside 0 to 3"):
            runner([x, bad])
        np.testing.assert_array_equal(runner([x, good])[0], x[good])


def test_concat_of_many_parts():
    compare(p.Concat(1), *(normal(2, size, 3) for size in range(1, 11)))


def test_remainders_are_exact():
    a, b = np.meshgrid(np.float32([1, -1, 7.5, 1e5, 0]), np.float32([0.1, -0.1, 3.3, 0]))
    compare(lambda a, b: a % b, a, b)
    compare(lambda a, b: a // b, a[:, :3], b[:, :3])


def test_the_shared_kernels_run_on_the_device():
    def everything(x, y, whole):
        truths = x < y
        logical = {name for name in UNARY_FUNCTIONS | BINARY_FUNCTIONS if name.startswith("logical")}
        return [
            *(p.Unary(f)(truths if f in logical else x) for f in sorted(UNARY_FUNCTIONS)),
            *(p.Binary(f)(*[truths, x < 0] if f in logical else [x, y]) for f in sorted(BINARY_FUNCTIONS)),
            *(p.Binary(f)(whole, whole[::-1]) for f in ("power", "mod", "floor_divide")),
            *(p.Reduce(f, (0, 2), False)(x) for f in ("sum", "mean", "max", "min", "prod")),
            *(p.ArgReduce(1, "argmax")(x), p.CumSum(1)(x), p.Where()(truths, x, y), p.Repeat((2,))(x)),
            *(p.Pad(((0, 0), (1, 2), (0, 1)), 2.0)(x), p.Cast(whole.dtype)(x * 3), RELU(x[0, 0, 0])),
        ]

    compare(everything, normal(2, 3, 4), normal(3, 4), np.int32([3, -2, 1, 5]))


def test_ops_that_cannot_be_recorded_still_run():
    def ops(x, targets):
        return *p.TopK(1, 2).apply(x), p.SumRows(2)(x, targets)

    compare(ops, normal(3, 5).round(), np.int64([1, 0, 1]))


def test_float64():
    def network(x, weights, kernel):
        y = p.Activation("gelu")(p.Conv(WINDOWS[3])(x, weights))
        return p.Softmax(3)(p.Pool("average", WINDOWS[3])(y) @ kernel)

    compare(network, *(normal(*shape, dtype="float64") for shape in [(2, 7, 5, 2), (2, 3, 2, 3), (3, 4)]))


def test_no_rows():
    compare(lambda x, w: p.Softmax(2)(RELU(p.Conv(WINDOWS[0])(x, w))), normal(0, 7, 2), normal(3, 2, 4))
