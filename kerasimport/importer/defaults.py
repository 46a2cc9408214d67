"""The defaults of Keras's constructors, for the sublayers that a converter declares.

A saved layer spells out every setting. A declared one gives only those that its author passed.
"""

import re
from typing import Any

from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.writer import Writer

# Converters supply the rest themselves.
_DEFAULTS: dict[str, dict[str, Any]] = {
    r"(SimpleRNN|LSTM|GRU)(Cell)?|ConvLSTM\dD": {"activation": "tanh"},
    r"(Max|Average)Pooling\dD": {"pool_size": 2},
    r"UpSampling\dD": {"size": 2},
    r"ZeroPadding\dD": {"padding": 1},
    r"Cropping[13]D": {"cropping": 1},
    r"Cropping2D": {"cropping": 0},
    r"Attention": {"use_scale": False},
    r"CategoryEncoding": {"output_mode": "multi_hot"},
    r"GroupNormalization": {"groups": 32},
    r"AdditiveAttention": {"use_scale": True},
}


def fill_defaults(spec: LayerSpec, writer: Writer) -> None:
    """Complete a layer and those in it, unless Keras saved them, which always adds "trainable"."""
    if "trainable" not in spec.config:
        spec.config = _defaults(spec.class_name, writer) | spec.config
    for inner in spec.model.layers if spec.model else ():
        fill_defaults(inner, writer)


def _defaults(class_name: str, writer: Writer) -> dict[str, Any]:
    found = next((dict(each) for names, each in _DEFAULTS.items() if re.fullmatch(names, class_name)), {})
    if re.fullmatch(r"ConvLSTM\dD", class_name):
        found["recurrent_activation"] = "sigmoid" if writer.conv_lstm_gates_with_sigmoid else "hard_sigmoid"
    # In earlier releases the gates depend on what the file does not tell, so the converter must name them.
    if re.fullmatch(r"(LSTM|GRU)(Cell)?", class_name) and writer.has_cudnn_defaults:
        found["recurrent_activation"] = "sigmoid"
        found |= {"reset_after": True} if class_name.startswith("GRU") else {}
    return found
