"""Matches the arguments `[NAME=]FILE[:KEY]` to a model's inputs, and opens each with its reader."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kerasimport.data.arrays import ARCHIVE_SUFFIXES, archive_keys, listed, read_member, read_npy
from kerasimport.data.images import ImageOptions, read_images
from kerasimport.data.pictures import is_picture, pictures_in
from kerasimport.data.rows import Rows
from kerasimport.data.sheets import SHEET_SUFFIXES, read_sheet
from kerasimport.data.table_layout import TableOptions
from kerasimport.data.tables import TABLE_SUFFIXES, read_table
from kerasimport.data.text_files import Spool, TextFile, inner_suffix
from kerasimport.data.texts import TEXTS, Tokenizing, holds_columns, read_lines
from kerasimport.errors import BadFileError, DataError, KerasImportError, UsageError
from kerasimport.ir import TensorType
from kerasimport.ir.types import STRING
from kerasimport.runtime.feeding import fitted_shapes
from kerasimport.support.pointers import refuse_pointer
from kerasimport.support.printing import counted

_STDIN = Path("standard input")


@dataclass(frozen=True)
class ReadOptions:
    table: TableOptions = field(default_factory=TableOptions)
    images: ImageOptions = field(default_factory=ImageOptions)
    tokenizing: Tokenizing | None = None


@dataclass(frozen=True)
class Feed:
    """The rows for each of a model's inputs, in its order, and the files that they come from."""

    rows: dict[str, Rows]
    files: list[Path]
    broken: Sequence[KerasImportError] = ()  # Why some pictures were left out.


@dataclass(frozen=True)
class _Argument:
    name: str | None
    path: Path
    key: str | None = None

    @property
    def suffix(self) -> str:
        inner = ".csv" if self.is_stream else inner_suffix(self.path)
        return inner if inner in TABLE_SUFFIXES else self.path.suffix.lower()

    @property
    def is_stream(self) -> bool:
        return self.path is _STDIN

    @property
    def is_table(self) -> bool:
        return self.suffix in (*TABLE_SUFFIXES, *SHEET_SUFFIXES)

    @cached_property
    def is_images(self) -> bool:
        if self.is_stream or self.path.is_dir():
            return not self.is_stream
        is_other = self.is_table or self.suffix in (*ARCHIVE_SUFFIXES, ".npy")
        return not is_other and (self.path.is_file() or not self.path.exists()) and is_picture(self.path)

    def table(self, inputs: Mapping[str, TensorType], options: TableOptions) -> list[Rows]:
        if self.suffix in SHEET_SUFFIXES:
            sheet = read_sheet(self.path, self.key, options.decimal)
            return read_table(sheet, inputs, replace(options, delimiter=",", quotes=True))
        if self.is_stream and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("- stands for a table on standard input, but nothing is piped into it.")
        copy = Spool(sys.stdin.buffer) if self.is_stream else None
        return read_table(TextFile.of(self.path, options.encoding, copy), inputs, options)


def open_inputs(
    arguments: Sequence[str | Path], inputs: Mapping[str, TensorType], options: ReadOptions | None = None
) -> Feed:
    """Check that the files fit `inputs`, as far as that can be known without reading all their values."""
    options = options or ReadOptions()
    given = [_parse(str(argument), inputs, options.images.keep_going) for argument in arguments]
    files = [argument.path for argument in given if not argument.is_stream]
    if len(given) - len(files) > 1:
        raise UsageError("Standard input can be read only once.")
    for argument in given:
        if not (argument.is_stream or (options.images.keep_going and argument.is_images)):
            refuse_pointer(argument.path)
    _refuse_idle_options(given, options)
    if len(given) == 1 and len(inputs) > 1 and given[0].name is None and given[0].key is None:
        rows = dict(zip(inputs, _read_all(given[0], inputs, options), strict=True))
    else:
        rows = {name: _read(group, name, inputs, options) for name, group in _assign(given, inputs).items()}
    try:
        fitted_shapes([source.shape for source in rows.values()], inputs)
    except DataError as error:
        labels = dict.fromkeys(source.label for source in rows.values())
        raise DataError(f"{', '.join(labels)}: {error}") from error
    images = [Path(name) for source in rows.values() for name in source.names or ()]
    # Each input loses the same rows, so that they stay in step.
    if places := {place for source in rows.values() for place in source.broken}:
        broken = [error for source in rows.values() for error in source.broken.values()]
        return Feed({name: source.without(places) for name, source in rows.items()}, files + images, broken)
    return Feed(rows, files + images)


def _parse(text: str, inputs: Mapping[str, TensorType], keep_going: bool) -> _Argument:
    """A path that exists is taken as it is, so `=` and `:` may stand in names."""
    names: list[str | None] = [None, *(name for name in inputs if text.startswith(f"{name}="))]
    for name in names:
        rest = text if name is None else text[len(name) + 1 :]
        if rest == "-" or os.path.exists(rest):
            return _Argument(name, _STDIN if rest == "-" else Path(rest))
        for place in (place for place, character in enumerate(rest) if character == ":"):
            if rest[:place].lower().endswith(ARCHIVE_SUFFIXES + SHEET_SUFFIXES) and os.path.exists(
                rest[:place]
            ):
                return _Argument(name, Path(rest[:place]), rest[place + 1 :])
    name, _, rest = text.partition("=")
    if len(names) == 1 and os.path.exists(rest.partition(":")[0]):
        raise UsageError(f"The model has no input {name!r}. Its inputs are {listed(list(inputs))}.")
    if keep_going and (missing := _Argument(names[-1], Path(rest if names[-1] else text))).is_images:
        return missing
    raise BadFileError(f"Cannot read {text}: there is no such file.")


def _refuse_idle_options(given: Sequence[_Argument], options: ReadOptions) -> None:
    """An option that changes the numbers must not be ignored."""
    if options.images != ImageOptions() and not any(argument.is_images for argument in given):
        raise UsageError(
            "--resize, --scale, --background, --bits, --no-exif and --keep-going apply to images, but no "
            "input is one."
        )
    table = options.table
    picks = table.columns or table.aside or table.skip_first or table.skip_last
    if picks and not any(argument.is_table for argument in given):
        raise UsageError(
            "--columns, --drop, --keep, --truth, --skip-first and --skip-last apply to tables, but no input "
            "is one."
        )


def _assign(given: Sequence[_Argument], inputs: Mapping[str, TensorType]) -> dict[str, list[_Argument]]:
    """Named arguments go to their inputs, and the rest to the other inputs in order."""
    groups = {name: [argument for argument in given if argument.name == name] for name in inputs}
    free = [name for name, group in groups.items() if not group]
    unnamed = [argument for argument in given if argument.name is None]
    if len(free) == 1 and unnamed and all(argument.is_images for argument in unnamed):
        groups[free[0]] = unnamed
    elif len(free) == len(unnamed):
        groups |= {name: [argument] for name, argument in zip(free, unnamed, strict=True)}
    else:
        raise UsageError(
            f"The model takes {len(inputs)} input{'s' * (len(inputs) > 1)} ({listed(list(inputs))}), but got "
            f"{len(given)}. Give a file for each, in that order or as NAME=FILE."
        )
    for name, group in groups.items():
        if len(group) > 1 and not all(argument.is_images for argument in group):
            raise UsageError(f"Input {name!r} is given {len(group)} times.")
    return groups


def _read_all(argument: _Argument, inputs: Mapping[str, TensorType], options: ReadOptions) -> list[Rows]:
    """Several inputs from one file."""
    if options.tokenizing or options.table.columns:
        raise UsageError("With --tokenizer or --columns, give a file for each of the model's inputs.")
    if argument.suffix in ARCHIVE_SUFFIXES:
        return [read_member(argument.path, key) for key in _keys_for(argument.path, list(inputs))]
    if argument.is_table:
        return argument.table(inputs, options.table)
    raise UsageError(
        f"The model's inputs are {listed(list(inputs))}, but {argument.path} holds one array. "
        "Give a file for each, in that order or as NAME=FILE."
    )


def _read(
    group: Sequence[_Argument], name: str, inputs: Mapping[str, TensorType], options: ReadOptions
) -> Rows:
    if group[0].is_images:
        if options.tokenizing and len(inputs) == 1:
            raise UsageError("--tokenizer applies to texts, but the input is an image.")
        return _read_pictures([argument.path for argument in group], name, inputs[name], options.images)
    if options.tokenizing and (len(inputs) == 1 or group[0].suffix == ".txt"):
        return options.tokenizing.apply(_read_file(group[0], name, TEXTS, options.table), name, inputs[name])
    return _read_file(group[0], name, inputs[name], options.table)


def _read_file(argument: _Argument, name: str, expected: TensorType, options: TableOptions) -> Rows:
    path, suffix = argument.path, argument.suffix
    if suffix == ".npy":
        return read_npy(path)
    if suffix in ARCHIVE_SUFFIXES:
        return read_member(path, argument.key or _keys_for(path, [name])[0])
    if suffix == ".txt" and expected.dtype == STRING and not holds_columns(path, options):
        return read_lines(path, options)
    if argument.is_table:
        return argument.table({name: expected}, options)[0]
    raise UsageError(
        f"{path} has no suffix that tells how to read it. Inputs are .npy, .npz, .h5, .csv, .tsv, .txt, "
        ".xlsx or image files, or - for a table on standard input."
    )


def _keys_for(path: Path, names: list[str]) -> list[str]:
    """The arrays named after the inputs, or numbered from 0, or the only one."""
    keys, numbers = archive_keys(path), range(len(names))
    schemes = [
        names,
        [f"inputs/{name}" for name in names],
        [f"input_{number}" for number in numbers],
        [f"arr_{number}" for number in numbers] * (len(keys) == len(names)),
        keys * (len(keys) == len(names) == 1),
    ]
    fitting = [scheme for scheme in schemes if scheme and set(scheme) <= set(keys)]
    # Keras numbers its inputs from 1, so `input_1` may be a name or a position.
    surplus = fitting[:1] == [schemes[2]] != [names] and f"input_{len(names)}" in keys
    if len({frozenset(scheme) for scheme in fitting}) == 1 and not surplus:
        return fitting[0]
    raise DataError(
        f"{path} holds the arrays {listed(keys)}, and it is not clear which to use for {listed(names)}. "
        f"Name each, as in {names[0]}={path}:{keys[0] if keys else 'KEY'}."
    )


def _read_pictures(paths: Sequence[Path], name: str, expected: TensorType, options: ImageOptions) -> Rows:
    found = [pictures_in(path) if path.is_dir() else ([path], []) for path in paths]
    rows = read_images([file for pictures, _ in found for file in pictures], name, expected, options)
    others = [str(file) for _, files in found for file in files]
    left_out = f"Left out {counted(len(others), 'file')}, hidden or no image: {listed(others)}."
    return replace(rows, note=f"{left_out} {rows.note}".strip()) if others else rows
