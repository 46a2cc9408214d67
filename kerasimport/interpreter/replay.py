"""Calls a function on symbolic tensors. It can reach the table, and nothing else of this process."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np

from kerasimport import dialects
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure
from kerasimport.interpreter.frame import Frame
from kerasimport.interpreter.layers import MadeLayer, as_saved, is_dot_function, layer_class, make_layer
from kerasimport.interpreter.library import TYPES, Library
from kerasimport.interpreter.names import Names, how_to_define
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.semantics import Semantics
from kerasimport.interpreter.values import (
    TENSOR_OP_STEPS,
    Builtin,
    DefinedFunction,
    DefinedText,
    DottedName,
    Function,
    Method,
    SavedName,
    UnknownText,
)
from kerasimport.ir import Tensor

_CALLABLE = Function | DottedName | Builtin | DefinedFunction | SavedName


class Replay:
    def __init__(self, python: Semantics, names: Names) -> None:
        self.python, self.names, self._library = python, names, Library(python, self.call)

    def call(self, callee: object, /, *args: object, **kwargs: object) -> object:
        self.python.budget.spend(1 + len(args) + len(kwargs))
        with self.python.budget.deeper():
            return self._dispatch(callee, list(args), kwargs)

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, DefinedText) and dialects.canonical(owner):
            owner = DottedName(str(owner))
        if isinstance(owner, DottedName):
            self.python.budget.spend(len(owner.path) + len(name))
            return self.names.at(f"{owner.path}.{name}")
        if isinstance(owner, Method | Builtin):
            raise self.python.misuse(owner)
        try:
            return dialects.tensor_attribute(self.python.context, owner, name)
        except UnsupportedError:
            return Method(owner, name)  # Older bytecode does not tell a method from an attribute.

    def supports(self, builtin: Builtin) -> bool:
        return builtin.name in self._library.builtins or builtin.name.endswith(("Error", "Exception"))

    def _dispatch(self, callee: object, args: list[object], kwargs: dict[str, object]) -> object:
        match callee:
            case Function():
                steps = Frame(self, callee.program, self._bind(callee, args, kwargs)).run()
                return steps if callee.program.is_generator else _finish(steps)
            case Builtin(name) if name in self._library.builtins:
                return self._library.builtin(name, args, kwargs)
            case Builtin() if self.supports(callee):
                return UnknownText()  # An exception, about to be raised.
            case Builtin(name):
                raise UnsupportedError(unsupported_builtin(name))
            case DottedName(path) if class_name := layer_class(path):
                settings = {key: self._setting(value) for key, value in kwargs.items()}
                return make_layer(class_name, [self._setting(value) for value in args], settings)
            case DottedName(path) if is_dot_function(path):
                inputs = args.pop(0) if args else kwargs.pop("inputs", None)
                return self.call(self.call(DottedName("keras.layers.Dot"), *args, **kwargs), inputs)
            case MadeLayer(config={"function": function} | {"activation": function}) if callable(function):
                return function(*args)
            case MadeLayer():
                return self._in_table(partial(self.python.context.call_layer, as_saved(callee)), args, kwargs)
            case DottedName(path):
                entry = partial(dialects.call, self.python.context, dialects.require(path))
                return self._in_table(entry, args, kwargs)
            case dialects.DTypeName():
                return self._dispatch(DottedName(f"np.{callee}"), args, kwargs)
            case DefinedText():
                return self._dispatch(DottedName(str(callee)), args, kwargs)
            case SavedName() | str():
                # Keras 2 saves a function among the arguments or in the closure as its name.
                saved = SavedName(callee) if isinstance(callee, str) else callee
                return self.call(self.names.of_saved(saved), *args, **kwargs)
            case Method(owner=owner, name=name):
                result = self._library.method(owner, name, args, kwargs)
                if result is not NotImplemented:
                    return result
                method = partial(
                    dialects.tensor_method, self.python.context, self.python.for_table(owner), name
                )
                return self._in_table(method, args, kwargs)
            case DefinedFunction():
                return self._in_table(lambda given, named: _call_supplied(callee, given, named), args, kwargs)
        raise failure(f"a {type(callee).__name__} cannot be called")

    def _in_table(
        self, function: Callable[..., object], args: list[object], kwargs: dict[str, object]
    ) -> object:
        self.python.budget.spend(TENSOR_OP_STEPS)
        args = [self._argument(value) for value in args]
        kwargs = {key: self._argument(value) for key, value in kwargs.items()}
        return self.python.paid_for(function(args, kwargs))

    def _argument(self, value: object) -> object:
        if isinstance(value, UnknownText):
            return "<text>"
        if isinstance(value, Builtin) and value.name in TYPES:
            return TYPES[value.name]
        is_function = not isinstance(value, DottedName) or (
            dialects.canonical(value.path) and not dialects.is_module(value.path)
        )
        if isinstance(value, _CALLABLE) and is_function:
            return lambda *args, **kwargs: self.python.data(self.call(value, *args, **kwargs))
        return self.python.for_table(value)

    def _setting(self, value: object) -> object:
        if isinstance(value, Tensor):
            value = self.python.known(value, "a layer's setting")
        value = value if isinstance(value, MadeLayer) else self._argument(value)
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    def _bind(self, function: Function, args: list[object], kwargs: dict[str, object]) -> list[object]:
        """The variables with which a call begins."""
        program = function.program
        self.python.budget.spend(len(program.variables))
        positional = program.parameters[: program.positional]
        given = dict(zip(positional, args, strict=False))
        surplus: dict[str, object] = {}
        for key, value in kwargs.items():
            if key in given or not (key in program.parameters or program.double_star):
                raise failure(f"{program.name} does not take the argument {key!r}")
            (given if key in program.parameters else surplus)[key] = value
        if len(args) > len(positional) and not program.star:
            raise failure(f"{program.name} takes {len(positional)} arguments, not {len(args)}")
        defaults = dict(zip(positional[::-1], function.defaults[::-1], strict=False))
        given = defaults | function.keyword_defaults | given
        variables = [given[name] if name in given else self._unsaved(name) for name in program.parameters]
        variables += [tuple(args[len(positional) :])] * program.star
        variables += [surplus] * program.double_star
        if len(function.closure) != program.free:
            raise failure(f"the closure of {program.name} does not fit its code")
        variables += [NOTHING] * (len(program.variables) - len(variables) - program.free)
        return [*variables, *function.closure]

    def _unsaved(self, parameter: str) -> object:
        """Keras does not save the defaults of keyword-only parameters."""
        if not self.names.is_defined(parameter):
            raise UnsupportedError(
                f"no value was saved for its parameter {parameter!r}. {how_to_define(parameter)}"
            )
        return self.names.at(parameter)


def unsupported_builtin(name: str) -> str:
    return (
        f"uses the builtin {name}, which is not supported. If a global had that name: {how_to_define(name)}"
    )


def _finish(steps: Generator[object, None, object]) -> object:
    try:
        next(steps)
    except StopIteration as end:
        return end.value
    raise failure("a function that is no generator yields")


def _call_supplied(supplied: DefinedFunction, args: list[object], kwargs: dict[str, object]) -> object:
    try:
        return supplied.function(*args, **kwargs)
    except Exception as error:
        raise UnsupportedError(
            f"the function given for {supplied.name!r} fails ({type(error).__name__}: {error}). It is called "
            "with symbolic tensors, so write it with kerasimport.ops"
        ) from error
