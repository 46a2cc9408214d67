"""`run` with labels, best classes, kept columns and true classes. The scores are Keras's, or plain sums."""

import csv
import io
import json
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from cases import Case
from PIL import Image, ImageOps

DIGITS = Case("k215_digits")
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PETS = ["cat", "guinea pig", "dög"]
TABLE = "id,a,b,c,pet\n007,3,1,2,cat\n-5,0,1,2,Guinea_Pig\n=x,1,1,4,dög\n"


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


@pytest.fixture
def same(architecture):
    """A model whose three scores are its inputs."""
    Path("x.csv").write_text(TABLE, encoding="utf-8")
    Path("pets.txt").write_text("\n".join(PETS), encoding="utf-8")
    return architecture([3], ("Activation", "y", ["x"], {"activation": "linear"}))


@pytest.fixture(autouse=True)
def in_scratch_folder(cli):
    """Before the fixtures that write files."""


def test_the_best_classes_and_the_accuracy_are_those_of_keras(cli):
    truth, (scores,) = DIGITS.facts["labels"], DIGITS.outputs
    lines = [",".join(map(str, [n, *x.ravel()])) for n, x in zip(truth, DIGITS.inputs[0], strict=True)]
    Path("x.csv").write_text("\n".join(lines))
    Path("labels.txt").write_text("\n".join(WORDS))
    result = cli("run", DIGITS.path, "x.csv", "--truth", 1, "--labels", "labels.txt", "--top", 2)
    header, *rows = rows_of(result)
    assert header == ["class_1", "score_1", "class_2", "score_2"]
    assert [row[::2] for row in rows] == np.array(WORDS)[np.argsort(-scores)[:, :2]].tolist()
    np.testing.assert_allclose(np.float32([row[1::2] for row in rows]), -np.sort(-scores)[:, :2], atol=1e-5)
    pairs = Counter(zip(truth, scores.argmax(1), strict=True))
    assert f", {sum(pairs[n, n] for n in range(10))} of 32 rows" in result.stderr
    for true, word in enumerate(WORDS):
        assert re.search(
            rf"^{word} +{' +'.join(str(pairs[true, n]) for n in range(10))}$", result.stderr, re.M
        )


@pytest.mark.parametrize(
    "text",
    [
        "cat\r\n\r\n guinea pig \r\ndög\r\n\r\n",
        "0 cat\n1 guinea pig\n2 dög\n",
        "\ufeff2: dög\n0: cat\n1: guinea pig",
        'My pets\nClassId,Name\n0,cat\n1,"guinea pig"\n2,dög',
        json.dumps(PETS),
        json.dumps({"dög": 2, "cat": 0, "guinea pig": 1}),
        json.dumps({"2": "dög", "0": "cat", "1": ["n01", "guinea pig"]}),
        json.dumps({"modelName": "tm", "labels": PETS}),
        json.dumps(dict(zip(PETS, ["0", 1.0, 2], strict=True))),
    ],
)
def test_labels_name_the_columns(cli, same, text):
    Path("labels").write_bytes(text.encode())
    assert rows_of(cli("run", same, "x.csv", "--drop", "id,pet", "--labels", "labels"))[0] == PETS


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0 stars\n1 star\n2 stars", ["0 stars", "1 star", "2 stars"]),
        ("10 rupees\n20 rupees\n5 euros", ["10 rupees", "20 rupees", "5 euros"]),
        ("[noise]\n=sum\n0", ["[noise]", "'=sum", "0"]),
        ('{"1": 0, "10": 1, "2": 2}', ["1", "10", "2"]),
    ],
)
def test_labels_that_only_look_like_something_else(cli, same, text, names):
    Path("labels.txt").write_text(text)
    assert rows_of(cli("run", same, "x.csv", "--columns", "2-4", "--labels", "labels.txt"))[0] == names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Pets\ncat\ndog\nrat", "4 names"),
        ("\n", "no labels"),
        ('{"cat": 1, "dog": 2, "rat": 3}', "every number from 0"),
        ('{"0": 1, "1": 2, "2": 0}', "keys or the values"),
        ("['cat', 'dog', 'rat']", "no valid JSON"),
    ],
)
def test_labels_that_do_not_fit(cli, same, text, words):
    Path("labels.txt").write_text(text)
    assert words in cli("run", same, "x.csv", "--columns", "2-4", "--labels", "labels.txt", status=3).stderr


def test_labels_from_a_pipe(cli, same):
    reading, writing = os.pipe()
    os.write(writing, "\n".join(PETS).encode())
    os.close(writing)
    assert rows_of(cli("run", same, "x.csv", "--columns", "2-4", "--labels", f"/dev/fd/{reading}"))[0] == PETS
    os.close(reading)


def test_kept_columns_stay_as_they_were_typed(cli, same):
    options = ["--keep", "ID,pet", "--truth", "pet", "--labels", "pets.txt", "--top", 1, "--batch-size", 2]
    assert rows_of(cli("run", same, "x.csv", *options)) == [
        ["id", "pet", "class", "score"],
        ["007", "cat", "cat", "3.0"],
        ["-5", "Guinea_Pig", "dög", "2.0"],
        ["'=x", "dög", "dög", "4.0"],
    ]
    assert cli("run", same, "x.csv", *options, "-o", "y.npz").stdout.startswith(
        "Accuracy: 66.67%, 2 of 3 rows"
    )
    assert np.load("y.npz")["id"].tolist() == ["007", "-5", "=x"]
    assert "pets.txt" in cli("run", same, "x.csv", *options, "-o", "pets.txt", status=2).stderr


@pytest.mark.parametrize(
    ("truth", "labels", "words"),
    [
        ("cat", [], "with --labels"),
        ("3", [], "from 0 to 2"),
        ("rat", ["--labels", "pets.txt"], "'rat' is no class"),
    ],
)
def test_a_true_class_that_is_none(cli, same, truth, labels, words):
    Path("x.csv").write_text(f"a,b,c,t\n1,2,3,{truth}\n")
    result = cli("run", same, "x.csv", "--truth", "t", *labels, status=3)
    assert words in result.stderr
    assert not result.stdout


def test_a_true_class_may_have_its_accents_apart(cli, same):
    Path("x.csv").write_text("a,b,c,t\n1,2,3,cafe\u0301\n", encoding="utf-8")
    Path("labels.txt").write_text("tea\nmilk\ncaf\u00e9\n", encoding="utf-8")
    assert "1 of 1 row" in cli("run", same, "x.csv", "--truth", "t", "--labels", "labels.txt").stderr


def test_rows_without_scores_are_wrong_and_those_without_a_class_do_not_count(cli, same):
    Path("x.csv").write_text("a;b;c;t\nnan;2;3;2,0\n1;2;3;\n1;2;3;2\n")
    result = cli("run", same, "x.csv", "--truth", "t", "--top", 1)
    assert [row[0] for row in rows_of(result)] == ["class", "-1", "2", "2"]
    assert "1 of 2 rows.\nNot counted: 1 row" in result.stderr


def test_a_single_sigmoid_has_two_classes_and_a_quantity_none(cli, architecture):
    Path("x.csv").write_text("x,t\n-1,FALSE\n2,TRUE\n")
    Path("labels.txt").write_text("ham\nspam\n")
    model = architecture([1], ("Activation", "y", ["x"], {"activation": "sigmoid"}))
    result = cli("run", model, "x.csv", "--labels", "labels.txt", "--top", 5, "--truth", "t")
    _, *rows = rows_of(result)
    assert [row[::2] for row in rows] == [["ham", "spam"], ["spam", "ham"]]
    chances = 1 / (1 + np.exp([[-1, 1], [-2, 2]]))
    np.testing.assert_allclose(np.float32([row[1::2] for row in rows]), chances, rtol=1e-6)
    assert "100.00%" in result.stderr
    assert rows_of(cli("run", model, "x.csv", "--labels", "labels.txt"))[0] == ["spam"]
    model = architecture([1], ("Activation", "y", ["x"], {"activation": "linear"}))
    assert "no sigmoid" in cli("run", model, "x.csv", "--top", 1, status=2).stderr


@pytest.fixture
def colours(architecture):
    """A model whose class is a picture's strongest channel, and pictures in a folder for each."""
    for name, colour in {"a/1": "red", "b/1": "lime", "b/deep/2": "red", "c/1": "blue"}.items():
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 40), colour).save(f"photos/{name}.png")
    return architecture([40, 40, 3], ("GlobalAveragePooling2D", "y", ["x"], {}))


def test_a_folder_for_each_class(cli, colours):
    assert "3 of 4 rows.\nThe classes are taken to be" in cli("run", colours, "photos").stderr
    Path("labels.txt").write_text("B\nA\nC")
    assert "2 of 4 rows" in cli("run", colours, "photos", "--labels", "labels.txt").stderr
    assert "2 folders for 3 classes" in cli("run", colours, "photos/a", "photos/b").stderr
    assert "ccuracy" not in cli("run", colours, "photos/b").stderr


def test_keep_going_scores_the_rest_and_keeps_other_inputs_in_step(cli, colours):
    Path("photos/a/0.png").write_bytes(Path("photos/a/1.png").read_bytes()[:60])
    Path("photos/b/0.jpg").write_text("<html>")
    cli("run", colours, "photos", "-o", "y.csv", status=3)
    assert not Path("y.csv").exists()
    result = cli("run", colours, "photos", "photos/c/gone.png", "--keep-going", "--top", 1, status=6)
    assert [row[1] for row in rows_of(result)] == ["class", "0", "1", "0", "2"]
    assert all(words in result.stderr for words in ("0.png", "0.jpg", "gone.png", "3 files", "3 of 4 rows"))
    cli("run", colours, "photos/b/0.jpg", "--keep-going", status=3)

    saved = json.loads(colours.read_text())
    second = {
        "class_name": "InputLayer",
        "name": "n",
        "config": {"name": "n", "batch_input_shape": [None, 1]},
    }
    saved["config"]["layers"].append(second | {"inbound_nodes": []})
    saved["config"]["input_layers"].append(["n", 0, 0])
    saved["config"]["output_layers"] = [["n", 0, 0]]
    colours.write_text(json.dumps(saved))
    Path("n.csv").write_text("id,n\n" + "".join(f"r{n},{n}\n" for n in range(6)))
    result = cli("run", colours, "photos", "n.csv", "--keep-going", "--keep", "id", status=6)
    assert [row[1:] for row in rows_of(result)[1:]] == [[f"r{n}", f"{n}.0"] for n in (1, 3, 4, 5)]


def test_crop_is_teachable_machines(cli, architecture):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 20, 3), "uint8"))
    image.save("x.png")
    model = architecture([4, 5, 3], ("Activation", "y", ["x"], {"activation": "linear"}))
    cli("run", model, "x.png", "--resize", "crop", "--scale", "tf", "-o", "y.npy")
    expected = np.float32(ImageOps.fit(image, (5, 4), Image.Resampling.LANCZOS)) / 127.5 - 1
    np.testing.assert_array_equal(np.load("y.npy")[0], expected)
