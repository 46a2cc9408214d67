"""Writes a call as the same layer, where Keras 3's gives the same numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from kerasimport import ops
from kerasimport.export.keras3.calls import Call
from kerasimport.export.keras3.matching import Argument, Match, Matcher, everywhere, is_everywhere
from kerasimport.export.keras3.pieces import Piece, PieceCall, PieceOutput, known_sizes
from kerasimport.export.keras3.resting import acts_in_training, at_rest
from kerasimport.export.keras3.settings import LOOPS, MERGES, NoSuchLayerError
from kerasimport.export.keras3.sheet import Sheet
from kerasimport.export.keras3.vocabularies import LOOKS_UP, add_idf_weights, with_vocabulary
from kerasimport.export.weights import weights_in
from kerasimport.importer.sites import Slot
from kerasimport.ir import NDArray, Tensor
from kerasimport.spec.entries import Saved
from kerasimport.support.structures import leaves, replace_leaves

Arguments: TypeAlias = tuple[Sequence[object], Mapping[str, object]]

_TAKES_MASK = re.compile(f"{LOOPS}|Softmax|GlobalAveragePooling1D|TimeDistributed")
_ATTENDS = ("MultiHeadAttention", "GroupQueryAttention")
_RAW_BYTE = re.compile("[\udc80-\udcff]")  # As `token_of` keeps one.
_ROLES = ("query", "value", "key")
# Before 3.16, the ops behind the masks of these join the graph, and may so reorder the layers in front.
_MAKE_MASKS = ("Masking", "Embedding", "Concatenate")


def keep(sheet: Sheet, matcher: Matcher, call: Call) -> bool:
    site, stock = call.site, sheet.stock
    if site.arguments is None or any(slot.number not in call.inputs for slot in leaves(site.arguments, Slot)):
        return False
    dtype = next((x.dtype for x in call.outputs.values() if x.dtype.kind == "f"), site.dtype)
    try:
        saved = stock.translator.layer(site.spec, str(dtype), stock.is_trainable(site.parent))
    except NoSuchLayerError:
        return False
    class_name = saved["class_name"]
    if stock.must_rest(site.path):
        saved = saved | {"config": at_rest(saved["config"])}
        if acts_in_training(class_name, saved["config"]):
            return False
    given = replace_leaves(site.arguments, Slot, lambda slot: call.inputs[slot.number])
    given = replace_leaves(given, np.ndarray, ops.constant)
    if not (arguments := _as_keras3_calls(class_name, given, call)):
        return False
    masks = {x: call.masks[number] for number, x in call.inputs.items() if number in call.masks}
    outputs = call.outputs
    if LOOKS_UP.fullmatch(class_name) and saved["config"].get("output_mode") not in ("int", "tf_idf"):
        outputs = {number: ops.cast(y, "int64") for number, y in outputs.items()}  # Keras 2 counts in floats.
    for config in _variants(sheet, saved, call):
        for attempt in _with_masks(sheet, class_name, arguments, masks):
            match = matcher.match(site.path, saved | {"config": config}, dtype, attempt, outputs)
            if match and all(stock.tied.isdisjoint(weights_in(x)) for x in leaves(match.weights, Tensor)):
                use = _use(sheet, call, _piece(sheet, call, class_name, config, match), attempt)
                is_late = class_name in _MAKE_MASKS and not sheet.is_chain
                is_late = is_late and any(x.use.piece.class_name != "InputLayer" for x in use.operands)
                for number, y in call.outputs.items():
                    value = PieceOutput(use, number, outputs[number].type, match.masks[number])
                    if y.dtype != value.type.dtype:
                        value = sheet.op("core.Cast", y, value, dtype=str(y.dtype))
                    sheet[y] = sheet.unmasked(value) if is_late else value
                stock.kept.add(site.path)
                return True
    return False


def _as_keras3_calls(class_name: str, given: Arguments, call: Call) -> Arguments | None:
    config = call.site.spec.config
    args, named = given[0], {key: value for key, value in given[1].items() if value is not None}
    named.pop("training", None)
    tensors = leaves(args, Tensor)
    if class_name in _ATTENDS:
        named = dict(zip(_ROLES, args, strict=False)) | named
        is_plain = len(args) <= len(_ROLES) and all(isinstance(x, Tensor | bool) for x in named.values())
        return ([named.pop("query"), named.pop("value")], named) if is_plain else None
    if not tensors or [*leaves(args, int), *leaves(args, float)]:
        return None
    if re.fullmatch(LOOPS, class_name):
        states = tensors[1:] or leaves(named.pop("initial_state", None), Tensor)
        if "StackedRNNCells" in repr(config.get("cell") or config.get("layer")) and (
            states or max(call.outputs)
        ):
            return None  # Keras 3 nests their states.
        named = {key: named[key] for key in named.keys() & {"mask"}}
        return tensors[:1], named | ({"initial_state": states} if states else {})
    if re.fullmatch(rf"{MERGES}|(Additive)?Attention|HashedCrossing", class_name):
        named |= {"use_causal_mask": True} if config.get("causal") else {}
        return ([tensors], named) if len(tensors) > 1 else None
    return (tensors, named) if len(tensors) == 1 and not class_name.endswith("Cell") else None


def _variants(sheet: Sheet, saved: Saved, call: Call) -> Iterator[Saved]:
    """The settings, and then with what their writer meant otherwise than it saved."""
    config, class_name = saved["config"], saved["class_name"]
    if LOOKS_UP.fullmatch(class_name):
        for variant in with_vocabulary(config, call, sheet.stock.values):
            if any(isinstance(token, str) and _RAW_BYTE.search(token) for token in variant["vocabulary"]):
                raise sheet.refusal("it has a token that is not UTF-8. --from-token-ids leaves text out")
            yield variant
        return
    if class_name == "EinsumDense" and "..." not in config["equation"]:
        # Keras wants every axis named, where a converter's sublayer names only the new ones.
        sizes, named = known_sizes(call.outputs[0].type)[1:], config["output_shape"]
        config = (
            config
            if isinstance(named, list) and len(named) == len(sizes)
            else config | {"output_shape": sizes}
        )
    if class_name == "LayerNormalization" and isinstance(config.get("axis"), list):  # Keras 3 sorts them.
        config = config | {"axis": sorted(config["axis"], key=lambda axis: axis % call.outputs[0].ndim)}
    yield config
    if class_name == "BatchNormalization":  # TensorFlow's fused kernel had a floor.
        yield config | {"epsilon": 1.001e-5}
    if "data_format" in config and "data_format" not in call.site.spec.config:
        yield config | {"data_format": "channels_first"}


def _with_masks(
    sheet: Sheet, class_name: str, arguments: Arguments, masks: Mapping[Tensor, Tensor]
) -> Iterator[Arguments]:
    """The ways to call it, the plainest first: with the masks that travel anyway, with none, with its own."""
    args, named = arguments[0], dict(arguments[1])
    inputs, given = leaves(args, Tensor), named.pop("mask", None)
    pairs = zip(inputs, given if isinstance(given, list | tuple) else [given], strict=False)
    masks = {**masks, **{x: mask for x, mask in pairs if isinstance(mask, Tensor)}}

    def travelling(x: Tensor) -> Argument:
        return Argument(x, held.masks if isinstance(held := sheet[x], PieceOutput) else ())

    carried: Arguments = replace_leaves((args, named), Tensor, travelling)
    bare: Arguments = replace_leaves((args, named), Tensor, Argument)
    mask = masks.get(inputs[0])
    must_be_named = class_name == "Softmax" or "initial_state" in named
    # A BatchNormalization reads it only in training, which no comparison sees.
    is_statistical = class_name == "BatchNormalization" and sheet.stock.writer.batch_statistics_read_mask
    if (
        mask is not None
        and (_TAKES_MASK.fullmatch(class_name) or (is_statistical and mask.ndim == inputs[0].ndim - 1))
        and (must_be_named or not is_everywhere(travelling(inputs[0]).masks, mask))
    ):
        yield carried[0], {**carried[1], "mask": Argument(mask)}
    # MultiHeadAttention would take the masks off its inputs, for their other readers too.
    if class_name not in _ATTENDS and carried != bare:
        yield carried
    yield bare
    if masks:
        yield replace_leaves(
            (args, named), Tensor, lambda x: Argument(x, everywhere(masks.get(x)), is_copy=True)
        )


def _piece(sheet: Sheet, call: Call, class_name: str, config: Saved, match: Match) -> Piece:
    config = {key: value for key, value in config.items() if key != "name"}
    unread = {place: _unread(sheet, match, place) for place, x in match.weights.items() if x is None}
    piece = Piece(
        call.site.spec.name, class_name, config, weights=unread, states=match.states, is_original=True
    )
    piece = sheet.stock.layer(
        call.site.path, piece, {place: x for place, x in match.weights.items() if x is not None}
    )
    if class_name == "SpectralNormalization" and "vars/1" not in piece.weights:  # It holds the kernel too.
        held = piece.weights
        piece.weights = {**held, "vars/0": held["layer/vars/0"], "vars/1": held["vars/0"]}
    if config.get("output_mode") == "tf_idf":
        add_idf_weights(piece, leaves(call.outputs[0].shape, int)[-1])
    return piece


def _use(sheet: Sheet, call: Call, piece: Piece, arguments: Arguments) -> PieceCall:
    @cache
    def value(x: Argument) -> PieceOutput:
        if not x.masks:
            return sheet.unmasked(x.tensor)
        return sheet.masked(x.tensor, leaves(x.masks, Tensor)[0]) if x.is_copy else sheet.symbolic(x.tensor)

    args, named = replace_leaves(arguments, Argument, value)
    return PieceCall(piece, args, named | sheet.stock.training_flag(call.site))


def _unread(sheet: Sheet, match: Match, place: str) -> NDArray:
    """A weight that inference does not read, such as the count behind a mean."""
    variable = match.variables[place]
    shape = tuple(leaves(variable.type.shape, int))
    stored = sheet.stock.values.get(variable.path)
    return stored if stored is not None and stored.shape == shape else np.zeros(shape, variable.type.dtype)
