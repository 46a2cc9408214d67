"""A summary as text: the facts, a table of the layers, then what needs more room than a cell has."""

from collections.abc import Callable, Iterator, Sequence

from kerasimport.importer.resolvers import BUILT_IN
from kerasimport.inspection.summary import LayerSummary, Summary
from kerasimport.inspection.wording import shapes_text, size_text, width_of, window_text
from kerasimport.support.printing import counted, printable

_WIDEST_COLUMN = 60  # A longer cell pushes its own line aside, and leaves the other lines alone.


def as_text(summary: Summary, style: Callable[[str, str], str] = lambda text, role: text) -> str:
    """`style` dresses a line whose role is "heading" or "fault". Whatever comes from the file is escaped."""
    sections = [_aligned(list(_facts(summary)))]
    if summary.layers:
        heading, *lines = _layer_table(summary.layers)
        marked = zip(lines, summary.layers, strict=True)
        lines = [style(line, "fault") if layer.problem else line for line, layer in marked]
        sections.append([style(heading, "heading"), *lines])
    if summary.stored:
        rows = [[array.name, array.dtype, shapes_text([array.shape])] for array in summary.stored]
        heading, *lines = _aligned([["Stored weight", "Type", "Shape"], *rows])
        sections.append([style(heading, "heading"), *lines])
    notes = [
        ("Cells that no window reaches", "heading", [(x.name, _dropped(x)) for x in summary.layers]),
        ("Lambda functions", "heading", [(x.name, x.source) for x in summary.layers]),
        ("Layers that cannot be imported", "fault", [(x.name, x.problem) for x in summary.layers]),
    ]
    for title, role, entries in notes:
        rows = [
            ["", "" if number else name, line]
            for name, text in entries
            for number, line in enumerate(text.split("\n") if text else ())
        ]
        sections += [[style(f"{title}:", role), *_aligned(rows)]] if rows else []
    return "\n\n".join("\n".join(lines) for lines in sections)


def _facts(summary: Summary) -> Iterator[list[str]]:
    holds = ", no weights" * (not summary.has_weights) if summary.has_architecture else ", weights only"
    yield ["File", f"{summary.file} ({summary.container}{holds})"]
    doubts = {key: " (inferred)" * (key in summary.inferred) for key in ("keras_version", "backend")}
    writer = f"Keras {summary.keras_version or '(release not recorded)'}{doubts['keras_version']}"
    yield ["Written by", writer + (f" on {summary.backend}{doubts['backend']}" if summary.backend else "")]
    for label, ports in (("Input", summary.inputs), ("Output", summary.outputs)):
        for port in ports:
            described = "" if port.shape is None else f": {port.dtype} {shapes_text([port.shape])}"
            yield [label, port.name + described]
    trainable = summary.trainable_parameters
    share = "" if trainable is None else f" ({trainable:,} trainable)"
    yield ["Parameters", f"{summary.parameters:,}{share}"]
    if reach := summary.receptive_field:
        looks = "causal" if reach.causal else "looking ahead too"
        yield ["Receptive field", f"{counted(reach.steps, 'step')} at {reach.layer}, {looks}"]
    if summary.rows_interact:
        yield ["Rows", "keep their state between calls" if summary.stateful else "affect each other"]
    if training := summary.training:
        rate = training.learning_rate
        rate_text = f", learning rate {rate:.6g}" if isinstance(rate, float) else f", learning rate {rate}"
        optimizer = training.optimizer and training.optimizer + (rate_text if rate is not None else "")
        facts = {"Loss": training.loss, "Metrics": training.metrics, "Optimizer": optimizer}
        yield from ([label, _flat(value)] for label, value in facts.items() if value)
    faults = sum(layer.problem is not None for layer in summary.layers)
    if faults:
        yield ["Problem", f"{counted(faults, 'layer')} cannot be imported; see the lines marked with !"]
    if summary.problem:
        yield ["Problem", summary.problem]


def _flat(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_flat(item)}" for key, item in value.items())
    return ", ".join(map(_flat, value)) if isinstance(value, list) else str(value or "none")


def _layer_table(layers: Sequence[LayerSummary]) -> list[str]:
    heading = [
        "",
        "Layer",
        "Class",
        "Output shape",
        "Parameters",
        "Window",
        "Mode",
        "Padding",
        "Field",
        "Meaning",
    ]
    is_mixed = any(layer.meaning not in (None, BUILT_IN) for layer in layers)
    rows = [[*_cells(layer), (layer.meaning or "") * is_mixed] for layer in layers]
    used = [column for column in range(len(heading)) if any(row[column] for row in rows)]
    right = [place for place, column in enumerate(used) if heading[column] in ("Parameters", "Field")]
    return _aligned([[row[column] for column in used] for row in [heading, *rows]], right)


def _cells(layer: LayerSummary) -> list[str]:
    window = layer.window
    cells = ["!" if layer.problem else "", layer.name, layer.class_name]
    cells += [shapes_text(layer.output_shapes) or "?", f"{layer.parameters:,}" if layer.parameters else ""]
    cells += [window_text(window), window.mode.title()] if window else ["", ""]
    padding = window.padding or [] if window else []
    text = ", ".join("+".join(map(size_text, pair)) for pair in padding)
    return [*cells, text * any(pair != [0, 0] for pair in padding), str(layer.receptive_field or "")]


def _dropped(layer: LayerSummary) -> str | None:
    window = layer.window
    if not (window and window.dropped and window.padding):
        return None
    nouns = {1: ["step"], 2: ["row", "column"], 3: ["plane", "row", "column"]}[len(window.size)]
    parts = []
    for axis, (count, noun) in enumerate(zip(window.dropped, nouns, strict=True)):
        # Padding behind the input takes the place of cells that would be dropped.
        behind = window.size[axis] - 1 if window.mode == "same" else window.padding[axis][1] or 0
        most = window.strides[axis] - 1 - behind
        if count:
            parts.append(f"the last {counted(count, noun).removeprefix('1 ')}")
        elif count is None and most > 0:
            parts.append(f"up to {counted(most, noun)}")
    return f"drops {' and '.join(parts)} of its input" if parts else None


def _aligned(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(width_of, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - width_of(cell))
        return space + cell if column in right else cell + space

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in cells]
