"""Removes identities, computes what is constant, and computes nothing twice."""

from dataclasses import replace

from kerasimport.ir import Graph, Node, Op, Tensor
from kerasimport.ir import primitives as p
from kerasimport.passes.constants import evaluate


def simplify(graph: Graph) -> Graph:
    made: dict[tuple[Op, tuple[Tensor, ...]], tuple[Tensor, ...]] = {}

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        op = node.op
        if isinstance(op, p.Loop):
            op = replace(op, body=simplify(op.body))
        match op:
            case p.Recurrent(reverse=[_], sequences=True) if not graph.uses[node.outputs[0]]:
                states = replace(op, sequences=False, hold=False).apply(*inputs)
                return states[0], *states  # Nothing reads the first.
        if (results := made.get((op, inputs))) is None:
            unchanged = op is node.op and inputs == node.inputs
            results = shortcut(op, inputs) or evaluate(op, inputs)
            made[op, inputs] = results = results or (node.outputs if unchanged else op.apply(*inputs))
        return results

    return graph.rewrite(rule)


def shortcut(op: Op, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    if not inputs:
        return None
    x = inputs[0]
    match op, x.node.op:
        case p.Identity() | p.StopGradient() | p.Activation("linear"), _:
            return (x,)
        case p.Cast(dtype), _ if dtype == x.dtype:
            return (x,)
        case p.Reshape(shape) | p.Broadcast(shape), _ if shape == x.shape:
            return (x,)
        case p.Transpose(order), _ if order == tuple(range(x.ndim)):
            return (x,)
        case p.Reshape(), p.Reshape():
            return shortcut(op, x.node.inputs) or op.apply(*x.node.inputs)[:1]
        case p.Transpose(order), p.Transpose(earlier):
            both = p.Transpose(tuple(earlier[axis] for axis in order))
            return shortcut(both, x.node.inputs) or (both(*x.node.inputs),)
        case p.Slice(_, None, None, -1), p.Slice() if op == x.node.op:
            return (x.node.inputs[0],)
        case p.Where(), _ if inputs[1] == inputs[2] and not x.ndim:
            return (inputs[1],)
        case p.Binary("add" | "multiply"), p.Constant() if p.constant_value(inputs[1]) is None:
            return shortcut(op, inputs[::-1]) or (op(*inputs[::-1]),)  # Later passes expect constants last.
        case p.Binary("multiply" | "divide"), _ if _is_scalar(inputs[1], 1):
            return (x,)
        case p.Binary("add" | "subtract"), _ if _is_scalar(inputs[1], 0):
            return (x,)
    return None


def _is_scalar(tensor: Tensor, number: int) -> bool:
    value = p.constant_value(tensor)
    return value is not None and value.ndim == 0 and bool(value == number)
