"""Chunks of any length give what Keras gave for the whole sequence."""

import itertools

import numpy as np
import onnxruntime
import pytest
from cases import Case
from graphs import assert_close, trace

import kerasimport
from kerasimport import ops
from kerasimport.ir.network import Network
from kerasimport.passes.streaming.rewriting import chunked

CAUSAL_GRID = [
    f"k215_causal_conv1d_k{k}_{sd}" for k in (2, 3, 4) for sd in ("s1_d1", "s1_d2", "s2_d1", "s3_d1")
]
STREAMS = ["k215_stream_convolutions", "k215_stream_recurrent", "k215_stream_frames"]


def chunks(arrays, lengths):
    total, start = arrays[0].shape[1], 0
    for length in itertools.cycle(lengths):
        if start >= total:
            return
        yield [x[:, start : start + length] if x.shape[1] == total else x for x in arrays]
        start += length


def joined(results):
    """Outputs with a time axis end to end; of the others, the last."""
    each = zip(*(result if isinstance(result, list) else [result] for result in results), strict=True)
    return [np.concatenate(parts, 1) if parts[0].ndim > 2 else parts[-1] for parts in each]


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize(
    ("engine", "lengths"), [("numpy", [1]), ("numpy", [5, 1, 2, 8]), ("onnxruntime", [2, 7, 1])]
)
def test_chunks_give_the_whole(name, engine, lengths):
    case = Case(name)
    stream = case.load().stream(engine=engine)
    for _ in range(2):
        case.check(joined([stream.step(chunk) for chunk in chunks(case.inputs, lengths)]))
        stream.reset()


@pytest.mark.parametrize("name", CAUSAL_GRID)
def test_causal_grid(name):
    case = Case(name)
    stream = case.load().stream()
    case.check(joined([stream.step(chunk) for chunk in chunks(case.inputs, [1, 3, 2])]))


def test_a_stateful_model_carries_its_state_only_in_a_stream():
    case = Case("k215_stream_stateful")
    with pytest.warns(kerasimport.KerasImportWarning, match="stateful"):
        model = kerasimport.load(case.path)
    stream, sequence = model.stream(), np.array(case.facts["sequence"])
    assert_close(joined([stream.step(chunk) for chunk in chunks([sequence], [1, 4])]), [case.facts["steps"]])
    case.check(model.predict(case.inputs))


def test_what_a_stream_keeps_does_not_grow():
    case = Case("k215_stream_convolutions")
    stream, sizes = case.load().stream(), []
    for _ in range(60):
        stream.step(case.inputs[0][:, :1])
        sizes.append(sum(x.size for x in stream._states + stream._pending))
    assert max(sizes[12:]) == max(sizes[:12])


def test_the_exported_form_has_explicit_states(tmp_path):
    case = Case("k215_stream_convolutions")
    case.load().to_onnx(tmp_path / "stream.onnx", streaming=True)
    session = onnxruntime.InferenceSession(tmp_path / "stream.onnx")
    names = [value.name for value in session.get_inputs()]
    states = [np.zeros([2, *value.shape[1:]], "float32") for value in session.get_inputs()[1:]]
    results = []
    for chunk in chunks([case.inputs[0][:, :18]], [6, 12]):
        outputs = session.run(None, dict(zip(names, chunk + states, strict=True)))
        results.append(outputs[:2])
        states = outputs[5:]
    assert_close(joined(results), [case.outputs[0][:, :18], case.outputs[1][:, :3]])
    with pytest.raises(Exception, match="out of data bounds"):  # The strides need a multiple of 6.
        session.run(None, dict(zip(names, [case.inputs[0][:, :5], *states], strict=True)))


def test_another_number_of_rows_needs_a_reset():
    case = Case("k215_stream_frames")
    stream = case.load().stream()
    stream.step(case.inputs[0])
    with pytest.raises(kerasimport.KerasImportError, match="has 2 rows, but this chunk has 1"):
        stream.step(case.inputs[0][:1])


def test_features_are_not_taken_for_time():
    graph = trace(lambda x: ops.max(x, 1), [np.zeros((2, 6, 3), "float32")])
    with pytest.raises(kerasimport.KerasImportError, match="looks ahead"):
        chunked(Network({"x": graph.inputs[0]}, {"y": graph.outputs[0]}))


def backwards(x):
    return ops.rnn(lambda item, states: (item + states[0], [item]), x, [x[:, -1] * 0], reverse=True)[0]


@pytest.mark.parametrize("unknown", [(), (1,)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.conv(x, ops.ones((3, 3, 2)), padding="same"),
        lambda x: ops.conv(x, ops.ones((2, 3, 2))),
        lambda x: ops.max_pool(x, 2),
        lambda x: ops.softmax(x, 1),
        lambda x: x - ops.mean(x, 1, keepdims=True),
        lambda x: x - x[:, -1:],
        lambda x: x + ops.arange(x.shape[1], "float32")[:, None],
        lambda x: ops.reshape(x, (x.shape[0], 18)) @ ops.ones((18, 2)),
        lambda x: ops.einsum("bti,bsi->bts", x, x),
        backwards,
    ],
)
def test_looking_ahead_is_refused_by_layer(function, unknown):
    def model(x):
        x = x @ ops.ones((3, 3))
        with kerasimport.ir.in_layer("culprit"):
            return function(x)

    graph = trace(model, [np.zeros((2, 6, 3), "float32")], unknown)
    with pytest.raises(kerasimport.KerasImportError, match="layer 'culprit' looks ahead"):
        chunked(Network({"x": graph.inputs[0]}, {"y": graph.outputs[0]}))


def test_time_major_is_refused():
    with pytest.raises(kerasimport.KerasImportError, match="time_major"):
        Case("k215_time_major").load().stream()


def test_a_step_without_its_time_axis_is_not_taken_for_a_row():
    case = Case(CAUSAL_GRID[0])
    with pytest.raises(kerasimport.KerasImportError, match="one for the steps"):
        case.load().stream().step(case.inputs[0][:, 0])
