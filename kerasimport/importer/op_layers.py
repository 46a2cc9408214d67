"""The layers that Keras makes of a function that is applied to a symbolic tensor."""

import re
from collections.abc import Mapping, Sequence

from kerasimport import dialects
from kerasimport.dialects import Context
from kerasimport.dialects.arguments import as_tensor
from kerasimport.dialects.graph_ops import apply_op
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.importer.converter import converts
from kerasimport.importer.layer import Layer
from kerasimport.importer.node_defs import attributes_of
from kerasimport.ir import Tensor
from kerasimport.support.structures import leaves, replace_leaves

OP_NODE = "keras.ops"  # The class under which all of Keras 3's op nodes are converted.
# Keras 3's op classes whose names are not those of their functions.
_OP_FUNCTIONS = {
    "BatchNorm": "keras.ops.batch_normalization",
    "CTCDecode": "keras.ops.ctc_decode",
    "CTCLoss": "keras.ops.ctc_loss",
    "LayerNorm": "keras.ops.layer_normalization",
    "RMSNorm": "keras.ops.rms_normalization",
    "RGBToGrayscale": "keras.ops.image.rgb_to_grayscale",
    "RGBToHSV": "keras.ops.image.rgb_to_hsv",
    "PadImages": "keras.ops.image.pad_images",
    "CropImages": "keras.ops.image.crop_images",
    "ReLU": "keras.activations.relu",
    "Mish": "keras.activations.mish",
    "Resize": "keras.ops.image.resize",
    "ExtractPatches": "keras.ops.image.extract_patches",
}
# Keras 2 saves only the arguments that it can name. What to use instead:
_OPERANDS_LOST = {
    "tf.einsum": "a Lambda layer around it",
    "tf.__operators__.eq": "tf.equal",
    "tf.__operators__.ne": "tf.not_equal",
}


def _result(context: Context, result: object) -> object:
    if not isinstance(result, list | tuple):
        return context.settle(as_tensor(result, "the result"))
    # Keras numbers the tensors of a nested result in order.
    tensors = [y for each in result for y in leaves(each, Tensor) or [as_tensor(each, "a result")]]
    return context.settle(tensors)


def _apply(
    layer: Layer,
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    settings: Mapping[str, object] | None = None,
) -> object:
    context = layer.backend.context
    y = _result(context, dialects.call(context, name, args, kwargs, settings))
    if isinstance(y, Tensor) and any(y is x for x in args[:1]) and layer.mask_of(y) is not None:
        # Keras keeps a mask on its tensor, so an op that returns the very tensor passes the mask on.
        if name.endswith((".cast", ".convert_to_tensor")):
            return y
        if not name.endswith(".copy") and layer.writer.idle_ops_may_keep_mask:
            layer.warn(
                "this op changes nothing, so Keras on JAX may keep its input's mask. Here the mask ends"
            )
    return replace_leaves(y, Tensor, lambda each: layer.masked(each, None))


def _symbol(layer: Layer) -> str:
    name = str(layer["function"])
    return dialects.require(name if name.startswith("keras.") else f"tf.{name}")


@converts("TFOpLambda", "SlicingOpLambda", mask="own", autocast=False, check=_symbol)
def op_lambda(layer: Layer, /, *args: object, **kwargs: object) -> object:
    name = _symbol(layer)
    if name in _OPERANDS_LOST and len(args) + len(kwargs.keys() - {"name", "optimize"}) < 2:
        raise UnsupportedError(
            f"Keras did not save all operands of {name}, and cannot load this file either. "
            f"Rebuild the model with {_OPERANDS_LOST[name]}"
        )
    return _apply(layer, name, args, kwargs)


@converts("InstanceProperty", mask="drop", autocast=False)
def instance_property(layer: Layer, x: Tensor) -> object:
    context = layer.backend.context
    return _result(context, dialects.tensor_attribute(context, x, layer.read("attr_name", str)))


@converts("InstanceMethod", mask="drop", autocast=False)
def instance_method(
    layer: Layer, x: Tensor, args: list[object] | None = None, kwargs: dict[str, object] | None = None
) -> object:
    context = layer.backend.context
    result = dialects.tensor_method(context, x, layer.read("attr_name", str), args or (), kwargs or {})
    return _result(context, result)


@converts(
    "AddLoss", "AddMetric", mask="drop", autocast=False, inert=("unconditional", "aggregation", "metric_name")
)
def loss_or_metric(layer: Layer, x: Tensor) -> Tensor:
    return x


def _op_function(layer: Layer) -> str:
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", layer.class_name).lower()
    return dialects.require(_OP_FUNCTIONS.get(layer.class_name, f"keras.ops.{snake_case}"))


@converts(OP_NODE, mask="own", autocast=False, check=_op_function)
def op_node(layer: Layer, /, *args: object, **kwargs: object) -> object:
    settings = {key: layer[key] for key in layer}
    # Some releases save the op's own dtype policy, which is no argument of the function.
    if isinstance(settings.get("dtype"), dict):
        del settings["dtype"]
    swappable = layer.class_name == "Normalize" and settings.get("axis") not in (-1, settings.get("order"))
    if swappable and layer.writer.may_swap_axis_and_order:
        raise UnsupportedError("early releases of Keras 3 take this op's axis for its order")
    return _apply(layer, _op_function(layer), args, kwargs, settings)


def _raw_op(layer: Layer) -> str:
    node = layer["node_def"]
    if not isinstance(node, dict):
        raise UnsupportedError("its NodeDef is stored in binary form, as only TensorFlow 1.13 and 1.14 do")
    return dialects.require("tf.constant" if node.get("op") == "Const" else f"tf.raw_ops.{node.get('op')}")


@converts("TensorFlowOpLayer", mask="drop", autocast=False, check=_raw_op)
def graph_op(layer: Layer, inputs: object) -> object:
    operands = list(inputs) if isinstance(inputs, list) else [inputs]
    constants = layer.read("constants", dict[object, object], None) or {}
    if not all(str(place).isdecimal() and len(str(place)) < 9 for place in constants):
        raise BadFileError("its constants are not numbered")
    for place in sorted(constants, key=lambda place: int(str(place))):
        operands.insert(int(str(place)), constants[place])
    context, attributes = layer.backend.context, attributes_of(layer["node_def"].get("attr", {}))
    return _result(context, apply_op(context, _raw_op(layer), operands, attributes))
