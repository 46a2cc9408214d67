"""Prepares a call's arguments. One that could change the numbers is either read or refused."""

from typing import TypeGuard

import numpy as np

from kerasimport import ops
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.importer.converter import Converter, signature_of
from kerasimport.importer.policies import policy_name
from kerasimport.ir import Operand, Tensor
from kerasimport.spec.layers import GraphSpec, LayerSpec, Ref
from kerasimport.spec.writer import Writer
from kerasimport.support.kinds import conforms, spell
from kerasimport.support.structures import leaves

_EXACT_DTYPES = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "bool")


def named_masks(argument: object, masks: object) -> list[Tensor | None]:
    """The mask that a call names for each tensor of its first argument, in the order in which they stand."""
    if isinstance(argument, Tensor):
        if isinstance(masks, list | tuple) and not _is_constant(masks):
            return named_masks(argument, masks[0] if masks else None)
        if isinstance(masks, Tensor | None):
            return [masks]
        if not _is_constant(masks):
            raise UnsupportedError(f"it is called with {masks!r:.60} as a mask")
        return [ops.constant(masks)]
    if isinstance(argument, dict):
        if not isinstance(masks, dict | None):
            masks = dict(zip(sorted(argument, key=str), _listed(masks, argument), strict=False))
        return [mask for key, x in argument.items() for mask in named_masks(x, (masks or {}).get(key))]
    if not isinstance(argument, list | tuple):
        return [None] * len(leaves(argument, Tensor))
    each = [*_listed(masks, argument), *[None] * len(argument)]
    return [mask for x, own in zip(argument, each, strict=False) for mask in named_masks(x, own)]


def _listed(masks: object, inputs: object) -> list[object]:
    """tf.keras saves one constant mask just as it saves a list of them, so only the rank tells."""
    if not isinstance(masks, list | tuple):
        return [masks]
    ranks = [x.ndim for x in leaves(inputs, Tensor)[:1]]
    return [masks] if _is_constant(masks) and [ops.constant(masks).ndim] < ranks else list(masks)


def _is_constant(value: object) -> TypeGuard[Operand]:
    """Whether it is a number, or nested lists of those of which an array can be made."""
    if not isinstance(value, list | tuple):
        return isinstance(value, bool | int | float)
    return bool(value) and all(map(_is_constant, value)) and len({np.shape(each) for each in value}) == 1


def check_arguments(converter: Converter, args: list[object], kwargs: dict[str, object]) -> None:
    # A user's converter is wrapped, and its own TypeError names its line.
    signature = signature_of(converter.function, follow_wrapped=False)
    try:
        bound = signature.bind(None, *args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"its converter does not take the call's arguments: {error}") from None
    for name, value in list(bound.arguments.items())[1:] if converter.is_typed else ():
        parameter = signature.parameters[name]
        for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
            if not conforms(each, parameter.annotation):
                raise UnsupportedError(
                    f"it takes {spell(parameter.annotation)}, but is called with {each!r:.60}"
                )


def model_inputs(
    model: GraphSpec, writer: Writer, args: list[object], kwargs: dict[str, object]
) -> list[Tensor]:
    """A nested model's arguments, in the order of its inputs."""
    if unread := [name for name, value in kwargs.items() if value is not None]:
        raise UnsupportedError(f"it is called with the argument {unread[0]!r:.60}, which no model reads")
    refs = leaves(model.inputs, Ref)
    names = sorted(model.inputs, key=str) if isinstance(model.inputs, dict) else [ref.layer for ref in refs]
    inputs = leaves(args, Tensor)
    if args and isinstance(args[0], dict) and set(names) <= set(args[0]):
        named = leaves([args[0][name] for name in names], Tensor)
        if named != inputs and (len(inputs) != len(refs) or writer.matches_dicts_to_input_names):
            inputs = named
    if len(refs) != len(inputs) or leaves(args, bool):
        raise BadFileError(f"it takes {len(refs)} inputs, but is called with {len(inputs)}")
    return inputs


def fitted(x: Tensor, source: LayerSpec, writer: Writer) -> Tensor:
    """`x` with the dtype of a nested model's InputLayer, and with or without a last axis of one, as it is."""
    shape, dtype = source.config["batch_input_shape"], policy_name(source.config["dtype"])
    y = x
    if isinstance(shape, list | tuple) and shape and x.ndim == len(shape) + 1 and x.shape[-1] == 1:
        y = x[..., 0]
    elif isinstance(shape, list | tuple) and x.ndim == len(shape) - 1 and shape[-1] == 1:
        y = x[..., None]
    if dtype in _EXACT_DTYPES and x.dtype.kind in "biuf":
        y = ops.cast(y, dtype)
    return y if y != x and writer.fits_inputs_to_nested_models else x
