"""Measures how many damaged exports the check catches, and whether it ever fails a right one.

    python benchmarks/mutations.py fixtures/cases [MORE FOLDERS] [--match GLOB] [--most N] [--quick]

A case is a folder with a model, `expected.npz` (`input_0`, ..., `output_0`, ...) and `case.json`. Each float
tensor of its export is damaged in turn. A mutant counts if, on the stored inputs, it moves an output element
by 1% of itself plus 1e-6. It is caught if `verify(model, onnx=mutant)` fails on its own random inputs.
"""

import argparse
import fnmatch
import json
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx import numpy_helper

import kerasimport
from kerasimport.check import file_check
from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.probe import probe_on
from kerasimport.check.stored import read_stored
from kerasimport.workflows import verification

DAMAGE = 0.1


def facts_of(case: Path) -> dict:
    return json.loads((case / "case.json").read_text())


def load(case: Path) -> kerasimport.Model:
    facts = facts_of(case)
    options = facts.get("load", {})
    options |= {
        key: case / options[key] for key in ("weights", "converters") if isinstance(options.get(key), str)
    }
    models = (path for path in case.glob("model*") if path.name.partition(".")[0] == "model")
    source = case / facts["model_file"] if "model_file" in facts else max(models)
    if (case / "weights.h5").exists():
        options.setdefault("weights", case / "weights.h5")
    return kerasimport.load(source, **options)


def mutants(export: Path, most: int | None, rng: np.random.Generator) -> Iterator[tuple[str, Path]]:
    """In turn, a tensor grows by 10% as a whole, or each of its elements grows or shrinks by 10%."""
    model, path = onnx.load(export), export.with_name("mutant.onnx")
    tensors = [
        tensor for tensor in model.graph.initializer if numpy_helper.to_array(tensor).dtype.kind == "f"
    ]
    for number, place in enumerate(rng.permutation(len(tensors))[:most]):
        tensor = tensors[place]
        values = numpy_helper.to_array(tensor)
        signs = rng.choice([-1, 1], values.shape) if number % 2 else 1
        tensor.CopyFrom(
            numpy_helper.from_array(np.asarray(values * (1 + DAMAGE * signs), values.dtype), tensor.name)
        )
        onnx.save(model, path)
        yield f"{tensor.name} {list(values.shape)}", path
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def is_moved(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    pairs = [
        (a.astype(float), b.astype(float)) for a, b in zip(before, after, strict=True) if a.dtype.kind != "O"
    ]
    with np.errstate(invalid="ignore"):
        return any(a.shape != b.shape or (np.abs(b - a) > 0.01 * np.abs(a) + 1e-6).any() for a, b in pairs)


@contextmanager
def shortcuts() -> Iterator[None]:
    """For the mutants of one model: make the seeded inputs once, and do not look for the layer at fault."""
    made, make = [], verification.random_data

    def once(*arguments: object, **options: object) -> object:
        made[:] = made or [make(*arguments, **options)]
        return made[0]

    with (
        mock.patch.object(verification, "random_data", once),
        mock.patch.object(file_check._FileCheck, "_locate"),
    ):
        yield


def measure(case: Path, folder: Path, most: int | None) -> Iterator[tuple[str, str]]:
    """An outcome for the right export and for each mutant, with what it is about."""
    export, stored = folder / "export.onnx", case / "expected.npz"
    try:
        model = load(case)
        model.to_onnx(export)
        inputs = read_stored(stored, model.lowered.network, kerasimport.Limits()).inputs
        sources = probe_on(model.lowered, inputs).sources
    except kerasimport.KerasImportError:
        yield "no export", ""
        return
    report = kerasimport.verify(model, onnx=export, threads=1)
    yield (
        "right export passes" if report.passed else "RIGHT EXPORT FAILS",
        "" if report.passed else str(report),
    )
    report = kerasimport.verify(model, stored, onnx=export, threads=1)
    yield (
        "stored outputs pass" if report.passed else "STORED OUTPUTS FAIL",
        "" if report.passed else str(report),
    )
    right = OnnxFile(export, "export", threads=1)(sources)
    for name, mutant in mutants(export, most, np.random.default_rng(0)):
        try:
            counts = is_moved(right, OnnxFile(mutant, name, threads=1)(sources))
        except kerasimport.KerasImportError:  # It cannot run, which no check could miss.
            counts = False
        if not counts:
            yield "mutant does not count", name
        else:
            yield (
                "mutant caught"
                if kerasimport.verify(model, onnx=mutant, threads=1).failed
                else "MUTANT MISSED",
                name,
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--match", default="*", help="a glob on the case's name")
    parser.add_argument("--most", type=int, help="how many tensors of each export to damage [default: all]")
    parser.add_argument("--quick", action="store_true", help=shortcuts.__doc__)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", kerasimport.KerasImportWarning)
    counts: Counter[str] = Counter()
    for case in sorted(file.parent for root in arguments.folders for file in root.rglob("case.json")):
        is_runnable = (case / "expected.npz").exists() and "code" not in facts_of(case)
        if is_runnable and fnmatch.fnmatch(case.name, arguments.match):
            with tempfile.TemporaryDirectory() as folder, shortcuts() if arguments.quick else nullcontext():
                for outcome, detail in measure(case, Path(folder), arguments.most):
                    counts[outcome] += 1
                    if outcome.isupper():
                        print(f"{outcome}: {case.name}: {detail}", flush=True)
    for outcome, count in sorted(counts.items()):
        print(f"{count:6}  {outcome}")
    counted = counts["mutant caught"] + counts["MUTANT MISSED"]
    if counted:
        print(f"{counts['mutant caught'] / counted:.2%} of {counted} counted mutants were caught.")
    return int(counts["RIGHT EXPORT FAILS"] > 0 or counts["MUTANT MISSED"] > 0.005 * counted)


if __name__ == "__main__":
    sys.exit(main())
