"""What a graph does with its inputs' elements: looks them up, takes them for ids, or masks by them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import Bincount, Lookup, Standardize, Tokenize
from kerasimport.ir.types import BOOL, STRING
from kerasimport.passes.dtypes import MOVES

_SMALLEST_MASK = 1e8


@dataclass
class Use:
    """What a graph does with the elements of one tensor."""

    bound: int | None = None  # They are indices below this.
    is_whole: bool = False
    markers: list[float] = field(default_factory=list)  # They are compared with these, as masks do.
    known: Sequence[object] = ()  # They are looked up among these.
    is_split: bool = False
    is_added: bool = False  # They are added to computed values.
    is_flag: bool = False  # They are 0 or 1, and switch a mask's -1e9.

    def add(self, other: "Use", offset: int = 0) -> None:
        if other.bound is not None:
            self.bound = min(other.bound - offset, self.bound or other.bound - offset)
        self.is_whole |= other.is_whole
        self.is_split |= other.is_split
        self.is_added |= other.is_added
        self.is_flag |= other.is_flag
        self.markers += [marker for marker in other.markers if marker not in self.markers]
        self.known = self.known or other.known


def uses_in(graph: Graph) -> dict[Tensor, Use]:
    """Trace each use back towards the inputs, through the ops that leave elements as they are."""
    uses: dict[Tensor, Use] = defaultdict(Use)
    for node in reversed(graph.nodes):
        for x, use, offset in _operand_uses(node, uses):
            uses[x].add(use, offset)
    return uses


def _operand_uses(node: Node, uses: dict[Tensor, Use]) -> Iterator[tuple[Tensor, Use, int]]:
    op, operands, onward = node.op, node.inputs, uses[node.outputs[0]]
    constant = p.constant_value(operands[-1]) if operands else None
    match op:
        case p.Gather(axis) | p.TakeAlong(axis):
            size = operands[0].shape[axis]
            yield operands[1], Use(size if isinstance(size, int) else 1, is_whole=True), 0
            yield operands[0], onward, 0
        case p.Cast(dtype):
            yield operands[0], onward, 0
            yield operands[0], Use(is_whole=dtype.kind in "iu", markers=[0] * (dtype == BOOL)), 0
        case p.Binary("equal") if constant is not None and constant.dtype != STRING:
            # Against one number it makes a mask, and against many a one-hot code or a lookup.
            values = constant.ravel().tolist()
            yield operands[0], Use(markers=values) if len(values) == 1 else Use(known=values), 0
        case p.Binary("add") if constant is not None and constant.size and onward.bound:
            yield operands[0], onward, max(int(constant.max()), 0)
        case p.Binary("add" | "subtract"):
            is_computed = all(p.constant_value(x) is None for x in operands)
            use = Use(is_added=is_computed or onward.is_added, is_flag=onward.is_flag)
            yield from ((x, use, 0) for x in operands)
        case p.Binary("multiply") if constant is not None and constant.size == 1 and onward.is_added:
            yield operands[0], Use(is_flag=abs(constant.item()) >= _SMALLEST_MASK), 0
        case p.Loop(body):
            inner = uses_in(body)
            yield from ((x, inner[inside], 0) for x, inside in zip(operands, body.inputs, strict=True))
        case p.Where():
            yield from ((x, onward, 0) for x in operands[1:])
        case Lookup(vocabulary):
            yield operands[0], Use(known=vocabulary.tokens[vocabulary.unknown.stop :]), 0
        case Bincount(depth):
            yield operands[0], Use(depth, is_whole=True), 0
        case Tokenize(split):
            yield operands[0], replace(onward, is_split=split is not None), 0
        case _ if isinstance(op, (*MOVES, Standardize)):
            yield from ((x, onward, 0) for x in operands)
