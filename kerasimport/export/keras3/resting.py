"""Calls with `training=False`. Keras 3.16 hands that flag on to whatever runs after the call.

Where that would reach a layer that acts in training, the flag is left out, and its layers are put to rest.
"""

import re

from kerasimport.export.keras3.pieces import Body, Piece, PieceCall
from kerasimport.spec.entries import Saved

_AMOUNTS = ("rate", "stddev", "dropout", "recurrent_dropout")
_HOLDERS = ("layer", "backward_layer", "cell", "cells")
_ACTING = re.compile(r"Random\w+|SpectralNormalization")


def flag_leaks(root: Body) -> bool:
    for body in root.models():
        for flagged in filter(_holds_flag, body.uses):
            earlier = {flagged, *Body([], flagged.operands).uses}
            if any(_acts(use) for use in body.uses if use not in earlier):
                return True
    return False


def at_rest(config: Saved) -> Saved:
    """Without dropout and noise."""

    def rested(saved: Saved | list[Saved]) -> object:
        return (
            [*map(rested, saved)] if isinstance(saved, list) else saved | {"config": at_rest(saved["config"])}
        )

    holders = {key: rested(config[key]) for key in _HOLDERS if config.get(key)}
    return config | holders | {key: 0.0 for key in _AMOUNTS if config.get(key)}


def acts_in_training(class_name: str, config: Saved) -> bool:
    held = [config[key] for key in _HOLDERS if config.get(key)]
    inner = [saved for each in held for saved in (each if isinstance(each, list) else [each])]
    return bool(
        _ACTING.fullmatch(class_name)
        or (class_name == "BatchNormalization" and config["trainable"])
        or any(config.get(key) for key in _AMOUNTS)
        or any(acts_in_training(saved["class_name"], saved["config"]) for saved in inner)
    )


def _holds_flag(use: PieceCall) -> bool:
    return "training" in use.kwargs or any(map(_holds_flag, _uses_in(use.piece)))


def _acts(use: PieceCall) -> bool:
    piece = use.piece
    acts = acts_in_training(piece.class_name, piece.config) or any(map(_acts, _uses_in(piece)))
    return acts and "training" not in use.kwargs


def _uses_in(piece: Piece) -> list[PieceCall]:
    return piece.body.uses if piece.body else []
