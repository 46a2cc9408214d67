"""EinsumDense."""

import re

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, ShapeError

from .projection import project
from .quantized.kernels import Projection
from .quantized.modes import quantization

_EQUATION = re.compile(r"(\.\.\.)?([a-zA-Z]+)(\.\.\.)?,([a-zA-Z]+)->(?:\.\.\.)?([a-zA-Z]+)(?:\.\.\.)?")
_INERT = ("gptq_unpacked_column_size", "awq_unpacked_column_size")


@converts("EinsumDense", mask="drop", inert=_INERT, check=quantization)
def einsum_dense(layer: Layer, x: Tensor) -> Tensor:
    """The equation may have an ellipsis in front or behind."""
    equation = layer.read("equation", str)
    if not (parts := _EQUATION.fullmatch(equation)):
        raise BadFileError(f"{equation!r:.60} is not an equation that EinsumDense takes")
    dots_in_front, source, dots_behind, kernel, target = parts.groups()
    elided = x.ndim - len(source)
    if elided < 0 or (elided and not (dots_in_front or dots_behind)):
        raise ShapeError(f"the equation {equation!r} does not fit an input of rank {x.ndim}")
    front, behind = (elided, 0) if dots_in_front else (0, elided)

    is_list = isinstance(layer["output_shape"], list | tuple)
    given = (
        layer.read("output_shape", list[int | None]) if is_list else [layer.read("output_shape", int, None)]
    )
    sizes: dict[str, ops.Dim] = dict(zip(source, x.shape[front:], strict=False))
    sizes |= {label: n for label, n in zip(target[::-1], given[::-1], strict=False) if n is not None}
    if missing := set(kernel + target) - set(sizes):
        raise BadFileError(f"neither the input nor output_shape gives the size of axis {min(missing)!r}")

    def spread(labels: str, kept: str) -> list[ops.Dim]:
        return [sizes[label] if label in kept else 1 for label in labels] + [1] * behind

    def align(factor: Tensor) -> Tensor:
        return ops.einsum(equation, factor, ops.ones([1] * len(kernel), factor.dtype))

    bias_axes = layer.read("bias_axes", str, None)
    if not set(bias_axes or "") <= set(target):
        raise BadFileError(f"the bias_axes {bias_axes!r:.60} are not among the output's")
    projection = Projection(
        lambda a, b: ops.einsum(equation, a, b),
        kernel_shape=[sizes[label] for label in kernel],
        bias_shape=spread(target[min(map(target.index, bias_axes)) :], bias_axes) if bias_axes else None,
        scale_shape=[1] * front + spread(target, kernel),
        summed_axes=[front + axis for axis, label in enumerate(source) if label not in target],
        align=align,
        summed_kernel_axes=[axis for axis, label in enumerate(kernel) if label not in target],
        batch_kernel_axes=[axis for axis, label in enumerate(kernel) if label in target and label in source],
    )
    return project(layer, x, projection)
