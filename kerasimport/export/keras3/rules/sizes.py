"""Open sizes. An op's settings cannot name one, so each is taken from a tensor that has it."""

from functools import reduce

import numpy as np

from kerasimport import ops
from kerasimport.export.keras3.pieces import Held, PieceOutput
from kerasimport.export.keras3.sheet import Sheet, rule
from kerasimport.ir import Dim, Size, Tensor, TensorType
from kerasimport.ir import primitives as p
from kerasimport.ir.sizes import Atom, lone_atom, product

_INT32 = np.dtype("int32")


def line(sheet: Sheet, size: Dim) -> Held:
    """A vector of `size` int32 zeros."""
    like = TensorType(_INT32, (size,))
    if isinstance(size, int):
        return np.zeros(size, _INT32)
    if size in sheet.axes:
        x, axis = sheet.axes[size]
        if x.type.ndim > 1:
            key = tuple(slice(None) if each == axis else 0 for each in range(x.type.ndim))
            x = sheet.op("GetItem", x.type.with_shape([size]), x, key)
        return sheet.op("ZerosLike", like, x, dtype="int32")
    match lone_atom(size):
        case Atom(kind="floordiv", operands=[whole, int(step)]):
            return sheet.op("GetItem", like, line(sheet, whole), (slice(step - 1, None, step),))
        case Atom(kind="min", operands=[Size() as other, int(most)] | [int(most), Size() as other]):
            return sheet.op("GetItem", like, line(sheet, other), (slice(most),))
        case Atom(kind="max", operands=[Size() as other, int(least)] | [int(least), Size() as other]):
            rest = sheet.op("GetItem", like, line(sheet, other), (slice(least, None),))
            return sheet.op("Concatenate", like, [rest, line(sheet, least)], axis=0) if least else rest
        case None if all(factor > 0 for atoms, factor in size.terms if atoms):
            return _polynomial_line(sheet, size)
    raise sheet.refusal(f"no tensor has the size {size!r:.80}. Fix the inputs' sizes with --input-shape")


def _polynomial_line(sheet: Sheet, size: Size) -> Held:
    like, offset = TensorType(_INT32, (size,)), dict(size.terms).get((), 0)

    def times(a: Held, b: Held) -> PieceOutput:
        column = sheet.op("ExpandDims", like, a, axis=1)
        return sheet.op("Reshape", like, sheet.op("Add", like, column, b), newshape=[-1])

    parts: list[Held] = [line(sheet, offset)] if offset > 0 else []
    for atoms, factor in size.terms:
        lines = [line(sheet, _alone(atom)) for atom in atoms]
        parts += [reduce(times, lines + [line(sheet, factor)] * (factor > 1))] if atoms else []
    whole = parts[0] if len(parts) == 1 else sheet.op("Concatenate", like, parts, axis=0)
    return sheet.op("GetItem", like, whole, (slice(-offset, None),)) if offset < 0 else whole


def _alone(atom: Atom) -> Size:
    return Size((((atom,), 1),))


@rule(p.Range)
def positions(sheet: Sheet, op: p.Range, y: Tensor) -> Held:
    if isinstance(op.size, int):
        return np.arange(op.size)
    like = TensorType(_INT32, y.shape)
    counted = sheet.op("Cumsum", like, sheet.op("OnesLike", like, line(sheet, op.size)), axis=0)
    return sheet.op("core.Cast", y, sheet.op("Subtract", like, counted, 1), dtype="int64")


@rule(p.SizeValue)
def size_value(sheet: Sheet, op: p.SizeValue, y: Tensor) -> PieceOutput | Tensor:
    size, value = op.size, lambda each: p.SizeValue(each)()
    if isinstance(size, int):
        return ops.constant(size, y.dtype)
    atom = lone_atom(size)
    if size in sheet.axes or (atom and atom.kind == "symbol"):
        ones = sheet.op("OnesLike", TensorType(_INT32, (size,)), line(sheet, size))
        return sheet.op("core.Cast", y, sheet.op("Sum", TensorType(_INT32, ()), ones), dtype="int64")
    if atom:
        function = {"floordiv": "floor_divide", "max": "maximum", "min": "minimum"}[atom.kind]
        return reduce(p.Binary(function), map(value, atom.operands))
    terms = [
        reduce(p.Binary("multiply"), map(value, [*map(_alone, atoms), factor]))
        for atoms, factor in size.terms
    ]
    return reduce(p.Binary("add"), terms)


def flat_positions(shape: tuple[Dim, ...]) -> Tensor:
    """The number of each cell of `shape`."""
    steps = [ops.arange(size) * product(shape[axis + 1 :]) for axis, size in enumerate(shape)]
    return reduce(lambda cells, step: cells[..., None] + step, steps)
