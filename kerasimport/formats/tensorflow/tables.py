"""Finds a lookup layer's vocabulary in a SavedModel: in the checkpoint, the graph's constants or an asset."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from kerasimport.formats.blobs import Folder, blaming
from kerasimport.formats.tensorflow.checkpoint import Checkpoint, read_shape
from kerasimport.formats.tensorflow.protobuf import Message
from kerasimport.formats.vocabularies import Tokens, special_tokens, token_of
from kerasimport.formats.weights import Trackable
from kerasimport.spec.layers import LayerSpec

_INT32, _STRING, _INT64 = 3, 7, 9


class Tables:
    def __init__(self, checkpoint: Checkpoint, folder: Folder | None, graph: Callable[[], Message]) -> None:
        self._checkpoint, self._folder, self._graph = checkpoint, folder, graph

    def vocabulary(self, layer: Trackable, spec: LayerSpec) -> Tokens | None:
        """The tokens by index, special ones included."""
        layer = layer.child("lookup_layer") or layer.child("index_lookup_layer") or layer
        table = layer.child("lookup_table") or layer.child("table")
        if table is None:
            return None
        config = spec.saved.get("config", {})
        with blaming(self._folder.label if self._folder else self._checkpoint.label):
            special = special_tokens(spec.class_name, config)
            columns = self._stored(table) if table.keys else self._initial(table)
            if not columns or not columns[0]:
                return None
            if len(columns) == 1:  # A file's lines follow the special tokens.
                columns.append(list(range(len(special), len(special) + len(columns[0]))))
            elif config.get("invert"):
                columns.reverse()
            tokens, indices = columns
            read: Callable[[Any], Any] = int if spec.class_name == "IntegerLookup" else token_of
            by_index = dict(enumerate(special)) | dict(zip(indices, map(read, tokens), strict=True))
            return [by_index[index] for index in range(len(by_index))]

    def _stored(self, table: Trackable) -> list[list[Any]]:
        """Up to TensorFlow 2.5, the table is mutable, and so in the checkpoint."""
        key = next(iter(table.keys.values())).removesuffix("-keys").removesuffix("-values")
        parts = [
            self._checkpoint.tensor(f"{key}-{part}", f"the vocabulary's {part}")
            for part in ("keys", "values")
        ]
        return [part.read().ravel().tolist() for part in parts]

    def _initial(self, table: Trackable) -> list[list[Any]] | None:
        """A static table is filled by a function, whose captured arguments are constants or a file."""
        if table.number >= len(self._objects):
            return None
        edges = {edge.text(2): edge.number(1) for edge in self._object(table.number).messages(1)}
        if "_initialize" not in edges:
            return None
        function = self._object(edges["_initialize"]).message(6).text(1)
        captured = [self._object(number) for number in self._functions[function].numbers(2)]
        asset = next((argument.message(5) for argument in captured if 5 in argument), None)
        if asset is not None and self._folder:
            name = Message(self._graph().chunks(6)[asset.number(1)]).text(2)
            self._folder.find(name)  # The name must be harmless by itself, not only behind the prefix.
            text = self._folder.require(f"assets/{name}", "vocabulary").read_config()
            return [text.replace(b"\r", b"").splitlines()]  # TensorFlow drops them anywhere in a line.
        return [
            _values(self._constants[argument.message(9).text(1)]) for argument in captured if 9 in argument
        ]

    def _object(self, number: int) -> Message:
        return Message(self._objects[number])

    @cached_property
    def _objects(self) -> list[memoryview]:
        """The SavedObjects, which are numbered as the checkpoint's nodes are."""
        return self._graph().message(7).chunks(1)

    @cached_property
    def _functions(self) -> dict[str, Message]:
        return {entry.text(1): entry.message(2) for entry in self._graph().message(7).messages(2)}

    @cached_property
    def _constants(self) -> dict[str, Message]:
        return {
            node.text(1): node for node in self._graph().message(2).messages(1) if node.text(2) == "Const"
        }


def _values(node: Message) -> list[Any]:
    """From the TensorProto of a Const node."""
    tensor = next(entry for entry in node.messages(5) if entry.text(1) == "value").message(2).message(8)
    code, count = tensor.number(1), math.prod(read_shape(tensor.message(2)))
    if code == _STRING:
        values: list[Any] = [bytes(chunk) for chunk in tensor.chunks(8)]
    elif 4 in tensor:
        values = np.frombuffer(tensor.chunk(4), {_INT32: "<i4", _INT64: "<i8"}[code]).tolist()
    else:
        values = tensor.numbers(10 if code == _INT64 else 7)
    if len(values) != count:
        raise ValueError("a vocabulary's size is wrong")
    return values
