"""Convolution, pooling and resizing, with the channels first."""

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.export.ports import channels_first
from kerasimport.export.torch.builder import Builder, rule
from kerasimport.export.torch.rules.shaping import padded
from kerasimport.export.torch.script import TorchValue
from kerasimport.export.torch.spelling import as_tuple, call, per_axis, subscript, unless
from kerasimport.ir import ConvolutionMode, Shape, Tensor, Window
from kerasimport.ir import primitives as p


def _rank(x: Tensor) -> int:
    if not 1 <= x.ndim - 2 <= 3:
        raise UnsupportedError(f"PyTorch's windows have 1 to 3 axes, not {x.ndim - 2}")
    return x.ndim - 2


def _bordered(g: Builder, x: str, window: Window, sizes: Shape, value: str | None = None) -> str:
    """`x` with the window's padding in place."""
    pads = window.pads(sizes)
    if all(isinstance(n, int) for pair in pads for n in pair):
        return padded(g, x, pads, value)
    return call("pad_same", x, as_tuple(window.reach), as_tuple(window.strides), value=value)


def _convolved(
    g: Builder, kind: str, x: str, kernel: Tensor, bias: Tensor | None, channels: Shape, **options: object
) -> str:
    rank = kernel.ndim - 2
    weight, biases = ops.transpose(kernel, (rank + 1, rank, *range(rank))), [] if bias is None else [bias]
    if not g.can_hold(weight, *biases):
        function = f"F.{kind.lower().replace('trans', '_trans')}{rank}d"
        return call(function, x, *map(g.read, (weight, *biases)), **options)
    size, has_bias = per_axis(kernel.shape[:rank]), None if biases else False
    constructor = call(f"nn.{kind}{rank}d", *channels, size, **options, bias=has_bias)
    return call(g.module("conv", constructor, weight=weight, bias=bias), x)


@rule(p.Conv)
def conv(g: Builder, op: p.Conv, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> TorchValue:
    axes, window = channels_first(_rank(x) + 2), op.window
    text, pads = g.read(x, axes), window.pads(x.shape[1:-1])
    is_even = all(isinstance(front, int) and front == behind for front, behind in pads)
    y = _convolved(
        g, "Conv", text if is_even else _bordered(g, text, window, x.shape[1:-1]), kernel, bias,
        (kernel.shape[-2] * op.groups, kernel.shape[-1]),
        stride=unless(per_axis(window.strides), 1),
        padding=unless(per_axis([front for front, _ in pads]), 0) if is_even else None,
        dilation=unless(per_axis(window.dilation), 1),
        groups=unless(op.groups, 1),
    )  # fmt: skip
    return TorchValue(y, axes)


@rule(p.ConvTranspose)
def conv_transpose(
    g: Builder, op: p.ConvTranspose, x: Tensor, kernel: Tensor, bias: Tensor | None = None
) -> TorchValue:
    """PyTorch cuts as much from both ends, and can give less than a stride back. The rest is done after."""
    axes, window = channels_first(_rank(x) + 2), op.window
    evenly, extra, rest = [], [], []
    for (front, behind), stride in zip(op.crop, window.strides, strict=True):
        evenly.append(max(min(front, behind + stride - 1), 0))
        extra.append(min(max(evenly[-1] - behind, 0), stride - 1))
        rest.append((front - evenly[-1], behind - evenly[-1] + extra[-1]))
    appends = any(n < 0 for pair in rest for n in pair)  # Those cells get the bias, too.
    y = _convolved(
        g, "ConvTranspose", g.read(x, axes), kernel, None if appends else bias, kernel.shape[:-3:-1],
        stride=unless(per_axis(window.strides), 1),
        padding=unless(per_axis(evenly), 0),
        output_padding=unless(per_axis(extra), 0),
        dilation=unless(per_axis(window.dilation), 1),
    )  # fmt: skip
    if not appends:
        return TorchValue(
            subscript(y, [":", ":", *(f"{front or ''}:{-behind or ''}" for front, behind in rest)]), axes
        )
    y = padded(g, y, [(-front, -behind) for front, behind in rest])
    return TorchValue(y if bias is None else f"{y} + {g.read(bias, (0, *range(-len(rest), 0)))}", axes)


@rule(p.Pool)
def pool(g: Builder, op: p.Pool, x: Tensor) -> TorchValue:
    rank, window, sizes = _rank(x), op.window, x.shape[1:-1]
    axes, is_max = channels_first(x.ndim), op.function == "max"
    text, options = g.read(x, axes), _own_padding(window, sizes)
    if not is_max and any(map(any, window.pads(sizes))):
        # In three dimensions, PyTorch refuses a window that is larger than the input without its padding.
        if options is None or rank == 3:
            pads = g.shape(n for pair in window.pads(sizes)[::-1] for n in pair)
            arguments = text, as_tuple(window.size), as_tuple(window.strides), pads
            return TorchValue(call("average_real_cells", f"F.avg_pool{rank}d", *arguments), axes)
        options["count_include_pad"] = False
    if options is None:
        text = _bordered(g, text, window, sizes, "-torch.inf")
    size = per_axis(window.size)
    stride = unless(per_axis(window.strides), size)
    constructor = call(f"nn.{'Max' if is_max else 'Avg'}Pool{rank}d", size, stride=stride, **options or {})
    return TorchValue(call(g.module("pool", constructor), text), axes)


def _own_padding(window: Window, sizes: Shape) -> dict[str, object] | None:
    """The settings with which PyTorch's pooling has just these windows, if there are any."""
    is_same = window.mode is ConvolutionMode.SAME
    fronts = [
        0 if is_same and n <= 2 else front
        for n, (front, _) in zip(window.size, window.pads(sizes), strict=True)
    ]
    if not all(
        isinstance(front, int) and 2 * front <= n for front, n in zip(fronts, window.size, strict=True)
    ):
        return None
    for ceil in (False, True):
        axes = zip(sizes, fronts, window.size, window.strides, strict=True)
        outputs = tuple(
            (size + 2 * front - n + (step - 1) * ceil) // step + 1 for size, front, n, step in axes
        )
        if outputs == window.output_sizes(sizes):
            return {"padding": unless(per_axis(fronts), 0), "ceil_mode": ceil or None}
    return None


@rule(p.Repeat)
def repeat(g: Builder, op: p.Repeat, x: Tensor) -> TorchValue:
    if x.dtype.kind == "f" and x.ndim <= 5:
        axes = channels_first(x.ndim)
        # "nearest" multiplies by the factor's reciprocal, which only for these is exact.
        mode = None if all(factor.bit_count() == 1 for factor in op.factors) else '"nearest-exact"'
        module = g.module("upsample", call("nn.Upsample", scale_factor=per_axis(op.factors), mode=mode))
        return TorchValue(call(module, g.read(x, axes)), axes)
    axes = g.order(x)
    repeats = [
        f".repeat_interleave({n}, {axes.index(axis)})" for axis, n in enumerate(op.factors, 1) if n > 1
    ]
    return TorchValue(g.read(x, axes) + "".join(repeats), axes)


@rule(p.Interpolate)
def interpolate(g: Builder, op: p.Interpolate, x: Tensor) -> TorchValue:
    """Linear. The cubic kernel is not PyTorch's, and has been spelt out."""
    axes = channels_first(4)
    text, size = g.read(x, axes), g.shape(op.sizes)
    if op.coordinates == "asymmetric":
        return TorchValue(call("resize_from_corner", text, size), axes)
    corners = op.coordinates == "align_corners" or None
    return TorchValue(call("F.interpolate", text, size, mode='"bilinear"', align_corners=corners), axes)
