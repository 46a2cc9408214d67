"""The built-in base of a custom layer, whose `build` and `call` its converter stands for."""

from collections.abc import Mapping, Sequence

from numpy.typing import DTypeLike

from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError
from kerasimport.importer.layer import Importer, Layer
from kerasimport.importer.settings import Settings
from kerasimport.interpreter.source.objects import SourceFunction
from kerasimport.ir import Dim, DType, Tensor
from kerasimport.scripts.objects import KerasObject
from kerasimport.spec.layers import LayerSpec

# What the built-in classes call of themselves. A converter cannot heed a subclass's own.
_HOOKS = frozenset(
    """convolution_op step get_initial_state get_initial_states get_constants preprocess_input inner_loop
    pool_function input_conv recurrent_conv""".split()  # noqa: SIM905
)


class BaseLayer(Layer):
    """The custom layer as its base's converter sees it. `replaced` are the weights that its code sets."""

    def __init__(
        self,
        spec: LayerSpec,
        replaced: Mapping[str, Tensor],
        importer: Importer,
        scope: Scope,
        dtype: DType,
        training: bool = False,
        given_mask: Tensor | None = None,
    ) -> None:
        super().__init__(importer, scope, dtype, training, given_mask)
        Settings.__init__(self, spec.config, self._keys_read, self._shown)
        self.class_name, self._replaced = spec.class_name, replaced

    def weight(
        self,
        name: str,
        shape: Sequence[Dim],
        dtype: DTypeLike | None = None,
        trainable: bool = True,
        within: str | None = None,
    ) -> Tensor:
        if name in self._replaced and not within:
            return self._replaced[name]
        return super().weight(name, shape, dtype, trainable, within)


def refuse_hooks(layer: KerasObject) -> None:
    """A private method that the subclass never calls itself can only be meant for its base to call."""
    own = {name: each for cls in layer.cls.classes if cls.place for name, each in cls.names.items()}
    methods = {name: each for name, each in own.items() if isinstance(each, SourceFunction)}
    for name, method in methods.items():
        is_called = any(name in other.mentions for other in methods.values() if other is not method)
        if name in _HOOKS or (name.startswith("_") and not name.startswith("__") and not is_called):
            raise UnsupportedError(
                f"{method.place}: it overrides {name}, which the `call` of {layer.kind} uses. "
                "Only `build`, `call` and `compute_mask` of a built-in layer can be overridden"
            )
