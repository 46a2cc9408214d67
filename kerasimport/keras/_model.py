"""`keras.Model`: a loaded model, a model nested in one, or a part that is cut out of one."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from kerasimport.errors import UsageError
from kerasimport.formats.sources import Source
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.signature import named_refs
from kerasimport.ir import Graph, NDArray
from kerasimport.keras._absent import not_offered
from kerasimport.keras._batches import InputError, arrays_for, batch_slices, joined
from kerasimport.keras._eager import as_tensors
from kerasimport.keras._layers import KerasTensor, LayerList, TensorFinder, Weighted, alone, layer_view
from kerasimport.keras._loaded import Loaded, TensorKey
from kerasimport.keras._objects import as_saved
from kerasimport.keras._registry import objects_in_force
from kerasimport.keras._saved import SavedSource, as_source
from kerasimport.keras._summary import summary_lines
from kerasimport.loading import LoadOptions
from kerasimport.spec.layers import GRAPH_MODELS, Ref
from kerasimport.support.structures import leaves, replace_leaves


class KerasModel(Weighted):
    _ends: tuple[Any, Any] | None = None  # Its inputs and outputs, unless it is the whole model.
    _nested: LayerInfo | None = None
    _training: Mapping[str, Any] | None = None  # What it is compiled with.
    _name: str | None = None

    def __init__(self, inputs: object = None, outputs: object = None, name: str | None = None) -> None:
        """The part of a loaded model between these tensors. It shares that model's weights and states."""
        tensors = leaves([inputs, outputs], KerasTensor)
        if not (leaves(inputs, KerasTensor) and leaves(outputs, KerasTensor)):
            raise not_offered("keras.Model")
        if len({id(tensor.loaded) for tensor in tensors}) > 1:
            raise UsageError("The inputs and outputs of a Model must be those of one loaded model.")
        self._loaded, self._ends, self._name = tensors[0].loaded, (inputs, outputs), name or "model"
        self._loaded.between(*self._places())

    @staticmethod
    def around(loaded: Loaded, is_sequential: bool, nested: LayerInfo | None = None) -> KerasModel:
        model = object.__new__(Sequential if is_sequential else KerasModel)
        model._loaded, model._nested = loaded, nested
        if nested:
            wiring = TensorFinder(loaded)
            graph, model._name = wiring.graph(nested.name), nested.spec.name
            model._ends = (
                wiring.tensors(nested.name, graph.inputs),
                wiring.tensors(nested.name, graph.outputs),
            )
        return model

    # Running

    def predict(
        self,
        x: object,
        batch_size: int | None = None,
        verbose: object = "auto",
        steps: int | None = None,
        callbacks: object = None,
        **kwargs: object,
    ) -> Any:
        """It prints nothing, whatever `verbose` is."""
        if callbacks:
            raise not_offered("keras.callbacks.Callback in predict")
        return self._run(x, batch_size, steps)

    def predict_on_batch(self, x: object) -> Any:
        return self._run(x, None, None, as_one=True)

    def predict_classes(self, x: object, batch_size: int | None = None, verbose: object = 0) -> NDArray:
        scores = self.predict(x, batch_size)
        return np.asarray(scores.argmax(axis=-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32"))

    predict_proba = predict

    def __call__(self, inputs: object, training: object = False, mask: object = None) -> Any:
        if training or mask is not None or leaves(inputs, KerasTensor):
            what = "training=True" if training else "a mask" if mask is not None else "symbolic inputs"
            raise not_offered(f"calls with {what}, as in Model.{'fit' if training else 'add'}")
        return as_tensors(self.predict_on_batch(inputs))

    def _run(self, x: object, batch_size: int | None, steps: int | None, as_one: bool = False) -> Any:
        starts, ends = self._places()
        loaded = self._loaded if self._ends else self._loaded.taking(x)
        prepared = loaded.prepared(starts, ends)
        names = [tensor.name for tensor in self.inputs] if self._ends else list(prepared.network.inputs)
        types = {name: y.type for name, y in zip(names, prepared.network.inputs.values(), strict=True)}
        arrays = arrays_for(x, types)
        rows = len(arrays[0])
        # Keras makes as many batches as there are steps, if it is not told their size.
        batch_size = max(rows, 1) if as_one else batch_size or (steps and -(-rows // steps))
        batches = [
            loaded.step(prepared.network, prepared.runner, [array[part] for array in arrays])
            for part in batch_slices(rows, types, batch_size)[:steps]
        ]
        results = dict(zip(ends, joined(batches), strict=True))
        return replace_leaves(self.output, KerasTensor, lambda tensor: results[tensor.place])

    def _places(self) -> tuple[list[TensorKey], list[TensorKey]]:
        return [tensor.place for tensor in self.inputs], [tensor.place for tensor in self.outputs]

    @property
    def engine(self) -> str:
        """What runs it: ONNX Runtime as "onnxruntime", or else "numpy"."""
        return self._loaded.prepared(*self._places()).engine

    def make_predict_function(self, force: bool = False) -> None:
        """The first call prepares all that is needed."""

    _make_predict_function = make_predict_function

    def build(self, input_shape: object = None) -> None:
        """A loaded model is built."""

    # Judging

    def compile(
        self,
        optimizer: object = None,
        loss: object = None,
        metrics: object = None,
        loss_weights: object = None,
        weighted_metrics: object = None,
        **kwargs: object,
    ) -> None:
        """It only tells `evaluate` what to compute."""
        if isinstance(metrics, list) and metrics and all(isinstance(x, int | float) for x in metrics):
            metrics, loss_weights = loss_weights, metrics  # Keras 3 takes these two the other way round.
        given = {"loss": loss, "metrics": metrics, "loss_weights": loss_weights}
        self._training = as_saved(given | {"weighted_metrics": weighted_metrics})

    def evaluate(
        self,
        x: object,
        y: object = None,
        batch_size: int | None = None,
        verbose: object = "auto",
        sample_weight: object = None,
        steps: int | None = None,
        return_dict: bool = False,
        **kwargs: object,
    ) -> Any:
        """The loss, or a list of it and the metrics. They are printed unless `verbose` is 0."""
        from kerasimport.keras._compiling import evaluated

        if sample_weight is not None or steps is not None or kwargs.get("callbacks"):
            raise not_offered("evaluate with sample_weight, steps or callbacks")
        results = evaluated(self._loaded, self._evaluation(), x, y, batch_size)
        if verbose:
            print(" - ".join(f"{name}: {np.round(value, 4)}" for name, value in results.items()))
        return results if return_dict else alone(list(results.values()))

    @property
    def metrics_names(self) -> list[str]:
        return [metric.name for metric in self._evaluation().metrics] if self._training else []

    def _evaluation(self) -> Any:
        from kerasimport.keras._compiling import evaluation

        if self._ends:
            raise not_offered("evaluate on a part of a model")
        if not self._training:
            raise UsageError("The model is not compiled. Call model.compile(loss=...) before evaluate.")
        return evaluation(self._loaded, self._training)

    # Its parts

    @property
    def name(self) -> str:
        return self._name or self._loaded.model.lowered.spec.root.name

    @property
    def input(self) -> Any:
        if self._ends:
            return alone(self._ends[0])
        return self._whole(self._loaded.model.lowered.spec.graph.inputs, "inputs")

    @property
    def output(self) -> Any:
        return (
            alone(self._ends[1])
            if self._ends
            else self._whole(self._loaded.model.lowered.spec.graph.outputs, "outputs")
        )

    def _whole(self, refs: Any, group: str) -> Any:
        names = {ref: name for name, ref in reversed(named_refs(refs).items())}
        return alone(
            replace_leaves(
                refs, Ref, lambda ref: KerasTensor(self._loaded, TensorKey(group, names[ref]), ref.layer)
            )
        )

    @property
    def inputs(self) -> list[KerasTensor]:
        return leaves(self.input, KerasTensor)

    @property
    def outputs(self) -> list[KerasTensor]:
        return leaves(self.output, KerasTensor)

    @property
    def input_names(self) -> list[str]:
        return [tensor.name for tensor in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [tensor.name for tensor in self.outputs]

    @property
    def layers(self) -> list[Any]:
        """As in Keras, only a functional model lists its InputLayers."""
        loaded = self._loaded
        inputs = {} if isinstance(self, Sequential) else {tensor.name: tensor for tensor in self.inputs}
        found: dict[object, Any] = {name: layer_view(loaded, name, x) for name, x in inputs.items()}
        parents = {info.parent for info in loaded.model.layers}
        for info in self._tops():
            # A subclass's own `call`, or a trace, may compute something else than the graph.
            if info.spec.graph and info.name in parents and info.class_name in GRAPH_MODELS:
                found[info.spec] = self.around(loaded, info.class_name == "Sequential", info)
            elif not info.spec.is_op:
                found[info.spec] = layer_view(loaded, info.spec.name, info)
        if self._ends and not self._nested:
            return LayerList(found.values())
        saved = TensorFinder(loaded).graph(self._nested.name if self._nested else None).layers
        ordered = [found.pop(spec.name if spec.is_input else spec, None) for spec in saved]
        return LayerList([*filter(None, ordered), *found.values()])

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        layers = self.layers
        if name is None and index is not None and -len(layers) <= index < len(layers):
            return layers[index]
        if found := [layer for layer in layers if layer.name == name and index is None]:
            return found[0]
        asked = index if name is None else name
        raise InputError(f"No such layer: {asked}. The layers are {[layer.name for layer in layers]}.")

    def _tops(self) -> list[LayerInfo]:
        layers = self._loaded.model.layers
        if self._nested or not self._ends:
            return [layer for layer in layers if layer.parent == (self._nested and self._nested.name)]
        network = self._loaded.model.lowered.network
        starts, ends = ([place.within(network) for place in places] for places in self._places())
        uses, found = Graph(starts, ends).uses, dict[str, LayerInfo]()
        computed = {
            name.partition(":")[0] for name, y in network.activations.items() if uses[y] and y not in starts
        }
        around = {tensor.parent for tensor in self.inputs}
        for layer in layers:
            if layer.name in computed and layer.name not in around and layer.parent not in found:
                found[layer.name] = layer
            elif layer.parent in found:
                found[layer.name] = found[layer.parent]
        return [layer for name, layer in found.items() if name == layer.name]

    def summary(
        self,
        line_length: int | None = None,
        positions: object = None,
        print_fn: Callable[[str], object] | None = None,
        **kwargs: object,
    ) -> None:
        titled = [(f"{layer.name} ({type(layer).__name__})", layer) for layer in self.layers]
        for line in summary_lines(self.name, self, titled):
            (print_fn or print)(line)

    # Changing it

    def load_weights(
        self, filepath: Source, by_name: bool = False, skip_mismatch: bool = False, options: object = None
    ) -> Self:
        """By order, unless `by_name`."""
        if self._ends:
            raise not_offered("load_weights on a part of a model")
        self._loaded.load_weights(as_source(filepath), by_name, skip_mismatch)
        return self

    def expect_partial(self) -> Self:
        """For TensorFlow's habit of `load_weights(path).expect_partial()`."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise not_offered(f"Model.{name}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"

    # As Keras's pickles ask for it

    @staticmethod
    def _unpickle_model(file: io.BytesIO) -> KerasModel:
        return opened(file, None, LoadOptions())

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if "model_config" in state:  # Standalone Keras 2 pickles the contents of its HDF5 file.
            state = vars(opened(pickle.dumps(_Pickled(state)), None, LoadOptions()))
        vars(self).update(state)


class Sequential(KerasModel):
    def __init__(self, layers: Sequence[object] | None = None, name: str | None = None) -> None:
        raise not_offered("keras.Sequential")


class _Pickled:
    def __init__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)


KerasModel.__name__ = "Model"


def opened(
    source: Source,
    custom_objects: Mapping[str, object] | None,
    options: LoadOptions,
    compiled: bool = True,
    awaits_weights: bool = False,
) -> KerasModel:
    saved = SavedSource.of(source, objects_in_force(custom_objects), options)
    loaded = Loaded(saved, awaits_weights)
    model = KerasModel.around(loaded, saved.is_sequential)
    model._training = loaded.model.lowered.spec.training if compiled and not awaits_weights else None
    return model
