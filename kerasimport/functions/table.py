"""The table itself: each function under its names, and the one way to call it."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from kerasimport.errors import UnsupportedError
from kerasimport.functions.context import Context

F = TypeVar("F", bound=Callable[..., Any])

# Loaded on first use, since most models need none of them.
_FAMILIES = (
    "activations", "constants", "creation", "elementwise", "images", "losses", "merges", "pixels",
    "products", "randomness", "raw_ops", "reductions", "selection", "shaping", "windows",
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
    return _functions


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
    function = functions()[name]
    signature = inspect.signature(function)
    operands, keywords = list(args), _keywords(name, signature, kwargs)
    fixed = _keywords(name, signature, settings or {})
    for place, parameter in enumerate(p for p in signature.parameters if p != "context"):
        if parameter in fixed and place < len(operands):
            operands.insert(place, fixed.pop(parameter))
    if "context" in signature.parameters:
        operands.insert(0, context)
    try:
        signature.bind(*operands, **fixed | keywords)
    except TypeError as error:
        raise UnsupportedError(f"this call of {name} is not supported: {error}") from None
    return function(*operands, **fixed | keywords)


def _keywords(name: str, signature: inspect.Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    keywords = {}
    for key, value in given.items():
        parameter = key if key in signature.parameters else _aliases[name].get(key, key)
        if key == "name" or (value is None and (parameter != key or key == "layout")):
            continue
        if key == "context" or not (parameter in signature.parameters or "kwargs" in signature.parameters):
            raise UnsupportedError(f"the argument {key!r:.60} of {name} is not supported")
        keywords[parameter] = value
    return keywords
