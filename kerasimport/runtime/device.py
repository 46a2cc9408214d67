"""Where arrays live and which kernels run on them."""

from functools import partial

import numpy as np

from kerasimport.ir import Graph, NDArray, Node
from kerasimport.kernels import KERNELS
from kerasimport.kernels.table import Kernel, Namespace


class Device:
    """The host, with the shared array kernels. A subclass brings another namespace, or tuned kernels."""

    xp: Namespace = np
    scores_at_once = 2**22  # Longer attention runs in blocks of about this many.

    def prepare(self, graph: Graph) -> Graph:
        """Rewrite a graph whose sizes are all known into the form that runs best here."""
        return graph

    def kernel(self, node: Node) -> Kernel:
        """The function from a node's operands to its result, or to a tuple of its results."""
        return partial(KERNELS[type(node.op)], self.xp, node.op)

    def constant(self, value: NDArray) -> NDArray:
        """A constant of the graph. Every plan asks again for the same array."""
        return value

    def upload(self, value: NDArray) -> NDArray:
        return value

    def download(self, value: NDArray) -> NDArray:
        return value
