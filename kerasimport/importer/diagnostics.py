"""What one lowering has to say: problems, warnings, guesses, and the settings that were read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from kerasimport.binding.scope import Scope
from kerasimport.errors import InternalError, KerasImportError, owning_bugs
from kerasimport.importer.part import UnknownShapeError
from kerasimport.importer.variables import Variables
from kerasimport.ir import Tensor, TensorType
from kerasimport.spec.releases import Release
from kerasimport.support.frozen import frozen


class AbandonedError(Exception):
    """A call has no outputs, for a reason that is already among the problems."""


@frozen
class Problem:
    """Why a layer cannot be imported."""

    layer: str
    class_name: str
    error: KerasImportError
    inputs: tuple[TensorType, ...] = ()
    stored: tuple[tuple[str, tuple[int, ...]], ...] = ()  # The names and shapes of its tensors in the file.


class Diagnostics:
    def __init__(self, variables: Variables) -> None:
        self.problems: dict[str, Problem] = {}
        self.doubts: dict[str, Release] = {}  # For each subject, a writer that would answer otherwise.
        self.keys_read: dict[Scope, set[str]] = defaultdict(set)
        self.shown: dict[Scope, dict[str, object]] = defaultdict(dict)
        self.meanings: dict[Scope, str] = {}  # Where each layer's converter came from.
        self._warnings: dict[str, list[str]] = defaultdict(list)  # The layers that each message is about.
        self._variables = variables

    def warn(self, scope: Scope, message: str) -> None:
        self._warnings[message].append(scope.path)

    @contextmanager
    def blaming(self, scope: Scope, inputs: Sequence[Tensor] = ()) -> Iterator[None]:
        """Turn a refusal into a problem of the layer, so that the lowering can go on to find the others."""
        try:
            with owning_bugs(f"converting the {scope.class_name:.60} {scope.path!r:.100}", AbandonedError):
                yield
        except (InternalError, UnknownShapeError, MemoryError):
            raise
        except KerasImportError as error:
            stored = tuple((tensor.name, tensor.shape) for tensor in self._variables.stored(scope))
            problem = Problem(scope.path, scope.class_name, error, tuple(x.type for x in inputs), stored)
            self.problems.setdefault(scope.path, problem)
            raise AbandonedError from error

    def guesses(self, release: Release) -> Iterator[str]:
        """One warning for each guess about the writer that changed the numbers."""
        for subject, rival in self.doubts.items():
            unknown, flag, guess, other = "Keras version", "keras-version", release.full_name, rival.full_name
            if rival.backend != release.backend:
                unknown, flag, guess, other = "backend", "backend", release.backend, rival.backend
            yield (
                f"The file does not say which {unknown} wrote it, and that decides {subject}. "
                f"Assumed: {guess}. If it was another, such as {other}, pass --{flag} {other} "
                f'or {flag.replace("-", "_")}="{other}".'
            )

    def warnings(self, counts: Callable[[str], bool]) -> Iterator[str]:
        """Each message once, with those of its layers whose paths count."""
        for message, paths in self._warnings.items():
            if names := list(filter(counts, dict.fromkeys(paths))):
                more = f" and {len(names) - 3} more" if len(names) > 3 else ""
                yield f"In {', '.join(map(repr, names[:3]))}{more}: {message}."
