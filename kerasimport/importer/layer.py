"""What a converter sees of the layer that it converts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import DTypeLike

from kerasimport.binding.scope import Scope, Variable
from kerasimport.dialects import Context
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.backend import Backend
from kerasimport.importer.code import Code
from kerasimport.importer.defaults import declared_layer
from kerasimport.importer.diagnostics import Diagnostics
from kerasimport.importer.masks import Masks
from kerasimport.importer.policies import possible_policies
from kerasimport.importer.scopes import Scopes
from kerasimport.importer.settings import REQUIRED, Settings
from kerasimport.importer.variables import Variables
from kerasimport.ir import Dim, DType, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.writer import Writer


class Importer(Protocol):
    """What the layers of one lowering share."""

    writer: Writer
    defines: Mapping[str, object]
    batch_is_fixed: bool
    scopes: Scopes
    variables: Variables
    masks: Masks
    diagnostics: Diagnostics
    results: dict[Scope, list[list[Tensor]]]  # The outputs of each call so far.

    def call(
        self, scope: Scope, dtype: DType, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Convert one call. `dtype` is what the layer computes in if nothing else tells."""

    def activate(self, layer: Layer, scope: Scope, saved: object, x: Tensor) -> Tensor: ...

    def context(self, layer: Layer, scope: Scope) -> Context: ...

    def is_built_in(self, spec: LayerSpec) -> bool: ...

    def code(self, layer: Layer, key: str) -> Code: ...

    def first_states(self, layer: Layer, scope: Scope, x: Tensor) -> list[Tensor] | None: ...


class Layer(Settings):
    """One Keras layer in one call: its settings, its weights and its parts. Calling it converts a call.

    Attributes:
        name, class_name: As saved.
        path: The name, behind those of the models and wrappers around it.
        attribute: Where its parent keeps it. Empty for a layer of a model.
        writer: The facts about the Keras that wrote the file.
        defines: The values that the user supplied for names that the file does not hold.
        dtype: The float type that the layer computes in.
        training: Whether the call was made with `training=True`.
        given_mask: What the call names as its `mask` argument, in the dtype that it has there.
        batch_is_fixed: Whether the file gives the model a batch size, which some old layers heed.
    """

    def __init__(
        self,
        importer: Importer,
        scope: Scope,
        dtype: DType,
        training: bool = False,
        given_mask: Tensor | None = None,
    ) -> None:
        notes = importer.diagnostics
        super().__init__(scope.spec.config, notes.keys_read[scope], notes.shown[scope])
        self.name, self.class_name, self.path = scope.name, scope.class_name, scope.path
        self.attribute, self.batch_is_fixed = scope.attribute, importer.batch_is_fixed
        self.writer, self.defines = importer.writer, importer.defines
        self.dtype, self.training, self.given_mask = dtype, training, given_mask
        self._importer, self._scope = importer, scope

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._importer.call(self._scope, self.dtype, args, kwargs)

    @property
    def is_built_in(self) -> bool:
        """False for a class of the user's, even where it has the name of one of Keras's."""
        return self._importer.is_built_in(self._scope.spec)

    @property
    def earlier_calls(self) -> int:
        return len(self._importer.results.get(self._scope, ()))

    @property
    def policies(self) -> list[str]:
        """The name of its dtype policy, or "". A `DTypePolicyMap` may leave several, the likeliest first."""
        return possible_policies(self._scope)

    @property
    def backend(self) -> Backend:
        """The functions whose numbers depend on the writer's backend."""
        return Backend(self._importer.context(self, self._scope))

    def code(self, key: str) -> Code:
        """The Python function that the setting `key` holds, as bytecode or by name."""
        return self._importer.code(self, key)

    def warn(self, message: str) -> None:
        self._importer.diagnostics.warn(self._scope, message)

    # Weights

    def weight(
        self,
        name: str,
        shape: Sequence[Dim],
        dtype: DTypeLike | None = None,
        trainable: bool = True,
        within: str | None = None,
    ) -> Tensor:
        """Declare a weight, in the order and the layout of Keras's `add_weight`.

        `within` names the attribute of an inner object that owns the weight, such as an RNN's "cell".
        """
        dtype = self.dtype if dtype is None else as_dtype(dtype)
        return self._importer.variables.weight(self._scope, name, shape, dtype, trainable, within)

    def adjust_weights(self, function: Callable[[str, Tensor], Tensor]) -> None:
        """Have it and its sublayers compute with `function(name, weight)` in place of each weight."""
        self._importer.variables.adjustments[self._scope] = function

    @property
    def declared(self) -> list[Variable]:
        """The weights that it and its sublayers have declared so far."""
        return self._scope.declared()

    @property
    def stored(self) -> list[StoredTensor]:
        """The tensors that the file seems to hold for this layer, for what a config leaves unsaid."""
        return self._importer.variables.stored(self._scope)

    def vocabulary(self) -> list[str] | list[int] | None:
        """The vocabulary that the file keeps outside the config, special tokens included."""
        found = self._importer.variables.vocabulary(self._scope)
        if found and found.warning:
            self.warn(found.warning)
        return found.tokens if found else None

    # Parts

    def sublayer(self, attribute: str, layer: str | Saved, /, **config: object) -> Layer:
        """The layer that Keras keeps in `self.<attribute>`. Declare sublayers in the order of `__init__`.

        `layer` is a class name, or a saved layer from the config. `config` adds to or replaces its settings.
        A layer in a list goes by the list's attribute and its position: "blocks/0".
        """
        scopes = self._importer.scopes
        if (part := scopes.parts[self._scope].get(attribute)) is None:
            spec = declared_layer(layer, config, attribute.strip("_").replace("/", "_"), self.writer)
            part = scopes.add(spec, self._scope, attribute, listed=not isinstance(layer, str))
        return Layer(self._importer, part, self.dtype)

    def parents(self) -> Iterator[Layer]:
        """The layer or model that holds it, then the one that holds that, and so on."""
        return (Layer(self._importer, scope, self.dtype) for scope in list(self._scope.ancestry())[1:])

    def activate(self, x: Tensor, activation: object = REQUIRED) -> Tensor:
        """Apply an activation as Keras saves one: by default the setting `activation`."""
        saved = self.get("activation") if activation is REQUIRED else activation
        return self._importer.activate(self, self._scope, saved, x)

    # Masks and state

    def mask_of(self, x: Tensor) -> Tensor | None:
        """The boolean mask that travels with an input: True where a step counts."""
        self._importer.masks.readers.add(self._scope)
        return self._importer.masks.of(x)

    def masked(self, y: Tensor, mask: Tensor | None) -> Tensor:
        """`y` with `mask` travelling with it, or with no mask."""
        return self._importer.masks.carrier(y, mask)

    def strip_mask(self, x: Tensor) -> None:
        """Take an input's mask away for the layers that run later, as Keras 3's MultiHeadAttention does."""
        self._importer.masks.strip(x)

    def state(self, name: str, shape: Sequence[Dim]) -> Tensor:
        """A value that a stateful layer keeps between calls of the model. It starts at zero."""
        return self._importer.variables.state(self._scope, name, TensorType(self.dtype, tuple(shape)))

    def first_states(self, x: Tensor) -> list[Tensor] | None:
        """Those with which a cell from source begins, given one step's input. None for any other layer."""
        return self._importer.first_states(self, self._scope, x)

    def update_state(self, state: Tensor, value: Tensor) -> None:
        self._importer.variables.updates[state] = value
