"""Tells Keras's own layers and activations from those that people wrote under the same name.

A name is built in only if the file says so: by its module where that is saved, and else by the settings
that Keras always saves for it and by whether the writing release had it.
"""

import re
from collections.abc import Mapping
from functools import cache

from kerasimport.spec.entries import Saved, entries_in
from kerasimport.spec.releases import ALL, KERAS_3, MULTI_BACKEND, TENSORFLOW, TFJS, Releases, before, since
from kerasimport.spec.writer import Writer

KERAS_PACKAGES = ("keras", "keras_core", "tf_keras", "tensorflow")
# The key under which an entry of the config says why it is not Keras's class.
NAMESAKE = "namesake"
# What Keras puts into any layer's config.
COMMON_KEYS = frozenset(
    {"name", "trainable", "dtype", "autocast", "dynamic", "activity_regularizer"}
    | {"batch_input_shape", "batch_shape", "input_dtype", "input_shape"}
)

# What every release saves for a class, in Keras 2's spelling. "a|b" is one setting under two names.
_SETTINGS = {
    r"Activation": "activation",
    r"ActivityRegularization": "l1 l2",
    r"LeakyReLU": "alpha|negative_slope",
    r"ELU": "alpha",
    r"ThresholdedReLU": "theta",
    r"ReLU": "max_value",
    r"PReLU": "alpha_initializer|init",
    r"SReLU": "t_left_init|t_left_initializer",
    r"ParametricSoftplus": "alpha_init beta_init",
    r"Softmax|Concatenate|UnitNormalization|Normalization": "axis",
    r"(TimeDistributed|Ternary)?Dense": "units|output_dim activation",
    r"EinsumDense": "equation output_shape",
    r"Highway": "init activation",
    r"MaxoutDense": "nb_feature init",
    r"(Reversible)?Embedding": "input_dim output_dim mask_zero",
    r"Masking": "mask_value",
    r"(Spatial|Alpha|Gaussian)?Dropout(\dD)?": "rate",
    r"GaussianNoise": "stddev",
    r"(Atrous|Separable|Depthwise)?Conv(olution)?\dD(Transpose)?|Deconvolution2D|LocallyConnected\dD": (
        "kernel_size strides padding activation"
    ),
    r"(Max|Average)Pooling\dD": "pool_size strides padding",
    r"Adaptive(Max|Average)Pooling\dD": "output_size data_format",
    r"UpSampling\dD": "size",
    r"ZeroPadding\dD": "padding",
    r"Cropping\dD": "cropping",
    r"Reshape": "target_shape",
    r"Permute": "dims",
    r"RepeatVector": "n",
    r"Dot": "axes normalize",
    r"Merge": "mode concat_axis",
    r"Lambda": "function",
    r"SimpleRNN": "units activation return_sequences go_backwards",
    r"GRU|LSTM|ConvLSTM\dD": "activation recurrent_activation return_sequences go_backwards",
    r"CuDNN(GRU|LSTM)": "units return_sequences",
    r"SimpleRNNCell": "units activation use_bias",
    r"(GRU|LSTM)Cell": "units activation recurrent_activation use_bias",
    r"StackedRNNCells": "cells",
    r"RNN": "cell return_sequences",
    r"Bidirectional": "layer merge_mode",
    r"TimeDistributed": "layer",
    r"SpectralNormalization": "layer power_iterations",
    r"BatchNormalization": "axis epsilon momentum",
    r"LayerNormalization": "axis epsilon center scale",
    r"GroupNormalization": "groups axis epsilon center scale",
    r"RMSNormalization": "axis epsilon",
    r"(Additive)?Attention": "use_scale",
    r"MultiHeadAttention": "num_heads key_dim value_dim use_bias attention_axes",
    r"Group(ed)?QueryAttention": "head_dim num_query_heads num_key_value_heads",
    r"Rescaling": "scale",
    r"Resizing": "height width interpolation",
    r"CenterCrop|RandomCrop": "height width",
    r"RandomFlip": "mode",
    r"Random(Zoom|Translation)": "height_factor width_factor",
    r"RandomShear": "x_factor y_factor",
    r"RandomColorJitter": "brightness_factor value_range",
    r"Random(Brightness|Contrast|Rotation|Height|Width|Grayscale|Perspective)|CutMix": "factor",
    r"Random(ColorDegeneration|ElasticTransform|Erasing|GaussianBlur|Hue|Invert)": "factor value_range",
    r"Random(Posterization|Saturation|Sharpness)|RandAugment|AugMix": "factor value_range",
    r"AutoContrast|Equalization|Solarization|ContrastLimitedAdaptiveHistogramEqualization": "value_range",
    r"MixUp": "alpha",
    r"CategoryEncoding": "output_mode",
    r"Discretization": "bin_boundaries|bins",
    r"Hashing|HashedCrossing": "num_bins",
    r"(String|Integer)Lookup": "num_oov_indices",
    r"TextVectorization": "standardize split output_mode",
    r"MelSpectrogram": "fft_length sequence_stride num_mel_bins",
    r"STFTSpectrogram": "mode frame_length frame_step",
    r"Pipeline": "layers",
}
# What every release from 2.4 on saves too.
_LATER_SETTINGS = {
    r"ReLU": "negative_slope threshold",
    r"Dense|SimpleRNN|GRU|LSTM": "use_bias kernel_initializer",
    r"(Separable|Depthwise)?Conv\dD(Transpose)?": "use_bias data_format",
    r"Embedding": "embeddings_initializer",
    r"Dropout": "noise_shape seed",
    r"UpSampling2D": "data_format interpolation",
    r"(ZeroPadding|Cropping|(Max|Average)Pooling)[23]D": "data_format",
    r"BatchNormalization": "center scale",
    r"Rescaling": "offset",
}
# Classes that may be saved with no setting of their own, so that only a foreign one gives a namesake away.
_BARE = re.compile(
    r"Add|Subtract|Multiply|Average|Maximum|Minimum|Identity|Flatten|Global(Max|Average)Pooling\dD"
)
_ORDERED = re.compile(r"Flatten|Global(Max|Average)Pooling\dD")
_BARE_KEYS = COMMON_KEYS | {"data_format", "keepdims"}

# The releases that have a class. One that is not listed is as old as its usual namesakes.
_LAYERS: dict[str, Releases] = {
    r"Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot|Softmax|RNN|\w+Cell": since(2),
    r"ReLU": since(2, 1, 6),
    r"(Additive)?Attention|Normalization|TextVectorization": ~MULTI_BACKEND & since(2, 2),
    r"Random(Crop|Flip|Rotation|Translation|Zoom|Contrast)": ~MULTI_BACKEND & since(2, 2),
    r"LayerNormalization|Rescaling|Resizing|CenterCrop": TFJS | ~MULTI_BACKEND & since(2, 2),
    r"Conv1DTranspose|EinsumDense": ~MULTI_BACKEND & since(2, 3),
    r"MultiHeadAttention": since(2, 4),
    r"DepthwiseConv1D": since(2, 7),
    r"RandomBrightness|UnitNormalization": since(2, 9),
    r"GroupNormalization": since(2, 11),
    r"Identity": since(2, 12),
    r"SpectralNormalization": since(2, 13),
    r"Group(ed)?QueryAttention": since(3),
    r"MelSpectrogram": since(3, 1),
    r"AutoContrast|Pipeline|RandomShear|Solarization": since(3, 6),
    r"STFTSpectrogram|MaxNumBoundingBoxes": since(3, 7),
    r"Equalization|MixUp|RandAugment|Random(Color\w+|Grayscale|Hue|Posterization)": since(3, 8),
    r"Random(Saturation|Sharpness)": since(3, 8),
    r"AugMix|CutMix|RMSNormalization|Random(Erasing|GaussianBlur|Invert|Perspective)": since(3, 9),
    r"RandomElasticTransform": since(3, 10),
    r"ReversibleEmbedding": since(3, 12),
    r"Adaptive(Max|Average)Pooling\dD": since(3, 13),
    r"Mosaic|TernaryDense": since(3, 16),
    r"Highway|MaxoutDense|Merge": MULTI_BACKEND,
    r"LocallyConnected\dD": before(3),
}
_ACTIVATIONS: dict[str, Releases] = {
    r"linear|relu|sigmoid|hard_sigmoid|softmax|softplus|softsign|tanh": ALL,
    r"elu": since(1, 1),
    r"selu": since(2, 0, 5),
    r"exponential": since(2, 2, 3),
    r"swish": TFJS | ~MULTI_BACKEND & since(2, 3),
    r"gelu": TFJS | since(2, 4),
    r"gelu_new": TFJS,
    r"mish": TFJS | since(2, 13),
    r"leaky_relu|silu": since(2, 6),  # Up to 2.15, as names for TensorFlow's functions.
    r"log_softmax": TFJS | since(2, 6),
    r"hard_silu|hard_swish": since(3, 0, 2),
    r"celu|glu|hard_shrink|hard_tanh|log_sigmoid|soft_shrink|squareplus|tanh_shrink": since(3, 7),
    r"sparse_plus|sparsemax": since(3, 8),
    r"sparse_sigmoid": since(3, 10),
    # MobileNet's own, whose name is its formula; and the inner names of TensorFlow's functions.
    r"relu6|softmax_v2|log_softmax_v2|swish_f32": ALL,
}


# TensorFlow's functions that people write themselves too, and the releases whose TensorFlow had each.
_IN_TENSORFLOW: dict[str, Releases] = {
    "gelu": since(2, 4),
    "silu": since(2, 4),
    "leaky_relu": since(2, 0, 8),
    "swish": since(2, 0, 8),
}


def tensorflow_has(writer: Writer, name: str) -> bool:
    return writer.may_be_among(TENSORFLOW & _IN_TENSORFLOW.get(name, ALL))


def is_keras_module(module: object) -> bool:
    return str(module).partition(".")[0] in KERAS_PACKAGES


def has_foreign_package(name: str) -> bool:
    """Whether a registered name, `Package>Name`, is not Keras's."""
    return name.rpartition(">")[0].lower() not in ("", *KERAS_PACKAGES)


def built_in_activations() -> list[str]:
    return "|".join(_ACTIVATIONS).split("|")


def has_activation(writer: Writer, name: str) -> bool:
    had = next((had for names, had in _ACTIVATIONS.items() if re.fullmatch(names, name)), None)
    return had is not None and writer.may_be_among(had)


def mark_namesakes(model: object, writer: Writer) -> None:
    """Say in each entry, at any depth, why it cannot be the built-in layer that has its class's name."""
    entries = list(entries_in(model))
    # An architecture that somebody typed leaves out what Keras would have spelt out.
    if not any("trainable" in entry["config"] for entry in entries):
        return
    for entry in entries:
        if not entry.get("module") and (why := _difference(entry["class_name"], entry["config"], writer)):
            entry[NAMESAKE] = why


def _difference(class_name: str, config: Saved, writer: Writer) -> str | None:
    had, settings = _facts(class_name)
    if not (had or settings or _BARE.fullmatch(class_name)):  # Keras has no class of this name.
        return None
    if had and not writer.may_be_among(had):
        return f"Keras {writer.release.name} has no such layer"
    if class_name == "ELU" and writer.may_be_among(KERAS_3):
        settings = []  # Keras 3 saves only the arguments that it was given.
    if _ORDERED.fullmatch(class_name) and not writer.is_guess and writer.saves_data_format:
        settings = [*settings, "data_format"]
    # These releases save every layer's dtype, so a config without one was typed, and may leave more out.
    if not writer.is_guess and writer.saves_later_settings and "dtype" in config:
        settings = [*_keys(_LATER_SETTINGS, class_name), *settings]
    if missing := [keys for keys in ["name", *settings] if config.keys().isdisjoint(keys.split("|"))]:
        return f"no setting {missing[-1].partition('|')[0]!r}"
    if _BARE.fullmatch(class_name) and (foreign := sorted(config.keys() - _BARE_KEYS)):
        return f"also the setting {foreign[0]!r:.60}"
    return None


@cache
def _facts(class_name: str) -> tuple[Releases | None, list[str]]:
    had = next((had for names, had in _LAYERS.items() if re.fullmatch(names, class_name)), None)
    return had, _keys(_SETTINGS, class_name)


def _keys(table: Mapping[str, str], class_name: str) -> list[str]:
    return next((keys for names, keys in table.items() if re.fullmatch(names, class_name)), "").split()
