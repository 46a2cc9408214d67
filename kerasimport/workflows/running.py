"""The ways in which `convert` can run what it has written, for each format."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from kerasimport.check.framework_file import NoFrameworkError, in_framework
from kerasimport.check.onnx_file import OnnxFile, missing_runtime
from kerasimport.check.report import Report
from kerasimport.check.written_file import WrittenFile
from kerasimport.errors import CheckError
from kerasimport.export.pipeline import Draft, ExportFormat
from kerasimport.support.frozen import frozen
from kerasimport.workflows.keras_file import KerasFile


@frozen
class Trial:
    """A draft that is to be run. The report is told what runs it, and what cannot."""

    to: ExportFormat
    draft: Draft
    destination: Path
    python: str | None  # An interpreter that has the real framework.
    report: Report
    cleanup: ExitStack

    def openers(self) -> list[Callable[[], WrittenFile]]:
        """One for each way. Opening may take much memory, and so can wait."""
        return list(_WAYS[self.to.name](self))

    def in_framework(self, python: str) -> Callable[[], WrittenFile]:
        file = self.cleanup.enter_context(in_framework(self.to, self.draft.path, python))
        self.report.notes.append(f"The export was run in {file.version}, by {python}.")
        return lambda: file

    def warn_of_no_run(self, passes: str, reason: str) -> None:
        self.report.warnings.append(
            f"{self.destination} {passes}, but it was not run, so its numbers are not checked. {reason}"
        )


def _onnx(trial: Trial) -> Iterator[Callable[[], WrittenFile]]:
    if not (reason := missing_runtime()):
        yield lambda: OnnxFile(trial.draft.path, str(trial.destination), is_ours=True)
        return
    import onnx

    try:
        onnx.checker.check_model(trial.draft.path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        message = f"onnx.checker rejects the export, so {trial.destination} was not written: {error}"
        raise CheckError(message) from error
    trial.warn_of_no_run("passes onnx.checker", reason)


def _torch(trial: Trial) -> Iterator[Callable[[], WrittenFile]]:
    reason = "PyTorch is not installed here."
    if trial.python or find_spec("torch"):
        try:
            yield trial.in_framework(trial.python or sys.executable)
            return
        except NoFrameworkError as error:
            if trial.python:
                raise
            reason = str(error)
    compile(trial.draft.path.read_bytes(), trial.draft.path.name, "exec")
    trial.warn_of_no_run(
        "holds valid Python", f"{reason} Name an interpreter that has it with --python PATH."
    )


def _keras(trial: Trial) -> Iterator[Callable[[], WrittenFile]]:
    note = "The export was read back by kerasimport's own importer."
    trial.report.notes.append(
        note + " It was not run in Keras, which --python PATH does." * (not trial.python)
    )
    yield lambda: KerasFile(trial.draft.path)
    if trial.python:
        yield trial.in_framework(trial.python)


_WAYS = {"onnx": _onnx, "keras": _keras, "torch": _torch}
