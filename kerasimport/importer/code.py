"""A Python function in a layer's settings. The interpreter is imported late: most models need none."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from kerasimport.importer.backend import Backend
from kerasimport.importer.settings import Settings
from kerasimport.support.frozen import frozen

if TYPE_CHECKING:
    from kerasimport.interpreter import SavedFunction


class Code(Protocol):
    """A function from a file's bytecode, or from the user's source."""

    @property
    def parameters(self) -> Collection[str]: ...

    def check(self) -> None: ...

    def __call__(self, /, *args: object, **kwargs: object) -> Any: ...


@frozen
class SavedCode:
    """Calling it replays the function on tensors. None of it ever runs."""

    function: SavedFunction
    settings: Settings
    backend: Backend
    defines: Mapping[str, object]

    @classmethod
    def read(cls, settings: Settings, key: str, backend: Backend, defines: Mapping[str, object]) -> SavedCode:
        from kerasimport import interpreter

        saved, by_name = settings[key], settings.get(f"{key}_type") == "function"
        module = settings.get("module" if key == "function" else f"{key}_module")
        if not by_name:
            settings.show(**{key: "<bytecode>"})
        try:
            function = interpreter.read_function(saved, by_name, str(module or ""))
        except interpreter.UndecodedError as error:
            settings.show(**interpreter.describe_refused(error))
            raise
        return cls(function, settings, backend, defines)

    @classmethod
    def named(
        cls, name: str, settings: Settings, backend: Backend, defines: Mapping[str, object]
    ) -> SavedCode:
        """A function of the table, or one that the user defines."""
        from kerasimport import interpreter

        return cls(interpreter.function_named(name), settings, backend, defines)

    @property
    def parameters(self) -> Collection[str]:
        return self.function.parameters

    def check(self) -> None:
        """Show its source in `inspect`, and refuse it if no input could get through it."""
        from kerasimport import interpreter

        self.settings.show(**interpreter.describe(self.function))
        interpreter.check(self.function, self.backend.context, self.defines)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        from kerasimport import interpreter

        return interpreter.replay(self.function, self.backend.context, self.defines, args, kwargs)
