"""At least one use of every op and setting, with numpy's own result where numpy has the function."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasimport import ops
from kerasimport.ir.arithmetic import binary, unary
from kerasimport.ir.primitives import Activation, Cell, Identity, Recurrent, SumRows
from kerasimport.ir.primitives.elementwise import (
    ACTIVATIONS,
    ARITHMETIC,
    COMPARISONS,
    FLOAT_FUNCTIONS,
    ROUNDINGS,
)

ROWS = 2  # No other axis has this size, so an operand that starts with it has the batch.


@dataclass(frozen=True)
class Example:
    name: str
    function: Any
    shapes: tuple = ((ROWS, 5, 3),)
    reference: Any = None
    unknown: tuple = (1,)
    domain: tuple = (-2, 2)

    def arrays(self, dtype="float32"):
        rng = np.random.default_rng(len(self.name))
        return [rng.uniform(*self.domain, shape).astype(dtype) for shape in self.shapes]

    def __str__(self):
        return self.name


def weight(like, *shape):
    return ops.constant(np.random.default_rng(sum(shape)).normal(0, 0.5, shape), like.dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf)
ACTIVATION_FORMULAS = {
    "linear": lambda x: x,
    "relu": lambda x: np.where(x > 0, x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.3 * x),
    "elu": lambda x: np.where(x > 0, x, 0.3 * (np.exp(x) - 1)),
    "clip": lambda x: np.clip(x, 0.3, 0.6),
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda x: np.clip(0.3 * x + 0.6, 0, 1),
    "tanh": np.tanh,
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}
DOMAINS = dict.fromkeys(["log", "log1p", "sqrt", "arccosh", "power"], (1.1, 3))
DOMAINS |= dict.fromkeys(["arcsin", "arccos", "arctanh", "tan"], (-0.9, 0.9))
PAIR = ((ROWS, 5, 3), (3,))
IMAGE = ((ROWS, 7, 6, 4),)


def elementwise():
    for name in sorted(ACTIVATIONS):
        yield Example(name, Activation(name, 0.3, 0.6), reference=ACTIVATION_FORMULAS[name], domain=(-6, 6))
    for name in sorted(FLOAT_FUNCTIONS | ROUNDINGS | {"negative", "absolute", "sign", "isnan", "isinf"}):
        reference, domain = getattr(np, name, erf), DOMAINS.get(name, (-3, 3))
        yield Example(name, lambda x, name=name: unary(name, x), reference=reference, domain=domain)
    for name in sorted(ARITHMETIC | COMPARISONS):
        function, domain = lambda a, b, name=name: binary(name, a, b), DOMAINS.get(name, (-3, 3))
        yield Example(name, function, PAIR, getattr(np, name), domain=domain)
    for dtype in ("int32", "int8"):
        yield Example(
            f"{dtype} division",
            lambda x, dtype=dtype: [ops.cast(x * 9, dtype) // 4, ops.cast(x * 9, dtype) % -4],
            reference=lambda x: [(x * 9).astype(int) // 4, (x * 9).astype(int) % -4],
        )
    yield Example(
        "logic",
        lambda x: [
            ops.where(x > 0, x > 1, x < -1),
            ops.logical_xor(x > 0, x > 1),
            ops.where(x > 0, x, x * x),
        ],
        reference=lambda x: [abs(x) > 1, (x > 0) & (x <= 1), np.where(x > 0, x, x * x)],
    )
    yield Example("identities", lambda x: Identity()(x) + ops.stop_gradient(x) * 0, reference=lambda x: x)


def like_numpy(name, call, shapes=((ROWS, 5, 3),), unknown=(1,)):
    """A call that reads the same with `ops` and with numpy."""
    return Example(name, lambda *x: call(ops, *x), shapes, lambda *x: call(np, *x), unknown)


def shaping():
    yield like_numpy("reshape", lambda m, x: [m.reshape(x, (x.shape[0], -1)), m.reshape(x, (-1, 3, 1))])
    yield like_numpy("moved reshape", lambda m, x: m.reshape(m.transpose(x, (0, 2, 1)), (x.shape[0], -1)))
    yield like_numpy("concatenate", lambda m, x: m.concatenate([x, x[:, 1:] * 2], 1))
    yield like_numpy(
        "slices", lambda m, x: [x[:, 1::2], x[:, ::-2, 1], x[:, -2:], x[:, 3:0:-1, None], x[:, -1]]
    )
    yield like_numpy("repeat", lambda m, x: [m.repeat(x, 3, 1), m.tile(x, (1, 3, 4))])
    yield like_numpy("take", lambda m, x: [m.take(x, [[0, -1], [1, 1]], 1), m.take(x, 2, -1)])
    yield like_numpy("take along", lambda m, x: m.take_along_axis(x, m.argmax(x, 1)[:, None], 1))
    yield like_numpy("sizes", lambda m, x: x * x.shape[1] + m.arange(x.shape[1])[:, None] + x.shape[1] // 2)
    for mode in ("constant", "reflect", "symmetric", "edge", "wrap"):
        yield like_numpy(f"pad {mode}", lambda m, x, mode=mode: m.pad(x, [(0, 0), (2, 3), (0, 1)], mode))


def reductions():
    for name in ("sum", "mean", "max", "min", "prod", "var"):
        yield like_numpy(
            name, lambda m, x, name=name: [getattr(m, name)(x, 1), getattr(m, name)(x, (0, 2), keepdims=True)]
        )
    yield like_numpy("cumsum", lambda m, x: [m.cumsum(x, 1), m.argmin(x, 2)])
    yield like_numpy(
        "matmul", lambda m, a, b: [a @ b, m.einsum("bti,bsi->bts", a, a)], ((ROWS, 5, 3), (3, 4))
    )
    yield Example(
        "top k",
        lambda x: ops.top_k(x, 3, 1),
        reference=lambda x: [-np.sort(-x, 1)[:, :3], np.argsort(-x, 1)[:, :3]],
    )
    yield Example(
        "softmax",
        lambda x: [ops.softmax(x, 1), ops.exp(ops.log_softmax(x, 1))],
        reference=lambda x: [np.exp(x) / np.exp(x).sum(1, keepdims=True)] * 2,
    )
    yield Example(
        "layer norm",
        lambda x, scale, offset: ops.layer_norm(x, scale, offset, 0.1),
        (*PAIR, (3,)),
        lambda x, scale, offset: (
            (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.1) * scale + offset
        ),
    )
    yield Example(
        "sum rows",
        lambda x: SumRows(2)(x[0, :3], ops.constant([1, 1, 0])),
        reference=lambda x: np.stack([x[0, 2], x[0, 0] + x[0, 1]]),
    )


def spatial():
    def example(name, function, *shapes):
        return Example(name, function, (*IMAGE, *shapes), unknown=(1, 2))

    for border in ("valid", "same", "causal"):
        yield example(
            f"conv {border}",
            lambda x, k, b=border: ops.conv(x, k, (2, 1), b, (2, 2)) + weight(x, 3),
            (3, 2, 4, 3),
        )
    yield example("conv groups", lambda x, k: ops.conv(x, k, 2, "same", groups=2), (3, 2, 2, 6))
    yield example("conv depthwise", lambda x, k: ops.depthwise_conv(x, k, (1, 2), "same"), (3, 2, 4, 2))
    yield example("conv 1d", lambda x, k: ops.conv(x[:, :, 0], k, 1, "causal", 2), (3, 4, 5))
    for border, strides in (("valid", (2, 4)), ("same", (2, 3))):
        yield example(
            f"transposed {border}",
            lambda x, k, b=border, s=strides: ops.conv_transpose(x, k, s, b) + weight(x, 3),
            (3, 2, 3, 4),
        )
    for pool in (ops.max_pool, ops.average_pool):
        yield example(
            pool.__name__,
            lambda x, pool=pool: [pool(x, (3, 2), 2, "same"), pool(x, 2, (3, 4), "same"), pool(x, 2)],
        )
        yield example(
            f"padded {pool.__name__}",
            lambda x, pool=pool: pool(ops.pad(x - 3, [(0, 0), (1, 1), (1, 0), (0, 0)]), 3, 2),
        )
    yield example("upsample", lambda x: [ops.upsample(x, (3, 2)), ops.upsample(x[:, 0], (3,))])
    for method, coordinates in (
        ("linear", "half_pixel"),
        ("linear", "asymmetric"),
        ("linear", "align_corners"),
        ("cubic", "half_pixel"),
    ):
        yield example(
            f"{method} {coordinates}",
            lambda x, m=method, c=coordinates: ops.interpolate(x, (x.shape[1] * 2, 4), m, c),
        )
    yield example(
        "flatten and dense",
        lambda x: (
            ops.reshape(ops.conv(x, weight(x, 2, 2, 4, 3))[:, :3, :2], (x.shape[0], 18)) @ weight(x, 18, 3)
        ),
    )
    yield example(
        "dense between convolutions", lambda x: ops.max_pool(ops.max_pool(x, 2) @ weight(x, 4, 3), 2)
    )


def recurrent(kind, activation, gate, reset_after=False, masked=False, hold=False):
    cell = Cell(kind, activation, gate, reset_after)

    def function(x, state):
        # Row 0 has gaps, and row 1 has no step at all.
        mask = [(x[..., 0] > 0) & ops.equal(ops.arange(x.shape[0]), 0)[:, None]] * masked
        results = []
        for reverse, first in ((False, state), (True, ops.zeros(state.shape, x.dtype))):
            bias = weight(x, 2, 4 * cell.gates) if reset_after else weight(x, 4 * cell.gates)
            weights = weight(x, 3, 4 * cell.gates) * (0.5 + reverse), weight(x, 4, 4 * cell.gates), bias
            results += Recurrent(cell, (reverse,), True, masked, hold).apply(
                x, *mask, *weights, *[first] * cell.states
            )
            results += Recurrent(cell, (reverse,), False, masked).apply(
                x * 2, *mask, *weights, *[state] * cell.states
            )
        return results

    name = (
        f"{kind} {activation.function} {gate.function}"
        + " after" * reset_after
        + " masked" * masked
        + " hold" * hold
    )
    return Example(name, function, ((ROWS, 7, 3), (ROWS, 4)))


def loops():
    tanh, gate = Activation("tanh"), Activation("sigmoid")
    for kind in ("simple", "gru", "lstm"):
        yield recurrent(kind, tanh, gate, masked=True, reset_after=kind == "gru")
        yield recurrent(kind, tanh, gate, masked=True, hold=True)
        for name in ("linear", "relu", "leaky_relu", "elu", "hard_sigmoid", "softsign", "silu"):
            yield recurrent(kind, Activation(name, 0.3, 0.6), Activation("hard_sigmoid", 0.2, 0.5))

    def convolving(x, kernel):
        def step(item, states):
            h = ops.tanh(item + ops.conv(states[0], kernel, padding="same"))
            return h * 2, [h]

        outputs, last = ops.rnn(step, x, [x[:, 0]], x[:, :, 0, 0] > 0, reverse=True)
        return [outputs, *last]

    yield Example("scan", convolving, (*IMAGE, (3, 4, 4)), unknown=(1, 2), domain=(-0.5, 0.5))


def halvings(x, scale):
    while np.abs(x).max() > 0.3:
        x = np.tanh(x * scale.mean() * 0.1 + x * 0.5)
    return x


def by_segment(x, combine):
    """Of the five steps, the first and the last two are segment 2, and segment 1 is empty."""
    return np.stack([combine(x[:, 1:3], 1), x[:, 0] * 0 + 7, combine(x[:, [0, 3, 4]], 1)])


def control():
    def halving(x, scale):
        def trip(values):
            return [ops.tanh(values[0] * ops.mean(scale) * 0.1 + values[0] * 0.5)]

        return ops.while_loop(lambda values: ops.max(ops.abs(values[0])) > 0.3, trip, [x])

    def guarded(x):  # The branch that is not taken has a bad index, and gives NaN.
        bad = ops.cast(ops.max(x) + 99, "int32")
        return ops.cond(ops.max(x) > 9, lambda: ops.sqrt(-ops.abs(x)) + x[:, bad][:, None], lambda: x * 2)

    yield Example("while", halving, ((ROWS, 5, 3), (3,)), halvings)
    yield Example("cond", guarded, reference=lambda x: x * 2)
    for how, combine in {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}.items():
        yield Example(
            f"segments by {how}",
            lambda x, how=how: ops.segment_reduce(
                ops.moveaxis(x, 1, 0), ops.constant([2, 0, 0, 2, 2]), 3, how, 7
            ),
            reference=lambda x, combine=combine: by_segment(x, combine),
        )


EXAMPLES = [*control(), *elementwise(), *shaping(), *reductions(), *spatial(), *loops()]
