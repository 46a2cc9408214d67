"""Builds C++ for the host."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
# The checked longjmp refuses to switch stacks. host.h answers the alignment checks itself.
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-U_FORTIFY_SOURCE", "-fsanitize=alignment", "-Wno-unknown-pragmas"]


@cache
def build(source):
    """A library whose calls keep the GIL, which guards its state."""
    folder = tempfile.TemporaryDirectory()
    built, linked = f"{folder.name}/code.o", f"{folder.name}/code.so"
    command = ["g++", *FLAGS, "-Wall", "-Werror", "-I", HERE, "-x", "c++", "-c", "-", "-o", built]
    subprocess.run(command, input=source, text=True, check=True)
    subprocess.run(["g++", "-shared", built, "-o", linked], check=True)
    library = ctypes.PyDLL(linked)
    library.folder = folder
    return library
