"""The graph that every model becomes: typed ops over tensors with symbolic shapes. It knows no Keras."""

from kerasimport.ir.convolution import ConvolutionMode, Window
from kerasimport.ir.graph import Graph, Node, Op
from kerasimport.ir.sizes import BATCH, Dim, Shape, Size
from kerasimport.ir.tensor import Tensor
from kerasimport.ir.types import DType, NDArray, TensorType

__all__ = [
    "BATCH", "ConvolutionMode", "DType", "Dim", "Graph", "NDArray", "Node", "Op", "Shape", "Size", "Tensor",
    "TensorType", "Window",
]  # fmt: skip
