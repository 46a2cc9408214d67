"""The decorator that makes a function a converter."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from kerasimport.errors import UnsupportedError, UsageError

if TYPE_CHECKING:
    from kerasimport.importer.layer import Layer

MaskRule: TypeAlias = Literal["keep", "drop", "own"]
Key: TypeAlias = tuple[Literal["class", "layer", "activation"], str]

# The class under which all of Keras 3's op nodes are converted.
OP_NODE = "keras.ops"
# The activation under which a function of the table, or one that the user defines, is converted.
NAMED_FUNCTION = "<function>"


class AbandonedError(Exception):
    """A call has no outputs, for a reason that is already among the builder's problems."""


class MissingCodeError(UnsupportedError):
    """The file names code that it does not hold. A converter for `key` would stand in for it."""

    def __init__(self, message: str, key: Key | None = None) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, eq=False)
class Converter:
    """A function from a layer and its arguments to its outputs, and what it applies to."""

    function: Callable[..., Any]
    keys: tuple[Key, ...]
    mask: MaskRule | None = None
    inert: frozenset[str] = frozenset()
    check: Callable[[Layer], object] | None = None
    autocast: bool = True

    def __call__(self, layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(layer, *args, **kwargs)


def converts(
    *class_names: str,
    layer: str | Iterable[str] = (),
    activation: str | Iterable[str] = (),
    mask: MaskRule | None = None,
    inert: str | Iterable[str] = (),
    check: Callable[[Layer], object] | None = None,
    autocast: bool = True,
) -> Callable[[Callable[..., Any]], Converter]:
    """Make `function(layer, *inputs, **call_arguments)` a converter. Nothing is registered globally.

    Args:
        class_names: The layer classes that it converts.
        layer: Names or paths of single layers that it converts, such as a Lambda's.
        activation: Names of activations that it computes.
        mask: "keep" passes the input's mask on to the outputs, "drop" ends it, and "own" leaves it to the
            function. Without a rule, a mask that the function does not read is an error.
        inert: Config keys that do not matter for inference. Other keys that it does not read give a warning.
        check: Raises if the layer cannot be converted. It also runs where the layer's inputs are unknown.
        autocast: Whether float inputs are first cast to the layer's dtype, as Keras does.
    """
    if not all(isinstance(name, str) for name in class_names) or not (class_names or layer or activation):
        raise UsageError('Say what the function converts, as in @converts("MyLayer").')
    if mask not in (None, "keep", "drop", "own"):
        raise UsageError(f'mask must be "keep", "drop" or "own", not {mask!r}.')
    keys: list[Key] = [("class", name) for name in class_names]
    keys += [("layer", name) for name in _names(layer)]
    keys += [("activation", name) for name in _names(activation)]
    return lambda function: Converter(function, tuple(keys), mask, frozenset(_names(inert)), check, autocast)


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
