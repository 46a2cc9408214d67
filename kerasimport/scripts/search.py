"""Finds the one reading of the source that the file's weights fit, or says what is needed to find it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from kerasimport.binding.store import misfit
from kerasimport.errors import (
    BadFileError,
    UnsupportedError,
    UsageError,
)
from kerasimport.importer.bound import Bound, fingerprint
from kerasimport.interpreter.source.files import CodeFiles
from kerasimport.interpreter.source.loops import PATIENCE
from kerasimport.interpreter.source.modules import Programs
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.scripts import sizes
from kerasimport.scripts.attempts import Attempt, Task
from kerasimport.scripts.definitions import choice_key
from kerasimport.scripts.objects import place_of
from kerasimport.scripts.recipes import recipe_of
from kerasimport.scripts.specs import OpenInput
from kerasimport.scripts.survey import Candidate, Habits, Survey
from kerasimport.support.structures import leaves

_MOST_ATTEMPTS = 150  # For one model.
_MOST_LISTED = 8
_RANKS = (2, 3, 4, 5)
_MOST_CHANNELS = 4


class Search:
    def __init__(self, task: Task, files: CodeFiles, build: str | None) -> None:
        self._task, self._build = task, build
        self._programs = Programs(files, task.supplements.defines)
        self._left = _MOST_ATTEMPTS

    def run(self) -> Bound:
        survey = self._survey(Habits(), {})
        draft = re.fullmatch(r"(\w+)@(\d+)", self._build or "")
        if self._task.saved.config is None or (self._build and not draft):
            return self._from_source(survey)
        first = self._from_file(survey, {choice_key(draft[1]): int(draft[2]) - 1} if draft else {})
        if first.obstacle is None or isinstance(first.obstacle, UsageError):
            return first
        # What a config has lost, such as a loop's values in a Lambda, the script's own model still has.
        second = self._from_source(survey)
        return first if second.obstacle else second

    def _survey(self, habits: Habits, solved: sizes.Solution) -> Survey:
        return Survey(self._programs, self._task.writer, self._task.supplements.defines, habits, solved)

    # A file that has its config

    def _from_file(self, survey: Survey, chosen: sizes.Solution) -> Bound:
        definitions, stage = survey.machine.stage.definitions, survey.machine.stage
        named = [each for each in survey.candidates(self._task.label) if each.is_named]
        if len({each.model for each in named}) == 1:
            definitions.preferred = {
                layer.cls for layer in (named[-1].model, *stage.all_within(named[-1].model))
            }
        mark = named[-1].mark if definitions.preferred else None
        first = self._solve(survey, None, mark, chosen)
        if definitions.wants_uses and not survey.has_explored and not definitions.preferred:
            survey.explore()
            first = self._solve(survey, None, mark, chosen)
        outcomes = {"": first}
        for name, rivals in list(definitions.rivals.items()):
            for number, rival in enumerate(rivals if choice_key(name) not in chosen else ()):
                outcome = (
                    self._solve(survey, None, mark, {**chosen, choice_key(name): number}) if number else first
                )
                outcomes[
                    f'--build "{name}@{number + 1}"  ({place_of(rival) or "its value in another file"})'
                ] = outcome
        fitting = {
            label: each for label, each in outcomes.items() if _fits(each) and (label or len(outcomes) == 1)
        }
        if len({fingerprint(each.bound) for each in fitting.values()}) > 1:
            return Bound(None, _ambiguous(self._task.label, "definitions", list(fitting)))
        return self._finished(next(iter(fitting.values()), first))

    # A file of weights alone

    def _from_source(self, survey: Survey) -> Bound:
        """What the scripts do by their defaults counts first, and then what they could be made to do."""
        failures: list[Attempt] = []
        for each, candidates in self._rounds(survey):
            named = [candidate for candidate in candidates if candidate.is_named]
            for group in (named, [candidate for candidate in candidates if not candidate.is_named]):
                outcomes = [self._solve(each, candidate, None, {}) for candidate in group]
                failures += outcomes
                if found := self._chosen(outcomes, is_told=group is named or bool(self._build)):
                    return found
        return self._refusal(failures)

    def _rounds(self, survey: Survey) -> Iterator[tuple[Survey, list[Candidate]]]:
        file, habits = self._task.label, [Habits()]
        for habit in habits:
            survey = survey if habit == survey.habits else self._survey(habit, {})
            if self._build:
                yield survey, survey.built(self._build, file)
            else:
                yield survey, (first := survey.candidates(file))
                survey.explore()
                known = {(each.model, each.is_named) for each in first}
                yield (
                    survey,
                    [each for each in survey.candidates(file) if (each.model, each.is_named) not in known],
                )
            if habit == Habits():
                mentions = survey.record.mentions
                habits += [Habits(trusts_arguments=False)] * any(
                    re.search("argparse|flags", name) for name in mentions
                )
                habits += [
                    Habits(data_format="channels_first")
                ] * self._task.writer.undoubted.reads_old_arguments

    def _chosen(self, outcomes: list[Attempt], is_told: bool) -> Bound | None:
        """`is_told` if the script or the user says that these belong to the file, whatever its names are."""
        fitting = [each for each in outcomes if _fits(each)]
        fitting = [each for each in fitting if not each.difference] or fitting * is_told
        undecided = [
            each
            for each in outcomes
            if _is_undecided(each)
            and (each.is_plausible or (is_told and not fitting and not each.difference))
        ]
        places = {each.candidate.model.place for each in fitting if each.candidate}
        undecided = [
            x
            for x in undecided
            if x.candidate and not (x.candidate.is_made_up and x.candidate.model.place in places)
        ]
        distinct = {fingerprint(each.bound): each for each in reversed(fitting)}
        if len(distinct) > 1 or (distinct and undecided):
            labels = [
                _choice(each.candidate)
                for each in (*reversed(distinct.values()), *undecided)
                if each.candidate
            ]
            return Bound(None, _ambiguous(self._task.label, "models", labels))
        if fitting:
            return self._finished(fitting[0])
        return self._finished(undecided[0]) if undecided and is_told and not self._build else None

    def _finished(self, outcome: Attempt) -> Bound:
        bound = outcome.bound
        if bound.lowering is None:
            return bound
        notes = list(dict.fromkeys(outcome.survey.warnings + outcome.assumed))
        if outcome.difference and not bound.obstacle:
            notes.append(f"The weights are matched by their order, as Keras does, but {outcome.difference}.")
        for each in outcome.open_inputs:
            if not isinstance(each.shape, tuple) and not bound.obstacle:
                shape = outcome.solved[each.key]
                notes.append(
                    f"The code does not tell the shape of {each.name!r}. The weights suggest {shape}."
                )
        outcome.survey.machine.python.solved = outcome.solved
        lowering = replace(bound.lowering, warnings=(*notes, *bound.lowering.warnings))
        return replace(
            bound, lowering=lowering, recipe=recipe_of(outcome.survey, outcome.candidate, outcome.mark)
        )

    def _refusal(self, outcomes: list[Attempt]) -> Bound:
        label = self._task.label
        blocked = sorted(
            filter(_is_undecided, outcomes), key=lambda x: (not x.is_plausible, bool(x.difference))
        )
        if blocked and (blocked[0].is_plausible or not any(map(_fits, outcomes))):
            return self._finished(blocked[0])
        if len(outcomes) and self._build:
            return self._finished(outcomes[0])
        lines: dict[str, str] = {}
        for each in sorted(outcomes, key=lambda each: (not _fits(each), bool(each.difference))):
            assert each.candidate
            why = (
                f"the weights fit, but {each.difference}. Choose it if it is right."
                if _fits(each)
                else str(each.bound.obstacle)
            )
            lines.setdefault(
                _choice(each.candidate),
                why.removeprefix("The weights do not fit the architecture: ").partition(". Use the arch")[0],
            )
        if not lines:
            skipped = "".join(f"\n  Not read: {each}" for each in self._programs.skipped[:_MOST_LISTED])
            return Bound(
                None,
                UnsupportedError(
                    f"{label} needs a model, but the code makes none. Add the file that builds it with "
                    f'--code, or say how it is built, as in --build "make_model(10)".{skipped}'
                ),
            )
        listed = "".join(f"\n  {choice}: {why}" for choice, why in list(lines.items())[:_MOST_LISTED])
        return Bound(None, BadFileError(f"No model in the code is that of {label}:{listed}"))

    # One model

    def _solve(
        self, survey: Survey, candidate: Candidate | None, mark: int | None, solved: sizes.Solution
    ) -> Attempt:
        self._left = _MOST_ATTEMPTS
        return self._descend(survey, candidate, mark, solved)

    def _descend(
        self, survey: Survey, candidate: Candidate | None, mark: int | None, solved: sizes.Solution
    ) -> Attempt:
        self._left -= 1
        outcome = Attempt(self._task, survey, candidate, solved).run(
            candidate.mark if candidate else mark or survey.end
        )

        def further(more: sizes.Solution) -> Attempt:
            return self._descend(survey, candidate, mark, {**solved, **more})

        if outcome.learned and self._left > -_MOST_ATTEMPTS:
            return further(outcome.learned)
        if unshaped := [
            each for each in outcome.open_inputs if each.key not in solved and not outcome.bound.obstacle
        ]:
            return self._with_shape(outcome, unshaped[0], further)
        if _fits(outcome) or self._left < 0:
            return outcome
        if outcome.guesses:
            return self._first_fit(map(further, outcome.guesses), outcome)
        return self._replayed(outcome, mark) if outcome.unknowns else outcome

    def _first_fit(self, outcomes: Iterator[Attempt], fallback: Attempt) -> Attempt:
        """If none fits, the one that says most."""
        failures = []
        for each in outcomes:
            if _fits(each):
                return each
            failures.append(each)
            if self._left < 0:
                break
        return next(filter(_is_undecided, failures), failures[0] if failures else fallback)

    def _with_shape(
        self, outcome: Attempt, open_input: OpenInput, further: Callable[[sizes.Solution], Attempt]
    ) -> Attempt:
        """Unknown sizes stay open, but for the channels, where the weights allow one number alone."""
        store = self._task.store(outcome.candidate)
        kernels = [tensor.shape for tensor in store.tensors() if tensor.shape] if store else []
        channels = list(dict.fromkeys(shape[-2:][0] for shape in kernels))[:_MOST_CHANNELS]
        told = open_input.shape if isinstance(open_input.shape, tuple) else None
        likeliest = max(len(kernels[0]), 2) if kernels else 2
        shapes = (
            [told]
            if told
            else [(None,) * rank for rank in sorted(_RANKS, key=lambda rank: rank != likeliest)]
        )
        axis = 1 if outcome.survey.record.defaults["data_format"] == "channels_first" else -1

        def tried(shape: tuple[object, ...], size: object) -> Attempt:
            chosen = list(shape)
            chosen[axis] = size
            solution = {open_input.key: tuple(chosen)}
            own = shape[axis]
            return further(
                solution
                | (sizes.solved(own, size) if isinstance(own, Unknown) and isinstance(size, int) else {})
            )

        def outcomes() -> Iterator[Attempt]:
            for shape in shapes:
                if told and not isinstance(shape[axis], Unknown):
                    yield tried(shape, shape[axis])
                    continue
                for size in [*channels[:1], None, *channels[1:]]:
                    each = tried(shape, size)
                    if size is None or not _fits(each) or not _fits(tried(shape, size + 1)):
                        yield each

        found = self._first_fit(outcomes(), outcome)
        if _fits(found) or _is_undecided(found) or found.difference:
            return found
        unknowns = leaves(open_input.shape, Unknown)
        cause = f"\n{BlockedError(*unknowns, what='It')}" if unknowns else ""
        error = UnsupportedError(
            f"The shape of the input {open_input.name!r} is not known. Give it with --input-shape, as in "
            f"-1,28,28,1, or with input_shapes=.{cause}\nWith the likeliest shape: {found.bound.obstacle}"
        )
        is_elsewhere = found.bound.lowering and not found.bound.lowering.problems
        return found if is_elsewhere else replace(found, bound=replace(found.bound, obstacle=error))

    def _replayed(self, outcome: Attempt, mark: int | None) -> Attempt:
        """Replay the scripts with what is known by now, or with each value that a condition can have."""
        causes = [each for unknown in outcome.unknowns for each in unknown.ancestry()]
        solved, before = outcome.solved, outcome.survey.solved
        if any(each.key in solved and each.key not in before for each in causes):
            return self._again(outcome, solved, mark)
        loops = {
            each.key: PATIENCE for each in causes if each.options == (PATIENCE,) and each.key not in solved
        }
        if loops and not any(each.reason and not each.options for each in causes):
            return self._again(outcome, {**solved, **loops}, mark)
        choices = [
            each for each in causes if each.options and each.options != (PATIENCE,) and each.key not in solved
        ]
        fitting: dict[object, Attempt] = {}
        for option in choices[0].options if choices else ():
            each = self._again(outcome, {**solved, choices[0].key: option}, mark)
            if _fits(each) and not each.difference:
                fitting.setdefault(fingerprint(each.bound), each)
            if len(fitting) > 1 or self._left < 0:
                return outcome
            if _is_undecided(each) and each.is_plausible:
                return each if not fitting else outcome
        return next(iter(fitting.values()), outcome)

    def _again(self, outcome: Attempt, solved: sizes.Solution, mark: int | None) -> Attempt:
        old, candidate = outcome.survey, outcome.candidate
        survey = self._survey(old.habits, solved)
        survey.explore() if old.has_explored else None
        if candidate is None:
            survey.machine.stage.definitions.preferred = {
                cls
                for cls in survey.machine.classes
                if cls.place in {each.place for each in old.machine.stage.definitions.preferred}
            }
            named = [each.mark for each in survey.candidates(self._task.label) if each.is_named]
            return self._descend(survey, None, named[-1] if mark and named else None, solved)
        found = (
            survey.built(self._build, self._task.label)
            if self._build
            else survey.candidates(self._task.label)
        )
        same = [each for each in found if each.model.key == candidate.model.key] or [
            each for each in found if each.model.place == candidate.model.place
        ]
        same.sort(key=lambda each: each.number != candidate.number)
        return (
            self._descend(survey, same[0], None, solved)
            if same
            else replace(
                outcome,
                bound=Bound(None, misfit("with these values no such model is made")),
                is_plausible=False,
            )
        )


def _fits(outcome: Attempt) -> bool:
    return outcome.bound.lowering is not None and outcome.bound.obstacle is None


def _is_undecided(outcome: Attempt) -> bool:
    """Whether something stood in the way that says nothing against the model."""
    return isinstance(outcome.bound.obstacle, UnsupportedError)


def _choice(candidate: Candidate) -> str:
    return f'--build "{candidate.label}"  ({candidate.model.place})'


def _ambiguous(label: str, what: str, choices: Sequence[str]) -> UsageError:
    listed = "".join(f"\n  {choice}" for choice in dict.fromkeys(choices))
    return UsageError(
        f"Several {what} in the code fit {label}, and they may give different numbers. Choose one:{listed}\n"
        'In Python, that is build="...".'
    )
