"""`kerasimport inspect`."""

from dataclasses import asdict
from pathlib import Path

import click

from kerasimport.cli.common import PATH, Loader, load_options, say, show, show_json, warn
from kerasimport.cli.destinations import force_option
from kerasimport.inspection.summary import inspect_file
from kerasimport.inspection.table import as_text
from kerasimport.loading import examine
from kerasimport.support.staging import Destination


@click.command("inspect")
@click.argument("path", metavar="MODEL", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the graph into an .svg or .html file.")
@force_option
@click.option("--scaffold", is_flag=True, help="Print a start for the converters that MODEL lacks.")
@load_options
def command(
    path: Path, as_json: bool, plot: Path | None, force: bool, scaffold: bool, loader: Loader
) -> None:
    """Show who wrote a model file, its inputs and outputs, and its layers.

    It also reads files that cannot be imported, marking the layers at fault, and files of weights alone.

    \b
    Examples:
      kerasimport inspect model.h5
      kerasimport inspect model.json --weights weights.h5 --plot model.svg
      kerasimport inspect model.h5 --scaffold > layers.py
    """
    if scaffold:
        if as_json or plot:
            raise click.UsageError("--scaffold goes with neither --json nor --plot.")
        _print_scaffold(path, loader)
        return
    summary, files = inspect_file(path, loader)
    for message in summary.warnings:
        warn(message)
    if plot:
        from kerasimport.inspection.plot import save_plot

        save_plot(summary, Destination(plot, files, force))
        say(f"Wrote {plot}.")
    if as_json:
        show_json(asdict(summary))
    elif not plot:
        click.echo(as_text(summary, _style))


def _style(line: str, role: str) -> str:
    """click leaves the styles out where stdout is no terminal."""
    return click.style(line, fg="red") if role == "fault" else click.style(line, bold=True)


def _print_scaffold(path: Path, loader: Loader) -> None:
    from kerasimport.inspection.scaffold import scaffold

    found = examine(path, loader)
    if found.lowering is None:
        assert found.obstacle
        raise found.obstacle
    show(scaffold(found.lowering).removesuffix("\n"))
