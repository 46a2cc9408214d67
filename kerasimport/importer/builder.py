"""Walks a model's calls, runs each one's converter, and collects what went wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from kerasimport.binding.scope import Scope
from kerasimport.binding.store import WeightStore
from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.importer.activations import activation_of
from kerasimport.importer.arguments import (
    fitted,
    model_inputs,
    named_masks,
    refuse_unread,
    signature_of,
    with_tensors,
)
from kerasimport.importer.converter import AbandonedError, Converter
from kerasimport.importer.info import Problem
from kerasimport.importer.javascript import JavaScriptMasks
from kerasimport.importer.layer import Layer
from kerasimport.importer.loops import LOOP_DOUBT, lambdas_from_loops
from kerasimport.importer.part import Part, UnknownShapeError
from kerasimport.importer.policies import is_inert, possible_policies
from kerasimport.importer.registry import Registry
from kerasimport.importer.schedule import CallId, schedule
from kerasimport.ir import DType, Tensor, TensorType, in_layer
from kerasimport.ir.arithmetic import as_dtype, cast
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.types import BOOL, FLOAT32
from kerasimport.limits import Limits
from kerasimport.spec.calls import with_named_arguments
from kerasimport.spec.layers import LayerSpec, ModelSpec, Ref
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves, replace_leaves

_SIXTEEN_BITS = ("float16", "bfloat16", "mixed_float16", "mixed_bfloat16")


class Builder:
    def __init__(
        self,
        writer: Writer,
        registry: Registry,
        store: WeightStore | None,
        defines: Mapping[str, Any],
        limits: Limits,
        part: Part,
    ) -> None:
        self.part = part
        self.writer, self.registry, self.store, self.defines, self.limits = (
            writer,
            registry,
            store,
            defines,
            limits,
        )
        self.batch_is_fixed = False
        self.size_numbers = count(1)
        self.masks: dict[Tensor, Tensor] = {}
        self._javascript = JavaScriptMasks(self.masks) if writer.keeps_masks_in_force else None
        self.states: dict[str, Tensor] = {}
        self.new_states: dict[Tensor, Tensor] = {}
        self.problems: dict[str, Problem] = {}
        self.warnings: dict[str, list[str]] = defaultdict(list)  # The layers that each message is about.
        self.listed: set[Layer] = set()  # The layers that `model.layers` shows.
        self.calls: dict[Layer, list[tuple[list[Tensor], list[Tensor]]]] = defaultdict(list)
        # How many calls of a layer came before one that was abandoned. Later ones would get its number.
        self.sound_calls: dict[Layer, int] = {}
        self.stand_ins: dict[str, Tensor] = {}  # For the starts of the part that cannot be computed.
        self._twins: dict[Tensor, list[Tensor]] = {}  # Tensors that are one object in Keras.
        self._entered: set[Layer] = set()  # The models whose calls have been gone through.
        self._paths: set[str] = set()
        self._training = False
        self._depth = 0
        self._call_count = 0

    def add_layer(
        self, spec: LayerSpec, parent: Layer | None, attribute: str = "", listed: bool = True
    ) -> Layer:
        """Make the layer for `spec` and, if it is a model, the layers in it."""
        above = parent._scope if parent else None
        path = (
            "" if parent is None else self._claim(f"{parent.path}/{spec.name}" if parent.path else spec.name)
        )
        scope = Scope(spec, path, above, attribute)
        if parent is None and spec.model:
            shapes = [inner.config["batch_input_shape"] for inner in spec.model.layers if inner.is_input]
            self.batch_is_fixed = any(shape and shape[0] for shape in shapes)
        layer = Layer(self, spec, scope, parent.dtype if parent else FLOAT32)
        if parent:
            parent._scope.children.append(scope)
            parent._parts[attribute or spec.name] = layer
            if listed and not spec.is_input:
                self.listed.add(layer)
        for inner in spec.model.layers if spec.model else ():
            self.add_layer(inner, layer)
        return layer

    def run_model(self, model: Layer, spec: ModelSpec, inputs: list[Tensor]) -> Any:
        """Convert every call in a model. After a failure, go on wherever the inputs are known."""
        results = dict(zip(map(_key, leaves(spec.inputs, Ref)), inputs, strict=False))
        converted: set[CallId] = set()
        self._entered.add(model)

        def resolve(ref: Ref) -> Tensor:
            if _key(ref) in results:
                return results[_key(ref)]
            if (ref.layer, ref.call) in converted:
                raise BadFileError(
                    f"The config refers to output {ref.index} of {ref.layer!r}, which has none."
                )
            return self._stand_in(model._parts[ref.layer], ref)

        for (name, number), needed in (self._javascript.schedule if self._javascript else schedule)(spec):
            layer, known_problems = model._parts[name], len(self.problems)
            call = layer._spec.calls[number]
            if not layer._spec.applies_function and self.registry.takes_as_built_in(layer._spec, layer.path):
                call = with_named_arguments(call, layer.class_name)
            try:
                args, kwargs = replace_leaves([call.args, call.kwargs], Ref, resolve)
                outputs = leaves(self._call_in(model, layer, args, kwargs), Tensor)
            except AbandonedError:
                outputs = self._abandon(layer)
                # What only a loss or a metric needs never blocks a load.
                while not needed and len(self.problems) > known_problems:
                    self.problems.popitem()
            results |= {(name, number, index): y for index, y in enumerate(outputs)}
            converted.update([(name, number)] if outputs else [])
        self._review(model, spec)
        return replace_leaves(spec.outputs, Ref, resolve)

    def _call_in(self, model: Layer, layer: Layer, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self._javascript is None:
            own = next((self.masks.get(x) for x in leaves(args[:1], Tensor)), None)
            return self._without_given_mask(layer, self.call(layer, args, kwargs), own)
        opens = model.class_name == "Sequential" and layer is [*model._parts.values()][1]
        with self._blaming(layer, leaves(args, Tensor)):
            return self._javascript.call(
                layer._spec, args, lambda mask: self.call(layer, args, kwargs | mask), opens
            )

    def _without_given_mask(self, layer: Layer, outputs: Any, own: Tensor | None) -> Any:
        """Early Keras 3 uses a call's `mask` within the layer only, and hands on the input's `own`."""
        if layer._given_flags is None or layer._spec.model:
            return outputs
        # Keras also saves the input's own mask as an argument, and then it makes no difference.
        writer = self.writer if own is None else self.writer.undoubted
        for y in leaves(outputs, Tensor):
            if self.masks.get(y) is layer._given_flags and not writer.hands_given_mask_on:
                if own is None:
                    del self.masks[y]
                else:
                    self.masks[y] = own
        return outputs

    def _abandon(self, layer: Layer) -> list[Tensor]:
        """Give up one call. A model in which the part starts goes on from there, and may have outputs."""
        if layer._spec.model and self.part.starts_within(layer.path) and layer not in self._entered:
            with suppress(AbandonedError):
                outputs = leaves(self.run_model(layer, layer._spec.model, []), Tensor)
                self.calls[layer].append(([], outputs))
                return outputs
        self.check_without_inputs(layer)
        for each in [layer, *descendants(layer)]:
            self.sound_calls.setdefault(each, len(self.calls.get(each, ())))
        layer._scope.converted = bool(self.calls.get(layer)) or (
            bool(layer._spec.model) and any(self.calls.get(each) for each in descendants(layer))
        )
        return []

    def _stand_in(self, layer: Layer, ref: Ref) -> Tensor:
        """An input for the output of an abandoned call, if the part starts there."""
        name = f"{layer.path}:{ref.index}" if ref.index else layer.path
        if name not in self.part.starts or len(layer._spec.calls) != 1:
            raise AbandonedError
        if name not in self.stand_ins:
            x = self.stand_ins[name] = self.part.stand_in(name, ref.shape, ref.dtype)
            if self.masks or any(map(_makes_mask, self.listed)):
                # Whoever reads it depends on more than the part's inputs, and so is refused.
                self.masks[x] = Input(f"the mask of {name}", TensorType(BOOL, x.shape[:-1]))()
        return self.stand_ins[name]

    def _review(self, model: Layer, spec: ModelSpec) -> None:
        """What only the model as a whole shows."""
        for name, doubt in spec.doubts.items():
            self.warn(model._parts[name], doubt)
        sources = {}
        for name, layer in model._parts.items():
            if not (layer._spec.calls or layer._spec.is_input):
                layer._scope.converted = False
            if layer.class_name == "Lambda" and "source" in layer._settings:
                sources[name] = layer._settings["source"]
        if len(sources) > 1 and self.writer.undoubted.keeps_values_of_loops:
            for name in lambdas_from_loops(spec, sources, self.defines):
                self.warn(model._parts[name], LOOP_DOUBT)

    def call_unsaved(
        self, parent: Layer, saved: dict[str, Any], args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Call a layer that a function makes. The file knows nothing of it."""
        layer = parent.sublayer(saved["class_name"].lower(), saved)
        del parent._parts[layer._scope.attribute], parent._scope.children[-1]
        if any(x in self.masks for x in leaves(args, Tensor)) and self.writer.compiling_loses_inner_masks:
            args = replace_leaves(args, Tensor, lambda x: layer.masked(x, None))
        outputs = self.call(layer, args, kwargs)
        if layer._scope.declared():
            raise UnsupportedError(f"its function makes a {layer.class_name} with weights that are not saved")
        return outputs

    def call(self, layer: Layer, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = leaves([args, kwargs], Tensor)
        with self._blaming(layer, inputs), in_layer(layer.path), self._entering(layer, kwargs):
            if not layer._spec.applies_function:
                args, kwargs = with_tensors([args, kwargs])
            layer.dtype = self._compute_dtype(layer, inputs)
            if args and not layer._spec.applies_function:
                args[0] = self._with_masks(layer, args[0], kwargs.pop("mask", None))
            if layer._spec.model:
                outputs = self._call_model(layer, layer._spec.model, args, kwargs)
            else:
                converter = self.registry.for_layer(layer._spec, layer.path)
                outputs = self._convert(layer, converter, args, kwargs)
        self.calls[layer].append((inputs, leaves(outputs, Tensor)))
        return outputs

    def check_without_inputs(self, layer: Layer) -> None:
        """Find what can be found wrong with a layer that cannot be called, so that one error lists it all."""
        if layer._spec.is_input or layer.path in self.problems:
            return
        with suppress(AbandonedError), self._blaming(layer, []):
            if not layer._spec.model and not (layer.class_name == "StackedRNNCells" and layer.is_built_in):
                converter = self.registry.for_layer(layer._spec, layer.path)
                if converter.check:
                    converter.check(layer)
            for key, saved in layer._spec.config.items():
                if key in ("activation", "recurrent_activation") and (function := activation_of(saved)):
                    self.registry.for_activation(function, self.writer, self.defines)
                elif key in ("layer", "cell") and isinstance(saved, dict) and not layer._parts:
                    layer.sublayer(key, saved)
        for part in layer._parts.values():
            self.check_without_inputs(part)

    def activate(self, layer: Layer, saved: Any, x: Tensor) -> Tensor:
        if function := activation_of(saved):
            y: Tensor = self.registry.for_activation(function, self.writer, self.defines)(layer, x)
            return y
        attribute = (
            "recurrent_activation"
            if saved is layer._spec.config.get("recurrent_activation")
            else "activation"
        )
        inner = layer.sublayer(attribute, saved)
        self.listed.discard(inner)
        return leaves(inner(x), Tensor)[0]

    def strip_mask(self, x: Tensor) -> None:
        for twin in self._twins.get(x, [x]):
            self.masks.pop(twin, None)

    def warn(self, layer: Layer, message: str) -> None:
        self.warnings[message].append(layer.path)

    def weight_path(self, layer: Layer, name: str) -> str:
        return self._claim(f"{layer.path}/{name}")

    def state(self, layer: Layer, name: str, type: TensorType) -> Tensor:
        path = unique_name(f"{layer.path}/{name}", self.states)
        return self.states.setdefault(path, Input(path, type)())

    def update_state(self, state: Tensor, value: Tensor) -> None:
        self.new_states[state] = value

    def _call_model(self, layer: Layer, model: ModelSpec, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = model_inputs(model, self.writer, args, kwargs)
        if layer.class_name != "Sequential":  # Whose InputLayer may be one that we made up.
            for number, ref in enumerate(leaves(model.inputs, Ref)):
                x, source = inputs[number], layer._parts[ref.layer]._spec
                if source.is_input and (y := fitted(x, source.config, self.writer)) != x:
                    inputs[number] = layer.masked(y, self.masks.get(x) if y.ndim == x.ndim else None)
        y = self.run_model(layer, model, inputs)
        y = y[0] if isinstance(y, list) and len(y) == 1 else y
        return replace_leaves(y, Tensor, lambda tensor: self._handed_on(layer, tensor))

    def _convert(self, layer: Layer, converter: Converter, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if converter.check:
            converter.check(layer)
        others = [x for x in leaves([args, kwargs], Tensor) if x.dtype.kind == "f" and x.dtype != layer.dtype]
        if converter.autocast and others and self.writer.casts_inputs:
            casts = {x: layer.masked(cast(x, layer.dtype), self.masks.get(x)) for x in others}
            args, kwargs = replace_leaves([args, kwargs], Tensor, lambda x: casts.get(x, x))
        mask = next((self.masks[x] for x in leaves(args[:1], Tensor) if x in self.masks), None)
        layer._mask_read = False
        if not layer._spec.applies_function and "mask" in signature_of(converter.function).parameters:
            masks = replace_leaves(args[:1], Tensor, layer.mask_of)
            kwargs = ({"mask": masks[0]} if leaves(masks, Tensor) else {}) | kwargs
        refuse_unread(converter.function, args, kwargs)
        result = converter(layer, *args, **kwargs)
        if not leaves(result, Tensor):
            raise UnsupportedError(f"it gives {result!r:.60} rather than a tensor")
        if converter.mask is None and mask is not None and not layer._mask_read:
            raise UnsupportedError(
                'a mask reaches it. Give its converter mask="keep" if the Keras layer passes masks on, or '
                'mask="drop" if not; or read the mask with layer.mask_of(x)'
            )
        for key in layer._spec.config:
            if key not in layer._keys_read and key not in converter.inert and not is_inert(key):
                self.warn(layer, f"the setting {key!r} is unknown, and was ignored")

        def with_mask(y: Tensor) -> Tensor:
            kept = {"keep": mask, "drop": None}.get(converter.mask or "", self.masks.get(y))
            # With training=True, what is an identity here makes a new tensor in Keras.
            if kept is not None and kept is self.masks.get(y) and not layer.training:
                return self._handed_on(layer, y)
            return layer.masked(y, kept)

        return replace_leaves(result, Tensor, with_mask)

    def _handed_on(self, layer: Layer, y: Tensor) -> Tensor:
        """A layer's output that is, in Keras, the very object `y`."""
        twin = layer.masked(y, self.masks.get(y))
        self._twins[twin] = self._twins.setdefault(y, [y])
        self._twins[twin].append(twin)
        return twin

    def _compute_dtype(self, layer: Layer, inputs: list[Tensor]) -> DType:
        name = possible_policies(layer)[0].rpartition("_from_")[2]
        if name in _SIXTEEN_BITS:
            self.warn(layer, "Keras computed in 16 bits; this runs in float32, so results agree only loosely")
            return FLOAT32
        if name in ("float32", "float64"):
            return as_dtype(name)
        return next((x.dtype for x in inputs if x.dtype.kind == "f"), layer.dtype)

    def _with_masks(self, layer: Layer, argument: Any, masks: Any) -> Any:
        """A call's first argument, with the masks that the call names in place of its own."""
        named = named_masks(argument, masks)
        layer.given_mask = next((mask for mask in named if mask is not None), None)
        flags = [mask if mask is None else cast(mask, bool) for mask in named]
        layer._given_flags = next((mask for mask in flags if mask is not None), None)
        each = iter(flags)
        return replace_leaves(
            argument, Tensor, lambda x: x if (mask := next(each)) is None else layer.masked(x, mask)
        )

    def _claim(self, path: str) -> str:
        path = unique_name(path, self._paths)
        self._paths.add(path)
        return path

    @contextmanager
    def _entering(self, layer: Layer, kwargs: dict[str, Any]) -> Iterator[None]:
        """Hand `training` down to inner layers, and bound the work that nesting can multiply."""
        outer, given = self._training, kwargs.pop("training", None)
        self._call_count += 1
        self.limits.check("layers", self._call_count, "The number of layer calls")
        self.limits.check("nesting", self._depth, "The nesting of layers")
        if given and self.writer.predict_overrides_training:
            given = None
        layer.training = self._training = outer if given is None else bool(given)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._training != outer and not self.writer.training_leaks_to_later_layers:
                self._training = outer

    @contextmanager
    def _blaming(self, layer: Layer, inputs: list[Tensor]) -> Iterator[None]:
        """Turn any failure into a problem of `layer`. A config may hold anything, so any error can come."""
        try:
            yield
        except (AbandonedError, UnknownShapeError, MemoryError):
            raise
        except Exception as error:
            reason = error if isinstance(error, KerasImportError) else _unexpected(error)
            stored = tuple((tensor.name, tensor.shape) for tensor in layer.stored)
            problem = Problem(layer.path, layer.class_name, reason, tuple(x.type for x in inputs), stored)
            self.problems.setdefault(layer.path, problem)
            raise AbandonedError from error


def descendants(layer: Layer) -> Iterator[Layer]:
    for part in layer._parts.values():
        yield part
        yield from descendants(part)


def _key(ref: Ref) -> tuple[str, int, int]:
    return ref.layer, ref.call, ref.index


def _makes_mask(layer: Layer) -> bool:
    return layer.class_name == "Masking" or bool(layer._spec.config.get("mask_zero"))


def _unexpected(error: Exception) -> KerasImportError:
    reason = BadFileError(f"its converter cannot use these settings ({type(error).__name__}: {error})")
    reason.__cause__ = error
    return reason
