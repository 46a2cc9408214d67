"""From a network to an ONNX file for a target: cut, resized, renamed, in another layout or dtype."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import DTypeLike

from kerasimport.errors import DataError, UsageError
from kerasimport.export.files import staged_export
from kerasimport.importer.info import Origin
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.network import Network, unique_name
from kerasimport.ir.primitives import Input, Transpose
from kerasimport.ir.sizes import symbol_name
from kerasimport.ir.types import format_shape
from kerasimport.passes import bind_weights, optimize
from kerasimport.passes.cut import cut
from kerasimport.passes.dtypes import change_dtype, change_network_dtype, float_dtype, refuse_overflow
from kerasimport.passes.specialize import specialize_input, specialize_node
from kerasimport.support.staging import Destination

if TYPE_CHECKING:
    from kerasimport.export.onnx.model import OnnxModel

Weights: TypeAlias = Mapping[str, NDArray]
Renames: TypeAlias = Sequence[str] | Mapping[str, str]

OPTIONS_KEY = "kerasimport_options"
WARNINGS_KEY = "kerasimport_warnings"
SOURCE_KEY = "source_sha256"


@dataclass(frozen=True)
class ExportOptions:
    """The keywords of `Model.to_onnx`, which describes them."""

    opset: int = 17
    dtype: DTypeLike | None = None
    input_shapes: Mapping[str, Sequence[int | None]] | None = None
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    rename_inputs: Renames | None = None
    rename_outputs: Renames | None = None
    inputs_as_nchw: Sequence[str] | None = None
    outputs_as_nchw: Sequence[str] | None = None
    streaming: bool = False
    from_token_ids: bool = False

    def changes(self) -> dict[str, Any]:
        """The options that make the file differ from the model, as plain data."""
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("opset", "dtype")}
        changes = {name: value for name, value in given.items() if value}
        return changes if self.dtype is None else changes | {"dtype": float_dtype(self.dtype).name}


@dataclass(frozen=True)
class Port:
    """An input or output of an ONNX file, and the tensor of the unchanged model that it stands for."""

    name: str
    tensor: Tensor
    channels_first: bool = False


@dataclass(frozen=True)
class Target:
    """A network as the options want it. Its states follow the ports, in the file as in the network."""

    network: Network
    inputs: list[Port]
    outputs: list[Port]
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

    def graph(self, weights: Weights, dtype: DTypeLike | None) -> Graph:
        """Weights are folded before they are rounded, which loses the fewest digits."""
        unbound = self.network.graph()
        graph = optimize(bind_weights(unbound, weights))
        if dtype is None:
            return graph
        used = {getattr(node.op, "path", None) for node in unbound.nodes}
        refuse_overflow({path: value for path, value in weights.items() if path in used}, float_dtype(dtype))
        return change_dtype(graph, float_dtype(dtype))


def write_onnx(
    network: Network,
    weights: Weights,
    origin: Origin,
    destination: Destination,
    options: ExportOptions,
    warnings: Sequence[str],
) -> None:
    with staged_export(destination, origin) as scratch:
        target = make_target(network, options)
        save(target, target.graph(weights, options.dtype), origin, scratch, options, warnings)


def save(
    target: Target, graph: Graph, origin: Origin, path: Path, options: ExportOptions, warnings: Sequence[str]
) -> None:
    """Write the file and, for token ids, the vocabularies beside it."""
    as_onnx(target, graph, origin, options, warnings).save(path)
    if options.from_token_ids:
        text = json.dumps(target.vocabularies, ensure_ascii=False, indent=0)
        vocabulary_path(path).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def vocabulary_path(path: Path) -> Path:
    return path.with_suffix(".vocabulary.json")


def as_onnx(
    target: Target, graph: Graph, origin: Origin, options: ExportOptions, warnings: Sequence[str]
) -> "OnnxModel":
    from kerasimport.export.onnx import export

    release = origin.writer.release
    metadata = {"keras_version": release.name, "keras_backend": release.backend, **source_hashes(origin)}
    if changes := options.changes():
        metadata[OPTIONS_KEY] = json.dumps(changes, sort_keys=True, default=_plain)
    if warnings:
        metadata[WARNINGS_KEY] = json.dumps([_without_folders(message, origin) for message in warnings])
    return export(graph, target.output_names, options.opset, metadata)


def _without_folders(message: str, origin: Origin) -> str:
    """The file travels, and its bytes must not depend on where the model lay."""
    for path in sorted({origin.label, *map(str, origin.files)}, key=len, reverse=True):
        message = message.replace(path, Path(path).name or path)
    return message


def source_hashes(origin: Origin) -> dict[str, str]:
    """The SHA-256 of the model's file, and those of the further files that were read with it."""
    digests = origin.sha256
    hashes = {SOURCE_KEY: " ".join(digests[:1]), "further_sources_sha256": " ".join(digests[1:])}
    return {key: value for key, value in hashes.items() if value}


def with_dtype(
    network: Network, weights: Weights | None, dtype: DTypeLike
) -> tuple[Network, dict[str, NDArray] | None]:
    """The network and weights of `Model.astype`."""
    wanted = float_dtype(dtype)
    changed = change_network_dtype(network, weights, wanted)
    if weights and any(w.dtype.kind == "f" and w.dtype.itemsize > wanted.itemsize for w in weights.values()):
        # Weights that fit may overflow once BatchNormalization is folded into them. This raises if so.
        change_dtype(optimize(bind_weights(network.graph(), weights)), wanted)
    return changed


def make_target(original: Network, options: ExportOptions) -> Target:
    network, originals = original, original.inputs
    vocabularies: dict[str, list[str]] = {}
    if options.from_token_ids:
        from kerasimport.passes.token_ids import from_token_ids, token_id_graph

        network, vocabularies = from_token_ids(original)
        originals = dict(zip(network.inputs, token_id_graph(original).outputs, strict=False))
    starts = _find(options.inputs, network.activations | network.inputs, "input or layer")
    ends = _find(options.outputs, network.activations | network.outputs, "output or layer")
    shapes = options.input_shapes or {}
    shapes = dict(zip(_find(list(shapes), [*network.inputs, *starts], "input"), shapes.values(), strict=True))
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
    network = Network(network.inputs, network.outputs, network.states, network.new_states)
    network = _with_shapes(network, {name: shapes[name] for name in shapes if name in network.inputs})
    if streamed:
        _refuse_partial_strides(streamed, network, period)
    inputs = _ports(
        {name: (original.activations | originals)[name] for name in network.inputs},
        options.rename_inputs,
        options.inputs_as_nchw,
        "input",
    )
    outputs = _ports(
        {name: (original.activations | original.outputs)[name] for name in network.outputs},
        options.rename_outputs,
        options.outputs_as_nchw,
        "output",
    )
    if options.rename_inputs or options.rename_outputs or starts:
        _refuse_twins([port.name for port in inputs + outputs] + list(network.states))
    new_names = {old: port.name for old, port in zip(network.inputs, inputs, strict=True)}
    vocabularies = {new_names[name]: words for name, words in vocabularies.items() if name in new_names}
    return Target(_with_ports(network, inputs, outputs), inputs, outputs, vocabularies, streamed, period)


def channels_first(ndim: int) -> tuple[int, ...]:
    """The order of axes that moves the last one behind the batch."""
    return (0, ndim - 1, *range(1, ndim - 1))


def channels_last(ndim: int) -> tuple[int, ...]:
    return (0, *range(2, ndim), 1)


def _find(names: Sequence[str] | None, known: Iterable[str], kind: str) -> list[str]:
    """The names as `known` spells them. TensorFlow's `name:0` stands for `name`."""
    known = list(known)
    found = [name if name in known else name.removesuffix(":0") for name in _listed(names)]
    for name in found:
        if name not in known:
            hint = (
                "`kerasimport inspect` lists the layers."
                if "layer" in kind
                else f"The {kind}s are {', '.join(map(repr, known))}."
            )
            raise UsageError(f"There is no {kind} {name!r}. {hint}")
        if found.count(name) > 1:
            raise UsageError(f"{name!r} is named twice.")
    return found


def _listed(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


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
            if wanted < 1 or wanted != int(wanted):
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


def _ports(
    tensors: dict[str, Tensor], renames: Renames | None, as_nchw: Sequence[str] | None, kind: str
) -> list[Port]:
    if isinstance(renames, Mapping):
        new = dict(zip(_find(list(renames), tensors, kind), renames.values(), strict=True))
    else:
        names = _listed(renames) or list(tensors)
        if len(names) != len(tensors):
            raise UsageError(
                f"Give one new name for each {kind} ({', '.join(map(repr, tensors))}), not {len(names)}."
            )
        new = dict(zip(tensors, names, strict=True))
    # Either name of a renamed tensor will do.
    old = {name: key for key, name in new.items()} | {name: name for name in tensors}
    moved = [old[name] for name in _find(as_nchw, old, kind)]
    for name in moved:
        if tensors[name].ndim < 3:
            raise UsageError(
                f"The {kind} {name!r} is {tensors[name].type}: it has no channels to move first."
            )
    return [Port(new.get(name, name), tensor, name in moved) for name, tensor in tensors.items()]


def _refuse_twins(names: list[str]) -> None:
    for name in names:
        if not name or names.count(name) > 1:
            raise UsageError(f"Each input and output needs a name of its own, which {name!r} is not.")


def _with_ports(network: Network, inputs: list[Port], outputs: list[Port]) -> Network:
    """`network` with the ports' names and layouts."""
    new_inputs, inside = {}, []
    for port, (name, x) in zip(inputs, network.inputs.items(), strict=True):
        if port.channels_first or port.name != name:
            order = channels_first(x.ndim) if port.channels_first else range(x.ndim)
            x = Input(port.name, x.type.with_shape(x.shape[axis] for axis in order))()
        new_inputs[port.name] = x
        inside.append(Transpose(channels_last(x.ndim))(x) if port.channels_first else x)
    if inside != list(network.inputs.values()):
        network = network.rewrite(sources=[*inside, *network.states.values()])
    new_outputs = {
        port.name: Transpose(channels_first(y.ndim))(y) if port.channels_first else y
        for port, y in zip(outputs, network.outputs.values(), strict=True)
    }
    return replace(network, inputs=new_inputs, outputs=new_outputs)


def _plain(value: Any) -> Any:
    """A mapping, a sequence or a numpy integer, as JSON can hold it."""
    return (
        dict(value)
        if isinstance(value, Mapping)
        else list(value)
        if hasattr(value, "__len__")
        else int(value)
    )
