"""A loop that values end."""

from kerasimport.export.onnx.builder import OnnxBuilder, rule
from kerasimport.export.onnx.layout import Value, plain
from kerasimport.ir import Tensor, TensorType
from kerasimport.ir.primitives import While
from kerasimport.ir.types import INT64


@rule(While)
def loop(g: OnnxBuilder, op: While, *inputs: Tensor) -> list[str]:
    carries, invariants = op.body.inputs[: op.carries], inputs[op.carries :]
    body = op.body.rewrite(inputs=[*carries, *invariants])
    inner = OnnxBuilder(g.opset, g)
    inner.values.update({x: g.values[x] for x in invariants if x in g.values})
    inner.graph.inputs.append((trip := g.name("trip"), TensorType(INT64, ())))
    for x in carries:
        inner.bind(x, Value(name := g.name("step"), plain(x.ndim)))
        inner.graph.inputs.append((name, x.type))
    inner.add(body)
    flag, *values = [inner.emit("Identity", inner.read(y)) for y in body.outputs]
    # Loop's own limit would stop in silence. This Gather fails instead, as its index leaves the range.
    past = inner.cast(inner.emit("GreaterOrEqual", trip, g.scalar(op.most_trips)), "int64")
    flag = inner.emit("And", flag, inner.emit("Gather", g.constant([True]), past))
    inner.graph.outputs += zip([flag, *values], [y.type for y in body.outputs], strict=True)
    last = g.emit_many("Loop", len(values), "", *map(g.read, inputs[: op.carries]), body=inner.graph)
    return [g.constant(False), *last]
