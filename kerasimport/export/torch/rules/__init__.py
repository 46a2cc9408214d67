"""One rule for each op. Importing them registers them."""

from kerasimport.export.torch.rules import (
    elementwise,
    loops,
    recurrent,
    reduction,
    shaping,
    spatial,
    training,
)

__all__ = ["elementwise", "loops", "recurrent", "reduction", "shaping", "spatial", "training"]
