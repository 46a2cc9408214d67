"""Finds a lookup layer's vocabulary in a SavedModel: in the checkpoint, the graph's constants or an asset."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from kerasimport.formats.blobs import Folder
from kerasimport.formats.damage import DamageError, damage_in
from kerasimport.formats.tensorflow.checkpoint import Checkpoint, read_shape
from kerasimport.formats.tensorflow.protobuf import numbered
from kerasimport.formats.tensorflow.schema import DT_INT32, DT_INT64, DT_STRING, MetaGraphDef, NodeDef
from kerasimport.formats.vocabularies import Tokens, settings_of, special_tokens, token_of, whole_numbers
from kerasimport.formats.weights import Trackable
from kerasimport.spec.layers import LayerSpec

_Column: TypeAlias = Sequence[bytes | int]


class LookupTables:
    def __init__(
        self, checkpoint: Checkpoint, folder: Folder | None, graph: Callable[[], MetaGraphDef]
    ) -> None:
        self._checkpoint, self._folder, self._graph = checkpoint, folder, graph

    def tokens(self, layer: Trackable, spec: LayerSpec) -> Tokens | None:
        layer = layer.child("lookup_layer") or layer.child("index_lookup_layer") or layer
        table = layer.child("lookup_table") or layer.child("table")
        if table is None:
            return None
        with damage_in(self._folder.label if self._folder else self._checkpoint.label):
            special = special_tokens(spec)
            columns = self._stored(table) if table.keys else self._initial(table)
            if not columns or not columns[0]:
                return None
            if len(columns) == 1:  # A file's lines follow the special tokens.
                columns.append(range(len(special), len(special) + len(columns[0])))
            elif settings_of(spec).get("invert"):
                columns.reverse()
            if len(columns) > 2 or len(columns[0]) != len(columns[1]):
                raise DamageError("a vocabulary's tokens and indices do not fit each other")
            keys, indices = columns[0], whole_numbers(columns[1])
            tokens = whole_numbers(keys) if spec.class_name == "IntegerLookup" else list(map(_text, keys))
            by_index = dict(enumerate(special))
            by_index.update(zip(indices, tokens, strict=True))
            if by_index.keys() != set(range(len(by_index))):
                raise DamageError("a vocabulary's indices have gaps")
            return [by_index[index] for index in range(len(by_index))]

    def _stored(self, table: Trackable) -> list[_Column]:
        """Up to TensorFlow 2.5, the table is mutable, and so in the checkpoint."""
        key = next(iter(table.keys.values())).removesuffix("-keys").removesuffix("-values")
        parts = [self._checkpoint.tensor(f"{key}-{n}", f"the vocabulary's {n}") for n in ("keys", "values")]
        if any(part.dtype.kind not in "Oiu" for part in parts):
            raise DamageError("a vocabulary holds neither texts nor whole numbers")
        return [part.read().ravel().tolist() for part in parts]

    def _initial(self, table: Trackable) -> list[_Column]:
        """A static table is filled by a function, whose captured arguments are constants or a file."""
        saved = self._graph().object_graph_def  # Its nodes are numbered as the checkpoint's are.
        children = saved.nodes[table.number].children if table.number < len(saved.nodes) else []
        edges = {edge.local_name: edge.node_id for edge in children}
        if "_initialize" not in edges:
            return []
        traces = numbered(saved.nodes, edges["_initialize"]).function.concrete_functions
        if not traces or traces[-1] not in saved.concrete_functions:
            raise DamageError("the function that fills a vocabulary is missing")
        captured = [numbered(saved.nodes, n) for n in saved.concrete_functions[traces[-1]].bound_inputs]
        asset = next((argument.asset for argument in captured if argument.HasField("asset")), None)
        if asset is not None and self._folder:
            name = numbered(self._graph().asset_file_def, asset.asset_file_def_index).filename
            self._folder.find(name)  # The name must be harmless by itself, not only behind the prefix.
            text = self._folder.require(f"assets/{name}", "vocabulary").read_config()
            return [text.replace(b"\r", b"").splitlines()]  # TensorFlow drops them anywhere in a line.
        return [self._constant(each.constant.operation) for each in captured if each.HasField("constant")]

    def _constant(self, name: str) -> _Column:
        if name not in self._constants:
            raise DamageError("a vocabulary's constant is missing")
        tensor = self._constants[name].attr["value"].tensor
        lists: dict[int, _Column] = {
            DT_STRING: tensor.string_val,
            DT_INT32: tensor.int_val,
            DT_INT64: tensor.int64_val,
        }
        values, content = list(lists.get(tensor.dtype, ())), tensor.tensor_content
        if content and tensor.dtype in (DT_INT32, DT_INT64):
            size = 4 if tensor.dtype == DT_INT32 else 8
            values = np.frombuffer(content, f"<i{size}", len(content) // size).tolist()
        if len(values) != math.prod(read_shape(tensor.tensor_shape)):
            raise DamageError("a vocabulary's size is wrong")
        return values

    @cached_property
    def _constants(self) -> dict[str, NodeDef]:
        return {node.name: node for node in self._graph().graph_def.node if node.op == "Const"}


def _text(key: bytes | int) -> str:
    if not isinstance(key, bytes):
        raise DamageError("a vocabulary of texts holds numbers")
    return token_of(key)
