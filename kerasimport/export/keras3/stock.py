"""The layers of one file. Each is made once, so that what the original shared is shared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import ascii_lowercase

from kerasimport.export.keras3.pieces import Piece
from kerasimport.export.keras3.resting import at_rest
from kerasimport.export.keras3.settings import SettingsWriter
from kerasimport.export.layer_tree import LayerTree
from kerasimport.export.weights import recipe, stored_weights, value_of, weights_in
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.sites import CallSite, Mark
from kerasimport.ir import NDArray, Tensor
from kerasimport.ir.network import Network
from kerasimport.spec.entries import Saved
from kerasimport.spec.layers import LayerSpec

# What the settings call a weight, where that is not its name.
_ROLES = {"W": "kernel", "U": "recurrent", "b": "bias"}


@dataclass(frozen=True)
class Restraints:
    """What one way of writing a model has shown to be impossible."""

    tied: frozenset[str] = frozenset()  # Weights whose calls are not all one layer, and so go by their ops.
    loose: frozenset[str] = frozenset()  # Those whose uses differ even then. They get layers of their own.
    flat: frozenset[str] = frozenset()  # The names of the models that cannot stay nested.
    is_flagless: bool = False  # Whether `training=False` would reach layers that it is not meant for.


class Stock:
    def __init__(self, model: LoweredModel, network: Network, restraints: Restraints) -> None:
        self.network, self.values = network, model.weights
        self.tied, self.loose, self.flat = restraints.tied, restraints.loose, restraints.flat
        self.lost: dict[str, None] = {}  # What only training reads, and Keras 3 cannot be given.
        self.kept: set[str] = set()  # The paths of the layers that stay the same.
        self.translator = SettingsWriter(model.spec.writer, self.lost.setdefault)
        sites = [mark.site for mark in network.marks if isinstance(mark, Mark)]
        self._specs = {layer.name: layer.spec for layer in model.layers} | {s.path: s.spec for s in sites}
        self._variables = {weight.path: weight for layer in model.layers for weight in layer.weights}
        self._is_trainable = model.spec.root.trainable
        self.tree, self.writer = LayerTree(model), model.spec.writer.undoubted
        self.is_flagless = restraints.is_flagless
        self.uses = network.graph().uses
        self._pieces: dict[object, Piece] = {}

    def once(self, key: object, piece: Piece) -> Piece:
        return self._pieces.setdefault(key, piece)

    def name_of(self, path: str) -> str:
        return self._specs[path].name if path in self._specs else path.rpartition("/")[2]

    def is_trainable(self, site: CallSite | None) -> bool:
        return self._is_trainable if site is None else site.spec.trainable and self.is_trainable(site.parent)

    def training_flag(self, site: CallSite) -> dict[str, object]:
        """The argument of a layer that never trains. Keras would hand True on to the layers behind it."""
        calls = site.spec.calls
        never_trains = calls and all(call.kwargs.get("training") is False for call in calls)
        is_given = never_trains and not (self.is_flagless or self.writer.predict_overrides_training)
        return {"training": False} if is_given else {}

    def must_rest(self, path: str) -> bool:
        """Whether it never trains, and no flag tells it so."""
        return self.is_flagless and self.tree.never_trains(path)

    def trains(self, x: Tensor) -> bool:
        return any(self._variables[path].trainable for path in weights_in(x))

    def can_own(self, *tensors: Tensor) -> bool:
        """Whether training these, as a layer's weights, is training the imported ones."""
        paths = [stored_weights(x) for x in tensors if x.dtype.kind == "f"]
        return len(paths) == len(tensors) and all(each and self.loose.isdisjoint(each) for each in paths)

    def layer(self, path: str, piece: Piece, weights: Mapping[str, Tensor]) -> Piece:
        """`piece` with these weights, or the same that is there already: at any path, if it has some."""
        recipes = [(place, recipe(x)) for place, x in weights.items()]
        key = (*recipes, *piece.states) or path, piece.class_name, repr(piece.config)
        if key not in self._pieces:
            values = {place: value_of(x, self.values) for place, x in weights.items()}
            owns = frozenset[str]().union(*map(weights_in, weights.values()))
            self._pieces[key] = replace(piece, weights={**piece.weights, **values}, owns=owns)
        return self._pieces[key]

    def invented(self, path: str, class_name: str, config: Saved, weights: Mapping[str, Tensor]) -> Piece:
        """A layer for a part of what the layer at `path` computes. `weights` go by their roles, in order."""
        name, spec = self.name_of(path), self._specs.get(path)
        config = at_rest(config) if self.must_rest(path) else config
        if not weights:
            return self.layer(path, Piece(f"{name}_{class_name.lower()}", class_name, config), {})
        sources = {role: min(paths) for role, x in weights.items() if (paths := weights_in(x))}
        config = {"trainable": any(map(self.trains, weights.values()))} | config
        for role, source in sources.items():
            config |= self._settings_of(source, role)
        is_built_in = spec is not None and not spec.namesake and "activation" in spec.config
        group = "cell/vars" if "recurrent" in weights else "vars"
        places = {f"{group}/{number}": x for number, x in enumerate(weights.values())}
        return self.layer(path, Piece(name, class_name, config, is_original=is_built_in), places)

    def holder(self, weight: str) -> Piece:
        variable = self._variables[weight]
        name = f"{self.name_of(weight.removesuffix(variable.name).removesuffix('/'))}_{variable.name}"
        holder = _holder(name, self.values[weight], variable.trainable)
        config = holder.config | self._settings_of(weight, "kernel")
        return self.once(weight, replace(holder, config=config, owns=frozenset([weight])))

    def constant(self, path: str, value: NDArray) -> Piece:
        key = path, value.dtype, value.shape, value.tobytes()
        return self.once(key, _holder(f"{self.name_of(path)}_constant", value, trainable=False))

    def _settings_of(self, weight: str, role: str) -> Saved:
        """The regulariser and the constraint of an imported weight, for a layer that calls it `role`."""
        name = self._variables[weight].name
        spec: LayerSpec | None = self._specs.get(weight.removesuffix(f"/{name}"))
        if spec is None:
            return {}
        stem = _ROLES.get(name.partition("_")[0], name.removesuffix("_kernel"))
        stem = "depthwise" if stem == "kernel" and spec.class_name.startswith("Depthwise") else stem
        settings = self.translator.for_training(spec, [stem])
        keys = {f"{stem}_{kind}": f"{role}_{kind}" for kind in ("regularizer", "constraint")}
        return {new: settings[old] for old, new in keys.items() if old in settings}


def _holder(name: str, value: NDArray, trainable: bool) -> Piece:
    """A layer whose only weight has the value's shape, and is what it gives for a one."""
    value = value.reshape(value.shape or (1,))
    axes = ascii_lowercase[1 : 1 + value.ndim]
    config = {"trainable": trainable, "dtype": str(value.dtype), "equation": f"a,{axes}->a{axes}"}
    config |= {"output_shape": list(value.shape), "kernel_initializer": "zeros"}
    return Piece(name, "EinsumDense", config, weights={"vars/0": value})
