"""A model as the back ends take it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from numpy.typing import DTypeLike

from kerasimport.errors import DataError
from kerasimport.importer.info import LayerInfo, Origin
from kerasimport.ir import Graph, NDArray, Tensor, TensorType
from kerasimport.ir.network import Network
from kerasimport.ir.rows import rows_interact
from kerasimport.passes import bind_weights, optimize
from kerasimport.passes.dtypes import change_dtype, change_network_dtype, float_dtype
from kerasimport.spec.layers import ModelSpec


@dataclass(frozen=True, eq=False, repr=False)
class LoweredModel:
    """What loading made of a file. `Model` is the front that users see of it."""

    spec: ModelSpec
    network: Network
    values: Mapping[str, NDArray] | None  # By each variable's first path. An architecture alone has None.
    layers: tuple[LayerInfo, ...]
    origin: Origin
    warnings: tuple[str, ...] = ()

    @property
    def inputs(self) -> dict[str, TensorType]:
        return {name: x.type for name, x in self.network.inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        return {name: y.type for name, y in self.network.outputs.items()}

    @property
    def rows_interact(self) -> bool:
        return bool(self.network.states) or rows_interact(self.network.graph())

    @property
    def weights(self) -> Mapping[str, NDArray]:
        """The values, for whoever cannot do without them."""
        if self.values is None:
            raise DataError(
                f"{self.origin.label} holds an architecture but no weights. Pass them with --weights FILE, "
                "or weights=FILE."
            )
        return self.values

    def bound(self, graph: Graph) -> Graph:
        """A graph over this model's variables, optimised, with the weights in it."""
        return optimize(bind_weights(graph, self.weights))

    def graph(self, outputs: Iterable[Tensor] | None = None) -> Graph:
        """The bound graph from the inputs and states to `outputs`."""
        return self.bound(self.network.graph(outputs))

    def astype(self, dtype: DTypeLike) -> "LoweredModel":
        wanted = float_dtype(dtype)
        network, values = change_network_dtype(self.network, self.values, wanted)
        if any(w.dtype.kind == "f" and w.itemsize > wanted.itemsize for w in (self.values or {}).values()):
            # Weights that fit may overflow once BatchNormalization is folded into them. This raises if so.
            change_dtype(self.graph(), wanted)
        layers = tuple(layer.retyped(wanted, network, values or {}) for layer in self.layers)
        return replace(self, network=network, values=values, layers=layers)
