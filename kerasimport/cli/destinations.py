"""The options that say where a command writes."""

import os
from pathlib import Path

import click

from kerasimport.errors import BadFileError
from kerasimport.support.naming import default_name
from kerasimport.support.staging import Destination

OUTPUT = click.Path(readable=False)  # As text, since a Path would drop the slash that makes it a folder.

force_option = click.option(
    "--force", is_flag=True, help="Replace a file that is of another kind, or that was changed since."
)


def names_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def destination_of(output: str | None, model: Path, ending: str, force: bool) -> Destination:
    """The file that `output` names, or one named after the model in that folder, or beside the model."""
    if output is not None and not names_folder(output):
        return Destination(Path(output), force=force)
    path = default_name(model, ending)
    return Destination(path if output is None else make_folder(Path(output)) / path.name, (), force, True)


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadFileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    return folder
