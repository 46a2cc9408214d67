"""Finds the layers that stand twice in a Sequential. tf.keras lists them once, but traces each call."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

from kerasimport.config.keras1 import layer_entries
from kerasimport.errors import UnsupportedError
from kerasimport.formats.protobuf import Message

_TRACE = re.compile(r"__inference_(?:(.+)_layer_call_and_return_conditional_losses|_wrapped_model)_\d+")
_CALL = re.compile(r"(.+)/(Stateful)?PartitionedCall(_\d+)?")


def restore_repeats(config: dict[str, Any], graph: Callable[[], Message]) -> None:
    """List each Sequential's layers, in place, as often as its trace calls them."""
    chains = [each for kind, each in layer_entries(config) if kind == "Sequential" and "layers" in each]
    traces = _traces(graph()) if chains else {}
    for chain in chains:
        starts = [entry for entry in chain["layers"] if entry["class_name"] == "InputLayer"]
        layers = {entry["config"].get("name"): entry for entry in chain["layers"][len(starts) :]}
        for trace in traces.get(re.sub(r"\W", "_", str(chain.get("name"))), []):
            calls = [call[1] for name, _ in _nodes(trace) if (call := _CALL.fullmatch(name))]
            calls = [name for name in calls if name in layers]
            if set(calls) == layers.keys():
                if len(starts) + len(calls) > len(chain["layers"]):
                    chain["layers"] = starts + [layers[name] for name in calls]
                break
        else:
            if len(starts) + len(layers) == len(chain["layers"]) and traces.keys() == {None}:
                _refuse_repeats(f"{chain.get('name')}/", layers, traces[None][0])


def _traces(graph: Message) -> dict[str | None, list[Message]]:
    """Each layer's functions by its name, and the whole model's under None."""
    traces: dict[str | None, list[Message]] = defaultdict(list)
    for function in graph.message(2).message(2).messages(1):
        if found := _TRACE.fullmatch(function.message(1).text(1)):
            traces[found[1] and re.sub(r"\W", "_", found[1])].append(function)
    return dict(traces)


def _nodes(function: Message) -> list[tuple[str, str]]:
    return [(node.text(1), node.text(2)) for node in function.messages(3)]


def _refuse_repeats(scope: str, layers: dict[str, Any], whole: Message) -> None:
    """With save_traces=False there are only the ops of the whole model, which show that much."""
    owned = [(name.partition(scope)[2].partition("/")[0], op) for name, op in _nodes(whole)]
    seen = set()
    for name, nodes in groupby((pair for pair in owned if pair[0] in layers), lambda pair: pair[0]):
        ops = [op for _, op in nodes]
        is_periodic = any(ops == ops[:length] * (len(ops) // length) for length in range(2, len(ops)))
        if name in seen or (is_periodic and "ReadVariableOp" in ops):
            raise UnsupportedError(
                f"Layer {name!r} stands more than once in a Sequential, but the config lists it once. Save "
                "the model with its traces, or as a functional model."
            )
        seen.add(name)
