"""Checks gradients against central differences, in float64."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from kerasimport import ops
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.primitives import Input, StopGradient
from kerasimport.ir.sizes import product
from kerasimport.passes import bind_weights
from kerasimport.passes.simplify import simplify
from kerasimport.runtime.engines import Runner, open_runner
from kerasimport.training.problem import ScalarProblem

TOLERANCE = 1e-4
_STEPS = (1e-6, 1e-7, 1e-5, 1e-8)  # The likeliest to settle an element first.
_ROUNDING = 1e-14  # Of the value, after a model's worth of float64 arithmetic.


@dataclass(frozen=True)
class TensorCheck:
    """How the sampled elements of one input's or weight's gradient compare."""

    name: str
    checked: int
    kinks: int  # Elements at which the function has no one slope, so that nothing can be compared.
    failed: int
    worst_error: float = 0.0  # Relative to the slope, or to the tensor's typical slope if that is larger.
    worst_index: tuple[int, ...] = ()
    computed: float = 0.0
    numeric: float = 0.0


def check_gradients(
    problem: ScalarProblem,
    weights: Mapping[str, NDArray],
    arrays: Sequence[NDArray],
    samples: int = 8,
    seed: int = 0,
) -> list[TensorCheck]:
    """Compare a seeded sample of each gradient. The problem must be in float64; `arrays` feed its sources."""

    def runner(outputs: Sequence[Tensor], held: Sequence[Tensor] = ()) -> Runner:
        """With the trainable weights as further inputs, so that they can be nudged."""
        further = [*problem.trainable.values(), *held]
        fed = [Input(f"fed {number}", tensor.type)() for number, tensor in enumerate(further)]
        graph = Graph([*problem.sources, *further], outputs).rewrite(inputs=[*problem.sources, *fed])
        return open_runner(simplify(bind_weights(graph, weights)))

    values = [np.array(array) for array in (*arrays, *(weights[path] for path in problem.trainable))]
    inputs = zip(problem.network.inputs, values, strict=False)
    nudged = [(name, value) for name, value in inputs if value.dtype.kind == "f"]
    nudged += zip(problem.trainable, values[len(arrays) :], strict=True)
    # What gradients do not cross counts as a constant, so it must not move with a nudge.
    stopped = [node.outputs[0] for node in problem.value_graph().nodes if isinstance(node.op, StopGradient)]
    constants = [np.array(value) for value in runner(stopped)(values)] if stopped else []
    evaluate = runner([problem.value], stopped)
    differentiate = runner(problem.gradient_graph().outputs[1:])

    def current_value() -> float:
        return float(evaluate([*values, *constants])[0])

    def current_gradient(number: int) -> NDArray:
        return differentiate(values)[number]

    rng, checks, centre = np.random.default_rng(seed), [], current_value()
    for number, ((name, value), gradient) in enumerate(zip(nudged, differentiate(values), strict=True)):
        slopes = _Slopes(value, np.array(gradient), centre, current_value, partial(current_gradient, number))
        checks.append(slopes.check(name, _sample(gradient, rng, samples)))
    return checks


def _sample(gradient: NDArray, rng: np.random.Generator, count: int) -> list[tuple[int, ...]]:
    """Half of the sample comes from where the gradient is not zero, which in an embedding is rare."""
    moving = np.flatnonzero(gradient)
    chosen = rng.choice(moving, min(len(moving), count // 2), replace=False)
    others = rng.choice(gradient.size, min(gradient.size, count - len(chosen)), replace=False)
    return [tuple(map(int, np.unravel_index(cell, gradient.shape))) for cell in sorted({*chosen, *others})]


@dataclass(frozen=True)
class _Slopes:
    """One tensor's gradient. `evaluate` and `differentiate` see the changes made to `value` in place."""

    value: NDArray
    gradient: NDArray
    centre: float
    evaluate: Callable[[], float]
    differentiate: Callable[[], NDArray]

    def check(self, name: str, indices: Sequence[tuple[int, ...]]) -> TensorCheck:
        typical = float(np.sqrt(np.mean(self.gradient**2))) if self.gradient.size else 0.0
        compared = [
            (outcome[0], index, float(self.gradient[index]), outcome[1])
            for index in indices
            if (outcome := self._compare(index, typical))
        ]
        failed = sum(error > TOLERANCE for error, *_ in compared)
        kinks = len(indices) - len(compared)
        return TensorCheck(name, len(compared), kinks, failed, *max(compared, default=()))

    def _compare(self, index: tuple[int, ...], typical: float) -> tuple[float, float] | None:
        """The least relative error over several step sizes, with its numeric slope; or None at a kink."""
        computed, outcomes, sides = float(self.gradient[index]), [], list[float]()
        steps = [size * max(1.0, abs(float(self.value[index]))) for size in _STEPS]
        for step in steps:
            for signed in (-step, step):
                with self._moved(index, signed) as distance:
                    sides.append((self.evaluate() - self.centre) / distance)
            numeric, noise = sum(sides[-2:]) / 2, _ROUNDING * max(abs(self.centre), 1e-3) / step
            if not np.isfinite(numeric - computed):
                return np.inf, numeric
            scale = max(abs(numeric), abs(computed), typical, noise / TOLERANCE)
            outcomes.append((abs(numeric - computed) / scale, numeric, scale))
            if outcomes[-1][0] <= TOLERANCE:
                return outcomes[-1][:2]
        error, numeric, scale = min(outcomes)
        # Slopes that differ between the sides, or between the steps, explain a gap of that size.
        if abs(numeric - computed) <= max(sides) - min(sides):
            return None
        # Masking has a gradient of its own at exactly the mask value. A wrong rule is wrong beside it too.
        with self._moved(index, steps[0]):
            beside = float(self.differentiate()[index])
        is_right_beside = abs(numeric - beside) <= TOLERANCE * scale < abs(beside - computed)
        return None if is_right_beside else (error, numeric)

    @contextmanager
    def _moved(self, index: tuple[int, ...], step: float) -> Iterator[float]:
        original = float(self.value[index])
        self.value[index] = original + step
        yield float(self.value[index]) - original
        self.value[index] = original


def projection(outputs: Sequence[Tensor]) -> Tensor:
    """Every output element with a factor of its own: what is summed for a model without labels."""
    cells = [ops.reshape(y, (product(y.shape),)) for y in outputs if y.dtype.kind == "f"]
    joined = ops.concatenate(cells)
    return joined * ops.cos(ops.arange(joined.shape[0], joined.dtype) * 2.4)
