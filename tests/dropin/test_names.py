"""Every name imports, and one that is not offered says what to do."""

import json
import subprocess
import sys

import numpy as np
import pytest

from kerasimport import KerasImportError, keras
from kerasimport.keras import tensorflow as tf
from kerasimport.keras.applications.resnet50 import decode_predictions
from kerasimport.keras.datasets import imdb


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_unused_imports_do_no_harm():
    done = python("""
import kerasimport.keras; kerasimport.keras.install(); kerasimport.keras.install()
from tensorflow.keras.layers import *
from keras.layers.advanced_activations import LeakyReLU
from tensorflow.python.keras.callbacks import EarlyStopping
from keras_preprocessing.image import ImageDataGenerator, load_img
from tf_keras.models import load_model
from keras.src.saving import load_model as newer
from keras.utils.np_utils import to_categorical
import tensorflow.compat.v1 as tf
from kerasimport.keras import models, utils
tf.disable_v2_behavior()
with tf.get_default_graph().as_default():
    assert load_model is newer is models.load_model and load_img is utils.load_img and Dense
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_install_refuses_once_the_real_one_is_imported(tmp_path):
    (tmp_path / "tensorflow.py").touch()
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import kerasimport.keras; import tensorflow"
    done = python(f"{start}; assert tensorflow.__file__; kerasimport.keras.install()")
    assert "UsageError: The real tensorflow is already imported" in done.stderr


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda: keras.Sequential(), "code="),
        (lambda: keras.layers.Dense(3)(np.ones((1, 2))), "code="),
        (lambda: keras.applications.MobileNetV2(weights="imagenet"), "load_model"),
        (lambda: keras.preprocessing.image.ImageDataGenerator(), "load_img"),
        (lambda: tf.GradientTape(), "PyTorch"),
        (lambda: tf.random.normal([2]), "numpy.random"),
        (lambda: tf.signal.unheard_of(1), "numpy"),
    ],
)
def test_a_use_says_what_to_do(use, advice):
    with pytest.raises(KerasImportError, match=f"does not offer .*{advice}"):
        use()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    return tmp_path


def test_the_word_index_comes_from_the_cache_or_a_given_file(home):
    with pytest.raises(KerasImportError, match=r"put it at .*datasets.imdb_word_index\.json"):
        imdb.get_word_index()
    (home / "datasets").mkdir()
    (home / "datasets" / "imdb_word_index.json").write_text('{"film": 3}')
    (home / "own.json").write_text('{"plot": 4}')
    assert [imdb.get_word_index(), imdb.get_word_index(home / "own.json")] == [{"film": 3}, {"plot": 4}]


def test_the_class_index_comes_from_the_cache_or_a_given_file(home):
    scores = np.zeros((1, 1000))
    scores[0, [7, 3]] = 0.25, 0.75
    with pytest.raises(KerasImportError, match=r"put it at .*models.imagenet_class_index\.json"):
        decode_predictions(scores)
    (home / "models").mkdir()
    path = home / "models" / "imagenet_class_index.json"
    path.write_text(json.dumps({n: [f"n{n}", f"class {n}"] for n in range(1000)}))
    best = [[("n3", "class 3", 0.75), ("n7", "class 7", 0.25)]]
    assert decode_predictions(scores, top=2) == best
    assert decode_predictions(scores, 2, path.rename(home / "own.json")) == best
    (home / "own.json").write_text("<html>")
    with pytest.raises(KerasImportError, match="no valid JSON"):
        decode_predictions(scores, path=home / "own.json")
