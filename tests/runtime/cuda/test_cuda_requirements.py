"""Both CUDA engines say what is missing, and never turn to the CPU in silence."""

import errno
import sys
from types import SimpleNamespace

import onnxruntime
import pytest
from cases import Case
from runtime.cuda.standin.libraries import set_driver
from runtime.cuda.standin.machine import CudaError

from kerasimport import KerasImportWarning
from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.runtime.cuda import requirements
from kerasimport.runtime.ort.cuda import PROVIDER

DIGITS = Case("k215_digits")
BOTH = pytest.mark.parametrize("engine", ["cuda", "onnxruntime-cuda"])


def predict(engine, **options):
    return DIGITS.load().predict(DIGITS.inputs, engine=engine, **options)


@pytest.fixture(autouse=True)
def runtime(monkeypatch, counts):
    """ONNX Runtime that lists the CUDA provider. Its sessions are real, and run on the CPU."""
    seen = SimpleNamespace(providers=[PROVIDER], installed={"onnxruntime-gpu"}, on_gpu=None)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **settings):
            seen.asked, seen.session = providers, self
            super().__init__(model, options, ["CPUExecutionProvider"], **settings)

        def get_providers(self):
            return seen.providers

        def get_provider_graph_assignment_info(self):
            return [] if seen.on_gpu else super().get_provider_graph_assignment_info()

    listed = [PROVIDER, "CPUExecutionProvider"]
    for name, value in {
        "InferenceSession": Session,
        "cuda_version": "13.0",
        "get_available_providers": lambda: listed,
        "preload_dlls": lambda: print("Failed to load libcudnn.so.9"),
    }.items():
        monkeypatch.setattr(onnxruntime, name, value)
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [name] * (name in seen.installed))
    seen.listed = listed
    return seen


@pytest.mark.parametrize(
    ("engine", "module", "words"),
    [("cuda", "cupy", "CuPy"), ("onnxruntime-cuda", "onnxruntime", "onnxruntime-gpu")],
)
def test_no_package(monkeypatch, engine, module, words):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnsupportedError, match=rf"needs {words} .*kerasimport\[gpu\]"):
        predict(engine)


@BOTH
def test_no_driver(monkeypatch, tmp_path, engine):
    monkeypatch.setattr(requirements, "DRIVER", str(tmp_path / "libcuda.so.1"))
    with pytest.raises(UnsupportedError, match="No NVIDIA driver"):
        predict(engine)


@BOTH
@pytest.mark.parametrize(
    ("driver", "words"),
    [
        ({"init_status": 100}, "sees no GPU"),
        ({"init_status": 803}, r"does not start \(CUDA error 803\)"),
        ({"driver_version": 12040}, "supports CUDA 12, but .* built for CUDA 13"),
        ({"device_count": 1}, "no GPU 1: this machine shows 1"),
    ],
)
def test_no_usable_gpu(engine, driver, words):
    set_driver(**driver)
    with pytest.raises(UnsupportedError, match=words):
        predict(engine, device=1)


def test_no_cublas(monkeypatch):
    def not_found(name):
        raise RuntimeError('Failure finding "libcublas.so"')

    monkeypatch.setattr(sys.modules["cuda.pathfinder"], "load_nvidia_dynamic_lib", not_found)
    set_driver(device_count=3)
    with pytest.raises(UnsupportedError, match=r"(?s)libcublas.*kerasimport\[gpu\]"):
        predict("cuda", device=2)


@BOTH
@pytest.mark.parametrize("options", [{"precision": "int4"}, {"device": -1}, {"device": "0"}])
def test_wrong_settings(engine, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        predict(engine, **options)


@BOTH
@pytest.mark.parametrize("name", ["NVIDIA_TF32_OVERRIDE", "CUPY_TF32"])
def test_the_environment_cannot_turn_tf32_on(monkeypatch, engine, name):
    monkeypatch.setenv(name, "1")
    with pytest.raises(UsageError, match=name):
        predict(engine)


def test_both_onnxruntime_packages(runtime):
    runtime.installed.add("onnxruntime")
    with pytest.raises(UnsupportedError, match=r"Both .* `pip uninstall -y onnxruntime onnxruntime-gpu`"):
        predict("onnxruntime-cuda")


def test_only_the_cpu_build_of_onnxruntime(runtime):
    runtime.listed.remove(PROVIDER)
    with pytest.raises(UnsupportedError, match="has no CUDA provider"):
        predict("onnxruntime-cuda")


def test_a_session_that_came_up_on_the_cpu(runtime):
    runtime.providers = ["CPUExecutionProvider"]
    with pytest.raises(UnsupportedError, match=r"could not start .* libcudnn"):
        predict("onnxruntime-cuda")


def test_ops_that_onnxruntime_leaves_on_the_cpu():
    with pytest.warns(KerasImportWarning, match="Softmax.* on the CPU"):
        DIGITS.check(predict("onnxruntime-cuda"))


@pytest.mark.parametrize(("precision", "tf32"), [(None, "0"), ("tf32", "1")])
def test_the_providers_settings(runtime, precision, tf32):
    runtime.on_gpu = True
    DIGITS.check(predict("onnxruntime-cuda", device=1, precision=precision))
    assert runtime.asked == [(PROVIDER, {"device_id": "1", "use_tf32": tf32})]
    assert not runtime.session._enable_fallback


def test_onnxruntime_has_no_float16():
    with pytest.raises(UnsupportedError, match="no float16"):
        predict("onnxruntime-cuda", precision="float16")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


NO_CUDNN = "NOT_IMPLEMENTED : cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed"


@pytest.mark.parametrize("step", ["__init__", "run"])
@pytest.mark.parametrize(
    ("said", "words"),
    [
        (NO_CUDNN, r"needs cuDNN .*kerasimport\[gpu\]"),
        ("Failed to allocate memory for requested buffer of size 4096", "GPU 0 ran out of memory"),
        ("CUDA failure 2: out of memory ; GPU=0", "GPU 0 ran out of memory"),
        ("CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED", "GPU 0 ran out of memory"),
        ("CUDA failure 999: unknown error", "GPU 0 failed"),
        ("std::bad_alloc", "This machine has too little memory"),
    ],
)
def test_onnxruntime_names_what_the_machine_lacks(monkeypatch, runtime, step, said, words):
    runtime.on_gpu = True
    monkeypatch.setattr(onnxruntime.InferenceSession, step, failing(Exception(said)))
    with pytest.raises(UnsupportedError, match=words):
        predict("onnxruntime-cuda")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (CudaError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"), "GPU 2 ran out of memory"),
        (OSError(errno.EROFS, "Read-only file system"), "home folder.*CUPY_CACHE_DIR"),
    ],
)
def test_why_the_kernels_do_not_load(monkeypatch, standin_module, error, words):
    monkeypatch.setattr(standin_module.RawModule, "compile", failing(error))
    set_driver(device_count=3)
    with pytest.raises(UnsupportedError, match=words):
        predict("cuda", device=2)


def test_a_cache_that_fills_up_later(monkeypatch, standin_module):
    predict("cuda")
    monkeypatch.setattr(standin_module.ndarray, "get", failing(OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(UnsupportedError, match=r"No space left.*CUPY_CACHE_DIR"):
        predict("cuda")


def test_a_home_folder_that_stops_cupy_from_being_imported(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("import os; os.makedirs(__file__ + '/.cupy/kernel_cache')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    with pytest.raises(UnsupportedError, match=r"home folder.*\.cupy.*CUPY_CACHE_DIR"):
        predict("cuda")
