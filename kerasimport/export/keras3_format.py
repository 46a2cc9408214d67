"""Keras 3 as a format to export to: a zip of the config, the weights and some metadata."""

import json
import shutil
import warnings
import zipfile
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from kerasimport.errors import KerasImportWarning, UsageError
from kerasimport.export.onnx_format import source_hashes
from kerasimport.export.options import ONNX_ONLY
from kerasimport.export.target import Target
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.support.seals import BLANK_SEAL, is_sealed, seal
from kerasimport.support.staging import Destination, Kind, staged

# The path of each state in the written model, in the order of the export's.
STATES_KEY = "kerasimport_states"
_WEIGHTS = "model.weights.h5"


class Keras3Format:
    name, title, ending = "keras", "Keras 3", ".keras"
    lacks: tuple[str, ...] = ONNX_ONLY

    def stage(self, destination: Destination, origin: Origin) -> AbstractContextManager[Path]:
        if destination.path.suffix != self.ending:
            raise UsageError(f"Keras would not open {destination.path}. End the name in {self.ending}.")
        own = Kind(
            "a file that kerasimport wrote and that is unchanged since", partial(is_sealed, at_end=True)
        )
        return staged(destination, own)

    def files(self, path: Path) -> list[Path]:
        return [path]

    def write(self, model: LoweredModel, target: Target, path: Path) -> None:
        from kerasimport.export.keras3.compiling import compile_config
        from kerasimport.export.keras3.entries import EntryWriter
        from kerasimport.export.keras3.matching import NEWEST
        from kerasimport.export.keras3.pieces import model_piece
        from kerasimport.export.keras3.writing import write_model
        from kerasimport.formats.hdf5.writing import new_hdf5

        body, lost = write_model(model, target.with_recurrences())
        entries = EntryWriter(model_piece(model.spec.root.name, body, model.spec.root.trainable))
        config, states = entries.config(), entries.states()
        if not (target.options.outputs or target.options.outputs_as_nchw):
            is_dict = isinstance(body.outputs, dict)
            config["compile_config"] = compile_config(model.spec, list(model.outputs), is_dict, lost.append)
        metadata = {"keras_version": NEWEST.name, **source_hashes(model.origin)}
        metadata_text = json.dumps(metadata | {STATES_KEY: [states[name] for name in target.network.states]})
        weights = path.with_name(f"{path.name}.h5")
        with new_hdf5(weights) as file:
            for place, value in entries.weights():
                file.add(place, value)
        # A ZipInfo of our own has no date, so that the same model gives the same bytes.
        with zipfile.ZipFile(path, "w") as archive:
            archive.comment = BLANK_SEAL.encode()
            archive.writestr(zipfile.ZipInfo("metadata.json"), metadata_text)
            archive.writestr(zipfile.ZipInfo("config.json"), json.dumps(config))
            member = zipfile.ZipInfo(_WEIGHTS)
            member.file_size = weights.stat().st_size
            with weights.open("rb") as source, archive.open(member, "w") as sink:
                shutil.copyfileobj(source, sink, 2**22)
        weights.unlink()
        seal(path, at_end=True)
        for what in dict.fromkeys(lost):
            warnings.warn(f"For training, Keras 3 cannot be given {what}.", KerasImportWarning, stacklevel=2)
        if entries.shared:
            warnings.warn(
                f"Several models share {entries.shared[0]!r}, and Keras cannot load such a model once it has "
                "saved it itself. After training, use save_weights, and load_weights into this file's model.",
                KerasImportWarning,
                stacklevel=2,
            )
