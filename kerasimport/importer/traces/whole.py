"""Reads a whole model from one trace. Its name scopes become its layers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError
from kerasimport.formats.tensorflow.functions import GraphNode, node_of
from kerasimport.formats.tensorflow.program import SavedProgram
from kerasimport.formats.tensorflow.values import TensorSpec
from kerasimport.importer.calls import Calls
from kerasimport.importer.converter import Converter
from kerasimport.importer.layer import Layer
from kerasimport.importer.traces.captures import Captures
from kerasimport.importer.traces.crossings import Crossings
from kerasimport.importer.traces.entries import ModelFunction
from kerasimport.importer.traces.layers import TRACE, describe
from kerasimport.importer.traces.matching import structured, tensor_specs
from kerasimport.importer.traces.tracer import Tracer, result_place
from kerasimport.importer.traces.values import Value
from kerasimport.ir import Tensor, in_layer
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Identity
from kerasimport.spec.layers import CallSpec, GraphSpec, LayerSpec, Ref
from kerasimport.support.structures import leaves

_NAMELESS = "Traced"  # The class of a layer of which the file holds no more than its name scope.
_DEEPEST, _MOST_FOLLOWED = 32, 200
_CONTAINER = re.compile(r"(sequential|functional|model)(_\d+)*")


def whole_model(program: SavedProgram, function: ModelFunction) -> LayerSpec:
    """A functional model whose one layer is the trace."""
    name, class_name = program.described(0) or ("model", "SavedModel")
    specs, from_keras = (
        tensor_specs(function.trace),
        program.is_keras(0) or "_all_variables" in program.children(0),
    )
    inputs = [
        _input(key, specs[place], shares_batch=from_keras or not number)
        for number, (key, place) in enumerate(function.inputs.items())
    ]
    refs, name = [Ref(key) for key in function.inputs], unique_name(name, function.inputs)
    if not function.outputs:
        raise UnsupportedError(f"The function of {program.label} gives no tensor.")
    holder = LayerSpec(name, class_name, {}, (CallSpec([refs]),))
    outputs = [Ref(name, 0, place, name=key) for key, place in function.outputs.items()]
    return LayerSpec(name, class_name, {}, graph=GraphSpec((*inputs, holder), refs, outputs))


def _input(name: str, spec: TensorSpec, shares_batch: bool) -> LayerSpec:
    keeps = not shares_batch or (spec.shape is not None and spec.shape[:1] != (None,))
    shape = None if spec.shape is None else list(spec.shape)
    config = {"batch_input_shape": shape, "dtype": spec.dtype, "ragged": False, "keeps_first_axis": keeps}
    return LayerSpec(name, "InputLayer", config)


class WholeTrace:
    def __init__(self, program: SavedProgram, function: ModelFunction, calls: Calls, _inputs: object) -> None:
        self._program, self._function, self._calls = program, function, calls

    def converter(self, scope: Scope) -> Converter | None:
        return Converter(
            lambda layer, inputs: self._convert(layer, scope, inputs),
            (),
            "drop",
            autocast=False,
            meaning=TRACE,
        )

    def with_mask(self, layer: Layer, scope: Scope, args: list[object], inputs: list[Tensor]) -> list[object]:
        return args

    def note(self, scope: Scope, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        pass

    def _convert(self, layer: Layer, scope: Scope, inputs: object) -> list[Tensor]:
        program, function = self._program, self._function
        scope.is_traced = scope.root.is_traced = True
        tracer = Tracer(program.function, program.layers_by_name(), layer.backend.context)
        captures = Captures(program, tracer, self._calls.variables, scope)
        tracer.watchers[function.body] = _NameScopes(program, function, self._calls, captures)
        given = dict(zip(function.inputs.values(), leaves(inputs, Tensor), strict=True))
        operands = [*(given[place] for place in sorted(given)), *captures.of(function.trace)]
        outputs = tracer.tensors(tracer.call(function.trace.function, operands))
        captures.settle(outputs)
        scope.root.children.sort(
            key=lambda each: each is scope
        )  # It is listed last, since it gives the outputs.
        captures.declare_all(0)
        layer.show(**describe(program, 0))
        return leaves(structured(function.trace, outputs), Tensor)


class _NameScopes:
    """Lists each name scope that is a layer's, with the tensors that leave it as its outputs."""

    def __init__(
        self, program: SavedProgram, function: ModelFunction, calls: Calls, captures: Captures
    ) -> None:
        self._body, self._calls, self._captures = function.body, calls, captures
        self._crossings = Crossings(function.body, len(function.inputs))
        self._classes, self._holder = program.layer_classes(), captures.owner
        self._inputs = dict(zip(function.body.arguments, function.inputs, strict=False))
        self._chains: dict[str, list[str]] = {}
        self._scopes: dict[str, Scope] = {}

    @contextmanager
    def entering(self, node: GraphNode) -> Iterator[None]:
        chain = self._chain(node.scope)
        self._captures.owner = self._scope(chain) if chain else self._holder
        try:
            with in_layer(self._captures.owner.path):
                yield
        finally:
            self._captures.owner = self._holder

    def made(self, node: GraphNode, results: list[Value]) -> list[Value]:
        results = list(results)
        for name in reversed(self._chain(node.scope)):
            leaving = self._crossings.border(name).results
            for reference in sorted(x for x in self._body.read_of(node.name) if x in leaving):
                place = result_place(node.op, reference)
                if 0 <= place < len(results) and isinstance(y := results[place], Tensor):
                    results[place] = y = Identity()(y)
                    calls = self._calls.results[self._scopes[name]]
                    calls[:] = [[*leaves(calls, Tensor), y]]
        return results

    def _chain(self, scope: str) -> list[str]:
        """The name scopes of the layers around `scope`, the outermost first."""
        if scope not in self._chains:
            root, outer, _, name = self._crossings.root, *scope.rpartition("/")
            chain = self._chain(outer) if outer and scope.count("/") < _DEEPEST else []
            if self._classes:
                is_layer = name in self._classes
            else:  # An op's own scope has a node of the same name.
                is_open = outer == root or (outer in chain and _CONTAINER.fullmatch(outer.rpartition("/")[2]))
                is_layer = bool(is_open and name[:1].islower()) and scope not in self._body.nodes
            is_layer = is_layer and scope != root and bool(self._crossings.border(scope).results)
            self._chains[scope] = chain + [scope] * is_layer
        return self._chains[scope]

    def _scope(self, chain: list[str]) -> Scope:
        if chain[-1] not in self._scopes:
            parent = self._scope(chain[:-1]) if chain[1:] else self._holder.root
            border, name = self._crossings.border(chain[-1]), chain[-1].rpartition("/")[2]
            sources = [Ref(source) for x in border.numbers for source in self._sources(x, len(chain) - 1)]
            unique = unique_name(name, self._calls.scopes.parts[parent])
            spec = LayerSpec(unique, self._classes.get(name, _NAMELESS), {}, (CallSpec([sources]),))
            self._scopes[chain[-1]] = self._calls.scopes.add(spec, parent)
            self._scopes[chain[-1]].is_traced = True
            self._calls.diagnostics.meanings[self._scopes[chain[-1]]] = TRACE
        return self._scopes[chain[-1]]

    def _sources(self, reference: str, depth: int) -> list[str]:
        """The names of the layers and inputs that a tensor comes from, through ops that are in no layer."""
        found, pending = [], [reference]
        for x in pending:
            node = self._body.nodes.get(node_of(x)) if ":" in x else None
            if node is None:
                found += [self._inputs[x]] if x in self._inputs else []
            elif chain := self._chain(node.scope)[depth:]:
                found.append(chain[0].rpartition("/")[2])
            elif len(pending) < _MOST_FOLLOWED:
                pending += node.operands
        return found
