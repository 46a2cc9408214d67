"""Makes seeded inputs that a model accepts: ids in range, some masked steps, words that it knows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from kerasimport.check.probe import Probe
from kerasimport.check.random_sizes import workable_sizes
from kerasimport.errors import DataError
from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import Bincount, Lookup, Standardize, Tokenize
from kerasimport.ir.types import BOOL, STRING
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.passes.dtypes import MOVES
from kerasimport.passes.specialize import resolve

_SIZES_TRIED = 4
_SMALL_INTEGERS = 10
_UNKNOWN_WORD = "unheard"


@dataclass
class _Use:
    """What a graph does with the elements of one tensor."""

    bound: int | None = None  # They are indices below this.
    is_whole: bool = False
    markers: list[float] = field(default_factory=list)  # They are compared with these, as masks do.
    known: Sequence[object] = ()  # They are looked up among these.
    is_split: bool = False

    def add(self, other: "_Use", offset: int = 0) -> None:
        if other.bound is not None:
            self.bound = min(other.bound - offset, self.bound or other.bound - offset)
        self.is_whole |= other.is_whole
        self.is_split |= other.is_split
        self.markers += [marker for marker in other.markers if marker not in self.markers]
        self.known = self.known or other.known


def random_probe(
    model: Model,
    tensors: Sequence[Tensor],
    limits: Limits,
    *,
    graph: Graph | None = None,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    random_states: bool = False,
) -> Probe:
    """A probe that has computed `tensors` on random inputs, to finite values if any inputs give those."""
    graph = graph or model._graph(tensors)
    uses, input_count = _uses(graph), len(model.inputs)
    reason, fallback = "no size fits every layer", None
    for found in islice(workable_sizes(graph, sizes or {}, limits), _SIZES_TRIED):
        for tame in (False, True):
            rng = np.random.default_rng(seed)
            sources = [
                _values(rng, x, resolve(x.shape, found), uses[x], tame)
                if number < input_count or random_states
                else np.zeros(resolve(x.shape, found), x.dtype)
                for number, x in enumerate(graph.inputs)
            ]
            probe = Probe(model, sources)
            try:
                results = probe.fetch(tensors, graph)
            except DataError as error:
                reason = str(error).removesuffix(".")
                continue
            if all(np.isfinite(y).all() for y in results if y.dtype.kind == "f"):
                return probe
            fallback = probe
        if fallback:
            return fallback
    raise DataError(
        f"Cannot make random inputs for {model._origin.label}: {reason}. Give real inputs, or sizes "
        "that work with --input-shape; `convert --no-check` needs neither."
    )


def _uses(graph: Graph) -> dict[Tensor, _Use]:
    """Trace each use back towards the inputs, through the ops that leave elements as they are."""
    uses: dict[Tensor, _Use] = defaultdict(_Use)
    for node in reversed(graph.nodes):
        for x, use, offset in _operand_uses(node, uses):
            uses[x].add(use, offset)
    return uses


def _operand_uses(node: Node, uses: dict[Tensor, _Use]) -> Iterator[tuple[Tensor, _Use, int]]:
    op, operands, onward = node.op, node.inputs, uses[node.outputs[0]]
    constant = p.constant_value(operands[-1]) if operands else None
    match op:
        case p.Gather(axis) | p.TakeAlong(axis):
            size = operands[0].shape[axis]
            yield operands[1], _Use(size if isinstance(size, int) else 1, is_whole=True), 0
            yield operands[0], onward, 0
        case p.Cast(dtype):
            yield operands[0], onward, 0
            yield operands[0], _Use(is_whole=dtype.kind in "iu", markers=[0] * (dtype == BOOL)), 0
        case p.Binary("equal") if constant is not None and constant.dtype != STRING:
            # Against one number it makes a mask, and against many a one-hot code or a lookup.
            values = constant.ravel().tolist()
            yield operands[0], _Use(markers=values) if len(values) == 1 else _Use(known=values), 0
        case p.Binary("add") if constant is not None and constant.size and onward.bound:
            yield operands[0], onward, max(int(constant.max()), 0)
        case p.Scan(body):
            inner = _uses(body)
            yield from ((x, inner[inside], 0) for x, inside in zip(operands, body.inputs, strict=True))
        case p.Where():
            yield from ((x, onward, 0) for x in operands[1:])
        case Lookup(vocabulary):
            yield operands[0], _Use(known=vocabulary.tokens[vocabulary.unknown.stop :]), 0
        case Bincount(depth):
            yield operands[0], _Use(depth, is_whole=True), 0
        case Tokenize(split):
            yield operands[0], replace(onward, is_split=split is not None), 0
        case _ if isinstance(op, (*MOVES, Standardize)):
            yield from ((x, onward, 0) for x in operands)


def _values(rng: np.random.Generator, x: Tensor, shape: tuple[int, ...], use: _Use, tame: bool) -> NDArray:
    """`tame` values are small and positive, for models that take logarithms or compute their indices."""
    values: NDArray
    if x.dtype == STRING:
        return _texts(rng, shape, use)
    if use.known and use.bound is None:
        values = rng.choice(np.array(use.known), shape)
    elif use.is_whole or x.dtype.kind != "f":
        most = 2 if x.dtype == BOOL else np.iinfo(x.dtype).max + 1 if x.dtype.kind in "iu" else 2**24
        bound = use.bound or (256 if x.dtype == np.uint8 else _SMALL_INTEGERS)
        values = rng.integers(max(min(2 if tame else bound, bound, most), 1), size=shape)
    else:
        values = rng.uniform(0.1, 0.9, shape) if tame else rng.standard_normal(shape, np.float32)
    markers = [marker for marker in use.markers if use.bound is None or 0 <= marker < use.bound]
    if markers and not tame and len(shape) > 1 and shape[1] > 2:
        # The last steps of one row, and the first and a middle one of the next.
        steps = shape[1]
        values[0, steps - steps // 3 :] = values[1:2, 0] = values[1:2, steps // 2] = markers[0]
    return values.astype(x.dtype, copy=False)


def _texts(rng: np.random.Generator, shape: tuple[int, ...], use: _Use) -> NDArray:
    words = use.known or ["alpha", "beta", "gamma"]  # Hashing needs no vocabulary.

    def word() -> str:
        return _UNKNOWN_WORD if rng.random() < 0.1 else str(words[int(rng.integers(len(words)))])

    texts = [
        " ".join(word() for _ in range(rng.integers(3, 9) if use.is_split else 1))
        for _ in range(int(np.prod(shape)))
    ]
    return np.array(texts, STRING).reshape(shape)
