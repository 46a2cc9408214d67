"""Rewrites Keras 1's configs in Keras 2's spelling."""

from kerasimport.spec.entries import Saved, layer_entries

_KEYS = {
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "border_mode": "padding",
    "atrous_rate": "dilation_rate",
    "pool_length": "pool_size",
    "length": "size",
    "bias": "use_bias",
    "inner_activation": "recurrent_activation",
    "output_dim": "units",
    "p": "rate",
    "sigma": "stddev",
}
_KERNEL_SIZES = (("nb_row", "nb_col"), ("kernel_dim1", "kernel_dim2", "kernel_dim3"))
_DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}

# These depend on `dim_ordering`, but most releases do not save it.
_UNORDERED = frozenset(
    f"{kind}{rank}D" for kind in ("ZeroPadding", "Cropping", "UpSampling") for rank in (2, 3)
)

# A custom layer keeps its own spelling.
_BUILT_IN = _UNORDERED | frozenset(
    """AtrousConvolution1D AtrousConvolution2D AveragePooling1D AveragePooling2D AveragePooling3D ConvLSTM2D
    Convolution1D Convolution2D Convolution3D Deconvolution2D Dense Dropout GRU GaussianDropout GaussianNoise
    GlobalAveragePooling2D GlobalAveragePooling3D GlobalMaxPooling2D GlobalMaxPooling3D Highway LSTM
    LocallyConnected1D LocallyConnected2D MaxPooling1D MaxPooling2D MaxPooling3D MaxoutDense
    SeparableConvolution2D SimpleRNN SpatialDropout1D SpatialDropout2D SpatialDropout3D TimeDistributedDense
    UpSampling1D""".split()  # noqa: SIM905
)


def upgrade(model: object) -> None:
    """Respell every layer in `model`, in place."""
    layers = list(layer_entries(model))
    for class_name, config in layers:
        if class_name in _BUILT_IN:
            respell(config)
    _infer_orderings(layers[::-1])


def _infer_orderings(layers: list[tuple[str, Saved]]) -> None:
    """Take an unsaved ordering from the other layers. Where those disagree, the nearest gives a guess."""
    known = {place: each["data_format"] for place, (_, each) in enumerate(layers) if "data_format" in each}
    for place, (class_name, config) in enumerate(layers):
        if class_name not in _UNORDERED or place in known or not known:
            continue
        # Padding usually stands just before the layer that it serves.
        nearest = known[min(known, key=lambda other: abs(other - place - 0.25))]
        if all(ordering == nearest for ordering in known.values()):
            config["data_format"] = nearest
        else:
            config["likely_dim_ordering"] = "th" if nearest == "channels_first" else "tf"


def respell(config: Saved) -> None:
    for old, new in _KEYS.items():
        if old in config:
            config[new] = config.pop(old)
    for keys in _KERNEL_SIZES:
        if keys[0] in config:
            config["kernel_size"] = [config.pop(key, None) for key in keys]
    if "dim_ordering" in config:
        ordering = config.pop("dim_ordering")
        config["data_format"] = _DATA_FORMATS.get(str(ordering), ordering)
