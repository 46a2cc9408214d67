"""What all the networks share: their arguments, their input, and how they end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kerasimport.errors import UnsupportedError
from kerasimport.scripts.built_in_classes import BuiltInClasses
from kerasimport.scripts.graphs import calls_towards
from kerasimport.scripts.layer_class import SYMBOLIC
from kerasimport.scripts.objects import INPUT, Symbolic
from kerasimport.scripts.stage import Stage
from kerasimport.spec.releases import Releases, since

ARGUMENTS: dict[str, object] = {
    "include_top": True,
    "weights": "imagenet",
    "input_tensor": None,
    "input_shape": None,
    "pooling": None,
    "classes": 1000,
    "classifier_activation": "softmax",
    "name": None,
}


@dataclass(frozen=True)
class Family:
    name: str  # Of the model.
    draw: Callable[[Sketch, object], object]  # From the input to the output.
    size: int = 224
    # Before these, it had other paddings or ended elsewhere, by a package whose version no file holds.
    releases: Releases = field(default=since(2, 2, 3))
    first_arguments: Mapping[str, object] = field(default_factory=dict)
    keywords: Mapping[str, object] = field(default_factory=dict)


class Sketch:
    """One call of such a function. Calling this makes a layer and applies it."""

    def __init__(self, stage: Stage, built_in: BuiltInClasses, path: str, family: Family) -> None:
        self._stage, self._built_in, self._family = stage, built_in, family
        self.python, self.writer, self.path = stage.machine.python, stage.record.writer.undoubted, path
        self.stored_names = stage.record.stored_names
        self.name = family.name
        self._given: dict[str, object] = {}

    def __call__(self, kind: str, x: object, /, *args: object, **settings: object) -> object:
        call = self._stage.machine.call
        return call(call(self._built_in.named(kind), *args, **settings), x)

    def __getitem__(self, argument: str) -> object:
        return self.python.settled(self._given[argument])

    def model(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        family, machine = self._family, self._stage.machine
        defaults = {**family.first_arguments, **ARGUMENTS, **family.keywords}
        self._given = defaults | dict(zip(defaults, args, strict=False)) | dict(kwargs)
        if odd := self._given.keys() - defaults.keys():
            raise UnsupportedError(f"the argument {min(odd)!r:.60} of {self.path} is not supported")
        if self.writer.release not in family.releases:
            raise UnsupportedError(f"{self.path} of Keras {self.writer.release.name} is not supported")
        if self._stage.record.defaults["data_format"] != "channels_last":
            raise UnsupportedError(f"{self.path} is supported with channels_last only")
        if (x := self["input_tensor"]) is None:
            x = machine.call(machine.library_member("keras.Input"), shape=self.input_shape)
        if not isinstance(x, Symbolic):
            raise self.python.misuse(x)
        starts = [call for call in calls_towards(x) if call.layer.kind == INPUT]
        inputs = [Symbolic(SYMBOLIC, call=call, index=0) for call in starts]
        y = family.draw(self, x)
        return machine.call(machine.library_member("keras.Model"), inputs, y, name=self["name"] or self.name)

    @property
    def has_top(self) -> bool:
        return self.python.truth(self["include_top"])

    @property
    def input_shape(self) -> object:
        size = self._family.size if self["input_shape"] is None and self.has_top else None
        return self["input_shape"] or (size, size, 3)

    def sizes(self, x: object) -> list[int | None]:
        """The height and the width."""
        shape = self.python.items(self._stage.shape_of(x))
        return [None if n is None else self.python.whole(n, "an image's size") for n in shape[1:3]]

    def number(self, argument: str) -> float:
        if not isinstance(value := self[argument], int | float):
            raise self.python.misuse(value)
        return value

    def stored_or(self, old: str, name: str) -> str:
        """A layer's name, which may have been another."""
        return old if old in self.stored_names else name

    def classified(self, x: object, old_name: str = "") -> object:
        name = self.stored_or(old_name, "predictions")
        return self("Dense", x, self["classes"], activation=self["classifier_activation"], name=name)

    def pooled(self, x: object, is_named: bool = False) -> object:
        """The end of one without its top."""
        if self["pooling"] is None or (mode := self.python.text(self["pooling"])) not in ("avg", "max"):
            return x
        kind = "GlobalAveragePooling2D" if mode == "avg" else "GlobalMaxPooling2D"
        return self(kind, x, name=f"{mode}_pool" if is_named else None)

    def ended(self, x: object, old_name: str = "", names_pooling: bool = False) -> object:
        if not self.has_top:
            return self.pooled(x, names_pooling)
        return self.classified(self("GlobalAveragePooling2D", x, name="avg_pool"), old_name)
