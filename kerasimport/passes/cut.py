"""Cuts a network so that it starts and ends at the outputs of named layers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.ir import Dim, Graph, Size, Tensor
from kerasimport.ir.network import Network, unique_name
from kerasimport.ir.primitives import Input, Loop
from kerasimport.ir.sizes import substitute, symbol, symbol_name, symbols_in
from kerasimport.passes.specialize import specialize_input, specialize_node
from kerasimport.support.structures import leaves

_FAR = 2**24  # A size at which a formula's offsets no longer hide its slope.


def cut(network: Network, inputs: dict[str, Tensor] | None, outputs: dict[str, Tensor]) -> Network:
    """The part between these tensors. Without `inputs`, it starts at those of its own that it needs."""
    starts = network.inputs if inputs is None else inputs
    states = _states_read(network, starts.values(), outputs.values())
    ends = [*outputs.values(), *(network.new_states[name] for name in states)]
    graph = Graph([*starts.values(), *states.values()], ends)
    if others := [node.op.name for node in graph.nodes if isinstance(node.op, Input)]:
        raise UsageError(
            f"The outputs also depend on the input {others[0]!r}, by a mask or a path around the cut. "
            "Add it, or a layer on that path, to the inputs."
        )
    unread = [name for name, x in starts.items() if not graph.uses[x]]
    if inputs is None:
        starts = {name: x for name, x in starts.items() if name not in unread}
    elif stray := [name for name in unread if name not in network.inputs]:
        raise UsageError(f"The outputs do not depend on {stray[0]!r}. Leave it out of the inputs.")
    marks = {mark: x for mark, x in network.marks.items() if graph.uses[x]}
    graph = Graph([*starts.values(), *states.values()], [*graph.outputs, *marks.values()])
    graph = _on_new_inputs(graph, [*starts, *states])
    sources, results = iter(graph.inputs), iter(graph.outputs)
    return Network(
        inputs={name: next(sources) for name in starts},
        outputs={name: next(results) for name in outputs},
        states={name: next(sources) for name in states},
        new_states={name: next(results) for name in states},
        marks={mark: next(results) for mark in marks},
    )


def _states_read(network: Network, starts: Iterable[Tensor], ends: Iterable[Tensor]) -> dict[str, Tensor]:
    starts, ends = list(starts), list(ends)
    states: dict[str, Tensor] = {}
    while True:
        uses = Graph(starts, [*ends, *(network.new_states[name] for name in states)]).uses
        read = {name: state for name, state in network.states.items() if uses[state]}
        if len(read) == len(states):
            return read
        states = read


def _on_new_inputs(graph: Graph, names: Sequence[str]) -> Graph:
    """Replace the inputs by Input nodes, in which every unknown size is a plain symbol."""
    given = {name for x in graph.inputs for size in x.shape if (name := symbol_name(size))}
    taken = {name for x in graph.inputs for size in x.shape for name in symbols_in(size)}
    fresh: dict[Dim, Size] = {}
    formulas_of: dict[str, list[Size]] = defaultdict(list)
    for name, x in zip(names, graph.inputs, strict=True):
        for axis, size in enumerate(x.shape):
            if isinstance(size, Size) and not symbol_name(size) and size not in fresh:
                label = unique_name(re.sub(r"\W|^(?=\d)", "_", f"{name}_{axis}", flags=re.ASCII), taken)
                taken.add(label)
                fresh[size] = symbol(label)
                for old in symbols_in(size) - given:
                    formulas_of[old].append(size)
    sizes: dict[str, Dim] = {}
    for old, (formula, *others) in formulas_of.items():
        if not others and (inverse := _invert(formula, old, fresh[formula])) is not None:
            sizes[old] = inverse
    inputs = [
        specialize_input(Input(name, x.type.with_shape(fresh.get(size, size) for size in x.shape))(), sizes)
        for name, x in zip(names, graph.inputs, strict=True)
    ]
    result = graph.rewrite(lambda node, operands: specialize_node(node, operands, sizes), inputs)
    _refuse_lost_sizes(result, {name for x in inputs for size in x.shape for name in symbols_in(size)})
    return result


def _invert(formula: Size, name: str, result: Size) -> Dim | None:
    """A value of the symbol `name` for which `formula` is `result`. What follows the cut sees no other."""
    near, far = (substitute(formula, {name: size}) for size in (_FAR, 2 * _FAR))
    if not (isinstance(near, int) and isinstance(far, int) and far > near):
        return None
    stride = round(_FAR / (far - near))
    guess = result * stride + (_FAR - near * stride)
    return guess if substitute(formula, {name: guess}) == result else None


def _refuse_lost_sizes(graph: Graph, known: set[str]) -> None:
    for node in graph.nodes:
        shapes = [result.shape for result in node.types]
        if node.op.on_host:  # It may bring a size of its own, such as a text's length.
            known = known.union(*map(symbols_in, leaves(shapes, Size)))
        if isinstance(node.op, Loop):
            _refuse_lost_sizes(node.op.body, known)
        used = leaves([shapes, list(vars(node.op).values())], Size)
        if lost := set().union(*map(symbols_in, used)) - known:
            raise UnsupportedError(
                f"Layer {node.layer!r} needs the size {min(lost)!r}, which the shapes at the cut do not "
                "tell. Give the shape of the model's own input too, with --input-shape."
            )
