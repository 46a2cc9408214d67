"""Shares a layer's tensors among its sublayers, whose order a converter can only declare from memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, takewhile

from kerasimport.binding.scope import Scope
from kerasimport.binding.store import Binding, Shares, stored_owners
from kerasimport.binding.weight_names import leaf_name, snake_case, unnumbered
from kerasimport.errors import BadFileError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.spec.layers import LayerSpec

Binder = Callable[[Scope, Sequence[StoredTensor]], Binding]


def bind_parts(layer: Scope, tensors: Sequence[StoredTensor], by_order: Binder, bind: Binder) -> Binding:
    """By the declared order where the names agree with it, and else by names and shapes alone."""
    names = _Names(layer, tensors)
    try:
        bound = by_order(layer, tensors)
    except BadFileError:
        if not (shares := names.settle()):
            raise
    else:
        shares = names.shares_in(bound)
        if conflict := next(names.conflicts(shares), None):
            shares = names.settle()
        if not shares:
            raise BadFileError(
                f"The sublayers of {layer} are not declared in the order in which the file lists "
                f"them: {conflict}. Declare them in the order of `__init__`, each with the name= that it "
                f"has there, and a frozen one with trainable=False. The file lists {stored_owners(tensors)}."
            )
    own = Scope(LayerSpec(layer.name, layer.class_name, {}), layer.path, variables=layer.variables)
    parts = [bind(own if owner is layer else owner, share) for owner, share in shares.items()]
    return {path: tensor for part in parts for path, tensor in part.items()}


def is_invented(scope: Scope) -> bool:
    """Whether a converter's sublayer got a name like `dense_1`, which Keras may have given to another."""
    config = scope.spec.saved.get("config")
    if scope.spec.saved.get("name") or (isinstance(config, dict) and config.get("name")):
        return False
    stem = unnumbered(scope.name).replace("_", "")
    return scope.spec.made is not None or (bool(scope.spec.saved) and stem == scope.class_name.lower())


class _Names:
    """What the names say about the owner of each tensor: a sublayer, or the layer itself."""

    def __init__(self, layer: Scope, tensors: Sequence[StoredTensor]) -> None:
        self._layer, self._tensors = layer, tensors
        parts = {part: part.declared() for part in layer.children if part.converted}
        self._weights = {owner: each for owner, each in ({layer: layer.variables} | parts).items() if each}
        self._prefixes = dict(zip(map(id, tensors), _inner_scopes(layer, tensors), strict=True))
        self._named: dict[str, set[Scope]] = defaultdict(set)
        self._of_class: dict[str, set[Scope]] = defaultdict(set)
        for part in self._weights.keys() - {layer}:
            for scope in part.walk():
                if scope is part or not scope.attribute:
                    self._of_class[snake_case(scope.class_name)].add(part)
                    if not is_invented(scope):
                        self._named[scope.name].add(part)

    def shares_in(self, bound: Binding) -> Shares:
        taken = {owner: {id(bound[w.path]) for w in weights} for owner, weights in self._weights.items()}
        return {owner: [tensor for tensor in self._tensors if id(tensor) in taken[owner]] for owner in taken}

    def conflicts(self, shares: Shares) -> Iterator[str]:
        for owner, share in shares.items():
            for tensor in share:
                if owner not in self._owners(tensor):
                    yield f"{owner.path!r} would get {tensor.name!r:.120}"
        # Keras numbers the unnamed layers of a class as they are made, and lists the frozen ones last.
        alike: dict[object, list[tuple[int, Scope]]] = defaultdict(list)
        for owner, share in shares.items():
            stem = re.escape(snake_case(owner.class_name))
            number = re.fullmatch(rf"{stem}(?:_(\d{{1,9}}))?", self._prefix(share[0]))
            if number and owner is not self._layer and "/" not in owner.attribute and owner.spec.made is None:
                alike[owner.class_name, *(t.shape for t in share)].append((int(number[1] or 0), owner))
        for (first, owner), (second, other) in (pair for each in alike.values() for pair in pairwise(each)):
            if first > second and self._prefix(shares[owner][0]) not in self._named:
                yield f"{owner.path!r} would get {shares[owner][0].name!r:.120}, made after {other.path!r}"

    def settle(self) -> Shares:
        """The only way to share the tensors that names and shapes leave open. Empty if there is none."""
        needs = {owner: Counter(w.shape for w in weights) for owner, weights in self._weights.items()}
        groups: dict[object, list[StoredTensor]] = defaultdict(list)
        for tensor in self._tensors:
            groups[self._prefix(tensor) or id(tensor)].append(tensor)
        taken: dict[int, Scope] = {}
        while groups:
            count = len(groups)
            for key, group in list(groups.items()):
                shapes = Counter(tensor.shape for tensor in group)
                match [owner for owner in self._owners(group[0]) if shapes <= needs[owner]]:
                    case [owner]:
                        needs[owner] -= shapes
                        taken |= dict.fromkeys(map(id, groups.pop(key)), owner)
            if len(groups) == count:
                return {}
        shares = {owner: [t for t in self._tensors if taken[id(t)] is owner] for owner in needs}
        return {} if any(needs.values()) else shares

    def _prefix(self, tensor: StoredTensor) -> str:
        return next(iter(self._prefixes[id(tensor)]), "")

    def _owners(self, tensor: StoredTensor) -> set[Scope]:
        prefix = self._prefix(tensor)
        if not prefix:
            leaf = leaf_name(tensor)
            knowing = {owner for owner, each in self._weights.items() if leaf in [w.name for w in each]}
            return knowing if knowing == {self._layer} else set(self._weights)
        stem = unnumbered(prefix)
        # TensorFlow numbers a name scope whose name is taken.
        known = self._named.get(prefix) or self._of_class.get(stem) or self._named.get(stem)
        return known or set(self._weights)


def _inner_scopes(layer: Scope, tensors: Sequence[StoredTensor]) -> list[list[str]]:
    """Each tensor's prefixes inside the layer's own, which a sublayer's name may equal."""
    paths = [tensor.name.split("/")[:-1] for tensor in tensors]
    if shared := len(list(takewhile(lambda prefixes: len(set(prefixes)) == 1, zip(*paths, strict=False)))):
        return [path[shared:] for path in paths]
    return [path[path.index(layer.name) + 1 :] if layer.name in path else path for path in paths]
