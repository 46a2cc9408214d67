"""A model's inputs and outputs, with Keras's names and order."""

import re
from collections import ChainMap, Counter
from typing import Any

from kerasimport.config.keras1 import layer_entries
from kerasimport.config.spec import LayerSpec, ModelSpec, Ref
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.formats.blobs import blaming
from kerasimport.formats.store import SavedModel
from kerasimport.importer.policies import policy_name
from kerasimport.importer.shapeless import infer_input_shape
from kerasimport.ir import BATCH, Dim, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import symbol
from kerasimport.structures import leaves


def make_inputs(root: LayerSpec, model: ModelSpec, saved: SavedModel | None = None) -> dict[str, Tensor]:
    layers = {layer.name: layer for layer in model.layers}
    first = model.layers[0]
    if saved and root.class_name == "Sequential" and first.is_input and not first.config["batch_input_shape"]:
        _complete_input(root, first, saved)
    stateful = any(config.get("stateful") for _, config in layer_entries(root.saved))
    inputs: dict[str, Tensor] = {}
    prefixes: set[str] = set()
    for name, ref in named_refs(model.inputs, {}):
        prefixes.add(prefix := unique_name(re.sub(r"\W", "_", name[:40], flags=re.ASCII), prefixes))
        inputs[name] = Input(name, _input_type(layers[ref.layer], prefix, stateful))()
    return inputs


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


def _complete_input(root: LayerSpec, layer: LayerSpec, saved: SavedModel) -> None:
    with blaming("The model's config"):
        shape = layer.config["batch_input_shape"] = infer_input_shape(root, saved.store)
    if shape:
        saved.warnings.append(
            f"The file does not record the input's shape. The first layers suggest {tuple(shape)}."
        )


def _input_type(layer: LayerSpec, prefix: str, stateful: bool) -> TensorType:
    if not layer.is_input:
        raise BadFileError(f"The config gives {layer.name!r} as an input, but it is no InputLayer.")
    saved = layer.config["batch_input_shape"]
    if saved is None:
        raise UnsupportedError(
            f"The file does not record the shape of the input {layer.name!r}, and no weights tell it. Pass "
            "the "
            'weights with --weights, or add "batch_input_shape" to the first layer in the architecture.'
        )
    if not isinstance(saved, list | tuple) or len(saved) > 32 or not all(map(_is_size, saved)):
        raise BadFileError(f"The input {layer.name!r} has the impossible shape {saved!r:.60}.")
    shape: list[Dim] = [
        symbol(f"{prefix}_dim{axis}") if n is None else int(n) for axis, n in enumerate(saved)
    ]
    if shape and not (stateful and saved[0]):
        shape[0] = BATCH
    name = (policy_name(layer.config["dtype"]) or "float32").rpartition("_")[2]
    return TensorType(as_dtype(name), tuple(shape))


def _is_size(size: Any) -> bool:
    return size is None or (isinstance(size, int | float) and 0 <= size < 2**63 and size == int(size))
