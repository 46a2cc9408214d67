"""The given files as modules, which may import each other. Nothing else is ever imported."""

import ast
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kerasimport.errors import LimitError
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source import data_flow
from kerasimport.interpreter.source.blocks import Place, Statement
from kerasimport.interpreter.source.files import CodeFiles, Script
from kerasimport.interpreter.source.frame import BlockFrame
from kerasimport.interpreter.source.objects import Module, RaisedError
from kerasimport.interpreter.source.parsing import Broken, parse
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.translation import SyntaxTranslator
from kerasimport.interpreter.source.unknowns import Unknown

# The packages of which something is modelled. An author's file of such a name does not hide them.
LIBRARIES = frozenset(
    """tensorflow tensorflow_core keras keras_core tf_keras theano numpy math functools itertools collections
    copy os sys json yaml argparse pathlib abc typing dataclasses numbers types enum six io codecs tqdm absl
    keras_tuner kerastuner easydict operator typeguard __future__""".split()  # noqa: SIM905
)


class Programs:
    """The translated files. One load translates each once, however often it replays them."""

    def __init__(self, files: CodeFiles, defined: Iterable[str]) -> None:
        self.files, self.defined = files, {_spelling(name): name for name in defined if _spelling(name)}
        self.skipped: list[str] = []  # The cells that do not parse.
        self._statements: dict[Path, list[Statement]] = {}
        names = [script.path.name for script in files.scripts]
        self._labels = {
            s.path: s.path.name if names.count(s.path.name) == 1 else str(s.path) for s in files.scripts
        }

    def of(self, script: Script) -> list[Statement]:
        if script.path not in self._statements:
            cells = [(number, parse(text, is_cell=bool(number))) for number, text in script.cells]
            is_python2 = script.is_python2 or any(parsed.is_python2 for _, parsed in cells)
            floors = is_python2 and not any(_asks_true_division(p) for _, cell in cells for p in cell.parts)
            label, statements = self._labels[script.path], list[Statement]()
            for number, parsed in cells:
                translator = SyntaxTranslator(label, number, self.defined, floors)
                statements += map(translator.top_level, parsed.parts)
                broken = (part for part in parsed.parts if isinstance(part, Broken))
                self.skipped += (f"{Place(label, number, part.line)}: {part.reason}" for part in broken)
            self._statements[script.path] = statements
        return self._statements[script.path]


class Ran(NamedTuple):
    module: Module
    statement: Statement
    is_needed: bool  # Whether it made layers, or else did nothing unknown.
    start: int  # The last moment before it.


class Modules:
    """Those of one replay."""

    def __init__(self, programs: Programs) -> None:
        self.programs, self.files = programs, programs.files
        self.all: list[Module] = []
        self.log: list[Ran] = []  # The statements of the top levels, as they end.
        self._scripts = {_stem(script): script for script in programs.files.scripts}
        self._imported: dict[Path, Module] = {}

    def run_main(self, machine: SourceMachine, script: Script) -> Module:
        """A script that has no part for `__main__` alone is the module that others import."""
        if not any("__main__" in text for _, text in script.cells):
            return self._load(machine, _stem(script))
        module = self._new(_stem(script), "__main__")
        self._run(machine, module, script)
        return module

    def module(self, machine: SourceMachine, importer: Module, name: str, level: int) -> object:
        parts = tuple(filter(None, name.split(".")))
        if not level and parts[0] in LIBRARIES:
            return machine.library_member(name)
        folder = importer.path if importer.is_package else importer.path.parent
        if level:
            wanted = folder.joinpath(*[".."] * (level - 1), *parts).resolve()
            found = [wanted] if any(wanted in (stem, *stem.parents) for stem in self._scripts) else []
        else:
            places = {place for stem in self._scripts for place in (stem, *stem.parents[:4])}
            found = [
                place for place in places if place.parts[-len(parts) :] == parts and place != importer.path
            ]
            found.sort(key=lambda place: (place not in self._scripts, -_shared(place, folder), place))
        if not found and parts:  # Files that were copied out of their package.
            found = [stem for stem in self._scripts if stem.name == parts[-1] and stem != importer.path]
            found = (
                found
                if len(found) == 1 and (level or len(parts) > 1) and not data_flow.is_public(name)
                else []
            )
        return (
            self._load(machine, found[0]) if found else data_flow.missing_module(machine.python, name or ".")
        )

    def member(self, machine: SourceMachine, module: Module, name: str) -> object:
        if name not in module.names and any(module.path / name in (s, *s.parents) for s in self._scripts):
            return self._load(machine, module.path / name)
        return machine.look_up(module, name)

    def read(self, name: object, near: Module) -> str | None:
        """The text of the given file that a script opens under this name."""
        pattern = PurePosixPath(str(name.pattern if isinstance(name, Unknown) else name).replace("\\", "/"))
        found = [path for path in self.files.data if "*" not in pattern.name and path.name == pattern.name]
        if len(found) > 1:
            found = [path for path in found if fnmatchcase(path.resolve().as_posix(), f"*/{pattern}")]
        if len(found) > 1:
            found = [path for path in found if path.resolve() == (near.path.parent / pattern).resolve()]
        return self.files.text(found[0]) if len(found) == 1 else None

    def _new(self, stem: Path, name: str) -> Module:
        script = self._scripts.get(stem)
        is_package = script is None or script.path.stem == "__init__"
        file = script.path.name if script else ""
        self.all.append(Module({"__name__": name, "__file__": file}, path=stem, is_package=is_package))
        return self.all[-1]

    def _load(self, machine: SourceMachine, stem: Path) -> Module:
        if stem not in self._imported:
            script = self._scripts.get(stem)
            self._imported[stem] = self._new(
                stem, "__main__" if script and script.cells[:1] and script.cells[0][0] else stem.name
            )
            if script:
                with machine.python.heap.certainly():
                    self._run(machine, self._imported[stem], script)
        return self._imported[stem]

    def _run(self, machine: SourceMachine, module: Module, script: Script) -> None:
        place, catching, machine.catching = machine.python.place, machine.catching, []
        machine.callers.append(module)
        try:
            for statement in self.programs.of(script):
                self._run_statement(machine, module, statement)
        finally:
            machine.python.place, machine.catching = place, catching
            machine.callers.pop()

    def _run_statement(self, machine: SourceMachine, module: Module, statement: Statement) -> None:
        python, (body, place, names) = machine.python, statement
        before = {name: module.names.get(name, NOTHING) for name in names}
        doubts, progress, start = python.doubts, machine.progress, python.heap.now
        if stop := guarded(machine, partial(BlockFrame(machine, module).run, body), place):
            for name in (name for name in names if module.names.get(name, NOTHING) is before[name]):
                machine.bind(module, name, stop)
        self.log.append(
            Ran(module, statement, python.doubts == doubts or machine.progress != progress, start)
        )


def guarded(machine: SourceMachine, run: Callable[[], object], place: Place) -> Unknown | None:
    """Run one statement of the top level. What stops it stops no later one, as in a notebook."""
    python = machine.python
    python.place, machine.last_use = place, python.budget.spent
    try:
        run()
    except RaisedError as error:
        python.place = error.place
        return python.unknown(why_stopped(error))
    except (LimitError, RecursionError) as error:
        if python.budget.is_spent:
            raise LimitError(
                f"Reading the code takes over {python.budget.spent:,} steps, at {python.place}. Give only "
                "the files that define the model, or raise the limit with --limit code_steps=N."
            ) from None
        return python.unknown(str(error) if isinstance(error, LimitError) else "it nests too deep")
    return None


def why_stopped(error: RaisedError) -> str:
    return f"it raises {error.kind}" if error.kind else "this statement is not supported"


def _stem(script: Script) -> Path:
    path = script.path.absolute().parent.resolve() / script.path.name
    if path.suffix != ".py":  # Nothing imports a notebook, and one may stand beside its export.
        return path
    return path.parent if path.stem == "__init__" else path.with_suffix("")


def _shared(a: Path, b: Path) -> int:
    return next((n for n, (x, y) in enumerate(zip(a.parts, b.parts, strict=False)) if x != y), len(b.parts))


def _asks_true_division(part: object) -> bool:
    return isinstance(part, ast.ImportFrom) and any(alias.name == "division" for alias in part.names)


def _spelling(expression: str) -> str:
    """Of one that is no plain name."""
    match parse(expression, is_cell=True).parts:
        case [ast.Expr(ast.Attribute() | ast.Subscript() | ast.Call() as node)]:
            return ast.unparse(node)
    return ""
