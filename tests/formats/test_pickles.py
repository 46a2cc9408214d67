"""A pickled model is cut out of its pickle, and nothing in the pickle is run."""

import bz2
import io
import lzma
import os
import pickle
import random
import zlib
from contextlib import suppress

import numpy as np
import pytest
from cases import Case
from samples import gives_keras_numbers, load, refusal, unpacked

from kerasimport import KerasImportError, Limits

NAME = "k215_sharded_keras"
ARCHIVE = Case(NAME).path.read_bytes()
PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


class Reduced:
    """Pickles as a call, as a Keras model does."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("payload", [ARCHIVE, np.frombuffer(ARCHIVE, "uint8").copy()], ids=["bytes", "array"])
def test_every_protocol(protocol, payload):
    content = pickle.dumps(Reduced(len, payload), protocol)
    gives_keras_numbers(NAME, content)
    assert not load(content).warnings


@pytest.mark.parametrize("pack", [zlib.compress, bz2.compress, lzma.compress])
def test_compressed_as_joblib_does(pack):
    packed = pack(pickle.dumps(Reduced(len, io.BytesIO(ARCHIVE))))
    gives_keras_numbers(NAME, packed)
    refusal(packed[:-40], "truncated")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_other_objects_are_named_and_never_run(protocol, tmp_path):
    loop = []
    loop.append(loop)
    held = {
        "trap": Reduced(os.mkdir, str(tmp_path / "ran")),
        "model": Reduced(len, ARCHIVE),
        (1, 2): [loop, {3}],
    }
    model = load(pickle.dumps(held, protocol))
    Case(NAME).check(model.predict(Case(NAME).inputs))
    assert "other objects" in model.warnings[0]
    assert not (tmp_path / "ran").exists()


def test_several_models_are_refused():
    other = unpacked("k215_container_h5")
    refusal(pickle.dumps([Reduced(len, ARCHIVE), Reduced(len, other)]), "2 Keras models")
    refusal(pickle.dumps(Reduced(len, ARCHIVE)) + pickle.dumps(Reduced(len, other)), "2 Keras models")


def test_cut_short_or_oversized():
    refusal(pickle.dumps(Reduced(len, ARCHIVE))[:-50], "truncated")
    refusal(b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"), "truncated")
    refusal(pickle.dumps(list(range(1000))), "config_bytes", limits=Limits(config_bytes=1000))


def test_damage_never_gives_a_traceback():
    content, rng, refused = unpacked("k224_pickled"), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[rng.randrange(len(damaged))] = rng.choice(b"(.0abdeglpstuRN\x85\x94")
        refused += 1
        with suppress(KerasImportError):
            load(bytes(damaged))
            refused -= 1
    assert refused
