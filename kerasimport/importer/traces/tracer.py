"""Replays TensorFlow's functions on symbolic tensors. Nothing in them is run."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from itertools import count
from typing import Protocol

from kerasimport import dialects, ops
from kerasimport.dialects import Context
from kerasimport.dialects.arguments import as_tensor
from kerasimport.dialects.graph_ops import apply_op
from kerasimport.dialects.table import functions
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.formats.damage import DamageError
from kerasimport.formats.tensorflow.functions import CALLS, GraphNode, TracedFunction, node_of
from kerasimport.importer.traces.control import CONTROL_OPS, function_names
from kerasimport.importer.traces.idioms import fused_result
from kerasimport.importer.traces.recurrences import marked_recurrence
from kerasimport.importer.traces.resource_ops import RESOURCE_OPS, apply_resource_op, fill_from_text
from kerasimport.importer.traces.training import with_training
from kerasimport.importer.traces.values import (
    Asset,
    FailedTraceError,
    Failure,
    LookupTable,
    Value,
    VariableCell,
)
from kerasimport.ir import Tensor

_FORBIDDEN = {
    "calls Python": re.compile(r"(Eager)?PyFunc(Stateless)?"),
    "prints": re.compile(r"Print(V2)?"),
    "reads or writes files": re.compile(
        r"(Read|Write)File|MatchingFiles|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ImmutableConst"
        r"|\w*Reader\w*|\w*(TFRecord|TextLine|FixedLengthRecord|CSV|Load|Save)Dataset\w*|Write\w*Summary"
        r"|CreateSummary\w*|LoadAndRemapMatrix|GenerateVocabRemapping|Debug(Identity|NumericSummary)\w*"
    ),
}
_IDLE = ("NoOp", "Assert")
_IDENTITIES = ("Identity", "IdentityN")
_ASSIGNMENTS = {"AssignVariableOp": "", "AssignAddVariableOp": "+", "AssignSubVariableOp": "-"}
_TABLES = ("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2")
_SEEDED = {
    f"Stateless{stateless}{version}": plain
    for stateless, plain in [
        ("RandomNormal", "RandomStandardNormal"),
        *(2 * [n] for n in ("RandomUniform", "TruncatedNormal")),
    ]
    for version in ("", "V2")
}
_FROM_FILE = "InitializeTableFromTextFileV2"
_OWN_OPS = {
    "Const",
    _FROM_FILE,
    *_IDLE,
    *_IDENTITIES,
    *_ASSIGNMENTS,
    *CALLS,
    *CONTROL_OPS,
    *RESOURCE_OPS,
    *_SEEDED,
}
# The names of the results of the ops that have several. Any other op has one, which may be a list.
_RESULTS = {
    r"FusedBatchNorm(V\d)?": "y batch_mean batch_variance",
    "TopKV2": "values indices",
    r"NonMaxSuppressionV4": "selected_indices valid_outputs",
    r"NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
    "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
    "CTCGreedyDecoder": "decoded_indices decoded_values decoded_shape log_probability",
    "(Sparse)?SoftmaxCrossEntropyWithLogits": "loss backprop",
    "MaxPoolWithArgmax": "output argmax",
    "Unique": "y idx",
    "ListDiff": "out idx",
    "StringSplitV2": "indices values shape",
    "TensorListPopBack": "output_handle tensor",
    "TensorListConcatV2": "tensor lengths",
}


class Watcher(Protocol):
    """Follows the nodes of one function, to tell its layers apart."""

    def entering(self, node: GraphNode) -> AbstractContextManager[object]: ...

    def made(self, node: GraphNode, results: list[Value]) -> list[Value]: ...


class TracedCall:
    """One call of a function. `given` holds its arguments, and any other reference whose value is known."""

    def __init__(self, function: TracedFunction, arguments: Sequence[Value]) -> None:
        if len(arguments) != len(function.arguments):
            raise DamageError(
                f"the function {function.name!r:.100} is called with the wrong number of operands"
            )
        self.function, self.given = function, dict(zip(function.arguments, arguments, strict=True))
        self.results: dict[str, list[Value]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.given or name in self.results

    def __getitem__(self, reference: str) -> Value:
        if reference in self.given:
            return self.given[reference]
        results = self.results[name := node_of(reference)]
        if len(results) == 1 and isinstance(results[0], Failure):
            return results[0]
        place = result_place(self.function.nodes[name].op, reference)
        return (
            results[place]
            if 0 <= place < len(results)
            else Failure(f"the result {reference!r:.100} is unknown")
        )


def result_place(op: str, reference: str) -> int:
    """Which of its node's results a reference names, or -1."""
    _, output, index = [*reference.split(":"), "", ""][:3]
    if names := _result_names(op):
        return names.index(output) if output in names else -1
    return int(index) if index.isdecimal() and len(index) < 9 else -1


@lru_cache(1024)
def _result_names(op: str) -> list[str]:
    return next((names.split() for pattern, names in _RESULTS.items() if re.fullmatch(pattern, op)), [])


class Tracer:
    """For one lowering. `context` is that of the layer that is being read."""

    def __init__(
        self,
        function: Callable[[str], TracedFunction],
        layers: Mapping[str, Mapping[str, object]],
        context: Context,
    ) -> None:
        self.function, self._layers, self.context = function, layers, context
        self.watchers: dict[TracedFunction, Watcher] = {}
        self.changed: list[VariableCell] = []
        self.table_dtypes: list[object] = []  # Of the keys and values of the table that was made last.
        self._nodes, self._depth, self._undecided = count(1), 0, 0
        self._forbidden: dict[str, str] = {}

    def call(self, name: object, arguments: Sequence[Value]) -> list[Value]:
        function = self.function(str(name))
        if (known := marked_recurrence(self.function, function, arguments)) is not None:
            return known
        return self.run(TracedCall(function, arguments), function.results, function.effects)

    def run(self, frame: TracedCall, references: Sequence[str], effects: Sequence[str] = ()) -> list[Value]:
        limits, watcher = self.context.limits, self.watchers.pop(frame.function, None)
        limits.check("nesting", self._depth, "The nesting of traced functions")
        self._depth += 1
        try:
            for node in frame.function.needed([*references, *effects], frame):
                limits.check("trace_nodes", next(self._nodes), "The number of nodes in the traces' calls")
                with watcher.entering(node) if watcher else nullcontext():
                    results = self._results(frame, node, [frame[x] for x in node.operands])
                    results = with_training(self._layers, node, results)
                    frame.results[node.name] = watcher.made(node, results) if watcher else results
        finally:
            self._depth -= 1
        return [frame[reference] for reference in references]

    def tensors(self, values: Sequence[Value]) -> list[Tensor]:
        """The results of a layer or a model. Raises all that stands in their way."""
        refused, self._forbidden = self._forbidden, {}
        if failure := Failure.among([*values, _refusal(refused)][::-1]):
            raise FailedTraceError(failure)
        if len(found := [value for value in values if isinstance(value, Tensor)]) != len(values):
            raise UnsupportedError("its trace gives something other than tensors")
        return self.context.settle(found)

    @contextmanager
    def undecided(self) -> Iterator[None]:
        """Within a branch or a loop, of which only the run knows whether and how often it is taken."""
        self._undecided += 1
        try:
            yield
        finally:
            self._undecided -= 1

    def obstacles(self, names: Sequence[str]) -> Failure | None:
        return obstacles(self.function, names)

    def _results(self, frame: TracedCall, node: GraphNode, operands: list[Value]) -> list[Value]:
        if what := _forbids(node.op):
            self._forbidden[node.op] = what
            return [Failure()]
        try:
            fused = fused_result(self.context, frame.function, frame.__getitem__, node)
            return self._apply(frame.function, node, operands) if fused is None else [fused]
        except FailedTraceError as error:
            return [error.failure]
        except (UnsupportedError, ShapeError) as error:
            return [Failure(f"at the {node.op:.60} {node.name!r:.150} of its trace, {error}")]

    def _apply(self, function: TracedFunction, node: GraphNode, operands: list[Value]) -> list[Value]:
        op = node.op
        if op in _IDENTITIES or op in _IDLE:
            return operands * (op in _IDENTITIES)
        if op == "Const":
            return [as_tensor(node.attributes.get("value"), "a constant")]
        if op in CALLS:
            return self.call(node.attributes.get("f"), operands)
        if op in CONTROL_OPS:
            used = {result_place(op, x) for x in function.read_of(node.name)}
            return CONTROL_OPS[op](self, node, operands, used)
        if op in _TABLES:
            self.table_dtypes = [node.attributes.get(name) for name in ("key_dtype", "value_dtype")]
            return [LookupTable()]
        match operands:
            case [VariableCell() as variable, *values] if op in _ASSIGNMENTS or op.startswith(
                "ResourceScatter"
            ):
                self._assign(variable, op, values)
                return []
            case [LookupTable() as table, Asset() as asset] if op == _FROM_FILE and self.table_dtypes:
                fill_from_text(table, asset, self.table_dtypes, node.attributes)
                return []
            case _ if op == _FROM_FILE:  # Only a file in the model's own folder is read.
                self._forbidden[op] = "reads or writes files"
                return []
        if op in _SEEDED:  # Keras 3's draws. Their seeds decide nothing here.
            op, operands = _SEEDED[op], operands[:1]
        lacking = None if _is_known(op) else Failure(unknown=frozenset([(op, node.scope)]))
        if failure := Failure.among([*operands, lacking]):
            return [failure]
        if op in RESOURCE_OPS:
            return apply_resource_op(op, operands, node.attributes | {"context": self.context})
        result = apply_op(self.context, f"tf.raw_ops.{op}", operands, node.attributes)
        several = result if isinstance(result, list | tuple) and ops.tensors_in(result) else [result]
        return [as_tensor(y, "a result") for y in several]

    def _assign(self, variable: VariableCell, op: str, values: list[Value]) -> None:
        self.changed.append(variable)
        operands = [variable.read()] * bool(_ASSIGNMENTS.get(op)) + values
        if (
            self._undecided
            or op not in _ASSIGNMENTS
            or not all(isinstance(x, Tensor) for x in operands)
            or len(values) != 1
        ):
            unread = Failure(
                f"its trace reads the variable {variable.name!r:.100} after changing it with {op}"
            )
            variable.assigned = Failure.among([*operands, unread])
        else:
            symbol = _ASSIGNMENTS[op]
            variable.assigned = (
                dialects.operate(self.context, symbol, *operands)
                if symbol
                else as_tensor(values[0], "a value")
            )


def obstacles(library: Callable[[str], TracedFunction], names: Sequence[str]) -> Failure | None:
    """The unknown and the forbidden ops in functions that cannot be replayed, for want of operands."""
    seen, pending, unknown, refused = set(names), list(names), set(), dict[str, str]()
    for function in map(library, pending):
        refused |= {node.op: what for node in function.nodes.values() if (what := _forbids(node.op))}
        for node in function.needed(function.results, effects=False):
            unknown |= set() if _is_known(node.op) else {(node.op, node.scope)}
            pending += sorted(called := {*function_names(node)} - seen)
            seen |= called
    return Failure.among([Failure(unknown=frozenset(unknown)) if unknown else None, _refusal(refused)])


def _is_known(op: str) -> bool:
    return op in _OWN_OPS or f"tf.raw_ops.{op}" in functions() or bool(_forbids(op))


@lru_cache(1024)
def _forbids(op: str) -> str | None:
    return next((what for what, pattern in _FORBIDDEN.items() if pattern.fullmatch(op)), None)


def _refusal(refused: dict[str, str]) -> Failure | None:
    listed = ", ".join(f"{op:.60}, which {what}" for op, what in sorted(refused.items()))
    return Failure(f"its trace holds {listed}. Such ops are never run") if refused else None
