"""Weights, and the ops for which a built-in layer can hold them."""

from kerasimport import ops
from kerasimport.export.keras3.pieces import PieceOutput
from kerasimport.export.keras3.rules.spatial import convolution_layer
from kerasimport.export.keras3.sheet import Result, Sheet, rule
from kerasimport.ir import Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.training import Statistics
from kerasimport.ops.normalization import batch_norm_operands


@rule(p.Parameter)
def parameter(sheet: Sheet, op: p.Parameter, y: Tensor) -> Result:
    if y.dtype.kind != "f":  # Which no optimizer changes.
        return sheet.stock.values[op.path]
    return sheet.stored(sheet.stock.holder(op.path), y.type)


@rule(p.MatMul)
def matmul(sheet: Sheet, _: p.MatMul, y: Tensor, a: Tensor, b: Tensor) -> PieceOutput:
    return _dense(sheet, y, a, {"kernel": b}) or sheet.op("Matmul", y, a, b)


def with_bias(sheet: Sheet, y: Tensor, product: Tensor, bias: Tensor) -> PieceOutput | None:
    """One layer for a product and the bias that is added to it."""
    if isinstance(product.node.op, p.Reshape) or bias.shape != product.shape[-1:] or y.shape != product.shape:
        return None
    if len(product.node.inputs) != 2 or sheet.stock.uses[product] > 1 or product.node.layer != sheet.path:
        return None
    op, (x, kernel) = product.node.op, product.node.inputs
    if isinstance(op, p.Conv | p.ConvTranspose):
        return convolution_layer(sheet, op, y, x, kernel, bias)
    return _dense(sheet, y, x, {"kernel": kernel, "bias": bias}) if isinstance(op, p.MatMul) else None


def _dense(sheet: Sheet, y: Tensor, x: Tensor, weights: dict[str, Tensor]) -> PieceOutput | None:
    if weights["kernel"].ndim != 2 or not sheet.stock.can_own(*weights.values()):
        return None
    return sheet.layer("Dense", y, x, weights, units=y.shape[-1], use_bias="bias" in weights)


@rule(p.Gather)
def gather(sheet: Sheet, op: p.Gather, y: Tensor, x: Tensor, indices: Tensor) -> PieceOutput:
    is_table = (op.axis, op.wrap, x.ndim) == (0, False, 2) and sheet.stock.can_own(x)
    if is_table and indices.ndim and isinstance(sheet[indices], PieceOutput):
        sizes = dict(zip(("input_dim", "output_dim"), x.shape, strict=True))
        return sheet.layer("Embedding", y, indices, {"embeddings": x}, None, **sizes)
    return sheet.op("Take", y, x, indices, axis=op.axis)


@rule(p.LayerNorm)
def layer_norm(
    sheet: Sheet, op: p.LayerNorm, y: Tensor, x: Tensor, scale: Tensor, offset: Tensor
) -> PieceOutput | None:
    if x.ndim < 2 or not sheet.stock.can_own(scale, offset):
        return None
    return sheet.layer("LayerNormalization", y, x, {"gamma": scale, "beta": offset}, epsilon=op.epsilon)


def batch_normalization(sheet: Sheet, statistics: Statistics, y: Tensor) -> PieceOutput | None:
    """For statistics that are stored. Several axes become one, so that training still updates them."""
    if (operands := batch_norm_operands(y)) is None or operands[0].shape != y.shape:
        return None
    x, mean, variance, scale, offset = operands
    given = {"gamma": (scale, 1), "beta": (offset, 0)}
    weights = {role: w for role, (w, idle) in given.items() if not _is_number(w, idle)}
    if statistics.momentum is None and any(map(sheet.stock.trains, weights.values())):
        return None  # A layer that trains these would also take the batch's statistics.
    weights |= {"moving_mean": mean, "moving_variance": variance}
    shape = (1,) * (x.ndim - mean.ndim) + mean.shape
    axes = [axis for axis, size in enumerate(shape) if size != 1] or [x.ndim - 1]
    fits = x.ndim >= max(mean.ndim, 2) and all(x.shape[axis] == shape[axis] for axis in axes)
    if not (
        fits
        and sheet.stock.can_own(*weights.values())
        and {w.shape for w in weights.values()} == {mean.shape}
    ):
        return None
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = ops.transpose(x, order)
    flat = x if len(axes) == 1 else ops.reshape(moved, (*moved.shape[: -len(axes)], -1))
    normalized = p.Identity()(flat)
    sheet[normalized] = sheet.layer(
        "BatchNormalization",
        flat,
        flat,
        {role: ops.reshape(w, [-1]) for role, w in weights.items()},
        axis=axes[0] if len(axes) == 1 else -1,
        momentum=1.0 if statistics.momentum is None else statistics.momentum,
        epsilon=statistics.epsilon,
        scale="gamma" in weights,
        center="beta" in weights,
    )
    if len(axes) > 1:
        normalized = ops.transpose(ops.reshape(normalized, moved.shape), [*map(order.index, range(x.ndim))])
    return sheet.symbolic(normalized)


def _is_number(x: Tensor, number: int) -> bool:
    value = p.constant_value(x)
    return value is not None and bool((value == number).all())
