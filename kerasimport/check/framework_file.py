"""An export as its real framework runs it, in a process of its own."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from kerasimport.check.written_file import Operand
from kerasimport.errors import DataError, UnsupportedError
from kerasimport.export.pipeline import ExportFormat
from kerasimport.ir import NDArray
from kerasimport.support.printing import printable

_SCRIPT = Path(__file__).with_name("framework_worker.py")
_INPUTS, _OUTPUTS, _LOG = "inputs.npz", "outputs.npz", "log"


class NoFrameworkError(UnsupportedError):
    """An interpreter does not start, or cannot import the framework."""


@contextmanager
def in_framework(to: ExportFormat, path: Path, python: str) -> Iterator["FrameworkFile"]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        command = [python, "-W", "ignore", _SCRIPT, to.name, path, folder / _INPUTS, folder / _OUTPUTS]
        log, pipe = stack.enter_context((folder / _LOG).open("wb")), subprocess.PIPE
        try:
            process = subprocess.Popen(list(map(str, command)), 0, stdin=pipe, stdout=pipe, stderr=log)
        except OSError as error:
            raise NoFrameworkError(f"Cannot start {python}: {error.strerror}.") from error
        stack.enter_context(process)
        stack.callback(process.kill)
        try:
            file = FrameworkFile(to.title, process, folder)
        except DataError as error:
            raise NoFrameworkError(f"{python} cannot run {to.title}: {error}") from error
        yield file


class FrameworkFile:
    def __init__(self, subject: str, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.subject, self._process, self._folder = subject, process, folder
        self.version, self._has_doubles = self._answer()

    def has(self, dtype: str) -> bool:
        return dtype == "float64" and bool(self._has_doubles)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        return self._ask("outputs", inputs)[0]

    def before_activations(self, inputs: Sequence[NDArray]) -> dict[int, Operand]:
        pairs = zip(*self._ask("before_activations", inputs), strict=True)
        return {number: Operand(functions, values) for values, (number, functions) in pairs}

    def every_tensor(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        return self._ask("every_tensor", inputs)[0]

    def _ask(self, method: str, inputs: Sequence[NDArray]) -> tuple[list[NDArray], Any]:
        assert self._process.stdin
        np.savez(self._folder / _INPUTS, *(x.astype(str) if x.dtype == object else x for x in inputs))
        with suppress(OSError):  # If it has ended, its log says why.
            self._process.stdin.write(f"{method}\n".encode())
        facts = self._answer()
        with np.load(self._folder / _OUTPUTS) as archive:
            return [archive[key] for key in archive.files], facts

    def _answer(self) -> Any:
        assert self._process.stdout
        while line := self._process.stdout.readline():
            with suppress(ValueError):  # What a wrapper around the interpreter prints.
                return json.loads(line)
        status = self._process.wait()
        lines = (self._folder / _LOG).read_text(errors="replace").strip().splitlines()
        raise DataError(printable(lines[-1][:300]) if lines else f"it ended with status {status}.")
