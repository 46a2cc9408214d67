"""`record`, `convert --check` and `verify --onnx` read what `run` reads."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kerasimport

RNG = np.random.default_rng(0)


def photos(*sizes):
    Path("photos").mkdir()
    for number, size in enumerate(sizes):
        Image.fromarray(RNG.integers(256, size=(*size, 3), dtype="uint8")).save(f"photos/{number}.png")


@pytest.fixture(params=["images", "table", "texts", "member"])
def data(request, command, copy_case):
    """The INPUT with its options, and its number of rows."""
    copy_case("k215_daily_tokens" if request.param == "texts" else "k215_digits")
    match request.param:
        case "images":
            photos((20, 30), (9, 9), (8, 8))
            return "photos --resize bilinear --scale unit", 3
        case "table":
            np.savetxt("rows.csv", RNG.random((5, 66)), delimiter=";")
            return "rows.csv --columns 3-", 5
        case "texts":
            Path("few.txt").write_text("\n".join(Path("texts.txt").read_text().splitlines()[:3]) + "\n")
            return "few.txt --tokenizer tokenizer.json --maxlen 8", 3
    return "expected.npz:input_0", 32


def test_each_command_takes_what_run_takes(command, data):
    arguments, rows = data
    command(f"run model.h5 {arguments} -o run.npy")
    command(f"record model.h5 {arguments} -o stored.npz")
    with np.load("stored.npz") as stored:
        np.testing.assert_allclose(stored["output_0"], np.load("run.npy"), atol=1e-6)
    source = f"{arguments.split()[0]} ({rows} rows)"
    report = command(f"convert model.h5 --check {arguments}").stdout
    assert source in report and "not the import" in report
    assert (
        json.loads(command(f"verify model.h5 {arguments} --onnx model.onnx --json").stdout)["data"] == source
    )


def test_float16_names_its_data_and_counts_the_labels_of_all_batches(command, sequential):
    """In one row of the second batch, float16 cannot tell the two scores apart."""
    sequential([2], ("Softmax", {"axis": -1}))
    x = np.tile([[0.0, 1.0], [2.0, 0.0]], (750, 1))
    x[1300] = 100, 100.01
    np.save("x.npy", x)
    result = command("convert model.h5 --dtype float16 --check x.npy")
    assert "1,499 of 1,500 labels agree (99.9%)" in result.stdout
    assert "by at most 2.5e-03" in result.stdout and "on x.npy (1,500 rows)." in result.stdout
    assert "1 of its labels" in result.stderr
    assert "[1300, " in command("verify model.h5 x.npy --onnx model.onnx --atol 1e-3", status=1).stdout


def test_images_of_several_sizes_are_checked_one_by_one(command, sequential):
    sequential([None, None, 3], ("GlobalAveragePooling2D", {}))
    photos((4, 5), (6, 3))
    assert "photos (2 rows)" in command("convert model.h5 --check photos").stdout
    fixed = "convert model.h5 --check photos --input-shape x=1,9,9,3"
    assert "fixes other sizes" in command(fixed, status=3).stderr


def test_each_input_may_have_its_own_file(command, copy_case):
    copy_case("k215_daily_pair")
    first, second = kerasimport.load("model.h5").inputs
    command(f"convert model.h5 --check {second}=expected.npz:input_1 --check {first}=expected.npz:input_0")


def test_the_library_takes_inputs(command, digits):
    model = kerasimport.load("model.h5")
    model.to_onnx("model.onnx")
    report = kerasimport.verify(model, onnx="model.onnx", inputs=RNG.random((7, 8, 8, 1)))
    assert report.passed and report.labels[0].total == 7


def test_the_data_is_not_overwritten(command, digits):
    np.save("x.npy", RNG.random((2, 8, 8, 1)))
    assert "also an input" in command("convert model.h5 --check x.npy -o x.npy", status=2).stderr


@pytest.mark.parametrize(
    "line",
    [
        "convert model.h5 --scale unit",
        "convert model.h5 --check expected.npz --scale unit",
        "verify model.h5 expected.npz --columns 1",
        "record model.h5 -o stored.h5 --resize nearest",
    ],
)
def test_an_option_that_would_be_ignored_is_refused(command, digits, line):
    assert "has no effect" in command(line, status=2).stderr
