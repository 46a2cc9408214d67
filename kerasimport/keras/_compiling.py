"""`compile` and `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerasimport.errors import UnsupportedError, owning_bugs
from kerasimport.ir import Graph
from kerasimport.keras._batches import InputError, arrays_for, batch_slices
from kerasimport.keras._eager import as_arrays
from kerasimport.keras._loaded import Loaded
from kerasimport.keras._objects import OWN
from kerasimport.runtime.engines import fastest_on_cpu
from kerasimport.spec.values import decode
from kerasimport.training.evaluation import Evaluation


def evaluation(loaded: Loaded, training: Mapping[str, Any]) -> Evaluation:
    model = loaded.model.lowered
    keys = ("loss", "metrics", "weighted_metrics")
    training = {**training, **{key: _meant(decode(training.get(key)), loaded.saved.objects) for key in keys}}
    with owning_bugs("preparing to evaluate the model"):
        return Evaluation(replace(model, spec=replace(model.spec, training=training)))


def evaluated(
    loaded: Loaded, plan: Evaluation, x: object, y: object, batch_size: int | None
) -> dict[str, float]:
    loaded.require_weights()
    model, problem = loaded.model.lowered, plan.problem
    network, arrays = model.network, arrays_for(x, model.inputs)
    if not (rows := len(arrays[0])):
        raise InputError("evaluate got no rows.")
    labels = [np.asarray(each) for each in problem.labels_in(as_arrays(y))]
    if any(each.shape[:1] != (rows,) for each in labels):
        raise InputError(
            f"There are {rows} rows, but labels of the shapes {[each.shape for each in labels]}."
        )
    with owning_bugs("evaluating the model"):
        _, runner = fastest_on_cpu(
            model.bound(Graph(problem.sources, [*plan.sums, *network.new_states.values()]))
        )
        sums = []
        for part in batch_slices(rows, model.inputs, batch_size):
            batch = [array[part] for array in arrays]
            by_output = {
                term.output: each[part] for (term, _), each in zip(problem.labels, labels, strict=True)
            }
            fed = problem.feed(dict(zip(model.inputs, batch, strict=True)), by_output)
            sums.append(loaded.step(network, runner, batch, *fed[len(network.sources) :]))
        return plan.results(sums)


def _meant(saved: object, objects: Mapping[str, object]) -> object:
    """With what `custom_objects` gives for a name. An entry is looked up by its class, or by its function."""
    match saved:
        case str(name) | {"class_name": "function", "config": str(name)} | {"class_name": str(name)}:
            given = objects.get(name, name)
            if isinstance(given, str) and given.startswith(OWN):
                raise UnsupportedError(
                    f"evaluate does not compute your own loss or metric {given.removeprefix(OWN)!r}. Call "
                    "model.compile with Keras's, or compute it from predict."
                )
            if isinstance(saved, dict) and isinstance(settings := saved.get("config"), dict):
                _meant(settings.get("fn"), objects)
                return saved
            return saved if given == name else given
        case dict():
            return {key: _meant(item, objects) for key, item in saved.items()}
        case list() | tuple():
            return [_meant(item, objects) for item in saved]
    return saved
