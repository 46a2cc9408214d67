"""Reads the Python bytecode of a Lambda as data, and replays it on symbolic tensors. None of it ever runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from kerasimport import dialects
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.bytecode.inference import UndecodedError, spell
from kerasimport.interpreter.bytecode.marshalled import CodeObject
from kerasimport.interpreter.bytecode.opcodes import VERSIONS
from kerasimport.interpreter.bytecode.saved import SavedFunction, function_named, read_function, read_value
from kerasimport.interpreter.display.text import outline, source_of
from kerasimport.interpreter.layers import is_dot_function, layer_class
from kerasimport.interpreter.names import Names, UndefinedError, missing_globals, straight_paths
from kerasimport.interpreter.replay import Replay, unsupported_builtin
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.values import Builtin, DottedName, Function, SavedName
from kerasimport.ir import Tensor

__all__ = [
    "SavedFunction",
    "UndecodedError",
    "check",
    "describe",
    "describe_refused",
    "function_named",
    "globals_of",
    "read_function",
    "replay",
]


def describe(function: SavedFunction) -> dict[str, str]:
    """Its `source`, and the versions of `python` that can have compiled it."""
    if isinstance(function.callee, SavedName):
        return {"source": ".".join(filter(None, [function.callee.module, function.callee.name]))}
    return {"source": source_of(function.callee), "python": spell(function.readings[0].versions)}


def globals_of(function: SavedFunction) -> set[str]:
    programs = (inner for reading in function.readings for inner in reading.program.walk())
    return {arg for program in programs for op, arg, _ in program.instructions if op == "global"}


def describe_refused(error: UndecodedError) -> dict[str, str]:
    if isinstance(error.evidence, CodeObject):
        return {"source": outline(error.evidence.name, error.evidence.names)}
    return {"source": "\n# or\n".join(source_of(Function(program)) for program in error.evidence or ())}


def check(function: SavedFunction, context: dialects.Context, defines: Mapping[str, object]) -> None:
    """Refuse what would stop the function on any input. A branch that is not taken stops nothing."""
    machine = Replay(Semantics(context, VERSIONS[-1]), Names(defines))
    names, callee = machine.names, function.callee
    if isinstance(callee, SavedName):
        names.of_saved(callee)
        return
    for path in straight_paths(callee.program):
        root, *attributes = path.split(".")
        if not names.knows(root):
            raise _all_missing(function, names) or UndefinedError(missing_globals([path]))
        value = names.of_global(root)
        while attributes and isinstance(value, DottedName):
            value = names.at(f"{value.path}.{attributes.pop(0)}")
        if isinstance(value, DottedName) and not (
            dialects.canonical(value.path)
            or layer_class(value.path)
            or is_dot_function(value.path)
            or names.is_defined(root)
        ):
            dialects.require(value.path)
        if isinstance(value, Builtin) and not machine.supports(value):
            raise UnsupportedError(unsupported_builtin(value.name))


def replay(
    function: SavedFunction,
    context: dialects.Context,
    defines: Mapping[str, object],
    args: Sequence[object],
    arguments: Mapping[str, object],
) -> Any:
    """What the function gives, with a tensor for each result. `arguments` are its keywords, as saved."""
    kwargs = read_value(dict(arguments), function.readings)
    for reading in function.readings:
        if reading.doubt:
            context.warn(reading.doubt)
    python = function.readings[0].versions[0] if function.readings else VERSIONS[-1]
    machine = Replay(Semantics(context, python), Names(defines))
    try:
        result = machine.python.data(machine.call(function.callee, *read_value(args, []), **kwargs))
        return context.settle(_as_tensors(result, machine))
    except UndefinedError as error:
        raise _all_missing(function, machine.names) or error from None


def _all_missing(function: SavedFunction, names: Names) -> UndefinedError | None:
    missing = dict.fromkeys(name for each in function.readings for name in names.undefined_in(each.program))
    return UndefinedError(missing_globals(missing)) if missing else None


def _as_tensors(result: object, machine: Replay) -> object:
    if isinstance(result, dict):
        return {key: _as_tensors(item, machine) for key, item in result.items()}
    if isinstance(result, list | tuple):
        return [_as_tensors(item, machine) for item in result]
    if result is None or isinstance(result, Tensor):
        return result
    return machine.call(DottedName("tf.convert_to_tensor"), result)
