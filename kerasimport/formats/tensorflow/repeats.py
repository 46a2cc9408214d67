"""Finds the layers that stand twice in a Sequential. tf.keras lists them once, but traces each call."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from kerasimport.formats.tensorflow.protobuf import Message
from kerasimport.spec.keras1 import layer_entries

_TRACE = re.compile(r"__inference_(.+)_layer_call_and_return_conditional_losses_\d+")
_CALL = re.compile(r"(.+)/(Stateful)?PartitionedCall(_\d+)?")


def restore_repeats(config: dict[str, Any], graph: Callable[[], Message]) -> None:
    """List each Sequential's layers, in place, as often as its trace calls them."""
    chains = [each for kind, each in layer_entries(config) if kind == "Sequential" and "layers" in each]
    traces = _traces(graph()) if chains else {}
    for chain in chains:
        starts = [entry for entry in chain["layers"] if entry["class_name"] == "InputLayer"]
        layers = {entry["config"].get("name"): entry for entry in chain["layers"][len(starts) :]}
        for trace in traces.get(re.sub(r"\W", "_", str(chain.get("name"))), []):
            calls = [call[1] for node in trace.messages(3) if (call := _CALL.fullmatch(node.text(1)))]
            calls = [name for name in calls if name in layers]
            if set(calls) == layers.keys():
                if len(starts) + len(calls) > len(chain["layers"]):
                    chain["layers"] = starts + [layers[name] for name in calls]
                break


def _traces(graph: Message) -> dict[str, list[Message]]:
    """Each layer's functions by its name."""
    traces: dict[str, list[Message]] = defaultdict(list)
    for function in graph.message(2).message(2).messages(1):
        if found := _TRACE.fullmatch(function.message(1).text(1)):
            traces[re.sub(r"\W", "_", found[1])].append(function)
    return dict(traces)
