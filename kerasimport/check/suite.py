"""Finds the models in a folder, with their weights and their stored inputs and outputs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from kerasimport.errors import BadFileError, UsageError
from kerasimport.formats.hdf5.arrays import ArrayFile
from kerasimport.support.frozen import frozen
from kerasimport.support.naming import default_name, path_below

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".net")
_ROLE = re.compile(r"[._-]?(model|config|weights|inputs_and_outputs|expected)$")
_MODEL_FOLDERS = (["saved_model.pb"], ["keras_metadata.pb"], ["config.json", "model.weights.h5"])
_STORED_ROLES = ("inputs_and_outputs", "expected")


@frozen
class Entry:
    model: Path
    weights: Path | None = None
    stored: tuple[Path, ...] = ()


def is_collection(path: Path) -> bool:
    """Whether `path` is a folder to search, as opposed to a model that is saved as a folder."""
    return path.is_dir() and not any(
        all((path / name).exists() for name in names) for names in _MODEL_FOLDERS
    )


def find_models(folder: Path) -> tuple[list[Entry], list[Path]]:
    """The models at any depth, and the stored files that belong to none."""
    entries: list[Entry] = []
    orphans: list[Path] = []
    for root, folders, files in os.walk(folder):
        inner = sorted(Path(root, name) for name in folders if not name.startswith("."))
        folders[:] = [path.name for path in inner if is_collection(path)]
        paths = sorted(Path(root, name) for name in files if not name.startswith("."))
        kinds = {path: _kind(path) for path in paths}
        kinds |= {path: "model" for path in inner if not is_collection(path)}
        models = list(_models(kinds))
        for path in (path for path, kind in kinds.items() if kind in ("stored", "arrays")):
            owners = [entry for entry in models if _prefix(entry.model) == _prefix(path)]
            if not owners and kinds[path] == "stored":
                owners = models * (len(models) == 1)
                orphans += [path] * (not owners)
            models = [replace(m, stored=(*m.stored, path)) if m in owners else m for m in models]
        entries += models
    return entries, orphans


def plan_conversions(paths: Sequence[Path], folder: Path | None, ending: str) -> list[tuple[Entry, Path]]:
    """Each model and its export. In `folder` they keep their relative places, as many have one name."""
    found = (find_models(path)[0] if is_collection(path) else [Entry(path)] for path in dict.fromkeys(paths))
    if not (entries := list(chain.from_iterable(found))):
        raise BadFileError(f"There is no Keras model in the folder {', '.join(map(str, paths))}.")
    outputs = [default_name(entry.model, ending) for entry in entries]
    if folder:
        homes = [path if is_collection(path) else default_name(path, "").parent for path in paths]
        outputs = [folder / path_below(homes, output) for output in outputs]
    planned = list(zip(entries, outputs, strict=True))
    for output in outputs:
        if outputs.count(output) > 1:
            twins = " and ".join(str(entry.model) for entry, other in planned if other == output)
            raise UsageError(f"{twins} would both become {output}. Convert them one by one, with -o.")
    return planned


def _models(kinds: dict[Path, str | None]) -> Iterator[Entry]:
    whole = [path for path, kind in kinds.items() if kind == "model"]
    yield from map(Entry, whole)
    weights = {_prefix(path): path for path, kind in kinds.items() if kind == "weights"}
    for path in (path for path, kind in kinds.items() if kind == "architecture"):
        # Deeplearning4j's tests save each model twice: whole, and as architecture and weights.
        is_repeat = _prefix(path) in map(_prefix, whole)
        if not is_repeat and (_prefix(path) in weights or path.stem.endswith("model")):
            yield Entry(path, weights.get(_prefix(path)))


def _kind(path: Path) -> str | None:
    suffix, named_stored = path.suffix.lower(), path.stem.endswith(_STORED_ROLES)
    if suffix == ".npz":
        return "stored" if named_stored else "arrays"
    if suffix in (".json", ".yaml", ".yml"):
        return "architecture"
    if suffix not in _HDF5_SUFFIXES:
        return "model" if suffix == ".keras" else None
    if named_stored:
        return "stored"
    try:
        with closing(ArrayFile(path)) as file:
            if "model_config" in file.attribute_names():
                return "model"
            names = file.members() | file.attribute_names()
    except OSError:
        return "weights" if path.stem.endswith("weights") else "model"  # Loading it names the damage.
    if {"inputs", "predictions"} <= names:
        return "stored"
    return "weights" if names & {"layer_names", "layer_names0", "layers", "model_weights"} else None


def _prefix(path: Path) -> str:
    """What the files of one model have in common: `mlp` for `mlp_model.h5` and `mlp_weights.h5`."""
    name = path.name if path.is_dir() else path.stem
    return _ROLE.sub("", _ROLE.sub("", name))
