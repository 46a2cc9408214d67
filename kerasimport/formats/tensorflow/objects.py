"""Reads the object graph of a checkpoint, whose edges are Python attributes."""

from kerasimport.errors import UnsupportedError
from kerasimport.formats.damage import DamageError, damage_in
from kerasimport.formats.tensorflow.checkpoint import Checkpoint
from kerasimport.formats.tensorflow.protobuf import numbered, parse
from kerasimport.formats.tensorflow.schema import TrackableObjectGraph
from kerasimport.formats.weights import ASIDE, Trackable

_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def read_objects(checkpoint: Checkpoint) -> list[Trackable]:
    """By their numbers. The first is the root."""
    if _GRAPH_KEY not in checkpoint:
        raise UnsupportedError(
            f"{checkpoint.label} is a TensorFlow 1 checkpoint, which does not say which layer a variable "
            "belongs to. Save the weights from Keras, with save_weights('weights.h5')."
        )
    with damage_in(checkpoint.label):
        return _read_graph(checkpoint)


def model_object(root: Trackable) -> Trackable:
    """tf.train.Checkpoint(model=...) puts the model one step down."""
    parts = [child for name, child in root.children.items() if not ASIDE.fullmatch(name)]
    weighty = [child for child in parts if any(tensor.shape for tensor in child.variables())]
    if "save_counter" in root.children and len(weighty) == 1 and not root.layers():
        return weighty[0]
    models = [child for child in root.children.values() if child.layers()]
    return models[0] if not root.layers() and len(models) == 1 else root


def _read_graph(checkpoint: Checkpoint) -> list[Trackable]:
    stored = checkpoint.tensor(_GRAPH_KEY, "the object graph")
    if stored.shape or stored.dtype.kind != "O":
        raise DamageError("its object graph is no string")
    saved = parse(TrackableObjectGraph, stored.read().item()).nodes
    nodes = [Trackable(number) for number in range(len(saved))]
    for node, message in zip(nodes, saved, strict=True):
        node.children = {edge.local_name: numbered(nodes, edge.node_id) for edge in message.children}
        node.keys = {value.name: value.checkpoint_key for value in message.attributes}
    root = numbered(nodes, 0)
    # A key is the shortest path to its variable, such as `variables/3`. One through the layers says more.
    paths, pending, names = {root: ""}, [root], set()
    for node in pending:
        for attribute, child in node.children.items():
            if child not in paths and not ASIDE.fullmatch(attribute):
                paths[child] = f"{paths[node]}/{attribute}".lstrip("/")[-500:]
                pending.append(child)
        if key := node.keys.get("VARIABLE_VALUE"):
            name = paths[node] if paths[node] not in names else f"{node.number}/{paths[node]}"
            names.add(name)
            node.variable = checkpoint.tensor(key, name)
    return nodes
