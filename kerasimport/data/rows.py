"""Data that is read a block of rows at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from kerasimport.errors import BadFileError, DataError, KerasImportError, as_memory_error
from kerasimport.ir import NDArray
from kerasimport.support.frozen import frozen

BLOCK_ELEMENTS = 2**18  # Enough to make each read cheap, and little enough to go unnoticed in memory.


@frozen
class Rows:
    """The values for one input of a model. `blocks` reads them anew on each call, in blocks of any length."""

    label: str
    shape: tuple[int, ...]
    blocks: Callable[[], Iterable[NDArray]]
    ragged: bool = False  # The rows differ in shape, and `shape` tells of the first.
    names: Sequence[str] | None = None  # The file of each row, where each has its own.
    note: str = ""  # What the user should check, since the model cannot.
    kept: "Mapping[str, Rows]" = field(default_factory=dict)  # A table's columns to carry along, as texts.
    truth: "Rows | None" = None  # Its column of true classes, as texts.
    broken: Mapping[int, KerasImportError] = field(default_factory=dict)  # The rows that are only stand-ins.

    def __post_init__(self) -> None:
        if not self.shape or not self.shape[0]:
            raise DataError(f"{self.label} holds no rows.")

    def __len__(self) -> int:
        return self.shape[0]

    def batches(self, size: int) -> Iterator[NDArray]:
        """Blocks of exactly `size` rows, and then the rest."""
        parts: list[NDArray] = []
        held = total = 0
        for block in self.blocks():
            total += len(block)
            while len(block):
                parts.append(block[: size - held])
                block = block[size - held :]
                held += len(parts[-1])
                if held == size:
                    yield self._joined(parts)
                    parts, held = [], 0
        if total != len(self):
            raise DataError(f"{self.label} changed while it was being read.")
        if parts:
            yield self._joined(parts)

    def whole(self) -> NDArray:
        (array,) = self.batches(len(self))
        return array

    def without(self, places: Collection[int]) -> "Rows":
        stays = ~np.isin(np.arange(len(self)), list(places))

        def blocks() -> Iterator[NDArray]:
            start = 0
            for block in self.blocks():
                yield block[stays[start : start + len(block)]]
                start += len(block)

        return replace(
            self,
            shape=(int(stays.sum()), *self.shape[1:]),
            blocks=blocks,
            names=self.names and list(compress(self.names, stays)),
            kept={name: column.without(places) for name, column in self.kept.items()},
            truth=self.truth and self.truth.without(places),
            broken={},
        )

    def _joined(self, parts: list[NDArray]) -> NDArray:
        if len({part.shape[1:] for part in parts}) > 1:
            raise DataError(f"The rows of {self.label} differ in shape, so they cannot run as one batch.")
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def rows_per_block(row_shape: Sequence[int]) -> int:
    return max(BLOCK_ELEMENTS // max(int(np.prod(row_shape)), 1), 1)


@contextmanager
def reading(path: Path, *failures: type[Exception]) -> Iterator[None]:
    """Blame `path` for what goes wrong in this block. `failures` are what its library raises for damage."""
    expected: tuple[type[Exception], ...] = (OSError, *failures)
    try:
        yield
    except KerasImportError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path} is not text in the expected encoding. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except expected as error:
        reason = getattr(error, "strerror", None) or error
        raise as_memory_error(error) or BadFileError(f"Cannot read {path}: {reason}") from error
