"""The RNN layer, which runs any cell or stack of cells."""

from typing import Any

from kerasimport import Layer, Tensor, converts, ops
from kerasimport.errors import UnsupportedError
from kerasimport.ir import Dim
from kerasimport.structures import leaves

from .cells import KINDS, BuiltInCell, read_cell
from .loop import CELL_INERT, LOOP_INERT, recur, sequence_and_states

_CELLS = {f"{name}Cell": kind for name, kind in KINDS.items()}


@converts("RNN", mask="own", inert=LOOP_INERT)
def rnn(layer: Layer, *inputs: Any, initial_state: Any = None) -> Tensor | list[Tensor]:
    x, _ = sequence_and_states(layer, inputs, initial_state)
    cells = _read_cells(layer.sublayer("cell", layer["cell"]), x.shape[-1])

    def run(
        x: Tensor, states: list[Tensor], mask: Tensor | None, reverse: bool, hold: bool
    ) -> tuple[Tensor, list[Tensor]]:
        # A masked step changes no cell's state, so the cells can run one after the other.
        last: list[Tensor] = []
        for cell in cells:
            x, after = cell.run(
                x, states[len(last) : len(last) + len(cell.state_shapes)], mask, reverse, hold
            )
            last += after
        return x, last

    shapes = [shape for cell in cells for shape in cell.state_shapes]
    return recur(layer, inputs, initial_state, shapes, run, outputs_h=len(cells) == 1)


def _read_cells(cell: Layer, features: Dim) -> list[BuiltInCell]:
    if cell.class_name in _CELLS:
        return [read_cell(cell, _CELLS[cell.class_name], features, within=None)]
    if cell.class_name != "StackedRNNCells":
        raise UnsupportedError(f"its cell is a {cell.class_name}: the file holds its name, but not its code")
    cells: list[BuiltInCell] = []
    for number, saved in enumerate(cell["cells"]):
        width = cells[-1].state_shapes[0][0] if cells else features
        cells += _read_cells(cell.sublayer(f"cells/{number}", saved), width)
    return cells


@converts(*_CELLS, mask="drop", inert=CELL_INERT)
def single_step(layer: Layer, *inputs: Any, states: Any = None) -> list[Tensor]:
    """A cell that is called by itself, on one step's input and the states."""
    x, *before = leaves([inputs, states], Tensor)
    cell = read_cell(layer, _CELLS[layer.class_name], x.shape[-1], within=None)
    y, after = cell.step()(cell.project(x), [ops.cast(state, layer.dtype) for state in before])
    return [y, *after]
