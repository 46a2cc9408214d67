"""SimpleRNN, GRU and LSTM, as layers, as cells, and in their cuDNN forms."""

from typing import Literal

from kerasimport import Layer, Tensor, converts, ops

from .loop import CELL_INERT, LOOP_INERT, dropouts, read_arguments, recur

Kind = Literal["simple", "gru", "lstm"]
KINDS: dict[str, Kind] = {"SimpleRNN": "simple", "GRU": "gru", "LSTM": "lstm"}
_GATES = {"simple": "h", "gru": "zrh", "lstm": "ifco"}
_KERAS1_GATES = {"simple": "h", "gru": "zrh", "lstm": "icfo"}


def read_cell(layer: Layer, kind: Kind, features: ops.Dim, within: str | None) -> ops.RecurrentCell:
    """Declare the weights of a cell, or of a layer that has a cell's settings."""
    units, gates = layer.read("units", int), len(_GATES[kind])
    fused = layer.choice("consume_less", ["cpu", "mem", "gpu"], "cpu") == "gpu" or kind == "simple"
    if layer.writer.stores_gates_apart and not fused:
        shapes = {"W": (features, units), "U": (units, units), "b": (units,)}
        parts = {
            (name, gate): layer.weight(f"{name}_{gate}", shape)
            for gate in _KERAS1_GATES[kind]
            for name, shape in shapes.items()
        }
        by_name = ([parts[name, gate] for gate in _GATES[kind]] for name in shapes)
        kernel, recurrent, bias = map(ops.concatenate, by_name)
    else:
        kernel = layer.weight("kernel", (features, gates * units), within=within)
        recurrent = layer.weight("recurrent_kernel", (units, gates * units), within=within)
        shape = (2, gates * units) if kind == "gru" and layer.get("reset_after", False) else (gates * units,)
        has_bias = layer.get("use_bias", True)
        bias = layer.weight("bias", shape, within=within) if has_bias else ops.zeros(shape, layer.dtype)
    gate = "sigmoid" if kind == "simple" else layer["recurrent_activation"]
    return ops.RecurrentCell(
        kind, kernel, recurrent, bias, layer.activate, lambda x: layer.activate(x, gate), *dropouts(layer)
    )


@converts(*KINDS, "UnifiedGRU", "UnifiedLSTM", mask="own", inert=LOOP_INERT + CELL_INERT)
def recurrent(
    layer: Layer, *inputs: object, initial_state: object = None, constants: object = None
) -> Tensor | list[Tensor]:
    call = read_arguments(layer, inputs, initial_state, constants)
    cell = read_cell(layer, KINDS[layer.class_name.removeprefix("Unified")], call.x.shape[-1], within="cell")
    return recur(layer, call, cell.state_shapes, cell.run)


@converts("CuDNNGRU", "CuDNNLSTM", mask="own", inert="unit_forget_bias")
def cudnn(
    layer: Layer, *inputs: object, initial_state: object = None, constants: object = None
) -> Tensor | list[Tensor]:
    call = read_arguments(layer, inputs, initial_state, constants)
    kind, units = KINDS[layer.class_name.removeprefix("CuDNN")], layer.read("units", int)
    gates = len(_GATES[kind])

    def matrix(name: str, rows: ops.Dim) -> Tensor:
        # cuDNN reads the bytes of each gate's block as (units, rows).
        blocks = ops.split(layer.weight(name, (rows, gates * units)), gates)
        return ops.concatenate([ops.transpose(ops.reshape(block, (units, rows))) for block in blocks])

    kernel, recurrent_kernel = matrix("kernel", call.x.shape[-1]), matrix("recurrent_kernel", units)
    bias = ops.reshape(layer.weight("bias", (2 * gates * units,)), (2, -1))
    bias = bias if kind == "gru" else ops.sum(bias, 0)
    cell = ops.RecurrentCell(kind, kernel, recurrent_kernel, bias, ops.tanh, ops.sigmoid)
    return recur(layer, call, cell.state_shapes, cell.run)
