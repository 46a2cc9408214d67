"""Makes each reference count a layer's saved calls from 0, and finds the calls that a writer has lost."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

from kerasimport.errors import BadFileError
from kerasimport.spec.keras1 import entries_in
from kerasimport.spec.layers import LayerSpec, ModelSpec, Ref
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves, replace_leaves

_MOST_READINGS = 10_000
_BY_HAND = (
    'correct its "inbound_nodes" in the JSON of model.to_json(), and open that with this file as --weights'
)


def renumber_calls(model: ModelSpec, writer: Writer) -> None:
    _drop_offsets(model, writer)
    if writer.counts_calls_of_other_models:
        _rank_calls(model)
    if writer.refers_to_first_calls_only:
        _refuse_unused_calls(model, writer)
    if writer.overwrites_shared_calls:
        _check_overwritten_calls(model)
    layers = {layer.name: layer for layer in model.layers}
    if not all(layers[ref.layer].is_input for ref in leaves(model.inputs, Ref)) and writer.names_inner_inputs:
        _start_at_inner_layers(model)


def _renumbered(structure: Any, number: Callable[[Ref], int]) -> Any:
    return replace_leaves(structure, Ref, lambda ref: replace(ref, call=number(ref)))


def _renumber_arguments(model: ModelSpec, number: Callable[[Ref], int]) -> None:
    _replace_arguments(model, lambda ref: replace(ref, call=number(ref)))


def _replace_arguments(model: ModelSpec, function: Callable[[Ref], Ref]) -> None:
    for layer in model.layers:
        for call in layer.calls:
            call.args, call.kwargs = replace_leaves([call.args, call.kwargs], Ref, function)


def _arguments(model: ModelSpec) -> list[Ref]:
    return leaves([[call.args, call.kwargs] for layer in model.layers for call in layer.calls], Ref)


def _numbers(refs: list[Ref]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for ref in refs:
        numbers[ref.layer].add(ref.call)
    return numbers


def _drop_offsets(model: ModelSpec, writer: Writer) -> None:
    """A nested model may count its own graph as call 0, so that its first real call is 1."""
    nested = [layer for layer in model.layers if layer.model]
    if not nested:
        return
    if writer.offsets_nested_calls_in_outputs_only:
        shifted = {layer.name for layer in nested if layer.class_name != "Sequential"}
        model.inputs = _renumbered(model.inputs, lambda ref: ref.call - (ref.layer in shifted))
    else:
        # Every saved call is used, so the lowest number in use belongs to the first.
        used = _numbers(leaves(model.outputs, Ref) + _arguments(model))
        shifted = {layer.name for layer in nested if 0 not in used[layer.name]}
        _renumber_arguments(model, lambda ref: ref.call - (ref.layer in shifted))
    model.outputs = _renumbered(model.outputs, lambda ref: ref.call - (ref.layer in shifted))


def _rank_calls(model: ModelSpec) -> None:
    """Arguments count every call that a layer ever had, in any model. Only the outputs count rightly."""
    read, ends = _numbers(_arguments(model)), _numbers(leaves(model.outputs, Ref))
    readings = {
        layer.name: list(_readings(sorted(read[layer.name]), ends[layer.name], len(layer.calls)))
        for layer in model.layers
        if layer.calls and read[layer.name]
    }
    as_saved = {name: {number: number for number in read[name]} for name in readings}
    has_other_models = any(as_saved[name] not in each for name, each in readings.items())
    ranks = {}
    for name, each in readings.items():
        unclear = "the file does not tell which of its calls later layers read"
        if not each or (len(each) > 1 and has_other_models):
            raise BadFileError(
                f"Layer {name!r} was also called in another model, and {unclear}: Keras before 3.2 numbers "
                f"them across models. Save the model with a later Keras, or {_BY_HAND}."
            )
        if len(each) > 1:
            model.doubts[name] = (
                f"if it was first called in another model, {unclear}. They are read as Keras would load them"
            )
        ranks[name] = as_saved[name] if len(each) > 1 else each[0]
    _renumber_arguments(model, lambda ref: ranks.get(ref.layer, {}).get(ref.call, ref.call))


def _readings(numbers: list[int], ends: set[int], count: int) -> Iterator[dict[int, int]]:
    """Each way to take `numbers` for saved calls, so that every call is used and their order stands."""
    needed = [call for call in range(count) if call not in ends]
    if len(numbers) < len(needed):
        return
    for also in islice(combinations(sorted(ends), len(numbers) - len(needed)), _MOST_READINGS):
        calls = sorted([*needed, *also])
        skipped = [number - call for number, call in zip(numbers, calls, strict=True)]
        if [0, *skipped] == sorted([0, *skipped]):
            yield dict(zip(numbers, calls, strict=True))


def _start_at_inner_layers(model: ModelSpec) -> None:
    """A model that was cut out of another may name an ordinary layer as its input, and mean its output."""
    typed = {ref: ref for ref in _arguments(model)}
    layers = {layer.name: layer for layer in model.layers}
    starts: dict[Ref, Ref] = {}
    for ref in leaves(model.inputs, Ref):
        if not layers[ref.layer].is_input:
            config = {"batch_input_shape": typed[ref].shape, "dtype": typed[ref].dtype, "ragged": False}
            name = f"{ref.layer}_output" + f"_{len(starts)}" * bool(starts)
            model.layers.insert(len(starts), LayerSpec(name, "InputLayer", config))
            starts[ref] = Ref(name)
    # Keras runs every call whose arguments it has, and its result then replaces an input's value.
    computed = _computable(model)
    given = {ref: start for ref, start in starts.items() if (ref.layer, ref.call) not in computed}
    model.inputs = replace_leaves(model.inputs, Ref, lambda ref: starts.get(ref, ref))
    _replace_refs(model, lambda ref: given.get(ref, ref))
    # What led to those tensors is still in the file.
    live: dict[str, set[int]] = defaultdict(set)
    pending = leaves(model.outputs, Ref)
    while pending:
        ref = pending.pop()
        if ref.layer in layers and layers[ref.layer].calls and ref.call not in live[ref.layer]:
            live[ref.layer].add(ref.call)
            call = layers[ref.layer].calls[ref.call]
            pending += leaves([call.args, call.kwargs], Ref)
    for name, layer in layers.items():
        layer.calls = [layer.calls[number] for number in sorted(live[name])]
    _replace_refs(model, lambda ref: replace(ref, call=sum(n < ref.call for n in live[ref.layer])))


def _computable(model: ModelSpec) -> set[tuple[str, int]]:
    """The calls whose arguments all follow from the model's inputs."""
    inputs = set(leaves(model.inputs, Ref))
    waiting = {
        (layer.name, number): set(leaves([call.args, call.kwargs], Ref)) - inputs
        for layer in model.layers
        for number, call in enumerate(layer.calls)
    }
    done: set[tuple[str, int]] = set()
    while True:
        known = len(done)
        done.update(key for key, refs in waiting.items() if all((r.layer, r.call) in done for r in refs))
        if len(done) == known:
            return done


def _replace_refs(model: ModelSpec, function: Callable[[Ref], Ref]) -> None:
    model.inputs, model.outputs = replace_leaves([model.inputs, model.outputs], Ref, function)
    _replace_arguments(model, function)


def _unused_calls(model: ModelSpec) -> list[LayerSpec]:
    """The layers with a call that feeds nothing. Keras saves none, but for those that end in a loss."""
    used = _numbers(leaves(model.outputs, Ref) + _arguments(model))
    return [
        layer
        for layer in model.layers
        if layer.class_name not in ("AddLoss", "AddMetric")
        and not used[layer.name].issuperset(range(len(layer.calls)))
    ]


def _refuse_unused_calls(model: ModelSpec, writer: Writer) -> None:
    read = _numbers(_arguments(model))
    cause = f"Keras {writer.release.name} saved each use of its results as a use of its first call"
    for layer in _unused_calls(model):
        if len(layer.calls) > 1:
            raise BadFileError(
                f"The file has lost a part of the model's graph. Layer {layer.name!r} is called "
                f"{len(layer.calls)} times, but {cause}. Save the model with Keras 3.3 or later, or "
                f"{_BY_HAND}."
            )
    for layer in model.layers:
        if len(layer.calls) > 1 and read[layer.name]:
            model.doubts[layer.name] = f"{cause}. If a layer read a later call, its results are lost"


def _check_overwritten_calls(model: ModelSpec) -> None:
    """tf.keras writes one object for a layer that models share, so a nested model's calls replace ours."""
    victims = _overwritten(model)
    if not victims:
        return
    cause = "Keras replaced its calls with those that it has in a nested model, which shares it"
    way_out = f"Save the model as .keras, or {_BY_HAND}"
    counts = {layer.name: len(layer.calls) or 1 for layer in model.layers}
    refs = leaves(model.outputs, Ref) + _arguments(model)
    dangling = any(not 0 <= ref.call < counts.get(ref.layer, 0) for ref in refs)
    if dangling or _unused_calls(model):
        raise BadFileError(
            f"The file has lost the place of layer {victims[0].name!r} in the model: {cause}. {way_out}."
        )
    for layer in victims:
        model.doubts[layer.name] = f"{cause}. If it had other inputs here, the results are wrong. {way_out}"


def _overwritten(model: ModelSpec) -> list[LayerSpec]:
    """The layers that a later nested model holds too, with the very same calls."""
    later: set[str] = set()
    victims = []
    for layer in reversed(model.layers):
        if layer.calls and later and _shared_calls(layer.saved) in later:
            victims.append(layer)
        for entry in entries_in(layer.saved) if layer.model else ():
            if "input_layers" in entry["config"]:
                later.update(filter(None, map(_shared_calls, entry["config"]["layers"])))
    return victims[::-1]


def _shared_calls(entry: dict[str, Any]) -> str:
    if "shared_object_id" not in entry or "module" in entry:
        return ""
    return repr([entry["shared_object_id"], entry.get("inbound_nodes")])
