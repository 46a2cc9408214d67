"""From the many paths that lead to a function to its one name in the table."""

import math
from functools import cache

from kerasimport.dialects.positions import by_name, expand
from kerasimport.dialects.table import functions
from kerasimport.dialects.values import DTypeName

# Each path on the right is replaced by the one on the left, until none is left.
_PATHS = {
    "K": "keras.backend {backend,KB,Kb,kb,k,B,KK,keras_backend,K.tensorflow_backend,K.theano_backend}",
    "tf": "tensorflow ktf tf.compat.v2 K.tf tf.python tensorflow_core tf1.compat.v2",
    "tf1": "tf.compat.v1 tf1.compat.v1",
    "keras": "{tf,tf1}.keras tf_keras keras_core keras.{api,src} tf.contrib.keras tfk",
    "keras.ops": "ops kops keras.ops.{numpy,nn,math,core}",
    "keras.activations": "activations",
    "keras.applications.imagenet_utils": "imagenet_utils",
    "keras.layers": "layers",
    "np": "numpy",
    "T": "theano.tensor K.T TT tt",
    "tf.nn": "nn",
}
_REPLACEMENTS = {path: short for short, paths in _PATHS.items() for path in expand(paths)}
_EMPTY_MODULES = ("tf.compat", "tf1.compat", "tf.contrib", "theano")

_DTYPES = (
    "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 complex128"
)
_RESIZE_METHODS = "bilinear bicubic area lanczos3 lanczos5 gaussian mitchellcubic"
_CONSTANTS: dict[str, str | float | None] = {
    **{f"{{tf,tf.dtypes,np}}.{name}": DTypeName(name) for name in _DTYPES.split()},
    **{f"{{np,math}}.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")},
    **{f"tf.image.ResizeMethod.{name.upper()}": name for name in _RESIZE_METHODS.split()},
    "tf.image.ResizeMethod.NEAREST_NEIGHBOR": "nearest",
    "tf.bfloat16": DTypeName("bfloat16"),
    "tf.half": DTypeName("float16"),
    "tf.string": DTypeName("string"),
    "np.bool_": DTypeName("bool"),
    "np.int": DTypeName("int64"),
    "{tf,np}.double np.float": DTypeName("float64"),
    "{tf,np,keras.ops}.newaxis": None,
    "np.{Inf,infty}": math.inf,
    "np.NaN": math.nan,
    "math.tau": math.tau,
}
CONSTANTS = by_name(_CONSTANTS)


def canonical(name: str) -> str | None:
    """The table's name for a module, a function or a constant, or None if it has none."""
    if name.partition(".")[0] == "Tensor":  # The methods of tensors, which no path leads to.
        return None
    path = ""
    for part in name.split("."):
        path = f"{path}.{part}" if path else part
        path = _REPLACEMENTS.get(path, path)
    # TensorFlow 1 has its own entry only for what TensorFlow 2 changed.
    shared = "tf" + path.removeprefix("tf1") if path.startswith("tf1.") else path
    if path in _modules() or shared in _modules():
        return path
    return next((each for each in (path, shared) if each in functions() or each in CONSTANTS), None)


def is_module(name: str) -> bool:
    path = canonical(name)
    return path is not None and path not in functions() and path not in CONSTANTS


def is_constant(name: str) -> bool:
    return canonical(name) in CONSTANTS


def constant_named(name: str) -> str | float | None:
    return CONSTANTS[canonical(name) or name]


@cache
def _modules() -> frozenset[str]:
    paths = [name.split(".") for name in [*functions(), *CONSTANTS]]
    found = {".".join(parts[:end]) for parts in paths for end in range(1, len(parts))}
    return frozenset({*found, *_PATHS, *_EMPTY_MODULES, "math"})
