"""The rows on which a file is calibrated and judged."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kerasimport.check.file_data import Samples
from kerasimport.check.probe import Probe, count_rows, probe_on
from kerasimport.check.random_inputs import random_probe
from kerasimport.check.tolerance import has_rows
from kerasimport.check.wiring import Wiring
from kerasimport.errors import DataError
from kerasimport.importer.lowered import LoweredModel
from kerasimport.ir import NDArray
from kerasimport.limits import Limits

_MOST_ROWS, _MOST_BYTES = 2_000, 2**29
_RANDOM_ROWS, _RANDOM_BYTES = 256, 2**24
_SMALL_MODEL = 100_000  # Weights. It can afford the most rows, so that chance decides less.
_BATCH_BYTES, _BATCH_ROWS = 2**21, 128

_Unit = list[NDArray]  # The sources of one row, or of a batch that cannot be divided.


class DrawnRows(NamedTuple):
    label: str
    probes: list[Probe]


def given_rows(model: LoweredModel, samples: Samples, wiring: Wiring) -> DrawnRows:
    units = _draw(model, samples, wiring)
    return _rows(model, wiring, units, f"of {samples.label}")


def halves(model: LoweredModel, samples: Samples, wiring: Wiring) -> tuple[DrawnRows, DrawnRows]:
    """One to calibrate on, and one that calibration does not see. No row is in both."""
    units, label = _draw(model, samples, wiring), samples.label
    if len(units) < 2:
        unit = "rows" if _is_divisible(model, wiring) else "batches"
        raise DataError(
            f"Calibration needs at least 2 different {unit}, since it holds half of them back to judge the "
            f"result, and {label} has {len(units)}. A few hundred are better."
        )
    seen = _rows(model, wiring, units[1::2], f"of {label} that calibration saw")
    return seen, _rows(model, wiring, units[::2], f"of {label} that calibration did not see")


def random_rows(model: LoweredModel, wiring: Wiring, limits: Limits) -> DrawnRows:
    tensors, sizes = wiring.computed(model.network), wiring.sizes()
    probe = random_probe(model, tensors, limits, sizes=sizes, working_range_only=True)
    if _is_divisible(model, wiring) and not model.rows_interact:
        rows = _RANDOM_BYTES * probe.rows // max(_bytes(probe.sources), 1)
        is_small = sum(value.size for value in (model.values or {}).values()) < _SMALL_MODEL
        sizes["batch"] = max(min(rows, _MOST_ROWS if is_small else _RANDOM_ROWS), probe.rows)
        probe = random_probe(model, tensors, limits, sizes=sizes, working_range_only=True)
    return DrawnRows(f"{count_rows(probe.rows)} of seeded random inputs", [probe])


def _draw(model: LoweredModel, samples: Samples, wiring: Wiring) -> list[_Unit]:
    """Those with the lowest hashes: a fair draw, without repeats, whatever the data's order."""
    drawn: dict[bytes, _Unit] = {}
    for batch in samples.batches:
        probe = probe_on(model, batch)
        if not wiring.takes(probe):
            raise DataError(f"The export fixes other sizes than those of {samples.label}.")
        if not all(np.isfinite(x).all() for x in probe.sources if x.dtype.kind == "f"):
            raise DataError(f"8 bits cannot hold NaN or infinity, and {samples.label} has some.")
        for unit in _units(probe, _is_divisible(model, wiring)):
            drawn[_digest(unit)] = unit
        most = max(min(_MOST_ROWS, _MOST_BYTES // max(map(_bytes, drawn.values()), default=1)), 2)
        drawn = {digest: drawn[digest] for digest in sorted(drawn)[:most]}
    if not drawn:
        raise DataError(f"There are no rows in {samples.label}.")
    return list(drawn.values())


def _is_divisible(model: LoweredModel, wiring: Wiring) -> bool:
    network = model.network
    takes_any_rows = wiring.rows is None or wiring.takes_any_rows(model)
    return takes_any_rows and not network.states and all(map(has_rows, network.inputs.values()))


def _units(probe: Probe, is_divisible: bool) -> Iterator[_Unit]:
    if not is_divisible:
        yield probe.sources
    for row in range(probe.rows * is_divisible):
        yield [x[row : row + 1].copy() for x in probe.sources]


def _digest(unit: _Unit) -> bytes:
    return hashlib.sha256(
        b"".join((x.astype(str) if x.dtype == object else x).tobytes() for x in unit)
    ).digest()


def _bytes(unit: Sequence[NDArray]) -> int:
    return max(sum(x.nbytes for x in unit), 1)


def _rows(model: LoweredModel, wiring: Wiring, units: list[_Unit], source: str) -> DrawnRows:
    def shapes(unit: _Unit) -> list[tuple[int, ...]]:
        return [x.shape for x in unit]

    probes = []
    for _, group in groupby(sorted(units, key=shapes), shapes):
        alike = list(group)
        size = min(_BATCH_ROWS, _BATCH_BYTES // _bytes(alike[0])) if _is_divisible(model, wiring) else 1
        for start in range(0, len(alike), size or 1):
            batch = zip(*alike[start : start + (size or 1)], strict=True)
            probes.append(Probe(model, [np.concatenate(xs) if size > 1 else xs[0] for xs in batch]))
    return DrawnRows(f"{count_rows(sum(probe.rows for probe in probes))} {source}", probes)
