"""The order of a functional model's calls and layers. Keras saves and loads weights in that of the layers."""

from collections.abc import Container

from kerasimport.errors import UnsupportedError
from kerasimport.scripts.objects import INPUT, SEQUENTIAL, KerasObject, LayerCall, Symbolic
from kerasimport.support.structures import leaves


def sources_of(call: LayerCall) -> list[LayerCall]:
    return [x.call for x in leaves([call.args, call.kwargs], Symbolic)]


def calls_towards(outputs: object, inputs: object = (), known: Container[LayerCall] = ()) -> list[LayerCall]:
    """Each after those that it reads."""
    return _searched(outputs, {x.call for x in leaves(inputs, Symbolic)}, known)[0]


def _searched(
    outputs: object, starts: set[LayerCall], known: Container[LayerCall]
) -> tuple[list[LayerCall], dict[KerasObject, int]]:
    """Depth first from the outputs: the calls as they are finished, and the layers as they are met."""
    finished: dict[LayerCall, None] = {}
    met: dict[KerasObject, int] = {}
    pending = [(x.call, False) for x in reversed(leaves(outputs, Symbolic))]
    while pending:
        call, is_done = pending.pop()
        if is_done:
            finished[call] = None
        elif call not in finished and call not in known:
            met.setdefault(call.layer, len(met))
            pending.append((call, True))
            pending += [(source, False) for source in reversed(sources_of(call)) if call not in starts]
    return list(finished), met


def layers_of(model: KerasObject, inputs: object, outputs: object) -> list[KerasObject]:
    """As `model.layers` has them, with the InputLayers: the farthest from the outputs first."""
    starts = [x.call for x in leaves(inputs, Symbolic)]
    calls, met = _searched(outputs, set(starts), ())
    loose = [call for call in calls if call.layer.kind == INPUT and call not in starts]
    if not starts or not calls or loose or any(call.layer.kind != INPUT for call in starts):
        raise UnsupportedError(
            f"the outputs of the model of {model.place} do not follow from its Inputs alone"
        )
    if model.kind == SEQUENTIAL:
        return list(dict.fromkeys(call.layer for call in [*starts, *calls]))
    of_calls: dict[LayerCall, int] = {}
    of_layers = {call.layer: 0 for call in starts}
    for call in reversed(calls):
        depth = of_layers[call.layer] = max(of_calls.get(call, 0), of_layers.get(call.layer, 0))
        for source in sources_of(call):
            of_calls[source] = max(depth + 1, of_calls.get(source, 0))
    return sorted(of_layers, key=lambda layer: (-of_layers[layer], met.get(layer, -1)))
