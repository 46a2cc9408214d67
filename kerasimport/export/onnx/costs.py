"""Estimates what portable cells would cost ONNX Runtime. A timing would make the file's bytes vary."""

from itertools import chain

from kerasimport.ir import BATCH, Graph, Node, Shape
from kerasimport.ir import primitives as p
from kerasimport.ir.sizes import product, substitute, symbols_in

# A many-core CPU on one row, where small steps weigh the most.
_PRODUCTS_PER_SECOND = 200e9
_SCAN_STEP_SECONDS = 25e-6
_OPEN_SIZE = 100
_AFFORDABLE = 0.1


def are_portable_cells_cheap(graph: Graph) -> bool:
    """They are where convolutions or dense layers do nearly all the work."""
    total = extra = 0.0
    for node in graph.nodes:
        total += (seconds := _products(node) / _PRODUCTS_PER_SECOND)
        if isinstance(op := node.op, p.Recurrent) and (op.masked or not op.cell.has_usual_activations):
            extra += seconds + _cells(node.inputs[0].shape[1:2]) * len(op.reverse) * _SCAN_STEP_SECONDS
    return 0 < extra < total * _AFFORDABLE


def _products(node: Node) -> int:
    match node.op, node.inputs:
        case p.Conv(), [_, kernel, *_]:
            return _cells((*node.types[0].shape, *kernel.shape[:-1]))
        case p.MatMul(), [a, _]:
            return _cells((*node.types[0].shape, a.shape[-1]))
        case p.Recurrent() as op, [x, *_]:
            kernels = [w for each in op.unpack(node.inputs)[2] for w in (each.kernel, each.recurrent_kernel)]
            return sum(_cells((*x.shape[:2], *kernel.shape)) for kernel in kernels)
    return 0


def _cells(shape: Shape) -> int:
    sizes = dict.fromkeys(chain(*map(symbols_in, shape)), _OPEN_SIZE) | dict.fromkeys(symbols_in(BATCH), 1)
    count = substitute(product(shape), sizes)
    assert isinstance(count, int)
    return count
