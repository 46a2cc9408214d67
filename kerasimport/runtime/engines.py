"""The engines that can run a graph, each imported only when it is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from kerasimport.errors import UsageError
from kerasimport.ir import Graph

ENGINES = ("numpy", "cuda", "onnxruntime", "onnxruntime-cuda")


class Runner(Protocol):
    """A graph that is ready to run. Several threads may call it at once."""

    def as_array(self, value: Any) -> Any:
        """A caller's value as an array that this engine takes."""

    def __call__(self, inputs: Sequence[Any], states: int = 0) -> list[Any]:
        """The last `states` results are the last inputs of the next call, so they may stay on a GPU."""


def with_device(engine: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options with the GPU that is current now, so that a runner kept for them serves no other."""
    if engine != "cuda" or options.get("device") is not None:
        return options
    from kerasimport.runtime.cuda.gpu import current_gpu

    return {**options, "device": current_gpu()}


def open_runner(
    graph: Graph,
    engine: str,
    *,
    threads: int | None = None,
    device: int | None = None,
    precision: str | None = None,
) -> Runner:
    """`threads` bounds the CPU engines; `device` and `precision` are for the CUDA engines."""
    if engine not in ENGINES:
        raise UsageError(f"There is no engine {engine!r}. Choose one of {', '.join(ENGINES)}.")
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}.")
    if not engine.endswith("cuda") and (device, precision) != (None, None):
        raise UsageError(f"device and precision apply to the CUDA engines, not to {engine!r}.")
    if engine == "numpy":
        from kerasimport.runtime.cpu import CpuRunner

        return CpuRunner(graph, threads)
    if engine == "cuda":
        from kerasimport.runtime.cuda import CudaRunner

        return CudaRunner(graph, device, precision)
    from kerasimport.runtime.ort.engine import OnnxEngine

    return OnnxEngine(graph, engine.endswith("cuda"), threads, device, precision)
