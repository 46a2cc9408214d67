"""Each Python's bytecode gives what that Python computed, and reads back as source."""

import base64
import marshal
import warnings

import numpy as np
import pytest
from recorded_bytecode import (
    FOLDER,
    RECORDED,
    VERSIONS,
    X,
    function,
    load,
    marshalled,
    run_on_vector,
    saved_on_windows,
)

from kerasimport import KerasImportError, KerasImportWarning, interpreter
from kerasimport.interpreter.bytecode.inference import infer

SOURCES = {
    paragraph.split()[1]: paragraph.partition("\n")[2].strip()
    for paragraph in (FOLDER / "functions.txt").read_text().split("\n\n")
}


def runnable(version):
    return {name: case["output"] for name, case in RECORDED[version].items() if "output" in case}


def source(version, name):
    return interpreter.describe(interpreter.read_function(function(version, name)))["source"]


@pytest.mark.parametrize("version", VERSIONS)
def test_replay_gives_what_the_interpreter_gave(version):
    for name, expected in runnable(version).items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", KerasImportWarning)
            got = run_on_vector(function(version, name))
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6, err_msg=name)


def test_python_2_divides_and_rounds_in_its_own_way():
    assert runnable("2.7")["division"] != runnable("3.6")["division"]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_true_version_is_among_those_inferred(version):
    for name in runnable(version):
        assert tuple(map(int, version.split("."))) in infer(marshalled(version, name)).versions, name


def test_keras_1_saves_the_bytes_as_text():
    code, *rest = function("2.7", "closure")
    text = marshalled("2.7", "closure").decode("raw_unicode_escape")
    np.testing.assert_array_equal(run_on_vector([text, *rest]), run_on_vector([code, *rest]))
    np.testing.assert_allclose(run_on_vector(marshalled("3.5", "ninety_two").decode("latin-1")), X * 92)


@pytest.mark.parametrize("version", VERSIONS)
def test_source_is_as_written(version):
    for name in ("arithmetic", "comparisons", "slices", "division", "keywords", "comprehension", "shapes"):
        assert "f = " + source(version, name) == SOURCES[name]
    assert source(version, "closure") == "scale = 3\nshift = 0.25\nlambda x: x * scale - shift"
    assert source(version, "imports") == SOURCES["imports"]


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_source_means_the_same_as_the_code(version):
    """The source of our own fixtures, compiled by this Python and replayed, gives the recorded results."""
    for name in (
        "choice",
        "chain",
        "generator",
        "locals",
        "branches",
        "loops",
        "containers",
        "inner_functions",
    ):
        text, namespace = source(version, name), {}
        exec(f"f = {text}" if text.startswith("lambda") else text, namespace)
        code = base64.b64encode(marshal.dumps(namespace["f"].__code__.replace(co_filename="/f.py"))).decode()
        got = run_on_vector([code, namespace["f"].__defaults__, None])
        np.testing.assert_allclose(got, runnable(version)[name], rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("version", VERSIONS)
def test_damage_from_windows_is_repaired(version):
    damaged = 0
    for name in set(runnable(version)) - {"ninety_two", "forty_seven"}:
        code = marshalled(version, name)
        if b"\\" in code:
            damaged += 1
            repaired = interpreter.read_function(saved_on_windows(version, name)).readings[0]
            assert (repaired.program, repaired.doubt) == (infer(code).program, None), name
    assert damaged >= 3


@pytest.mark.parametrize("version", ["2.7", "3.6", "3.11", "3.14"])
def test_damage_with_two_readings_is_refused(version):
    with pytest.raises(KerasImportError, match=r"Windows.*more than one way"):
        load(saved_on_windows(version, "ninety_two"))


def test_a_47_is_trusted_from_posix_and_doubted_from_an_unknown_system():
    np.testing.assert_allclose(
        load(saved_on_windows("3.8", "forty_seven", b"/a/m.py")).predict(X[None])[0], X * 47
    )
    with pytest.warns(KerasImportWarning, match="does not say where it was saved"):
        np.testing.assert_allclose(run_on_vector(function("3.8", "forty_seven")), X * 47)


def test_code_that_two_versions_read_differently_is_refused():
    # A branch to 6, which is a byte offset up to 3.9 and counts words in 3.10. Both targets make sense.
    code = marshalled("3.10", "ninety_two")
    plain = bytes([124, 0, 100, 1, 20, 0, 83, 0])
    forked = bytes([124, 0, 114, 6, 9, 0, 124, 0, 1, 0, 9, 0]) + plain
    assert plain in code and code.endswith(b"\x02\x00\x00\x00\x08\x00")
    code = code.replace(b"\x08\x00\x00\x00" + plain, b"\x14\x00\x00\x00" + forked)
    with pytest.raises(KerasImportError, match=r"one thing in Python 3.8 to 3.9 and another in 3.10"):
        load(function("3.10", "ninety_two", code[:-6] + bytes([4, 0, 0, 0, 0, 1, 20, 0])))
