"""What Keras's `evaluate` gives: the loss, each output's own, and the metrics, in Keras's order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kerasimport.errors import DataError, ShapeError, UnsupportedError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray
from kerasimport.ir.network import unique_name
from kerasimport.spec.losses import metrics_of_outputs
from kerasimport.spec.values import decode
from kerasimport.training.metrics import Judged, Metric, mean_over_rows
from kerasimport.training.objective import term_value
from kerasimport.training.problem import loss_problem


class Evaluation:
    def __init__(self, model: LoweredModel) -> None:
        network, writer, training = model.network, model.spec.writer, model.spec.training or {}
        if any(layer.class_name == "AddMetric" for layer in model.layers):
            raise UnsupportedError("The metrics of add_metric are not offered. Compute them from predict.")
        self.problem = loss_problem(model)
        rows, several = network.sources[0].shape[0], len(network.outputs) > 1
        losses = [mean_over_rows("loss", self.problem.value, rows)]
        metrics: dict[str, Metric] = {}
        kinds = [
            metrics_of_outputs(
                decode(training.get(key)), list(network.outputs), writer.lists_metrics_by_output
            )
            for key in ("metrics", "weighted_metrics")
        ]
        for term, true in self.problem.labels:
            if several:
                value = term_value(replace(term, weight=1.0), true, network, writer)
                losses.append(mean_over_rows(f"{term.output}_loss", value, rows))
            judged = Judged(term, true, network.outputs[term.output], network.masks.get(term.output), writer)
            place, prefix = list(network.outputs).index(term.output), f"{term.output}_" * several
            for saved in (saved for kind in kinds for saved in kind[place]):
                try:
                    metric = judged.metric(saved)
                except ShapeError as error:
                    raise DataError(f"A metric does not fit output {term.output!r}: {error}.") from error
                name = unique_name(prefix + metric.name.removeprefix(prefix), metrics)
                metrics[name] = replace(metric, name=name)
        order = sorted(metrics) if several and writer.lists_metrics_by_output else list(metrics)
        self.metrics = [*losses, *map(metrics.__getitem__, order)]
        self.sums = [tensor for metric in self.metrics for tensor in metric.sums]

    def results(self, batches: Iterable[Sequence[NDArray]]) -> dict[str, float]:
        """From the values of `sums` for each batch."""
        totals = iter([np.sum(each, axis=0, dtype=float) for each in zip(*batches, strict=True)])
        return {m.name: m.finish(*(next(totals) for _ in m.sums)).tolist() for m in self.metrics}
