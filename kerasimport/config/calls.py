"""Reads `inbound_nodes`, and the references to tensors in them."""

from collections.abc import Container
from typing import Any

from kerasimport.config.spec import Call, Ref

# These keep the structure of their first argument; for other layers a list of one is that one.
_OP_LAYERS = ("TFOpLambda", "SlicingOpLambda", "InstanceMethod", "InstanceProperty", "ClassMethod")


def read_call(node: Any, class_name: str, names: Container[str]) -> Call:
    """One entry of `inbound_nodes`. `names` tells a reference from a list that only looks like one."""
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"} and isinstance(node["kwargs"], dict):
        return Call(list(node["args"]), dict(node["kwargs"]))
    kwargs: dict[str, Any] = {}

    def argument(entry: Any) -> Any:
        match entry:
            case [str(layer), int(call), index, *rest]:
                kwargs.update(*rest[:1] if rest and rest[0] else ())
                return index if layer == "_CONSTANT_VALUE" else Ref(layer, call, int(index))
            case dict():
                return {key: argument(item) for key, item in entry.items()}
            case [*items]:
                return [argument(item) for item in items]
        raise ValueError(f"{entry!r:.60} is no reference to a tensor")

    first = argument(node)
    if isinstance(first, list) and len(first) == 1 and class_name not in _OP_LAYERS:
        first = first[0]
    return Call([first], read_refs(kwargs, names))


def read_refs(value: Any, names: Container[str]) -> Any:
    """`value`, with a Ref in place of each bare [layer, call, index]."""
    match value:
        case [str(layer), int(call), int(index)] if layer in names:
            return Ref(layer, call, index)
        case dict():
            return {key: read_refs(item, names) for key, item in value.items()}
        case list() | tuple():
            return type(value)(read_refs(item, names) for item in value)
    return value
