"""A network as an export's options want it: cut, resized, in chunks, renamed, in another layout."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from kerasimport.errors import DataError, UsageError
from kerasimport.export.options import ExportOptions
from kerasimport.export.ports import ExportPort, find_names, make_ports, refuse_twins, with_ports
from kerasimport.ir import Graph, NDArray
from kerasimport.ir.network import Network, unique_name
from kerasimport.ir.primitives import Parameter, Scan
from kerasimport.ir.sizes import symbol_name
from kerasimport.ir.types import format_shape
from kerasimport.passes import bind_weights, optimize
from kerasimport.passes.cut import cut
from kerasimport.passes.dtypes import change_dtype, float_dtype, refuse_overflow, with_ports_like
from kerasimport.passes.fake_quantization import recognize_quantization
from kerasimport.passes.recurrences import as_recurrence
from kerasimport.passes.specialize import specialize_input, specialize_node
from kerasimport.support.frozen import frozen

_SEE_LAYERS = "`kerasimport inspect` lists the layers."


@frozen
class Target:
    """The states follow the ports, in the file as in the network."""

    options: ExportOptions
    network: Network
    inputs: list[ExportPort]
    outputs: list[ExportPort]
    vocabularies: dict[str, list[str]] = field(default_factory=dict)
    # The streaming form with open sizes and Keras's layout, and the number that divides every chunk's length.
    streamed: Network | None = None
    period: int = 1

    @property
    def output_names(self) -> list[str]:
        names = list(self.network.outputs)
        for state in self.network.states:
            names.append(unique_name(f"{state}_next", names))
        return names

    def with_recurrences(self) -> "Target":
        """For a format that takes the weights unbound, and so none of the passes in `graph`."""
        has_loops = any(isinstance(node.op, Scan) for node in self.network.graph().nodes)
        return replace(self, network=self.network.rewrite(as_recurrence)) if has_loops else self

    def graph(self, weights: Mapping[str, NDArray]) -> Graph:
        """Weights are folded before they are rounded, which loses the fewest digits."""
        unbound, dtype = self.network.graph(), self.options.dtype
        graph = bind_weights(unbound, weights)
        in_integers = self.options.quantize and not self.options.portable
        graph = optimize(recognize_quantization(graph) if in_integers else graph)
        if dtype is None:
            return with_ports_like(graph, graph) if self.options.keep_io_dtype else graph
        used = {node.op.path for node in unbound.nodes if isinstance(node.op, Parameter)}
        refuse_overflow({path: value for path, value in weights.items() if path in used}, float_dtype(dtype))
        changed = change_dtype(graph, float_dtype(dtype))
        return with_ports_like(changed, graph) if self.options.keep_io_dtype else changed


def make_target(original: Network, options: ExportOptions) -> Target:
    network, originals = original, original.inputs
    has_halves = any(x.dtype == "float16" for x in [*original.inputs.values(), *original.outputs.values()])
    if options.keep_io_dtype and not (options.dtype is not None or options.quantize or has_halves):
        raise UsageError("--keep-io-dtype has no effect without --dtype.")
    vocabularies: dict[str, list[str]] = {}
    if options.from_token_ids:
        from kerasimport.passes.token_ids import from_token_ids, token_id_graph

        network, vocabularies = from_token_ids(original)
        originals = dict(zip(network.inputs, token_id_graph(original).outputs, strict=False))
    starts = find_names(options.inputs, network.activations | network.inputs, "input or layer", _SEE_LAYERS)
    ends = find_names(options.outputs, network.activations | network.outputs, "output or layer", _SEE_LAYERS)
    given = options.input_shapes or {}
    shaped = find_names(list(given), [*network.inputs, *starts], "input")
    shapes = dict(zip(shaped, given.values(), strict=True))
    if starts or ends:
        # An input that is cut away hands its sizes on to the layers at the cut.
        cut_away = {name: shape for name, shape in shapes.items() if starts and name not in starts}
        network = _with_shapes(network, cut_away)
        network = cut(
            network,
            {name: (network.activations | network.inputs)[name] for name in starts} or None,
            {name: (network.activations | network.outputs)[name] for name in ends} or network.outputs,
        )
    streamed, period = None, 1
    if options.streaming:
        from kerasimport.passes.streaming.rewriting import chunked

        rewritten = chunked(network)
        network = streamed = rewritten.network
        period = rewritten.period
    needed = network.graph([*network.outputs.values(), *network.new_states.values(), *network.masks.values()])
    marks = {mark: x for mark, x in network.marks.items() if needed.uses[x]}
    network = replace(network, activations={}, marks=marks)
    network = _with_shapes(network, {name: shapes[name] for name in shapes if name in network.inputs})
    if streamed:
        _refuse_partial_strides(streamed, network, period)
    fed = {name: (original.activations | originals)[name] for name in network.inputs}
    fetched = {name: (original.activations | original.outputs)[name] for name in network.outputs}
    inputs = make_ports(fed, options.rename_inputs, options.inputs_as_nchw, "input")
    outputs = make_ports(fetched, options.rename_outputs, options.outputs_as_nchw, "output")
    if options.rename_inputs or options.rename_outputs or starts:
        refuse_twins([port.name for port in inputs + outputs] + list(network.states))
    new_names = {old: port.name for old, port in zip(network.inputs, inputs, strict=True)}
    vocabularies = {new_names[name]: words for name, words in vocabularies.items() if name in new_names}
    network = with_ports(network, inputs, outputs)
    return Target(options, network, inputs, outputs, vocabularies, streamed, period)


def _with_shapes(network: Network, shapes: Mapping[str, Sequence[int | None]]) -> Network:
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        own = network.inputs[name].shape
        misfit = (
            f"Input {name!r} has the shape {format_shape(own)}, which cannot become {format_shape(shape)}"
        )
        if len(shape) != len(own):
            raise UsageError(f"{misfit}. Give a size for every axis, the batch too, in Keras's order.")
        for size, wanted in zip(own, shape, strict=True):
            if wanted is None or wanted == -1:
                continue
            if not 1 <= wanted < 2**63 or wanted != int(wanted):
                raise UsageError(f"{misfit}. A size is at least 1, or -1 to leave it as it is.")
            unknown = symbol_name(size)
            if wanted != (sizes.setdefault(unknown, int(wanted)) if unknown else size):
                reason = f"{unknown} is already {sizes[unknown]}" if unknown else f"the model fixes {size}"
                raise UsageError(f"{misfit}: {reason}.")
    if not sizes:
        return network
    try:
        return network.rewrite(
            lambda node, inputs: specialize_node(node, inputs, sizes),
            [specialize_input(x, sizes) for x in network.sources],
        )
    except DataError as error:
        raise UsageError(str(error)) from error


def _refuse_partial_strides(streamed: Network, fixed: Network, period: int) -> None:
    for before, after in zip(streamed.inputs.values(), fixed.inputs.values(), strict=True):
        for size, length in zip(before.shape, after.shape, strict=True):
            if symbol_name(size) == "time" and isinstance(length, int) and length % period:
                raise UsageError(
                    f"The model's strides need chunks of a multiple of {period} steps, not {length}."
                )
