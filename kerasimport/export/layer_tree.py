"""What the Keras-level model says about the path of a layer."""

import re

from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.traces.layers import TRACE
from kerasimport.spec.layers import GRAPH_MODELS

_ACT_IN_TRAINING = re.compile(
    r"Random\w+|AugMix|CutMix|MixUp|Mosaic|RandAugment|Solarization|Equalization|SpectralNormalization"
)
_ALWAYS_ALIKE = re.compile(
    r"\w*(Conv|Pooling)[123]D\w*|Dense|Embedding|LayerNormalization|Activation|ReLU|Flatten"
)


class LayerTree:
    def __init__(self, model: LoweredModel) -> None:
        self._layers = {each.name: each for layer in model.layers for each in (layer, *layer.parts)}
        self._chains: dict[str, tuple[str, ...]] = {"": ()}
        self._heeds_saved_flag = not model.spec.writer.undoubted.predict_overrides_training
        self.variables = {weight.path: weight for layer in model.layers for weight in layer.weights}

    def chain(self, path: str) -> tuple[str, ...]:
        """The paths of the layers around it, outermost first, and then its own. Names may hold slashes."""
        if path not in self._chains:
            layer = self._layers.get(path)
            parent = (layer.parent or "") if layer else path.rpartition("/")[0]
            self._chains[path] = (*self.chain(parent), path)
        return self._chains[path]

    def parent(self, path: str) -> str:
        return ("", "", *self.chain(path))[-2]

    def name(self, path: str) -> str:
        return path.removeprefix(f"{self.parent(path)}/")

    def kind(self, path: str) -> str:
        """What a class for it is called after."""
        layer = self._layers.get(path)
        if layer is None or layer.class_name in GRAPH_MODELS:
            return self.name(path)
        return layer.class_name.rpartition(">")[2]

    def is_model(self, path: str) -> bool:
        return not path or (path in self._layers and self._layers[path].spec.graph is not None)

    def is_called_again(self, path: str) -> bool:
        return path in self._layers and len(self._layers[path].spec.calls) > 1

    def is_statistic(self, weight: str) -> bool:
        """Whether no optimizer is meant to change it, as opposed to being frozen for now."""
        return not self.variables[weight].trainable and all(
            each.spec.trainable for each in self._around(weight)
        )

    def never_trains(self, path: str) -> bool:
        """Whether it, or a model around it, is always called with `training=False`."""
        flags = [[call.kwargs.get("training") for call in each.spec.calls] for each in self._around(path)]
        return self._heeds_saved_flag and any(each and all(flag is False for flag in each) for each in flags)

    def trains_otherwise(self, path: str) -> bool:
        """Whether Keras may do something with it in training that the IR knows nothing of."""
        if (layer := self._layers.get(path)) is None or self.never_trains(path):
            return False
        is_said = layer.settings.keys() & {"trains_otherwise", "adds_losses"} or _ACT_IN_TRAINING.fullmatch(
            layer.class_name
        )
        return bool(is_said) or (layer.meaning == TRACE and not _ALWAYS_ALIKE.fullmatch(layer.class_name))

    def _around(self, path: str) -> list[LayerInfo]:
        return [self._layers[each] for each in self.chain(path) if each in self._layers]
