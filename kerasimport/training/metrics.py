"""Keras's metrics, each as sums over a batch and a way from all batches' sums to its value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kerasimport import ops
from kerasimport.binding.weight_names import snake_case
from kerasimport.dialects.losses import Losses
from kerasimport.errors import UnsupportedError
from kerasimport.ir import NDArray, Tensor
from kerasimport.spec.losses import Term, function_and_settings
from kerasimport.spec.writer import Writer

Sums: TypeAlias = tuple[Sequence[Tensor], Callable[..., NDArray]]

# What each setting is unless the user changed it. No other value is supported.
_USUAL = {
    "top_k": None, "class_id": None, "thresholds": None, "curve": "ROC", "summation_method": "interpolation",
    "multi_label": False, "num_labels": None, "label_weights": None, "from_logits": False, "axis": -1,
    "label_smoothing": 0, "ignore_class": None, "from_sorted_ids": False,
}  # fmt: skip
_MARGIN = 1e-7


@dataclass(frozen=True)
class Metric:
    name: str
    sums: Sequence[Tensor]
    finish: Callable[..., NDArray]  # From the totals of `sums`.


def mean_over_rows(name: str, value: Tensor, rows: ops.Dim) -> Metric:
    count = ops.constant(rows, value.dtype)
    return Metric(name, [value * count, count], _ratio)


@dataclass(frozen=True)
class Judged:
    """An output with its labels, and the mask of the steps that count."""

    term: Term
    true: Tensor
    y: Tensor
    mask: Tensor | None
    writer: Writer

    def metric(self, saved: object) -> Metric:
        function, settings = function_and_settings(saved)
        name = settings.pop("name", None) or (function if isinstance(saved, str) else snake_case(function))
        function, more = function_and_settings(settings.pop("fn", function))
        settings = {k: v for k, v in (settings | more).items() if k != "dtype" and v != _USUAL.get(k, ...)}
        try:
            sums, finish = self._sums(function, settings)
        except UnsupportedError:
            raise UnsupportedError(
                f"The metric {function!r}{f' with {settings}' * bool(settings)} is not offered. Call "
                "model.compile with the loss and other metrics, or compute it from predict."
            ) from None
        return Metric(name, sums, finish)

    def _sums(self, function: str, settings: dict[str, Any]) -> Sums:
        true, y, key = self.true, self.y, self._settled(function)
        sparse = key.startswith("sparse_")
        match key.removeprefix("sparse_"), settings:
            case "binary_accuracy", {**rest} if rest.keys() <= {"threshold"}:
                chosen = ops.cast(y > rest.get("threshold", 0.5), y.dtype)
                return self._mean(ops.mean(ops.cast(ops.equal(true, chosen), y.dtype), -1))
            case "categorical_accuracy", {**rest} if not rest:
                return self._mean(ops.equal(self._classes(sparse), ops.argmax(y)))
            case "top_k_categorical_accuracy", {**rest} if rest.keys() <= {"k"}:
                own = ops.take_along_axis(y, self._classes(sparse)[..., None], -1)
                return self._mean(ops.sum(y > own, -1) < rest.get("k", 5))
            case "root_mean_squared_error", {**rest} if not rest:
                return self._mean(ops.square(y - true))[0], lambda *sums: np.sqrt(_ratio(*sums))
            case "precision" | "recall", {**rest} if rest.keys() <= {"thresholds"}:
                return self._counts(np.ravel(rest.get("thresholds", 0.5))), partial(_share, key)
            case "auc", {**rest} if rest.keys() <= {"num_thresholds"}:
                inner = np.linspace(0, 1, rest.get("num_thresholds", 200))[1:-1]
                return self._counts(np.r_[-_MARGIN, inner, 1 + _MARGIN]), _area
        if settings.keys() - {"from_logits", "label_smoothing"}:
            raise UnsupportedError
        return self._mean(Losses(self.writer).named(key)(true, y, **settings))

    def _settled(self, function: str) -> str:
        """What "accuracy" and "crossentropy" mean depends on the output. The class Accuracy is another."""
        if function == "Accuracy" or not re.fullmatch("acc(uracy)?|ce|crossentropy", function):
            return snake_case(function)
        is_binary = (
            self.writer.accuracy_follows_loss and snake_case(self.term.function) == "binary_crossentropy"
        )
        kind = (
            "binary"
            if is_binary or self.y.shape[-1] == 1
            else "sparse_" * self.term.is_sparse + "categorical"
        )
        return f"{kind}_{'accuracy' if function[0] == 'a' else 'crossentropy'}"

    def _classes(self, are_numbers: bool) -> Tensor:
        if are_numbers != self.term.is_sparse:
            raise UnsupportedError
        return ops.cast(self.true, "int64") if are_numbers else ops.argmax(self.true)

    def _weights(self, values: Tensor) -> Tensor:
        mask = ops.constant(True) if self.mask is None else self.mask
        mask = ops.reshape(mask, mask.shape + (1,) * (values.ndim - mask.ndim))
        return ops.cast(ops.broadcast_to(mask, values.shape), self.y.dtype)

    def _mean(self, values: Tensor) -> Sums:
        weights = self._weights(values)
        return [ops.sum(ops.cast(values, weights.dtype) * weights), ops.sum(weights)], _ratio

    def _counts(self, thresholds: NDArray) -> list[Tensor]:
        """The true and the false positives at each threshold, and all positives and negatives."""
        weights = self._weights(self.y)
        positive = ops.reshape(ops.where(ops.equal(self.true, 0), 0, weights), (-1,))
        negative = ops.reshape(weights, (-1,)) - positive
        above = ops.reshape(self.y, (-1, 1)) > ops.constant(thresholds, self.y.dtype)
        hits = [ops.sum(ops.where(above, each[:, None], 0), 0) for each in (positive, negative)]
        return [*hits, ops.sum(positive), ops.sum(negative)]


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    return np.asarray(part / np.where(whole == 0, np.inf, whole))


def _share(kind: str, hits: NDArray, misses: NDArray, positives: NDArray, _negatives: NDArray) -> NDArray:
    return _ratio(hits, hits + misses if kind == "precision" else positives).squeeze()


def _area(hits: NDArray, misses: NDArray, positives: NDArray, negatives: NDArray) -> NDArray:
    return np.asarray(-np.trapezoid(_ratio(hits, positives), _ratio(misses, negatives)))
