"""Groups steps and members into classes: one for each model, and for each layer that no one module can be."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, count, groupby

from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.torch.constructors import general, outline
from kerasimport.export.torch.lines import INDENT, WIDTH, tidy, wrapped
from kerasimport.export.torch.methods import RETURN, Naming, method_body
from kerasimport.export.torch.names import MODULE_ATTRIBUTES, class_name, distinct, identifier
from kerasimport.export.torch.spelling import call, dtype_text, listed, unless
from kerasimport.export.torch.steps import MEMBER, CallOfLayer, CodeLine, Member, Place, count_reads, walk
from kerasimport.export.weights import stored_weights
from kerasimport.ir import Tensor

_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")


class Classes:
    """A part of a class is a member or the class of an inner layer, and goes by its mark."""

    def __init__(
        self,
        steps: Sequence[CodeLine],
        members: Mapping[str, Member],
        hints: dict[str, str],
        layers: LayerTree,
        reserved: Set[str],
    ) -> None:
        self._members, self._hints, self._layers, self._reserved = members, hints, layers, reserved
        self._reads = count_reads(steps)
        # The marks of each layer's members and the paths of its inner layers, in the order of their use.
        self._contents: dict[str, dict[str | CallOfLayer, None]] = defaultdict(dict)
        self._loops = {step.place[-1].path for step in walk(steps) if step.body and step.place}
        for step in walk(steps):
            for outer, inner in zip(["", *(each.path for each in step.place)], step.place, strict=False):
                self._contents[outer].setdefault(CallOfLayer(inner.path, 0))
            for mark in MEMBER.findall(step.right):
                self._contents[members[mark].layer].setdefault(mark)
        self._marks: dict[str, str] = {}  # Of the layers that are classes.
        self._attributes: dict[str, dict[str, str]] = {}  # For each of those, each part's name.
        self._methods: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._instances: dict[str, str] = {}  # The call that makes each.
        self._parts("")
        self._paths = {mark: path for path, mark in self._marks.items()}

    def _parts(self, path: str) -> list[tuple[str, str]]:
        """The marks and names that a layer adds to the class around it."""
        parts: list[tuple[str, str]] = []
        for each in self._contents[path]:
            parts += [(each, self._members[each].role)] if isinstance(each, str) else self._parts(each.path)
        name = self._layers.name(path)
        own = [self._members[mark] for mark, _ in parts if mark in self._members]
        main = [mark for mark, _ in parts if mark not in self._members or self._members[mark].weights]
        has_weight = any(member.kind == "weight" for member in own)
        if self._layers.is_model(path) or path in self._loops or has_weight or len(main) > 1:
            names = distinct([name for _, name in parts], _Attributes())
            self._attributes[path] = {mark: name for (mark, _), name in zip(parts, names, strict=True)}
            self._marks[path] = f"§m{len(self._members) + len(self._marks)}"
            return [(self._marks[path], name)]
        main = main or [mark for mark, _ in parts if self._members[mark].kind == "module"]
        return [(mark, name if [mark] == main else f"{name}_{role}") for mark, role in parts]

    # Methods

    def body(
        self, path: str, steps: Sequence[CodeLine], parameters: Mapping[str, str], hints: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """The parameters' names and the lines of a method of this layer's class."""
        depth = len(self._layers.chain(path))

        def label(place: Place) -> str:
            return identifier(self._layers.name(place[depth].path)) if len(place) > depth else ""

        def is_layer(place: Place) -> bool:
            return len(place) > depth or not self._layers.is_model(path)

        members = {mark: f"self.{name}" for mark, name in self._attributes[path].items()}
        naming = Naming(members, hints, label, is_layer, self._reserved)
        return method_body(self._with_calls(steps, depth), parameters, naming)

    def _with_calls(self, steps: Sequence[CodeLine], depth: int) -> list[CodeLine]:
        """With a call in place of each run of steps that belongs to an inner class."""

        def inner_class(step: CodeLine) -> Place:
            ends = (n + 1 for n, each in enumerate(step.place) if n >= depth and each.path in self._marks)
            return step.place[: next(ends, 0)]

        result = []
        for place, run in groupby(steps, inner_class):
            if place:
                result.append(self._call(place, list(run)))
            else:
                result += [replace(step, body=tuple(self._with_calls(step.body, depth))) for step in run]
        return result

    def _call(self, place: Place, steps: list[CodeLine]) -> CodeLine:
        path, reads = place[-1].path, count_reads(steps)
        sets = dict.fromkeys(variable for step in walk(steps) for variable in step.sets)
        inputs = sorted((v for v in reads if v not in sets), key=lambda v: self._hints[v] == "mask")
        outputs = listed(variable for variable in sets if self._reads[variable] > reads[variable])
        # What the caller calls a value must not tell two calls apart.
        hints = ChainMap({v: "" for v in inputs if self._hints[v] != "mask"}, self._hints)
        names, lines = self.body(
            path, [*steps, CodeLine(place, "", outputs, RETURN)], dict.fromkeys(inputs, ""), hints
        )
        methods = self._methods[path]
        name = methods.setdefault(
            (listed(["self", *names]), *lines), f".forward_{len(methods) + 1}" * bool(methods)
        )
        return CodeLine(place, outputs, call(self._marks[path] + name, *inputs))

    # Classes

    def texts(self, forward: Sequence[str]) -> list[str]:
        """Each class after those that it uses. The last is `Model`, with these lines as its method."""
        texts, signatures = [], dict[str, list[str]]()
        for _, paths in groupby(
            sorted(self._marks.keys() - {""}, key=self._rank), lambda path: self._rank(path)[0]
        ):
            kinds: dict[object, dict[str, list[str]]] = defaultdict(dict)
            for path in paths:
                statements = self._init(path)
                kinds[self._layers.kind(path), outline(statements), *self._methods[path].items()][path] = (
                    statements
                )
            for alike in kinds.values():
                path, constructor = next(iter(alike)), general(list(alike.values()), signatures)
                name = _free_name(class_name(self._layers.kind(path)), {*self._reserved, *signatures})
                signatures[name] = constructor.parameters
                self._instances |= {
                    path: call(name, *own) for path, own in zip(alike, constructor.arguments, strict=True)
                }
                methods = [
                    [*wrapped(f"def {method[1:] or 'forward'}({parameters}):", INDENT), *body]
                    for (parameters, *body), method in self._methods[path].items()
                ]
                texts.append(_class_text(name, constructor.parameters, constructor.statements, methods))
        return [*texts, _class_text("Model", [], self._init("") + self._ties(), [forward])]

    def _rank(self, path: str) -> tuple[int, int]:
        """How deeply classes nest in this one, and how early it is used."""
        inner = [self._rank(self._paths[mark])[0] for mark in self._attributes[path] if mark in self._paths]
        return max(inner, default=0) + 1, int(self._marks[path][2:])

    def _init(self, path: str) -> list[str]:
        flags = [flag for _, member in self._below(path) for flag in self._trainable(member).values()]
        is_frozen = len(flags) > 2 and not any(flags)
        statements = [
            tidy(statement)
            for mark, name in self._attributes[path].items()
            for statement in self._statements(mark, name, is_frozen)
        ]
        return statements + ["self.requires_grad_(False)"] * is_frozen

    def _statements(self, mark: str, name: str, is_frozen: bool) -> Iterator[str]:
        if (member := self._members.get(mark)) is None:
            yield f"self.{name} = {self._instances[self._paths[mark]]}"
            return
        flags = {} if is_frozen else self._trainable(member)
        if member.kind == "module":
            statement, freeze = f"self.{name} = {member.constructor}", ".requires_grad_(False)"
            frozen = [f".{key}" for key, flag in flags.items() if not flag]
            frozen = [""] if frozen and not any(flags.values()) else frozen
            if frozen == [""] and len(INDENT * 2 + tidy(statement) + freeze) <= WIDTH:
                statement, frozen = statement + freeze, []
            yield from [statement, *(f"self.{name}{key}{freeze}" for key in frozen)]
            return
        x = member.tensors[""]
        zeros = call("torch.zeros", *x.shape or ["()"], dtype=unless(dtype_text(x.dtype), "torch.float32"))
        if self._trainable(member):
            requires_grad = unless(flags.get("", True), True)
            yield f"self.{name} = {call('nn.Parameter', zeros, requires_grad=requires_grad)}"
        else:
            yield f'self.register_buffer("{name}", {zeros})'

    def _trainable(self, member: Member) -> dict[str, bool]:
        """For each of its tensors that is a parameter."""
        if member.kind != "module":
            is_buffer = not member.weights or member.tensors[""].dtype.kind != "f"
            if is_buffer or any(map(self._layers.is_statistic, member.weights)):
                return {}
        return {
            name: any(self._layers.variables[path].trainable for path in stored_weights(x))
            for name, x in member.tensors.items()
            if name not in _BUFFERS
        }

    def _below(self, path: str, prefix: str = "") -> Iterator[tuple[str, Member]]:
        """Each member at any depth, by its dotted name."""
        for mark, name in self._attributes[path].items():
            if mark in self._members:
                yield prefix + name, self._members[mark]
            else:
                yield from self._below(self._paths[mark], f"{prefix}{name}.")

    def _originals(self) -> Iterator[tuple[str, str, Member]]:
        """Each member's name, and that of the first one with the same weights."""
        first: dict[object, str] = {}
        for name, member in self._below(""):
            yield name, first.setdefault(member.recipe, name) if member.weights else name, member

    def _ties(self) -> list[str]:
        return [f"self.{name} = self.{first}" for name, first, _ in self._originals() if name != first]

    def tensors(self) -> dict[str, Tensor]:
        """By their keys in the state dict. A shared one stands once."""
        return {
            f"{name}.{key}" if key else name: x
            for name, first, member in self._originals()
            for key, x in member.tensors.items()
            if name == first
        }


def _free_name(kind: str, taken: Set[str]) -> str:
    numbered = (f"{kind}{'_' * kind[-1].isdigit()}{number}" for number in count(2))
    return next(name for name in chain([kind], numbered) if name not in taken)


def _class_text(
    name: str, parameters: list[str], statements: list[str], methods: Sequence[Sequence[str]]
) -> str:
    lines = [line for text in ("super().__init__()", *statements) for line in wrapped(tidy(text), INDENT * 2)]
    init = [*wrapped(f"def __init__({listed(['self', *parameters])}):", INDENT), *lines]
    return f"class {name}(nn.Module):\n" + "\n\n".join(map("\n".join, [*[init] * bool(statements), *methods]))


class _Attributes:
    """The names that a class has without any part."""

    def __contains__(self, name: object) -> bool:
        return name in MODULE_ATTRIBUTES or str(name).removeprefix("forward_").isdigit()
