"""Gives each layer its place in the tree of scopes, under a path of its own."""

from collections import defaultdict
from dataclasses import replace

from kerasimport.binding.scope import Scope
from kerasimport.ir.network import unique_name
from kerasimport.spec.layers import COPIED, LayerSpec


class Scopes:
    def __init__(self) -> None:
        # A model's layers by their names, and a layer's sublayers by their attributes.
        self.parts: dict[Scope, dict[str, Scope]] = defaultdict(dict)
        self.listed: set[Scope] = set()  # Those that `model.layers` shows.
        self.made: dict[object, Scope] = {}  # The first place of each layer that source made.
        self._paths: set[str] = set()

    def add(
        self, spec: LayerSpec, parent: Scope | None = None, attribute: str = "", listed: bool = True
    ) -> Scope:
        """The scope for `spec`, with those of its layers if it is a model."""
        if parent and (first := self.made.get(spec.made)):
            mirror = replace(first, spec=spec, parent=parent, attribute=attribute, original=first, mirrors=[])
            first.mirrors.append(mirror)
            parent.children.append(mirror)
            return self.parts[parent].setdefault(attribute or spec.name, first)
        scope = Scope(spec, self.claim(parent, spec.name) if parent else "", parent, attribute)
        if spec.made is not None and COPIED not in spec.saved:
            self.made[spec.made] = scope
        if parent:
            parent.children.append(scope)
            self.parts[parent][attribute or spec.name] = scope
            if listed and not spec.is_input:
                self.listed.add(scope)
        for inner in spec.layers:
            self.add(inner, scope)
        return scope

    def detach(self, scope: Scope) -> None:
        """For a layer that the file knows nothing of."""
        assert scope.parent is not None
        scope.parent.children.remove(self.parts[scope.parent].pop(scope.attribute))
        for each in scope.walk():
            self.made.pop(each.spec.made, None)

    def claim(self, scope: Scope, name: str) -> str:
        """A path below `scope` that no other layer or weight has."""
        path = unique_name(f"{scope.path}/{name}" if scope.path else name, self._paths)
        self._paths.add(path)
        return path
