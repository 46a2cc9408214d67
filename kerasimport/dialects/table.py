"""The table itself: each function under its names, and the one way to call it."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.on_torch import DEVIATIONS, Arguments
from kerasimport.dialects.positions import IN_TENSORFLOW_1, OTHERS, by_keyword
from kerasimport.errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

# Loaded on first use, since most models need none of them.
_FAMILIES = (
    "activations", "casts", "constants", "creation", "ctc", "division", "elementwise", "flagged", "images",
    "losses", "merges", "normalization", "pixels", "products", "randomness", "ranges", "raw_ops",
    "reductions", "resizing", "selection", "shaping", "suppression", "windows",
)  # fmt: skip

_functions: dict[str, Callable[..., Any]] = {}
_aliases: dict[str, dict[str, str]] = {}


def define(names: str, **spelling: str) -> Callable[[F], F]:
    """Enter a function under each of `names`, where "tf.{sin,cos}" stands for two.

    Its signature is its schema: an argument that it lacks is refused. A first parameter named `context`
    gets the Context. `spelling` maps further keywords, separated by spaces, to each parameter.
    """

    def enter(function: F) -> F:
        aliases = {alias: parameter for parameter, words in spelling.items() for alias in words.split()}
        for name in expand(names):
            assert name not in _functions, name
            _functions[name] = function
            _aliases[name] = aliases
        return function

    return enter


def expand(names: str) -> list[str]:
    """The names in a list with a shell's braces."""
    found = []
    for name in names.split():
        head, brace, rest = name.partition("{")
        options, _, tail = rest.partition("}")
        found += expand(" ".join(head + each + tail for each in options.split(","))) if brace else [name]
    return found


@cache
def functions() -> Mapping[str, Callable[..., Any]]:
    for family in _FAMILIES:
        importlib.import_module(f"{__package__}.{family}")
    for name in _orders():
        if name.startswith("tf1.") and name not in _functions:
            shared = name.replace("tf1", "tf", 1)
            _functions[name], _aliases[name] = _functions[shared], _aliases[shared]
    return _functions


@cache
def _orders() -> dict[str, str]:
    groups = {**OTHERS, **IN_TENSORFLOW_1}
    return {name: order for names, order in groups.items() for name in expand(names)}


@cache
def _on_torch() -> dict[str, Callable[[Arguments], bool]]:
    return {name: deviates for names, deviates in DEVIATIONS.items() for name in expand(names)}


def invoke(
    context: Context,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
) -> Any:
    """Call the function that has the canonical `name`.

    `settings` are keywords that may name early parameters too; `args` then fill those that are left.
    """
    function = _functions.get(name) or functions()[name]
    signature = inspect.signature(function)
    operands, named = _positions(context, name, signature, args)
    keywords, fixed = (
        _keywords(name, signature, {**named, **kwargs}),
        _keywords(name, signature, settings or {}),
    )
    for place, parameter in enumerate(p for p in signature.parameters if p != "context"):
        if parameter in fixed and place < len(operands):
            operands.insert(place, fixed.pop(parameter))
        elif parameter in keywords and place < len(operands) and operands[place] is None:
            operands[place] = keywords.pop(parameter)  # Given under an older name.
    if "context" in signature.parameters:
        operands.insert(0, context)
    try:
        bound = signature.bind(*operands, **fixed | keywords)
    except TypeError as error:
        raise UnsupportedError(f"this call of {name} is not supported: {error}") from None
    bound.apply_defaults()
    deviates = None if context.follows_numpy else _on_torch().get(name)
    if deviates and context.writer.undoubted.computes_with_torch and deviates(bound.arguments):
        raise UnsupportedError(f"this call of {name} is not supported: on torch it has a meaning of its own")
    try:
        return function(*operands, **fixed | keywords)
    except ArgumentError as error:
        raise UnsupportedError(f"in {name}, {error}") from None


def _positions(
    context: Context, name: str, signature: inspect.Signature, args: Sequence[Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Positional arguments, as the real function of the writer's release reads them."""
    own = [p for p in signature.parameters.values() if p.kind <= p.VAR_POSITIONAL and p.name != "context"]
    if any(p.kind == p.VAR_POSITIONAL for p in own):
        return list(args), {}
    takes_name = name.startswith(("tf", "K."))
    usual = by_keyword(_orders().get(name, "_ " * len(own) + "name" * takes_name), args)
    if name.startswith("tf.") and (order := _orders().get(name.replace("tf", "tf1", 1))):
        first = by_keyword(order, args)
        differs = first and usual and (len(first[0]), first[1].keys()) != (len(usual[0]), usual[1].keys())
        if not usual or (differs and context.on_tensorflow_1(name)):
            usual = first
    if usual is None and name in _orders():
        raise UnsupportedError(f"this call of {name} is not supported: too many positional arguments")
    return usual or (list(args), {})


def _keywords(name: str, signature: inspect.Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    keywords = {}
    for key, value in given.items():
        parameter = key if key in signature.parameters else _aliases[name].get(key, key)
        if key == "name" or (value is None and (parameter != key or key == "layout" or key in keywords)):
            continue
        if key == "context" or not (parameter in signature.parameters or "kwargs" in signature.parameters):
            raise UnsupportedError(f"the argument {key!r:.60} of {name} is not supported")
        keywords[parameter] = value
    return keywords
