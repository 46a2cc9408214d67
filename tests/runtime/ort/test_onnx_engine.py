"""Where ONNX Runtime on its own would give other numbers than the executor, or end the process."""

import dask.array
import numpy as np
import onnx
import pytest
from cases import all_cases
from graphs import onnx_bytes, run, run_onnx, trace
from op_examples import recurrent, weight

from kerasimport import ops
from kerasimport.errors import DataError
from kerasimport.ir.primitives import Activation, Cell, Recurrent
from kerasimport.ops.recurrence import scan
from kerasimport.passes import optimize
from kerasimport.passes.index_reports import with_index_reports
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort.session import OnnxRunner

TANH, SIGMOID = Activation("tanh"), Activation("sigmoid")
TABLE = np.arange(10, dtype="float32").reshape(5, 2)
KINDS = pytest.mark.parametrize("kind", ["simple", "gru", "lstm"])


def embed(ids):
    return ops.take(ops.constant(TABLE), ids, wrap=False)


LOOKUPS = {
    "given": embed,
    "computed": lambda ids: embed(ops.cast(ops.cast(ids, "float32") * 2 / 2, "int32")),
    "in a loop": lambda ids: scan(lambda _, items: ([], [embed(items[0])]), [], [ids])[1][0],
}


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
@pytest.mark.parametrize("lookup", LOOKUPS)
def test_a_bad_id_is_refused(lookup, engine):
    ids = np.array([[0, 4, 2], [1, 3, 3]])
    runner = open_runner(optimize(trace(LOOKUPS[lookup], [ids], [1])), EngineOptions(engine))
    np.testing.assert_array_equal(runner([ids])[0], TABLE[ids])
    for bad in (-1, -6, 5):
        with pytest.raises(DataError, match=f"the index {bad} is outside 0 to 4"):
            runner([np.where(ids == 2, bad, ids)])


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_the_refusal_does_not_rest_on_the_provider(lookup):
    """The CUDA provider would not fail, so the graph must run through and tell."""
    ids = np.array([[0, 7, 2]])
    graph, (site,) = with_index_reports(trace(LOOKUPS[lookup], [ids]))
    _, report = run_onnx(graph, [ids])
    with pytest.raises(DataError, match="index 7"):
        site.check(report)


def test_indices_that_may_count_from_the_end_still_do():
    picks = np.array([[-1], [-2]])
    graph = trace(lambda picks: ops.take_along_axis(ops.constant(TABLE[:1]), picks, 1), [picks])
    runner = open_runner(graph, EngineOptions("onnxruntime"))
    assert runner([picks])[0].tolist() == [[1], [0]]
    with pytest.raises(DataError, match="index -3 is outside 0 to 1"):
        runner([picks - 1])


def test_an_exported_file_does_not_wrap_an_id_round():
    ids = np.array([[0, -1]], "int32")
    with pytest.raises(DataError, match="out of data bounds"):
        run_onnx(trace(embed, [ids]), [ids])


def last_state(x, kind="lstm", spoilt=False):
    cell = Cell(kind, TANH, SIGMOID)
    columns, zeros = 4 * cell.gates, ops.zeros((x.shape[0], 4))
    weights = weight(x, 3, columns), weight(x, 4, columns) * (np.nan if spoilt else 1), weight(x, columns)
    return Recurrent(cell, (False,), False).apply(x, *weights, *[zeros] * cell.states)[0]


@KINDS
def test_steps_that_run_out_inside_the_model_leave_the_first_state(kind):
    x = np.ones((2, 4, 3), "float32")
    runner = open_runner(
        optimize(trace(lambda x: last_state(x[:, 4:], kind), [x], [1])), EngineOptions("onnxruntime")
    )
    np.testing.assert_array_equal(runner([x])[0], np.zeros((2, 4)))


def test_a_file_is_not_run_on_empty_data():
    x = np.ones((2, 4, 3), "float32")
    with pytest.raises(DataError, match="empty data"):
        run_onnx(trace(last_state, [x]), [x[:0]])


def test_an_empty_dask_block():
    case = next(c for c in all_cases() if "lstm" in c.name and len(c.inputs) == len(c.outputs) == 1)
    (x,) = case.inputs
    blocks = dask.array.from_array(x, ((1, 0, len(x) - 1), *x.shape[1:]))
    case.check(case.load().predict(blocks, engine="onnxruntime").compute())


@KINDS
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(("masked", "hold"), [(False, False), (True, False), (True, True)])
def test_a_nan_fills_its_row_from_its_step_on(kind, activation, masked, hold):
    example = recurrent(kind, Activation(activation), SIGMOID, masked=masked, hold=hold)
    graph = trace(example.function, example.arrays(), [1])
    runner = open_runner(optimize(graph), EngineOptions("onnxruntime"))
    for operand, place in [(0, (0, 3, 1)), (0, (0, 4, 1)), (0, (1, 0, 2)), (1, (0, 2))]:
        arrays = example.arrays()
        arrays[0][0, :, 0] = [-1, 1, -1, 1, -1, 1, -1]  # The mask.
        arrays[operand][place] = np.nan
        expected = run(graph, arrays)
        assert masked or np.isnan(expected[0]).any()
        for ours, theirs in zip(runner(arrays), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)


@KINDS
def test_nans_from_weights_and_from_infinities(kind):
    x = np.ones((3, 4, 3), "float32")
    assert np.isnan(run_onnx(trace(lambda x: last_state(x, kind, spoilt=True), [x]), [x])[0]).all()
    x[0, 1], x[1, 1, 0] = np.inf, np.inf  # One infinity only saturates the gates.
    (got,) = run_onnx(trace(lambda x: last_state(x, kind), [x]), [x])
    assert np.isnan(got).sum(1).tolist() == [4, 0, 0]


def test_a_cell_behind_an_embedding_needs_no_guard():
    graph = trace(
        lambda ids: last_state(ops.take(ops.constant(np.eye(3, dtype="float32")), ids)),
        [np.zeros((2, 4), int)],
    )
    assert "IsNaN" not in {node.op_type for node in onnx.load_from_string(onnx_bytes(graph)).graph.node}


def test_masked_steps_are_sorted_by_distinct_keys():
    example = recurrent("gru", TANH, SIGMOID, masked=True)
    x, state = np.random.default_rng(0).standard_normal((2, 300, 3), "float32"), example.arrays()[1]
    model = onnx.load_from_string(onnx_bytes(trace(example.function, [x, state], [1])))
    keys = [node.input[0] for node in model.graph.node if node.op_type == "TopK"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in keys)
    results = OnnxRunner(model.SerializeToString())([x, state])[-len(keys) :]
    assert keys and all(len(set(row)) == 300 for each in results for row in each.T)
