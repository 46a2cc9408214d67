"""Checks gradients against central differences, in float64."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerasimport import ops
from kerasimport.engines import open_runner
from kerasimport.gradients.problem import Problem
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir.primitives import Input
from kerasimport.ir.sizes import product
from kerasimport.passes import bind_weights
from kerasimport.passes.simplify import simplify

TOLERANCE = 1e-4
_STEPS = (1e-6, 1e-7, 1e-5, 1e-8)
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
    problem: Problem,
    weights: Mapping[str, NDArray],
    arrays: Sequence[NDArray],
    samples: int = 8,
    seed: int = 0,
) -> list[TensorCheck]:
    """Compare a seeded sample of each gradient. The problem must be in float64; `arrays` feed its sources."""
    fed = {path: Input(path, tensor.type)() for path, tensor in problem.trainable.items()}

    def runner(graph: Graph) -> Callable[[Sequence[NDArray]], list[NDArray]]:
        """With the trainable weights as further inputs, so that they can be nudged."""
        opened = Graph([*graph.inputs, *problem.trainable.values()], graph.outputs)
        rewritten = opened.rewrite(inputs=[*graph.inputs, *fed.values()])
        return open_runner(simplify(bind_weights(rewritten, weights)), "numpy")

    values = [np.array(array) for array in (*arrays, *(weights[path] for path in fed))]
    names = [*problem.network.inputs, *[""] * (len(arrays) - len(problem.network.inputs)), *fed]
    nudged = [
        (name, value) for name, value in zip(names, values, strict=True) if name and value.dtype.kind == "f"
    ]
    evaluate, rng = runner(problem.value_graph()), np.random.default_rng(seed)
    _, *gradients = runner(problem.gradient_graph())(values)
    return [
        check_tensor(name, value, gradient, lambda: float(evaluate(values)[0]), rng, samples)
        for (name, value), gradient in zip(nudged, gradients, strict=True)
    ]


def check_tensor(
    name: str,
    value: NDArray,
    gradient: NDArray,
    evaluate: Callable[[], float],
    rng: np.random.Generator,
    samples: int,
) -> TensorCheck:
    """`evaluate` must see changes that are made to `value` in place."""
    # Half of the sample comes from where the gradient is not zero, which in an embedding is rare.
    moving = np.flatnonzero(gradient)
    cells = {
        *rng.choice(value.size, min(value.size, samples), replace=False)[
            : samples - min(len(moving), samples // 2)
        ]
    }
    cells |= {*rng.choice(moving, min(len(moving), samples // 2), replace=False)}
    typical, centre = float(np.sqrt(np.mean(gradient**2))) if gradient.size else 0.0, evaluate()
    compared = []
    for cell in sorted(cells):
        index = tuple(map(int, np.unravel_index(cell, value.shape)))
        if outcome := _compare(value, index, float(gradient[index]), typical, centre, evaluate):
            compared.append((outcome[0], index, float(gradient[index]), outcome[1]))
    failed = sum(error > TOLERANCE for error, *_ in compared)
    return TensorCheck(name, len(compared), len(cells) - len(compared), failed, *max(compared, default=()))


def _compare(
    value: NDArray,
    index: tuple[int, ...],
    computed: float,
    typical: float,
    centre: float,
    evaluate: Callable[[], float],
) -> tuple[float, float] | None:
    """The least relative error over several step sizes, with its numeric slope; or None at a kink."""
    original, outcomes = float(value[index]), []
    for step in (size * max(1.0, abs(original)) for size in _STEPS):
        sides = []
        for shifted in (original - step, original + step):
            value[index] = shifted
            sides.append((evaluate() - centre) / (shifted - original))
        value[index] = original
        numeric, noise = sum(sides) / 2, _ROUNDING * max(abs(centre), 1e-3) / step
        gap, scale = (
            max(abs(numeric - computed) - noise, 0),
            max(abs(numeric), abs(computed), typical, 1e-300),
        )
        if not np.isfinite(gap):
            return np.inf, numeric
        if gap <= TOLERANCE * scale:
            return gap / scale, numeric
        # Slopes that differ between the sides explain a gap of up to half their difference.
        if gap > abs(sides[1] - sides[0]):
            outcomes.append((gap / scale, numeric))
        else:
            outcomes.clear()
            if step < _STEPS[0]:
                return None
    return min(outcomes, default=None)


def projection(outputs: Sequence[Tensor]) -> Tensor:
    """Every output element with a factor of its own: what is summed for a model without labels."""
    cells = [ops.reshape(y, (product(y.shape),)) for y in outputs if y.dtype.kind == "f"]
    joined = ops.concatenate(cells)
    return joined * ops.cos(ops.arange(joined.shape[0], joined.dtype) * 2.4)
