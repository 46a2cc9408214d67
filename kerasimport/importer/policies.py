"""Reads the settings that any layer may have: its dtype, and keys for training only."""

import re

from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError

_INERT_KEYS = frozenset(
    {"name", "trainable", "dtype", "autocast", "dynamic", "seed", "init", "lora_rank", "lora_alpha"}
    | {"batch_input_shape", "batch_shape", "input_shape", "input_dtype", "input_dim", "input_length"}
)
_INERT_ENDINGS = ("_initializer", "_regularizer", "_constraint", "_init")


def is_inert(key: str) -> bool:
    return key in _INERT_KEYS or str(key).endswith(_INERT_ENDINGS)


def policy_name(dtype: object) -> str | None:
    """The name of a dtype or of a dtype policy, such as float64 or mixed_float16. Of a map, its default."""
    match dtype:
        case {"config": {"mode": str(mode), "source_name": str() | None as source}}:
            return f"{mode}_from_{source or 'float32'}"
        case {"config": {"policy_map": _} as config}:
            return policy_name(config.get("default_policy")) or "float32"
        case {"config": {"name": str() | None as name}} | (str() | None as name):
            return name
    raise UnsupportedError(f"the dtype policy {dtype!r:.80} is not supported")


def possible_policies(scope: Scope) -> list[str]:
    """The name of the layer's policy. A `DTypePolicyMap` may leave several, the likeliest first.

    Its keys are the layers' paths, which depend on when Keras built each layer, and are not saved.
    """
    match dtype := scope.spec.config.get("dtype"):
        case {"config": {"policy_map": dict(entries)}}:
            return [policy_name(_entry(entries, path) or dtype) or "" for path in _paths(scope)]
    return [policy_name(dtype) or ""]


def _paths(scope: Scope) -> list[str]:
    """A Sequential or a layer builds its parts under its own name, unless they are built already."""
    chain = list(scope.ancestry())
    paths = ["/".join(each.name for each in chain[count::-1]) for count in range(len(chain))]
    is_functional = [each.is_model and each.class_name != "Sequential" for each in chain[1:]]
    usual = [*is_functional, True].index(True)
    return paths[usual::-1] + paths[usual + 1 :]


def _entry(entries: dict[str, object], path: str) -> object:
    """A key is a path, or else a regular expression."""
    if path in entries:
        return entries[path]
    for pattern in entries:
        # Backtracking could make a crafted pattern run for ever.
        repeats, choices = len(re.findall(r"[*+{]", pattern)), len(re.findall(r"[|?]", pattern))
        if repeats > 3 or choices > 8 or re.search(r"\)[*+{]", pattern) or (repeats and len(path) > 200):
            raise UnsupportedError(f"its DTypePolicyMap has the key {pattern!r:.80}, which is too intricate")
    try:
        return next((policy for pattern, policy in entries.items() if re.fullmatch(pattern, path)), None)
    except re.error as error:
        raise UnsupportedError(
            f"its DTypePolicyMap has a key that is no regular expression: {error}"
        ) from error
