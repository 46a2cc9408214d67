"""Converts one call of one layer: its dtype, its masks and its arguments, around its converter."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Protocol

import numpy as np

from kerasimport import ops
from kerasimport.binding.scope import Scope
from kerasimport.binding.store import WeightStore
from kerasimport.dialects import Context
from kerasimport.errors import UnsupportedError
from kerasimport.importer.activations import activation_of
from kerasimport.importer.arguments import check_arguments, fitted, model_inputs, named_masks
from kerasimport.importer.code import Code, SavedCode
from kerasimport.importer.converter import Converter
from kerasimport.importer.diagnostics import Diagnostics
from kerasimport.importer.layer import Layer
from kerasimport.importer.masks import Masks
from kerasimport.importer.part import Part
from kerasimport.importer.policies import is_inert, possible_policies
from kerasimport.importer.resolvers import BUILT_IN, Resolvers
from kerasimport.importer.scopes import Scopes
from kerasimport.importer.signature import has_fixed_batch
from kerasimport.importer.sites import Sites
from kerasimport.importer.variables import Variables
from kerasimport.importer.walk import Walk
from kerasimport.ir import DType, Tensor
from kerasimport.ir.arithmetic import as_dtype, cast
from kerasimport.ir.nodes import in_layer
from kerasimport.ir.types import FLOAT32
from kerasimport.limits import Limits
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import GraphSpec, LayerSpec, ModelSpec, Ref
from kerasimport.support.structures import leaves, replace_leaves

_SIXTEEN_BITS = ("float16", "bfloat16", "mixed_float16", "mixed_bfloat16")


class Tracing(Protocol):
    """The layers of one lowering that are read from a SavedModel's traces."""

    def converter(self, scope: Scope) -> Converter | None: ...

    def with_mask(self, layer: Layer, scope: Scope, args: list[object], inputs: list[Tensor]) -> list[object]:
        """The arguments of another layer, with the mask that a traced one has made or passed on."""

    def note(self, scope: Scope, inputs: list[Tensor], outputs: list[Tensor]) -> None: ...


class Calls:
    """The `Importer` that layers call back into."""

    def __init__(
        self,
        spec: ModelSpec,
        store: WeightStore | None,
        resolvers: Resolvers,
        defines: Mapping[str, object],
        limits: Limits,
        part: Part,
    ) -> None:
        self.scopes, self.masks, self.sites = Scopes(), Masks(), Sites(self.is_built_in)
        self.variables = Variables(self.scopes, store)
        self.diagnostics = Diagnostics(self.variables)
        self.writer, self.defines = spec.writer.telling(self.diagnostics.doubts.setdefault), defines
        self.batch_is_fixed = has_fixed_batch(spec)
        self.results: dict[Scope, list[list[Tensor]]] = defaultdict(list)
        self.structures: dict[Scope, object] = {}  # What each layer gave last.
        self.is_recording = True  # False where outputs are no activations of the model, as inside a loop.
        self.tracing: Tracing | None = None
        self.walk = Walk(self, resolvers, part)
        self._resolvers, self._limits = resolvers, limits
        self._call_numbers, self._size_numbers = count(1), count(1)
        self._training, self._depth = False, 0

    def call(
        self,
        scope: Scope,
        dtype: DType,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        training: object = None,
    ) -> object:
        inputs = leaves([args, kwargs], Tensor)
        masks = [self.masks.of(x) for x in inputs]
        with (
            self.diagnostics.blaming(scope, inputs),
            self.sites.entering(scope, self._compute_dtype(scope, inputs, dtype), args, kwargs) as site,
            in_layer(scope.path),
            self._entering(scope, kwargs.get("training", training)),
        ):
            converter = self.tracing.converter(scope) if self.tracing else None
            converter = converter or (None if scope.spec.graph else self._resolvers.for_layer(scope))
            self.diagnostics.meanings[scope] = converter.meaning if converter else BUILT_IN
            if converter and converter.as_is:
                layer = Layer(self, scope, self._compute_dtype(scope, inputs, dtype), self._training)
                outputs = converter(layer, *args, **kwargs)
            else:
                outputs = self.call_with(converter, scope, dtype, args, kwargs)
        self.structures[scope] = outputs
        if self.tracing:
            self.tracing.note(scope, inputs, leaves(outputs, Tensor))
        if self.is_recording:
            self.results[scope].append(leaves(outputs, Tensor))
            self.sites.mark(site, inputs, masks, self.results[scope][-1])
        return outputs

    def call_with(
        self,
        converter: Converter | None,
        scope: Scope,
        dtype: DType,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        kind: Callable[..., Layer] = Layer,
    ) -> object:
        """`kind` makes what the converter sees of the layer. A model has no converter."""
        spec, inputs = scope.spec, leaves([args, kwargs], Tensor)
        args, kwargs = list(args), {name: value for name, value in kwargs.items() if name != "training"}
        own = next(map(self.masks.of, leaves(args[:1], Tensor)), None)
        given = flags = None
        if not spec.applies_function:
            args, kwargs = replace_leaves([args, kwargs], np.ndarray, ops.constant)  # As in Keras.
            if args:
                args[0], given, flags = self._with_masks(args[0], kwargs.pop("mask", None))
        if converter is None:
            assert spec.graph
            return self._call_model(scope, spec.graph, dtype, args, kwargs)
        layer = kind(self, scope, self._compute_dtype(scope, inputs, dtype), self._training, given)
        args = self.tracing.with_mask(layer, scope, args, inputs) if self.tracing else args
        outputs = self._convert(layer, scope, converter, args, kwargs)
        if flags is not None and not scope.attribute:
            self._withhold_mask(leaves(outputs, Tensor), flags, own)
        return outputs

    def first_states(self, layer: Layer, scope: Scope, x: Tensor) -> list[Tensor] | None:
        if not (self._resolvers.source and self._resolvers.source.defines_class(scope.spec)):
            return None
        with self.diagnostics.blaming(scope, [x]), in_layer(scope.path):
            find = self._resolvers.for_layer(scope).first_states
            return find(layer, x) if find else None

    def code(self, layer: Layer, key: str) -> Code:
        source = self._resolvers.source
        return (source and source.code(layer, key)) or SavedCode.read(layer, key, layer.backend, self.defines)

    def activate(self, layer: Layer, scope: Scope, saved: object, x: Tensor) -> Tensor:
        if function := activation_of(saved):
            y: Tensor = self._resolvers.for_activation(function)(layer, x)
            return y
        assert isinstance(saved, dict)
        is_gate = saved is scope.spec.config.get("recurrent_activation")
        attribute = "recurrent_activation" if is_gate else "activation"
        inner = layer.sublayer(attribute, saved)
        self.scopes.listed.discard(self.scopes.parts[scope][attribute])
        return leaves(inner(x), Tensor)[0]

    def context(self, layer: Layer, scope: Scope) -> Context:
        call_layer = partial(self._call_unsaved, layer, scope)
        return Context(
            self.writer, layer.dtype, layer.training, layer.warn, self._limits, call_layer, self._size_numbers
        )

    def is_built_in(self, spec: LayerSpec) -> bool:
        return self._resolvers.is_keras_class(spec)

    def names_keras_class(self, spec: LayerSpec) -> bool:
        """As far as the file alone tells."""
        return self._resolvers.built_in.is_keras_class(spec)

    def _call_unsaved(
        self, parent: Layer, scope: Scope, saved: Saved, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Call a layer that a function makes."""
        layer = parent.sublayer(saved["class_name"].lower(), saved)
        self.scopes.detach(self.scopes.parts[scope][layer.attribute])
        is_masked = any(self.masks.of(x) is not None for x in leaves(args, Tensor))
        if is_masked and self.writer.compiling_loses_inner_masks:
            args = replace_leaves(args, Tensor, lambda x: layer.masked(x, None))
        outputs = layer(*args, **kwargs)
        if layer.declared:
            raise UnsupportedError(f"its function makes a {layer.class_name} with weights that are not saved")
        return outputs

    def _call_model(
        self, scope: Scope, graph: GraphSpec, dtype: DType, args: list[object], kwargs: dict[str, object]
    ) -> object:
        inputs = model_inputs(graph, self.writer, args, kwargs)
        if scope.class_name != "Sequential":  # Whose InputLayer may be one that we made up.
            for number, ref in enumerate(leaves(graph.inputs, Ref)):
                x, source = inputs[number], self.scopes.parts[scope][ref.layer].spec
                if source.is_input and (y := fitted(x, source, self.writer)) != x:
                    inputs[number] = self.masks.carrier(y, self.masks.of(x) if y.ndim == x.ndim else None)
        outputs = self.walk.through(scope, graph, inputs, dtype)
        outputs = outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs
        return replace_leaves(outputs, Tensor, self.masks.twin)

    def _convert(
        self, layer: Layer, scope: Scope, converter: Converter, args: list[object], kwargs: dict[str, object]
    ) -> object:
        masks = self.masks
        if converter.check:
            converter.check(layer)
        others = [x for x in leaves([args, kwargs], Tensor) if x.dtype.kind == "f" and x.dtype != layer.dtype]
        if converter.autocast and others and self.writer.casts_inputs:
            casts = {x: masks.carrier(cast(x, layer.dtype), masks.of(x)) for x in others}
            args, kwargs = replace_leaves([args, kwargs], Tensor, lambda x: casts.get(x, x))
        mask = next(iter(leaves(list(map(masks.of, leaves(args[:1], Tensor))), Tensor)), None)
        masks.readers.discard(scope)
        if not scope.spec.applies_function and converter.takes_mask:
            own = replace_leaves(args[:1], Tensor, layer.mask_of)
            kwargs = ({"mask": own[0]} if leaves(own, Tensor) else {}) | kwargs
        check_arguments(converter, args, kwargs)
        result = converter(layer, *args, **kwargs)
        if not leaves(result, Tensor):
            raise UnsupportedError(f"it gives {result!r:.60} rather than a tensor")
        if converter.mask is None and mask is not None and scope not in masks.readers:
            raise UnsupportedError(
                'a mask reaches it. Give its converter mask="keep" if the Keras layer passes masks on, or '
                'mask="drop" if not; or read the mask with layer.mask_of(x)'
            )
        known = self.diagnostics.keys_read[scope] | converter.inert
        for key in layer:
            if key not in known and not is_inert(key):
                layer.warn(f"the setting {key!r} is unknown, and was ignored")

        def with_mask(y: Tensor) -> Tensor:
            kept = {"keep": mask, "drop": None}.get(converter.mask or "", masks.of(y))
            # With training=True, what is an identity here makes a new tensor in Keras.
            is_same = kept is not None and kept is masks.of(y) and not layer.training
            return masks.twin(y) if is_same else masks.carrier(y, kept)

        return replace_leaves(result, Tensor, with_mask)

    def _compute_dtype(self, scope: Scope, inputs: list[Tensor], inherited: DType) -> DType:
        name = possible_policies(scope)[0].rpartition("_from_")[2]
        if name in _SIXTEEN_BITS:
            message = "Keras computed in 16 bits; this runs in float32, so results agree only loosely"
            self.diagnostics.warn(scope, message)
            return FLOAT32
        if name in ("float32", "float64"):
            return as_dtype(name)
        return next((x.dtype for x in inputs if x.dtype.kind == "f"), inherited)

    def _with_masks(self, argument: object, masks: object) -> tuple[object, Tensor | None, Tensor | None]:
        """A call's first argument with the masks that the call names, and the first of those: as it is
        given, and as it travels.
        """
        named = named_masks(argument, masks)
        flags = [mask if mask is None else cast(mask, bool) for mask in named]
        each = iter(flags)
        masked = replace_leaves(
            argument, Tensor, lambda x: x if (mask := next(each)) is None else self.masks.carrier(x, mask)
        )
        return masked, next(iter(leaves(named, Tensor)), None), next(iter(leaves(flags, Tensor)), None)

    def _withhold_mask(self, outputs: list[Tensor], given: Tensor, own: Tensor | None) -> None:
        """Early Keras 3 uses a call's `mask` within the layer only, and hands on the input's `own`."""
        # Keras also saves the input's own mask as an argument, and then it makes no difference.
        writer = self.writer if own is None else self.writer.undoubted
        for y in outputs:
            if self.masks.of(y) is given and not writer.hands_given_mask_on:
                self.masks.set(y, own)

    @contextmanager
    def _entering(self, scope: Scope, training: object) -> Iterator[None]:
        """Hand `training` down to inner layers, and bound the work that nesting can multiply."""
        self._limits.check("layers", next(self._call_numbers), "The number of layer calls")
        self._limits.check("nesting", self._depth, "The nesting of layers")
        outer = self._training
        if not isinstance(training, bool | int | None):
            raise UnsupportedError(f"it is called with training={training!r:.60}")
        is_saved = not scope.attribute  # Only what a config holds can be overridden.
        if training is not None and not (training and is_saved and self.writer.predict_overrides_training):
            self._training = bool(training)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._training != outer and not self.writer.training_leaks_to_later_layers:
                self._training = outer
