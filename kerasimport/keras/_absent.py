"""What stands for a class or a function that is not offered: it imports, and its use says what to do."""

import re
from abc import ABCMeta
from collections.abc import Callable
from typing import Any, NoReturn, Self

from kerasimport.errors import UnsupportedError

PACKAGE = "kerasimport.keras"

_TRAINING = (
    "To train the model, convert it: `kerasimport convert MODEL -o new.keras` for Keras 3, or "
    "`kerasimport convert MODEL --to torch` for PyTorch."
)
_BUILDING = (
    "It runs saved models, and builds none. For weights alone, move the code that builds the model into a "
    'file, and write load_model("weights.h5", code=["that.py"]), which reads the code without running it. '
    "For a Softmax behind a loaded model, apply tf.nn.softmax to its result."
)
# The first that fits the name.
_ADVICE = {
    r"\.(fit\w*|train_on_batch|GradientTape|optimizer\w*)$|\.(optimizers|callbacks)\.": _TRAINING,
    r"\.(save\w*|export|to_json)$|Converter": "To write the model anew, use `kerasimport convert`.",
    r"layers\.pop$": "Cut the model instead, as in Model(model.input, model.layers[-2].output).",
    r"^Layer\.call$": "Cut a model out instead, with Model(layer.input, layer.output).",
    r"\.random|dropout": "Draw random numbers with numpy.random.",
    r"read_file|decode_\w+$|ImageDataGenerator|from_directory": "Read pictures with keras.utils.load_img.",
    r"\.applications\.": "Nothing is downloaded. Save that model in Keras, and open it with load_model.",
    r"\.saved_model\.|TFSMLayer": "load_model opens a SavedModel.",
    r"^Layer\.\w+ =$": "Only weights can be changed, with set_weights.",
    r"\.layers\.|\.(Input|Sequential|Model|add|pop)$": _BUILDING,
    "": "Do this step with numpy, or run it where TensorFlow is installed.",
}
# An application makes these only to pass them to `compile` or in `custom_objects`.
_SETTINGS = re.compile(
    r"\.(optimizers|losses|metrics|initializers|regularizers|constraints|callbacks|layers)\b|Layer$|Options$"
)
_FACTORIES = re.compile(r"\.(optimizers|initializers|regularizers|constraints)\.")  # In any letter case.


class NotOfferedError(UnsupportedError, AttributeError):
    """So that `hasattr` is false for what an object lacks."""


def not_offered(path: str) -> NotOfferedError:
    advice = next(text for pattern, text in _ADVICE.items() if re.search(pattern, path))
    return NotOfferedError(f"kerasimport.keras does not offer {path}. {advice}")


def keras_path(module: str) -> str:
    """The one spelling of a module's name: "keras...", or "tensorflow..." for what is not Keras's."""
    path = re.sub(
        rf"^{re.escape(PACKAGE)}(\.tensorflow\b)?", lambda m: "tensorflow" if m[1] else "keras", module
    )
    path = re.sub(r"^keras_preprocessing", "keras.preprocessing", path)
    path = re.sub(r"^(tf_keras|tensorflow(\.\w+)*?\.keras)\b", "keras", path)
    return re.sub(r"^keras(\.(src|api|_api|_v[12]|legacy|_impl|_tf_keras|keras)\b)*", "keras", path)


def module_of(path: str) -> str:
    """The inverse of `keras_path`: a name under which a pickle finds the module again."""
    return PACKAGE + (path.removeprefix("keras") if path.startswith("keras") else f".{path}")


class AbsentClass(ABCMeta):
    _stand_in: Callable[[str], object]

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not cls.__module__.startswith(PACKAGE):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return cls._stand_in(f"{cls.__module__}.{cls.__name__}.{name}")

    def __instancecheck__(cls, instance: object) -> bool:
        """A loaded model's layer is of the class that has its name."""
        kind = vars(type(instance)).get("_class_name")
        return cls.__name__ in (kind, "Layer") if kind else super().__instancecheck__(instance)


class Absent(metaclass=AbsentClass):
    """A base for the application's own classes, too. An instance only remembers how it was made."""

    _path: str
    _made_with: tuple[tuple[object, ...], dict[str, object]]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        made = super().__new__(cls)
        made._made_with = args, kwargs
        return made

    def __init__(self, *args: object, **kwargs: object) -> None:
        if not _SETTINGS.search(self._path) or self._path.endswith((".Input", ".TFSMLayer")):
            raise not_offered(self._path)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise not_offered(f"calls of {self._path}")

    def __getattr__(self, name: str) -> NoReturn:
        raise not_offered(f"{self._path}.{name}")


def called(path: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Absent:
    """What a function that is not offered gives."""
    if not _FACTORIES.search(path):
        raise not_offered(path)
    made = Absent.__new__(Absent, *args, **kwargs)
    made._path = path
    return made


def absent_class(path: str, name: str, stand_in: Callable[[str], object]) -> type:
    if path.endswith(".errors"):  # For an `except`.
        return type(name, (Exception,), {"__module__": module_of(path)})
    members = {"__module__": module_of(path), "_path": f"{path}.{name}", "_stand_in": staticmethod(stand_in)}
    return AbsentClass(name, (Absent,), members)
