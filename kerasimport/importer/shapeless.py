"""Works out what a file leaves unsaid of an input's shape, from the first layers and their weights."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from kerasimport.binding.scope import Scope
from kerasimport.binding.store import WeightStore
from kerasimport.importer.signature import saved_shape
from kerasimport.spec.entries import Saved, entry_and_settings
from kerasimport.spec.layers import LayerSpec, ModelSpec, Ref

# Layers that keep the rank and the channels, and have no weights that tell them.
_TRANSPARENT = re.compile(
    r"Activation|ActivityRegularization|(Alpha|Gaussian)?Dropout|GaussianNoise|Identity|Masking|Rescaling"
    r"|ELU|(Leaky|Thresholded)?ReLU|Softmax|UnitNormalization|Lambda"
)
_SPATIAL = re.compile(r".*([123])D(Transpose)?")
_IMAGES = re.compile(r"Resizing|CenterCrop|Random[A-Z]\w+")
_KEEPS_CHANNELS = re.compile(r"Flatten|\w*(Pooling|Padding|Cropping|UpSampling|Dropout)[123]D")
_RECURRENT = re.compile(r"(CuDNN|Unified)?(LSTM|GRU)|(Simple)?RNN|TimeDistributedDense")
_NORMALIZING = re.compile(r"(Batch|Layer|Group|RMS)?Normalization(V[12])?")


def with_input_shapes(
    spec: ModelSpec, store: WeightStore | None, is_built_in: Callable[[LayerSpec], bool]
) -> tuple[ModelSpec, list[str]]:
    """The model, and a warning if the shape of its input is inferred."""
    root, layers, warnings = spec.root, list(spec.graph.layers), []
    for place, layer in enumerate(layers):
        if not layer.is_input:
            continue
        shape = saved_shape(layer)
        if root.class_name == "Sequential" and not place and not layer.config["batch_input_shape"]:
            shape = _inferred_shape(root, store, is_built_in)
            warning = (
                f"The file does not record the input's shape. The first layers suggest {tuple(shape or ())}."
            )
            warnings += [warning] * bool(shape)
        if shape:
            shape = _with_adapted_sizes(shape, layer, root, store)
            layers[place] = replace(layer, config={**layer.config, "batch_input_shape": shape})
    return replace(spec, root=replace(root, graph=replace(spec.graph, layers=tuple(layers)))), warnings


def _inferred_shape(
    model: LayerSpec, store: WeightStore | None, is_built_in: Callable[[LayerSpec], bool]
) -> list[int | None] | None:
    """Sizes that nothing fixes stay None. Gives None if not even the channels can be told."""
    chain = dict(_chain(model, Scope(model, "")))
    rank, channels_first = _rank(list(chain))
    shape: list[int | None] = [None] * rank
    for place, (scope, spec) in enumerate(chain.items()):
        kind, config, steps = _unwrap(scope)
        if kind == "Embedding":
            length = config.get("input_length")
            return [None, length] if rank == 2 and isinstance(length, int) else shape
        stored = [tensor.shape for tensor in store.peek(scope) if tensor.shape] if store else []
        if channels := _channels(kind, config, stored[0]) if stored else config.get("input_dim"):
            after_steps = 1 + steps + kind.startswith("ConvLSTM")
            shape[min(after_steps, rank - 1) if channels_first else -1] = channels
            return shape
        if kind == "Reshape" and not place:
            return [None, None]
        if not any(pattern.fullmatch(kind) for pattern in (_TRANSPARENT, _IMAGES, _KEEPS_CHANNELS)):
            # A custom layer's converter, or the lack of one, has more to say.
            return None if is_built_in(spec) and is_built_in(LayerSpec("", kind, config)) else shape
        if kind == "Flatten" and rank > 2:
            break
    return shape


def _with_adapted_sizes(
    shape: list[int | None], source: LayerSpec, model: LayerSpec, store: WeightStore | None
) -> list[int | None]:
    """tf.keras's `adapt` records an input of unknown sizes. A Normalization's mean has those of its axes."""
    if not store or None not in shape[1:] or source.config["ragged"]:
        return shape
    for scope, spec in _layers(model, Scope(model, "")):
        if spec.class_name != "Normalization" or [Ref(source.name)] not in [call.refs for call in spec.calls]:
            continue
        match spec.config.get("axis"), store.peek(scope):
            case [*axes], [mean, *_] if len(axes) == len(mean.shape) and all(type(n) is int for n in axes):
                sizes = dict(zip(sorted(axis % len(shape) for axis in axes), mean.shape, strict=True))
                # A mean of one value is spread over any size.
                return [
                    sizes[axis] if n is None and sizes.get(axis, 1) > 1 else n for axis, n in enumerate(shape)
                ]
    return shape


def _layers(model: LayerSpec, scope: Scope) -> Iterator[tuple[Scope, LayerSpec]]:
    """Each layer, with a scope that a store can look up."""
    scope.children = [Scope(spec, spec.name, scope) for spec in model.layers]
    return zip(scope.children, model.layers, strict=True)


def _chain(model: LayerSpec, scope: Scope) -> Iterator[tuple[Scope, LayerSpec]]:
    """The layers in turn, with nested Sequentials laid flat."""
    for child, spec in _layers(model, scope):
        if spec.class_name == "Sequential":
            yield from _chain(spec, child)
        elif not spec.is_input:
            yield child, spec


def _unwrap(scope: Scope) -> tuple[str, Saved, int]:
    """The class and config inside any wrappers, and the number of time axes that those add."""
    kind, config, steps = scope.class_name, dict(scope.spec.config), 0
    while kind in ("TimeDistributed", "Bidirectional"):
        steps += kind == "TimeDistributed"
        inner, config = entry_and_settings(config.get("layer"))
        kind = inner["class_name"]
    return kind, config, steps


def _rank(chain: list[Scope]) -> tuple[int, bool]:
    """From the first layer that takes only one rank; with whether the channels come first."""
    added = 0
    for scope in chain:
        kind, config, steps = _unwrap(scope)
        if rank := _rank_of(kind) or (2 if steps else 0):
            return max(rank + steps - added, 2), config.get("data_format") == "channels_first"
        added += kind == "Embedding"
        keeps_rank = _TRANSPARENT.fullmatch(kind) or _NORMALIZING.fullmatch(kind)
        if not (keeps_rank or kind in ("Dense", "Embedding")):
            break
    return 2, False


def _rank_of(kind: str) -> int:
    if spatial := _SPATIAL.fullmatch(kind):
        return int(spatial[1]) + 2 + kind.startswith("ConvLSTM")
    return 3 if _RECURRENT.fullmatch(kind) else 4 if _IMAGES.fullmatch(kind) else 0


def _channels(kind: str, config: Saved, first_weight: tuple[int, ...]) -> int | None:
    if kind in ("Dense", "Highway") or _RECURRENT.fullmatch(kind):
        return first_weight[0]
    if _NORMALIZING.fullmatch(kind):
        return first_weight[-1]
    if "Conv" in kind and len(first_weight) > 2:
        groups = config["groups"] if isinstance(config.get("groups"), int) else 1
        return first_weight[-1] if kind.endswith("Transpose") else first_weight[-2] * groups
    return None
