"""Picks, among a layer's traces, the one that was made for a call."""

from collections.abc import Mapping, Sequence

from kerasimport import ops
from kerasimport.dialects import known_value
from kerasimport.dialects.values import dtype_of
from kerasimport.formats.tensorflow.program import Trace
from kerasimport.formats.tensorflow.values import Opaque, TensorSpec
from kerasimport.importer.traces.values import Failure, UnmatchedTraceError, Value
from kerasimport.ir import Tensor
from kerasimport.support.structures import leaves, replace_leaves

_NO_MASK = Failure("its trace reads a mask that the whole model's does not")


def is_for_inference(trace: Trace, training: bool = False) -> bool:
    flag = trace.arguments.get("training", training)
    return isinstance(flag, TensorSpec) or bool(flag) == training


def match(
    traces: Sequence[Trace],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    mask: object,
    training: bool,
) -> tuple[Trace, list[Value]]:
    """The trace, and its operands. One that names a mask serves a call without, as long as it is not read."""
    fits: dict[tuple[bool, int], list[tuple[Trace, list[Value]]]] = {}
    for trace in traces:
        names = [*trace.parameters, *(f"*{place}" for place in range(len(trace.parameters), len(args)))]
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        if "mask" not in given and (leaves(mask, Tensor) or "mask" in trace.arguments):
            given["mask"] = mask
        lacks_mask = given.get("mask") is None and bool(leaves(trace.arguments.get("mask"), TensorSpec))
        if (
            is_for_inference(trace, training)
            and (pairs := _pairs(trace, given, training, lacks_mask)) is not None
        ):
            doubts = sum(
                isinstance(ours, int) != isinstance(theirs, int)
                for spec, x in pairs
                if isinstance(x, Tensor)
                for ours, theirs in zip(x.shape, spec.shape or [None] * x.ndim, strict=True)
            )
            operands = [fitted(x, spec) if isinstance(x, Tensor) else x for spec, x in pairs]
            fits.setdefault((lacks_mask, doubts), []).append((trace, operands))
    best = fits[min(fits)] if fits else []
    if len({tuple(spec.shape for spec in tensor_specs(trace)) for trace, _ in best}) != 1:
        raise UnmatchedTraceError(f"{'several' if best else 'none'} of its traces fit this call")
    return best[0]


def tensor_specs(trace: Trace) -> list[TensorSpec]:
    return leaves(list(trace.arguments.values()), TensorSpec)


def fitted(x: Tensor, spec: TensorSpec) -> Tensor:
    """With the sizes that a trace takes for granted, which are then checked when the model runs."""
    x = ops.cast(x, dtype_of(spec.dtype))
    if spec.shape is None or len(spec.shape) != x.ndim:
        return x
    return ops.reshape(x, [ours if n is None else n for ours, n in zip(x.shape, spec.shape, strict=True)])


def structured(trace: Trace, tensors: Sequence[Tensor]) -> object:
    """The results of a trace as its function gave them."""
    specs = leaves(trace.results, TensorSpec)
    if len(specs) != len(tensors) or leaves(trace.results, Opaque):
        raise UnmatchedTraceError("its trace gives a ragged or a sparse tensor, or an object")
    each = (ops.cast(y, dtype_of(spec.dtype)) for y, spec in zip(tensors, specs, strict=True))
    return replace_leaves(trace.results, TensorSpec, lambda _: next(each))


def _pairs(
    trace: Trace, given: Mapping[str, object], training: bool, lacks_mask: bool
) -> list[tuple[TensorSpec, Value]] | None:
    pairs: list[tuple[TensorSpec, Value]] = []
    for name in [*trace.arguments, *(name for name in given if name not in trace.arguments)]:
        traced = trace.arguments.get(name, trace.defaults.get(name))
        if name == "training":
            pairs += [(spec, ops.constant(training)) for spec in leaves(traced, TensorSpec)]
        elif name == "mask" and lacks_mask:
            pairs += [(spec, _NO_MASK) for spec in leaves(traced, TensorSpec)]
        else:
            ours, theirs = _flat(given.get(name, trace.defaults.get(name))), _flat(traced)
            if name == "mask" and not any(each is not None for each in ours + theirs):
                continue
            if len(ours) != len(theirs) or not all(map(_fits, ours, theirs)):
                return None
            pairs += [
                (s, x)
                for s, x in zip(theirs, ours, strict=True)
                if isinstance(s, TensorSpec) and isinstance(x, Tensor)
            ]
    return pairs


def _flat(value: object) -> list[object]:
    items = [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else value
    return [leaf for item in items for leaf in _flat(item)] if isinstance(items, list | tuple) else [value]


def _fits(ours: object, theirs: object) -> bool:
    if not isinstance(theirs, TensorSpec):
        return bool((known_value(ours) if isinstance(ours, Tensor) else ours) == theirs) and not (
            isinstance(ours, Tensor) and theirs is None
        )
    if not isinstance(ours, Tensor) or ours.dtype.kind != dtype_of(theirs.dtype).kind:
        return False
    if theirs.shape is None:
        return True
    return len(theirs.shape) == ours.ndim and all(
        a == b for a, b in zip(ours.shape, theirs.shape, strict=True) if isinstance(a, int) and b is not None
    )
