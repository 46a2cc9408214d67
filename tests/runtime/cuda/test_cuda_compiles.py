"""NVIDIA's compilers accept every kernel."""

import ctypes
import ctypes.util
import importlib.metadata
import re
import shutil
import subprocess

import pytest
from runtime.cuda.standin.kernels import KERNEL

from kerasimport.runtime.cuda.gpu import kernel_source

LIBRARY = re.compile(r"libnvrtc(-builtins)?\.so")


def assert_holds_every_kernel(binary):
    names = [name for name, _ in KERNEL.findall(kernel_source())]
    assert len(names) == kernel_source().count("__global__")
    assert all(f".text.{name}\0".encode() in binary for name in names)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc(tmp_path):
    (tmp_path / "all.cu").write_text(kernel_source())
    flags = ["-std=c++17", "-arch=sm_90", "-cubin", "-Werror=all-warnings", "-Xptxas=-warn-spills,-Werror"]
    subprocess.run(["nvcc", *flags, "all.cu"], cwd=tmp_path, check=True)
    assert_holds_every_kernel((tmp_path / "all.cubin").read_bytes())


def test_nvrtc():
    """The compiler that CuPy uses, with CuPy's options, for the oldest GPUs that CUDA 13 supports."""
    wheels = importlib.metadata.distributions(name="nvidia-cuda-nvrtc")
    paths = [file.locate() for wheel in wheels for file in wheel.files if LIBRARY.match(file.name)]
    if not (paths or ctypes.util.find_library("nvrtc")):
        pytest.skip("NVRTC is not installed")
    *_, nvrtc = map(ctypes.CDLL, sorted(paths) or [ctypes.util.find_library("nvrtc")])  # Its builtins first.
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    def fetch(what):
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        nvrtc[f"nvrtcGet{what}"](program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    flags = [b"--std=c++17", b"-ftz=true", b"--device-as-default-execution-space", b"-arch=sm_75"]
    options = (ctypes.c_char_p * len(flags))(*flags)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), kernel_source().encode(), b"all.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == 0, fetch("ProgramLog").decode()
    assert_holds_every_kernel(fetch("CUBIN"))
