"""The layers whose trace is a surer guide than their converter."""

from collections.abc import Iterator
from functools import cache

from kerasimport.formats.tensorflow.program import SavedProgram
from kerasimport.importer.traces.crossings import Crossings
from kerasimport.importer.traces.layers import WHOLE_MODEL
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.layers import LayerSpec

# The Model Optimization Toolkit's. Their converters go by names that only an .h5 file has.
_TOOLKIT = ("PruneLowMagnitude", "QuantizeLayer", "QuantizeWrapper", "QuantizeWrapperV2")
# Activations that people write for themselves under Keras's name, and ops that follow each other in Keras's.
_OFTEN_OWN = {"gelu": "RealDiv Erf", "mish": "Softplus Tanh", "swish": "Identity IdentityN"}


def better_traced(program: SavedProgram, model: LayerSpec) -> Iterator[tuple[str, LayerSpec]]:
    """Each with its path. The graph is parsed only if there is a candidate."""

    @cache
    def whole() -> Crossings | None:
        traces = program.traces(program.children(0).get(WHOLE_MODEL))
        return Crossings(program.function(traces[0].function), 0) if traces else None

    for path, layer in _layers(model, ""):
        activations = [config.get("activation") for _, config in layer_entries(dict(layer.saved))]
        signs = [_OFTEN_OWN[name] for name in activations if isinstance(name, str) and name in _OFTEN_OWN]
        if (signs or layer.class_name in _TOOLKIT) and (crossings := whole()):
            ops = " ".join(node.op for node in crossings.border(f"{crossings.root}/{path}").nodes)
            if layer.class_name in _TOOLKIT or any(sign not in ops for sign in signs):
                yield path, layer


def _layers(model: LayerSpec, prefix: str) -> Iterator[tuple[str, LayerSpec]]:
    for layer in model.layers:
        yield from _layers(layer, f"{prefix}{layer.name}/") if layer.graph else [(prefix + layer.name, layer)]
