"""Collects the nodes of one ONNX graph, and hands each rule its operands in the layout that it asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.layout import Layout, Value, canonical, memory_order, plain, stored_shape
from kerasimport.ir import Dim, Graph, NDArray, Node, Shape, Size, Tensor, TensorType
from kerasimport.ir.found_sizes import size_finders
from kerasimport.ir.primitives import Constant, constant_value
from kerasimport.ir.sizes import Atom, new_atoms, symbol_name, symbols_in
from kerasimport.support.registry import Registry

Exporter: TypeAlias = Callable[..., Value | str | list[Value] | list[str]]
RULES = Registry[Exporter]()
# Registers `function(builder, op, *tensors)`. It gives a Value, a name in the plain layout, or a list.
rule = RULES.register


@dataclass
class OnnxNode:
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, object]
    domain: str = ""


@dataclass
class OnnxGraph:
    nodes: list[OnnxNode] = field(default_factory=list)
    inputs: list[tuple[str, TensorType]] = field(default_factory=list)
    outputs: list[tuple[str, TensorType]] = field(default_factory=list)


class OnnxBuilder:
    """A loop's body has a builder of its own, which shares names, constants and sizes with the `root`."""

    def __init__(self, opset: int, outer: OnnxBuilder | None = None) -> None:
        self.opset = opset
        self.root: OnnxBuilder = outer.root if outer else self
        self.graph = OnnxGraph()
        self.values: dict[Tensor, Value] = {}
        self.constants: dict[str, NDArray] = {}
        self.layer: str = outer.layer if outer else ""
        self.may_be_zero: set[str] = set()  # The symbols that count what the data selects.
        self._node: Node | None = None
        self._names: Counter[str] = Counter()
        self._made: dict[object, str] = {}
        self._size_sources: dict[str, tuple[str, int]] = {}

    # Running the rules

    def add(self, graph: Graph) -> None:
        """Emit the nodes of a graph whose inputs are already bound."""
        # A size that the data decides is found before any node reads it.
        stages = size_finders(graph) if self.root is self else []
        early = [Graph(graph.inputs, finders).nodes for finders in stages]
        for node in dict.fromkeys(chain(*early, graph.nodes)):
            if isinstance(node.op, Constant):
                continue
            self._node, self.layer = node, node.layer or self.layer
            try:
                results = RULES[type(node.op)](self, node.op, *node.inputs)
            except UnsupportedError as error:
                reason = str(error).rstrip(".")
                raise UnsupportedError(f"Layer {node.layer!r} cannot be exported: {reason}.") from None
            each: Sequence[Value | str] = results if isinstance(results, list) else [results]
            for y, result in zip(node.outputs, each, strict=True):
                self.bind(y, result if isinstance(result, Value) else Value(result, plain(y.ndim)))

    def bind(self, tensor: Tensor, value: Value) -> None:
        self.values[tensor] = value
        for place, size in enumerate(stored_shape(tensor.shape, value.layout)):
            if name := symbol_name(size):
                self.root._size_sources.setdefault(name, (value.name, place))

    @property
    def result(self) -> TensorType:
        """The type of the first result of the node that is being exported."""
        assert self._node is not None
        return self._node.types[0]

    # Emitting

    def name(self, hint: str) -> str:
        """A name that nothing else has."""
        names = self.root._names
        hint = name = hint.encode(errors="replace").decode().replace("\0", "?") or "value"
        while names[name]:
            name = f"{hint}_{names[hint]}"
            names[hint] += 1
        names[name] += 1
        return name

    def emit(self, op_type: str, *inputs: str, **attributes: object) -> str:
        return self.emit_many(op_type, 1, *inputs, **attributes)[0]

    def emit_many(self, op_type: str, count: int, *inputs: str, **attributes: object) -> list[str]:
        outputs = [self.name(f"{self.layer[-80:]}/{op_type}".lstrip("/")) for _ in range(count)]
        domain = str(attributes.pop("domain", ""))
        given = {key: value for key, value in attributes.items() if value is not None}
        self.graph.nodes.append(OnnxNode(op_type, list(inputs), outputs, given, domain))
        return outputs

    def constant(self, value: object, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(value, dtype)
        key = Constant(array) if array.size <= 16 else None
        if key is None or key not in self.root._made:
            name = self.name("constant" if key else f"{self.layer[-80:]}/weight")
            self.root.constants[name] = array
            self.root._made[key] = name
        return self.root._made[key]

    def ints(self, sizes: Sequence[Dim]) -> str:
        """A vector of int64, computed from the inputs' shapes where sizes are unknown."""
        if not any(isinstance(size, Size) for size in sizes):
            return self.constant(list(sizes), "int64")
        parts = [self.root._size(size) for size in sizes]
        return parts[0] if len(parts) == 1 else self.emit("Concat", *parts, axis=0)

    def scalar(self, size: Dim) -> str:
        return (
            self.constant(size, "int64") if isinstance(size, int) else self.emit("Squeeze", self.ints([size]))
        )

    def cast(self, name: str, dtype: DTypeLike) -> str:
        return self.emit("Cast", name, to=np.dtype(dtype))

    def reshape(self, name: str, before: Shape, after: Shape) -> str:
        if before == after:
            return name
        if 0 in after or any(symbols_in(size) & self.root.may_be_zero for size in after):
            if self.opset < 14:  # Reshape reads a 0 as "as before", unless it is told not to.
                raise UnsupportedError("reshaping a tensor that may be empty needs opset 14 or later")
            return self.emit("Reshape", name, self.ints(after), allowzero=1)
        kept = [isinstance(n, Size) and before[axis : axis + 1] == (n,) for axis, n in enumerate(after)]
        sizes = [0 if is_kept else n for is_kept, n in zip(kept, after, strict=True)]
        if sum(isinstance(size, Size) for size in sizes) == 1:
            sizes = [-1 if isinstance(size, Size) else size for size in sizes]
        return self.emit("Reshape", name, self.ints(sizes))

    # Reading operands

    def layout(self, x: Tensor) -> Layout:
        return self.values[x].layout if x in self.values else plain(x.ndim)

    def read(self, x: Tensor, layout: Layout | None = None) -> str:
        """The name of `x` in `layout`, by default the plain one. Constants are rearranged here and now."""
        wanted = canonical(x.shape, plain(x.ndim) if layout is None else layout)
        if (x, wanted) not in self._made:
            self._made[x, wanted] = self._arrange(x, wanted)
        return self._made[x, wanted]

    def _arrange(self, x: Tensor, wanted: Layout) -> str:
        order = memory_order(x.shape, wanted)
        if (array := constant_value(x)) is not None:
            moved = array.transpose([*order, *(axis for axis in range(x.ndim) if axis not in order)])
            return self.constant(moved.reshape([1 if axis is None else array.shape[axis] for axis in wanted]))
        name, layout = self.values[x]
        have = canonical(x.shape, layout)
        if memory_order(x.shape, have) == order:
            return self.reshape(name, stored_shape(x.shape, have), stored_shape(x.shape, wanted))
        if len(have) != len(wanted):
            fitted: Layout = (*memory_order(x.shape, have), *[None] * wanted.count(None))
            name = self.reshape(name, stored_shape(x.shape, have), stored_shape(x.shape, fitted))
            have = fitted
        units = iter(place for place, axis in enumerate(have) if axis is None)
        places = [next(units) if axis is None else have.index(axis) for axis in wanted]
        return self.emit("Transpose", name, perm=places)

    # Unknown sizes, each as a vector of one int64

    def _size(self, size: Dim) -> str:
        if isinstance(size, int):
            return self.ints([size])
        for atom in new_atoms(size, self._made):
            self._made[atom] = self._atom(atom)
        if size not in self._made:
            terms = []
            for atoms, factor in size.terms:
                factors = [self._made[atom] for atom in atoms]
                factors += [self.ints([factor])] * (factor != 1 or not atoms)
                terms.append(reduce(lambda a, b: self.emit("Mul", a, b), factors))
            self._made[size] = reduce(lambda a, b: self.emit("Add", a, b), terms)
        return self._made[size]

    def _atom(self, atom: Atom) -> str:
        operands = [self._size(operand) for operand in atom.operands]
        if atom.kind == "symbol":
            source, axis = self._size_sources[atom.text]
            return self.emit("Gather", self.emit("Shape", source), self.ints([axis]))
        if atom.kind == "floordiv":  # Div alone would round towards zero.
            return self.emit("Div", self.emit("Sub", operands[0], self.emit("Mod", *operands)), operands[1])
        return self.emit(atom.kind.title(), *operands)
