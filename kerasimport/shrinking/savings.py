"""A smaller file's size and speed, beside those of the float32 file."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from kerasimport.check.onnx_file import OnnxFile
from kerasimport.check.probe import Probe, count_rows
from kerasimport.check.wiring import Wiring
from kerasimport.export.pipeline import Draft, write_draft
from kerasimport.importer.lowered import LoweredModel

_SECONDS, _LEAST_TURNS, _MOST_TURNS = 0.5, 4, 50


def savings(dtype: str, small: Path, full: Path, wiring: Wiring, probe: Probe) -> str:
    if not (probe.network.states or probe.model.rows_interact):
        probe = probe.on_rows(range(wiring.rows or 1))
    size, before = _size(small), _size(full)
    seconds, earlier = _quickest(
        [OnnxFile(path, "The export", 1, is_ours=True) for path in (small, full)], wiring, probe
    )
    return (
        f"In {dtype}, the file's size is {_in_words(size)}, {size / before:.0%} of float32's "
        f"{_in_words(before)}. Its speed is {earlier / seconds:.2f} times float32's: {seconds * 1e3:.3g} ms "
        f"against {earlier * 1e3:.3g} ms for {count_rows(probe.rows)}, in ONNX Runtime on one core."
    )


def float16_savings(model: LoweredModel, draft: Draft, wiring: Wiring, probe: Probe) -> str:
    options = replace(draft.target.options, dtype="float32", keep_io_dtype=False)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = write_draft(model, options, Path(folder, draft.path.name)).path
        return savings("float16", draft.path, path, wiring, probe)


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, path.with_name(f"{path.name}.data")) if file.exists())


def _in_words(size: int) -> str:
    return f"{size / 1e3:,.1f} kB" if size < 1e6 else f"{size / 1e6:,.2f} MB"


def _quickest(files: Sequence[OnnxFile], wiring: Wiring, probe: Probe) -> list[float]:
    """They take turns, so that other work on the machine slows them alike."""
    times: list[list[float]] = [[] for _ in files]
    while len(times[0]) < (_MOST_TURNS if sum(map(sum, times)) < _SECONDS else _LEAST_TURNS):
        for file, taken in zip(files, times, strict=True):
            start = time.perf_counter()
            wiring.run(file, probe)
            taken.append(time.perf_counter() - start)
    return list(map(min, times))
