"""Puts known sizes in place of unknown ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kerasimport.errors import DataError, ShapeError
from kerasimport.ir import Dim, Graph, Node, Op, Size, Tensor
from kerasimport.ir.primitives import Constant, Input, Loop
from kerasimport.ir.sizes import substitute, symbol_name
from kerasimport.ir.types import format_shape
from kerasimport.support.structures import leaves, replace_leaves


def bind_sizes(tensors: Sequence[Tensor], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    """The value of each symbol, given the real shapes of `tensors`."""
    pairs = (zip(x.shape, shape, strict=True) for x, shape in zip(tensors, shapes, strict=True))
    return {name: got for axes in pairs for size, got in axes if (name := symbol_name(size))}


def resolve(value: Any, sizes: Mapping[str, Dim]) -> Any:
    """A size or a structure of sizes, with `sizes` in place of their symbols."""
    return replace_leaves(value, Size, lambda size: substitute(size, sizes))


def has_unknowns(op: Op) -> bool:
    return not isinstance(op, Constant) and bool(leaves(list(vars(op).values()), Size))


def specialize(graph: Graph, sizes: Mapping[str, Dim]) -> Graph:
    """`graph` for these sizes. Every op checks its operands again, so data that does not fit fails here."""
    sources = [specialize_input(x, sizes) for x in graph.inputs]
    return graph.rewrite(lambda node, inputs: specialize_node(node, inputs, sizes), sources)


def specialize_input(x: Tensor, sizes: Mapping[str, Dim]) -> Tensor:
    return Input(input_name(x), x.type.with_shape(resolve(x.shape, sizes)))()


def input_name(x: Tensor) -> str:
    return x.node.op.name if isinstance(x.node.op, Input) else x.node.layer


def specialize_node(node: Node, inputs: tuple[Tensor, ...], sizes: Mapping[str, Dim]) -> tuple[Tensor, ...]:
    op = node.op
    try:
        if isinstance(op, Loop):
            op = replace(op, body=specialize(op.body, sizes))
        elif has_unknowns(op):
            op = replace(op, **resolve(vars(op), sizes))
        results = node.outputs if op is node.op and inputs == node.inputs else op.apply(*inputs)
        for result, expected in zip(results, node.types, strict=True):
            shape = resolve(expected.shape, sizes)
            if shape != result.shape and not leaves([shape, result.shape], Size):
                raise ShapeError(
                    f"it gives the shape {format_shape(result.shape)}, not {format_shape(shape)}"
                )
    except ShapeError as error:
        given = ", ".join(f"{name} = {size}" for name, size in sizes.items())
        raise DataError(f"Inputs with {given} do not fit layer {node.layer!r}: {error}.") from error
    return results
