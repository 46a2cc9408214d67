"""What a check found, as an object, as text and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

from kerasimport.errors import CheckError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.support.printing import printable
from kerasimport.support.structures import replace_leaves

if TYPE_CHECKING:  # They would load the executor, which a conversion without a check never needs.
    from kerasimport.check.comparison import Comparison
    from kerasimport.check.judging import Labels

_NO_PROOF = "That is no proof: check on inputs that make it vary."
_PROOF_BEFORE = "Only what stands before its last activation shows anything."


@dataclass
class Report:
    """The result of `verify`. `str(report)` is what the command prints.

    Attributes:
        model, data: What was checked, and on which inputs.
        outputs: One comparison for each output and each thing that computed it.
        layers: One for each stored activation, in the order in which the layers run.
        first_differences: The first layer that differs, for each pair of results that disagree.
        loss: The loss against the stored one, if labels and a loss are stored.
        gradients: One for each input and weight, against central differences, if they were asked for.
        notes: What else bears on the result.
        warnings: What could not be checked, or could not have failed; and the import's warnings.
        before_activation: One for what stands before an output's last activation, where that hides it.
        labels: How many chosen classes agree, for each comparison of an output that chooses them.
        import_warnings: Those of the warnings that loading the model gave.
        recorded_by: What computed the stored outputs, if `record` wrote them.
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
    before_activation: list[Comparison] = field(default_factory=list)
    labels: list[Labels] = field(default_factory=list)
    import_warnings: list[str] = field(default_factory=list)
    recorded_by: str | None = None

    @property
    def passed(self) -> bool:
        """True if something was compared, and everything that was compared agrees."""
        return bool(self._comparisons) and all(each.passed for each in self._comparisons)

    @property
    def failed(self) -> bool:
        """True if something that was compared disagrees."""
        return not all(each.passed for each in self._comparisons)

    @property
    def conclusive(self) -> bool:
        """False if nothing was compared, or if an output agrees that could not have failed."""
        return self.failed or (self.passed and not self._unproven)

    @property
    def is_own_recording(self) -> bool:
        """Whether the stored outputs are kerasimport's, and so say nothing about Keras."""
        return (self.recorded_by or "").startswith("kerasimport")

    @property
    def _comparisons(self) -> list[Comparison | Labels]:
        results = [*self.outputs, *self.before_activation, *self.layers, *self.gradients]
        return [*results, *self.labels, *filter(None, [self.loss])]

    @property
    def _judged(self) -> list[Comparison]:
        """The outputs or, where only activations are stored, the last of those."""
        return self.outputs or self.layers[-1:]

    @property
    def _unproven(self) -> list[str]:
        """The outputs that could not have failed, and in front of whose activation nothing could either."""
        proven = {(each.name, each.reference) for each in self.before_activation if not each.blind}
        blind = [each for each in self._judged if each.blind and (each.name, each.reference) not in proven]
        return list(dict.fromkeys(each.name for each in blind))

    def warn_of_blind_spots(self) -> None:
        unproven = self._unproven
        for name, reason in {each.name: each.blind for each in reversed(self._judged) if each.blind}.items():
            doubt = f"On these inputs {name!r} {reason}, so other weights could agree with it too."
            self.warnings.append(f"{doubt} {_NO_PROOF if name in unproven else _PROOF_BEFORE}")

    def __bool__(self) -> bool:
        return self.passed

    def as_dict(self) -> dict[str, Any]:
        """Plain data for JSON, in which NaN and infinity are strings."""
        data = replace_leaves(asdict(self), float, lambda x: x if math.isfinite(x) else str(x))
        return {"passed": self.passed, "conclusive": self.conclusive, **data}

    def __str__(self) -> str:
        return "\n".join([f"{self.model}, on {self.data}:", *self.findings(), self._verdict()])

    def findings(self) -> Iterator[str]:
        """The lines between the heading and the verdict."""
        before = [replace(each, name=f"before {each.name}") for each in self.before_activation]
        yield from _table("output", self.outputs + before)
        yield from map(_agreement, self.labels)
        if self.layers:
            agreeing = sum(each.passed for each in self.layers)
            yield f"{agreeing} of {len(self.layers)} stored layer activations agree."
        if self.loss:
            verdict = "ok" if self.loss.passed else "FAILED"
            ours, stored = _value(self.loss.got), _value(self.loss.expected)
            yield f"The loss is {ours}, and the stored one {stored}: {verdict}."
        yield from _table("gradient", self.gradients)
        yield from self._failures()
        yield from dict.fromkeys(self.notes)
        yield from (f"The import warned: {message}" for message in self.import_warnings)

    def _failures(self) -> Iterator[str]:
        for each in self.outputs + self.gradients:
            if not each.passed:
                yield f"{each.name!r}, {_pair(each)}: {_detail(each)}"
        for each in self.before_activation:
            if not each.passed:
                yield f"Before the last activation of {each.name!r}, {_pair(each)}: {_finding(each)}"
        for each in self.first_differences:
            yield f"The first layer that differs, {_pair(each)}, is {each.name!r}: {_detail(each)}"

    def _verdict(self) -> str:
        if not self.passed:
            return "FAILED." if self.failed else "Nothing was compared."
        if self.conclusive:
            return "Passed."
        names = ", ".join(map(repr, self._unproven))
        return f"Nothing differs, but that is no proof: {names} could not have failed on these inputs."


def report_on(model: LoweredModel) -> Report:
    """A report in which nothing is compared yet."""
    warned = model.warnings
    return Report(model.origin.label, "no data", warnings=[*warned], import_warnings=[*warned])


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
            "-" if each.used is None else f"{each.used:.1%}" if each.used < 10 else f"{each.used:.1e} times",
            "ok" if each.passed else "FAILED",
        )
        for each in comparisons
    ]
    rows = [(kind, "compared", "worst error", "tolerance used", ""), *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _pair(each: Comparison | Labels) -> str:
    return f"{each.subject} vs {each.reference}"


def _agreement(each: Labels) -> str:
    share = math.floor(each.share * 1000) / 10  # Rounded down, so that only all of them are 100%.
    verdict = "" if each.passed else " Rounding does not explain the others: FAILED."
    count = f"{each.agreeing:,} of {each.total:,}"
    return f"{each.name!r}, {_pair(each)}: {count} labels agree ({share:g}%).{verdict}"


def _finding(each: Comparison) -> str:
    element = f"{list(each.index or ())} is {_value(each.got)}, not {_value(each.expected)}"
    if each.problem:
        return f"it {each.problem}." + f" Element {element}." * (each.index is not None)
    return f"the worst element {element}."


def _detail(each: Comparison) -> str:
    if each.problem:
        return _finding(each)
    # Rounded up, so that the printed figure does pass.
    passing = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(each.passing_atol or 0))
    return f"{_finding(each)} It would pass with --atol {passing:.1e}."


def _value(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else f"{value!r:.80}"
