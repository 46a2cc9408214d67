"""TensorFlow's functions: graphs whose nodes name their operands as `argument` or `node:output:0`."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from kerasimport.formats.damage import DamageError
from kerasimport.formats.tensorflow.schema import FunctionDef, NodeDef
from kerasimport.formats.tensorflow.values import dtype_named, read_attribute
from kerasimport.limits import Limits

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# Notes for TensorFlow's optimisers.
_HINTS = ("output_shapes", "config", "config_proto", "executor_type", "parallel_iterations")


@dataclass(frozen=True, eq=False)
class GraphNode:
    name: str
    op: str
    operands: list[str]
    after: list[str]  # The nodes that must run before it, though it reads nothing of them.
    _saved: NodeDef = field(repr=False)
    _limits: Limits = field(repr=False)

    @cached_property
    def attributes(self) -> dict[str, object]:
        """Without those that have the op's default, which a SavedModel strips."""
        saved = self._saved.attr
        return {k: read_attribute(saved[k], self._limits) for k in saved if k[:1] != "_" and k not in _HINTS}

    def dtypes(self, attribute: str) -> list[str]:
        """Those that an attribute names: one, several or none."""
        if attribute not in self._saved.attr:
            return []
        saved = self._saved.attr[attribute]
        return [dtype_named(number) for number in saved.several.type or [saved.type]]

    @property
    def scope(self) -> str:
        return self.name.rpartition("/")[0]


def node_of(reference: str) -> str:
    return reference.partition(":")[0]


class TracedFunction:
    def __init__(self, saved: FunctionDef, limits: Limits) -> None:
        limits.check("trace_nodes", len(saved.node_def), "The number of a function's nodes")
        self.name = saved.signature.name
        self.arguments = {each.name: dtype_named(each.type) for each in saved.signature.input_arg}
        self.results = [saved.ret.get(each.name, "") for each in saved.signature.output_arg]
        self.effects = list(saved.control_ret.values())
        self.marks = {
            key: read_attribute(value, limits) for key, value in saved.attr.items() if key[:1] != "_"
        }
        self.nodes = {node.name: _read_node(node, limits) for node in saved.node_def}

    def needed(
        self, references: Iterable[str], done: Container[str] = (), effects: bool = True
    ) -> list[GraphNode]:
        """The nodes behind `references`, up to what is `done`, in an order in which they can run."""
        order: dict[str, GraphNode] = {}
        entered: set[str] = set()
        pending = [(reference, False) for reference in references][::-1]
        while pending:
            reference, is_ready = pending.pop()
            if reference in self.arguments or reference in done or (name := node_of(reference)) in order:
                continue
            if name not in self.nodes or (name in entered and not is_ready):
                raise DamageError(f"the node {name!r:.100} of a function is missing, or reads itself")
            node = self.nodes[name]
            if is_ready:
                order[name] = node
            elif name not in done:
                entered.add(name)
                earlier = [*node.operands, *node.after * effects]
                pending += [(name, True), *((each, False) for each in reversed(earlier))]
        return list(order.values())

    def arguments_behind(self, references: list[str]) -> set[int]:
        """The places of the arguments that `references` are computed from."""
        read = {*references, *(x for node in self.needed(references, effects=False) for x in node.operands)}
        return {place for place, name in enumerate(self.arguments) if name in read}

    def origin(self, reference: str) -> str:
        """The reference before any Identity."""
        for _ in self.nodes:
            node = self.nodes.get(node_of(reference)) if ":" in reference else None
            if node is None or node.op != "Identity" or len(node.operands) != 1:
                break
            reference = node.operands[0]
        return reference

    def read_of(self, name: str) -> list[str]:
        """The references to a node's results that anything reads."""
        return self._read.get(name, [])

    @cached_property
    def _read(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for reference in dict.fromkeys(
            [*(x for node in self.nodes.values() for x in node.operands), *self.results]
        ):
            found.setdefault(node_of(reference), []).append(reference)
        return found

    @property
    def only_call(self) -> GraphNode | None:
        """The call that a mere wrapper hands its arguments to."""
        working = [node for node in self.nodes.values() if node.op not in ("Identity", "NoOp")]
        return working[0] if len(working) == 1 and working[0].op in CALLS else None


def _read_node(node: NodeDef, limits: Limits) -> GraphNode:
    inputs = list(node.input)
    operands, after = [x for x in inputs if x[:1] != "^"], [x[1:] for x in inputs if x[:1] == "^"]
    return GraphNode(node.name, node.op, operands, after, node, limits)
