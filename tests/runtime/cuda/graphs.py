"""Small graphs, and their comparison between the CUDA engine and numpy."""

import numpy as np

from kerasimport.ir import Graph, TensorType
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.primitives import Input
from kerasimport.runtime.cpu import CpuRunner
from kerasimport.runtime.cuda.runner import CudaRunner


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def graph_of(function, *arrays):
    inputs = [Input(f"x{n}", TensorType(x.dtype, x.shape))() for n, x in enumerate(arrays)]
    return Graph(inputs, as_tuple(function(*inputs)))


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert (type(ours), ours.shape, ours.dtype) == (np.ndarray, theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * scale)
        else:
            np.testing.assert_array_equal(ours, theirs)


def compare(function, *arrays):
    """Launch by launch, then replayed on other numbers."""
    graph = graph_of(function, *arrays)
    runner, reference = CudaRunner(graph), CpuRunner(graph)
    for inputs in (arrays, [np.asarray(np.flip(x)) for x in arrays]):
        assert_close(runner(inputs), reference(inputs))
