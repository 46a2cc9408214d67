"""The part of a model that the user asks for. What lies outside it need not be importable."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TypeAlias

from kerasimport.errors import UsageError
from kerasimport.ir import BATCH, Dim, Graph, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import symbol
from kerasimport.passes.cut import cut
from kerasimport.support.frozen import frozen
from kerasimport.support.structures import as_names

GivenShape: TypeAlias = Sequence[int | None]
Starts: TypeAlias = Sequence[str] | Mapping[str, GivenShape | None]


class UnknownShapeError(UsageError):
    """The part starts at a tensor whose shape only the user knows."""


@frozen
class Part:
    """It starts and ends at the outputs of these layers. A start has a shape if the user gave one."""

    starts: Mapping[str, GivenShape | None] = field(default_factory=dict)
    ends: Sequence[str] = ()

    @classmethod
    def of(cls, inputs: Starts | None, outputs: Sequence[str] | None) -> "Part":
        """TensorFlow's `name:0` stands for `name`."""
        shapes = inputs if isinstance(inputs, Mapping) else dict.fromkeys(as_names(inputs))
        if others := [name for name in (*shapes, *as_names(outputs)) if not isinstance(name, str)]:
            raise UsageError(f"inputs= and outputs= take the names of layers, not {others[0]!r:.60}.")
        starts = {name.removesuffix(":0"): shape for name, shape in shapes.items()}
        return cls(starts, [name.removesuffix(":0") for name in as_names(outputs)])

    def __bool__(self) -> bool:
        return bool(self.starts or self.ends)

    def starts_within(self, path: str) -> bool:
        return any(name.startswith(f"{path}/") for name in self.starts)

    def stand_in(self, name: str, saved_shape: GivenShape | None, saved_dtype: str | None) -> Tensor:
        """An input in place of a tensor that cannot be computed."""
        shape = self.starts[name] or saved_shape
        if not shape:
            raise UnknownShapeError(
                f"The shape of {name!r} cannot be worked out, since that layer or one before it cannot be "
                f"imported. Give it, as in --input-shape {name}=-1,64 or inputs={{{name!r}: [None, 64]}}."
            )
        stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        sizes: list[Dim] = [
            symbol(f"{stem}_{axis}") if size in (None, -1) else int(size or 0)
            for axis, size in enumerate(shape)
        ]
        return Input(name, TensorType(as_dtype(saved_dtype or "float32"), (BATCH, *sizes[1:])))()

    def lacking(self, network: Network) -> list[str]:
        """The starts and ends that `network` does not have."""
        starts = [name for name in self.starts if name not in network.activations | network.inputs]
        return starts + [name for name in self.ends if name not in network.activations | network.outputs]

    def of_network(self, network: Network) -> Network:
        if lacking := self.lacking(network):
            raise UsageError(f"There is no layer {lacking[0]!r}. `kerasimport inspect` lists the layers.")
        starts = {name: (network.activations | network.inputs)[name] for name in self.starts}
        ends = {name: (network.activations | network.outputs)[name] for name in self.ends} or network.outputs
        inside = Graph(starts.values(), ends.values())
        kept = {name: y for name, y in network.activations.items() if inside.uses[y]}
        named = {f"end {name}": y for name, y in ends.items()} | {f"in {n}": y for n, y in kept.items()}
        part = cut(network, starts or None, named)
        return Network(
            part.inputs,
            {name: part.outputs[f"end {name}"] for name in ends},
            part.states,
            part.new_states,
            {name: part.outputs[f"in {name}"] for name in kept},
            marks=part.marks,
        )
