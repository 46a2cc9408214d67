"""Reads the settings that any layer may have: its dtype, and keys for training only."""

from typing import Any

from kerasimport.errors import UnsupportedError

_INERT_KEYS = frozenset(
    {"name", "trainable", "dtype", "autocast", "dynamic", "seed", "init", "lora_rank", "lora_alpha"}
    | {"batch_input_shape", "batch_shape", "input_shape", "input_dtype", "input_dim", "input_length"}
)
_INERT_ENDINGS = ("_initializer", "_regularizer", "_constraint", "_init")


def is_inert(key: str) -> bool:
    return key in _INERT_KEYS or key.endswith(_INERT_ENDINGS)


def policy_name(dtype: Any) -> str | None:
    """The name of a dtype or of a dtype policy, such as float64 or mixed_float16."""
    match dtype:
        case {"config": {"mode": str(mode), "source_name": str(source)}}:
            return f"{mode}_from_{source}"
        case {"config": {"name": str(name)}} | str(name):
            return name
        case None:
            return None
    raise UnsupportedError(f"the dtype policy {dtype!r:.80} is not supported")
