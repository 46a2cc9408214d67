"""Reads `inbound_nodes`, and the references to tensors in them."""

import re
from collections.abc import Container
from typing import Any

import numpy as np

from kerasimport.spec.entries import damaged
from kerasimport.spec.layers import OP_LAYERS, CallSpec, Ref
from kerasimport.spec.values import array_of
from kerasimport.support.structures import leaves

# What a layer's further arguments are called, where Keras 3 saved them by position.
_POSITIONS = {
    r"(Simple)?RNN|GRU|LSTM|ConvLSTM\dD|Bidirectional": ("initial_state", "mask", "training"),
    r"(SimpleRNN|GRU|LSTM)Cell": ("states", "training"),
    r"Softmax|GlobalAveragePooling1D": ("mask",),
    r"BatchNormalization|TimeDistributed": ("training", "mask"),
}
# These may take a list, which an HDF5 file spreads over several arguments.
_POSITIONS_AFTER_LISTS = {
    r"Lambda": ("mask", "training"),
    r"(Additive)?Attention": ("mask", "training", "return_attention_scores", "use_causal_mask"),
    r"Functional|Sequential": ("training", "mask"),
}
_FIRST_PARAMETERS = ("inputs", "sequences", "sequence", "x", "data")


def read_call(node: object, class_name: str, names: Container[str]) -> CallSpec:
    """One entry of `inbound_nodes`. `names` tells a reference from a list that only looks like one."""
    match node:
        case {"args": [*args], "kwargs": dict(keywords), **others} if not others:
            return CallSpec(args, keywords)
    kwargs: dict[str, object] = {}

    def argument(entry: object) -> object:
        match entry:
            case [str(layer), int(call), index, *rest]:
                named = rest[0] or {} if rest else {}
                if not isinstance(named, dict):
                    raise damaged(f"{named!r:.60} is no call's keywords")
                kwargs.update(named)
                if layer == "_CONSTANT_VALUE":
                    return index if class_name in OP_LAYERS else _array_of(index)
                if isinstance(index, int):
                    return Ref(layer, call, index)
            case dict():
                return {key: argument(item) for key, item in entry.items()}
            case [*items]:
                return [argument(item) for item in items]
        raise damaged(f"{entry!r:.60} is no reference to a tensor")

    first = argument(node)
    if isinstance(first, list) and len(first) == 1 and class_name not in OP_LAYERS:
        first = first[0]
    return CallSpec([first], read_refs(kwargs, names))


def with_named_arguments(call: CallSpec, class_name: str) -> CallSpec:
    """A call of a built-in layer as Keras 2 saves it: the inputs by position, and all else by name."""
    args, kwargs = call.args, dict(call.kwargs)
    if not args:
        args = [kwargs.pop(name) for name in _FIRST_PARAMETERS if name in kwargs]
    if len(args) < 2:
        return CallSpec(args, kwargs)
    is_spread = all(isinstance(each, Ref | np.ndarray) for each in args)
    for classes, names in (_POSITIONS | ({} if is_spread else _POSITIONS_AFTER_LISTS)).items():
        if re.fullmatch(classes, class_name) and len(args) <= len(names) + 1:
            return CallSpec(args[:1], kwargs | dict(zip(names, args[1:], strict=False)))
    return CallSpec(args, kwargs)


def _array_of(value: object) -> object:
    """A constant among the inputs, which as a list could not be told from a list of inputs."""
    if not isinstance(value, list) or leaves(value, str):
        return value
    array = array_of(value)
    return array.astype("int32") if array.dtype.kind == "i" else array


def read_refs(value: object, names: Container[str]) -> Any:
    """`value`, with a Ref in place of each bare [layer, call, index]."""
    match value:
        case [str(layer), int(call), int(index)] if layer in names:
            return Ref(layer, call, index)
        case dict():
            return {key: read_refs(item, names) for key, item in value.items()}
        case list() | tuple():
            return type(value)(read_refs(item, names) for item in value)
    return value
