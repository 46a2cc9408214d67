"""What every container's rule can do, and the words for weights that do not fit."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from kerasimport.binding.scope import Scope, Variable
from kerasimport.errors import BadFileError
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import StoredVocabulary

Binding: TypeAlias = dict[str, StoredTensor]  # By the path of each declared weight.
Shares: TypeAlias = dict[Scope, list[StoredTensor]]

_MISFIT = "The weights do not fit the architecture: "
_ADVICE = (
    ". Use the architecture that they were saved from; `kerasimport inspect` shows what each file holds."
)


class WeightStore(ABC):
    """The weights of one container, with that container's rule for whose they are."""

    @abstractmethod
    def tensors(self) -> list[StoredTensor]:
        """Everything that the store holds."""

    @abstractmethod
    def peek(self, scope: Scope) -> list[StoredTensor]:
        """What seems to belong to `scope` and its parts, before anything is declared. Empty if unsure."""

    @abstractmethod
    def bind(self, model: Scope) -> Binding:
        """The stored tensor for each declared weight's path. Missing, surplus or misshapen ones raise."""

    def check_part(self, scope: Scope) -> None:
        """For a container that keeps each sublayer under its attribute."""
        is_declared = scope.attribute and scope.spec.made is None and scope.declared()
        if is_declared and scope.parent and not self.peek(scope) and (beside := self.peek(scope.parent)):
            raise unknown_part(scope, beside)

    def layer_names(self) -> Collection[str]:
        """The names that it knows as those of the model's own layers, with weights or without."""
        return ()

    def vocabulary(self, scope: Scope) -> StoredVocabulary | None:
        """The vocabulary that a lookup layer keeps outside its config, special tokens included."""
        return None


def pair_in_order(scope: Scope, declared: Sequence[Variable], stored: Sequence[StoredTensor]) -> Binding:
    """Bind by position, after checking the count and every shape."""
    wanted, found = [weight.shape for weight in declared], [tensor.shape for tensor in stored]
    if wanted != found:
        needs = ", ".join(f"{weight.name} {weight.shape}" for weight in declared) or "no weights"
        holds = ", ".join(map(str, found)) or "none"
        raise misfit(f"{scope} needs {needs:.600}, but the file holds {holds:.600} for it")
    return {weight.path: tensor for weight, tensor in zip(declared, stored, strict=True)}


def unknown_part(scope: Scope, stored: Iterable[StoredTensor]) -> BadFileError:
    """For a sublayer whose name leads nowhere. `stored` are the tensors of the layer that declares it."""
    return BadFileError(
        f"The file holds no weights under {scope.attribute!r} for {scope.parent}. The names that it holds "
        f"there are {stored_owners(stored)}. `kerasimport inspect --scaffold` writes a line for each."
    )


def stored_owners(tensors: Iterable[StoredTensor]) -> str:
    owners = dict.fromkeys(tensor.name.rpartition("/")[0].removesuffix("/vars") for tensor in tensors)
    return f"{', '.join(map(repr, filter(None, owners))) or 'none':.1500}"


def list_tensors(tensors: Sequence[StoredTensor], most: int = 6, separator: str = ", ") -> str:
    lines = [f"{tensor.name!r:.120} {tensor.shape}" for tensor in tensors[:most]]
    return separator.join(lines + [f"and {len(tensors) - most} more"] * (len(tensors) > most))


def miscount(
    counts: str, needs: Sequence[tuple[Scope, list[tuple[int, ...]]]], stored: Sequence[list[StoredTensor]]
) -> BadFileError:
    """For two lists of layers whose lengths `counts` tells of. It adds where they part."""
    for number, (layer, shapes) in enumerate(needs):
        tensors = stored[number] if number < len(stored) else []
        if sorted(shapes) != sorted(tensor.shape for tensor in tensors):
            wanted, found = ", ".join(map(str, shapes[:6])), list_tensors(tensors) or "nothing"
            return misfit(f"{counts}. First, {layer} needs {wanted}, where the file holds {found}")
    surplus = stored[len(needs) : len(needs) + 1]
    return misfit(f"{counts}. No layer takes {list_tensors(surplus[0])}" if surplus else counts)


def misfit(cause: str) -> BadFileError:
    return BadFileError(f"{_MISFIT}{cause}{_ADVICE}")


def cause_of(error: Exception | None) -> str:
    """For a list of several: a misfit without the words that all have."""
    return str(error).removeprefix(_MISFIT).removesuffix(_ADVICE)
