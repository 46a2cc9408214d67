"""A number that a model computes, set up to be evaluated and differentiated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

import kerasimport.passes.autodiff.rules  # noqa: F401  (registers the rules)
from kerasimport import ops
from kerasimport.errors import DataError, UsageError
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Parameter
from kerasimport.ir.sizes import product
from kerasimport.ir.types import format_shape
from kerasimport.passes.autodiff.reverse import backpropagate, or_zeros
from kerasimport.passes.specialize import bind_sizes, resolve
from kerasimport.runtime.feeding import AsArray, arrange, in_order, zero_states
from kerasimport.spec.losses import Term, loss_terms
from kerasimport.training.objective import label_input, term_value
from kerasimport.training.penalties import penalties


@dataclass(frozen=True)
class Gradients:
    """`inputs` is in the model's order, with None for those that are not floats. `weights` goes by path."""

    value: float
    inputs: list[NDArray | None]
    weights: dict[str, NDArray]


@dataclass(frozen=True)
class ScalarProblem:
    """`value` is a scalar of the network's inputs, its states and `labels`."""

    network: Network
    value: Tensor
    trainable: dict[str, Tensor]
    labels: Sequence[tuple[Term, Tensor]] = ()

    @property
    def sources(self) -> list[Tensor]:
        return [*self.network.sources, *(tensor for _, tensor in self.labels)]

    def value_graph(self) -> Graph:
        return Graph(self.sources, [self.value])

    def gradient_graph(self, weights: bool = True) -> Graph:
        """Gives the value, then the gradient of each float input, then that of each trainable weight."""
        wanted = [x for x in self.network.inputs.values() if x.dtype.kind == "f"]
        wanted += self.trainable.values() if weights else ()
        found = backpropagate([(self.value, ops.constant(1, self.value.dtype))], wanted)
        return Graph(self.sources, [self.value, *map(or_zeros, found, wanted)])

    def unpack(self, results: Sequence[NDArray]) -> Gradients:
        value, *rest = results
        inputs = [rest.pop(0) if x.dtype.kind == "f" else None for x in self.network.inputs.values()]
        return Gradients(float(value), inputs, dict(zip(self.trainable, rest, strict=False)))

    def feed(self, x: object, y: object, as_array: AsArray = np.asarray) -> list[NDArray]:
        """An array for each source."""
        network, outputs = self.network, self.network.outputs
        arrays = arrange(x, {name: tensor.type for name, tensor in network.inputs.items()}, as_array)
        sizes = bind_sizes(list(network.inputs.values()), [array.shape for array in arrays])
        fitted = [
            _fit_labels(term, labels, outputs[term.output], resolve(t.shape, sizes), as_array)
            for (term, t), labels in zip(self.labels, self.labels_in(y), strict=True)
        ]
        return [*arrays, *zero_states(network, arrays), *fitted]

    def labels_in(self, y: object) -> list[object]:
        """The value for each of `labels`."""
        by_output = self._labels_by_output(y) if self.labels else {}
        return [by_output[term.output] for term, _ in self.labels]

    def _labels_by_output(self, y: object) -> Mapping[str, object]:
        """There may be labels for every output, or only for those that have a loss."""
        needed = {term.output: tensor.type for term, tensor in self.labels}
        everything = {name: tensor.type for name, tensor in self.network.outputs.items()}
        is_complete = isinstance(y, Mapping | list | tuple) and len(y) == len(everything) > len(needed)
        types = everything if is_complete else needed
        if y is not None:
            with suppress(DataError):
                return dict(zip(types, in_order(y, types), strict=True))
        raise DataError(f"The loss needs labels for {', '.join(map(repr, needed))}.")


def loss_problem(model: LoweredModel, loss: object = None) -> ScalarProblem:
    network, layers, spec = model.network, model.layers, model.spec
    parameters = _parameters(network)
    terms = loss_terms(list(network.outputs), spec.training, loss)
    labels = [(term, label_input(term, network)) for term in terms]
    if not labels and not any(layer.class_name == "AddLoss" for layer in layers):
        raise UsageError('The file stores no loss. Name one, as in loss="categorical_crossentropy".')
    parts = [term_value(term, tensor, network, spec.writer) for term, tensor in labels]
    parts += penalties(network, layers, parameters, spec.writer)
    return ScalarProblem(network, sum(parts[1:], parts[0]), _trainable(layers, parameters), labels)


def output_problem(
    model: LoweredModel, output: str | None, index: int | Sequence[int] | None
) -> ScalarProblem:
    """The sum over the rows of one unit of an output or a layer. Without an index, of each row's largest."""
    network = model.network
    named = network.activations | network.outputs
    if output is None and len(network.outputs) == 1:
        (output,) = network.outputs
    if not isinstance(output, str) or output not in named or named[output].dtype.kind != "f":
        raise UsageError(
            f"Name an output or a layer of floats. The outputs are {', '.join(network.outputs)}."
        )
    y = named[output]
    rows = ops.reshape(y, (y.shape[0], product(y.shape[1:])))
    if index is None:
        return scalar_problem(model, ops.take_along_axis(rows, ops.argmax(rows, 1)[:, None], 1))
    given = index.tolist() if isinstance(index, np.ndarray) else index
    place = given if isinstance(given, list | tuple | range) else [given]
    if not all(type(n) is int or isinstance(n, np.integer) for n in place):
        raise UsageError(f"The index must be a whole number, or one for each axis, not {index!r:.60}.")
    units, place = y if np.ndim(index) else rows, np.ravel(index).tolist()
    sizes = zip(place, units.shape[1:], strict=False)
    if len(place) != units.ndim - 1 or any(isinstance(n, int) and not -n <= at < n for at, n in sizes):
        raise UsageError(
            f"The index {index} is outside {output!r}, whose rows are {format_shape(y.shape[1:])}."
        )
    return scalar_problem(model, units[:, *place])


def scalar_problem(model: LoweredModel, terms: Tensor) -> ScalarProblem:
    return ScalarProblem(model.network, ops.sum(terms), _trainable(model.layers, _parameters(model.network)))


def _parameters(network: Network) -> dict[str, Tensor]:
    nodes = network.whole_graph().nodes
    return {node.op.path: node.outputs[0] for node in nodes if isinstance(node.op, Parameter)}


def _trainable(layers: Sequence[LayerInfo], parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    paths = [w.path for layer in layers for w in layer.weights if w.trainable and w.path in parameters]
    return {path: parameters[path] for path in paths if parameters[path].dtype.kind == "f"}


def _fit_labels(
    term: Term, value: object, output: Tensor, shape: tuple[int, ...], as_array: AsArray
) -> NDArray:
    try:
        if hasattr(given := as_array(value), "get"):
            value = given.get()  # Labels on a GPU are checked on the host, too.
        labels = np.asarray(value, output.dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise DataError(f"The labels of {term.output!r} are no array of numbers: {error}.") from error
    # As in Keras, a last axis of 1 is optional.
    if labels.shape == (*shape, 1) or (*labels.shape, 1) == shape:
        labels = labels.reshape(shape)
    if labels.shape != shape:
        raise DataError(
            f"The labels of {term.output!r} must have shape {format_shape(shape)}, "
            f"not {format_shape(labels.shape)}."
        )
    if term.is_sparse and isinstance(classes := output.shape[term.settings.get("axis", -1)], int):
        wrong = labels[~((labels >= 0) & (labels < classes)) & (labels != term.settings.get("ignore_class"))]
        if wrong.size:
            raise DataError(f"The label {wrong[0]:g} of {term.output!r} is outside 0 to {classes - 1}.")
    return labels
