"""The many dotted names under which releases offer one thing."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

from kerasimport import dialects
from kerasimport.spec.writer import Writer

# Stand-ins by their names, which may hold a shell's braces. One without a dot is in any module of Keras's.
Offers: TypeAlias = dict[str, Callable[..., object]]

_KERAS = re.compile(
    r"(?:tensorflow(?:_core)?(?:\.python|\.compat\.v[12]|\.contrib|\._api\.v[12])*\.keras(?:\._impl\.keras)?"
    r"|tf_keras|keras_core|keras)(?:\.(?:src|api|_tf_keras\.keras|_v[12]\.keras))*(?=\.|$)"
)
_TENSORFLOW = re.compile(r"(?:tensorflow(?:_core)?|tf)(?:\.compat\.v[12]|\.python)*(?=\.|$)")
# TensorFlow's inner modules, from which copied layers import, and the public homes of their functions.
_INNER = re.compile(r"tensorflow\.(?:ops|framework)\.(\w+)\.(\w+)")
_HOMES = {"nn": ["tf1.nn"], "nn_ops": ["tf1.nn"], "nn_impl": ["tf1.nn"], "special_math_ops": ["tf"]}


@lru_cache(maxsize=4096)
def plain_path(path: str) -> str:
    """Under `keras` or `tensorflow`, whichever way it was reached."""
    if found := _KERAS.match(path):
        path = "keras" + path[found.end() :]
        return re.sub(
            r"^keras\.backend\.(tensorflow|theano)_backend|^keras\.layers\.K\b", "keras.backend", path
        )
    return _TENSORFLOW.sub("tensorflow", path, count=1) if _TENSORFLOW.match(path) else path


def table_path(path: str) -> str:
    """The name by which the function table may know it."""
    plain = plain_path(path)
    if found := _INNER.fullmatch(plain):
        homes = _HOMES.get(found[1], ["tf1", "tf1.math", "tf.linalg"])
        return next((each for home in homes if dialects.canonical(each := f"{home}.{found[2]}")), path)
    return plain if plain.startswith("keras") else path


def is_tf_keras(path: str) -> bool:
    return path.startswith(("tensorflow", "tf_keras"))


def is_first_version(path: str, writer: Writer) -> bool:
    """Whether it names the LSTM or GRU of TensorFlow 1, which later releases keep in an inner module."""
    if ".layers.recurrent." in path:
        return is_tf_keras(path) or writer.keeps_old_recurrent_module
    return bool(re.search(r"compat\.v1\.keras|_v1\.", path))
