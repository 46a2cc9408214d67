"""How many input steps each output step of a stack of one-dimensional windows depends on."""

from dataclasses import dataclass, replace

from kerasimport.ir import BATCH, Dim, Node, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.network import Network
from kerasimport.ir.sizes import product


@dataclass(frozen=True)
class Field:
    """Step t on `axis` depends on the input's steps from `stride * t + first` to `stride * t + last`."""

    axis: int
    length: Dim
    stride: int = 1
    first: int = 0
    last: int = 0

    @property
    def steps(self) -> int:
        return self.last - self.first + 1

    @property
    def causal(self) -> bool:
        return self.last < self.stride


def receptive_fields(network: Network) -> dict[str, Field]:
    """By layer. It lacks layers that see one step, or all of them as an RNN does, or an op not known here."""
    graph = network.graph(network.activations.values())
    found: dict[str, Field] = {}
    for axis in (1, 2):  # Channels last, and channels first.
        # None: the tensor depends on the input in a way that no field describes.
        fields: dict[Tensor, Field | None] = {
            x: Field(axis, x.shape[axis]) if axis < x.ndim else None for x in network.inputs.values()
        }
        for node in graph.nodes:
            if any(x in fields for x in node.inputs):
                fields |= dict.fromkeys(node.outputs, _joined(node, fields))
        for name, y in network.activations.items():
            if (field := fields.get(y)) and field.steps > 1:
                found.setdefault(name, field)
    return found


def _joined(node: Node, fields: dict[Tensor, Field | None]) -> Field | None:
    operands = [(position, fields[x]) for position, x in enumerate(node.inputs) if x in fields]
    parts = [field and _through(node, position, field) for position, field in operands]
    known = [part for part in parts if part]
    if len(known) < len(parts) or len({(part.axis, part.stride) for part in known}) > 1:
        return None
    return replace(known[0], first=min(f.first for f in known), last=max(f.last for f in known))


def _through(node: Node, position: int, field: Field) -> Field | None:
    """The field of a node's result, as far as it comes from one operand."""
    x, y, axis = node.inputs[position], node.types[0], field.axis
    match op := node.op:
        case p.Elementwise():
            return replace(field, axis=axis + y.ndim - x.ndim)
        case p.Conv() | p.Pool() if position == 0 and axis == 0:
            return field  # TimeDistributed has folded the steps into the rows.
        case p.Conv() | p.Pool() if position == 0 and axis == 1 and x.ndim == 3:
            front = op.window.pads(x.shape[1:2])[0][0]
            return _slid(field, y.shape[1], front, op.window.reach[0], op.window.strides[0])
        case p.Pad():
            return _slid(field, y.shape[axis], op.pads[axis][0]) if any(op.pads[axis]) else field
        case p.Slice() if op.axis == axis and op.step > 0:
            return _slid(field, y.shape[axis], -op.extent(x.shape[axis])[0], stride=op.step)
        case p.Transpose():
            return replace(field, axis=op.order.index(axis))
        case p.Reshape():
            inner, sizes = product(x.shape[axis + 1 :]), (field.length, BATCH * field.length)
            axes = [n for n in range(y.ndim) if y.shape[n] in sizes and product(y.shape[n + 1 :]) == inner]
            return replace(field, axis=axes[0]) if axes else None
        case p.Gather() if position == 1:
            return replace(field, axis=op.axis + axis)
        case p.MatMul() | p.LayerNorm() if position == 0 and axis < x.ndim - 1 and y.ndim == x.ndim:
            return field
        case p.Concat() | p.Slice() | p.Softmax() | p.CumSum() if op.axis != axis:
            return field
        case p.Reduce() if axis not in op.axes:
            return replace(field, axis=axis - (not op.keepdims) * sum(n < axis for n in op.axes))
    return None


def _slid(field: Field, length: Dim, front: Dim, reach: int = 1, stride: int = 1) -> Field | None:
    """After a window that starts `front` steps before the first."""
    if not isinstance(front, int):
        return None
    first, last = field.first - front * field.stride, field.last + (reach - 1 - front) * field.stride
    return Field(field.axis, length, field.stride * stride, first, last)
