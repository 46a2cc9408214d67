"""Holds a model from source against the names of the layers in a file of weights."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kerasimport.formats.weights import Group, GroupTree, LayerLists, StoredWeights, stem_and_number
from kerasimport.scripts.graphs import calls_towards, sources_of
from kerasimport.scripts.objects import INPUT, OP, KerasObject, LayerCall

# Layers that do nothing at inference, and those that Keras makes by itself.
_IDLE = re.compile(
    r"input(layer)?|.*input|\w*dropout(\dd)?|gaussiannoise|activityregularization|add(loss|metric)|(tf\.|tfoplayer).*"
    r"|(tfop|slicingop)lambda|tensorflowoplayer|random(?!crop)\w+|instance(method|property)"
)
_SPELLINGS = {
    "convolution": "conv",
    "deconv2d": "conv2dtranspose",
    "^model$": "functional",
    "v[12]$": "",
    "^unified": "",
}


def stem_of(name: str) -> str:
    """Of a name that Keras made up, the same in every release."""
    stem = stem_and_number(name)[0].replace("_", "").lower()
    for pattern, spelling in _SPELLINGS.items():
        stem = re.sub(pattern, spelling, stem)
    return stem


class NameMatcher:
    """Keras numbers the unnamed layers of each class as they are made, from wherever its count stood."""

    def __init__(self, weights: StoredWeights | None, top: KerasObject | None) -> None:
        self._weights, self._top = weights, top
        self.difference = ""  # How the file's layers differ from the model's, although their weights may fit.
        self.were_compared = False
        self._stored: dict[KerasObject, list[str]] = {}  # The names within each nested model.

    def __call__(self, model: KerasObject, layers: list[KerasObject]) -> Mapping[KerasObject, str]:
        layers = [layer for layer in layers if layer.kind not in (INPUT, OP)]
        if model is not self._top:
            return _matched(layers, self._stored.get(model, []))
        self.were_compared = isinstance(self._weights, GroupTree | LayerLists)
        if isinstance(self._weights, GroupTree):
            return self._in_tree(model, layers, self._weights.root.child("layers") or Group())
        if not isinstance(self._weights, LayerLists):
            return {}
        stored = list(self._weights.layers)
        names = _matched(layers, stored)
        inputs = {call.layer.given_name for call in calls_towards(model.outputs) if call.layer.kind == INPUT}
        idle = {layer.given_name for layer in layers if _is_idle(layer)} | inputs
        ours = [layer for layer in layers if not _is_idle(layer)]
        theirs = [
            name
            for name in stored
            if name not in idle and (name in names.values() or not _IDLE.fullmatch(stem_of(name)))
        ]
        theirs = [
            name for name in theirs if name not in {names.get(layer) for layer in layers if _is_idle(layer)}
        ]
        self.difference = _missing(ours, theirs, names) or _disorder(
            model,
            ours,
            theirs,
            names,
            len(layers) == len(ours) or len(stored) - len(theirs) == len(layers) - len(ours) + 1,
        )
        for layer, name in names.items():
            within = [part for tensor in self._weights.layers[name] for part in tensor.name.split("/")[:-1]]
            inner = [layer, *(each for each in layer.settings.values() if isinstance(each, KerasObject))]
            self._stored |= {each: [part for part in dict.fromkeys(within) if part != name] for each in inner}
        return {} if self.difference else names

    def _in_tree(
        self, model: KerasObject, layers: list[KerasObject], groups: Group
    ) -> Mapping[KerasObject, str]:
        """These go by class and position. Later releases also save the names."""
        classes = Counter(stem for key in groups.children if not _IDLE.fullmatch(stem := stem_of(key)))
        ours = Counter(stem_of(layer.stem) for layer in layers if not _is_idle(layer))
        if odd := list((classes - ours) + (ours - classes)):
            self.difference = (
                f"the file has {classes[odd[0]]} layers of the class {odd[0]}, and the model {ours[odd[0]]}"
            )
            return {}
        by_class: dict[str, list[Group]] = defaultdict(list)
        for key in sorted(groups.children, key=stem_and_number):
            by_class[stem_of(key)].append(groups.children[key])
        active = [layer for layer in layers if not _is_idle(layer)]
        by_position = {layer: by_class[stem_of(layer.stem)].pop(0).layer_name for layer in active}
        names = _matched(active, [name for name in by_position.values() if name])
        if wrong := [
            layer for layer in active if by_position[layer] and names.get(layer) != by_position[layer]
        ]:
            self.difference = (
                f"the file has {by_position[wrong[0]]!r:.60} where the model has {_described(wrong[0])}"
            )
        return {} if self.difference else names


def _is_idle(layer: KerasObject) -> bool:
    return not layer.is_custom and bool(_IDLE.fullmatch(stem_of(layer.stem)))


def _described(layer: KerasObject) -> str:
    return f"the {layer.class_name} of {layer.place}"


def _matched(layers: Sequence[KerasObject], stored: Iterable[str]) -> dict[KerasObject, str]:
    """Where the file has as many made-up names of a class as there are unnamed layers, those go in turn."""
    left = list(stored)
    names = {layer: layer.given_name for layer in layers if layer.given_name in left}
    theirs: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(left) - set(names.values()), key=stem_and_number):
        theirs[stem_of(name)].append(name)
    ours: dict[str, list[KerasObject]] = defaultdict(list)
    for layer in sorted((layer for layer in layers if not layer.given_name), key=lambda layer: layer.serial):
        ours[_own_stem(layer)].append(layer)
    for stem, alike in ours.items():
        names |= zip(alike, theirs[stem], strict=True) if len(alike) == len(theirs[stem]) else ()
    return names


def _own_stem(layer: KerasObject) -> str:
    return stem_of(layer.stem + "_0")


def _missing(ours: list[KerasObject], theirs: list[str], names: Mapping[KerasObject, str]) -> str:
    if surplus := [name for name in theirs if name not in names.values()]:
        return f"the file has the layer {surplus[0]!r:.60}, and the model has none that goes with it"
    absent = [layer for layer in ours if layer not in names]
    return f"the file has no layer that goes with {_described(absent[0])}" if absent else ""


def _disorder(
    model: KerasObject,
    ours: list[KerasObject],
    theirs: list[str],
    names: Mapping[KerasObject, str],
    is_exact: bool,
) -> str:
    """Op layers shift the others in ways that depend on the release. Then only what feeds what must hold."""
    calls, places = calls_towards(model.outputs), {name: place for place, name in enumerate(theirs)}
    if is_exact and not any(call.layer.kind == OP for call in calls):
        pairs = zip(ours, theirs, strict=True)
        return next(
            (
                f"the file has {name!r:.60} where the model has {_described(layer)}"
                for layer, name in pairs
                if names[layer] != name
            ),
            "",
        )
    counts, latest = Counter(call.layer for call in calls), dict[LayerCall, int]()
    for call in calls:
        before = max((latest[source] for source in sources_of(call)), default=-1)
        own = places.get(names.get(call.layer, ""), before) if counts[call.layer] == 1 else before
        if own < before:
            return f"the file has {theirs[own]!r:.60} before {theirs[before]!r:.60}, which feeds it here"
        latest[call] = own
    return ""
