"""The little that can be told of unknown data: how the source names it, its shape, and what may change it."""

import ast
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerasimport.interpreter.source.blocks import Place
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.interpreter.source.unknowns import Unknown, glob_of

CHANGING_METHODS = frozenset(
    """append extend insert pop popitem remove clear sort reverse update setdefault add discard fill fit
    fit_transform fit_on_texts adapt""".split()  # noqa: SIM905
)
_REORDERING = ("shuffle", "heappush", "heapify", "heappop", "insort")
# Packages whose functions leave the lists that they are given alone. Any other may be the author's own.
_PUBLIC = sys.stdlib_module_names | set(
    """IPython PIL comet_ml cv2 flask gensim google gradio gym h5py imageio imutils joblib librosa loguru
    matplotlib mlflow neptune nltk pandas plotly pylab rich scipy seaborn skimage sklearn streamlit tabulate
    termcolor torch tqdm wandb yaml""".split()  # noqa: SIM905
)
_ELEMENTWISE = ("+", "-", "*", "/", "/2", "//")


def missing_module(python: SourceSemantics, name: str) -> Unknown:
    return Unknown(hash(name), python.place, _why_missing(name), text=name.rpartition(".")[2], path=name)


def is_public(path: str) -> bool:
    return path.partition(".")[0] in _PUBLIC


def _why_missing(path: str) -> str:
    package = path.partition(".")[0]
    if package == "tensorflow_probability":
        return f"{path:.100} is TensorFlow Probability's, whose layers and distributions are not supported"
    if package in _PUBLIC:
        return f"{path:.100} is never run"
    return f"{path:.100} is not in the code that is given. If it is yours, add its file with --code"


def attribute(python: SourceSemantics, owner: Unknown, name: str) -> object:
    text = f"{owner.text}.{name}"[-200:] if owner.text else ""
    if owner.path:
        path = f"{owner.path}.{name}"[:200]
        return Unknown(hash(path), python.place, _why_missing(path), text=text, path=path)
    member = python.derived(".", owner, name, text=text)
    member.attribute = name
    return owner.shape if name == "shape" and owner.shape and python.settled(member) is member else member


def operated(python: SourceSemantics, symbol: str, operands: Sequence[object]) -> Unknown:
    first, last = operands[0], operands[-1]
    is_item = symbol == "[]" and isinstance(first, Unknown) and first.text
    text = f"{getattr(first, 'text', '')}[{_key_text(last)}]" if is_item and _key_text(last) else ""
    result = python.derived(symbol, *operands, text=text)
    if symbol in ("+", "/"):
        result.pattern = glob_of([first, "/" * (symbol == "/"), last])
    elif symbol == "%" and isinstance(first, str):
        result.pattern = re.sub(r"%[-\d.]*[a-z]", "*", first)
    if symbol in ("+", "-", "*") and type(last) is int and last:
        result.undo = lambda size: size / last if symbol == "*" else size + (last if symbol == "-" else -last)
    elif symbol in ("+", "*") and type(first) is int and first:
        result.undo = lambda size: size / first if symbol == "*" else size - first
    if symbol in _ELEMENTWISE and isinstance(first, Unknown) and isinstance(last, int | float):
        result.shape = first.shape
    return result


def _key_text(key: object) -> str:
    if (
        isinstance(key, slice)
        and key.step is None
        and all(isinstance(n, int | None) for n in (key.start, key.stop))
    ):
        return f"{key.start or ''}:{'' if key.stop is None else key.stop}"
    return repr(key) if isinstance(key, int | str) else ""


def length(python: SourceSemantics, value: Unknown) -> object:
    if value.text and isinstance(shape := python.settled(attribute(python, value, "shape")), tuple) and shape:
        return shape[0]
    return python.derived("len", value, text=f"len({value.text})" if value.text else "")


def call(
    python: SourceSemantics, callee: Unknown, args: Sequence[object], kwargs: Mapping[str, object]
) -> Unknown:
    if callee.path:
        result = python.unknown(callee.reason, *args, *kwargs.values())
        result.is_gap = True
        result.is_tensor |= callee.path.startswith("tensorflow_")
        if not is_public(callee.path) or callee.path.endswith(_REORDERING):
            for value in (*args, *kwargs.values()):
                python.heap.spoil(value, result)
        return result
    result = python.unknown("", callee, *args, *kwargs.values())
    owner = callee.parents[0] if callee.attribute and callee.parents else None
    if owner and (callee.attribute in CHANGING_METHODS or kwargs.get("inplace")):
        changed(python, owner)
    elif owner and callee.attribute == "reshape":
        result.shape = _shape(python, args[0] if len(args) == 1 else args)
    elif owner and callee.attribute in ("astype", "copy"):
        result.shape = owner.shape
    return result


def shaped(
    python: SourceSemantics, path: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> Unknown | None:
    """The result of a library's function that is unknown, but whose shape its arguments tell."""
    first, name = args[0] if args else None, path.rpartition(".")[2]
    if path.startswith("numpy.random.") and (name in ("rand", "randn", "random") or "size" in kwargs):
        shape = _shape(python, kwargs.get("size", first if name == "random" else args))
        return replace(python.unknown("it is drawn at random"), shape=shape)
    if isinstance(first, Unknown) and path == "numpy.reshape" and len(args) == 2:
        return replace(python.unknown("", *args), shape=_shape(python, args[1]))
    if (
        isinstance(first, Unknown)
        and first.shape
        and name in ("convert_to_tensor", "cast", "array", "constant")
    ):
        return replace(python.unknown("", *args), shape=first.shape)
    return None


def _shape(python: SourceSemantics, sizes: object) -> tuple[object, ...] | None:
    if not isinstance(sizes, list | tuple):
        return None
    return (
        tuple(python.unknown("it is a size of the data") if size == -1 else size for size in sizes)
        if all(isinstance(size, int | Unknown) for size in sizes)
        else None
    )


def fields_as_stars(template: str) -> str:
    return re.sub(r"\{[^{}]*\}", "*", template)


def changed(python: SourceSemantics, value: Unknown) -> None:
    """What is found out of it from here on says nothing of what it was before."""
    value.key = hash((value.key, python.place))


def target_text(place: Place, name: str) -> str:
    """How the statement at `place` spells the attribute that it assigns to."""
    targets = place.node.targets if isinstance(place.node, ast.Assign) else []
    return next((ast.unparse(each) for each in targets if getattr(each, "attr", None) == name), "")
