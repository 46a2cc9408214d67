"""Tells a loop's step that is an LSTM, a GRU or a simple cell from its arithmetic."""

from collections.abc import Iterator
from functools import reduce
from itertools import permutations
from typing import NamedTuple

from kerasimport import ops
from kerasimport.ir import Dim, Graph, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant
from kerasimport.support.frozen import frozen

_DEEPEST = 8  # Keras's cells sum three terms, and split the sum once.


@frozen
class _Affine:
    """The sum of each source times its matrix, and of the biases that some sources have."""

    matrices: dict[Tensor, Tensor]
    biases: dict[Tensor, Tensor]

    @property
    def width(self) -> Dim:
        return next(iter(self.matrices.values())).shape[1]

    def __or__(self, other: "_Affine") -> "_Affine":
        return _Affine(self.matrices | other.matrices, self.biases | other.biases)

    def bias(self, *sources: Tensor) -> Tensor:
        own = [self.biases[x] for x in sources if x in self.biases]
        return reduce(p.Binary("add"), own) if own else ops.zeros([self.width], sources[0].dtype)


class FoundCell(NamedTuple):
    cell: p.Cell
    x: Tensor  # The step's input.
    states: list[Tensor]  # h, and an LSTM's c, before the step.
    weights: list[Tensor]  # The kernel, the recurrent kernel and the bias.


def find_cell(steps: dict[Tensor, Tensor]) -> FoundCell | None:
    """`steps` has the next value of each tensor that may be a state."""
    for h, new in steps.items():
        if found := _simple(h, new) or _gru(h, new):
            return found
    return next(filter(None, (_lstm(h, steps[h], c, steps[c]) for h, c in permutations(steps, 2))), None)


def _simple(h: Tensor, new: Tensor) -> FoundCell | None:
    activation, total = _activated(new)
    return _assembled(p.Cell("simple", activation, activation), [h], [_affine(total)])


def _lstm(h: Tensor, new_h: Tensor, c: Tensor, new_c: Tensor) -> FoundCell | None:
    for leave, shown in _operands("multiply", new_h):
        activation, source = _activated(shown)
        for kept, added in _operands("add", new_c) if source == new_c else ():
            for forget in (a for a, b in _operands("multiply", kept) if b == c):
                for enter, candidate in _operands("multiply", added):
                    functions, totals = zip(*map(_activated, (enter, forget, candidate, leave)), strict=True)
                    if functions == (gate := functions[0], gate, activation, gate):
                        return _assembled(
                            p.Cell("lstm", activation, gate), [h, c], list(map(_affine, totals))
                        )
    return None


def _gru(h: Tensor, new: Tensor) -> FoundCell | None:
    for kept, added in _operands("add", new):
        for update in (a for a, b in _operands("multiply", kept) if b == h):
            for rest, candidate in _operands("multiply", added):
                one = p.constant_value(rest.node.inputs[0]) if rest.node.op == p.Binary("subtract") else None
                if one is not None and one.shape == () and one == 1 and rest.node.inputs[1] == update:
                    return _gated(h, update, *_activated(candidate))
    return None


def _gated(h: Tensor, update: Tensor, activation: p.Activation, total: Tensor) -> FoundCell | None:
    gate, update_total = _activated(update)
    for seen, memory in _operands("add", total):
        for reset, recalled in _operands("multiply", memory):  # The gate acts after the recurrent product.
            own, inner = _affine(seen), _affine(recalled)
            if (
                _activated(reset)[0] == gate
                and own
                and inner
                and h not in own.matrices
                and [*inner.matrices] == [h]
            ):
                parts = [_affine(update_total), _affine(_activated(reset)[1]), own | inner]
                if found := _assembled(p.Cell("gru", activation, gate, reset_after=True), [h], parts):
                    return found
    whole = _affine(total)
    for source in whole.matrices if whole and h not in whole.matrices else ():
        for reset in (a for a, b in _operands("multiply", source) if b == h and _activated(a)[0] == gate):
            assert whole
            terms = whole.matrices, whole.biases
            last = _Affine(*({h if x == source else x: w for x, w in each.items()} for each in terms))
            parts = [_affine(update_total), _affine(_activated(reset)[1]), last]
            return _assembled(p.Cell("gru", activation, gate), [h], parts)
    return None


def _assembled(cell: p.Cell, states: list[Tensor], gates: list[_Affine | None]) -> FoundCell | None:
    """If every gate reads h and one input, and nothing else."""
    h, known = states[0], [gate for gate in gates if gate and (gate.width,) == states[0].shape[1:]]
    sources = {frozenset(gate.matrices) for gate in known}
    if (
        len(known) < len(gates)
        or len(sources) > 1
        or h not in known[0].matrices
        or len(known[0].matrices) != 2
    ):
        return None
    (x,) = known[0].matrices.keys() - {h}
    kernels = [ops.concatenate([gate.matrices[source] for gate in known], 1) for source in (x, h)]
    groups = [[x], [h]] if cell.reset_after else [[x, h]]
    biases = [ops.concatenate([gate.bias(*sources) for gate in known]) for sources in groups]
    bias = ops.stack(biases) if cell.reset_after else biases[0]
    has_bias = any(gate.biases for gate in known)
    return FoundCell(cell, x, states, [*kernels, bias if has_bias else ops.zeros(bias.shape, bias.dtype)])


def _operands(function: str, y: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """In both orders, if `y` is that function of two."""
    if y.node.op == p.Binary(function):
        yield from (y.node.inputs, y.node.inputs[::-1])


def _activated(y: Tensor) -> tuple[p.Activation, Tensor]:
    op = y.node.op
    return (op, y.node.inputs[0]) if isinstance(op, p.Activation) else (p.Activation("linear"), y)


def _undropped(x: Tensor) -> Tensor:
    """At inference, a cell with dropout multiplies by ones."""
    for value, factor in _operands("multiply", x):
        if (ones := broadcast_constant(factor)) is not None and (ones == 1).all() and value.shape == x.shape:
            return value
    return x


def _affine(y: Tensor, depth: int = 0) -> _Affine | None:
    operands = y.node.inputs
    if y.ndim != 2 or not operands or depth > _DEEPEST:
        return None
    last = operands[-1]
    match y.node.op:
        case p.MatMul() if _is_weight(last):
            return _Affine({_undropped(operands[0]): last}, {})
        case p.Slice(1, int() | None as start, int() | None as stop, 1) if a := _affine(last, depth + 1):
            terms = a.matrices, a.biases
            return _Affine(*({x: w[..., start:stop] for x, w in each.items()} for each in terms))
        case p.Binary("add") if (a := _affine(operands[0], depth + 1)) and (a.width,) == y.shape[1:]:
            if last.ndim < 2 and _is_weight(last):
                x, bias = next(iter(a.matrices)), ops.broadcast_to(last, [a.width])
                return a | _Affine({}, {x: a.biases[x] + bias if x in a.biases else bias})
            b = _affine(last, depth + 1)
            if b and b.width == a.width and a.matrices.keys().isdisjoint(b.matrices):
                return a | b
    return None


def _is_weight(x: Tensor) -> bool:
    """Bound or not."""
    is_sized = all(isinstance(size, int) for size in x.shape)
    return is_sized and not any(isinstance(node.op, p.Input) for node in Graph([], [x]).nodes)
