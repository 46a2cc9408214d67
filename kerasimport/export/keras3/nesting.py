"""Goes through the calls, and writes each as the same layer, as a nested model, or in its place."""

from collections.abc import Container, Sequence

import numpy as np

from kerasimport.export.keras3.calls import Call
from kerasimport.export.keras3.keeping import keep
from kerasimport.export.keras3.matching import Matcher
from kerasimport.export.keras3.pieces import Body, Piece, PieceCall, PieceOutput, identity, model_piece
from kerasimport.export.keras3.settings import class_in_keras3
from kerasimport.export.keras3.sheet import Sheet
from kerasimport.ir import Tensor
from kerasimport.spec.layers import Ref
from kerasimport.support.structures import leaves, replace_leaves


def write_calls(sheet: Sheet, matcher: Matcher, calls: Sequence[Call], ends: Container[Tensor]) -> None:
    """`ends` are the export's outputs. What is not written here, the sheet writes when it is asked."""
    for call in calls:
        sheet.path = call.site.path
        if call.outputs and all(y in sheet for y in call.outputs.values()):  # The export starts there.
            continue
        is_whole = call.outputs and not any(
            y in ends or y in sheet for inner in call.descendants() for y in inner.outputs.values()
        )
        if not (is_whole and (keep(sheet, matcher, call) or _nest(sheet, matcher, call, ends))):
            write_calls(sheet, matcher, call.inner, ends)


def _nest(outer: Sheet, matcher: Matcher, call: Call, ends: Container[Tensor]) -> bool:
    """A model stays one. A layer becomes one, so that it keeps its name and can be frozen."""
    site, stock = call.site, outer.stock
    spec = site.spec
    # One layer of the same name, with an op or two around it, is nearer to the original.
    has_successor = class_in_keras3(spec) and "activation" in spec.config and "use_bias" in spec.config
    if not spec.graph and (site.is_part or spec.applies_function or has_successor):
        return False
    if spec.name in stock.flat or not any(isinstance(outer[x], PieceOutput) for x in call.inputs.values()):
        return False
    sheet = Sheet(
        stock, outer, [*call.inputs.values(), *call.masks.values()], spec.class_name == "Sequential"
    )
    write_calls(sheet, matcher, call.inner, ends)
    sheet.path = site.path
    outputs = [as_output(sheet.symbolic(y)) for y in call.outputs.values()]
    read = set(Body([], outputs).uses)
    inputs = {given: own for given, own in sheet.inputs.items() if own.use in read}
    if spec.graph:
        names = [ref.layer for ref in leaves(spec.graph.inputs, Ref)]
        for number, x in call.inputs.items():
            if isinstance(given := outer[x], PieceOutput) and given in inputs and number < len(names):
                inputs[given].use.piece.name = names[number]
    body = Body(lone(list(inputs.values())), lone(outputs), sheet.is_chain)
    model = model_piece(spec.name, body, stock.is_trainable(site), is_original=True)
    model = stock.once((spec.name, model.config["trainable"], _structure(body)), model)
    assert model.body
    for first, own in zip(leaves(model.body.inputs, PieceOutput), inputs.values(), strict=True):
        sizes = zip(first.use.piece.config["batch_shape"], own.use.piece.config["batch_shape"], strict=True)
        first.use.piece.config["batch_shape"] = [a if a == b else None for a, b in sizes]
    use = PieceCall(model, [lone(list(inputs))], stock.training_flag(site))
    for number, (y, own) in enumerate(zip(call.outputs.values(), outputs, strict=True)):
        outer[y] = PieceOutput(use, number, y.type, own.masks)
    return True


def as_output(value: PieceOutput, name: str | None = None) -> PieceOutput:
    """A model cannot give its very input. Keras calls an output after the layer that gives it."""
    piece = value.use.piece
    if piece.class_name != "InputLayer" and name in (None, piece.name):
        return value
    return PieceOutput(
        PieceCall(identity(name or f"{piece.name}_output", bool(name)), [value]), 0, value.type, value.masks
    )


def lone(values: list[PieceOutput]) -> PieceOutput | list[PieceOutput]:
    return values[0] if len(values) == 1 else values


def _structure(body: Body) -> object:
    """Equal for the calls of a model that can stay one model. They may differ in their inputs' sizes."""
    numbers = {use: number for number, use in enumerate(body.uses)}

    def numbered(values: object) -> str:
        return repr(replace_leaves(_spelt(values), PieceOutput, lambda x: (numbers[x.use], x.index)))

    def described(piece: Piece) -> object:
        if piece.class_name == "InputLayer":
            return piece.config["dtype"], len(piece.config["batch_shape"])
        return (
            (piece.class_name, repr(piece.config)) if piece.is_op or piece.class_name == "Identity" else piece
        )

    steps = [(described(use.piece), numbered([use.args, use.kwargs])) for use in body.uses]
    return *steps, numbered([body.inputs, body.outputs])


def _spelt(values: object) -> object:
    """numpy abbreviates a long array."""
    return replace_leaves(values, np.ndarray, lambda array: (array.dtype, array.shape, array.tobytes()))
