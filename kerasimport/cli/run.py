"""`kerasimport run`."""

import codecs
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kerasimport.cli.common import PATH, Loader, engine_options, load_options, say, with_options
from kerasimport.data import jobs
from kerasimport.data.images import RESIZE_METHODS, SCALINGS, ImageOptions
from kerasimport.data.inputs import ReadOptions, open_inputs
from kerasimport.data.outputs import write_table
from kerasimport.data.table_layout import TableOptions
from kerasimport.data.texts import Tokenizing
from kerasimport.printing import printable
from kerasimport.tokenizer import MATRIX_MODES, SIDES, Tokenizer

_DELIMITERS = {",": ",", ";": ";", "|": "|", "tab": "\t", "space": " "}


def _encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
    except LookupError as error:
        raise click.BadParameter(f"There is no text encoding {name!r}.") from error


_result_options = with_options(
    click.option(
        "-o",
        "--output",
        type=PATH,
        metavar="OUT",
        help="An .npy, .npz, .h5, .csv or .tsv file. [default: CSV on stdout]",
    ),
    click.option("--batch-size", type=click.IntRange(min=1), metavar="N", help="The rows to run at a time."),
    click.option(
        "--layer",
        "layers",
        multiple=True,
        metavar="NAME",
        help="Write this layer's activations instead. Repeatable.",
    ),
    click.option("--saliency", is_flag=True, help="Write the gradient of one output unit for each input."),
    click.option("--saliency-output", metavar="NAME", help="That unit's output, if there are several."),
    click.option("--saliency-index", type=int, metavar="N", help="That unit. [default: each row's largest]"),
)
_reading_options = with_options(
    click.option("--header/--no-header", default=None, help="Whether a table's first row names its columns."),
    click.option(
        "--delimiter",
        type=click.Choice(list(_DELIMITERS)),
        metavar="MARK",
        help="What divides a table's cells: , ; | tab or space.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
    click.option("--columns", metavar="LIST", help="The columns to read, by name or from 1: age,3,5-8,10-"),
    click.option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        callback=_encoding,
        help="The encoding of tables and texts. [default: utf-8]",
    ),
    click.option("--resize", type=click.Choice(RESIZE_METHODS), help="Stretch images to the model's size."),
    click.option(
        "--scale",
        type=click.Choice(list(SCALINGS)),
        help="Map pixels to 0..1 (unit) or -1..1 (tf), or as Keras's other modes do.",
    ),
    click.option("--tokenizer", type=PATH, metavar="FILE", help="What Keras's Tokenizer.to_json() wrote."),
    click.option(
        "--text-mode",
        type=click.Choice(["sequences", *MATRIX_MODES]),
        default="sequences",
        show_default=True,
        help="What the tokenizer makes of a text.",
    ),
    click.option(
        "--maxlen",
        type=click.IntRange(min=1),
        metavar="N",
        help="The length of sequences. [default: the input's, else the longest]",
    ),
    click.option(
        "--padding",
        type=click.Choice(SIDES),
        default="pre",
        show_default=True,
        help="Where short sequences get zeros.",
    ),
    click.option(
        "--truncating",
        type=click.Choice(SIDES),
        default="pre",
        show_default=True,
        help="Where long sequences are cut.",
    ),
)


@click.command("run")
@click.argument("path", metavar="MODEL", type=PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@_result_options
@engine_options
@_reading_options
@load_options
def command(
    path: Path,
    inputs: tuple[str, ...],
    output: Path | None,
    batch_size: int | None,
    layers: tuple[str, ...],
    saliency: bool,
    saliency_output: str | None,
    saliency_index: int | None,
    engine: dict[str, Any],
    loader: Loader,
    **reading: Any,
) -> None:
    """Run a model on arrays, tables, texts or images.

    Each INPUT is [NAME=]FILE[:KEY]: an .npy, .npz, .h5, .csv, .tsv, .txt or image file, or a folder of
    images. NAME is one of the model's inputs, and KEY an array in an .npz or HDF5 file.

    \b
    Examples:
      kerasimport run model.h5 x.npy -o y.npy
      kerasimport run model.h5 data.h5:test/x --layer dense_1 -o features.h5
      kerasimport run model.h5 photos/ --resize bilinear --scale unit -o scores.csv
      kerasimport run model.h5 reviews.txt --tokenizer tokenizer.json
    """
    _refuse_if(not saliency, "without --saliency", "saliency_output", "saliency_index")
    _refuse_if(saliency, "with --saliency", "layers")
    _refuse_if(
        not reading["tokenizer"], "without --tokenizer", "text_mode", "maxlen", "padding", "truncating"
    )
    _refuse_if(reading["text_mode"] != "sequences", "on a matrix", "maxlen", "padding", "truncating")
    model = loader.load(path)
    if saliency:
        job = jobs.saliency(model, saliency_output, saliency_index, **engine)
    else:
        job = jobs.activations(model, layers, **engine) if layers else jobs.prediction(model, **engine)
    feed = open_inputs(inputs, model.inputs, _read_options(reading))
    for note in filter(None, (rows.note for rows in feed.rows.values())):
        say(note)
    count = len(next(iter(feed.rows.values())))
    to_stdout = output is None or str(output) == "-"
    with _progress(count, shown=sys.stderr.isatty() and not (to_stdout and sys.stdout.isatty())) as advance:
        results = jobs.results_of(job, feed, batch_size, advance)
        if output is None or to_stdout:
            write_table(sys.stdout, results, printable if sys.stdout.isatty() else None)
            return
        others = [reading["tokenizer"], loader.weights, *loader.converters]
        jobs.save(
            results, output, [path, *model._origin.files, *feed.files, *map(Path, filter(None, others))]
        )
    say(f"Wrote {output}: {printable(', '.join(job.names))} for {count:,} row{'s' * (count > 1)}.")


def _refuse_if(condition: bool, reason: str, *names: str) -> None:
    """Refuse those of the named options that were given and would be ignored."""
    context = click.get_current_context()
    for option in context.command.params if condition else ():
        if option.name in names and context.get_parameter_source(option.name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} has no effect {reason}.")


def _read_options(given: dict[str, Any]) -> ReadOptions:
    columns = tuple(name.strip() for name in given["columns"].split(",")) if given["columns"] else ()
    table = TableOptions(
        _DELIMITERS.get(given["delimiter"]), given["decimal"], given["header"], columns, given["encoding"]
    )
    steps = [given[name] for name in ("text_mode", "maxlen", "padding", "truncating")]
    tokenizing = given["tokenizer"] and Tokenizing(Tokenizer(given["tokenizer"]), *steps)
    return ReadOptions(table, ImageOptions(given["resize"], given["scale"]), tokenizing)


@contextmanager
def _progress(total: int, shown: bool) -> Iterator[Callable[[int], object]]:
    if not shown:
        yield lambda rows: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), "rows", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda rows: bar.advance(task, rows)
