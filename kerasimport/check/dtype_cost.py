"""What an export in another dtype changes, as a figure for the report."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasimport.check.comparison import differences, misfit
from kerasimport.check.heads import Head
from kerasimport.check.judging import Claim, Labels
from kerasimport.check.report import Report
from kerasimport.check.tolerance import FLOAT16, finite, largest
from kerasimport.ir.primitives import Softmax

_MASKED = -1e4


@dataclass
class _Change:
    dtype: str = ""
    measured: float = 0.0
    largest: float = 0.0
    possible: float = 0.0  # Where the last activation is steepest, given how its operand changes.


class DtypeCost:
    def __init__(self, is_half: bool) -> None:
        self._is_half = is_half  # Such a file may still give float32.
        self._changes: dict[str, _Change] = defaultdict(_Change)

    def add_outputs(self, claims: Sequence[Claim]) -> None:
        for name, _, got, expected in claims:
            dtype = "float16" if self._is_half else got.dtype.name
            is_converted = dtype != expected.dtype.name and got.dtype.kind == expected.dtype.kind == "f"
            if is_converted and not misfit(got, expected):
                change = self._changes[name]
                change.dtype = dtype
                change.measured = max(change.measured, float(differences(got, expected).max(initial=0)))
                change.largest = max(change.largest, largest(expected))

    def add_operands(self, operands: Sequence[tuple[Head, Claim]]) -> None:
        """Random inputs may miss the places where classes are close. The scores tell what happens there."""
        for head, (name, _, got, expected) in operands:
            if name not in self._changes or head.function not in ("softmax", "sigmoid"):
                continue
            errors, op = np.where(expected > _MASKED, finite(got) - finite(expected), 0), head.result.node.op
            shift = np.ptp(errors, axis=op.axis) if isinstance(op, Softmax) else errors
            self._changes[name].possible = math.tanh(largest(shift) / 4)

    def tell(self, report: Report, data: str, labels: Sequence[Labels]) -> None:
        for name, change in self._changes.items():
            start = f"Conversion to {change.dtype} changes {name!r} by at most"
            if change.possible > 2 * change.measured:
                note = (
                    f"{start} {change.possible:.1e} where classes are close, judging by the scores before "
                    f"its last activation on {data}. For a figure on real data, pass some with --check."
                )
            else:
                share = change.measured / (change.largest or 1)
                note = f"{start} {change.measured:.1e}, which is {share:.1e} of its largest value, on {data}."
            report.notes.append(note)
            flips = sum(each.total - each.agreeing for each in labels if each.name == name)
            if change.measured > FLOAT16.share * change.largest or change.possible > FLOAT16.share or flips:
                changed = f", and {flips:,} of its labels" * bool(flips)
                report.warnings.append(f"{change.dtype} changes {name!r} noticeably on {data}{changed}.")
