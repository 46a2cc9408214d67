"""Text beyond the fixtures: export from token ids, and data that a lookup cannot take."""

import numpy as np
import pytest
from cases import Case

from kerasimport.errors import DataError, UsageError
from kerasimport.passes.token_ids import from_token_ids, token_id_graph
from kerasimport.runtime.cpu import CpuRunner
from kerasimport.runtime.feeding import arrange
from kerasimport.runtime.ort.session import OnnxRunner


@pytest.mark.parametrize(
    "name", ["k215_text_vectorization", "k3tf_text_longest", "k3tf_string_lookup", "k3tf_hashing"]
)
def test_onnx_from_token_ids_gives_keras_numbers(name):
    case = Case(name)
    model = case.load()
    network, vocabularies = from_token_ids(model.lowered.network)
    ids = CpuRunner(token_id_graph(model.lowered.network))(arrange(case.inputs, model.inputs))
    assert all(network.inputs[name].dtype == np.int64 for name in vocabularies)
    graph = model.lowered.bound(network.graph())
    case.check(OnnxRunner.from_graph(graph)(ids))


def test_vocabulary_is_in_id_order():
    model = Case("k3tf_string_lookup").load()
    text, numbers = model.inputs
    network, vocabularies = from_token_ids(model.lowered.network)
    assert list(network.inputs) == [text, *list(vocabularies)[1:], numbers]
    assert ["", "[UNK]", "cat", "émile"] in vocabularies.values()
    assert ["", "?", "dog"] in vocabularies.values()


def test_model_without_text_has_no_token_ids():
    with pytest.raises(UsageError, match="no token ids"):
        from_token_ids(Case("k3_categories").load().lowered.network)


def test_unknown_token_without_a_slot_is_an_error():
    case = Case("k215_categories")
    data = [case.inputs[0], np.full_like(case.inputs[1], 77)]
    with pytest.raises(DataError, match="77 is not in the vocabulary"):
        case.load().predict(data)
    with pytest.raises(DataError):
        case.load().predict(data, engine="onnxruntime")


def test_texts_without_any_token():
    case = Case("k215_text_vectorization")
    case.check(case.load().predict([[""]]), rows=slice(2, 3))
    ids, _ = Case("k215_text_longest").load().predict([np.array(["", "?"]), np.array(["cat", ""])])
    assert ids.shape == (2, 0)


def test_bag_of_words_rows_are_independent():
    assert not Case("k215_text_vectorization").load().rows_interact
