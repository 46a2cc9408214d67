"""What a lowering notes of each call, so that a writer can put the same layer in its place."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kerasimport.binding.scope import Scope
from kerasimport.ir import DType, Graph, Tensor
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.frozen import frozen
from kerasimport.support.structures import leaves, replace_leaves


@frozen
class Slot:
    """Stands for one of a call's tensors among its arguments."""

    number: int


@dataclass(frozen=True, eq=False)
class CallSite:
    """One call of a layer or of a model. Its tensors are the network's `marks`, which outlast rewriting."""

    path: str
    spec: LayerSpec = field(repr=False)
    parent: CallSite | None = field(repr=False)
    is_part: bool  # Whether a layer holds it, as opposed to a model.
    dtype: DType
    # The positional and the named arguments, if the class is Keras's own.
    arguments: tuple[Sequence[object], Mapping[str, object]] | None


class Mark(NamedTuple):
    site: CallSite
    role: Literal["input", "mask", "output"]
    number: int


class Sites:
    def __init__(self, is_built_in: Callable[[LayerSpec], bool]) -> None:
        self._is_built_in = is_built_in
        self._marks: dict[Hashable, Tensor] = {}
        self._current: CallSite | None = None

    @contextmanager
    def entering(
        self, scope: Scope, dtype: DType, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Iterator[CallSite]:
        spec, outer, arguments = scope.spec, self._current, None
        if not spec.applies_function and self._is_built_in(spec):
            inputs = leaves([args, kwargs], Tensor)
            slots = {x: Slot(number) for number, x in enumerate(inputs)}
            arguments = replace_leaves((args, kwargs), Tensor, slots.__getitem__)
        self._current = CallSite(scope.path, spec, outer, bool(scope.attribute), dtype, arguments)
        try:
            yield self._current
        finally:
            self._current = outer

    def mark(
        self,
        site: CallSite,
        inputs: Sequence[Tensor],
        masks: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
    ) -> None:
        self._marks |= {Mark(site, "input", number): x for number, x in enumerate(inputs)}
        self._marks |= {Mark(site, "mask", n): mask for n, mask in enumerate(masks) if mask is not None}
        self._marks |= {Mark(site, "output", number): y for number, y in enumerate(outputs)}

    def marks_in(self, graph: Graph) -> dict[Hashable, Tensor]:
        """In the order in which the calls ended."""
        return {mark: x for mark, x in self._marks.items() if graph.uses[x]}
