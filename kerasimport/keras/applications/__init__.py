"""`keras.applications`: what each model needs before and after it. The models themselves are not here."""

from importlib import import_module
from typing import Any

from kerasimport.dialects import imagenet
from kerasimport.keras._absent import module_of
from kerasimport.keras._names import other_names

__getattr__ = other_names(__name__)


def offered(path: str, name: str) -> list[object]:
    modes = {each: mode for mode, names in imagenet.APPLICATIONS.items() for each in names.split(",")}
    if (mode := modes.get(path.rpartition(".")[2])) is None:
        return []
    shared = import_module(f"{__name__}.imagenet_utils")

    def preprocess_input(x: Any, data_format: str | None = None) -> Any:
        return shared.preprocess_input(x, data_format, mode) if mode else x

    preprocess_input.__module__, preprocess_input.__qualname__ = module_of(path), name
    own = {"preprocess_input": preprocess_input, "decode_predictions": shared.decode_predictions}
    return [own[name]] if name in own else []
