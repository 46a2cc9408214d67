"""Tells an application's own objects from those of Keras and other libraries."""

import inspect
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from kerasimport.keras._absent import PACKAGE, Absent, keras_path
from kerasimport.keras._names import INSTALLED, StandIn

OWN = "your own "  # In front of the name of a loss or a metric that is not Keras's.
_ROOTS = {*sys.stdlib_module_names, "numpy", *INSTALLED}
# The one setting that applications pass by position.
_FIRST_SETTINGS = {"Crossentropy": "from_logits", "TopKCategoricalAccuracy": "k", "Huber": "delta"}


def library_path(value: object) -> str | None:
    """The dotted name of a module, a class or a function that is ours or a library's."""
    if isinstance(value, ModuleType):
        module, name = value.__name__, ""
    elif isinstance(value, np.ufunc):
        module, name = "numpy", value.__name__
    elif inspect.isclass(value) or inspect.isroutine(value):
        module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
    else:
        return None
    module = keras_path(module) if module.startswith(PACKAGE) or module.partition(".")[0] in _ROOTS else ""
    if name and module.startswith("numpy."):
        module = "numpy" if getattr(np, name, None) is value else module
    return ".".join(filter(None, [re.sub(r"^keras\._\w+", "keras", module), name])) if module else None


def as_saved(value: object) -> Any:
    """A loss or a metric as Keras would save it, in any list or dict."""
    if isinstance(value, Mapping):
        return {key: as_saved(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_saved, value))
    if not callable(value):
        return value
    maker = type(value) if isinstance(value, Absent) or not hasattr(value, "__name__") else value
    name = maker.__name__.rpartition(".")[2]
    if not (isinstance(maker, StandIn) or str(getattr(maker, "__module__", "")).startswith(PACKAGE)):
        return OWN + name
    args, settings = value._made_with if isinstance(value, Absent) else ((), {})
    first = [key for ending, key in _FIRST_SETTINGS.items() if name.endswith(ending)]
    keys = first if len(args) <= len(first) else [f"argument {number + 1}" for number in range(len(args))]
    config = dict(zip(keys, args, strict=False)) | settings
    return {"class_name": name, "config": config} if name[0].isupper() else name
