"""PyTorch as a format to export to: a folder with code and weights."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasimport.errors import KerasImportWarning
from kerasimport.export.options import ONNX_ONLY
from kerasimport.export.suffixes import refuse_other_format
from kerasimport.export.target import Target
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.support.seals import BLANK_SEAL, is_sealed, seal
from kerasimport.support.staging import Destination, Kind, staged_folder

_CODE, _WEIGHTS = "model.py", "model.safetensors"


class TorchFormat:
    name, title, ending = "torch", "PyTorch", "_torch"
    lacks: tuple[str, ...] = ONNX_ONLY

    @contextmanager
    def stage(self, destination: Destination, origin: Origin) -> Iterator[Path]:
        if not destination.path.is_dir():
            refuse_other_format(destination.path, "PyTorch code and weights", None)
        own = Kind("a file that kerasimport wrote and that is unchanged since", is_sealed)
        with staged_folder(destination, own, [_CODE, _WEIGHTS]) as folder:
            yield folder / _CODE

    def files(self, path: Path) -> list[Path]:
        return [path / _CODE, path / _WEIGHTS]

    def write(self, model: LoweredModel, target: Target, path: Path) -> None:
        from safetensors import SafetensorError
        from safetensors.numpy import save_file

        from kerasimport.export.torch.writing import some_of, write_module

        code, tensors, lacking = write_module(model, target.with_recurrences())
        if lacking:
            message = (
                f"In training, Keras may do more with {some_of(list(map(repr, lacking)))} than {_CODE} does. "
                "docs/pytorch.md lists what is not written."
            )
            warnings.warn(message, KerasImportWarning, stacklevel=7)
        path.write_text(code, encoding="utf-8", newline="\n")
        weights = path.with_name(_WEIGHTS)
        try:
            # With a second key, their order would change from run to run.
            save_file(tensors, weights, {"checksum": BLANK_SEAL})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        shutil.copymode(path, weights)  # safetensors makes a file that only its owner can read.
        seal(path)
        seal(weights)
