"""What a model shares with its layers and with the models cut out of it: the weights, and the states."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

from kerasimport.errors import (
    BadFileError,
    DataError,
    InternalError,
    KerasImportError,
    KerasImportWarning,
    MissingCodeError,
    ShapeError,
    UnsupportedError,
    owning_bugs,
)
from kerasimport.formats.sources import Source
from kerasimport.formats.weights import LayerLists
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.lowering import STATEFUL
from kerasimport.importer.weight_values import checked_values, listed_weights
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.network import Network
from kerasimport.keras._saved import SavedSource, UnreadableError
from kerasimport.keras._sizes import WithOpenAxes, differing_axes
from kerasimport.loading import LoadOptions
from kerasimport.model import Model
from kerasimport.passes.cut import cut
from kerasimport.runtime.engines import Runner, fastest_on_cpu
from kerasimport.runtime.feeding import zero_states
from kerasimport.support.forks import ProcessLock, holds_off_forks

_RUNNERS_KEPT = 8


@dataclass(frozen=True)
class TensorKey:
    """A tensor by its name in one of the network's groups, which outlasts a change of the weights."""

    group: str
    name: str

    def within(self, network: Network) -> Tensor:
        tensor: Tensor = getattr(network, self.group)[self.name]
        return tensor


@dataclass(frozen=True)
class Prepared:
    network: Network
    engine: str
    runner: Runner


class Loaded:
    def __init__(self, saved: SavedSource, awaits_weights: bool = False) -> None:
        """An architecture may tell too little until its weights come, so only its use then raises."""
        self.saved, self.states = saved, dict[str, NDArray]()
        self._model: Model | KerasImportError
        self._given: dict[str, NDArray] = {}  # Weights, until an architecture has them all.
        self._start()
        try:
            self._take(saved.read(), warns=not awaits_weights)
        except KerasImportError as error:
            if not awaits_weights or isinstance(error, MissingCodeError | InternalError):
                raise
            self._model = error

    def _start(self) -> None:
        self._prepared: dict[object, Prepared] = {}
        self._twins: dict[tuple[int, ...], Loaded] = {}
        self._lock, self._turns = ProcessLock(), ProcessLock()

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("saved", "states", "_model", "_given")}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    @property
    def model(self) -> Model:
        if isinstance(self._model, KerasImportError):
            raise self._model
        return self._model

    @property
    def has_weights(self) -> bool:
        return isinstance(self._model, Model) and self._model.lowered.values is not None

    def load_weights(self, weights: Source, by_name: bool, skip_mismatch: bool) -> None:
        try:
            self._take(self.saved.read(weights, by_name), warns=not self.has_weights)
        except BadFileError as error:
            if not (by_name and self._load_some(weights, skip_mismatch)):
                raise UnreadableError(str(error)) from error

    def _load_some(self, weights: Source, skip_mismatch: bool) -> bool:
        """Into the layers whose names the file has. The others keep their weights, as in Keras."""
        model, values = self.model, dict[str, NDArray]()
        with LoadOptions().open(weights) as opened:
            stored = opened.weights.layers if isinstance(opened.weights, LayerLists) else {}
            for layer in (each for each in model.layers if each.parent is None and stored.get(each.name)):
                listed = listed_weights(model.layers, model.lowered.spec.writer, [layer])
                listed.sort(key=lambda weight: not weight.trainable)
                if [weight.shape for weight in listed] == [tensor.shape for tensor in stored[layer.name]]:
                    values |= checked_values(listed, [tensor.read() for tensor in stored[layer.name]])
                elif not skip_mismatch:
                    return False
                else:
                    warnings.warn(
                        f"The weights of {layer.name!r} do not fit.", KerasImportWarning, stacklevel=4
                    )
        self.assign(values)
        return bool(values)

    def assign(self, values: Mapping[str, NDArray]) -> None:
        with self._lock:
            self._given |= values
            if self.has_weights or len(self._given) == len(self.model.weights):
                _warn([] if self.has_weights else self.model.warnings)
                self._replace(self.model.with_weights(self._given))

    def _take(self, lowered: LoweredModel, warns: bool) -> None:
        _warn(lowered.warnings if warns else ())
        with self._lock:
            self._replace(Model(lowered))

    def _replace(self, model: Model) -> None:
        self._model, self._given, self._prepared, self._twins = model, {}, {}, {}

    def require_weights(self) -> None:
        if not self.has_weights:
            missing = next(weight.path for weight in self.model.weights if weight.path not in self._given)
            raise DataError(f"The model has no value for its weight {missing!r}. Call load_weights first.")

    def taking(self, x: object) -> "Loaded":
        """Itself, or a twin with open sizes where Keras would take those of `x`."""
        model = self.model.lowered
        if not (self.saved.is_sequential and model.spec.writer.lets_sequentials_take_any_size):
            return self
        axes = differing_axes(x, next(iter(model.inputs.values())))
        if not axes or model.network.states or model.values is None:
            return self
        with (
            self._lock,
            suppress(BadFileError, DataError, ShapeError, UnsupportedError),
        ):  # Its layers fix the sizes.
            if axes not in self._twins:
                options = WithOpenAxes(**vars(self.saved.options), axes=axes)
                twin = Loaded(replace(self.saved, options=options), awaits_weights=True)
                twin.assign(checked_values(twin.model.weights, model.weights))
                self._twins[axes] = twin
            return self._twins[axes]
        return self

    def between(self, starts: Sequence[TensorKey], ends: Sequence[TensorKey]) -> Network:
        network = self.model.lowered.network
        inputs = {place.name: place.within(network) for place in starts}
        outputs = {str(number): place.within(network) for number, place in enumerate(ends)}
        if list(inputs.values()) == list(network.inputs.values()) and all(p.group == "outputs" for p in ends):
            return replace(network, outputs=outputs)
        return cut(network, inputs, outputs)

    @holds_off_forks
    def prepared(self, starts: Sequence[TensorKey], ends: Sequence[TensorKey]) -> Prepared:
        self.require_weights()
        with self._lock, owning_bugs("preparing the model"):
            key = tuple(starts), tuple(ends)
            if not (prepared := self._prepared.pop(key, None)):
                network = self.between(starts, ends)
                prepared = Prepared(network, *fastest_on_cpu(self.model.lowered.bound(network.graph())))
            self._prepared[key] = prepared
            if len(self._prepared) > _RUNNERS_KEPT:
                del self._prepared[next(iter(self._prepared))]
            return prepared

    @holds_off_forks
    def step(
        self, network: Network, runner: Runner, arrays: Sequence[NDArray], *more: NDArray
    ) -> list[NDArray]:
        """One batch, from the states that the last one left. `runner` takes `more` behind the states."""
        with self._turns if network.states else nullcontext(), owning_bugs("running the model"):
            zeros = zip(network.states, zero_states(network, arrays), strict=True)
            states = [_carried(self.states.get(name, zero), zero) for name, zero in zeros]
            results = runner([*arrays, *states, *more])
            count = len(results) - len(states)
            self.states.update(zip(network.states, results[count:], strict=True))
            return results[:count]


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        if message != STATEFUL:  # Here the state is carried.
            warnings.warn(message, KerasImportWarning, stacklevel=2)


def _carried(state: NDArray, zero: NDArray) -> NDArray:
    if state.shape != zero.shape:
        raise DataError(f"The model's state has {len(state)} rows, and this batch {len(zero)}.")
    return state
