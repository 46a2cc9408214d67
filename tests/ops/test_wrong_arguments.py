"""A damaged config can give an op any setting and any rank. The op builds its nodes or refuses."""

import inspect
import random

import pytest

from kerasimport import ops
from kerasimport.errors import LimitError, ShapeError, UnsupportedError
from kerasimport.ir import BATCH, TensorType
from kerasimport.ir.primitives import Input

WRONG = [0, -1, 9, -9, 2**70, 1.5, None, "x", [], [0], [-1, -1], [1, 2, 3], [[1]], [[1, "a"]], [1, [2]], {}]
RIGHT = {
    "axis": -1, "axes": 1, "source": 0, "destination": -1, "shape": (2, -1), "order": None, "counts": [2],
    "sizes": (2, 2), "factors": (2, 2), "size": 2, "depth": 2, "count": 1, "slope": 0.1, "epsilon": 1e-3,
    "dtype": "int32", "value": 1, "pads": [(1, 1)] * 2, "equation": "ab,bc->ac", "box": (1, 1),
    "split": "whitespace", "ngrams": (1, 2), "length": 3,
}  # fmt: skip


def tensor(rng):
    shape = tuple(
        rng.choice([2, 2, 2, 2, 1, 0, 3, BATCH]) for _ in range(rng.choice([0, 1, 2, 2, 3, 4, 4, 9]))
    )
    return Input("x", TensorType(ops.constant(rng.choice([0.0, 0.0, 0, True])).dtype, shape))()


def arguments(parameter, rng):
    if parameter.name == "step":
        return [rng.choice([lambda x, states: (x, states), lambda x, states: (x, [x])])]
    if parameter.name == "condition" and "Callable" in str(parameter.annotation):
        return [lambda values: rng.choice([*values, True])]
    if parameter.name == "body":
        return [rng.choice([list, lambda values: values[::-1], lambda values: values[1:]])]
    if parameter.name in ("activation", "gate"):
        return [ops.tanh]
    if parameter.name == "window":
        return [ops.make_window([2, 2], 1, 1, "same")]
    if parameter.name in ("parts", "states", "values", "features", "operands"):
        tensors = [tensor(rng) for _ in range(rng.randrange(3))]
        return tensors if parameter.name == "operands" else [tensors]
    if "Tensor" in str(parameter.annotation) or parameter.name == "x":
        return [tensor(rng)]
    if rng.random() < 0.4:
        return [rng.choice(WRONG)]
    if parameter.default is not parameter.empty:
        return [parameter.default]
    return [RIGHT[parameter.name] if parameter.name in RIGHT else tensor(rng)]


def builds_nodes(name):
    function = getattr(ops, name)
    return inspect.isfunction(function) and "Tensor" in str(inspect.signature(function).return_annotation)


def subscript(x, key, other=None):
    return x[key, other], x[slice(key, other)], x[::key]


@pytest.mark.parametrize("name", [*filter(builds_nodes, ops.__all__), "subscript"])
def test_an_op_builds_or_refuses(name):
    function, rng, built = getattr(ops, name, subscript), random.Random(0), 0
    parameters = inspect.signature(function).parameters.values()
    for _ in range(600):
        args = [each for p in parameters if p.kind != p.KEYWORD_ONLY for each in arguments(p, rng)]
        try:
            function(*args)
            built += 1
        except (LimitError, ShapeError, UnsupportedError):
            pass
    assert built
