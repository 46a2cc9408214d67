"""Writes models and graphs as Keras 3 files, and opens those. Only `in_keras` and `predict` need Keras."""

import json
import zipfile
from dataclasses import replace

import numpy as np
from cases import Case

import kerasimport
from kerasimport.binding.scope import Variable
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Constant, Parameter
from kerasimport.passes.simplify import simplify

# The fixtures that hold something for which a functional model has no op.
REFUSED = ("_ctc_", "_suppression_", "k215_image_functions", "k3_functions_as_layers")
REFUSED += ("k33torch_windows", "k38torch_windows", "k3_resizing", "k215_traced_text")
REFUSED += ("k215_vocabulary_bytes", "k3tf_vocabulary_latin1", "k215_traced_control_flow")
# Those that can be written only once their sizes are fixed.
TOO_OPEN = ("k215_source_control", "k224_source_capsnet", "k3_source_peephole")
TOO_OPEN += ("k215_traced_audio", "k215_traced_inside_built_ins")


def is_refused(case):
    are_written = ("k3_resizing_integers", "k3tf_vocabulary_latin1_windows")
    return case.name not in are_written and any(part in case.name for part in REFUSED)


def written(model, folder, **options):
    model.to_keras(folder / "new.keras", **options)
    return folder / "new.keras"


def read_back(model, folder, **options):
    return kerasimport.load(written(model, folder, **options), backend="jax")


def config_of(model, folder, **options):
    with zipfile.ZipFile(written(model, folder, **options)) as archive:
        return json.loads(archive.read("config.json"))


def in_keras(model, folder, **options):
    import keras

    return keras.saving.load_model(written(model, folder, **options), safe_mode=True)


def trainable_numbers(model):
    """Of the weights that the outputs depend on."""
    read = {node.op.path for node in model.lowered.network.graph().nodes if isinstance(node.op, Parameter)}
    weights = [w for layer in model.layers for w in layer.weights if w.trainable and w.path in read]
    return sum(np.prod(w.shape) for w in weights)


def packed(model, arrays):
    import keras

    arrays = [x.astype(object) if x.dtype.kind == "U" else x for x in arrays]
    return (
        arrays[0] if isinstance(model, keras.Sequential) else keras.tree.pack_sequence_as(model.input, arrays)
    )


def predict(model, arrays):
    import keras

    return [np.asarray(y) for y in keras.tree.flatten(model.predict_on_batch(packed(model, arrays)))]


def model_of_graph(graph, trainable=False):
    """For a graph without weights. If it is to be `trainable`, its arrays of floats become weights."""
    values = {}

    def as_weight(node, _):
        if isinstance(node.op, Constant) and node.op.value.dtype.kind == "f" and node.op.value.ndim:
            values[path := f"w{len(values)}"] = node.op.value
            return Parameter(path, node.types[0])()
        return None

    graph = simplify(graph).rewrite(as_weight) if trainable else graph
    model = Case("k215_causal_conv1d_k3_s1_d2").load().lowered
    weights = tuple(Variable(path, path, value.shape, value.dtype) for path, value in values.items())
    inputs, outputs = (
        {f"{letter}{n}": x for n, x in enumerate(tensors)}
        for letter, tensors in (("x", graph.inputs), ("y", graph.outputs))
    )
    layers = (replace(model.layers[0], weights=weights),)
    spec = replace(model.spec, training=None)
    return kerasimport.Model(
        replace(model, spec=spec, network=Network(inputs, outputs), values=values, layers=layers)
    )
