"""Lambda, and the ways in which Keras calls a function that a layer holds."""

from kerasimport import Layer, Tensor, converts, ops


@converts("Lambda", mask="own", check=lambda layer: layer.code("function").check())
def lambda_layer(layer: Layer, inputs: object) -> object:
    outputs = apply_function(layer, "function", inputs)
    if layer.get("mask") is not None:
        return with_masks(layer, outputs, layer.code("mask")(inputs, masks_of(layer, inputs)))
    given, writer = ops.tensors_in(inputs), layer.writer

    def finished(y: Tensor) -> Tensor:
        """Where a mask is an attribute of its tensor, it stays on an input or on an inner layer's output."""
        if layer.mask_of(y) is None or not writer.masks_stay_on_tensors:
            return layer.masked(y, None)
        is_lost = (y in given and writer.copies_returned_inputs) or writer.compiling_loses_inner_masks
        return layer.masked(y, None) if is_lost else y

    return ops.map_tensors(finished, outputs)


def apply_function(layer: Layer, key: str, inputs: object) -> object:
    """Call the function under `key` as Keras does: with `arguments`, and any mask or flag that it takes."""
    function, saved = layer.code(key), layer.read("arguments", dict[str, object], None)
    arguments = dict(saved or {})
    if "mask" in function.parameters:
        arguments["mask"] = masks_of(layer, inputs)
    if "training" in function.parameters and layer.writer.tells_lambdas_of_training:
        arguments["training"] = layer.training
    return function(inputs, **arguments)


def masks_of(layer: Layer, inputs: object) -> object:
    masks = ops.map_tensors(layer.mask_of, inputs)
    return masks if ops.tensors_in(masks) or (masks and layer.writer.passes_lists_of_absent_masks) else None


def with_masks(layer: Layer, outputs: object, masks: object) -> object:
    """`outputs`, with the masks that a function has made for them."""
    tensors = ops.tensors_in(outputs)
    each = [masks[name] for name in sorted(masks)] if isinstance(masks, dict) else masks
    each = [*(each if isinstance(each, list) else [each]), *[None] * len(tensors)]
    masked = [layer.masked(y, mask) for y, mask in zip(tensors, each, strict=False)]
    return masked[0] if isinstance(outputs, Tensor) else masked
