"""MobileNet and EfficientNet: depthwise convolutions, in widths that a factor scales."""

import math
from functools import partial
from string import ascii_lowercase

from kerasimport.dialects import imagenet
from kerasimport.scripts.applications.sketch import Family, Sketch
from kerasimport.spec.releases import since

_AT_THE_END = ((0, 1), (0, 1))


def _rounded(width: float) -> int:
    """To a multiple of 8, and at most a tenth below."""
    near = max(8, int(width + 4) // 8 * 8)
    return near + 8 * (near < 0.9 * width)


class _Halving:
    """Pads for a stride of 2 as "same" would. An open size is taken to be even."""

    def __init__(self, add: Sketch, x: object) -> None:
        self._add, self.sizes = add, add.sizes(x)

    def padded(self, x: object, window: int, name: str) -> object:
        is_odd = [self.sizes[0] is not None and bool((size or 0) % 2) for size in self.sizes]
        self.halve()
        padding = tuple((window // 2 - (not odd), window // 2) for odd in is_odd)
        return self._add("ZeroPadding2D", x, padding, name=name)

    def halve(self) -> None:
        self.sizes = [size and (size + 1) // 2 for size in self.sizes]


def _name_by_size(add: Sketch, usual: tuple[int, ...]) -> None:
    rows, columns = add.python.items(add.input_shape)[:2]
    rows = 224 if add["weights"] == "imagenet" and (rows != columns or rows not in usual) else rows
    add.name += f"_{add.number('alpha'):.2f}_{rows if isinstance(rows, int) else None}"


def _pads_first(add: Sketch, name: str, sizes: list[int | None]) -> bool:
    """TensorFlow 2.3 did and 2.4 did not, but both call their Keras 2.4.0. Only odd sizes differ by it."""
    if name in add.stored_names or add.writer.pads_before_mobilenet:
        return True
    is_nested = add.name in add.stored_names
    if add.writer.release.name == "2.4.0" and is_nested and any(n is None or n % 2 for n in sizes):
        add.python.context.warn(
            f"{add.path} is built as in TensorFlow 2.4. In 2.3 it treated images of odd sizes differently."
        )
    return False


def mobilenet(add: Sketch, x: object) -> object:
    def finished(x: object, name: str) -> object:
        return add("ReLU", add("BatchNormalization", x, name=f"{name}_bn"), 6.0, name=f"{name}_relu")

    _name_by_size(add, (128, 160, 192, 224))
    alpha, is_padded = add.number("alpha"), _pads_first(add, "conv1_pad", add.sizes(x))
    x = add("ZeroPadding2D", x, _AT_THE_END, name="conv1_pad") if is_padded else x
    x = finished(add("Conv2D", x, int(32 * alpha), 3, **_window(2, is_padded), name="conv1"), "conv1")
    for n, width in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024), 1):
        halves = n in (2, 4, 6, 12)
        x = add("ZeroPadding2D", x, _AT_THE_END, name=f"conv_pad_{n}") if halves else x
        settings = _window(1 + halves, halves) | {"depth_multiplier": add["depth_multiplier"]}
        x = finished(add("DepthwiseConv2D", x, 3, **settings, name=f"conv_dw_{n}"), f"conv_dw_{n}")
        x = add("Conv2D", x, int(width * alpha), 1, use_bias=False, name=f"conv_pw_{n}")
        x = finished(x, f"conv_pw_{n}")
    if not add.has_top:
        return add.pooled(x)
    if add.writer.pools_mobilenet_without_reshaping:
        x = add("GlobalAveragePooling2D", x, keepdims=True)
    else:
        x = add("Reshape", add("GlobalAveragePooling2D", x), (1, 1, int(1024 * alpha)), name="reshape_1")
    x = add("Conv2D", add("Dropout", x, add["dropout"], name="dropout"), add["classes"], 1, name="conv_preds")
    x = add("Reshape", x, (add["classes"],), name="reshape_2")
    return add(
        "Activation", x, add["classifier_activation"], name=add.stored_or("act_softmax", "predictions")
    )


def _window(stride: int, is_padded: bool) -> dict[str, object]:
    return {"strides": stride, "padding": "valid" if is_padded else "same", "use_bias": False}


def mobilenet_v2(add: Sketch, x: object) -> object:
    def finished(x: object, normalized: str, activated: str = "") -> object:
        x = add("BatchNormalization", x, momentum=0.999, name=normalized)
        return add("ReLU", x, 6.0, name=activated) if activated else x

    _name_by_size(add, (96, 128, 160, 192, 224))
    alpha, halving = add.number("alpha"), _Halving(add, x)
    if is_padded := _pads_first(add, "Conv1_pad", [size and 0 for size in halving.sizes]):
        x = halving.padded(x, 3, "Conv1_pad")
    else:
        halving.halve()
    x = add("Conv2D", x, before := _rounded(32 * alpha), 3, **_window(2, is_padded), name="Conv1")
    x = finished(x, "bn_Conv1", "Conv1_relu")
    for n, full in enumerate((16, *[24] * 2, *[32] * 3, *[64] * 4, *[96] * 3, *[160] * 3, 320)):
        name, halves = f"block_{n}_" if n else "expanded_conv_", n in (1, 3, 6, 13)
        y, width = x, _rounded(int(full * alpha))
        if n:
            y = add("Conv2D", y, 6 * before, 1, use_bias=False, name=f"{name}expand")
            y = finished(y, f"{name}expand_BN", f"{name}expand_relu")
        y = halving.padded(y, 3, f"{name}pad") if halves else y
        y = add("DepthwiseConv2D", y, 3, **_window(1 + halves, halves), name=f"{name}depthwise")
        y = finished(y, f"{name}depthwise_BN", f"{name}depthwise_relu")
        y = finished(add("Conv2D", y, width, 1, use_bias=False, name=f"{name}project"), f"{name}project_BN")
        x, before = add("Add", [x, y], name=f"{name}add") if width == before and not halves else y, width
    x = add("Conv2D", x, _rounded(1280 * max(alpha, 1)), 1, use_bias=False, name="Conv_1")
    x = finished(x, "Conv_1_bn", "out_relu")
    return add.classified(add("GlobalAveragePooling2D", x), "Logits") if add.has_top else add.pooled(x)


# Each stage's window, depth, width and first stride.
_STAGES = (
    (3, 1, 16, 1), (3, 2, 24, 2), (5, 2, 40, 2), (3, 3, 80, 2), (5, 3, 112, 1), (5, 4, 192, 2), (3, 1, 320, 1)
)  # fmt: skip


def efficientnet(widening: float, deepening: float, dropout: float, add: Sketch, x: object) -> object:
    def finished(x: object, prefix: str) -> object:
        x = add("BatchNormalization", x, name=f"{prefix}bn")
        return add("Activation", x, "swish", name=f"{prefix}activation")

    def excited(x: object, name: str, inner: int, width: int) -> object:
        y = add("GlobalAveragePooling2D", x, name=f"{name}squeeze")
        y = add("Reshape", y, (1, 1, width), name=f"{name}reshape")
        y = add("Conv2D", y, inner, 1, activation="swish", name=f"{name}reduce")
        y = add("Conv2D", y, width, 1, activation="sigmoid", name=f"{name}expand")
        return add("Multiply", [x, y], name=f"{name}excite")

    halving, before = _Halving(add, x), _rounded(32 * widening)
    x = halving.padded(_scaled(add, x), 3, "stem_conv_pad")
    x = finished(add("Conv2D", x, before, 3, **_window(2, True), name="stem_conv"), "stem_")
    blocks = [
        (f"block{stage}{letter}_", window, _rounded(full * widening), stride == 2 and letter == "a")
        for stage, (window, depth, full, stride) in enumerate(_STAGES, 1)
        for letter in ascii_lowercase[: math.ceil(depth * deepening)]
    ]
    for n, (name, window, width, halves) in enumerate(blocks):
        y, inner = x, before if name.startswith("block1") else 6 * before
        if inner != before:
            y = add("Conv2D", y, inner, 1, use_bias=False, name=f"{name}expand_conv")
            y = finished(y, f"{name}expand_")
        y = halving.padded(y, window, f"{name}dwconv_pad") if halves else y
        y = add("DepthwiseConv2D", y, window, **_window(1 + halves, halves), name=f"{name}dwconv")
        y = excited(finished(y, name), f"{name}se_", before // 4, inner)
        y = add("Conv2D", y, width, 1, use_bias=False, name=f"{name}project_conv")
        y = add("BatchNormalization", y, name=f"{name}project_bn")
        if width == before and not halves:
            if rate := add.number("drop_connect_rate") * n / len(blocks):
                y = add("Dropout", y, rate, noise_shape=(None, 1, 1, 1), name=f"{name}drop")
            y = add("Add", [y, x], name=f"{name}add")
        x, before = y, width
    x = finished(add("Conv2D", x, _rounded(1280 * widening), 1, use_bias=False, name="top_conv"), "top_")
    if not add.has_top:
        return add.pooled(x, is_named=True)
    x = add("GlobalAveragePooling2D", x, name="avg_pool")
    return add.classified(add("Dropout", x, dropout, name="top_dropout"))


def _scaled(add: Sketch, x: object) -> object:
    """ImageNet's weights hold deviations for variances, for which later releases make up."""
    x = add("Normalization", add("Rescaling", x, 1 / 255), axis=3)
    is_pretrained = add.python.operate("==", add["weights"], "imagenet")
    if not add.writer.rescales_efficientnet or not add.python.truth(is_pretrained):
        return x
    roots = [math.sqrt(deviation) for deviation in imagenet.DEVIATIONS]
    if add.writer.rescales_efficientnet_by_an_op:
        return add.python.operate("/", x, roots)
    return add("Rescaling", x, [1 / root for root in roots])


# Width, depth, size and dropout.
_EFFICIENTNETS = (
    (1.0, 1.0, 224, 0.2), (1.0, 1.1, 240, 0.2), (1.1, 1.2, 260, 0.3), (1.2, 1.4, 300, 0.3),
    (1.4, 1.8, 380, 0.4), (1.6, 2.2, 456, 0.4), (1.8, 2.6, 528, 0.5), (2.0, 3.1, 600, 0.5),
)  # fmt: skip
_FIRST: dict[str, object] = {"input_shape": None, "alpha": 1.0}
FAMILIES = {
    "MobileNet": Family(
        "mobilenet", mobilenet, first_arguments=_FIRST | {"depth_multiplier": 1, "dropout": 1e-3}
    ),
    "MobileNetV2": Family("mobilenetv2", mobilenet_v2, first_arguments=_FIRST),
} | {
    f"EfficientNetB{n}": Family(
        f"efficientnetb{n}",
        partial(efficientnet, width, depth, dropout),
        size,
        since(2, 4),
        keywords={"drop_connect_rate": 0.2},
    )
    for n, (width, depth, size, dropout) in enumerate(_EFFICIENTNETS)
}
