"""TimeDistributed."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError, UnsupportedError


@converts("TimeDistributed", mask="own", autocast=False)
def time_distributed(layer: Layer, inputs: object) -> object:
    """The inner layer runs once, on all steps as one batch."""
    inner, given = _inner(layer), ops.tensors_in(inputs)
    if min((x.ndim for x in given), default=0) < 2:
        raise ShapeError("its inputs need a time axis behind the batch")
    if inner.get("stateful"):
        raise UnsupportedError("its inner layer is stateful, so each step would depend on the one before")
    steps, mask = given[0].shape[:2], layer.mask_of(given[0])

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
        if mask is not None and _steps_fixed_batch(layer) and layer.writer.time_distributed_masks_its_loop:
            y = _holding(y, mask)
        return layer.masked(y, kept)

    rows = ops.map_tensors(fold, inputs)
    outputs = inner(rows)
    mixes = ops.mixes_rows([rows, ops.map_tensors(layer.mask_of, rows)], outputs)
    if mixes and (layer.writer.time_distributed_steps or _steps_fixed_batch(layer)):
        return _step_by_step(layer, inner, inputs, ops.map_tensors(unfold, outputs))
    return ops.map_tensors(unfold, outputs)


def _inner(layer: Layer) -> Layer:
    return layer.sublayer("layer", layer.read("layer", dict[str, object]))


def _steps_fixed_batch(layer: Layer) -> bool:
    if not layer.batch_is_fixed:
        return False
    # TensorFlow 1 takes these for custom layers, since it exports them under v1 names only.
    like_custom = _inner(layer).class_name.removesuffix("V1") in ("BatchNormalization", "GRU", "LSTM")
    if not _inner(layer).is_built_in:
        return not layer.writer.time_distributed_steps
    return layer.writer.time_distributed_steps_fixed_batches or (
        like_custom and layer.writer.takes_v1_layers_for_custom
    )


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


def _step_by_step(layer: Layer, inner: Layer, inputs: object, at_once: object) -> object:
    """Where Keras loops over time, batch statistics are those of one step. `at_once` gives the masks."""
    count = ops.tensors_in(inputs)[0].shape[1]
    if not isinstance(count, int):
        raise UnsupportedError(
            "its inner layer takes statistics of each step's batch, and the steps are unknown"
        )

    def at(step: int) -> list[Tensor]:
        def item(x: Tensor) -> Tensor:
            mask = layer.mask_of(x) if _hands_masks_through(layer) else None
            return layer.masked(x[:, step], None if mask is None else mask[:, step])

        return ops.tensors_in(inner(ops.map_tensors(item, inputs)))

    sequences = zip(*map(at, range(count)), strict=True)
    return ops.map_tensors(lambda y: layer.masked(ops.stack(next(sequences), 1), layer.mask_of(y)), at_once)
