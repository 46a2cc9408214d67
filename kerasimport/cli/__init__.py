"""The command line: parse, call the library, print."""

import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, TextIO

import click

from kerasimport.cli.common import say, warn
from kerasimport.errors import (
    BadFileError,
    KerasImportError,
    KerasImportWarning,
    as_memory_error,
    owning_bugs,
)
from kerasimport.support.signals import Stopped, stopping
from kerasimport.version import VERSION

COMMANDS = ("inspect", "convert", "verify", "run", "record")
_BY_SIGNAL, _PIPE_CLOSED = 128, 141  # As a shell reports a signal, and SIGPIPE.


class _Commands(click.Group):
    """Imports only the command that is asked for, and turns expected failures into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _explaining(ctx):  # It prints --help and --version.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _explaining(ctx), stopping(), warnings.catch_warnings():
            warnings.simplefilter("always", KerasImportWarning)
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            return super().invoke(ctx)


@contextmanager
def _explaining(ctx: click.Context) -> Iterator[None]:
    """click would give most of these the status 1, which here means that a check failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with owning_bugs("running the command", click.ClickException, click.Abort, click.exceptions.Exit):
                yield
        finally:
            _flush_stdout()
    except KeyboardInterrupt as stop:
        _fail(ctx, "Interrupted.", _BY_SIGNAL + (stop.number if isinstance(stop, Stopped) else signal.SIGINT))
    except BrokenPipeError:
        ctx.exit(_PIPE_CLOSED)
    except KerasImportError as error:
        _fail(ctx, f"Error: {error}", error.exit_status)
    except OSError as error:
        if lack := as_memory_error(error):
            _fail(ctx, f"Error: {lack}", lack.exit_status)
        place = error.filename or "the output, or a temporary file"
        _fail(
            ctx, f"Error: Cannot write or read {place}: {error.strerror or error}.", BadFileError.exit_status
        )


def _fail(ctx: click.Context, message: str, status: int) -> NoReturn:
    try:
        say(message)
    except OSError:
        _discard(sys.stderr)
    ctx.exit(status)


def _flush_stdout() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
        raise


def _discard(stream: TextIO) -> None:
    """Keep Python from flushing into it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="kerasimport")
def main() -> None:
    """Open any Keras model file without TensorFlow: run it, convert it, and check the numbers.

    \b
    Example:
      kerasimport convert model.h5 -o model.onnx --check expected.npz

    Exit status: 0 done, 1 a check failed, 2 wrong usage, 3 a bad file or bad data, 4 valid but not
    supported or not available here, 5 a bug in kerasimport, 6 done but for some broken files.
    """
