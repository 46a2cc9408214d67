"""How much of a model's answers a smaller file loses."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kerasimport.check.comparison import Comparison, Pair, differences, is_text
from kerasimport.check.heads import class_axis, head_of
from kerasimport.check.judging import Labels
from kerasimport.check.report import Report
from kerasimport.check.tolerance import finite
from kerasimport.check.wiring import Wiring
from kerasimport.export.ports import ExportPort
from kerasimport.ir import NDArray
from kerasimport.shrinking.rows import DrawnRows

Run = Callable[[Sequence[NDArray]], list[NDArray]]

_REGRESSION = re.compile(r"squared|absolute|huber|cosh|\bm[sa]e\b")


@dataclass(frozen=True)
class OutputLoss:
    name: str
    error: float  # The largest absolute difference.
    span: float  # The reference's range.
    kept: int
    labels: int  # 0 if it chooses no class.
    by_labels: bool  # Or else by its range.
    drift: float  # How far values move on average. It shows a risk that few rows cannot show in labels.

    @property
    def share_of_range(self) -> float:
        return self.error / self.span if self.span else math.inf if self.error else 0.0

    @property
    def share_of_labels(self) -> float:
        return (self.labels - self.kept) / max(self.labels, 1)

    @property
    def loss(self) -> float:
        return self.share_of_labels if self.by_labels else self.share_of_range

    @property
    def risk(self) -> float:
        return max(self.loss, self.drift, self.share_of_labels)

    def __str__(self) -> str:
        error = f"is off by at most {self.error:.1e}, which is {self.share_of_range:.2%} of its range"
        if not self.labels:
            return f"{self.name!r} {error}"
        share = math.floor(self.kept * 1000 / self.labels) / 10  # So that only all of them are 100%.
        return f"{self.name!r} keeps {self.kept:,} of {self.labels:,} labels ({share:g}%), and {error}"


class Yardstick:
    """Measures files against the results that the reference gave on some rows."""

    def __init__(self, rows: DrawnRows, wiring: Wiring, expected: Sequence[Sequence[NDArray]]) -> None:
        self.rows, self._wiring, self._expected = rows, wiring, expected
        training = rows.probes[0].model.spec.training
        self._trained_by = str((training or {}).get("loss")).lower()

    @classmethod
    def of_file(cls, rows: DrawnRows, wiring: Wiring, reference: Run) -> "Yardstick":
        return cls(rows, wiring, [wiring.run(reference, probe) for probe in rows.probes])

    def first(self, count: int) -> "Yardstick":
        """The same on the first batches, which hold at least `count` rows."""
        totals = np.cumsum([probe.rows for probe in self.rows.probes])
        end = int(np.searchsorted(totals, count)) + 1
        return Yardstick(
            self.rows._replace(probes=self.rows.probes[:end]), self._wiring, self._expected[:end]
        )

    def measure(self, file: Run) -> list[OutputLoss]:
        got = [self._wiring.run(file, probe) for probe in self.rows.probes]
        return [
            self._loss(port, [(ys[number], es[number]) for ys, es in zip(got, self._expected, strict=True)])
            for number, port in enumerate(self._wiring.outputs)
        ]

    def note(self, report: Report, losses: Sequence[OutputLoss]) -> None:
        report.notes += [f"In int8, on {self.rows.label}, {each}." for each in losses]

    def compare(self, report: Report, losses: Sequence[OutputLoss], allowed: float, pair: Pair) -> None:
        report.data = report.data if report.outputs else self.rows.label
        for each in losses:
            used = each.loss / allowed if allowed else math.inf if each.loss else 0.0
            problem = None if used <= 1 else f"loses {each.loss:.2%}, where --max-loss allowed {allowed:.2%}"
            report.outputs.append(Comparison(each.name, *pair, used <= 1, problem, each.error, used=used))
            if each.labels:
                share = each.kept / each.labels
                report.labels.append(Labels(each.name, *pair, True, each.kept, each.labels, share))

    def _loss(self, port: ExportPort, pairs: Sequence[tuple[NDArray, NDArray]]) -> OutputLoss:
        if any(got.shape != expected.shape for got, expected in pairs):  # Its values decide its size.
            return OutputLoss(port.name, math.inf, 1.0, 0, 0, False, 1.0)
        got, expected = (np.concatenate([y.ravel() for y in ys]) for ys in zip(*pairs, strict=True))
        if expected.dtype.kind != "f":
            differs = got != expected
            error = float(differs.any() if is_text(got) else differences(got, expected).max(initial=0))
            span = 1.0 if is_text(got) or not got.size else float(np.ptp(finite(expected)))
            return OutputLoss(port.name, error, span, int((~differs).sum()), got.size, True, 0.0)
        errors = np.where(np.isfinite(got) == np.isfinite(expected), differences(got, expected), math.inf)
        span = float(np.ptp(finite(expected))) if expected.size else 0.0
        error, drift = float(errors.max(initial=0)), float(errors.sum()) / (errors.size * span or 1)
        head, axis, sample = head_of(port.tensor), class_axis(port.tensor), pairs[0][1]
        by_labels = not _REGRESSION.search(self._trained_by)
        if head and head.function == "sigmoid":
            same = (got > 0.5) == (expected > 0.5)
            return OutputLoss(port.name, error, span, int(same.sum()), same.size, by_labels, drift)
        is_softmax, is_logits = axis is not None, "crossentropy" in self._trained_by
        if not head and by_labels and sample.ndim > 1 and (is_logits or sample.ndim == 2):
            axis = -1  # Without a stored loss, these may be scores or not, so their range decides.
        if axis is None or sample.shape[axis] < 2:
            return OutputLoss(port.name, error, span, 0, 0, False, drift)
        same = np.concatenate([(a.argmax(axis) == b.argmax(axis)).ravel() for a, b in pairs])
        if is_softmax:  # The probability that goes to other classes.
            drift = float(errors.sum()) / 2 / max(same.size, 1)
        return OutputLoss(port.name, error, span, int(same.sum()), same.size, is_softmax or is_logits, drift)
