"""The objects that traces capture: variables, which become weights, and constants, tables and assets."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from kerasimport import ops
from kerasimport.binding.scope import Scope
from kerasimport.errors import UnsupportedError
from kerasimport.formats.tensorflow.program import SavedProgram, SavedVariableInfo, Trace
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.vocabularies import token_of
from kerasimport.importer.traces.resource_ops import fill
from kerasimport.importer.traces.tracer import TracedCall, Tracer
from kerasimport.importer.traces.values import Asset, Failure, LookupTable, Value, VariableCell
from kerasimport.importer.variables import Variables
from kerasimport.ir import Graph, NDArray, Tensor
from kerasimport.ir import primitives as p
from kerasimport.ir.arithmetic import as_dtype
from kerasimport.ir.network import unique_name

_MOST_SETTINGS = 16  # So few whole numbers or flags are read at import, since sizes and branches need them.


class Captures:
    def __init__(self, program: SavedProgram, tracer: Tracer, variables: Variables, owner: Scope) -> None:
        self.owner = owner  # The layer that a variable belongs to, if it is read now for the first time.
        self._program, self._tracer, self._variables = program, tracer, variables
        self._values: dict[int, Value] = {}
        self._weights: dict[int, Tensor] = {}
        self._opening = 0

    def of(self, trace: Trace) -> list[Value]:
        return [self._value(number) for number in trace.captures]

    def declare_all(self, holder: int) -> None:
        """Give the owner the weights of an object that no trace reads, since Keras counts them."""
        listed = self._program.children(holder).get("variables")
        for number in self._program.children(listed).values() if listed is not None else ():
            info = self._program.variable(number)
            if info and info.tensor.dtype.kind == "f":
                self._weight(number, info)

    def settle(self, outputs: Sequence[Tensor]) -> None:
        """Refuse results that depend on earlier calls, through a variable that the trace changes."""
        changed, self._tracer.changed = dict.fromkeys(self._tracer.changed), []
        used = Graph((), outputs).uses if changed else {}
        for cell in changed:
            if cell.stored is None or cell.stored not in used:
                continue
            sources = Graph((), [cell.assigned]).nodes if isinstance(cell.assigned, Tensor) else None
            if sources is None or any(isinstance(node.op, p.Input) for node in sources):
                raise UnsupportedError(
                    f"its trace keeps a state from call to call, in the variable {cell.name!r:.100}"
                )
            if sources[-1].op != p.Binary("multiply") or cell.stored not in sources[-1].inputs:  # Pruning.
                self._tracer.context.warn(
                    f"each call in Keras changes the variable {cell.name!r:.100}. Here every call gives what "
                    "the first would"
                )

    def _value(self, number: int) -> Value:
        if number not in self._values:
            program = self._program
            if info := program.variable(number):
                self._values[number] = VariableCell(info.name, partial(self._read, number, info))
            elif (constant := program.constant(number)) is not None:
                self._values[number] = ops.constant(constant)
            elif asset := program.asset(number):
                self._values[number] = Asset(asset)
            else:
                self._values[number] = table = LookupTable()  # Its initializer captures it too.
                self._values[number] = self._filled(number, table)
        return self._values[number]

    def _read(self, number: int, info: SavedVariableInfo) -> Tensor:
        if info.tensor.dtype.kind == "O":
            return ops.constant(_array(info.tensor))
        is_setting = info.tensor.dtype.kind in "biu" and math.prod(info.tensor.shape) <= _MOST_SETTINGS
        return ops.constant(_array(info.tensor)) if is_setting else self._weight(number, info)

    def _weight(self, number: int, info: SavedVariableInfo) -> Tensor:
        if number not in self._weights:
            owner, stored = self.owner, info.tensor
            name = f"/{info.name}".split(f"/{owner.name}/", 1)[-1].lstrip("/")[-200:]
            name = unique_name(name, {variable.name for variable in owner.variables})
            dtype = as_dtype(stored.dtype.name)
            self._weights[number] = self._variables.weight(
                owner, name, stored.shape, dtype, info.trainable, None
            )
            self._variables.captured[owner.variables[-1].path] = stored
        return self._weights[number]

    def _filled(self, number: int, table: LookupTable) -> Value:
        program = self._program
        if stored := program.stored_table(number):
            fill(table, *map(_array, stored))
            return table
        self._tracer.context.limits.check("nesting", self._opening, "The nesting of tables")
        self._opening += 1
        try:
            for step in ("_create_resource", "_initialize"):
                for trace in program.traces(program.children(number).get(step))[-1:]:
                    function = self._tracer.function(trace.function)
                    frame = TracedCall(function, self.of(trace))
                    results = self._tracer.run(frame, function.results, function.effects)
                    if failure := Failure.among(
                        [*results, *(y for ys in frame.results.values() for y in ys)]
                    ):
                        return failure
        finally:
            self._opening -= 1
        return table


def _array(stored: StoredTensor) -> NDArray:
    values = stored.read()
    return np.asarray(np.frompyfunc(token_of, 1, 1)(values), object) if values.dtype.kind == "O" else values
