"""The pickles in fixtures/apps, which real Keras wrote, and the sequences that it gave."""

import json
import os
import pickle
import re

import pytest
from cases import FOLDER

from kerasimport import KerasImportError, Tokenizer

APPS = FOLDER.parent / "apps"
TEXTS = ["the cat sat on the dog", "", "Zebras... CAFÉ bone"]
EXPECTED = json.loads((APPS / "k215" / "texts.expected.json").read_text())["sequences 0"]
PLAIN = (APPS / "k215" / "tokenizer0.pickle").read_bytes()


def read(data, folder):
    (folder / "tokenizer.pkl").write_bytes(data)
    return Tokenizer(folder / "tokenizer.pkl")


@pytest.mark.parametrize(
    "path", sorted(APPS.glob("*/tokenizer*.pickle")), ids=lambda p: p.parent.name + p.stem
)
def test_each_release_and_protocol(path):
    assert Tokenizer(path).texts_to_sequences(TEXTS) == EXPECTED


@pytest.mark.parametrize("home", [b"keras.preprocessing", b"keras_preprocessing"])
def test_the_earlier_homes_of_the_class(home, tmp_path):
    moved, count = re.subn(rb"keras\.src\.preprocessing", home, PLAIN)
    assert count == 1
    assert read(moved, tmp_path).texts_to_sequences(TEXTS) == EXPECTED


def test_nothing_that_it_names_is_run(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(KerasImportError, match="pickle of no Keras Tokenizers"):
        read(pickle.dumps(Call()), tmp_path)
    assert not (tmp_path / "made").exists()


def test_one_that_is_cut_short(tmp_path):
    with pytest.raises(KerasImportError, match=r"tokenizer\.pkl"):
        read(PLAIN[:-200], tmp_path)


def test_run_takes_one(cli, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")
    folder = APPS / "k215"
    options = ["--tokenizer", folder / "tokenizer4.pickle", "--padding", "post"]
    lines = cli("run", folder / "texts.pickle", "texts.txt", *options).stdout.split()
    moods = json.loads((folder / "texts.expected.json").read_text())["mood"]["values"]
    assert list(map(float, lines[1:])) == pytest.approx(moods, rel=1e-5)
