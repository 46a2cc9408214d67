"""Bidirectional."""

from collections.abc import Callable

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError

from .loop import mask_in, mask_out, read_arguments

_MERGES: dict[str | None, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "concat": lambda a, b: [ops.concatenate([a, b])],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


@converts("Bidirectional", mask="own")
def bidirectional(
    layer: Layer, *inputs: object, initial_state: object = None, constants: object = None
) -> Tensor | list[Tensor]:
    source, states, _ = read_arguments(layer, inputs, initial_state, constants)
    mask = mask_in(layer, source, bool(states))
    loop = _settings(layer, "layer")
    sequences = loop.get("return_sequences", False)
    settings: dict[str, object] = {}
    # The inner layers are made once, and a later call may bring a mask.
    if (layer.writer.undoubted if mask is None else layer.writer).zeroes_masked_bidirectional_steps:
        settings["zero_output_for_mask"] = sequences
    backward = "backward_layer" if layer.get("backward_layer") else "layer"
    turned = {"go_backwards": not loop.get("go_backwards", False)} if backward == "layer" else {}

    def run(side: str, key: str, states: list[Tensor], **more: object) -> list[Tensor]:
        name = f"{side}_{str(_settings(layer, key).get('name', 'layer')).removeprefix(f'{side}_')}"
        inner = layer.sublayer(f"{side}_layer", layer[key], name=name, **settings, **more)
        return ops.tensors_in(inner([layer.masked(source, None), *states], mask=mask))

    ahead, *forward_states = run("forward", "layer", states[: len(states) // 2])
    behind, *backward_states = run("backward", backward, states[len(states) // 2 :], **turned)
    if sequences:
        time_major = loop.get("time_major") and layer.writer.bidirectional_knows_time_major
        behind = ops.flip(behind, 0 if time_major else 1)
    merged = _MERGES[layer.choice("merge_mode", _MERGES, "concat")](ahead, behind)
    outputs = [layer.masked(y, mask_out(layer, source) if sequences else None) for y in merged]
    outputs += forward_states + backward_states
    return outputs if len(outputs) > 1 else outputs[0]


def _settings(layer: Layer, key: str) -> dict[str, object]:
    match layer[key]:
        case {"config": dict(settings)}:
            return settings
    raise BadFileError(f"its {key} has no settings")
