"""Has a graph report its bad indices, since ONNX Runtime's CUDA provider reads zeros for them."""

from collections.abc import Sequence
from dataclasses import replace

from kerasimport import ops
from kerasimport.errors import DataError
from kerasimport.ir import Graph, NDArray, Node, Tensor
from kerasimport.ir.primitives import Gather, Input, Scan, TakeAlong, While, constant_value
from kerasimport.ir.primitives.text import Lookup
from kerasimport.support.frozen import frozen

NOT_IN_VOCABULARY = -2  # The mask token may have the id -1.


@frozen
class Site:
    """A place that reports its lowest and highest bad index, or zeros, and the size of its axis."""

    layer: str
    of_tokens: bool = False

    def check(self, report: NDArray) -> None:
        """Inside a loop, `report` has a further axis for the steps."""
        low, high = report[0].min(initial=0), report[1].max(initial=0)
        if low or high:
            cause = f"the index {high or low} is outside 0 to {report[2].max() - 1}"
            cause = "a token is not in the vocabulary" if self.of_tokens else cause
            raise DataError(f"The data does not fit layer {self.layer!r}: {cause}.")


def with_index_reports(graph: Graph) -> tuple[Graph, list[Site]]:
    """The graph with a further output for each site. It reads index 0 in place of a bad one."""
    sites: list[Site] = []
    reports: list[Tensor] = []

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        match node.op, inputs:
            case Scan() as op, _:
                body, inner = with_index_reports(op.body)
                results = replace(op, body=body).apply(*inputs)
                sites.extend(inner)
                reports.extend(results[len(node.types) :])
                return results[: len(node.types)]
            case While() as op, _:
                body, inner = with_index_reports(op.body)
                results = _with_carried_reports(op, body, inputs)
                sites.extend(inner)
                reports.extend(results[op.carries :])
                return results[: op.carries]
            case Lookup(vocabulary) as op, [tokens] if not vocabulary.unknown:
                ids = op(tokens)
                sites.append(Site(node.layer, of_tokens=True))
                reports.append(_report(ops.where(ops.equal(ids, NOT_IN_VOCABULARY), ids, 0), ops.constant(0)))
                return ids
            case Gather() | TakeAlong() as op, [x, indices]:
                size, wraps = x.shape[op.axis], not isinstance(op, Gather) or op.wrap
                known = constant_value(indices)
                if known is not None and isinstance(size, int) and ((known >= 0) & (known < size)).all():
                    return None
                indices = ops.cast(indices, "int64")
                bad = ops.where((indices < (-size if wraps else 0)) | (indices >= size), indices, 0)
                sites.append(Site(node.layer))
                reports.append(_report(bad, ops.constant(size)))
                return (Gather(op.axis) if isinstance(op, Gather) else op)(x, indices - bad)
        return None

    watched = graph.rewrite(rule)
    return Graph(watched.inputs, [*watched.outputs, *reports]), sites


def _with_carried_reports(op: While, body: Graph, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Run a `body` that has reports, and keep the worst of each from trip to trip."""
    count, worst = op.carries, []
    firsts = [ops.zeros((3,), "int64") for _ in body.outputs[count:]]
    before = [Input("report", first.type)() for first in firsts]
    for so_far, report in zip(before, body.outputs[count:], strict=True):
        both = ops.concatenate([so_far[:, None], ops.reshape(report, (3, -1))])
        worst.append(ops.stack([ops.min(both[0]), ops.max(both[1]), ops.max(both[2])]))
    body = Graph([*body.inputs[:count], *before, *body.inputs[count:]], [*body.outputs[:count], *worst])
    return While(body, count + len(worst), op.most_trips).apply(*inputs[:count], *firsts, *inputs[count:])


def _report(bad: Tensor, size: Tensor) -> Tensor:
    flat = ops.concatenate([ops.reshape(bad, (-1,)), ops.zeros((1,), "int64")], 0)
    return ops.stack([ops.min(flat), ops.max(flat), size])
