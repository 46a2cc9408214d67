"""Parses what `model.to_yaml()` wrote, with PyYAML's safe loader."""

import re

import yaml

from kerasimport.errors import BadFileError
from kerasimport.formats.damage import damage_in
from kerasimport.limits import Limits

_BYTES_PER_VALUE = 16  # What a value counts for against the config's size, so that aliases count in full.
_SCALARS = {"unicode": str, "str": str, "long": int}
# tf.keras dumps a list that it tracks as a call of its wrapper's class, with the list as the argument.
_TRACKED = re.compile(r"object/apply:tensorflow\.[\w.]+\.data_structures\._?(List|Tuple|Dict)Wrapper")
# PyYAML's constructors do not check a value against its tag, as in `!!bool x` or the date 2020-13-01.
_BAD_VALUES = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
# A layer need not have all of these, but has none twice.
_ONCE_PER_LAYER = [
    re.compile(mark) for mark in (rb"trainable: [tf]", rb"inbound_nodes:\s", rb"- \{?class_name: [A-Z]")
]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """The safe loader, with the tags that Python's plain values are dumped under."""


def _plain_value(loader: _Loader, tag: str, node: yaml.Node) -> object:
    if tag == "tuple":
        return loader.construct_sequence(node, deep=True)
    if tag in _SCALARS:
        return _SCALARS[tag](loader.construct_scalar(node))
    if _TRACKED.fullmatch(tag):
        return loader.construct_sequence(node, deep=True)[0]
    raise BadFileError(
        f"The YAML holds the tag '!!python/{tag:.120}', which asks for a Python object. None is ever made, "
        "since that can run code. Replace it by a plain value, or save the architecture with model.to_json()."
    )


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _plain_value)


def parse_yaml(text: bytes, label: str, limits: Limits) -> object:
    _count_layers(text, limits)
    try:
        _check_size(text, label, limits)
        with damage_in(label, *_BAD_VALUES):
            return yaml.load(text, _Loader)
    except (yaml.YAMLError, UnicodeError) as error:
        raise BadFileError(f"{label} holds invalid YAML: {error}\nMend it, or save it again.") from error


def _count_layers(text: bytes, limits: Limits) -> None:
    """Before parsing, which takes seconds at the limit."""
    narrow = text.replace(b"\0", b"")  # In UTF-16, too.
    for mark in _ONCE_PER_LAYER:
        limits.check("layers", len(mark.findall(narrow)) - 1, "The number of layers")


def _check_size(text: bytes, label: str, limits: Limits) -> None:
    """From the events alone: building the tree recurses in C, and aliases can multiply it."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total, layers, key = 0, -1, ""
    layer_lists: set[int] = set()  # The depths at which one is open.
    for event in yaml.parse(text, _Loader):
        if len(opened) in layer_lists and isinstance(event, yaml.MappingStartEvent | yaml.AliasEvent):
            layers += 1
            limits.check("layers", layers, "The number of layers")
        if key in ("layers", "config") and isinstance(event, yaml.SequenceStartEvent):
            layer_lists.add(len(opened) + 1)
        key = event.value if isinstance(event, yaml.ScalarEvent) else ""
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise BadFileError(f"{label} holds invalid YAML: an alias is undefined, or part of a cycle.")
            total += sizes[event.anchor]
            limits.check("config_bytes", total, f"The size of {label} with its aliases written out")
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes.pop(event.anchor, None)
            opened.append((event.anchor, total))
            total += _BYTES_PER_VALUE
            limits.check_depth(len(opened), "the config")
        elif isinstance(event, yaml.CollectionEndEvent):
            layer_lists.discard(len(opened))
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = max(len(event.value), _BYTES_PER_VALUE)
            total += sizes[event.anchor]
