"""The defaults of Keras's constructors, for the sublayers that a converter declares.

A saved layer spells out every setting. A declared one gives only those that its author passed.
"""

import re
from dataclasses import replace

from kerasimport.spec.entries import Saved, entry_and_settings
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.models import read_layer
from kerasimport.spec.writer import Writer

# Converters supply the rest themselves.
_DEFAULTS: dict[str, Saved] = {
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


def declared_layer(layer: str | Saved, config: Saved, name: str, writer: Writer) -> LayerSpec:
    """From a class's name or a saved layer, and the settings that add to or replace its own."""
    entry = {"class_name": layer, "config": {}} if isinstance(layer, str) else layer
    saved, settings = entry_and_settings(entry)
    if config:
        saved = saved | {"config": settings | config}
    return _with_defaults(read_layer(saved, writer, name), writer)


def _with_defaults(spec: LayerSpec, writer: Writer) -> LayerSpec:
    """Complete a layer and those in it, unless Keras saved them, which always adds "trainable"."""
    layers = tuple(_with_defaults(each, writer) for each in spec.layers)
    graph = spec.graph and replace(spec.graph, layers=layers)
    defaults = {} if "trainable" in spec.config else _defaults(spec.class_name, writer)
    return replace(spec, config={**defaults, **spec.config}, graph=graph)


def _defaults(class_name: str, writer: Writer) -> Saved:
    found = next((dict(each) for names, each in _DEFAULTS.items() if re.fullmatch(names, class_name)), {})
    if re.fullmatch(r"ConvLSTM\dD", class_name):
        found["recurrent_activation"] = "sigmoid" if writer.conv_lstm_gates_with_sigmoid else "hard_sigmoid"
    # In earlier releases the gates depend on what the file does not tell, so the converter must name them.
    if re.fullmatch(r"(LSTM|GRU)(Cell)?", class_name) and writer.has_cudnn_defaults:
        found["recurrent_activation"] = "sigmoid"
        found |= {"reset_after": True} if class_name.startswith("GRU") else {}
    return found
