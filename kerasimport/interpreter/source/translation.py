"""From a syntax tree to the interpreter's instructions."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from kerasimport.interpreter.program import NOTHING, CallShape, Instruction, Program
from kerasimport.interpreter.source.blocks import (
    LATER,
    ROUND_OF_PYTHON_2,
    YIELDED,
    Block,
    FunctionBody,
    Handler,
    LoopBlock,
    Place,
    Statement,
    TryBlock,
)
from kerasimport.interpreter.source.parsing import Broken

Steps: TypeAlias = Iterator[Instruction]
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
I = Instruction  # noqa: E741

_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitOr: "|", ast.BitXor: "^", ast.BitAnd: "&",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "~", ast.Not: "not", ast.Eq: "==", ast.NotEq: "!=",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Is: "is", ast.IsNot: "is not", ast.In: "in",
    ast.NotIn: "not in",
}  # fmt: skip
_NONE = I("constant", None)
# Among the mentions: before an attribute or a global that is assigned to, and for assigning to an item.
ASSIGNED, CHANGES_ITEMS = "=", "[]="


@dataclass
class SyntaxTranslator:
    """For one file or cell. An expression whose text is among `defined` gives the user's value."""

    file: str
    cell: int = 0
    defined: Mapping[str, str] = field(default_factory=dict)  # From that text to its name in `defines`.
    floors_division: bool = False
    _mentions: set[str] = field(default_factory=set)
    _bound: set[str] = field(default_factory=set)
    _yields: bool = False

    def top_level(self, part: ast.stmt | Broken) -> Statement:
        if isinstance(part, Broken):
            place = Place(self.file, self.cell, part.line)
            reason = I("refuse", f"it does not parse: {part.reason}")
            steps = [step for name in part.names for step in (reason, I("bind", name))]
            return Statement((I("at", place), *steps), place, frozenset(part.names))
        self._bound = set()
        try:
            return Statement(self._block([part]), self._place(part), frozenset(self._bound))
        except RecursionError:
            return self.top_level(Broken(part.lineno, "it nests too deep", tuple(self._bound)))

    def expression(self, node: ast.expr) -> Block:
        return (self._at(node), *self._value(node), I("exit", "return"))

    def _place(self, node: ast.stmt | ast.expr) -> Place:
        return Place(self.file, self.cell, node.lineno, node.end_col_offset or 0, node)

    def _at(self, node: ast.stmt | ast.expr) -> Instruction:
        return I("at", self._place(node))

    def _symbol(self, operator: ast.AST) -> str:
        return "/2" if self.floors_division and isinstance(operator, ast.Div) else _SYMBOLS[type(operator)]

    def _bind(self, name: str) -> Instruction:
        self._bound.add(name)
        return I("bind", name)

    # Statements

    def _block(self, body: Iterable[ast.stmt]) -> Block:
        return tuple(step for node in body for step in (self._at(node), *self._statement(node)))

    def _statement(self, node: ast.stmt) -> Steps:
        match node:
            case ast.Expr(value):
                yield from (*self._value(value), I("discard"))
            case ast.Assign(targets, value):
                yield from self._later(value) if isinstance(value, ast.GeneratorExp) else self._value(value)
                for target in targets[:-1]:
                    yield from (I("copy", None, 1), *self._store(target))
                yield from self._store(targets[-1])
            case ast.AnnAssign(target, _, value):
                yield from [I("annotate", target.id)] if isinstance(target, ast.Name) else ()
                yield from (*self._value(value), *self._store(target)) if value else ()
            case ast.AugAssign(target, operator, value):
                self._mentions.add(CHANGES_ITEMS)
                yield from (*self._value(target), *self._value(value), I("in_place", self._symbol(operator)))
                yield from self._store(target)
            case ast.Return(value):
                yield from (*self._optional(value), I("exit", "return"))
            case ast.Break() | ast.Continue():
                yield from (_NONE, I("exit", type(node).__name__.lower()))
            case ast.Raise(error):
                yield I("throw", _last_name(error.func if isinstance(error, ast.Call) else error))
            case ast.If(test, body, otherwise):
                yield from (*self._value(test), I("if", (self._block(body), self._block(otherwise))))
            case ast.For(target, items, body, otherwise):
                loop = LoopBlock(tuple(self._store(target)), self._block(body), self._block(otherwise))
                yield from (*self._value(items), self._at(node), I("for", loop))
            case ast.While(test, body, otherwise):
                yield I("while", LoopBlock(self.expression(test), self._block(body), self._block(otherwise)))
            case ast.With(items, body):
                for item in items:
                    yield from self._value(item.context_expr)
                    yield from self._store(item.optional_vars) if item.optional_vars else [I("pop")]
                yield from self._block(body)
            case ast.Try(body, handlers, otherwise, last):
                each = tuple(map(self._handler, handlers))
                yield I("try", TryBlock(self._block(body), each, self._block(otherwise), self._block(last)))
            case ast.FunctionDef() | ast.ClassDef():
                yield from self._definition(node)
            case ast.Import() | ast.ImportFrom():
                yield from self._import(node)
            case ast.Global(names) | ast.Nonlocal(names):
                self._mentions |= {*names, *(ASSIGNED + name for name in names)}
                yield I("share", (names, isinstance(node, ast.Global)))
            case ast.Delete(targets):
                for target in targets:
                    if isinstance(target, ast.Subscript):
                        yield from (*self._value(target.value), *self._value(target.slice), I("delete_item"))
                    elif isinstance(target, ast.Attribute):
                        yield from (I("constant", NOTHING), *self._store(target))
            case ast.Match(subject, cases) if chain := _as_ifs(subject, cases):
                yield from self._block(ast.fix_missing_locations(ast.copy_location(n, node)) for n in chain)
            case ast.Pass() | ast.Assert() | ast.AsyncFunctionDef():  # The model exists, so its asserts held.
                pass
            case _:
                yield I("throw", None)

    def _store(self, target: ast.expr) -> Steps:
        match target:
            case ast.Name(name):
                yield self._bind(name)
            case ast.Attribute(owner, name):
                self._mentions |= {name, ASSIGNED + name}
                yield from (
                    (I("override", self.defined[ast.unparse(target)]),) if self._is_defined(target) else ()
                )
                yield from (*self._value(owner), I("assign", name))
            case ast.Subscript(owner, key):
                self._mentions.add(CHANGES_ITEMS)
                yield from (*self._value(owner), *self._value(key), I("store_item"))
            case ast.Starred(inner):
                yield from self._store(inner)
            case ast.Tuple(parts) | ast.List(parts):
                starred = next((n for n, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
                yield I("unpack", starred, len(parts))
                yield from (step for part in parts for step in self._store(part))

    def _handler(self, node: ast.ExceptHandler) -> Handler:
        kinds = node.type.elts if isinstance(node.type, ast.Tuple) else [node.type]
        named = (I("refuse", "it is an exception"), self._bind(node.name)) if node.name else ()
        return Handler(frozenset(map(_last_name, kinds)), (*named, *self._block(node.body)))

    def _import(self, node: ast.Import | ast.ImportFrom) -> Steps:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                yield from (I("module", (name, 0)), self._bind(alias.asname or name))
                continue
            yield I("module", (node.module or "", node.level))
            if alias.name == "*":
                yield I("import_all")
            else:
                yield from (I("attribute", alias.name), self._bind(alias.asname or alias.name))

    def _definition(self, node: ast.FunctionDef | ast.ClassDef) -> Steps:
        for decorator in node.decorator_list:
            yield from self._value(decorator)
        if isinstance(node, ast.FunctionDef):
            yield from self._function(node, node.name, node.args, node.body)
        else:
            inner = self._inner()
            yield from self._collection("tuple", node.bases)
            yield from (self._at(node), I("class", (node.name, inner._block(node.body))))
            self._mentions |= inner._mentions
        yield from [I("call", CallShape(2))] * len(node.decorator_list)
        yield self._bind(node.name)

    def _inner(self) -> "SyntaxTranslator":
        return SyntaxTranslator(self.file, self.cell, self.defined, self.floors_division)

    def _function(
        self, node: ast.stmt | ast.expr, name: str, args: ast.arguments, body: Sequence[ast.stmt]
    ) -> Steps:
        inner = self._inner()
        block = inner._block(body)
        self._mentions |= inner._mentions
        positional = [*args.posonlyargs, *args.args]
        names = tuple(each.arg for each in (*positional, *args.kwonlyargs, args.vararg, args.kwarg) if each)
        shape = len(positional), len(args.kwonlyargs), bool(args.vararg), bool(args.kwarg)
        program = Program(name, names, *shape, 0, inner._yields, block)
        yield from self._collection("tuple", args.defaults)
        pairs = [
            (ast.Constant(a.arg), d) for a, d in zip(args.kwonlyargs, args.kw_defaults, strict=True) if d
        ]
        yield from self._dict(pairs)
        yield I("define", FunctionBody(program, self._place(node), frozenset(inner._mentions)))

    # Expressions

    def _optional(self, node: ast.expr | None) -> Iterable[Instruction]:
        return self._value(node) if node else [_NONE]

    def _is_defined(self, node: ast.expr) -> bool:
        is_compound = isinstance(node, ast.Attribute | ast.Subscript | ast.Call)
        return is_compound and bool(self.defined) and ast.unparse(node) in self.defined

    def _value(self, node: ast.expr) -> Steps:
        if self._is_defined(node):
            yield from (_NONE, I("override", self.defined[ast.unparse(node)]))
            return
        match node:
            case ast.Constant(value) if not isinstance(value, complex):
                yield I("constant", value)
            case ast.Name("round") if self.floors_division:
                yield I("builtin", ROUND_OF_PYTHON_2)
            case ast.Name(name):
                self._mentions.add(name)
                yield I("name", name)
            case ast.Attribute(owner, name):
                self._mentions.add(name)
                yield from (*self._value(owner), I("attribute", name))
            case ast.Subscript(owner, key):
                yield from (*self._value(owner), *self._value(key), I("binary", "[]"))
            case ast.Slice(start, stop, step):
                yield from (*self._optional(start), *self._optional(stop), *self._optional(step))
                yield I("build", "slice", 3)
            case ast.UnaryOp(operator, operand):
                yield from (*self._value(operand), I("unary", self._symbol(operator)))
            case ast.BinOp(left, operator, right):
                yield from (*self._value(left), *self._value(right), I("binary", self._symbol(operator)))
            case ast.Compare(left, [operator, *operators], [right, *rest]):
                yield from (*self._value(left), *self._value(right), I("binary", self._symbol(operator)))
                if rest:
                    yield I(
                        "and", self.expression(ast.copy_location(ast.Compare(right, operators, rest), node))
                    )
            case ast.BoolOp(operator, [first, *rest]):
                yield from self._value(first)
                yield from (I(type(operator).__name__.lower(), self.expression(each)) for each in rest)
            case ast.IfExp(test, body, otherwise):
                yield from (
                    *self._value(test),
                    I("either", (self.expression(body), self.expression(otherwise))),
                )
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                yield from self._collection(type(node).__name__.lower(), items)
            case ast.Dict(keys, values):
                yield from self._dict(list(zip(keys, values, strict=True)))
            case ast.Call():
                yield from self._call(node)
            case ast.NamedExpr(target, value):
                yield from (*self._value(value), I("copy", None, 1), *self._store(target))
            case ast.Lambda(args, body):
                yield from self._function(node, "<lambda>", args, [ast.copy_location(ast.Return(body), body)])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                yield from self._comprehension(node)
            case ast.Yield(value) | ast.YieldFrom(value):
                self._yields = True
                yield from (
                    I("name", YIELDED),
                    I("attribute", "append" if type(node) is ast.Yield else "extend"),
                )
                yield from (*self._optional(value), I("call", CallShape(2)))
            case ast.JoinedStr(pieces):
                yield from (step for piece in pieces for step in self._value(piece))
                yield I("join", None, len(pieces))
            case ast.FormattedValue(value, conversion, spec):
                yield from (*self._value(value), *self._optional(spec), I("format", conversion == ord("r")))
            case _:
                yield from (self._at(node), I("refuse", "this construct is not supported"))

    def _collection(self, kind: str, items: Sequence[ast.expr]) -> Steps:
        if not any(isinstance(item, ast.Starred) for item in items):
            yield from (step for item in items for step in self._value(item))
            yield I("build", kind, len(items))
            return
        for item in items:
            is_starred = isinstance(item, ast.Starred)
            yield from self._value(item.value if isinstance(item, ast.Starred) else item)
            yield from [] if is_starred else [I("build", "list", 1)]
        yield I("concatenate", kind, len(items))

    def _dict(self, pairs: Sequence[tuple[ast.expr | None, ast.expr]]) -> Steps:
        plain = next((n for n, (key, _) in enumerate(pairs) if key is None), len(pairs))
        yield from (step for pair in pairs[:plain] for part in pair if part for step in self._value(part))
        yield I("build", "dict", 2 * plain)
        for key, value in pairs[plain:]:
            yield from (*(self._value(key) if key else ()), *self._value(value))
            yield I("collect", "item" if key else "all", 1)

    def _call(self, node: ast.Call) -> Steps:
        yield from self._value(node.func)
        star = any(isinstance(argument, ast.Starred) for argument in node.args)
        if star:
            yield from self._collection("list", node.args)
        else:
            yield from (step for argument in node.args for step in self._value(argument))
        if node.keywords:
            yield from self._dict([(ast.Constant(k.arg) if k.arg else None, k.value) for k in node.keywords])
        shape = CallShape(1 if star else 1 + len(node.args), star=star, double_star=bool(node.keywords))
        yield from (self._at(node), I("call", shape))

    def _later(self, node: ast.GeneratorExp) -> Steps:
        """One that is kept sees the variables as they are when it is used."""
        yield from (I("builtin", LATER), *self._generator_and_items(node), I("call", CallShape(3)))

    def _comprehension(self, node: _Comprehension) -> Steps:
        """Its generator function is called at once."""
        kind = type(node).__name__.removesuffix("Comp").lower().replace("generatorexp", "iter")
        yield from (I("builtin", kind), *self._generator_and_items(node), *[I("call", CallShape(2))] * 2)

    def _generator_and_items(self, node: _Comprehension) -> Steps:
        """A generator function, and the outermost iterable, which it takes."""
        item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        body: ast.stmt = ast.Expr(ast.Yield(item))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = ast.If(test, [ast.copy_location(body, node)], [])
            items = ast.Name(".0", ast.Load()) if clause is node.generators[0] else clause.iter
            body = ast.For(clause.target, items, [ast.copy_location(body, node)], [], None)
        parameters = ast.arguments([], [ast.arg(".0")], None, [], [], None, [])
        yield from self._function(node, "<comprehension>", parameters, [ast.copy_location(body, node)])
        yield from self._value(node.generators[0].iter)


def _last_name(node: ast.expr | None) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "Exception")


def _as_ifs(subject: ast.expr, cases: Sequence[ast.match_case]) -> list[ast.stmt]:
    """A `match` of plain values. Empty for any other."""
    rest: list[ast.stmt] = []
    for case in reversed(cases):
        patterns = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
        values = [pattern.value for pattern in patterns if isinstance(pattern, ast.MatchValue)]
        if isinstance(case.pattern, ast.MatchAs) and not (case.pattern.name or case.guard):
            rest = case.body
        elif len(values) == len(patterns) and not case.guard:
            rest = [
                ast.If(ast.Compare(subject, [ast.In()], [ast.Tuple(values, ast.Load())]), case.body, rest)
            ]
        else:
            return []
    return rest
