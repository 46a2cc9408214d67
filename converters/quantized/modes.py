"""How a layer is quantised: by its dtype policy or, where that was not saved, by its tensors."""

import re
from dataclasses import dataclass

import numpy as np

from kerasimport import Layer
from kerasimport.errors import UnsupportedError

_INT8, _UINT8 = np.dtype("int8"), np.dtype("uint8")
_POLICY = re.compile(r"int8|float8|ternary|int4(/-?\d{1,9})?|(gptq|awq)/[2348]/-?\d{1,9}")


@dataclass(frozen=True)
class Quantization:
    mode: str
    bits: int | None = None  # None where only the stored shapes tell.
    group_size: int | None = None  # None for one scale per channel; 0 where only the stored shapes tell.


def quantization(layer: Layer) -> Quantization | None:
    """Raises for a mode that is not supported."""
    settings = quantization_settings(layer)
    stored = _stored_mode(layer)
    named = [name.rpartition("_from_")[0] for name in layer.policies]
    if stored and lacks_policy(layer):
        is_grouped = sum(tensor.dtype in (_INT8, _UINT8) for tensor in layer.stored) > 1
        found = Quantization(stored, group_size=0 if is_grouped else None)
    elif policy := next((name for name in named if bool(name) == bool(stored)), named[0]):
        found = _parsed(policy, settings.get("block_size"))
    else:
        return None
    if layer.attribute == "layer" and next(layer.parents()).class_name == "TimeDistributed":
        if found.mode == "float8":
            return Quantization("unrounded float8")
        layer.warn(
            f"Keras's TimeDistributed uses the {found.mode} codes without their scales, which gives "
            "meaningless numbers; here the scales are applied, so the results differ from Keras's"
        )
    layer.show(quantization=found.mode)
    return found


def quantization_settings(layer: Layer) -> dict[str, object]:
    settings = (layer.read("quantization_config", dict[str, object], None) or {}).get("config")
    return settings if isinstance(settings, dict) else {}


def lacks_policy(layer: Layer) -> bool:
    """Whether it is a sublayer that only a converter describes, so that `quantize` left no trace of it."""
    return "dtype" not in layer and any(each.attribute for each in (layer, *layer.parents()))


def _parsed(policy: str, block_size: object) -> Quantization:
    if not _POLICY.fullmatch(policy):
        raise UnsupportedError(f"it is quantised to {policy:.40}, which is not supported; save it in floats")
    mode, *numbers = policy.split("/")
    size = int(numbers[-1]) if numbers else block_size if isinstance(block_size, int) else -1
    bits = int(numbers[0]) if len(numbers) == 2 else None
    return Quantization(mode, bits, size if size > 0 else None)


def _stored_mode(layer: Layer) -> str | None:
    """Whether one tensor of int8 holds int8 or int4 is left to whoever knows the unpacked shape."""
    tensors = layer.stored
    dtypes = [tensor.dtype for tensor in tensors]
    if int8 := dtypes.count(_INT8):
        return "int4" if int8 > 1 else "int8"
    if (uint8 := dtypes.count(_UINT8)) == 1:
        return "ternary"
    if uint8:
        has_bias = layer.get("bias_axes") if "equation" in layer else layer.get("use_bias", True)
        return "awq" if len(tensors) - bool(has_bias) == 5 else "gptq"
    return "float8" if sum(not tensor.shape for tensor in tensors) == 3 else None
