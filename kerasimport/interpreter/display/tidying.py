"""Turns the plain branches and loops of decompiled code into what its author is likely to have written."""

import ast

from kerasimport.interpreter.display.syntax import Assignment, TooInvolvedError, negated

_LEAVES = (ast.Return, ast.Raise, ast.Break, ast.Continue)


class Collect(ast.stmt):
    """Adds an item, or a key and a value, to the result of a comprehension."""

    def __init__(self, added: list[ast.expr]) -> None:
        self.added = added


def conditional(test: ast.expr, chosen: ast.expr, other: ast.expr) -> ast.expr:
    if test is chosen:
        return ast.BoolOp(ast.Or(), [test, other])
    if test is other:
        return ast.BoolOp(ast.And(), [test, chosen])
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return conditional(test.operand, other, chosen)
    return ast.IfExp(test, chosen, other)


def as_value(body: list[ast.stmt], otherwise: ast.expr | None = None) -> ast.expr | None:
    """The one expression that `body` returns, if it does nothing else. `otherwise` is what follows it."""
    match body:
        case []:
            return otherwise
        case [ast.Return(value=value), *_]:
            return value
        case [ast.If(test=test, body=chosen, orelse=other), *rest]:
            after = as_value(rest, otherwise)
            first, second = as_value(chosen, after), as_value(other, after)
            return conditional(test, first, second) if first and second else None
    return None


def as_comprehension(loop: ast.For, whole: object) -> ast.expr | None:
    """The comprehension that fills `whole`, or the generator that yields, as `loop` does."""
    clauses: list[ast.comprehension] = []
    body: list[ast.stmt] = [loop]
    while True:
        match body:
            case [ast.For(target=target, iter=source, body=inner)]:
                clauses.append(ast.comprehension(target, source, [], 0))
                body = _without_last_continue(inner)
            case [ast.If(test=test, body=inner, orelse=[])]:
                clauses[-1].ifs.append(test)
                body = inner
            case [ast.Expr(value=ast.Yield(value=ast.expr() as item))]:
                return ast.GeneratorExp(item, clauses)
            case [Collect(added=[key, value])] if isinstance(whole, ast.Dict):
                return ast.DictComp(key, value, clauses)
            case [Collect(added=[item])] if isinstance(whole, ast.List | ast.Set):
                return (ast.ListComp if isinstance(whole, ast.List) else ast.SetComp)(item, clauses)
            case _:
                return None


def tidy(body: list[ast.stmt]) -> list[ast.stmt]:
    tidied: list[ast.stmt] = []
    pending = body[::-1]
    while pending:
        match statement := pending.pop():
            case Assignment():
                tidied.append(_assignment(statement, pending))
            case ast.If(test=test, body=chosen, orelse=other):
                tidied += _branch(test, tidy(chosen), tidy(other))
            case ast.For(body=inner) | ast.While(body=inner):
                statement.body = tidy(_without_last_continue(inner)) or [ast.Pass()]
                tidied.append(statement)
            case Collect():
                raise TooInvolvedError  # A comprehension was not recognised.
            case _:
                tidied.append(statement)
    return tidied


def _assignment(first: Assignment, pending: list[ast.stmt]) -> ast.stmt:
    """Join the assignments whose values were all computed beforehand."""
    group = [first]
    while pending and isinstance(following := pending[-1], Assignment) and following.value in first.waiting:
        group.append(following)
        pending.pop()
    target, value = first.target, first.value
    if len(group) > 1:
        target, value = ast.Tuple([each.target for each in group]), ast.Tuple([each.value for each in group])
    return ast.Assign([target], value)


def _branch(test: ast.expr, chosen: list[ast.stmt], other: list[ast.stmt]) -> list[ast.stmt]:
    if not chosen or (other and isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)):
        test, chosen, other = negated(test), other, chosen
    if not chosen:
        return []
    match chosen:
        case [ast.If(test=second, body=inner, orelse=[])] if not other:
            return [ast.If(ast.BoolOp(ast.And(), [test, second]), inner, [])]
        case [*_, last] if isinstance(last, _LEAVES):
            return [ast.If(test, chosen, []), *other]
    return [ast.If(test, chosen, other)]


def _without_last_continue(body: list[ast.stmt]) -> list[ast.stmt]:
    match body:
        case [*before, ast.Continue()]:
            return _without_last_continue(before)
        case [*before, ast.If(test=test, body=chosen, orelse=other)]:
            chosen, other = _without_last_continue(chosen), _without_last_continue(other)
            return [*before, ast.If(test, chosen, other) if chosen else ast.If(negated(test), other, [])]
        case [ast.If(test=test, body=[ast.Continue()], orelse=[]), *rest]:
            return [ast.If(negated(test), _without_last_continue(rest), [])]
        case [ast.If(test=test, body=[], orelse=[ast.Continue()]), *rest]:
            return [ast.If(test, _without_last_continue(rest), [])]
    return body
