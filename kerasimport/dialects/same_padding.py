"""The `same` padding of Keras 3 on PyTorch, and of TF.js in three dimensions.

Each function gives None where the usual formula holds, and asks the writer only where it does not.
"""

import itertools
from collections.abc import Sequence

from kerasimport import ops
from kerasimport.ir import ConvolutionMode, Dim, Shape, Tensor, Window, sizes
from kerasimport.ir.convolution import Padding, transposed_crop
from kerasimport.spec.writer import Writer

_MOST_REMAINDERS = 16


def convolution_input(writer: Writer, x: Tensor, window: Window) -> Tensor | None:
    """`x` with its border, for a convolution without padding."""
    if _centres_volume(writer, window):
        return _with_zeros(x, _signed_pads(window, x.shape[1:-1]))
    if max(window.strides) > 1 and _is_misplaced(window, x) and writer.torch_misplaces_padding:
        return _with_zeros(x, _early_pads(window, x.shape[1:-1]))
    return None


def unusual_pool(writer: Writer, x: Tensor, window: Window, averages: bool) -> Tensor | None:
    if window.mode is not ConvolutionMode.SAME:
        return None
    extents, geometry = x.shape[1:-1], (window.size, window.strides)
    if _centres_volume(writer, window):
        pads = _signed_pads(window, extents)
        if averages:
            return _average_of_cells(x, pads, window)
        return ops.max_pool(_with_edges(x, pads), *geometry)
    is_uneven = averages and 0 in [_is_even(_signed_pads(window, each)) for each in _cases(window, extents)]
    if averages and not writer.undoubted.pads_averages_like_maxima:
        return _first_average(x, window) if is_uneven and writer.torch_averages_zeros else None
    is_early = _is_misplaced(window, x) and writer.torch_misplaces_padding
    if not is_early and not (is_uneven and writer.torch_averages_edges):
        return None
    pads = _early_pads(window, extents) if is_early else window.pads(extents)
    if not averages:
        return ops.max_pool(_with_edges(x, pads), *geometry)
    repeated, is_even = ops.average_pool(_with_edges(x, pads), *geometry), _is_even(pads)
    if is_even == 0:
        return repeated
    return ops.where(ops.constant(is_even) > 0, _average_of_cells(x, pads, window), repeated)


def transposed_crops(
    writer: Writer, window: Window, output_padding: Sequence[int] | None
) -> list[tuple[int, int]] | None:
    if _centres_volume(writer, window):
        totals = [reach - stride for reach, stride in zip(window.reach, window.strides, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    # PyTorch cuts both ends alike and may append less than a stride, so Keras rounds the cut up.
    crops, usual = [], []
    for axis, (reach, stride) in enumerate(zip(window.reach, window.strides, strict=True)):
        extra = None if output_padding is None else output_padding[axis]
        usual.append(transposed_crop(window.mode, reach, stride, extra))
        total = sum(usual[-1])
        cut = max(-(-total // 2), 0)
        crops.append((cut, cut - min(2 * cut - total, stride - 1)))
    return crops if crops != usual and writer.torch_shifts_transposed_windows else None


def _centres_volume(writer: Writer, window: Window) -> bool:
    is_sparse = any(stride > reach for stride, reach in zip(window.strides, window.reach, strict=True))
    is_padded_volume = len(window.size) == 3 and window.mode is ConvolutionMode.SAME
    return is_padded_volume and is_sparse and writer.centres_sparse_volumes


def _signed_pads(window: Window, extents: Shape) -> Padding:
    """Where windows leave cells over, the padding is below zero and cuts them off, an odd one in front."""
    axes = zip(extents, window.reach, window.strides, strict=True)
    totals = [reach - 1 - (size - 1) % stride for size, reach, stride in axes]
    return tuple((total // 2, total - total // 2) for total in totals)


def _early_pads(window: Window, extents: Shape) -> Padding:
    """Padding that is even on all axes goes to them in reverse order."""
    pads = _signed_pads(window, extents)
    cases = [_signed_pads(window, each) for each in _cases(window, extents)]
    if all(each == each[::-1] for each in cases if _is_even(each)):
        return pads  # Which keeps the formulas of unknown sizes short.
    swap = _is_even(pads)
    return tuple(
        (front + swap * (other - front), behind + swap * (other - front))
        for (front, behind), (other, _) in zip(pads, reversed(pads), strict=True)
    )


def _is_even(pads: Padding) -> Dim:
    """1 or 0, as a formula where sizes are unknown."""
    return sizes.minimum(*(1 - (behind - front) for front, behind in pads))


def _cases(window: Window, extents: Shape) -> list[Shape]:
    """Sizes that stand for all that these may be. Only the remainders by the strides count."""
    axes = zip(extents, window.strides, strict=True)
    options = [[n] if isinstance(n, int) else range(1, min(step, _MOST_REMAINDERS) + 1) for n, step in axes]
    return list(itertools.product(*options))


def _is_misplaced(window: Window, x: Tensor) -> bool:
    if window.mode is not ConvolutionMode.SAME:
        return False
    return any(
        tuple((front, sizes.maximum(behind, 0)) for front, behind in _early_pads(window, each))
        != window.pads(each)
        for each in _cases(window, x.shape[1:-1])
    )


def _first_average(x: Tensor, window: Window) -> Tensor:
    """Both ends get the front's padding. For each uneven axis, one of the last gets a zero that counts."""
    pads = _signed_pads(window, x.shape[1:-1])
    uneven = sum(behind - front for front, behind in pads)
    zeros = [(0, sizes.minimum(sizes.maximum(uneven - n, 0), 1)) for n in reversed(range(len(pads)))]
    return _average_of_cells(_with_zeros(x, zeros), [(front, front) for front, _ in pads], window)


def _average_of_cells(x: Tensor, pads: Sequence[tuple[Dim, Dim]], window: Window) -> Tensor:
    cells = ops.ones((1, *x.shape[1:-1], 1), x.dtype)
    sums, counts = (
        ops.average_pool(_with_zeros(each, pads), window.size, window.strides) for each in (x, cells)
    )
    return sums / counts


def _with_zeros(x: Tensor, pads: Sequence[tuple[Dim, Dim]]) -> Tensor:
    cuts = [(sizes.maximum(-front, 0), sizes.maximum(-behind, 0)) for front, behind in pads]
    for axis, (front, behind) in enumerate(cuts, 1):
        if front != 0 or behind != 0:
            x = ops.take(x, ops.arange(x.shape[axis] - front - behind) + front, axis)
    added = [(front + cut[0], behind + cut[1]) for (front, behind), cut in zip(pads, cuts, strict=True)]
    return ops.pad(x, [(0, 0), *added, (0, 0)])


def _with_edges(x: Tensor, pads: Padding) -> Tensor:
    for axis, (front, behind) in enumerate(pads, 1):
        size = x.shape[axis]
        x = ops.take(x, ops.clip(ops.arange(size + front + behind) - front, 0, size - 1), axis)
    return x
