"""From an export's network to the model that is written: its layers, its inputs and its outputs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kerasimport.errors import UnsupportedError
from kerasimport.export.keras3 import rules  # noqa: F401
from kerasimport.export.keras3.calls import calls_of
from kerasimport.export.keras3.matching import Matcher, is_everywhere
from kerasimport.export.keras3.nesting import as_output, lone, write_calls
from kerasimport.export.keras3.pieces import Body, PieceCall, PieceOutput, identity, input_value
from kerasimport.export.keras3.resting import flag_leaks
from kerasimport.export.keras3.sharing import models_to_flatten
from kerasimport.export.keras3.sheet import Sheet
from kerasimport.export.keras3.stock import Restraints, Stock
from kerasimport.export.target import Target
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import Tensor
from kerasimport.spec.layers import Ref, Refs
from kerasimport.support.structures import leaves


def write_model(model: LoweredModel, target: Target) -> tuple[Body, list[str]]:
    """The model, and what only training reads and Keras 3 cannot be given."""
    matcher, restraints = Matcher(target.network), Restraints()
    while True:
        stock = Stock(model, target.network, restraints)
        body = _body(model, target, stock, matcher)
        pieces = {piece for each in body.models() for piece in each.pieces}
        owners = Counter(path for piece in pieces for path in piece.owns)
        # Two layers would train their copies apart.
        twice = {path for path, count in owners.items() if count > 1}
        flat = frozenset[str]() if twice else models_to_flatten(body)
        if not stock.is_flagless and flag_leaks(body):
            restraints = replace(restraints, is_flagless=True)
            continue
        if not (twice or flat):
            break
        assert stock.loose.isdisjoint(twice) and stock.flat.isdisjoint(flat)
        loose = stock.loose | (stock.tied & twice)
        restraints = replace(restraints, tied=stock.tied | twice, loose=loose, flat=stock.flat | flat)
    _refuse_lost_states(body, list(target.network.states))
    return body, [*stock.lost, *_lost_in_training(model, stock)]


def _lost_in_training(model: LoweredModel, stock: Stock) -> Iterator[str]:
    tree, read = stock.tree, {x.node.layer for x in stock.uses}
    for layer in model.layers:
        if layer.class_name == "AddLoss" or layer.settings.get("adds_losses"):
            yield f"the loss that {layer.name!r} adds"
        if layer.name not in read:
            continue
        is_kept = not stock.kept.isdisjoint(tree.chain(layer.name))
        if layer.config.get("activity_regularizer") and not is_kept:
            yield f"the activity regulariser of {layer.name!r}"
        elif _penalizes_activity(layer) and not stock.writer.averages_activity_penalty:
            yield f"the strength of the activity penalty of {layer.name!r}, which was summed over the batch"
        if len({call.kwargs.get("training") is False for call in layer.spec.calls}) > 1:
            yield f"the training=False that only some calls of {layer.name!r} have"
        is_rare = layer.config.get("renorm") or layer.config.get("virtual_batch_size")
        if tree.trains_otherwise(layer.name) and (is_rare or not is_kept):
            yield f"what {layer.name!r} does only then"


def _penalizes_activity(layer: LayerInfo) -> bool:
    return layer.class_name == "ActivityRegularization" or bool(layer.config.get("activity_regularizer"))


def _body(model: LoweredModel, target: Target, stock: Stock, matcher: Matcher) -> Body:
    network, root = target.network, model.spec.root
    sheet = Sheet(stock, is_chain=root.class_name == "Sequential")
    inputs = {name: input_value(name, x.type) for name, x in network.inputs.items()}
    for name, x in network.inputs.items():
        sheet[x] = inputs[name]
    write_calls(sheet, matcher, calls_of(network), set(network.outputs.values()))
    outputs = {}
    for name, y in network.outputs.items():
        sheet.path = y.node.layer
        value = _with_mask(sheet, sheet.symbolic(y), network.masks.get(name))
        # Keras numbers the further outputs of a layer itself, and a dict's keys name its outputs.
        piece, is_renamed = value.use.piece, name not in model.network.outputs
        is_named = (piece.is_original or piece.name.endswith("_masked")) and not is_renamed
        outputs[name] = as_output(value, None if is_named else name)
    read = set(Body([], list(outputs.values())).uses)
    if unread := [x for x in inputs.values() if x.use not in read]:  # Keras rejects those.
        name, value = next(iter(outputs.items()))
        tie = identity(f"{name}_with_unused_inputs")
        outputs[name] = PieceOutput(PieceCall(tie, [[value, *unread]]), 0, value.type)
    graph = model.spec.graph
    return Body(_arranged(inputs, graph.inputs), _arranged(outputs, graph.outputs), sheet.is_chain)


def _with_mask(sheet: Sheet, value: PieceOutput, mask: Tensor | None) -> PieceOutput:
    """An output's mask keeps steps out of the loss."""
    if mask is None:
        return sheet.unmasked(value)
    return value if is_everywhere(value.masks, mask) else sheet.masked(value, mask)


def _arranged(values: Mapping[str, PieceOutput], original: Refs) -> object:
    """As a dict, where the original has one with these keys."""
    if (
        isinstance(original, Mapping)
        and sorted(original) == list(values)
        and len(leaves(original, Ref)) == len(values)
    ):
        return dict(values)
    return lone(list(values.values()))


def _refuse_lost_states(body: Body, states: Sequence[str]) -> None:
    def keepers(model: Body) -> list[str]:
        inner = [name for use in model.uses if use.piece.body for name in keepers(use.piece.body)]
        return inner + [name for use in model.uses for name in use.piece.states]

    kept = Counter(keepers(body) if states else [])
    if lost := [name for name in states if kept[name] != 1]:
        raise UnsupportedError(
            f"The state {lost[0]!r} cannot be written for Keras 3: no built-in layer keeps it."
        )
