"""What real Keras needs of the source to make the same model, for `record --python`."""

import ast
from collections.abc import Iterator

from kerasimport.importer.info import Recipe
from kerasimport.interpreter.source.modules import Ran
from kerasimport.scripts.survey import Candidate, Survey

_DEFINING = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def recipe_of(survey: Survey, candidate: Candidate | None, mark: int) -> Recipe:
    """The top levels up to the moment `mark`, without the statements that only deal with data."""
    ran = [each for each in survey.machine.modules.log if each.start < mark]
    steps = [(each.module.path.parts[-4:], step) for each in ran for step in _steps(survey, each)]
    if candidate is None:
        return Recipe(tuple(steps), None, None)
    return Recipe(tuple(steps), survey.expression_for(candidate), candidate.label)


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
