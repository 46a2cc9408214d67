"""Follows the time axis through a graph, and gives it a length of its own: that of a chunk."""

import itertools
from collections.abc import Iterator, Sequence

from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, Shape, Tensor
from kerasimport.ir.sizes import product, symbol, symbols_in
from kerasimport.support.frozen import frozen

TIME = symbol("time")
_MOST_GUESSES = 64


@frozen
class Clock:
    """How time lies in its axis: the whole sequence's `steps`, with `outer` cells outside each."""

    steps: Dim
    outer: Dim = 1


def time_axes(shape: Sequence[Dim]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if "time" in symbols_in(size)]


def possible_time_axes(inputs: Sequence[Tensor]) -> Iterator[tuple[int | None, ...]]:
    """Guesses at each input's time axis, the likeliest first.

    Only an input of fixed size may have none, so that a chunk given in its place is an error.
    """

    def options(x: Tensor) -> list[int | None]:
        axes = [1, 2] if x.ndim == 3 else [1] * (x.ndim > 1)  # Rank 3 may be channels first.
        return [*axes, *[None] * all(isinstance(size, int) for size in x.shape[1:])]

    guesses = itertools.islice(itertools.product(*map(options, inputs)), _MOST_GUESSES)
    return (axes for axes in sorted(guesses, key=lambda axes: axes.count(None)) if any(axes))


def reshaped(before: Shape, clock: Clock, chunk: Shape, after: Shape) -> tuple[Shape, Clock]:
    """The shape of a chunk, and its clock, where the whole sequence is reshaped from `before` to `after`."""
    (axis,) = time_axes(chunk)
    outside = product(before[:axis]) * clock.outer
    length = chunk[axis] // (before[axis] // clock.steps)
    fits = [
        place
        for place in range(len(after))
        if _divides(product(after[:place]), outside)
        and _divides(outside * clock.steps, product(after[: place + 1]))
    ]
    if not fits:
        raise ShapeError("it splits the time axis")
    # With a single step, several axes fit: prefer one that is time and nothing else.
    place = max(fits, key=lambda place: after[place] == clock.steps)
    shape = (*after[:place], after[place] // clock.steps * length, *after[place + 1 :])
    return shape, Clock(clock.steps, outside // product(after[:place]))


def _divides(divisor: Dim, size: Dim) -> bool:
    return size % divisor == 0
