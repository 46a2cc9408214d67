"""Connectionist temporal classification: its loss, and the greedy decoder."""

import math
from typing import Literal

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast2D, as_tensor
from kerasimport.dialects.context import Context
from kerasimport.dialects.flagged import Sparse, keep_flagged, sparse_of, to_dense
from kerasimport.dialects.known import as_int
from kerasimport.dialects.table import define, invoke
from kerasimport.dialects.values import EPSILON, floats, tensor
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.ir import Dim, Tensor
from kerasimport.ir.types import format_shape
from kerasimport.ops.recurrence import scan

_NEVER = -1e30  # The logarithm of 0. Being finite, it leaves no NaN in a sum or a gradient.
# What TensorFlow's dense loss and Keras on JAX take for it. Their losses stop near there.
_NEVER_IN_TENSORFLOW, _NEVER_IN_JAX = math.log(1e-307), -1e5
_ABSENT = -(2**31)


@define("K.ctc_batch_cost")
def batch_cost(
    context: Context, y_true: AtLeast2D, y_pred: Tensor, input_length: Tensor, label_length: Tensor
) -> Tensor:
    labels = tensor(y_true, "int64")
    given = _within(label_length, labels.shape[-1])
    return _kernel_loss(labels, given, _logarithms(context, y_pred), input_length)[:, None]


@define("K.ctc_label_dense_to_sparse")
def label_dense_to_sparse(context: Context, labels: AtLeast2D, label_lengths: Tensor) -> Sparse:
    return sparse_of(context, labels, _within(label_lengths, labels.shape[-1]))


@define("tf1.nn.ctc_loss", inputs="logits")
def loss_v1(
    labels: object,
    inputs: Tensor,
    sequence_length: Tensor,
    preprocess_collapse_repeated: Literal[False] = False,
    ctc_merge_repeated: Literal[True] = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
) -> Tensor:
    dense, given = _dense_labels(labels)
    logits = _rows_first(inputs, time_major)
    loss = _kernel_loss(dense, given, logits, sequence_length)
    if ignore_longer_outputs_than_inputs:
        count = ops.sum(given & (dense < logits.shape[2] - 1), 1)
        return ops.where(count > _lengths(sequence_length), 0, loss)
    return loss


@define("tf.nn.ctc_loss_v2")
def loss_v2(
    labels: object,
    logits: Tensor,
    label_length: Tensor,
    logit_length: Tensor,
    logits_time_major: bool = True,
    unique: None = None,
    blank_index: int | None = None,
) -> Tensor:
    x = _rows_first(logits, logits_time_major)
    classes = as_int(x.shape[2], "the number of classes")
    blank = (blank_index or 0) % classes
    others = [x[..., :blank], x[..., blank + 1 :]]
    if isinstance(labels, tuple):
        dense, given = _dense_labels(labels)
        x = ops.concatenate([*others, x[..., blank, None]])
        return _kernel_loss(ops.where(dense < blank, dense, dense - 1), given, x, logit_length)
    dense = ops.cast(as_tensor(labels, "labels"), "int64")
    if blank:
        dense, x = ops.where(dense < blank, dense + 1, dense), ops.concatenate([x[..., blank, None], *others])
    ends = _log_likelihoods(dense, x, 0, logit_length, _NEVER)
    wanted = ops.equal(ops.arange(ends.shape[1]), _lengths(label_length)[:, None])
    ends = ops.where(wanted, ends, ends + _NEVER_IN_TENSORFLOW)
    peak = ops.stop_gradient(ops.max(ends, 1))
    return -peak - ops.log(ops.sum(ops.exp(ends - peak[:, None]), 1))


@define("tf.nn.ctc_loss")
def loss_by_version(context: Context, *args: object, **kwargs: object) -> Tensor:
    """The two versions share no keyword but `labels` and `logits`, and only the second takes dense labels."""
    labels = args[0] if args else kwargs.get("labels")
    second = not isinstance(labels, tuple) or "logit_length" in kwargs
    first = not second and ("sequence_length" in kwargs or context.on_tensorflow_1("tf.nn.ctc_loss"))
    loss: Tensor = invoke(context, "tf1.nn.ctc_loss" if first else "tf.nn.ctc_loss_v2", args, kwargs)
    return loss


@define("keras.ops.ctc_loss")
def keras_loss(
    context: Context,
    target: AtLeast2D,
    output: Tensor,
    target_length: Tensor,
    output_length: Tensor,
    mask_index: int = 0,
) -> Tensor:
    writer = context.writer.undoubted  # The backends differ only where no path spells the labels.
    if writer.ctc_runs_tensorflow_kernels:
        return loss_v2(target, output, target_length, output_length, False, None, mask_index)
    never = _NEVER if writer.ctc_loss_may_be_infinite else _NEVER_IN_JAX
    labels, logits = tensor(target, "int64"), _rows_first(output, False)
    ends = _log_likelihoods(labels, logits, _blank_from_front(mask_index), output_length, never)
    return _loss_at(ends, ops.sum(_within(target_length, labels.shape[1]), 1))


@define("K.ctc_decode")
def backend_decode(
    context: Context,
    y_pred: Tensor,
    input_length: Tensor,
    greedy: bool = True,
    beam_width: object = 100,
    top_paths: object = 1,
) -> tuple[list[Tensor], Tensor]:
    if not greedy:
        raise UnsupportedError("ctc_decode with greedy=False, a beam search, is not supported")
    decoded, cost = _greedy(_logarithms(context, y_pred), input_length, -1, merge=True)
    return [decoded if context.writer.pads_decoded_labels_to_steps else _trimmed(context, decoded)], cost


@define("tf.nn.ctc_greedy_decoder")
def greedy_decoder(
    context: Context,
    inputs: Tensor,
    sequence_length: Tensor,
    merge_repeated: bool = True,
    blank_index: int | None = None,
) -> tuple[list[Sparse], Tensor]:
    blank = -1 if blank_index is None else blank_index
    decoded, cost = _greedy(_rows_first(inputs, True), sequence_length, blank, merge_repeated)
    decoded = _trimmed(context, decoded)
    return [sparse_of(context, decoded, decoded >= 0)], cost


@define("tf.raw_ops.CTCGreedyDecoder")
def raw_greedy_decoder(
    context: Context,
    inputs: Tensor,
    sequence_length: Tensor,
    merge_repeated: bool = False,
    blank_index: int = -1,
) -> list[Tensor]:
    (decoded,), cost = greedy_decoder(context, inputs, sequence_length, merge_repeated, blank_index)
    return [decoded.indices, decoded.values, decoded.dense_shape, cost]


@define("keras.ops.ctc_decode")
def keras_decode(
    context: Context,
    inputs: Tensor,
    sequence_lengths: Tensor,
    strategy: Literal["greedy"] = "greedy",
    beam_width: object = 100,
    top_paths: object = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    if context.writer.has_early_ctc_decode:
        raise UnsupportedError("ctc_decode is supported from Keras 3.4 on, which changed its results")
    logits = _rows_first(floats(inputs), False)
    if not context.writer.undoubted.ctc_runs_tensorflow_kernels:
        _blank_from_front(mask_index or 0)
        sequence_lengths = ops.sum(_within(sequence_lengths, logits.shape[1]), 1)
    blank = -1 if mask_index is None else mask_index
    decoded, cost = _greedy(logits, sequence_lengths, blank, merge_repeated)
    return ops.cast(decoded, "int32")[None], cost


def _logarithms(context: Context, probabilities: Tensor) -> Tensor:
    if context.writer.computes_with_theano:
        raise UnsupportedError("Theano's CTC is not supported")
    epsilon = 1e-8 if context.writer.has_own_ctc_epsilon else EPSILON
    return ops.log(_rows_first(probabilities, False) + epsilon)


def _rows_first(x: Tensor, time_major: bool) -> Tensor:
    if x.ndim != 3:
        raise ShapeError(f"CTC needs scores of rank 3, not {format_shape(x.shape)}")
    return ops.moveaxis(x, 0, 1) if time_major else x


def _blank_from_front(mask_index: int) -> int:
    if mask_index < 0:
        raise UnsupportedError("a mask_index below 0 is supported only on TensorFlow")
    return mask_index


def _lengths(lengths: Tensor) -> Tensor:
    return ops.reshape(tensor(lengths, "int64"), [-1])


def _within(lengths: Tensor, size: Dim) -> Tensor:
    return ops.arange(size) < _lengths(lengths)[:, None]


def _checked(numbers: Tensor, count: Dim) -> Tensor:
    """`numbers`, after a lookup that fails for any outside 0 up to `count`, as TensorFlow's kernels do."""
    return ops.take(ops.arange(count), numbers, wrap=False)


def _dense_labels(labels: object) -> tuple[Tensor, Tensor]:
    """A sparse tensor's rows, closed up, and which places of them hold a label."""
    dense = ops.cast(to_dense(labels, _ABSENT), "int64")
    dense = _to_front(dense, ops.not_equal(dense, _ABSENT), _ABSENT)
    return dense, ops.not_equal(dense, _ABSENT)


def _to_front(x: Tensor, kept: Tensor, filling: int) -> Tensor:
    size = x.shape[1]
    _, places = ops.top_k(ops.where(kept, 0, size) + ops.arange(size), size, largest=False)
    return ops.take_along_axis(ops.where(kept, x, filling), places, 1)


def _kernel_loss(labels: Tensor, given: Tensor, logits: Tensor, steps: Tensor) -> Tensor:
    """The loss of TensorFlow's kernel. The last class is the blank, and labels from it on are padding."""
    blank = logits.shape[2] - 1
    real = given & (labels < blank)
    count, steps = ops.sum(real, 1), _checked(_lengths(steps), logits.shape[1] + 1)
    labels = _checked(ops.where(_within(count, labels.shape[1]), labels, 0), blank)  # No padding comes early.
    return ops.where(steps > 0, _loss_at(_log_likelihoods(labels, logits, -1, steps, _NEVER), count), 0)


def _loss_at(ends: Tensor, count: Tensor) -> Tensor:
    loss = -ops.take_along_axis(ends, count[:, None], 1)[:, 0]
    return ops.where(loss > -_NEVER / 2, math.inf, loss)


def _log_likelihoods(labels: Tensor, logits: Tensor, blank: int, steps: Tensor, never: float) -> Tensor:
    """For each row and each n, the logarithm of the probability that its steps spell its first n labels."""
    if labels.ndim != 2:
        raise ShapeError(f"CTC needs labels of rank 2, not {format_shape(labels.shape)}")
    scores = ops.maximum(ops.log_softmax(logits), _NEVER)
    (rows, length), dtype = labels.shape, scores.dtype
    known = ((labels >= 0) & (labels < scores.shape[2]))[:, None]
    spoken = ops.where(known, ops.take_along_axis(scores, ops.where(known, labels[:, None], 0), 2), 0)
    # Between two equal labels, a path must pass through a blank.
    skipping = ops.cast(ops.equal(labels, ops.pad(labels, [(0, 0), (1, 0)], value=-1)[:, :-1]), dtype) * never

    def behind(on_label: Tensor) -> Tensor:
        return ops.pad(on_label, [(0, 0), (1, 0)], value=_NEVER)

    def step(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (on_blank, on_label), (label_score, blank_score, counts) = carries, items
        entering = _log_add(on_blank[:, :-1], behind(on_label)[:, :-1] + skipping)
        after = _log_add(on_blank, behind(on_label)) + blank_score, _log_add(on_label, entering) + label_score
        return [ops.where(counts, new, old) for new, old in zip(after, carries, strict=True)], []

    start = ops.pad(ops.full((rows, length), never, dtype), [(0, 0), (1, 0)])
    sequences = [spoken, scores[..., blank, None], _within(steps, scores.shape[1])[..., None]]
    (on_blank, on_label), _ = scan(step, [start, ops.full((rows, length), never, dtype)], sequences)
    return _log_add(on_blank, behind(on_label))


def _log_add(a: Tensor, b: Tensor) -> Tensor:
    peak = ops.stop_gradient(ops.maximum(a, b))
    return peak + ops.log(ops.exp(a - peak) + ops.exp(b - peak))


def _greedy(logits: Tensor, lengths: Tensor, blank: int, merge: bool) -> tuple[Tensor, Tensor]:
    """Each row's labels, padded with -1 to the number of steps, and minus the sum of its best scores."""
    counts = _within(_checked(_lengths(lengths), logits.shape[1] + 1), logits.shape[1])
    best = ops.argmax(logits)
    kept = counts & ops.not_equal(best, blank + logits.shape[2] if blank < 0 else blank)
    if merge:
        kept &= ops.not_equal(best, ops.pad(best, [(0, 0), (1, 0)], value=-1)[:, :-1])
    return _to_front(best, kept, -1), -ops.sum(ops.where(counts, ops.max(logits, 2), 0), 1, keepdims=True)


def _trimmed(context: Context, decoded: Tensor) -> Tensor:
    """As wide as the longest row."""
    return keep_flagged(context, decoded, ops.sum(decoded >= 0, 0) > 0, 1)
