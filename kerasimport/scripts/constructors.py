"""From the arguments of a built-in layer's constructor, in any release's spelling, to its settings."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from kerasimport.errors import UnsupportedError
from kerasimport.spec import keras1
from kerasimport.spec.writer import Writer

_WINDOW = "filters kernel_size strides padding"
_RECURRENT = "return_sequences return_state go_backwards stateful unroll"
# The parameters that have one position in every release from 2.0 on, and that may be given by it.
POSITIONS = {
    r"Activation": "activation",
    r"ActivityRegularization": "l1 l2",
    r"(Additive)?Attention": "use_scale",
    r"(Alpha)?Dropout": "rate noise_shape seed",
    r"GaussianDropout|SpatialDropout\dD": "rate",
    r"GaussianNoise": "stddev",
    r"(Max|Average)Pooling\dD": "pool_size strides padding data_format",
    r"Global(Max|Average)Pooling\dD|Flatten": "data_format",
    r"BatchNormalization": "axis momentum epsilon center scale",
    r"LayerNormalization": "axis epsilon center scale",
    r"GroupNormalization": "groups axis epsilon center scale",
    r"RMSNormalization": "axis epsilon",
    r"Normalization": "axis mean variance invert",
    r"Concatenate|Softmax|UnitNormalization": "axis",
    r"Bidirectional": "layer merge_mode weights backward_layer",
    r"TimeDistributed": "layer",
    r"SpectralNormalization": "layer power_iterations",
    r"Conv\dD": f"{_WINDOW} data_format dilation_rate",
    r"Conv\dDTranspose": _WINDOW,
    r"SeparableConv\dD": f"{_WINDOW} data_format dilation_rate depth_multiplier activation use_bias",
    r"DepthwiseConv\dD": "kernel_size strides padding depth_multiplier data_format",
    r"LocallyConnected\dD": f"{_WINDOW} data_format activation use_bias",
    r"ConvLSTM\dD": f"{_WINDOW} data_format dilation_rate activation recurrent_activation use_bias",
    r"Cropping\dD": "cropping data_format",
    r"ZeroPadding\dD": "padding data_format",
    r"UpSampling\dD": "size data_format interpolation",
    r"Dense": "units activation use_bias kernel_initializer bias_initializer kernel_regularizer",
    r"EinsumDense": "equation output_shape activation bias_axes",
    r"Embedding": "input_dim output_dim embeddings_initializer embeddings_regularizer",
    r"ReversibleEmbedding": "input_dim output_dim tie_weights",
    r"(GRU|LSTM)(Cell)?": "units activation recurrent_activation use_bias",
    r"SimpleRNN(Cell)?": "units activation use_bias",
    r"CuDNN(GRU|LSTM)|TimeDistributedDense": "units",
    r"RNN": f"cell {_RECURRENT}",
    r"StackedRNNCells": "cells",
    r"MultiHeadAttention": "num_heads key_dim value_dim dropout use_bias output_shape attention_axes",
    r"GroupedQueryAttention": "head_dim num_query_heads num_key_value_heads dropout use_bias",
    r"Dot": "axes normalize",
    r"ELU|LeakyReLU": "alpha",
    r"ReLU": "max_value negative_slope threshold",
    r"PReLU": "alpha_initializer alpha_regularizer alpha_constraint shared_axes",
    r"ThresholdedReLU": "theta",
    r"Lambda": "function output_shape mask arguments",
    r"Masking": "mask_value",
    r"Permute": "dims",
    r"RepeatVector": "n",
    r"Reshape": "target_shape",
    r"Rescaling": "scale offset",
    r"Resizing": "height width interpolation crop_to_aspect_ratio",
    r"CenterCrop|RandomCrop": "height width",
    r"RandomFlip": "mode seed",
    r"Random(Zoom|Translation)": "height_factor width_factor fill_mode",
    r"Random(Brightness|Contrast|Rotation|Height|Width)": "factor",
    r"CategoryEncoding": "num_tokens output_mode",
    r"Discretization": "bin_boundaries",
    r"Hashing": "num_bins mask_value salt output_mode",
    r"(String|Integer)Lookup": "max_tokens num_oov_indices mask_token oov_token vocabulary",
    r"TextVectorization": "max_tokens standardize split ngrams output_mode output_sequence_length",
    r"Merge": "layers mode concat_axis dot_axes output_shape",
    r"MaxoutDense": "units nb_feature",
    r"Deconvolution2D": "filters kernel_size output_shape",
    r"AtrousConvolution\dD": "filters kernel_size",
}
# Keras 1 has an initializer where later releases go on like this.
_KERAS1_POSITIONS = {
    r"(TimeDistributed)?Dense": "units init activation",
    r"Conv\dD|SeparableConv2D|LocallyConnected\dD": "filters kernel_size init activation",
    r"ConvLSTM2D": "filters kernel_size",
    r"GRU|LSTM|SimpleRNN": "units init",
    r"BatchNormalization": "epsilon mode axis momentum",
    r"Lambda": "function output_shape arguments",
    r"PReLU": "init",
}
_ALIASES = {
    r"^(Separable|Depthwise)?Convolution(?=\dD)": r"\1Conv",
    r"^AtrousConv(?=\dD)": "AtrousConvolution",
    r"^Deconv(olution)?(\dD)": r"Conv\2Transpose",
    r"Pool(?=\dD)": "Pooling",
    r"AvgPooling": "AveragePooling",
    r"^GroupQuery": "GroupedQuery",
    r"^SyncBatch": "Batch",
}
_SPATIAL = re.compile(r"(?!.*Dropout).*[23]D(Transpose)?")
_INPUT_KEYS = ("input_shape", "batch_input_shape", "batch_shape", "batch_size", "input_length", "input_dtype")


@cache
def class_named(name: str, is_keras1: bool) -> str:
    """The one name of a built-in class that has several."""
    if is_keras1 and name.startswith("Deconv"):
        return "Deconvolution2D"
    for pattern, replacement in _ALIASES.items():
        name = re.sub(pattern, replacement, name)
    return name


def settings_of(
    kind: str, args: Sequence[object], kwargs: Mapping[str, object], writer: Writer, is_tf_keras: bool
) -> dict[str, object]:
    """Those that the call gives, in Keras 2's spelling. `is_tf_keras` says how it was imported."""
    writer, args, settings = writer.undoubted, list(args), dict(kwargs)
    if kind != "Embedding":
        keras1.respell(settings)
    if settings.get("data_format") == "default":
        del settings["data_format"]
    rank = int(found[1]) if (found := re.search(r"(?:Conv|Connected).*([23])D", kind)) else 0
    sizes = args[1 : 1 + rank]
    is_spread = rank and len(sizes) == rank and not any(isinstance(n, list | tuple) for n in sizes)
    if is_spread and writer.reads_old_arguments and not is_tf_keras and not kind.startswith("Depthwise"):
        args[1 : 1 + rank] = [tuple(sizes)]
        del args[2 : 2 + (kind == "Conv2DTranspose")]  # Keras 2 no longer heeds an output's shape.
    names = _positions(kind, writer.uses_old_setting_names)
    if len(args) > len(names):
        raise UnsupportedError(
            f"name the arguments of {kind} after the first {len(names)}: releases order them differently"
        )
    settings = dict(zip(names, args, strict=False)) | settings
    if not writer.uses_old_setting_names:
        for key in ("consume_less", *["output_shape"] * kind.endswith("Transpose")):
            settings.pop(key, None)
    return {key: value for key, value in settings.items() if value is not None or key in _NONE_COUNTS}


_NONE_COUNTS = (
    "activation",
    "recurrent_activation",
    "merge_mode",
    "axis",
    "standardize",
    "split",
    "mask_token",
)


@cache
def _positions(kind: str, is_keras1: bool) -> list[str]:
    table = _KERAS1_POSITIONS | POSITIONS if is_keras1 else POSITIONS
    return next((names for classes, names in table.items() if re.fullmatch(classes, kind)), "").split()


def is_setting(kind: str, name: str) -> bool:
    """Whether a built-in layer's call reads this attribute."""
    further = _RECURRENT if re.search("LSTM|GRU|RNN", kind) else "activation use_bias" * ("Conv" in kind)
    return name in (*_positions(kind, False), *further.split())


def input_shape_in(kind: str, settings: Mapping[str, object]) -> tuple[object, object] | None:
    """The batch size and the other sizes that a Sequential's first layer names."""
    batch = settings.get("batch_size")
    whole = settings.get("batch_input_shape", settings.get("batch_shape"))
    if isinstance(whole, list | tuple) and whole:
        return whole[0], tuple(whole[1:])
    if (shape := settings.get("input_shape", whole)) is not None:
        return batch, shape
    if kind == "Embedding":
        length = settings.get("input_length")
        return batch, length if isinstance(length, list | tuple) else (length,)
    if "input_dim" in settings:
        has_steps = re.search(r"LSTM|GRU|RNN|1D|TimeDistributed", kind)
        return batch, (*[settings.get("input_length")] * bool(has_steps), settings["input_dim"])
    return None


def has_default_format(kind: str, writer: Writer) -> bool:
    """Whether the class takes the data format of `keras.json` if it is given none."""
    writer = writer.undoubted
    is_line = kind.endswith("1D") and writer.has_op_nodes
    return bool(_SPATIAL.fullmatch(kind)) or is_line or (kind == "Flatten" and writer.saves_data_format)


def without_input_keys(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if key not in (*_INPUT_KEYS, "weights")}
