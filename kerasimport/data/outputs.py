"""Writes results as they arrive, a batch at a time, to .npy, .npz, HDF5, CSV or TSV."""

import csv
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from kerasimport.data.arrays import HDF5_SUFFIXES, listed
from kerasimport.errors import DataError, UsageError
from kerasimport.formats.hdf5.arrays import ArrayFile
from kerasimport.formats.hdf5.writing import new_hdf5
from kerasimport.ir import NDArray
from kerasimport.ir.network import unique_name
from kerasimport.ir.types import STRING
from kerasimport.support.staging import Kind, head_of

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_TABLE_HEAD = 4096
_MARK = "kerasimport_results"  # A comment in an .npz, and an attribute in HDF5.
_UNPRINTABLE = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"


@dataclass(frozen=True)
class Results:
    """A list of arrays for each batch, in the order of `names`."""

    names: Sequence[str]
    batches: Iterable[Sequence[NDArray]]
    rows: int | None  # Of all batches together; None if there is one batch, whose arrays may have any shape.
    row_names: Sequence[str] | None = None
    columns: Mapping[str, Sequence[str]] = field(
        default_factory=dict
    )  # A table's names for a result's cells.

    def whole_shape(self, block: NDArray) -> tuple[int, ...]:
        return block.shape if self.rows is None else (self.rows, *block.shape[1:])


def writer_for(path: Path, names: Sequence[str]) -> Callable[[Path, Results], None]:
    """The function that writes a file with this suffix. Raises if such a file cannot hold `names`."""
    suffix = path.suffix.lower()
    if suffix == ".npy" and len(names) > 1:
        raise UsageError(
            f"An .npy file holds one array, but there are {listed(list(names))}. Write .npz or .h5."
        )
    if suffix in HDF5_SUFFIXES:
        return _write_hdf5
    if suffix in _DELIMITERS:
        return _write_table_file
    if suffix not in (".npy", ".npz"):
        raise UsageError(f"{path} must end in .npy, .npz, .h5, .csv or .tsv, which says how to write it.")
    return _write_npz if suffix == ".npz" else lambda path, results: _write_npy([path], results)


def results_kind(path: Path, names: Sequence[str]) -> Kind:
    """What results at `path` may replace. Other arrays may be weights, data or stored outputs."""
    suffix = path.suffix.lower()

    def recognises(old: Path) -> bool:
        if suffix in _DELIMITERS:
            head = head_of(old, _TABLE_HEAD)
            return b"\0" not in head and not head.lstrip().startswith((b"{", b"["))
        if suffix == ".npy":
            return head_of(old, len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
        with suppress(OSError, zipfile.BadZipFile):
            if suffix == ".npz":
                with zipfile.ZipFile(old) as archive:
                    keys = {f"{name}.npy" for name in names}
                    return archive.comment == _MARK.encode() or set(archive.namelist()) == keys
            with closing(ArrayFile(old)) as file:
                members, is_marked = file.members(), _MARK in file.attribute_names()
                return all(map(file.info, members)) and (is_marked or members == set(names))
        return False

    return Kind("a file of results as `run` writes them", recognises)


def write_table(
    file: IO[str], results: Results, escape: Callable[[str], str] | None = None, delimiter: str = ","
) -> None:
    """A line for each row, with every array flattened into columns. `escape` is applied to each cell."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    row_names = iter(results.row_names or ())
    for number, batch in enumerate(results.batches):
        blocks = [np.atleast_1d(block) for block in batch]
        if len({len(block) for block in blocks}) > 1:
            raise DataError(
                "The results differ in their numbers of rows, so no table holds them. Write .npz."
            )
        named = results.row_names and len(results.row_names) == results.whole_shape(blocks[0])[0]
        if number == 0:
            writer.writerow(_header(results, blocks, ["file"] if named else []))
        for row in zip(*blocks, strict=True):
            cells = chain.from_iterable(_cells(values, b) for values, b in zip(row, blocks, strict=True))
            line = chain([_inert(next(row_names))] if named else [], cells)
            writer.writerow(map(escape, line) if escape else line)


def _write_table_file(path: Path, results: Results) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        write_table(file, results, delimiter=_DELIMITERS[path.suffix.lower()])


def _header(results: Results, blocks: Sequence[NDArray], first: list[str]) -> list[str]:
    taken = dict.fromkeys(first)
    for name, block in zip(results.names, blocks, strict=True):
        places = np.ndindex(block.shape[1:] if np.prod(block.shape[1:]) != 1 else ())
        for column in results.columns.get(name) or ("_".join([name, *map(str, each)]) for each in places):
            taken[unique_name(_inert(re.sub(f"[{_UNPRINTABLE}]", "_", column)), taken)] = None
    return list(taken)


def _cells(values: object, block: NDArray) -> Iterable[str]:
    # numpy spells each number with the fewest digits that give it back exactly.
    return map(_inert if block.dtype == STRING else str, np.asarray(values, block.dtype).ravel())


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula. A negative number is none."""
    may_run = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return (
        f"'{text}" if may_run and not re.fullmatch(r"-[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?", text) else text
    )


def _write_npy(paths: Sequence[Path], results: Results) -> None:
    texts: dict[IO[bytes], list[NDArray]] = {}
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for number, batch in enumerate(results.batches):
            for file, block in zip(files, batch, strict=True):
                if block.dtype == STRING:  # The header needs the length of the longest text.
                    texts.setdefault(file, []).append(block.astype(str))
                    continue
                if number == 0:
                    header = {"descr": block.dtype.str, "fortran_order": False}
                    np.lib.format.write_array_header_1_0(file, header | {"shape": results.whole_shape(block)})
                file.write(block.tobytes())
        for sink, blocks in texts.items():
            np.save(sink, blocks[0] if len(blocks) == 1 else np.concatenate(blocks), allow_pickle=False)


def _write_npz(path: Path, results: Results) -> None:
    # A member must not climb out of the folder that the archive is unpacked into.
    unsafe = rf"[{_UNPRINTABLE}\\]|^/|/$|(?<=/)/|(?<![^/])\.(?=\.?(/|$))|(?<=^[A-Za-z]):(?=/)|\.(?=npy$)|^$"
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        parts = [Path(folder, str(number)) for number in range(len(results.names))]
        _write_npy(parts, results)
        with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
            archive.comment = _MARK.encode()
            for part, key in zip(parts, _keys(results.names, unsafe), strict=True):
                archive.write(part, f"{key}.npy")
                part.unlink()


def _write_hdf5(path: Path, results: Results) -> None:
    # No groups: `encoder` could not be both a dataset and the group of `encoder/dense`.
    keys = _keys(results.names, rf"[{_UNPRINTABLE}/]|^\.?$")
    start = 0
    with new_hdf5(path) as file:
        file.set_attributes({_MARK: 1})
        for batch in results.batches:
            if any(y.dtype == STRING and any("\0" in text for text in y.flat) for y in batch):
                raise DataError("A text holds a NUL character, which HDF5 cannot store. Write .csv.")
            for key, y in zip(keys, batch, strict=True):
                file.write(key, y, results.whole_shape(y), start)
            start += 0 if results.rows is None else len(batch[0])


def _keys(names: Sequence[str], unsafe: str) -> list[str]:
    """The names with `_` in place of what is `unsafe`. One that needs no change never gives way."""
    taken = {name for name in names if not re.search(unsafe, name)}
    keys = []
    for name in names:
        keys.append(unique_name(re.sub(unsafe, "_", name), taken) if re.search(unsafe, name) else name)
        taken.add(keys[-1])
    return keys
