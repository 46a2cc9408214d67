"""Places the boxes of a directed graph in rows from top to bottom, and routes the edges between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

CHARACTER_WIDTH, LINE_HEIGHT, MARGIN = 6.7, 17, 8
ROW_GAP = 22.0
_BOX_GAP, _LINE_GAP = 20.0, 12.0
_SWEEPS = 6


@dataclass(eq=False)
class Box:
    """`x` is its middle and `y` its top. A box of no width holds a place for an edge that passes a row."""

    width: float
    height: float
    sources: list[Box] = field(default_factory=list, repr=False)
    x: float = 0
    y: float = 0


@dataclass
class Column:
    """A stretch of the graph. Each edge lists its source, the places that it passes, and its target."""

    boxes: list[Box]
    edges: list[list[Box]]
    width: float
    height: float


def in_rows(boxes: Sequence[Box]) -> list[list[Box]]:
    """Each box below all its sources, which must come before it in `boxes`."""
    depth: dict[Box, int] = {}
    for box in boxes:
        depth[box] = max((depth[source] + 1 for source in box.sources), default=0)
    highest_user: dict[Box, int] = {}
    for box in boxes:
        for source in box.sources:
            highest_user[source] = min(highest_user.get(source, depth[box]), depth[box])
    rows: list[list[Box]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    for box in boxes:
        # An input stands just above its first use.
        rows[depth[box] if box.sources else highest_user.get(box, 1) - 1].append(box)
    return rows


def wrap(rows: list[list[Box]], height: float, repeat: Callable[[Box], Box]) -> list[list[list[Box]]]:
    """Cut the rows into stretches of about `height`, where all edges that cross leave one box.

    The next stretch starts with `repeat(box)` in place of that box.
    """
    last_use = {source: number for number, row in enumerate(rows) for box in row for source in box.sources}
    stretches: list[list[list[Box]]] = [[]]
    filled, left = 0.0, sum(map(row_height, rows))
    live: list[Box] = []
    stand_ins: dict[Box, Box] = {}
    for number, row in enumerate(rows):
        live = [box for box in [*live, *row] if last_use.get(box, -1) > number]
        for box in row:
            box.sources = [stand_ins.get(source, source) for source in box.sources]
        stretches[-1].append(row)
        filled, left = filled + row_height(row), left - row_height(row)
        if len(live) == 1 and live[0] in row and filled > 0.92 * height and left > 0.2 * height:
            stand_ins[live[0]] = repeat(live[0])
            stretches.append([[stand_ins[live[0]]]])
            filled = 0
    return stretches


def arrange(rows: list[list[Box]]) -> Column:
    """Give each box its place, with the column's top left corner at (0, 0)."""
    boxes = [box for row in rows for box in row]
    rows = [list(row) for row in rows]
    edges = _add_passages(rows)
    above: dict[Box, list[Box]] = {box: [] for row in rows for box in row}
    below: dict[Box, list[Box]] = {box: [] for box in above}
    for edge in edges:
        for upper, lower in pairwise(edge):
            above[lower].append(upper)
            below[upper].append(lower)
    _untangle(rows, above, below)
    trunk = _longest_path(boxes)
    for _ in range(_SWEEPS):
        for neighbours, order in ((below, rows[::-1]), (above, rows)):
            for row in order:
                _align(row, neighbours, trunk)
    left = min(box.x - box.width / 2 for box in above)
    top = 0.0
    for row in rows:
        height = max(box.height for box in row)
        for box in row:
            box.x, box.y, box.height = box.x - left, top, box.height if box.width else height
        fan = max((abs(box.x - other.x + left) for box in row for other in below[box]), default=0)
        top += height + ROW_GAP + min(fan / 16, 30)  # Room for edges that go far sideways.
    return Column(boxes, edges, max(box.x + box.width / 2 for box in above), top - ROW_GAP)


def row_height(row: Sequence[Box]) -> float:
    return max(box.height for box in row) + ROW_GAP


def _add_passages(rows: list[list[Box]]) -> list[list[Box]]:
    """The edges from one box share their way down, which keeps densely connected blocks narrow."""
    depth = {box: number for number, row in enumerate(rows) for box in row}
    passages: dict[tuple[Box, int], Box] = {}
    edges = []
    for box, bottom in depth.items():
        for source in box.sources:
            for number in range(depth[source] + 1, bottom):
                if (source, number) not in passages:
                    rows[number].append(passages.setdefault((source, number), Box(0, 0)))
            edges.append([source, *(passages[source, n] for n in range(depth[source] + 1, bottom)), box])
    return edges


def _untangle(rows: list[list[Box]], above: dict[Box, list[Box]], below: dict[Box, list[Box]]) -> None:
    """Order each row by the mean place of its neighbours, which leaves few crossings."""
    place = {box: (number + 0.5) / len(row) for row in rows for number, box in enumerate(row)}
    for neighbours, order in ((above, rows), (below, rows[::-1]), (above, rows)):
        for row in order:
            wishes = {box: fmean(place[other] for other in neighbours[box] or [box]) for box in row}
            row.sort(key=wishes.__getitem__)
            place |= {box: (number + 0.5) / len(row) for number, box in enumerate(row)}


def _longest_path(boxes: Sequence[Box]) -> set[Box]:
    """It is drawn as one straight line, so that the column does not drift sideways."""
    length: dict[Box, int] = {}
    for box in boxes:
        length[box] = 1 + max((length[source] for source in box.sources), default=0)
    path = [max(boxes, key=length.__getitem__)]
    while path[-1].sources:
        path.append(max(path[-1].sources, key=length.__getitem__))
    return set(path)


def _align(row: list[Box], neighbours: dict[Box, list[Box]], trunk: set[Box]) -> None:
    """Move each box as near to its neighbours as the row's order allows, by pooling those that collide."""
    offsets, offset = [], 0.0
    for before, box in zip([None, *row], row, strict=False):
        if before:
            offset += (before.width + box.width) / 2 + (_BOX_GAP if before.width or box.width else _LINE_GAP)
        offsets.append(offset)
    pools: list[tuple[float, float, int]] = []  # A weighted sum of wishes, the weight, and the boxes.
    for box, offset in zip(row, offsets, strict=True):
        others = list(dict.fromkeys(neighbours[box]))
        solid = [other for other in others if other.width] if box.width else []
        wish = median(other.x for other in solid or others or [box]) - offset
        weight = 1e-6 if not others else 1.0 if box.width else 1e-3  # Lines bend before boxes move.
        pool = (-offset * 1e6, 1e6, 1) if box in trunk else (wish * weight, weight, 1)
        while pools and pools[-1][0] / pools[-1][1] > pool[0] / pool[1]:
            last = pools.pop()
            pool = (last[0] + pool[0], last[1] + pool[1], last[2] + pool[2])
        pools.append(pool)
    starts = [total / weight for total, weight, count in pools for _ in range(count)]
    for box, start, offset in zip(row, starts, offsets, strict=True):
        box.x = start + offset
