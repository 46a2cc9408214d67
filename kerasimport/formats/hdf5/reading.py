"""Opens HDF5 files, and refuses whatever in them leads to another file or to foreign code."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from kerasimport.errors import BadFileError, LimitError, UnsupportedError
from kerasimport.formats.blobs import FREE_BYTES, Blob, FileWindow
from kerasimport.formats.damage import damage_in, truncated
from kerasimport.formats.tensors import StoredTensor, checked_shape, widen_bfloat16

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MOST_PACKED_HEAD = 2**22 + len(SIGNATURE)  # How far a compressed file is unpacked in search of it.
# For any other filter, libhdf5 would look for a plugin to load.
_FILTERS = (h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF)


@contextmanager
def h5py_errors() -> Iterator[None]:
    """Around calls of h5py, which spreads libhdf5's errors over these classes. All come as an OSError."""
    try:
        yield
    except KeyError as error:
        raise FileNotFoundError(*error.args[:1]) from error
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise OSError(str(error)) from error


def has_user_block(blob: Blob) -> bool:
    """Whether the signature follows a block of the user's own, whose size is a power of two."""
    with io.BytesIO(blob.head(_MOST_PACKED_HEAD)) if blob.compressed else blob.seekable() as file:
        for power in range(9, blob.size.bit_length()):
            file.seek(2**power)
            if file.read(len(SIGNATURE)) == SIGNATURE:
                return True
    return False


class _WatchedWindow(FileWindow):
    def __init__(self, blob: Blob) -> None:
        super().__init__(blob.seekable(), 0, blob.size)
        self._blob, self.watched = blob, False

    def readinto(self, buffer: Any) -> int:
        size = memoryview(buffer).nbytes
        if self.watched and size > 2**20:  # Smaller pieces need not be the config.
            what = f"The size of the config in {self._blob.label}, in bytes,"
            self._blob.reading.limits.check("config_bytes", size, what)
        return super().readinto(buffer)


class Hdf5File:
    """An HDF5 file in which every name leads to an object of the same file."""

    def __init__(self, blob: Blob) -> None:
        self.blob, self.label = blob, blob.label
        self._window = _WatchedWindow(blob)
        try:
            with h5py_errors():
                self._root = blob.reading.stack.enter_context(h5py.File(self._window, "r"))
        except OSError as error:
            if size := re.search(r"truncated file.*stored_eof = (\d+)", str(error)):
                raise truncated(blob.label, f"it has {blob.size:,} of its {int(size[1]):,} bytes") from error
            if blob.size < 512:
                raise truncated(blob.label, f"it ends after {blob.size} bytes, in its header") from error
            raise
        self.paths: list[bytes] = []
        with self.reading_config(), h5py_errors():
            refusal = self._root.id.links.visit(self._admit, info=True)
        if refusal:
            raise refusal

    def _admit(self, path: bytes, link: h5py.h5l.LinkInfo) -> BadFileError | None:
        """It returns its error, which ends the visit, rather than raise it through libhdf5."""
        self.paths.append(path)
        if link.type != h5py.h5l.TYPE_HARD:
            kind = "a soft link" if link.type == h5py.h5l.TYPE_SOFT else "an external link"
            return self._unsafe(path, kind)
        try:
            self.blob.reading.limits.check_depth(path.count(b"/") + path.count(b"\\"), "HDF5 groups")
        except LimitError as error:
            return error
        return None

    @contextmanager
    def reading_config(self) -> Iterator[None]:
        """Bound each piece that libhdf5 reads in this block: no call tells a string's length."""
        self._window.watched = True
        try:
            yield
        finally:
            self._window.watched = False

    def has_attribute(self, path: bytes, name: str) -> bool:
        with h5py_errors():
            return bool(h5py.h5a.exists(self._root.id, name.encode(), obj_name=path))

    def attribute(self, path: bytes, name: str) -> object:
        """None if the object has no such attribute."""
        with h5py_errors():
            attributes = h5py.HLObject(h5py.h5o.open(self._root.id, path)).attrs
            return attributes[name] if name in attributes else None  # noqa: SIM401 (`get` hides damage.)

    def is_dataset(self, path: bytes) -> bool:
        with h5py_errors():
            return bool(h5py.h5g.get_objinfo(self._root.id, path).type == h5py.h5g.DATASET)

    def tensor(self, path: bytes, name: str) -> StoredTensor:
        with h5py_errors():
            dataset = h5py.h5d.open(self._root.id, path)
            self._check_storage(path, dataset)
            shape, stored = dataset.shape, dataset.dtype
        is_bfloat16 = stored.kind == "V" and stored.itemsize == 2 and stored.names is None
        if shape is None or not (is_bfloat16 or stored.kind in "biuf"):
            raise BadFileError(f"{name!r:.200} in {self.label} should be a weight, but holds no numbers.")

        def read() -> NDArray[np.generic]:
            self.blob.verify()
            array = np.empty(shape, stored)
            with damage_in(self.label), h5py_errors():
                dataset = h5py.h5d.open(self._root.id, path)
                if array.size and not dataset.get_storage_size():
                    raise BadFileError(
                        f"{name!r:.200} in {self.label} was never written. Save the model again."
                    )
                dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array, dataset.get_type() if is_bfloat16 else None)
            return widen_bfloat16(array) if is_bfloat16 else array

        return StoredTensor(name, checked_shape(shape), np.dtype("float32") if is_bfloat16 else stored, read)

    def _check_storage(self, path: bytes, dataset: h5py.h5d.DatasetID) -> None:
        """Before all else: even asking a virtual dataset for its shape can open other files."""
        settings = dataset.get_create_plist()
        if settings.get_layout() == h5py.h5d.VIRTUAL:
            raise self._unsafe(path, "a virtual dataset")
        if settings.get_external_count():
            raise self._unsafe(path, "a dataset with external storage")
        if settings.get_layout() != h5py.h5d.CHUNKED:
            return
        for number in range(settings.get_nfilters()):
            if (code := settings.get_filter(number)[0]) not in _FILTERS:
                raise UnsupportedError(
                    f"{decode_path(path)!r:.200} in {self.label} needs the unknown HDF5 filter {code}, and "
                    "no filter plugin is loaded. If you trust the file, rewrite it with `h5repack -f NONE`."
                )
        # A chunk is unpacked whole, however little of it the dataset uses.
        if math.prod(settings.get_chunk()) > max(math.prod(dataset.shape), FREE_BYTES // 8):
            raise self._unsafe(path, "a dataset whose chunks are far larger than itself")

    def _unsafe(self, path: bytes, kind: str) -> BadFileError:
        return BadFileError(
            f"{decode_path(path)!r:.200} in {self.label} is {kind}. Keras writes none, and it could make a "
            "reader open other files or exhaust its memory, so the file is refused."
        )


def decode_path(path: bytes) -> str:
    return path.decode(errors="surrogateescape")
