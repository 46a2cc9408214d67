"""What other runtimes make of a lowered graph, as measured with the releases that docs/shipping.md names."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.portable_loops import is_plain_scan
from kerasimport.ir import Graph, Node
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import Bincount, Lookup
from kerasimport.ir.types import INT64, STRING

RUNTIMES = {"openvino": "OpenVINO", "opencv": "OpenCV", "tract": "tract"}
OPENVINO, OPENCV, TRACT = EVERY = tuple(RUNTIMES.values())

_FIX_SIZES = "Fix the input's sizes with --input-shape, so that a loop of modest length can be unrolled."
_CUT = "Leave the layer out with --inputs or --outputs."


class Misreading(NamedTuple):
    cause: str  # What a layer does.
    wrong: tuple[str, ...]  # The runtimes that may give other numbers without a word.
    refusing: tuple[str, ...]
    remedy: str = ""  # Where --portable is none.
    layer: str = ""

    def __str__(self) -> str:
        verbs = {"may give wrong numbers without an error": self.wrong, "cannot run it": self.refusing}
        effects = ", and ".join(f"{_listed(names)} {verb}" for verb, names in verbs.items() if names)
        return f"{f'Layer {self.layer!r}' if self.layer else 'The model'} {self.cause}: {effects}."


def misreadings(graph: Graph) -> list[Misreading]:
    """One for each cause and effect, at the first layer that has it."""
    found: dict[Misreading, Misreading] = {}
    for node in _all_nodes(graph):
        for each in _of_node(node):
            found.setdefault(each, each._replace(layer=node.layer))
    return list(found.values())


def refuse_misreadings(found: Sequence[Misreading]) -> None:
    if found:
        remedies = dict.fromkeys(each.remedy or _CUT for each in found)
        raise UnsupportedError(" ".join(["There is no portable file.", *map(str, found), *remedies]))


def caution(found: Sequence[Misreading]) -> str:
    remedies = dict.fromkeys(each.remedy for each in found if each.remedy)
    advice = "--portable writes a slower form that they all compute rightly."
    if remedies:
        advice = f"{' '.join(remedies)} Until then, --portable refuses the model."
    return " ".join(["The file is right on ONNX Runtime, but not everywhere.", *map(str, found), advice])


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        if isinstance(node.op, p.Loop):
            yield from _all_nodes(node.op.body)


def _of_node(node: Node) -> Iterator[Misreading]:
    match op := node.op:
        case p.Recurrent():
            yield from _of_cell(op)
        case p.Scan() if not is_plain_scan(op, node.inputs):
            yield Misreading("has a loop that is not unrolled", (OPENVINO,), (), _FIX_SIZES)
        case p.While():
            yield Misreading("loops until its values say so", (), (OPENCV, TRACT), _CUT)
        case p.Suppress():
            yield Misreading("suppresses overlapping boxes", (OPENVINO,), (OPENCV,), _CUT)
        case p.Nonzero() | p.RangeTo():
            yield Misreading("has a size that its values decide", (OPENCV,), (TRACT,), _CUT)
        case Bincount():
            yield Misreading("counts tokens", (), (OPENCV, TRACT))
        case Lookup(vocabulary, hashed) if node.inputs[0].dtype == INT64:
            remedy = "" if vocabulary.ids and vocabulary.unknown and not hashed else _CUT
            yield Misreading("looks integers up", (), EVERY, remedy)
    dtypes = {x.dtype for x in node.inputs}
    if STRING in dtypes or (node.types[0].dtype == STRING and node.inputs):
        yield Misreading("reads text", (), EVERY, "Export it from its ids with --from-token-ids.")
    if np.dtype("float64") in dtypes and not isinstance(op, p.Cast):
        yield Misreading("computes in float64", (OPENVINO,), (TRACT,), "Export it with --dtype float32.")
    for value in map(p.constant_value, node.inputs):
        if value is not None and value.dtype.kind in "iu" and (value != value.astype("int32")).any():
            yield Misreading("computes with integers beyond 32 bits", (OPENVINO, TRACT), (), _CUT)


def _of_cell(op: p.Recurrent) -> Iterator[Misreading]:
    cell = op.cell
    if not cell.has_usual_activations:
        used = [cell.activation.function] + [cell.gate_activation.function] * (cell.kind != "simple")
        is_known = {*used} <= {"relu", "sigmoid", "tanh"}
        is_ignored = is_known and cell.kind == "simple"  # By OpenCV.
        wrong, refusing = (OPENCV,) * is_ignored, (OPENVINO,) * (not is_known) + (OPENCV,) * (not is_ignored)
        yield Misreading(f"is an RNN with {_listed(dict.fromkeys(used))}", (*wrong, TRACT), refusing)
    if op.masked:
        yield Misreading("is an RNN with a mask", (OPENCV,) * (cell.kind == "lstm"), (TRACT,))


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
