"""A child that is forked while another thread runs a model can run it too."""

import os
import subprocess
import sys

import pytest
from cases import Case

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

# The thread is held up at the given place, as a slow import or a large model would hold it.
PROGRAM = """
import gc, os, signal, sys, threading, time
import numpy as np, numpy.testing
import kerasimport, kerasimport.support.forks

path, engine, place, patience = sys.argv[1:]
kerasimport.support.forks._PATIENCE = float(patience)
model, stored = kerasimport.load(path + "/model.h5"), np.load(path + "/expected.npz")
x, expected, arrived = np.tile(stored["input_0"], (8, 1, 1, 1)), stored["output_0"], threading.Event()

def hold(frame, event, _):
    if frame.f_code.co_qualname == place or frame.f_globals.get("__name__") == place:
        sys.settrace(None)
        arrived.set()
        time.sleep(0.3)

def predict():
    y = model.predict(x, engine=engine, threads=2)
    np.testing.assert_allclose(y[: len(expected)], expected, atol=1e-5)

thread = threading.Thread(target=lambda: (sys.settrace(hold), predict()))
thread.start()
assert arrived.wait(60)
if not (child := os.fork()):
    signal.alarm(30)
    predict()
    del model
    gc.collect()
    sys.exit()
predict()
thread.join()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.parametrize(
    ("engine", "place", "patience"),
    [
        ("numpy", "kerasimport.runtime.cpu.runner", 60),
        ("onnxruntime", "onnxruntime", 60),
        ("numpy", "Graph.uses", 0),
        ("onnxruntime", "OnnxRunner.__call__", 0),
    ],
)
def test_a_fork_during_the_first_prediction(monkeypatch, engine, place, patience):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    command = [sys.executable, "-c", PROGRAM, Case("k215_digits").folder, engine, place, str(patience)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
