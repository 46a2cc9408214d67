"""If, Case and While. Only what their results need is carried: a trace may keep much else for gradients."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from kerasimport import ops
from kerasimport.dialects import Context, control, known_value
from kerasimport.dialects.arguments import as_tensor
from kerasimport.dialects.control import Carried
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.errors import UnsupportedError
from kerasimport.formats.damage import DamageError
from kerasimport.formats.tensorflow.functions import GraphNode, TracedFunction
from kerasimport.importer.traces.values import FailedTraceError, Failure, Value
from kerasimport.ir import Tensor

_UNUSED = Failure("a value that only gradients need is read")
_FUNCTIONS = ("f", "then_branch", "else_branch", "cond", "body")


class Replaying(Protocol):
    context: Context
    function: Callable[[str], TracedFunction]

    def call(self, name: object, arguments: Sequence[Value]) -> list[Value]: ...

    def undecided(self) -> AbstractContextManager[None]: ...

    def obstacles(self, names: Sequence[str]) -> Failure | None: ...


def function_names(node: GraphNode) -> list[str]:
    if node.op not in CONTROL_OPS and not node.op.endswith("PartitionedCall"):
        return []
    branches = node.attributes.get("branches")
    listed = branches if isinstance(branches, list) else [node.attributes.get(key) for key in _FUNCTIONS]
    return [name for name in listed if isinstance(name, str)]


def _carried(values: Sequence[Value], places: Sequence[int]) -> list[Carried]:
    if not all(0 <= place < len(values) for place in places):
        raise DamageError("a branch or a loop lacks one of its results")
    chosen = [values[place] for place in places]
    if failure := Failure.among(chosen):
        raise FailedTraceError(failure)
    if len(found := [value for value in chosen if isinstance(value, Tensor | TensorList)]) != len(chosen):
        raise UnsupportedError("a branch or a loop chooses among variables or tables")
    return found


def _spread(values: Sequence[Value], places: Sequence[int], others: Sequence[Value]) -> list[Value]:
    given = dict(zip(places, values, strict=True))
    return [given.get(place, other) for place, other in enumerate(others)]


def _require(tracer: Replaying, node: GraphNode, operands: Sequence[Value]) -> None:
    if Failure.among(operands) and (
        failure := Failure.among([*operands, tracer.obstacles(function_names(node))])
    ):
        raise FailedTraceError(failure)


def _choose(tracer: Replaying, node: GraphNode, operands: list[Value], used: set[int]) -> list[Value]:
    names, places = function_names(node), sorted(used)
    if not names or not operands or ("If" in node.op and len(names) != 2):
        raise DamageError("a branching op lacks its branches")
    _require(tracer, node, operands[:1])
    selector = as_tensor(operands[0], "a predicate")
    # An index outside the branches takes the last.
    tests = [selector] if "If" in node.op else [ops.equal(selector, n) for n in range(len(names) - 1)]
    tracer.context.limits.check("nesting", len(tests) // 2, "The nesting of a Case's branches")

    def from_branch(number: int) -> list[Carried]:
        def taken() -> list[Carried]:
            return _carried(tracer.call(names[number], operands[1:]), places)

        if number == len(tests):
            return taken()
        return control.cond(tracer.context, tests[number], taken, lambda: from_branch(number + 1))

    with tracer.undecided() if known_value(selector) is None else nullcontext():
        return _spread(from_branch(0), places, [_UNUSED] * len(tracer.function(names[0]).results))


def _loop(tracer: Replaying, node: GraphNode, operands: list[Value], used: set[int]) -> list[Value]:
    condition, body = (tracer.function(str(node.attributes.get(key))) for key in ("cond", "body"))
    counts = {len(operands), len(body.results), len(body.arguments), len(condition.arguments)}
    if len(counts) > 1 or not used <= set(range(len(operands))):
        raise DamageError("a loop's functions do not fit its operands")
    live = used | condition.arguments_behind(condition.results)
    while more := body.arguments_behind([body.results[place] for place in live]) - live:
        live |= more
    kept = {place for place, name in enumerate(body.arguments) if body.origin(body.results[place]) == name}
    places = sorted(live - kept)
    _require(tracer, node, [operands[place] for place in places])
    fixed = [value if place in kept else _UNUSED for place, value in enumerate(operands)]

    def goes_on(values: list[Carried]) -> Tensor:
        return as_tensor(
            _carried(tracer.call(condition.name, _spread(values, places, fixed)), [0])[0], "a condition"
        )

    def trip(values: list[Carried]) -> list[Carried]:
        return _carried(tracer.call(body.name, _spread(values, places, fixed)), places)

    with tracer.undecided():
        return _spread(
            control.while_loop(tracer.context, goes_on, trip, _carried(operands, places)), places, fixed
        )


CONTROL_OPS = {
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], _choose),
    **dict.fromkeys(["While", "StatelessWhile"], _loop),
}
