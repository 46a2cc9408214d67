"""Computes ops whose operands are all constant, with the executor's own kernels."""

import numpy as np

from kerasimport.ir import Op, Size, Tensor
from kerasimport.ir.primitives import Broadcast, Constant, constant_value
from kerasimport.ir.sizes import product
from kerasimport.kernels import KERNELS
from kerasimport.passes.specialize import has_unknowns

# A result may be this much larger than its operands. Beyond that it would only bloat the model.
_GROWTH = 2**16


def evaluate(op: Op, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    values = [value for x in inputs if (value := constant_value(x)) is not None]
    if len(values) != len(inputs) or type(op) not in KERNELS or has_unknowns(op):
        return None
    types = op.infer(*(x.type for x in inputs))
    wanted = types if isinstance(types, tuple) else (types,)
    size = sum(product(result.shape) for result in wanted)
    if isinstance(size, Size) or size > sum(value.size for value in values) + _GROWTH:
        return None
    with np.errstate(all="ignore"):
        results = KERNELS[type(op)](np, op, *values)
    arrays = results if isinstance(results, tuple) else (results,)
    copy = isinstance(op, Broadcast) or None
    return tuple(Constant(np.array(a, t.dtype, copy=copy))() for a, t in zip(arrays, wanted, strict=True))
