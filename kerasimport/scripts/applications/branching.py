"""Inception and Xception. Most of their layers have no names, so the order of making them counts."""

from kerasimport.scripts.applications.sketch import Family, Sketch
from kerasimport.spec.releases import since

Size = int | tuple[int, int]
_ROW, _COLUMN = (1, 7), (7, 1)


def inception(add: Sketch, x: object) -> object:
    def chain(x: object, *steps: tuple[int, Size], padding: str = "same", stride: int = 1) -> object:
        for width, size in steps:
            x = add("Conv2D", x, width, size, strides=stride, padding=padding, use_bias=False)
            x = add("Activation", add("BatchNormalization", x, scale=False), "relu")
        return x

    def halved(x: object, width: int = 0) -> object:
        return (
            chain(x, (width, 3), padding="valid", stride=2) if width else add("MaxPooling2D", x, 3, strides=2)
        )

    def averaged(x: object, width: int) -> object:
        return chain(add("AveragePooling2D", x, 3, strides=1, padding="same"), (width, 1))

    def mixed(name: str | None, *branches: object) -> object:
        return add("Concatenate", list(branches), name=name)

    def forked(name: str | None, x: object) -> object:
        return mixed(name, chain(x, (384, (1, 3))), chain(x, (384, (3, 1))))

    x = halved(chain(chain(halved(x, 32), (32, 3), padding="valid"), (64, 3)))
    x = halved(chain(x, (80, 1), (192, 3), padding="valid"))
    for n, width in enumerate((32, 64, 64)):
        branches = chain(x, (64, 1)), chain(x, (48, 1), (64, 5)), chain(x, (64, 1), (96, 3), (96, 3))
        x = mixed(f"mixed{n}", *branches, averaged(x, width))
    x = mixed("mixed3", halved(x, 384), halved(chain(x, (64, 1), (96, 3)), 96), halved(x))
    for n, width in enumerate((128, 160, 160, 192), 4):
        x = mixed(
            f"mixed{n}",
            chain(x, (192, 1)),
            chain(x, (width, 1), (width, _ROW), (192, _COLUMN)),
            chain(x, (width, 1), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW)),
            averaged(x, 192),
        )
    short = halved(chain(x, (192, 1)), 320)
    x = mixed("mixed8", short, halved(chain(x, (192, 1), (192, _ROW), (192, _COLUMN)), 192), halved(x))
    for n in range(2):
        x = mixed(
            f"mixed{9 + n}",
            chain(x, (320, 1)),
            forked(f"mixed9_{n}", chain(x, (384, 1))),
            forked(None, chain(x, (448, 1), (384, 3))),
            averaged(x, 192),
        )
    return add.ended(x)


def xception(add: Sketch, x: object) -> object:
    def activated(x: object, name: str) -> object:
        return add("Activation", x, "relu", name=f"{name}_act")

    def separable(x: object, name: str, width: int) -> object:
        x = add("SeparableConv2D", x, width, 3, padding="same", use_bias=False, name=name)
        return add("BatchNormalization", x, name=f"{name}_bn")

    for name, width, stride in (("block1_conv1", 32, 2), ("block1_conv2", 64, 1)):
        x = add("Conv2D", x, width, 3, strides=stride, use_bias=False, name=name)
        x = activated(add("BatchNormalization", x, name=f"{name}_bn"), name)
    for block, widths in enumerate([(128, 128), (256, 256), (728, 728), *[(728,) * 3] * 8, (728, 1024)], 2):
        shortcut, halves = x, len(widths) == 2
        if halves:
            shortcut = add("Conv2D", x, widths[-1], 1, strides=2, padding="same", use_bias=False)
            shortcut = add("BatchNormalization", shortcut)
        for n, width in enumerate(widths, 1):
            name = f"block{block}_sepconv{n}"
            x = separable(x if (block, n) == (2, 1) else activated(x, name), name, width)
        if halves:
            x = add("MaxPooling2D", x, 3, strides=2, padding="same", name=f"block{block}_pool")
        x = add("Add", [x, shortcut])
    for name, width in (("block14_sepconv1", 1536), ("block14_sepconv2", 2048)):
        x = activated(separable(x, name, width), name)
    return add.ended(x)


FAMILIES = {
    "InceptionV3": Family("inception_v3", inception, 299, since(2, 0, 8)),
    "Xception": Family("xception", xception, 299, since(2, 0, 8)),
}
