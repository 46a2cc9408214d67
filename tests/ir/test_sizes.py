"""Formulas over unknown sizes give what the same arithmetic gives on numbers."""

import operator
import pickle

import numpy as np
import pytest
from graphs import onnx_bytes, run, run_onnx, trace
from hypothesis import given, settings
from hypothesis import strategies as st

from kerasimport import ops
from kerasimport.errors import DataError, LimitError
from kerasimport.ir.primitives import Slice
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.sizes import least, maximum, minimum, substitute, symbol

seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)
FORMULAS = st.recursive(
    st.sampled_from("ab") | st.integers(-6, 6),
    lambda parts: (
        st.tuples(st.sampled_from([operator.add, operator.sub, operator.mul, max, min]), parts, parts)
        | st.tuples(
            st.sampled_from([operator.floordiv, operator.mod]), parts, st.sampled_from([-3, 2, 3, 4, "a"])
        )
    ),
    max_leaves=8,
)


def compute(formula, values, functions):
    if not isinstance(formula, tuple):
        return values.get(formula, formula)
    function, *operands = formula
    return functions.get(function, function)(*(compute(operand, values, functions) for operand in operands))


@seeded
@given(FORMULAS, st.integers(1, 9), st.integers(1, 9))
def test_formulas(formula, a, b):
    size = compute(formula, {"a": symbol("a"), "b": symbol("b")}, {max: maximum, min: minimum})
    assert least(size) <= substitute(size, {"a": a, "b": b}) == compute(formula, {"a": a, "b": b}, {})


BOUNDS = st.none() | st.integers(-7, 7)


@seeded
@given(BOUNDS, BOUNDS, st.sampled_from([-3, -1, 1, 2]), st.integers(1, 6))
def test_slice_lengths(start, stop, step, size):
    _, count = Slice(0, start, stop, step).extent(symbol("n"))
    assert substitute(count, {"n": size}) == len(range(size)[start:stop:step])


def test_a_long_chain_of_strides_stays_one_short_formula():
    size = symbol("n")
    for _ in range(300):
        size = ((size + 1) // 2 * 2 + 1) // 2 * 2
    assert len(str(size)) < 30


def test_sizes_that_do_not_fit_are_named():
    graph = trace(lambda x: ops.conv(x, ops.ones((4, 1, 1))), [np.zeros((2, 9, 1), "float32")], [1])
    short = [np.zeros((2, 3, 1), "float32")]
    with pytest.raises(DataError, match=r"n1 = 3 .* shorter than the window of 4"):
        run(graph, short)
    with pytest.raises(DataError):
        run_onnx(graph, short)


@pytest.mark.parametrize(
    ("function", "interact"),
    [
        (lambda x: ops.softmax(x) @ ops.ones((3, 2)), False),
        (lambda x: ops.reshape(ops.relu(ops.reshape(x, (-1, 3))), (x.shape[0], 4, 3)), False),
        (lambda x: ops.transpose(ops.cumsum(ops.transpose(x), 0)), False),
        (lambda x: x + ops.tile(ops.ones((1, 4, 3)), (x.shape[0], 1, 1)), False),
        (lambda x: x - ops.mean(x, 0), True),
        (lambda x: ops.softmax(x, 0), True),
        (lambda x: ops.flip(x, 0), True),
        (lambda x: x / x.shape[0], True),
        (lambda x: ops.reshape(ops.transpose(x), x.shape), True),
        (lambda x: ops.sum(x[:, None] * x[None], 1), True),
        (lambda x: ops.reshape(x, (-1, 3)), True),
    ],
)
def test_rows_interact(function, interact):
    assert rows_interact(trace(function, [np.zeros((2, 4, 3), "float32")])) is interact


def hourglass(x, padding, levels=3):
    if not levels:
        return x
    inner = hourglass(ops.max_pool(x, 2, 2, padding), padding, levels - 1)
    return x + ops.upsample(inner, (2,))


@pytest.mark.parametrize(("padding", "formula"), [("valid", "n1"), ("same", "8*((n1+7)//8)")])
def test_stacked_hourglasses_keep_one_formula(padding, formula):
    x = trace(lambda x: x, [np.zeros((1, 16, 1), "float32")], [1]).inputs[0]
    for _ in range(20):
        x = hourglass(x, padding)
    assert str(x.shape[1]) == formula


def test_sizes_that_nest_cost_in_proportion_to_depth():
    def tangled(x, depth):
        for _ in range(depth):  # No rule shortens these sizes, and each uses the one before it twice.
            x = ops.reshape(x[:, :20] + x[:, -30:], (x.shape[0], -1, 1)) * 0.5
        return x + ops.arange(x.shape[1], "float32")[:, None]

    x = np.arange(12, dtype="float32").reshape(1, 12, 1)
    costs = []
    for depth in (80, 160):
        graph = trace(lambda x, depth=depth: tangled(x, depth), [x], [1])
        graph = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(graph))))
        for runner in (run, run_onnx):
            np.testing.assert_array_equal(runner(graph, [x])[0], 2 * x)
        assert len(str(graph.outputs[0].shape)) < 200
        costs.append(np.array([len(pickle.dumps(graph)), len(onnx_bytes(graph))]))
    assert all(costs[1] < 2.2 * costs[0])


def test_a_size_that_squares_itself_is_refused():
    size = symbol("n")
    for _ in range(80):
        size = maximum(size * size, symbol("m"))
    with pytest.raises(LimitError):
        substitute(size, {"n": 8, "m": 8})
