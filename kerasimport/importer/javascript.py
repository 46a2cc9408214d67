"""How masks travel in a model that was built in JavaScript.

TF.js hands a layer its mask in one object of keywords that all later layers share. So a mask stays in force
until a layer gets another, also behind layers that drop it, and in branches that never had it.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import reduce
from typing import TypeAlias

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.importer.masks import Masks
from kerasimport.importer.schedule import CallId, schedule
from kerasimport.ir import Tensor
from kerasimport.spec.entries import layer_entries
from kerasimport.spec.layers import GraphSpec, LayerSpec, Ref
from kerasimport.support.structures import leaves

_RECURRENT = {"RNN", "SimpleRNN", "GRU", "LSTM", "ConvLSTM2D", "Bidirectional"}
_MAKING = {"Embedding", "Masking"}
_GARBLING = {"Add", "Multiply", "Average", "Maximum", "Minimum"}
_KEEPING = {
    "Activation", "AlphaDropout", "BatchNormalization", "Dense", "Dropout", "GaussianDropout",
    "GaussianNoise", "LayerNormalization", "PReLU", "ReLU", "SpatialDropout1D", "TimeDistributed",
}  # fmt: skip


class _Garbled(Enum):
    MASK = "A merge gives its mask a further axis, so that a reader takes rows for steps."


Mask: TypeAlias = Tensor | _Garbled | None


class JavaScriptMasks:
    """Keeps all masks to itself. A converter sees one only as the `mask` keyword."""

    def __init__(self, made_masks: Masks) -> None:
        self._made = made_masks  # Where converters leave theirs.
        self._masks: dict[Tensor, Mask] = {}
        # Until the first mask, or a nested model, each layer has keywords of its own.
        self._is_shared = False
        self._in_force: Mask = None
        self._state_in_force = False
        self._last_given: list[Mask] = []
        self._last_made: Mask = None

    def schedule(self, graph: GraphSpec) -> Iterator[tuple[CallId, bool]]:
        """TF.js's order: depth first from each output, the last input first. Convert calls as they come."""
        unneeded = [entry for entry in schedule(graph) if not entry[1]]
        calls = {(each.name, n): call for each in graph.layers for n, call in enumerate(each.calls)}
        seen = {(ref.layer, ref.call, ref.index) for ref in leaves(graph.inputs, Ref)}
        given: dict[CallId, list[Mask]] = {}
        pending = [(ref, False) for ref in reversed(leaves(graph.outputs, Ref))]
        while pending:
            ref, is_ready = pending.pop()
            call = ref.layer, ref.call
            if (*call, ref.index) in seen:
                continue
            if not is_ready:
                pending += [(ref, True), *((source, False) for source in leaves(calls[call].args, Ref))]
                continue
            seen.add((*call, ref.index))
            if call in given:  # A layer runs again for each of its outputs.
                self._take(given[call])
            else:
                yield call, True
                given[call] = self._last_given
        yield from unneeded

    def call(
        self,
        spec: LayerSpec,
        args: Sequence[object],
        convert: Callable[[dict[str, Tensor]], object],
        opens: bool,
    ) -> object:
        """`convert` takes further keywords. `opens` says that the layer is the first of a Sequential."""
        inputs = leaves(args, Tensor)
        given = [self._masks.get(x) for x in inputs]
        self._take(given)
        is_spliced = opens and spec.graph is not None  # Its layers then count as the Sequential's own.
        is_apart = not self._is_shared and not is_spliced
        keywords = self._keywords(spec, inputs)
        self._is_shared |= not is_spliced
        outer, self._masks = self._masks, {}  # The inputs of a nested model come without theirs.
        try:
            result = convert(keywords)
        finally:
            self._masks = outer
        if is_apart:
            self._is_shared, self._in_force, self._state_in_force = False, None, False
        outputs = leaves(result, Tensor)
        made = self._made.of(outputs[0])
        for y in outputs:
            self._made.set(y, None)
        mask = self._last_made if is_spliced else _mask_behind(spec, inputs, given, made)
        self._masks |= dict.fromkeys(outputs, mask)
        self._last_given, self._last_made = given, mask
        return result

    def _take(self, given: list[Mask]) -> None:
        if any(mask is not None for mask in given):
            self._is_shared, self._in_force = True, given[0]

    def _keywords(self, spec: LayerSpec, inputs: list[Tensor]) -> dict[str, Tensor]:
        name, mask = spec.class_name, self._in_force
        if name in _RECURRENT:
            if self._state_in_force:
                raise UnsupportedError("TF.js would hand it the initial state of an RNN that ran before")
            self._state_in_force = self._is_shared and len(inputs) > 1
        if mask is None or not inputs:
            return {}
        if name == "TimeDistributed" and any(
            inner in _RECURRENT or inner == "Softmax" for inner, _ in layer_entries(spec.config.get("layer"))
        ):
            raise UnsupportedError("TF.js would hand the mask of all steps to its inner layer at each step")
        if name not in _RECURRENT and name != "Softmax":
            return {}
        if isinstance(mask, _Garbled):
            raise UnsupportedError("the mask of a merge reaches it, in which TF.js mixes up rows and steps")
        x = inputs[0]
        sizes = mask.shape[-1], x.shape[-1]
        if name == "Softmax" and all(isinstance(n, int) and n > 1 for n in sizes) and sizes[0] != sizes[1]:
            return {}  # Only a TF.js whose Softmax ignores masks can have run this.
        if mask.ndim != 2 or (name == "Softmax" and (x.ndim != 2 or sizes[0] != sizes[1])):
            raise UnsupportedError(f"TF.js would hand it a mask of {mask.type} from an earlier layer")
        return {"mask": mask}


def _mask_behind(spec: LayerSpec, inputs: list[Tensor], given: list[Mask], made: Tensor | None) -> Mask:
    name, config = spec.class_name, spec.config
    if name in _MAKING:
        return made
    if name in _RECURRENT:
        loop = config["layer"]["config"] if name == "Bidirectional" else config
        return given[0] if loop.get("return_sequences") else None
    if name in _GARBLING:
        return None if given[0] is None else _Garbled.MASK
    if name == "Concatenate" and (masks := [mask for mask in given if mask is not None]):
        tensors, rank = leaves(masks, Tensor), inputs[0].ndim
        axis = config.get("axis", -1) % rank
        if len(tensors) < len(masks) or any(mask.ndim != rank - 1 for mask in tensors):
            return _Garbled.MASK
        return reduce(Tensor.__and__, tensors) if axis == rank - 1 else ops.concatenate(tensors, axis)
    return given[0] if name in _KEEPING else None
