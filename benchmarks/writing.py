"""Time writing one loaded model in one format, in a process of its own, and print the CPU seconds.

Usage: python writing.py MODEL FORMAT
The time includes importing the writer, which users wait for too.
"""

import sys
import tempfile
import time
from pathlib import Path

import kerasimport

model, to = kerasimport.load(sys.argv[1]), sys.argv[2]
with tempfile.TemporaryDirectory() as folder:
    start = time.process_time()
    getattr(model, f"to_{to}")(Path(folder, "net" if to == "torch" else f"net.{to}"))
    print(time.process_time() - start)
