"""Identifiers for names from a model file. No other text of that file reaches the code."""

import builtins
import keyword
import unicodedata
from collections.abc import Container, Sequence

from kerasimport.ir.network import unique_name

_LONGEST = 60

# What every nn.Module has, so that no submodule can bear these names.
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu
    load_state_dict modules mtia named_buffers named_children named_modules named_parameters parameters
    register_backward_hook register_buffer register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter register_state_dict_post_hook
    register_state_dict_pre_hook requires_grad_ set_extra_state set_submodule share_memory state_dict to
    to_empty train training type xpu zero_grad""".split()  # noqa: SIM905
)
# What the code needs, and what linters take for a slip.
GLOBAL_NAMES = frozenset(
    {name for name in vars(builtins) if name.islower()}
    | {"copyright", "credits", "exit", "help", "license", "quit"}  # Which only `site` adds.
    | {"F", "I", "Model", "O", "Path", "Tensor", "l", "load", "load_model", "nn", "self", "torch"}
)


def identifier(name: str, otherwise: str = "layer") -> str:
    """Python reads identifiers in the form NFKC, and mangles those that start with underscores."""
    letters = "".join(c if f"a{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    text = letters.lstrip("_")[:_LONGEST]
    if not text.strip("_"):
        return otherwise
    text = text if text.isidentifier() else f"{otherwise}_{text}"
    return f"{text}_" if keyword.iskeyword(text) else text


def class_name(name: str) -> str:
    words = identifier(name, "block").split("_")
    return identifier("".join(word[:1].upper() + word[1:] for word in words), "Block")


def distinct(names: Sequence[str], reserved: Container[str]) -> list[str]:
    """An identifier for each. A name that is one already has the first claim to it."""
    found: dict[int, str] = {}
    taken: set[str] = set()
    for number in sorted(range(len(names)), key=lambda n: identifier(names[n]) != names[n]):
        name = identifier(names[number])
        found[number] = unique_name(f"{name}_" if name in reserved else name, taken)
        taken.add(found[number])
    return [found[number] for number in range(len(names))]
