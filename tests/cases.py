"""Loads the fixtures under fixtures/cases, and compares results with what Keras gave."""

import json
import re
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import kerasimport

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "cases"
WARNINGS = tomllib.loads((FOLDER.parent / "warnings.toml").read_text())
TOLERANCE = 1e-4  # Of the largest expected magnitude.


@dataclass(frozen=True)
class Case:
    """case.json may hold `opens` (the file), `load` (arguments), `tolerance`, `rows_interact`, and
    `onnx_refusal` (its words).

    A case may warn only as fixtures/warnings.toml says.
    """

    name: str

    @property
    def folder(self):
        return FOLDER / self.name

    @property
    def facts(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def warnings(self):
        return [words for words, names in WARNINGS.items() if self.name in names]

    @property
    def path(self):
        if "opens" in self.facts:
            return self.folder / self.facts["opens"]
        return next(path for path in sorted(self.folder.glob("model*")) if path.stem == "model")

    @property
    def inputs(self):
        return self._arrays("input_")

    @property
    def outputs(self):
        return self._arrays("output_")

    def load(self, warns=False, **options):
        """`warns` is for a test that gives other options, and looks at the warnings itself."""
        options = self.facts.get("load", {}) | options
        if isinstance(options.get("code"), list):
            options["code"] = [self.folder / path for path in options["code"]]
        for key in ("weights", "converters"):
            if isinstance(options.get(key), str):
                options[key] = self.folder / options[key]
        if (self.folder / "weights.h5").exists():
            options.setdefault("weights", self.folder / "weights.h5")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if warns else "error", kerasimport.KerasImportWarning)
            for words in self.warnings:
                warnings.filterwarnings("ignore", f".*{re.escape(words)}", kerasimport.KerasImportWarning)
            return kerasimport.load(self.path, **options)

    def check(self, got, rows=slice(None)):
        """Assert that `got`, an array or a list, is what Keras gave for these rows."""
        got = got if isinstance(got, list) else [got]
        assert len(got) == len(self.outputs)
        for ours, theirs in zip(got, self.outputs, strict=True):
            assert ours.shape == theirs[rows].shape
            if theirs.dtype.kind == "f":
                assert ours.dtype.kind == "f"
                bound = self.facts.get("tolerance", TOLERANCE) * max(
                    np.abs(theirs[np.isfinite(theirs)]).max(initial=0), 1e-6
                )
                np.testing.assert_allclose(ours, theirs[rows], rtol=0, atol=bound)
            else:
                np.testing.assert_array_equal(
                    ours.astype(str) if theirs.dtype.kind == "U" else ours, theirs[rows]
                )

    def _arrays(self, prefix):
        with np.load(self.folder / "expected.npz") as archive:
            count = sum(name.startswith(prefix) for name in archive.files)
            return [archive[f"{prefix}{number}"] for number in range(count)]

    def __str__(self):
        return self.name


def all_cases():
    return [Case(file.parent.name) for file in sorted(FOLDER.glob("*/case.json"))]
