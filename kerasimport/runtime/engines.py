"""The engines that can run a graph, each imported only when it is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from kerasimport.errors import UnsupportedError
from kerasimport.ir import Graph, NDArray
from kerasimport.runtime.options import NUMPY, EngineOptions


class Runner(Protocol):
    """A graph that is ready to run. Several threads may call it at once."""

    def as_array(self, value: object) -> NDArray:
        """A caller's value as an array that this engine takes."""

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        """The last `states` results are the last inputs of the next call, so they may stay on a GPU."""


def with_device(options: EngineOptions) -> EngineOptions:
    """The options with the GPU that is current now, so that a runner kept for them serves no other."""
    if options.engine != "cuda" or options.device is not None:
        return options
    from kerasimport.runtime.cuda.gpu import current_gpu

    return replace(options, device=current_gpu())


def fastest_on_cpu(graph: Graph) -> tuple[str, Runner]:
    """ONNX Runtime if it is installed and can run the graph, and else numpy. With the engine's name."""
    try:
        from kerasimport.runtime.ort.session import import_onnxruntime

        import_onnxruntime()
        return "onnxruntime", open_runner(graph, EngineOptions("onnxruntime"))
    except UnsupportedError:
        return "numpy", open_runner(graph)


def open_runner(graph: Graph, options: EngineOptions = NUMPY) -> Runner:
    if options.engine == "numpy":
        from kerasimport.runtime.cpu import CpuRunner

        return CpuRunner(graph, options.threads)
    if options.engine == "cuda":
        from kerasimport.runtime.cuda.runner import CudaRunner

        return CudaRunner(graph, options.device, options.precision)
    from kerasimport.runtime.ort.engine import OnnxEngine

    return OnnxEngine(graph, options)
