"""Respells the ops that OpenVINO, OpenCV or tract misread. `misreadings` tells what is left."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasimport import ops
from kerasimport.ir import DType, Graph, Node, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import Bincount, Lookup, Vocabulary
from kerasimport.ir.types import BOOL, FLOAT32, INT64
from kerasimport.passes.dtypes import MOVES

_SOFTPLUS_IS_LINEAR = 30.0
_HUGE = 1e12  # Far beyond this, OpenCV's Softmax gives NaN.
_SMALL_TABLE = 1024


def portable_ops(graph: Graph, at_any_cost: bool, is_body: bool = False) -> Graph:
    """Unless `at_any_cost`, only the forms that cost ONNX Runtime next to nothing."""

    has_huge_masks = any(map(_is_huge, graph.nodes))
    # In these, a result near zero must keep its digits.
    delicate = _before_logs(graph) | (_after_all_weights(graph) if at_any_cost and not is_body else set())

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        match node.op, inputs:
            case p.Loop(body) as op, _:
                return replace(op, body=portable_ops(body, at_any_cost, is_body=True)).apply(*inputs)
            case p.Activation("sigmoid"), [x] if node in delicate and x.dtype == FLOAT32:
                # Theirs and ONNX Runtime's are off by up to 5e-7, which is all of a small probability.
                return ops.exp(ops.minimum(x, 0)) / (ops.exp(-ops.abs(x)) + 1)
            case p.Activation("softplus"), [x] if node in delicate and x.dtype == FLOAT32:
                small = ops.exp(-ops.abs(x))  # Theirs are a log of 1 + this, which loses a small one.
                logged = ops.where(
                    small < 1e-2, small * (1 - small * (0.5 - small / 3)), ops.log(_apart(small + 1))
                )
                return ops.maximum(x, 0) + logged
            case p.Activation("softplus"), [x] if x.dtype != np.float64:  # Their exp overflows.
                return ops.maximum(x, ops.softplus(ops.clip(x, -math.inf, _SOFTPLUS_IS_LINEAR)))
            case p.Unary("log") as op, [x] if _adds_to_exp(x):  # OpenCV takes any of these for a softplus.
                return op(_apart(x))
            case p.Softmax(log=False) as op, [x] if has_huge_masks and x.dtype == FLOAT32:
                return op(ops.maximum(x, -_HUGE))
            case p.Softmax(axis, log=True), [x]:
                shifted = x - ops.max(
                    x, axis, keepdims=True
                )  # They take the log of a softmax, which underflows.
                return shifted - ops.log(_apart(ops.sum(ops.exp(shifted), axis, keepdims=True)))
            case p.Reduce("sum") as op, [x] if x.node.op == p.Unary("exp"):
                return _apart(op(x))  # OpenCV and OpenVINO see a softmax here, whatever the axes.
            case p.Binary("power"), [x, n] if x.dtype.kind == "f" and _is_two(n):
                return x * x  # With Pow, OpenCV sees a LayerNormalization, and may then refuse its weights.
            case p.Binary("subtract" | "divide") as op, [a, b] if _is_narrow(a, b) and _is_convolved(b):
                return op(a, _apart(b))  # tract folds `a` into the convolution, and gets the kernel wrong.
            case p.Binary("add") as op, [a, b] if a.shape != b.shape and all(map(_varies, inputs)):
                # OpenCV takes the other for a residual, which it cannot broadcast.
                return op(*(_apart(x) if _is_convolved(x) else x for x in inputs))
            case p.LayerNorm() as op, [x, *weights] if at_any_cost:
                # OpenCV takes the variance from the mean of the squares, in which an offset drowns it.
                return op(x - ops.mean(x, -1, keepdims=True), *weights)
            case p.Binary("multiply"), [a, b]:
                return None if (pair := (_gate(a, b), _gate(b, a))) == (a, b) else pair[0] * pair[1]
            case p.Activation("tanh"), [x] if _is_inside_gelu(x):  # OpenCV crashes on that formula.
                return -ops.tanh(-x)
            case p.Binary("equal"), [a, b] if a.dtype == BOOL:
                return ~ops.logical_xor(a, b)
            case p.Binary("mod" | "floor_divide") as op, [a, b] if p.constant_value(a) is not None:
                return op(ops.where(ops.equal(b, b), a, b), b)  # tract's Mod swaps a constant to the right.
            case p.Unary("sign"), [x] if x.dtype == INT64:  # tract lacks it for the result of a Cast.
                return ops.minimum(ops.maximum(x, -1), 1)
            case p.Pad() as op, [x] if x.dtype == INT64 and at_any_cost:  # And this.
                return _padded_by_joining(op, x)
            case p.Pad() as op, [x] if x.dtype == BOOL:
                return ops.cast(op(ops.cast(x, "int32")), BOOL)
            case p.Cast(dtype), [x] if x.dtype.kind in "iu" and _is_narrower(dtype, x.dtype):
                low, count = np.iinfo(dtype.name).min, 2 ** (8 * dtype.itemsize)  # OpenCV's Cast saturates.
                return ops.cast((ops.cast(x, INT64) - low) % count + low, dtype)
            case p.Slice(axis, None, _, step), [x] if step != 1 and isinstance(x.shape[axis], Size):
                first = 0 if step > 0 else x.shape[axis] - 1  # tract cannot stride along an open size.
                return ops.take(x, ops.arange(node.types[0].shape[axis], INT64) * step + first, axis)
            case Lookup(vocabulary, hashed), [x] if x.dtype == INT64 and not hashed:
                return _looked_up(x, vocabulary, at_any_cost)
            case Bincount(depth), [x] if at_any_cost:
                hits = ops.equal(x[..., None], ops.arange(depth, x.dtype))
                return ops.cast(ops.sum(ops.cast(hits, FLOAT32), -2), node.types[0].dtype)
        return None

    return graph.rewrite(rule)


def _before_logs(graph: Graph) -> set[Node]:
    """The nodes whose results reach a logarithm element by element."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.op == p.Unary("log") or (node in found and isinstance(node.op, (p.Elementwise, *MOVES))):
            found.update(x.node for x in node.inputs)
    return found


def _after_all_weights(graph: Graph) -> set[Node]:
    """The nodes whose results no later product or loop reads."""
    earlier: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in earlier or isinstance(node.op, p.Conv | p.ConvTranspose | p.MatMul | p.Recurrent | p.Loop):
            earlier.update(x.node for x in node.inputs)
    return set(graph.nodes) - earlier


def _apart(x: Tensor) -> Tensor:
    """The same floats, behind a node that no runtime's pattern looks through."""
    return ops.maximum(x, -math.inf)


def _varies(x: Tensor) -> bool:
    return p.constant_value(x) is None


def _is_two(x: Tensor) -> bool:
    value = p.constant_value(x)
    return value is not None and value.ndim == 0 and value.item() == 2


def _is_narrow(x: Tensor, other: Tensor) -> bool:
    """Whether a row of it has at most one value for each of the other's channels."""
    return sum(size != 1 for size in x.shape[x.ndim == other.ndim :]) <= 1


def _is_convolved(x: Tensor) -> bool:
    """Whether only arithmetic lies between it and a convolution. A Dense on an image may become one."""
    waiting, seen = [x], {x}
    while waiting:
        node = waiting.pop().node
        if isinstance(node.op, p.Conv) or (node.op == p.MatMul() and node.types[0].ndim > 2):
            return x.dtype.kind == "f"
        if isinstance(node.op, p.Binary | p.Reshape | p.Transpose):
            waiting += [y for y in node.inputs if y not in seen]
            seen.update(node.inputs)
    return False


def _gate(factor: Tensor, other: Tensor) -> Tensor:
    """OpenCV takes any product with Keras 3's hard_sigmoid for a hard swish, so that one gets a new slope."""
    match factor.node.op, factor.node.inputs:
        case p.Activation("hard_sigmoid", slope) as op, [x] if abs(slope - 1 / 6) < 1e-3 and x != other:
            return replace(op, alpha=slope * 2)(x * 0.5)
    return factor


def _is_inside_gelu(x: Tensor) -> bool:
    factor = p.constant_value(x.node.inputs[1]) if x.node.op == p.Binary("multiply") else None
    return factor is not None and factor.size == 1 and abs(factor.item() - math.sqrt(2 / math.pi)) < 1e-3


def _adds_to_exp(x: Tensor) -> bool:
    return x.node.op == p.Binary("add") and any(term.node.op == p.Unary("exp") for term in x.node.inputs)


def _is_huge(node: Node) -> bool:
    """Whether it is a constant such as the -1e30 that stands for the log of zero."""
    match node.op:
        case p.Constant(value) if value.dtype == FLOAT32 and value.size <= _SMALL_TABLE:
            return bool((np.isfinite(value) & (np.abs(value) > _HUGE)).any())
        case p.Pad(value=value):
            return _HUGE < abs(value) < math.inf
    return False


def _padded_by_joining(op: p.Pad, x: Tensor) -> Tensor:
    for axis, pair in enumerate(op.pads):
        front, behind = (
            [ops.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), op.value, x.dtype)] * (n != 0) for n in pair
        )
        x = ops.concatenate([*front, x, *behind], axis) if front or behind else x
    return x


def _is_narrower(dtype: DType, other: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize < min(other.itemsize, 4)


def _looked_up(x: Tensor, vocabulary: Vocabulary, at_any_cost: bool) -> Tensor | None:
    """None of them has LabelEncoder. Close keys index a table, and others are searched by halving."""
    if not vocabulary.ids or not (slots := vocabulary.unknown):
        return None
    keys, ids = np.array(sorted(vocabulary.ids.items()), INT64).T
    low, high = int(keys[0]), int(keys[-1])
    if high - low < max(_SMALL_TABLE, 4 * len(keys)):
        places = np.zeros(high - low + 1, INT64)
        places[keys - low] = np.arange(len(keys))
        place = ops.take(ops.constant(places), ops.minimum(ops.maximum(x, low), high) - low, 0)
    elif at_any_cost:
        place = ops.zeros(x.shape, INT64)
        for power in reversed(range(len(keys).bit_length())):
            further = ops.minimum(place + 2**power, len(keys) - 1)
            place = ops.where(ops.take(ops.constant(keys), further, 0) <= x, further, place)
    else:
        return None
    is_known = ops.equal(ops.take(ops.constant(keys), place, 0), x)
    unknown = slots.start if len(slots) == 1 else x % len(slots) + slots.start
    return ops.where(is_known, ops.take(ops.constant(ids), place, 0), unknown)
