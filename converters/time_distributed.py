"""TimeDistributed."""

from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Graph
from kerasimport.ir.rows import mixing_node
from kerasimport.support.structures import leaves, replace_leaves


@converts("TimeDistributed", mask="own", autocast=False)
def time_distributed(layer: Layer, inputs: Any) -> Any:
    """The inner layer runs once, on all steps as one batch."""
    inner, first = layer.sublayer("layer", layer["layer"]), leaves(inputs, Tensor)[0]
    if inner.get("stateful"):
        raise UnsupportedError("its inner layer is stateful, so each step would depend on the one before")
    steps, mask = first.shape[:2], layer.mask_of(first)

    def folded(x: Tensor) -> Tensor:
        return ops.reshape(x, (steps[0] * steps[1], *x.shape[2:]))

    def fold(x: Tensor) -> Tensor:
        outer = layer.mask_of(x)
        handed_in = outer is not None and _hands_masks_through(layer)
        return layer.masked(folded(x), folded(outer) if outer is not None and handed_in else None)

    def unfold(y: Tensor) -> Tensor:
        own, kept = layer.mask_of(y), mask
        if (own is not None or mask is not None) and layer.writer.time_distributed_drops_mask:
            kept = None
        elif (own is not None or (mask is not None and mask.ndim > 2)) and _reads_inner_mask(layer):
            if own is not None:
                kept = ops.reshape(own, (*steps, *own.shape[1:]))
            elif mask is not None:
                kept = ops.any(mask, range(2, mask.ndim))
        y = ops.reshape(y, (*steps, *y.shape[1:]))
        return layer.masked(_holding(y, mask) if mask is not None and _loops_as_rnn(layer) else y, kept)

    rows = replace_leaves(inputs, Tensor, fold)
    outputs = inner(rows)
    if _mixes_rows(layer, rows, outputs) and (
        layer.writer.time_distributed_steps or _steps_fixed_batch(layer)
    ):
        return _step_by_step(layer, inner, inputs, replace_leaves(outputs, Tensor, unfold))
    return replace_leaves(outputs, Tensor, unfold)


def _steps_fixed_batch(layer: Layer) -> bool:
    if not layer.batch_is_fixed:
        return False
    # TensorFlow 1 takes these for custom layers, since it exports them under v1 names only.
    like_custom = layer["layer"]["class_name"].removesuffix("V1") in ("BatchNormalization", "GRU", "LSTM")
    if not layer.sublayer("layer", layer["layer"]).is_built_in:
        return not layer.writer.time_distributed_steps
    return layer.writer.time_distributed_steps_fixed_batches or (
        like_custom and layer.writer.takes_v1_layers_for_custom
    )


def _loops_as_rnn(layer: Layer) -> bool:
    return _steps_fixed_batch(layer) and layer.writer.time_distributed_masks_its_loop


def _holding(y: Tensor, mask: Tensor) -> Tensor:
    """`y`, where a masked step has the output before it, which is zero at first."""
    if mask.ndim != 2:
        raise UnsupportedError(f"its mask is {mask.type}, and not one flag for each step")
    first = ops.zeros((y.shape[0], *y.shape[2:]), y.dtype)
    return ops.rnn(lambda step, _: (step, [step]), y, [first], mask)[0]


def _hands_masks_through(layer: Layer) -> bool:
    return layer.writer.time_distributed_hands_mask_in and not _steps_fixed_batch(layer)


def _reads_inner_mask(layer: Layer) -> bool:
    if layer.batch_is_fixed and layer.writer.fixed_batch_hides_inner_mask:
        return False
    return _hands_masks_through(layer) and not layer.writer.time_distributed_steps


def _mixes_rows(layer: Layer, rows: Any, outputs: Any) -> bool:
    given = leaves(rows, Tensor)
    masks = leaves([layer.mask_of(x) for x in given], Tensor)
    return mixing_node(Graph([*given, *masks], leaves(outputs, Tensor))) is not None


def _step_by_step(layer: Layer, inner: Layer, inputs: Any, at_once: Any) -> Any:
    """Where Keras loops over time, batch statistics are those of one step. `at_once` gives the masks."""
    count = leaves(inputs, Tensor)[0].shape[1]
    if not isinstance(count, int):
        raise UnsupportedError(
            "its inner layer takes statistics of each step's batch, and the steps are unknown"
        )

    def at(step: int) -> list[Tensor]:
        def item(x: Tensor) -> Tensor:
            mask = layer.mask_of(x) if _hands_masks_through(layer) else None
            return layer.masked(x[:, step], None if mask is None else mask[:, step])

        return leaves(inner(replace_leaves(inputs, Tensor, item)), Tensor)

    sequences = zip(*map(at, range(count)), strict=True)
    return replace_leaves(
        at_once, Tensor, lambda y: layer.masked(ops.stack(next(sequences), 1), layer.mask_of(y))
    )
