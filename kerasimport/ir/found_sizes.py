"""Sizes that the data decides, such as the length of the longest text or the number of boxes kept."""

from kerasimport.errors import UnsupportedError
from kerasimport.ir.graph import Graph
from kerasimport.ir.nodes import Node, Tensor
from kerasimport.ir.sizes import Size, symbol_name, symbols_in
from kerasimport.support.structures import leaves


def size_finders(graph: Graph) -> list[list[Tensor]]:
    """The tensors whose shapes tell such sizes, in rounds. A round needs only the sizes found before it."""
    known = {name for x in graph.inputs for size in x.shape for name in symbols_in(size)}
    finders: dict[str, Tensor] = {}
    for y in (y for node in graph.nodes if node.op.on_host for y in node.outputs):
        for name in map(symbol_name, y.shape):
            if name and name not in known and name not in _sizes_read(y.node):
                finders[name] = y
    needs: dict[Node, set[str]] = {}
    for node in graph.nodes:
        read = _sizes_read(node) - known
        if lost := read - finders.keys():
            raise UnsupportedError(
                f"Layer {node.layer!r} needs the size {min(lost)!r}, which the data decides, but the outputs "
                "do not need the values that it counts. Add those to the outputs."
            )
        needs[node] = read.union(*(needs.get(x.node, ()) for x in node.inputs))
    rounds = []
    while finders:
        ready = [name for name, y in finders.items() if needs[y.node].isdisjoint(finders)]
        assert ready, "two tensors tell the same size"
        rounds.append([finders.pop(name) for name in ready])
    return rounds


def _sizes_read(node: Node) -> set[str]:
    settings = leaves(list(vars(node.op).values()), Size)
    return set().union(*map(symbols_in, [*settings, *(size for x in node.inputs for size in x.shape)]))
