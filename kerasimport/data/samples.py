"""Tells a stored file from inputs without outputs."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

from kerasimport.data.arrays import ARCHIVE_SUFFIXES, archive_keys
from kerasimport.formats.hdf5.arrays import is_hdf5
from kerasimport.model import Model
from kerasimport.support.pointers import refuse_pointer


def stored_file(arguments: Sequence[str], model: Model) -> Path | None:
    """The one archive that holds more than the inputs. A misnamed output in it must not be overlooked."""
    if len(arguments) != 1 or not os.path.isfile(path := Path(arguments[0])):
        return None
    refuse_pointer(path)
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        return path if len(archive_keys(path)) > len(model.inputs) else None
    return path if is_hdf5(path) or zipfile.is_zipfile(path) else None
