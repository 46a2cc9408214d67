"""What the parts of a replay of source need of the whole."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from kerasimport.interpreter.names import Names
from kerasimport.interpreter.source.files import CodeFiles
from kerasimport.interpreter.source.objects import Class, Instance, Module, Namespace, SourceFunction
from kerasimport.interpreter.source.semantics import SourceSemantics


class Importing(Protocol):
    files: CodeFiles

    def module(self, machine: "SourceMachine", importer: Module, name: str, level: int) -> object: ...

    def read(self, name: object, near: Module) -> str | None: ...


class SourceMachine(Protocol):
    names: Names
    python: SourceSemantics
    callers: list[Namespace]
    catching: list[Callable[[str], bool]]
    functions: list[SourceFunction]
    classes: list[Class]
    progress: int
    trainings: int
    last_use: int
    is_patient: bool
    trusts_arguments: bool

    @property
    def modules(self) -> Importing: ...

    def look_up(self, namespace: Namespace, name: str) -> object: ...

    def bind(self, namespace: Namespace, name: str, value: object) -> None: ...

    def attribute(self, owner: object, name: str) -> object: ...

    def assign(self, owner: object, name: str, value: object) -> None: ...

    def call(self, callee: object, /, *args: object, **kwargs: object) -> object: ...

    def stored(self, values: object) -> None: ...

    def special(self, symbol: str, *operands: object) -> object: ...

    def library_member(self, path: str) -> object: ...

    def library_has(self, path: str) -> bool: ...

    def as_data(self, value: Instance) -> object: ...

    def is_tensor(self, value: object) -> bool: ...

    def tracing(self) -> AbstractContextManager[None]: ...

    def is_callable(self, value: object) -> bool: ...
