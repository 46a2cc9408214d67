"""The inputs and outputs of a FeatureSpace, which no config spells out."""

from kerasimport.spec.entries import damaged
from kerasimport.spec.layers import LayerSpec, Ref, Refs


def is_feature_space(layer: LayerSpec) -> bool:
    return layer.class_name == "FeatureSpace" and isinstance(layer.config.get("features"), dict)


def feature_inputs(layer: LayerSpec) -> list[LayerSpec]:
    """One column for each feature, in the order of their names."""
    features = layer.config["features"]
    return [_column(name, features[name]) for name in sorted(features, key=str)]


def feature_outputs(layer: LayerSpec) -> Refs:
    if layer.config.get("output_mode") != "dict":
        return Ref(layer.name)
    crosses = layer.config.get("crosses") or []
    crossed = map(_cross_name, crosses if isinstance(crosses, list) else [crosses])
    names = [*layer.config["features"], *crossed]
    return {name: Ref(layer.name, 0, index) for index, name in enumerate(sorted(names))}


def _column(name: object, feature: object) -> LayerSpec:
    match feature:
        case {"config": {"dtype": str(dtype)}} if isinstance(name, str):
            # Keras 3 says int32, but casts nothing when it calls the layer.
            column = {
                "batch_input_shape": [None, 1],
                "ragged": False,
                "dtype": dtype.replace("int32", "int64"),
            }
            return LayerSpec(name, "InputLayer", column)
    raise damaged(f"the feature {name!r:.60} has no dtype")


def _cross_name(cross: object) -> str:
    match cross:
        case {"config": {"feature_names": [*names]}}:
            return "_X_".join(map(str, names))
    raise damaged(f"{cross!r:.60} is no cross of features")
