"""Runs a model over Dask arrays, lazily. Dask is imported only once a caller has passed such an array."""

from __future__ import annotations

import math
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING, Any, Protocol, Unpack
from weakref import WeakKeyDictionary

from kerasimport.errors import DataError
from kerasimport.ir import NDArray, TensorType
from kerasimport.ir.sizes import substitute, symbol_name
from kerasimport.runtime.feeding import fitted_shapes, in_order
from kerasimport.runtime.options import EngineKeywords, EngineOptions

if TYPE_CHECKING:
    from dask.array import Array
    from dask.typing import Key


class Predictor(Protocol):
    @property
    def inputs(self) -> Mapping[str, TensorType]: ...
    @property
    def outputs(self) -> Mapping[str, TensorType]: ...
    @property
    def rows_interact(self) -> bool: ...
    def predict(self, x: object, **options: Unpack[EngineKeywords]) -> NDArray | list[NDArray]: ...


# All graphs of one model share its key, so a worker that holds the weights is not sent them again.
_KEYS: WeakKeyDictionary[Predictor, str] = WeakKeyDictionary()


def holds_dask(x: object) -> bool:
    """Whether `x` is a Dask array, or a list or dict that holds one."""
    kind = getattr(sys.modules.get("dask.array"), "Array", None)
    values = x.values() if isinstance(x, Mapping) else x if isinstance(x, list | tuple) else [x]
    return kind is not None and any(isinstance(value, kind) for value in values)


def predict_lazily(model: Predictor, x: object, options: EngineOptions) -> list[Array]:
    """A Dask array for each output. One task runs `model.predict` on each block of rows."""
    import dask.array
    from dask.base import tokenize
    from dask.core import flatten
    from dask.highlevelgraph import HighLevelGraph

    da: Any = dask.array
    arrays = [da.asarray(value) for value in in_order(x, model.inputs)]
    split = not model.rows_interact
    sizes = _check(arrays, model.inputs, split)
    rows = max((array.chunks[0] for array in arrays), key=len) if split else None  # The finest split.
    arrays = [_in_blocks(array, rows) for array in arrays]
    if rows and len(rows) > 1:
        options = replace(options, threads=options.threads or 1)  # Dask already runs a task on each core.

    key = _KEYS.setdefault(model, f"keras-model-{uuid.uuid4().hex}")
    name = f"predict-{tokenize(key, arrays, repr(options))}"
    blocks = list(zip(*(flatten(array.__dask_keys__()) for array in arrays), strict=True))  # type: ignore[no-untyped-call]
    tasks: dict[Key, object] = {key: model}
    tasks |= {(name, n): (partial(_predict, options), key, *block) for n, block in enumerate(blocks)}
    results = []
    for number, output in enumerate(model.outputs.values()):
        shape = [substitute(size, sizes) for size in output.shape]
        chunks = [(size if isinstance(size, int) else math.nan,) for size in shape]
        part = f"output-{tokenize(name, number)}"
        picks: dict[Key, object] = {
            (part, *(n if axis == 0 else 0 for axis in range(output.ndim))): (getitem, (name, n), number)
            for n in range(len(blocks))
        }
        graph = HighLevelGraph.from_collections(part, tasks | picks, dependencies=arrays)
        results.append(da.Array(graph, part, (rows, *chunks[1:]) if rows else tuple(chunks), output.dtype))
    return results


def _check(arrays: Sequence[Array], inputs: Mapping[str, TensorType], split: bool) -> dict[str, int]:
    """The value of each unknown size. Raises at once for shapes that cannot fit."""
    shapes = [list(array.shape) for array in arrays]
    if split and len(shapes) == 1 and shapes[0] and math.isnan(shapes[0][0]):
        # As from a Dask DataFrame. The blocks stay as they are, so their rows need no count.
        shapes[0][0] = 1
    if any(math.isnan(size) for shape in shapes for size in shape):
        raise DataError("A Dask array's sizes are unknown. Call its compute_chunk_sizes() first.")
    fitted = zip(inputs.values(), fitted_shapes(shapes, inputs), strict=True)
    axes = [pair for expected, shape in fitted for pair in zip(expected.shape, shape, strict=True)]
    return {name: got for size, got in axes if (name := symbol_name(size))}


def _in_blocks(array: Any, rows: tuple[int, ...] | None) -> Any:
    """`array`, split along its rows alone, or not at all."""
    chunks: dict[int, object] = dict.fromkeys(range(array.ndim), -1)
    if rows:
        chunks[0] = None if rows is array.chunks[0] else rows
    return array.rechunk(chunks)


def _predict(options: EngineOptions, model: Predictor, *blocks: NDArray) -> list[NDArray]:
    outputs = model.predict(dict(zip(model.inputs, blocks, strict=True)), **vars(options))
    return outputs if isinstance(outputs, list) else [outputs]
