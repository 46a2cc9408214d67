"""The layers, weights and symbolic tensors that source makes, and the record of what it does with them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from kerasimport.binding.scope import Variable
from kerasimport.binding.weight_names import snake_case
from kerasimport.dialects.values import EPSILON
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.source.blocks import Place
from kerasimport.interpreter.source.objects import Class, Instance, SourceFunction
from kerasimport.ir import Tensor
from kerasimport.spec.entries import Saved
from kerasimport.spec.namesakes import has_activation
from kerasimport.spec.writer import Writer

# The kinds of layer that are no built-in class.
CUSTOM, MODEL, SEQUENTIAL, INPUT, OP = "Layer", "Model", "Sequential", "InputLayer", "an op"


@dataclass(eq=False, repr=False)
class KerasObject(Instance):
    """A layer or a model. Its fields change through the heap, so that they can be taken back."""

    kind: str = CUSTOM  # Or the built-in class that it is, or derives from.
    place: Place = field(default=Place(""))
    key: int = 0  # The same in every replay.
    serial: int = 0  # The times at which it was made, its `__init__` ended, and it was put into a container.
    ready: int = 0
    stored_at: int = 0
    arguments: tuple[Sequence[object], Mapping[str, object]] = ((), {})
    settings: dict[str, object] = field(default_factory=dict)  # As Keras 2 would save them.
    saved: Saved | None = None  # The entry of a file that it was made from.
    auto_name: str = ""
    assigned: dict[str, int] = field(default_factory=dict)  # When each attribute was last given a value.
    first_held: dict[object, int] = field(default_factory=dict)  # When an assignment brought each part.
    own_weights: list[object] = field(default_factory=list)
    own_frozen: list[object] = field(default_factory=list)
    calls: list[LayerCall] = field(default_factory=list)  # On symbolic tensors.
    inputs: object = None  # Of a functional or a Sequential model.
    outputs: object = None
    layers: object = ()  # Of a Sequential.
    listed: list[KerasObject] | None = None  # Its `layers`, where Keras hands out its very list.
    adds_losses: bool = False
    penalizes_weights: bool = False
    example: object = None  # The shapes that it was built for, as `Example`s.

    @property
    def has_graph(self) -> bool:
        return self.outputs is not None

    @property
    def is_custom(self) -> bool:
        """Whether its own code says what it computes."""
        if self.has_graph:
            return any(map(self.cls.defines, ("call", "__call__", "predict_step")))
        return self.cls.place is not None or self.kind in (CUSTOM, MODEL)

    @property
    def class_name(self) -> str:
        return "Functional" if self.kind == MODEL and not self.cls.place else self.cls.name

    @property
    def stem(self) -> str:
        return snake_case(self.class_name)

    @property
    def given_name(self) -> str:
        return name if isinstance(name := self.settings.get("name"), str) else ""


@dataclass(frozen=True)
class Example:
    shape: object
    dtype: object = None


@dataclass(eq=False, repr=False)
class LayerCall:
    layer: KerasObject
    args: Sequence[object]
    kwargs: Mapping[str, object]
    key: int


@dataclass(eq=False, repr=False)
class Symbolic(Instance):
    """What a call gives in a functional model: all of it, or the tensor with this number."""

    call: LayerCall = field(kw_only=True)
    index: int | None = None


@dataclass(eq=False, repr=False)
class Weight(Instance):
    """A variable. One that no layer keeps was never saved, and so has its initial value."""

    name: str = ""
    shape: object = None
    dtype: object = None
    trainable: bool = True
    initial: object = None
    owner: KerasObject | None = None
    is_inherited: bool = False  # Whether its owner's built-in class declares it.
    declared: tuple[Variable, Tensor] | None = None


@dataclass(frozen=True)
class Moment:
    """A model is saved, loaded, compiled or run."""

    model: KerasObject
    mark: int
    place: Place
    file: str = ""  # As a glob.
    part: str = ""  # Its name in a `tf.train.Checkpoint`.


@dataclass
class Record:
    """What one replay of the source has done with Keras."""

    writer: Writer
    defaults: dict[str, object]  # What `keras.json` and the backend's setters say.
    stored_names: frozenset[str] = frozenset()  # Of the layers in the file, at any depth.
    made: list[KerasObject] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)
    registered: dict[str, list[object]] = field(default_factory=lambda: defaultdict(list))
    # What a running application gave for these names, and its Lambdas' globals. They have no rivals.
    live_objects: dict[str, object] = field(default_factory=dict)
    live_globals: dict[str, object] = field(default_factory=dict)
    overridden: Collection[
        str
    ] = ()  # The classes that it replaces even where the file says they are Keras's.
    activations: list[object] = field(default_factory=list)  # Every one that a layer was given.
    bindings: dict[object, list[str]] = field(default_factory=lambda: defaultdict(list))  # A model's names.
    unsteady: set[str] = field(default_factory=set)  # The names that a loop gives several values.
    mentions: set[str] = field(default_factory=set)  # The libraries' names that it uses.
    numbers: dict[str, int] = field(default_factory=dict)  # For the names that Keras makes up.
    births: Counter[Place] = field(default_factory=Counter)
    clock: Iterator[int] = field(default_factory=count)

    def is_passed_over(self, activation: str) -> bool:
        """Whether Keras takes its own for this bare name, though a running application gives another."""
        is_given = activation in self.live_objects and activation not in self.overridden
        return (
            is_given
            and has_activation(self.writer, activation)
            and self.writer.undoubted.prefers_its_own_activations
        )

    def require_usual_epsilon(self) -> None:
        """For what Keras itself computes with it."""
        if (epsilon := self.defaults.get("epsilon", EPSILON)) != EPSILON:
            shown = f"to {epsilon}" if isinstance(epsilon, float) else "otherwise"
            raise UnsupportedError(f"it depends on Keras's epsilon, which the code sets {shown}")

    def key_at(self, place: Place) -> int:
        self.births[place] += 1
        return hash((place, "made", self.births[place]))


def place_of(definition: object) -> Place | None:
    return definition.place if isinstance(definition, Class | SourceFunction) else None
