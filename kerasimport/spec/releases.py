"""One Keras on one backend, and ranges of those. Only this package compares versions."""

from __future__ import annotations

from collections.abc import Callable

from kerasimport.support.frozen import frozen


@frozen
class Release:
    name: str
    version: tuple[int, ...]
    backend: str
    tensorflow: tuple[int, ...] = ()  # As much of its version as the file or the user tells.

    @property
    def tensorflow_majors(self) -> tuple[int, ...]:
        """The major versions of TensorFlow that it may have run on, the likeliest first."""
        if self.tensorflow:
            return self.tensorflow[:1]
        if self.name == "2.2.4-tf":
            return (1, 2)
        if self.version < (2, 3):
            return (1,)
        return (2, 1) if self in MULTI_BACKEND else (2,)

    @property
    def full_name(self) -> str:
        """The name as `keras_version` takes it, such as 2.2.4-tf1.14."""
        return self.name + ".".join(map(str, self.tensorflow))

    def __str__(self) -> str:
        return f"{'keras-core' if self.name.startswith('0.') else 'Keras'} {self.name} on {self.backend}"


@frozen
class Releases:
    """A set of releases. `&`, `|` and `~` combine them, and `in` asks."""

    holds: Callable[[Release], bool]

    def __contains__(self, release: Release) -> bool:
        return self.holds(release)

    def __and__(self, other: Releases) -> Releases:
        return Releases(lambda release: release in self and release in other)

    def __or__(self, other: Releases) -> Releases:
        return Releases(lambda release: release in self or release in other)

    def __invert__(self) -> Releases:
        return Releases(lambda release: release not in self)


def since(*version: int) -> Releases:
    return Releases(lambda release: release.version >= version)


def before(*version: int) -> Releases:
    return ~since(*version)


def on(*backends: str) -> Releases:
    return Releases(lambda release: release.backend in backends)


def tensorflow_since(*version: int) -> Releases:
    """Among the releases that share the name 2.2.4-tf, those known to be of this TensorFlow or a later."""
    return Releases(lambda release: release.tensorflow >= version)


ALL = since()
KERAS_1, KERAS_2, KERAS_3 = before(2), since(2) & before(3), since(3)
TF_KERAS = KERAS_2 & (since(2, 4) | Releases(lambda release: release.name.endswith("-tf")))
MULTI_BACKEND = before(3) & ~TF_KERAS  # Keras 1, and Keras 2 before it became part of TensorFlow.
TENSORFLOW, THEANO, JAX, TORCH, TFJS = map(on, ("tensorflow", "theano", "jax", "torch", "tfjs"))
TENSORFLOW_1 = Releases(lambda release: release.tensorflow_majors[0] == 1)
EITHER_TENSORFLOW = Releases(lambda release: len(release.tensorflow_majors) > 1)
