"""ConvLSTM in one, two and three dimensions."""

from functools import partial

from kerasimport import Layer, Tensor, converts, ops

from ..windows import convolution_window, is_channels_first, kernel_weight, same_padding, sliding
from .loop import CELL_INERT, LOOP_INERT, dropouts, read_arguments, recur


@converts("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", mask="own", inert=LOOP_INERT + CELL_INERT)
def conv_lstm(
    layer: Layer, *inputs: object, initial_state: object = None, constants: object = None
) -> Tensor | list[Tensor]:
    call = read_arguments(layer, inputs, initial_state, constants)
    x, channels_first, filters = call.x, is_channels_first(layer), layer.read("filters", int)
    channels, sizes = (x.shape[2], x.shape[3:]) if channels_first else (x.shape[-1], x.shape[2:-1])
    if "strides" not in layer:
        layer.warn("Keras 1 does not save this layer's `subsample`, so it is taken to be 1")
    window = convolution_window(layer, sizes)
    kernel, recurrent_kernel, bias = _weights(layer, window.size, channels, filters)
    cells = window.output_sizes(sizes)
    ones = (1,) * len(sizes)
    border = same_padding(layer, ops.Window(window.size, ones, ones), cells, [n // 2 for n in window.size])

    input_dropout, dropout = dropouts(layer)

    def inward(tensor: Tensor, axis: int = 1) -> Tensor:
        return ops.moveaxis(tensor, axis, -1) if channels_first else tensor

    def outward(tensor: Tensor, axis: int = 1) -> Tensor:
        return ops.moveaxis(tensor, -1, axis) if channels_first else tensor

    def activate(tensor: Tensor, key: str = "activation") -> Tensor:
        return inward(layer.activate(outward(tensor), layer[key]))

    def step(projected: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        seen = ops.noise(states[0], dropout, lasts=True)
        gates = projected + ops.conv(seen, recurrent_kernel, padding=border)
        h, c = ops.lstm_update(gates, states[1], activate, partial(activate, key="recurrent_activation"))
        return h, [h, c]

    def run(
        x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        frames = ops.reshape(
            inward(ops.noise(x, input_dropout, [1]), 2), (x.shape[0] * x.shape[1], *sizes, channels)
        )
        projected = ops.conv(frames, kernel, *sliding(window)) + bias
        projected = ops.reshape(projected, (*x.shape[:2], *projected.shape[1:]))
        outputs, last = ops.rnn(step, projected, [inward(state) for state in states], mask, reverse, hold)
        return outward(outputs, 2), [outward(state) for state in last]

    shape = (filters, *cells) if channels_first else (*cells, filters)
    can_zero = bool(layer.get("zero_output_for_mask")) and layer.writer.conv_lstm_zeroes_masked_steps
    return recur(layer, call, [shape, shape], run, can_zero=can_zero)


def _weights(layer: Layer, size: tuple[int, ...], channels: ops.Dim, filters: int) -> list[Tensor]:
    """The kernel, recurrent kernel and bias, with the gates in the order i, f, c, o."""
    if layer.writer.stores_gates_apart:
        gates = {
            gate: [
                kernel_weight(layer, f"W_{gate}", size, channels, filters),
                kernel_weight(layer, f"U_{gate}", size, filters, filters),
                layer.weight(f"b_{gate}", (filters,)),
            ]
            for gate in "icfo"
        }
        return [ops.concatenate([gates[gate][part] for gate in "ifco"]) for part in range(3)]
    kernel = kernel_weight(layer, "kernel", size, channels, 4 * filters, within="cell")
    recurrent_kernel = kernel_weight(layer, "recurrent_kernel", size, filters, 4 * filters, within="cell")
    if not layer.get("use_bias", True):
        return [kernel, recurrent_kernel, ops.constant(0, layer.dtype)]
    return [kernel, recurrent_kernel, layer.weight("bias", (4 * filters,), within="cell")]
