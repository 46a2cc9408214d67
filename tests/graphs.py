"""Builds small graphs from functions of tensors, and runs them."""

import numpy as np

from kerasimport.export.onnx.writing import export
from kerasimport.ir import BATCH, Graph, TensorType
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import symbol
from kerasimport.passes import optimize
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort.session import OnnxRunner


def trace(function, arrays, unknown=()):
    """The graph of `function` for such arrays. The batch and the first array's `unknown` axes stay open."""
    inputs = []
    for number, array in enumerate(arrays):
        shape = list(array.shape)
        if array.shape[:1] == arrays[0].shape[:1]:
            shape[0] = BATCH
            for axis in unknown:
                if array.shape[: axis + 1] == arrays[0].shape[: axis + 1]:
                    shape[axis] = symbol(f"n{axis}")
        inputs.append(Input(f"x{number}", TensorType(array.dtype, tuple(shape)))())
    return Graph(inputs, as_tuple(function(*inputs)))


def run(graph, arrays):
    return open_runner(graph)(arrays)


def onnx_bytes(graph, opset=17, portable=False):
    names = [f"y{n}" for n in range(len(graph.outputs))]
    return export(optimize(graph), names, opset, portable=portable).to_bytes()


def run_onnx(graph, arrays, opset=17, portable=False):
    return OnnxRunner(onnx_bytes(graph, opset, portable), EngineOptions("onnxruntime", 1))(arrays)


def assert_close(got, expected, tolerance=2e-5):
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.shape == np.shape(theirs)
        scale = max(float(np.abs(np.asarray(theirs, float)).max(initial=0)), 1e-3)
        np.testing.assert_allclose(
            ours.astype(float), np.asarray(theirs, float), rtol=0, atol=tolerance * scale
        )
