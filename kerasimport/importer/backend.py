"""The functions whose numbers depend on the backend that wrote the file, as a converter calls them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kerasimport import dialects, ops
from kerasimport.dialects import Context, resizing, same_padding
from kerasimport.ir import ConvolutionMode, Dim, Tensor, Window
from kerasimport.support.frozen import frozen


@frozen
class Backend:
    """Images and volumes have their channels last."""

    context: Context

    def call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """A function of the table, such as "K.batch_dot", as the writer computed it."""
        return self.context.settle(dialects.call(self.context, name, args, kwargs))

    def bordered(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        """A convolution's input and window. A border that no mode describes is put on here."""
        padded = same_padding.convolution_input(self.context.writer, x, window)
        return (x, window) if padded is None else (padded, replace(window, mode=ConvolutionMode.TRUNCATE))

    def conv_transpose(
        self, x: Tensor, kernel: Tensor, window: Window, extra: Sequence[int] | None
    ) -> Tensor:
        """`extra` is Keras's `output_padding`."""
        if crops := same_padding.transposed_crops(self.context.writer, window, extra):
            return ops.conv_transpose(x, kernel, window.strides, crops, window.dilation)
        border = window.padding or window.mode
        return ops.conv_transpose(x, kernel, window.strides, border, window.dilation, extra)

    def pool(self, x: Tensor, window: Window, averages: bool) -> Tensor:
        writer, border = self.context.writer, window.padding or window.mode
        if (y := same_padding.unusual_pool(writer, x, window, averages)) is not None:
            return y
        if averages and border is not ConvolutionMode.TRUNCATE and x.ndim < 5 and writer.averages_padding:
            x, border = ops.pad(x, [(0, 0), *window.pads(x.shape[1:-1]), (0, 0)]), ConvolutionMode.TRUNCATE
        return (ops.average_pool if averages else ops.max_pool)(x, window.size, window.strides, border)

    def resize(
        self, x: Tensor, size: Sequence[Dim], method: str, antialias: bool = False, rounds: bool = False
    ) -> Tensor:
        """With `rounds`, integers stay integers."""
        pixels = math.prod(side for side in size if isinstance(side, int))
        self.context.limits.check("tensor_elements", pixels, "The number of pixels in a resized image")
        resize = resizing.resize_integers if rounds else resizing.resize_like_backend
        return resize(self.context, x, size, method, antialias)

    def pad_to_aspect(self, x: Tensor, size: Sequence[Dim], value: float) -> Tensor:
        return resizing.pad_like_backend(self.context, x, size, value)
