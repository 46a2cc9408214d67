"""Makes a model's config, and finds the place of each weight in its weights file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from kerasimport.export.keras3.matching import numbered_group
from kerasimport.export.keras3.pieces import Body, Piece, PieceCall, PieceOutput, entry, known_sizes
from kerasimport.export.keras3.sharing import wrap_shared_layers
from kerasimport.ir import NDArray
from kerasimport.ir.network import unique_name
from kerasimport.ir.types import dtype_text
from kerasimport.spec.entries import Saved
from kerasimport.support.structures import replace_leaves


class EntryWriter:
    def __init__(self, model: Piece) -> None:
        wrap_shared_layers(model)
        assert model.body
        self._root, models = model, list(model.body.models())
        counts = Counter(piece for body in models for piece in body.pieces)
        self._shared = {piece: number for number, piece in enumerate(counts, 1) if counts[piece] > 1}
        self._names = {self._root: legal_name(model.name)}
        for pieces in (list(self._shared), *(body.pieces for body in models)):
            self._name(pieces)

    @property
    def shared(self) -> list[str]:
        """The names of the layers that several models hold, and that have weights."""
        return [self._names[piece] for piece in self._shared if piece.weights or piece.body]

    def config(self) -> Saved:
        return self._entry(self._root)

    def weights(self) -> Iterator[tuple[str, NDArray | None]]:
        """And None for each layer's group. A shared layer has one at the first place where Keras meets it."""
        seen: set[Piece] = set()

        def of(piece: Piece, group: str) -> Iterator[tuple[str, NDArray | None]]:
            seen.add(piece)
            yield f"{group}vars", None
            yield from ((f"{group}{place}", value) for place, value in piece.weights.items())
            counts: dict[str, int] = {}
            for layer in piece.body.pieces if piece.body else ():
                own = "" if layer.is_op else numbered_group(layer.class_name, counts)
                if own and layer not in seen:
                    yield from of(layer, f"{group}layers/{own}/")

        return of(self._root, "")

    def states(self) -> dict[str, str]:
        """For each state of the network, its path by the names of the written layers."""

        def of(body: Body, prefix: str) -> Iterator[tuple[str, str]]:
            for piece in body.pieces:
                path = prefix + self._names[piece]
                yield from ((name, path + below) for name, below in piece.states.items())
                yield from of(piece.body, f"{path}/") if piece.body else ()

        assert self._root.body
        return dict(of(self._root.body, ""))

    def _name(self, pieces: list[Piece]) -> None:
        taken = {self._names[piece] for piece in pieces if piece in self._names}
        repeats: Counter[str] = Counter()  # Where to go on numbering, since an unrolled loop has thousands.
        for piece in sorted(pieces, key=lambda piece: not piece.is_original):
            if piece not in self._names:
                stem = legal_name(piece.name)
                name = f"{stem}_{repeats[stem]}" if repeats[stem] else stem
                repeats[stem] += 1
                self._names[piece] = unique_name(name, taken)
                taken.add(self._names[piece])

    def _entry(self, piece: Piece) -> Saved:
        config = {"name": self._names[piece], **_with_legal_names(piece.config)}
        saved = entry(piece.class_name, config, piece.module)
        if piece in self._shared:
            saved["shared_object_id"] = self._shared[piece]
        if body := piece.body:
            if body.is_sequential:
                config["layers"] = list(map(self._entry, body.pieces))
                saved["build_config"] = {"input_shape": body.pieces[0].config["batch_shape"]}
            else:
                config |= self._functional(body)
        return saved

    def _functional(self, body: Body) -> Saved:
        calls: dict[Piece, list[PieceCall]] = defaultdict(list)
        numbers = {}
        for use in body.uses:
            numbers[use] = len(calls[use.piece])
            calls[use.piece].append(use)

        def history(x: PieceOutput) -> list[object]:
            return [self._names[x.use.piece], numbers[x.use], x.index]

        def end(x: PieceOutput) -> list[object]:
            # Here alone, Keras counts a functional model's own graph as its first call.
            return [
                self._names[x.use.piece],
                numbers[x.use] + (x.use.piece.class_name == "Functional"),
                x.index,
            ]

        def tensor(x: PieceOutput) -> Saved:
            config = {
                "shape": known_sizes(x.type),
                "dtype": dtype_text(x.type.dtype),
                "keras_history": history(x),
            }
            return {"class_name": "__keras_tensor__", "config": config}

        def node(use: PieceCall) -> Saved:
            args, kwargs = replace_leaves(_encoded([list(use.args), dict(use.kwargs)]), PieceOutput, tensor)
            return {"args": args, "kwargs": kwargs}

        layers = [
            self._entry(piece)
            | {"name": self._names[piece], "inbound_nodes": [node(use) for use in calls[piece] if use.args]}
            for piece in body.pieces
        ]
        inputs, outputs = replace_leaves([body.inputs, body.outputs], PieceOutput, end)
        return {"layers": layers, "input_layers": inputs, "output_layers": outputs}


def legal_name(name: str) -> str:
    """Keras takes no slash, PyTorch no dot, and TensorFlow little but letters, digits and dashes."""
    return re.sub(r"^(?![A-Za-z0-9])", "layer", re.sub(r"[^A-Za-z0-9_-]", "_", name))


def _with_legal_names(config: Saved) -> Saved:
    def legal(key: str, value: object) -> object:
        if isinstance(value, dict):
            return _with_legal_names(value)
        if isinstance(value, list) and key in ("cells", "layers"):
            return [legal(key, each) for each in value]
        return legal_name(value) if key == "name" and isinstance(value, str) else value

    return {key: legal(key, value) for key, value in config.items()}


def _encoded(value: object) -> object:
    match value:
        case np.ndarray():
            return {"class_name": "__numpy__", "config": {"value": value.tolist(), "dtype": str(value.dtype)}}
        case slice():
            bounds = {"start": value.start, "stop": value.stop, "step": value.step}
            return {"class_name": "__slice__", "config": bounds}
        case list() | tuple():
            return [_encoded(each) for each in value]
        case dict():
            return {key: _encoded(each) for key, each in value.items()}
    return value
