import numpy as np
import pytest

import kerasimport
from kerasimport.check.random_inputs import random_probe


def draw(path, limits=None, **options):
    model = kerasimport.load(path, **options).lowered
    return random_probe(model, list(model.network.outputs.values()), limits or kerasimport.Limits()).inputs[0]


def pool(size):
    return "MaxPooling2D", {"pool_size": [size, size], "strides": [size, size], "padding": "valid"}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_ids_span_the_table_and_some_steps_are_masked(sequential, dtype):
    table = ("Embedding", {"input_dim": 500, "output_dim": 1, "mask_zero": True}, np.ones((500, 1)))
    lstm = ("SimpleRNN", {"units": 1, "activation": "tanh", "use_bias": False}, [[1]], [[1]])
    ids = draw(sequential([None], table, lstm, dtype=dtype))
    assert np.array_equal(ids, ids.round())
    assert 250 < ids.max() < 500
    assert ids[0, -1] == ids[1, 0] == ids.min() == 0


def test_a_masking_layer_meets_its_value(sequential):
    rnn = ("SimpleRNN", {"units": 1, "activation": "tanh", "use_bias": False}, [[1], [1]], [[1]])
    masked = (draw(sequential([6, 2], ("Masking", {"mask_value": -7.0}), rnn)) == -7).all(-1)
    assert 0 < masked.sum() < masked.size


def test_open_sizes_grow_until_every_layer_fits(sequential):
    _, height, width, _ = draw(sequential([None, None, 1], pool(8), pool(8))).shape
    assert min(height, width) >= 64
    assert height != width


def test_a_size_that_only_one_value_fits_is_found(sequential):
    assert draw(sequential([None, 2], ("Reshape", {"target_shape": [46]}))).shape[1] == 23


def test_a_logarithm_gets_positive_inputs(sequential):
    log = kerasimport.converts("Log", mask="keep")(lambda layer, x: kerasimport.ops.log(x))
    assert draw(sequential([20], ("Log", {})), converters=[log]).min() > 0


def test_the_limit_on_tensors_binds(sequential):
    with pytest.raises(kerasimport.KerasImportError, match="tensor_elements"):
        draw(sequential([10**6, 10**6, 1], pool(2)))


def test_words_come_from_the_vocabulary(sequential):
    words = ["red", "green", "blue"]
    config = {"vocabulary": words, "num_oov_indices": 1, "output_mode": "int", "oov_token": "[UNK]"}
    drawn = set(draw(sequential([30], ("StringLookup", config), dtype="string")).flat)
    assert set(words) < drawn
    assert len(drawn) == 4


def test_outputs_that_are_all_nan_do_not_pass(command, sequential):
    sequential([1], ("Dense", {"units": 1, "use_bias": False, "activation": "linear"}, [[np.nan]]))
    assert "shows nothing" in command("convert model.h5", status=1).stdout


def test_a_constant_may_fix_the_number_of_rows(sequential):
    per_row = kerasimport.converts("PerRow", mask="keep")(lambda layer, x: x + np.ones((5, 2), "float32"))
    assert draw(sequential([2], ("PerRow", {})), converters=[per_row]).shape == (5, 2)


def test_what_switches_a_mask_is_zero_or_one(sequential):
    masking = kerasimport.converts("Masked", mask="drop")(
        lambda layer, x: kerasimport.ops.tanh(x) + (1 - x) * -1e9
    )
    assert set(draw(sequential([6], ("Masked", {})), converters=[masking]).flat) == {0, 1}
