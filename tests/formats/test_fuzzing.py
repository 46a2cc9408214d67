"""Any input gives a model or a KerasImportError."""

import random

import pytest
from formats.fuzzing import TARGETS, outcome
from onnx import TensorProto

from kerasimport.formats.tensorflow.protobuf import Message


@pytest.mark.parametrize("target", TARGETS)
def test_mutations(target):
    assert "refused" in {outcome(target, seed) for seed in range(40)}


@pytest.mark.parametrize("seed", range(20))
def test_the_wire_reader_agrees_with_protobuf(seed):
    rng = random.Random(seed)
    numbers = [rng.choice([-1, 1]) * rng.getrandbits(rng.randrange(64)) for _ in range(seed)]
    name, strings = "é层" * seed**2, [rng.randbytes(rng.randrange(300)) for _ in range(seed)]
    encoded = TensorProto(dims=numbers, int64_data=numbers, name=name, string_data=strings)
    message = Message(encoded.SerializeToString())
    assert message.numbers(1) == message.numbers(7) == numbers  # One field is packed, and one is not.
    assert (message.text(8), [bytes(chunk) for chunk in message.chunks(6)]) == (name, strings)
