"""The loss, the optimizer and the metrics that a model was compiled with, where Keras 3 has them."""

import re
from collections.abc import Callable, Mapping, Sequence

from kerasimport.dialects.losses import Losses
from kerasimport.errors import KerasImportError
from kerasimport.export.keras3.pieces import entry
from kerasimport.export.keras3.training import name_and_settings
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import ModelSpec
from kerasimport.spec.losses import Term, loss_terms
from kerasimport.spec.values import decode

_ADAM = "beta_1 beta_2 epsilon"
_OPTIMIZERS = {
    "SGD": "momentum nesterov",
    "RMSprop": "rho momentum epsilon centered",
    "Adam": f"{_ADAM} amsgrad",
    "AdamW": f"{_ADAM} amsgrad",
    "Adamax": _ADAM,
    "Nadam": _ADAM,
    "Lamb": _ADAM,
    "Lion": "beta_1 beta_2",
    "Adagrad": "initial_accumulator_value epsilon",
    "Adadelta": "rho epsilon",
    "Adafactor": "beta_2_decay epsilon_1 epsilon_2 clip_threshold relative_step",
    "Ftrl": "learning_rate_power initial_accumulator_value l1_regularization_strength "
    "l2_regularization_strength l2_shrinkage_regularization_strength beta",
}
_OF_ALL = "weight_decay clipnorm clipvalue global_clipnorm use_ema ema_momentum ema_overwrite_frequency"
_SCHEDULES = re.compile(
    r"(Cosine|Exponential|InverseTime|PiecewiseConstant|Polynomial)Decay|CosineDecayRestarts"
)
_LOSS_CLASSES = {"kl_divergence": "KLDivergence", "log_cosh": "LogCosh", "ctc": "CTC"}
_METRICS = re.compile(
    r"acc(uracy)?|m(a|s|ap|sl)e|mean_(absolute|squared)(_percentage|_logarithmic)?_error"
    r"|(binary|(sparse_)?(top_k_)?categorical)_accuracy|(binary|(sparse_)?categorical)_crossentropy"
)
_METRIC_CLASSES = re.compile(
    r"AUC|Precision|Recall|(True|False)(Positives|Negatives)|(Root)?Mean(Absolute|Squared)(Percentage)?Error"
    r"|(Binary|(Sparse)?(TopK)?Categorical)Accuracy"
)
_METRIC_SETTINGS = ("name", "k", "threshold", "thresholds", "top_k", "class_id", "curve", "num_thresholds")


def compile_config(
    spec: ModelSpec, outputs: Sequence[str], as_dict: bool, lose: Callable[[str], object]
) -> Saved:
    """Empty unless both the loss and the optimizer can be kept."""
    stored = {key: decode(value) for key, value in (spec.training or {}).items()}
    saved = stored.get("optimizer_config") or stored.get("optimizer")
    if not (saved and stored.get("loss")):
        return {}
    try:
        terms = {term.output: term for term in loss_terms(outputs, spec.training, None)}
        losses = {name: _loss(terms[name], spec) if name in terms else None for name in outputs}
    except KerasImportError:
        lose("the loss, so the model is not compiled")
        return {}
    if not (optimizer := _optimizer(saved, lose)):
        lose("the optimizer, so the model is not compiled")
        return {}

    def arranged(values: Mapping[str, object]) -> object:
        return dict(values) if as_dict else list(values.values()) if len(values) > 1 else values[outputs[0]]

    weights = {name: terms[name].weight if name in terms else 1.0 for name in outputs}
    config = {"optimizer": optimizer, "loss": arranged(losses)}
    config |= {"loss_weights": arranged(weights)} if set(weights.values()) != {1} else {}
    metrics = stored.get("metrics")
    if metrics := _metrics(metrics if isinstance(metrics, list | tuple) else [metrics] * bool(metrics), lose):
        config["metrics"] = arranged(dict.fromkeys(outputs, metrics))
    return config


def _loss(term: Term, spec: ModelSpec) -> object:
    name = Losses(spec.writer.undoubted).named(term.function).__name__
    settings = {key: value for key, value in term.settings.items() if key not in ("name", "dtype", "fn")}
    if settings.get("reduction") in ("auto", "sum_over_batch_size"):
        del settings["reduction"]
    class_name = _LOSS_CLASSES.get(name) or "".join(map(str.capitalize, name.split("_")))
    return entry(class_name, settings, "keras.losses") if settings else name


def _optimizer(saved: object, lose: Callable[[str], object]) -> Saved | None:
    name, settings = name_and_settings(saved)
    if name.endswith("LossScaleOptimizer"):  # The file computes in full precision.
        return _optimizer(settings.get("inner_optimizer") or settings.get("optimizer"), lose)
    name = {each.lower(): each for each in _OPTIMIZERS}.get(name.rpartition(">")[2].lower(), "")
    if not name:
        return None
    keys = [*_OPTIMIZERS[name].split(), *_OF_ALL.split()]
    config = {key: settings[key] for key in keys if isinstance(settings.get(key), int | float)}
    config = {key: value for key, value in config.items() if value or "clip" not in key}
    config |= {key: float(config[key]) for key in config.keys() & {"momentum"}}  # Keras takes no int.
    rate, decay = settings.get("learning_rate", settings.get("lr")), settings.get("decay")
    schedule, shape = name_and_settings(rate)
    if isinstance(rate, int | float) and isinstance(decay, float) and decay > 0 and name != "Nadam":
        # Before Keras 3, `decay` divides the rate by 1 + decay * step.
        schedule, shape = (
            "InverseTimeDecay",
            {"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": decay},
        )
    if _SCHEDULES.fullmatch(schedule):
        config["learning_rate"] = entry(schedule, shape, "keras.optimizers.schedules")
    elif isinstance(rate, int | float):
        config["learning_rate"] = float(rate)
    elif rate is not None:
        lose("the schedule of the learning rate")
    if name == "Adagrad":
        config.setdefault("initial_accumulator_value", 0.0)  # As in the releases that had no such setting.
    return entry(name, config, "keras.optimizers")


def _metrics(saved: Sequence[object], lose: Callable[[str], object]) -> list[object]:
    metrics: list[object] = []
    for each in saved[0] if len(saved) == 1 and isinstance(saved[0], list) else saved:
        name, settings = name_and_settings(each)
        name = str(settings.get("fn")) if name == "MeanMetricWrapper" else name
        if _METRICS.fullmatch(name):
            metrics.append(name)
        elif _METRIC_CLASSES.fullmatch(name):
            kept = {key: settings[key] for key in _METRIC_SETTINGS if settings.get(key) is not None}
            metrics.append(entry(name, kept, "keras.metrics"))
        else:
            lose(f"the metric {name!r:.60}" if name else "the metrics")
    return metrics
