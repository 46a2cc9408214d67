"""The inputs and outputs of a FeatureSpace, which no config spells out."""

from typing import Any

from kerasimport.spec.layers import LayerSpec, Ref


def is_feature_space(layer: LayerSpec) -> bool:
    return layer.class_name == "FeatureSpace" and "features" in layer.config


def feature_inputs(layer: LayerSpec) -> list[LayerSpec]:
    """One column for each feature, in the order of their names."""
    dtypes = {name: feature["config"]["dtype"] for name, feature in layer.config["features"].items()}
    column = {"batch_input_shape": [None, 1], "ragged": False}
    # Keras 3 says int32, but casts nothing when it calls the layer.
    return [
        LayerSpec(name, "InputLayer", column | {"dtype": dtypes[name].replace("int32", "int64")})
        for name in sorted(dtypes)
    ]


def feature_outputs(layer: LayerSpec) -> Ref | dict[str, Ref]:
    if layer.config["output_mode"] != "dict":
        return Ref(layer.name)
    names = sorted([*layer.config["features"], *crosses_of(layer.config["crosses"])])
    return {name: Ref(layer.name, 0, index) for index, name in enumerate(names)}


def crosses_of(saved: list[dict[str, Any]] | None) -> dict[str, dict[str, Any]]:
    """The settings of each cross, by its name."""
    return {"_X_".join(cross["config"]["feature_names"]): cross["config"] for cross in saved or ()}
