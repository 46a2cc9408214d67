"""Tells containers apart by their content, and hands each to its reader."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from kerasimport.errors import BadFileError
from kerasimport.formats import diagnosis
from kerasimport.formats.blobs import Blob, Folder
from kerasimport.formats.contents import Contents
from kerasimport.formats.damage import damage_in, truncated
from kerasimport.formats.hdf5.legacy import read_hdf5
from kerasimport.formats.hdf5.reading import SIGNATURE, has_user_block
from kerasimport.formats.keras_folder import is_keras_folder, read_keras_folder, read_sharded, training_of
from kerasimport.formats.tensorflow import INDEX_MAGIC, METADATA, PROGRAM
from kerasimport.formats.text import parse_json, text_of
from kerasimport.formats.tfjs import read_tfjs
from kerasimport.limits import Limits

_MOST_WRAPPINGS = 8  # Archives and folders around a model. An archive can hold itself.
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # Byte order marks, the zeros of UTF-16, and blanks.
# Schema version 1, then a MetaGraphDef that starts with its MetaInfoDef.
_SAVED_MODEL = re.compile(rb"\x08\x01\x12[\x80-\xff]*[\0-\x7f]\x0a")
# zip, gzip, bzip2, xz, lzma, zlib and tar.
_ARCHIVE = re.compile(
    rb"PK\x03\x04|PK\x05\x06|\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x5d\0\0|\x78[\x01\x5e\x9c\xda]|(?s:.{257})ustar"
)
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(*(\([dl]p\d+\n|c[a-z_][\w.]*\n\w+\n[pq(]|[\]}]q[\x00\x01])")
_YAML = re.compile(
    rb"(?m)^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?(!!python/|(class_name|config|backend|keras_version):\s)"
)
# Unlike JSON, YAML stays valid when it is cut short.
_YAML_CUT = "The YAML lacks `keras_version`, its last line. It may be truncated."


def read_blob(blob: Blob, wrappings: int = 0) -> Contents:
    with damage_in(blob.label):
        head = blob.head()
        if head.startswith(SIGNATURE):
            return read_hdf5(blob)
        # What wraps an HDF5 file may hold its signature just where a user block would end.
        if _ARCHIVE.match(head):
            return _read_archive(blob, head, _deeper(wrappings, blob.label))
        if _SAVED_MODEL.match(head) or (blob.name in (PROGRAM, METADATA) and not head.startswith(b"{")):
            if blob.folder is None:
                raise BadFileError(
                    f"{blob.label} is the saved_model.pb of a SavedModel, without the folder that holds the "
                    "weights. Pass the folder's path, or the folder as a zip archive."
                )
            return _read_saved_model(blob.folder, blob if _SAVED_MODEL.match(head) else None)
        foreigner = diagnosis.known_foreigner(blob.label, head)
        if _PICKLE.match(head) and not foreigner:
            from kerasimport.formats.pickles import read_pickle

            return read_pickle(blob, partial(read_blob, wrappings=_deeper(wrappings, blob.label)))
        if has_user_block(blob):
            return read_hdf5(blob)
        if foreigner:
            raise foreigner
        if SIGNATURE.startswith(head):
            raise truncated(blob.label, f"it ends after {blob.size} bytes, in its header")
        if head.lstrip(_BEFORE_TEXT).startswith((b"{", b"[", b'"')):
            return _read_document(blob, parse_json, "JSON")
        if _YAML.search(head.replace(b"\0", b"")):
            from kerasimport.formats.yaml_text import parse_yaml

            return _read_document(blob, parse_yaml, "YAML")
        if blob.folder and _has_checkpoint_footer(blob):
            from kerasimport.formats.tensorflow.saved_model import read_checkpoint

            return read_checkpoint(blob)
    raise BadFileError(f"{blob.label} is not a Keras model. Give {diagnosis.EXPECTED}.")


def read_folder(folder: Folder, is_archive: bool = False, wrappings: int = 0) -> Contents:
    with damage_in(folder.label):
        names = folder.names()
        if is_keras_folder(names):
            return read_keras_folder(folder)
        if not {PROGRAM, METADATA, "saved_model.pbtxt"}.isdisjoint(names):
            return _read_saved_model(folder)
        if "model.json" in names and (blob := folder.find("model.json")):
            saved = read_blob(blob, _MOST_WRAPPINGS - 1)
            if saved.container == "TF.js":
                return saved
        if len(names) == 1 and (inner := folder.subfolder(names[0])):
            return read_folder(inner, is_archive, _deeper(wrappings, folder.label))
        if is_archive and len(names) == 1 and not names[0].endswith(".npy"):
            return read_blob(folder.require(names[0], "model"), wrappings)
        raise diagnosis.unknown_folder(folder, is_archive)


def pickle_in(blob: Blob) -> Blob | None:
    """The pickle that the file is, or that joblib compressed into it."""
    head = blob.head()
    if _ARCHIVE.match(head) and not head.startswith(b"PK") and not head.startswith(b"ustar", 257):
        from kerasimport.formats.archives import decompress

        blob = decompress(blob, head)
    return blob if _PICKLE.match(blob.head()) else None


def _read_saved_model(folder: Folder, program: Blob | None = None) -> Contents:
    from kerasimport.formats.tensorflow.saved_model import read_saved_model

    return read_saved_model(folder, program)


def _has_checkpoint_footer(blob: Blob) -> bool:
    tail = bytearray(len(INDEX_MAGIC))
    if blob.size >= len(tail) and not blob.compressed:
        blob.read_into(memoryview(tail), blob.size - len(tail))
    return tail == INDEX_MAGIC


def _deeper(wrappings: int, label: str) -> int:
    if wrappings >= _MOST_WRAPPINGS:
        raise BadFileError(f"{label} lies inside too many archives or folders. Name the model itself.")
    return wrappings + 1


def _read_archive(blob: Blob, head: bytes, wrappings: int) -> Contents:
    from kerasimport.formats import archives

    if head.startswith(b"PK") or head.startswith(b"ustar", 257):
        is_zip = head.startswith((b"PK\3\4", b"PK\5\6"))
        return read_folder(archives.open_zip(blob) if is_zip else archives.open_tar(blob), True, wrappings)
    return read_blob(archives.decompress(blob, head), wrappings)


def _read_document(blob: Blob, parse: Callable[[bytes, str, Limits], Any], container: str) -> Contents:
    value = parse(blob.read_config(), blob.label, blob.reading.limits)
    match value:
        case {"modelTopology": _} | {"weightsManifest": _}:
            return read_tfjs(blob, value)
        case {"weight_map": dict()}:
            return read_sharded(blob, value)
        case {"class_name": str(), "config": dict() | list()} | {"layers": list()} | {"name": "Graph"}:
            version, backend = text_of(value.get("keras_version")), text_of(value.get("backend"))
            warnings = (_YAML_CUT,) if container == "YAML" and version is None else ()
            return Contents(container, value, None, version, backend, training_of(value), warnings)
        case [{"class_name": str(), "config": dict()}, *_]:  # An early Sequential's `get_config()`.
            return Contents(container, {"class_name": "Sequential", "config": value})
    raise BadFileError(
        f"{blob.label} is {container}, but not a Keras model or architecture. Give {diagnosis.EXPECTED}."
    )
