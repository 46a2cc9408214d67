"""No command harms a file that is there, and each failure has its true cause."""

import ntpath
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from cases import Case

import kerasimport
from kerasimport.errors import UsageError

TABLE, DIGITS = Case("k215_daily_table"), Case("k215_digits")
STORED = TABLE.folder / "expected.npz"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def program(*arguments, before="pass", **options):
    """The command line in a process of its own, after the statement `before`."""
    code = f"import os, resource, signal\nfrom kerasimport.__main__ import run\n{before}\nrun()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


def ending(process):
    """Its status, and the last line of its messages."""
    _, errors = process.communicate(timeout=120)
    assert b"Traceback" not in errors
    return process.returncode, errors.decode().strip().rpartition("\n")[2]


@pytest.mark.parametrize(
    ("command", "name"),
    [(["convert"], "b.onnx"), (["convert"], "b"), (["run", STORED], "b.h5"), (["record"], "b.h5")],
)
def test_a_model_is_replaced_only_by_force(cli, command, name):
    shutil.copy(DIGITS.path, name)
    words = [command[0], TABLE.path, *command[1:], "-o", name]
    assert "--force" in cli(*words, status=2).stderr
    assert Path(name).read_bytes() == DIGITS.path.read_bytes()
    cli(*words, "--force")
    cli(*words)  # Now it is of the command's kind.


def test_keras_outputs_are_not_replaced_by_ours(cli):
    shutil.copy(DIGITS.folder / "expected.npz", "keras.npz")
    cli("record", TABLE.path, "-o", "keras.h5")
    with h5py.File("keras.h5", "r+") as file:
        file.attrs["recorded_by"] = "Keras 2.15.0"
    for name in ("keras.npz", "keras.h5"):
        assert "--force" in cli("record", TABLE.path, "-o", name, status=2).stderr
        assert "--force" in cli("run", TABLE.path, STORED, "-o", name, status=2).stderr


def test_results_replace_results_but_no_other_arrays(cli):
    np.savez("a.npz", features=np.ones((2, 3)), score=np.ones((2, 1)))
    with h5py.File("a.h5", "w") as file:
        file["x_train"] = np.ones((2, 3))
    for name in ("a.npz", "a.h5"):
        assert "--force" in cli("run", TABLE.path, STORED, "-o", name, status=2).stderr
        cli("run", TABLE.path, STORED, "-o", name, "--force")
        cli("run", TABLE.path, STORED, "-o", name, "--layer", "hidden")
    np.savez("b.npz", score=np.ones((2, 1)))
    cli("run", TABLE.path, STORED, "-o", "b.npz")


def test_the_guard_for_inputs_outlasts_a_change_of_folder(cli):
    source = Path(shutil.copy(TABLE.path, "model")).absolute()
    model = kerasimport.load("model")
    os.chdir(Path.cwd().parent)
    with pytest.raises(UsageError, match="also an input"):
        model.to_onnx(source, force=True)


@pytest.mark.parametrize(
    ("command", "name"),
    [("convert", "x.tflite"), ("convert", "x.H5"), ("convert", "x.tfjs"), ("record", "x.csv")],
)
def test_the_suffix_of_another_format_is_refused(cli, command, name):
    assert name in cli(command, TABLE.path, "-o", name, "--force", status=2).stderr
    assert os.listdir() == []


def test_a_slash_means_a_folder(cli):
    for command in (["convert"], ["run", STORED], ["record"]):
        cli(command[0], TABLE.path, *command[1:], "-o", "new/")
    assert sorted(os.listdir("new")) == ["model.onnx", "model_inputs_and_outputs.h5", "model_results.csv"]


def test_a_default_name_spares_another_models_export(cli):
    cli("convert", shutil.copy(TABLE.path, "m.h5"))
    cli("convert", "m.h5")
    first = Path("m.onnx").read_bytes()
    assert "not an export of m.hdf5" in cli("convert", shutil.copy(DIGITS.path, "m.hdf5"), status=2).stderr
    assert Path("m.onnx").read_bytes() == first
    cli("convert", "m.hdf5", "-o", "m.onnx")


@posix
def test_a_link_is_written_through_and_the_mode_stays(cli):
    Path("real").touch(0o600)
    os.symlink("real", "link.npy")
    cli("run", TABLE.path, STORED, "-o", "link.npy")
    assert (os.readlink("link.npy"), stat.S_IMODE(os.stat("real").st_mode)) == ("real", 0o600)
    TABLE.check(np.load("real"))


@posix
def test_a_pipe_is_written_to(cli):
    os.mkfifo("pipe.onnx")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe.onnx").read_bytes()), daemon=True)
    reader.start()
    cli("convert", TABLE.path, "-o", "pipe.onnx")
    reader.join()
    assert Path("pipe.onnx").is_fifo()
    onnx.checker.check_model(received[0])


def test_on_windows_the_scratch_folder_inherits_its_rights():
    code = "import os, secrets, shutil, pathlib, tempfile, kerasimport.support.signals\nos.name = 'nt'\n"
    code += "from kerasimport.support.staging import _FOLDER_MODE\nprint(_FOLDER_MODE)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"%d" % 0o777


def test_a_smaller_export_removes_the_old_weights(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kerasimport.export.onnx.model.LARGEST_INLINE_WEIGHTS", 0)
        DIGITS.load().to_onnx("x.onnx")
    assert sorted(os.listdir()) == ["x.onnx", "x.onnx.data"]
    cli("convert", TABLE.path, "-o", "x.onnx")
    assert os.listdir() == ["x.onnx"]


@posix
@pytest.mark.parametrize(
    "words",
    [
        ["run", "x.npy", "-o", "y.h5"],
        ["record", "x.npy", "-o", "y.h5"],
        ["verify", DIGITS.folder / "expected.npz"],
    ],
    ids=lambda words: words[0],
)
def test_a_full_disk(cli, words):
    np.save("x.npy", np.ones((3000, 8, 8, 1), "float32"))
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    status, message = ending(program(words[0], DIGITS.path, *words[1:], before=limit))
    assert (status, "File too large" in message) == (3, True)
    assert os.listdir() == ["x.npy"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [["inspect", TABLE.path], ["run", TABLE.path, STORED], ["--help"]])
def test_a_full_stdout(words):
    with open("/dev/full", "w") as full:
        status, message = ending(program(*words, stdout=full))
    assert (status, "No space left" in message) == (3, True)


@pytest.mark.parametrize("error", [MemoryError(), OSError("Can't read data (memory allocation failed)")])
def test_too_little_memory_is_no_damage(cli, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr("h5py.h5d.open", fail)
    assert "too little memory" in cli("convert", TABLE.path, "-o", "x.onnx", status=4).stderr


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_writing_and_leaves_nothing(cli, name):
    np.save("x.npy", np.ones((300_000, 3), "float32"))
    number = getattr(signal, name)
    before = f"signal.signal({number}, signal.SIG_DFL)"  # A test runner may have it ignored.
    process = program("run", TABLE.path, "x.npy", "--batch-size", 1, "-o", "y.h5", before=before)
    while not list(Path().glob(".kerasimport-*/y.h5")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert ending(process) == (128 + number, "Interrupted.")
    assert os.listdir() == ["x.npy"]


@posix
@pytest.mark.parametrize("lag", [0, 0.1], ids=["idle", "busy"])
def test_an_interrupt_within_a_finaliser_is_not_lost(monkeypatch, lag):
    from kerasimport.support.signals import Stopped, stopping

    lags = [lag]

    def slow_start(timer):
        threading.Thread.start(timer)
        time.sleep(lags.pop() if lags else 0)

    monkeypatch.setattr(threading.Timer, "start", slow_start)

    class Swallowing:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    start = time.monotonic()
    with pytest.raises(Stopped), stopping():
        Swallowing()
        while time.monotonic() < start + 60:
            time.sleep(0.01)
    assert time.monotonic() < start + 60


def test_a_name_that_stdout_cannot_encode(cli, architecture):
    model = architecture([1], ("Activation", "日本", ["x"], {"activation": "linear"}))
    np.save("x.npy", [[1.0]])
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u65e5\u672c" in program("inspect", model, env=western).communicate()[0]
    assert program("run", model, "x.npy", env=western).communicate()[0].decode().split() == ["日本", "1.0"]


def test_models_on_two_drives(monkeypatch):
    from kerasimport.support import naming

    monkeypatch.setattr(naming, "os", type("os", (), {"path": ntpath}))
    assert naming.path_below([r"C:\a", r"D:\a"], r"D:\a\m.onnx") == r"D\a\m.onnx"


def test_a_pointer_in_place_of_stored_outputs(cli):
    Path("expected.npz").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n")
    for words in (["verify"], ["convert", "-o", "x.onnx", "--check"], ["verify", "--onnx"], ["run"]):
        assert "Git LFS pointer" in cli(words[0], TABLE.path, *words[1:], "expected.npz", status=3).stderr
