"""Functions that make complex tensors and take them apart."""

from collections.abc import Callable

from kerasimport import ops
from kerasimport.dialects.arguments import AtLeast1D, Axes
from kerasimport.dialects.context import ArgumentError
from kerasimport.dialects.elementwise import arctan2
from kerasimport.dialects.table import define
from kerasimport.ir import Operand, Tensor
from kerasimport.ops.complex import from_parts, magnitude, parts


def conjugate(z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return from_parts(real, -imaginary) if z.dtype.kind == "c" else z


def _angle(z: Tensor) -> Tensor:
    if z.dtype.kind != "c":
        raise ArgumentError("TensorFlow's releases disagree on the angle of a real number")
    return arctan2(*parts(z)[::-1])


@define("tf.{,dtypes.}complex tf.raw_ops.Complex")
def make_complex(real: Operand, imag: Operand, Tout: object = None) -> Tensor:
    return from_parts(real, imag)


@define("tf.{,math.}real keras.ops.real tf.raw_ops.Real", lambda z: parts(z)[0], z="input x")
@define("tf.{,math.}imag keras.ops.imag tf.raw_ops.Imag", lambda z: parts(z)[1], z="input x")
@define("tf.{,math.}angle tf.raw_ops.Angle", _angle, z="input")
@define("keras.ops.angle", lambda z: arctan2(*parts(z)[::-1]), z="x")
@define("tf.{,math.}conj keras.ops.{conj,conjugate} tf.raw_ops.Conj", conjugate, z="input x")
@define("tf.raw_ops.ComplexAbs", magnitude, z="x")
def of_complex(function: Callable[[Tensor], Tensor], z: Tensor, *, Tout: object = None) -> Tensor:
    return function(z)


@define("tf.raw_ops.ConjugateTranspose")
def conjugate_transpose(x: Tensor, perm: Axes) -> Tensor:
    return ops.transpose(conjugate(x), perm)


@define("keras.ops.view_as_complex")
def view_as_complex(x: AtLeast1D) -> Tensor:
    return from_parts(*(part[..., 0] for part in ops.split(x, [1, 1])))


@define("keras.ops.view_as_real")
def view_as_real(x: Tensor) -> Tensor:
    return ops.stack(parts(x), -1)
