"""Functions that this Python compiles, replayed and compared with calling them on numpy arrays."""

import base64
import marshal
from types import FunctionType

import numpy as np
import pytest
from contexts import context_of
from recorded_bytecode import X, load

from kerasimport import KerasImportError, dialects, interpreter, ops
from kerasimport.errors import LimitError, UnsupportedError

BATCH = np.stack([X, X[::-1] * 3])


def saved(function):
    code = marshal.dumps(function.__code__.replace(co_filename="/f.py"))
    return [base64.b64encode(code).decode(), function.__defaults__, None]


def array_changed_after_use(x):
    weights = np.ones(4)
    first = x * weights
    weights[1:3] = 5
    return first + x * weights


def array_changed_through_another_name(x):
    weights = np.arange(4.0)
    same, view = weights, weights[:2]
    same *= 2
    view += 1
    weights /= weights.sum()
    return x * same


def list_changed_through_another_name(x):
    parts = [x]
    same = parts
    same += [x * 2]
    return sum(parts)


def late_binding(x):
    scalings = [lambda v: v * k for k in range(3)]  # noqa: B023
    return scalings[0](x)


def exhausted_iterator(x):
    pairs = zip([1, 2], [3, 4])  # noqa: B905
    return x * len(list(pairs)) + len(list(pairs))


def repetition_by_an_array_s_integer(x):
    return sum([x] * np.prod([1, 3]))


def shape_compared_with_a_tuple(x):
    return x if x.shape[1:] == (4,) and x.shape[1:] != (4, 1) else -x


@pytest.mark.parametrize(
    "function",
    [
        array_changed_after_use,
        array_changed_through_another_name,
        list_changed_through_another_name,
        late_binding,
        exhausted_iterator,
        repetition_by_an_array_s_integer,
        shape_compared_with_a_tuple,
        lambda x: x / float(x.shape[0]) + len(x),
        lambda x: x[:, : min(x.shape[0], 3)],
        lambda x: x * int(np.ceil(x.shape[1] / 3)) * np.float32(0.5),
        lambda x: x.astype(int) + divmod(-7, 2)[0] + sorted({3, 1, 2})[0],
    ],
)
def test_replay_agrees_with_python(function):
    np.testing.assert_allclose(load(saved(function)).predict(BATCH), function(BATCH), rtol=1e-6)


def keyword_only(x, *, scale=2):
    return x * scale


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: sum(x * k for k in {1, 2}), "order the file does not tell"),
        (lambda x: sum(x for _ in range(x.shape[0])), "depends on the size batch"),
        (lambda x: x if x.shape[0] > 5 else -x, "a branch depends"),
        (lambda x: x if x._keras_mask is None else -x, "_keras_mask"),
        (lambda x: x * np.load("weights.npy"), r"np\.load"),
        (lambda x: x * T, "--define T=VALUE"),  # noqa: F821
        (keyword_only, "--define scale=VALUE"),
    ],
)
def test_what_is_unknown_at_import_is_refused(function, words):
    with pytest.raises(KerasImportError, match=words):
        load(saved(function))


def dict_changed_in_its_loop(x):
    table = {1: x}
    for key in table:
        table[key + 1] = x


def generator_that_reads_itself(x):
    items = (list(items) for _ in [x])  # noqa: F821
    return list(items)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: [x][1], "list index out of range"),
        (lambda x: {"a": x}["b"], "KeyError: 'b'"),
        (lambda x: x * (1 // (x.shape[1] - 4)), "by zero"),
        (lambda x: x * len(x.shape[1]), "has no len"),
        (lambda x: x * int("four"), "invalid literal"),
        (lambda x: {[1]: x}, "unhashable"),
        (lambda x: [x for _ in x.shape[1]], "not iterable"),
        (lambda x: x * max(x.shape[2:]), "empty"),
        (lambda x: (lambda a: a)(x, x), "takes 1 arguments, not 2"),
        (lambda x: abs(x, x), r"this call of abs\(\)"),
        (dict_changed_in_its_loop, "changed size"),
        (generator_that_reads_itself, "already executing"),
    ],
)
def test_what_python_would_raise_is_a_refusal(function, words):
    with pytest.raises((ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)):
        function(BATCH)
    with pytest.raises(UnsupportedError, match=words):
        load(saved(function))


def test_a_bug_of_ours_is_not_blamed_on_the_function(monkeypatch):
    monkeypatch.setattr(dialects, "operate", lambda *_: [].pop())
    function = interpreter.read_function(saved(lambda x: x + 1))
    with pytest.raises(IndexError):
        interpreter.replay(function, context_of("2.15.0"), {}, [ops.constant(X)], {})


def generators_in_a_long_chain(x):
    items = [x]
    for _ in range(2000):
        items = (item for item in items)
    return sum(items)


def test_generators_count_as_nested_calls():
    with pytest.raises(LimitError, match="nests calls"):
        load(saved(generators_in_a_long_chain))


def test_branches_that_fall_through_are_shown_in_linear_time():
    branch = "    if x[0]:\n        if x[1]: return 1\n        if x[2]: return 2\n"
    code = compile(f"def f(x):\n{branch * 40}    return x", "/f.py", "exec").co_consts[0]
    function = FunctionType(code.replace(co_name="<lambda>"), {})
    assert interpreter.describe(interpreter.read_function(saved(function)))["source"]


def test_a_result_that_is_no_tensor_becomes_one():
    np.testing.assert_array_equal(
        load(saved(lambda x: np.arange(3.0) * x.shape[1])).predict(BATCH), [0, 4, 8]
    )
