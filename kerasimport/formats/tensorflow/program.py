"""What a SavedModel holds beside Keras's config: functions, and the objects that they capture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from kerasimport.formats.blobs import Folder
from kerasimport.formats.damage import DamageError
from kerasimport.formats.tensorflow.checkpoint import Checkpoint
from kerasimport.formats.tensorflow.functions import TracedFunction
from kerasimport.formats.tensorflow.protobuf import numbered
from kerasimport.formats.tensorflow.schema import FunctionDef, MetaGraphDef, NodeDef, SavedObject
from kerasimport.formats.tensorflow.values import read_constant, read_structure
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.weights import ObjectGraph, Trackable
from kerasimport.limits import Limits
from kerasimport.support.frozen import frozen


@dataclass(frozen=True)
class Trace:
    """A function as it was traced for one call. It takes the tensors of `arguments`, then the `captures`."""

    function: str
    arguments: dict[str, object]  # By parameter, in the order of their tensors.
    parameters: list[str]  # Those that can be given by position.
    defaults: dict[str, object]
    results: object
    captures: list[int]


@dataclass(frozen=True)
class SavedVariableInfo:
    name: str
    trainable: bool
    tensor: StoredTensor


class SavedProgram:
    """Objects go by their numbers, which the checkpoint shares. The graph is parsed when first needed."""

    def __init__(
        self,
        folder: Folder,
        graph: Callable[[], MetaGraphDef],
        checkpoint: Checkpoint,
        objects: list[Trackable],
        metadata: Callable[[int], Mapping[str, object]],
        limits: Limits,
    ) -> None:
        self.label, self.function, self.variable = folder.label, cache(self._function), cache(self._variable)
        self._folder, self._graph, self._checkpoint = folder, graph, checkpoint
        self._objects, self.metadata, self._limits = objects, metadata, limits

    def children(self, number: int) -> dict[str, int]:
        return {edge.local_name: edge.node_id for edge in self._object(number).children}

    def is_keras(self, number: int) -> bool:
        return self._object(number).user_object.identifier.startswith("_tf_keras")

    def described(self, number: int) -> tuple[str, str] | None:
        """A layer's name and class, from Keras's metadata."""
        found = self.metadata(number)
        name, kind = found.get("name"), found.get("class_name")
        return (name, kind) if isinstance(name, str) and isinstance(kind, str) else None

    def layer_classes(self) -> dict[str, str]:
        numbers = [
            number for number in range(len(self._graph().object_graph_def.nodes)) if self.is_keras(number)
        ]
        return dict(filter(None, map(self.described, numbers)))

    def layers_by_name(self) -> dict[str, Mapping[str, object]]:
        """Keras's metadata, but for a name that layers of different settings have.

        An attention's own dropout often has another's name, and so goes by "attention/dropout".
        """
        numbers = list(filter(self.is_keras, range(len(self._graph().object_graph_def.nodes))))
        owners = {self.children(number).get("_dropout_layer"): number for number in numbers}
        found: dict[str, Mapping[str, object]] = {}
        for number in numbers:
            own, chain = self.metadata(number), [owners[number], number] if number in owners else [number]
            name = "/".join(str(self.metadata(each).get("name")) for each in chain)
            if found.setdefault(name, own).get("config") != own.get("config"):
                found[name] = {}
        return found

    def traces(self, number: int | None) -> list[Trace]:
        """Those of a function. Any other object has none."""
        if number is None:
            return []
        saved = self._object(number)
        if saved.HasField("bare_concrete_function"):
            return [self._trace(saved.bare_concrete_function.concrete_function_name, [], [])]
        spec = saved.function.function_spec
        match read_structure(spec.fullargspec):
            case [list(names), _, _, defaults, *_]:
                names, given = list(map(str, names))[spec.is_method :], defaults or []
            case _:
                names, given = [], []
        given = given if isinstance(given, list) else []
        return [self._trace(name, names, given) for name in saved.function.concrete_functions]

    def keywords(self, number: int) -> list[str]:
        """What a signature calls its tensors."""
        return list(self._object(number).bare_concrete_function.argument_keywords)

    def constant(self, number: int) -> NDArray[np.generic] | None:
        if not (saved := self._object(number)).HasField("constant"):
            return None
        if (node := self._constants.get(saved.constant.operation)) is None:
            raise DamageError("a captured constant is missing")
        return read_constant(node.attr["value"].tensor, self._limits)

    def asset(self, number: int) -> Callable[[], bytes] | None:
        """Reads a file that lies in the folder `assets`."""
        if not (saved := self._object(number)).HasField("asset"):
            return None
        name = numbered(self._graph().asset_file_def, saved.asset.asset_file_def_index).filename
        self._folder.find(name)  # The name must be harmless by itself, not only behind the prefix.
        return lambda: self._folder.require(f"assets/{name}", "vocabulary").read_config()

    def stored_table(self, number: int) -> list[StoredTensor]:
        """The keys and values of a mutable table, which lie in the checkpoint."""
        keys = self._objects[number].keys if 0 <= number < len(self._objects) else {}
        if not keys:
            return []
        stem = next(iter(keys.values())).removesuffix("-keys").removesuffix("-values")
        return [self._checkpoint.tensor(f"{stem}-{part}", f"a table's {part}") for part in ("keys", "values")]

    def _variable(self, number: int) -> SavedVariableInfo | None:
        if not (saved := self._object(number)).HasField("variable"):
            return None
        stored = numbered(self._objects, number)
        key, name = stored.keys.get("VARIABLE_VALUE", ""), saved.variable.name or "variable"
        tensor = stored.variable or self._checkpoint.tensor(key, f"{number}/{name}")
        return SavedVariableInfo(name, saved.variable.trainable, tensor)

    def _function(self, name: str) -> TracedFunction:
        if name not in self._library:
            raise DamageError(f"the function {name!r:.100} is missing")
        return TracedFunction(self._library[name], self._limits)

    def _trace(self, name: str, parameters: list[str], defaults: list[object]) -> Trace:
        concrete = self._graph().object_graph_def.concrete_functions
        match read_structure(concrete[name].canonicalized_input_signature) if name in concrete else None:
            case [list(args), dict(kwargs)]:
                names = parameters + [f"*{place}" for place in range(len(parameters), len(args))]
                arguments = dict(zip(names, args, strict=False)) | kwargs
            case _:
                raise DamageError(f"the signature of the function {name!r:.100} is missing")
        usual = dict(zip(parameters[::-1], defaults[::-1], strict=False))
        results = read_structure(concrete[name].output_signature)
        return Trace(name, arguments, parameters, usual, results, list(concrete[name].bound_inputs))

    def _object(self, number: int) -> SavedObject:
        return numbered(self._graph().object_graph_def.nodes, number)

    @cached_property
    def _library(self) -> dict[str, FunctionDef]:
        return {function.signature.name: function for function in self._graph().graph_def.library.function}

    @cached_property
    def _constants(self) -> dict[str, NodeDef]:
        return {node.name: node for node in self._graph().graph_def.node if node.op == "Const"}


@frozen
class TracedObjects(ObjectGraph):
    """A SavedModel's weights, with the traces that read them."""

    program: SavedProgram
