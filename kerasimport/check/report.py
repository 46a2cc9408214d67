"""What a check found, as an object, as text and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from decimal import ROUND_CEILING, Context
from typing import Any

from kerasimport.check.comparison import Comparison
from kerasimport.errors import CheckError
from kerasimport.printing import printable
from kerasimport.structures import replace_leaves


@dataclass
class Report:
    """The result of `verify`. `str(report)` is what the command prints.

    Attributes:
        outputs: One comparison for each output and each thing that computed it.
        layers: One for each stored activation, in the order in which the layers run.
        first_differences: The first layer that differs, for each pair of results that disagree.
        loss: The loss against the stored one, if labels and a loss are stored.
        gradients: One for each input and weight, against central differences, if they were asked for.
        notes: What else bears on the result.
        warnings: What could not be checked.
    """

    model: str
    data: str
    outputs: list[Comparison] = field(default_factory=list)
    layers: list[Comparison] = field(default_factory=list)
    first_differences: list[Comparison] = field(default_factory=list)
    loss: Comparison | None = None
    gradients: list[Comparison] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """True if something was compared, and everything that was compared agrees."""
        return bool(self._comparisons) and all(each.passed for each in self._comparisons)

    @property
    def failed(self) -> bool:
        """True if something that was compared disagrees."""
        return not all(each.passed for each in self._comparisons)

    @property
    def _comparisons(self) -> list[Comparison]:
        return [*self.outputs, *self.layers, *filter(None, [self.loss]), *self.gradients]

    def __bool__(self) -> bool:
        return self.passed

    def as_dict(self) -> dict[str, Any]:
        """Plain data for JSON, in which NaN and infinity are strings."""
        data = replace_leaves(asdict(self), float, lambda x: x if math.isfinite(x) else str(x))
        return {"passed": self.passed, **data}

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self.model}, on {self.data}:"
        yield from _table("output", self.outputs)
        if self.layers:
            agreeing = sum(each.passed for each in self.layers)
            yield f"{agreeing} of {len(self.layers)} stored layer activations agree."
        if self.loss:
            verdict = "ok" if self.loss.passed else "FAILED"
            ours, stored = _value(self.loss.got), _value(self.loss.expected)
            yield f"The loss is {ours}, and the stored one {stored}: {verdict}."
        yield from _table("gradient", self.gradients)
        for each in self.outputs + self.gradients:
            if not each.passed:
                yield f"{each.name!r}, {_pair(each)}: {_detail(each)}"
        for each in self.first_differences:
            yield f"The first layer that differs, {_pair(each)}, is {each.name!r}: {_detail(each)}"
        yield from dict.fromkeys(self.notes)
        yield "Passed." if self.passed else "FAILED." if self._comparisons else "Nothing was compared."


class FailedCheckError(CheckError):
    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def _table(kind: str, comparisons: list[Comparison]) -> Iterator[str]:
    rows = [
        (
            printable(each.name),
            _pair(each),
            "-" if each.error is None else f"{each.error:.1e}",
            _tolerance(each),
            "ok" if each.passed else "FAILED",
        )
        for each in comparisons
    ]
    rows = [(kind, "compared", "worst error", "tolerance", ""), *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _pair(each: Comparison) -> str:
    return f"{each.subject} vs {each.reference}"


def _tolerance(each: Comparison) -> str:
    if each.atol is None:
        return "-"
    if each.rtol:
        return f"{each.atol:.1e} + " * bool(each.atol) + f"{each.rtol:.1e}*|y|"
    return f"{each.atol:.1e}" if each.atol else "exact"


def _detail(each: Comparison) -> str:
    element = f"{list(each.index or ())} is {_value(each.got)}, not {_value(each.expected)}"
    if each.problem:
        return f"it {each.problem}." + f" Element {element}." * (each.index is not None)
    # Rounded up, so that the printed figure does pass.
    passing = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(each.passing_atol or 0))
    return f"the worst element {element}. It would pass with --atol {passing:.1e}."


def _value(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else f"{value!r:.80}"
