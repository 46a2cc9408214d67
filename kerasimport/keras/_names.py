"""What each name of Keras's and TensorFlow's stands for here. Every name imports."""

import importlib
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from kerasimport.keras._absent import PACKAGE, absent_class, called, keras_path

INSTALLED = ("keras", "tensorflow", "tf_keras", "keras_preprocessing")
__all__ = ["INSTALLED", "PACKAGE", "Finder", "StandIn", "other_names"]

_VERSION = "2.15.0"  # Applications ask, to choose between spellings.
_MODULES = re.compile(r"applications(\.imagenet_utils)?|backend|datasets(\.imdb)?|models|saving|utils")
_PREPROCESSING = re.compile(r"preprocessing(\.(image|sequence|text))?")
# For the places that a name has had in any release, the modules whose `__all__` may hold it.
_HOMES = {
    r"keras|keras\.(models|engine|saving)(\..*)?": ("models", "saving"),
    r"keras\.utils(\..*)?": ("utils",),
    r"keras\.preprocessing\.image(\..*)?": ("preprocessing.image",),
    r"keras\.preprocessing\.sequence": ("preprocessing.sequence",),
    r"keras\.preprocessing\.text": ("preprocessing.text",),
    r"keras\.(backend|config)(\..*)?": ("backend",),
    r"keras\.datasets\.imdb": ("datasets.imdb",),
    r"keras\.applications\.imagenet_utils": ("applications.imagenet_utils",),
}
_OF_ARRAYS = re.compile(r"tensorflow(\..*)?|keras\.(backend|config|ops|activations|losses|metrics)(\..*)?")


class StandIn(ModuleType):
    """A module, or a function that is not offered. Only its use tells which."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__path__ = []

    def __getattr__(self, name: str) -> Any:
        return _member(self.__name__, name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return called(keras_path(self.__name__), args, kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        return _stand_in, (self.__name__,)


class Finder:
    """Finds every module under `roots`."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = tuple(f"{root}." for root in roots)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_ours = f"{name}.".startswith(self._roots)
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _stand_in(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


def other_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of one of our modules."""
    return partial(_member, module)


@cache
def _stand_in(name: str) -> StandIn:
    return StandIn(name)


@cache
def _member(module: str, name: str) -> object:
    path, inner = keras_path(module), f"{module}.{name}".removeprefix(f"{PACKAGE}.")
    if name in ("__version__", "VERSION"):
        return _VERSION
    if name == "__all__":
        return _exported(path)
    if name.startswith("_") and name != "_api":
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if module.startswith(PACKAGE) and (_MODULES.fullmatch(inner) or _PREPROCESSING.fullmatch(inner)):
        return importlib.import_module(f"{module}.{name}")
    if re.fullmatch(r"keras|tensorflow|compat|v[12]|python|src|api|layers|models|utils|preprocessing", name):
        return _stand_in(f"{module}.{name}")  # At once, since the tables below take time to load.
    for home in _homes(path):
        if name in home.__all__:
            return getattr(home, name)
    for offers in _offers(path):
        if found := offers(path, name):
            return found[0]
    return absent_class(path, name, _stand_in) if name[0].isupper() else _stand_in(f"{module}.{name}")


def _offers(path: str) -> list[Callable[[str, str], list[object]]]:
    """Each gives a list of the one value or of none, since a value may be None."""
    names = ["_setup", *["applications"] * path.startswith("keras.applications.")]
    names += ["_tensors"] * bool(_OF_ARRAYS.fullmatch(path))
    return [_own(name).offered for name in names]


def _homes(path: str) -> list[ModuleType]:
    return [_own(name) for places, names in _HOMES.items() if re.fullmatch(places, path) for name in names]


def _own(name: str) -> ModuleType:
    return importlib.import_module(f"{PACKAGE}.{name}")


def _exported(path: str) -> list[str]:
    """For `import *`."""
    names = [name for home in _homes(path) for name in home.__all__]
    if path.startswith("keras.layers"):
        from kerasimport.importer.resolvers import built_in_table

        names += [
            "Layer",
            "Input",
            "InputSpec",
            *(name for kind, name in built_in_table() if kind == "class"),
        ]
    if path.startswith("keras.optimizers"):
        names += ["SGD", "RMSprop", "Adam", "Adadelta", "Adagrad", "Adamax", "Nadam"]
    if path.startswith("keras.applications."):
        names += ["preprocess_input", "decode_predictions"]
    return [name for name in names if name.isidentifier()]
