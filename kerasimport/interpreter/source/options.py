"""Where scripts get their settings: argparse's and absl's defaults, and Keras Tuner's hyperparameters."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from kerasimport.errors import BadFileError
from kerasimport.interpreter.program import NOTHING
from kerasimport.interpreter.source.objects import Class, Instance, Native, native_class
from kerasimport.interpreter.source.protocol import SourceMachine
from kerasimport.interpreter.source.unknowns import Unknown

TUNER_VALUES = "keras_tuner.HyperParameters"
_MOST_OPTIONS = 32
_SWITCHES = {"store_true": False, "store_false": True}


def option_parsers(machine: SourceMachine, bag: Class) -> dict[str, object]:
    arguments, flags = _Arguments(machine, bag), Instance(bag)
    definers = {
        f"{module}.DEFINE_{kind}": Native(
            lambda name, default=None, *_, **__: arguments.enter(
                flags.names, machine.python.text(name), default
            )
        )
        for module in ("absl.flags", "tensorflow.flags", "tensorflow.app.flags")
        for kind in ("integer", "float", "string", "bool", "boolean", "enum")
    }
    tuner = _Tuner(machine).cls
    return {
        "argparse.ArgumentParser": arguments.parser,
        **definers,
        **{f"{name.rpartition('.')[0]}.FLAGS": flags for name in definers},
        **{
            f"{package}.{module}{name}": value
            for package in ("keras_tuner", "kerastuner")
            for module in ("", "engine.hyperparameters.", "engine.hypermodel.")
            for name, value in (("HyperParameters", tuner), ("HyperModel", Class("HyperModel")))
        },
    }


class _Arguments:
    def __init__(self, machine: SourceMachine, bag: Class) -> None:
        self._machine, self._python, self._bag = machine, machine.python, bag
        self.parser = native_class(
            "ArgumentParser",
            {
                "add_argument": self._add,
                "set_defaults": lambda parser, **values: parser.names.update(values),
                "add_argument_group add_mutually_exclusive_group add_subparsers add_parser": (
                    lambda parser, *_, **__: parser
                ),
                "parse_args": self._parse,
                "parse_known_args": lambda parser, *args, **kwargs: (
                    self._parse(parser, *args, **kwargs),
                    [],
                ),
            },
        )

    def _add(self, parser: Instance, /, *flags: object, **settings: object) -> None:
        python = self._python
        names = sorted(map(python.text, flags), key=lambda flag: not flag.startswith("--"))
        name = python.text(settings.get("dest") or next(iter(names), "")).lstrip("-").replace("-", "_")
        action = settings.get("action")
        default = settings.get("default", _SWITCHES.get(action) if isinstance(action, str) else None)
        if isinstance(default, str) and settings.get("type"):
            default = self._machine.call(settings["type"], default)
        is_given = settings.get("required") or not (
            (names and names[0].startswith("-")) or "nargs" in settings
        )
        if not (isinstance(action, str) and action in _SWITCHES and name in parser.names):
            self.enter(parser.names, name, NOTHING if is_given else default, settings.get("choices"))

    def enter(self, values: dict[str, object], name: str, default: object, choices: object = None) -> None:
        """Where no model fits with the defaults, those that the weights may tell count as unknown."""
        options = (
            (False, True)
            if isinstance(default, bool)
            else tuple(choices)
            if isinstance(choices, list | tuple)
            else ()
        )
        is_doubted = not self._machine.trusts_arguments and (
            options or isinstance(default, int | None) or "mod" in name
        )
        if default is NOTHING or is_doubted:
            unknown = self._python.unknown("it is an option of the command line")
            default = replace(unknown, text=f"args.{name}", options=options)
        values[name] = default

    def _parse(self, parser: Instance, args: object = None, **_: object) -> object:
        if args is None and isinstance(typed := self._machine.library_member("sys.argv"), list):
            args = typed[1:]
        if args and isinstance(args, list | tuple):
            return self._python.unknown("arguments that are given in the source are not read")
        return Instance(self._bag, dict(parser.names))


class _Tuner:
    """A value is the user's, or that of a given trial.json, or else unknown."""

    def __init__(self, machine: SourceMachine) -> None:
        self._machine, self._python = machine, machine.python
        self._seen: dict[str, object] = {}
        methods: dict[str, Callable[..., object]] = {
            "Int": self._whole,
            "Choice": lambda hp, name, values=(), *_, **__: self._value(
                name, tuple(self._python.items(values))
            ),
            "Boolean": lambda hp, name, *_, **__: self._value(name, (False, True)),
            "Fixed": lambda hp, name, value, **_: value,
            "Float get __getitem__ __getattr__": lambda hp, name, *_, **__: self._value(name),
            "conditional_scope": lambda *_, **__: None,
            "@values": lambda hp: hp,
        }
        self.cls = native_class("HyperParameters", methods)

    def _whole(
        self,
        hp: object,
        name: object,
        min_value: object,
        max_value: object,
        step: object = None,
        *_: object,
        **__: object,
    ) -> object:
        match min_value, max_value, step or 1:
            case int(least), int(most), int(by) if 0 <= (most - least) // by < _MOST_OPTIONS:
                return self._value(name, tuple(range(least, most + 1, by)))
        return self._value(name)

    def _value(self, name: object, options: tuple[object, ...] = ()) -> object:
        key = self._python.text(name)
        if key not in self._seen:
            unknown = Unknown(hash(("hp", key)), self._python.place, text=f"hp[{key!r}]", options=options)
            self._seen[key] = self._given().get(key, unknown)
        return self._seen[key]

    def _given(self) -> Mapping[str, object]:
        machine, files = self._machine, self._machine.modules.files
        trials = []
        for path in (
            path for path in files.data if path.name.lower().endswith(".json") and "trial" in path.name
        ):
            match files.json(files.text(path)):
                case {"hyperparameters": {"values": dict(values)}}:
                    trials.append(values)
        defined = machine.names.at("hp") if machine.names.has("hp") else {}
        if not isinstance(defined, dict):
            raise BadFileError("hp must be defined as a dict of values by name")
        # Of several trials, only what all agree on is known.
        agreed = (
            {k: v for k, v in trials[0].items() if all(each.get(k) == v for each in trials)} if trials else {}
        )
        return agreed | defined
