"""What scripts use of Python's own library on the way to a model: paths, files, records and helpers."""

import itertools
import posixpath
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial

from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.failures import failure, natively
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.arrays import numpy_functions
from kerasimport.interpreter.source.heap import CONTAINERS
from kerasimport.interpreter.source.objects import (
    Class,
    Descriptor,
    Instance,
    Native,
    Partial,
    RaisedError,
    native_class,
)
from kerasimport.interpreter.source.options import option_parsers
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.unknowns import Unknown, glob_of
from kerasimport.interpreter.values import Builtin, Function


class TupleWithNames(tuple[object, ...]):
    """What a `namedtuple` makes."""

    fields: tuple[str, ...] = ()


def standard_library(machine: SourceMachine) -> dict[str, object]:
    """By dotted names."""
    python, files, helpers = machine.python, _Files(machine), _Helpers(machine)
    functions: dict[str, Callable[..., object]] = {
        "open io.open codecs.open": files.open,
        "json.load": lambda file, **_: python.heap.born(files.parsed(file, machine.modules.files.json)),
        "json.loads": lambda text, **_: files.parsed(text, machine.modules.files.json),
        "yaml.load yaml.safe_load yaml.full_load": lambda file, *_, **__: files.parsed(
            file, machine.modules.files.yaml
        ),
        "os.path.join": files.joined,
        "os.path.abspath os.path.expanduser os.path.normpath os.path.realpath": lambda path: path,
        "pathlib.Path": lambda *parts: files.as_unknown(files.joined(*parts)),
        "sys.exit os._exit": lambda *_: helpers.leave(),
        "functools.partial": lambda function, /, *args, **kwargs: Partial(function, args, kwargs),
        "functools.wraps functools.lru_cache": helpers.transparent_maker,
        "abc.abstractmethod functools.cache typeguard.typechecked": lambda function: function,
        "tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm tqdm.tqdm_notebook": lambda items, *_, **__: items,
        "tqdm.trange": lambda *bounds, **_: machine.call(Builtin("range"), *bounds),
        "copy.copy": partial(helpers.copied, 1),
        "copy.deepcopy": partial(helpers.copied, 32),
        "collections.namedtuple": helpers.record_maker,
        "dataclasses.dataclass": helpers.dataclass,
        "dataclasses.field": helpers.field,
        "itertools.product": helpers.product,
        "itertools.chain": lambda *parts: iter([x for part in parts for x in python.items(part)]),
        "itertools.combinations": lambda items, size: helpers.paid(
            itertools.combinations(python.items(items), abs(python.whole(size, "a count")))
        ),
        "operator.mul": partial(python.operate, "*"),
        "operator.add": partial(python.operate, "+"),
        "absl.app.run": lambda main, *_: machine.call(main, []),
    }
    functions |= numpy_functions(python)
    bag = _attribute_dict(machine)
    return {
        **{name: Native(function, name) for names, function in functions.items() for name in names.split()},
        "abc.ABC": Builtin("object"),
        "enum.Enum": native_class("Enum", {"__init_subclass__": _enumerate, "__init__": _no_member}),
        "enum.auto": Native(lambda: python.unknown("enum.auto() numbers it")),
        **dict.fromkeys(["types.SimpleNamespace", "argparse.Namespace", "easydict.EasyDict"], bag),
        **{f"six.moves.{name}": Builtin(name) for name in ("range", "xrange", "zip", "map", "reduce")},
        "collections.OrderedDict": Builtin("dict"),
        "collections.defaultdict": _default_dict(machine, bag),
        "six.string_types": (Builtin("str"),),
        "six.integer_types": (Builtin("int"),),
        **option_parsers(machine, bag),
    }


class _Files:
    def __init__(self, machine: SourceMachine) -> None:
        self._machine, self._python = machine, machine.python
        self._file = native_class(
            "file",
            {
                "read": lambda file: file.names["text"],
                "readlines __iter__": lambda file: self._python.heap.born(
                    file.names["text"].splitlines(True)
                ),
                "readline": lambda file: file.names["lines"].pop(0) if file.names["lines"] else "",
                "close": lambda file: None,
            },
        )

    def open(self, name: object, mode: object = "r", *_: object, **__: object) -> Instance:
        module = self._machine.callers[-1].module
        is_read = isinstance(name, str | Unknown) and mode in ("r", "rt", "rb")
        if not is_read or (text := self._machine.modules.read(name, module)) is None:
            raise UnsupportedError(
                "it opens a file that is not given. If that is JSON or YAML, add it with --code"
            )
        self._python.budget.spend(len(text) // 256)
        return Instance(self._file, {"text": text, "lines": text.splitlines(True)})

    def parsed(self, source: object, parse: Callable[[str], object]) -> object:
        is_file = isinstance(source, Instance) and source.cls is self._file
        return parse(
            self._python.text(source.names["text"] if isinstance(source, Instance) and is_file else source)
        )

    def joined(self, *parts: object) -> object:
        if parts and all(isinstance(part, str) for part in parts):
            return natively(posixpath.join, *parts)
        return replace(
            self._python.unknown("", *parts), pattern=glob_of(x for part in parts for x in ("/", part))
        )

    def as_unknown(self, path: object) -> object:
        """Only a path's last name matters, and that is known of this."""
        return replace(self._python.unknown("it is a path", path), pattern=glob_of([path]))


class _Helpers:
    def __init__(self, machine: SourceMachine) -> None:
        self._machine, self._python = machine, machine.python

    def leave(self) -> None:
        raise RaisedError("SystemExit", self._python.place)

    def transparent_maker(self, *args: object, **_: object) -> object:
        return Native(lambda function: function)

    def paid(self, rows: Iterator[object]) -> object:
        return iter(self._python.items(rows))

    def product(self, *columns: object, repeat: object = 1) -> object:
        lists = list(map(self._python.items, columns))
        return self.paid(
            itertools.product(*lists, repeat=min(abs(self._python.whole(repeat, "a count")), 32))
        )

    def copied(self, depth: int, value: object) -> object:
        self._python.budget.weigh(value)
        value = self._python.settled(value)
        if not depth or isinstance(value, Function | Class):
            return value
        if isinstance(value, Instance):
            if type(value) is not Instance:
                raise UnsupportedError(f"a copy of a {value.cls.name} is not supported")
            return Instance(value.cls, {key: self.copied(depth - 1, x) for key, x in value.names.items()})
        if isinstance(value, dict):
            return self._python.heap.born({key: self.copied(depth - 1, x) for key, x in value.items()})
        if type(value) in (list, tuple) and isinstance(value, list | tuple):
            return self._python.heap.born(type(value)(self.copied(depth - 1, x) for x in value))
        return self._python.heap.born(copy(value)) if isinstance(value, CONTAINERS) else value

    def record_maker(self, name: object, names: object) -> Native:
        python = self._python
        fields = (
            names.replace(",", " ").split()
            if isinstance(names, str)
            else map(python.text, python.items(names))
        )
        keys = tuple(fields)

        def make(*args: object, **kwargs: object) -> TupleWithNames:
            given = dict(zip(keys, args, strict=False)) | kwargs
            if given.keys() != set(keys):
                raise failure(f"{name} takes {', '.join(keys)}", "TypeError")
            record = TupleWithNames(given[key] for key in keys)
            record.fields = keys
            return record

        return Native(make, str(name))

    def field(self, default: object = NOTHING, default_factory: object = None, **_: object) -> object:
        return self._machine.call(default_factory) if default_factory else default

    def dataclass(self, cls: object = None, **_: object) -> object:
        if not isinstance(cls, Class):
            return Native(self.dataclass)
        annotated = [each.names.get("__annotations__") for each in reversed(cls.classes)]
        keys = list(dict.fromkeys(key for each in annotated if isinstance(each, dict) for key in each))

        def start(instance: Instance, /, *args: object, **kwargs: object) -> None:
            defaults = {key: self.copied(1, cls.find(key)) for key in keys if cls.find(key) is not NOTHING}
            instance.names |= defaults | dict(zip(keys, args, strict=False)) | kwargs
            if (last := cls.find("__post_init__")) is not NOTHING:
                self._machine.call(last, instance)

        cls.names.setdefault("__init__", Native(start, cls.name))
        return cls


def _enumerate(cls: Class) -> None:
    members: dict[object, Instance] = {}  # Equal values are one member.
    for name, value in cls.names.items():
        if not name.startswith("_") and not isinstance(value, Function | Descriptor):
            key = value if isinstance(value, int | float | str) else (name,)
            cls.names[name] = members.setdefault(key, Instance(cls, {"name": name, "value": value}))


def _no_member(*_: object) -> None:
    raise UnsupportedError("looking a member of an Enum up by its value is not supported")


def _default_dict(machine: SourceMachine, bag: Class) -> Native:
    """As scripts count their layers' names in one."""

    def make(factory: object) -> Instance:
        def item(table: Instance, key: object) -> object:
            if not machine.python.truth(machine.python.operate("in", key, table.names)):
                machine.python.store(table.names, key, machine.call(factory))
            return machine.python.operate("[]", table.names, key)

        return Instance(native_class("defaultdict", {"__getitem__": item}, bag), machine.python.heap.born({}))

    return Native(make, "defaultdict")


def _attribute_dict(machine: SourceMachine) -> Class:
    """An object whose attributes are also its items."""

    def start(bag: Instance, given: object = (), /, **named: object) -> None:
        for key, value in machine.call(Builtin("dict"), given, **named).items():  # type: ignore[attr-defined]
            bag.names[key] = machine.call(bag.cls, value) if given and isinstance(value, dict) else value

    return native_class(
        "Namespace",
        {
            "__init__": start,
            "__getitem__": lambda bag, key: machine.python.operate("[]", bag.names, key),
            "__setitem__": lambda bag, key, value: machine.python.store(bag.names, key, value),
            "__contains__": lambda bag, key: machine.python.operate("in", key, bag.names),
            "keys": lambda bag: list(bag.names),
            "items": lambda bag: list(bag.names.items()),
            "update": lambda bag, *args, **named: machine.call(
                machine.attribute(bag.names, "update"), *args, **named
            ),
            "get": lambda bag, key, default=None: bag.names.get(machine.python.key(key), default),
        },
    )
