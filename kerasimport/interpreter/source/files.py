"""The scripts, notebooks and data files that a user gives as `code`. No other file is ever opened."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kerasimport.errors import BadFileError, UsageError
from kerasimport.limits import Limits
from kerasimport.support.naming import SOURCE_SUFFIXES, CodePaths
from kerasimport.support.pointers import refuse_pointer

_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".txt", ".names")
_NOT_THE_PROJECT = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


@dataclass(frozen=True)
class Script:
    path: Path
    cells: tuple[tuple[int, str], ...]  # By their places in the notebook. A .py file is the one cell 0.
    is_python2: bool = False  # As far as a notebook says so.
    is_named: bool = True  # False for one that only lies in a given folder.
    counts: tuple[int | None, ...] = ()  # When each cell was last run.

    def as_run(self) -> "Script":
        """With its cells in the order in which they were last run, and without those that never were."""
        ran = sorted((count, cell) for count, cell in zip(self.counts, self.cells, strict=False) if count)
        return replace(self, cells=tuple(cell for _, cell in ran)) if ran else self

    def written_files(self) -> Iterator["Script"]:
        for _, text in self.cells:
            if found := re.match(r"\s*%%(?:write)?file +(?:\S*/)?(\w+\.py)\s*?\n", text):
                yield Script(self.path.with_name(found[1]), ((0, text[found.end() :]),), self.is_python2)


@dataclass(frozen=True)
class CodeFiles:
    scripts: tuple[Script, ...]
    data: tuple[Path, ...]
    limits: Limits

    @property
    def paths(self) -> tuple[Path, ...]:
        return (*(script.path for script in self.scripts if script.path.exists()), *self.data)

    def text(self, path: Path) -> str:
        return _text(path, self.limits)

    def json(self, text: str) -> object:
        return _json(text, "A file that the script reads")

    def yaml(self, text: str) -> object:
        import yaml

        try:
            return yaml.safe_load(text)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise BadFileError(f"A file that the script reads holds invalid YAML: {error!s:.200}.") from None


def read_code(given: CodePaths, limits: Limits) -> CodeFiles:
    scripts: dict[Path, Script] = {}
    data: list[Path] = []
    for name in [given] if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable) else given:
        if not isinstance(name, str | os.PathLike):
            raise UsageError(f"code= takes the paths of scripts, notebooks and folders, not {name!r:.60}.")
        if not (top := Path(name)).exists():
            raise BadFileError(f"The code {top} does not exist.")
        for path in files_in(top) if top.is_dir() else [top]:
            if path.suffix.lower() in _DATA_SUFFIXES:
                data.append(path)
            elif path.resolve() not in scripts:
                try:
                    scripts[path.resolve()] = replace(read_script(path, limits), is_named=path == top)
                except BadFileError:
                    if path == top:  # A folder may hold any number of broken files that nothing needs.
                        raise
    if not scripts:
        raise UsageError("The code holds no Python: give a .py file, a notebook, or a folder with those.")
    written = {each.path.resolve(): each for script in scripts.values() for each in script.written_files()}
    scripts |= {path: each for path, each in written.items() if path not in scripts}
    return CodeFiles(tuple(scripts.values()), tuple(data), limits)


def files_in(folder: Path) -> Iterator[Path]:
    """Without hidden files, installed packages, and links, which may lead out of the folder."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_THE_PROJECT)
        for path in (Path(root, name) for name in sorted(names) if name[0] != "."):
            if (
                path.suffix.lower() in SOURCE_SUFFIXES + _DATA_SUFFIXES
                and path.is_file()
                and not path.is_symlink()
            ):
                yield path


def read_script(path: Path, limits: Limits) -> Script:
    text = _text(path, limits)
    if path.suffix.lower() != ".ipynb" and not text.lstrip().startswith("{"):
        if "\0" in text:
            raise BadFileError(f"{path} was given as code, but is neither Python nor a notebook.")
        return Script(path, ((0, text),))
    match _json(text, f"The notebook {path}"):
        case {"cells": list(cells), **rest} | {"worksheets": [{"cells": list(cells)}, *_], **rest}:
            code = tuple(_code_cells(cells))
            return Script(
                path, code, _says_python2(rest), counts=tuple(_count(cells[n - 1]) for n, _ in code)
            )
    raise BadFileError(f"{path} was given as code, but is neither Python nor a notebook.")


def _code_cells(cells: list[object]) -> Iterator[tuple[int, str]]:
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": "code", "source": lines} | {"cell_type": "code", "input": lines}:
                if text := "".join(map(str, lines)) if isinstance(lines, list) else str(lines):
                    yield number, text


def _count(cell: object) -> int | None:
    match cell:
        case {"execution_count": int(count)} | {"prompt_number": int(count)}:
            return count
    return None


def _says_python2(notebook: dict[object, object]) -> bool:
    match notebook:
        case {"metadata": {"language_info": {"version": str(version)}}}:
            return version.startswith("2.")
    return False


def _text(path: Path, limits: Limits) -> str:
    import chardet  # Most models need no code.

    limits.check("config_bytes", path.stat().st_size, f"The size of {path}, in bytes,")
    refuse_pointer(path)
    data = path.read_bytes()
    found = chardet.detect(data, include_encodings=_UNICODE, no_match_encoding="utf-8")
    # A code page's letters stand in comments and messages, which mean nothing to a model.
    return data.decode(found["encoding"] or "utf-8", "replace").removeprefix("\ufeff")


def _json(text: str, what: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"{what} holds invalid JSON: {error!s:.200}. Mend it, or save it again.") from None
