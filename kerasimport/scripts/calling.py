"""What Keras does around a custom layer's `call`: it builds it, and passes dtypes, masks and `training`."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from kerasimport import ops
from kerasimport.dialects.arguments import as_tensor
from kerasimport.errors import UnsupportedError
from kerasimport.importer.diagnostics import AbandonedError
from kerasimport.importer.layer import Layer
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import Partial, SourceFunction, TensorShape
from kerasimport.interpreter.source.unknowns import BlockedError, Unknown
from kerasimport.ir import Size, Tensor
from kerasimport.scripts.objects import KerasObject
from kerasimport.spec.writer import Writer
from kerasimport.support.structures import leaves, replace_leaves


class CustomCall:
    """One call of `made`, which the importer knows as `layer`."""

    def __init__(self, machine: SourceReplay, made: KerasObject, layer: Layer) -> None:
        self._machine, self._python, self._made, self._layer = machine, machine.python, made, layer
        self._method = machine.attribute(made, "call")
        function = self._method.function if isinstance(self._method, Partial) else self._method
        program = function.program if isinstance(function, SourceFunction) else None
        skipped = len(self._method.args) if isinstance(self._method, Partial) else 0
        self._names = program.parameters[skipped:] if program else ("inputs", "mask", "training")
        self._takes_any = bool(program and program.double_star)
        if isinstance(function, SourceFunction) and _reads_training(function.place.node):
            layer.show(trains_otherwise=True)

    def run(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        args, kwargs = list(args), dict(kwargs)
        if not args and self._names and self._names[0] in kwargs:
            args = [kwargs.pop(self._names[0])]
        args, kwargs = self._cast(args, kwargs)
        self.build(args, kwargs)
        inputs = args[0] if args else None
        self._pass_training(args, kwargs)
        mask = self._pass_masks(args, kwargs)
        result = self._machine.call(self._method, *args, **kwargs)
        outputs = self._python.mapped(self._python.resolved(result), _as_output)
        return self._with_masks(inputs, outputs, mask, leaves([args, kwargs], Tensor))

    def _cast(self, args: list[object], kwargs: dict[str, object]) -> tuple[list[object], dict[str, object]]:
        layer, writer = self._layer, self._layer.writer.undoubted

        def cast(x: object) -> object:
            x = ops.constant(x) if isinstance(x, np.ndarray) else x
            if not isinstance(x, Tensor) or x.dtype.kind != "f" or x.dtype == layer.dtype:
                return x
            is_cast = self._made.settings.get("autocast", True) and layer.writer.casts_inputs
            return layer.masked(ops.cast(x, layer.dtype), layer.mask_of(x)) if is_cast else x

        def cast_all(value: object) -> object:
            plain = self._python.resolved(value)
            has_arrays = bool(leaves(plain, Tensor)) or bool(leaves(plain, np.ndarray))
            return self._python.mapped(plain, cast) if has_arrays else value

        if writer.builds_by_argument_names:
            return list(map(cast_all, args)), {name: cast_all(value) for name, value in kwargs.items()}
        return [*map(cast_all, args[:1]), *args[1:]], kwargs

    def build(self, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        machine, made, python = self._machine, self._made, self._python
        if python.truth(made.names.get("built", False)):
            return
        given = dict(zip(self._names, args, strict=False)) | dict(kwargs)
        shapes = {
            f"{name}_shape": shapes_of(value, self._layer.writer)
            for name, value in given.items()
            if leaves(value, Tensor)
        }
        method = made.cls.find("build")
        names = method.program.parameters[1:] if isinstance(method, SourceFunction) else ()
        by_name = len(names) > 1 and self._layer.writer.undoubted.builds_by_argument_names
        with python.heap.certainly(), once(machine):
            if by_name:
                machine.call(machine.attribute(made, "build"), **{n: shapes[n] for n in names if n in shapes})
            else:
                machine.call(
                    machine.attribute(made, "build"), shapes_of(args[0] if args else None, self._layer.writer)
                )
            python.heap.write(made.names, "built", True)

    def _given(self, name: str, args: list[object], kwargs: dict[str, object]) -> tuple[bool, object]:
        if name in self._names[: len(args)]:
            return True, args[self._names.index(name)]
        return name in kwargs, kwargs.get(name)

    def _put(self, name: str, value: object, args: list[object], kwargs: dict[str, object]) -> None:
        if name in self._names[: len(args)]:
            args[self._names.index(name)] = value
        else:
            kwargs[name] = value

    def _accepts(self, name: str) -> bool:
        writer = self._layer.writer.undoubted
        return name in self._names or (
            self._takes_any and writer.tracks_containers and not writer.has_op_nodes
        )

    def training_in(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        return self._given("training", list(args), dict(kwargs))[1]

    def _pass_training(self, args: list[object], kwargs: dict[str, object]) -> None:
        is_given, _ = self._given("training", args, kwargs)
        if not self._accepts("training"):
            kwargs.pop("training", None)
        elif is_given or self._layer.writer.undoubted.tells_lambdas_of_training:
            self._put("training", self._layer.training, args, kwargs)

    def _pass_masks(self, args: list[object], kwargs: dict[str, object]) -> object:
        """Gives the mask that `compute_mask` is told of."""
        writer = self._layer.writer.undoubted
        own = self._masks_of(args[0] if args else None)
        is_given, given = self._given("mask", args, kwargs)
        if is_given and not self._accepts("mask") and not self._takes_any:
            del kwargs["mask"]
        if given is not None or (is_given and not writer.names_masks_by_argument):
            return given
        tensors = {
            n: x
            for n, x in (dict(zip(self._names, args, strict=False)) | kwargs).items()
            if leaves(x, Tensor)
        }
        if writer.names_masks_by_argument and len(tensors) > 1:
            for name, value in tensors.items():
                if f"{name}_mask" in self._names and self._given(f"{name}_mask", args, kwargs)[1] is None:
                    self._put(f"{name}_mask", self._masks_of(value), args, kwargs)
        elif self._accepts("mask") and (leaves(own, Tensor) or writer.passes_lists_of_absent_masks):
            self._put("mask", own, args, kwargs)
        return own if leaves(own, Tensor) or writer.passes_lists_of_absent_masks else None

    def _masks_of(self, value: object) -> object:
        return self._python.mapped(value, lambda x: self._layer.mask_of(x) if isinstance(x, Tensor) else None)

    def _with_masks(self, inputs: object, outputs: object, mask: object, given: list[Tensor]) -> object:
        layer, made, machine = self._layer, self._made, self._machine
        writer, tensors = layer.writer, leaves(outputs, Tensor)

        def stays(y: Tensor) -> Tensor | None:
            """What an inner layer has left on it, or what an input came with."""
            if (own := layer.mask_of(y)) is None or not writer.masks_stay_on_tensors:
                return None
            return (
                None
                if writer.compiling_loses_inner_masks or (y in given and writer.copies_returned_inputs)
                else own
            )

        masks = list(map(stays, tensors))
        supports = self._python.truth(machine.attribute(made, "supports_masking"))
        overrides = made.cls.defines("compute_mask") and not writer.undoubted.leaves_masks_of_unmasked_layers
        if None not in masks or machine.unknowns_in(outputs):
            pass
        elif supports or overrides or made.kind not in ("Layer", "Model"):
            result = self._python.resolved(
                machine.call(machine.attribute(made, "compute_mask"), inputs, mask)
            )
            if unknown := machine.unknowns_in(result):
                raise BlockedError(*unknown, what="its mask")
            computed = [*_flat(result), *[None] * len(tensors)]
            keeps = writer.undoubted.names_masks_by_argument or (
                result is None and writer.undoubted.leaves_masks_of_unmasked_layers
            )
            masks = [
                old if keeps and old is not None else new for old, new in zip(masks, computed, strict=False)
            ]
        elif any(each is not None for each in masks) and not writer.leaves_masks_of_unmasked_layers:
            masks = [None] * len(tensors)
        each = {y: layer.masked(y, m) for y, m in zip(tensors, masks, strict=True)}
        return replace_leaves(outputs, Tensor, each.__getitem__)


def _flat(masks: object) -> list[Tensor | None]:
    if isinstance(masks, dict):
        masks = [masks[key] for key in sorted(masks, key=str)]
    if isinstance(masks, list | tuple):
        return [leaf for each in masks for leaf in _flat(each)]
    return [None if masks is None else as_tensor(masks, "its mask")]


def _as_output(value: object) -> object:
    return ops.constant(value) if isinstance(value, np.ndarray | Size) else value


def shapes_of(value: object, writer: Writer) -> object:
    kind = TensorShape if writer.undoubted.has_shape_objects else tuple
    return replace_leaves(value, Tensor, lambda x: kind(x.shape))


def is_building(machine: SourceReplay) -> bool:
    return any(
        each.function and each.function.program.name in ("build", "__init__") for each in machine.callers
    )


@contextmanager
def once(machine: SourceReplay) -> Iterator[None]:
    """Around `__init__` and `build`. What they draw at random stays, and no file holds it."""
    caveats = machine.python.context.caveats
    before = set(caveats)
    yield
    for tensor in caveats.keys() - before:
        if not caveats[tensor][1]:
            caveats[tensor] = "it keeps a random value that is no weight, and so was never saved", True


def checked(machine: SourceReplay, result: object) -> object:
    """A layer's or a function's result, which must be known."""
    result = machine.python.mapped(machine.python.resolved(result), _as_output)
    if unknown := leaves(result, Unknown):
        if not any(each.reason or each.text for one in unknown for each in one.ancestry()):
            raise AbandonedError  # For a sublayer's problem alone.
        raise BlockedError(*unknown)
    if not leaves(result, Tensor):
        raise UnsupportedError(f"it gives {result!r:.60} rather than a tensor")
    return machine.python.context.settle(result)


def _reads_training(function: ast.AST | None) -> bool:
    """Whether it does more with `training` than hand it on, which a replay does not show."""
    nodes = list(ast.walk(function)) if function else []
    handed = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "training"]
    tests = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    names = {node.id for test in tests for node in ast.walk(test) if isinstance(node, ast.Name)}
    names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)} & {
        "in_train_phase",
        "smart_cond",
    }
    is_pinned = any(isinstance(value, ast.Constant) and value.value is False for value in handed)
    return is_pinned or not names.isdisjoint({"training", "in_train_phase", "smart_cond"})
