"""What a converter sees of the layer that it converts."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import DTypeLike

from kerasimport.binding.scope import Scope, Variable
from kerasimport.errors import BadFileError, ShapeError, UnsupportedError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.importer.defaults import fill_defaults
from kerasimport.ir import Dim, DType, Size, Tensor, TensorType
from kerasimport.ir.arithmetic import as_dtype, cast
from kerasimport.ir.primitives import Identity, Parameter
from kerasimport.ir.types import format_shape
from kerasimport.spec.layers import LayerSpec
from kerasimport.spec.models import read_layer

if TYPE_CHECKING:
    from kerasimport.importer.builder import Builder

T = TypeVar("T")
_REQUIRED: Any = object()


class Layer:
    """One Keras layer: its config, its weights and its parts. Calling it converts one call.

    Attributes:
        name, class_name: As saved.
        path: The name, behind those of the models and wrappers around it.
        writer: Answers what the Keras that wrote the file did.
        dtype: The float type that the layer computes in.
        training: Whether the call that is being converted was made with `training=True`.
        given_mask: What that call names as its `mask` argument, in the dtype that it has there.
        batch_is_fixed: Whether the file gives the model a batch size, which some old layers heed.
    """

    def __init__(self, builder: Builder, spec: LayerSpec, scope: Scope, dtype: DType) -> None:
        self.name, self.class_name, self.path = spec.name, spec.class_name, scope.path
        self.writer = builder.writer
        self.dtype = dtype
        self.training = False
        self.given_mask: Tensor | None = None
        self.batch_is_fixed = builder.batch_is_fixed
        # The importer's side of the layer.
        self._builder, self._spec, self._scope = builder, spec, scope
        self._settings: dict[str, Any] = {}
        self._keys_read: set[str] = set()
        self._given_flags: Tensor | None = None  # `given_mask`, as it travels.
        self._parts: dict[str, Layer] = {}
        self._parameters: dict[str, Tensor] = {}
        self._mask_read = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._builder.call(self, list(args), kwargs)

    # The config

    def __contains__(self, key: str) -> bool:
        return key in self._spec.config

    def __iter__(self) -> Iterator[str]:
        return iter(self._spec.config)

    def __getitem__(self, key: str) -> Any:
        return self.get(key, _REQUIRED)

    def get(self, key: str, default: Any = None) -> Any:
        """A value of the config, or `default` if it is absent."""
        self._keys_read.add(key)
        if key in self._spec.config:
            self._settings.setdefault(key, self._spec.config[key])
            return self._spec.config[key]
        if default is _REQUIRED:
            raise BadFileError(f"its config has no {key!r}")
        return default

    def choice(self, key: str, options: Collection[T], default: T = _REQUIRED) -> T:
        """A value of the config that must be one of `options`."""
        value: T = self.get(key, default)
        if value not in list(options):
            raise UnsupportedError(
                f"{key} is {value!r:.60}, which is not one of {', '.join(map(repr, options))}"
            )
        return value

    def ints(self, key: str, count: int, default: Any = _REQUIRED) -> tuple[int, ...]:
        """A value of the config that is one int for all axes, or one for each."""
        value = self.get(key, default)
        value = default if value is None and default is not _REQUIRED else value
        values = value if isinstance(value, list | tuple) else [value] * count
        if len(values) != count or not all(isinstance(n, int | float) and n == int(n) for n in values):
            raise BadFileError(f"{key} must be {count} whole numbers, not {value!r:.60}")
        return tuple(map(int, values))

    @property
    def is_built_in(self) -> bool:
        """False for a class of the user's, even where it has the name of one of Keras's."""
        return self._builder.registry.is_built_in(self._spec)

    def show(self, **settings: Any) -> None:
        """Add to the settings that `model.layers` and `inspect` show."""
        self._settings.update(settings)

    def warn(self, message: str) -> None:
        self._builder.warn(self, message)

    @property
    def defines(self) -> Mapping[str, Any]:
        """The values that the user supplied for names that the file does not hold."""
        return self._builder.defines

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
        sizes = tuple(operator.index(size) for size in shape if not isinstance(size, Size))
        if len(sizes) != len(shape):
            raise ShapeError(
                f"its {name} would have the shape {format_shape(shape)}, which is not fully known"
            )
        if name not in self._parameters:
            type = TensorType(self.dtype if dtype is None else as_dtype(dtype), sizes)
            weight = Variable(name, self._builder.weight_path(self, name), sizes, type.dtype, trainable)
            self._owner(within).variables.append(weight)
            self._parameters[name] = Parameter(weight.path, type)()
        if self._parameters[name].shape != sizes:
            raise ShapeError(
                f"its calls need {name} in two shapes: {self._parameters[name].shape} and {sizes}"
            )
        return self._parameters[name]

    @property
    def stored(self) -> list[StoredTensor]:
        """The tensors that the file seems to hold for this layer, for what a config leaves unsaid."""
        store = self._builder.store
        return store.peek(self._scope) if store else []

    def vocabulary(self) -> list[str] | list[int] | None:
        """The vocabulary that the file keeps outside the config, special tokens included."""
        store = self._builder.store
        found = store.vocabulary(self._scope) if store else None
        if found and found.warning:
            self.warn(found.warning)
        return found.tokens if found else None

    def _owner(self, attribute: str | None) -> Scope:
        scope = self._scope
        if attribute and not any(child.attribute == attribute for child in scope.children):
            scope.children.append(
                Scope(LayerSpec(self.name, self.class_name, {}), self.path, scope, attribute)
            )
        return next(child for child in scope.children if child.attribute == attribute) if attribute else scope

    # Parts

    def sublayer(self, attribute: str, layer: str | Mapping[str, Any], /, **config: Any) -> Layer:
        """The layer that Keras keeps in `self.<attribute>`. Declare sublayers in the order of `__init__`.

        `layer` is a class name, or a saved layer from the config. `config` adds to or replaces its settings.
        A layer in a list goes by the list's attribute and its position: "blocks/0".
        """
        if attribute not in self._parts:
            saved: dict[str, Any] = (
                {"class_name": layer, "config": {}} if isinstance(layer, str) else dict(layer)
            )
            if config:
                inner = saved.get("config") or {}
                saved["config"] = ({"layers": inner} if isinstance(inner, list) else inner) | config
            spec = read_layer(saved, self.writer, attribute.strip("_").replace("/", "_"))
            fill_defaults(spec, self.writer)
            self._builder.add_layer(spec, self, attribute, listed=not isinstance(layer, str))
        return self._parts[attribute]

    def activate(self, x: Tensor, activation: Any = _REQUIRED) -> Tensor:
        """Apply an activation as Keras saves one: by default the config's `activation`."""
        return self._builder.activate(
            self, self.get("activation") if activation is _REQUIRED else activation, x
        )

    # Masks and state

    def mask_of(self, x: Tensor) -> Tensor | None:
        """The boolean mask that travels with an input: True where a step counts."""
        self._mask_read = True
        return self._builder.masks.get(x)

    def masked(self, y: Tensor, mask: Tensor | None) -> Tensor:
        """`y` with `mask` travelling with it, or with no mask."""
        carrier = Identity()(y)
        if mask is not None:
            self._builder.masks[carrier] = cast(mask, bool)
        return carrier

    def strip_mask(self, x: Tensor) -> None:
        """Take an input's mask away for the layers that run later, as Keras 3's MultiHeadAttention does."""
        self._builder.strip_mask(x)

    def state(self, name: str, shape: Sequence[Dim]) -> Tensor:
        """A value that a stateful layer keeps between calls of the model. It starts at zero."""
        return self._builder.state(self, name, TensorType(self.dtype, tuple(shape)))

    def update_state(self, state: Tensor, value: Tensor) -> None:
        self._builder.update_state(state, value)
