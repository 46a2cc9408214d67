"""The modes of `keras.applications.imagenet_utils.preprocess_input`, for tensors and for arrays."""

from collections.abc import Callable
from typing import TypeVar

from kerasimport.ir import NDArray, Tensor

Pixels = TypeVar("Pixels", Tensor, NDArray)

MODES = ("tf", "torch", "caffe")
DEVIATIONS = (0.229, 0.224, 0.225)  # Of red, green and blue, from 0 to 1.
# The modules of `keras.applications`, by the mode that each uses. Some models scale their inputs themselves.
APPLICATIONS = {
    "caffe": "resnet,resnet50,vgg16,vgg19",
    "tf": "inception_resnet_v2,inception_v3,xception,mobilenet,mobilenet_v2,nasnet,resnet_v2",
    "torch": "densenet",
    "": "convnext,efficientnet,efficientnet_v2,mobilenet_v3,regnet,resnet_rs",
}


def scaled(x: Pixels, mode: str, constant: Callable[[list[float]], Pixels]) -> Pixels:
    """`x` holds red, green and blue from 0 to 255 on its last axis. `constant` makes a value of its kind."""
    if mode == "tf":
        return x / 127.5 - 1
    if mode == "torch":
        return (x / 255 - constant([0.485, 0.456, 0.406])) / constant([*DEVIATIONS])
    return x[..., ::-1] - constant([103.939, 116.779, 123.68])
