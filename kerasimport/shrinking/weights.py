"""Stores an ONNX model's weights in 8 bits, with a scale for each channel."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kerasimport.ir import NDArray
from kerasimport.shrinking.levels import TOP, balanced, even_steps, own_steps

PRODUCTS = ("Conv", "Gemm")

_SMALLEST_CHANNEL = 4  # Below this, the scales take what the weights save.
# By op and operand: the axes that have a scale for each place.
_CHANNELS: dict[tuple[str, int], tuple[int, ...]] = {
    ("Conv", 1): (0,),
    ("ConvTranspose", 1): (1,),
    ("Gemm", 1): (1,),
    ("MatMul", 1): (-1,),
    ("MatMul", 0): (-2,),
    ("Gather", 0): (0,),
    **{(cell, operand): (0, 1) for cell in ("RNN", "GRU", "LSTM") for operand in (1, 2)},
}

_Stored = tuple[dict[str, NDArray], list[onnx.NodeProto]]  # A weight's parts, and the nodes that restore it.


@dataclass
class OnnxWeight:
    name: str
    size: int
    axes: tuple[int, ...]
    readers: list[onnx.NodeProto] = field(default_factory=list)

    @property
    def layer(self) -> str:
        return self.name.rpartition("/")[0] or self.readers[0].name.rsplit("/", 1)[0]

    @property
    def is_multiplied(self) -> bool:
        """Whether only ops read it that ONNX Runtime can compute in integers."""
        return all(node.op_type in PRODUCTS for node in self.readers)


def find_weights(model: onnx.ModelProto) -> dict[str, OnnxWeight]:
    stored = {each.name: each for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    found: dict[str, OnnxWeight] = {}
    for node in all_nodes(model.graph):
        for place, name in enumerate(node.input):
            axes = _CHANNELS.get((node.op_type, place))
            if name not in found and axes and name in stored and len(stored[name].dims) > 1:
                value = numpy_helper.to_array(stored[name])
                if value.size and np.isfinite(value).all():
                    found[name] = OnnxWeight(name, value.size, tuple(axis % value.ndim for axis in axes))
            if name in found:
                found[name].readers.append(node)
    return found


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def store_in_8_bits(model: onnx.ModelProto, weights: Collection[OnnxWeight], was_trained_so: bool) -> None:
    graph, by_name = model.graph, {weight.name: weight for weight in weights}
    has_ranges = any(node.op_type == "QuantizeLinear" for node in graph.node)
    for number, tensor in reversed(list(enumerate(graph.initializer))):
        if weight := by_name.get(tensor.name):
            value = numpy_helper.to_array(tensor)
            steps = own_steps(value, weight.axes) if was_trained_so else None
            if steps is not None and has_ranges and weight.is_multiplied:
                stored, nodes = _for_integers(weight, value, steps)
            else:
                stored, nodes = _for_floats(weight, value, steps)
            del graph.initializer[number]
            graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in stored.items())
            _restore_in(graph, weight.name, nodes)


def _restore_in(graph: onnx.GraphProto, name: str, nodes: list[onnx.NodeProto], suffix: str = "") -> None:
    """Each body restores the weight itself: OpenVINO lets it read only stored values from outside."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _restore_in(attribute.g, name, nodes, f"/{node.output[0]}")
    if readers := [node for node in graph.node if name in node.input]:
        made = {node.output[0]: node.output[0] + suffix for node in nodes}
        for node in reversed(nodes):
            graph.node.insert(0, node)
            graph.node[0].name = graph.node[0].output[0] = made[node.output[0]]
            readers.append(graph.node[0])
        for node in readers:
            node.input[:] = [made.get(each, each) for each in node.input]


def _for_floats(weight: OnnxWeight, value: NDArray, steps: NDArray | None) -> _Stored:
    """Runtimes fold a Cast and a Mul as they load, where a DequantizeLinear would run each time."""
    if steps is None or np.abs(value / steps).max() > TOP + 0.5:
        steps = even_steps(value, weight.axes)
        steps = steps if steps.size * _SMALLEST_CHANNEL <= value.size else even_steps(value, ())
    is_table = weight.readers[0].op_type == "Gather"
    levels = np.rint(value / steps) if is_table else balanced(value / steps, weight.axes)
    stored, scale, cast = (f"{weight.name}/{part}" for part in ("levels", "scale", "Cast"))
    return {stored: levels.astype("int8"), scale: steps}, [
        helper.make_node("Cast", [stored], [cast], cast, to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [cast, scale], [weight.name], weight.name),
    ]


def _for_integers(weight: OnnxWeight, value: NDArray, steps: NDArray) -> _Stored:
    """Between quantised activations, ONNX Runtime fuses this with the layer."""
    levels, scales = np.rint(value / steps), steps.squeeze()
    zero = min(max(TOP + 1, -int(levels.min())), 255 - int(levels.max()))
    parts = {"levels": (levels + zero).astype("uint8"), "scale": scales}
    parts["zero"] = np.full(scales.shape, zero, "uint8")
    stored = {f"{weight.name}/{part}": x for part, x in parts.items()}
    node = helper.make_node("DequantizeLinear", list(stored), [weight.name], weight.name, axis=weight.axes[0])
    return stored, [node]
