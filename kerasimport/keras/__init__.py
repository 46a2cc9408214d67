"""Keras's names for running a saved model, without Keras. docs/applications.md lists them.

Import them from here, or call `install()` and leave the application's imports as they are.
"""

import sys

from kerasimport.errors import UsageError
from kerasimport.keras._names import INSTALLED, PACKAGE, Finder, StandIn, other_names

__getattr__ = other_names(__name__)
_finder = Finder(INSTALLED)
sys.meta_path.append(Finder([PACKAGE]))  # So that any submodule of this package imports.


def install() -> None:
    """Have `keras`, `tensorflow`, `tf_keras` and `keras_preprocessing` import as this package does."""
    for name in INSTALLED:
        if not isinstance(sys.modules.get(name), StandIn | None):
            raise UsageError(
                f"The real {name} is already imported. Call kerasimport.keras.install() before any import "
                "that needs it."
            )
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
