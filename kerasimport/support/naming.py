"""The names that written files get by default."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

CodePaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
SOURCE_SUFFIXES = (".py", ".ipynb")


def default_name(model: Path, ending: str) -> Path:
    """Beside the model: `model.h5` gives `model.onnx`, and the folder `v1.2` gives `v1.2.onnx`."""
    if model.name in ("", ".."):
        model = model.resolve()
    return model.parent / f"{model.name if model.is_dir() else model.stem}{ending}"


def path_below(homes: Sequence[Path], file: Path) -> str:
    """The path to `file` from the folder that holds all `homes`. Across drives, it starts with its own."""
    try:
        return os.path.relpath(file, os.path.commonpath([os.path.abspath(home) for home in homes]))
    except ValueError:
        drive, rest = os.path.splitdrive(os.path.abspath(file))
        return os.path.join(drive.strip("\\/:"), rest.lstrip("\\/"))
