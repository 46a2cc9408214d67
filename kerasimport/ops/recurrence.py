"""Loops along axis 1 of (batch, time, ...) tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Graph, Tensor, TensorType
from kerasimport.ir.arithmetic import cast
from kerasimport.ir.graph import ancestors
from kerasimport.ir.primitives import Activation, Cell, Input, Nonzero, RangeTo, Recurrent, Scan
from kerasimport.ir.types import check_same_shape
from kerasimport.ops.elementwise import where
from kerasimport.ops.noise import noise
from kerasimport.ops.shaping import reshape, split, zeros
from kerasimport.support.frozen import frozen

# From one step's input and the states, to that step's output and the next states.
Step: TypeAlias = Callable[[Tensor, list[Tensor]], tuple[Tensor, Sequence[Tensor]]]
Function: TypeAlias = Callable[[Tensor], Tensor]


def scan(
    body: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `body(carries, items) -> (carries, outputs)` at each step. Gives last carries and all outputs."""
    before = [_placeholder(carry.type) for carry in carries]
    items = [_placeholder(_item_type(sequence)) for sequence in sequences]
    after, outputs = body(list(before), list(items))
    after = [_like(new, old) for new, old in _paired(after, before)]
    closed, invariants = loop_body([*before, *items], [*after, *outputs])
    results = Scan(closed, len(carries), len(sequences), reverse).apply(*carries, *sequences, *invariants)
    return list(results[: len(carries)]), list(results[len(carries) :])


def loop_body(placeholders: list[Tensor], results: list[Tensor]) -> tuple[Graph, list[Tensor]]:
    """The graph from `placeholders` and from what else it reads to `results`, and those other tensors."""
    invariants = _invariants(placeholders, results)
    traced = Graph([*placeholders, *invariants], results)
    if any(isinstance(node.op, Nonzero | RangeTo) for node in traced.nodes):
        raise UnsupportedError(
            "a size that depends on values, as that of boolean_mask or non_max_suppression does, is not "
            "supported inside a loop such as map_fn"
        )
    return traced.rewrite(inputs=[*placeholders, *(_placeholder(x.type) for x in invariants)]), invariants


def rnn(
    step: Step,
    x: Tensor,
    states: Sequence[Tensor],
    mask: Tensor | None = None,
    reverse: bool = False,
    hold: bool = True,
    masked_shows_state: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """Run `step(x_t, states) -> (y_t, states)` as Keras runs a cell. Gives all outputs, and the last states.

    A masked step keeps the states. It repeats the output before it if `hold`, and outputs zeros otherwise.
    With `masked_shows_state` it outputs the first state instead, as some releases of Keras do.
    With `reverse`, time runs backwards, but the outputs stay in the input's order.
    """

    def plain(carries: list[Tensor], items: list[Tensor]) -> tuple[Sequence[Tensor], list[Tensor]]:
        y, after = step(items[0], carries)
        return after, [y]

    def masked(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (*before, previous), (item, kept) = carries, items
        y, after = step(item, before)
        y = _keep(kept, y, before[0] if masked_shows_state and before else previous if hold else 0)
        return [*(_keep(kept, new, old) for new, old in _paired(after, before)), y], [y]

    if mask is None:
        last, (outputs,) = scan(plain, states, [x], reverse)
        return outputs, last
    sample, _ = step(_placeholder(_item_type(x)), list(states))
    last, (outputs,) = scan(masked, [*states, zeros(sample.shape, sample.dtype)], [x, mask], reverse)
    return outputs, last[:-1]


def lstm_update(gates: Tensor, c: Tensor, activation: Function, gate: Function) -> tuple[Tensor, Tensor]:
    """An LSTM's next h and c, from the summed inputs of its gates i, f, c, o on the last axis."""
    enter, forget, candidate, leave = split(gates, 4)
    c = gate(forget) * c + gate(enter) * activation(candidate)
    return gate(leave) * activation(c), c


def cell_step(
    kind: str,
    recurrent_kernel: Tensor,
    recurrent_bias: Tensor | None,
    activation: Function,
    gate: Function,
    dropout: float = 0.0,
) -> Step:
    """The step of a "simple", "gru" or "lstm" cell whose input is already projected and biased.

    A GRU with a `recurrent_bias` resets after its recurrent product, and one without resets before it.
    """

    def step(x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        h = noise(states[0], dropout, lasts=True)
        if kind == "lstm":
            h, c = lstm_update(x + h @ recurrent_kernel, states[1], activation, gate)
            return h, [h, c]
        if kind == "simple":
            h = activation(h @ recurrent_kernel + x)  # In the other order, OpenVINO's Scan goes wrong.
            return h, [h]
        x_update, x_reset, x_candidate = split(x, 3)
        if recurrent_bias is None:
            update_kernel, reset_kernel, candidate_kernel = split(recurrent_kernel, 3)
            h_update = h @ update_kernel
            h_candidate = (gate(x_reset + h @ reset_kernel) * h) @ candidate_kernel
        else:
            h_update, h_reset, h_candidate = split(h @ recurrent_kernel + recurrent_bias, 3)
            h_candidate = gate(x_reset + h_reset) * h_candidate
        update = gate(x_update + h_update)
        h = update * states[0] + (1 - update) * activation(x_candidate + h_candidate)
        return h, [h]

    return step


def _paired(after: Sequence[Tensor], before: Sequence[Tensor]) -> Iterable[tuple[Tensor, Tensor]]:
    if len(after) != len(before):
        raise ShapeError(f"a step takes {len(before)} states, but gives {len(after)}")
    return zip(after, before, strict=True)


@frozen
class RecurrentCell:
    """One of Keras's three cells, with its weights in Keras 2's layout."""

    kind: Literal["simple", "gru", "lstm"]
    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor  # Two rows for a GRU that resets after its recurrent product.
    activation: Function
    gate: Function
    input_dropout: float = 0.0  # Both act in training only.
    dropout: float = 0.0

    @property
    def state_shapes(self) -> list[tuple[Dim]]:
        return [(self.recurrent_kernel.shape[0],)] * (2 if self.kind == "lstm" else 1)

    def project(self, x: Tensor) -> Tensor:
        return x @ self.kernel + (self.bias[0] if self.bias.ndim == 2 else self.bias)

    def step(self) -> Step:
        recurrent_bias = self.bias[1] if self.bias.ndim == 2 else None
        return cell_step(
            self.kind, self.recurrent_kernel, recurrent_bias, self.activation, self.gate, self.dropout
        )

    def run(
        self, x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """As `rnn`, but as one op wherever the activations allow."""
        x = noise(x, self.input_dropout, [1])
        probe = Input("probe", TensorType(x.dtype, states[0].shape))()
        activation, gate = _as_primitive(self.activation, probe), _as_primitive(self.gate, probe)
        if activation is None or gate is None:
            return rnn(self.step(), self.project(x), states, mask, reverse, hold)
        cell = Cell(self.kind, activation, gate, self.bias.ndim == 2, self.dropout)
        masks = [] if mask is None else [mask]
        op = Recurrent(cell, (reverse,), sequences=True, masked=bool(masks), hold=hold and bool(masks))
        outputs, *last = op.apply(x, *masks, self.kernel, self.recurrent_kernel, self.bias, *states)
        return outputs, last


def _as_primitive(function: Function, probe: Tensor) -> Activation | None:
    y = function(probe)
    if y == probe:
        return Activation("linear")
    return y.node.op if isinstance(y.node.op, Activation) and y.node.inputs == (probe,) else None


def _keep(kept: Tensor, new: Tensor, old: Tensor | int) -> Tensor:
    return where(reshape(kept, kept.shape + (1,) * (new.ndim - kept.ndim)), new, old)


def _placeholder(type: TensorType) -> Tensor:
    return Input("step", type)()


def _item_type(sequence: Tensor) -> TensorType:
    if sequence.ndim < 2:
        raise ShapeError("a sequence needs a batch axis and a time axis")
    return sequence.type.with_shape((sequence.shape[0], *sequence.shape[2:]))


def _like(new: Tensor, old: Tensor) -> Tensor:
    check_same_shape(new.shape, old.shape, "the sizes of a state before and after a step")
    return reshape(cast(new, old.dtype), old.shape)


def _invariants(placeholders: list[Tensor], results: list[Tensor]) -> list[Tensor]:
    """The tensors that a step reads and that do not change between steps. They are computed outside."""
    first = placeholders[0].node.serial
    varying = {tensor.node for tensor in placeholders}
    read: list[Tensor] = []
    for node in ancestors(results, lambda tensor: tensor.node.serial >= first):
        if any(tensor.node in varying for tensor in node.inputs):
            varying.add(node)
            read += node.inputs
    return [tensor for tensor in dict.fromkeys(read + results) if tensor.node not in varying]
