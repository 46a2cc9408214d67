"""From a file to a Model."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from kerasimport.errors import KerasImportWarning
from kerasimport.formats import Source, open_model
from kerasimport.formats.store import Holder, WeightStore
from kerasimport.importer.imported import import_model
from kerasimport.importer.registry import Registry
from kerasimport.ir import NDArray
from kerasimport.limits import Limits
from kerasimport.model import Model


def load(
    source: Source,
    *,
    weights: Source | None = None,
    backend: str | None = None,
    keras_version: str | None = None,
    converters: Any = (),
    defines: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Model:
    """Open a Keras model of any generation, in any container.

    Args:
        source: A path, the file's bytes, or a binary file object.
        weights: The weights, if `source` holds only an architecture.
        backend, keras_version: Who wrote the file, where it does not say or is wrong.
        converters: Converters for custom layers: functions made by `converts`, modules, or Python files.
        defines: Values for the names that a Lambda uses and that the file does not hold.
        limits: Bounds on what the file may ask of this machine.
    """
    limits = limits or Limits()
    with open_model(source, weights, limits) as saved:
        imported = import_model(
            saved, label_of(source), Registry(converters), limits, defines or {}, keras_version, backend
        )
        if imported.problems:
            raise imported.error()
        values = _read_weights(saved.store, imported.holder, limits)
    for message in imported.warnings:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    return Model(imported.network, values, imported.layers, imported.origin, imported.warnings)


def label_of(source: Source) -> str:
    """What messages call a source."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The model"


def _read_weights(store: WeightStore | None, model: Holder, limits: Limits) -> dict[str, NDArray] | None:
    """None for an architecture that needs weights and has none."""
    declared = [weight for holder in model.walk() if holder.converted for weight in holder.weights]
    if store is None:
        return None if declared else {}
    stored = store.bind(model)
    return {w.path: stored[w.path].read().astype(w.dtype, copy=False) for w in declared if w.path in stored}
