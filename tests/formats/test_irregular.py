"""Sound files that look like something else, and files that do not say all."""

import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from cases import Case
from click.testing import CliRunner
from samples import (
    as_json,
    dense,
    files_of,
    gives_keras_numbers,
    layer,
    load,
    refusal,
    sequential,
    unpacked,
    write_h5,
    zipped,
)

from kerasimport.cli import main
from kerasimport.errors import DataError, UsageError
from kerasimport.formats.hdf5.reading import SIGNATURE

H5, WEIGHTS = "k215_container_h5", "model.weights.h5"


@pytest.mark.parametrize("offset", [512, 2048, 8192])
def test_a_zip_whose_hdf5_member_starts_where_a_user_block_would_end(offset):
    files = files_of("k215_sharded_keras")
    padding = {"pad": bytes(offset - 2 * 30 - len("pad") - len(WEIGHTS)), WEIGHTS: files.pop(WEIGHTS)}
    archive = zipped(padding | files, zipfile.ZIP_STORED)
    assert archive.index(SIGNATURE) == offset
    gives_keras_numbers("k215_sharded_keras", archive)


def test_a_tar_whose_first_member_is_hdf5():
    files, memory = files_of("k215_sharded_keras"), io.BytesIO()
    with tarfile.open(fileobj=memory, mode="w") as archive:
        for name in sorted(files, key=lambda name: name != WEIGHTS):
            member = tarfile.TarInfo(name)
            member.size = len(files[name])
            archive.addfile(member, io.BytesIO(files[name]))
    gives_keras_numbers("k215_sharded_keras", memory.getvalue())


@pytest.mark.parametrize("size", [4096, 2**20])
@pytest.mark.parametrize("text", [b"", b'{"author": "x"}', b"<html>"])
def test_a_large_user_block(size, text, tmp_path):
    path = tmp_path / "model.h5"
    with h5py.File(io.BytesIO(unpacked(H5))) as source, h5py.File(path, "w", userblock_size=size) as copy:
        copy.attrs.update(source.attrs)
        source.copy("model_weights", copy)
    with path.open("r+b") as file:
        file.write(text)
    gives_keras_numbers(H5, path)
    gives_keras_numbers(H5, zipped({"model.h5": path.read_bytes()}))


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_bytes(b"other")])
def test_the_hashes_are_those_of_what_was_loaded(change, tmp_path):
    source, weights = tmp_path / "m.json", write_h5(tmp_path / "w.h5", None, {"d": {"d/kernel:0": np.eye(2)}})
    source.write_bytes(as_json(sequential(dense("d"))))
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (source, weights)]
    model = load(source, weights=weights)
    change(source)
    change(weights)
    model.to_onnx(tmp_path / "m.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert [metadata["source_sha256"], metadata["further_sources_sha256"]] == hashes


def test_an_unnamed_encoding_is_a_guess_that_can_be_corrected():
    case = Case("k3tf_vocabulary_cyrillic")
    assert "--vocabulary-encoding" in load(case.path).warnings[0]
    assert not case.load().warnings
    refusal(case.path, "is not in ascii", vocabulary_encoding="ascii")
    refusal(case.path, "no text encoding", vocabulary_encoding="zip", kind=UsageError)


def with_vocabulary(text, size):
    """A lookup of whole texts, whose vocabulary.txt holds `text` behind the special tokens."""
    files = files_of("k3tf_vocabulary_cyrillic")
    config = json.loads(files["config.json"])
    config["config"]["layers"][1]["config"] |= {
        "split": None,
        "standardize": None,
        "vocabulary_size": size + 2,
    }
    files = {name: b"\n[UNK]\n" + text if name.endswith(".txt") else value for name, value in files.items()}
    return zipped(files | {"config.json": as_json(config)})


@pytest.mark.parametrize("tokens", [["a", "\n", "b"], ["a", "\n"], ["\r", "a\r"], ["\x0b", "\u2028", "\x85"]])
def test_line_ends_as_tokens(tokens):
    model = load(with_vocabulary("\n".join(tokens).encode(), len(tokens)))
    assert model.predict([[token] for token in tokens])[:, 0].tolist() == list(range(2, len(tokens) + 2))


def test_a_line_feed_that_may_be_in_any_token():
    refusal(with_vocabulary(b"a\nb\nc", 2), "line feeds", "as a list")


def test_ragged_rows_are_never_padded(tmp_path):
    case, tokenizer = Case("k215_ragged_input"), tmp_path / "tokenizer.json"
    model = case.load()
    assert "padding would change" in model.warnings[0]
    with pytest.raises(DataError, match="call of their own"):
        model.predict([[1, 2], [3]])
    saved = json.loads((Case("k215_daily_tokens").folder / "tokenizer.json").read_text())
    saved["config"] |= {"word_index": json.dumps({"a": 1, "b": 2}), "oov_token": None}
    tokenizer.write_text(json.dumps(saved))
    (tmp_path / "x.txt").write_text("a b a\nb\n")
    arguments = [case.path, tmp_path / "x.txt", "--tokenizer", tokenizer, "-o", tmp_path / "y.npy"]
    assert CliRunner().invoke(main, ["run", *map(str, arguments)]).exit_code == 0
    each = np.concatenate([model.predict([[1, 2, 1]]), model.predict([[2]])])
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), each, atol=1e-6)


def test_an_adapted_normalization_tells_the_inputs_size():
    (features,) = Case("k215_adapted_before_the_model").load().inputs.values()
    assert features.shape[-1] == 3


@pytest.mark.parametrize("shape", [(2,), None])
@pytest.mark.parametrize(
    ("first", "words"),
    [
        (layer("Gain", "first", trainable=True), "custom layer"),
        (layer("KerasLayer", "first", trainable=False, handle="models/encoder"), "TensorFlow Hub"),
    ],
)
def test_a_first_layer_without_code_is_named(first, words, shape, tmp_path):
    path = write_h5(tmp_path / "m.h5", sequential(first, shape=shape), {"first": {"first/w:0": [1, 2]}})
    assert "--weights" not in str(refusal(path, first["class_name"], words))


def test_a_complex_input_is_named_with_its_file(tmp_path):
    config = sequential(
        layer("InputLayer", "waves", batch_input_shape=[None, 2], dtype="complex64"), dense("d"), shape=None
    )
    refusal(write_h5(tmp_path / "m.h5", config, {}), "m.h5", "'waves'", "complex64")


@pytest.mark.parametrize("kind", ["BatchNormalization", "LayerNormalization", "GroupNormalization"])
def test_a_normalization_without_axes_is_refused(kind):
    refusal(as_json(sequential(layer(kind, "n", axis=[]))), "empty list")


def test_a_vast_window_over_an_unknown_size_is_refused():
    conv = layer("Conv1D", "c", filters=1, kernel_size=[10**400], strides=[2], padding="same")
    refusal(as_json(sequential(conv, shape=(None, 2))), "beyond all bounds")


def quantized(mode):
    inner = dense("d", dtype=f"{mode}_from_float32")
    return as_json(
        sequential(layer("TimeDistributed", "t", layer=inner), shape=(3, 2)) | {"keras_version": "3.16.0"}
    )


@pytest.mark.parametrize("mode", ["int8", "int4/-1", "gptq/4/-1"])
def test_time_distributed_drops_the_scales_in_keras(mode):
    assert "without their scales" in load(quantized(mode)).warnings[0]


def test_gptq_without_its_zero_points(tmp_path):
    stored = {"bias": np.zeros(2), "kernel_scale": np.ones((2, 1)), "g_idx": np.zeros(2)}
    stored["kernel"] = lambda group, key: group.create_dataset(key, data=np.ones((1, 2), "uint8"))
    config = sequential(dense("d", dtype="gptq/4/-1_from_float32"))
    refusal(
        write_h5(tmp_path / "m.h5", config, {"d": stored}, keras_version="3.15.0"), "lost its zero points"
    )


def test_a_policy_map_cannot_make_the_load_hang():
    policies = {"class_name": "DTypePolicyMap", "config": {"policy_map": {"(a+)+b": "int8_from_float32"}}}
    refusal(as_json(sequential(dense("a" * 60, dtype=policies))), "too intricate")
