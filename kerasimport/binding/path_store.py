"""Binds the weights of `.keras` and `.weights.h5` files, which go by class and position, not by name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from kerasimport.binding.scope import Holdings, Scope
from kerasimport.binding.shards import join_by_shape
from kerasimport.binding.store import Binding, WeightStore, list_tensors, misfit, pair_in_order
from kerasimport.binding.weight_names import snake_case
from kerasimport.errors import BadFileError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import StoredVocabulary, read_vocabulary
from kerasimport.formats.weights import Group, GroupTree, stem_and_number

# A config has a layer's exported name, but its weights lie under that of its class.
_CLASSES = {"GroupQueryAttention": "GroupedQueryAttention"}
_MOST_NAMESAKES = 256  # Comparing more would take quadratic time.


class PathStore(WeightStore):
    def __init__(self, tree: GroupTree, encoding: str | None) -> None:
        self._root, self._folder, self._encoding = tree.root, tree.folder, encoding
        self._locator = _Locator(tree.root)

    def tensors(self) -> list[StoredTensor]:
        return self._root.tensors()

    def peek(self, scope: Scope) -> list[StoredTensor]:
        group = self._locator.group_of(scope)
        return group.tensors() if group else []

    def vocabulary(self, scope: Scope) -> StoredVocabulary | None:
        group = self._locator.group_of(scope)
        blob = group and self._folder and self._folder.find(f"assets/{group.path}/vocabulary.txt")
        return read_vocabulary(blob, scope.spec, self._encoding) if blob else None

    def bind(self, model: Scope) -> Binding:
        # Wrappers have gained their parts since the first look.
        self._locator = _Locator(self._root)
        bound: Binding = {}
        accounted: set[str] = set()
        pending = [model] if model.holdings else model.children[::-1]
        while pending:
            scope = pending.pop()
            if not scope.converted:
                accounted.update(tensor.name for tensor in self.peek(scope))
                continue
            if scope.original:
                continue
            self.check_part(scope)
            pending += scope.children[::-1]
            if not scope.is_node and not scope.is_model:
                group = self._locator.group_of(scope) or Group()
                bound |= _bind_own(scope, group)
                accounted.update(tensor.name for tensor in group.numbered())
                accounted.update(tensor.name for tensor in _beside_layers(scope, group))
        accounted.update(tensor.name for tensor in bound.values())
        layers = self._root if model.holdings else self._root.child("layers") or Group()
        surplus = [t for t in layers.tensors() if t.name not in accounted and t.name[-1].isdecimal()]
        if surplus:
            raise misfit(f"no layer takes {list_tensors(surplus)}")
        return bound


def _beside_layers(scope: Scope, group: Group) -> Iterator[StoredTensor]:
    """The state of the metrics, optimizers and seeds that a layer from source holds."""
    for name, child in group.children.items():
        is_counts = not any(tensor.shape for tensor in child.tensors())
        if (
            scope.holdings
            and name not in scope.holdings.attributes
            and (name in scope.holdings.others or is_counts)
        ):
            yield from child.tensors()


def _bind_own(scope: Scope, group: Group) -> Binding:
    named = [weight for weight in scope.variables if weight.name in group.variables]
    numbered = [weight for weight in scope.own_variables() if weight not in named]
    tensors = [group.variables[weight.name] for weight in named] + join_by_shape(numbered, group.numbered())
    return pair_in_order(scope, named + numbered, tensors)


class _Locator:
    """Finds a scope's group.

    Each release numbers the layers of one class in its own way, but all count upwards in config order.
    A shared layer has a group only at the first place where it occurs.
    """

    def __init__(self, root: Group) -> None:
        self._root = root
        self._groups: dict[Scope, Group | None] = {}
        self._by_identity = cache(_by_identity)

    def group_of(self, scope: Scope) -> Group | None:
        first = scope.original or scope
        return next(filter(None, map(self._group_at, [first, *first.mirrors])), None)

    def _group_at(self, scope: Scope) -> Group | None:
        parent = scope.parent
        if parent is None or scope.is_top:
            return self._root
        if scope not in self._groups:
            above = self.group_of(parent)
            self._groups[scope] = None
            if above is not None and parent.holdings and scope.spec.made is not None:
                self._groups |= _held_groups(parent.holdings, above)
            elif above is not None and not scope.is_node:
                self._locate(scope, parent, above)
        return self._groups[scope]

    def _locate(self, scope: Scope, parent: Scope, above: Group) -> None:
        *route, last = _route(scope)
        place: Group | None = above
        for attribute in route:
            place = place and place.child(attribute)
        own = place and place.child(last) if scope.attribute else None
        if own or not route:
            self._groups[scope] = own or self._shared(scope)
            return
        members = [child for child in parent.children if _route(child)[:-1] == route and not child.is_node]
        matches: dict[Scope, Group] = {}
        for alike, stored in _by_class(members, place):
            matches |= self._match(alike, stored)
        self._groups |= {member: matches.get(member) for member in members}
        for member in members:
            self._groups[member] = matches.get(member) or self._shared(member)

    def _match(self, scopes: list[Scope], stored: dict[int, Group]) -> dict[Scope, Group]:
        """Pair the layers of one class with its groups."""
        groups = [stored[number] for number in sorted(stored)]
        if len(groups) >= len(scopes):
            return dict(zip(scopes, groups, strict=False))
        first_seen = [scope for scope in scopes if not self._earlier(scope)]
        if len(first_seen) == len(groups):
            return dict(zip(first_seen, groups, strict=True))
        by_name = {group.layer_name: group for group in groups}
        if len(by_name) == len(groups) and by_name.keys() <= {scope.name for scope in scopes}:
            return {scope: by_name[scope.name] for scope in scopes if scope.name in by_name}
        if len(first_seen) > len(groups):
            return dict(zip(first_seen, groups, strict=False))
        raise _ambiguous(next(scope for scope in scopes if self._earlier(scope)))

    def _shared(self, scope: Scope) -> Group | None:
        twins = self._earlier(scope) if scope.spec.made is None else []
        groups = {group for twin in twins if (group := self.group_of(twin))}
        if len(groups) > 1 and any(group.tensors() for group in groups):
            raise _ambiguous(scope)
        return groups.pop() if groups else None

    def _earlier(self, scope: Scope) -> list[Scope]:
        """The layers before `scope` that may be the very same layer."""
        if not scope.spec.saved or scope.spec.made is not None:
            return [scope.original] if scope.original else []
        alike = self._by_identity(scope.root).get(scope.identity, [])
        if len(alike) > _MOST_NAMESAKES:
            return []
        before = alike[: alike.index(scope)] if scope in alike else alike
        mark = scope.spec.saved.get("shared_object_id")
        marked = [twin for twin in before if mark and twin.spec.saved.get("shared_object_id") == mark]
        return marked or [twin for twin in before if _settings(twin) == _settings(scope)]


def _by_class(
    members: Sequence[Scope], place: Group | None
) -> Iterator[tuple[list[Scope], dict[int, Group]]]:
    """The members of each class, with that class's groups by their numbers."""
    classes: dict[str, list[Scope]] = defaultdict(list)
    for member in members:
        classes[snake_case(_CLASSES.get(member.class_name, member.class_name))].append(member)
    stored: dict[str, dict[int, Group]] = defaultdict(dict)
    for key, group in place.children.items() if place else ():
        stem, number = (key, 0) if key in classes else stem_and_number(key)
        stored[stem][number] = group
    return ((alike, stored[stem]) for stem, alike in classes.items())


def _held_groups(holdings: Holdings, above: Group) -> dict[Scope, Group]:
    """Keras stores a layer under the first attribute, in an order of its own, that leads to it."""
    found = {
        scope: above.children[name] for name, scope in holdings.attributes.items() if name in above.children
    }
    for route, members in holdings.containers.items():
        place = above.child("layers") if route == ("layers",) else above
        for name in route[route == ("layers",) :]:
            place = place and place.children.get(name)
        for alike, stored in _by_class(members, place):
            left = list(dict.fromkeys(scope for scope in alike if scope not in found))
            unshared = [scope for scope in left if not scope.original and not scope.mirrors]
            groups = [stored[number] for number in sorted(stored)]
            if fitting := [each for each in (left, unshared) if len(each) == len(groups)]:
                found |= zip(fitting[0], groups, strict=True)
            else:  # Keras 3 numbers the layers that it has stored elsewhere too.
                found |= {alike[n]: stored[n] for n in stored if n < len(alike) and alike[n] in left}
    return found


def _by_identity(model: Scope) -> dict[object, list[Scope]]:
    alike: dict[object, list[Scope]] = {}
    for scope in model.walk():
        if scope.attribute in ("", "layer", "cell", "activation") and scope.spec.saved and scope.parent:
            alike.setdefault(scope.identity, []).append(scope)
    return alike


def _settings(scope: Scope) -> str:
    # A policy's mark stands only on its later occurrences. Arrays in a config forbid a plain comparison.
    return re.sub(r", 'shared_object_id': \d+", "", repr(scope.spec.saved.get("config")))


def _ambiguous(scope: Scope) -> BadFileError:
    return BadFileError(
        f"The file stores {scope} under another layer that it is shared with, but several have "
        "its name. Give the layers distinct names and save the model again."
    )


def _route(scope: Scope) -> list[str]:
    return scope.attribute.split("/") if scope.attribute else ["layers", ""]
