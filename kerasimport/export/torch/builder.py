"""Turns nodes into steps, and keeps track of how each value lies, so that few need a permute."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence

from kerasimport.errors import UnsupportedError
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.torch.script import Axes, Listing, TorchValue
from kerasimport.export.torch.spelling import call, dtype_text, literal, per_axis, subscript
from kerasimport.export.torch.steps import CallOfLayer, CodeLine
from kerasimport.export.weights import MOVES
from kerasimport.ir import Graph, Node, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.types import STRING
from kerasimport.support.registry import Registry

# From the builder, the op and its operands, to a value for each result. Text lies as the IR's tensor does.
RULES = Registry[Callable[..., TorchValue | str | Sequence[TorchValue | str | None]]]()
rule = RULES.register


def plain(ndim: int) -> Axes:
    return tuple(range(ndim))


def completed(axes: Axes, ndim: int) -> Axes:
    """`axes` with those that they lack."""
    return plain(ndim) if list(axes) == sorted(axes) else (*axes, *(a for a in range(ndim) if a not in axes))


def _is_in_order(have: Axes, wanted: Axes) -> bool:
    return [axis for axis in have if axis in wanted] == [axis for axis in wanted if axis in have]


class UnwritableError(UnsupportedError):
    """It names the layer."""


class Builder(Listing):
    def __init__(self, layers: LayerTree, loose: Container[str]) -> None:
        super().__init__(layers, loose)
        self.node: Node  # The one whose rule is running.
        self._calls: Counter[str] = Counter()
        self._readers: dict[Tensor, list[Node | None]] = defaultdict(list)
        self._waiting: dict[Node, bool] = {}

    # Nodes

    def add(self, graph: Graph) -> None:
        for node in graph.nodes:
            for x in node.inputs:
                self._readers[x].append(node)
        for y in graph.outputs:
            self._readers[y].append(None)
        outer = self.place
        for node in graph.nodes:
            if self.waits(node.outputs[0]):
                continue
            chain = self.layers.chain(node.layer)
            place = tuple(CallOfLayer(path, self._calls[path]) for path in chain)
            self.place = place if place[: len(outer)] == outer else outer
            try:
                self._write(node)
            except UnwritableError:
                raise
            except UnsupportedError as error:
                raise UnwritableError(
                    f"Layer {node.layer!r} cannot be written for PyTorch: {error}."
                ) from error
        self.place = outer

    def waits(self, x: Tensor) -> bool:
        """Whether it is a weight or a constant, more or less, and so is written only where it is read."""
        node = x.node
        if node not in self._waiting:
            if isinstance(node.op, p.Broadcast | p.Cast):
                self._waiting[node] = isinstance(node.inputs[0].node.op, p.Constant | p.SizeValue)
            else:
                is_leaf = isinstance(node.op, p.Parameter | p.Constant | p.SizeValue)
                self._waiting[node] = is_leaf or (
                    isinstance(node.op, MOVES) and all(map(self.waits, node.inputs))
                )
        return self._waiting[node]

    def _write(self, node: Node) -> None:
        if any(x.dtype == STRING for x in (*node.inputs, *node.outputs)):
            raise UnsupportedError(
                "PyTorch has no strings. --from-token-ids makes it take ids in place of text"
            )
        for x in (*node.outputs, *(() if isinstance(node.op, p.Cast) else node.inputs)):
            dtype_text(x.dtype)
        if type(node.op) not in RULES:
            raise UnsupportedError(f"PyTorch has nothing like its {type(node.op).__name__}")
        for x in reversed(node.inputs):
            if x in self.block.values:
                self.bind(x, self.block.values[x])
        outer, self.node = getattr(self, "node", node), node
        results = RULES[type(node.op)](self, node.op, *node.inputs)
        self.node = outer
        values = [results] if isinstance(results, TorchValue | str) else results
        for y, value in reversed(list(zip(node.outputs, values, strict=True))):
            if value is not None:
                self.bind(y, value if isinstance(value, TorchValue) else TorchValue(value, plain(y.ndim)))

    def bind(self, y: Tensor, value: TorchValue) -> None:
        self.block.values[y] = value = value._replace(text=self.hold(value.text, "mask" * (y.dtype == bool)))
        if not self.waits(y):
            self.block.neighbour = value.text
            for dim, axis in enumerate(value.axes):
                if isinstance(size := y.shape[axis], Size):
                    self.block.sizes[size] = f"{value.text}.shape[{dim}]"

    def is_read(self, y: Tensor) -> bool:
        return bool(self._readers[y])

    def sole_reader(self, y: Tensor) -> Node | None:
        return self._readers[y][0] if len(self._readers[y]) == 1 else None

    def end_call(self) -> None:
        self._calls[self.node.layer] += 1

    # Values

    def value(self, x: Tensor) -> TorchValue:
        """As it lies. A weight is a member of the layer that reads it, so each read of one starts afresh."""
        if x in self.block.values:
            return self.block.values[x]
        self._write(x.node)
        return self.block.values.pop(x) if self.waits(x) else self.block.values[x]

    def order(self, x: Tensor) -> Axes:
        """An order of all its axes that is cheap to read."""
        axes = plain(x.ndim) if self.waits(x) else self.value(x).axes
        return completed(axes, x.ndim)

    def read(self, x: Tensor, axes: Axes | None = None) -> str:
        """`x` with these axes, by default its own. One that it lacks has size 1."""
        axes = plain(x.ndim) if axes is None else axes
        if (constant := p.constant_value(x)) is not None and constant.size != 1:
            own = [axis for axis in axes if 0 <= axis < x.ndim]
            array = constant.transpose([*own, *(axis for axis in range(x.ndim) if axis not in own)])
            return self.constant(array.reshape([constant.shape[a] if a in own else 1 for a in axes]))
        return self._arranged(x, self.value(x), axes)

    def read_to_broadcast(self, x: Tensor, axes: Axes) -> tuple[str, int]:
        """As `read`, but without the leading axes that it lacks. Also gives how many are left."""
        if (constant := p.constant_value(x)) is not None and constant.size != 1:
            axes = tuple(itertools.dropwhile(lambda axis: axis < 0 or x.shape[axis] == 1, axes))
            return self.read(x, axes), len(axes)
        value = self.value(x)
        axes = tuple(itertools.dropwhile(lambda axis: axis not in value.axes, axes))
        return self._arranged(x, value, axes), len(axes)

    def _arranged(self, x: Tensor, value: TorchValue, axes: Axes) -> str:
        text, have = value
        if have == axes:
            return text
        # PyTorch's CPU kernels can crash in `backward` if a tensor's strides have its channels last.
        is_image = len(axes) > 3 and list(axes) != sorted(axes) and not self.waits(x)
        wide = [[axis for axis in each if axis in have and x.shape[axis] != 1] for each in (have, axes)]
        stays = wide[0] if is_image and wide[0] == wide[1] and not _is_in_order(have, axes) else axes
        if surplus := [dim for dim, axis in enumerate(have) if axis not in stays]:
            text, have = f"{text}.squeeze({per_axis(surplus)})", tuple(a for a in have if a in stays)
        dims = [have.index(axis) for axis in axes if axis in have]
        if moved := [place for place, dim in enumerate(dims) if place != dim]:
            text = call(f"{text}.transpose", *moved) if len(moved) == 2 else call(f"{text}.permute", *dims)
            text += ".contiguous()" * is_image
        text = subscript(text, [":" if axis in have else "None" for axis in axes])
        is_permute = moved or stays is not axes
        return self._between_layers(value.text, text) if is_permute and not self.waits(x) else text

    def _between_layers(self, source: str, text: str) -> str:
        """A permute stands before the layer that needs it, where the model's next layers can use it too."""
        steps = self.block.steps
        depth = max(
            (n + 1 for n, each in enumerate(self.place) if self.layers.is_model(each.path)), default=0
        )
        model, layer, start = self.place[:depth], self.place[: depth + 1], len(steps)
        while layer != model and start and steps[start - 1].place[: depth + 1] == layer:
            start -= 1
        if any(source in step.sets for step in steps[start:]) or self.block.is_indented:
            return text
        if (model, text) not in self.block.known:
            self.block.known[model, text] = mark = self.variable()
            steps.insert(start, CodeLine(model, mark, text))
        return self.block.known[model, text]

    def number(self, x: Tensor) -> str | None:
        """`x` as a Python number, if it is one."""
        if x.dtype.kind not in "fiu":
            return None
        if (value := p.constant_value(x)) is not None:
            return literal(value.flat[0], x.dtype) if value.size == 1 else None
        source = x.node.inputs[0] if isinstance(x.node.op, p.Cast) else x
        return self.size(source.node.op.size) if isinstance(source.node.op, p.SizeValue) else None
