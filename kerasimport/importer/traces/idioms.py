"""Chains of ops that TensorFlow writes for one function, which has a better form here."""

from collections.abc import Callable

from kerasimport import dialects, ops
from kerasimport.dialects import Context, known_value
from kerasimport.dialects.known import as_ints, as_sizes
from kerasimport.dialects.raw_networks import cropped
from kerasimport.formats.tensorflow.functions import GraphNode, TracedFunction, node_of
from kerasimport.importer.traces.values import Value
from kerasimport.ir import Tensor

_CONVOLUTIONS = {
    "Conv2D": "tf.nn.conv2d",
    "Conv3D": "tf.nn.conv3d",
    "DepthwiseConv2dNative": "tf.nn.depthwise_conv2d",
}


def fused_result(
    context: Context, function: TracedFunction, value: Callable[[str], Value], node: GraphNode
) -> Tensor | None:
    """What `node` gives, if it ends such a chain. `value` has what the nodes before it gave."""

    def chain(*wanted: str) -> list[GraphNode] | None:
        """The nodes behind its first operand, if their ops are these. "*" is any convolution."""
        found = [node]
        for op in wanted:
            reference = "".join(found[-1].operands[:1])
            earlier = function.nodes.get(node_of(reference)) if ":" in reference else None
            if earlier is None or not (earlier.op == op or (op == "*" and earlier.op in _CONVOLUTIONS)):
                return None
            found.append(earlier)
        return found[1:]

    def tensors(of: GraphNode) -> list[Tensor]:
        operands = list(map(value, of.operands))
        return (
            [x for x in operands if isinstance(x, Tensor)]
            if all(isinstance(x, Tensor) for x in operands)
            else []
        )

    if node.op == "BatchToSpaceND":
        if found := chain("*", "SpaceToBatchND"):
            return _dilated(context, found[0], tensors(found[1]), tensors(found[0]), tensors(node), False)
        if found := chain("Squeeze", "*", "ExpandDims", "SpaceToBatchND"):
            axes = found[0].attributes.get("squeeze_dims"), list(map(known_value, tensors(found[2])[1:]))
            if all(axis in ([1], [-3]) for axis in axes):
                return _dilated(context, found[1], tensors(found[3]), tensors(found[1]), tensors(node), True)
    if (
        node.op == "StringToHashBucketFast"
        and (found := chain("AsString"))
        and not found[0].attributes.keys() - {"T"}
    ):
        numbers, bins = tensors(found[0]), node.attributes.get("num_buckets")
        if numbers and numbers[0].dtype.kind == "i" and isinstance(bins, int) and bins > 0:
            return ops.hash_bins(numbers[0], bins)
    if node.op == "BitwiseAnd" and (found := chain("Bitcast")):  # The sign bit, which Keras 3's argmax reads.
        match tensors(found[0]), [known_value(value(x)) for x in node.operands[1:]]:
            case [x], [int(bit)] if (x.dtype.name, found[0].attributes.get("type"), bit) == (
                "float32",
                "int32",
                -(2**31),
            ):
                return ops.where((x < 0) | (1 / x < 0), ops.constant(bit, "int32"), 0)
    return None


def _dilated(
    context: Context,
    convolution: GraphNode,
    spreading: list[Tensor],
    convolving: list[Tensor],
    gathering: list[Tensor],
    is_flat: bool,
) -> Tensor | None:
    """A convolution between SpaceToBatchND and BatchToSpaceND is a dilated one, and mixes no rows."""
    attributes = convolution.attributes
    steps = [attributes.get(name, [1]) for name in ("strides", "dilations")]
    is_plain = attributes.get("padding") == "VALID" and str(attributes.get("data_format", "C")).endswith("C")
    if not is_plain or any(not isinstance(each, list) or set(each) != {1} for each in steps):
        return None
    if list(map(len, (spreading, convolving, gathering))) != [3, 2, 3]:
        return None
    (x, blocks, paddings), (_, kernel), (_, same_blocks, crops) = spreading, convolving, gathering
    rates, margins = as_ints(blocks), [known_value(each) for each in (paddings, crops)]
    if rates != as_ints(same_blocks) or len(rates) != x.ndim - 2 or None in margins:
        return None
    x = ops.pad(x, [(0, 0), *margins[0], (0, 0)])
    strides = [1] * (x.ndim + is_flat)
    operands = [x[:, None] if is_flat else x, kernel, strides, "VALID"]
    y = dialects.call(
        context, _CONVOLUTIONS[convolution.op], operands, {"dilations": [*[1] * is_flat, *rates]}
    )
    return cropped(ops.squeeze(y, 1) if is_flat else y, list(map(as_sizes, margins[1])))
