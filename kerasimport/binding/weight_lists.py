"""Binds one list of tensors to a layer and all that is in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from kerasimport.binding.part_names import bind_parts, is_invented
from kerasimport.binding.scope import Scope, Variable
from kerasimport.binding.store import Binding, Shares, misfit, pair_in_order
from kerasimport.binding.weight_names import leaf_name, scopes_of, unnumbered
from kerasimport.formats.tensors import StoredTensor

# The names that mean the same in every file that uses them.
_STANDARD = frozenset(
    {"kernel", "recurrent_kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"}
)


def bind_list(layer: Scope, tensors: Sequence[StoredTensor]) -> Binding:
    """Names count first, wherever they account for every tensor.

    The list's order depends on the release, and on `trainable` flags that not every release saves.
    """
    if bound := bind_by_layer_names(layer, tensors):
        return bound
    if _holds_model(layer):
        return next(bindings_by_order(layer, tensors), None) or _bind_in_order(layer, tensors)
    if any(part.declared() for part in layer.children):
        return bind_parts(layer, tensors, _bind_in_order, bind_list)
    return _bind_in_order(layer, tensors)


def bindings_by_order(layer: Scope, tensors: Sequence[StoredTensor]) -> Iterator[Binding]:
    """Each way to hand a nested model's tensors to its layers by position. Within a layer, names count."""
    if not _holds_model(layer):
        yield bind_list(layer, tensors)
        return
    places = {id(tensor): place for place, tensor in enumerate(tensors)}
    for bound in _fitting_orders(layer, tensors):
        for inner in _plain_layers(layer):
            share = sorted({places[id(bound[weight.path])] for weight in inner.declared()})
            bound |= bind_list(inner, [tensors[place] for place in share])
        yield bound


def _holds_model(layer: Scope) -> bool:
    """Whether it is a model, or a wrapper around one."""
    return layer.is_model or any(_holds_model(part) for part in layer.children if part.attribute == "layer")


def _plain_layers(layer: Scope) -> list[Scope]:
    if not _holds_model(layer):
        return [layer]
    return [inner for child in layer.children if child.converted for inner in _plain_layers(child)]


def _bind_in_order(layer: Scope, tensors: Sequence[StoredTensor]) -> Binding:
    declared = layer.declared()
    by_name = {leaf_name(tensor): tensor for tensor in tensors}
    if len(by_name) == len(tensors) == len(declared) and by_name.keys() == {w.name for w in declared}:
        return pair_in_order(layer, declared, [by_name[weight.name] for weight in declared])
    for bound in _fitting_orders(layer, tensors):
        return bound
    usual = _possible_orders(layer, tensors)[0]
    if unsaved := [weight for weight in declared if weight not in usual]:
        raise misfit(
            f"{layer} uses {unsaved[0].path!r}, which its Keras did not list among the weights to save"
        )
    pair_in_order(layer, usual, tensors)
    weight, tensor = next(pair for pair in zip(usual, tensors, strict=True) if not _fits(*pair))
    raise misfit(f"{layer} needs {weight.path!r} where the file holds {tensor.name!r}")


def _fitting_orders(layer: Scope, tensors: Sequence[StoredTensor]) -> Iterator[Binding]:
    twins = _twins(layer) if len(tensors) < len(layer.declared()) else {}
    for whole in _possible_orders(layer, tensors):
        order = [weight for weight in whole if weight.path not in twins]
        if (
            len(whole) == len(layer.declared())
            and len(order) == len(tensors)
            and all(map(_fits, order, tensors))
        ):
            bound = pair_in_order(layer, order, tensors)
            yield bound | {path: bound[original] for path, original in twins.items()}


def share_by_name(
    model: Scope, tensors: Sequence[StoredTensor], prefix_name: Callable[[str], str] = str
) -> Shares:
    """The tensors of each of a model's layers, as far as their names tell."""
    owners: dict[str, list[Scope]] = defaultdict(list)
    for layer in model.children:
        named = (scope for scope in layer.walk() if scope is layer or not scope.attribute)
        for name in {scope.name for scope in named if not is_invented(scope)}:
            owners[name].append(layer)
    shares = defaultdict(list)
    for tensor in tensors:
        prefixes = [prefix_name(prefix) for prefix in scopes_of(tensor)]
        found = next((owners[prefix] for prefix in prefixes if len(owners.get(prefix, ())) == 1), None)
        if found:
            shares[found[0]].append(tensor)
    return shares


def bind_by_layer_names(layer: Scope, tensors: Sequence[StoredTensor]) -> Binding | None:
    if layer.variables or not layer.children:
        return None
    if len(layer.children) == 1:
        return bind_by_layer_names(layer.children[0], tensors)
    names = {scope.name for scope in layer.walk()}
    # TensorFlow numbers a name scope whose name is taken: a model that was loaded twice has `dense_1_1`.
    readings: list[Callable[[str], str]] = [str, lambda s: s if s in names else unnumbered(s), unnumbered]
    parts = [part for part in layer.children if part.converted]
    for prefix_name in readings:
        shares = share_by_name(layer, tensors, prefix_name)
        if sum(map(len, shares.values())) == len(tensors) and all(
            {weight.shape for weight in part.declared()} == {tensor.shape for tensor in shares.get(part, [])}
            for part in parts
        ):
            return {path: t for part in parts for path, t in bind_list(part, shares.get(part, [])).items()}
    return None


def _fits(weight: Variable, tensor: StoredTensor) -> bool:
    names = {weight.name, leaf_name(tensor)}
    return weight.shape == tensor.shape and (len(names) == 1 or not names <= _STANDARD)


def _possible_orders(layer: Scope, tensors: Sequence[StoredTensor]) -> list[list[Variable]]:
    """The usual one first. Early releases of tf.keras list a nested model layer by layer."""
    sorts_dicts = any(tensor.name.endswith(":0") for tensor in tensors)

    def flat(scope: Scope) -> list[Variable]:
        return scope.own_variables() + [w for child in _as_tracked(scope, sorts_dicts) for w in flat(child)]

    trainable, frozen = weight_lists(layer, sorts_dicts)
    orders = [trainable + frozen, flat(layer), sorted(flat(layer), key=lambda weight: not weight.trainable)]
    return [list(dict.fromkeys(order)) for order in (orders[:1] if layer.holdings else orders)]


def weight_lists(scope: Scope, sorts_dicts: bool) -> tuple[list[Variable], list[Variable]]:
    """Keras's `trainable_weights` and `non_trainable_weights`."""
    if holdings := (scope.original or scope).holdings:
        return holdings.lists
    trainable = [weight for weight in scope.variables if weight.trainable]
    frozen = [weight for weight in scope.variables if not weight.trainable]
    for child in _as_tracked(scope, sorts_dicts):
        more_trainable, more_frozen = weight_lists(child, sorts_dicts)
        trainable += more_trainable
        frozen += more_frozen
    return (trainable, frozen) if scope.spec.trainable else ([], trainable + frozen)


def _as_tracked(scope: Scope, sorts_dicts: bool) -> list[Scope]:
    """Keras 3 lists sublayers as they are added. tf.keras lists each list or dict whole, a dict by key."""
    children = [child for child in scope.children if child.converted]
    members: dict[str, list[Scope]] = defaultdict(list)
    for child in children:
        members[child.attribute.rpartition("/")[0]].append(child)
    for container, each in members.items():
        numbered = all(child.attribute.rpartition("/")[2].isdecimal() for child in each)
        if container and (sorts_dicts or numbered):
            each.sort(key=lambda child: (numbered * len(child.attribute), child.attribute))
    ordered = []
    for child in children:
        container = child.attribute.rpartition("/")[0]
        count = len(members[container]) if container and sorts_dicts else 1
        ordered += members[container][:count]
        del members[container][:count]
    return ordered


def _twins(layer: Scope) -> dict[str, str]:
    """For each weight of a repeated layer, the first of its kind: a list holds a shared layer only once."""
    first: dict[object, Scope] = {}
    twins: dict[str, str] = {}
    for scope in (each for each in layer.walk() if each.attribute in ("", "layer") and each.converted):
        original = first.setdefault(scope.identity, scope)
        ours, theirs = scope.declared(), original.declared()
        if (
            original is not scope
            and scope.spec.made is None
            and [w.shape for w in ours] == [w.shape for w in theirs]
        ):
            twins |= {a.path: twins.get(b.path, b.path) for a, b in zip(ours, theirs, strict=True)}
    return twins
