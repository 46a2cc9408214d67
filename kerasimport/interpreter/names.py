"""What a global, an import or a saved name stands for: the user's value, a builtin, or a known function."""

import builtins
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType

import numpy as np

from kerasimport import dialects
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import natively
from kerasimport.interpreter.layers import layer_class
from kerasimport.interpreter.program import Program
from kerasimport.interpreter.values import Builtin, DefinedFunction, DefinedText, DottedName, SavedName

# Python 2 looks these up as globals.
_KEYWORDS = {"None": None, "True": True, "False": False, "Ellipsis": ...}
_PYTHON2_BUILTINS = ("xrange", "reduce", "long", "unicode", "basestring", "file", "execfile")
_BUILTINS = frozenset([*dir(builtins), *_PYTHON2_BUILTINS]) - {"_"}
_LONGEST_PATH = 200
_PACKAGES = ("keras", "keras_core", "tf_keras", "tensorflow", "theano", "numpy", "math")
# Where functions that were saved by name are defined, and the public modules that hold them.
_HOMES = {
    "activations": ("keras.activations",),
    "backend": ("K",),
    "nn": ("tf.nn",),
    "math": ("tf.math", "tf"),
    "array": ("tf",),
}


class UndefinedError(UnsupportedError):
    """The code uses a global that the file does not hold."""


class Names:
    def __init__(self, defines: Mapping[str, object]) -> None:
        self._defines = defines
        self._values: dict[str, object] = {}

    def has(self, path: str) -> bool:
        return path in self._defines

    def is_defined(self, path: str) -> bool:
        return path in self._defines or any(key.startswith(f"{path}.") for key in self._defines)

    def knows(self, name: str) -> bool:
        known = self.is_defined(name) or name in _BUILTINS or name == "functools"
        return known or dialects.canonical(name) is not None or layer_class(name) is not None

    def of_global(self, name: str) -> object:
        if not self.knows(name):
            raise UndefinedError(missing_globals([name]))
        if name in _BUILTINS and not self.is_defined(name):
            return _KEYWORDS.get(name, Builtin(name))
        return self.at(name)

    def of_import(self, module: str, level: object, wanted: object) -> object:
        """An import names a real package, so the usual aliases do not apply to it."""
        if isinstance(level, int) and level > 0:
            raise UnsupportedError("its function holds a relative import, of a module that was not saved")
        package = module.partition(".")[0]
        if package not in _PACKAGES and dialects.canonical(package) and not self.is_defined(package):
            raise UndefinedError(
                f"imports the module {package!r}, which was not saved. {how_to_define(package)}"
            )
        return self.at(module if natively(bool, wanted) else package)

    def at(self, path: str) -> object:
        """A path is checked where it is used, so that a refusal names all of it."""
        if path in self._defines:
            if path not in self._values:
                self._values[path] = _adopt(path, self._defines[path])
            return self._values[path]
        if path == "functools.reduce":
            return Builtin("reduce")
        return dialects.constant_named(path) if dialects.is_constant(path) else DottedName(path)

    def of_saved(self, saved: SavedName) -> object:
        name, parts = saved.name, saved.module.split(".")
        plain = name.rpartition(">")[2]
        for key in (name, plain):
            if key in self._defines:
                return self.at(key)
        if parts[0] in (*_PACKAGES, "tf"):
            words = parts[-1].split("_") if "ops" not in parts or parts[0] == "tensorflow" else []
            for module in [saved.module, *(home for word in words for home in _HOMES.get(word, ()))]:
                if dialects.canonical(f"{module}.{name}"):
                    return DottedName(f"{module}.{name}")
        raise UndefinedError(
            f"calls the function {name!r:.100}, of which the file holds only the name. Name it, as in "
            f"--define {plain:.100}=tf.nn.relu, or give a Python function in defines={{{plain!r:.100}: ...}}"
        )

    def undefined_in(self, program: Program) -> list[str]:
        used = (arg for inner in program.walk() for op, arg, _ in inner.instructions if op == "global")
        return [name for name in dict.fromkeys(used) if not self.knows(name)]


def missing_globals(names: Collection[str]) -> str:
    shown = [name[:100] for name in list(names)[:10]]
    listed = ", ".join(map(repr, shown))
    subject = f"name {listed}, whose value was" if len(names) == 1 else f"names {listed}, whose values were"
    return f"uses the global {subject} not saved. {how_to_define(*shown)}"


def how_to_define(*names: str) -> str:
    flags = " ".join(f"--define {name}=VALUE" for name in names)
    return f"Pass {flags}, or defines={{{', '.join(f'{name!r}: ...' for name in names)}}}"


def straight_paths(program: Program) -> Iterable[str]:
    """The globals, with their attributes, that every call reads before it first branches."""
    path = ""
    for index, (op, arg, _) in enumerate(program.instructions):
        if op == "attribute" and 0 < len(path) < _LONGEST_PATH:
            path += f".{arg}"
        else:
            yield from [path] * bool(path)
            path = arg if op == "global" else ""
        if program.instructions[index].successors(index) != [index + 1]:
            return


def _adopt(name: str, value: object) -> object:
    """A copy of the user's value, which the code may change."""
    if type(value) is str:
        return dialects.constant_named(value) if dialects.is_constant(value) else DefinedText(value)
    if isinstance(value, ModuleType):
        return DottedName(value.__name__)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return dialects.DTypeName(np.dtype(value).name)
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list | tuple):
        items = [_adopt(name, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: _adopt(name, item) for key, item in value.items()}
    return DefinedFunction(name, value) if callable(value) else value
