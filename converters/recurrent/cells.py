"""SimpleRNN, GRU and LSTM, as layers, as cells, and in their cuDNN forms."""

from dataclasses import dataclass
from typing import Any, Literal

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.ir import Dim, TensorType
from kerasimport.ir.primitives import Activation, Cell, Input, Recurrent
from kerasimport.ops.recurrence import Function, Step, cell_step

from .loop import CELL_INERT, LOOP_INERT, recur, refuse_constants, sequence_and_states

Kind = Literal["simple", "gru", "lstm"]
KINDS: dict[str, Kind] = {"SimpleRNN": "simple", "GRU": "gru", "LSTM": "lstm"}
_GATES = {"simple": "h", "gru": "zrh", "lstm": "ifco"}
_KERAS1_GATES = {"simple": "h", "gru": "zrh", "lstm": "icfo"}


@dataclass(frozen=True)
class BuiltInCell:
    """A cell with its weights in Keras 2's layout."""

    kind: Kind
    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor  # Two rows for a GRU that resets after its recurrent product.
    activation: Function
    gate: Function

    @property
    def state_shapes(self) -> list[tuple[Dim]]:
        return [(self.recurrent_kernel.shape[0],)] * (2 if self.kind == "lstm" else 1)

    def project(self, x: Tensor) -> Tensor:
        return x @ self.kernel + (self.bias[0] if self.bias.ndim == 2 else self.bias)

    def step(self) -> Step:
        recurrent_bias = self.bias[1] if self.bias.ndim == 2 else None
        return cell_step(self.kind, self.recurrent_kernel, recurrent_bias, self.activation, self.gate)

    def run(
        self, x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        probe = Input("probe", TensorType(x.dtype, states[0].shape))()
        activation, gate = _as_primitive(self.activation, probe), _as_primitive(self.gate, probe)
        if activation is None or gate is None:
            return ops.rnn(self.step(), self.project(x), states, mask, reverse, hold)
        cell = Cell(self.kind, activation, gate, reset_after=self.bias.ndim == 2)
        masks = [] if mask is None else [mask]
        op = Recurrent(cell, (reverse,), sequences=True, masked=bool(masks), hold=hold and bool(masks))
        outputs, *last = op.apply(x, *masks, self.kernel, self.recurrent_kernel, self.bias, *states)
        return outputs, last


def _as_primitive(function: Function, probe: Tensor) -> Activation | None:
    y = function(probe)
    if y == probe:
        return Activation("linear")
    return y.node.op if isinstance(y.node.op, Activation) and y.node.inputs == (probe,) else None


def read_cell(layer: Layer, kind: Kind, features: Dim, within: str | None) -> BuiltInCell:
    """Declare the weights of a cell, or of a layer that has a cell's settings."""
    units, gates = layer["units"], len(_GATES[kind])
    fused = layer.choice("consume_less", ["cpu", "mem", "gpu"], "cpu") == "gpu" or kind == "simple"
    if layer.writer.stores_gates_apart and not fused:
        shapes = {"W": (features, units), "U": (units, units), "b": (units,)}
        parts = {
            (name, gate): layer.weight(f"{name}_{gate}", shape)
            for gate in _KERAS1_GATES[kind]
            for name, shape in shapes.items()
        }
        kernel, recurrent, bias = (
            ops.concatenate([parts[name, gate] for gate in _GATES[kind]]) for name in shapes
        )
    else:
        kernel = layer.weight("kernel", (features, gates * units), within=within)
        recurrent = layer.weight("recurrent_kernel", (units, gates * units), within=within)
        shape = (2, gates * units) if kind == "gru" and layer.get("reset_after", False) else (gates * units,)
        has_bias = layer.get("use_bias", True)
        bias = layer.weight("bias", shape, within=within) if has_bias else ops.zeros(shape, layer.dtype)
    gate = "sigmoid" if kind == "simple" else layer["recurrent_activation"]
    return BuiltInCell(kind, kernel, recurrent, bias, layer.activate, lambda x: layer.activate(x, gate))


@converts(*KINDS, "UnifiedGRU", "UnifiedLSTM", mask="own", inert=LOOP_INERT + CELL_INERT)
def recurrent(
    layer: Layer, *inputs: Any, initial_state: Any = None, constants: Any = None
) -> Tensor | list[Tensor]:
    refuse_constants(layer, constants)
    x, _ = sequence_and_states(layer, inputs, initial_state)
    cell = read_cell(layer, KINDS[layer.class_name.removeprefix("Unified")], x.shape[-1], within="cell")
    return recur(layer, inputs, initial_state, cell.state_shapes, cell.run)


@converts("CuDNNGRU", "CuDNNLSTM", mask="own", inert="unit_forget_bias")
def cudnn(
    layer: Layer, *inputs: Any, initial_state: Any = None, constants: Any = None
) -> Tensor | list[Tensor]:
    refuse_constants(layer, constants)
    features = sequence_and_states(layer, inputs, initial_state)[0].shape[-1]
    kind, units = KINDS[layer.class_name.removeprefix("CuDNN")], layer["units"]
    gates = len(_GATES[kind])

    def matrix(name: str, rows: Dim) -> Tensor:
        # cuDNN reads the bytes of each gate's block as (units, rows).
        blocks = ops.split(layer.weight(name, (rows, gates * units)), gates)
        return ops.concatenate([ops.transpose(ops.reshape(block, (units, rows))) for block in blocks])

    kernel, recurrent_kernel = matrix("kernel", features), matrix("recurrent_kernel", units)
    bias = ops.reshape(layer.weight("bias", (2 * gates * units,)), (2, -1))
    bias = bias if kind == "gru" else ops.sum(bias, 0)
    cell = BuiltInCell(kind, kernel, recurrent_kernel, bias, ops.tanh, ops.sigmoid)
    return recur(layer, inputs, initial_state, cell.state_shapes, cell.run)
