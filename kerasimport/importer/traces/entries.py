"""Chooses the function that stands for a whole SavedModel, and names its inputs and outputs."""

import re
from dataclasses import dataclass

from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.formats.tensorflow.functions import TracedFunction, node_of
from kerasimport.formats.tensorflow.program import SavedProgram, Trace
from kerasimport.formats.tensorflow.values import Opaque, TensorSpec
from kerasimport.importer.traces.layers import WHOLE_MODEL
from kerasimport.importer.traces.matching import is_for_inference, tensor_specs
from kerasimport.ir.network import unique_name
from kerasimport.support.structures import leaves

_DEFAULT = "serving_default"
_MOST_WRAPPERS = 8


@dataclass(frozen=True)
class ModelFunction:
    """`inputs` and `outputs` are in the model's order, each with its place among the trace's tensors."""

    trace: Trace
    inputs: dict[str, int]
    outputs: dict[str, int]
    body: TracedFunction  # The function inside any mere wrappers.


def model_function(
    program: SavedProgram, signature: str | None, output_names: list[str]
) -> ModelFunction | None:
    """None if the file has no function. `output_names` are in the config's order, if there is a config."""
    if (number := _chosen(program, signature)) is None:
        return None
    traces = [trace for trace in program.traces(number) if is_for_inference(trace)]
    if len(traces) != 1:
        raise UnsupportedError(
            f"{program.label} has {len(traces)} traces of its function for inference, and no signature "
            "that picks one. Save it with signatures=, or give its source with --code."
        )
    (trace,) = traces
    if leaves([trace.arguments, trace.results], Opaque):
        raise UnsupportedError(
            f"{program.label} takes or gives a ragged or a sparse tensor, or an object. Its signature may "
            f"have plain tensors: --signature {_DEFAULT}."
        )
    function = body = program.function(trace.function)
    for _ in range(_MOST_WRAPPERS):
        body = program.function(str(call.attributes.get("f"))) if (call := body.only_call) else body
    inputs = _unique(_input_names(trace, program.keywords(number)))
    # A signature sorts its inputs by name, and hands them on in the model's order.
    handed = function.only_call.operands if function.only_call else []
    ranks = {place: handed.index(name) for place, name in enumerate(function.arguments) if name in handed}
    inputs = dict(sorted(inputs.items(), key=lambda item: ranks.get(item[1], len(handed))))
    if len(keys := _keys_behind(program, function)) == len(inputs):
        inputs = dict(zip(keys, inputs.values(), strict=True))
    outputs = _unique(_names(trace.results, "output"))
    order = output_names if {*output_names} == outputs.keys() else _output_order(program, list(outputs))
    return ModelFunction(trace, inputs, {name: outputs[name] for name in order}, body)


def _chosen(program: SavedProgram, signature: str | None) -> int | None:
    children = program.children(0)
    signatures = program.children(children["signatures"]) if "signatures" in children else {}
    functions = {name: number for name, number in children.items() if name[:1] != "_" or name == "__call__"}
    functions = {name: number for name, number in functions.items() if program.traces(number)}
    listed = ", ".join(f"{name:.60}" for name in [*(signatures or functions)][:50])
    if signature is not None:
        if (number := (functions | signatures).get(signature)) is None:
            raise UsageError(
                f"{program.label} has no signature {signature!r:.60}. It has {listed or 'none'}."
            )
        return number
    for number in (children.get(WHOLE_MODEL), signatures.get(_DEFAULT)):
        if program.traces(number):
            return number
    if "__call__" in functions and not signatures:
        return functions["__call__"]
    if len(signatures or functions) > 1:
        raise UsageError(
            f"{program.label} has several signatures. Choose with --signature, or signature=: {listed}."
        )
    return next(iter((signatures or functions).values()), None)


def _keys_behind(program: SavedProgram, signature: TracedFunction) -> list[str]:
    """The keys of the dict that the function behind a signature takes, for which Keras 3 makes up names."""
    called = signature.only_call and signature.only_call.attributes.get("f")
    for trace in (trace for number in program.children(0).values() for trace in program.traces(number)):
        match list(trace.arguments.values()):
            case [dict(specs)] if trace.function == called and len(leaves(specs, TensorSpec)) == len(specs):
                return list(specs)
    return []


def _input_names(trace: Trace, keywords: list[str]) -> list[str]:
    specs = tensor_specs(trace)
    keys = [name for key, value in trace.arguments.items() for name in _names(value, key)]
    is_keyed = [
        isinstance(value, dict) for value in trace.arguments.values() for _ in leaves(value, TensorSpec)
    ]
    by_keyword = not any(key.startswith("*") for key in trace.arguments) and {*keys} == {*keywords}
    return [
        key if keyed or by_keyword else spec.name or key.replace("*", "input_")
        for key, keyed, spec in zip(keys, is_keyed, specs, strict=True)
    ]


def _names(structure: object, stem: str) -> list[str]:
    """For each tensor, its key in a dict, or else `stem` and its number."""
    if isinstance(structure, dict):
        return [name for key in sorted(structure) for name in _names(structure[key], key)]
    count = len(leaves(structure, TensorSpec))
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def _unique(names: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        places[unique_name(name, places)] = place
    return places


def _output_order(program: SavedProgram, names: list[str]) -> list[str]:
    """A signature sorts its outputs by name. They are numbered, or bear the names of the last layers."""
    if all(re.fullmatch(r"output_\d{1,9}", name) for name in names):
        return sorted(names, key=lambda name: int(name.partition("_")[2]))
    for trace in program.traces(program.children(0).get("call_and_return_all_conditional_losses")):
        function = program.function(trace.function)
        layers = [node_of(function.origin(x)).partition("/")[0] for x in function.results[: len(names)]]
        is_listed = isinstance(trace.results, list) and isinstance(next(iter(trace.results), None), list)
        if is_listed and (order := _unique(layers)).keys() == {*names}:
            return list(order)
    return names
