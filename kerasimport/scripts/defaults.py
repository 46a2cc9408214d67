"""What a built-in layer has for a setting that the source leaves out, in the writer's release."""

import re

from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.scripts.constructors import has_default_format
from kerasimport.scripts.objects import KerasObject, Record

_LOOKUP = {"num_oov_indices": 1, "mask_token": None, "invert": False, "output_mode": "int"}
# Those that neither a converter nor `importer/defaults.py` supplies.
_SETTINGS: dict[str, dict[str, object]] = {
    r"Merge": {"mode": "sum"},
    r"MaxoutDense": {"nb_feature": 4},
    r"StringLookup": _LOOKUP | {"oov_token": "[UNK]"},
    r"IntegerLookup": _LOOKUP | {"oov_token": -1},
    r"TextVectorization": {
        "standardize": "lower_and_strip_punctuation",
        "split": "whitespace",
        "output_mode": "int",
    },
    r"Normalization": {"axis": -1},
}
# What a subclass may read of its base.
_ATTRIBUTES: dict[str, object] = {
    "activation": None, "use_bias": True, "padding": "valid", "data_format": "channels_last", "groups": 1,
    "strides": 1, "dilation_rate": 1, "depth_multiplier": 1, "mask_zero": False, "return_sequences": False,
    "return_state": False, "go_backwards": False, "stateful": False, "unroll": False, "center": True,
    "scale": True, "dropout": 0.0, "recurrent_dropout": 0.0, "output_padding": None, "noise_shape": None,
    "seed": None,
}  # fmt: skip
_FOR_EACH_AXIS = ("kernel_size", "strides", "dilation_rate", "pool_size")
_PASSING = re.compile(
    r"(TimeDistributed|Einsum)?Dense|Activation|\w*Dropout(\dD)?|GaussianNoise|(Batch|Layer|Group|Unit|RMS)Normalization"
    r"|(Leaky|P|Thresholded)ReLU|ELU|Softmax"
)


def of(kind: str, record: Record, python: SourceSemantics, is_first_version: bool) -> dict[str, object]:
    found = next((dict(each) for names, each in _SETTINGS.items() if re.fullmatch(names, kind)), {})
    if has_default_format(kind, record.writer):
        found["data_format"] = record.defaults["data_format"]
    if re.fullmatch(r"(LSTM|GRU)(Cell)?", kind):
        found |= _gates(kind, record, python, is_first_version)
    return found


def _gates(kind: str, record: Record, python: SourceSemantics, is_first_version: bool) -> dict[str, object]:
    """TensorFlow 1.13 to 2.1 all call their Keras 2.2.4-tf, but changed these at 2.0."""
    writer = record.writer.undoubted
    is_later = not is_first_version and writer.gates_with_sigmoid
    found: dict[str, object] = {"recurrent_activation": "sigmoid" if is_later else "hard_sigmoid"}
    found |= {"reset_after": not is_first_version and writer.resets_gru_after} if "GRU" in kind else {}
    if writer.may_run_either_tensorflow and writer.tracks_containers and not is_first_version:
        reason = (
            "its gates are sigmoid in TensorFlow 2 and hard_sigmoid in TensorFlow 1, and the file does not "
            "say which wrote it. Pass --keras-version 2.2.4-tf2.1 or --keras-version 2.2.4-tf1.15"
        )
        found["recurrent_activation"] = Unknown(hash(reason), python.place, reason, is_tensor=True)
    return found


def attribute(layer: KerasObject, name: str) -> object:
    """A setting as the layer's attribute has it, or NOTHING."""
    kind, settings = layer.kind, layer.settings
    if kind in ("Layer", "Model", "Sequential"):
        return NOTHING
    rank = int(found[1]) if (found := re.search(r"(\d)D", kind)) else 0
    if name == "rank" and rank:
        return rank
    if name in ("state_size", "output_size") and kind.endswith("Cell"):
        return (
            [settings.get("units")] * 2
            if (kind, name) == ("LSTMCell", "state_size")
            else settings.get("units")
        )
    if name.endswith(("_initializer", "_regularizer", "_constraint")):
        return settings.get(name)
    defaults = _ATTRIBUTES | ({"activation": "tanh"} if re.search("LSTM|GRU|RNN", kind) else {})
    defaults |= {"epsilon": 1e-3} if re.fullmatch(r"(Batch|Layer|Group)Normalization", kind) else {}
    defaults |= {"strides": settings.get("pool_size", 2), "pool_size": 2} if "Pooling" in kind else {}
    value = settings.get(name, defaults.get(name, NOTHING))
    if re.match("ZeroPadding|Cropping", kind) and name in ("padding", "cropping"):
        return _margins(settings.get(name, NOTHING), rank)
    if name in _FOR_EACH_AXIS and rank and value is not NOTHING:
        return tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    return value


def _margins(given: object, rank: int) -> object:
    """A pair for each axis, or the one pair of a single axis."""
    if not isinstance(given, int | list | tuple):
        return given
    each = [given] * rank if isinstance(given, int) or rank == 1 else given
    pairs = tuple(tuple(pair) if isinstance(pair, list | tuple) else (pair, pair) for pair in each)
    return pairs[0] if rank == 1 else pairs


def passes_masks(kind: str) -> bool:
    return bool(_PASSING.fullmatch(kind))
