"""`kerasimport verify`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.report import Report
from kerasimport.check.suite import Entry, find_models, is_collection
from kerasimport.cli.checking import Tally, load_with, show_report, tolerance_options
from kerasimport.cli.common import PATH, Loader, engine_options, load_options, show_json
from kerasimport.cli.reading import DataReader, reading_options
from kerasimport.errors import BadFileError, CheckError, UnsupportedError, UsageError
from kerasimport.export.onnx.misreadings import RUNTIMES
from kerasimport.model import Model
from kerasimport.runtime.options import EngineOptions
from kerasimport.workflows.verification import verify


@click.command("verify")
@click.argument("model", type=PATH)
@click.argument("data", metavar="[STORED | INPUT...]", nargs=-1)
@click.option(
    "--onnx", type=PATH, metavar="FILE", help="Check this export, of any tool, in place of a fresh one."
)
@click.option(
    "--runtime",
    type=click.Choice(list(RUNTIMES), case_sensitive=False),
    help="Run the export there, in place of ONNX Runtime.",
)
@click.option("--portable", is_flag=True, help="Make the fresh export with --portable.")
@tolerance_options
@click.option("--gradients", is_flag=True, help="Also compare the gradients with central differences.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@engine_options
@reading_options
@load_options
def command(
    model: Path,
    data: Sequence[str],
    onnx: Path | None,
    runtime: str | None,
    portable: bool,
    rtol: float | None,
    atol: float | None,
    gradients: bool,
    as_json: bool,
    engine: EngineOptions,
    reader: DataReader,
    loader: Loader,
) -> None:
    """Check a model against stored Keras outputs. It writes nothing.

    Both the executor and the ONNX export are compared with STORED: Deeplearning4j's inputs_and_outputs.h5,
    an .npz keyed by name or by input_0, output_0 and so on, or what `record` wrote. If it holds activations,
    the first layer that differs is named. Given a folder, every model in it is checked with its stored file.
    Without STORED, --onnx is compared with the executor, on INPUT as `run` takes it or on random inputs.

    \b
    Examples:
      kerasimport verify model.h5 inputs_and_outputs.h5
      kerasimport verify model.h5 --onnx from_tf2onnx.onnx
      kerasimport verify model.h5 table.csv --onnx model.onnx
      kerasimport verify model.h5 --onnx model.onnx --runtime tract
      kerasimport verify models/ --json
    """

    def check(loaded: Model, stored: Path | None, inputs: object = None) -> Report:
        return verify(
            loaded, stored, onnx=onnx, inputs=inputs, rtol=rtol, atol=atol, gradients=gradients,
            runtime=runtime, portable=portable, limits=loader.limits, **vars(engine),
        )  # fmt: skip

    if not data:
        reader.refuse_options("without INPUT")
    if not data and is_collection(model):
        if onnx or loader.weights:
            raise UsageError("--onnx and --weights belong to one model, not to a folder of them.")
        _check_folder(model, lambda entry, stored: check(load_with(loader, entry), stored), Tally(as_json))
        return
    runs_file = onnx or runtime or portable
    if not data and model.exists() and not (runs_file or gradients):
        raise click.UsageError("Give STORED, the stored inputs and outputs, or --onnx FILE, or --gradients.")
    from kerasimport.data.samples import stored_file

    loaded = _load(loader, model, onnx)
    # Without an ONNX file, only stored outputs can be compared with.
    stored = Path(data[0]) if len(data) == 1 and not runs_file else stored_file(data, loaded)
    if stored:
        reader.refuse_options("on stored outputs, whose inputs are ready as they are")
    inputs = reader.open_samples(data, loaded)[0] if data and not stored else None
    report = check(loaded, stored, inputs)
    if as_json:
        show_json(report.as_dict())
    else:
        show_report(report)
    click.get_current_context().exit(0 if report.passed else CheckError.exit_status)


def _load(loader: Loader, path: Path, onnx: Path | None) -> Model:
    """A model that cannot be imported whole may still have the part that `onnx` was cut to."""
    try:
        return loader.load(path)
    except UnsupportedError:
        export = OnnxFile(onnx, str(onnx)).options if onnx else None
        if not (export and (export.inputs or export.outputs)):
            raise
    return load_with(loader, Entry(path), export)


def _check_folder(folder: Path, check: Callable[[Entry, Path], Report], tally: Tally) -> None:
    entries, orphans = find_models(folder)
    if not orphans and not any(entry.stored for entry in entries):
        raise BadFileError(
            f"The folder {folder} holds no model with stored outputs beside it, such as model.h5 with "
            "inputs_and_outputs.h5 or expected.npz."
        )
    for entry in entries:
        for stored in entry.stored:
            files: dict[str, Path | None] = {"model": entry.model, "stored": stored}
            tally.run(f"{entry.model} with {stored.name}", files, partial(check, entry, stored))
    for stored in orphans:
        tally.run(str(stored), {"model": None, "stored": stored}, partial(_refuse_orphan, stored))
    tally.finish([entry.model for entry in entries if not entry.stored])


def _refuse_orphan(stored: Path) -> NoReturn:
    raise BadFileError(
        f"It is not clear which model {stored} belongs to. Give both files the same name before the suffix."
    )
