"""A layer's saved settings, as a converter reads them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar, overload

import numpy as np

from kerasimport.errors import BadFileError, UnsupportedError
from kerasimport.ir.types import normalize_axis
from kerasimport.spec.namesakes import COMMON_KEYS
from kerasimport.support.kinds import conforms, spell

T = TypeVar("T")
D = TypeVar("D")


class Required(Enum):
    SETTING = "A setting that has no default."


REQUIRED = Required.SETTING


class Settings:
    """Notes what is read, so that a setting which no converter knows can be warned of."""

    def __init__(self, config: Mapping[str, object], keys_read: set[str], shown: dict[str, object]) -> None:
        self._config, self._keys_read, self._shown = config, keys_read, shown

    def __contains__(self, key: str) -> bool:
        return key in self._config

    def __iter__(self) -> Iterator[str]:
        return iter(self._config)

    def __getitem__(self, key: str) -> Any:
        return self.get(key, REQUIRED)

    @property
    def own_keys(self) -> set[str]:
        """The names of the settings, without those that Keras adds to any layer's."""
        return self._config.keys() - COMMON_KEYS

    def get(self, key: str, default: object = None) -> Any:
        """A setting as it is saved, or `default` if it is absent."""
        self._keys_read.add(key)
        if key in self._config:
            self._shown.setdefault(key, self._config[key])
            return self._config[key]
        if default is REQUIRED:
            raise BadFileError(f"its config has no {key!r}")
        return default

    @overload
    def read(self, key: str, kind: type[T]) -> T: ...
    @overload
    def read(self, key: str, kind: type[T], default: D) -> T | D: ...
    def read(self, key: str, kind: object, default: object = REQUIRED) -> object:
        """A setting that must be of `kind`, such as `list[int]`. It may be None if `default` is."""
        value = self.get(key, default)
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if value is not default and not conforms(value, kind):
            raise BadFileError(f"{key} must be {spell(kind)}, not {value!r:.60}")
        return value

    def for_training(self, key: str, kind: type[T], default: D) -> T | D:
        """A setting that inference ignores. It is not shown, and `default` stands for one of another kind."""
        value: Any = self._config.get(key)
        return value if conforms(value, kind) else default

    def count(self, key: str, default: int | Required = REQUIRED) -> int:
        """A setting that is a whole number of at least 1."""
        (value,) = self.ints(key, 1, default)
        if value < 1:
            raise BadFileError(f"{key} must be at least 1, not {value}")
        return value

    def choice(self, key: str, options: Collection[T], default: T | Required = REQUIRED) -> T:
        """A setting that must be one of `options`."""
        value: T = self.get(key, default)
        if isinstance(value, np.ndarray) or value not in list(options):
            raise UnsupportedError(
                f"{key} is {value!r:.60}, which is not one of {', '.join(map(repr, options))}"
            )
        return value

    def ints(
        self, key: str, count: int | None = None, default: int | Sequence[int] | Required = REQUIRED
    ) -> tuple[int, ...]:
        """A setting that is one int for all of `count` axes, or one for each. Without a count, any number."""
        saved = self.get(key, default)
        value: Any = default if saved is None and default is not REQUIRED else saved
        is_list = isinstance(value, list | tuple | range)
        values = value if is_list else [value] * (1 if count is None else count)
        if count not in (None, len(values)) or not all(conforms(n, float) and n % 1 == 0 for n in values):
            raise BadFileError(f"{key} must be {f'{count} ' * bool(count)}whole numbers, not {value!r:.60}")
        return tuple(map(int, values))

    def axes(self, key: str, rank: int, default: int | Sequence[int] | Required = REQUIRED) -> list[int]:
        """A setting that names one axis or several, counted from the front and in the saved order."""
        axes = [normalize_axis(axis, rank) for axis in self.ints(key, None, default)]
        if len(set(axes)) < len(axes):
            raise BadFileError(f"{key} names an axis twice")
        return axes

    def show(self, **settings: object) -> None:
        """Add to the settings that `model.layers` and `inspect` show."""
        self._shown.update(settings)
