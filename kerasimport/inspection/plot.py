"""Draws a summary as SVG, alone or in an HTML page. Neither holds a script or refers to another file."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import zip_longest
from pathlib import Path

from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.inspection import layout
from kerasimport.inspection.cards import Card, Line, continuation, panels
from kerasimport.inspection.layout import CHARACTER_WIDTH, LINE_HEIGHT, MARGIN, Box, Column
from kerasimport.inspection.summary import Summary
from kerasimport.inspection.table import as_text
from kerasimport.inspection.wording import shapes_text, width_of
from kerasimport.support.printing import counted, printable
from kerasimport.support.staging import Destination, Kind, head_of, staged

_BORDER, _COLUMN_GAP, _TITLE_HEIGHT = 24, 44, 34
_SHORTEST_WRAP = 1100  # A drawing of this height fits a screen or a page, and stays in one column.
_INK, _GREY, _LINE = "#1c2430", "#505a68", "#7b8594"
_FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_FILLS = {
    "convolution": "#cfe2fb",
    "dense": "#d3efd6",
    "recurrent": "#e5d8f7",
    "pooling": "#c9eeee",
    "merge": "#fde9b8",
    "model": "#f6d9ea",
    "port": "#c9ced6",
    "fault": "#ff9d94",
    "other": "#e9ecf0",
    "continued": "#ffffff",
}
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ margin: 16px; color: {ink}; font-family: sans-serif }}
pre {{ overflow-x: auto }}
#fit:checked ~ svg {{ max-width: 100%; height: auto }}
svg {{ display: block }}
</style>
</head>
<body>
<input type="checkbox" id="fit"><label for="fit">Fit the window</label>
{svg}
<pre>{text}</pre>
</body>
</html>
"""


def save_plot(summary: Summary, destination: Destination) -> None:
    path = destination.path
    if path.suffix.lower() not in (".svg", ".html"):
        raise UsageError(f"{path} must end in .svg or .html.")
    document = as_svg(summary)
    if path.suffix.lower() == ".html":
        title, text = _xml(summary.file), escape(as_text(summary))
        document = _PAGE.format(title=title, ink=_INK, svg=document, text=text)
    with staged(destination, Kind("a drawing", lambda old: b"<svg" in head_of(old, 2**16))) as scratch:
        scratch.write_text(document, encoding="utf-8")


def as_svg(summary: Summary) -> str:
    drawn = panels(summary)
    if not drawn:
        raise UnsupportedError(
            f"{summary.file} has no graph to draw. {summary.problem or 'It lists no layers.'}"
        )
    facts = f"Keras {summary.keras_version}, {counted(len(summary.layers), 'layer')}"
    main_title = f"{Path(summary.file).name}: {facts}, {counted(summary.parameters, 'parameter')}"
    parts, width, top = [], 0.0, float(_BORDER)
    for parent, cards in drawn.items():
        title = printable(f"Inside {parent}" if parent else main_title)
        place = f'x="{_BORDER}" y="{top + 14:.0f}"'
        parts.append(f'<text {place} font-size="14" font-weight="bold">{_xml(title)}</text>')
        columns, left = _columns(cards), float(_BORDER)
        for column, following in zip_longest(columns, columns[1:]):
            parts.append(f'<g transform="translate({left:.0f} {top + _TITLE_HEIGHT:.0f})">')
            parts += [*_edges(column), *([_onward(column, following)] if following else [])]
            parts += [_card(box) for box in column.boxes if isinstance(box, Card)]
            parts.append("</g>")
            left += column.width + _COLUMN_GAP
        width = max(width, left - _COLUMN_GAP, _BORDER + width_of(title) * CHARACTER_WIDTH * 14 / 11)
        top += _TITLE_HEIGHT + max(column.height for column in columns) + 2 * _BORDER
    right, bottom = math.ceil(width + _BORDER), math.ceil(top)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" '
        f'viewBox="0 0 {right} {bottom}" font-family="{_FONT}" font-size="11" fill="{_INK}">\n'
        '<defs><marker id="tip" markerWidth="6" markerHeight="6" refX="0" refY="3" orient="auto" '
        f'markerUnits="userSpaceOnUse"><path d="M0 0L6 3L0 6z" fill="{_LINE}"/></marker></defs>'
    )
    return "\n".join([head, f'<rect width="{right}" height="{bottom}" fill="#fff"/>', *parts, "</svg>\n"])


def _columns(cards: Sequence[Card]) -> list[Column]:
    """A long graph is wrapped into columns, so that the drawing is about as wide as it is high."""
    rows = layout.in_rows(cards)
    length = sum(map(layout.row_height, rows))
    breadth = max(sum(box.width for box in row) for row in rows) + _COLUMN_GAP
    count = max(min(round(math.sqrt(1.3 * length / breadth)), math.ceil(length / _SHORTEST_WRAP)), 1)
    return [layout.arrange(stretch) for stretch in layout.wrap(rows, length / count, continuation)]


def _edges(column: Column) -> Iterator[str]:
    row_ends: dict[float, float] = {}
    for box in column.boxes:
        row_ends[box.y] = max(row_ends.get(box.y, 0), box.y + box.height)
    arrivals: dict[Box, list[list[Box]]] = {}
    for edge in column.edges:
        arrivals.setdefault(edge[-1], []).append(edge)
    for target, edges in arrivals.items():
        edges.sort(key=lambda edge: edge[-2].x)
        spacing = min(target.width / (2 * len(edges)), 28)
        nearest = min(range(len(edges)), key=[abs(edge[-2].x - target.x) for edge in edges].__getitem__)
        for number, (source, *passages, _) in enumerate(edges):
            # Straight down past taller neighbours; all turns lie in the gaps between the rows.
            x, y = source.x, row_ends[source.y]
            path = f"M{x:.0f} {source.y + source.height:.0f}V{y:.0f}"
            end = (target.x + (number - nearest) * spacing, target.y - 8, 2.0)
            for next_x, next_y, drop in [*((box.x, box.y, box.height) for box in passages), end]:
                middle = (y + next_y) / 2
                path += f"C{x:.0f} {middle:.0f} {next_x:.0f} {middle:.0f} {next_x:.0f} {next_y:.0f}"
                path += f"v{drop:.0f}"
                x, y = next_x, next_y + drop
            yield _arrow(path)


def _onward(column: Column, following: Column) -> str:
    """The line from the end of a column to the top of the next."""
    start = following.boxes[0]
    assert isinstance(start, Card) and start.repeats
    last, lane = start.repeats, column.width + _COLUMN_GAP / 2
    end = column.width + _COLUMN_GAP + start.x - start.width / 2 - 6
    path = f"M{last.x:.0f} {last.y + last.height:.0f}V{column.height + 14:.0f}H{lane:.0f}"
    return _arrow(f"{path}V{start.height / 2:.0f}H{end:.0f}", ' stroke-dasharray="3 4"')


def _arrow(path: str, dashes: str = "") -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.2" marker-end="url(#tip)"{dashes}/>'
    )


def _card(card: Card) -> str:
    size = f'width="{card.width:.0f}" height="{card.height:.0f}" rx="4"'
    whole = card.kind in ("port", "continued")
    band = size if whole else f'width="{card.width:.0f}" height="{LINE_HEIGHT + 2}" rx="4"'
    dashes = ' stroke-dasharray="3 3"' * (card.kind == "continued")
    stroke = 'stroke="#c4281c" stroke-width="2"' if card.kind == "fault" else f'stroke="{_LINE}"'
    lines = "".join(_line(card, number, line) for number, line in enumerate(card.lines))
    return (
        f'<g class="{card.kind}" transform="translate({card.x - card.width / 2:.0f} {card.y:.0f})">'
        f'<rect {size} fill="#fff"/><rect {band} fill="{_FILLS[card.kind]}"/>'
        f'<rect {size} fill="none" {stroke}{dashes}/>{lines}</g>'
    )


def _line(card: Card, number: int, line: Line) -> str:
    y = number * LINE_HEIGHT + 14
    weight = ' font-weight="bold"' * (number == 0 and card.kind != "continued")
    indent = MARGIN + (len(line.left) - len(line.left.lstrip())) * CHARACTER_WIDTH
    text = f'<text x="{indent:.0f}" y="{y}"{weight}>{_xml(line.left.lstrip())}</text>'
    if line.right:
        place = f'x="{card.width - MARGIN:.0f}" y="{y}" text-anchor="end"'
        text += f'<text {place} fill="{_GREY}">{_xml(line.right)}</text>'
    if not (layer := line.layer):
        return text
    facts = [layer.name, layer.class_name, shapes_text(layer.output_shapes)]
    facts += [f"{weight.name} {shapes_text([weight.shape])}" for weight in layer.weights]
    facts += [*(layer.source or "").split("\n"), layer.problem or ""]
    tooltip = "\n".join(map(_xml, filter(None, facts)))
    return f"<g><title>{tooltip}</title>{text}</g>"


def _xml(text: str) -> str:
    return escape(printable(text))
