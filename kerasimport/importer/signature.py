"""A model's inputs and outputs, with Keras's names and order."""

import re
from collections import Counter
from collections.abc import Iterator

from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.importer.policies import policy_name
from kerasimport.ir import BATCH, Dim, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.ragged import RAGGED
from kerasimport.ir.sizes import symbol
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.layers import GraphSpec, LayerSpec, ModelSpec, Ref, Refs
from kerasimport.support.structures import leaves


def make_inputs(spec: ModelSpec, label: str) -> dict[str, Tensor]:
    stateful = has_fixed_batch(spec) and any(c.get("stateful") for _, c in layer_entries(spec.root.saved))
    inputs: dict[str, Tensor] = {}
    prefixes: set[str] = set()
    for name, layer in _input_layers(spec.graph):
        prefixes.add(prefix := unique_name(_prefix(name), prefixes))
        try:
            if (kind := _input_type(layer, prefix, stateful)).dtype.kind == "c":
                raise UnsupportedError(f"{kind.dtype} is supported only inside a model")
            inputs[name] = Input(name, kind)()
        except KerasImportError as error:
            raise type(error)(f"The input {layer.name!r} of {label} cannot be imported: {error}.") from error
    return inputs


def has_fixed_batch(spec: ModelSpec) -> bool:
    shapes = [layer.config["batch_input_shape"] for layer in spec.graph.layers if layer.is_input]
    return any(isinstance(shape, list | tuple) and shape and shape[0] for shape in shapes)


def open_size(name: str, axis: int) -> Dim:
    """The size of that input's axis, if it is open and no other input's name is like it."""
    return symbol(f"{_prefix(name)}_dim{axis}")


def _prefix(name: str) -> str:
    return re.sub(r"\W", "_", name[:40], flags=re.ASCII)


def ragged_warnings(graph: GraphSpec) -> Iterator[str]:
    for name, layer in _input_layers(graph):
        if layer.config["ragged"]:
            yield (
                f"The input {name!r} is ragged. The rows of one call must have one length: pass other rows "
                "in calls of their own, since padding would change the results."
            )


def named_refs(refs: Refs) -> dict[str, Ref]:
    """Each tensor under its key in a dict, or else its layer's name. Repeated names get `_1`, `_2`."""
    groups = sorted(refs.items(), key=lambda item: str(item[0])) if isinstance(refs, dict) else [(None, refs)]
    named: dict[str, Ref] = {}
    repeats: Counter[str] = Counter()  # Where to go on numbering, so that many repeats take linear time.
    for key, group in groups:
        for ref in leaves(group, Ref):
            name = stem = ref.name or ref.layer if key is None else str(key)
            while name in named:
                repeats[stem] += 1
                name = f"{stem}_{repeats[stem]}"
            named[name] = ref
    return named


def saved_shape(layer: LayerSpec) -> list[int | None] | None:
    """An InputLayer's, unless it is missing or impossible."""
    saved = layer.config.get("batch_input_shape")
    if not isinstance(saved, list | tuple) or len(saved) > 32 or not all(map(_is_size, saved)):
        return None
    return [None if size is None else int(size) for size in saved]


def _input_layers(graph: GraphSpec) -> list[tuple[str, LayerSpec]]:
    layers = {layer.name: layer for layer in graph.layers}
    return [(name, layers[ref.layer]) for name, ref in named_refs(graph.inputs).items()]


def _input_type(layer: LayerSpec, prefix: str, stateful: bool) -> TensorType:
    if not layer.is_input:
        raise BadFileError("it is no InputLayer")
    if layer.config["batch_input_shape"] is None:
        raise UnsupportedError(
            'the file does not record the shape, and no weights tell it. Add "batch_input_shape" to the '
            "first layer in the architecture or, if the weights lie in another file, pass them with --weights"
        )
    if (sizes := saved_shape(layer)) is None:
        raise BadFileError(f"it has the impossible shape {layer.config['batch_input_shape']!r:.60}")
    word = RAGGED if layer.config["ragged"] else "dim"
    shape: list[Dim] = [symbol(f"{prefix}_{word}{axis}") if n is None else n for axis, n in enumerate(sizes)]
    if shape and not (stateful and sizes[0]) and not layer.config.get("keeps_first_axis"):
        shape[0] = BATCH
    name = (policy_name(layer.config["dtype"]) or "float32").rpartition("_")[2]
    return TensorType(as_dtype(name), tuple(shape))


def _is_size(size: object) -> bool:
    return size is None or (isinstance(size, int | float) and 0 <= size < 2**63 and size == int(size))
