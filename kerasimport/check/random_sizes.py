"""Finds sizes at which a graph runs, for the axes that a model leaves open."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from kerasimport.errors import DataError
from kerasimport.ir import Dim, Graph, Size
from kerasimport.ir import primitives as p
from kerasimport.ir.sizes import product, substitute, symbol_name, symbols_in
from kerasimport.limits import Limits
from kerasimport.passes.specialize import specialize

# Odd sizes come first, since they show mistakes in padding. Encoders with skip connections need round ones.
_LIKELY = (13, 6, 16, 32, 64, 96, 128, 224, 256, 299, 512, 1024, 2048, 4096, 2**14, 2**16)
_OTHERS = range(1, 301)
_LARGEST_GUESS = 2**26  # Elements in one tensor.
_SMALL_ROW = 2**14
_BATCHES_TRIED = 16
_WORK_PER_ELEMENT, _WORK_PER_CALL = 30, 200_000


def workable_sizes(graph: Graph, fixed: Mapping[str, int], limits: Limits) -> Iterator[dict[str, int]]:
    """Values for the inputs' symbols that fit every op and leave no tensor empty, the likeliest first."""
    names = dict.fromkeys(name for x in graph.inputs for size in x.shape if (name := symbol_name(size)))
    open_names = [name for name in names if name not in fixed and name != "batch"]
    shapes = {x.shape for x in graph.inputs} | {y.shape for node in graph.nodes for y in node.types}
    formulas = {size for shape in shapes for size in shape if isinstance(size, Size)}
    is_first = True
    for guess in _guesses(open_names):
        sizes = {"batch": 1, **guess, **fixed}
        if "batch" not in fixed:
            sizes["batch"] = 3 if _largest((x.shape for x in graph.inputs), sizes) < _SMALL_ROW else 2
        if any(isinstance(size := substitute(formula, sizes), int) and size < 1 for formula in formulas):
            continue
        largest = _largest(shapes, sizes)
        if is_first:
            limits.check("tensor_elements", largest, "The largest tensor of a run on random inputs")
        elif largest > min(_LARGEST_GUESS, limits.tensor_elements):
            continue
        is_first = False
        if not open_names or _fits(graph, sizes):
            yield sizes


def batch_sizes(graph: Graph, fixed: Mapping[str, int]) -> Iterator[Mapping[str, int]]:
    """`fixed`, and then with each batch size that a constant, such as an initial state, may ask for."""
    yield fixed
    if "batch" not in fixed:
        operands = (x for node in graph.nodes for x in node.inputs if x.ndim > 1)
        counts = {len(value) for x in operands if (value := p.constant_value(x)) is not None}
        yield from ({**fixed, "batch": count} for count in sorted(counts - {0})[:_BATCHES_TRIED])


def work_per_row(graph: Graph, sizes: Mapping[str, int]) -> int:
    """About how many multiply-adds take as long as one row does."""
    one_row, work = {**sizes, "batch": 1}, 1
    for node in graph.nodes:
        elements, shapes = _largest([node.types[0].shape], one_row), [x.shape for x in node.inputs]
        match node.op:
            case p.Constant():
                continue
            case p.Conv() | p.ConvTranspose():
                work += elements * _largest([shapes[1][:-1]], one_row)
            case p.MatMul():
                work += elements * _largest([shapes[0][-1:]], one_row)
            case p.Recurrent() | p.Scan():
                weights = sum(_largest([shape], one_row) for shape in shapes[1:])
                steps = _largest([tuple(node.op.spans(*(x.type for x in node.inputs)))[:1]], one_row)
                work += steps * (weights + _WORK_PER_CALL)
        work += elements * _WORK_PER_ELEMENT + _WORK_PER_CALL // 10
    return work


def solve_sizes(wanted: Iterable[tuple[Dim, int]]) -> dict[str, int]:
    """Values of the symbols that give these formulas these results. A formula never falls as a size grows."""
    sizes: dict[str, int] = {}
    for formula, result in sorted(wanted, key=lambda pair: len(str(pair[0]))):
        rest = substitute(formula, sizes)
        if len(names := symbols_in(rest)) == 1:
            sizes[names.pop()] = bisect_left(range(2**31), result, lo=1, key=partial(_value_at, rest))
    return sizes


def _value_at(formula: Dim, size: int) -> int:
    return _largest([(formula,)], dict.fromkeys(symbols_in(formula), size))


def _guesses(names: list[str]) -> Iterator[dict[str, int]]:
    if not names:
        yield {}
        return
    for size in _LIKELY:
        if len(names) > 1:  # Unequal sizes show swapped axes.
            step = 2 if size < 16 else 16 if size < 64 else 32
            yield {name: size + step * (number % 3) for number, name in enumerate(names)}
        yield dict.fromkeys(names, size)
    yield from (dict.fromkeys(names, size) for size in _OTHERS if size not in _LIKELY)


def _largest(shapes: Iterable[tuple[Dim, ...]], sizes: Mapping[str, int]) -> int:
    counts = (product(substitute(size, sizes) for size in shape) for shape in shapes)
    return max((count for count in counts if isinstance(count, int)), default=0)


def _fits(graph: Graph, sizes: Mapping[str, int]) -> bool:
    try:
        specialize(graph, sizes)
    except DataError:
        return False
    return True
