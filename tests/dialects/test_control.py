"""Branches, loops and tensor lists, against the same steps in Python."""

import numpy as np
import pytest
from contexts import context_of
from graphs import assert_close, run, run_onnx, trace

from kerasimport import Limits, ops
from kerasimport.dialects import control
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import DataError, KerasImportError, ShapeError
from kerasimport.ir import primitives as p

X = np.random.default_rng(0).uniform(0.1, 1, (2, 5, 3)).astype("float32")
each_engine = pytest.mark.parametrize("engine", [run, run_onnx])


def running_sums(x, outputs, goes_on):
    def trip(values):
        step, total, written = values
        total = total + x[:, step]
        return [step + 1, total, written.write(step, total)]

    firsts = [ops.constant(0, "int32"), x[:, 0] * 0, outputs]
    return control.while_loop(context_of("2.15.0"), goes_on, trip, firsts)[2].stack()


@each_engine
@pytest.mark.parametrize("grows", [False, True])
def test_a_counted_loop_is_a_scan_that_stacks_its_list(engine, grows):
    def counted(x):
        outputs = TensorList(0 if grows else x.shape[1], x.dtype, grows=grows)
        return running_sums(x, outputs, lambda values: values[0] < x.shape[1])

    graph = trace(counted, [X], unknown=[1])
    (loop,) = [node.op for node in graph.nodes if isinstance(node.op, p.Loop)]
    assert (type(loop), loop.carries) == (p.Scan, 1)
    assert_close(engine(graph, [X]), [X.cumsum(1).swapaxes(0, 1)])


@each_engine
def test_a_list_grows_until_values_end_the_loop(engine):
    def early(x):
        outputs = TensorList(0, x.dtype, grows=True)
        return running_sums(x, outputs, lambda values: (values[0] < 5) & (ops.max(values[1]) < 1.5))

    sums = X.cumsum(1).swapaxes(0, 1)
    trips = 1 + int((sums.max((1, 2)) < 1.5).sum())
    assert trips < 5
    assert_close(engine(trace(early, [X]), [X]), [sums[:trips]])


def doubling(x, goes_on):
    def trip(values):
        return [values[0] + 1, ops.concatenate([values[1], values[1] + 1])]

    return control.while_loop(context_of("2.15.0"), goes_on, trip, [ops.constant(0), x])[1]


def test_a_loop_whose_shapes_change_is_unrolled_or_refused():
    graph = trace(lambda x: doubling(x, lambda values: values[0] < 2), [X])
    assert_close(run(graph, [X]), [np.concatenate([X, X + 1, X + 1, X + 2], -1)])
    with pytest.raises(ShapeError):
        trace(lambda x: doubling(x, lambda values: ops.max(values[1]) < 2), [X])


@each_engine
def test_an_endless_loop_ends_with_an_error(engine):
    def endless(x):
        context = context_of("2.15.0")
        context.limits = Limits(loop_trips=20)
        return control.while_loop(context, lambda v: ops.max(v[0]) < 30, lambda v: [v[0] + 1], [x])

    graph = trace(endless, [X])
    assert_close(engine(graph, [X + 10]), [X + 30])
    with pytest.raises(DataError if engine is run else KerasImportError):
        engine(graph, [X + 9])


@each_engine
def test_branches_may_differ_in_size(engine):
    def either(x):
        return control.cond(context_of("2.15.0"), ops.max(x) > 2, lambda: [x[:, :2]], lambda: [x * 3])

    graph = trace(either, [X], unknown=[1])
    assert_close(engine(graph, [X]), [X * 3])
    assert_close(engine(graph, [X + 2]), [X[:, :2] + 2])


@each_engine
def test_a_size_may_choose_between_cutting_and_padding(engine):
    def fitted(x):
        def padded():
            return [ops.pad(x, [(0, 0), (0, 4 - x.shape[1]), (0, 0)])]

        return control.cond(context_of("2.15.0"), ops.constant(x.shape[1]) > 4, lambda: [x[:, :4]], padded)

    graph = trace(fitted, [X], unknown=[1])
    assert_close(engine(graph, [X]), [X[:, :4]])
    assert_close(engine(graph, [X[:, :2]]), [np.pad(X[:, :2], [(0, 0), (0, 2), (0, 0)])])
