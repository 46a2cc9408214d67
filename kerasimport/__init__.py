"""Open any Keras model file without TensorFlow: run it, export it to ONNX, and check the numbers."""

from kerasimport import ops
from kerasimport.check import Report, verify
from kerasimport.errors import KerasImportError, KerasImportWarning
from kerasimport.importer.converter import converts
from kerasimport.importer.layer import Layer
from kerasimport.ir import ConvolutionMode, Tensor
from kerasimport.limits import Limits
from kerasimport.loading import load
from kerasimport.model import Model
from kerasimport.tokenizer import Tokenizer
from kerasimport.version import VERSION

__version__ = VERSION
__all__ = [
    "ConvolutionMode",
    "KerasImportError",
    "KerasImportWarning",
    "Layer",
    "Limits",
    "Model",
    "Report",
    "Tensor",
    "Tokenizer",
    "converts",
    "load",
    "ops",
    "verify",
]
