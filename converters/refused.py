"""Built-in layers that are refused, each with its reason."""

from typing import NoReturn

from kerasimport import Layer, converts
from kerasimport.errors import UnsupportedError

REASONS = {
    "TFSMLayer": "it loads a SavedModel from another path, and a model file is never followed elsewhere",
    "TorchModuleWrapper": "it holds a pickled PyTorch module, and nothing in a model file is unpickled",
    "JaxLayer": "it calls a JAX function, whose code is not in the file",
    "FlaxLayer": "it calls a Flax module, whose code is not in the file",
    "DenseFeatures": "it runs TensorFlow's feature columns; rebuild it from Keras's preprocessing layers",
    "ConvRNN2D": "it runs a convolutional cell of the user's choice; use ConvLSTM2D for Keras's own cell",
    "ConvLSTM2DCell": "it runs only inside ConvRNN2D; use ConvLSTM2D, which has the same weights",
}


def _refuse(layer: Layer) -> NoReturn:
    raise UnsupportedError(REASONS[layer.class_name.rpartition(">")[2]])


@converts(*REASONS, check=_refuse)
def refused(layer: Layer, *args: object, **kwargs: object) -> NoReturn:
    _refuse(layer)
