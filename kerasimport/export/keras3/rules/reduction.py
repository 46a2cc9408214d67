"""Ops that combine the elements along some axes."""

from kerasimport import ops
from kerasimport.export.keras3.pieces import PieceOutput
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.ir import Tensor, TensorType
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import Bincount
from kerasimport.ir.types import BOOL


def _as(sheet: Sheet, y: Tensor, value: PieceOutput) -> PieceOutput:
    """Keras gives whole numbers in dtypes of its own choice."""
    return value if y.dtype.kind == "f" else sheet.op("core.Cast", y, value, dtype=str(y.dtype))


@rule(p.Reduce)
def reduce(sheet: Sheet, op: p.Reduce, y: Tensor, x: Tensor) -> Result:
    if not op.axes:
        return x
    name = op.function.capitalize()
    if x.dtype == BOOL:
        name = "Any" if op.function in ("max", "sum") else "All"
    value = sheet.op(name, y, x, axis=list(op.axes), keepdims=op.keepdims)
    return value if x.dtype == BOOL else _as(sheet, y, value)


@rule(p.ArgReduce)
def arg_reduce(sheet: Sheet, op: p.ArgReduce, y: Tensor, x: Tensor) -> PieceOutput:
    x = ops.cast(x, "int32") if x.dtype == BOOL else x
    return _as(sheet, y, sheet.op(op.function.capitalize(), y, x, axis=op.axis))


@rule(p.CumSum)
def cumsum(sheet: Sheet, op: p.CumSum, y: Tensor, x: Tensor) -> PieceOutput:
    return _as(sheet, y, sheet.op("Cumsum", y, x, axis=op.axis))


@rule(p.Softmax)
def softmax(sheet: Sheet, op: p.Softmax, y: Tensor, x: Tensor) -> PieceOutput:
    return sheet.op("nn.LogSoftmax" if op.log else "nn.Softmax", y, x, axis=op.axis)


@rule(p.TopK)
def top_k(sheet: Sheet, op: p.TopK, _: Tensor, x: Tensor) -> list[Tensor] | None:
    if not isinstance(op.count, int) or x.dtype.kind not in "fi":
        return None
    ranked = ops.moveaxis(x if op.largest else -x, op.axis, -1)
    _, places = p.TopK(x.ndim - 1, op.count).apply(ranked)
    both = sheet.op("math.TopK", ranked, ranked, k=op.count)
    sheet[places] = _as(sheet, places, PieceOutput(both.use, 1, places.type))
    indices = ops.moveaxis(places, -1, op.axis)
    return [p.TakeAlong(op.axis)(x, indices), indices]


@rule(Bincount)
def bincount(_sheet: Sheet, op: Bincount, y: Tensor, ids: Tensor) -> Tensor:
    return ops.sum(ops.one_hot(ids, op.depth, y.dtype), -2)


@rule(p.SumRows)
def sum_rows(sheet: Sheet, op: p.SumRows, y: Tensor, rows: Tensor, targets: Tensor) -> Result:
    if isinstance(op.count, int):
        return sheet.op("math.SegmentSum", TensorType(y.dtype, y.shape), rows, targets, num_segments=op.count)
    return ops.transpose(ops.one_hot(targets, op.count, y.dtype)) @ rows
