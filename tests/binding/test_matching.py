"""Where names and order disagree on whose weights are whose, the file settles it or the load is refused."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from samples import as_json, dense, layer, load, refusal, sequential, write_h5

from kerasimport import converts
from kerasimport.cli import main
from kerasimport.errors import UsageError

A, B, C = np.array([[1, 2], [3, 4]]), np.array([[0, 1], [5, 7]]), np.array([[2, 0], [1, 3]])
WIDE = np.array([[1, 0, 2], [0, 3, 1]])
FLAT = sequential(dense("a"), dense("b"))
NESTED = sequential(sequential(dense("a"), dense("b"), name="inner"))


def matrix(source, **options):
    return load(source, **options).predict(np.eye(2)).tolist()


@pytest.mark.parametrize(
    ("config", "stored"),
    [
        (FLAT, {"b": {"b/kernel:0": B}, "a": {"a/kernel:0": A}}),
        (NESTED, {"inner": {"b/kernel:0": B, "a/kernel:0": A}}),
    ],
)
def test_weights_that_fit_both_ways(config, stored, tmp_path):
    source, weights = as_json(config), write_h5(tmp_path / "w.h5", None, stored)
    refusal(source, "two ways", "a/kernel", "--match-weights", weights=weights)
    assert matrix(source, weights=weights, match_weights="name") == (A @ B).tolist()
    assert matrix(source, weights=weights, match_weights="order") == (B @ A).tolist()
    # A whole model's names are its writer's own.
    assert matrix(write_h5(tmp_path / "m.h5", config, stored)) == (A @ B).tolist()


@pytest.mark.parametrize("names", ["ab", "ba", "xy"])
@pytest.mark.parametrize("swapped", [False, True])
def test_weights_that_fit_one_way(names, swapped, tmp_path):
    entries = [(name, {f"{name}/kernel:0": value}) for name, value in zip(names, (A, WIDE), strict=True)]
    weights = write_h5(tmp_path / "w.h5", None, dict(entries[::-1] if swapped else entries))
    source = as_json(sequential(dense("a"), dense("b", 3)))
    if swapped and names != "ab":
        refusal(source, "do not fit", weights=weights)
    else:
        assert matrix(source, weights=weights) == (A @ WIDE).tolist()


def test_a_choice_that_cannot_be_followed(tmp_path):
    weights = write_h5(tmp_path / "w.h5", None, {"x": {"x/kernel:0": A}, "y": {"y/kernel:0": B}})
    refusal(as_json(FLAT), "under the name", weights=weights, match_weights="name")
    refusal(as_json(FLAT), "match_weights", weights=weights, match_weights="shape", kind=UsageError)


def test_the_choice_on_the_command_line(tmp_path):
    weights = write_h5(tmp_path / "w.h5", None, {"b": {"b/kernel:0": B}, "a": {"a/kernel:0": A}})
    (tmp_path / "m.json").write_text(json.dumps(FLAT))
    np.save(tmp_path / "x.npy", np.eye(2))
    files = [tmp_path / "m.json", tmp_path / "x.npy", "--weights", weights, "-o", tmp_path / "y.npy"]
    assert CliRunner().invoke(main, ["run", *map(str, files), "--match-weights", "order"]).exit_code == 0
    assert np.load(tmp_path / "y.npy").tolist() == (B @ A).tolist()


def block(tmp_path, declared, stored, nested=False):
    """A custom layer, named like one of its sublayers, that applies them in the order of `declared`."""

    @converts("Block")
    def convert(layer, x):
        for attribute, settings in declared.items():
            x = layer.sublayer(attribute, "Dense", **{"units": 2, "use_bias": False} | settings)(x)
        return x

    entry = layer("Block", "p", trainable=True)
    config = sequential(sequential(entry, name="inner") if nested else entry)
    tensors = {f"p/{scope}/kernel:0": value for scope, value in stored.items()}
    return write_h5(tmp_path / "m.h5", config, {"inner" if nested else "p": tensors}), {"converters": convert}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ({"p": {}, "q": {}}, {"q": B, "p": A}, A @ B),
        ({"one": {"name": "p"}, "two": {"name": "q"}}, {"q": B, "p": A}, A @ B),
        ({"p": {}, "q": {}}, {"dense_4": B, "p": A}, A @ B),
        ({"p": {}, "q": {}, "r": {"units": 3}}, {"dense": WIDE, "dense_1": B, "p": A}, A @ B @ WIDE),
        # Keras's own numbers say nothing of attributes that look like them.
        ({"dense_1": {}, "dense_2": {}}, {"dense": A, "dense_1": B}, A @ B),
        ({"dense_2": {}, "dense_1": {}}, {"dense_1": A, "dense_2": B}, A @ B),
        ({"a/0": {}, "b/0": {}, "a/1": {}}, {"dense": A, "dense_2": C, "dense_1": B}, A @ B @ C),
        ({"p": {"trainable": False}, "q": {}}, {"dense_1": B, "dense": A}, A @ B),
    ],
)
def test_names_settle_the_sublayers(declared, stored, expected, nested, tmp_path):
    path, options = block(tmp_path, declared, stored, nested)
    assert matrix(path, **options) == expected.tolist()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("declared", "stored"),
    [
        ({"p": {}, "q": {}, "r": {}}, {"dense": B, "dense_1": C, "p": A}),
        ({"p": {}, "q": {}}, {"dense_1": B, "dense": A}),
    ],
)
def test_names_contradict_the_order_and_do_not_settle_it(declared, stored, nested, tmp_path):
    path, options = block(tmp_path, declared, stored, nested)
    refusal(path, "Block", "order of `__init__`", **options)
