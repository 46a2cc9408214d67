"""A Keras 3 model as it is to be written: layers and ops, their calls, and the tensors between those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from kerasimport.ir import NDArray, Tensor, TensorType
from kerasimport.ir.types import dtype_text
from kerasimport.spec.entries import Saved
from kerasimport.support.structures import leaves

LAYERS, OPS = "keras.layers", "keras.src.ops"


@dataclass(eq=False)
class Piece:
    """One of Keras's objects: a layer, an op or a model."""

    name: str  # What it would like to be called.
    class_name: str
    config: Saved
    module: str = LAYERS
    weights: Mapping[str, NDArray] = field(default_factory=dict)  # By their places below its group.
    owns: frozenset[str] = frozenset()  # The paths of the imported weights that those are made of.
    states: Mapping[str, str] = field(default_factory=dict)  # The network's names, and the paths below it.
    body: Body | None = None
    is_original: bool = False  # Whether the name is the user's, and so comes before invented ones.

    @property
    def is_op(self) -> bool:
        return self.module.startswith(OPS)


@dataclass(frozen=True, eq=False)
class PieceCall:
    """One call of a piece, with a PieceOutput in place of each tensor."""

    piece: Piece
    args: Sequence[object] = ()
    kwargs: Mapping[str, object] = field(default_factory=dict)

    @cached_property
    def operands(self) -> list[PieceOutput]:
        return leaves([self.args, self.kwargs], PieceOutput)


@dataclass(frozen=True)
class PieceOutput:
    use: PieceCall
    index: int
    type: TensorType = field(compare=False)
    # The mask that Keras hangs on it, in each of `matching.RELEASES`. Empty if there is none in any.
    masks: tuple[Tensor | None, ...] = field(default=(), compare=False)


Held: TypeAlias = PieceOutput | NDArray


@dataclass(frozen=True, eq=False)
class Body:
    """What a model computes. Its inputs and outputs are PieceOutputs, or lists or dicts of those."""

    inputs: object
    outputs: object
    was_sequential: bool = False

    @cached_property
    def uses(self) -> list[PieceCall]:
        """Each after those that it reads."""
        return [use for use, is_finished in self._search() if is_finished]

    @cached_property
    def pieces(self) -> list[Piece]:
        """In the order of Keras's `model.layers`, by which a weights file numbers them."""
        depths: dict[PieceCall, int] = defaultdict(int)
        of_piece: dict[Piece, int] = defaultdict(int)
        for use in reversed(self.uses):
            depths[use] = of_piece[use.piece] = max(depths[use], of_piece[use.piece])
            for x in use.operands:
                depths[x.use] = max(depths[x.use], depths[use] + 1)
        met = dict.fromkeys(use.piece for use, _ in self._search())
        return sorted(met, key=lambda piece: -of_piece[piece])

    @cached_property
    def is_sequential(self) -> bool:
        """Whether it was a Sequential, and is still a chain of layers that take nothing but one tensor."""
        ends = leaves([self.inputs, self.outputs], PieceOutput)
        if not self.was_sequential or len(ends) != 2 or len(self.pieces) != len(self.uses):
            return False
        return ends[1].index == 0 and all(
            not use.piece.is_op
            and list(use.args) == [PieceOutput(before, 0, ends[0].type)]
            and not use.kwargs
            and not _has_more_outputs(use.piece)
            for before, use in zip(self.uses, self.uses[1:], strict=False)
        )

    def models(self, seen: set[Body] | None = None) -> Iterator[Body]:
        """The models in it and then itself, each once, in the order in which Keras finishes loading them."""
        seen = set() if seen is None else seen
        for piece in self.pieces:
            if piece.body and piece.body not in seen:
                seen.add(piece.body)
                yield from piece.body.models(seen)
        yield self

    def _search(self) -> Iterator[tuple[PieceCall, bool]]:
        """Depth first from the outputs, as Keras goes: each use when it is met, and when it is finished."""
        seen, pending = set(), [(y.use, False) for y in reversed(leaves(self.outputs, PieceOutput))]
        while pending:
            use, is_finished = pending.pop()
            if is_finished or use not in seen:
                yield use, is_finished
            if use not in seen:
                seen.add(use)
                pending += [(use, True), *((x.use, False) for x in reversed(use.operands))]


def _has_more_outputs(piece: Piece) -> bool:
    if piece.body:
        return not isinstance(piece.body.outputs, PieceOutput)
    loop = piece.config["layer"]["config"] if piece.class_name == "Bidirectional" else piece.config
    return bool(loop.get("return_state")) or piece.config.get("merge_mode", "") is None


def model_piece(name: str, body: Body, trainable: bool = True, is_original: bool = False) -> Piece:
    kind = ("Sequential", "keras") if body.is_sequential else ("Functional", "keras.src.models.functional")
    return Piece(name, kind[0], {"trainable": trainable}, kind[1], body=body, is_original=is_original)


def identity(name: str, is_original: bool = False) -> Piece:
    return Piece(name, "Identity", {"trainable": True, "autocast": False}, is_original=is_original)


def input_value(name: str, type: TensorType, masks: tuple[Tensor | None, ...] = ()) -> PieceOutput:
    config = {"batch_shape": known_sizes(type), "dtype": dtype_text(type.dtype)}
    return PieceOutput(PieceCall(Piece(name, "InputLayer", config, is_original=True)), 0, type, masks)


def known_sizes(type: TensorType) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in type.shape]


def entry(class_name: str, config: Saved, module: str = LAYERS) -> Saved:
    """An object as Keras 3 saves it."""
    return {"module": module, "class_name": class_name, "config": config, "registered_name": None}
