"""The convolution-mode arithmetic and the kernels that use it, against plain loops."""

import itertools

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_bytes, run, run_onnx, trace
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kerasimport import ConvolutionMode, ops
from kerasimport.errors import ShapeError
from kerasimport.ir import Window
from kerasimport.ir.sizes import symbol
from kerasimport.passes.specialize import resolve

MODES = st.sampled_from([ConvolutionMode.TRUNCATE, ConvolutionMode.SAME, ConvolutionMode.CAUSAL])
AXIS = st.tuples(st.integers(1, 14), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3))


def seeded(count):
    return settings(derandomize=True, max_examples=count, deadline=None, database=None)


def windows(mode, size, kernel, stride, dilation):
    """The input positions under each window, found by sliding it. Those outside the input are padding."""
    taps = [tap * dilation for tap in range(kernel)]
    if mode is ConvolutionMode.TRUNCATE:
        starts = [start for start in range(0, size, stride) if start + taps[-1] < size]
    elif mode is ConvolutionMode.CAUSAL:
        starts = [end - taps[-1] for end in range(0, size, stride)]
    else:  # Move left until the windows stick out equally, or by one more behind.
        starts = list(range(0, size, stride))
        while starts[-1] + taps[-1] - (size - 1) > -starts[0] + 1:
            starts = [start - 1 for start in starts]
    return [[start + tap for tap in taps] for start in starts]


@seeded(500)
@given(MODES, AXIS)
def test_sizes_and_padding(mode, axis):
    size, kernel, stride, dilation = axis
    window, placed = Window((kernel,), (stride,), (dilation,), mode), windows(mode, *axis)
    if not placed:
        with pytest.raises(ShapeError, match="shorter than the window"):
            window.output_sizes((size,))
        return
    for sizes in ((size,), (symbol("n"),)):
        (outputs,), ((front, behind),), (dropped,) = resolve(
            [window.output_sizes(sizes), window.pads(sizes), window.dropped(sizes)], {"n": size}
        )
        assert (outputs, front) == (len(placed), -placed[0][0])
        assert (behind, dropped) == (max(placed[-1][-1] + 1 - size, 0), max(size - 1 - placed[-1][-1], 0))


@seeded(100)
@given(AXIS)
def test_strict_is_truncate_without_a_remainder(axis):
    placed = windows(ConvolutionMode.TRUNCATE, *axis)
    window = Window(*zip(axis[1:], strict=True), ConvolutionMode.STRICT)
    if placed and placed[-1][-1] == axis[0] - 1:
        assert window.output_sizes(axis[:1]) == (len(placed),)
    else:
        with pytest.raises(ShapeError):
            window.output_sizes(axis[:1])


def test_explicit_padding_cannot_go_with_same():
    with pytest.raises(ShapeError, match="Same"):
        Window((3,), (1,), (1,), ConvolutionMode.SAME, ((1, 1),))


def slide(x, placed, combine):
    """`combine({offsets in the window: (batch, channels) values})` at every position."""
    cells = []
    for position in itertools.product(*placed):
        taps = itertools.product(*(enumerate(window) for window in position))
        inside = [
            tap for tap in taps if all(0 <= at < n for (_, at), n in zip(tap, x.shape[1:], strict=False))
        ]
        cells.append(combine({tuple(k for k, _ in tap): x[:, *(at for _, at in tap)] for tap in inside}))
    return np.stack(cells, 1).reshape(len(x), *map(len, placed), -1)


def check_both_paths(function, x, expected, unknown):
    graph = trace(function, [x], range(1, x.ndim - 1) if unknown else ())
    assert_close(run(graph, [x]), [expected])
    assert_close(run_onnx(graph, [x]), [expected])


@seeded(150)
@given(
    MODES,
    st.lists(AXIS, min_size=1, max_size=2),
    st.sampled_from([(1, 3, 2), (2, 2, 3), (4, 1, 1), (3, 1, 2), (1, 16, 8)]),
    st.booleans(),
)
def test_convolution(mode, axes, channels, unknown):
    placed, (groups, width, filters) = [windows(mode, *axis) for axis in axes], channels
    assume(all(placed))
    sizes, size, strides, dilation = zip(*axes, strict=True)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, *sizes, groups * width), "float32")
    kernel = rng.standard_normal((*size, width, groups * filters), "float32")

    def combine(seen):
        total = np.zeros((2, groups, filters))
        for (offsets, values), group in itertools.product(seen.items(), range(groups)):
            total[:, group] += (
                np.split(values, groups, 1)[group] @ np.split(kernel[offsets], groups, 1)[group]
            )
        return total

    expected = slide(x, placed, combine)
    check_both_paths(
        lambda x: ops.conv(x, ops.constant(kernel), strides, mode, dilation, groups), x, expected, unknown
    )


@seeded(100)
@given(
    st.sampled_from(["valid", "same"]), st.lists(AXIS, min_size=1, max_size=2), st.booleans(), st.booleans()
)
def test_pooling(border, axes, largest, unknown):
    mode = ConvolutionMode.SAME if border == "same" else ConvolutionMode.TRUNCATE
    placed = [windows(mode, *axis[:3], 1) for axis in axes]
    assume(all(placed))
    sizes, size, strides, _ = zip(*axes, strict=True)
    x = np.random.default_rng(0).standard_normal((2, *sizes, 16), "float32") - 2
    expected = slide(x, placed, lambda seen: (np.max if largest else np.mean)(list(seen.values()), axis=0))
    check_both_paths(
        lambda x: (ops.max_pool if largest else ops.average_pool)(x, size, strides, border),
        x,
        expected,
        unknown,
    )


@seeded(100)
@given(st.sampled_from([ConvolutionMode.TRUNCATE, ConvolutionMode.SAME]), AXIS, st.booleans())
def test_transposed_convolution_is_the_forward_one_run_backwards(mode, axis, unknown):
    size, length, stride, dilation = axis
    reach = (length - 1) * dilation + 1
    outputs = size * stride + (max(reach - stride, 0) if mode is ConvolutionMode.TRUNCATE else 0)
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((2, size, 3), "float32"), rng.standard_normal((length, 4, 3), "float32")
    expected = np.zeros((2, outputs, 4))
    for source, window in enumerate(windows(mode, outputs, length, stride, dilation)):
        for tap, target in enumerate(window):
            if 0 <= target < outputs:
                expected[:, target] += x[:, source] @ kernel[tap].T
    check_both_paths(
        lambda x: ops.conv_transpose(x, ops.constant(kernel), stride, mode, dilation), x, expected, unknown
    )


@pytest.mark.parametrize(("window", "strides"), [((3, 3), 2), ((4, 5), (3, 2)), ((1, 3), 2), ((2, 3, 3), 2)])
def test_a_transposed_convolution_is_exported_with_even_pads(window, strides):
    """ONNX Runtime's CUDA provider takes no others."""
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(shape, "float32") for shape in ((2, *window, 3), (*window, 4, 3)))
    graph = trace(lambda x: ops.conv_transpose(x, ops.constant(kernel), strides, ConvolutionMode.SAME), [x])
    nodes = {node.op_type: node for node in onnx.load_from_string(onnx_bytes(graph)).graph.node}
    pads = onnx.helper.get_node_attr_value(nodes["ConvTranspose"], "pads")
    assert pads[: len(window)] == pads[len(window) :]
    assert "Slice" in nodes
    assert_close(run_onnx(graph, [x]), run(graph, [x]))
