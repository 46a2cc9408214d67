"""The decorator that makes a function a converter."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from kerasimport.errors import UsageError
from kerasimport.importer.layer import Layer
from kerasimport.ir import Tensor
from kerasimport.support.structures import as_names

MaskRule: TypeAlias = Literal["keep", "drop", "own"]
Key: TypeAlias = tuple[str, str]  # "class", "layer" or "activation", and a name.
signature_of = lru_cache(maxsize=512)(inspect.signature)


@dataclass(frozen=True, eq=False)
class Converter:
    """A function from a layer and its arguments to its outputs, and what it applies to."""

    function: Callable[..., object]
    keys: tuple[Key, ...]
    mask: MaskRule | None = None
    inert: frozenset[str] = frozenset()
    check: Callable[[Layer], object] | None = None
    autocast: bool = True
    is_typed: bool = False  # Whether a call's arguments are checked against the function's annotations.
    as_is: bool = False  # Whether it gets a call's arguments untouched, and sees to dtypes and masks itself.
    meaning: str = ""  # Where it comes from, as `inspect` says it.
    # For a cell: from one step's input to the states with which a sequence begins.
    first_states: Callable[[Layer, Tensor], list[Tensor]] | None = None

    @property
    def takes_mask(self) -> bool:
        return "mask" in signature_of(self.function).parameters

    def __call__(self, layer: Layer, /, *args: object, **kwargs: object) -> Any:
        return self.function(layer, *args, **kwargs)


def converts(
    *class_names: str,
    layer: str | Iterable[str] = (),
    activation: str | Iterable[str] = (),
    mask: MaskRule | None = None,
    inert: str | Iterable[str] = (),
    check: Callable[[Layer], object] | None = None,
    autocast: bool = True,
) -> Callable[[Callable[..., object]], Converter]:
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
    targets = {"class": class_names, "layer": as_names(layer), "activation": as_names(activation)}
    keys = tuple((kind, name) for kind, names in targets.items() for name in names)
    return lambda function: Converter(function, keys, mask, frozenset(as_names(inert)), check, autocast)
