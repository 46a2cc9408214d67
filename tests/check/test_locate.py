from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import kerasimport
from kerasimport import verify
from kerasimport.check import locate

RNG = np.random.default_rng(0)


def turning(width=4):
    """A Dense that keeps its input's length, so that any number of them stay in range."""
    kernel = np.linalg.qr(RNG.standard_normal((width, width)))[0]
    return "Dense", {"units": width, "use_bias": False, "activation": "linear"}, kernel


def export(model, damaged_product=None):
    model.to_onnx("model.onnx")
    if damaged_product is not None:
        file = onnx.load("model.onnx")
        name = [node for node in file.graph.node if node.op_type == "Gemm"][damaged_product].input[1]
        (kernel,) = (tensor for tensor in file.graph.initializer if tensor.name == name)
        kernel.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(kernel) * np.float32(1.1), name))
        onnx.save(file, "model.onnx")
    return "model.onnx"


@pytest.fixture
def folded(command, sequential):
    """l1 is folded into l0, and l4 into l3."""
    config = {"axis": [1], "epsilon": 1e-3, "center": True, "scale": True}
    norm = ("BatchNormalization", config, [3, 5, 7, 9], [1, 2, 3, 4], [0.3] * 4, [0.7] * 4)
    return kerasimport.load(sequential([4], turning(), norm, ("ReLU", {}), turning(), norm))


def test_the_search_is_linear(command, sequential, monkeypatch):
    depth, looks = 120, []
    model = kerasimport.load(sequential([4], *(turning() for _ in range(depth))))
    monkeypatch.setattr(locate, "_layouts", lambda *a, real=locate._layouts: looks.append(1) or real(*a))
    (first,) = verify(model, onnx=export(model, 77)).first_differences
    assert first.name == "l77"
    assert depth < len(looks) < 12 * depth


def test_a_tight_tolerance_does_not_blame_a_folded_layer(folded):
    (first,) = verify(folded, onnx=export(folded, 1), atol=1e-12).first_differences
    assert first.name != "l0"
    assert first.name == "l3" or first.error < 1e-4


def test_the_figures_of_a_folded_layer_are_those_that_the_file_has(folded):
    report = verify(folded, onnx=export(folded, 1))
    (first,) = report.first_differences
    assert first.name == "l3"
    assert first.got == pytest.approx(first.expected, rel=0.2, abs=1)
    assert "computes 'l3' and 'l4' as one" in str(report)


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_an_entry_called_weights_does_no_harm(command, sequential, make):
    make(Path("weights"))
    model = kerasimport.load(sequential([32], turning(32), turning(32)))
    assert [each.name for each in verify(model, onnx=export(model, 1)).first_differences] == ["l1"]


def test_a_layer_is_found_whose_margin_the_file_leaves_out(command, sequential):
    def model(factor):
        rng = np.random.default_rng(0)
        settings = {"filters": 2, "kernel_size": [3, 3], "use_bias": False, "activation": "tanh"}
        first, second = (("Conv2D", settings, rng.normal(0, 0.3, (3, 3, 2, 2)) * f) for f in (1, factor))
        pool = "MaxPooling2D", {"pool_size": [2, 2]}
        return kerasimport.load(sequential([13, 13, 2], first, pool, second, pool))

    file = export(model(1.1))
    assert "Slice" in {node.op_type for node in onnx.load(file).graph.node}
    assert [each.name for each in verify(model(1), onnx=file).first_differences] == ["l2"]
