"""The scripts beside the package, which no other test runs, must at least find what they import of it."""

import ast
import pkgutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = [
    path for folder in ("benchmarks", "fixtures/random_models") for path in (ROOT / folder).rglob("*.py")
]


@pytest.mark.parametrize("script", sorted(SCRIPTS), ids=lambda path: path.relative_to(ROOT).as_posix())
def test_its_imports_exist(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kerasimport"):
            for alias in node.names:
                assert pkgutil.resolve_name(f"{node.module}.{alias.name}") is not None
