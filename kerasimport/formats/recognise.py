"""Tells containers apart by their content, and hands each to its reader."""

from typing import Any

from kerasimport.errors import BadFileError
from kerasimport.formats import diagnosis
from kerasimport.formats.blobs import Blob, Folder, blaming
from kerasimport.formats.hdf5 import SIGNATURE, Hdf5File, is_hdf5
from kerasimport.formats.keras_folder import is_keras_folder, read_keras_folder, read_sharded, training_of
from kerasimport.formats.legacy_h5 import read_hdf5
from kerasimport.formats.store import SavedModel
from kerasimport.formats.text import parse_json, text_of

_MOST_WRAPPINGS = 8  # Archives and folders around a model. An archive can hold itself.
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # Byte order marks, the zeros of UTF-16, and blanks.


def read_blob(blob: Blob, wrappings: int = 0) -> SavedModel:
    with blaming(blob.label):
        head = blob.head()
        if is_hdf5(head):
            return read_hdf5(Hdf5File(blob))
        if head.startswith((b"PK\3\4", b"PK\5\6", b"\x1f\x8b")) or head.startswith(b"ustar", 257):
            return _read_archive(blob, head, _deeper(wrappings, blob.label))
        if foreigner := diagnosis.known_foreigner(blob.label, head):
            raise foreigner
        if SIGNATURE.startswith(head):
            raise diagnosis.truncated(blob.label, f"it ends after {blob.size} bytes, in its header")
        if head.lstrip(_BEFORE_TEXT).startswith((b"{", b"[", b'"')):
            return _read_document(
                blob, parse_json(blob.read_config(), blob.label, blob.reading.limits), "JSON"
            )
    raise diagnosis.unknown_file(blob.label)


def read_folder(folder: Folder, is_archive: bool = False, wrappings: int = 0) -> SavedModel:
    with blaming(folder.label):
        names = folder.names()
        if is_keras_folder(names):
            return read_keras_folder(folder)
        if len(names) == 1 and (inner := folder.subfolder(names[0])):
            return read_folder(inner, is_archive, _deeper(wrappings, folder.label))
        if is_archive and len(names) == 1 and not names[0].endswith(".npy"):
            return read_blob(folder.require(names[0], "model"), wrappings)
        raise diagnosis.unknown_folder(folder, is_archive)


def _deeper(wrappings: int, label: str) -> int:
    if wrappings >= _MOST_WRAPPINGS:
        raise BadFileError(f"{label} lies inside too many archives or folders. Name the model itself.")
    return wrappings + 1


def _read_archive(blob: Blob, head: bytes, wrappings: int) -> SavedModel:
    from kerasimport.formats import archives

    if head.startswith(b"\x1f\x8b"):
        return read_blob(archives.gunzip(blob), wrappings)
    return read_folder(
        archives.open_zip(blob) if head[:2] == b"PK" else archives.open_tar(blob), True, wrappings
    )


def _read_document(blob: Blob, value: Any, container: str) -> SavedModel:
    match value:
        case {"weight_map": dict()}:
            return read_sharded(blob, value)
        case {"class_name": str(), "config": dict() | list()} | {"layers": list()} | {"name": "Graph"}:
            version, backend = text_of(value.get("keras_version")), text_of(value.get("backend"))
            return SavedModel(container, value, None, version, backend, training_of(value))
        case [{"class_name": str(), "config": dict()}, *_]:  # An early Sequential's `get_config()`.
            return SavedModel(container, {"class_name": "Sequential", "config": value})
    raise BadFileError(
        f"{blob.label} is {container}, but not a Keras model or architecture. Give {diagnosis.EXPECTED}."
    )
