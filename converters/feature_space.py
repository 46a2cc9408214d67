"""FeatureSpace, and the helper classes in the models that it builds."""

from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import ShapeError
from kerasimport.importer.policies import policy_name
from kerasimport.spec.feature_spaces import crosses_of

_BIN_COUNTS = ("vocabulary_size", "num_tokens", "num_bins")


@converts(
    "FeatureSpace",
    mask="drop",
    inert=("crossing_dim", "hashing_dim", "num_discretization_bins"),
    autocast=False,
)
def feature_space(layer: Layer, columns: dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
    """Also in a file of its own. Each feature is an input of one column."""
    features = {name: saved["config"] for name, saved in layer["features"].items()}
    crosses = crosses_of(layer.get("crosses"))
    if not isinstance(columns, dict) or columns.keys() != features.keys():
        raise ShapeError(f"it takes a dict of the features {', '.join(map(repr, features)):.300}")
    # Keras stores the members of a dict by class and position.
    steps = {
        name: layer.sublayer(f"preprocessors/{place}", feature["preprocessor"])
        for place, (name, feature) in enumerate(features.items())
    }
    values = {name: step(_as_fed(step, columns[name])) for name, step in steps.items()}
    for place, (name, cross) in enumerate(crosses.items()):
        steps[name] = layer.sublayer(f"crossers/{place}", "HashedCrossing", num_bins=cross["crossing_dim"])
        values[name] = steps[name]([values[feature] for feature in cross["feature_names"]])
    for place, (name, spec) in enumerate((features | crosses).items()):
        if spec["output_mode"] == "one_hot":
            depth = next(steps[name][key] for key in _BIN_COUNTS if steps[name].get(key))
            settings: dict[str, Any] = {"num_tokens": depth, "output_mode": "multi_hot"}
            values[name] = layer.sublayer(f"one_hot_encoders/{place}", "CategoryEncoding", **settings)(
                values[name]
            )
    if layer.choice("output_mode", ["concat", "dict"]) == "dict":
        return dict(sorted(values.items()))
    return ops.concatenate([values[name] for name in sorted(features) + sorted(crosses)], -1)


def _as_fed(step: Layer, x: Tensor) -> Tensor:
    """Keras 3 casts a feature to its layer's dtype, and up to 3.11 a Discretization's is an integer."""
    dtype = policy_name(step.get("dtype")) or ""
    truncates = step.class_name == "Discretization" and dtype.startswith("int")
    return ops.cast(x, dtype) if truncates and step.writer.casts_features else x


@converts("TFDIdentity", mask="drop")
def identity(layer: Layer, x: Tensor) -> Tensor:
    """FeatureSpace's stand-in for a float feature."""
    return x


@converts("TFDConcat", mask="drop")
def concatenation(layer: Layer, features: list[Tensor]) -> Tensor:
    """FeatureSpace's last step."""
    return ops.concatenate(features, layer.get("axis", -1))
