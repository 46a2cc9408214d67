"""The forms that OpenVINO, OpenCV or tract misread unless the exporter respells them."""

from op_examples import EXAMPLES, Example, weight

from kerasimport import ops
from kerasimport.ir.primitives import Activation, Cell, Recurrent
from kerasimport.ir.primitives.text import Bincount, Lookup, Vocabulary


def recur(x, kind, reverse=False, scale=1.0, reset_after=False, mask=None):
    cell = Cell(kind, Activation("tanh"), Activation("sigmoid"), reset_after)
    width = 4 * cell.gates
    weights = weight(x, x.shape[2], width) * scale, weight(x, 4, width), weight(x, *[2] * reset_after, width)
    masks, states = [] if mask is None else [mask], [ops.zeros((x.shape[0], 4))] * cell.states
    return Recurrent(cell, (reverse,), True, bool(masks), bool(masks)).apply(x, *masks, *weights, *states)


def whole(x, dtype="int64"):
    return ops.cast(x * 9, dtype)


def floats(x):
    return ops.cast(x, "float32")


def looked_up(x, factor, slots):
    vocabulary = Vocabulary([-1] * slots + [key * factor for key in (7, -3, 0, 12, 5)], range(slots))
    return floats(Lookup(vocabulary, False)(whole(x) * factor))


def two_readers(x):
    sequence = recur(x, "lstm")[0]
    return [recur(sequence, "lstm", scale=scale)[0] for scale in (1, 0.5)]


def own_softmax(x, max_axes, sum_axes):
    return (y := ops.exp(x - ops.max(x, max_axes, keepdims=True))) / ops.sum(y, sum_axes, keepdims=True)


def own_norm(x):
    centred = x - ops.mean(x, (1, 2), keepdims=True)
    spread = ops.sqrt(ops.mean(centred**2, (1, 2), keepdims=True) + 1e-3)
    return centred / spread * weight(x, 3) + weight(x, 3) * 2


def convolved(x, filters):
    return ops.conv(x, weight(x, 2, 3, filters))


FUNCTIONS = {
    "reverse": lambda x: [recur(x, kind, reverse=True)[0] for kind in ("simple", "gru", "lstm")],
    "packed": lambda x: [y for r in (False, True) for y in recur(x, "lstm", r, mask=x[..., 0] > 0)[:2]],
    "last h, then a cell": lambda x: recur(ops.repeat(recur(x, "gru")[1][:, None], 3, 1), "simple")[1],
    "all of an LSTM": lambda x: recur(x, "lstm"),
    "one feature": lambda x: recur(x[..., :1], "gru", reset_after=True),
    "two readers": two_readers,
    "large softplus": lambda x: ops.softplus(x * 100),
    "small log_softmax": lambda x: ops.log_softmax(x * 500),
    "softmax of two axes": lambda x: (y := ops.exp(x)) / ops.sum(y, (1, 2), keepdims=True),
    "max and sum apart": lambda x: [own_softmax(x, 1, 2), own_softmax(x * 2, (1, 2), 2)],
    "sum that drops its axis": lambda x: (y := ops.exp(x[:1, :3])) / ops.sum(y, 2),
    "own log_softmax": lambda x: (
        (y := x * 500 - ops.max(x * 500, 2, keepdims=True)) - ops.log(ops.sum(ops.exp(y), 2, keepdims=True))
    ),
    "own norm of two axes": own_norm,
    "convolution taken away": lambda x: [weight(x, 4) - convolved(x, 4), 1 - convolved(x, 1)],
    "convolution as divisor": lambda x: weight(x, 4) / (convolved(x, 4) + 20),
    "broadcast residual": lambda x: convolved(x, 4) + convolved(x, 1),
    "small sigmoid": lambda x: ops.log(ops.sigmoid(x * 20)),
    "small softplus": lambda x: ops.log(ops.softplus(x * 20)),
    "cast integers": lambda x: [
        floats(ops.sign(whole(x))),
        floats(ops.pad(whole(x), [(0, 0), (1, 2), (0, 1)], value=7)),
    ],
    "huge mask": lambda x: ops.softmax(ops.where(x > -1.5, x, -1e30), 1),
    "no softplus": lambda x: ops.log(ops.exp(x) + 2),
    "no hard swish": lambda x: Activation("hard_sigmoid", 1 / 6, 0.5)(x) * (x + 1),
    "own gelu": lambda x: x * (ops.tanh((x + x * x * x * 0.044715) * 0.7978845608) + 1) * 0.5,
    "fused output": lambda x: [y := ops.sigmoid(x), x * y],
    "offset norm": lambda x: ops.layer_norm(ops.round(x * 3) * 3 + 300, weight(x, 3), weight(x, 3), 1e-3),
    "flags": lambda x: floats(ops.pad(ops.equal(x > 0, x > 1), [(0, 0), (1, 0), (0, 0)])),
    "no NaN": lambda x: ops.where((x <= 0) | ops.isnan(x) | ops.isinf(x), 0, ops.maximum(x, 0)),
    "wrapping cast": lambda x: [floats(ops.cast(whole(x) * 100, dtype)) for dtype in ("uint8", "int8")],
    "remainders": lambda x: [floats(whole(x) % -4), floats(-7 // (ops.abs(whole(x, "int32")) + 1))],
    "close keys": lambda x: [looked_up(x, 1, 1), looked_up(x, 1, 3)],
    "far keys": lambda x: [looked_up(x, 10_000, 1), looked_up(x, 10_000, 3)],
    "counts": lambda x: floats(Bincount(6)(whole(x))),
}
UNPORTABLE = [
    each
    for each in EXAMPLES
    if each.name in ("while", *(f"segments by {how}" for how in ("prod", "max", "min")))
]
RESPELT = [Example(name, function) for name, function in FUNCTIONS.items()]
PORTABLE = [each for each in EXAMPLES if each not in UNPORTABLE] + RESPELT
