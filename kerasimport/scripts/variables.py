"""Variables, and the initializers that give them their first values."""

from dataclasses import replace
from functools import partial

import numpy as np

from kerasimport.interpreter.source.objects import Instance, Native, native_class
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.interpreter.values import DottedName
from kerasimport.ir import Tensor
from kerasimport.scripts.calling import is_building
from kerasimport.scripts.objects import Weight
from kerasimport.scripts.parts import WEIGHT
from kerasimport.scripts.paths import Offers
from kerasimport.scripts.stage import Stage

_CONSTANT_INITIALIZERS = {"zeros": 0.0, "zero": 0.0, "ones": 1.0, "one": 1.0}
_UNSAVED = "it keeps a random value that is no weight, and so was never saved"


class VariableMakers:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._machine, self._python = stage, stage.machine, stage.machine.python
        self._writer = stage.record.writer.undoubted
        self._initializer = native_class("Initializer", {"__call__": self._initial})

    def offers(self) -> Offers:
        return {
            "keras.{initializers,initializations}.{get,deserialize}": self._initializer_named,
            "tensorflow.Variable": lambda initial_value, trainable=True, **named: self._variable(
                initial_value, trainable, **named
            ),
            "keras.Variable": self._keras_variable,
            "keras.backend.variable": lambda value, dtype=None, name=None, **_: self._variable(
                value, True, name, dtype or "float32"
            ),
            "keras.backend.zeros": partial(self._filled, "K.zeros"),
            "keras.backend.ones": partial(self._filled, "K.ones"),
            "keras.backend.random_{normal,uniform}_variable": lambda shape, *_, name=None, **__: (
                self._variable(self._initial(None, shape, is_plain=True), True, name)
            ),
            "keras.backend.set_value": self.assign,
            "keras.backend.{eval,get_value} keras.ops.convert_to_numpy": self.as_array,
            "tensorflow.get_static_value": self.as_array,
        }

    def _table(self, name: str, /, *args: object, **kwargs: object) -> object:
        return self._machine.call(DottedName(name), *args, **kwargs)

    def initializer(self, name: str) -> Native:
        """Any of Keras's or TensorFlow's, as a class or as a function."""
        kind = name.lower().removesuffix("_initializer")

        def make(*args: object, **kwargs: object) -> object:
            value = (
                next(iter([*args, *kwargs.values()]), 0.0)
                if kind == "constant"
                else _CONSTANT_INITIALIZERS.get(kind)
            )
            made = Instance(self._initializer, {"value": value})
            shape = args[0] if args else kwargs.get("shape")
            is_called = kind != "constant" and isinstance(shape, list | tuple)  # As the old functions are.
            return self._initial(made, shape, name=kwargs.get("name")) if is_called else made

        return Native(make, name)

    def _initializer_named(self, identifier: object, **_: object) -> object:
        name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
        if not isinstance(name, str):
            return identifier
        config = identifier.get("config") if isinstance(identifier, dict) else None
        value = config.get("value") if isinstance(config, dict) else _CONSTANT_INITIALIZERS.get(name.lower())
        return Instance(self._initializer, {"value": _CONSTANT_INITIALIZERS.get(name.lower(), value)})

    def _initial(
        self,
        initializer: Instance | None,
        shape: object,
        dtype: object = None,
        name: object = None,
        is_plain: bool = False,
        **_: object,
    ) -> object:
        value = initializer.names["value"] if initializer else None
        if self._machine.unknowns_in(shape):
            x: object = replace(
                self._python.unknown("", shape),
                shape=tuple(shape) if isinstance(shape, list | tuple) else None,
            )
        elif value is None or isinstance(value, Unknown):
            zeros = self._table("K.zeros", shape)
            assert isinstance(zeros, Tensor)
            x = self._python.context.with_caveat(zeros, _UNSAVED, fatal=True)
        else:
            x = self._table("K.constant", value, shape=shape)
        return (
            self._variable(x, True, name) if self._writer.initializers_make_variables and not is_plain else x
        )

    def _variable(
        self, value: object, trainable: object = True, name: object = None, dtype: object = None, **_: object
    ) -> Weight:
        python = self._python
        value = (
            self._machine.call(value)
            if not isinstance(value, Unknown | Weight) and self._machine.is_callable(value)
            else value
        )
        if unknown := self._machine.unknowns_in(value):
            initial: object = unknown[0]
            shape: object = (
                unknown[0].shape
                if unknown[0] is value and unknown[0].shape
                else python.derived(
                    ".", unknown[0], "shape", text=f"{unknown[0].text}.shape" * bool(unknown[0].text)
                )
            )
        else:
            initial = self._table("tf.convert_to_tensor", value)
            initial = self._table("tf.cast", initial, dtype) if dtype else initial
            assert isinstance(initial, Tensor)
            shape, dtype = initial.shape, str(initial.dtype)
        is_trainable = trainable is None or python.truth(trainable)
        return Weight(WEIGHT, {}, name if isinstance(name, str) else "", shape, dtype, is_trainable, initial)

    def _keras_variable(
        self,
        initializer: object,
        shape: object = None,
        dtype: object = None,
        trainable: object = True,
        name: object = None,
        **_: object,
    ) -> Weight:
        made = self._initializer_named(initializer)
        value = (
            self._machine.call(made, shape)
            if shape is not None and not isinstance(made, Tensor | np.ndarray)
            else made
        )
        weight = self._variable(value, trainable, name, dtype)
        weight.names["is_keras_variable"] = True
        return weight

    def _filled(self, function: str, shape: object, dtype: object = None, name: object = None) -> object:
        """Keras 1 and 2 make a variable where the shape is known."""
        if self._machine.unknowns_in(shape):
            return self._variable(self._initial(None, shape, is_plain=True), True, name, dtype)
        x = self._table(function, shape, dtype)
        is_fixed = isinstance(x, Tensor) and all(isinstance(size, int) for size in x.shape)
        return self._variable(x, True, name) if is_fixed and not self._writer.has_op_nodes else x

    def assign(self, weight: object, value: object, *_: object, **__: object) -> object:
        """In `build`, this only sets what the file then replaces. In a call, it changes the model."""
        if not isinstance(weight, Weight):
            raise self._python.misuse(weight)
        if (session := self._stage.session) and not is_building(self._machine):
            session.changes.append(self._python.unknown("it changes a variable as the model runs", weight))
        self._python.heap.write(
            vars(weight), "initial", self._python.unknown("the variable is assigned to", weight)
        )
        return weight

    def as_array(self, x: object) -> object:
        if not isinstance(x := self._python.resolved(x), Tensor):
            return x
        return np.array(self._python.concrete(self._python.known(x, "this value")), x.dtype)[()]
