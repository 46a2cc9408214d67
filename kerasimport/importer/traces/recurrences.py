"""The functions that tf.keras marks as an LSTM or a GRU, so that TensorFlow can swap cuDNN in."""

from collections.abc import Callable, Sequence

from kerasimport import ops
from kerasimport.formats.tensorflow.functions import TracedFunction, node_of
from kerasimport.importer.traces.values import Value
from kerasimport.ir import Tensor
from kerasimport.ir.primitives.shaping import is_zero
from kerasimport.ir.types import check_same_shape

_OPERANDS = {
    "lstm": ["inputs", "init_h", "init_c", "kernel", "recurrent_kernel", "bias"],
    "gru": ["inputs", "init_h", "kernel", "recurrent_kernel", "bias"],
}
_ON_THE_CPU = 1.0  # Its last result says where it ran.


def marked_recurrence(
    library: Callable[[str], TracedFunction], function: TracedFunction, arguments: Sequence[Value]
) -> list[Value] | None:
    """Its results: the last output, all outputs in the order of the steps, the states, and the device."""
    marks, names = function.marks, list(function.arguments)
    kind = str(marks.get("api_implements")).partition("_")[0]
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    if kind not in _OPERANDS or marks.get("api_preferred_device") != "CPU" or "go_backwards" not in marks:
        return None
    if names not in (_OPERANDS[kind], [*_OPERANDS[kind], "mask"]) or len(tensors) != len(names):
        return None
    mask = tensors.pop() if "mask" in names else None
    x, *states, kernel, recurrent_kernel, bias = tensors
    hold = mask is None or _holds_outputs(library, function)
    if hold is None or x.ndim != 3 or (mask is not None and mask.ndim != 2):
        return None
    if len(function.results) != 3 + len(states):  # Its form for training keeps more.
        return None
    backwards, by_time = bool(marks["go_backwards"]), bool(marks.get("time_major"))
    if by_time:
        x, mask = ops.moveaxis(x, 0, 1), None if mask is None else ops.transpose(mask)
    units = ops.moveaxis(states[0], 1, 1).shape[1]
    width = units * (4 if kind == "lstm" else 3)
    for weight, shape in (kernel, (x.shape[2], width)), (recurrent_kernel, (units, width)):
        check_same_shape(weight.shape, shape, "the sizes of a cell's weights")
    check_same_shape(bias.shape, (width,) if kind == "lstm" else (2, width), "the sizes of a cell's bias")
    cell = ops.RecurrentCell(
        "lstm" if kind == "lstm" else "gru", kernel, recurrent_kernel, bias, ops.tanh, ops.sigmoid
    )
    outputs, last = cell.run(x, states, None if mask is None else ops.cast(mask, bool), backwards, hold)
    starts_at_zero = hold and is_zero(states[0])
    final = last[0] if mask is None or starts_at_zero else outputs[:, 0 if backwards else -1]
    outputs = ops.flip(outputs, 1) if backwards else outputs
    return [final, ops.moveaxis(outputs, 1, 0) if by_time else outputs, *last, ops.constant(_ON_THE_CPU)]


def _holds_outputs(library: Callable[[str], TracedFunction], function: TracedFunction) -> bool | None:
    """Whether a masked step repeats the output before it. If not, it takes zeros that no trip changes."""
    loops = [node for node in function.nodes.values() if node.op in ("While", "StatelessWhile")]
    if len(loops) != 1:
        return None
    body = library(str(loops[0].attributes.get("body")))
    writes = [node for node in body.nodes.values() if node.op == "TensorListSetItem" and node.operands]
    choice = body.nodes.get(node_of(writes[0].operands[-1])) if len(writes) == 1 else None
    if choice is None or choice.op not in ("Select", "SelectV2") or not choice.operands:
        return None
    results = dict(zip(body.arguments, map(body.origin, body.results), strict=False))
    otherwise = choice.operands[-1]
    return results[otherwise] != otherwise if otherwise in results else None
