"""No test accepts an InternalError. `--sample N` runs one test in N, always the same ones."""

import os
import zlib

import pytest

from kerasimport.errors import InternalError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests import ONNX Runtime themselves.


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run one test in N")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % config.getoption("sample") == 0]


@pytest.fixture(autouse=True)
def bugs(monkeypatch):
    """Each InternalError that is made, even one that is caught. A test that plants a bug takes it out."""
    made = []
    monkeypatch.setattr(InternalError, "__init__", lambda error, *_: made.append(error))
    yield made
    if made:
        raise made[0]
