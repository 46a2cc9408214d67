"""Finds the layers that stand twice in a Sequential. tf.keras lists them once, but traces each call."""

import re
from collections import defaultdict
from collections.abc import Callable

from kerasimport.formats.contents import JsonObject
from kerasimport.formats.tensorflow.schema import FunctionDef, MetaGraphDef
from kerasimport.spec.entries import layer_entries

_TRACE = re.compile(r"__inference_(.+)_layer_call_and_return_conditional_losses_\d+")
_CALL = re.compile(r"(.+)/(Stateful)?PartitionedCall(_\d+)?")


def restore_repeats(config: JsonObject, graph: Callable[[], MetaGraphDef]) -> None:
    """List each Sequential's layers, in place, as often as its trace calls them."""
    chains = [each for kind, each in layer_entries(config) if kind == "Sequential" and _has_layers(each)]
    traces = _traces(graph()) if chains else {}
    for chain in chains:
        starts = [entry for entry in chain["layers"] if entry["class_name"] == "InputLayer"]
        layers = {str(entry["config"].get("name")): entry for entry in chain["layers"][len(starts) :]}
        for trace in traces.get(re.sub(r"\W", "_", str(chain.get("name"))), []):
            calls = [call[1] for node in trace.node_def if (call := _CALL.fullmatch(node.name))]
            calls = [name for name in calls if name in layers]
            if set(calls) == layers.keys():
                if len(starts) + len(calls) > len(chain["layers"]):
                    chain["layers"] = starts + [layers[name] for name in calls]
                break


def _has_layers(chain: JsonObject) -> bool:
    """What is wrong with any other list is for `spec` to say."""
    layers = chain.get("layers")
    return isinstance(layers, list) and all(
        isinstance(entry, dict) and "class_name" in entry and isinstance(entry.get("config"), dict)
        for entry in layers
    )


def _traces(graph: MetaGraphDef) -> dict[str, list[FunctionDef]]:
    """Each layer's functions by its name."""
    traces: dict[str, list[FunctionDef]] = defaultdict(list)
    for function in graph.graph_def.library.function:
        if found := _TRACE.fullmatch(function.signature.name):
            traces[re.sub(r"\W", "_", found[1])].append(function)
    return dict(traces)
