"""The functions that take Python's functions and make branches and loops of the graph."""

from collections.abc import Callable, Sequence
from functools import partial

from kerasimport import ops
from kerasimport.dialects import control
from kerasimport.dialects.known import as_size, as_sizes
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.dialects.values import dtype_of
from kerasimport.errors import ShapeError, UnsupportedError
from kerasimport.interpreter.source.branches import Exit, carried, decide, fork
from kerasimport.interpreter.source.machine import SourceReplay
from kerasimport.interpreter.source.objects import Native
from kerasimport.interpreter.source.unknowns import BlockedError
from kerasimport.ir import Tensor
from kerasimport.ops.recurrence import scan
from kerasimport.scripts.paths import Offers
from kerasimport.support.structures import leaves


class Control:
    def __init__(self, machine: SourceReplay) -> None:
        self._machine, self._python = machine, machine.python

    def offers(self) -> Offers:
        array = "tensorflow.TensorArray"
        return {
            "{tensorflow,keras.ops}.cond smart_cond tensorflow.framework.smart_cond.smart_cond": self._cond,
            "{tensorflow,keras.ops}.while_loop": self._while,
            "keras.ops.fori_loop": self._fori,
            "tensorflow.scan": self._scan,
            "{tensorflow,keras.backend}.foldl": partial(self._fold, False),
            "{tensorflow,keras.backend}.foldr": partial(self._fold, True),
            "keras.ops.scan": self._keras_scan,
            "{tensorflow,keras.backend}.map_fn keras.ops.map": self._map,
            "{tensorflow,keras.ops}.vectorized_map": self._map,
            "keras.backend.rnn": self._rnn,
            array: self._array,
            f"{array}.write": lambda array, index, value: array.write(
                self._tensor(index), self._tensor(value)
            ),
            f"{array}.read {array}.gather": lambda array, index: array.read(self._tensor(index)),
            f"{array}.stack": lambda array: array.stack(),
            f"{array}.concat": lambda array: ops.reshape(array.stack(), (-1, *array.stack().shape[2:])),
            f"{array}.unstack": lambda array, value: TensorList.of(self._tensor(value)),
            f"{array}.size": lambda array: ops.constant(array.size, "int32"),
            f"{array}.mark_used {array}.close": lambda array: None,
        }

    def _flat(self, value: object) -> list[control.Carried]:
        found: list[control.Carried] = []
        self._python.mapped(self._known(value), lambda each: found.append(carried(self._python, each)))
        return found

    def _known(self, value: object) -> object:
        if unknown := self._machine.unknowns_in(value):
            raise BlockedError(*unknown)
        return value

    def _tensors(self, value: object) -> list[Tensor]:
        flat = self._flat(value)
        if len(tensors := leaves(flat, Tensor)) < len(flat):
            raise UnsupportedError("a TensorArray is supported in while_loop, but not here")
        return tensors

    def _tensor(self, value: object) -> Tensor:
        if not isinstance(x := carried(self._python, value), Tensor):
            raise UnsupportedError("a TensorArray stands where a tensor must")
        return x

    def _like(self, structure: object, values: Sequence[object]) -> object:
        remaining = iter(values)
        return self._python.mapped(structure, lambda _: next(remaining, None))

    def _step(self, function: object, /, *args: object) -> object:
        """One trip, which is traced: it leaves no activations, and what it changes besides is not known."""
        python = self._python
        with self._machine.tracing():
            result, region = python.heap.trial(lambda: self._machine.call(function, *args))
        doubt = python.unknown("a function changes it inside a loop on tensors", ops.constant(0))
        for table, key, _, _ in region.writes.values():
            python.heap.write(table, key, doubt)
        for container, _ in region.changed.values():
            python.heap.spoil(container, doubt)
        return result

    def _cond(self, pred: object, true_fn: object = None, false_fn: object = None, **named: object) -> object:
        sides = [true_fn or named.get("fn1"), false_fn or named.get("fn2")]
        if isinstance(condition := decide(self._python, pred), bool):
            return self._machine.call(sides[not condition])
        first, second = (lambda side=side: Exit("return", self._machine.call(side)) for side in sides)
        ending = fork(self._python, condition, first, second)
        return ending and ending.value

    def _while(
        self,
        cond: object,
        body: object,
        loop_vars: object,
        *_: object,
        maximum_iterations: object = None,
        **__: object,
    ) -> object:
        start = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]
        limit = [] if maximum_iterations is None else [self._tensor(maximum_iterations)]

        def arguments(values: list[control.Carried]) -> list[object]:
            return self._python.items(self._like(start, values[len(limit) :]))

        def test(values: list[control.Carried]) -> Tensor:
            flag = self._tensor(self._step(cond, *arguments(values)))
            return flag & (self._tensor(values[0]) < limit[0]) if limit else flag

        def trip(values: list[control.Carried]) -> list[control.Carried]:
            after = self._flat(self._step(body, *arguments(values)))
            counted = [self._tensor(values[0]) + 1] if limit else []
            pairs = zip(after, values[len(limit) :], strict=False)
            return counted + [ops.cast(a, b.dtype) if isinstance(a, Tensor) else a for a, b in pairs]

        firsts = [ops.zeros((), each.dtype) for each in limit] + self._flat(start)
        last = self._like(start, control.while_loop(self._python.context, test, trip, firsts)[len(limit) :])
        return last if start is loop_vars else self._python.items(last)[0]

    def _fori(self, lower: object, upper: object, body_fun: object, init_val: object) -> object:
        operate, call = self._python.operate, self._machine.call
        test = Native(lambda step, _: operate("<", step, upper))
        trip = Native(lambda step, value: (operate("+", step, 1), call(body_fun, step, value)))
        return operate("[]", self._while(test, trip, (lower, init_val)), 1)

    def _over_rows(
        self,
        step: Callable[[object, object], tuple[object, object]],
        state: object,
        elems: object,
        reverse: bool,
    ) -> tuple[object, object]:
        """`step(state, item)` gives the next state and an output. Gives the last state, and all outputs."""
        shown: list[object] = []

        def body(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            after, output = step(self._like(state, carries), self._like(elems, [item[0] for item in items]))
            shown[:] = [output]
            return self._tensors(after), [y[None] for y in self._tensors(() if output is None else output)]

        last, outputs = scan(body, self._tensors(state), [x[None] for x in self._tensors(elems)], reverse)
        return self._like(state, last), self._like(shown[0], [y[0] for y in outputs])

    def _scan(
        self, fn: object, elems: object, initializer: object = None, *, reverse: object = False, **_: object
    ) -> object:
        backwards, rows = self._python.truth(reverse), self._tensors(elems)
        first = (
            self._like(elems, [x[-1 if backwards else 0] for x in rows])
            if initializer is None
            else initializer
        )
        rest = (
            elems
            if initializer is not None
            else self._like(elems, [x[:-1] if backwards else x[1:] for x in rows])
        )
        _state, outputs = self._over_rows(
            lambda state, item: (self._step(fn, state, item),) * 2, first, rest, backwards
        )
        if initializer is not None:
            return outputs
        pairs = zip(self._tensors(first), self._tensors(outputs), strict=True)
        return self._like(
            outputs, [ops.concatenate([a[None], b][:: -1 if backwards else 1], 0) for a, b in pairs]
        )

    def _fold(
        self, reverse: bool, fn: object, elems: object, initializer: object = None, **_: object
    ) -> object:
        outputs = self._scan(fn, elems, initializer, reverse=reverse)
        return self._like(outputs, [y[0 if reverse else -1] for y in self._tensors(outputs)])

    def _keras_scan(
        self,
        f: object,
        init: object,
        xs: object = None,
        length: object = None,
        reverse: object = False,
        unroll: object = 1,
    ) -> object:
        def step(state: object, item: object) -> tuple[object, object]:
            after, output = self._pair(self._step(f, state, None if xs is None else item))
            return after, output

        elems = ops.arange(as_size(self._python.for_table(length))) if xs is None else xs
        return self._over_rows(step, init, elems, self._python.truth(reverse))

    def _pair(self, result: object) -> list[object]:
        if not isinstance(self._known(result), list | tuple) or len(items := self._python.items(result)) != 2:
            raise UnsupportedError("a step must give two things")
        return items

    def _map(self, fn: object, elems: object, *_: object, **__: object) -> object:
        return self._over_rows(lambda state, item: ((), self._step(fn, item)), (), elems, False)[1]

    def _rnn(
        self,
        step_function: object,
        inputs: object,
        initial_states: object,
        go_backwards: object = False,
        mask: object = None,
        constants: object = None,
        unroll: object = False,
        input_length: object = None,
        time_major: object = False,
        zero_output_for_mask: object = False,
    ) -> tuple[Tensor, Tensor, object]:
        python, writer = self._python, self._python.context.writer
        reverse, is_major, zeroes = map(python.truth, (go_backwards, time_major, zero_output_for_mask))
        x, states = self._tensor(inputs), self._tensors(initial_states)
        flags = None if mask is None else ops.cast(self._tensor(mask), bool)
        if is_major:
            x, flags = ops.moveaxis(x, 0, 1), None if flags is None else ops.moveaxis(flags, 0, 1)
        flags = flags[..., 0] if flags is not None and flags.ndim == 3 and flags.shape[-1] == 1 else flags
        fixed = [] if constants is None else python.items(constants)
        if flags is not None and flags.ndim != 2:
            raise ShapeError("the mask of K.rnn must have one flag for each step")

        def step(item: Tensor, before: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            y, after = self._pair(
                self._step(step_function, item, (*python.items(self._like(initial_states, before)), *fixed))
            )
            return self._tensor(y), self._tensors(after)

        shows_state = (
            flags is not None and not zeroes and not python.truth(unroll) and writer.repeats_state_when_masked
        )
        outputs, last = ops.rnn(step, x, states, flags, reverse, not zeroes, masked_shows_state=shows_state)
        outputs = ops.flip(outputs, 1) if reverse else outputs
        return (
            outputs[:, -1],
            ops.moveaxis(outputs, 1, 0) if is_major else outputs,
            self._like(initial_states, last),
        )

    def _array(
        self,
        dtype: object,
        size: object = 0,
        dynamic_size: object = False,
        *,
        element_shape: object = None,
        **_: object,
    ) -> TensorList:
        python = self._python
        array = TensorList(
            as_size(python.for_table(size)),
            dtype_of(python.for_table(dtype)),
            None,
            python.truth(dynamic_size),
        )
        is_told = isinstance(element_shape, list | tuple) and None not in element_shape
        return array.shaped(as_sizes(python.for_table(element_shape))) if is_told else array
