"""`Input`, `Model` and `Sequential`, and the moments at which a script saves, loads or runs a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.source.objects import OPEN_ARGUMENTS, Class, Instance, Native, native_class
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.scripts.constructors import input_shape_in
from kerasimport.scripts.layer_class import SYMBOLIC, LayerClass, as_examples
from kerasimport.scripts.objects import INPUT, MODEL, SEQUENTIAL, KerasObject, LayerCall, Moment, Symbolic
from kerasimport.scripts.stage import Stage
from kerasimport.support.structures import leaves

_RUNNING = """fit fit_generator train_on_batch predict predict_generator predict_on_batch predict_classes
    predict_proba evaluate evaluate_generator test_on_batch"""


class ModelClasses:
    def __init__(self, stage: Stage, layers: LayerClass) -> None:
        self._stage, self._layers, self._record = stage, layers, stage.record
        self._machine, self._python = stage.machine, stage.machine.python
        self.input_layer = native_class(INPUT, {"__init__": self._start_input_layer}, layers.base)
        self.model = native_class(
            MODEL,
            {
                "__init__": self._start_model,
                "call": self._call_graph,
                "build": self._build,
                "compile": self._compile,
                "save save_weights load_weights export": self._filed,
                _RUNNING: self._run,
                "to_json to_yaml get_config get_weights count_params _make_predict_function": self._opaque,
                "get_layer": self._get_layer,
                "@layers": self._layers_of,
                "@inputs": lambda model: self._listed(model.inputs),
                "@outputs": lambda model: self._listed(model.outputs),
            },
            layers.base,
        )
        members: dict[str, Callable[..., object]] = {
            "__init__": self._start_sequential,
            "add": self._add,
            "pop": self._pop,
        }
        self.sequential = native_class(SEQUENTIAL, members, self.model)
        for cls in (self.input_layer, self.model, self.sequential):
            cls.make = partial(layers.make, cls.name)
        self._saver = Class("ModelCheckpoint")
        self._checkpoint = native_class(
            "Checkpoint",
            {"__init__": self._start_checkpoint, "save write restore read": self._checkpointed},
        )

    def functions(self) -> dict[str, object]:
        """By the last part of their names."""
        plain: dict[str, Callable[..., object]] = {
            "Input": self._input,
            "ModelCheckpoint": lambda filepath, *_, **__: Instance(self._saver, {"file": filepath}),
            "save_model": self._filed,
            "multi_gpu_model": lambda model, *_, **__: self._python.unknown("it copies a model", model),
        }
        return {
            **{name: Native(function, name) for names, function in plain.items() for name in names.split()},
            **dict.fromkeys(["Model", "Functional", "Network", "Container"], self.model),
            "Sequential": self.sequential,
            "InputLayer": self.input_layer,
            "Checkpoint": self._checkpoint,
        }

    # Inputs

    def _input(self, *args: object, **kwargs: object) -> Symbolic:
        is_first = self._record.writer.undoubted.reads_old_arguments
        names = (
            "shape",
            "batch_shape" if is_first else "batch_size",
            *["dtype"] * self._record.writer.undoubted.has_op_nodes,
            "name",
            "dtype",
        )
        layer = self._machine.call(self.input_layer, **dict(zip(names, args, strict=False)) | kwargs)
        assert isinstance(layer, KerasObject)
        return Symbolic(SYMBOLIC, call=layer.calls[0], index=0)

    def _start_input_layer(
        self, layer: KerasObject, input_shape: object = None, batch_size: object = None, **kwargs: object
    ) -> None:
        python = self._python
        given = python.mapped(
            kwargs | {"input_shape": kwargs.get("shape", input_shape), "batch_size": batch_size}, lambda x: x
        )
        batch, shape = input_shape_in(
            INPUT, {key: value for key, value in given.items() if value is not None}
        ) or (None, None)
        if shape is None:
            shape = given.get(OPEN_ARGUMENTS)
        elif not isinstance(shape, Unknown):
            shape = (batch, *([shape] if isinstance(shape, int) else python.items(shape)))
        dtype = given.get("dtype") or given.get("input_dtype") or self._record.defaults.get("floatx")
        layer.settings |= {"batch_input_shape": shape, "dtype": dtype, "ragged": given.get("ragged") or False}
        layer.settings |= {"name": given["name"]} if given.get("name") else {}
        layer.auto_name = layer.auto_name.replace("input_layer", "input")
        layer.calls.append(LayerCall(layer, (), {}, layer.key))

    # Models

    def _start_model(self, model: KerasObject, /, *args: object, **kwargs: object) -> None:
        given = dict(zip(("inputs", "outputs", "name"), args, strict=False)) | kwargs
        inputs, outputs = (given.pop(key, given.pop(key[:-1], None)) for key in ("inputs", "outputs"))
        self._layers.start(model, **given)
        if outputs is not None or (OPEN_ARGUMENTS in given and not model.cls.place):
            for key, end in (("inputs", inputs), ("outputs", outputs)):
                end = self._python.mapped(given[OPEN_ARGUMENTS] if end is None else end, lambda each: each)
                self._python.heap.write(
                    vars(model), key, end[0] if isinstance(end, list | tuple) and len(end) == 1 else end
                )

    def _start_sequential(
        self, model: KerasObject, layers: object = None, name: object = None, **kwargs: object
    ) -> None:
        self._layers.start(model, name=name, **kwargs)
        model.inputs = model.outputs = self._input()
        if isinstance(layers, Unknown):
            model.outputs = layers
        elif layers is not None:
            for layer in [layers] if isinstance(layers, Instance) else self._python.items(layers):
                self._add(model, layer)

    def _add(self, model: KerasObject, layer: object, rebuild: object = True) -> None:
        python, write = self._python, partial(self._python.heap.write, vars(model))
        layer = layer.call.layer if isinstance(layer, Symbolic) else python.settled(layer)
        if (
            not isinstance(layer, KerasObject)
            or not isinstance(model.layers, tuple)
            or isinstance(model.outputs, Unknown)
        ):
            unknown = python.unknown(
                "" if isinstance(layer, Unknown | KerasObject) else "this is no layer",
                layer,
                model.layers,
                model.outputs,
            )
            return write("outputs", replace(unknown, is_tensor=True))
        x = model.outputs
        write(
            "outputs", replace(python.unknown("this layer cannot be added"), is_tensor=True)
        )  # Until it is.
        if not model.layers:
            x = self._first_input(model, layer)
        if layer.kind != INPUT:
            x = self._machine.call(layer, x)
        write("layers", (*model.layers, layer))
        return write("outputs", x)

    def _first_input(self, model: KerasObject, layer: KerasObject) -> object:
        write = partial(self._python.heap.write, vars(model))
        if layer.kind == "Merge":
            branches = self._python.items(layer.settings.pop("layers", ()))
            write(
                "inputs",
                [x for each in branches for x in leaves(self._machine.attribute(each, "input"), Symbolic)],
            )
            return [self._machine.attribute(each, "output") for each in branches]
        inner: object = layer
        found = None
        while isinstance(inner, KerasObject) and not found and inner.kind != INPUT:
            found = input_shape_in(inner.kind, inner.settings)
            if inner.has_graph and isinstance(inner.inputs, Symbolic):
                inner = inner.inputs.call.layer
            elif not found:
                inner = inner.settings.get("layer") if inner.kind == "Bidirectional" else None
        if inner is layer and layer.kind == INPUT:
            x = Symbolic(SYMBOLIC, call=layer.calls[0], index=0)
        else:
            dtype = layer.settings.get("input_dtype") or (layer.settings.get("dtype") if found else None)
            x = self._input(batch_size=found[0], shape=found[1], dtype=dtype) if found else self._input()
            if isinstance(inner, KerasObject) and inner.kind == INPUT:
                x.call.layer.settings |= {
                    key: value for key, value in inner.settings.items() if key != "name"
                }
            x.call.layer.auto_name = f"{layer.given_name or layer.auto_name}_input"
        write("inputs", x)
        return x

    def _pop(self, model: KerasObject, rebuild: object = True) -> None:
        if (
            not isinstance(model.layers, tuple)
            or not model.layers
            or not isinstance(last := model.outputs, Symbolic)
        ):
            raise UnsupportedError("this model has no known layer to take away")
        self._python.heap.write(vars(model), "outputs", last.call.args[0] if last.call.args else last)
        self._python.heap.write(vars(model), "layers", model.layers[:-1])

    def _call_graph(self, model: KerasObject, inputs: object, *_: object, **__: object) -> object:
        if not model.has_graph or model.is_custom:
            raise UnsupportedError("the `call` that a model inherits is not supported where it has its own")
        return self._layers.call(model, inputs)

    def _build(self, model: KerasObject, input_shape: object = None) -> None:
        """On a model, this only tells the inputs' shapes. It is built when it is lowered."""
        if not self._stage.session or model.has_graph:
            self._python.heap.write(vars(model), "example", as_examples(self._python.resolved(input_shape)))

    def _layers_of(self, model: KerasObject) -> object:
        layers = model.listed or self._python.heap.born(self._stage.layers_in(model))
        if model.kind == MODEL and model.has_graph and not self._record.writer.undoubted.tracks_containers:
            self._python.heap.write(vars(model), "listed", layers)
        return layers

    def _listed(self, end: object) -> object:
        return end if isinstance(end, Unknown | list | None) else leaves(end, Symbolic)

    def _get_layer(self, model: KerasObject, name: object = None, index: object = None) -> object:
        layers = self._stage.layers_in(model)
        if index is not None:
            return self._python.operate("[]", layers, index)
        if found := [layer for layer in layers if layer.given_name == self._python.text(name)]:
            return found[0]
        raise UnsupportedError(f"no layer is given the name {name!r:.60}, and those that Keras makes up vary")

    # Moments

    def note(self, model: object, file: object = "", part: str = "") -> None:
        if isinstance(model, KerasObject) and not self._stage.session:
            self._machine.trainings += 1
            pattern = file.pattern if isinstance(file, Unknown) else file if isinstance(file, str) else "*"
            self._record.moments.append(
                Moment(model, self._python.heap.mark(), self._python.place, pattern, part)
            )

    def _filed(self, model: object, filepath: object = None, *_: object, **__: object) -> None:
        self.note(model, self._python.settled(filepath))

    def _compile(self, model: KerasObject, *args: object, **kwargs: object) -> None:
        loss = args[1] if len(args) > 1 else kwargs.get("loss")
        self._python.heap.write(model.settings, "loss", loss)
        self.note(model)

    def _run(self, model: KerasObject, *args: object, **kwargs: object) -> Unknown:
        self._machine.trainings += 1
        self._layers.note_example(model, args[0] if args else kwargs.get("x"))
        savers = [each for each in leaves([args, kwargs], Instance) if each.cls is self._saver]
        for file in [self._python.settled(saver.names["file"]) for saver in savers] or [""]:
            self.note(model, file)
        return self._opaque(model)

    def _opaque(self, model: KerasObject, *_: object, **__: object) -> Unknown:
        return self._python.unknown("only running the model would tell")

    def _start_checkpoint(self, holder: Instance, root: object = None, **parts: object) -> None:
        holder.names |= parts
        self._checkpointed(holder, "*")

    def _checkpointed(self, holder: Instance, file: object = None, *_: object, **__: object) -> Unknown:
        for name, part in holder.names.items():
            self.note(part, file, name)
        return self._python.unknown("it reads or writes a checkpoint")
