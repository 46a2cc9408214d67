"""Lambda, and the other places where Keras saves a Python function as bytecode.

`lambdas` is imported where it is used, since most models can do without it.
"""

from typing import Any

from kerasimport import Layer, Tensor, converts, dialects
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.importer.activations import SavedActivation
from kerasimport.importer.converter import NAMED_FUNCTION, MissingCodeError
from kerasimport.support.structures import leaves, replace_leaves


def check_lambda(layer: Layer) -> None:
    check_function(layer, "function")


@converts("Lambda", mask="own", check=check_lambda)
def lambda_layer(layer: Layer, inputs: Any) -> Any:
    outputs = apply_function(layer, "function", inputs)
    if layer.get("mask") is not None:
        return with_saved_masks(layer, outputs, "mask", inputs, masks_of(layer, inputs))
    given = leaves(inputs, Tensor)
    return replace_leaves(
        outputs, Tensor, lambda y: y if _keeps_mask(layer, y, y in given) else layer.masked(y, None)
    )


def _keeps_mask(layer: Layer, y: Tensor, is_input: bool) -> bool:
    """Where a mask is an attribute of its tensor, it stays on an input or on an inner layer's output."""
    return (
        layer.mask_of(y) is not None
        and layer.writer.masks_stay_on_tensors
        and not (is_input and layer.writer.copies_returned_inputs)
        and not layer.writer.compiling_loses_inner_masks
    )


@converts(activation="<lambda>")
def lambda_activation(layer: Layer, x: Tensor) -> Tensor:
    from kerasimport import interpreter

    saved = [layer.get(key) for key in ("activation", "recurrent_activation")]
    saved = [each for each in saved if isinstance(each, dict) and each.get("class_name") == "__lambda__"]
    if not saved:
        message = "its activation is a lambda: the file holds the name '<lambda>', but not its code"
        raise MissingCodeError(message, ("activation", "<lambda>"))
    if saved[0] != saved[-1]:
        raise UnsupportedError("two different lambdas as activations of one layer are not supported")
    function = interpreter.read_function(saved[0])
    layer.show(**interpreter.describe(function))
    y = interpreter.replay(function, dialects.Context.of(layer), layer.defines, [x], {})
    if not isinstance(y, Tensor):
        raise BadFileError("its activation does not give one tensor")
    return y


@converts(activation=NAMED_FUNCTION)
def named_activation(layer: Layer, x: Tensor, saved: SavedActivation, function: str) -> Tensor:
    from kerasimport import interpreter

    if function not in layer.defines and not saved.module:
        layer.warn(
            f"the activation {saved.name!r} is not Keras's, and the file does not say whose it is. "
            f"Assumed: {function}, which --define {saved.name}={function} confirms. If it was your own, "
            "define it as that"
        )
    y = interpreter.replay(
        interpreter.function_named(function), dialects.Context.of(layer), layer.defines, [x], {}
    )
    if not isinstance(y, Tensor):
        raise BadFileError("its activation does not give one tensor")
    return y


def check_function(layer: Layer, key: str) -> None:
    """Show the function under `key`, and refuse it if no input could get through it."""
    from kerasimport import interpreter

    try:
        function = _read(layer, key)
    except interpreter.UndecodedError as error:
        layer.show(**interpreter.describe_refused(error))
        raise
    layer.show(**interpreter.describe(function))
    interpreter.check(function, dialects.Context.of(layer), layer.defines)


def apply_function(layer: Layer, key: str, inputs: Any) -> Any:
    """Call the function under `key` as Keras does: with `arguments`, and any mask or flag that it takes."""
    from kerasimport import interpreter

    function, arguments = _read(layer, key), dict(layer.get("arguments") or {})
    if "mask" in function.parameters:
        arguments["mask"] = masks_of(layer, inputs)
    if "training" in function.parameters and layer.writer.tells_lambdas_of_training:
        arguments["training"] = layer.training
    return interpreter.replay(function, dialects.Context.of(layer), layer.defines, [inputs], arguments)


def masks_of(layer: Layer, inputs: Any) -> Any:
    masks = replace_leaves(inputs, Tensor, layer.mask_of)
    return masks if leaves(masks, Tensor) or (masks and layer.writer.passes_lists_of_absent_masks) else None


def with_saved_masks(layer: Layer, outputs: Any, key: str, *args: Any) -> Any:
    """`outputs`, with the masks that the function under `key` makes of `args`."""
    from kerasimport import interpreter

    masks = interpreter.replay(_read(layer, key), dialects.Context.of(layer), layer.defines, list(args), {})
    tensors = leaves(outputs, Tensor)
    each = [masks[name] for name in sorted(masks)] if isinstance(masks, dict) else masks
    each = [*(each if isinstance(each, list) else [each]), *[None] * len(tensors)]
    masked = [layer.masked(y, mask) for y, mask in zip(tensors, each, strict=False)]
    return masked[0] if isinstance(outputs, Tensor) else masked


def _read(layer: Layer, key: str) -> Any:
    from kerasimport import interpreter

    saved, kind = layer[key], layer.get(f"{key}_type")
    module = layer.get("module" if key == "function" else f"{key}_module")
    if kind != "function":
        layer.show(**{key: "<bytecode>"})
    return interpreter.read_function(saved, by_name=kind == "function", module=str(module or ""))
