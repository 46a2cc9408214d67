"""What every recurrent layer does around its cell: direction, masks, states and the choice of outputs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.ir import Shape
from kerasimport.structures import leaves

# From (x, states, mask, reverse, hold) to the outputs in x's order and the last states, as `ops.rnn` does.
Run: TypeAlias = Callable[[Tensor, list[Tensor], Tensor | None, bool, bool], tuple[Tensor, list[Tensor]]]

LOOP_INERT = ("unroll", "dropout", "recurrent_dropout", "dropout_W", "dropout_U", "use_cudnn")
CELL_INERT = ("dropout", "recurrent_dropout", "implementation", "unit_forget_bias")


def sequence_and_states(layer: Layer, inputs: Any, initial_state: Any) -> tuple[Tensor, list[Tensor]]:
    """The input, batch first, and any initial states: Keras 2 appends those to the inputs."""
    if layer.get("num_constants"):
        raise UnsupportedError("an RNN with constants is not supported")
    x, *states = leaves(inputs, Tensor)
    return ops.moveaxis(x, 0, 1) if layer.get("time_major") else x, states or leaves(initial_state, Tensor)


def recur(
    layer: Layer,
    inputs: Any,
    initial_state: Any,
    state_shapes: Sequence[Shape],
    run: Run,
    *,
    outputs_h: bool = True,
) -> Tensor | list[Tensor]:
    """Run a cell as the layer's settings say. `outputs_h` tells that the cell's output is its first state."""
    x, given = sequence_and_states(layer, inputs, initial_state)
    time_major, reverse = layer.get("time_major", False), bool(layer.get("go_backwards", False))
    hold = not layer.get("zero_output_for_mask", False)
    saved_mask = layer.mask_of(leaves(inputs, Tensor)[0])
    mask = ops.moveaxis(saved_mask, 0, 1) if time_major and saved_mask is not None else saved_mask
    if layer.training and any(layer.get(key) for key in ("dropout", "recurrent_dropout")):
        layer.warn(
            "Keras applies dropout, as it is called with training=True; here it runs deterministically"
        )
    if given and len(given) != len(state_shapes):
        raise BadFileError(f"it has {len(state_shapes)} states, but is given {len(given)}")

    shapes = [(x.shape[0], *shape) for shape in state_shapes]
    kept = (
        [layer.state(f"state_{n}", shape) for n, shape in enumerate(shapes)] if layer.get("stateful") else []
    )
    first = [ops.cast(state, layer.dtype) for state in given or kept]
    outputs, last = run(
        ops.cast(x, layer.dtype), first or [ops.zeros(s, layer.dtype) for s in shapes], mask, reverse, hold
    )
    for state, value in zip(kept, last, strict=False):
        layer.update_state(state, value)

    if layer.get("return_sequences", False):
        y = ops.flip(outputs, 1) if reverse else outputs
        y = layer.masked(ops.moveaxis(y, 1, 0) if time_major else y, saved_mask)
    elif outputs_h and (mask is None or (hold and not first)):
        y = last[0]  # Which spares the back ends the other steps' outputs.
    else:
        y = outputs[:, 0 if reverse else -1]
    return [y, *last] if layer.get("return_state", False) else y
