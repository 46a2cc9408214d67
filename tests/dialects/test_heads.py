"""Suppression and CTC beyond their fixtures: refusals, bad data, gradients and stages."""

import itertools

import numpy as np
import pytest
from cases import Case
from contexts import context_of
from graphs import run, run_onnx, trace

from kerasimport import dialects, ops
from kerasimport.errors import DataError, UnsupportedError
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Unary
from kerasimport.runtime.device import Device
from kerasimport.runtime.program import Executable
from kerasimport.training.numeric import check_gradients
from kerasimport.training.problem import ScalarProblem

SCORES = np.random.default_rng(0).dirichlet(np.ones(3), (2, 4))
LABELS = np.array([[0, 1], [1, 1]])


@pytest.fixture
def call():
    context = context_of("2.15.0")

    def call(name, *args, **kwargs):
        return context.settle(dialects.call(context, name, args, kwargs))

    return call


def cost(call, scores, labels, steps=4):
    column = ops.ones((scores.shape[0], 1), "int64")
    return call("K.ctc_batch_cost", labels, scores, column * steps, column * 2)


def test_the_loss_sums_over_every_path(call):
    totals = np.zeros(2)
    for row, path in itertools.product(range(2), itertools.product(range(3), repeat=4)):
        if [label for label, _ in itertools.groupby(path) if label != 2] == list(LABELS[row]):
            totals[row] += SCORES[row, range(4), path].prod()
    (got,) = run(trace(lambda *x: cost(call, *x), [SCORES, LABELS]), [SCORES, LABELS])
    np.testing.assert_allclose(got[:, 0], -np.log(totals), rtol=1e-5)


def test_the_loss_has_a_gradient(call):
    graph = trace(lambda x: cost(call, x, ops.broadcast_to(ops.constant([1, 1]), (x.shape[0], 2))), [SCORES])
    problem = ScalarProblem(Network({"x": graph.inputs[0]}, {}), ops.sum(graph.outputs[0]), {})
    (check,) = check_gradients(problem, {}, [SCORES], samples=8)
    assert check.checked and not check.failed


@pytest.mark.parametrize("runner", [run, run_onnx])
@pytest.mark.parametrize(("labels", "steps"), [([[0, -1], [1, 1]], 4), ([[2, 0], [1, 1]], 4), (LABELS, 5)])
def test_labels_and_lengths_that_tensorflow_refuses(call, runner, labels, steps):
    arrays = [SCORES.astype("float32"), np.array(labels)]
    with pytest.raises(DataError):
        runner(trace(lambda *x: cost(call, *x, steps), arrays), arrays)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda call, x: call("K.ctc_decode", x, x[:, 0, 0], False), "beam search"),
        (lambda call, x: call("keras.ops.ctc_decode", x, x[:, 0, 0], "beam_search"), "beam_search"),
        (
            lambda call, x: call("tf.nn.ctc_greedy_decoder", x, x[0, :, 0]),
            "sparse tensor as a layer's output",
        ),
        (lambda call, x: call("tf.image.non_max_suppression", x[0], x[0, 0], 2, x[0, 0, 0]), "iou_threshold"),
        (lambda call, x: call("tf.map_fn", lambda row: call("tf.where", row > 0), x), "inside a loop"),
        (lambda call, x: call("tf.shape", call("tf.where", x > 0)), "Add those to the outputs"),
    ],
)
def test_refusals_name_the_cause(call, function, words):
    x = np.zeros((2, 4, 4), "float32")
    with pytest.raises(UnsupportedError, match=words):
        run(trace(lambda x: function(call, x), [x]), [x])


def test_what_comes_before_a_selection_runs_once(call):
    def selected(x):
        y = ops.exp(x)
        large = call("tf.boolean_mask", y, y > 1)
        return call("tf.boolean_mask", large, large < 9) + ops.sum(y) * 0

    x = np.float32([[-1, 1], [2, 3]])
    program = Executable(trace(selected, [x]), Device())
    np.testing.assert_allclose(program([x])[0], np.exp([1, 2]), rtol=1e-6)
    assert [node.op for each in [*program.stages, program] for node in each.graph.nodes].count(
        Unary("exp")
    ) == 1


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_a_head_that_finds_nothing(engine):
    case = Case("k215_suppression_in_lambdas")
    boxes, scores = case.inputs
    outputs = case.load().predict([boxes, scores * 0], engine=engine)
    assert [y.shape for y in outputs] == [(0, 4), (0,), (0,), (1, 40, 4), (1, 40), (1,), (0, 4), (0,)]
    assert not outputs[3].any() and (outputs[4] == -1).all() and outputs[5] == 0


def test_combined_suppression_leaves_the_rows_apart():
    assert not Case("k215_suppression_combined").load().rows_interact
