import hashlib
import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case

import kerasimport
from kerasimport.export.onnx import model as onnx_model
from kerasimport.export.onnx.writing import NEWEST_OPSET, OLDEST_OPSET

CHECKED = "convert model.h5 --check expected.npz"
RANDOM = np.random.default_rng(0)


def signature(values):
    return [(value.name, value.shape) for value in values]


def conv(strides, channels=(2, 2), kind="Conv2D", **more):
    config = {"filters": channels[1], "kernel_size": [3, 2], "strides": strides, "padding": "same"}
    return (
        kind,
        config | {"activation": "tanh", "use_bias": False} | more,
        RANDOM.normal(size=(3, 2, *channels)),
    )


@pytest.mark.parametrize("opset", range(OLDEST_OPSET, min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1))
def test_each_opset(command, digits, opset):
    command(f"{CHECKED} --opset {opset}")
    assert onnx.load("model.onnx").opset_import[0].version == opset


def test_the_metadata_names_the_source(command, digits):
    command("convert model.h5 --no-check")
    metadata = {entry.key: entry.value for entry in onnx.load("model.onnx").metadata_props}
    assert metadata["source_sha256"] == hashlib.sha256(Path("model.h5").read_bytes()).hexdigest()
    assert metadata["keras_version"].startswith("2.15")


def test_names_layouts_and_shapes_together(command, copy_case, session):
    copy_case("k215_daily_images")
    options = "--input-shape photo=1,7,6,3 --rename-inputs x --rename-outputs pool=y"
    command(f"{CHECKED} {options} --inputs-as-nchw photo:0 --outputs-as-nchw y --output cli.onnx")
    file, case = session("cli.onnx"), Case("k215_daily_images")
    assert signature(file.get_inputs() + file.get_outputs()) == [("x", [1, 3, 7, 6]), ("y", [1, 2, 2, 2])]
    (y,) = file.run(None, {"x": case.inputs[0][:1].transpose(0, 3, 1, 2)})
    case.check(y.transpose(0, 2, 3, 1), rows=slice(1))
    assert "Transpose" not in {node.op_type for node in onnx.load("cli.onnx").graph.node}
    command("verify model.h5 expected.npz --onnx cli.onnx")
    case.load().to_onnx(
        "library.onnx",
        input_shapes={"photo": (1, 7, 6, 3)},
        rename_inputs=["x"],
        rename_outputs={"pool": "y"},
        inputs_as_nchw=["photo:0"],
        outputs_as_nchw=["y"],
    )
    assert Path("library.onnx").read_bytes() == Path("cli.onnx").read_bytes()


def test_sizes_that_the_stored_data_lacks_are_checked_on_random_inputs(command, copy_case, session):
    copy_case("k215_daily_causal_stack")
    assert "ran on random inputs" in command(f"{CHECKED} --inputs signal:0[-1,101,2]").stdout
    assert signature(session("model.onnx").get_outputs()) == [("late", ["batch", 51, 2])]


def test_two_halves_make_the_whole(command, digits, session):
    command(f"{CHECKED} --outputs pool -o front.onnx")
    command(f"{CHECKED} --inputs pool -o back.onnx")
    case = Case("k215_digits")
    (middle,) = session("front.onnx").run(["pool"], {"image": case.inputs[0]})
    case.check(session("back.onnx").run(["digit"], {"pool": middle}))


@pytest.mark.parametrize(
    "first", [conv([2, 3]), conv([1, 1], padding="valid"), conv([2, 2], kind="Conv2DTranspose")]
)
def test_a_cut_keeps_unknown_sizes_open(command, sequential, session, first):
    layers = [first, conv([2, 2]), ("GlobalAveragePooling2D", {})]
    model = kerasimport.load(sequential([None, None, 2], *layers))
    command("convert model.h5 --inputs l0")
    file = session("model.onnx")
    assert signature(file.get_inputs()) == [("l0", ["batch", "l0_1", "l0_2", 2])]
    for size in range(7, 11):
        values = model.activations(RANDOM.normal(size=(1, size, size + 4, 2)))
        np.testing.assert_allclose(file.run(None, {"l0": values["l0"]})[0], values["l2"], atol=1e-5)
    command("convert model.h5 --inputs l0 --input-shape l0=1,10,6,2")


def test_a_cut_that_loses_a_size_says_how_to_give_it(command, sequential):
    sequential([None, 2], ("UpSampling1D", {"size": 2}), ("Reshape", {"target_shape": [-1]}))
    assert "--input-shape" in command("convert model.h5 --inputs l0", status=4).stderr
    command("convert model.h5 --inputs l0 --input-shape x=-1,5,2")


def test_a_cut_drops_idle_inputs_and_names_a_missing_one(command, copy_case, session):
    copy_case("k215_daily_pair")
    command(f"{CHECKED} --outputs encoder/dense")
    assert [value.name for value in session("model.onnx").get_inputs()] == ["age"]
    assert "the input 'group'" in command(f"{CHECKED} --inputs encoder", status=2).stderr
    command(f"{CHECKED} --inputs group,encoder --outputs peak,add")
    assert [value.name for value in session("model.onnx").get_inputs()] == ["group", "encoder"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--opset 12", "from 13"),
        ("--outputs nothing", "no output or layer 'nothing'"),
        ("--inputs digit --outputs pool", "also depend on"),
        ("--inputs image,digit --outputs pool", "do not depend on 'digit'"),
        ("--input-shape image=8,8,1", "every axis"),
        ("--input-shape image=1,9,8,1", "the model fixes 8"),
        ("--input-shape image=0,8,8,1", "at least 1"),
        ("--input-shape image=a", "no shape"),
        ("--input-shape photo=1,8,8,1", "The inputs are 'image'"),
        ("--rename-inputs a,b", "one new name for each"),
        ("--rename-inputs digit", "a name of its own"),
        ("--outputs-as-nchw digit", "no channels"),
        ("--from-token-ids", "no token ids"),
    ],
)
def test_an_option_that_does_not_fit(command, digits, options, words):
    assert words in command(f"convert model.h5 {options}", status=2).stderr
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize("shape", ["", "--input-shape conv_input=1,4,3"])
@pytest.mark.parametrize("name", ["k215_causal_conv1d_k3_s1_d2", "k215_causal_conv1d_k3_s2_d1"])
def test_streaming_is_checked_chunk_by_chunk(command, copy_case, session, name, shape):
    copy_case(name)
    assert "ONNX vs stored" in command(f"{CHECKED} --streaming {shape}").stdout
    assert len(session("model.onnx").get_inputs()) == 2
    model = onnx.load("model.onnx")
    history = model.graph.input[1].name
    next(n for n in model.graph.node if model.graph.output[1].name in n.output).output[0] = "unread"
    model.graph.node.append(onnx.helper.make_node("Identity", [history], [model.graph.output[1].name]))
    onnx.save(model, "forgetful.onnx")
    command("verify model.h5 expected.npz --onnx forgetful.onnx", status=1)


def test_streaming_refuses_what_cannot_work(command, copy_case, sequential):
    copy_case("k215_causal_conv1d_k3_s2_d1")
    assert (
        "multiple of 2" in command(f"{CHECKED} --streaming --input-shape conv_input=1,3,3", status=2).stderr
    )
    dense = ("Dense", {"units": 1, "use_bias": False, "activation": "linear"}, [[1], [1]])
    sequential([6, 2], dense, ("GlobalMaxPooling1D", {}))
    assert "'l1' looks ahead" in command("convert model.h5 --streaming", status=4).stderr


@pytest.mark.parametrize("options", ["", "--outputs l0", "--dtype float16"])
def test_a_stateful_model_has_its_states_checked(command, sequential, options):
    config = {"units": 2, "activation": "tanh", "use_bias": False, "stateful": True}
    sequential([4, 1], ("SimpleRNN", config, [[1, -1]], [[0.5, 0.2], [0.1, 0.9]]), ("ReLU", {}), batch=2)
    result = command(f"convert model.h5 {options}")
    assert "stateful" in result.stderr
    assert "_next  ONNX vs numpy" in result.stdout


def test_token_ids_come_with_their_vocabulary(command, sequential, session):
    config = {"vocabulary": ["red", "a\nb"], "num_oov_indices": 1, "output_mode": "int", "oov_token": "?"}
    table = ("Embedding", {"input_dim": 3, "output_dim": 1}, [[10], [20], [30]])
    sequential([2], ("StringLookup", config), table, dtype="string")
    np.savez("expected.npz", input_0=[["a\nb", "blue"]], output_0=[[[30.0], [10.0]]])
    command(f"{CHECKED} --from-token-ids --rename-inputs ids")
    assert json.loads(Path("model.vocabulary.json").read_text()) == {"ids": ["?", "red", "a\nb"]}
    assert session("model.onnx").run(None, {"ids": [[1, 2]]})[0].tolist() == [[[20], [30]]]


def test_external_data_appears_with_the_file_or_not_at_all(command, digits, monkeypatch):
    monkeypatch.setattr(onnx_model, "LARGEST_INLINE_WEIGHTS", 100)
    command(f"{CHECKED} --atol 0", status=1)
    assert not list(digits.glob("model.onnx*"))
    command(CHECKED)
    assert Path("model.onnx.data").stat().st_size > 1024
    command("verify model.h5 expected.npz --onnx model.onnx")


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_a_model_from_memory_has_its_hash_recorded(digits, session, wrap):
    content = (digits / "model.h5").read_bytes()
    kerasimport.load(wrap(content)).to_onnx(digits / "m.onnx")
    metadata = session(digits / "m.onnx").get_modelmeta().custom_metadata_map
    assert metadata["source_sha256"] == hashlib.sha256(content).hexdigest()


def recording(options):
    exported = onnx.load("model.onnx")
    onnx.helper.set_model_props(exported, {"kerasimport_options": options})
    onnx.save(exported, "model.onnx")


def test_the_options_of_a_released_file_keep_their_meaning(command, digits):
    command(
        "convert model.h5 --no-check --dtype float16 --inputs image[1,8,8,1] --outputs pool "
        "--rename-inputs x --rename-outputs y --inputs-as-nchw x --outputs-as-nchw y"
    )
    recording(
        '{"dtype": "float16", "input_shapes": {"image": [1, 8, null, 1]}, "inputs": "image", '
        '"inputs_as_nchw": ["x"], "outputs": ["pool"], "outputs_as_nchw": ["pool"], '
        '"rename_inputs": {"image": "x"}, "rename_outputs": ["y"]}'
    )
    assert "Passed." in command("verify model.h5 --onnx model.onnx").stdout


@pytest.mark.parametrize(
    "options",
    ["{", "[" * 9999, "[]", '{"later": 1}', '{"outputs": [1]}', '{"dtype": ","}', '{"input_shapes": [1]}'],
    ids=lambda text: text[:20],
)
def test_damaged_options_are_the_files_fault(command, digits, options):
    command("convert model.h5 --no-check")
    recording(options)
    assert "options that cannot be read" in command("verify model.h5 --onnx model.onnx", status=3).stderr


@pytest.mark.parametrize("name", ["k215_container_h5", "k215_model_shared_by_models"])
def test_a_shared_weight_is_written_once(tmp_path, name):
    model = Case(name).load()
    model.to_onnx(tmp_path / "model.onnx")
    written = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "model.onnx").graph.initializer)
    contents = [sorted(array.flat) for array in written]
    shared = [weight.path for layer in model.layers for weight in layer.weights if weight.aliases]
    assert [contents.count(sorted(model.lowered.weights[path].flat)) for path in shared] == [1, 1]
