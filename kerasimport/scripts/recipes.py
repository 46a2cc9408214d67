"""What real Keras needs of the source to make the same model, for `record --python`."""

import ast
from collections.abc import Iterator, Mapping
from copy import deepcopy

from kerasimport.importer.info import Recipe
from kerasimport.interpreter.source.modules import Ran
from kerasimport.interpreter.source.unknowns import Unknown
from kerasimport.scripts.survey import Candidate, Survey
from kerasimport.support.structures import leaves

_DEFINING = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def recipe_of(survey: Survey, candidate: Candidate | None, mark: int) -> Recipe:
    """The top levels up to the moment `mark`, without the statements that only deal with data."""
    ran = [each for each in survey.machine.modules.log if each.start < mark]
    filling = _Filling(_solved_sizes(survey))
    steps = [
        (each.module.path.parts[-4:], filling.visit(deepcopy(step)) if filling.sizes else step)
        for each in ran
        for step in _steps(survey, each)
    ]
    if candidate is None:
        return Recipe(tuple(steps), None, None)
    return Recipe(tuple(steps), survey.expression_for(candidate), candidate.label)


class _Filling(ast.NodeTransformer):
    """Puts sizes in place of the expressions that take them from data."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_read = isinstance(node, ast.Call) or isinstance(getattr(node, "ctx", None), ast.Load)
        size = self.sizes.get(ast.unparse(node)) if is_read and not isinstance(node, ast.Name) else None
        return super().generic_visit(node) if size is None else ast.Constant(size)


def _solved_sizes(survey: Survey) -> dict[str, int]:
    """By how the source spells them."""
    unknowns = leaves([layer.settings for layer in survey.record.made], Unknown)
    settled = {
        x.text: survey.machine.python.settled(x) for each in unknowns for x in each.ancestry() if x.text
    }
    return {text: size for text, size in settled.items() if isinstance(size, int)}


def _steps(survey: Survey, ran: Ran) -> Iterator[ast.AST]:
    node, python = ran.statement.place.node, survey.machine.python
    if node and (ran.is_needed or isinstance(node, _DEFINING)):
        yield node
    for name in sorted(ran.statement.names):
        value = python.settled(ran.module.names.get(name))
        if survey.machine.names.has(f"{name}.shape"):
            shape = python.defined(f"{name}.shape")
            yield ast.parse(f"{name} = __import__('numpy').zeros({shape!r})").body[0]
        is_told = survey.machine.names.has(name) or not ran.is_needed
        if is_told and value is not None and _is_literal(value):
            yield ast.Assign([ast.Name(name, ast.Store())], ast.Constant(value), lineno=0)  # type: ignore[arg-type]


def _is_literal(value: object) -> bool:
    return (
        all(map(_is_literal, value))
        if isinstance(value, list | tuple)
        else isinstance(value, int | float | str)
    )
