"""Every fixture gives real Keras's numbers, on the executor and on ONNX Runtime."""

import onnx
import pytest
from cases import all_cases
from empty_inputs import check_empty_inputs

import kerasimport


def check_whole_batch_and_one_row(case, model, engine):
    case.check(model.predict(case.inputs, engine=engine))
    if not case.facts.get("rows_interact"):
        case.check(model.predict([x[-1:] for x in case.inputs], engine=engine), rows=slice(-1, None))
    check_empty_inputs(case, model, engine)


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_executor(case):
    model = case.load()
    check_whole_batch_and_one_row(case, model, "numpy")
    assert all(any(words in message for message in model.warnings) for words in case.warnings)
    assert model.rows_interact or not case.facts.get("rows_interact")


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_onnx(case, tmp_path):
    model, path = case.load(), tmp_path / "model.onnx"
    if words := case.facts.get("onnx_refusal"):
        with pytest.raises(kerasimport.KerasImportError, match=words):
            model.to_onnx(path)
        return
    model.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} <= {"", "ai.onnx.ml"}
    check_whole_batch_and_one_row(case, model, "onnxruntime")
