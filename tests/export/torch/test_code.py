"""What the written code says. These tests need no PyTorch."""

import ast
import importlib
import json
import pkgutil
import subprocess
import sys
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
from cases import Case, all_cases
from safetensors.numpy import load_file
from written_torch import code_of, module_of

import kerasimport
from kerasimport.errors import DataError, UnsupportedError
from kerasimport.export.torch import rules
from kerasimport.export.torch.builder import RULES
from kerasimport.export.torch.names import distinct
from kerasimport.ir import Op
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives import text

assert rules  # Importing them registers them.
pytestmark = pytest.mark.filterwarnings("ignore:In training, Keras may")

HOSTILE = [
    "a\nimport os; os.mkdir('pwned')",
    '"""; open("pwned", "w"); """',
    "__import__('os').mkdir('pwned')",
    *("forward", "training", "self", "torch", "F", "nn", "class", "None", "load", "Model", "_modules", "x"),
    *(
        "1st",
        "a-b",
        "a_b",
        "a.b",
        "§v0",
        "{left}",
        "\\",
        "ﬁ",
        "fi",
        "层",
        "\u202e",
        "n" * 300,
        "hard_sigmoid",
    ),
]


@pytest.mark.parametrize(
    ("case", "lines"),
    [
        (
            "k215_digits",
            [
                "self.conv_1 = nn.Conv2d(1, 8, 3, padding=1)",
                "self.norm = nn.BatchNorm2d(8, eps=0.001)",
                "self.dropout = nn.Dropout(0.1)",
                "x = F.relu(self.conv_2(x))",
                "return F.softmax(self.digit(x), dim=1)",
            ],
        ),
        ("k215_daily_pair", ["self.encoder = Encoder()", "self.each = nn.Linear(3, 2)"]),
        ("k215_loss_masked_steps", ["self.lstm = nn.LSTM(4, 3, batch_first=True)"]),
        ("k215_normalizations", ["self.group_normalization = nn.GroupNorm(3, 6, eps=0.001)"]),
        ("k215_attention_residual", ["self.query = nn.Linear(4, 4)"]),
        ("k215_model_shared_by_models", ["self.model_1.sequential.within = self.model.sequential.within"]),
        (
            "k224_nesting",
            ["self.p_re_lu_1 = nn.PReLU(4)", "self.dense_1 = nn.Linear(4, 4).requires_grad_(False)"],
        ),
    ],
)
def test_layers_are_modules_under_their_names(case, lines, tmp_path):
    code = code_of(Case(case).load(), tmp_path)
    assert set(lines) <= {line.strip() for line in code.splitlines()}
    assert not any(isinstance(node, ast.For | ast.While) for node in ast.walk(ast.parse(code)))
    assert "forward_2" not in code


def test_layers_inside_a_trace_keep_their_rates(tmp_path):
    with pytest.warns(kerasimport.KerasImportWarning, match="In training"):
        code = code_of(Case("k215_traced_segmenter").load(), tmp_path)
    assert "self.dropout = nn.Dropout(0.5)" in code
    assert "nn.BatchNorm2d(3, eps=0.001, momentum=0.01)" in code


def test_images_are_permuted_only_at_the_borders(tmp_path):
    code = code_of(Case("k215_loss_images").load(), tmp_path)
    assert 1 <= code.count(".permute(") <= 2


def test_the_code_imports_little_and_passes_ruff(tmp_path):
    pytest.importorskip("ruff")
    for case in all_cases()[::7]:
        try:
            case.load().to_torch(tmp_path / case.name)
        except UnsupportedError as error:
            assert "strings" in str(error) or "HashCross" in str(error)
    trees = [ast.parse(path.read_bytes()) for path in tmp_path.glob("*/model.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert len(trees) > 30
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {"torch", "safetensors"}
    assert_passes_ruff(tmp_path)


def assert_passes_ruff(folder):
    more = "E,F,W,I,B,UP,SIM,C4,RET,PIE"
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        "--extend-select",
        more,
        folder,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


@pytest.fixture
def hostile(tmp_path):
    """A chain of Dense layers in a nested model. Layer n multiplies by 1 + n / 100."""

    def entry(kind, name, source, **config):
        calls = [] if source is None else [[[source, 0, 0, {}]]]
        return {"class_name": kind, "name": name, "config": {"name": name, **config}, "inbound_nodes": calls}

    def model(first, *layers):
        source = entry("InputLayer", first, None, batch_input_shape=[None, None, 1])
        ends = {"input_layers": [[first, 0, 0]], "output_layers": [[layers[-1]["name"], 0, 0]]}
        return {"layers": [source, *layers], **ends}

    sources = ["in", *HOSTILE]
    dense = {"units": 1, "use_bias": False, "activation": "linear"}
    chain = [entry("Dense", name, source, **dense) for name, source in zip(HOSTILE, sources, strict=False)]
    inner = entry("Functional", "x):\nimport os #", HOSTILE[1], **model("in", *chain))
    outer = model(HOSTILE[1], inner) | {"name": HOSTILE[0]}
    outer["output_layers"][0][1] = 1
    with h5py.File(tmp_path / "model.h5", "w") as file:
        saved = json.dumps({"class_name": "Functional", "config": outer})
        file.attrs.update(model_config=saved, keras_version="2.15.0", backend="tensorflow")
        file.create_group("model_weights").attrs["layer_names"] = [inner["name"]]
        group = file["model_weights"].create_group(inner["name"])
        group.attrs["weight_names"] = [f"w{n}" for n in range(len(HOSTILE))]
        group.update({f"w{n}": np.float32([[1 + n / 100]]) for n in range(len(HOSTILE))})
    return kerasimport.load(tmp_path / "model.h5")


def test_hostile_names_stay_data(hostile, tmp_path):
    tree = ast.parse(code_of(hostile, tmp_path))
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    own = {name for name in called if name.startswith("self.")}
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    assert len(own) == len(HOSTILE) + 1
    assert called - own - classes == {
        *("super", "super().__init__", "nn.Linear", "load_model"),
        *("Path", "Path(__file__).with_name", "model.eval"),
    }
    assert len(load_file(tmp_path / "net" / "model.safetensors")) == len(HOSTILE)


def test_hostile_names_pass_ruff(hostile, tmp_path):
    pytest.importorskip("ruff")
    code_of(hostile, tmp_path)
    assert_passes_ruff(tmp_path / "net")


def test_hostile_names_run(hostile, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    y = module_of(hostile, tmp_path).train()(torch.ones(1, 1, 1))
    assert y.item() == pytest.approx(np.prod(1 + np.arange(len(HOSTILE)) / 100), 1e-5)
    assert not (tmp_path / "pwned").exists()


def test_a_name_that_is_an_identifier_keeps_it():
    assert distinct(["a/b", "a_b", "type", "if", "2d"], {"type"}) == [
        "a_b_1",
        "a_b",
        "type_",
        "if_",
        "layer_2d",
    ]


def test_every_op_on_numbers_has_a_rule():
    modules = [
        importlib.import_module(f"{p.__name__}.{each.name}") for each in pkgutil.iter_modules(p.__path__)
    ]
    members = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    ops = {each for each in members if issubclass(each, Op) and not each.__subclasses__()}
    assert ops - RULES.keys() == {p.Input, text.Standardize, text.Tokenize, text.Hash, text.HashCross}


def test_what_pytorch_lacks_is_refused_by_name(tmp_path):
    with pytest.raises(UnsupportedError, match="'k_X_d'"):
        Case("k3tf_feature_space_built").load().to_torch(tmp_path / "net")
    with pytest.raises(UnsupportedError, match="--from-token-ids"):
        Case("k215_text_vectorization").load().to_torch(tmp_path / "net")
    assert not list(tmp_path.iterdir())


def test_an_architecture_alone_is_refused(architecture, tmp_path):
    model = kerasimport.load(architecture([3], ("Dense", "d", ["x"], {"units": 2, "activation": "relu"})))
    with pytest.raises(DataError, match="--weights"):
        model.to_torch(tmp_path / "net")


def test_a_layer_that_trains_in_another_way_is_named(tmp_path):
    with pytest.warns(kerasimport.KerasImportWarning, match="'random_flip'") as found:
        code = code_of(Case("k215_augmentation").load(), tmp_path)
    assert "random_flip" in code.partition("import")[2].partition("from pathlib")[0]
    assert found[0].filename.endswith("written_torch.py")


@pytest.mark.parametrize(
    ("body", "warns"),
    [
        ("self.drop(x, training=training)", False),
        ("self.drop(x) if training else x", True),
        ("self.drop(x, training=False)", True),
    ],
)
def test_source_that_branches_on_training_is_named(body, warns, sequential, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tensorflow import keras\n"
        "class Mine(keras.layers.Layer):\n"
        "    def __init__(self, **kwargs):\n"
        "        super().__init__(**kwargs)\n"
        "        self.drop = keras.layers.Dropout(0.3)\n"
        f"    def call(self, x, training=None): return {body}\n"
    )
    model = kerasimport.load(sequential([4], ("Mine", {})), code=tmp_path / "mine.py")
    with pytest.warns(kerasimport.KerasImportWarning, match="'l0'") if warns else nullcontext():
        code = code_of(model, tmp_path)
    assert ("do more with l0" if warns else "self.l0 = nn.Dropout(0.3)") in code
