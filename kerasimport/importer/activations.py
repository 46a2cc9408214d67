"""Reads an activation that is saved as a function, and says whose function that is."""

from collections.abc import Container
from functools import partial

from kerasimport import dialects
from kerasimport.dialects.activations import activate
from kerasimport.errors import BadFileError, MissingCodeError, UnsupportedError
from kerasimport.importer.code import SavedCode
from kerasimport.importer.converter import Converter
from kerasimport.importer.layer import Layer
from kerasimport.ir import Tensor
from kerasimport.spec.layers import MADE
from kerasimport.spec.namesakes import has_activation, has_foreign_package, is_keras_module, tensorflow_has
from kerasimport.spec.writer import Writer
from kerasimport.support.frozen import frozen

LAMBDA = "<lambda>"
_UNKNOWN_MODULE = "builtins"  # What most releases save for every function, since its class is from there.


@frozen
class SavedActivation:
    name: str
    module: str = ""  # Empty where the file does not tell.
    made: object = None  # The function itself, where the layer is read from source.

    @property
    def plain_name(self) -> str:
        return self.name.rpartition(">")[2] or self.name  # "<lambda>" has no package.

    def converter(self, writer: Writer, defines: Container[str]) -> Converter | None:
        """Keras's own, or else for a function that the user defines or that the table has."""
        is_elsewhere = self._is_foreign or (self.module and "activations" not in self.module.split("."))
        if self.plain_name not in defines:
            if self.name == LAMBDA:
                return Converter(_apply_lambda, ())
            if (
                self.plain_name == "linear" and not is_elsewhere
            ):  # Most layers have it, so it spares the table.
                return Converter(lambda layer, x: x, ())
            if not is_elsewhere and has_activation(writer, self.plain_name):
                return Converter(lambda layer, x: activate(layer.backend.context, self.plain_name, x), ())
        function = self._function(writer, defines)
        return Converter(partial(self._apply, function), ()) if function else None

    def _apply(self, function: str, layer: Layer, x: Tensor) -> Tensor:
        if function not in layer.defines and not self.module:
            layer.warn(
                f"the activation {self.name!r} is not Keras's, and the file does not say whose it is. "
                f"Assumed: {function}, which --define {self.name}={function} confirms. If it was your own, "
                "define it as that"
            )
        return _one_tensor(SavedCode.named(function, layer, layer.backend, layer.defines)(x))

    def _function(self, writer: Writer, defines: Container[str]) -> str | None:
        """The name that the user defines for it, or else the function of the table that it seems to be."""
        if self.plain_name in defines:
            return self.plain_name
        if self._is_foreign:
            return None
        if self.module.startswith("keras"):
            paths = [f"{self.module}.{self.name}"]
        elif self.module or tensorflow_has(writer, self.name):
            paths = [f"{module}.{self.name}" for module in ("tf.nn", "tf.math", "tf")]
        else:
            return None
        return next((path for path in paths if dialects.canonical(path)), None)

    def way_out(self, writer: Writer) -> str:
        missing = "the file holds its name, but not its code"
        if not has_activation(Writer(writer.release, is_guess=True), self.plain_name):
            return missing
        same = f"--define {self.plain_name}=keras.activations.{self.plain_name}"
        return f"{missing}. If it has the formula of Keras's {self.plain_name}, pass {same}"

    @property
    def _is_foreign(self) -> bool:
        return has_foreign_package(self.name) or (bool(self.module) and not is_keras_module(self.module))


def activation_of(saved: object) -> SavedActivation | None:
    """None for an activation that is a layer."""
    match saved:
        case None:
            return SavedActivation("linear")
        case str(name):
            return SavedActivation(name)
        case {"class_name": "function", "config": str(name), **others}:
            module = others.get("module", _UNKNOWN_MODULE) or "__main__"
            return SavedActivation(name, "" if module == _UNKNOWN_MODULE else str(module), others.get(MADE))
        case {"class_name": "__lambda__"}:
            return SavedActivation(LAMBDA)
        case {"class_name": str()}:
            return None
    raise UnsupportedError(f"{saved!r:.60} is no activation")


def _apply_lambda(layer: Layer, x: Tensor) -> Tensor:
    saved = {key: layer.get(key) for key in ("activation", "recurrent_activation")}
    keys = [
        key
        for key, each in saved.items()
        if isinstance(each, dict) and each.get("class_name") == "__lambda__"
    ]
    if not keys:
        message = f"its activation is a lambda: the file holds the name {LAMBDA!r}, but not its code"
        raise MissingCodeError(message, ("activation", LAMBDA))
    if saved[keys[0]] != saved[keys[-1]]:
        raise UnsupportedError("two different lambdas as activations of one layer are not supported")
    code = layer.code(keys[0])
    code.check()
    return _one_tensor(code(x))


def _one_tensor(y: object) -> Tensor:
    if not isinstance(y, Tensor):
        raise BadFileError("its activation does not give one tensor")
    return y
