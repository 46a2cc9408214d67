"""Python's own control flow, for what no module runs."""

from kerasimport.export.torch.builder import Builder, plain, rule
from kerasimport.export.torch.preparing import prepare
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import call, listed
from kerasimport.ir import Graph, Tensor
from kerasimport.ir import primitives as p


def opened(g: Builder, body: Graph, own: int, outer: tuple[Tensor, ...]) -> Graph:
    """`body` on the outer tensors themselves, so that weights are seen as such.

    What does not depend on its first `own` inputs is written here, once, and is among the result's inputs.
    """
    body = prepare(body.rewrite(inputs=[*body.inputs[:own], *outer]), g.layers)
    varying = set(body.inputs[:own])
    for node in body.nodes:
        varying.update(node.outputs if varying.intersection(node.inputs) else ())
    read = [x for node in body.nodes if node.outputs[0] in varying for x in node.inputs]
    steady = [x for x in dict.fromkeys([*read, *body.outputs]) if x not in varying]
    g.add(Graph(outer, steady))
    return Graph([*body.inputs[:own], *steady], body.outputs)


@rule(p.While)
def while_loop(g: Builder, op: p.While, *operands: Tensor) -> list[TorchValue]:
    body = opened(g, op.body, op.carries, operands[op.carries :])
    hints = ["going", *["state"] * op.carries]
    carries = [
        TorchValue(g.let(g.read(x), hint), plain(x.ndim))
        for x, hint in zip(operands[: op.carries], hints, strict=False)
    ]
    with g.indented("while {right}:", right=carries[0].text):
        _trip(g, body, carries)
        _hand_on(g, body, carries)
    return carries


def _trip(g: Builder, body: Graph, values: list[TorchValue]) -> None:
    for x, value in zip(body.inputs, values, strict=False):
        g.bind(x, value)
    g.add(body)


def _hand_on(g: Builder, body: Graph, carries: list[TorchValue]) -> None:
    """All at once, since the new value of one may be the old value of another."""
    if carries:
        after = [g.read(y, carry.axes) for y, carry in zip(body.outputs, carries, strict=False)]
        g.do(listed(carry.text for carry in carries), listed(after))


@rule(p.Scan)
def scan(g: Builder, op: p.Scan, *operands: Tensor) -> list[TorchValue | str | None]:
    own, results = op.carries + op.sequences, g.node.outputs
    body = opened(g, op.body, own, operands[own:])
    # A state that a convolution reads has its channels first throughout.
    convolved = {node.inputs[0].type for node in body.nodes if isinstance(node.op, p.Conv)}
    orders = [
        (0, x.ndim - 1, *range(1, x.ndim - 1)) if x.type in convolved else plain(x.ndim)
        for x in body.inputs[:own]
    ]
    carries = [
        TorchValue(g.let(g.read(x, axes), "state"), axes)
        for x, axes in zip(operands[: op.carries], orders, strict=False)
    ]
    sequences = [(g.hold(g.read(x, g.order(x))), g.order(x)) for x in operands[op.carries : own]]
    wanted = {n: g.let("[]", "outputs") for n in range(op.carries, len(results)) if g.is_read(results[n])}
    step, steps = g.variable("t"), f"range({sequences[0][0]}.shape[{sequences[0][1].index(1)}])"
    with g.indented("for {left} in {right}:", step, call("reversed", steps) if op.reverse else steps):
        items = [
            TorchValue(f"{text}[{':, ' * axes.index(1)}{step}]", tuple(a - (a > 1) for a in axes if a != 1))
            for text, axes in sequences
        ]
        _trip(g, body, carries + items)
        lying = {n: g.order(body.outputs[n]) for n in wanted}
        for n, outputs in wanted.items():
            g.do(outputs, f"{outputs}.append({g.read(body.outputs[n], lying[n])})", "{right}")
        _hand_on(g, body, carries)
    stacked: dict[int, TorchValue] = {}
    for n, outputs in wanted.items():
        first, *others = (axis + (axis > 0) for axis in lying[n])
        stacked[n] = TorchValue(
            call("torch.stack", outputs + "[::-1]" * op.reverse, dim=1), (first, 1, *others)
        )
    return [*carries, *map(stacked.get, range(op.carries, len(results)))]
