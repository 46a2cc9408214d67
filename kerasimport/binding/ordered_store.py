"""Binds weights that are listed layer by layer, with a nested model's all in one list."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from kerasimport.binding.choices import Matching
from kerasimport.binding.scope import Scope
from kerasimport.binding.store import (
    Binding,
    Shares,
    WeightStore,
    list_tensors,
    miscount,
    misfit,
    pair_in_order,
)
from kerasimport.binding.weight_lists import bind_by_layer_names, bind_list, bindings_by_order, share_by_name
from kerasimport.binding.weight_names import scopes_of
from kerasimport.errors import BadFileError
from kerasimport.formats.tensors import StoredTensor


class _ListStore(WeightStore):
    """Tensors in plain lists, of which names give each scope its share."""

    def __init__(self, tensors: list[StoredTensor]) -> None:
        self._tensors = tensors
        self._shares: dict[Scope, Shares] = {}

    def tensors(self) -> list[StoredTensor]:
        return self._tensors

    def peek(self, scope: Scope) -> list[StoredTensor]:
        parent = scope.parent
        if parent is None or scope.is_top:
            return self._tensors
        if scope.attribute in ("layer", "cell"):
            return self.peek(parent)
        if scope.attribute:
            namesakes = sum(each.name == scope.name for each in scope.ancestry())  # Each of them is a prefix.
            return [t for t in self.peek(parent) if scopes_of(t).count(scope.name) >= namesakes]
        if parent not in self._shares:
            self._shares[parent] = self._share_out(parent)
        return self._shares[parent].get(scope, [])

    def _share_out(self, model: Scope) -> Shares:
        return share_by_name(model, self.peek(model))


class OrderedStore(_ListStore):
    """By name, or by order if the names differ."""

    def __init__(self, layers: dict[str, list[StoredTensor]], own: list[StoredTensor]) -> None:
        super().__init__([tensor for tensors in (*layers.values(), own) for tensor in tensors])
        self._own = own
        self.layers = {name: tensors for name, tensors in layers.items() if tensors}
        self._all_layers = layers

    def layer_names(self) -> Collection[str]:
        return self._all_layers.keys()

    def bind(self, model: Scope) -> Binding:
        layers, names = self._with_weights(model)
        if {layer.name for layer in layers} == set(names):
            names = [layer.name for layer in layers]
        bound = self._bind_own(model)
        for layer, name in zip(layers, names, strict=True):
            bound |= bind_list(layer, self.layers[name])
        return bound

    def _bind_own(self, model: Scope) -> Binding:
        """Only a subclassed model's code can use the weights that are in none of its layers."""
        return pair_in_order(model, model.own_variables(), self._own) if model.holdings else {}

    def _with_weights(self, model: Scope) -> tuple[list[Scope], list[str]]:
        """The model's layers that have weights, and as many names from the file."""
        skipped = {layer.name for layer in model.children if not layer.converted}
        layers = [layer for layer in model.children if layer.converted and layer.declared()]
        names = [name for name in self.layers if name not in skipped]
        if len(layers) != len(names):
            counts = f"it has {len(layers)} layers with weights, but the file has {len(names)}"
            needs = [(layer, [weight.shape for weight in layer.declared()]) for layer in layers]
            raise miscount(counts, needs, [self.layers[name] for name in names])
        return layers, names

    def _share_out(self, model: Scope) -> Shares:
        """By name; or by position, if the architecture was built anew and its names are numbered anew."""
        if model.parent:
            return super()._share_out(model)
        layers = [layer for layer in model.children if not layer.is_node]
        names = [layer.name for layer in layers]
        if not self._trusts(names) and len(self._all_layers) >= len(layers):
            names = list(self._all_layers)[len(self._all_layers) - len(layers) :]  # InputLayers come first.
        return {layer: self.layers.get(name, []) for layer, name in zip(layers, names, strict=True)}

    def _trusts(self, names: list[str]) -> bool:
        return self.layers.keys() <= set(names)


class ForeignStore(OrderedStore):
    """Beside an architecture, a name proves less: Keras's `load_weights` goes by order unless told not to."""

    def __init__(
        self, layers: dict[str, list[StoredTensor]], own: list[StoredTensor], matching: Matching | None
    ) -> None:
        super().__init__(layers, own)
        self._matching = matching

    def bind(self, model: Scope) -> Binding:
        layers, names = self._with_weights(model)
        lists = [(layer, self.layers[name]) for layer, name in zip(layers, names, strict=True)]
        if self._matching == "order":
            return _by_order(lists) | self._bind_own(model)
        if self._matching == "name":
            if absent := [layer for layer in layers if layer.name not in names]:
                raise misfit(f"the file holds no weights under the name of {absent[0]}")
            return super().bind(model)
        try:
            by_name = super().bind(model)
        except BadFileError:
            with suppress(BadFileError):
                return _by_order(lists) | self._bind_own(model)
            raise
        try:
            disputes = list(_disputes([_orders(layer, tensors) for layer, tensors in lists], by_name))
        except BadFileError:
            return by_name
        if disputes:
            raise BadFileError(
                f"The weights fit the architecture in two ways: {disputes[0]}. Keras's load_weights goes by "
                "order, and with by_name=True by name. Choose with --match-weights order or --match-weights "
                'name, or match_weights="order" or "name".'
            )
        return by_name

    def _trusts(self, names: list[str]) -> bool:
        return self._matching != "order" and super()._trusts(names)


def _orders(layer: Scope, tensors: list[StoredTensor]) -> list[Binding]:
    if orders := list(bindings_by_order(layer, tensors)):
        return orders
    raise misfit(f"by order, {layer} gets {list_tensors(tensors)}")


def _by_order(lists: list[tuple[Scope, list[StoredTensor]]]) -> Binding:
    return {path: tensor for layer, tensors in lists for path, tensor in _orders(layer, tensors)[0].items()}


def _disputes(layers: list[list[Binding]], by_name: Binding) -> Iterator[str]:
    """Where the names contradict every order in which a release could have written a layer's weights."""
    holders = Counter(path for orders in layers for path in orders[0])

    def differing(order: Binding) -> list[str]:
        """A weight that several layers hold is stored for each."""
        return [
            path
            for path, tensor in order.items()
            if by_name[path] is not tensor and (holders[path] == 1 or by_name[path].name != tensor.name)
        ]

    for orders in layers:
        for path in differing(orders[0]) if all(map(differing, orders)) else ():
            ordered, named = orders[0][path].name, by_name[path].name
            yield f"{path!r} is {ordered!r:.120} by order, but {named!r:.120} by name"


class NamedStore(_ListStore):
    """One list for the whole model, in which only names tell the layers apart. Their order means nothing."""

    def bind(self, model: Scope) -> Binding:
        if bound := bind_by_layer_names(model, self._tensors):
            return bound
        for layer in model.children:
            if layer.converted:
                bind_list(layer, self.peek(layer))
        named = {tensor.name for layer in model.children for tensor in self.peek(layer)}
        if surplus := [tensor for tensor in self._tensors if tensor.name not in named]:
            raise misfit(f"no layer takes {list_tensors(surplus)}")
        return {}
