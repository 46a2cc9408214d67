"""Op layers that cannot be imported, and those that Keras writes only for special tensors."""

import json

import numpy as np
import pytest

import kerasimport


@pytest.fixture
def load(tmp_path):
    def load(*steps):
        """A chain of (class, config, keyword arguments) on an input of shape (batch, 2, 3)."""
        first = {"name": "n0", "batch_input_shape": [None, 2, 3], "dtype": "float32"}
        layers = [{"class_name": "InputLayer", "name": "n0", "config": first, "inbound_nodes": []}]
        for number, (class_name, config, kwargs) in enumerate(steps, 1):
            name, call = f"n{number}", [f"n{number - 1}", 0, 0, kwargs]
            layers.append(
                {
                    "class_name": class_name,
                    "name": name,
                    "config": {"name": name} | config,
                    "inbound_nodes": [call],
                }
            )
        config = {"layers": layers, "input_layers": [["n0", 0, 0]], "output_layers": [[name, 0, 0]]}
        saved = {
            "class_name": "Functional",
            "config": config,
            "keras_version": "2.15.0",
            "backend": "tensorflow",
        }
        (tmp_path / "model.json").write_text(json.dumps(saved))
        return kerasimport.load(tmp_path / "model.json")

    return load


def test_every_unknown_function_is_listed_at_once(load):
    with pytest.raises(kerasimport.KerasImportError) as caught:
        load(
            ("TFOpLambda", {"function": "math.lgamma"}, {}),
            ("TFOpLambda", {"function": "math.sin"}, {}),
            ("TFOpLambda", {"function": "io.write_file"}, {}),
            ("TensorFlowOpLayer", {"node_def": {"op": "PyFunc"}}, {}),
        )
    assert all(name in str(caught.value) for name in ("tf.math.lgamma", "tf.io.write_file", "PyFunc"))
    assert "sin" not in str(caught.value)
    assert caught.value.exit_status == 4


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (("TFOpLambda", {"function": "__operators__.eq"}, {}), "did not save all operands"),
        (("TFOpLambda", {"function": "linalg.diag"}, {"k": 1}), "argument 'k'"),
        (
            ("TensorFlowOpLayer", {"node_def": {"op": "Relu", "attr": {"cap": {"f": 1}}}}, {}),
            "argument 'cap'",
        ),
        (("InstanceProperty", {"attr_name": "row_splits"}, {}), r"\.row_splits"),
        (("InstanceMethod", {"attr_name": "to_sparse"}, {}), r"\.to_sparse\(\)"),
    ],
)
def test_refusals(load, step, words):
    with pytest.raises(kerasimport.KerasImportError, match=words):
        load(step)


@pytest.mark.parametrize("method", ["lanczos3", "nearest"])
def test_a_resizing_layer_of_a_huge_size_is_refused(load, method):
    settings = {"height": 10**7, "width": 2, "interpolation": method}
    with pytest.raises(kerasimport.KerasImportError, match="resizes a side"):
        load(("TFOpLambda", {"function": "expand_dims"}, {"axis": -1}), ("Resizing", settings, {}))


def test_a_property_and_a_method(load):
    model = load(
        ("InstanceMethod", {"attr_name": "sum"}, {"args": [1], "kwargs": {}}),
        ("InstanceProperty", {"attr_name": "T"}, {}),
    )
    x = np.arange(24, dtype="float32").reshape(4, 2, 3)
    np.testing.assert_array_equal(model.predict(x), x.sum(1).T)
