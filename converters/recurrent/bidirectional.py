"""Bidirectional."""

from collections.abc import Callable
from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.support.structures import leaves

from ..arguments import tensors_in
from .loop import mask_in, mask_out, refuse_constants

_MERGES: dict[str | None, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "concat": lambda a, b: [ops.concatenate([a, b])],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


@converts("Bidirectional", mask="own")
def bidirectional(
    layer: Layer, *inputs: Any, initial_state: Any = None, constants: Any = None
) -> Tensor | list[Tensor]:
    refuse_constants(layer, constants)
    source, *states = leaves(inputs, Tensor)
    states = states or tensors_in(initial_state, source.ndim - 1)
    mask = mask_in(layer, source, bool(states))
    saved, own_backward = layer["layer"], layer.get("backward_layer")
    sequences = saved["config"].get("return_sequences", False)
    settings: dict[str, Any] = {}
    # The inner layers are made once, and a later call may bring a mask.
    if (layer.writer.undoubted if mask is None else layer.writer).zeroes_masked_bidirectional_steps:
        settings["zero_output_for_mask"] = sequences
    turned = {} if own_backward else {"go_backwards": not saved["config"].get("go_backwards", False)}

    def run(side: str, saved: dict[str, Any], states: list[Tensor], **more: Any) -> list[Tensor]:
        name = f"{side}_{saved['config'].get('name', 'layer').removeprefix(f'{side}_')}"
        inner = layer.sublayer(f"{side}_layer", saved, name=name, **settings, **more)
        return leaves(inner([layer.masked(source, None), *states], mask=mask), Tensor)

    ahead, *forward_states = run("forward", saved, states[: len(states) // 2])
    behind, *backward_states = run("backward", own_backward or saved, states[len(states) // 2 :], **turned)
    if sequences:
        time_major = saved["config"].get("time_major") and layer.writer.bidirectional_knows_time_major
        behind = ops.flip(behind, 0 if time_major else 1)
    merged = _MERGES[layer.choice("merge_mode", _MERGES, "concat")](ahead, behind)
    outputs = [
        *(layer.masked(y, mask_out(layer, source) if sequences else None) for y in merged),
        *forward_states,
        *backward_states,
    ]
    return outputs if len(outputs) > 1 else outputs[0]
