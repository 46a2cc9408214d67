"""The loss and the optimizer that a model was compiled with, where Keras 3 has them."""

import re
from collections.abc import Callable, Mapping, Sequence

from kerasimport.dialects.losses import Losses
from kerasimport.errors import KerasImportError
from kerasimport.export.keras3.metrics import metrics_by_output
from kerasimport.export.keras3.pieces import entry
from kerasimport.export.keras3.training import name_and_settings
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import ModelSpec
from kerasimport.spec.losses import Term, loss_terms
from kerasimport.spec.values import decode
from kerasimport.spec.writer import Writer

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
_OF_ALL = "weight_decay use_ema ema_momentum ema_overwrite_frequency gradient_accumulation_steps"
_SCHEDULES = re.compile(
    r"(Cosine|Exponential|InverseTime|PiecewiseConstant|Polynomial)Decay|CosineDecayRestarts"
)
_LOSS_CLASSES = {"kl_divergence": "KLDivergence", "log_cosh": "LogCosh", "ctc": "CTC"}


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
    writer = spec.writer.undoubted
    if not (optimizer := _optimizer(saved, writer, lose)):
        lose("the optimizer, so the model is not compiled")
        return {}

    def arranged(values: Mapping[str, object]) -> object:
        return dict(values) if as_dict else list(values.values()) if len(values) > 1 else values[outputs[0]]

    weights = {name: terms[name].weight if name in terms else 1.0 for name in outputs}
    config = {"optimizer": optimizer, "loss": arranged(losses)}
    config |= {"loss_weights": arranged(weights)} if set(weights.values()) != {1} else {}
    binary = [
        name for name in outputs if losses[name] == "binary_crossentropy" and writer.accuracy_follows_loss
    ]
    for key in ("metrics", "weighted_metrics"):
        if any((metrics := metrics_by_output(stored.get(key), outputs, binary, lose)).values()):
            config[key] = arranged(metrics)
    return config


def _loss(term: Term, spec: ModelSpec) -> object:
    name = Losses(spec.writer.undoubted).named(term.function).__name__
    settings = {key: value for key, value in term.settings.items() if key not in ("name", "dtype", "fn")}
    if settings.get("reduction") in ("auto", "sum_over_batch_size"):
        del settings["reduction"]
    class_name = _LOSS_CLASSES.get(name) or "".join(map(str.capitalize, name.split("_")))
    return entry(class_name, settings, "keras.losses") if settings else name


def _optimizer(saved: object, writer: Writer, lose: Callable[[str], object]) -> Saved | None:
    saved_name, settings = name_and_settings(saved)
    if saved_name.endswith("LossScaleOptimizer"):  # The file computes in full precision.
        return _optimizer(settings.get("inner_optimizer") or settings.get("optimizer"), writer, lose)
    name = {each.lower(): each for each in _OPTIMIZERS}.get(saved_name.rpartition(">")[2].lower(), "")
    if not name:
        return None
    keys = [*_OPTIMIZERS[name].split(), *_OF_ALL.split()]
    config = {key: settings[key] for key in keys if isinstance(settings.get(key), int | float)}
    config |= _clipping(settings, writer, lose)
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
        shape = {key: value for key, value in shape.items() if value is not None}
        config["learning_rate"] = entry(schedule, shape, "keras.optimizers.schedules")
    elif isinstance(rate, int | float):
        config["learning_rate"] = float(rate)
    elif rate is not None:
        lose("the schedule of the learning rate")
    if name == "Adagrad":
        config.setdefault("initial_accumulator_value", 0.0)  # As in the releases that had no such setting.
    if saved_name == "Addons>AdamW" and "weight_decay" in config:  # Keras's multiplies it by the rate.
        first = shape.get("initial_learning_rate", rate)
        if not (isinstance(first, int | float) and first > 0):
            return None
        config["weight_decay"] /= first
    return entry(name, config, "keras.optimizers")


def _clipping(settings: Saved, writer: Writer, lose: Callable[[str], object]) -> Saved:
    """Keras 3 takes only one kind."""
    first, *others = [key for key in ("global_clipnorm", "clipnorm", "clipvalue") if settings.get(key)] or [
        ""
    ]
    for key in others:
        lose(f"{key} beside {first}")
    is_global = first == "clipnorm" and writer.clips_by_global_norm
    return {"global_clipnorm" if is_global else first: settings[first]} if first else {}
