"""The graph that every model becomes: typed ops over tensors with symbolic shapes. It knows no Keras."""

from kerasimport.ir.arithmetic import binary, unary
from kerasimport.ir.convolution import ConvolutionMode, Window
from kerasimport.ir.graph import Graph
from kerasimport.ir.indexing import index
from kerasimport.ir.nodes import Node, Op, Operand, Operators, Tensor, in_layer
from kerasimport.ir.sizes import BATCH, Dim, Shape, Size
from kerasimport.ir.types import DType, NDArray, TensorType

__all__ = [
    "BATCH", "ConvolutionMode", "DType", "Dim", "Graph", "NDArray", "Node", "Op", "Operand", "Shape", "Size",
    "Tensor", "TensorType", "Window", "in_layer",
]  # fmt: skip

Tensor.operators = Operators(unary, binary, index)
