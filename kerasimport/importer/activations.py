"""Reads an activation that is saved as a function, and says whose function that is."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from kerasimport import dialects
from kerasimport.dialects.activations import activate
from kerasimport.errors import UnsupportedError
from kerasimport.importer.converter import Converter
from kerasimport.spec.namesakes import has_activation, has_foreign_package, is_keras_module, tensorflow_has
from kerasimport.spec.writer import Writer

LAMBDA = "<lambda>"
_UNKNOWN_MODULE = "builtins"  # What most releases save for every function, since its class is from there.


@dataclass(frozen=True)
class SavedActivation:
    name: str
    module: str = ""  # Empty where the file does not tell.

    @property
    def plain_name(self) -> str:
        return self.name.rpartition(">")[2] or self.name  # "<lambda>" has no package.

    def is_built_in(self, writer: Writer) -> bool:
        is_elsewhere = self.module and "activations" not in self.module.split(".")
        return self.name == LAMBDA or (
            not (self._is_foreign or is_elsewhere) and has_activation(writer, self.plain_name)
        )

    def built_in_converter(self) -> Converter:
        return Converter(lambda layer, x: activate(dialects.Context.of(layer), self.plain_name, x), ())

    def function(self, writer: Writer, defines: Container[str]) -> str | None:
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


def activation_of(saved: Any) -> SavedActivation | None:
    """None for an activation that is a layer."""
    match saved:
        case None:
            return SavedActivation("linear")
        case str(name):
            return SavedActivation(name)
        case {"class_name": "function", "config": str(name)}:
            module = saved.get("module", _UNKNOWN_MODULE) or "__main__"
            return SavedActivation(name, "" if module == _UNKNOWN_MODULE else str(module))
        case {"class_name": "__lambda__"}:
            return SavedActivation(LAMBDA)
        case {"class_name": str()}:
            return None
    raise UnsupportedError(f"{saved!r:.60} is no activation")
