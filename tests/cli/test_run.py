import csv
import io
import os
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from cases import Case

from kerasimport.data import jobs, rows
from kerasimport.data.arrays import read_npy
from kerasimport.data.inputs import open_inputs
from kerasimport.data.outputs import Results
from kerasimport.errors import DataError
from kerasimport.support.staging import Destination

TABLE, PAIR = Case("k215_daily_table"), Case("k215_daily_pair")
SAME = {"activation": "linear"}
HOSTILE = ["=cmd|' /C calc'!A0", "../../up", "/root", "a/b", "a_b", "a", ".", "nul\0\x1b[2J", "x.npy", "日本"]


def save_as(path, x):
    if path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file.create_dataset("deep/x", data=x, chunks=(3, 2), compression="gzip")
    elif path.endswith("sv"):
        np.savetxt(path, x, delimiter="," if path.endswith(".csv") else "\t", fmt="%.9g")
    else:
        (np.save if path.endswith(".npy") else np.savez)(path, x)
    return path


def read_back(path):
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return [dataset[()] for dataset in file.values()]
    if path.endswith("sv"):
        return [np.loadtxt(path, delimiter="," if path.endswith(".csv") else "\t", skiprows=1)]
    loaded = np.load(path)
    return [loaded] if path.endswith(".npy") else list(loaded.values())


@pytest.mark.parametrize("source", ["x.npy", "x.npz", "x.h5", "x.csv", "x.tsv"])
@pytest.mark.parametrize("target", ["y.npy", "y.npz", "y.h5", "y.csv", "y.tsv"])
def test_every_format_to_every_format(cli, source, target, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ELEMENTS", 10)  # So that batches straddle blocks.
    result = cli("run", TABLE.path, save_as(source, TABLE.inputs[0]), "--batch-size", 4, "-o", target)
    TABLE.check(read_back(target))
    assert (result.stdout, result.stderr.splitlines()[-1]) == ("", f"Wrote {target}: score for 11 rows.")
    assert sorted(os.listdir()) == [source, target]


def test_fortran_order_and_other_byte_order(cli):
    np.save("x.npy", np.asfortranarray(TABLE.inputs[0].astype(">f8")))
    cli("run", TABLE.path, "x.npy", "--engine", "onnxruntime", "-o", "y.npy")
    TABLE.check(np.load("y.npy"))


def test_fortran_order_in_several_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ELEMENTS", 10)
    x = np.arange(300 * 6).reshape(300, 2, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    np.testing.assert_array_equal(read_npy(tmp_path / "x.npy").whole(), x)


def test_how_a_table_was_read_is_reported(cli):
    Path("x.csv").write_text("Sizes of May\n\nc;a;b\n1;2;3\n;;\n")
    assert cli("run", TABLE.path, "x.csv").stderr == (
        "Reading x.csv: cells divided by ';', a header on line 3, left out 1 title line, 1 blank line, "
        "1 empty row. Its columns go in the order 'c', 'a', 'b'.\n"
    )


def test_stdout_holds_only_the_table(cli):
    result = cli("run", TABLE.path, TABLE.folder / "expected.npz")
    header, _, body = result.stdout.partition("\n")
    assert (header, result.stderr) == ("score_0,score_1", "")
    TABLE.check(np.loadtxt(io.StringIO(body), delimiter=","))


@pytest.mark.parametrize(
    "arguments",
    [
        ["age.npy", "group.npy"],
        ["group=group.npy", "age.npy"],
        ["named.npz"],
        [PAIR.folder / "expected.npz"],
        ["group=named.npz:group", "age=named.npz:age"],
        ["both.csv"],
    ],
)
def test_several_inputs_and_outputs(cli, arguments):
    age, group = PAIR.inputs
    np.save("age.npy", age[:, 0])
    np.save("group.npy", group)
    np.savez("named.npz", group=group, age=age, labels=age)
    lines = [f"n{g},{g},{a}\n" for a, g in zip(age.flat, group.flat, strict=True)]
    Path("both.csv").write_text("name,group,age\n" + "".join(lines))
    cli("run", PAIR.path, *arguments, "--batch-size", 2, "-o", "y.npz")
    assert list(np.load("y.npz")) == ["each", "peak"]
    PAIR.check(read_back("y.npz"))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["x.npy", "x.npy"], 2, "takes 1 input"),
        (["nope=x.npy"], 2, "no input 'nope'"),
        (["gone.npy"], 3, "no such file"),
        (["two.npz"], 3, "features=two.npz:a"),
        (["two.npz:c"], 3, "no array 'c'. Its arrays are 'a', 'b'"),
        (["row.npy"], 3, "row.npy: Input 'features' expects shape (batch, 3), but got (3)"),
        (["none.npy"], 3, "holds no rows"),
        (["pickle.npy"], 3, "Python objects"),
        (["cut.npy"], 3, "Cannot read cut.npy"),
        (["junk.npz"], 3, "Cannot read junk.npz"),
        (["junk.h5"], 3, "Cannot read junk.h5"),
        (["junk.ods"], 2, "no suffix that tells"),
        (["x.npy", "--layer", "nope"], 2, "no layer 'nope'"),
        (["x.npy", "--layer", "hidden", "--layer", "score", "-o", "y.npy"], 2, "holds one array"),
        (["x.npy", "-o", "y.ods"], 2, "must end in"),
        (["x.npy", "-o", "no/y.npy"], 3, "Cannot write"),
        (["x.npy", "--scale", "unit"], 2, "apply to images"),
        (["x.npy", "--maxlen", 3], 2, "--maxlen has no effect without --tokenizer"),
    ],
)
def test_refusals(cli, arguments, status, words):
    x = TABLE.inputs[0]
    for name, array in {"x": x, "row": x[0], "none": x[:0], "pickle": x.astype(object)}.items():
        np.save(name, array)
    np.savez("two.npz", a=x, b=x)
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    for suffix in ("npz", "h5", "ods"):
        Path(f"junk.{suffix}").write_bytes(b"junk")
    result = cli("run", TABLE.path, *arguments, status=status)
    assert words in result.stderr
    assert result.stdout == ""


def test_a_name_that_may_be_a_position_is_refused(tmp_path):
    np.savez(tmp_path / "x.npz", input_0=TABLE.inputs[0], input_1=TABLE.inputs[0])
    with pytest.raises(DataError, match="not clear which"):
        open_inputs([tmp_path / "x.npz"], {"input_1": TABLE.load().inputs["features"]})


def test_inputs_and_the_model_are_never_overwritten(cli):
    Path("model.h5").write_bytes(TABLE.path.read_bytes())
    os.symlink(save_as("x.npy", TABLE.inputs[0]), "link.npy")
    for target in ("x.npy", "link.npy", "model.h5"):
        before = Path(target).read_bytes()
        assert "also an input" in cli("run", "model.h5", "x.npy", "-o", target, status=2).stderr
        assert Path(target).read_bytes() == before


@pytest.mark.parametrize("target", ["y.npy", "y.npz", "y.h5", "y.csv"])
def test_a_late_failure_leaves_the_old_output(cli, target, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ELEMENTS", 10)
    Path("x.csv").write_text("1,2,3\n" * 100 + "1,2,oops\n")
    Path(target).write_text("old")
    assert (
        "line 101"
        in cli("run", TABLE.path, "x.csv", "--batch-size", 8, "-o", target, "--force", status=3).stderr
    )
    assert Path(target).read_text() == "old"
    assert sorted(os.listdir()) == ["x.csv", target]


def test_a_fault_in_a_later_batch_names_its_rows(cli):
    Path("x.csv").write_text("age,group\n" + "0.5,1\n" * 5 + "0.5,99\n")
    result = cli("run", PAIR.path, "x.csv", "--batch-size", 4, "-o", "y.npz", status=3)
    assert "In rows 5 to 6" in result.stderr


def test_rows_that_interact_are_not_split(cli):
    case = Case("k215_daily_batch_statistics")
    result = cli("run", case.path, save_as("x.h5", case.inputs[0]), "--batch-size", 4, "-o", "y.npy")
    assert "all 40 run as one batch" in result.stderr
    case.check(np.load("y.npy"))


def test_layers_also_where_their_rows_lie_elsewhere(cli):
    layers = [word for name in ("each/inner", "encoder", "encoder/dense") for word in ("--layer", name)]
    cli("run", PAIR.path, PAIR.folder / "expected.npz", *layers, "--batch-size", 2, "-o", "y.h5")
    with h5py.File("y.h5") as file, h5py.File(PAIR.path) as model:
        assert list(file) == ["each_inner", "encoder", "encoder_dense"]
        np.testing.assert_allclose(file["each_inner"], PAIR.outputs[0].reshape(18, 2), atol=1e-6)
        dense = model["model_weights/encoder/dense"]
        np.testing.assert_allclose(
            file["encoder"], PAIR.inputs[0] @ dense["kernel:0"] + dense["bias:0"], atol=1e-6
        )


@pytest.mark.parametrize("index", [None, 1])
def test_saliency_against_the_chain_rule(cli, index):
    with h5py.File(TABLE.path) as file:
        paths = ("hidden/hidden/kernel", "hidden/hidden/bias", "score/score/kernel")
        first, bias, second = (file[f"model_weights/{path}:0"][()] for path in paths)
    units = TABLE.outputs[0].argmax(1) if index is None else [index]
    expected = (second.T[units] * (1 - np.tanh(TABLE.inputs[0] @ first + bias) ** 2)) @ first.T
    options = ["--saliency", "--batch-size", 4] + ["--saliency-index", index] * (index is not None)
    cli("run", TABLE.path, TABLE.folder / "expected.npz", *options, "-o", "g.npy")
    np.testing.assert_allclose(np.load("g.npy"), expected, atol=1e-6)


def test_saliency_leaves_integer_inputs_out(cli):
    cli(
        "run",
        PAIR.path,
        PAIR.folder / "expected.npz",
        "--saliency",
        "--saliency-output",
        "peak",
        "-o",
        "g.npz",
    )
    assert {name: g.shape for name, g in np.load("g.npz").items()} == {"age": (9, 1)}


def test_saliency_of_several_outputs_names_the_option(cli):
    refusal = cli("run", PAIR.path, PAIR.folder / "expected.npz", "--saliency", status=2)
    assert "--saliency-output" in refusal.stderr


def test_hostile_names_stay_text_and_lose_nothing(cli, architecture):
    model = architecture(
        [1], *[("Rescaling", name, ["x"], {"scale": n, "offset": 0}) for n, name in enumerate(HOSTILE)]
    )
    np.save("x.npy", [[1.0]])
    for target in ("y.npz", "y.h5"):
        assert "\x1b" not in cli("run", model, "x.npy", "-o", target).stderr
        assert [y.item() for y in read_back(target)] == list(range(len(HOSTILE)))
    members = zipfile.ZipFile("y.npz").namelist()
    assert not any(member.startswith("/") or ".." in member.split("/") for member in members)
    with h5py.File("y.h5") as file:
        assert (file["a_b"][0, 0], file["a_b_1"][0, 0]) == (4, 3)
    header, _ = csv.reader(io.StringIO(cli("run", model, "x.npy").stdout))
    assert header == [f"'{HOSTILE[0]}", *HOSTILE[1:7], "nul__[2J", "x.npy", "日本"]


@pytest.mark.parametrize("target", ["y.npy", "y.npz", "y.h5", "y.csv"])
def test_texts_are_written_whole(tmp_path, target):
    texts = ["a", "=1+1", 'long, "quoted"\rand\nbroken: é']
    batches = [[np.array([text], object)] for text in texts]
    jobs.save(Results(["label"], batches, 3), Destination(tmp_path / target))
    if target == "y.csv":
        with open(tmp_path / target, newline="", encoding="utf-8") as file:
            assert list(csv.reader(file)) == [["label"], ["a"], ["'=1+1"], [texts[2]]]
    else:
        (got,) = read_back(str(tmp_path / target))
        assert [text.decode() if target == "y.h5" else text for text in got] == texts


def test_lines_for_a_string_model(cli, architecture):
    settings = {
        "vocabulary": ["cat", "a dog"],
        "num_oov_indices": 1,
        "oov_token": "[UNK]",
        "output_mode": "int",
    }
    model = architecture([1], ("StringLookup", "lookup", ["x"], settings), dtype="string")
    Path("x.txt").write_bytes(b"\xef\xbb\xbfcat\r\n\r\na dog\r\n")
    assert cli("run", model, "x.txt").stdout.split() == ["lookup", "1", "0", "2"]


@pytest.mark.parametrize("source", ["x.npy", "x.h5", "x.csv"])
def test_memory_does_not_grow_with_the_rows(cli, architecture, source, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ELEMENTS", 4096)
    model = architecture([40], ("Activation", "same", ["x"], SAME))
    peaks = []
    for count in (300, 300, 3000):  # The first run pays for the imports.
        save_as(source, np.ones((count, 40)))
        tracemalloc.start()
        cli("run", model, source, "--batch-size", 100, "-o", "y.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3000 * 40 * 4 / 4  # A quarter of what holding the results would take.


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal(tmp_path):
    screen, terminal = os.openpty()
    command = ["-m", "kerasimport", "run", TABLE.path, TABLE.folder / "expected.npz"]
    done = subprocess.run(
        [sys.executable, *command],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    shown = os.read(screen, 2**16)
    os.close(terminal)
    os.close(screen)
    assert b"11/11" in shown
    assert done.stdout.count(b"\n") == 12
    assert b"\x1b" not in done.stdout


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_a_stateful_model_carries_its_state_from_batch_to_batch(cli, engine):
    case = Case("k215_stream_stateful")
    steps, expected = (
        np.array(case.facts[key]).swapaxes(0, 1).reshape(46, 1, 2) for key in ("sequence", "steps")
    )
    cli("run", case.path, save_as("x.npy", steps), "--engine", engine, "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)
    assert (
        "2 at a time, but there are 3" in cli("run", case.path, save_as("x.npy", steps[:3]), status=3).stderr
    )


def test_the_other_commands_on_several_batches_of_a_stateful_model(cli):
    model, rows = Case("k215_stream_stateful").path, save_as("x.npy", np.ones((6, 1, 2), np.float32))
    assert "6 rows" in cli("convert", model, "--check", rows, "-o", "m.onnx").output
    for command, *more in (["record", "-o", "r.h5"], ["run", "--saliency"]):
        assert "Give 2 rows, not 6" in cli(command, model, rows, *more, status=3).stderr
