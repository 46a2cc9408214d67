"""The built-in converters use only what docs/custom-layers.md tells users of."""

import ast
import re
from pathlib import Path

import pytest

from kerasimport import Layer, ops

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "custom-layers.md").read_text(encoding="utf-8")
QUOTED = set(re.findall(r"`(\w+)[`(]", PAGE))
MODULES = sorted((ROOT / "converters").rglob("*.py"))


def undocumented(source):
    nodes = list(ast.walk(ast.parse(source)))
    # A layer may go by any name that is annotated as one, or that holds a sublayer.
    layers = {"self.layer"} | {
        node.arg for node in nodes if isinstance(node, ast.arg) and "Layer" in ast.dump(node)
    }
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="sublayer"))):
                layers.add(name)
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (each.name for each in names if each.name.startswith("kerasimport"))
            case ast.ImportFrom(str(module), names) if module.startswith("kerasimport"):
                if module not in ("kerasimport", "kerasimport.ops", "kerasimport.errors"):
                    yield module
                yield from {each.name for each in names} - QUOTED
            case ast.Attribute(value, name):
                owner = ast.unparse(value)
                if owner == "ops" and name not in QUOTED:
                    yield name
                _, dot, tail = owner.rpartition(".")
                member = name if owner in layers else f"backend.{name}" if tail == "backend" and dot else None
                if member and not re.search(rf"`layer\.{member}[`(.]", PAGE):
                    yield member


@pytest.mark.parametrize("module", MODULES, ids=lambda path: str(path.relative_to(ROOT / "converters")))
def test_a_built_in_converter_uses_documented_names(module):
    assert list(undocumented(module.read_text(encoding="utf-8"))) == []


def test_internals_would_be_noticed():
    source = """
from kerasimport.ir import Graph
def convert(layer: Layer):
    inner = layer.sublayer("a", "Dense")
    return ops.scan(inner._scope, layer.backend.context)
"""
    assert set(undocumented(source)) == {"kerasimport.ir", "Graph", "scan", "_scope", "backend.context"}


def test_the_page_has_every_public_name():
    assert set(ops.__all__) - QUOTED == set()
    assert [name for name in dir(Layer) if name[0] != "_" and f"`layer.{name}" not in PAGE] == []
