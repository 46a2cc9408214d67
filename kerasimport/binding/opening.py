"""Opens a model with the weights that are given beside it, and picks the rule that binds them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import KW_ONLY, replace
from pathlib import Path

from kerasimport.binding.choices import Choices
from kerasimport.binding.object_store import ObjectStore
from kerasimport.binding.ordered_store import ForeignStore, NamedStore, OrderedStore
from kerasimport.binding.path_store import PathStore
from kerasimport.binding.shards import join_by_name
from kerasimport.binding.store import WeightStore
from kerasimport.errors import BadFileError, UsageError
from kerasimport.formats.blobs import ReadingState
from kerasimport.formats.contents import Contents
from kerasimport.formats.digests import Digests
from kerasimport.formats.sources import Source, label_of, read_source
from kerasimport.formats.weights import GroupTree, LayerLists, NamedTensors, ObjectGraph, StoredWeights
from kerasimport.limits import Limits
from kerasimport.support.frozen import frozen


@frozen
class OpenedModel(Contents):
    """The contents of a model's files, with the rule for their weights."""

    _: KW_ONLY
    store: WeightStore | None
    _reading: ReadingState

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that were read so far. A vocabulary is read only when its layer asks for it."""
        return tuple(self._reading.files)

    @property
    def stored_bytes(self) -> int:
        return self._reading.stored_bytes

    def under(self, architecture: Path, choices: Choices) -> "OpenedModel":
        """These weights, as if they had been given beside that file."""
        model = _joined(
            read_source(architecture, str(architecture), replace(self._reading, digests=None)), self
        )
        return OpenedModel(
            **vars(model), store=store_for(self.weights, choices, True), _reading=self._reading
        )

    def sha256(self) -> tuple[str, ...]:
        """Of each source, the model's own first. Ask inside the block, after the last read."""
        return self._reading.digests.results() if self._reading.digests else ()


@contextmanager
def open_model(
    source: Source,
    weights: Source | None,
    limits: Limits,
    choices: Choices | None = None,
    hashed: bool = False,
) -> Iterator[OpenedModel]:
    """The contents of `source`, with the store of `weights` if given. Read tensors inside the block."""
    with ExitStack() as stack:
        reading = ReadingState(limits, stack, stack.enter_context(closing(Digests())) if hashed else None)
        contents = read_source(source, label_of(source), reading)
        if weights is not None:
            contents = _with_weights(contents, weights, reading)
        store = store_for(contents.weights, choices or Choices(), beside_architecture=weights is not None)
        yield OpenedModel(**vars(contents), store=store, _reading=reading)


def _with_weights(model: Contents, source: Source, reading: ReadingState) -> Contents:
    label = label_of(source, "<weights in memory>")
    other = read_source(source, label, reading)
    if other.weights is None:
        raise BadFileError(
            f"{label} was given as the weights, but holds only an architecture. The architecture comes "
            "first, and the weights after --weights."
        )
    return _joined(model, other)


def _joined(model: Contents, other: Contents) -> Contents:
    version, backend = model.keras_version or other.keras_version, other.backend or model.backend
    return replace(model, weights=other.weights, keras_version=version, backend=backend)


def store_for(
    weights: StoredWeights | None, choices: Choices, beside_architecture: bool
) -> WeightStore | None:
    if beside_architecture and choices.match_weights and not isinstance(weights, LayerLists):
        raise UsageError(
            "These weights can be matched to layers in one way only. --match-weights, or match_weights=, "
            "is for the .h5 files that list layers both by name and in order."
        )
    match weights:
        case LayerLists(layers, own):
            whole = {name: join_by_name(tensors) for name, tensors in layers.items()}
            return (
                ForeignStore(whole, own, choices.match_weights)
                if beside_architecture
                else OrderedStore(whole, own)
            )
        case NamedTensors(tensors):
            return NamedStore(tensors)
        case GroupTree():
            return PathStore(weights, choices.vocabulary_encoding)
        case ObjectGraph():
            return ObjectStore(weights)
    return None
