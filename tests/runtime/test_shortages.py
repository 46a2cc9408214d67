"""An engine that lacks memory, or a newer release, says so. It blames neither the file nor the data."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from graphs import onnx_bytes, trace

from kerasimport import ops
from kerasimport.errors import TooLittleMemoryError, UnsupportedError
from kerasimport.runtime.ort.session import OnnxRunner

ONE = np.ones((1, 1), "float32")

LIMITED = """
import mmap, resource, sys
import numpy as np
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.options import EngineOptions
from kerasimport import ops
from kerasimport.runtime import cpu
from graphs import trace

def leave(megabytes):
    mapped = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (mapped + megabytes * 2**20, -1))

x = np.ones((300, 300), "float32")
graph = trace(lambda x: x @ ops.constant(np.ones((300, 300), "float32")), [x])
leave(20)
try:
    open_runner(graph)([x])
except MemoryError:
    print("refused")
leave(500)
runner = open_runner(graph, EngineOptions(threads=1))
leave(20)
print(runner([x])[0][0, 0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the address space")
def test_blas_does_not_end_a_process_that_is_short_of_memory(request):
    folder = request.config.rootpath / "tests"
    result = subprocess.run([sys.executable, "-c", LIMITED], cwd=folder, capture_output=True, text=True)
    assert result.stdout.split() == ["refused", "300.0"], result.stderr


def test_onnxruntime_runs_out_of_memory():
    graph = trace(lambda x: ops.cumsum(ops.broadcast_to(x, (x.shape[0], 2**50)), 1), [ONE])
    with pytest.raises(TooLittleMemoryError):
        OnnxRunner(onnx_bytes(graph))([ONE])


@pytest.mark.parametrize(("opset", "ir_version"), [(99, 8), (17, 99)])
def test_an_opset_that_is_too_new(opset, ir_version):
    model = onnx.load_from_string(onnx_bytes(trace(lambda x: -x, [ONE])))
    model.opset_import[0].version, model.ir_version = opset, ir_version
    with pytest.raises(UnsupportedError, match=r"too new for ONNX Runtime.*--opset"):
        OnnxRunner(model.SerializeToString())
