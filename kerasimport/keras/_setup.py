"""The calls with which applications set TensorFlow up. None changes a number, so none does anything."""

import logging
import re
from collections.abc import Callable
from typing import NoReturn, Self

from kerasimport.keras._absent import not_offered


class Setting:
    """A session, a graph, a device or their options."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.graph = self.gpu_options = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to undo."""

    def as_default(self) -> Self:
        return self

    def run(self, *args: object, **kwargs: object) -> NoReturn:
        raise not_offered("Session.run")

    close = finalize = __exit__


def _giving(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _undecorated(function: object = None, *args: object, **kwargs: object) -> object:
    """A decorator, with arguments or without, that leaves the function as it is."""
    return _undecorated if function is None else function


_CALLS: dict[str, object] = {
    r"(Interactive)?Session|Graph|ConfigProto|GPUOptions|device|get_(default_\w+|session)": Setting,
    r"(list_(physical|logical|local)|get_visible)_devices": lambda *args, **kwargs: [],
    r"is_gpu_available|is_built_with_(cuda|gpu_support)": _giving(False),
    r"gpu_device_name": _giving(""),
    r"executing_eagerly": _giving(True),
    r"get_logger": _giving(logging.getLogger("tensorflow")),
    r"(set|clear)_session|reset_default_graph|set_(memory_growth|visible_devices|verbosity|(random_)?seed)"
    r"|set_int(er|ra)_op_parallelism_threads|(en|dis)able_(eager_execution|v2_behavior|interactive_logging)"
    r"|run_functions_eagerly|enable_unsafe_deserialization": _giving(None),
    # MediaPipe imports the last of these, for its own docs.
    r"function|custom_gradient|do_not_convert|do_not_(generate_docs|doc_\w+)": _undecorated,
}


def offered(path: str, name: str) -> list[object]:
    return [value for names, value in _CALLS.items() if re.fullmatch(names, name)]
