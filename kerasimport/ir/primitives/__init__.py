"""The typed ops. Each needs a rule in every interpreter: executor, ONNX and gradient."""

from kerasimport.ir.primitives.elementwise import (
    Activation,
    Binary,
    Cast,
    Elementwise,
    Identity,
    StopGradient,
    Unary,
    Where,
)
from kerasimport.ir.primitives.leaves import Constant, Input, Parameter, Range, SizeValue, constant_value
from kerasimport.ir.primitives.loops import Loop, While
from kerasimport.ir.primitives.recurrent import Cell, Direction, Recurrent, Scan
from kerasimport.ir.primitives.reduction import (
    ArgReduce,
    CumSum,
    LayerNorm,
    MatMul,
    Reduce,
    Softmax,
    SumRows,
    TopK,
)
from kerasimport.ir.primitives.selection import Nonzero, RangeTo, Suppress
from kerasimport.ir.primitives.shaping import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reshape,
    Slice,
    TakeAlong,
    Transpose,
)
from kerasimport.ir.primitives.spatial import Conv, ConvTranspose, Interpolate, Pool, Repeat

__all__ = [
    "Activation",
    "ArgReduce",
    "Binary",
    "Broadcast",
    "Cast",
    "Cell",
    "Concat",
    "Constant",
    "Conv",
    "ConvTranspose",
    "CumSum",
    "Direction",
    "Elementwise",
    "Gather",
    "Identity",
    "Input",
    "Interpolate",
    "LayerNorm",
    "Loop",
    "MatMul",
    "Nonzero",
    "Pad",
    "Parameter",
    "Pool",
    "Range",
    "RangeTo",
    "Recurrent",
    "Reduce",
    "Repeat",
    "Reshape",
    "Scan",
    "SizeValue",
    "Slice",
    "Softmax",
    "StopGradient",
    "SumRows",
    "Suppress",
    "TakeAlong",
    "TopK",
    "Transpose",
    "Unary",
    "Where",
    "While",
    "constant_value",
]  # fmt: skip
