"""Finds the one reading of the source that the file's weights fit, or says what is needed to find it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from kerasimport.binding.store import misfit
from kerasimport.errors import (
    UnsupportedError,
    UsageError,
)
from kerasimport.importer.bound import Bound, fingerprint
from kerasimport.interpreter.source.files import CodeFiles
from kerasimport.interpreter.source.loops import PATIENCE
from kerasimport.interpreter.source.modules import Programs
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.scripts import sizes, verdicts
from kerasimport.scripts.attempts import Attempt, Task
from kerasimport.scripts.definitions import choice_key
from kerasimport.scripts.objects import place_of
from kerasimport.scripts.recipes import recipe_of
from kerasimport.scripts.specs import OpenInput
from kerasimport.scripts.survey import Candidate, Habits, Survey
from kerasimport.support.structures import leaves

_MOST_ATTEMPTS = 150  # For one model.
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
        task = self._task
        return Survey(
            self._programs, task.writer, task.supplements.defines, habits, solved, task.stored_names
        )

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
        outcomes = {}
        for name, rivals in list(definitions.rivals.items()):
            for number, rival in enumerate(rivals if choice_key(name) not in chosen else ()):
                choice = f'--build "{name}@{number + 1}"  ({place_of(rival) or "its value in another file"})'
                solved = {**chosen, choice_key(name): number}
                outcomes[choice] = self._solve(survey, None, mark, solved) if number else first
        fitting = {choice: each for choice, each in outcomes.items() if each.fits}
        if len({fingerprint(each.bound) for each in fitting.values()}) > 1:
            return Bound(None, verdicts.ambiguous(self._task.label, "definitions", list(fitting)))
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

    def _rounds(self, first: Survey) -> Iterator[tuple[Survey, list[Candidate]]]:
        file = self._task.label
        for survey in self._surveys(first):
            if self._build:
                yield survey, survey.built(self._build, file)
                continue
            yield survey, (made := survey.candidates(file))
            survey.explore()
            known = {(each.model, each.is_named) for each in made}
            yield (
                survey,
                [each for each in survey.candidates(file) if (each.model, each.is_named) not in known],
            )

    def _surveys(self, first: Survey) -> Iterator[Survey]:
        yield first
        if any(re.search("argparse|flags", name) for name in first.record.mentions):
            yield self._survey(Habits(trusts_arguments=False), {})
        if self._task.writer.undoubted.reads_old_arguments:
            yield self._survey(Habits(data_format="channels_first"), {})

    def _chosen(self, outcomes: list[Attempt], is_told: bool) -> Bound | None:
        """`is_told` if the script or the user says that these belong to the file, whatever its names are."""
        fitting = [each for each in outcomes if each.fits]
        fitting = [each for each in fitting if not each.difference] or (fitting if is_told else [])
        undecided = [
            each
            for each in outcomes
            if each.is_undecided and (each.is_plausible or (is_told and not fitting and not each.difference))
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
                each.candidate.choice for each in (*reversed(distinct.values()), *undecided) if each.candidate
            ]
            return Bound(None, verdicts.ambiguous(self._task.label, "models", labels))
        if fitting:
            return self._finished(fitting[0])
        return self._finished(undecided[0]) if undecided and is_told and not self._build else None

    def _finished(self, outcome: Attempt) -> Bound:
        bound = outcome.bound
        if bound.lowering is None:
            return Bound(None, bound.obstacle or UnsupportedError("The code leaves too many sizes open."))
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
        """What stood in the way of the likeliest model, or else why each is not the file's."""
        blocked = [each for each in outcomes if each.is_undecided]
        blocked.sort(key=lambda each: (not each.is_plausible, bool(each.difference)))
        if blocked and (blocked[0].is_plausible or not any(each.fits for each in outcomes)):
            return self._finished(blocked[0])
        if outcomes and self._build:
            return self._finished(outcomes[0])
        if outcomes:
            return Bound(None, verdicts.none_fits(self._task.label, outcomes))
        return Bound(None, verdicts.no_model(self._task.label, self._programs.skipped))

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
        if outcome.fits or self._left < 0:
            return outcome
        if outcome.guesses:
            return self._first_fit(map(further, outcome.guesses), outcome)
        return self._replayed(outcome, mark) if outcome.unknowns else outcome

    def _first_fit(self, outcomes: Iterator[Attempt], fallback: Attempt) -> Attempt:
        """If none fits, the one that says most."""
        failures = []
        for each in outcomes:
            if each.fits:
                return each
            failures.append(each)
            if self._left < 0:
                break
        return next((each for each in failures if each.is_undecided), failures[0] if failures else fallback)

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
                    if size is None or not each.fits or not tried(shape, size + 1).fits:
                        yield each

        found = self._first_fit(outcomes(), outcome)
        if found.fits or found.is_undecided or found.difference:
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
            if each.fits and not each.difference:
                fitting.setdefault(fingerprint(each.bound), each)
            if len(fitting) > 1 or self._left < 0:
                return outcome
            if each.is_undecided and each.is_plausible:
                return each if not fitting else outcome
        return next(iter(fitting.values()), outcome)

    def _again(self, outcome: Attempt, solved: sizes.Solution, mark: int | None) -> Attempt:
        old, candidate = outcome.survey, outcome.candidate
        survey = self._survey(old.habits, solved)
        if old.has_explored:
            survey.explore()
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
