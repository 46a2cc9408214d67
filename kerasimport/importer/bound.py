"""A lowering with a stored tensor for each of its weights, or with what stands in the way."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kerasimport.binding.opening import OpenedModel
from kerasimport.binding.scope import Variable
from kerasimport.binding.store import WeightStore
from kerasimport.errors import BadFileError, InternalError, KerasImportError
from kerasimport.formats.blobs import check_expansion
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.bounds import check_tensors
from kerasimport.importer.info import Recipe
from kerasimport.importer.lowering import Lowering
from kerasimport.importer.refusals import refusal
from kerasimport.ir import Graph, Tensor
from kerasimport.ir.primitives import Cell, Identity, Parameter
from kerasimport.limits import Limits
from kerasimport.support.frozen import frozen


@frozen
class Bound:
    lowering: Lowering | None  # None for a file that holds weights only.
    obstacle: KerasImportError | None = None  # What `load` would raise.
    tensors: Mapping[Variable, StoredTensor] | None = None  # None for an architecture alone.
    recipe: Recipe | None = None


def bind(
    lowering: Lowering, store: WeightStore | None, saved: OpenedModel, label: str, limits: Limits
) -> Bound:
    lowering = replace(lowering, warnings=saved.warnings + lowering.warnings)
    if lowering.problems:
        return Bound(lowering, refusal(lowering, label))
    try:
        stored = {**store.bind(lowering.scope.top), **lowering.captured} if store else {}
        tied = lowering.tied(stored)
        wanted = {weight.path for layer in tied.layers for weight in layer.weights}
        declared = [weight for weight in tied.scope.declared() if weight.path in wanted]
        tensors = {weight: stored[weight.path] for weight in declared if store}
        for weight, tensor in tensors.items():
            _check_dtype(weight, tensor)
        size = sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in tensors)
        limits.check("weight_bytes", size, "The size of the weights in bytes")
        check_expansion(limits, size, saved.stored_bytes, label)
        check_tensors(tied.network.whole_graph(), limits)
    except InternalError:
        raise
    except KerasImportError as error:
        return Bound(lowering, error)
    return Bound(tied, None, None if declared and not tensors else tensors)


def _check_dtype(weight: Variable, tensor: StoredTensor) -> None:
    # Quantised values mean nothing without their scale, and floats lose their fractions as integers.
    dtypes = (weight.dtype, tensor.dtype)
    if {dtype.kind for dtype in dtypes} == {"f", "i"} and any(dtype.itemsize == 1 for dtype in dtypes):
        raise BadFileError(
            f"The weights do not fit the architecture: {weight.path!r} is {weight.dtype}, but the file holds "
            f"it as {tensor.dtype}. Use the architecture that was saved with them, after quantising."
        )


def fingerprint(bound: Bound) -> tuple[str, ...]:
    """Equal for two readings of one file that compute the same in the same way."""
    assert bound.lowering
    weights = {weight.path: tensor.name for weight, tensor in (bound.tensors or {}).items()}
    return _digests(bound.lowering.network.graph(), weights)


def _digests(graph: Graph, weights: Mapping[str, str]) -> tuple[str, ...]:
    def text(value: object) -> str:
        if isinstance(value, Graph):
            return str(_digests(value, weights))
        if isinstance(value, Cell):
            value = replace(value, dropout=0.0)
        if isinstance(value, np.ndarray):
            return (
                str(value.tolist())
                if value.dtype.kind == "O"
                else f"{value.dtype}{value.shape}{value.tobytes().hex()}"
            )
        return re.sub(r"\w+(?=_dim\d)", "", repr(value))  # Open sizes are named for their inputs.

    known: dict[Tensor, str] = {x: f"input {place}" for place, x in enumerate(graph.inputs)}
    for node in graph.nodes:
        op, operands = node.op, [known[x] for x in node.inputs]
        if isinstance(op, Identity):
            known[node.outputs[0]] = operands[0]
            continue
        settings = (
            [weights.get(op.path, op.path)] if isinstance(op, Parameter) else map(text, vars(op).values())
        )
        digest = hashlib.sha256(str([type(op).__name__, *settings, *operands]).encode()).hexdigest()
        known |= {y: f"{digest} {y.index}" for y in node.outputs}
    return tuple(known[y] for y in graph.outputs)
