"""Says what a file is when it is no Keras model, and what to do next."""

import re

from kerasimport.errors import BadFileError, KerasImportError
from kerasimport.formats.blobs import Blob, Folder
from kerasimport.support.pointers import POINTERS

EXPECTED = "an HDF5 or .keras file, a SavedModel, a TF.js layers model, or an architecture as JSON or YAML"
_PYTORCH = "a PyTorch file, not a Keras model. PyTorch exports to ONNX itself, with torch.onnx.export."
_ARCHIVE = "an archive of a kind that is not read here. Unpack it, and pass the model in it."

# The first pattern that matches the start of a file decides.
_KINDS = (
    *POINTERS,
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--|<!doctype|<html|<head|<body|<\?xml|<meta|<script)",
        "a saved web page (HTML), not a model. Download the file itself, through the page's Raw or Download "
        "link.",
    ),
    (
        rb".{4}TFL3",
        "a TFLite file, which holds no Keras layers. Use the Keras file that it was made from, or convert it "
        "with `python -m tf2onnx.convert --tflite`.",
    ),
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46", _PYTORCH),
    (
        rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
        "an ONNX file, not a Keras model. It needs no conversion: run it with ONNX Runtime.",
    ),
    (
        rb"\x0a.{1,4}\x0a.{1,200}\x12.(Placeholder|Const|NoOp)",
        "a frozen TensorFlow graph, which holds no Keras layers. Convert it with "
        "`python -m tf2onnx.convert --graphdef`.",
    ),
    (rb".{4}\0{4}\{\s*\"", "a safetensors file, which holds no Keras model. Use the library that wrote it."),
    (rb"\x93NUMPY", "a NumPy array, not a model. The model comes first on the command line, then the data."),
    (rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18", _ARCHIVE),
    (
        rb"\x89HDF(\n\x1a|\r\r\n)|\xef\xbf\xbdHDF",
        "an HDF5 file that was damaged by being copied as text. Transfer it again in binary mode.",
    ),
)


def known_foreigner(label: str, head: bytes) -> KerasImportError | None:
    if not head:
        return BadFileError(f"{label} is empty (0 bytes). Download or save it again.")
    for pattern, kind in _KINDS:
        if re.match(pattern, head, re.DOTALL):
            return BadFileError(f"{label} is {kind}")
    return None


def refuse_placeholder(blob: Blob) -> None:
    """A pointer or a web page can stand in for any file of a model. Raw weights may resemble the rest."""
    head = blob.head(256)
    for pattern, kind in _KINDS[:3]:
        if re.match(pattern, head):
            raise BadFileError(f"{blob.label} is {kind}")


def unknown_folder(folder: Folder, is_archive: bool) -> BadFileError:
    names = folder.names()
    if "data.pkl" in names:
        return BadFileError(f"{folder.label} is {_PYTORCH}")
    if names and all(name.endswith(".npy") for name in names):
        return BadFileError(f"{folder.label} holds NumPy arrays, not a model. Give {EXPECTED}.")
    listed = ", ".join(f"{name!r:.80}" for name in names[:8]) + ", ..." * (len(names) > 8)
    kind = "an archive" if is_archive else "a directory"
    step = "Unpack it, and name" if is_archive else "Name"
    return BadFileError(
        f"{folder.label} is {kind}, but not a SavedModel, a .keras or a TF.js model. "
        + (f"It holds {listed}. {step} the model's own file." if names else "It is empty.")
    )
