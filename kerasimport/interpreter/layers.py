"""Keras layers that a function makes and calls. Only those without weights can mean anything."""

import re
from dataclasses import dataclass

from kerasimport import dialects
from kerasimport.errors import UnsupportedError

# Each constructor's parameters, in order.
_CONSTRUCTORS = {
    r"Activation": "activation",
    r"LeakyReLU|ELU": "alpha",
    r"ReLU": "max_value negative_slope threshold",
    r"ThresholdedReLU": "theta",
    r"Softmax|Concatenate|UnitNormalization": "axis",
    r"Add|Subtract|Multiply|Average|Maximum|Minimum|Identity": "",
    r"Dot": "axes normalize",
    r"Flatten": "data_format",
    r"Reshape": "target_shape",
    r"Permute": "dims",
    r"RepeatVector": "n",
    r"Cropping[123]D": "cropping data_format",
    r"ZeroPadding[123]D": "padding data_format",
    r"UpSampling[123]D": "size data_format interpolation",
    r"(Max|Average)Pooling[123]D": "pool_size strides padding data_format",
    r"Global(Max|Average)Pooling[123]D": "data_format keepdims",
    r"(Alpha)?Dropout": "rate noise_shape seed",
    r"SpatialDropout[123]D|GaussianDropout": "rate",
    r"GaussianNoise": "stddev",
    r"Masking": "mask_value",
    r"Rescaling": "scale offset",
    r"Resizing": "height width interpolation crop_to_aspect_ratio",
    r"CenterCrop": "height width",
    r"CategoryEncoding": "num_tokens output_mode",
    r"(Additive)?Attention": "use_scale",
    r"TimeDistributed": "layer",
    r"Lambda": "function output_shape",
}
_FURTHER_KEYWORDS = ("negative_slope", "data_format", "seed", "dropout", "dtype", "trainable")
_IGNORED_KEYWORDS = ("name", "input_shape")
_WITH_WEIGHTS = re.compile(
    r"\w*Conv\w+|Dense|Embedding|\w+Normalization|PReLU|LSTM|GRU|SimpleRNN|\w+Attention"
)


@dataclass(eq=False)
class MadeLayer:
    class_name: str
    config: dict[str, object]


def layer_class(path: str) -> str | None:
    """The class that a path such as `tf.keras.layers.MaxPool2D` names, if it is one of Keras's layers."""
    module, _, name = path.rpartition(".")
    if module and dialects.canonical(module.removesuffix(".experimental.preprocessing")) != "keras.layers":
        return None
    name = re.sub(r"Pool(?=\dD)", "Pooling", name).replace("AvgPooling", "AveragePooling")
    return name if _parameters(name) is not None or (module and _WITH_WEIGHTS.fullmatch(name)) else None


def is_dot_function(path: str) -> bool:
    """`keras.layers.dot` makes a Dot and calls it. The other merge functions are in the table."""
    module, _, name = path.rpartition(".")
    return name == "dot" and dialects.canonical(module) == "keras.layers"


def make_layer(class_name: str, args: list[object], kwargs: dict[str, object]) -> MadeLayer:
    parameters = _parameters(class_name)
    if parameters is None:
        raise UnsupportedError(
            f"its function makes a {class_name}, whose weights Keras never saved. Take that layer out of "
            "the Lambda, and train the model again"
        )
    known = (*parameters, *_FURTHER_KEYWORDS, *_IGNORED_KEYWORDS)
    if len(args) > len(parameters) or (unknown := [key for key in kwargs if key not in known]):
        what = "so many arguments" if len(args) > len(parameters) else f"the argument {unknown[0]!r:.60}"
        raise UnsupportedError(f"its function makes a {class_name} with {what}, which is not supported")
    settings = dict(zip(parameters, args, strict=False)) | kwargs
    unwanted = (*_IGNORED_KEYWORDS, "trainable")
    return MadeLayer(class_name, {k: v for k, v in settings.items() if v is not None and k not in unwanted})


def as_saved(layer: MadeLayer) -> dict[str, object]:
    config = {key: as_saved(v) if isinstance(v, MadeLayer) else v for key, v in layer.config.items()}
    return {"class_name": layer.class_name, "config": config}


def _parameters(class_name: str) -> list[str] | None:
    return next(
        (keys.split() for names, keys in _CONSTRUCTORS.items() if re.fullmatch(names, class_name)), None
    )
