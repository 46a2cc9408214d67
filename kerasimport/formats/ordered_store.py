"""Binds weights that are listed layer by layer, with a nested model's all in one list."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from kerasimport.formats.store import (
    Holder,
    StoredTensor,
    Weight,
    WeightStore,
    describe,
    first_difference,
    list_tensors,
    misfit,
    pair_in_order,
)

_KERAS1_NAME = re.compile(r"(.+)_([WUb](_[a-z]+)?|gamma|beta|running_(mean|std)|alphas|betas)")
# The names that mean the same in every file that uses them.
_STANDARD = frozenset(
    {"kernel", "recurrent_kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"}
)


class OrderedStore(WeightStore):
    def __init__(self, layers: dict[str, list[StoredTensor]]) -> None:
        self.layers = {name: tensors for name, tensors in layers.items() if tensors}
        self._names = list(layers)
        self._shares: dict[Holder, dict[Holder, list[StoredTensor]]] = {}

    def tensors(self) -> list[StoredTensor]:
        return [tensor for tensors in self.layers.values() for tensor in tensors]

    def peek(self, holder: Holder) -> list[StoredTensor]:
        parent = holder.parent
        if parent is None:
            return self.tensors()
        if holder.attribute:
            return _share_of_part(holder, self.peek(parent))
        if parent not in self._shares:
            self._shares[parent] = (
                share_by_name(parent, self.peek(parent)) if parent.parent else self._guess_groups(parent)
            )
        return self._shares[parent].get(holder, [])

    def bind(self, model: Holder) -> dict[str, StoredTensor]:
        layers = [layer for layer in model.children if not layer.converted or _declared(layer)]
        skipped = {layer.name for layer in layers if not layer.converted}
        layers = [layer for layer in layers if layer.converted]
        names = [name for name in self.layers if name not in skipped]
        if {layer.name for layer in layers} == set(names):
            names = [layer.name for layer in layers]
        elif len(layers) != len(names):
            counts = f"it has {len(layers)} layers with weights, but the file has {len(names)}"
            needs = [(layer, [weight.shape for weight in _declared(layer)]) for layer in layers]
            raise misfit(counts + first_difference(needs, [self.layers[name] for name in names]))
        bound: dict[str, StoredTensor] = {}
        for layer, name in zip(layers, names, strict=True):
            bound |= bind_list(layer, self.layers[name])
        return bound

    def _guess_groups(self, model: Holder) -> dict[Holder, list[StoredTensor]]:
        """By name; or by position, if the architecture was built anew and its names are numbered anew."""
        layers = [layer for layer in model.children if not layer.is_node]
        names = [layer.name for layer in layers]
        if not self.layers.keys() <= set(names) and len(self._names) >= len(layers):
            names = self._names[len(self._names) - len(layers) :]  # InputLayers may come first.
        return {layer: self.layers.get(name, []) for layer, name in zip(layers, names, strict=True)}


class NamedStore(WeightStore):
    """One list for the whole model, in which only names tell the layers apart. Their order means nothing."""

    def __init__(self, tensors: list[StoredTensor]) -> None:
        self._tensors = tensors
        self._shares: dict[Holder, dict[Holder, list[StoredTensor]]] = {}

    def tensors(self) -> list[StoredTensor]:
        return self._tensors

    def peek(self, holder: Holder) -> list[StoredTensor]:
        parent = holder.parent
        if parent is None:
            return self._tensors
        if holder.attribute:
            return _share_of_part(holder, self.peek(parent))
        if parent not in self._shares:
            self._shares[parent] = share_by_name(parent, self.peek(parent))
        return self._shares[parent].get(holder, [])

    def bind(self, model: Holder) -> dict[str, StoredTensor]:
        if bound := _bind_by_layer_names(model, self._tensors):
            return bound
        for layer in model.children:
            if layer.converted:
                bind_list(layer, self.peek(layer))
        named = {tensor.name for layer in model.children for tensor in self.peek(layer)}
        if surplus := [tensor for tensor in self._tensors if tensor.name not in named]:
            raise misfit(f"no layer takes {list_tensors(surplus)}")
        return {}


def bind_list(layer: Holder, tensors: Sequence[StoredTensor]) -> dict[str, StoredTensor]:
    """Bind one list to a layer and all that is in it.

    The list's order depends on the release, and on `trainable` flags that not every release saves.
    Names therefore count first, wherever they account for every tensor.
    """
    if bound := _bind_by_layer_names(layer, tensors):
        return bound
    if any(tensor.name.endswith(":0") for tensor in tensors):
        _sort_dicts_by_key(layer)
    declared = _declared(layer)
    by_name = {leaf_name(tensor): tensor for tensor in tensors}
    if len(by_name) == len(tensors) == len(declared) and by_name.keys() == {w.name for w in declared}:
        return pair_in_order(layer, declared, [by_name[weight.name] for weight in declared])
    twins = _twins(layer) if len(tensors) < len(declared) else {}
    orders = [[weight for weight in order if weight.path not in twins] for order in _possible_orders(layer)]
    for order in orders:
        if len(order) == len(tensors) and all(map(_fits, order, tensors)):
            bound = pair_in_order(layer, order, tensors)
            return bound | {path: bound[original] for path, original in twins.items()}
    pair_in_order(layer, _possible_orders(layer)[0], tensors)
    weight, tensor = next(pair for pair in zip(orders[0], tensors, strict=False) if not _fits(*pair))
    raise misfit(f"{describe(layer)} needs {weight.path!r} where the file holds {tensor.name!r}")


def _sort_dicts_by_key(layer: Holder) -> None:
    """tf.keras lists the layers in a dict by key, not in the order in which they were made."""
    for holder in list(layer.walk()):
        places: dict[str, list[int]] = defaultdict(list)
        for place, child in enumerate(holder.children):
            container, _, key = child.attribute.rpartition("/")
            if container and not key.isdecimal():
                places[container].append(place)
        for each in places.values():
            entries = sorted((holder.children[place] for place in each), key=lambda child: child.attribute)
            for place, entry in zip(each, entries, strict=True):
                holder.children[place] = entry


def share_by_name(
    model: Holder, tensors: Sequence[StoredTensor], scope_name: Callable[[str], str] = str
) -> dict[Holder, list[StoredTensor]]:
    """The tensors of each of a model's layers, as far as their names tell."""
    owners: dict[str, list[Holder]] = defaultdict(list)
    for layer in model.children:
        for name in {holder.name for holder in layer.walk() if holder is layer or not holder.attribute}:
            owners[name].append(layer)
    shares = defaultdict(list)
    for tensor in tensors:
        scopes = [scope_name(scope) for scope in _scopes(tensor)]
        found = next((owners[scope] for scope in scopes if len(owners.get(scope, ())) == 1), None)
        if found:
            shares[found[0]].append(tensor)
    return shares


def leaf_name(tensor: StoredTensor) -> str:
    return tensor.name.rpartition("/")[2].partition(":")[0]


def _bind_by_layer_names(layer: Holder, tensors: Sequence[StoredTensor]) -> dict[str, StoredTensor] | None:
    if layer.weights or not layer.children:
        return None
    if len(layer.children) == 1:
        return _bind_by_layer_names(layer.children[0], tensors)
    names = {holder.name for holder in layer.walk()}
    # TensorFlow numbers a scope whose name is taken: a model that was loaded twice has `dense_1_1`.
    readings: list[Callable[[str], str]] = [str, lambda s: s if s in names else _unnumbered(s), _unnumbered]
    parts = [part for part in layer.children if part.converted]
    for scope_name in readings:
        shares = share_by_name(layer, tensors, scope_name)
        if sum(map(len, shares.values())) == len(tensors) and all(
            {weight.shape for weight in _declared(part)} == {tensor.shape for tensor in shares.get(part, [])}
            for part in parts
        ):
            return {path: t for part in parts for path, t in bind_list(part, shares.get(part, [])).items()}
    return None


def _share_of_part(part: Holder, tensors: Sequence[StoredTensor]) -> list[StoredTensor]:
    """The tensors of a layer that seem to be those of one of its attributes."""
    if part.attribute in ("layer", "cell"):
        return list(tensors)
    return [tensor for tensor in tensors if part.name in _scopes(tensor)]


def _scopes(tensor: StoredTensor) -> list[str]:
    """The names in a tensor's name that could be its layer's, the longest and outermost first."""
    *scopes, leaf = tensor.name.partition(":")[0].split("/")[-16:]
    if keras1 := _KERAS1_NAME.fullmatch(leaf):
        scopes.append(keras1[1])
    # A layer's own name may hold slashes.
    count = len(scopes)
    return ["/".join(scopes[i : i + n]) for n in range(count, 0, -1) for i in range(count - n + 1)]


def _unnumbered(scope: str) -> str:
    return re.sub(r"_\d+$", "", scope)


def _fits(weight: Weight, tensor: StoredTensor) -> bool:
    names = {weight.name, leaf_name(tensor)}
    return weight.shape == tensor.shape and (len(names) == 1 or not names <= _STANDARD)


def _declared(layer: Holder) -> list[Weight]:
    """Layer by layer, as early releases of tf.keras list a nested model."""
    inner = [weight for child in layer.children if child.converted for weight in _declared(child)]
    return layer.own_weights() + inner


def _possible_orders(layer: Holder) -> list[list[Weight]]:
    """The usual one first."""
    trainable, frozen = _by_trainability(layer)
    flat = _declared(layer)
    return [trainable + frozen, flat, sorted(flat, key=lambda weight: not weight.trainable)]


def _by_trainability(holder: Holder) -> tuple[list[Weight], list[Weight]]:
    trainable = [weight for weight in holder.weights if weight.trainable]
    frozen = [weight for weight in holder.weights if not weight.trainable]
    for child in holder.children:
        more_trainable, more_frozen = _by_trainability(child) if child.converted else ([], [])
        trainable += more_trainable
        frozen += more_frozen
    return (trainable, frozen) if holder.trainable else ([], trainable + frozen)


def _twins(layer: Holder) -> dict[str, str]:
    """For each weight of a repeated layer, the first of its kind: a list holds a shared layer only once."""
    first: dict[object, Holder] = {}
    twins: dict[str, str] = {}
    for holder in _named_in_config(layer):
        original = first.setdefault(holder.identity, holder)
        ours, theirs = _declared(holder), _declared(original)
        if original is not holder and [w.shape for w in ours] == [w.shape for w in theirs]:
            twins |= {a.path: twins.get(b.path, b.path) for a, b in zip(ours, theirs, strict=True)}
    return twins


def _named_in_config(layer: Holder) -> Iterator[Holder]:
    return (holder for holder in layer.walk() if holder.attribute in ("", "layer") and holder.converted)
