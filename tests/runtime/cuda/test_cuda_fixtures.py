"""Every fixture gives real Keras's numbers on the CUDA engines."""

from functools import cache

import numpy as np
import pytest
from cases import all_cases
from empty_inputs import check_empty_inputs

from kerasimport import KerasImportError
from kerasimport.runtime.cuda.requirements import check_machine
from kerasimport.runtime.ort.cuda import import_runtime


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_cuda(case, cupy):
    """The second call records and replays. The third replays with the rows in another order."""
    model, inputs = case.load(), case.inputs
    for _ in range(2):
        case.check(model.predict(inputs, engine="cuda"))
    rows = slice(None) if case.facts.get("rows_interact") else slice(None, None, -1)
    if all(x.dtype.kind in "biuf" for x in inputs):
        got = model.predict([cupy.asarray(x)[rows] for x in inputs], engine="cuda")
        outputs = got if isinstance(got, list) else [got]
        assert all(isinstance(y, cupy.ndarray) or y.dtype == object for y in outputs)
        case.check([y if isinstance(y, np.ndarray) else y.get() for y in outputs], rows)
    check_empty_inputs(case, model, "cuda")


@cache
def why_no_cuda_provider():
    try:
        import_runtime()
        check_machine(None, 0)
    except KerasImportError as error:
        return str(error)
    return None


@pytest.mark.parametrize("case", [c for c in all_cases() if "onnx_refusal" not in c.facts], ids=str)
def test_onnxruntime_on_a_real_gpu(case):
    if reason := why_no_cuda_provider():
        pytest.skip(reason)
    case.check(case.load().predict(case.inputs, engine="onnxruntime-cuda"))
