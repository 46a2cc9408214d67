"""How each op of the IR is written in Keras 3. Importing this fills `sheet.RULES`."""

from kerasimport.export.keras3.rules import elementwise, loops, reduction, shaping, sizes, spatial, weighted

__all__ = ["elementwise", "loops", "reduction", "shaping", "sizes", "spatial", "weighted"]
