"""`kerasimport record`."""

from collections.abc import Sequence
from pathlib import Path

import click

from kerasimport.cli.common import PATH, Loader, load_options, say
from kerasimport.cli.destinations import OUTPUT, destination_of, force_option
from kerasimport.cli.reading import DataReader, reading_options
from kerasimport.data.jobs import refuse_several_batches


@click.command("record")
@click.argument("path", metavar="MODEL", type=PATH)
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@click.option(
    "-o", "--output", type=OUTPUT, required=True, help="The file to write, HDF5 or .npz, or a folder."
)
@force_option
@click.option(
    "--python",
    metavar="PATH",
    help="Record from the real Keras, 1.2 to 3, in this interpreter. Keras runs any code in the model, and "
    "that of --code, so use this for trusted files only.",
)
@click.option("--rows", type=click.IntRange(min=1), metavar="N", help="How many random rows to make.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The seed of the random inputs.")
@click.option("--no-activations", is_flag=True, help="Store only the inputs and the outputs.")
@reading_options
@load_options
def command(
    path: Path,
    inputs: Sequence[str],
    output: str,
    force: bool,
    python: str | None,
    rows: int | None,
    seed: int | None,
    no_activations: bool,
    reader: DataReader,
    loader: Loader,
) -> None:
    """Store inputs, activations and outputs, for `verify` and `convert --check`.

    The inputs are the INPUT files, as `run` takes them, or else seeded random ones. The numbers come from
    kerasimport's executor or, with --python, from the real Keras; the file says which.

    \b
    Examples:
      kerasimport record model.h5 -o inputs_and_outputs.h5 --python ~/keras2/bin/python
      kerasimport record model.h5 samples.npy -o baseline.npz
      kerasimport record model.h5 photos/ --resize bilinear --scale unit -o photos.h5
    """
    from kerasimport.check.probe import count_rows
    from kerasimport.check.recording import RandomInputs, RealKeras, record

    if inputs and (rows, seed) != (None, None):
        raise click.UsageError("--rows and --seed apply to random inputs, but INPUT is given.")
    if not inputs:
        reader.refuse_options("without INPUT")
    model = loader.load(path)
    feed = reader.open(inputs, model) if inputs else None
    if feed:
        refuse_several_batches(model, feed, "a recording holds")
    sources = [*(feed.files if feed else ()), *map(Path, loader.converters)]
    destination = destination_of(output, path, "_inputs_and_outputs.h5", force).sparing(*sources)
    given = {name: each.whole() for name, each in feed.rows.items()} if feed else None
    keras = RealKeras(python, path, loader.weights) if python else None
    data = given or RandomInputs(loader.limits, rows, seed or 0)
    stored = record(model.lowered, data, destination, keras, activations=not no_activations)
    contents = f"{count_rows(stored.rows)} and {len(stored.activations)} layers"
    say(f"Wrote {destination.path}: {contents}, from {stored.recorded_by}.")
