"""What a lookup layer keeps outside its config, found again in the IR of its call."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from kerasimport.export.keras3.calls import Call
from kerasimport.export.keras3.pieces import Piece
from kerasimport.export.weights import value_of
from kerasimport.ir import NDArray
from kerasimport.ir.graph import ancestors
from kerasimport.ir.primitives import Binary, Gather
from kerasimport.ir.primitives.text import Lookup
from kerasimport.spec.entries import Saved

LOOKS_UP = re.compile(r"\w+Lookup|TextVectorization")


def with_vocabulary(config: Saved, call: Call, values: Mapping[str, NDArray]) -> Iterator[Saved]:
    """The importer takes the weights of tf_idf as a variable if the config lacks them, and else as given."""
    nodes = ancestors(call.outputs.values(), lambda x: x not in call.inputs.values())
    for node in nodes if config.get("invert") else ():
        if isinstance(node.op, Gather):  # Its table ends in the token for unknown ids.
            yield config | {"vocabulary": value_of(node.inputs[0], values)[:-1].tolist()}
    for tokens in [node.op.vocabulary.tokens for node in nodes if isinstance(node.op, Lookup)]:
        yield config | {"vocabulary": tokens}
        for node in nodes if config.get("output_mode") == "tf_idf" else ():
            if node.op == Binary("multiply"):
                weights = value_of(node.inputs[1], values)[: len(tokens)]
                yield config | {"vocabulary": tokens, "idf_weights": weights.tolist()}


def add_idf_weights(piece: Piece, depth: int) -> None:
    """Keras wants them both in the config and, by name, in the weights file."""
    given = piece.config.get("idf_weights") or piece.weights["vars/0"].tolist()
    weights = np.pad(np.array(given, "float32"), (0, depth - len(given)))
    piece.config = piece.config | {"idf_weights": given[: len(piece.config["vocabulary"])]}
    groups = ["vars", "_lookup_layer/vars"] if piece.class_name == "TextVectorization" else ["vars"]
    piece.weights = {f"{group}/idf_weights": weights for group in groups}
