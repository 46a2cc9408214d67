"""How PyTorch is told from a file, and what is refused or doubted in a model from TF.js."""

import json
import zipfile

import pytest
from cases import Case

import kerasimport
from kerasimport.errors import UnsupportedError


def with_optimizer(folder, optimizer):
    path = folder / "model.keras"
    with zipfile.ZipFile(Case("k310torch_windows").path) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "config.json":
                content = json.dumps(json.loads(content) | {"compile_config": {"optimizer": optimizer}})
            target.writestr(name, content)
    return path


def doubts_of(path, **options):
    return [warning for warning in kerasimport.load(path, **options).warnings if "--backend torch" in warning]


@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_pytorch_is_a_doubt_only_where_no_optimizer_settles_it(tmp_path):
    assert Case("k310torch_windows").load().warnings == []
    assert not doubts_of(with_optimizer(tmp_path, {"module": "keras.optimizers", "class_name": "Adam"}))
    unsettled = with_optimizer(tmp_path, {"module": "keras.optimizers", "class_name": "Ftrl"})
    assert any("transposed convolution" in warning for warning in doubts_of(unsettled))
    assert not doubts_of(unsettled, backend="torch")


def edited_tfjs(folder, case, old, new):
    source = Case(case).folder
    text = (source / "model.json").read_text()
    assert old in text
    (folder / "model.json").write_text(text.replace(old, new))
    (folder / "weights.bin").write_bytes((source / "weights.bin").read_bytes())
    return folder / "model.json"


@pytest.mark.parametrize(
    ("case", "old", "new", "words"),
    [
        ("tfjs_masks", '"Concatenate","config":{"axis":-1,', '"Add","config":{', "mask of a merge"),
        ("tfjs_images", '"height":7,', '"height":9,', "larger than its image"),
        (
            "tfjs_images",
            '"CenterCrop","config":{',
            '"Resizing","config":{"interpolation":"nearest",',
            "TF.js",
        ),
    ],
)
def test_what_tfjs_garbles_is_refused(tmp_path, case, old, new, words):
    with pytest.raises(UnsupportedError, match=words):
        kerasimport.load(edited_tfjs(tmp_path, case, old, new))
