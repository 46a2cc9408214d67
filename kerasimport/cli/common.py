"""What the commands share: the options for loading and for engines, and plain printing."""

import ast
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import TypeAlias, TypeVar, get_args

import click

from kerasimport.binding.choices import Matching
from kerasimport.errors import InternalError, KerasImportError
from kerasimport.importer.part import Starts
from kerasimport.limits import Limits
from kerasimport.loading import LoadOptions, load
from kerasimport.model import Model
from kerasimport.runtime.options import ENGINES, EngineOptions
from kerasimport.support.frozen import frozen
from kerasimport.support.printing import printable

T = TypeVar("T")
Callback: TypeAlias = Callable[..., object]
Decorator: TypeAlias = Callable[[Callback], Callback]

# Whether a file exists is for the library to say, with the exit status of a bad file.
PATH = click.Path(path_type=Path, readable=False)
_MOST_DIGITS = 100


def show(text: str = "", *, err: bool = False) -> None:
    """Print data, to stdout."""
    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def say(text: str) -> None:
    """Print a message, to stderr."""
    show(text, err=True)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def assignments(texts: Iterable[str]) -> dict[str, str]:
    """The pairs of a repeated NAME=VALUE option. For use in an option's callback."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not of the form NAME=VALUE.")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice.")
        pairs[name] = value
    return pairs


def with_options(*options: Decorator) -> Decorator:
    """One decorator for several options, which --help lists in this order."""
    return lambda function: functools.reduce(lambda f, option: option(f), reversed(options), function)


def option_group(
    name: str, kind: type[T], *options: Decorator, settle: Callable[[T], T] = lambda group: group
) -> Decorator:
    """Options that are the fields of `kind`. The command gets them, settled, as the one argument `name`."""

    def decorate(function: Callback) -> Callback:
        @with_options(*options)
        @functools.wraps(function)
        def command(**arguments: object) -> object:
            fields = [field for field in inspect.signature(kind).parameters if field in arguments]
            group = kind(**{field: arguments.pop(field) for field in fields})
            return function(**arguments, **{name: settle(group)})

        return command

    return decorate


def whole_number(text: str) -> int | None:
    """None for other text, and for more digits than any count has."""
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else None


@frozen
class Loader(LoadOptions):
    """The arguments of `load`, as the command line gave them."""

    weights: Path | None = None
    converters: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)

    def load(self, path: Path) -> Model:
        """The model at `path`. Its warnings reach stderr through the command group."""
        return load(path, **vars(self))

    def load_for(self, path: Path, inputs: Starts | None, outputs: Sequence[str] | None) -> Model:
        """The whole model or, if that cannot be imported, the part between these layers."""
        try:
            return self.load(path)
        except KerasImportError as error:
            if isinstance(error, InternalError) or not (inputs or outputs):
                raise
        return load(path, inputs=inputs, outputs=outputs, **vars(self))


def _defines(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> dict[str, object]:
    return {name: _literal(text) for name, text in assignments(texts).items()}


def _by_input(read: Callable[[str], T]) -> Callback:
    """For an option whose values are NAME=VALUE, or else go to the inputs in turn."""

    def callback(
        _context: click.Context, _option: click.Parameter, texts: Sequence[str]
    ) -> dict[int | str, T]:
        is_named = any("=" in text for text in texts)
        return {
            key: read(text) for key, text in (assignments(texts).items() if is_named else enumerate(texts))
        }

    return callback


def shape_in(text: str) -> list[int | None]:
    sizes = [size.strip() for size in text.strip("[]() ").split(",")]
    if not all(size in ("-1", "None") or whole_number(size) is not None for size in sizes):
        raise click.BadParameter(f"{text!r} is no shape. Write it as 1,224,224,3, with -1 for an open size.")
    return [whole_number(size) for size in sizes]


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):  # As its manual lists them.
        return text


def _limits(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> Limits:
    known = [field.name for field in fields(Limits)]
    amounts = assignments(texts)
    for name, amount in amounts.items():
        if name not in known:
            raise click.BadParameter(f"There is no limit {name!r}. Choose from {', '.join(known)}.")
        if whole_number(amount) is None:
            raise click.BadParameter(f"{name} takes a whole number, not {amount!r:.60}.")
    return Limits(**{name: int(amount) for name, amount in amounts.items()})


load_options = option_group(
    "loader",
    Loader,
    click.option("--weights", type=PATH, metavar="FILE", help="The weights, if MODEL holds none."),
    click.option(
        "--code",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="A script, notebook or folder that defines MODEL or its layers. It is never run. Repeatable.",
    ),
    click.option(
        "--build", metavar="EXPRESSION", help='What gives the model in the code, such as "unet(256)".'
    ),
    click.option(
        "--input-shape",
        "input_shapes",
        multiple=True,
        metavar="[NAME=]1,224,224,3",
        callback=_by_input(shape_in),
        help="An input's sizes, in Keras's order of axes. -1 leaves one open. Repeatable.",
    ),
    click.option(
        "--input-dtype",
        "input_dtypes",
        multiple=True,
        metavar="[NAME=]DTYPE",
        callback=_by_input(str),
        help="An input's dtype, where nothing else tells. Repeatable.",
    ),
    click.option(
        "--match-weights",
        type=click.Choice(get_args(Matching)),
        help="How --weights go to the layers, where they fit both ways.",
    ),
    click.option(
        "--vocabulary-encoding",
        metavar="NAME",
        help="That of the system that saved MODEL, such as cp1251.",
    ),
    click.option("--signature", metavar="NAME", help="Which signature of a SavedModel to read."),
    click.option("--backend", metavar="NAME", help="The backend that wrote MODEL, such as theano."),
    click.option("--keras-version", metavar="X.Y.Z", help="The Keras release that wrote MODEL."),
    click.option(
        "--converters",
        multiple=True,
        metavar="FILE.py",
        help="Your converters for custom layers. The file is run. Repeatable.",
    ),
    click.option(
        "--define",
        "defines",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_defines,
        help="A value that a Lambda or the code uses: a Python literal, else text. Repeatable.",
    ),
    click.option(
        "--limit",
        "limits",
        multiple=True,
        metavar="NAME=N",
        callback=_limits,
        help="Raise a bound on what a file may ask of this machine. Repeatable.",
    ),
)


engine_options = option_group(
    "engine",
    EngineOptions,
    click.option(
        "--engine", type=click.Choice(ENGINES), default="numpy", show_default=True, help="What runs MODEL."
    ),
    click.option("--threads", type=click.IntRange(min=1), metavar="N", help="The most CPU threads to use."),
    click.option("--device", type=click.IntRange(min=0), metavar="N", help="The GPU's number."),
    click.option("--precision", metavar="NAME", help="tf32 or float16 trades digits for speed on a GPU."),
)
