"""What crosses the border of a layer's name scope in the trace of the whole model.

Keras keeps a mask as an attribute of a tensor, which a layer's own trace cannot see. In the whole model's
trace a mask is a tensor like any other, so that one tells which layer reads which mask.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from kerasimport.formats.tensorflow.functions import GraphNode, TracedFunction, node_of

_GIVE_FLAGS = frozenset(
    {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "IsNan", "IsInf", "IsFinite"}
    | {"LogicalAnd", "LogicalOr", "LogicalNot", "Any", "All"}
)
_GIVE_SIZES = ("Shape", "Size", "Rank")
_DEEPEST = 40


@dataclass(frozen=True)
class Border:
    """References, in the order of the nodes. `flags` and `numbers` are those that `results` depend on."""

    nodes: list[GraphNode]
    results: list[str]  # What leaves the scope, without boolean tensors.
    flags: list[str]  # Boolean tensors that enter it.
    numbers: list[str]  # Other tensors that enter it.
    passes_flags_within: bool  # From one inner scope to another.


class Crossings:
    def __init__(self, function: TracedFunction, inputs: int) -> None:
        self._function, self._inputs = function, list(function.arguments)[:inputs]
        self._members: dict[str, list[GraphNode]] = defaultdict(list)
        self._readers: dict[str, list[str]] = defaultdict(list)
        for node in function.nodes.values():
            parts = node.name.split("/")[:_DEEPEST]
            for depth in range(1, len(parts)):
                self._members["/".join(parts[:depth])].append(node)
            for reference in node.operands:
                self._readers[reference].append(node.name)
        for reference in function.results:
            self._readers[reference].append("")
        self._borders: dict[str, Border] = {}

    @cached_property
    def root(self) -> str:
        """The model's own scope, if it has one."""
        tops = {scope: len(nodes) for scope, nodes in self._members.items() if "/" not in scope}
        largest = max(tops, key=tops.__getitem__, default="")
        return largest if largest and tops[largest] > 0.9 * sum(tops.values()) else ""

    @cached_property
    def has_masks(self) -> bool:
        return any(
            self.is_flag(x) and any(_scope(reader) != _scope(node_of(x)) for reader in readers)
            for x, readers in self._readers.items()
        )

    def nodes(self, scope: str) -> list[GraphNode]:
        return self._members.get(scope, [])

    def border(self, scope: str) -> Border:
        if scope not in self._borders:
            self._borders[scope] = self._border(scope)
        return self._borders[scope]

    def is_flag(self, reference: str) -> bool:
        if (node := self._function.nodes.get(node_of(reference)) if ":" in reference else None) is None:
            return self._function.arguments.get(reference) == "bool"
        if node.op in _GIVE_FLAGS or node.op in _GIVE_SIZES:
            return node.op in _GIVE_FLAGS
        dtypes = node.dtypes("Tout") or node.dtypes("DstT") or node.dtypes("T") or node.dtypes("Tparams")
        place = reference.rpartition(":")[2]
        return dtypes[int(place) if place.isdecimal() and len(place) < 9 and len(dtypes) > 1 else 0 :][
            :1
        ] == ["bool"]

    def _border(self, scope: str) -> Border:
        function, nodes = self._function, self.nodes(scope)
        inside = {node.name for node in nodes}
        given = [x for node in nodes for x in sorted(function.read_of(node.name))]
        results = [x for x in given if not inside.issuperset(self._readers[x]) and not self.is_flag(x)]
        outside = {x for node in nodes for x in node.operands if ":" not in x or node_of(x) not in inside}
        reads = [
            (x, node) for node in function.needed(results, outside, effects=False) for x in node.operands
        ]
        entering = dict.fromkeys(x for x, _ in reads if x in outside and (":" in x or x in self._inputs))
        within = any(
            len({scope, _scope(node_of(x)), node.scope}) == 3 and self.is_flag(x)
            for x, node in reads
            if x not in outside
        )
        flags = [x for x in entering if self.is_flag(x)]
        return Border(nodes, results, flags, [x for x in entering if x not in flags], within)


def _scope(name: str) -> str:
    return name.rpartition("/")[0]
