"""Work grows linearly with a layer's inputs, and memory with the steps of attention."""

import json
import sys
import tracemalloc

import numpy as np
import pytest
import yaml
from cases import Case, all_cases

import kerasimport
from kerasimport.errors import LimitError
from kerasimport.runtime import attention
from kerasimport.runtime.device import Device

pytestmark = pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")


def layer(kind, name, sources=(), arguments=None, **settings):
    calls = [[[source, 0, 0, arguments or {}] for source in sources]] if sources else []
    return {"class_name": kind, "config": {"name": name, **settings}, "inbound_nodes": calls}


def functional(*layers):
    inputs = [[each["config"]["name"], 0, 0] for each in layers if each["class_name"] == "InputLayer"]
    ends = {"input_layers": inputs, "output_layers": [[layers[-1]["config"]["name"], 0, 0]]}
    return {"class_name": "Functional", "keras_version": "2.15.0", "config": {"layers": list(layers), **ends}}


def calls_in(function):
    """A measure of work that other processes do not disturb."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    ("kind", "steps", "settings", "expected"),
    [
        ("Concatenate", 3, {}, lambda xs: np.concatenate(xs, -1)),
        ("Concatenate", None, {"axis": 1}, lambda xs: np.concatenate(xs, 1)),
        ("Maximum", None, {}, lambda xs: np.max(xs, 0)),
    ],
)
def test_many_inputs(tmp_path, kind, steps, settings, expected):
    def work(count, engine="numpy"):
        names = [f"x{n}" for n in range(count)]
        inputs = [layer("InputLayer", name, batch_input_shape=[None, steps, 2]) for name in names]
        model = kerasimport.load(
            json.dumps(functional(*inputs, layer(kind, "y", names, **settings))).encode()
        )
        xs = list(np.random.default_rng(0).standard_normal((count, 2, 3, 2), "float32"))
        np.testing.assert_array_equal(model.predict(xs, engine=engine), expected(xs))
        model.to_onnx(tmp_path / "model.onnx")

    work(70, "onnxruntime")
    assert calls_in(lambda: work(160)) < 4.6 * calls_in(lambda: work(40))


@pytest.mark.parametrize(("kind", "steps"), [("Attention", 6001), ("AdditiveAttention", 3001)])
def test_long_attention_takes_little_memory(kind, steps):
    config = functional(
        layer("InputLayer", "x", batch_input_shape=[None, None, 4]),
        layer("Masking", "masked", ["x"], mask_value=0.0),
        layer(kind, "y", ["masked", "masked"], {"use_causal_mask": True}, use_scale=False),
    )
    x = np.random.default_rng(0).standard_normal((1, steps, 4), "float32")
    x[0, 5::7] = 0
    model = kerasimport.load(json.dumps(config).encode())
    tracemalloc.start()
    y = model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # One whole tensor of scores, or of their terms, is 144 MB.
    assert not y[0, 5::7].any()
    for step in (0, 1500, steps - 1):
        keys = x[0, : step + 1][x[0, : step + 1].any(-1)].astype(float)
        weights = np.exp(keys @ x[0, step] if kind == "Attention" else np.tanh(keys + x[0, step]).sum(-1))
        np.testing.assert_allclose(y[0, step], weights @ keys / weights.sum(), atol=1e-5)


@pytest.fixture
def blocked(monkeypatch):
    """Cuts even short attention into blocks, and lists whether each product was."""
    outcomes, in_blocks = [], attention.Attention.in_blocks

    def noting(self, size):
        outcomes.append(in_blocks(self, size))
        return outcomes[-1]

    monkeypatch.setattr(Device, "scores_at_once", 1)
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 2)
    monkeypatch.setattr(attention.Attention, "in_blocks", noting)
    return outcomes


@pytest.mark.parametrize("case", [case for case in all_cases() if "attention_" in case.name], ids=str)
def test_blocks_give_what_keras_gave(blocked, case):
    case.check(case.load().predict(case.inputs))
    assert any(y is not None for y in blocked)


def test_short_attention_is_left_whole(monkeypatch):
    monkeypatch.delattr(attention, "Attention")
    case = Case("k215_attention_residual")
    case.check(case.load().predict(case.inputs))


def stack_of(count):
    return {"class_name": "Sequential", "config": {"layers": [{"class_name": "ReLU"} for _ in range(count)]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "config", [stack_of(30), functional(*(layer("InputLayer", f"x{n}") for n in range(30)))]
)
def test_yaml_past_the_layer_limit_is_not_parsed(monkeypatch, config, encoding):
    text = yaml.safe_dump(config).encode(encoding)
    monkeypatch.delattr(yaml, "parse")
    with pytest.raises(LimitError, match="number of layers"):
        kerasimport.load(text, limits=kerasimport.Limits(layers=20))


def test_yaml_in_another_style_is_parsed_only_up_to_the_limit():
    text = f"class_name: Sequential\nconfig: {json.dumps(stack_of(30)['config'])}\n]] no YAML"
    with pytest.raises(LimitError, match="number of layers"):
        kerasimport.load(text.encode(), limits=kerasimport.Limits(layers=20))
