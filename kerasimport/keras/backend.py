"""`keras.backend`. Its functions of tensors come from the table."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from kerasimport.data.words import check_choice
from kerasimport.keras._absent import not_offered
from kerasimport.keras._files import keras_home, read_json
from kerasimport.keras._names import other_names

__all__ = [
    "eval", "function", "get_value", "image_data_format", "image_dim_ordering", "set_image_data_format",
    "set_image_dim_ordering", "set_learning_phase",
]  # fmt: skip

__getattr__ = other_names(__name__)
__path__: list[str] = []

_ORDERINGS = {"tf": "channels_last", "th": "channels_first"}


@cache
def _settings() -> dict[str, Any]:
    path = keras_home() / "keras.json"
    return dict(read_json(path)) if path.is_file() else {}


def image_data_format() -> str:
    """As it was last set, or as `keras.json` has it."""
    return str(_settings().get("image_data_format", "channels_last"))


def image_dim_ordering() -> str:
    return "th" if has_channels_first(None) else "tf"


def set_image_data_format(data_format: str) -> None:
    check_choice("data_format", data_format, list(_ORDERINGS.values()))
    _settings()["image_data_format"] = data_format


def set_image_dim_ordering(dim_ordering: str) -> None:
    set_image_data_format(_ORDERINGS.get(dim_ordering, dim_ordering))


def has_channels_first(data_format: str | None) -> bool:
    data_format = (data_format or image_data_format()).lower()
    check_choice("data_format", data_format, list(_ORDERINGS.values()))
    return data_format == "channels_first"


def set_learning_phase(value: object) -> None:
    if value:
        raise not_offered("the learning phase of Model.fit")


def get_value(x: object) -> Any:
    return np.array(x)[()]


eval = get_value


def function(inputs: object, outputs: object) -> Callable[[Sequence[object]], Any]:
    """From the tensors of a loaded model, as `Model(inputs, outputs)`."""
    from kerasimport.keras._model import KerasModel

    model = KerasModel(inputs, outputs)
    is_list_of_one = isinstance(outputs, list) and len(outputs) == 1
    return lambda x: [model.predict_on_batch(x)] if is_list_of_one else model.predict_on_batch(x)
