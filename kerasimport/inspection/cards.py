"""Groups a model's layers into the cards of its drawing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from kerasimport.inspection.layout import CHARACTER_WIDTH, LINE_HEIGHT, MARGIN, Box
from kerasimport.inspection.summary import LayerSummary, Port, Summary
from kerasimport.inspection.wording import shapes_text, width_of, window_text
from kerasimport.support.printing import printable

_LONGEST_LABEL = 44
# These keep their input's shape and are rarely the point, so they join the card of the layer before them.
_MINOR = re.compile(r"Normalization|Activation|ReLU|ELU|Softmax|Dropout|Noise")
_KINDS = {
    "convolution": r"Conv(?!LSTM)|LocallyConnected",
    "recurrent": r"LSTM|GRU|RNN|Bidirectional",
    "dense": r"Dense|Embedding|Attention|Highway",
    "pooling": r"Pooling|Sampling[123]D|Resizing",
    "merge": r"^(Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot|Merge)$",
    "model": r"^(Model|Functional|Sequential)$",
}


class Line(NamedTuple):
    left: str
    right: str
    layer: LayerSummary | None = None


@dataclass(eq=False)
class Card(Box):
    kind: str = "other"
    lines: list[Line] = field(default_factory=list)
    repeats: Box | None = None  # The card at the end of the column before, for which this one stands.

    def fit(self) -> Self:
        """Shorten long labels, and take the size that the lines need."""
        self.lines = [line._replace(left=_short(line.left), right=_short(line.right)) for line in self.lines]
        widths = [width_of(line.left) + width_of(line.right) + 2 * bool(line.right) for line in self.lines]
        self.width = max(widths) * CHARACTER_WIDTH + 2 * MARGIN
        self.height = len(self.lines) * LINE_HEIGHT + 4
        return self


def panels(summary: Summary) -> dict[str | None, list[Card]]:
    """The cards of the model, then those of each nested model by its path. Sources come first."""
    children: dict[str | None, list[LayerSummary]] = defaultdict(list)
    for layer in summary.layers:
        children[layer.parent].append(layer)
    graphs = {parent: layers for parent, layers in children.items() if any(x.inputs for x in layers)}
    wrapped = {parent: layers for parent, layers in children.items() if parent not in graphs}
    return {
        parent: _cards(layers, wrapped, *(([], []) if parent else (summary.inputs, summary.outputs)))
        for parent, layers in graphs.items()
    }


def continuation(card: Box) -> Card:
    """Stands for `card` at the top of the next column."""
    assert isinstance(card, Card)
    name = next((line.right for line in reversed(card.lines) if line.layer), card.lines[0].right)
    return Card(0, 0, kind="continued", lines=[Line(f"after {name}", "")], repeats=card).fit()


def _cards(
    layers: Sequence[LayerSummary],
    wrapped: dict[str | None, list[LayerSummary]],
    inputs: Sequence[Port],
    outputs: Sequence[Port],
) -> list[Card]:
    uses = Counter([*(name for layer in layers for name in layer.inputs), *(y.layer for y in outputs)])
    prefix = f"{layers[0].parent}/" if layers[0].parent else ""
    names, shapes = {layer.name for layer in layers}, {x.layer: x for x in inputs}
    card_of: dict[str | None, Card] = {
        name: _port_card("Input", name.removeprefix(prefix), shapes.get(name))
        for name in uses
        if name and name not in names
    }
    for layer in _in_order(layers):
        sources = list(dict.fromkeys(card_of[name] for name in layer.inputs if name in card_of))
        inner = _inner_layers(layer, wrapped)
        faulty = any(x.problem for x in [layer, *inner])
        lines = [_line(layer, prefix), *(_line(x, f"{x.parent}/", "  ") for x in inner)]
        later = [name for name in layer.inputs if name not in card_of]
        lines += [Line("also called on", name.removeprefix(prefix)) for name in later]
        follows = len(layer.inputs) == len(sources) == 1 and uses[layer.inputs[0]] == 1
        is_minor = _MINOR.search(layer.class_name) and not faulty
        if follows and is_minor and sources[0].kind not in ("port", "fault"):
            card_of[layer.name] = sources[0]
            sources[0].lines += lines
        else:
            kind = "fault" if faulty else _kind([layer, *inner])
            card_of[layer.name] = Card(0, 0, [*sources], kind=kind, lines=lines)
    cards = list(dict.fromkeys(card_of.values()))
    for card in cards:
        if card.kind != "port":
            card.lines.append(_footer(card, names))
    for y in outputs:
        cards.append(_port_card("Output", y.name, y))
        cards[-1].sources = [card_of[y.layer]] if y.layer in card_of else []
    return [card.fit() for card in cards]


def _in_order(layers: Sequence[LayerSummary]) -> list[LayerSummary]:
    """Each layer after its inputs. A shared layer that closes a circle waits only for its first."""
    pending = {layer.name: layer for layer in layers}
    ordered: list[LayerSummary] = []
    while pending:
        before = len(ordered)
        for layer in list(pending.values()):
            if not any(name in pending for name in layer.inputs):
                ordered.append(pending.pop(layer.name))
        if len(ordered) == before:
            started = (x for x in pending.values() if x.inputs[0] not in pending)
            ordered.append(pending.pop(next(started, next(iter(pending.values()))).name))
    return ordered


def _inner_layers(layer: LayerSummary, wrapped: dict[str | None, list[LayerSummary]]) -> list[LayerSummary]:
    return [x for inner in wrapped.get(layer.name, []) for x in [inner, *_inner_layers(inner, wrapped)]]


def _line(layer: LayerSummary, prefix: str, indent: str = "") -> Line:
    words = [layer.class_name, window_text(layer.window) if layer.window else None, layer.activation]
    words += [layer.window.mode] if layer.window and layer.window.mode != "truncate" else []
    return Line(indent + " ".join(filter(None, words)), layer.name.removeprefix(prefix), layer)


def _footer(card: Card, outer: set[str]) -> Line:
    layers = [line.layer for line in card.lines if line.layer]
    shapes = [layer.output_shapes for layer in layers if layer.name in outer][-1]
    count = sum(layer.parameters for layer in layers)
    result = "cannot be imported" if card.kind == "fault" else shapes_text(shapes) or "shape unknown"
    return Line(result, f"{count:,} params" if count else "")


def _port_card(role: str, name: str, port: Port | None) -> Card:
    details = [Line(shapes_text([port.shape]), port.dtype or "")] if port and port.shape is not None else []
    return Card(0, 0, kind="port", lines=[Line(role, name), *details])


def _kind(layers: Sequence[LayerSummary]) -> str:
    kinds = (kind for x in layers for kind, pattern in _KINDS.items() if re.search(pattern, x.class_name))
    return next(kinds, "other")


def _short(text: str) -> str:
    text, half = printable(text), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"
