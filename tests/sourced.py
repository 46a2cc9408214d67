"""Small files of weights, and source to open them with. The expected values are worked out in numpy."""

import textwrap

import numpy as np
from samples import layer, load, sequential, write_h5

PRELUDE = """import numpy as np, tensorflow as tf
from tensorflow import keras
from tensorflow.keras.layers import *
from tensorflow.keras.models import Model, Sequential
"""
_RNG = np.random.default_rng(0)
X, KERNEL, BIAS, GAIN = (_RNG.normal(size=shape).astype("float32") for shape in [(4, 2), (2, 3), 3, 2])
LINEAR = X @ KERNEL + BIAS


class Project:
    """A folder with `weights.h5`, of one Dense layer, and `model.h5`, whose one layer is a `Mine`."""

    def __init__(self, folder):
        self.folder = folder
        self.weights = self.store("weights.h5", {"dense": {"dense/kernel:0": KERNEL, "dense/bias:0": BIAS}})

    def store(self, name, weights, **attributes):
        return write_h5(self.folder / name, None, weights, **attributes)

    def custom(self, weights=None, **config):
        model = sequential(layer("Mine", "mine", **config))
        return write_h5(self.folder / "model.h5", model, {"mine": weights or {}})

    def write(self, text, name="train.py", prelude=PRELUDE):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(prelude + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def open(self, text, file=None, **options):
        return load(file or self.weights, code=self.write(text), **options)


def gives(model, expected):
    assert not model.warnings, model.warnings
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-5, atol=1e-6)
