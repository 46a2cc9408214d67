"""Lets several models share a layer.

Keras's loader numbers a layer's calls across all models, and its saver within each. So only the first
functional model can name a shared layer's results. The others call it through a Sequential of their own.
"""

from collections import Counter
from dataclasses import replace

from kerasimport.export.keras3.pieces import Body, Piece, PieceCall, PieceOutput, input_value, model_piece
from kerasimport.support.structures import replace_leaves


def wrap_shared_layers(model: Piece) -> None:
    assert model.body
    holders = {piece.body: piece for body in model.body.models() for piece in body.pieces} | {
        model.body: model
    }
    loaded: set[Piece] = set()
    for body in list(model.body.models()):
        if not body.is_sequential and not loaded.isdisjoint(body.pieces):
            holders[body].body = _rewritten(body, loaded)
        loaded.update(body.pieces)


def _rewritten(body: Body, shared: set[Piece]) -> Body:
    new: dict[PieceCall, PieceCall] = {}

    def moved(values: object) -> object:
        return replace_leaves(values, PieceOutput, lambda x: replace(x, use=new[x.use]))

    for use in body.uses:
        args, kwargs = replace_leaves([use.args, use.kwargs], PieceOutput, moved)
        new[use] = PieceCall(_wrapper(use) if use.piece in shared else use.piece, args, kwargs)
    return Body(moved(body.inputs), moved(body.outputs))


def _wrapper(use: PieceCall) -> Piece:
    piece, own = use.piece, input_value("input", use.operands[0].type)
    body = Body(own, PieceOutput(PieceCall(piece, [own]), 0, own.type), was_sequential=True)
    return model_piece(f"{piece.name}_shared", body, piece.config.get("trainable", True))


def models_to_flatten(root: Body) -> frozenset[str]:
    """The names of the nested models that share a layer which no Sequential can call."""
    models = {piece.body: piece.name for body in root.models() for piece in body.pieces if piece.body}
    counts = Counter(piece for body in root.models() for piece in body.pieces)

    def can_be_wrapped(use: PieceCall) -> bool:
        is_plain = list(use.args) == use.operands[:1] and use.kwargs.keys() <= {"mask", "training"}
        return is_plain and _wrapper(use).class_name == "Sequential"

    uses = [use for body in root.models() for use in body.uses if counts[use.piece] > 1]
    awkward = {use.piece for use in uses if not can_be_wrapped(use)}
    return frozenset(name for body, name in models.items() if not awkward.isdisjoint(body.pieces))
