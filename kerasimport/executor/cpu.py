"""The numpy engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasimport.executor.device import Device
from kerasimport.executor.program import Program
from kerasimport.ir import Graph, NDArray


class CpuRunner:
    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self._program = Program(graph, Device())

    def as_array(self, value: Any) -> NDArray:
        return np.asarray(value)

    def __call__(self, inputs: Sequence[NDArray], states: int = 0) -> list[NDArray]:
        with np.errstate(all="ignore"):
            return [np.array(y, order="C") for y in self._program(inputs)]
