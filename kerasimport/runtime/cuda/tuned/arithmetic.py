"""Division of floats with a remainder. CuPy starts from `floor(a / b)`, so its `1 % 0.1` is 0."""

from kerasimport.ir import Node
from kerasimport.ir.primitives import Binary
from kerasimport.kernels.table import GpuArray, Kernel
from kerasimport.runtime.cuda.context import KernelContext
from kerasimport.runtime.cuda.table import tuned_for_any_dtype


@tuned_for_any_dtype(Binary)
def divide_exactly(context: KernelContext, op: Binary, node: Node) -> Kernel | None:
    if op.function not in ("mod", "floor_divide") or node.types[0].dtype.kind != "f":
        return None
    xp = context.xp

    def run(a: GpuArray, b: GpuArray) -> GpuArray:
        rest = xp.fmod(a, b)
        rounded_up = (rest != 0) & ((rest < 0) != (b < 0))
        if op.function == "mod":
            return xp.where(rounded_up, rest + b, rest)
        quotient = xp.rint((a - rest) / b)
        return xp.where(b == 0, a / b, xp.where(rounded_up, quotient - 1, quotient))

    return run
