"""The command line: parse, call the library, print."""

import importlib
import os
import sys
import warnings
from typing import Any

import click

from kerasimport.cli.common import complain, say, warn
from kerasimport.errors import KerasImportError, KerasImportWarning, UnsupportedError
from kerasimport.version import VERSION

COMMANDS = ("inspect", "convert", "verify", "run", "record")
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # What a shell reports for SIGINT and SIGPIPE.


class _Commands(click.Group):
    """Imports only the command that is asked for, and turns expected failures into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", KerasImportWarning)
                warnings.showwarning = lambda message, *_, **__: warn(str(message))
                return super().invoke(ctx)
        except KerasImportError as error:
            complain(error)
            ctx.exit(error.exit_status)
        except MemoryError as error:
            complain(f"This machine has too little memory. {error}")
            ctx.exit(UnsupportedError.exit_status)
        # click would give these two the status 1, which here means that a check failed.
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_stdout()
            ctx.exit(_PIPE_CLOSED)


def _discard_stdout() -> None:
    """Keep Python from flushing into the closed pipe as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="kerasimport")
def main() -> None:
    """Open any Keras model file without TensorFlow: run it, export it to ONNX, and check the numbers.

    \b
    Example:
      kerasimport convert model.h5 -o model.onnx --check expected.npz

    Exit status: 0 done, 1 a check failed, 2 wrong usage, 3 a bad file or bad data, 4 valid but not
    supported or not available here.
    """
