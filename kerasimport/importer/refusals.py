"""The errors for a file that cannot be loaded as it is, each with the way to go on."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from kerasimport.binding.opening import OpenedModel
from kerasimport.binding.store import list_tensors
from kerasimport.errors import BadFileError, KerasImportError, MissingCodeError
from kerasimport.importer.lowering import Lowering
from kerasimport.support.naming import SOURCE_SUFFIXES

_WIDEST_COLUMN = 40
_ARCHITECTURES = (".json", ".yaml", ".yml")
_MOST_SEARCHED = 200
_LARGEST_SEARCHED = 2**24
_MOST_NAMED = 5


def refusal(lowering: Lowering, label: str) -> KerasImportError:
    """One error that lists every problem."""
    problems = lowering.problems
    count = f"{len(problems)} layer{'s' * (len(problems) != 1)}"
    names = min(max(len(problem.layer) for problem in problems), _WIDEST_COLUMN)
    classes = min(max(len(problem.class_name) for problem in problems), _WIDEST_COLUMN)
    lines = [f"{label} (Keras {lowering.spec.writer.release.name}) has {count} that cannot be imported:"]
    lines += [f"  {p.layer:{names}}  {p.class_name:{classes}}  {p.error}" for p in problems]
    if keys := [p.error.key for p in problems if isinstance(p.error, MissingCodeError)]:
        lines += ask_for_code(label, [key[1] for key in keys if key])
        lines.append(
            f"Where the code is lost, `kerasimport inspect {label} --scaffold > layers.py` writes a start; "
            "pass it with --converters layers.py."
        )
    if lowering.network.activations:
        lines.append("--outputs LAYER, or outputs=, takes only the part that leads to a layer.")
    # A damaged file outranks a gap in what is supported.
    first = min((problem.error for problem in problems), key=lambda error: error.exit_status)
    kind = next(each for each in type(first).__mro__ if each.__module__ == KerasImportError.__module__)
    error: KerasImportError = kind("\n".join(lines))
    error.__cause__ = first.__cause__
    return error


def ask_for_code(label: str, names: Collection[str]) -> list[str]:
    """`names` are those of the missing classes and functions."""
    words = "|".join(re.escape(name) for name in names if name.isidentifier()) or "(?!)"
    mentioning = _scripts_beside(label, rf"\b({words})\b", rf"(class|def) +({words})\b")
    return [
        "Give the script or notebook that has the code. It is read, and never run:",
        f"  kerasimport convert {label} --code {mentioning[0] if mentioning else 'FILE.py'}",
        "In Python, that is load(..., code=[...]).",
        *[f"These files beside the model mention it: {', '.join(mentioning)}."] * bool(mentioning),
    ]


def weights_only(saved: OpenedModel, label: str) -> BadFileError:
    tensors = saved.store.tensors() if saved.store else []
    beside = [file for file in _files_beside(label) if file.suffix.lower() in _ARCHITECTURES]
    beside = [file for file in beside if _holds(file, r"class_name") and _holds(file, r"layers|config")]
    beside.sort(key=lambda file: file.name.partition(".")[0] != Path(label).name.partition(".")[0])
    scripts = _scripts_beside(label, r"\b(Sequential|Model)\b", re.escape(Path(label).name))
    lines = [
        f"{label} holds weights only, and no architecture. Its {len(tensors)} tensors:",
        "  " + list_tensors(tensors, 20, "\n  "),
        "Give the script or notebook that builds the model. It is read, and never run:",
        f"  kerasimport convert {label} --code {scripts[0] if scripts else 'FILE.py'}",
        *[f"These files beside it make a model: {', '.join(scripts)}."] * bool(scripts),
        "Or name the architecture (JSON from model.to_json(), or YAML) as the model, and this as weights:",
        f"  kerasimport convert {beside[0] if beside else 'ARCHITECTURE.json'} --weights {label}",
        *[f"An architecture lies beside it: {', '.join(file.name for file in beside[:10])}."] * bool(beside),
        "In Python, that is load(..., code=[...]), or load(architecture, weights=...).",
    ]
    return BadFileError("\n".join(lines))


def _files_beside(label: str) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        yield from sorted(Path(label).parent.iterdir()) if Path(label).exists() else ()


def _scripts_beside(label: str, wanted: str, preferred: str) -> list[str]:
    scripts = [file for file in _files_beside(label) if file.suffix.lower() in SOURCE_SUFFIXES]
    found = [file for file in scripts[:_MOST_SEARCHED] if _holds(file, wanted)]
    return list(map(str, sorted(found, key=lambda file: not _holds(file, preferred))[:_MOST_NAMED]))


def _holds(file: Path, pattern: str) -> bool:
    with suppress(OSError):
        is_plain = file.is_file() and file.stat().st_size <= _LARGEST_SEARCHED
        return is_plain and bool(re.search(pattern.encode(), file.read_bytes().replace(b"\0", b"")))
    return False
