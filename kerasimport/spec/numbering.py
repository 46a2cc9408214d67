"""Makes each reference count a layer's saved calls from 0, and finds the calls that a writer has lost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, islice

from kerasimport.errors import BadFileError
from kerasimport.spec.entries import damaged, entries_in, is_entry
from kerasimport.spec.layers import GraphSpec, LayerSpec, Ref
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves, replace_leaves

_MOST_READINGS = 10_000
_BY_HAND = (
    'correct its "inbound_nodes" in the JSON of model.to_json(), and open that with this file as --weights'
)


def renumbered(graph: GraphSpec, writer: Writer) -> GraphSpec:
    graph = _without_offsets(graph, writer)
    if writer.counts_calls_of_other_models:
        graph = _with_ranked_calls(graph)
    if writer.refers_to_first_calls_only:
        graph = replace(graph, doubts=_doubt_later_calls(graph, writer))
    if writer.overwrites_shared_calls:
        graph = replace(graph, doubts=_doubt_overwritten_calls(graph))
    inputs = {layer.name for layer in graph.layers if layer.is_input}
    inner = [ref for ref in leaves(graph.inputs, Ref) if ref.layer not in inputs]
    return _started_at(graph, inner) if inner and writer.names_inner_inputs else graph


def _numbers(refs: list[Ref]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for ref in refs:
        numbers[ref.layer].add(ref.call)
    return numbers


def _used(graph: GraphSpec) -> list[Ref]:
    return leaves(graph.outputs, Ref) + graph.arguments


def _without_offsets(graph: GraphSpec, writer: Writer) -> GraphSpec:
    """A nested model may count its own graph as call 0, so that its first real call is 1."""
    nested = [layer for layer in graph.layers if layer.graph]
    if not nested:
        return graph

    def shift(ref: Ref) -> Ref:
        return replace(ref, call=ref.call - (ref.layer in shifted))

    if writer.offsets_nested_calls_in_outputs_only:
        shifted = {layer.name for layer in nested if layer.class_name != "Sequential"}
        graph = replace(graph, inputs=replace_leaves(graph.inputs, Ref, shift))
    else:
        # Every saved call is used, so the lowest number in use belongs to the first.
        used = _numbers(_used(graph))
        shifted = {layer.name for layer in nested if 0 not in used[layer.name]}
        graph = graph.with_arguments(shift)
    return replace(graph, outputs=replace_leaves(graph.outputs, Ref, shift))


def _with_ranked_calls(graph: GraphSpec) -> GraphSpec:
    """Arguments count every call that a layer ever had, in any model. Only the outputs count rightly."""
    read, ends = _numbers(graph.arguments), _numbers(leaves(graph.outputs, Ref))
    readings = {
        layer.name: list(_readings(sorted(read[layer.name]), ends[layer.name], len(layer.calls)))
        for layer in graph.layers
        if layer.calls and read[layer.name]
    }
    as_saved = {name: {number: number for number in read[name]} for name in readings}
    has_other_models = any(as_saved[name] not in each for name, each in readings.items())
    ranks, doubts = {}, {}
    for name, each in readings.items():
        unclear = "the file does not tell which of its calls later layers read"
        if not each or (len(each) > 1 and has_other_models):
            raise BadFileError(
                f"Layer {name!r} was also called in another model, and {unclear}: Keras before 3.2 numbers "
                f"them across models. Save the model with a later Keras, or {_BY_HAND}."
            )
        if len(each) > 1:
            doubts[name] = (
                f"if it was first called in another model, {unclear}. They are read as Keras would load them"
            )
        ranks[name] = as_saved[name] if len(each) > 1 else each[0]
    graph = graph.with_arguments(
        lambda ref: replace(ref, call=ranks.get(ref.layer, {}).get(ref.call, ref.call))
    )
    return replace(graph, doubts=doubts)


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


def _started_at(graph: GraphSpec, inner: list[Ref]) -> GraphSpec:
    """A model that was cut out of another may name an ordinary layer as its input, and mean its output."""
    typed = {ref: ref for ref in graph.arguments}
    starts: dict[Ref, LayerSpec] = {}
    for ref in inner:
        if ref not in typed:
            raise damaged(f"no layer reads the input {ref.layer!r:.60}")
        config = {"batch_input_shape": typed[ref].shape, "dtype": typed[ref].dtype, "ragged": False}
        name = f"{ref.layer}_output" + f"_{len(starts)}" * bool(starts)
        starts[ref] = LayerSpec(name, "InputLayer", config)
    # Keras runs every call whose arguments it has, and its result then replaces an input's value.
    computed = _computable(graph)
    given = {ref: Ref(start.name) for ref, start in starts.items() if (ref.layer, ref.call) not in computed}
    inputs = replace_leaves(graph.inputs, Ref, lambda ref: Ref(starts[ref].name) if ref in starts else ref)
    graph = replace(graph, layers=(*starts.values(), *graph.layers), inputs=inputs)
    return _without_dead_calls(graph.with_refs(lambda ref: given.get(ref, ref)))


def _without_dead_calls(graph: GraphSpec) -> GraphSpec:
    calls = {(layer.name, n): call for layer in graph.layers for n, call in enumerate(layer.calls)}
    live: dict[str, set[int]] = defaultdict(set)
    pending = leaves(graph.outputs, Ref)
    while pending:
        ref = pending.pop()
        if call := calls.pop((ref.layer, ref.call), None):
            live[ref.layer].add(ref.call)
            pending += call.refs
    layers = [
        replace(each, calls=tuple(each.calls[n] for n in sorted(live[each.name]))) for each in graph.layers
    ]
    graph = replace(graph, layers=tuple(layers))
    return graph.with_refs(lambda ref: replace(ref, call=sum(n < ref.call for n in live[ref.layer])))


def _computable(graph: GraphSpec) -> set[tuple[str, int]]:
    """The calls whose arguments all follow from the model's inputs."""
    inputs = set(leaves(graph.inputs, Ref))
    waiting = {
        (layer.name, number): {(ref.layer, ref.call) for ref in call.refs if ref not in inputs}
        for layer in graph.layers
        for number, call in enumerate(layer.calls)
    }
    done: set[tuple[str, int]] = set()
    while ready := {key for key, refs in waiting.items() if refs <= done} - done:
        done |= ready
    return done


def _unused_calls(graph: GraphSpec) -> list[LayerSpec]:
    """The layers with a call that feeds nothing. Keras saves none, but for those that end in a loss."""
    used = _numbers(_used(graph))
    layers = [layer for layer in graph.layers if layer.class_name not in ("AddLoss", "AddMetric")]
    return [layer for layer in layers if not used[layer.name].issuperset(range(len(layer.calls)))]


def _doubt_later_calls(graph: GraphSpec, writer: Writer) -> dict[str, str]:
    read = _numbers(graph.arguments)
    cause = f"Keras {writer.release.name} saved each use of its results as a use of its first call"
    for layer in _unused_calls(graph):
        if len(layer.calls) > 1:
            raise BadFileError(
                f"The file has lost a part of the model's graph. Layer {layer.name!r} is called "
                f"{len(layer.calls)} times, but {cause}. Save the model with Keras 3.3 or later, or "
                f"{_BY_HAND}."
            )
    doubted = [layer.name for layer in graph.layers if len(layer.calls) > 1 and read[layer.name]]
    return dict.fromkeys(doubted, f"{cause}. If a layer read a later call, its results are lost")


def _doubt_overwritten_calls(graph: GraphSpec) -> dict[str, str]:
    """tf.keras writes one object for a layer that models share, so a nested model's calls replace ours."""
    if not (victims := _overwritten(graph)):
        return {}
    cause = "Keras replaced its calls with those that it has in a nested model, which shares it"
    way_out = f"Save the model as .keras, or {_BY_HAND}"
    counts = {layer.name: len(layer.calls) or 1 for layer in graph.layers}
    if any(not 0 <= ref.call < counts.get(ref.layer, 0) for ref in _used(graph)) or _unused_calls(graph):
        raise BadFileError(
            f"The file has lost the place of layer {victims[0]!r} in the model: {cause}. {way_out}."
        )
    return dict.fromkeys(victims, f"{cause}. If it had other inputs here, the results are wrong. {way_out}")


def _overwritten(graph: GraphSpec) -> list[str]:
    """The layers that a later nested model holds too, with the very same calls."""
    later: set[str] = set()
    victims = []
    for layer in reversed(graph.layers):
        if layer.calls and later and _shared_calls(layer.saved) in later:
            victims.append(layer.name)
        for entry in entries_in(layer.saved) if layer.graph else ():
            match entry["config"]:
                case {"input_layers": _, "layers": [*inner]}:
                    later.update(filter(None, map(_shared_calls, filter(is_entry, inner))))
    return victims[::-1]


def _shared_calls(entry: Mapping[str, object]) -> str:
    if "shared_object_id" not in entry or "module" in entry:
        return ""
    return repr([entry["shared_object_id"], entry.get("inbound_nodes")])
