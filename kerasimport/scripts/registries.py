"""Activations and layers by their names, and the objects that source registers under names of its own."""

from dataclasses import replace

from kerasimport.importer.activations import activation_of
from kerasimport.importer.defaults import declared_layer
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.objects import Instance, Native, native_class
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import DottedName
from kerasimport.scripts.built_in_classes import BuiltInClasses
from kerasimport.scripts.layer_class import LayerClass
from kerasimport.scripts.paths import Offers
from kerasimport.scripts.stage import Stage
from kerasimport.spec.entries import is_entry
from kerasimport.spec.namesakes import has_activation


class Registries:
    def __init__(self, stage: Stage, layers: LayerClass, built_in: BuiltInClasses) -> None:
        self._stage, self._layers, self._record, self._machine = stage, layers, stage.record, stage.machine
        self._python, self._built_in = stage.machine.python, built_in

    def offers(self) -> Offers:
        methods: Offers = {
            "update": lambda _, objects=(), **named: self.register(objects, named),
            "__setitem__": lambda _, name, value: self.register({name: value}),
            "clear": lambda _: None,
            "from_application": self._from_application,  # Only kerasimport.keras writes this.
        }
        registry = Instance(native_class("custom objects", methods))
        return {
            "get_custom_objects": lambda: registry,
            "CustomObjectScope custom_object_scope": self.register,
            "load_model model_from_{json,yaml,config}": self._loaded,
            "register_keras_serializable": self._serializable,
            "keras.activations.{get,deserialize}": self._activation,
            "keras.layers.deserialize deserialize_keras_object layer_from_config": self._deserialized,
        }

    def register(self, *tables: object) -> None:
        for table in tables:
            for name, value in table.items() if isinstance(table, dict) else ():
                self._record.registered[str(name)].append(value)

    def _from_application(
        self, _: object, objects: dict[str, object], names: dict[str, object], overrides: bool
    ) -> None:
        self.register(objects)
        self._record.overridden = objects if overrides else ()
        self._record.live_objects, self._record.live_globals = objects, names

    def _loaded(self, *args: object, **kwargs: object) -> Unknown:
        self.register(*args[1:2], kwargs.get("custom_objects"))
        return replace(self._python.unknown("it loads a model from a file"), is_tensor=True)

    def _serializable(self, package: object = "Custom", name: object = None) -> Native:
        def enter(value: object) -> object:
            own = name or self._machine.attribute(value, "__name__")
            self.register({f"{package}>{own}": value})
            return value

        return Native(enter)

    def _activation(self, identifier: object, custom_objects: object = None) -> object:
        if not isinstance(identifier, str | dict | None):
            return identifier
        if (saved := activation_of(identifier)) is None:
            return self._deserialized(identifier)
        definitions, name = self._stage.definitions, saved.plain_name
        is_keras_name = has_activation(self._record.writer, name)
        if self._stage.session:
            own = definitions.activation(saved)
        else:
            own = (
                NOTHING
                if is_keras_name and name not in self._record.registered
                else definitions.named(saved.name)
            )
        return (
            DottedName(f"keras.activations.{name}" if is_keras_name else f"tf.nn.{name}")
            if own is NOTHING
            else own
        )

    def _deserialized(self, config: object, *_: object, **__: object) -> object:
        if not is_entry(config):
            return self._activation(config) if isinstance(config, dict) and "class_name" in config else config
        if not {"trainable", "layers", "name"} & config["config"].keys():
            return config
        spec = declared_layer(config, {}, "layer", self._record.writer)
        session = self._stage.session
        cls = self._stage.definitions.class_for(spec, bool(session and session.calls.names_keras_class(spec)))
        if cls and not spec.graph:
            return self._stage.definitions.instance(cls, config)
        layer = self._layers.make(spec.class_name, self._built_in.named(spec.class_name))
        layer.saved, layer.settings = config, dict(spec.config)
        layer.names["trainable"] = spec.trainable
        return layer
