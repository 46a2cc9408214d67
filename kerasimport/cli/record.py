"""`kerasimport record`."""

from collections.abc import Sequence
from pathlib import Path

import click

from kerasimport.cli.common import PATH, Loader, load_options, say
from kerasimport.cli.destinations import OUTPUT, destination_of, force_option
from kerasimport.cli.reading import DataReader, reading_options
from kerasimport.data.jobs import refuse_several_batches
from kerasimport.support.staging import staged

_RANDOM_ROWS = 4  # Every activation of each is stored.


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
    help="Record from the real Keras, 1.2 to 3, in this interpreter. Keras loads the model and runs any code "
    "in it, so use this for trusted files only.",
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
    from kerasimport.check.probe import count_rows, probe_on
    from kerasimport.check.random_inputs import random_probe
    from kerasimport.check.recording import record_executor, record_keras
    from kerasimport.check.stored import recordings, write_stored

    if inputs and (rows, seed) != (None, None):
        raise click.UsageError("--rows and --seed apply to random inputs, but INPUT is given.")
    if not inputs:
        reader.refuse_options("without INPUT")
    model = loader.load(path)
    feed = reader.open(inputs, model) if inputs else None
    if feed:
        refuse_several_batches(model, feed, "a recording holds")
    sources = [*model.lowered.origin.files, *(feed.files if feed else ()), *map(Path, loader.converters)]
    destination = destination_of(output, path, "_inputs_and_outputs.h5", force).sparing(*sources)
    with staged(destination, recordings(destination.path, from_keras=bool(python))) as scratch:
        if feed:
            probe = probe_on(model.lowered, {name: each.whole() for name, each in feed.rows.items()})
        else:
            outputs, sizes = list(model.lowered.network.outputs.values()), {"batch": rows} if rows else {}
            probe = random_probe(
                model.lowered, outputs, loader.limits, sizes=sizes, seed=seed or 0, most_rows=_RANDOM_ROWS
            )
        if python:
            stored = record_keras(probe, python, path, loader.weights, activations=not no_activations)
        else:
            stored = record_executor(probe, activations=not no_activations)
        write_stored(stored, scratch)
    contents = f"{count_rows(probe.rows)} and {len(stored.activations)} layers"
    say(f"Wrote {destination.path}: {contents}, from {stored.recorded_by}.")
