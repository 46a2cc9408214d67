"""What each op computes, written against an array namespace so that numpy and CuPy both run it."""

import importlib
import pkgutil

from kerasimport.kernels.table import KERNELS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["KERNELS"]
