"""Tells Keras 3's op nodes from layers in an .h5 file, which saves no `module`."""

import re
from collections.abc import Collection

from kerasimport.spec.entries import Saved

# In 3.8 these save no name among their settings, and neither need a custom layer.
_OPS_WITH_SETTINGS = frozenset(
    """All Any Append Arange Argmax Argmin Argsort Array Average AveragePool BatchNorm BroadcastTo Cast
    Celu Clip Concatenate Conv ConvTranspose ConvertToTensor CountNonzero Cumprod Cumsum DepthToSpace
    DepthwiseConv Diagonal Diff DotProductAttention Einsum Elu ExpandDims ExtractPatches Flip Full
    FullLike Gelu Glu HardShrink Isclose LayerNorm LeakyRelu Linspace LogSoftmax Logsumexp Max MaxPool
    Mean Median Meshgrid Min Moments Moveaxis NanToNum Norm Normalize OneHot OnesLike Pad Prod Ptp
    RGBToGrayscale RMSNorm ReLU Repeat Reshape Resize Roll Rot90 Round Slice SoftShrink Softmax Sort
    SpaceToDepth Split Squareplus Squeeze Stack Std Sum Swapaxes Take TakeAlongAxis Tensordot Threshold
    Tile TopK Trace Transpose Tril Triu Unstack Var ZerosLike CropImages ExtractSequences PadImages RGBToHSV
    """.split()  # noqa: SIM905
)
_IS_LAYER = "is_layer"
_OP_MODULE = re.compile(r"keras(_core)?(\.src)?\.(ops|activations)(\..*)?")
_LAYERS_WITHOUT_TRAINABLE = ("Discretization", "HashedCrossing", *(f"SpatialDropout{n}D" for n in (1, 2, 3)))


def is_op_module(module: object) -> bool:
    return bool(_OP_MODULE.fullmatch(str(module)))


def mark_layers(model: object, layer_names: Collection[str]) -> None:
    """An .h5 file has a group for each of the model's layers, and none for its ops."""
    match model:
        case {"config": {"layers": list(entries), "input_layers": _}}:
            for entry in entries:
                match entry:
                    case {"config": {"trainable": _}}:
                        pass
                    case {"name": str(name)} if name in layer_names:
                        entry[_IS_LAYER] = True


def looks_like_op(saved: Saved, config: Saved) -> bool:
    """An op lacks the `trainable` that nearly every layer's config has beside its name."""
    if saved["class_name"] in _LAYERS_WITHOUT_TRAINABLE or _IS_LAYER in saved:
        return False
    if "module" in saved or not saved.get("inbound_nodes") or {"trainable", "layers"} & config.keys():
        return False
    return "name" in config or saved["class_name"] in _OPS_WITH_SETTINGS
