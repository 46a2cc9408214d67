"""The int8 files that plans lead to."""

import math
from collections.abc import Container, Sequence

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from kerasimport.check.wiring import Wiring
from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx_format import CALIBRATION_KEY
from kerasimport.ir import NDArray
from kerasimport.runtime.ort.session import OnnxRunner
from kerasimport.shrinking.activations import Calibrated
from kerasimport.shrinking.loss import Run
from kerasimport.shrinking.rows import DrawnRows
from kerasimport.shrinking.search import LayerPlan
from kerasimport.shrinking.weights import PRODUCTS, OnnxWeight, find_weights, store_in_8_bits
from kerasimport.support.printing import counted

_NAMES_SHOWN = 6


class Candidates:
    def __init__(self, source: onnx.ModelProto, was_trained_so: bool) -> None:
        self._source, self.weights = source, find_weights(source)
        if not self.weights:
            raise UnsupportedError(
                "The model has no float32 kernel or table to quantise. For other floats, add --dtype float32."
            )
        self.was_trained_so = was_trained_so  # With fake quantisation.
        self.computable: frozenset[str] = frozenset()
        self._calibrated: Calibrated | None = None
        self._rows_seen = 0

    def calibrate(self, rows: DrawnRows, wiring: Wiring, full: Run) -> None:
        feeds: list[Sequence[NDArray]] = []  # As the wiring cuts them: in turns, in chunks, with states.

        def recording(feed: Sequence[NDArray]) -> list[NDArray]:
            feeds.append(self._typed(feed))
            return full(feed)

        for probe in rows.probes:
            wiring.run(recording, probe)
            self._rows_seen += probe.rows
        if any(node.op_type in PRODUCTS for node in self._source.graph.node):
            self._calibrated = calibrated = Calibrated(self._source, feeds)
            self.computable = frozenset(w.name for w in self.weights.values() if calibrated.can_compute(w))

    def build(self, plan: LayerPlan) -> onnx.ModelProto:
        if plan.computed and self._calibrated:
            model = self._calibrated.quantized(self._named(plan.computed), plan.in_7_bits)
            model.metadata_props.add(key=CALIBRATION_KEY, value=str(self._rows_seen))
        else:
            (model := onnx.ModelProto()).CopyFrom(self._source)
        store_in_8_bits(model, self._named(plan.stored - plan.computed), self.was_trained_so)
        return model

    def runner(self, plan: LayerPlan) -> Run:
        runner = OnnxRunner(self.build(plan).SerializeToString(), is_ours=True)
        return lambda feed: runner(self._typed(feed))

    def share(self, plan: LayerPlan) -> float:
        return sum(w.size for w in self._named(plan.stored)) / sum(w.size for w in self.weights.values())

    def describe(self, plan: LayerPlan) -> str:
        how = "The layers compute in float32."
        if self.was_trained_so:
            how = "The model was trained with fake quantisation, and keeps its own ranges."
        elif plan.computed:
            computing, every = _layers(self._named(plan.computed)), _layers(list(self.weights.values()))
            how = f"{len(computing)} of {counted(len(every), 'layer')} with weights compute in integers."
            how += " Other runtimes may round those differently, or refuse them: --portable avoids that."
        spared = _layers(self._named(self.weights.keys() - plan.stored))
        more = f" and {len(spared) - _NAMES_SHOWN} more" * (len(spared) > _NAMES_SHOWN)
        names = f" Too sensitive for that: {', '.join(map(repr, spared[:_NAMES_SHOWN]))}{more}." * bool(
            spared
        )
        return f"{math.floor(self.share(plan) * 100)}% of the weights are stored in 8 bits.{names} {how}"

    def _named(self, names: Container[str]) -> list[OnnxWeight]:
        return [weight for name, weight in self.weights.items() if name in names]

    def _typed(self, feed: Sequence[NDArray]) -> list[NDArray]:
        types = [value.type.tensor_type.elem_type for value in self._source.graph.input]
        return [
            np.asarray(x, tensor_dtype_to_np_dtype(kind), "C") for x, kind in zip(feed, types, strict=True)
        ]


def _layers(weights: Sequence[OnnxWeight]) -> list[str]:
    return list(dict.fromkeys(weight.layer for weight in weights))
