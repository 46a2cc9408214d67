"""The RNN layer, which runs any cell or stack of cells."""

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import BadFileError, MissingCodeError, UnsupportedError

from ..arguments import as_tensors
from .cells import KINDS, read_cell
from .custom_cell import CustomCell
from .loop import CELL_INERT, LOOP_INERT, mask_in, read_arguments, recur, start_from_state, warn_of_dropout

_CELLS = {f"{name}Cell": kind for name, kind in KINDS.items()}


@converts("RNN", mask="own", inert=(*LOOP_INERT, "cells"))
def rnn(
    layer: Layer, *inputs: object, initial_state: object = None, constants: object = None
) -> Tensor | list[Tensor]:
    tensors, fixed = ops.tensors_in(inputs), as_tensors(constants, 0)
    if not fixed and (count := layer.read("num_constants", int, None)):  # Keras 2 appends them to the inputs.
        tensors, fixed = tensors[:-count], tensors[-count:]
    source, given, x = call = read_arguments(layer, tensors, initial_state, None, takes_constants=True)
    cells = _read_cells(layer, layer.sublayer("cell", layer.read("cell", dict[str, object])), x[:, 0], fixed)
    order = list(range(len(cells)))
    if len(cells) > 1 and (given or layer.get("return_state")) and layer.writer.reverses_stacked_states:
        order.reverse()
    shapes = [shape for number in order for shape in cells[number].state_shapes]
    owners = [number for number in order for _ in cells[number].state_shapes]
    masked = mask_in(layer, source, bool(given)) is not None
    shows_first = len(cells) > 1 and masked and not layer.get("unroll") and layer.writer.repeats_first_cell

    def run(
        x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        # A masked step changes no cell's state, so the cells can run one after the other.
        last: dict[int, list[Tensor]] = {}
        sequences = []
        for number, cell in enumerate(cells):
            own = [state for state, owner in zip(states, owners, strict=True) if owner == number]
            x, last[number] = cell.run(x, own, mask, reverse, hold)
            sequences.append(x)
        if shows_first and mask is not None:
            x = ops.where(mask[..., None], x, start_from_state(sequences[0], states[0], mask, reverse))
        return x, [state for number in order for state in last[number]]

    output_state = None if shows_first or isinstance(cells[-1], CustomCell) else owners.index(len(cells) - 1)
    start = [state for number in order for state in _first_states(cells[number], x, layer)]
    return recur(layer, call, shapes, run, output_state=output_state, start=start)


def _first_states(cell: ops.RecurrentCell | CustomCell, x: Tensor, layer: Layer) -> list[Tensor]:
    zeros = (ops.zeros((x.shape[0], *shape), layer.dtype) for shape in cell.state_shapes)
    return cell.first_states if isinstance(cell, CustomCell) else list(zeros)


def _read_cells(
    layer: Layer, inner: Layer, item: Tensor, constants: list[Tensor]
) -> list[ops.RecurrentCell | CustomCell]:
    """`item` is one step's input."""
    if inner.class_name in _CELLS and inner.is_built_in:
        if constants:
            raise UnsupportedError("it is called with constants, which only a custom cell can read")
        warn_of_dropout(layer, inner)
        return [read_cell(inner, _CELLS[inner.class_name], item.shape[-1], within=None)]
    if inner.class_name != "StackedRNNCells" or not inner.is_built_in:
        if (states := inner.first_states(item)) is None:
            message = f"its cell is a custom {inner.class_name}: the file holds its name, but not its code"
            raise MissingCodeError(message)
        return [CustomCell(layer, inner, states, constants)]
    cells: list[ops.RecurrentCell | CustomCell] = []
    for number, saved in enumerate(inner.read("cells", list[dict[str, object]])):
        cells += _read_cells(layer, inner.sublayer(f"cells/{number}", saved), item, constants)
        states = _first_states(last := cells[-1], item, layer)
        item = last.step(item, states)[0] if isinstance(last, CustomCell) else states[0]
    if not cells:
        raise BadFileError("its stack has no cells")
    return cells


@converts(*_CELLS, mask="drop", inert=CELL_INERT)
def single_step(layer: Layer, *inputs: object, states: object = None) -> list[Tensor]:
    """A cell that is called by itself, on one step's input and the states."""
    warn_of_dropout(layer, layer)
    given, kind = [*ops.tensors_in(inputs), *as_tensors(states, 2)], _CELLS[layer.class_name]
    if len(given) < 2 + (kind == "lstm") or not given[0].ndim:
        raise BadFileError("it must be called with an input and its states")
    x, *before = given
    cell = read_cell(layer, kind, x.shape[-1], within=None)
    y, after = cell.step()(
        cell.project(ops.noise(x, cell.input_dropout)), [ops.cast(state, layer.dtype) for state in before]
    )
    return [y, *after]
