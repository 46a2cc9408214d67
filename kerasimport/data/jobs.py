"""Runs a model over files of any length, a batch at a time."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerasimport.data.inputs import Feed
from kerasimport.data.outputs import Results, results_kind, writer_for
from kerasimport.errors import DataError, KerasImportWarning, UsageError
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.rows import rows_interact
from kerasimport.ir.types import format_shape
from kerasimport.model import Model
from kerasimport.runtime.engines import open_runner
from kerasimport.runtime.feeding import arrange, zero_states
from kerasimport.runtime.options import EngineOptions
from kerasimport.support.staging import Destination, staged

_BATCH_ELEMENTS = 2**18
_FEWEST_ROWS, _MOST_ROWS = 32, 1024


@dataclass(frozen=True)
class Job:
    """What to compute from each batch, which comes as a dict by input name."""

    names: Sequence[str]
    compute: Callable[[dict[str, NDArray]], Sequence[Any]]
    rows_interact: bool
    fixed_batch: int | None = None  # A stateful model's, where `compute` carries the state on.
    tensors: Mapping[str, Tensor] = field(default_factory=dict)  # The results, where the model has them.


def prediction(model: Model, engine: EngineOptions) -> Job:
    if carrying := _carrying(model, model.lowered.network.outputs, engine):
        return carrying

    def compute(x: dict[str, NDArray]) -> Sequence[Any]:
        y = model.predict(x, **vars(engine))
        return y if isinstance(y, list) else [y]

    return Job(list(model.outputs), compute, model.rows_interact, None, model.lowered.network.outputs)


def activations(model: Model, layers: Sequence[str], engine: EngineOptions) -> Job:
    names, network = list(dict.fromkeys(layers)), model.lowered.network
    # `activations` refuses any other name.
    by_name = {name: network.activations[name] for name in names if name in network.activations}
    if len(by_name) == len(names) and (job := _carrying(model, by_name, engine)):
        return job
    # An inner layer may have its rows elsewhere than the outputs do, as inside TimeDistributed.
    interact = model.rows_interact or rows_interact(network.graph(by_name.values()))

    def compute(x: dict[str, NDArray]) -> Sequence[Any]:
        return list(model.activations(x, names, **vars(engine)).values())

    return Job(names, compute, interact, None, by_name)


def stateful_batch(model: Model) -> int | None:
    """The count of rows that a stateful model takes at a time."""
    sizes = {x.shape[0] if x.shape else None for x in model.inputs.values()}
    size = sizes.pop() if model.lowered.network.states and len(sizes) == 1 else None
    return size if isinstance(size, int) else None


def refuse_several_batches(model: Model, feed: Feed, what: str) -> None:
    count, batch = len(next(iter(feed.rows.values()))), stateful_batch(model)
    if batch and count != batch:
        raise DataError(
            f"The model is stateful, and {what} one batch, which starts from zero. Give {batch} "
            f"row{'s' * (batch > 1)}, not {count:,}."
        )


def _carrying(model: Model, wanted: Mapping[str, Tensor], engine: EngineOptions) -> Job | None:
    """A stateful model's batches in turn, each from the state that the last one left, as Keras's predict."""
    network = model.lowered.network
    batch = stateful_batch(model)
    if not batch or any(y.shape[:1] != (batch,) for y in wanted.values()):
        return None
    graph = network.graph([*wanted.values(), *network.new_states.values()])
    runner = open_runner(model.lowered.bound(graph), engine)
    states: list[Any] = []

    def compute(x: dict[str, NDArray]) -> Sequence[Any]:
        nonlocal states
        arrays = arrange(x, model.inputs, runner.as_array)
        results = runner([*arrays, *(states or zero_states(network, arrays))])
        states = results[len(wanted) :]
        return results[: len(wanted)]

    return Job(list(wanted), compute, False, batch, wanted)


def saliency(model: Model, output: str | None, index: int | None, engine: EngineOptions) -> Job:
    """The gradient of one output unit with respect to each input that has one."""
    names = [name for name, expected in model.inputs.items() if expected.dtype.kind == "f"]
    if not names:
        raise UsageError("Saliency needs an input of floating-point numbers, and this model has none.")
    if output is None and len(model.outputs) > 1:
        raise UsageError(f"Choose an output with --saliency-output, from {', '.join(model.outputs)}.")

    def compute(x: dict[str, NDArray]) -> Sequence[Any]:
        gradients = model.gradients(x, output=output, index=index, weights=False, **vars(engine))
        found = dict(zip(model.inputs, gradients.inputs, strict=True))
        return [found[name] for name in names]

    return Job(names, compute, model.rows_interact)


def results_of(
    job: Job, feed: Feed, batch_size: int | None = None, advance: Callable[[int], object] = lambda rows: None
) -> Results:
    """The work is done as the batches are taken. `advance` is told how many more rows are done."""
    sources = list(feed.rows.values())
    count = len(sources[0])
    if job.rows_interact and batch_size is not None and batch_size < count:
        message = f"The rows affect each other in this model, so all {count} run as one batch."
        warnings.warn(f"{message} --batch-size is ignored.", KerasImportWarning, stacklevel=2)
    if job.fixed_batch:
        refuse_part_batch(count, job.fixed_batch, batch_size)
    inputs = input_batches(feed, job.rows_interact, job.fixed_batch or batch_size)
    row_names = next((source.names for source in sources if source.names), None)
    batches = _computed(job, list(feed.rows), inputs, advance)
    return Results(job.names, batches, None if job.rows_interact else count, row_names)


def refuse_part_batch(count: int, fixed_batch: int, batch_size: int | None = None) -> None:
    if count % fixed_batch or batch_size not in (None, fixed_batch):
        raise DataError(
            f"The model is stateful, and takes its rows {fixed_batch} at a time, but there are {count:,}"
            + f" in batches of {batch_size}" * bool(batch_size)
            + "."
        )


def input_batches(feed: Feed, as_one: bool, batch_size: int | None = None) -> Iterator[Sequence[NDArray]]:
    """For each batch, an array for each of the model's inputs."""
    sources = list(feed.rows.values())
    if as_one:
        yield [source.whole() for source in sources]
        return
    row_elements = max(sum(math.prod(source.shape[1:]) for source in sources), 1)
    size = batch_size or min(max(_BATCH_ELEMENTS // row_elements, _FEWEST_ROWS), _MOST_ROWS)
    size = 1 if any(source.ragged for source in sources) else size
    yield from zip(*(source.batches(size) for source in sources), strict=True)


def sample_batches(model: Model, feed: Feed) -> Iterator[dict[str, NDArray]]:
    """Each is what `predict` takes. A stateful model's must all be whole."""
    if size := stateful_batch(model):
        refuse_part_batch(len(next(iter(feed.rows.values()))), size)
    arrays = input_batches(feed, model.rows_interact and not size, size)
    return (dict(zip(feed.rows, each, strict=True)) for each in arrays)


def save(results: Results, destination: Destination) -> None:
    write = writer_for(destination.path, results.names)
    with staged(destination, results_kind(destination.path, results.names)) as scratch:
        write(scratch, results)


def _computed(
    job: Job, names: list[str], inputs: Iterable[Sequence[NDArray]], advance: Callable[[int], object]
) -> Iterator[list[NDArray]]:
    shapes: dict[str, tuple[int, ...]] = {}
    done = 0
    for batch in inputs:
        try:
            results = [np.asarray(y) for y in job.compute(dict(zip(names, batch, strict=True)))]
        except DataError as error:
            if not done:  # The fault may not lie with the rows at all.
                raise
            raise DataError(f"In rows {done + 1:,} to {done + len(batch[0]):,}: {error}") from error
        done += len(batch[0])
        for name, y in zip(job.names, results, strict=True):
            if shapes.setdefault(name, y.shape[1:]) != y.shape[1:]:
                raise DataError(
                    f"One row of {name!r} has the shape {format_shape(shapes[name])} and another "
                    f"{format_shape(y.shape[1:])}, so no array holds them. Run inputs of one size at a time."
                )
        yield results
        advance(len(batch[0]))
