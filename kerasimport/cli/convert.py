"""`kerasimport convert`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kerasimport.check.report import FailedCheckError, Report
from kerasimport.check.suite import Entry, is_collection, plan_conversions
from kerasimport.check.tolerance import Tolerance
from kerasimport.cli.checking import Tally, load_with, show_report, tolerance_options
from kerasimport.cli.common import PATH, Loader, load_options, say, warn
from kerasimport.cli.destinations import OUTPUT, destination_of, force_option, make_folder, names_folder
from kerasimport.cli.export_options import export_options
from kerasimport.cli.reading import DataReader, reading_options
from kerasimport.errors import UsageError
from kerasimport.export.options import ExportOptions
from kerasimport.export.pipeline import FORMATS, ONNX, ExportFormat, export, format_of, vocabulary_path
from kerasimport.model import Model
from kerasimport.support.frozen import frozen
from kerasimport.support.printing import counted
from kerasimport.support.staging import Destination

if TYPE_CHECKING:
    from kerasimport.check.file_data import Samples


@frozen
class _Converter:
    loader: Loader
    to: ExportFormat
    options: ExportOptions
    tolerance: Tolerance | None  # None skips the check.
    reader: DataReader
    data: Sequence[str]  # What --check names.
    python: str | None
    calibration: Sequence[str]

    def __call__(self, entry: Entry, output: Destination) -> Report | None:
        model, options = self._loaded(entry)
        output = output.sparing(*map(Path, self.loader.converters))
        quantization = None
        if options.quantize:
            from kerasimport.shrinking.int8 import Int8Export

            options.refuse(self.to.title, *self.to.lacks)
            samples, files = self._calibration(model)
            quantization, output = Int8Export(options, samples, self.loader.limits), output.sparing(*files)
        if self.tolerance is None:
            if quantization:
                return quantization.export(model.lowered, output)
            for caution in export(model.lowered, options, output, self.to):
                warn(caution)
            return None
        from kerasimport.check.file_data import Samples
        from kerasimport.data.samples import stored_file
        from kerasimport.workflows.conversion import convert_checked

        given: Path | Samples | None = stored_file(self.data, model) or next(iter(entry.stored), None)
        if self.data and given is None:
            given, feed = self.reader.open_samples(self.data, model)
            output = output.sparing(*feed.files)
        elif self.data and not self.calibration:
            self.reader.refuse_options("on stored outputs, whose inputs are ready as they are")
        return convert_checked(
            model.lowered,
            output,
            options,
            given,
            self.tolerance,
            self.loader.limits,
            self.to,
            self.python,
            quantization,
        )

    def _calibration(self, model: Model) -> tuple["Samples | None", Sequence[Path]]:
        """Its rows, and the files that they come from. Of stored inputs and outputs, the inputs serve."""
        from kerasimport.check.file_data import Samples
        from kerasimport.check.stored import read_stored
        from kerasimport.data.samples import stored_file

        if not self.calibration:
            return None, []
        if path := stored_file(self.calibration, model):
            if not self.data:
                self.reader.refuse_options("on stored outputs, whose inputs are ready as they are")
            return Samples(
                str(path), [read_stored(path, model.lowered.network, self.loader.limits).inputs]
            ), [path]
        samples, feed = self.reader.open_samples(self.calibration, model)
        return samples, feed.files

    def _loaded(self, entry: Entry) -> tuple[Model, ExportOptions]:
        """--input-shape fixes the export's sizes, and tells code what it does not know."""
        loader, given = self.loader, self.loader.input_shapes
        shapes = dict(given) if isinstance(given, Mapping) else {}
        named = {key: shape for key, shape in shapes.items() if isinstance(key, str)}
        options = replace(self.options, input_shapes=named | dict(self.options.input_shapes or {}))
        own = {key: shape for key, shape in shapes.items() if key not in (options.inputs or ())}
        model = load_with(replace(loader, input_shapes=own if loader.code else None), entry, options)
        if shapes and not named:
            names = list(options.inputs or model.lowered.inputs)
            if len(shapes) > len(names):
                raise UsageError(
                    f"--input-shape is given {len(shapes)} times, for {counted(len(names), 'input')}."
                )
            options = replace(options, input_shapes=dict(zip(names, shapes.values(), strict=False)))
        return model, options


@click.command("convert")
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, help="The file to write, or a folder. By default, beside MODEL.")
@click.option(
    "--to",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="The format. By default, the one that the suffix of -o names, or else onnx.",
)
@force_option
@click.option(
    "--check",
    "data",
    multiple=True,
    metavar="DATA",
    help="Stored Keras inputs and outputs, or an INPUT as `run` takes it. Repeat it for several inputs.",
)
@click.option(
    "--calibration",
    multiple=True,
    metavar="DATA",
    help="An INPUT as `run` takes it, so that --quantize computes in integers too. Repeat it for several.",
)
@click.option("--no-check", is_flag=True, help="Write the file without running it.")
@click.option(
    "--python", metavar="PATH", help="An interpreter with the real framework, to check the export in."
)
@tolerance_options
@load_options  # First, since it takes --input-shape, for which the export has a field too.
@export_options
@reading_options
def command(
    models: Sequence[Path],
    output: str | None,
    to: str | None,
    force: bool,
    data: Sequence[str],
    calibration: Sequence[str],
    no_check: bool,
    python: str | None,
    rtol: float | None,
    atol: float | None,
    options: ExportOptions,
    reader: DataReader,
    loader: Loader,
) -> None:
    """Export a model to ONNX, to Keras 3 or as PyTorch code, and check the numbers.

    If --check names stored Keras outputs, the executor and the written file are compared with those. Else
    they are compared with each other, on the data that --check names or on random inputs, which checks the
    export and not the import. The file appears only if the check passes. Given several models or a folder,
    it converts each.

    \b
    Examples:
      kerasimport convert model.h5 -o model.onnx --check inputs_and_outputs.h5
      kerasimport convert model.h5 --dtype float16 --check photos/ --resize bilinear --scale tf
      kerasimport convert model.keras --input-shape image=1,224,224,3 --inputs-as-nchw image
      kerasimport convert model.h5 --quantize int8 --calibration table.csv
      kerasimport convert model.h5 --portable
      kerasimport convert old.h5 -o new.keras
      kerasimport convert model.h5 --to torch -o net/ --python .venv-torch/bin/python
      kerasimport convert models/ -o exported/
    """
    if no_check and (data or python or (rtol, atol) != (None, None)):
        raise click.UsageError("--no-check cannot go with --check, --python, --rtol or --atol.")
    if calibration and not options.quantize:
        raise click.UsageError("--calibration has no effect without --quantize.")
    if not (data or calibration):
        reader.refuse_options("without --check or --calibration")
    named = None if output is None or names_folder(output) else format_of(output)
    chosen = FORMATS[to] if to else named or ONNX
    if python and chosen is ONNX:
        raise click.UsageError("--python does not apply to ONNX, which ONNX Runtime runs here.")
    tolerance = None if no_check else Tolerance(rtol, atol)
    convert = _Converter(loader, chosen, options, tolerance, reader, data, python, calibration)
    names_a_file = named is not None
    if len(models) == 1 and (names_a_file or data or calibration or not is_collection(models[0])):
        if output is not None and not chosen.ending.startswith("."):
            destination = Destination(Path(output), force=force)
        else:
            destination = destination_of(output, models[0], chosen.ending, force)
        _convert_one(convert, Entry(models[0]), destination)
    elif data or calibration or loader.weights or names_a_file:
        raise click.UsageError(
            "With several models, -o names a folder, and --check, --calibration and --weights do not apply."
        )
    else:
        _convert_many(convert, models, None if output is None else Path(output), force)


def _convert_one(convert: _Converter, entry: Entry, destination: Destination) -> None:
    try:
        report = convert(entry, destination)
    except FailedCheckError as error:
        show_report(error.report)
        raise
    if report is not None:
        show_report(report)
    files = convert.to.files(destination.path)
    files += [vocabulary_path(files[0])] if convert.options.from_token_ids else []
    say(f"Wrote {' and '.join(map(str, files))}.")


def _convert_many(convert: _Converter, paths: Sequence[Path], folder: Path | None, force: bool) -> None:
    planned = plan_conversions(paths, folder, convert.to.ending)

    def job(entry: Entry, output: Path) -> Report | None:
        if folder:
            make_folder(output.parent)
        return convert(entry, Destination(output, force=force, is_default=True))

    tally = Tally()
    for entry, output in planned:
        data = entry.stored[0].name if entry.stored else "random inputs: the export, not the import"
        checked = "" if convert.tolerance is None else f" (check on {data})"
        tally.run(f"{entry.model} -> {output}{checked}", {}, partial(job, entry, output))
    tally.finish()
