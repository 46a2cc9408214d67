"""A Keras 3 export, as our own importer reads it back."""

import json
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from kerasimport.check.heads import heads_of
from kerasimport.check.written_file import Operand
from kerasimport.errors import CheckError, KerasImportError, KerasImportWarning
from kerasimport.export.keras3_format import STATES_KEY
from kerasimport.ir import NDArray, Tensor
from kerasimport.limits import Limits
from kerasimport.loading import load
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.options import EngineOptions

# The model has passed the user's limits, and its layers have since become several ops each.
_NO_LIMITS = Limits(**{field.name: 2**62 for field in fields(Limits)})


class KerasFile:
    subject = "read back"

    def __init__(self, path: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore", category=KerasImportWarning):
                self._model = load(path, backend="jax", limits=_NO_LIMITS).lowered
        except KerasImportError as error:
            raise CheckError(f"The export cannot be read back, so it was not written. {error}") from error
        with zipfile.ZipFile(path) as archive:
            self._states: list[str] = json.loads(archive.read("metadata.json"))[STATES_KEY]
        network = self._model.network
        self._outputs = [*network.outputs.values(), *map(network.new_states.__getitem__, self._states)]

    def has(self, dtype: str) -> bool:
        return dtype == "float64"

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        return self._fetch(self._outputs, inputs)

    def before_activations(self, inputs: Sequence[NDArray]) -> dict[int, Operand]:
        found = {number: heads for number, y in enumerate(self._outputs) if (heads := heads_of(y))}
        arrays = self._fetch([heads[-1].operand for heads in found.values()], inputs)
        pairs = zip(found.items(), arrays, strict=True)
        return {number: Operand([head.function for head in heads], x) for (number, heads), x in pairs}

    def every_tensor(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        return [*inputs, *self._fetch(self._model.network.activations.values(), inputs)]

    def _fetch(self, tensors: Iterable[Tensor], inputs: Sequence[NDArray]) -> list[NDArray]:
        network = self._model.network
        given = dict(zip([*network.inputs, *self._states], inputs, strict=True))
        runner = open_runner(self._model.graph(tensors), EngineOptions())
        return runner([given[name] for name in [*network.inputs, *network.states]])
