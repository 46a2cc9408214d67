"""Write the benchmark models as HDF5 files or SavedModels, each with 16 rows of inputs and Keras's outputs.

Runs in Keras 2.15, the newest release whose files every peer reads, and in Keras 3.
Usage: python models.py OUT_DIR [NAME...]
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

ROWS = 16
WORDS = 20_000


def chain(source, *steps):
    return keras.Sequential([source, *steps])


def mnist_cnn():
    blocks = [(layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D()) for filters in (32, 64)]
    head = layers.Flatten(), layers.Dense(10, activation="softmax")
    return chain(keras.Input((28, 28, 1)), *blocks[0], *blocks[1], *head)


def resnet50():
    return keras.applications.ResNet50(weights=None, classifier_activation=None)


def mobilenet_v2():
    return keras.applications.MobileNetV2(weights=None, classifier_activation=None)


def masked_bilstm():
    readers = [layers.Bidirectional(layers.LSTM(64, return_sequences=first)) for first in (True, False)]
    embedding = layers.Embedding(WORDS, 128, mask_zero=True)
    return chain(keras.Input((200,), dtype="int32"), embedding, *readers, layers.Dense(4))


def wavenet():
    def causal(x, dilation=1, activation=None):
        return layers.Conv1D(32, 2, padding="causal", dilation_rate=dilation, activation=activation)(x)

    samples = keras.Input((4096, 1))
    trunk, branches = causal(samples), []
    for dilation in (1 << level for level in range(10)):
        unit = layers.Multiply()([causal(trunk, dilation, "tanh"), causal(trunk, dilation, "sigmoid")])
        branches.append(layers.Conv1D(32, 1)(unit))
        trunk = layers.Add()([trunk, branches[-1]])
    total = layers.ReLU()(layers.Add()(branches))
    return keras.Model(samples, layers.Conv1D(16, 1)(total))


def transformer():
    def residual(x, change):
        return layers.LayerNormalization()(layers.Add()([x, change]))

    ids = keras.Input((128,), dtype="int32")
    x = layers.Embedding(WORDS, 256)(ids)
    for _ in range(4):
        x = residual(x, layers.MultiHeadAttention(num_heads=4, key_dim=64)(x, x))
        wide = layers.Dense(1024, activation="gelu")(x)
        x = residual(x, layers.Dense(256)(wide))
    pooled = layers.GlobalAveragePooling1D()(x)
    return keras.Model(ids, layers.Dense(4)(pooled))


class EncoderBlock(layers.Layer):
    def __init__(self):
        super().__init__()
        self.attention = layers.MultiHeadAttention(num_heads=4, key_dim=64)
        self.wide, self.narrow = layers.Dense(1024, activation="gelu"), layers.Dense(256)
        self.norms = [layers.LayerNormalization(), layers.LayerNormalization()]

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x))
        return self.norms[1](x + self.narrow(self.wide(x)))


def traced_transformer():
    blocks = [EncoderBlock() for _ in range(4)]
    head = layers.GlobalAveragePooling1D(), layers.Dense(4)
    return chain(keras.Input((128,), dtype="int32"), layers.Embedding(WORDS, 256), *blocks, *head)


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = layers.Embedding(WORDS, 128, mask_zero=True)
        self.reader, self.tags = layers.Bidirectional(layers.LSTM(64, return_sequences=True)), layers.Dense(9)

    def call(self, ids):
        return self.tags(self.reader(self.embedding(ids)))


MODELS = {b.__name__: b for b in (mnist_cnn, resnet50, mobilenet_v2, masked_bilstm, wavenet, transformer)}
MODELS |= {"traced_transformer": traced_transformer, "traced_tagger": Tagger}


def make_inputs(model, rng):
    shape = (ROWS, 200) if isinstance(model, Tagger) else (ROWS, *model.input_shape[1:])
    if not isinstance(model, Tagger) and "int" not in str(model.inputs[0].dtype):
        return rng.standard_normal(shape, "float32")
    # Up to half of each row is padding, in front, where Keras puts it.
    padding = np.arange(shape[1]) < rng.integers(shape[1] // 2, size=(ROWS, 1))
    return np.where(padding, 0, rng.integers(1, WORDS, shape)).astype("int32")


def fit_statistics(model, x):
    """With its initial moving statistics, a deep untrained net outputs only zeros."""
    normalizations = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for layer in normalizations:
        layer.momentum = 0.0
    if normalizations:
        model(x, training=True)


def write_models(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        keras.utils.set_random_seed(0)
        model = MODELS[name]()
        x = make_inputs(model, np.random.default_rng(0))
        fit_statistics(model, x)
        y = np.asarray(model(x))
        model.save(folder / (f"{name}.saved" if name.startswith("traced") else f"{name}.h5"))
        np.savez(folder / f"{name}.npz", input_0=x, output_0=y)


if __name__ == "__main__":
    write_models(Path(sys.argv[1]), sys.argv[2:] or [name for name in MODELS if "traced" not in name])
