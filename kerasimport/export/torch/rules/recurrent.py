"""The three cells: PyTorch's modules where they are exact, and else the library's loops."""

from collections.abc import Sequence

from kerasimport import ops
from kerasimport.export.torch.builder import Builder, rule
from kerasimport.export.torch.modules import has_module
from kerasimport.export.torch.preparing import prepare
from kerasimport.export.torch.rules.elementwise import activation_text
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import as_tuple, call, listed, setting, unless
from kerasimport.ir import Graph, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ops.recurrence import cell_step

_NAMES = {"simple": "RNN", "gru": "GRU", "lstm": "LSTM"}


@rule(p.Recurrent)
def recurrent(g: Builder, op: p.Recurrent, *operands: Tensor) -> Sequence[TorchValue | str | None]:
    x, mask, directions = op.unpack(operands)
    cell, first = op.cell, directions[0]
    weights = [_weights(cell, direction) for direction in directions]
    if not all(g.can_hold(*each.values()) for each in weights):
        return _spelt_out(g, op, operands)
    sizes = first.kernel.shape[0], first.recurrent_kernel.shape[0]
    states = [] if all(map(is_zero, first.states)) else first.states
    # Over a batch of mixed lengths, nn.LSTM tells c only for a packed sequence, which cannot be exported.
    needs_c = op.masked and cell.kind == "lstm" and g.is_read(g.node.outputs[2])
    if not has_module(cell) or needs_c:
        results = [g.variable(hint) for hint in ("", "h", "c")[: 1 + cell.states]]
        arguments = g.read(x), *map(g.read, states)
        flags = None if mask is None else g.read(mask)
        g.do(listed(results), call(_looping_module(g, cell, sizes, weights[0]), *arguments, mask=flags))
    else:
        module, text = _own_module(g, cell, sizes, weights), g.read(x)
        start = [g.read(state, (-1, 0, 1)) for state in states]
        start = [as_tuple(start)] if len(start) == 2 else start
        if mask is None:
            return _unmasked(g, op, call(module, text, *start))
        y = g.let(call("skip_masked", module, text, g.read(mask), *start))
        h = f"{y}[:, -1]"
        if states:
            h = call("torch.where", f"{g.read(mask)}.any(1, keepdim=True)", h, g.read(states[0]))
        results = [y, h, y][: 1 + cell.states]  # Nothing reads c.
    if mask is not None and not op.hold:
        results[0] = call("torch.where", g.read(mask, (0, 1, 2)), results[0], "0.0")
    return [text if g.is_read(y) else None for y, text in zip(g.node.outputs, results, strict=True)]


def _weights(cell: p.Cell, direction: p.Direction[Tensor]) -> dict[str, Tensor]:
    """By PyTorch's names, in Keras's order of gates. cuDNN's LSTM has two biases, as PyTorch's has."""
    weights = {
        "weight_ih": ops.transpose(direction.kernel),
        "weight_hh": ops.transpose(direction.recurrent_kernel),
    }
    bias = direction.bias
    if bias.node.op == p.Reduce("sum", (0,), False) and bias.node.inputs[0].shape[0] == 2:
        bias = bias.node.inputs[0]
    if is_zero(bias):
        return weights
    return weights | ({"bias_ih": bias[0], "bias_hh": bias[1]} if bias.ndim == 2 else {"bias_ih": bias})


def _own_module(g: Builder, cell: p.Cell, sizes: ops.Shape, weights: list[dict[str, Tensor]]) -> str:
    tensors = {}
    for suffix, each in zip(("_l0", "_l0_reverse"), weights, strict=False):
        for name, weight in each.items():
            if cell.kind == "gru":
                update, reset, candidate = ops.split(weight, 3, 0)
                weight = ops.concatenate([reset, update, candidate], 0)
            tensors[name + suffix] = weight
        if "bias_ih" in each:
            tensors.setdefault(f"bias_hh{suffix}", ops.zeros(each["bias_ih"].shape, each["bias_ih"].dtype))
    constructor = call(
        f"nn.{_NAMES[cell.kind]}",
        *sizes,
        nonlinearity='"relu"' if cell.activation.function == "relu" else None,
        bias=unless("bias_ih" in weights[0], True),
        batch_first=True,
        bidirectional=len(weights) == 2 or None,
    )
    return g.module(_NAMES[cell.kind].lower(), constructor, **tensors)


def _looping_module(g: Builder, cell: p.Cell, sizes: ops.Shape, weights: dict[str, Tensor]) -> str:
    def function(op: p.Activation) -> str:
        text = activation_text(op, "x")
        return text.removesuffix("(x)") if text.endswith("(x)") else f"lambda x: {text}"

    constructor = call(
        f"Keras{_NAMES[cell.kind]}{'ResetAfter' * cell.reset_after}",
        *sizes,
        activation=unless(function(cell.activation), "torch.tanh"),
        gate=unless(function(cell.gate_activation), "torch.sigmoid"),
        biases=unless(len(weights) - 2, 1),
        dropout=setting(cell.dropout) if cell.dropout else None,
    )
    return g.module(_NAMES[cell.kind].lower(), constructor, **weights)


def _unmasked(g: Builder, op: p.Recurrent, text: str) -> list[str | None]:
    y, states = g.variable(), [g.variable(hint) for hint in "hc"[: op.cell.states]]
    g.do(f"{y}, {as_tuple(states) if len(states) == 2 else states[0]}", text)
    outputs, results = g.node.outputs, [y, *(g.let(f"{state}[0]", g.hints[state]) for state in states)]
    if len(op.reverse) == 2:
        units = outputs[0].shape[-1]
        results = [
            f"{y}[..., :{units}]",
            *results[1:],
            f"{y}[..., {units}:]",
            *(f"{state}[1]" for state in states),
        ]
        g.block.known[2, (outputs[0], outputs[1 + len(states)])] = y
    return [each if g.is_read(output) else None for output, each in zip(outputs, results, strict=True)]


def _spelt_out(g: Builder, op: p.Recurrent, operands: Sequence[Tensor]) -> list[TorchValue | None]:
    """For weights that are computed, or that something else uses too."""
    x, mask, directions = op.unpack(operands)
    cell, results = op.cell, []
    for reverse, kernel, recurrent, bias, states in directions:
        bias, second = (bias[0], bias[1]) if cell.reset_after else (bias, None)
        step = cell_step(cell.kind, recurrent, second, cell.activation, cell.gate_activation, cell.dropout)
        y, last = ops.rnn(step, x @ kernel + bias, states, mask, reverse, op.hold)
        results += [y, *last]
    wanted = {old: new for old, new in zip(g.node.outputs, results, strict=True) if g.is_read(old)}
    graph = prepare(Graph(dict.fromkeys(operands), wanted.values()), g.layers)
    values = dict(zip(wanted, graph.outputs, strict=True))
    outputs = g.node.outputs
    g.add(graph)
    return [g.value(values[y]) if y in values else None for y in outputs]
