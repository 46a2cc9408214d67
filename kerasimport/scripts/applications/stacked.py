"""VGG, ResNet and DenseNet: stages of like blocks."""

from collections.abc import Sequence
from functools import partial
from string import ascii_lowercase

from kerasimport.scripts.applications.sketch import Family, Sketch
from kerasimport.spec.releases import since

_WIDTHS = (64, 128, 256, 512, 512)


def vgg(depths: Sequence[int], add: Sketch, x: object) -> object:
    for stage, (width, depth) in enumerate(zip(_WIDTHS, depths, strict=True), 1):
        for n in range(1, depth + 1):
            x = add("Conv2D", x, width, 3, padding="same", activation="relu", name=f"block{stage}_conv{n}")
        x = add("MaxPooling2D", x, 2, name=f"block{stage}_pool")
    if not add.has_top:
        return add.pooled(x)
    x = add("Flatten", x, name="flatten")
    for name in ("fc1", "fc2"):
        x = add("Dense", x, 4096, activation="relu", name=name)
    return add.classified(x)


def _normalized(add: Sketch, x: object, prefix: str, activates: bool = True) -> object:
    x = add("BatchNormalization", x, epsilon=1.001e-5, name=f"{prefix}bn")
    return add("Activation", x, "relu", name=f"{prefix}relu") if activates else x


def _residual_stem(add: Sketch, x: object, normalizes: bool) -> object:
    x = add("Conv2D", add("ZeroPadding2D", x, 3, name="conv1_pad"), 64, 7, strides=2, name="conv1_conv")
    x = _normalized(add, x, "conv1_") if normalizes else x
    return add("MaxPooling2D", add("ZeroPadding2D", x, 1, name="pool1_pad"), 3, strides=2, name="pool1_pool")


def resnet(depths: Sequence[int], add: Sketch, x: object) -> object:
    def step(x: object, name: str, width: int, size: int, stride: int, activates: bool) -> object:
        x = add("Conv2D", x, width, size, strides=stride, padding="same", name=f"{name}_conv")
        return _normalized(add, x, f"{name}_", activates)

    x = _residual_stem(add, x, normalizes=True)
    for stage, (width, depth) in enumerate(zip(_WIDTHS, depths, strict=False), 2):
        for n in range(1, depth + 1):
            name, stride = f"conv{stage}_block{n}", 2 if n == 1 and stage > 2 else 1
            shortcut = step(x, f"{name}_0", 4 * width, 1, stride, False) if n == 1 else x
            x = step(step(x, f"{name}_1", width, 1, stride, True), f"{name}_2", width, 3, 1, True)
            x = add("Add", [shortcut, step(x, f"{name}_3", 4 * width, 1, 1, False)], name=f"{name}_add")
            x = add("Activation", x, "relu", name=f"{name}_out")
    return add.ended(x, "probs", names_pooling=True)


def resnet50(add: Sketch, x: object) -> object:
    """Until TensorFlow 2 there were two of this name, which differ in their epsilon."""
    return (_first_resnet50 if "res2a_branch2a" in add.stored_names else partial(resnet, (3, 4, 6, 3)))(
        add, x
    )


def _first_resnet50(add: Sketch, x: object) -> object:
    def step(x: object, name: str, width: int, size: int, stride: int, activates: bool) -> object:
        x = add("Conv2D", x, width, size, strides=stride, padding="same", name=f"res{name}")
        x = add("BatchNormalization", x, name=f"bn{name}")
        return add("Activation", x, "relu") if activates else x

    x = add("Conv2D", add("ZeroPadding2D", x, 3, name="conv1_pad"), 64, 7, strides=2, name="conv1")
    x = add("Activation", add("BatchNormalization", x, name="bn_conv1"), "relu")
    x = add("MaxPooling2D", add("ZeroPadding2D", x, 1, name="pool1_pad"), 3, strides=2)
    for stage, (width, depth) in enumerate(zip(_WIDTHS, (3, 4, 6, 3), strict=False), 2):
        for letter in ascii_lowercase[:depth]:
            name, stride = f"{stage}{letter}_branch", 2 if letter == "a" and stage > 2 else 1
            y = step(step(x, f"{name}2a", width, 1, stride, True), f"{name}2b", width, 3, 1, True)
            y = step(y, f"{name}2c", 4 * width, 1, 1, False)
            shortcut = step(x, f"{name}1", 4 * width, 1, stride, False) if letter == "a" else x
            x = add("Activation", add("Add", [y, shortcut]), "relu")
    return add.ended(x, "fc1000")


def resnet_v2(depths: Sequence[int], add: Sketch, x: object) -> object:
    x = _residual_stem(add, x, normalizes=False)
    for stage, (width, depth) in enumerate(zip(_WIDTHS, depths, strict=False), 2):
        for n in range(1, depth + 1):
            name, stride = f"conv{stage}_block{n}_", 2 if n == depth and stage < 5 else 1
            y = _normalized(add, x, f"{name}preact_")
            if n == 1:
                x = add("Conv2D", y, 4 * width, 1, name=f"{name}0_conv")
            elif stride > 1:
                x = add("MaxPooling2D", x, 1, strides=stride)
            y = _normalized(
                add, add("Conv2D", y, width, 1, use_bias=False, name=f"{name}1_conv"), f"{name}1_"
            )
            y = add("ZeroPadding2D", y, 1, name=f"{name}2_pad")
            y = add("Conv2D", y, width, 3, strides=stride, use_bias=False, name=f"{name}2_conv")
            y = add("Conv2D", _normalized(add, y, f"{name}2_"), 4 * width, 1, name=f"{name}3_conv")
            x = add("Add", [x, y], name=f"{name}out")
    return add.ended(_normalized(add, x, "post_"), "probs", names_pooling=True)


def densenet(depths: Sequence[int], add: Sketch, x: object) -> object:
    def step(x: object, before: str, name: str, width: int, size: int) -> object:
        return add(
            "Conv2D", _normalized(add, x, before), width, size, padding="same", use_bias=False, name=name
        )

    first, width = "conv1_" if add.writer.forbids_slashes_in_names else "conv1/", 64
    x = add("Conv2D", add("ZeroPadding2D", x, 3), width, 7, strides=2, use_bias=False, name=f"{first}conv")
    x = add("MaxPooling2D", add("ZeroPadding2D", _normalized(add, x, first), 1), 3, strides=2, name="pool1")
    for stage, depth in enumerate(depths, 2):
        for n in range(1, depth + 1):
            name, width = f"conv{stage}_block{n}_", width + 32
            y = step(step(x, f"{name}0_", f"{name}1_conv", 128, 1), f"{name}1_", f"{name}2_conv", 32, 3)
            x = add("Concatenate", [x, y], name=f"{name}concat")
        if stage < 5:
            x = step(x, f"pool{stage}_", f"pool{stage}_conv", width := width // 2, 1)
            x = add("AveragePooling2D", x, 2, name=f"pool{stage}_pool")
    return add.ended(_normalized(add, x, ""), "fc1000", names_pooling=True)


_RESNETS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_DENSENETS = {121: (6, 12, 24, 16), 169: (6, 12, 32, 32), 201: (6, 12, 48, 32)}
FAMILIES = {
    "VGG16": Family("vgg16", partial(vgg, (2, 2, 3, 3, 3)), releases=since(2)),
    "VGG19": Family("vgg19", partial(vgg, (2, 2, 4, 4, 4)), releases=since(2)),
    **{f"ResNet{n}": Family(f"resnet{n}", partial(resnet, each)) for n, each in _RESNETS.items()},
    "ResNet50": Family("resnet50", resnet50),
    **{f"ResNet{n}V2": Family(f"resnet{n}v2", partial(resnet_v2, each)) for n, each in _RESNETS.items()},
    **{f"DenseNet{n}": Family(f"densenet{n}", partial(densenet, each)) for n, each in _DENSENETS.items()},
}
