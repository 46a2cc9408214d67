"""The masks that travel with tensors."""

from kerasimport.binding.scope import Scope
from kerasimport.ir import Tensor
from kerasimport.ir.arithmetic import cast
from kerasimport.ir.primitives import Identity
from kerasimport.ir.training import Noise


class Masks:
    def __init__(self) -> None:
        self.readers: set[Scope] = set()  # The layers that have looked for one in their present call.
        self._masks: dict[Tensor, Tensor] = {}
        self._twins: dict[Tensor, list[Tensor]] = {}  # Tensors that are one object in Keras.

    def __bool__(self) -> bool:
        return bool(self._masks)

    def of(self, x: Tensor) -> Tensor | None:
        return self._masks.get(_undisturbed(x))

    def set(self, x: Tensor, mask: Tensor | None) -> None:
        if mask is None:
            self._masks.pop(x, None)
        else:
            self._masks[x] = cast(mask, bool)

    def carrier(self, y: Tensor, mask: Tensor | None) -> Tensor:
        """A new tensor with the value of `y`, so that others who read `y` keep the mask that it has."""
        carrier = Identity()(y)
        self.set(carrier, mask)
        return carrier

    def twin(self, y: Tensor) -> Tensor:
        """A layer's output that is, in Keras, the very object `y`."""
        twin = self.carrier(y, self.of(y))
        self._twins[twin] = self._twins.setdefault(_undisturbed(y), [_undisturbed(y)])
        self._twins[twin].append(twin)
        return twin

    def strip(self, x: Tensor) -> None:
        for twin in self._twins.get(x, [x]):
            self.set(twin, None)


def _undisturbed(x: Tensor) -> Tensor:
    """Outside training, Keras's dropout gives the very object that it gets."""
    while isinstance(x.node.op, Identity) and isinstance(x.node.op.in_training, Noise):
        x = x.node.inputs[0]
    return x
