"""Whether the rows of a batch can be run apart."""

from kerasimport.ir.graph import Graph
from kerasimport.ir.nodes import Node
from kerasimport.ir.primitives import Loop
from kerasimport.ir.sizes import BATCH, Shape, Size, symbol_name, symbols_in


def rows_interact(graph: Graph) -> bool:
    """False only if running any split of the rows, and joining the results, gives the same outputs."""
    for tensor in graph.inputs + graph.outputs:
        if tensor.shape[:1] != (BATCH,) or _batch_axes(tensor.shape) != 1:
            return True
    # A size that the data decides, such as that of the longest text, depends on all rows.
    given = {symbol_name(size) for tensor in graph.inputs for size in tensor.shape}
    results = [y for node in graph.nodes if not node.op.on_host for y in node.outputs] + [*graph.outputs]
    found = {name for y in results for size in y.shape for name in symbols_in(size)}
    return not found <= given or mixing_node(graph) is not None


def mixing_node(graph: Graph) -> Node | None:
    """The first node whose result for one row depends on other rows, or on their number."""
    for node in graph.nodes:
        operands = [tensor.type for tensor in node.inputs]
        has_rows = any(_batch_axes(operand.shape) for operand in operands)
        counts = {_batch_axes(result.shape) for result in node.types}
        if _batch_axes(tuple(node.op.spans(*operands))) or not counts <= ({1} if has_rows else {0, 1}):
            return node
        if isinstance(node.op, Loop) and mixing_node(node.op.body):
            return node
    return None


def _batch_axes(shape: Shape) -> int:
    return sum(isinstance(size, Size) and "batch" in symbols_in(size) for size in shape)
