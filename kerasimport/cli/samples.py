"""Tells a stored file from inputs without outputs, and reads the latter as `run` does."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

from kerasimport.check.file_data import Samples
from kerasimport.cli.reading import DataReader
from kerasimport.data.arrays import ARCHIVE_SUFFIXES, archive_keys
from kerasimport.data.inputs import Feed
from kerasimport.data.jobs import input_batches, refuse_part_batch, stateful_batch
from kerasimport.formats.hdf5.arrays import is_hdf5
from kerasimport.model import Model
from kerasimport.support.pointers import refuse_pointer

_NAMES_SHOWN = 3


def stored_file(arguments: Sequence[str], model: Model) -> Path | None:
    """The one archive that holds more than the inputs. A misnamed output in it must not be overlooked."""
    if len(arguments) != 1 or not os.path.isfile(path := Path(arguments[0])):
        return None
    refuse_pointer(path)
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        return path if len(archive_keys(path)) > len(model.inputs) else None
    return path if is_hdf5(path) or zipfile.is_zipfile(path) else None


def open_samples(arguments: Sequence[str], model: Model, reader: DataReader) -> tuple[Samples, Feed]:
    feed = reader.open(arguments, model)
    more = len(arguments) - _NAMES_SHOWN
    label = ", ".join(arguments[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
    if size := stateful_batch(model):
        refuse_part_batch(len(next(iter(feed.rows.values()))), size)
    arrays = input_batches(feed, model.rows_interact and not size, size)
    batches = (dict(zip(feed.rows, each, strict=True)) for each in arrays)
    return Samples(label, batches), feed
