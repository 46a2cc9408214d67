"""The loss, the optimizer and the metrics of a written file. Keras, where it is installed, must load them."""

import json
from importlib.util import find_spec

import h5py
import numpy as np
import pytest
from cases import Case
from written_keras import config_of, in_keras

import kerasimport
from kerasimport.errors import KerasImportWarning

pytestmark = pytest.mark.filterwarnings("ignore:Skipping variable loading", "ignore::DeprecationWarning")


@pytest.fixture
def compiled(copy_case, tmp_path):
    """Gives a fixture another training config, and returns the one that is written."""

    def write(case="k215_digits", version="2.15.0", **training):
        with h5py.File(path := copy_case(case) / "model.h5", "a") as file:
            training = {"loss": "mse", "optimizer_config": saved("SGD", lr=0.5)} | training
            file.attrs.update(training_config=json.dumps(training), keras_version=version)
        model = kerasimport.load(path)
        if find_spec("keras"):
            keras_model = in_keras(model, tmp_path)
            outputs = [np.zeros_like(y) for y in Case(case).outputs]
            keras_model.train_on_batch(Case(case).inputs[0], outputs if outputs[1:] else outputs[0])
        return config_of(model, tmp_path)["compile_config"]

    return write


def saved(class_name, **config):
    return {"class_name": class_name, "config": config}


def test_an_old_optimizer_keeps_its_rate_and_decay(compiled):
    written = compiled(optimizer_config=saved("SGD", lr=0.5, decay=0.25, momentum=0.75, nesterov=True))
    settings = written["optimizer"]["config"]
    assert (written["loss"], settings["momentum"], settings["nesterov"]) == ("mean_squared_error", 0.75, True)
    assert settings["learning_rate"]["config"] == {
        "initial_learning_rate": 0.5,
        "decay_steps": 1,
        "decay_rate": 0.25,
    }


def test_a_schedule_loses_the_empty_name_that_keras_3_rejects(compiled):
    shape = {"initial_learning_rate": 0.5, "decay_steps": 4}
    written = compiled(optimizer_config=saved("Adam", learning_rate=saved("CosineDecay", name=None, **shape)))
    assert written["optimizer"]["config"]["learning_rate"]["config"] == shape


@pytest.mark.parametrize(("version", "key"), [("2.2.4", "global_clipnorm"), ("2.15.0", "clipnorm")])
def test_clipping_keeps_its_meaning_and_is_of_one_kind(version, key, compiled):
    with pytest.warns(KerasImportWarning, match="clipvalue"):
        written = compiled(version=version, optimizer_config=saved("SGD", clipnorm=2.0, clipvalue=0.5))
    assert written["optimizer"]["config"] == {key: 2.0}


def test_the_addons_weight_decay_takes_as_much_off_in_a_step(compiled):
    written = compiled(optimizer_config=saved("Addons>AdamW", learning_rate=0.25, weight_decay=0.125))
    assert written["optimizer"]["config"] == {"learning_rate": 0.25, "weight_decay": 0.5}


def test_metrics_keep_their_names_and_settings(compiled):
    area = {"name": "area", "multi_label": True, "from_logits": True, "summation_method": "minoring"}
    accuracy = saved("MeanMetricWrapper", name="accuracy", fn="categorical_accuracy")
    written = compiled(metrics=[[accuracy, saved("AUC", dtype="float32", **area)]], weighted_metrics=["mae"])
    assert (written["metrics"][0], written["metrics"][1]["config"]) == ("accuracy", area)
    assert written["weighted_metrics"] == ["mae"]


@pytest.mark.parametrize("metric", [saved("F1Score", num_classes=10), saved("Recall", smoothing=1)])
def test_a_metric_that_only_has_keras_name_is_left_out(metric, compiled):
    with pytest.warns(KerasImportWarning, match=metric["class_name"]):
        assert "metrics" not in compiled(metrics=[metric])


def test_gradients_go_on_accumulating(compiled):
    written = compiled(optimizer_config=saved("SGD", gradient_accumulation_steps=2))
    assert written["optimizer"]["config"] == {"gradient_accumulation_steps": 2}


def test_old_accuracy_follows_the_loss(compiled):
    (metric,) = compiled(version="2.2.4", loss="binary_crossentropy", metrics=["acc"])["metrics"]
    assert (metric["class_name"], metric["config"]) == ("BinaryAccuracy", {"name": "acc"})


def test_each_output_keeps_its_own_metrics(compiled):
    _, last = Case(name := "k215_loss_masked_steps").load().outputs
    wrapped = saved("MeanMetricWrapper", name=f"{last}_mae", fn="mean_absolute_error")
    for metrics in ({last: "mae"}, [[], [wrapped]]):
        assert compiled(name, metrics=metrics)["metrics"] == [[], ["mae"]]
