"""Writes layers.md from the built-in converters. A converter's docstring becomes its note."""

import inspect
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kerasimport.importer.converter import Converter
from kerasimport.importer.resolvers import built_in_converters
from kerasimport.spec.namesakes import built_in_activations
from kerasimport_converters.refused import REASONS

PAGE = Path(__file__).with_name("layers.md")

# The modules of `converters/` under each heading. Any other is listed under its own name.
FAMILIES = {
    "Core": ("core", "einsum_dense", "activations", "merging", "reshaping"),
    "Convolution and pooling": ("convolution", "locally_connected", "pooling"),
    "Recurrent": ("recurrent", "time_distributed"),
    "Attention and normalisation": ("attention", "batch_normalization", "normalization"),
    "Preprocessing": ("scaling", "categories", "lookups", "images", "augmentation", "spectrograms"),
    "FeatureSpace": ("feature_space",),
    "Lambda and op layers": ("lambda_layer", "op_layers"),
    "Retired layers": ("retired",),
    "Layers of other libraries": ("third_party",),
}
# What the importer or another layer's converter reads, so that it needs no converter of its own.
PARTS = ("Sequential", "Functional", "Model", "InputLayer", "StackedRNNCells")

INTRODUCTION = """\
# Layers

Every class below loads, unless it is under [Refused](#refused). For any other, see
[custom layers](custom-layers.md). `python docs/make_layers.py` writes this page from the converters.

{parts} are read as parts of a model or of a layer.
"""
LAMBDAS = "A lambda is [decoded](lambdas.md) where Keras 3 saved its code. Keras 2 saves only `<lambda>`."


def render() -> str:
    rows: dict[str, list[str]] = defaultdict(list, {heading: [] for heading in FAMILIES})
    plain: dict[str, list[str]] = defaultdict(list)
    converters = list(dict.fromkeys(built_in_converters()))
    for converter in converters:
        # A TCN's parts have classes that no file holds.
        own = [name for name in names(converter, "class") if not name.startswith("keras-tcn>")]
        if classes := [name for name in own if name not in REASONS]:
            note = " ".join((inspect.getdoc(converter.function) or "").partition("\n\n")[0].split())
            plain[_family(converter)] += [] if note else classes
            rows[_family(converter)] += [_row(_listed(classes), note)] if note else []
    activations = sorted(
        {*built_in_activations(), *(name for each in converters for name in names(each, "activation"))}
    )
    sections = [_section(heading, plain[heading], "Notes", lines) for heading, lines in rows.items()]
    sections += [f"## Activations\n\n{_listed(activations)}\n\n{LAMBDAS}\n"]
    refusals = [_row(_listed([name]), f"{why[0].upper()}{why[1:]}.") for name, why in REASONS.items()]
    sections += [_section("Refused", [], "Reason", refusals)]
    return "\n".join([INTRODUCTION.format(parts=_listed(PARTS)), *sections])


def names(converter: Converter, kind: str) -> list[str]:
    return [name for key, name in converter.keys if key == kind]


def _family(converter: Converter) -> str:
    module = converter.function.__module__.removeprefix("kerasimport.").split(".")[1]
    return next((heading for heading, modules in FAMILIES.items() if module in modules), module)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _section(heading: str, plain: list[str], column: str, rows: list[str]) -> str:
    table = "\n".join([_row("Class", column), "|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"## {heading}", _listed(plain), table])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
