"""A part of a model loads, whatever lies outside it."""

import numpy as np
import onnxruntime
import pytest
from cases import FOLDER, Case
from click.testing import CliRunner

import kerasimport
from kerasimport.cli import main
from kerasimport.errors import UnsupportedError, UsageError


@pytest.fixture(params=["k215_unimportable_parts.h5", "k3_unimportable_parts.keras"])
def path(request):
    return FOLDER.parent / "doubtful" / request.param


@pytest.fixture
def keras(path):
    """What Keras gave at the input, and behind the layers before and after the custom one."""
    with np.load(path.with_suffix(".npz")) as arrays:
        return dict(arrays)


def test_the_whole_is_refused_with_a_hint(path):
    with pytest.raises(UnsupportedError, match="--outputs LAYER"):
        kerasimport.load(path)


def test_outputs_before_an_unimportable_layer(path, keras):
    model = kerasimport.load(path, outputs=["inner/before"])
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["inner/before"])
    assert [layer.name for layer in model.layers] == ["stem", "inner", "inner/before"]
    np.testing.assert_allclose(model.predict(keras["x"]), keras["before"], atol=1e-6)


def test_inputs_behind_an_unimportable_layer(path, keras):
    model = kerasimport.load(path, inputs={"inner/odd": [None, 4], "extra": None})
    np.testing.assert_allclose(model.predict([keras["odd"], keras["extra"]]), keras["head"], atol=1e-6)


def test_only_keras_3_saves_the_shape_behind_such_a_layer(path):
    if path.suffix == ".keras":
        model = kerasimport.load(path, inputs=["inner/odd", "extra"])
        assert model.inputs["inner/odd"].shape[1:] == (4,)
    else:
        with pytest.raises(UsageError, match="--input-shape inner/odd="):
            kerasimport.load(path, inputs=["inner/odd", "extra"])


def test_a_part_that_needs_the_layer_is_refused(path):
    with pytest.raises(UnsupportedError, match="a custom layer"):
        kerasimport.load(path, outputs=["head"])


def test_an_unknown_name_is_refused():
    with pytest.raises(UsageError, match="no layer 'nowhere'"):
        Case("k215_digits").load(outputs=["nowhere"])


def test_the_commands_take_a_part(path, keras, tmp_path):
    def command(*words):
        result = CliRunner().invoke(main, list(map(str, words)))
        assert result.exit_code == 0, result.output

    np.save(tmp_path / "x.npy", keras["x"])
    command("run", path, tmp_path / "x.npy", "--layer", "inner/before", "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), keras["before"], atol=1e-6)

    command("convert", path, "--outputs", "inner/before", "-o", tmp_path / "front.onnx")
    (y,) = onnxruntime.InferenceSession(tmp_path / "front.onnx").run(None, {"x": keras["x"]})
    np.testing.assert_allclose(y, keras["before"], atol=1e-6)
    command("verify", path, "--onnx", tmp_path / "front.onnx")

    command("convert", path, "--inputs", "inner/odd[-1,4],extra", "-o", tmp_path / "back.onnx")
    feed = {"inner/odd": keras["odd"], "extra": keras["extra"]}
    (y,) = onnxruntime.InferenceSession(tmp_path / "back.onnx").run(None, feed)
    np.testing.assert_allclose(y, keras["head"], atol=1e-6)


def test_a_part_is_named_by_text():
    with pytest.raises(kerasimport.KerasImportError, match="take the names of layers, not 0"):
        kerasimport.load(Case("k215_digits").path, outputs=[0])
