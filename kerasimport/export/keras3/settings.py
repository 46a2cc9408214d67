"""A layer's settings as Keras 3 spells them. Whether they also mean the same is for `matching` to find."""

import re
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from kerasimport.export.keras3.activations import activation_setting
from kerasimport.export.keras3.pieces import entry
from kerasimport.export.keras3.training import weight_settings
from kerasimport.importer.defaults import declared_layer
from kerasimport.spec.entries import Saved, is_entry
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.writer import Writer

_RENAMED = {
    r"(?:Atrous)?Convolution(\dD)": r"Conv\1",
    r"SeparableConvolution2D": "SeparableConv2D",
    r"Deconvolution2D": "Conv2DTranspose",
    r"TimeDistributedDense": "Dense",
    r"(?:CuDNN|Unified)(GRU|LSTM)": r"\1",
    r"(?:Sync)?BatchNormalization(?:V\d)?": "BatchNormalization",
    r"ThresholdedReLU": "ReLU",
    r"GroupedQueryAttention": "GroupQueryAttention",
}
_MERGE_MODES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate"}
_MERGE_MODES |= {"dot": "Dot"}
MERGES = r"Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot"
LOOPS = r"(Simple)?RNN|GRU|LSTM|ConvLSTM\dD|Bidirectional"

_WINDOW = "kernel_size strides padding data_format dilation_rate activation use_bias"
_CELL = "activation use_bias dropout recurrent_dropout seed"
_LOOP = "return_sequences return_state go_backwards stateful unroll zero_output_for_mask"
_FILL = "fill_mode fill_value interpolation seed"
_LOOKUP = "max_tokens output_mode pad_to_max_tokens"
# What each constructor takes, and behind the bar the weights that have initializers and regularisers.
# Discretization is left to op nodes: in 3.11 it gave other bins on TensorFlow.
_SETTINGS = {
    r"Dense": "units activation use_bias | kernel bias",
    r"EinsumDense": "equation output_shape activation bias_axes | kernel bias",
    r"Embedding": "input_dim output_dim mask_zero | embeddings",
    r"Conv\dD": f"filters groups {_WINDOW} | kernel bias",
    r"Conv\dDTranspose": f"filters output_padding {_WINDOW} | kernel bias",
    r"DepthwiseConv\dD": f"depth_multiplier {_WINDOW} | depthwise bias",
    r"SeparableConv\dD": f"filters depth_multiplier {_WINDOW} | depthwise pointwise bias",
    r"(Max|Average)Pooling\dD": "pool_size strides padding data_format",
    r"Global(Max|Average)Pooling\dD": "data_format keepdims",
    r"ZeroPadding1D": "padding",
    r"ZeroPadding[23]D": "padding data_format",
    r"Cropping1D": "cropping",
    r"Cropping[23]D": "cropping data_format",
    r"UpSampling1D": "size",
    r"UpSampling2D": "size data_format interpolation",
    r"UpSampling3D": "size data_format",
    r"Flatten": "data_format",
    r"Reshape": "target_shape",
    r"Permute": "dims",
    r"RepeatVector": "n",
    r"Activation": "activation",
    r"ReLU": "max_value negative_slope threshold",
    r"LeakyReLU": "negative_slope",
    r"ELU": "alpha",
    r"PReLU": "shared_axes | alpha",
    r"Softmax|Concatenate|UnitNormalization": "axis",
    r"Dot": "axes normalize",
    r"Add|Subtract|Multiply|Average|Maximum|Minimum|Identity": "",
    r"Masking": "mask_value",
    r"ActivityRegularization": "l1 l2",
    r"(Alpha)?Dropout": "rate noise_shape seed",
    r"GaussianDropout|SpatialDropout1D": "rate seed",
    r"SpatialDropout[23]D": "rate data_format seed",
    r"GaussianNoise": "stddev seed",
    r"BatchNormalization": "axis momentum epsilon center scale | gamma beta",
    r"LayerNormalization": "axis epsilon center scale | gamma beta",
    r"GroupNormalization": "groups axis epsilon center scale | gamma beta",
    r"RMSNormalization": "axis epsilon",
    r"Normalization": "axis mean variance invert",
    r"SimpleRNN": f"units {_CELL} {_LOOP} | kernel recurrent bias",
    r"GRU": f"units recurrent_activation reset_after {_CELL} {_LOOP} | kernel recurrent bias",
    r"LSTM": f"units recurrent_activation unit_forget_bias {_CELL} {_LOOP} | kernel recurrent bias",
    r"ConvLSTM\dD": f"filters recurrent_activation {_WINDOW} {_CELL} {_LOOP} | kernel recurrent bias",
    r"SimpleRNNCell": f"units {_CELL} | kernel recurrent bias",
    r"GRUCell": f"units recurrent_activation reset_after {_CELL} | kernel recurrent bias",
    r"LSTMCell": f"units recurrent_activation unit_forget_bias {_CELL} | kernel recurrent bias",
    r"StackedRNNCells": "cells",
    r"RNN": f"cell {_LOOP}",
    r"Bidirectional": "layer backward_layer merge_mode",
    r"TimeDistributed": "layer",
    r"SpectralNormalization": "layer power_iterations",
    r"Attention": "use_scale score_mode dropout seed",
    r"AdditiveAttention": "use_scale dropout",
    r"MultiHeadAttention": "num_heads key_dim value_dim dropout use_bias output_shape attention_axes seed "
    "| kernel bias",
    r"GroupQueryAttention": "head_dim num_query_heads num_key_value_heads dropout use_bias | kernel bias",
    r"Rescaling": "scale offset",
    r"Resizing": "height width interpolation crop_to_aspect_ratio data_format",
    r"CenterCrop": "height width data_format",
    r"RandomCrop": "height width seed data_format",
    r"RandomFlip": "mode seed data_format",
    r"RandomRotation": f"factor {_FILL} data_format",
    r"Random(Zoom|Translation)": f"height_factor width_factor {_FILL} data_format",
    r"Random(Brightness|Contrast|Hue|Saturation|Sharpness)": "factor value_range seed",
    r"CategoryEncoding": "num_tokens output_mode",
    r"Hashing": "num_bins mask_value salt output_mode",
    r"HashedCrossing": "num_bins output_mode",
    r"(String|Integer)Lookup": f"num_oov_indices mask_token oov_token invert oov_method salt {_LOOKUP}",
    r"TextVectorization": f"standardize split ngrams output_sequence_length {_LOOKUP}",
}
# These choose their dtypes by themselves.
_UNTYPED = r"Hash(ing|edCrossing)|\w+Lookup|TextVectorization"
_OLD_KEYS = {"dropout": "dropout_W", "recurrent_dropout": "dropout_U", "mask_token": "mask_value"}
_OLD_KEYS |= {"negative_slope": "alpha", "threshold": "theta", "axis": "concat_axis", "axes": "dot_axes"}
_OLD_KEYS |= {"oov_token": "oov_value"}
# Where Keras 3 would assume something else than the importer does, or ask the user's keras.json.
_UNSAID: Saved = {"data_format": "channels_last", "reset_after": False, "mask_token": None}
_UNSAID |= {"standardize": None, "split": None, "use_scale": False}
_OF_CUDNN: Saved = {"activation": "tanh", "recurrent_activation": "sigmoid", "reset_after": True}
_ONLY_IF_SET = ("unroll", "zero_output_for_mask", "seed", "noise_shape", "shared_axes", "salt")
_ON_ALL_BACKENDS = (None, "nearest", "bilinear", "bicubic")


class NoSuchLayerError(Exception):
    """Keras 3 has no layer with these settings."""


class SettingsWriter:
    """`warn` is told of the settings for training that Keras 3 cannot be given."""

    def __init__(self, writer: Writer, warn: Callable[[str], object]) -> None:
        self._writer, self._warn = writer.undoubted, warn

    def layer(self, spec: LayerSpec, dtype: str, trainable: bool) -> Saved:
        class_name, saved = class_in_keras3(spec), dict(spec.config)
        if not class_name or spec.namesake:
            raise NoSuchLayerError
        keys, weights = _settings_of(class_name)
        saved = _OF_CUDNN | saved if spec.class_name.startswith("CuDNN") else saved
        saved = {new: saved[old] for new, old in _OLD_KEYS.items() if old in saved} | saved
        trainable = trainable and spec.trainable
        config: Saved = {"name": spec.name, "trainable": trainable}
        config |= {} if re.fullmatch(_UNTYPED, class_name) else {"dtype": dtype}
        for key in keys:
            value = saved.get(key, _UNSAID.get(key))
            if (key in saved or key in _UNSAID) and (value or key not in _ONLY_IF_SET):
                config[key] = self._setting(key, value, dtype, trainable)
        config |= self.for_training(spec, weights)
        return entry(class_name, _as_keras3_takes(class_name, config))

    def for_training(self, spec: LayerSpec, weights: list[str]) -> Saved:
        return weight_settings(spec.config, weights, lambda what: self._warn(f"{what} of {spec.name!r}"))

    def _setting(self, key: str, value: object, dtype: str, trainable: bool) -> object:
        if key == "cells" and isinstance(value, list):
            return [self._setting("cell", each, dtype, trainable) for each in value]
        if key.endswith("activation") and (plain := activation_setting(value, self._writer, dtype)):
            return plain
        if is_entry(value):
            return self.layer(declared_layer(value, {}, key, self._writer), dtype, trainable)
        if key.endswith("activation"):
            raise NoSuchLayerError
        if key == "data_format":
            return value or "channels_last"
        return _plain(value)


def class_in_keras3(spec: LayerSpec) -> str | None:
    name = _MERGE_MODES.get(str(spec.config.get("mode"))) if spec.class_name == "Merge" else spec.class_name
    return (name and not spec.applies_function and _successor(name)) or None


@cache
def _successor(name: str) -> str | None:
    name = next(
        (found.expand(new) for old, new in _RENAMED.items() if (found := re.fullmatch(old, name))), name
    )
    return name if any(re.fullmatch(names, name) for names in _SETTINGS) else None


@cache
def _settings_of(class_name: str) -> tuple[list[str], list[str]]:
    listed = next(each for names, each in _SETTINGS.items() if re.fullmatch(names, class_name))
    keys, _, weights = listed.partition("|")
    return keys.split(), weights.split()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if not isinstance(value, str | int | float | None):
        raise NoSuchLayerError
    return value


def _as_keras3_takes(class_name: str, config: Saved) -> Saved:
    """The forms that its constructors insist on. Raises for what they reject."""

    def largest(key: str) -> float:
        return float(np.max(config.get(key) or 1))

    if class_name == "Bidirectional" and not config.get("backward_layer"):
        ahead = config["layer"]["config"]
        turned = {"name": f"backward_{ahead['name']}", "go_backwards": not ahead.get("go_backwards")}
        config["backward_layer"] = config["layer"] | {"config": ahead | turned}
    if class_name == "BatchNormalization" and isinstance(config.get("axis"), list):
        if len(config["axis"]) != 1:
            raise NoSuchLayerError
        (config["axis"],) = config["axis"]
    if class_name.startswith("SpatialDropout"):
        del config["trainable"]
    if config.get("pad_to_max_tokens") and not config.get("max_tokens"):
        config["pad_to_max_tokens"] = False
    if config.get("oov_method") == "floormod":  # The default, which older releases do not take.
        del config["oov_method"]
    if class_name == "Reshape":
        config["target_shape"] = [-1 if size is None else size for size in config["target_shape"]]
    if found := re.fullmatch(r"(ZeroPadding|Cropping)(\d)D", class_name):
        key = "padding" if found[1] == "ZeroPadding" else "cropping"
        config[key] = _pairs(config.get(key), int(found[2]))
    is_causal = config.get("padding") == "causal" and class_name not in ("Conv1D", "SeparableConv1D")
    amounts = [config.get(key) for key in ("rate", "stddev", "negative_slope", "threshold", "max_value")]
    if (
        is_causal
        or config.get("padding") == "full"
        or (class_name, config.get("data_format")) == ("Conv3DTranspose", "channels_first")  # On TensorFlow.
        or (
            class_name in ("Resizing", "UpSampling2D") and config.get("interpolation") not in _ON_ALL_BACKENDS
        )
        or (class_name == "StackedRNNCells" and len(config["cells"]) < 2)
        or min(largest("strides"), largest("dilation_rate")) > 1
        or any(isinstance(amount, int | float) and amount < 0 for amount in amounts)
        or max(largest("rate"), largest("stddev")) > 1
    ):
        raise NoSuchLayerError
    return config


def _pairs(saved: object, rank: int) -> object:
    if not isinstance(saved, int | list):
        raise NoSuchLayerError
    amounts = saved if isinstance(saved, list) else [saved] * rank
    if len(amounts) == 2 * rank:
        amounts = [amounts[at : at + 2] for at in range(0, len(amounts), 2)]
    pairs = [each if isinstance(each, list) else [each, each] for each in amounts]
    return pairs[0] if rank == 1 and pairs else pairs
