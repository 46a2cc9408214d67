"""Removes identities, computes what is constant, and computes nothing twice."""

from dataclasses import replace

from kerasimport.ir import Graph, Node, Op, Tensor
from kerasimport.ir.graph import as_tuple
from kerasimport.ir.primitives import (
    Activation,
    Binary,
    Broadcast,
    Cast,
    Constant,
    Identity,
    Recurrent,
    Reshape,
    Scan,
    Slice,
    StopGradient,
    Transpose,
    constant_value,
)
from kerasimport.passes.constants import evaluate


def simplify(graph: Graph) -> Graph:
    made: dict[tuple[Op, tuple[Tensor, ...]], tuple[Tensor, ...]] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        op = node.op
        if isinstance(op, Scan):
            op = replace(op, body=simplify(op.body))
        if (
            isinstance(op, Recurrent)
            and op.sequences
            and len(op.reverse) == 1
            and not graph.uses[node.outputs[0]]
        ):
            states = replace(op, sequences=False, hold=False).apply(*inputs)
            return states[0], *states  # Nothing reads the first.
        if (op, inputs) not in made:
            results = _shortcut(op, inputs) or evaluate(op, inputs)
            unchanged = op is node.op and inputs == node.inputs
            made[op, inputs] = as_tuple(results or (node.outputs if unchanged else op.apply(*inputs)))
        return made[op, inputs]

    return graph.rewrite(rule)


def _shortcut(op: Op, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    if not inputs:
        return None
    x = inputs[0]
    match op, x.node.op:
        case Identity() | StopGradient() | Activation("linear"), _:
            return (x,)
        case Cast(dtype), _ if dtype == x.dtype:
            return (x,)
        case Reshape(shape) | Broadcast(shape), _ if shape == x.shape:
            return (x,)
        case Transpose(order), _ if order == tuple(range(x.ndim)):
            return (x,)
        case Reshape(), Reshape():
            return _shortcut(op, x.node.inputs) or op.apply(*x.node.inputs)[:1]
        case Transpose(order), Transpose(earlier):
            both = Transpose(tuple(earlier[axis] for axis in order))
            return _shortcut(both, x.node.inputs) or (both(*x.node.inputs),)
        case Slice(_, None, None, -1), Slice() if op == x.node.op:
            return (x.node.inputs[0],)
        case Binary("add" | "multiply"), Constant() if constant_value(inputs[1]) is None:
            return _shortcut(op, inputs[::-1]) or (op(*inputs[::-1]),)  # Later passes expect constants last.
        case Binary("multiply" | "divide"), _ if _is_scalar(inputs[1], 1):
            return (x,)
        case Binary("add" | "subtract"), _ if _is_scalar(inputs[1], 0):
            return (x,)
    return None


def _is_scalar(tensor: Tensor, number: int) -> bool:
    value = constant_value(tensor)
    return value is not None and value.ndim == 0 and bool(value == number)
