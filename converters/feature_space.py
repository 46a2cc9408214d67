"""FeatureSpace, and the helper classes in the models that it builds."""

from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, ShapeError

_INERT = ("crossing_dim", "hashing_dim", "num_discretization_bins")
_BIN_COUNTS = ("vocabulary_size", "num_tokens", "num_bins")


@converts("FeatureSpace", mask="drop", inert=_INERT, autocast=False)
def feature_space(layer: Layer, columns: dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
    """Also in a file of its own. Each feature is an input of one column."""
    features = {name: _settings(saved) for name, saved in layer.read("features", dict[str, object]).items()}
    crosses = {
        "_X_".join(map(str, cross["feature_names"])): cross
        for cross in map(_settings, layer.read("crosses", list[object], None) or ())
        if isinstance(cross.get("feature_names"), list | tuple)
    }
    if columns.keys() != features.keys():
        raise ShapeError(f"it takes a dict of the features {', '.join(map(repr, features)):.300}")
    # Keras stores the members of a dict by class and position.
    steps = {
        name: layer.sublayer(f"preprocessors/{place}", feature.get("preprocessor", {}))
        for place, (name, feature) in enumerate(features.items())
    }
    values = {name: step(_as_fed(step, columns[name])) for name, step in steps.items()}
    for place, (name, cross) in enumerate(crosses.items()):
        bins = cross.get("crossing_dim")
        steps[name] = layer.sublayer(f"crossers/{place}", "HashedCrossing", num_bins=bins)
        values[name] = steps[name]([values.get(str(feature)) for feature in cross["feature_names"]])
    for place, (name, spec) in enumerate((features | crosses).items()):
        if spec.get("output_mode") == "one_hot":
            depth = next(filter(None, map(steps[name].get, _BIN_COUNTS)), None)
            encoder = layer.sublayer(f"one_hot_encoders/{place}", "CategoryEncoding", num_tokens=depth)
            values[name] = encoder(values[name])
    if layer.choice("output_mode", ["concat", "dict"]) == "dict":
        return dict(sorted(values.items()))
    return ops.concatenate([values[name] for name in sorted(features) + sorted(crosses)], -1)


def _settings(saved: object) -> dict[str, Any]:
    match saved:
        case {"config": dict(settings)}:
            return settings
    raise BadFileError(f"{saved!r:.60} is no feature and no cross")


def _as_fed(step: Layer, x: Tensor) -> Tensor:
    """Keras 3 casts a feature to its layer's dtype, and up to 3.11 a Discretization's is an integer."""
    dtype = step.policies[0]
    truncates = step.class_name == "Discretization" and dtype.startswith("int")
    return ops.cast(x, dtype) if truncates and step.writer.casts_features else x


@converts("TFDIdentity", mask="drop")
def identity(layer: Layer, x: Tensor) -> Tensor:
    """FeatureSpace's stand-in for a float feature."""
    return x


@converts("TFDConcat", mask="drop")
def concatenation(layer: Layer, features: list[Tensor]) -> Tensor:
    """FeatureSpace's last step."""
    return ops.concatenate(features, layer.read("axis", int, -1))
