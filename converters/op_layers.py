"""The layers that Keras makes of a function that is applied to a symbolic tensor."""

import base64
import math
import re
from typing import Any

import numpy as np

from kerasimport import Layer, Tensor, converts, dialects
from kerasimport.dialects import Context
from kerasimport.dialects.values import check_elements, tensor
from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.importer.converter import OP_NODE
from kerasimport.ir import NDArray
from kerasimport.support.structures import leaves, replace_leaves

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
# Attributes of a NodeDef that only restate its operands' types and number, or concern failures and gradients.
_RESTATING = re.compile(
    r"T[a-z]*|T_threshold|TI|N|Index|SrcT|index_type|incompatible_shape_error|grad_[abxy]|_.*"
)
_DTYPES = {"DT_FLOAT": "float32", "DT_DOUBLE": "float64", "DT_HALF": "float16"}


def _result(context: Context, result: Any) -> Any:
    if not isinstance(result, list | tuple):
        return context.settle(tensor(result))
    # Keras numbers the tensors of a nested result in order.
    return context.settle([y for each in result for y in leaves(each, Tensor) or [tensor(each)]])


def _apply(layer: Layer, name: str, args: Any, kwargs: Any, settings: Any = None) -> Any:
    context = Context.of(layer)
    y = _result(context, dialects.call(context, name, args, kwargs, settings))
    if any(y is x for x in args[:1]) and layer.mask_of(y) is not None:
        # Keras keeps a mask on its tensor, so an op that returns the very tensor passes the mask on.
        if name.endswith((".cast", ".convert_to_tensor")):
            return y
        if layer.writer.idle_ops_may_keep_mask:
            layer.warn(
                "this op changes nothing, so Keras on JAX may keep its input's mask. Here the mask ends"
            )
    return replace_leaves(y, Tensor, lambda each: layer.masked(each, None))


def _symbol(layer: Layer) -> str:
    name = str(layer["function"])
    return dialects.require(name if name.startswith("keras.") else f"tf.{name}")


@converts("TFOpLambda", "SlicingOpLambda", mask="own", autocast=False, check=_symbol)
def op_lambda(layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
    name = _symbol(layer)
    if name in _OPERANDS_LOST and len(args) + len(kwargs.keys() - {"name", "optimize"}) < 2:
        raise UnsupportedError(
            f"Keras did not save all operands of {name}, and cannot load this file either. "
            f"Rebuild the model with {_OPERANDS_LOST[name]}"
        )
    return _apply(layer, name, args, kwargs)


@converts("InstanceProperty", mask="drop", autocast=False)
def instance_property(layer: Layer, x: Tensor) -> Any:
    context = Context.of(layer)
    return _result(context, dialects.tensor_attribute(context, x, layer["attr_name"]))


@converts("InstanceMethod", mask="drop", autocast=False)
def instance_method(layer: Layer, x: Tensor, args: Any = (), kwargs: Any = None) -> Any:
    context = Context.of(layer)
    return _result(context, dialects.tensor_method(context, x, layer["attr_name"], args, kwargs or {}))


@converts(
    "AddLoss", "AddMetric", mask="drop", autocast=False, inert=("unconditional", "aggregation", "metric_name")
)
def loss_or_metric(layer: Layer, x: Tensor) -> Tensor:
    return x


def _op_function(layer: Layer) -> str:
    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", layer.class_name).lower()
    return dialects.require(_OP_FUNCTIONS.get(layer.class_name, f"keras.ops.{snake_case}"))


@converts(OP_NODE, mask="own", autocast=False, check=_op_function)
def op_node(layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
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
def graph_op(layer: Layer, inputs: Any) -> Any:
    operands = list(inputs) if isinstance(inputs, list) else [inputs]
    for place, value in sorted(
        (int(place), value) for place, value in (layer.get("constants") or {}).items()
    ):
        operands.insert(place, value)
    saved = layer["node_def"].get("attr", {})
    attributes = {
        key: _attribute(key, value) for key, value in saved.items() if not _RESTATING.fullmatch(key)
    }
    explicit = attributes.pop("explicit_paddings", None)
    if explicit:
        attributes["padding"] = list(zip(explicit[::2], explicit[1::2], strict=True))
    return _apply(layer, _raw_op(layer), operands, attributes)


def _array(saved: dict[str, Any]) -> NDArray:
    """A TensorProto holds bytes, or a list whose last number stands for all that follow."""
    dtype = np.dtype(_attribute("dtype", {"type": saved["dtype"]}).replace("string", "O"))
    if dtype.kind not in "biuf" or dtype == "float16":
        raise UnsupportedError(f"a constant of the dtype {saved['dtype']} is not supported")
    shape = [int(dim.get("size", 0)) for dim in saved.get("tensorShape", {}).get("dim", [])]
    if "tensorContent" in saved:
        return np.frombuffer(base64.b64decode(saved["tensorContent"]), dtype).reshape(shape)
    check_elements(shape)
    numbers = next((value for key, value in saved.items() if key.endswith("Val")), [0])
    places = np.minimum(np.arange(math.prod(shape)), len(numbers) - 1)
    return np.array(numbers).astype(dtype)[places].reshape(shape)


def _attribute(key: str, value: Any) -> Any:
    """An AttrValue from protobuf's JSON form, where integers are text and text is base64."""
    match value:
        case {"i": number}:
            return int(number)
        case {"f": number}:
            return float(number)
        case {"b": flag}:
            return bool(flag)
        case {"s": text}:
            return base64.b64decode(text).decode()
        case {"type": str(name)}:
            return _DTYPES.get(name, name.removeprefix("DT_").lower())
        case {"tensor": dict(saved)}:
            return _array(saved)
        case {"shape": {"dim": list(dims)}}:
            return [int(dim.get("size", 0)) for dim in dims]
        case {"list": dict(lists)}:
            return [_attribute(key, {kind: item}) for kind, items in lists.items() for item in items]
    raise BadFileError(f"the attribute {key!r:.60} of its NodeDef cannot be read")
