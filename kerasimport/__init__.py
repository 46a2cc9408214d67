"""Open any Keras model file without TensorFlow: run it, export it to ONNX, and check the numbers.

Each public name is imported on first use, so that a process pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING

from kerasimport.errors import KerasImportError, KerasImportWarning
from kerasimport.version import VERSION

if TYPE_CHECKING:
    from kerasimport import ops
    from kerasimport.check.report import Report
    from kerasimport.data.tokenizer import Tokenizer
    from kerasimport.importer.converter import converts
    from kerasimport.importer.layer import Layer
    from kerasimport.ir import ConvolutionMode, Tensor
    from kerasimport.limits import Limits
    from kerasimport.loading import load
    from kerasimport.model import Model
    from kerasimport.workflows.verification import verify

__version__ = VERSION
__all__ = [
    "ConvolutionMode", "KerasImportError", "KerasImportWarning", "Layer", "Limits", "Model", "Report",
    "Tensor", "Tokenizer", "converts", "load", "ops", "verify",
]  # fmt: skip

_HOMES = {
    "ConvolutionMode": "ir",
    "Layer": "importer.layer",
    "Limits": "limits",
    "Model": "model",
    "Report": "check.report",
    "Tensor": "ir",
    "Tokenizer": "data.tokenizer",
    "converts": "importer.converter",
    "load": "loading",
    "ops": "ops",
    "verify": "workflows.verification",
}


def _import_public(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return globals().setdefault(name, module if name == "ops" else getattr(module, name))


if not TYPE_CHECKING:  # Which would otherwise accept any name.
    __getattr__ = _import_public


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
