"""What the commands share: the options for loading and for engines, and plain printing."""

import ast
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias, get_args

import click

from kerasimport.binding.choices import Matching
from kerasimport.errors import KerasImportError
from kerasimport.importer.part import Starts
from kerasimport.limits import Limits
from kerasimport.loading import load
from kerasimport.model import Model
from kerasimport.runtime.options import ENGINES, EngineOptions
from kerasimport.support.printing import printable

Callback: TypeAlias = Callable[..., Any]

# Whether a file exists is for the library to say, with the exit status of a bad file.
PATH = click.Path(path_type=Path, readable=False)


def show(text: str = "", *, err: bool = False) -> None:
    """Print data, to stdout."""
    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def show_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def say(text: str) -> None:
    """Print a message, to stderr."""
    show(text, err=True)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def complain(error: object) -> None:
    say(f"Error: {error}")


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


def with_options(*options: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    """One decorator for several options, which --help lists in this order."""
    return lambda function: functools.reduce(lambda f, option: option(f), reversed(options), function)


@dataclass(frozen=True)
class Loader:
    """The arguments of `load`, as the command line gave them."""

    weights: Path | None
    backend: str | None
    keras_version: str | None
    converters: tuple[str, ...]
    defines: dict[str, Any]
    limits: Limits
    match_weights: Matching | None
    vocabulary_encoding: str | None

    def load(self, path: Path) -> Model:
        """The model at `path`. Its warnings reach stderr through the command group."""
        return load(path, **vars(self))

    def load_for(self, path: Path, inputs: Starts | None, outputs: Sequence[str] | None) -> Model:
        """The whole model or, if that cannot be imported, the part between these layers."""
        try:
            return self.load(path)
        except KerasImportError:
            if not (inputs or outputs):
                raise
        return load(path, inputs=inputs, outputs=outputs, **vars(self))


def _defines(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> dict[str, Any]:
    return {name: _literal(text) for name, text in assignments(texts).items()}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _limits(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> Limits:
    known = [field.name for field in fields(Limits)]
    amounts = assignments(texts)
    for name, amount in amounts.items():
        if name not in known:
            raise click.BadParameter(f"There is no limit {name!r}. Choose from {', '.join(known)}.")
        if not amount.isdecimal():
            raise click.BadParameter(f"{name} takes a whole number, not {amount!r}.")
    return Limits(**{name: int(amount) for name, amount in amounts.items()})


def load_options(function: Callback) -> Callback:
    """Add the options of `load`. The command gets them as one argument, `loader`."""

    @with_options(
        click.option("--weights", type=PATH, metavar="FILE", help="The weights, if MODEL holds none."),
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
            help="A value that a Lambda uses and the file lacks: a Python literal, else text. Repeatable.",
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
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        loader = Loader(**{field.name: arguments.pop(field.name) for field in fields(Loader)})
        return function(loader=loader, **arguments)

    return wrapper


def engine_options(function: Callback) -> Callback:
    """Add the options of `Model.predict`. The command gets them as one dict of keywords, `engine`."""

    @with_options(
        click.option(
            "--engine",
            type=click.Choice(ENGINES),
            default="numpy",
            show_default=True,
            help="What runs MODEL.",
        ),
        click.option(
            "--threads", type=click.IntRange(min=1), metavar="N", help="The most CPU threads to use."
        ),
        click.option("--device", type=click.IntRange(min=0), metavar="N", help="The GPU's number."),
        click.option("--precision", metavar="NAME", help="tf32 or float16 trades digits for speed on a GPU."),
    )
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        engine = EngineOptions(**{field.name: arguments.pop(field.name) for field in fields(EngineOptions)})
        return function(engine=engine, **arguments)

    return wrapper
