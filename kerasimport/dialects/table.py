"""The table itself: each function under its names, and the one way to call it."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from kerasimport.dialects import arguments
from kerasimport.dialects.context import ArgumentError, Context
from kerasimport.dialects.on_torch import DEVIATIONS
from kerasimport.dialects.positions import ORDERS, by_keyword, expand
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Tensor
from kerasimport.support.frozen import frozen

F = TypeVar("F", bound=Callable[..., object])

# Loaded on first use, since most models need none of them.
_FAMILIES = (
    "activations", "casts", "constants", "creation", "ctc", "division", "elementwise", "flagged", "images",
    "losses", "merges", "normalization", "pixels", "products", "randomness", "ranges", "raw_ops",
    "reductions", "resizing", "segments", "selection", "shaping", "suppression", "windows",
    "complex_numbers", "fake_quantization", "raw_arrays", "raw_networks", "raw_text", "signals",
)  # fmt: skip


@frozen
class Definition:
    function: Callable[..., object]
    aliases: Mapping[str, str]  # From further keywords to parameters.

    @cached_property
    def takes_context(self) -> bool:
        return "context" in inspect.signature(self.function).parameters

    @cached_property
    def signature(self) -> inspect.Signature:
        """What a caller can give."""
        parameters = list(inspect.signature(self.function).parameters.values())
        return inspect.Signature(parameters[self.takes_context :])


_entries: dict[str, Definition] = {}


def define(names: str, *fixed: object, **spelling: str) -> Callable[[F], F]:
    """Enter a function under each of `names`, where "tf.{sin,cos}" stands for two.

    Its signature is its schema: an argument that it lacks is refused, and each other is read as `arguments`
    says. Its first parameters get `fixed`, so that one function serves several, and a next one named
    `context` gets the Context. `spelling` maps further keywords, separated by spaces, to each parameter.
    """

    def enter(function: F) -> F:
        aliases = {word: name for name, words in spelling.items() for word in words.split()}
        entry = Definition(partial(function, *fixed) if fixed else function, aliases)
        for name in expand(names):
            assert name not in _entries, name
            _entries[name] = entry
        return function

    return enter


def define_unary(functions: Mapping[str, Callable[[Tensor], Tensor]]) -> None:
    for names, function in functions.items():
        define(names, function, x="input features variable variables a")(lambda function, x: function(x))


@cache
def functions() -> Mapping[str, Definition]:
    for family in _FAMILIES:
        importlib.import_module(f"{__package__}.{family}")
    for name in ORDERS:
        if name.startswith("tf1.") and name not in _entries:
            _entries[name] = _entries[name.replace("tf1", "tf", 1)]
    return _entries


def invoke(
    context: Context,
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    settings: Mapping[str, object] | None = None,
) -> Any:
    """Call the function that has the canonical `name`.

    `settings` are keywords that may name early parameters too; `args` then fill those that are left.
    """
    entry = _entries.get(name) or functions()[name]
    operands, named = _positions(context, name, entry, args)
    keywords, fixed = _keywords(name, entry, {**named, **kwargs}), _keywords(name, entry, settings or {})
    for place, parameter in enumerate(entry.signature.parameters):
        if parameter in fixed and place < len(operands):
            operands.insert(place, fixed.pop(parameter))
        elif parameter in keywords and place < len(operands) and operands[place] is None:
            operands[place] = keywords.pop(parameter)  # Given under an older name.
    try:
        call = entry.signature.bind(*operands, **fixed | keywords)
    except TypeError as error:
        raise UnsupportedError(f"this call of {name} is not supported: {error}") from None
    try:
        arguments.read(call)
        call.apply_defaults()
        deviates = None if context.follows_numpy else DEVIATIONS.get(name)
        if deviates and context.writer.undoubted.computes_with_torch and deviates(call.arguments):
            raise ArgumentError("this call is not supported: on torch it has a meaning of its own")
        return entry.function(*[context] * entry.takes_context, *call.args, **call.kwargs)
    except ArgumentError as error:
        raise UnsupportedError(f"in {name}, {error}") from None


def _positions(
    context: Context, name: str, entry: Definition, args: Sequence[object]
) -> tuple[list[object], dict[str, object]]:
    """Positional arguments, as the real function of the writer's release reads them."""
    own = [p for p in entry.signature.parameters.values() if p.kind <= p.VAR_POSITIONAL]
    if any(p.kind == p.VAR_POSITIONAL for p in own):
        return list(args), {}
    takes_name = name.startswith(("tf", "K."))
    usual = by_keyword(ORDERS.get(name, "_ " * len(own) + "name" * takes_name), args)
    if name.startswith("tf.") and (order := ORDERS.get(name.replace("tf", "tf1", 1))):
        first = by_keyword(order, args)
        differs = first and usual and (len(first[0]), first[1].keys()) != (len(usual[0]), usual[1].keys())
        if not usual or (differs and context.on_tensorflow_1(name)):
            usual = first
    if usual is None and name in ORDERS:
        raise UnsupportedError(f"this call of {name} is not supported: too many positional arguments")
    return usual or (list(args), {})


def _keywords(name: str, entry: Definition, given: Mapping[str, object]) -> dict[str, object]:
    keywords: dict[str, object] = {}
    parameters = entry.signature.parameters
    for key, value in given.items():
        parameter = key if key in parameters else entry.aliases.get(key, key)
        if key == "name" or (value is None and (parameter != key or key == "layout" or key in keywords)):
            continue
        if key == "context" or not (parameter in parameters or "kwargs" in parameters):
            raise UnsupportedError(f"the argument {key!r:.60} of {name} is not supported")
        keywords[parameter] = value
    return keywords
