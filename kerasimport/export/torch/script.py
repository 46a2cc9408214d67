"""The steps that are written so far, with the variables, sizes and members that further ones can use."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kerasimport.errors import UnsupportedError
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.torch.spelling import as_tuple, call, dtype_text, unless
from kerasimport.export.torch.steps import ASSIGNMENT, MARK, CodeLine, Member, Place
from kerasimport.export.weights import recipe, stored_weights
from kerasimport.ir import Dim, DType, NDArray, Size, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.shaping import broadcast_constant
from kerasimport.ir.sizes import Atom, lone_atom

Axes: TypeAlias = tuple[int, ...]


class TorchValue(NamedTuple):
    """For each dimension of `text`, the axis of the IR's tensor. An axis of size 1 may have none."""

    text: str
    axes: Axes


@dataclass
class _Block:
    """The steps of a function or a loop, and what later steps in there can use."""

    steps: list[CodeLine] = field(default_factory=list)
    values: dict[Tensor, TorchValue] = field(default_factory=dict)
    sizes: dict[Size, str] = field(default_factory=dict)
    known: dict[object, str] = field(default_factory=dict)  # Variables that need not be computed again.
    neighbour: str = ""  # A tensor that tells the device.
    is_indented: bool = False


class Listing:
    """`loose` are the weights that no module may hold, since they are used in several ways."""

    def __init__(self, layers: LayerTree, loose: Container[str]) -> None:
        self.layers, self._loose = layers, loose
        self.members: dict[str, Member] = {}
        self.hints: dict[str, str] = {}  # The name that each variable would like to have, if any.
        self.block = _Block()
        self.place: Place = ()
        self._member_marks: dict[object, str] = {}

    def variable(self, hint: str = "") -> str:
        self.hints[mark := f"§v{len(self.hints)}"] = hint
        return mark

    def let(self, expression: str, hint: str = "") -> str:
        self.do(mark := self.variable(hint), expression)
        return mark

    def hold(self, expression: str, hint: str = "") -> str:
        """As `let`, unless it is a variable or a member already."""
        return expression if MARK.fullmatch(expression) else self.let(expression, hint)

    def do(self, left: str, right: str, form: str = ASSIGNMENT) -> None:
        self.block.steps.append(CodeLine(self.place, left, right, form))

    @contextmanager
    def indented(self, form: str, left: str = "", right: str = "") -> Iterator[None]:
        outer = self.block
        self.block = _Block(
            [], dict(outer.values), dict(outer.sizes), dict(outer.known), outer.neighbour, True
        )
        yield
        outer.steps.append(CodeLine(self.place, left, right, form, tuple(self.block.steps)))
        self.block = outer

    def size(self, size: Dim) -> str:
        if isinstance(size, int):
            return f"({size})"
        if size in self.block.sizes:
            return self.block.sizes[size]
        if atom := lone_atom(size):
            self.block.sizes[size] = self.let(self._formula(atom), "size")
            return self.block.sizes[size]
        text = ""
        for atoms, factor in sorted(size.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [self.size(Size((((atom,), 1),))) for atom in atoms]
            text += "+-"[factor < 0] + "*".join(
                factors + [str(abs(factor))] * (abs(factor) != 1 or not atoms)
            )
        return f"({text.removeprefix('+')})"

    def _formula(self, atom: Atom) -> str:
        if atom.kind == "symbol":
            raise UnsupportedError(f"it needs the size {atom.text!r}, which no tensor before it tells")
        operands = [self.size(each) for each in atom.operands]
        return " // ".join(operands) if atom.kind == "floordiv" else call(atom.kind, *operands)

    def shape(self, sizes: Iterable[Dim]) -> str:
        return as_tuple(map(self.size, sizes))

    def new(self, function: str, *arguments: str, dtype: DType, usual: str = "float32") -> str:
        """Call one of torch's functions that make a tensor, whose dtype is `usual` unless it is told."""
        own = unless(dtype_text(dtype), f"torch.{usual}")
        device = f"{self.block.neighbour}.device" if self.block.neighbour else None
        return call(f"torch.{function}", *arguments, dtype=own, device=device)

    # Members

    def can_hold(self, main: Tensor, *others: Tensor) -> bool:
        """Whether a module can have these as its weights. The others may be constants, which stay so."""

        def is_free(x: Tensor) -> bool:
            paths = stored_weights(x)
            flags = {self.layers.variables[path].trainable for path in paths}
            return len(flags) == 1 and x.dtype.kind == "f" and not any(path in self._loose for path in paths)

        return is_free(main) and all(is_free(x) or broadcast_constant(x) is not None for x in others)

    def module(self, role: str, constructor: str, **tensors: Tensor | None) -> str:
        held = {name: x for name, x in tensors.items() if x is not None}
        paths = frozenset(path for x in held.values() for path in stored_weights(x))
        if dtypes := {x.dtype for x in held.values() if x.dtype.kind == "f" and x.dtype != "float32"}:
            constructor += f".to({dtype_text(dtypes.pop())})"
        names = {self.layers.variables[path].name for path in paths} - {"bias"}
        if len(names) == 1 and (name := names.pop()).endswith("_kernel"):
            role = name.removesuffix("_kernel")
        how = constructor, *((name, recipe(x)) for name, x in held.items())
        return self._member(Member("module", "", role, constructor, held, paths, how))

    def weight(self, x: Tensor, path: str) -> str:
        name = self.layers.variables[path].name
        return self._member(Member("weight", "", name, "", {"": x}, frozenset([path]), path))

    def constant(self, value: NDArray, role: str = "constant") -> str:
        if value.ndim == 1 and value.dtype.kind == "i" and np.array_equal(value, np.arange(value.size)):
            return self.new("arange", str(value.size), dtype=value.dtype, usual="int64")
        dtype_text(value.dtype)
        how = value.dtype, value.shape, value.tobytes()
        return self._member(Member("constant", "", role, "", {"": p.Constant(value)()}, recipe=how))

    def _member(self, member: Member) -> str:
        layer = self.place[-1].path if self.place else ""
        mark = self._member_marks.setdefault((layer, member.recipe), f"§m{len(self._member_marks)}")
        self.members.setdefault(mark, replace(member, layer=layer))
        return mark
