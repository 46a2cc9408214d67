"""`kerasimport convert`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from kerasimport.check.report import FailedCheckError, Report
from kerasimport.check.suite import Entry, find_models, is_collection
from kerasimport.check.tolerance import Tolerance
from kerasimport.cli.checking import Tally, load_with, show_report, tolerance_options
from kerasimport.cli.common import PATH, Loader, load_options, say
from kerasimport.cli.export_options import export_options
from kerasimport.cli.reading import Reader, reading_options
from kerasimport.errors import BadFileError, UsageError
from kerasimport.exporting import ExportOptions, vocabulary_path, write_onnx


@dataclass(frozen=True)
class _Converter:
    loader: Loader
    options: ExportOptions
    tolerance: Tolerance | None  # None skips the check.
    reader: Reader
    data: Sequence[str]  # What --check names.

    def __call__(self, entry: Entry, output: Path) -> Report | None:
        model = load_with(self.loader, entry.model, entry.weights, self.options)
        protected = [Path(name) for name in self.loader.converters]
        if self.tolerance is None:
            weights = model._stored_weights()
            write_onnx(
                model._network, weights, model._origin, output, self.options, model.warnings, protected
            )
            return None
        from kerasimport.check.conversion import convert_checked
        from kerasimport.check.file_data import Samples
        from kerasimport.cli.samples import open_samples, stored_file

        given: Path | Samples | None = stored_file(self.data, model) or next(iter(entry.stored), None)
        if self.data and given is None:
            given, feed = open_samples(self.data, model, self.reader)
            protected += feed.files
        elif self.data:
            self.reader.refuse_options("on stored outputs, whose inputs are ready as they are")
        return convert_checked(
            model, output, self.options, given, self.tolerance, self.loader.limits, protected
        )


@click.command("convert")
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=PATH, help="The file to write, or the folder for many. By default, beside MODEL."
)
@click.option(
    "--check",
    "data",
    multiple=True,
    metavar="DATA",
    help="Stored Keras inputs and outputs, or an INPUT as `run` takes it. Repeat it for several inputs.",
)
@click.option("--no-check", is_flag=True, help="Write the file without running it.")
@tolerance_options
@export_options
@reading_options
@load_options
def command(
    models: Sequence[Path],
    output: Path | None,
    data: Sequence[str],
    no_check: bool,
    rtol: float | None,
    atol: float | None,
    options: ExportOptions,
    reader: Reader,
    loader: Loader,
) -> None:
    """Export a model to ONNX, and check the numbers.

    If --check names stored Keras outputs, the executor and the written file are compared with those. Else
    they are compared with each other, on the data that --check names or on random inputs, which checks the
    export and not the import. The file appears only if the check passes. Given several models or a folder,
    it converts each.

    \b
    Examples:
      kerasimport convert model.h5 -o model.onnx --check inputs_and_outputs.h5
      kerasimport convert model.h5 --dtype float16 --check photos/ --resize bilinear --scale tf
      kerasimport convert model.keras --input-shape image=1,224,224,3 --inputs-as-nchw image
      kerasimport convert models/ -o exported/
    """
    if no_check and (data or (rtol, atol) != (None, None)):
        raise click.UsageError("--no-check cannot go with --check, --rtol or --atol.")
    if not data:
        reader.refuse_options("without --check")
    convert = _Converter(loader, options, None if no_check else Tolerance(rtol, atol), reader, data)
    names_a_file = output is not None and output.suffix == ".onnx" and not output.is_dir()
    if len(models) == 1 and (names_a_file or data or not is_collection(models[0])):
        _convert_one(convert, Entry(models[0]), output)
    elif data or loader.weights or names_a_file:
        raise click.UsageError(
            "With several models, -o names a folder, and --check and --weights do not apply."
        )
    else:
        _convert_many(convert, models, output)


def _convert_one(convert: _Converter, entry: Entry, output: Path | None) -> None:
    output = output or _beside(entry.model)
    try:
        report = convert(entry, output)
    except FailedCheckError as error:
        show_report(error.report)
        raise
    if report is not None:
        show_report(report)
    say(f"Wrote {output}" + f" and {vocabulary_path(output)}" * convert.options.from_token_ids + ".")


def _convert_many(convert: _Converter, paths: Sequence[Path], folder: Path | None) -> None:
    """The files keep their places relative to each other, since many models are all called model.h5."""
    entries = [
        e
        for path in dict.fromkeys(paths)
        for e in (find_models(path)[0] if is_collection(path) else [Entry(path)])
    ]
    if not entries:
        raise BadFileError(f"There is no Keras model in the folder {', '.join(map(str, paths))}.")
    outputs = [_beside(entry.model) for entry in entries]
    if folder:
        top = os.path.commonpath(
            [os.path.abspath(path if is_collection(path) else _beside(path).parent) for path in paths]
        )
        outputs = [folder / os.path.relpath(output, top) for output in outputs]
    for output in outputs:
        if outputs.count(output) > 1:
            twins = [
                str(entry.model) for entry, other in zip(entries, outputs, strict=True) if other == output
            ]
            raise UsageError(
                f"{' and '.join(twins)} would both become {output}. Convert them one by one, with -o."
            )

    def job(entry: Entry, output: Path) -> Report | None:
        try:
            if folder:
                output.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadFileError(f"Cannot make the folder {output.parent}: {error.strerror}.") from error
        return convert(entry, output)

    tally = Tally()
    for entry, output in zip(entries, outputs, strict=True):
        data = entry.stored[0].name if entry.stored else "random inputs: the export, not the import"
        checked = "" if convert.tolerance is None else f" (check on {data})"
        tally.run(f"{entry.model} -> {output}{checked}", {}, partial(job, entry, output))
    tally.finish()


def _beside(model: Path) -> Path:
    """`model.h5` gives `model.onnx`, and the folder `v1.2` gives `v1.2.onnx`."""
    if model.name in ("", ".."):
        model = model.resolve()
    return model.parent / f"{model.name if model.is_dir() else model.stem}.onnx"
