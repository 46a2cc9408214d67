"""Recognises the groups of nodes that a person would write as one call. Each is exact, or is left alone."""

from typing import TypeAlias

from kerasimport import ops
from kerasimport.export.torch.modules import BatchNorm, GroupNorm, Linear, PRelu
from kerasimport.export.weights import stored_weights
from kerasimport.ir import Graph, Node, Shape, Tensor, in_layer
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant, is_zero
from kerasimport.ir.sizes import product
from kerasimport.ir.training import Noise, Statistics
from kerasimport.ops.normalization import batch_norm_operands

# A tensor's function or op, the tensor, and then the same for each of its operands.
Tree: TypeAlias = tuple["str | Tensor | Tree", ...]


def _tree(y: Tensor, depth: int) -> Tree:
    op = y.node.op
    return (
        getattr(op, "function", type(op).__name__),
        y,
        *(_tree(x, depth - 1) for x in y.node.inputs if depth),
    )


def _channels(weight: Tensor, x: Tensor) -> tuple[int, ...]:
    """The axes of `x` over which `weight` varies, or nothing if it is not spread over `x` like that."""
    first = x.ndim - weight.ndim
    axes = tuple(axis for axis, size in enumerate(weight.shape, first) if size != 1) or (first,)
    fits = 0 <= first < x.ndim and all(x.shape[axis] == weight.shape[axis - first] for axis in axes)
    return axes if fits and x.ndim > 1 else ()


def batch_norm(y: Tensor, statistics: Statistics) -> Tensor | None:
    """Nothing where the statistics are not stored ones."""
    if (operands := batch_norm_operands(y)) is None:
        return None
    x, mean, variance, *_ = operands
    is_alike = all(each.shape in ((), mean.shape) for each in operands[2:]) and x.shape == y.shape
    if not ((axes := _channels(mean, x)) and is_alike and stored_weights(mean) and stored_weights(variance)):
        return None
    size = [product(mean.shape)]
    vectors = [
        ops.reshape(each, size) if each.ndim else ops.broadcast_to(each, size) for each in operands[1:]
    ]
    return BatchNorm(axes, statistics)(x, *vectors)


def recognise(graph: Graph, node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
    match node.op:
        case p.MatMul() if inputs[1].ndim == 2 and inputs[1].dtype.kind == "f" and stored_weights(inputs[1]):
            return Linear()(*inputs)
        case p.Binary("add" | "multiply" as function) if stored_weights(inputs[1]):
            (y, weight), old = inputs, node.inputs[0]
            if graph.uses[old] != 1 or y.node.layer != node.layer:
                return None
            if isinstance(y.node.op, GroupNorm):
                return _with_affine(y, weight, function)
            is_shared = isinstance(old.node.op, p.Reshape) and graph.uses[old.node.inputs[0]] != 1
            return _with_bias(y, weight) if function == "add" and not is_shared else None
        case p.Reshape(shape):
            return _group_norm(inputs[0], shape)
        case p.Where():
            return _prelu(*inputs)
        case p.Cast(dtype) if dtype == "bool":
            match _tree(inputs[0], 2):
                case ("max" | "min", Tensor() as y, ("Cast", _, (_, Tensor(dtype=flags) as x))) if (
                    flags == dtype
                ):
                    return y.node.op(x)
    return None


def _with_bias(y: Tensor, bias: Tensor) -> Tensor | None:
    inner = y.node.inputs[0] if isinstance(y.node.op, p.Reshape) else y
    op, operands = inner.node.op, inner.node.inputs
    if (
        isinstance(op, Linear | p.Conv | p.ConvTranspose)
        and len(operands) == 2
        and inner.node.layer == y.node.layer
    ):
        is_per_unit = bias.shape == y.shape[y.ndim - bias.ndim :] and product(bias.shape) == inner.shape[-1]
        return ops.reshape(op(*operands, ops.reshape(bias, [-1])), y.shape) if is_per_unit else None
    return None


def _with_affine(y: Tensor, weight: Tensor, function: str) -> Tensor | None:
    (x, scale, offset), op = y.node.inputs, y.node.op
    assert isinstance(op, GroupNorm)
    if _channels(weight, x) != op.axes or not is_zero(offset):
        return None
    if function == "add":
        return op(x, scale, ops.reshape(weight, [-1]))
    return op(x, ops.reshape(weight, [-1]), offset) if broadcast_constant(scale) is not None else None


def _group_norm(y: Tensor, shape: Shape) -> Tensor | None:
    match _tree(y, 1):
        case ("multiply", _, (_, Tensor() as centred), ("divide", Tensor() as factor)) if _is(
            factor.node.inputs[0], 1
        ):
            root = factor.node.inputs[1]
        case ("divide", _, (_, Tensor() as centred), (_, Tensor() as root)):
            pass
        case _:
            return None
    match _tree(centred, 2), _tree(root, 4):
        case (
            ("subtract", _, (_, Tensor() as grouped, *_), ("mean", Tensor() as mean, (_, same))),
            (
                "sqrt",
                _,
                (
                    "add",
                    _,
                    ("mean", Tensor() as variance, ("multiply", _, (_, a), (_, b))),
                    (_, Tensor() as eps),
                ),
            ),
        ) if same == grouped and a == b == centred and mean.node.op == variance.node.op:
            op, epsilon = mean.node.op, p.constant_value(eps)
        case _:
            return None
    assert isinstance(op, p.Reduce)
    kept = [axis for axis in range(grouped.ndim) if axis not in op.axes]
    if not op.keepdims or epsilon is None or epsilon.ndim or len(kept) != 2 or kept[0] or len(shape) < 3:
        return None
    axis, groups = kept[1], grouped.shape[kept[1]]
    merged = (*grouped.shape[:axis], product(grouped.shape[axis : axis + 2]), *grouped.shape[axis + 2 :])
    # PyTorch refuses a group of one number.
    if merged != shape or not isinstance(groups, int) or product(shape[1:]) == groups:
        return None
    weights = (ops.full(shape[axis : axis + 1], value, y.dtype) for value in (1, 0))
    is_known = isinstance(shape[axis], int)
    return (
        GroupNorm((axis,), groups, float(epsilon))(ops.reshape(grouped, shape), *weights)
        if is_known
        else None
    )


def _is(x: Tensor, number: int) -> bool:
    value = p.constant_value(x)
    return value is not None and not value.ndim and bool(value == number)


def _prelu(condition: Tensor, x: Tensor, otherwise: Tensor) -> Tensor | None:
    match _tree(condition, 1), _tree(otherwise, 1):
        case ("less", _, (_, Tensor() as zero), (_, a)), ("multiply", _, (_, b), (_, Tensor() as slope)):
            axes = _channels(slope, x)
            if a == b == x and _is(zero, 0) and stored_weights(slope) and len(axes) == 1 and axes != (0,):
                return PRelu(axes)(x, ops.reshape(slope, [-1]))
    return None


def without_folded_steps(graph: Graph, node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """TimeDistributed makes one batch of all steps, which what acts on the last axis alone does not need."""
    if not isinstance(op := node.op, p.Reshape) or op.shape[-1:] != inputs[0].shape[-1:] or not op.shape:
        return None
    old, new, chain = node.inputs[0], inputs[0], []
    while graph.uses[old] == 1 and old.node.op == new.node.op and _acts_on_rows(new):
        chain.append(new.node)
        old, new = old.node.inputs[0], new.node.inputs[0]
    if not (chain and isinstance(new.node.op, p.Reshape)):
        return None
    if (y := new.node.inputs[0]).shape != (*op.shape[:-1], *new.shape[-1:]):
        return None
    for each in reversed(chain):
        with in_layer(each.layer):
            moved = p.Softmax(y.ndim - 1, each.op.log) if isinstance(each.op, p.Softmax) else each.op
            y = moved(y, *each.inputs[1:])
    return y


def _acts_on_rows(y: Tensor) -> bool:
    match y.node.op:
        case p.Softmax(axis):
            return axis == y.ndim - 1
        case p.Identity(Noise(shared_axes=())) | p.Activation() | p.LayerNorm() | Linear():
            return True
    return False
