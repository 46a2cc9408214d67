"""Replays the given scripts from top to bottom, and lists the models that they make."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from kerasimport import dialects
from kerasimport.errors import UsageError
from kerasimport.interpreter.source.blocks import Place
from kerasimport.interpreter.source.files import Script
from kerasimport.interpreter.source.frame import BlockFrame
from kerasimport.interpreter.source.modules import Modules, Programs, guarded
from kerasimport.interpreter.source.objects import Class, Descriptor, Instance, Module, SourceFunction
from kerasimport.interpreter.source.options import TUNER_VALUES
from kerasimport.interpreter.source.parsing import parse
from kerasimport.interpreter.source.translation import SyntaxTranslator
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import Budget
from kerasimport.ir.types import FLOAT32
from kerasimport.scripts.calling import once
from kerasimport.scripts.objects import MODEL, SEQUENTIAL, KerasObject, Moment, Record
from kerasimport.scripts.replay import BUILDERS, FILING, KerasReplay
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves

_DEEPEST_CALLS = 96
_SUFFIX = re.compile(r"(\.(weights|h5|hdf5|keras|ckpt|index|data-\d+-of-\d+))+$")


@dataclass(frozen=True)
class Habits:
    """What a replay takes for granted of the way in which the script was run."""

    trusts_arguments: bool = True  # That argparse's defaults held.
    data_format: str = "channels_last"  # In `keras.json`.


@dataclass(frozen=True)
class Candidate:
    model: KerasObject
    mark: int  # The moment at which it is taken.
    number: int  # Which of its moments that is, the same in every replay.
    label: str  # What `build` would be to choose it.
    is_named: bool = False  # Whether the script saves it to a file of this name, or loads it from one.
    part: str = ""

    @property
    def choice(self) -> str:
        return f'--build "{self.label}"  ({self.model.place})'

    @property
    def is_made_up(self) -> bool:
        """Whether it comes of a call with unknown arguments."""
        return "..." in self.label


class Survey:
    def __init__(
        self,
        programs: Programs,
        writer: Writer,
        defines: Mapping[str, object],
        habits: Habits,
        solved: Mapping[int, object],
        stored_names: frozenset[str] = frozenset(),
    ) -> None:
        limits, self.habits, self.solved = programs.files.limits, habits, solved
        self.warnings: list[str] = []
        context = dialects.Context(writer, FLOAT32, False, self.warnings.append, limits)
        self.record = Record(writer, {"data_format": habits.data_format}, stored_names)
        self.machine = KerasReplay(context, Modules(programs), defines, solved, self.record)
        self.machine.trusts_arguments = habits.trusts_arguments
        self.machine.python.budget = Budget(int(limits.code_steps), _DEEPEST_CALLS)
        self._origins: dict[KerasObject, str] = {}  # The call that was made up to get each.
        self.has_explored = False
        with once(self.machine):
            scripts = _worth_running(programs.files.scripts)
            self.mains = [self.machine.modules.run_main(self.machine, script) for script in scripts]
        self.end = self.machine.python.heap.mark()

    # Models that no top level makes

    def explore(self) -> None:
        """Call with unknown arguments each function that may build a model, and that was not called."""
        if self.has_explored:
            return
        self.has_explored, machine = True, self.machine
        functions = list({function.place: function for function in machine.functions}.values())
        classes = list({cls.place: cls for cls in machine.classes}.values())
        building = _building(functions, classes)
        makers: list[SourceFunction | Class] = [
            f for f in functions if not f.owner and f.program.name in building
        ]
        makers += [cls for cls in classes if cls.name in building]
        # Those that no other uses come first, since they tell the others' arguments.
        uses = Counter(name for function in functions for name in function.mentions)
        for maker in sorted(
            makers, key=lambda each: uses[_name_of(each)] > (_name_of(each) in _mentions(each))
        ):
            if isinstance(maker, Class):
                self._explore_class(maker, building)
            elif not self._was_called(maker):
                self._try(maker.program.name, maker, partial(self._call, maker, maker))
        self._explore_holders()
        self.end = machine.python.heap.mark()

    def _was_called(self, function: SourceFunction) -> bool:
        return any(each.place == function.place for each in self.machine.called)

    def _explore_class(self, cls: Class, building: set[str]) -> None:
        init = cls.find("__init__")
        if any(each.make for each in cls.classes) and not _is_model_class(cls):
            return
        made = [
            each for each in self.machine.instances if cls.place in (base.place for base in each.cls.classes)
        ]
        instance = made[-1] if made else self._try(cls.name, init, partial(self._call, cls, init))
        for name, member in cls.names.items():
            function = member.function if isinstance(member, Descriptor) else member
            if (
                not isinstance(function, SourceFunction)
                or name in ("call", "__init__")
                or self._was_called(function)
            ):
                continue
            if not building.isdisjoint(function.mentions):
                owner = cls if isinstance(member, Descriptor) and member.kind != "property" else instance
                label = cls.name + (_signature(init) if owner is instance else "")
                self._try(f"{label}.{name}", function, partial(self._call_member, owner, name, function))

    def _explore_holders(self) -> None:
        """An object that holds models may have a method that tells which of them goes to which file."""
        for instance in {each.cls.place: each for each in self.machine.instances}.values():
            members = {name: m for cls in reversed(instance.cls.classes) for name, m in cls.names.items()}
            for name, method in members.items() if leaves(list(instance.names.values()), KerasObject) else ():
                if (
                    isinstance(method, SourceFunction)
                    and method.mentions & FILING
                    and not self._was_called(method)
                ):
                    self._try(name, method, partial(self._call_member, instance, name, method))

    def _has_escaped(self, function: object) -> bool:
        """Then its defaults may not have held."""
        return isinstance(function, SourceFunction) and function.place in self.machine.escaped

    def _call_member(self, owner: object, name: str, function: object) -> object:
        return self._call(self.machine.attribute(owner, name), function)

    def _call(self, callee: object, function: object) -> object:
        machine, arguments = self.machine, {}
        for name in _required(function, self._has_escaped(function)):
            if name == "hp":
                arguments[name] = machine.call(machine.library_member(TUNER_VALUES))
            else:
                assert isinstance(function, SourceFunction)
                caller = "only code that is not at hand" if self._has_escaped(function) else "nothing"
                reason = f"{caller} calls {function.program.name}, so its argument is not known"
                arguments[name] = Unknown(hash((function.place, name)), function.place, reason, text=name)
        return machine.call(callee, **arguments)

    def _try(self, name: str, function: object, call: Callable[[], object]) -> object:
        before = len(self.record.made)
        if isinstance(function, SourceFunction):
            result = self._result_or_stop(call, function.home.module, function.place)
        else:
            result = self._result_or_stop(call, self.mains[0], self.machine.python.place)
        label = name + _signature(function, self._has_escaped(function))
        for model in self.record.made[before:]:
            if (way := _way_to(model, result)) is not None:
                self._origins[model] = label + way
        return result

    def _result_or_stop(self, call: Callable[[], object], caller: Module, place: Place) -> object:
        machine, results = self.machine, []
        machine.callers.append(caller)
        with once(machine):
            stop = guarded(machine, lambda: results.append(call()), place)
        machine.callers.pop()
        return results[0] if results else stop

    # Candidates

    def candidates(self, file: str) -> list[Candidate]:
        models = [layer for layer in self.record.made if layer.kind in (MODEL, SEQUENTIAL)]
        names = {model: self._name(model) for model in models}
        counts, seen, found = Counter(names.values()), Counter[str](), []
        for model in models:
            seen[names[model]] += 1
            is_plain = counts[names[model]] == 1 and (
                model in self._origins or self._is_bound(model, names[model])
            )
            label = names[model] if is_plain else f"{names[model]}@{seen[names[model]]}"
            found += self.at_moments(model, file, label)
        return found

    def _name(self, model: KerasObject) -> str:
        names = self.record.bindings.get(model) or ["model"]
        bound = [name for name in names if self._is_bound(model, name)]
        return bound[0] if bound else self._origins.get(model) or names[-1]

    def _is_bound(self, model: KerasObject, name: str) -> bool:
        values = {id(module.names[name]) for module in self.mains if name in module.names}
        return values == {id(model)}

    def expression_for(self, candidate: Candidate) -> str:
        """What gives the model at the top level, at its moment."""
        with self.machine.python.heap.back_at(candidate.mark):
            names = [pair for module in self.mains for pair in module.names.items()]
            ways = [
                name + way for name, value in names if (way := _way_to(candidate.model, value)) is not None
            ]
        is_call = "(" in candidate.label
        return min(ways, key=len) if ways and not is_call else candidate.label.partition("@")[0]

    def at_moments(self, model: KerasObject, file: str, label: str) -> list[Candidate]:
        """As it was when it met the file, or else as it was last with each number of layers."""
        moments = [moment for moment in self.record.moments if moment.model is model]
        found = [
            Candidate(model, m.mark, n, label, _names_file(m, file), m.part) for n, m in enumerate(moments)
        ]
        if named := [each for each in found if each.is_named]:
            found = named
        elif not found or model.kind == SEQUENTIAL:
            found.insert(0, Candidate(model, self.end, -1, label))
        heap, states = self.machine.python.heap, {}
        for each in found if len(found) > 1 else ():
            states[id(heap.value_at(each.mark, vars(model), "outputs")), each.part] = each
        return list(states.values()) or found

    def built(self, expression: str, file: str) -> list[Candidate]:
        """The model that `build` names: one of the listed labels, or any expression."""
        is_label = re.fullmatch(r".+@\d+|.*\.\.\..*", expression.strip())
        for explores in (False, True) if is_label else ():
            if explores:
                self.explore()
            if found := [each for each in self.candidates(file) if each.label == expression.strip()]:
                return found
        match parse(expression, is_cell=True).parts:
            case [ast.Expr(node)] if not is_label:
                result = self._evaluated(node)
            case _:
                raise UsageError(
                    f"build must be a Python expression or a listed choice, not {expression!r:.100}."
                )
        inner = leaves(list(result.names.values()) if type(result) is Instance else result, KerasObject)
        models = [result] if isinstance(result, KerasObject) else list(dict.fromkeys(inner))
        if not models:
            why = (
                self.machine.python.misuse(result)
                if isinstance(result, Unknown)
                else f"it gives {result!r:.60}"
            )
            raise UsageError(f"{expression!r:.100} gives no model: {why}")
        return [each for model in models for each in self.at_moments(model, file, expression)]

    def _evaluated(self, node: ast.expr) -> object:
        """In the first script that has each name, as if the expression stood at its end."""
        machine, names = self.machine, dict[str, object]()
        for module in reversed([*self.mains, *machine.modules.all]):
            names |= {
                name: value
                for name, value in module.names.items()
                if not (isinstance(value, Unknown) and name in names)
            }
        modules = {module.path.name: module for module in machine.modules.all}
        stars = [star for module in self.mains for star in module.stars]
        scope = Module(
            modules | names,
            path=self.mains[0].path,
            stars=[machine.library_member("keras.layers"), machine.library_member("keras"), *stars],
        )
        block = SyntaxTranslator("--build", 0, machine.modules.programs.defined).expression(node)
        result = self._result_or_stop(
            lambda: BlockFrame(machine, scope).result(block), scope, Place("--build")
        )
        self.end = machine.python.heap.mark()
        return result


def _worth_running(scripts: tuple[Script, ...]) -> list[Script]:
    """Those that are given by name or use Keras, and those that may import one that does."""
    texts = {script: "\n".join(text for _, text in script.cells) for script in scripts}
    using = [script for script in scripts if re.search(r"keras|tensorflow", texts[script])]
    stems = [each.path.parent.name if each.path.stem == "__init__" else each.path.stem for each in using]
    importing = re.compile(rf"(import|from) [^\n]*\b({'|'.join(map(re.escape, stems)) or '(?!)'})\b")
    return [s for s in scripts if s.is_named or s in using or importing.search(texts[s])] or [scripts[0]]


def _way_to(model: KerasObject, holder: object) -> str | None:
    """What must follow an expression for `holder` to give the model."""
    if holder is model:
        return ""
    if isinstance(holder, list | tuple):
        return next((f"[{place}]" for place, each in enumerate(holder) if each is model), None)
    members = holder.names if isinstance(holder, Instance) else {}
    return next((f".{name}" for name, each in members.items() if each is model), None)


def _name_of(maker: SourceFunction | Class) -> str:
    return maker.name if isinstance(maker, Class) else maker.program.name


def _mentions(maker: SourceFunction | Class) -> set[str]:
    members = (
        [maker]
        if isinstance(maker, SourceFunction)
        else [m for cls in maker.classes for m in cls.names.values()]
    )
    functions = [each.function if isinstance(each, Descriptor) else each for each in members]
    return {name for each in functions if isinstance(each, SourceFunction) for name in each.mentions}


def _is_model_class(cls: Class) -> bool:
    return any(each.name in BUILDERS and not each.place for each in cls.classes)


def _building(functions: list[SourceFunction], classes: list[Class]) -> set[str]:
    """The names of all that may make a model, by the names that they mention."""
    makers: list[SourceFunction | Class] = [*classes, *(f for f in functions if f.program.name[:2] != "__")]
    mentions = [(_name_of(maker), _mentions(maker)) for maker in makers]
    names = set(BUILDERS) | {cls.name for cls in classes if _is_model_class(cls)}
    while more := {
        name for name, mentioned in mentions if name not in names and not names.isdisjoint(mentioned)
    }:
        names |= more
    return names


def _required(function: object, with_optional: bool = False) -> list[str]:
    if not isinstance(function, SourceFunction):
        return []
    program = function.program
    is_static = function.owner and any(
        isinstance(m, Descriptor) and m.function is function and m.kind == "staticmethod"
        for m in function.owner.names.values()
    )
    first = int(bool(function.owner) and not is_static)
    if with_optional:
        return list(program.parameters[first:])
    keywords = [
        name for name in program.parameters[program.positional :] if name not in function.keyword_defaults
    ]
    return [*program.parameters[first : program.positional - len(function.defaults)], *keywords]


def _signature(function: object, with_optional: bool = False) -> str:
    return "(...)" if _required(function, with_optional) else "()"


def _names_file(moment: Moment, file: str) -> bool:
    """A pattern counts if more than its suffix is known."""
    pattern, name = (_SUFFIX.sub("", re.split(r"[/\\]", each)[-1].lower()) for each in (moment.file, file))
    pattern = re.sub(r"\{[^{}]*\}", "*", pattern)
    return bool(re.search(r"[^\W_]", pattern)) and fnmatchcase(name, pattern.replace("[", "[[]"))
