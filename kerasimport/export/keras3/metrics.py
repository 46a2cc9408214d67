"""The metrics that a model was compiled with, for each output, where Keras 3 has them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from kerasimport.export.keras3.pieces import entry
from kerasimport.export.keras3.training import name_and_settings
from kerasimport.spec.losses import metrics_of_outputs

_ACCURACY = ("acc", "accuracy")
_FUNCTIONS = re.compile(
    r"acc(uracy)?|m(a|s|ap|sl)e|mean_(absolute|squared)(_percentage|_logarithmic)?_error"
    r"|(binary|(sparse_)?(top_k_)?categorical)_accuracy|(binary|(sparse_)?categorical)_crossentropy"
)
_CLASSES = re.compile(
    r"AUC|Precision|Recall|(True|False)(Positives|Negatives)|(Root)?Mean(Absolute|Squared)(Percentage)?Error"
    r"|(Binary|(Sparse)?(TopK)?Categorical)Accuracy|(Binary|OneHot)?(Mean)?IoU|F(1|Beta)Score"
)
# A class with any other setting is someone's own.
_SETTINGS = frozenset(
    """name dtype fn k threshold thresholds top_k class_id curve num_thresholds summation_method multi_label
    num_labels label_weights from_logits from_sorted_ids average beta axis num_classes ignore_class
    target_class_ids sparse_y_true sparse_y_pred""".split()  # noqa: SIM905
)


def metrics_by_output(
    saved: object, outputs: Sequence[str], binary: Sequence[str], lose: Callable[[str], object]
) -> dict[str, list[object]]:
    """`binary` are the outputs whose "accuracy" is the binary one, whatever their shapes."""
    prefixes = [f"{name}_" if len(outputs) > 1 else "" for name in outputs]  # Keras 3 adds them again.
    return {
        name: [*_respelt(own, prefix, name in binary, lose)]
        for name, own, prefix in zip(outputs, metrics_of_outputs(saved, outputs), prefixes, strict=True)
    }


def _respelt(
    metrics: list[object], prefix: str, is_binary: bool, lose: Callable[[str], object]
) -> Iterator[object]:
    for each in filter(None, metrics):
        kind, settings = name_and_settings(each)
        name = str(settings.get("name")).removeprefix(prefix)
        if kind == "MeanMetricWrapper":  # The name is what the user typed, and what callbacks monitor.
            kind = name if _FUNCTIONS.fullmatch(name) else str(settings.get("fn"))
        if is_binary and kind in _ACCURACY:
            yield entry("BinaryAccuracy", {"name": kind}, "keras.metrics")
        elif _FUNCTIONS.fullmatch(kind):
            yield kind
        elif _CLASSES.fullmatch(kind) and _are_keras_own(kind, settings):
            kept = {key: value for key, value in settings.items() if value is not None}
            kept = {key: name if key == "name" else kept[key] for key in kept if key not in ("dtype", "fn")}
            yield entry(kind, kept, "keras.metrics")
        else:
            lose(f"the metric {kind!r:.60}" if kind else "the metrics")


def _are_keras_own(kind: str, settings: Mapping[str, object]) -> bool:
    """TensorFlow Addons has an F1Score too, which counts its classes."""
    return settings.keys() <= _SETTINGS and ("num_classes" not in settings or kind.endswith("IoU"))
