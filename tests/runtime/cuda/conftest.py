"""A test that takes `cupy` runs on the stand-in, and again on a real GPU where there is one."""

import shutil
from functools import cache

import pytest
from runtime.cuda import standin

from kerasimport import KerasImportError
from kerasimport.runtime.cuda.gpu import open_gpu

# A model that silently ran launch by launch would hide a fault in recording.
STRICT = pytest.mark.filterwarnings("error:.*no CUDA graph could be recorded")


@pytest.fixture(scope="session")
def standin_module():
    if not shutil.which("g++"):
        pytest.skip("the stand-in for CuPy compiles the kernels with g++, which is not installed")
    return standin.make_cupy()


@pytest.fixture
def counts(monkeypatch, standin_module):
    """Puts the stand-in in CuPy's place, and gives its counts of copies, launches and replays."""
    standin.install(monkeypatch, standin_module)
    return standin.machine.COUNTS


@cache
def real_cupy():
    """The module, or why it cannot be used."""
    try:
        return open_gpu(None).cupy
    except KerasImportError as error:
        return str(error)


@pytest.fixture(params=[pytest.param("standin", marks=STRICT), pytest.param("real_gpu", marks=STRICT)])
def cupy(request):
    if request.param == "standin":
        request.getfixturevalue("counts")
        return request.getfixturevalue("standin_module")
    if isinstance(real_cupy(), str):
        pytest.skip(real_cupy())
    return real_cupy()
