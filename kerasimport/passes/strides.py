"""Computes only the cells that a strided convolution of size 1 will read, by moving its stride upstream."""

from dataclasses import replace

from kerasimport.ir import ConvolutionMode, Graph, Node, Tensor, Window
from kerasimport.ir.primitives import Conv, Elementwise, Pool

Strides = tuple[int, ...]


def hoist_strides(graph: Graph) -> Graph:
    thinned = _thinned_results(graph)

    def rule(node: Node, inputs: tuple[Tensor, ...]) -> Tensor | None:
        op, strides = node.op, thinned.get(node.outputs[0])
        if isinstance(op, Conv) and node.inputs[0] in thinned:
            return replace(op, window=replace(op.window, strides=(1,) * len(op.window.size)))(*inputs)
        if isinstance(op, Conv) and strides:
            pads = op.window.pads(node.inputs[0].shape[1:-1])  # At stride 1, they are known for any size.
            known = tuple((a, b) for a, b in pads if isinstance(a, int) and isinstance(b, int))
            window = Window(op.window.size, strides, op.window.dilation, padding=known)
            return replace(op, window=window)(*inputs)
        if strides:
            pick = Pool("max", Window((1,) * len(strides), strides, (1,) * len(strides)))
            pairs = zip(node.inputs, inputs, strict=True)
            return op(*(x if old in thinned or not _has_cells(old, node) else pick(x) for old, x in pairs))
        return None

    return graph.rewrite(rule) if thinned else graph


def _thinned_results(graph: Graph) -> dict[Tensor, Strides]:
    """The results that can be computed at a stride, and of which every reader wants just that."""
    wishes: dict[Tensor, set[Strides | None]] = {y: {None} for y in graph.outputs}
    thinned = {}
    for node in reversed(graph.nodes):
        op, y = node.op, node.outputs[0]
        wanted, *others = wishes.get(y, [None])
        if wanted and not others and _can_be_thinned(node):
            thinned[y] = wanted
        for place, x in enumerate(node.inputs):
            wish = thinned.get(y) if isinstance(op, Elementwise) and _has_cells(x, node) else None
            if isinstance(op, Conv) and place == 0 and max(op.window.size) == 1 and not op.window.padding:
                wish = op.window.strides if max(op.window.strides) > 1 else thinned.get(y)
            wishes.setdefault(x, set()).add(wish if not isinstance(op, Conv) or _is_lenient(op) else None)
    return thinned


def _can_be_thinned(node: Node) -> bool:
    if isinstance(node.op, Conv):
        return max(node.op.window.strides) == 1 and _is_lenient(node.op)
    if not isinstance(node.op, Elementwise):
        return False
    return all(x.dtype.kind == "f" if _has_cells(x, node) else set(x.shape[:-1]) <= {1} for x in node.inputs)


def _is_lenient(op: Conv) -> bool:
    return op.window.mode is not ConvolutionMode.STRICT


def _has_cells(x: Tensor, node: Node) -> bool:
    return x.ndim == node.types[0].ndim and x.shape[1:-1] == node.types[0].shape[1:-1]
