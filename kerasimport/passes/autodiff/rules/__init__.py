"""Each op's gradient, written with `ops`. Importing this package registers every rule."""

from kerasimport.passes.autodiff.rules import elementwise, loops, reduction, shaping, spatial

__all__ = ["elementwise", "loops", "reduction", "shaping", "spatial"]
