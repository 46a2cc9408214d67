"""`kerasimport run`."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kerasimport.cli.common import PATH, Loader, engine_options, load_options, say, with_options
from kerasimport.cli.destinations import OUTPUT, destination_of, force_option
from kerasimport.cli.reading import DataReader, reading_options, refuse_if
from kerasimport.data import jobs
from kerasimport.data.outputs import write_table
from kerasimport.errors import DataError, UsageError
from kerasimport.loading import load
from kerasimport.runtime.options import EngineOptions
from kerasimport.support.printing import printable

_result_options = with_options(
    click.option(
        "-o",
        "--output",
        type=OUTPUT,
        metavar="OUT",
        help="An .npy, .npz, .h5, .csv or .tsv file, or a folder. [default: CSV on stdout]",
    ),
    force_option,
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


@click.command("run")
@click.argument("path", metavar="MODEL", type=PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@_result_options
@engine_options
@reading_options
@load_options
def command(
    path: Path,
    inputs: tuple[str, ...],
    output: str | None,
    force: bool,
    batch_size: int | None,
    layers: tuple[str, ...],
    saliency: bool,
    saliency_output: str | None,
    saliency_index: int | None,
    engine: EngineOptions,
    loader: Loader,
    reader: DataReader,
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
    refuse_if(not saliency, "without --saliency", "saliency_output", "saliency_index")
    refuse_if(saliency, "with --saliency", "layers")
    model = loader.load_for(path, None, layers)
    try:
        feed = reader.open(inputs, model)
    except (DataError, UsageError):
        # The layers may need fewer inputs than the model, such as no labels.
        part = load(path, outputs=layers, **vars(loader)) if layers and len(model.inputs) > 1 else model
        if len(part.inputs) == len(model.inputs):
            raise
        model, feed = part, reader.open(inputs, part)
    if saliency:
        jobs.refuse_several_batches(model, feed, "--saliency takes")
        job = jobs.saliency(model, saliency_output, saliency_index, engine)
    else:
        job = jobs.activations(model, layers, engine) if layers else jobs.prediction(model, engine)
    count = len(next(iter(feed.rows.values())))
    if job.fixed_batch and count > job.fixed_batch:
        say(
            f"The rows run {job.fixed_batch} at a time, and the state is carried from each batch to the next."
        )
    to_stdout = output in (None, "-")
    with _progress(count, shown=sys.stderr.isatty() and not (to_stdout and sys.stdout.isatty())) as advance:
        results = jobs.results_of(job, feed, batch_size, advance)
        if to_stdout:
            if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
                sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # As a file would be.
            write_table(sys.stdout, results, printable if sys.stdout.isatty() else None)
            return
        destination = destination_of(output, path, "_results.csv", force)
        sources = *model.lowered.origin.files, *feed.files, *map(Path, loader.converters)
        jobs.save(results, destination.sparing(*sources))
    say(f"Wrote {destination.path}: {printable(', '.join(job.names))} for {count:,} row{'s' * (count > 1)}.")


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
