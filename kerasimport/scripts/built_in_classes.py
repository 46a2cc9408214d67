"""Keras's built-in layers, as classes that source can call and derive from."""

import re
from collections.abc import Callable
from functools import partial

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.source.objects import Class, native_class
from kerasimport.ir import Tensor
from kerasimport.scripts import constructors, defaults
from kerasimport.scripts.layer_class import LayerClass, as_examples
from kerasimport.scripts.objects import KerasObject, Symbolic
from kerasimport.scripts.stage import Stage
from kerasimport.support.structures import leaves


class BuiltInClasses:
    def __init__(self, stage: Stage, layers: LayerClass) -> None:
        self._stage, self._layers, self._machine, self._python = (
            stage,
            layers,
            stage.machine,
            stage.machine.python,
        )
        self._record, self._writer = stage.record, stage.record.writer.undoubted
        self._classes: dict[tuple[str, bool, bool], Class] = {}

    def named(self, kind: str, is_tf_keras: bool = False, is_first_version: bool = False) -> Class:
        if (key := (kind, is_tf_keras, is_first_version)) not in self._classes:
            members: dict[str, Callable[..., object]] = {
                "__init__": partial(self._start, is_tf_keras, is_first_version),
                "call": self._call,
                "build": self._build,
                "compute_mask": self._compute_mask,
                "convolution_op": self._convolution,
                "get_config": lambda layer: dict(layer.settings) | {"name": self._layers.name_of(layer)},
                "get_initial_state": self._zero_states,
            }
            self._classes[key] = native_class(kind, members, self._layers.base)
            self._classes[key].make = partial(self._layers.make, kind)
        return self._classes[key]

    def _start(
        self,
        is_tf_keras: bool,
        is_first_version: bool,
        layer: KerasObject,
        /,
        *args: object,
        **kwargs: object,
    ) -> None:
        record, python = self._record, self._python
        given = constructors.settings_of(layer.kind, args, kwargs, record.writer, is_tf_keras)
        if isinstance(cells := given.get("cell"), list | tuple):
            given["cell"] = self._machine.call(self.named("StackedRNNCells"), list(cells))
        self._layers.start(layer, **defaults.of(layer.kind, record, python, is_first_version) | given)
        for key in given.keys() & ("activation", "recurrent_activation"):
            python.heap.write(layer.settings, key, given[key])
            record.activations.append(given[key])
        for key in (key for key, value in given.items() if value is None):
            python.heap.write(layer.settings, key, None)
        python.heap.write(layer.names, "supports_masking", defaults.passes_masks(layer.kind))

    def _call(self, layer: KerasObject, /, *args: object, **kwargs: object) -> object:
        session = self._stage.session
        if not layer.is_custom or not session or leaves([args, kwargs], Symbolic):
            return self._layers.call(layer, *args, **kwargs)
        return session.call_base(layer, args, kwargs)

    def _build(self, layer: KerasObject, /, *shapes: object, **named: object) -> None:
        python = self._python
        given = [as_examples(python.resolved(shape)) for shape in (*shapes, *named.values())]
        with python.heap.certainly():
            python.heap.write(vars(layer), "example", given[0] if len(given) == 1 else tuple(given))
            python.heap.write(layer.names, "built", True)
            if layer.is_custom and self._stage.session:
                self._stage.session.build_base(layer)

    def _compute_mask(
        self, layer: KerasObject, inputs: object, mask: object = None, **named: object
    ) -> object:
        """Whatever the layer's converter lets travel on."""
        mask = named.get("previous_mask", mask)
        if (
            not self._machine.unknowns_in(mask)
            and not leaves(mask, Tensor)
            and not re.search("Embedding|Masking", layer.kind)
        ):
            return None
        if not (session := self._stage.session) or not isinstance(
            inputs := self._python.resolved(inputs), Tensor
        ):
            raise UnsupportedError("the compute_mask of a built-in layer is supported for one tensor only")
        if layer.kind.endswith("Embedding"):
            return (
                ops.not_equal(inputs, 0)
                if self._python.truth(layer.settings.get("mask_zero", False))
                else None
            )
        if defaults.passes_masks(layer.kind):
            return mask
        if layer.is_custom and not re.search(r"RNN|LSTM|GRU|Masking|Attention|Bidir|TimeDist", layer.kind):
            return None
        with session.parts.unrecorded():
            x = session.layer.masked(inputs, mask if isinstance(mask, Tensor) else None)
            result = self._call(layer, x)
        return ops.map_tensors(session.layer.mask_of, result)

    def _convolution(self, layer: KerasObject, x: object, kernel: object) -> object:
        settings = {
            key: self._machine.attribute(layer, key) for key in ("strides", "data_format", "dilation_rate")
        }
        padding = "valid" if (given := self._machine.attribute(layer, "padding")) == "causal" else given
        return self._machine.call(
            self._machine.library_member("keras.ops.conv"), x, kernel, padding=padding, **settings
        )

    def _zero_states(
        self, layer: KerasObject, inputs: object = None, batch_size: object = None, dtype: object = None
    ) -> object:
        if not re.fullmatch(r"(LSTM|GRU|SimpleRNN)(Cell)?", layer.kind):
            raise UnsupportedError(f"get_initial_state of a {layer.kind} is not supported")
        first = self._python.resolved(inputs)
        rows = (
            batch_size if batch_size is not None else first.shape[0] if isinstance(first, Tensor) else first
        )
        zeros = self._machine.call(
            self._machine.library_member("tensorflow.zeros"), [rows, layer.settings.get("units")]
        )
        count = 2 if layer.kind.startswith("LSTM") else 1
        is_bare = count == 1 and layer.kind.endswith("Cell") and not self._writer.has_op_nodes
        return zeros if is_bare else [zeros] * count
