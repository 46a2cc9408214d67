"""Recognises a container by its content, and reads it safely. It knows nothing of what layers compute."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias

import h5py

from kerasimport.errors import BadFileError
from kerasimport.formats.hdf5 import read_hdf5
from kerasimport.formats.store import SavedModel
from kerasimport.limits import Limits

Source: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes]


@contextmanager
def open_model(source: Source, weights: Source | None, limits: Limits) -> Iterator[SavedModel]:
    """The contents of `source`, with the store of `weights` if given. Tensors can be read inside the block."""
    with ExitStack() as stack:
        saved = _open(source, stack)
        if weights is not None:
            other = _open(weights, stack)
            saved.store, saved.files = other.store, saved.files + other.files
            saved.keras_version = saved.keras_version or other.keras_version
            saved.backend = other.backend or saved.backend
        yield saved


def _open(source: Source, stack: ExitStack) -> SavedModel:
    path = Path(source)  # type: ignore[arg-type]
    try:
        if h5py.is_hdf5(path):
            saved = read_hdf5(stack.enter_context(h5py.File(path)))
        else:
            config = json.loads(path.read_bytes())
            saved = SavedModel("JSON", config, None, config.get("keras_version"), config.get("backend"))
    except (OSError, ValueError) as error:
        raise BadFileError(f"Cannot read {path}: {error}") from error
    saved.files = [path]
    return saved
