"""What every recurrent layer does around its cell: direction, masks, states and the choice of outputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import BadFileError, ShapeError, UnsupportedError

from ..arguments import as_tensors

# From (x, states, mask, reverse, hold) to the outputs in x's order and the last states, as `ops.rnn` does.
Run: TypeAlias = Callable[[Tensor, list[Tensor], Tensor | None, bool, bool], tuple[Tensor, list[Tensor]]]

_DROPOUTS = ("dropout", "recurrent_dropout")
LOOP_INERT = (*_DROPOUTS, "dropout_W", "dropout_U", "unroll", "use_cudnn", "enable_caching_device")
CELL_INERT = (*_DROPOUTS, "implementation", "unit_forget_bias", "enable_caching_device")


class Arguments(NamedTuple):
    source: Tensor
    states: list[Tensor]  # The initial ones, if any.
    x: Tensor  # The source with the batch first.


def read_arguments(
    layer: Layer, inputs: object, initial_state: object, constants: object, takes_constants: bool = False
) -> Arguments:
    """Keras 2 appends the initial states to the inputs."""
    if not takes_constants and (layer.get("num_constants") or as_tensors(constants, 0)):
        raise UnsupportedError("it is called with constants, which only a custom cell can read")
    match ops.tensors_in(inputs):
        case [x, *states] if x.ndim >= 3:
            states = states or as_tensors(initial_state, x.ndim - 1)
            return Arguments(x, states, ops.moveaxis(x, 0, 1) if layer.get("time_major") else x)
    raise ShapeError("it needs an input with axes for the batch, the steps and the features")


def mask_in(layer: Layer, x: Tensor, has_initial_state: bool) -> Tensor | None:
    """The mask that the loop sees. Keras 3 passes one on its own only to a call with one tensor argument."""
    mask = layer.mask_of(x)
    hidden = mask is not None and has_initial_state and layer.given_mask is None
    return None if hidden and layer.writer.initial_state_hides_mask else mask


def mask_out(layer: Layer, x: Tensor) -> Tensor | None:
    """The mask that travels on with the sequence of outputs."""
    mask = layer.mask_of(x)
    return None if mask is None or layer.writer.recurrent_layers_drop_mask else mask


def dropouts(cell: Layer) -> tuple[float, float]:
    """The rates for the input and for the state."""

    def rate(key: str, keras1_key: str) -> float:
        return min(cell.for_training(key, float, cell.for_training(keras1_key, float, 0)), 1)

    return rate("dropout", "dropout_W"), rate("recurrent_dropout", "dropout_U")


def warn_of_dropout(layer: Layer, cell: Layer) -> None:
    if layer.training and any(cell.get(key) for key in _DROPOUTS):
        layer.warn(
            "Keras applies dropout, as it is called with training=True; here it runs deterministically"
        )


def start_from_state(outputs: Tensor, state: Tensor, mask: Tensor, reverse: bool) -> Tensor:
    """`outputs`, with `state` at the masked steps that come before the first real one."""
    counts = ops.cast(mask, "int32")
    seen = ops.flip(ops.cumsum(ops.flip(counts, 1), 1), 1) if reverse else ops.cumsum(counts, 1)
    return ops.where((seen > 0)[..., *[None] * (outputs.ndim - mask.ndim)], outputs, state[:, None])


def recur(
    layer: Layer,
    call: Arguments,
    state_shapes: Sequence[ops.Shape],
    run: Run,
    *,
    output_state: int | None = 0,
    can_zero: bool = True,
    start: Sequence[Tensor] = (),
) -> Tensor | list[Tensor]:
    """Run a cell as the layer's settings say.

    Args:
        output_state: Which of the states is the cell's output, if any.
        can_zero: Whether the layer heeds `zero_output_for_mask`.
        start: The states where none are given or kept, if not zeros.
    """
    source, given, x = call
    time_major, reverse = layer.get("time_major", False), bool(layer.get("go_backwards", False))
    mask = mask_in(layer, source, bool(given))
    mask = ops.moveaxis(mask, 0, 1) if time_major and mask is not None else mask
    if mask is not None and mask.ndim != 2:
        raise UnsupportedError(f"its mask is {mask.type}, and not one flag for each step")
    mask = None if mask is None else _for_each_row(mask, x)
    if mask is not None and mask.shape[1] != x.shape[1] and layer.writer.keeps_masks_in_force:
        # Behind pooling, TF.js still has the mask of all steps, and reads it from the end at which it starts.
        offset = mask.shape[1] - x.shape[1] if reverse else 0
        mask = ops.take(mask, ops.arange(x.shape[1]) + offset, 1, wrap=False)
    hold = not (layer.get("zero_output_for_mask", False) and can_zero and mask is not None)
    hold = hold or (bool(layer.get("unroll")) and layer.writer.unrolling_repeats_masked_steps)
    warn_of_dropout(layer, layer)
    if given and len(given) != len(state_shapes):
        raise BadFileError(f"it has {len(state_shapes)} states, but is given {len(given)}")

    shapes = [(x.shape[0], *shape) for shape in state_shapes]
    kept_shapes = shapes if layer.get("stateful") else []
    kept = [layer.state(f"state_{n}", shape) for n, shape in enumerate(kept_shapes)]
    first = [_for_each_row(ops.cast(state, layer.dtype), x) for state in given or kept]
    x = ops.cast(x, layer.dtype)
    outputs, last = run(
        x, first or list(start) or [ops.zeros(s, layer.dtype) for s in shapes], mask, reverse, hold
    )
    for state, value in zip(kept, last, strict=False):
        layer.update_state(state, value)

    final = outputs[:, 0 if reverse else -1]
    if output_state is not None and (mask is None or (hold and not first)):
        final = last[output_state]  # Which spares the back ends the other steps' outputs.
    elif output_state is not None and mask is not None and hold and _repeats_state(layer):
        outputs, final = start_from_state(outputs, first[output_state], mask, reverse), last[output_state]
    y = final
    if layer.get("return_sequences", False):
        y = ops.flip(outputs, 1) if reverse else outputs
        y = layer.masked(ops.moveaxis(y, 1, 0) if time_major else y, mask_out(layer, source))
    return [y, *last] if layer.get("return_state", False) else y


def _for_each_row(value: Tensor, x: Tensor) -> Tensor:
    """A constant of one row serves them all."""
    return ops.broadcast_to(value, (x.shape[0], *value.shape[1:])) if value.shape[0] == 1 else value


def _repeats_state(layer: Layer) -> bool:
    """Whether a masked step outputs a state, and not the output before it, which is zero at first."""
    is_unrolled = layer.get("unroll") and not layer.writer.unrolling_repeats_state
    return not is_unrolled and layer.writer.repeats_state_when_masked
