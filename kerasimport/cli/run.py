"""`kerasimport run`."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from kerasimport.cli.common import (
    PATH,
    Loader,
    engine_options,
    load_options,
    option_group,
    say,
    show,
    with_options,
)
from kerasimport.cli.destinations import OUTPUT, destination_of, force_option
from kerasimport.cli.reading import DataReader, reading_options, refuse_if
from kerasimport.data import jobs
from kerasimport.data.answers import Answers, with_kept
from kerasimport.data.labels import read_labels
from kerasimport.data.outputs import Results, write_table
from kerasimport.errors import DataError, IncompleteError, UsageError
from kerasimport.loading import load
from kerasimport.runtime.options import EngineOptions
from kerasimport.support.printing import counted, printable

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


@dataclass(frozen=True)
class Questions:
    """What the user wants to know, beyond the model's numbers."""

    labels: Path | None
    top: int | None
    keep: str | None
    truth: str | None
    keep_going: bool


_question_options = option_group(
    "questions",
    Questions,
    click.option("--labels", type=PATH, metavar="FILE", help="The classes' names: one a line, or JSON."),
    click.option("--top", type=click.IntRange(min=1), metavar="K", help="Write the best classes and scores."),
    click.option("--keep", metavar="LIST", help="A table's columns to carry to the output, such as ids."),
    click.option("--truth", metavar="COLUMN", help="A table's true classes, to report the accuracy."),
    click.option("--keep-going", is_flag=True, help="Leave broken images out, and exit with status 6."),
)


@click.command("run")
@click.argument("path", metavar="MODEL", type=PATH)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@_result_options
@_question_options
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
    questions: Questions,
    engine: EngineOptions,
    loader: Loader,
    reader: DataReader,
) -> None:
    """Run a model on arrays, tables, texts or images.

    Each INPUT is [NAME=]FILE[:KEY]: an .npy, .npz, .h5, .csv, .tsv, .txt, .xlsx or image file, a folder of
    images, or - for a table on standard input. NAME is one of the model's inputs, and KEY an array in an
    .npz or HDF5 file, or a sheet.

    \b
    Examples:
      kerasimport run model.h5 x.npy -o y.npy
      kerasimport run model.h5 data.h5:test/x --layer dense_1 -o features.h5
      kerasimport run model.h5 photos/ --resize bilinear --scale unit -o scores.csv
      kerasimport run model.h5 photos/ --resize crop --scale tf --labels labels.txt --top 3
      kerasimport run model.h5 patients.xlsx --keep id --truth outcome -o scores.csv
      kerasimport run model.h5 reviews.txt --tokenizer tokenizer.pickle
    """
    refuse_if(not saliency, "without --saliency", "saliency_output", "saliency_index")
    refuse_if(saliency, "with --saliency", "layers", "labels", "top", "truth")
    labels = read_labels(questions.labels, reader.encoding) if questions.labels else None
    open_feed = partial(
        reader.open, keep=questions.keep, truth=questions.truth, keep_going=questions.keep_going
    )
    model = loader.load_for(path, None, layers)
    try:
        feed = open_feed(inputs, model)
    except (DataError, UsageError):
        # The layers may need fewer inputs than the model, such as no labels.
        part = load(path, outputs=layers, **vars(loader)) if layers and len(model.inputs) > 1 else model
        if len(part.inputs) == len(model.inputs) or "-" in inputs:
            raise
        model, feed = part, open_feed(inputs, part)
    if saliency:
        jobs.refuse_several_batches(model, feed, "--saliency takes")
        job = jobs.saliency(model, saliency_output, saliency_index, engine)
    else:
        job = jobs.activations(model, layers, engine) if layers else jobs.prediction(model, engine)
    answers = Answers.of(job.tensors, feed, labels, questions.top) if job.tensors else Answers()
    for note in filter(None, [*(f"Left out: {error}" for error in feed.broken), answers.note]):
        say(note)
    count = len(next(iter(feed.rows.values())))
    if job.fixed_batch and count > job.fixed_batch:
        say(
            f"The rows run {job.fixed_batch} at a time, and the state is carried from each batch to the next."
        )
    to_stdout = output in (None, "-")
    with _progress(count, shown=sys.stderr.isatty() and not (to_stdout and sys.stdout.isatty())) as advance:
        results = with_kept(answers.applied_to(jobs.results_of(job, feed, batch_size, advance)), feed)
        if to_stdout:
            _print_table(results)
        else:
            destination = destination_of(output, path, "_results.csv", force)
            sources = [*model.lowered.origin.files, *feed.files, *map(Path, loader.converters)]
            jobs.save(results, destination.sparing(*sources, *filter(None, [questions.labels])))
    if not to_stdout:
        say(f"Wrote {destination.path}: {printable(', '.join(results.names))} for {counted(count, 'row')}.")
    if answers.tally:
        show(answers.tally.report(), err=to_stdout or not destination.path.is_file())
    if feed.broken:
        raise IncompleteError(f"{counted(len(feed.broken), 'file')} could not be read. The rest are scored.")


def _print_table(results: Results) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # As a file would be.
    write_table(sys.stdout, results, printable if sys.stdout.isatty() else None)
    sys.stdout.flush()  # Before any report.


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
