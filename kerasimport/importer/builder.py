"""Walks a model's calls, runs each one's converter, and collects what went wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kerasimport.config.spec import LayerSpec, ModelSpec, Ref
from kerasimport.config.writer import Writer
from kerasimport.errors import BadFileError, KerasImportError, UnsupportedError
from kerasimport.formats.store import Holder, WeightStore
from kerasimport.importer.converter import AbandonedError, Converter
from kerasimport.importer.info import Problem
from kerasimport.importer.layer import Layer
from kerasimport.importer.policies import activation_name, is_inert, policy_name
from kerasimport.importer.registry import Registry
from kerasimport.importer.schedule import CallId, schedule
from kerasimport.ir import DType, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype, cast
from kerasimport.ir.graph import in_layer
from kerasimport.ir.network import unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.types import FLOAT32
from kerasimport.limits import Limits
from kerasimport.structures import leaves, replace_leaves

_SIXTEEN_BITS = ("float16", "bfloat16", "mixed_float16", "mixed_bfloat16")


class Builder:
    def __init__(
        self,
        writer: Writer,
        registry: Registry,
        store: WeightStore | None,
        defines: Mapping[str, Any],
        limits: Limits,
    ) -> None:
        self.writer, self.registry, self.store, self.defines, self.limits = (
            writer,
            registry,
            store,
            defines,
            limits,
        )
        self.batch_is_fixed = False
        self.masks: dict[Tensor, Tensor] = {}
        self.states: dict[str, Tensor] = {}
        self.new_states: dict[Tensor, Tensor] = {}
        self.problems: dict[str, Problem] = {}
        self.warnings: dict[str, list[str]] = defaultdict(list)  # The layers that each message is about.
        self.listed: set[Layer] = set()  # The layers that `model.layers` shows.
        self.calls: dict[Layer, list[tuple[list[Tensor], list[Tensor]]]] = defaultdict(list)
        self._twins: dict[Tensor, list[Tensor]] = {}  # Tensors that are one object in Keras.
        self._paths: set[str] = set()
        self._training = False
        self._depth = 0
        self._call_count = 0

    def add_layer(
        self, spec: LayerSpec, parent: Layer | None, attribute: str = "", listed: bool = True
    ) -> Layer:
        """Make the layer for `spec` and, if it is a model, the layers in it."""
        above = parent._holder if parent else None
        path = (
            "" if parent is None else self._claim(f"{parent.path}/{spec.name}" if parent.path else spec.name)
        )
        trainable = bool(spec.config.get("trainable", True))
        holder = Holder(spec.name, spec.class_name, path, above, attribute, trainable, spec.saved)
        if parent is None and spec.model:
            shapes = [inner.config["batch_input_shape"] for inner in spec.model.layers if inner.is_input]
            self.batch_is_fixed = any(shape and shape[0] for shape in shapes)
        layer = Layer(self, spec, holder, parent.dtype if parent else FLOAT32)
        if parent:
            parent._holder.children.append(holder)
            parent._parts[attribute or spec.name] = layer
            if listed and not spec.is_input:
                self.listed.add(layer)
        for inner in spec.model.layers if spec.model else ():
            self.add_layer(inner, layer)
        return layer

    def run_model(self, model: Layer, spec: ModelSpec, inputs: list[Tensor]) -> Any:
        """Convert every call in a model. After a failure, go on wherever the inputs are known."""
        refs = leaves(spec.inputs, Ref)
        if len(refs) != len(inputs):
            raise BadFileError(f"it takes {len(refs)} inputs, but is called with {len(inputs)}")
        results: dict[CallId, list[Tensor]] = {
            (r.layer, r.call): [x] for r, x in zip(refs, inputs, strict=True)
        }

        def resolve(ref: Ref) -> Tensor:
            if (ref.layer, ref.call) not in results:
                raise AbandonedError
            if not 0 <= ref.index < len(results[ref.layer, ref.call]):
                raise BadFileError(
                    f"The config refers to output {ref.index} of {ref.layer!r}, which has none."
                )
            return results[ref.layer, ref.call][ref.index]

        for (name, number), needed in schedule(spec):
            layer, known_problems = model._parts[name], len(self.problems)
            call = layer._spec.calls[number]
            try:
                args, kwargs = replace_leaves([call.args, call.kwargs], Ref, resolve)
                results[name, number] = leaves(self.call(layer, args, kwargs), Tensor)
            except AbandonedError:
                self.check_without_inputs(layer)
                layer._holder.converted = bool(self.calls.get(layer))
                # What only a loss or a metric needs never blocks a load.
                while not needed and len(self.problems) > known_problems:
                    self.problems.popitem()
        return replace_leaves(spec.outputs, Ref, resolve)

    def call(self, layer: Layer, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = leaves([args, kwargs], Tensor)
        with self._blaming(layer, inputs), in_layer(layer.path), self._entering(layer, kwargs):
            layer.dtype = self._compute_dtype(layer, inputs)
            layer.mask_is_explicit = bool(leaves(kwargs.get("mask"), Tensor))
            if args and not layer._spec.is_op and (masks := kwargs.pop("mask", None)) is not None:
                args[0] = self._with_masks(layer, args[0], masks)
            if layer._spec.model:
                y = self.run_model(layer, layer._spec.model, self._model_inputs(layer._spec.model, args))
                y = y[0] if isinstance(y, list) and len(y) == 1 else y
                outputs = replace_leaves(y, Tensor, lambda tensor: self._handed_on(layer, tensor))
            else:
                outputs = self._convert(layer, self.registry.for_layer(layer._spec, layer.path), args, kwargs)
        self.calls[layer].append((inputs, leaves(outputs, Tensor)))
        return outputs

    def check_without_inputs(self, layer: Layer) -> None:
        """Find what can be found wrong with a layer that cannot be called, so that one error lists it all."""
        if layer._spec.is_input or layer.path in self.problems:
            return
        with suppress(AbandonedError), self._blaming(layer, []):
            if not layer._spec.model:
                converter = self.registry.for_layer(layer._spec, layer.path)
                if converter.check:
                    converter.check(layer)
            for key, saved in layer._spec.config.items():
                if key in ("activation", "recurrent_activation") and (name := activation_name(saved)):
                    self.registry.for_activation(name)
                elif key in ("layer", "cell") and isinstance(saved, dict) and not layer._parts:
                    layer.sublayer(key, saved)
        for part in layer._parts.values():
            self.check_without_inputs(part)

    def activate(self, layer: Layer, saved: Any, x: Tensor) -> Tensor:
        name = activation_name(saved)
        if name is not None:
            y: Tensor = self.registry.for_activation(name)(layer, x)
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

    def _convert(self, layer: Layer, converter: Converter, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if converter.check:
            converter.check(layer)
        others = [x for x in leaves([args, kwargs], Tensor) if x.dtype.kind == "f" and x.dtype != layer.dtype]
        if converter.autocast and others and self.writer.casts_inputs:
            casts = {x: layer.masked(cast(x, layer.dtype), self.masks.get(x)) for x in others}
            args, kwargs = replace_leaves([args, kwargs], Tensor, lambda x: casts.get(x, x))
        mask = next((self.masks[x] for x in leaves(args[:1], Tensor) if x in self.masks), None)
        layer._mask_read = False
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
        name = policy_name(layer._spec.config.get("dtype")) or ""
        name = name.rpartition("_from_")[2]
        if name in _SIXTEEN_BITS:
            self.warn(layer, "Keras computed in 16 bits; this runs in float32, so results agree only loosely")
            return FLOAT32
        if name in ("float32", "float64"):
            return as_dtype(name)
        return next((x.dtype for x in inputs if x.dtype.kind == "f"), layer.dtype)

    def _with_masks(self, layer: Layer, argument: Any, masks: Any) -> Any:
        """A call's first argument, with the masks that the call names in place of its own."""
        if isinstance(argument, Tensor):
            mask = masks[0] if isinstance(masks, list | tuple) and masks else masks
            return layer.masked(argument, mask) if isinstance(mask, Tensor) else argument
        if isinstance(argument, dict):
            return {key: self._with_masks(layer, x, masks.get(key)) for key, x in argument.items()}
        each = [*(masks if isinstance(masks, list | tuple) else [masks]), *[None] * len(argument)]
        return [self._with_masks(layer, x, mask) for x, mask in zip(argument, each, strict=False)]

    def _model_inputs(self, spec: ModelSpec, args: list[Any]) -> list[Tensor]:
        """A nested model's arguments in the order of its inputs, which a dict may give by name."""
        names = [ref.layer for ref in leaves(spec.inputs, Ref)]
        if (
            args
            and isinstance(args[0], dict)
            and not isinstance(spec.inputs, dict)
            and set(names) <= set(args[0])
        ):
            return [args[0][name] for name in names]
        return leaves(args, Tensor)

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
        except AbandonedError:
            raise
        except Exception as error:
            reason = error if isinstance(error, KerasImportError) else _unexpected(error)
            stored = tuple((tensor.name, tensor.shape) for tensor in layer.stored)
            problem = Problem(layer.path, layer.class_name, reason, tuple(x.type for x in inputs), stored)
            self.problems.setdefault(layer.path, problem)
            raise AbandonedError from error


def _unexpected(error: Exception) -> KerasImportError:
    reason = BadFileError(f"its converter cannot use these settings ({type(error).__name__}: {error})")
    reason.__cause__ = error
    return reason
