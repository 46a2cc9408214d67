"""Tells Keras's layers from the custom ones that people gave the same name before Keras had it."""

from collections.abc import Callable

from kerasimport import Layer

from .third_party.matching import stranger


def saved_with(*keys: str) -> Callable[[Layer], None]:
    """The check for a class of which every Keras saves at least one of these settings."""

    def check(layer: Layer) -> None:
        # Only a saved layer has "trainable". One that a converter declares may rely on the defaults.
        if "trainable" in layer and not any(key in layer for key in keys):
            raise stranger(layer, "a Keras layer", f"no setting {keys[0]!r}")

    return check
