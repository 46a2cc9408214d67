"""A model's inputs and outputs, with Keras's names and order."""

import re
from collections import ChainMap, Counter
from typing import Any

from kerasimport.binding.opening import OpenedModel
from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.formats.blobs import blaming
from kerasimport.importer.policies import policy_name
from kerasimport.importer.registry import Registry
from kerasimport.importer.shapeless import infer_input_shape, with_adapted_sizes
from kerasimport.ir import BATCH, Dim, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.ragged import RAGGED
from kerasimport.ir.sizes import symbol
from kerasimport.spec.keras1 import layer_entries
from kerasimport.spec.layers import LayerSpec, ModelSpec, Ref
from kerasimport.support.structures import leaves


def make_inputs(
    root: LayerSpec, model: ModelSpec, saved: OpenedModel, label: str, registry: Registry
) -> tuple[dict[str, Tensor], list[str]]:
    """The inputs, and warnings about them."""
    layers = {layer.name: layer for layer in model.layers}
    first = model.layers[0]
    warnings: list[str] = []
    if root.class_name == "Sequential" and first.is_input and not first.config["batch_input_shape"]:
        warnings += _complete_input(root, first, saved, registry)
    stateful = any(config.get("stateful") for _, config in layer_entries(root.saved))
    inputs: dict[str, Tensor] = {}
    prefixes: set[str] = set()
    for name, ref in named_refs(model.inputs, {}):
        prefixes.add(prefix := unique_name(re.sub(r"\W", "_", name[:40], flags=re.ASCII), prefixes))
        layer = layers[ref.layer]
        try:
            shape = with_adapted_sizes(_saved_shape(layer), layer, root, saved.store)
            inputs[name] = Input(name, _input_type(layer, shape, prefix, stateful))()
        except KerasImportError as error:
            raise type(error)(f"The input {layer.name!r} of {label} cannot be imported: {error}.") from error
        if layer.config["ragged"]:
            warnings.append(
                f"The input {name!r} is ragged. The rows of one call must have one length: pass other rows "
                "in calls of their own, since padding would change the results."
            )
    return inputs, warnings


def named_refs(structure: Any, taken: dict[str, Any]) -> list[tuple[str, Ref]]:
    """Each tensor under its key in a dict, or else its layer's name. Repeated names get `_1`, `_2`."""
    keys = sorted(structure, key=str) if isinstance(structure, dict) else [None]
    named: dict[str, Ref] = {}
    names = ChainMap(named, taken)
    repeats: Counter[str] = Counter()  # Where to go on numbering, so that many repeats take linear time.
    for key in keys:
        for ref in leaves(structure if key is None else structure[key], Ref):
            name = stem = ref.layer if key is None else str(key)
            while name in names:
                repeats[stem] += 1
                name = f"{stem}_{repeats[stem]}"
            named[name] = ref
    return list(named.items())


def _complete_input(root: LayerSpec, layer: LayerSpec, saved: OpenedModel, registry: Registry) -> list[str]:
    with blaming("The model's config"):
        shape = layer.config["batch_input_shape"] = infer_input_shape(root, saved.store, registry.is_built_in)
    if not shape:
        return []
    return [f"The file does not record the input's shape. The first layers suggest {tuple(shape)}."]


def _saved_shape(layer: LayerSpec) -> list[int | None]:
    if not layer.is_input:
        raise BadFileError("it is no InputLayer")
    saved = layer.config["batch_input_shape"]
    if saved is None:
        raise UnsupportedError(
            'the file does not record the shape, and no weights tell it. Add "batch_input_shape" to the '
            "first layer in the architecture or, if the weights lie in another file, pass them with --weights"
        )
    if not isinstance(saved, list | tuple) or len(saved) > 32 or not all(map(_is_size, saved)):
        raise BadFileError(f"it has the impossible shape {saved!r:.60}")
    return [None if size is None else int(size) for size in saved]


def _input_type(layer: LayerSpec, sizes: list[int | None], prefix: str, stateful: bool) -> TensorType:
    word = RAGGED if layer.config["ragged"] else "dim"
    shape: list[Dim] = [symbol(f"{prefix}_{word}{axis}") if n is None else n for axis, n in enumerate(sizes)]
    if shape and not (stateful and sizes[0]):
        shape[0] = BATCH
    name = (policy_name(layer.config["dtype"]) or "float32").rpartition("_")[2]
    return TensorType(as_dtype(name), tuple(shape))


def _is_size(size: Any) -> bool:
    return size is None or (isinstance(size, int | float) and 0 <= size < 2**63 and size == int(size))
