"""What the Keras-level model says about the path of a layer."""

from kerasimport.importer.lowered import LoweredModel


class LayerTree:
    """A sublayer that the model does not list is known only by its path."""

    def __init__(self, model: LoweredModel) -> None:
        self._listed = {layer.name: layer for layer in model.layers}
        self._chains: dict[str, tuple[str, ...]] = {"": ()}
        self._heeds_saved_flag = not model.spec.writer.undoubted.predict_overrides_training
        self.variables = {weight.path: weight for layer in model.layers for weight in layer.weights}
        self._frozen = {
            weight.path
            for layer in model.layers
            if not all(
                self._listed[path].spec.trainable for path in self.chain(layer.name) if path in self._listed
            )
            for weight in layer.weights
        }

    def chain(self, path: str) -> tuple[str, ...]:
        """The paths of the layers around it, outermost first, and then its own. Names may hold slashes."""
        if path not in self._chains:
            layer = self._listed.get(path)
            parent = (layer.parent or "") if layer else path.rpartition("/")[0]
            self._chains[path] = (*self.chain(parent), path)
        return self._chains[path]

    def parent(self, path: str) -> str:
        return ("", "", *self.chain(path))[-2]

    def name(self, path: str) -> str:
        return path.removeprefix(f"{self.parent(path)}/")

    def kind(self, path: str) -> str:
        """What a class for it is called after."""
        layer = self._listed.get(path)
        return layer.class_name.rpartition(">")[2] if layer and not layer.spec.graph else self.name(path)

    def is_model(self, path: str) -> bool:
        return not path or (path in self._listed and self._listed[path].spec.graph is not None)

    def is_called_again(self, path: str) -> bool:
        return path in self._listed and len(self._listed[path].spec.calls) > 1

    def is_statistic(self, weight: str) -> bool:
        """Whether no optimizer is meant to change it, as opposed to being frozen for now."""
        return not self.variables[weight].trainable and weight not in self._frozen

    def never_trains(self, path: str) -> bool:
        """Whether it, or a model around it, is always called with `training=False`."""
        calls = [self._listed[each].spec.calls for each in self.chain(path) if each in self._listed]
        return self._heeds_saved_flag and any(
            each and all(call.kwargs.get("training") is False for call in each) for each in calls
        )
