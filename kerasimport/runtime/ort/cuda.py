"""Opens an ONNX Runtime session on the CUDA provider, or says why there can be none."""

import contextlib
import io
import os
import warnings
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from kerasimport.errors import KerasImportWarning, UnsupportedError
from kerasimport.runtime.cuda.requirements import INSTALL, check_environment, check_machine
from kerasimport.runtime.options import EngineOptions
from kerasimport.runtime.ort.errors import fault_of_machine

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

PROVIDER = "CUDAExecutionProvider"
_REINSTALL = f"`pip uninstall -y onnxruntime onnxruntime-gpu`, then `{INSTALL}`"

# Ops that belong on the CPU: those on text, and those with which ONNX Runtime computes sizes there.
_AT_HOME_ON_THE_CPU = frozenset(
    {"LabelEncoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}
    | {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Max", "Min", "Equal", "Less", "Where", "Cast", "Range"}
    | {"Shape", "Size", "Gather", "Slice", "Concat", "Reshape", "Squeeze", "Unsqueeze", "Identity"}
)


def import_without_telemetry() -> ModuleType:
    """By default ONNX Runtime reports to Microsoft, from a thread that makes a forked child hang at exit."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")


def import_runtime() -> ModuleType:
    """The `onnxruntime` module, if it is the build with the CUDA provider."""
    from importlib import metadata  # Slow to import.

    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise UnsupportedError(
            f"Both onnxruntime and onnxruntime-gpu are installed, and they overwrite each other. "
            f"Run {_REINSTALL}."
        )
    try:
        onnxruntime = import_without_telemetry()
    except ImportError as error:
        raise UnsupportedError(
            f"The onnxruntime-cuda engine needs onnxruntime-gpu ({error}). Run `{INSTALL}`."
        ) from error
    if PROVIDER not in onnxruntime.get_available_providers():
        raise UnsupportedError(
            "The onnxruntime-cuda engine needs onnxruntime-gpu, but the installed ONNX Runtime has no CUDA "
            f"provider. Run {_REINSTALL}."
        )
    return onnxruntime


def cuda_session(model: str | bytes, options: "SessionOptions", engine: EngineOptions) -> "InferenceSession":
    """A session for a model's path or bytes."""
    device, precision = engine.device, engine.precision
    check_environment(precision)
    if precision == "float16":
        raise UnsupportedError("The onnxruntime-cuda engine has no float16. Choose tf32, or the cuda engine.")
    runtime = import_runtime()
    check_machine(device, int(runtime.cuda_version.partition(".")[0] or 0))
    with contextlib.redirect_stdout(io.StringIO()) as complaints:
        runtime.preload_dlls()  # Finds the libraries that pip installed, and prints those that it misses.
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings = {"device_id": str(device or 0), "use_tf32": str(int(precision == "tf32"))}
    try:
        # With its fallback, it would turn to the CPU after any failure, now or in a later run.
        session = runtime.InferenceSession(
            model, options, providers=[(PROVIDER, settings)], enable_fallback=0
        )
    except Exception as error:  # Its error classes have no common base.
        failure = _not_started(f"{error}\n{complaints.getvalue()}")
        raise fault_of_machine(error, runtime.__version__, device or 0) or failure from error
    if PROVIDER not in session.get_providers():  # A library that does not load is only logged.
        raise _not_started(complaints.getvalue() or "its log gives the cause.")
    _warn_of_ops_on_the_cpu(session)
    return session


def _not_started(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"ONNX Runtime could not start this model on the GPU: {cause.strip()}\n"
        f"Its CUDA provider needs free GPU memory, and the CUDA libraries and cuDNN that `{INSTALL}` brings."
    )


def _warn_of_ops_on_the_cpu(session: "InferenceSession") -> None:
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != PROVIDER]
    if ops := {node.op_type for part in parts for node in part.get_nodes()} - _AT_HOME_ON_THE_CPU:
        fact = f"ONNX Runtime runs this model's {', '.join(sorted(ops))} on the CPU."
        warnings.warn(f"{fact} The cuda engine runs every numeric op on the GPU.", KerasImportWarning, 2)
