"""The settings that only training reads, from any generation's spelling into Keras 3's."""

from collections.abc import Callable, Mapping, Sequence

from kerasimport.export.keras3.pieces import entry
from kerasimport.spec.entries import Saved

# What Keras 1 calls the owner of a regulariser or a constraint.
_LETTERS = {"kernel": "W", "embeddings": "W", "recurrent": "U", "bias": "b"}
_L1L2 = dict.fromkeys(("L1", "L2", "L1L2Regularizer", "WeightRegularizer", "ActivityRegularizer"), "L1L2")
_SEEDED = [f"{who}{how}" for who in ("Glorot", "He", "Lecun") for how in ("Normal", "Uniform")]
# For each kind of object, the classes that Keras 3 has, and their settings.
_CLASSES = {
    "regularizer": {"L1L2": "l1 l2", "OrthogonalRegularizer": "factor mode"},
    "constraint": {
        "MaxNorm": "max_value axis",
        "MinMaxNorm": "min_value max_value rate axis",
        "NonNeg": "",
        "UnitNorm": "axis",
    },
    "initializer": dict.fromkeys(_SEEDED, "seed")
    | dict.fromkeys(("RandomNormal", "TruncatedNormal"), "mean stddev seed")
    | {"Zeros": "", "Ones": "", "Constant": "value", "RandomUniform": "minval maxval seed"}
    | {"Orthogonal": "gain seed", "VarianceScaling": "scale mode distribution seed"},
}


def weight_settings(
    config: Mapping[str, object], weights: Sequence[str], lose: Callable[[str], object]
) -> Saved:
    """The regularisers, constraints and initializers of these weights, and the activity's regulariser."""
    keys = [(weight, kind) for weight in weights for kind in _CLASSES] + [("activity", "regularizer")]
    settings = {}
    for owner, kind in keys:
        if not (saved := config.get(f"{owner}_{kind}") or config.get(f"{_LETTERS.get(owner)}_{kind}")):
            continue
        if found := _respelt(kind, saved):
            settings[f"{owner}_{kind}"] = found
        elif kind != "initializer":  # Whose work the stored weights replace.
            lose(f"the {owner} {kind.replace('ize', 'ise')}")
    return settings


def _respelt(kind: str, saved: object) -> Saved | None:
    name, settings = name_and_settings(saved)
    if isinstance(saved, str) and name.upper() in ("L1", "L2"):
        name, settings = name.upper(), {name.lower(): 0.01}
    name = _L1L2.get(name, name)
    if name not in _CLASSES[kind]:
        return None
    settings = {"max_value": settings.get("m")} | settings
    kept = {key: settings[key] for key in _CLASSES[kind][name].split() if settings.get(key) is not None}
    kept = {key: list(value) if isinstance(value, tuple) else value for key, value in kept.items()}
    if not all(isinstance(value, int | float | str) or key == "axis" for key, value in kept.items()):
        return None
    return entry(name, kept, f"keras.{kind}s")


def name_and_settings(saved: object) -> tuple[str, Saved]:
    """Keras 1 lays an object's settings beside its name."""
    match saved:
        case {"class_name": str(name), "config": dict(settings)} | {"name": str(name), **settings}:
            return name, {str(key): value for key, value in settings.items()}
    return saved if isinstance(saved, str) else "", {}
