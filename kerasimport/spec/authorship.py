"""Finds out who wrote a file: from what it says, from what the user says, or else from its spelling."""

import re
from collections.abc import Sequence

from kerasimport.errors import UsageError
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.releases import MULTI_BACKEND, TF_KERAS, Release
from kerasimport.spec.writer import Writer

BACKENDS = ("tensorflow", "theano", "cntk", "mxnet", "plaidml", "jax", "torch", "numpy", "openvino", "tfjs")
_SHARED_NAME = "2.2.4-tf"  # What TensorFlow 1.13 to 2.1 all call their Keras. "2.2.4-tf1.14" names one.
_TORCH_OPTIMIZERS = ("Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "Lion", "Nadam", "RMSprop", "SGD")
_KERAS1_KEYS = {"input_dtype", "nb_filter", "border_mode", "W_regularizer", "inner_activation", "init"}


def identify_writer(
    config: object,
    stored_version: str | None,
    stored_backend: str | None,
    weight_names: Sequence[str],
    version: str | None = None,
    backend: str | None = None,
    likely: Sequence[str] = (),
) -> Writer:
    """`version` and `backend` are the user's word, which counts above the file's.

    `likely` are the versions that can have written a file without a config, the likeliest first.
    """
    if version is not None and not _numbers(version):
        raise UsageError(f"{version!r} is no Keras version. Write it as in 1.2.2, 2.2.4-tf or 3.8.0.")
    if backend is not None and backend not in BACKENDS:
        raise UsageError(f"{backend!r} is no Keras backend. Choose one of {', '.join(BACKENDS)}.")
    stored_version = stored_version if stored_version and _numbers(stored_version) else None
    names = (
        [version] if version else [stored_version] if stored_version else likely or _possible_versions(config)
    )
    if names == [_SHARED_NAME]:
        names = (likely or _possible_tensorflows(config))[: 1 if version else None]
    backend = backend or stored_backend
    releases = [
        _release(name, engine)
        for name in names
        for engine in ([backend] if backend else _possible_backends(name, config, weight_names))
    ]
    return Writer(releases[0], tuple(releases[1:]), is_guess=not (version or stored_version))


def _release(name: str, backend: str) -> Release:
    # Keras 0.x saved no version. keras-core, which became Keras 3.0, saves 0.1.x.
    version = (3, 0, 0) if _numbers(name) < (0, 2) else _numbers(name)
    return Release(re.sub(r"(?<=-tf).*", "", name), version, backend, _numbers(name.partition("-tf")[2]))


def _numbers(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d{1,4})(?:\.(\d{1,4}))?(?:\.(\d{1,4}))?", str(version))
    return tuple(int(part or 0) for part in found.groups()) if found else ()


def _possible_tensorflows(config: object) -> list[str]:
    """Only TensorFlow 1 saves an initializer's dtype, and 1.15 is its first to save `ragged` for an input."""
    entries = list(layer_entries(config))
    initializers = [settings for name, settings in entries if name in ("Zeros", "GlorotUniform")]
    inputs = [settings for name, settings in entries if name == "InputLayer"]
    if not initializers:
        return [_SHARED_NAME]
    if not any("dtype" in settings for settings in initializers):
        return [f"{_SHARED_NAME}2.1", f"{_SHARED_NAME}2.0"]
    minors = [15, 14] if not inputs else [15] if "ragged" in inputs[0] else [14]
    return [f"{_SHARED_NAME}1.{minor}" for minor in minors]


def _possible_versions(config: object) -> list[str]:
    """The likeliest first."""
    entries = list(layer_entries(config))
    classes = {class_name for class_name, _ in entries}
    keys = {key for _, settings in entries for key in settings}
    if "batch_shape" in keys or classes & {"__keras_tensor__", "DTypePolicy", "FloatDTypePolicy"}:
        if "quantization_config" in keys:
            return ["3.16.0", "3.13.0"]
        newer = ["3.12.0", "3.16.0", "3.8.0", "3.3.3"]
        return ["3.8.0", "3.3.3", "3.12.0"] if "NotEqual" in classes else newer
    if keys & _KERAS1_KEYS:
        return ["1.2.2"]
    if keys & {"ragged", "time_major", "groups"} or classes & {"Functional", "GlorotUniform"}:
        return ["2.15.0", "2.2.4-tf"]
    return ["2.2.4", "2.2.4-tf"]


def _possible_backends(version: str, config: object, weight_names: Sequence[str]) -> list[str]:
    release = _release(version, "")
    if release not in MULTI_BACKEND:
        return ["tensorflow"] if release in TF_KERAS else _backends_of_keras3(config)
    if weight_names:
        theano = not any(name.endswith(":0") for name in weight_names)
    else:
        theano = any(settings.get("dim_ordering") == "th" for _, settings in layer_entries(config))
    return ["theano", "tensorflow"] if theano else ["tensorflow", "theano"]


def _backends_of_keras3(config: object) -> list[str]:
    """On PyTorch, Keras puts classes of its own in place of the usual optimizers, and saves their module."""
    match config:
        case {"compile_config": {"optimizer": {"module": str(module), "class_name": name}}}:
            if ".backend.torch." in module:
                return ["torch"]
            if name in _TORCH_OPTIMIZERS and module.startswith("keras"):
                return ["tensorflow", "jax"]
    return ["tensorflow", "jax", "torch"]
