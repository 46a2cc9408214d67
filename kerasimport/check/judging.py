"""Judges results element by element, each against its own scale and the rounding that can reach it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kerasimport.check.comparison import Comparison, Pair, compare, differences, is_text, misfit
from kerasimport.check.heads import class_axis, head_of
from kerasimport.check.probe import Probe
from kerasimport.check.rounding import Rounding
from kerasimport.check.tolerance import Tolerance, finite, has_rows, largest, last_rounding, own_allowance
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir import primitives as p
from kerasimport.support.frozen import frozen

_WILD_SHARE = 0.1


class Claim(NamedTuple):
    """Two values of one tensor of the model."""

    name: str
    tensor: Tensor
    got: NDArray
    expected: NDArray


@frozen
class Labels:
    """How many of an output's chosen classes are those of `reference`."""

    name: str
    subject: str
    reference: str
    passed: bool  # False if a class differs whose lead rounding cannot undo.
    agreeing: int
    total: int
    share: float

    def joined(self, later: "Labels") -> "Labels":
        agreeing, total = self.agreeing + later.agreeing, self.total + later.total
        passed = self.passed and later.passed
        return replace(self, passed=passed, agreeing=agreeing, total=total, share=agreeing / total)


class Judge:
    """Compares a pair of results on a probe's inputs. Rounding is measured only where it is needed."""

    def __init__(self, probe: Probe, pair: Pair, tolerance: Tolerance, claims: Sequence[Claim]) -> None:
        self._probe, self._pair, self._tolerance, self._claims = probe, pair, tolerance, claims
        self._precision = tolerance.precision
        self._rounding: Rounding | None = None

    def comparisons(self) -> list[Comparison]:
        doubted = [claim for claim in self._claims if self._is_numeric(claim)]

        def doubts() -> dict[Tensor, NDArray]:
            found = [(claim, self._doubts(claim)) for claim in doubted]
            doubted[:] = [claim for claim, marks in found if marks.any()]
            return {claim.tensor: marks for claim, marks in found if marks.any()}

        self._measure(doubts)
        return [self._comparison(claim) for claim in self._claims]

    def labels(self, claim: Claim) -> Labels | None:
        """None for an output that chooses no class."""
        if not self._is_numeric(claim) or not claim.got.size or (choice := self._choice(claim)) is None:
            return None
        differs, lead = choice
        passed = True
        if lead is not None and differs.any() and self._tolerance.is_default:
            rounding = last_rounding(claim.tensor, claim.expected, self._precision)

            def doubts() -> dict[Tensor, NDArray]:
                marks = differs & (lead(rounding + self._reach(claim.tensor, claim.expected)) > 0)
                return {claim.tensor: marks} if marks.any() else {}

            passed = not self._measure(doubts)
        agreeing = int(differs.size - differs.sum())
        return Labels(claim.name, *self._pair, passed, agreeing, differs.size, agreeing / differs.size)

    def _choice(self, claim: Claim) -> tuple[NDArray, Callable[[NDArray], NDArray] | None] | None:
        """Where the classes differ, and what is left of the expected class's lead after a given rounding."""
        _, tensor, got, expected = claim
        head, expected = head_of(tensor), finite(expected)
        if head and head.is_choice:
            return np.asarray(got != expected), None
        if head and head.function == "sigmoid":
            return np.asarray((got > 0.5) != (expected > 0.5)), lambda slack: np.abs(expected - 0.5) - slack
        axis = class_axis(tensor)
        if axis is None and head is None and got.dtype.kind == "f" and got.ndim == 2:
            # Scores without an activation may be those of classes, unless the stored loss says otherwise.
            training = self._probe.model.spec.training
            axis = 1 if not training or "crossentropy" in str(training.get("loss")).lower() else None
        if axis is None or got.shape[axis] < 2:
            return None
        ours, theirs = (np.argmax(y, axis, keepdims=True) for y in (finite(got), expected))

        def lead(slack: NDArray) -> NDArray:
            winner = np.take_along_axis(expected - slack, theirs, axis)
            return np.asarray(winner - np.take_along_axis(expected + slack, ours, axis))

        return ours != theirs, lead

    def _is_numeric(self, claim: Claim) -> bool:
        if misfit(claim.got, claim.expected) or is_text(claim.got):
            return False
        return bool(self._probe.fetch([claim.tensor])[0].shape == claim.got.shape)

    def _measure(self, doubts: Callable[[], Mapping[Tensor, NDArray]]) -> bool:
        """Run the shaken model until nothing is in doubt, or no run is left. True if doubts remain."""
        while self._tolerance.atol is None and (marks := doubts()):
            if self._rounding is None:  # Its earlier runs may settle the matter.
                numeric = [claim.tensor for claim in self._claims if self._is_numeric(claim)]
                # For an argmax, the rounding of its scores decides.
                tensors = [head.operand if (head := head_of(y)) and head.is_choice else y for y in numeric]
                self._rounding = self._probe.rounding(tensors, self._precision)
            elif not self._rounding.run(marks):
                return True
        return False

    def _reach(self, tensor: Tensor, expected: NDArray) -> NDArray | float:
        if self._rounding is None:
            return 0.0
        reach = self._rounding.reach(tensor)
        if tensor.dtype.kind != "f":
            return reach
        widest = self._precision.widest * largest(expected)
        if self._precision.is_short or not self._probe.is_random:
            return np.minimum(reach, widest)
        # Random inputs may fall where a model is chaotic, which is no fault of its export.
        return _pooled_where_wild(reach, widest) if reach.size and reach.ndim else reach

    def _allowance(self, tensor: Tensor, expected: NDArray) -> NDArray | float:
        rtol, atol = self._tolerance.rtol, self._tolerance.atol
        if atol is not None:
            return atol
        own = own_allowance(tensor, expected, self._probe.term_size(tensor), self._precision)
        allowed = own + self._reach(tensor, expected)
        if rtol is None:
            return allowed
        return np.asarray(np.minimum(allowed, min(rtol, self._precision.share) * largest(expected)))

    def _doubts(self, claim: Claim) -> NDArray:
        """The elements that differ by more than is known to be rounding."""
        _, tensor, got, expected = claim
        if (head := head_of(tensor)) and head.is_choice:
            return self._untied(claim, head.result)
        if got.dtype.kind != "f":
            reach = self._reach(tensor, expected)
            return np.asarray((got != expected) & ((reach == 0) | (differences(got, expected) > reach)))
        relative = (self._tolerance.rtol or 0.0) * np.abs(finite(expected))
        return np.asarray(differences(got, expected) > self._allowance(tensor, expected) + relative)

    def _untied(self, claim: Claim, choice: Tensor) -> NDArray:
        """The indices of an argmax that differ, although their scores do too."""
        differs, op = np.asarray(claim.got != claim.expected), choice.node.op
        assert isinstance(op, p.ArgReduce)
        if not differs.any():
            return differs
        (scores,) = self._probe.fetch(choice.node.inputs)
        picks = np.stack([claim.got.ravel(), claim.expected.ravel()], axis=1)
        if not np.isin(picks, np.arange(scores.shape[op.axis])).all():
            return differs
        relative = (self._tolerance.rtol or 0) * np.abs(scores)
        allowed = self._allowance(choice.node.inputs[0], scores) + relative
        picked, slack = (
            np.take_along_axis(np.moveaxis(x, op.axis, -1).reshape(len(picks), -1), picks.astype(int), axis=1)
            for x in (finite(scores), allowed)
        )
        return np.asarray(differs & (np.ptp(picked, axis=1) > slack.max(axis=1)).reshape(differs.shape))

    def _comparison(self, claim: Claim) -> Comparison:
        name, tensor, got, expected = claim
        head = head_of(tensor)
        if not self._is_numeric(claim):
            result = compare(name, self._pair, got, expected)
            return replace(result, blind=_sameness(tensor, expected) if result.passed else None)
        if got.dtype.kind == "f" and not (head and head.is_choice):
            allowed = self._allowance(tensor, expected)
            result = compare(name, self._pair, got, expected, allowed, self._tolerance.rtol or 0.0)
            allowed = allowed + (self._tolerance.rtol or 0.0) * np.abs(finite(expected))
            return replace(result, blind=_blindness(tensor, expected, allowed) if result.passed else None)
        result = compare(name, self._pair, got, expected)
        if not result.passed and not self._doubts(claim).any():
            self._probe.notes.append(
                f"In {name!r}, {int((got != expected).sum())} of {got.size} values differ where "
                + ("the scores tie." if head and head.is_choice else "rounding decides.")
            )
            result = compare(name, self._pair, expected, expected)
        return replace(result, blind=_sameness(tensor, expected) if result.passed else None)


def _pooled_where_wild(reach: NDArray, widest: float) -> NDArray:
    """Where rounding rules much of a row, a few runs cannot tell which of its elements are spared."""
    within_row = tuple(range(1, reach.ndim))
    is_wild = (reach > widest).mean(axis=within_row, keepdims=True) > _WILD_SHARE
    return np.where(is_wild, 2 * reach.max(axis=within_row, keepdims=True), reach)


def _by_row(tensor: Tensor, values: NDArray) -> tuple[NDArray, str]:
    """The values, with the axis along which they ought to vary in front; and words for that axis."""
    is_by_row = has_rows(tensor) and len(values) > 1
    return (values, "in every row") if is_by_row else (values.ravel(), "throughout")


def _sameness(tensor: Tensor, expected: NDArray) -> str | None:
    values, where = _by_row(tensor, expected)
    return f"is the same {where}" if len(values) > 1 and (values == values[:1]).all() else None


def _blindness(tensor: Tensor, expected: NDArray, allowed: NDArray) -> str | None:
    """Why a model with other weights might well have passed too."""
    values = finite(expected)
    if (np.abs(values) <= allowed).all():
        return "is zero throughout, within its tolerance"
    (lows, where), (highs, _) = _by_row(tensor, values - allowed / 2), _by_row(tensor, values + allowed / 2)
    if len(lows) > 1 and (lows.max(axis=0) <= highs.min(axis=0)).all():
        return f"is the same {where}, within its tolerance"
    if (head := head_of(tensor)) and head.is_bounded and (head.distance_to_end(values) <= allowed).all():
        return f"lies at the very ends of its {head.function}"
    return None
