"""Every expected value comes from Keras 2.15's Tokenizer and pad_sequences."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from cases import Case

from kerasimport import KerasImportError, Tokenizer

CASE = Case("k215_daily_tokens")
FACTS = json.loads((CASE.folder / "tokenizers.json").read_text())
TEXTS = (CASE.folder / "texts.txt").read_text(encoding="utf-8").split("\n")[:-1]
FROM_TEXT = ("--tokenizer", CASE.folder / "tokenizer.json")
MAXLEN = ("--maxlen", CASE.inputs[0].shape[1])


def tokenizer_of(text, folder):
    (folder / "tokenizer.json").write_text(text)
    return Tokenizer(folder / "tokenizer.json")


@pytest.mark.parametrize("name", FACTS)
def test_sequences_and_matrices(name, tmp_path):
    facts = FACTS[name]
    tokenizer = tokenizer_of(facts["json"], tmp_path)
    assert tokenizer.texts_to_sequences(TEXTS) == facts["sequences"]
    assert tokenizer.texts_to_padded(TEXTS).tolist() == facts["longest"]
    for sides, padded in facts["padded"].items():
        padding, truncating = sides.split()
        assert tokenizer.texts_to_padded(TEXTS, 4, padding=padding, truncating=truncating).tolist() == padded
    for mode, matrix in facts["matrices"].items():
        np.testing.assert_allclose(tokenizer.texts_to_matrix(TEXTS, mode), matrix, rtol=1e-15)


def test_json_that_was_encoded_twice(tmp_path):
    tokenizer = tokenizer_of(json.dumps(FACTS["plain"]["json"]), tmp_path)
    assert tokenizer.texts_to_sequences(TEXTS) == FACTS["plain"]["sequences"]


@pytest.mark.parametrize(
    "change", [{"word_index": "[]"}, {"lower": "no"}, {"split": ""}, {"num_words": 1e999}, {"oov_token": "?"}]
)
def test_damaged_settings(change, tmp_path):
    saved = json.loads(FACTS["plain"]["json"])
    saved["config"] |= change
    with pytest.raises(KerasImportError, match="is not what Keras's Tokenizer"):
        tokenizer_of(json.dumps(saved), tmp_path)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"the": 1}', "null", '{"config": 3}'])
def test_other_json(text, tmp_path):
    with pytest.raises(KerasImportError, match="is not what Keras's Tokenizer"):
        tokenizer_of(text, tmp_path)


def test_one_text_is_not_taken_for_a_list_of_letters():
    with pytest.raises(KerasImportError, match="list of texts"):
        Tokenizer(FROM_TEXT[1]).texts_to_sequences("the cat")


def test_run_asks_for_the_length_where_padding_counts(cli):
    assert "--maxlen" in cli("run", CASE.path, CASE.folder / "texts.txt", *FROM_TEXT, status=2).stderr
    cli("run", CASE.path, CASE.folder / "texts.txt", *FROM_TEXT, *MAXLEN, "--batch-size", 2, "-o", "y.npy")
    CASE.check(np.load("y.npy"))


def test_run_tokenizes_a_column_or_an_array(cli):
    quoted = ['"' + text.replace('"', '""') + '"' for text in TEXTS]
    Path("x.csv").write_text("id;review\n" + "".join(f"7;{text}\n" for text in quoted), encoding="utf-8")
    np.save("x.npy", TEXTS)
    for source in (["x.csv", "--columns", "review"], ["x.npy"]):
        cli("run", CASE.path, *source, *FROM_TEXT, *MAXLEN, "-o", "y.npy")
        CASE.check(np.load("y.npy"))


@pytest.mark.parametrize(
    ("options", "width", "expected"),
    [
        (["--text-mode", "tfidf"], 6, FACTS["limited_oov"]["matrices"]["tfidf"]),
        (["--padding", "post"], 4, FACTS["limited_oov"]["padded"]["post pre"]),
        (["--maxlen", 4, "--truncating", "post"], None, FACTS["limited_oov"]["padded"]["pre post"]),
    ],
)
def test_run_passes_its_options_on(cli, architecture, options, width, expected):
    model = architecture([width], ("Activation", "same", ["x"], {"activation": "linear"}))
    cli("run", model, CASE.folder / "texts.txt", *FROM_TEXT, *options, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.float32(expected))


def test_a_model_that_masks_its_padding_needs_no_length(cli):
    with h5py.File(shutil.copy(CASE.path, "masked.h5"), "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            '"mask_zero": false', '"mask_zero": true'
        )
    cli("run", "masked.h5", CASE.folder / "texts.txt", *FROM_TEXT, "--batch-size", 2, "-o", "y.npy")
    cli("run", "masked.h5", CASE.folder / "texts.txt", *FROM_TEXT, "--maxlen", 50, "-o", "long.npy")
    np.testing.assert_allclose(np.load("y.npy"), np.load("long.npy"), atol=1e-6)


def test_a_pointer_in_place_of_the_tokenizer(tmp_path):
    with pytest.raises(KerasImportError, match="a Git LFS pointer"):
        tokenizer_of("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n", tmp_path)
