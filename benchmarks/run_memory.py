"""The peak resident memory of `kerasimport run` on some rows, and on ten times as many. Linux only."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

MODEL = Path(__file__).resolve().parent.parent / "fixtures" / "cases" / "k215_digits" / "model.h5"
ROWS, BLOCK = 50_000, 1000


def write(path: Path, rows: int) -> None:
    """A block at a time, since a child's peak starts from that of this process."""
    block = np.random.default_rng(0).random((BLOCK, 8, 8, 1), np.float32)
    shape = (rows, *block.shape[1:])
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", shape, block.dtype)
            for start in range(0, rows, BLOCK):
                dataset[start : start + BLOCK] = block
        return
    with path.open("wb") as file:
        content = block.tobytes()
        if path.suffix == ".npy":
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
        else:
            content = "".join(",".join(f"{v:.4f}" for v in row.flat) + "\n" for row in block).encode()
        file.writelines([content] * (rows // BLOCK))


def measure(source: Path) -> str:
    command = [sys.executable, "-m", "kerasimport", "run", MODEL, source, "-o", source.with_stem("y")]
    child = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"kerasimport run failed on {source.name}.")
    return f"{usage.ru_maxrss / 1024:.0f} MiB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"


def main() -> None:
    for suffix in (".npy", ".h5", ".csv"):
        for rows in (ROWS, 10 * ROWS):
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, f"x{suffix}")
                write(source, rows)
                print(
                    f"{suffix:5}{rows:8,} rows ({source.stat().st_size / 2**20:.0f} MiB): {measure(source)}"
                )


if __name__ == "__main__":
    main()
