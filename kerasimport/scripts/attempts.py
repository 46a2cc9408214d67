"""One lowering of one reading of the source, and what the next should try if it does not get through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kerasimport.binding.choices import Choices
from kerasimport.binding.opening import OpenedModel, store_for
from kerasimport.binding.ordered_store import ForeignStore
from kerasimport.binding.store import WeightStore, misfit
from kerasimport.errors import InternalError, KerasImportError, LimitError, UnsupportedError
from kerasimport.formats.contents import JsonObject
from kerasimport.formats.weights import LayerLists, ObjectGraph, Trackable
from kerasimport.importer.bound import Bound, bind
from kerasimport.importer.calls import Calls
from kerasimport.importer.given_inputs import GivenInputs
from kerasimport.importer.lowering import Supplements, lower
from kerasimport.importer.part import Part
from kerasimport.importer.scopes import Scopes
from kerasimport.interpreter.source.modules import why_stopped
from kerasimport.interpreter.source.objects import RaisedError
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import Tensor
from kerasimport.scripts import sizes
from kerasimport.scripts.entries import Entries, numbered
from kerasimport.scripts.naming import NameMatcher
from kerasimport.scripts.session import Session
from kerasimport.scripts.specs import OpenInput, Specs, saved_examples
from kerasimport.scripts.survey import Candidate, Survey
from kerasimport.spec.entries import is_entry
from kerasimport.spec.layers import LayerSpec, ModelSpec
from kerasimport.spec.models import read_model
from kerasimport.spec.values import decode
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves


@dataclass(frozen=True)
class Task:
    """What every attempt is about: one file, and the user's options."""

    label: str
    saved: OpenedModel
    writer: Writer
    inputs: GivenInputs
    choices: Choices
    supplements: Supplements
    part: Part

    @cached_property
    def stored_names(self) -> frozenset[str]:
        layers = self.saved.weights.layers if isinstance(self.saved.weights, LayerLists) else {}
        within = (part for each in layers.values() for tensor in each for part in tensor.name.split("/"))
        return frozenset([*layers, *within])

    def store(self, candidate: Candidate | None) -> WeightStore | None:
        """A new one, since a store remembers what it found for each scope."""
        weights = self.saved.weights
        if candidate and isinstance(weights, ObjectGraph):
            weights = replace(weights, root=_object_of(candidate, weights))
        is_foreign = candidate is not None or isinstance(self.saved.store, ForeignStore)
        return store_for(weights, self.choices, is_foreign and isinstance(weights, LayerLists))


@dataclass
class Attempt:
    """Without a candidate, the file's own config is the model."""

    task: Task
    survey: Survey
    candidate: Candidate | None
    solved: sizes.Solution
    bound: Bound = field(default=Bound(None))
    mark: int = 0  # The moment of the source at which it is taken.
    difference: str = ""  # Between the names in the file and the model's layers.
    is_plausible: bool = False  # Whether the names and the known sizes were compared, and agree.
    learned: dict[int, object] = field(default_factory=dict)  # What the next lowering can be sure of.
    guesses: Sequence[sizes.Solution] = ()  # One of these holds, if this reading is the right one.
    unknowns: Sequence[Unknown] = ()  # Those that stood in the way.
    open_inputs: Sequence[OpenInput] = ()
    assumed: list[str] = field(default_factory=list)  # Warnings.

    @property
    def fits(self) -> bool:
        return self.bound.lowering is not None and self.bound.obstacle is None

    @property
    def is_undecided(self) -> bool:
        """Whether something stood in the way that says nothing against the model."""
        return isinstance(self.bound.obstacle, UnsupportedError)

    def run(self, mark: int) -> "Attempt":
        machine, candidate = self.survey.machine, self.candidate
        names = NameMatcher(self.task.saved.weights, candidate.model if candidate else None)
        entries = Entries(machine, self.survey.record, names)
        machine.python.solved, self.mark = self.solved, mark
        machine.stage.definitions.assumed = self.assumed
        with machine.python.heap.back_at(mark), machine.stage.lowering(entries) as open_session:
            try:
                self._lower(entries, names, open_session)
            except RaisedError as error:
                self.bound = Bound(None, UnsupportedError(f"{error.place}: {why_stopped(error)}."))
            except (InternalError, LimitError):
                raise
            except KerasImportError as error:
                self.bound = Bound(None, error)
        problems = self.bound.lowering.problems if self.bound.lowering else ()
        errors = [self.bound.obstacle, *(problem.error for problem in problems)]
        self.unknowns = [
            each for error in errors if isinstance(error, BlockedError) for each in error.unknowns
        ]
        return self

    def _lower(self, entries: Entries, names: NameMatcher, open_session: Callable[[Calls], Session]) -> None:
        task, candidate, stage = self.task, self.candidate, self.survey.machine.stage
        specs = Specs(stage, entries, task.inputs)
        store = task.store(candidate)
        root = specs.of_model(candidate.model) if candidate else self._from_file(specs, store)
        self.open_inputs, self.difference = specs.open_inputs, names.difference
        if candidate and candidate.model.has_graph and store and not names.difference:
            self._compare_sizes(root, store)
            self.is_plausible = names.were_compared
        if self.learned or any(each.key not in self.solved for each in self.open_inputs):
            return

        def source(calls: Calls) -> Session:
            session = open_session(calls)
            session.parts.open_inputs = {each.name: each.shape for each in self.open_inputs}
            return session

        training = task.saved.training if candidate is None else _training(candidate)
        spec = ModelSpec(root, task.writer, training)
        lowering = lower(spec, store, replace(task.supplements, source=source), task.part, task.label)
        self.bound = bind(lowering, store, task.saved, task.label, task.supplements.limits)
        if session := stage.session:
            self.guesses = session.parts.solutions
            self._count_outputs(session, root)

    def _from_file(self, specs: Specs, store: WeightStore | None) -> LayerSpec:
        task, definitions = self.task, self.survey.machine.stage.definitions
        config = decode(task.saved.config)
        if is_entry(config) and "layers" not in config["config"]:
            top = LayerSpec(
                "model", config["class_name"], config["config"], (), str(config.get("module") or ""), config
            )
            if cls := definitions.class_for(top, False):
                model = definitions.instance(cls, config)
                model.key = 0
                return specs.of_model(model, saved_examples(config))
        root = read_model(
            task.saved.config, task.writer, store.layer_names() if store else (), specs.with_graphs
        )
        return task.inputs.applied_to(root)

    def _compare_sizes(self, root: LayerSpec, store: WeightStore) -> None:
        """Before any lowering, for the layers whose weights are found by their names or their places."""
        is_keras1 = self.task.writer.undoubted.uses_old_setting_names
        for scope in Scopes().add(root).children:
            shapes = [tensor.shape for tensor in store.peek(scope)]
            if shapes and not scope.spec.namesake and not scope.is_model:
                found = sizes.fit(scope.class_name, scope.spec.config, shapes, is_keras1)
                if found.contradiction:
                    raise misfit(f"{scope}: {found.contradiction}")
                self.learned |= {key: size for key, size in found.solution.items() if key not in self.solved}

    def _count_outputs(self, session: Session, root: LayerSpec) -> None:
        """A call is taken to give one tensor, until it is seen to give several."""
        calls = session.calls
        keys: list[tuple[object, int]] = [(call.layer, call.key) for call in session.entries.single_calls]
        keys += [
            (scope.spec.made, getattr(scope.spec.made, "key", 0))
            for scope in calls.structures
            if scope.is_top
        ]
        for layer, key in keys:
            structure = calls.structures.get(scope) if (scope := calls.scopes.made.get(layer)) else None
            if key not in self.solved and (len(leaves(structure, Tensor)) > 1 or isinstance(structure, dict)):
                self.learned[key] = numbered(structure)


def _object_of(candidate: Candidate, graph: ObjectGraph) -> Trackable:
    """A subclassed model that holds one Sequential looks like a `tf.train.Checkpoint` of that."""
    if candidate.part in graph.whole.children:
        return graph.whole.children[candidate.part]
    return graph.root if candidate.model.has_graph or "save_counter" in graph.whole.children else graph.whole


def _training(candidate: Candidate) -> JsonObject | None:
    loss = candidate.model.settings.get("loss")
    return {"loss": loss} if isinstance(loss, str) else None
