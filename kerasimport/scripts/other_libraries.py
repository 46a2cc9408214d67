"""The layers of other libraries for which there are converters, and Keras's base class for wrappers."""

from kerasimport.interpreter.source.objects import Class, native_class
from kerasimport.scripts.built_in_classes import BuiltInClasses
from kerasimport.scripts.layer_class import LayerClass
from kerasimport.scripts.objects import KerasObject

_SCALED = dict.fromkeys(
    f"{weight}_{role}"
    for weight in ("beta", "gamma")
    for role in ("initializer", "regularizer", "constraint")
) | {"epsilon": 1e-3, "center": True, "scale": True}
# By package and class: the converter's name for it, and the defaults, of which the first go by position.
_LAYERS: dict[tuple[str, str], tuple[str, dict[str, object]]] = {
    ("keras_contrib", "InstanceNormalization"): ("InstanceNormalization", {"axis": None} | _SCALED),
    ("tensorflow_addons", "InstanceNormalization"): (
        "InstanceNormalization",
        {"groups": -1, "axis": -1} | _SCALED,
    ),
}


def member(layers: LayerClass, built_in: BuiltInClasses, path: str) -> Class | None:
    if not (found := _LAYERS.get((path.partition(".")[0], path.rpartition(".")[2]))):
        return None
    kind, defaults = found

    def start(layer: KerasObject, /, *args: object, **kwargs: object) -> None:
        layers.start(layer, **kwargs)
        layer.settings |= defaults | dict(zip(list(defaults)[:1], args, strict=False)) | kwargs

    return native_class(kind, {"__init__": start}, built_in.named(kind))


def wrapper_class(layers: LayerClass) -> Class:
    def start(wrapper: KerasObject, layer: object, **kwargs: object) -> None:
        layers.machine.assign(wrapper, "layer", layer)
        layers.start(wrapper, **kwargs)

    def build(wrapper: KerasObject, input_shape: object = None) -> None:
        machine, inner = layers.machine, wrapper.names.get("layer")
        if input_shape is not None and not machine.python.truth(machine.attribute(inner, "built")):
            machine.call(machine.attribute(inner, "build"), input_shape)

    return native_class("Wrapper", {"__init__": start, "build": build}, layers.base)
