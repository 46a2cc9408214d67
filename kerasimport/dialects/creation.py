"""Functions that make tensors, and those that ask about them."""

from typing import Literal

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_size
from kerasimport.dialects.table import define
from kerasimport.dialects.values import EPSILON, DTypeName, dtype_name, tensor, unpack
from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, DType, Operand, Shape, Tensor, sizes
from kerasimport.ir.types import BOOL, FLOAT32, same_size

define("K.int_shape keras.ops.shape T.shape Tensor.get_shape")(lambda x: x.shape)
define("K.ndim keras.ops.ndim")(lambda x: x.ndim)
define("K.dtype keras.ops.dtype")(lambda x: dtype_name(x.dtype))
define("K.count_params keras.ops.size")(lambda x: sizes.product(x.shape))
define("tf.rank tf.raw_ops.Rank")(lambda input: tensor(input.ndim))
define("K.epsilon keras.config.epsilon")(lambda: EPSILON)
define("K.floatx keras.config.floatx")(lambda context: dtype_name(context.dtype))
define("K.backend")(lambda context: context.writer.release.backend)


@define("tf.TensorShape")
def tensor_shape(dims: object) -> tuple[Dim | None, ...]:
    return tuple(None if size is None else as_size(size) for size in unpack(dims))


@define("tf.{,dtypes.}as_dtype np.{finfo,iinfo,dtype}", dtype="type_value")
def named_dtype(dtype: DType) -> DTypeName:
    return dtype_name(dtype)


@define("{K,keras.config}.image_data_format")
def image_data_format(context: Context) -> str:
    context.warn("it asks for Keras's image_data_format, which is not saved. Assumed: channels_last")
    return "channels_last"


@define("{tf,K}.shape tf.raw_ops.Shape", x="input")
def shape(x: Tensor, out_type: DType | None = None) -> Tensor:
    return tensor(list(x.shape), out_type or "int32")


@define("tf.size tf.raw_ops.Size")
def size(input: Tensor, out_type: DType | None = None) -> Tensor:
    return tensor(sizes.product(input.shape), out_type or "int32")


@define("tf.ensure_shape tf.raw_ops.EnsureShape", x="input")
def ensure_shape(x: Tensor, shape: object) -> Tensor:
    if len(wanted := tensor_shape(shape)) != x.ndim:
        raise ShapeError(f"a tensor of rank {x.ndim} cannot have the shape {shape!r:.60}")
    pairs = zip(x.shape, wanted, strict=True)
    return ops.reshape(x, [n if m is None or m == -1 else same_size(n, m, "the sizes") for n, m in pairs])


@define("Tensor.set_shape")
def set_shape(x: Tensor, shape: object) -> None:
    ensure_shape(x, shape)


@define("tf.constant")
def constant(value: Operand, dtype: DType | None = None, shape: Shape | None = None) -> Tensor:
    x = tensor(value, dtype)
    if shape is None:
        return x
    if sizes.product(x.shape) == 1:
        return ops.full(shape, ops.reshape(x, ()))
    return ops.reshape(x, shape)


@define("K.{constant,variable}")
def float_constant(
    context: Context, value: Operand, dtype: DType | None = None, shape: Shape | None = None
) -> Tensor:
    return constant(value, dtype or context.dtype, shape)


@define("tf.fill tf.raw_ops.Fill", shape="dims", fill_value="value")
def full(shape: Shape, fill_value: Operand, dtype: DType | None = None) -> Tensor:
    return ops.broadcast_to(tensor(fill_value, dtype), shape)


@define("keras.ops.full")
def full_of_floats(context: Context, shape: Shape, fill_value: Operand, dtype: DType | None = None) -> Tensor:
    return full(shape, fill_value, dtype if context.follows_numpy else dtype or context.dtype)


@define("keras.ops.full_like")
def full_like(x: Tensor, fill_value: Operand, dtype: DType | None = None) -> Tensor:
    return full(x.shape, fill_value, dtype or x.dtype)


def _define_filled(name: str, value: int) -> None:
    @define(f"tf.{name}")
    def in_tensorflow(shape: Shape, dtype: DType | None = None) -> Tensor:
        return full(shape, value, dtype or FLOAT32)

    @define(f"{{K,keras.ops,T}}.{name}")
    def in_keras(context: Context, shape: Shape, dtype: DType | None = None) -> Tensor:
        return full(shape, value, dtype or context.dtype)

    @define(f"{{tf,K,keras.ops,T}}.{name}_like tf.raw_ops.{name.title()}Like", x="input tensor")
    def like(x: Tensor, dtype: DType | None = None, optimize: object = True) -> Tensor:
        return full_like(x, value, dtype)


_define_filled("zeros", 0)
_define_filled("ones", 1)


@define("tf.{,linalg.}eye")
def eye(
    num_rows: Dim, num_columns: Dim | None = None, batch_shape: Shape | None = None, dtype: DType = FLOAT32
) -> Tensor:
    matrix = ops.one_hot(ops.arange(num_rows), num_rows if num_columns is None else num_columns, dtype)
    return ops.broadcast_to(matrix, (*(batch_shape or ()), *matrix.shape))


@define("K.eye keras.ops.identity", size="n")
def identity(context: Context, size: Dim, dtype: DType | None = None) -> Tensor:
    return eye(size, dtype=dtype or context.dtype)


@define("keras.ops.eye")
def shifted_eye(
    context: Context, N: Dim, M: Dim | None = None, k: Operand = 0, dtype: DType | None = None
) -> Tensor:
    return ops.one_hot(ops.arange(N) + k, N if M is None else M, dtype or context.dtype)


@define("tf.one_hot tf.raw_ops.OneHot")
def one_hot(
    indices: Tensor,
    depth: Dim,
    on_value: Operand | None = None,
    off_value: Operand | None = None,
    axis: int | None = None,
    dtype: DType | None = None,
) -> Tensor:
    given = off_value if on_value is None else on_value
    y = ops.one_hot(indices, depth, (dtype or FLOAT32) if given is None else bool)
    if given is not None:
        dtype = dtype or tensor(given).dtype
        on, off = 1 if on_value is None else on_value, 0 if off_value is None else off_value
        y = ops.where(y, tensor(on, dtype), tensor(off, dtype))
    return ops.moveaxis(y, -1, -1 if axis is None else axis)


@define("{K,keras.ops}.one_hot", x="indices", num_classes="nb_classes")
def keras_one_hot(
    context: Context,
    x: Tensor,
    num_classes: Dim,
    axis: int = -1,
    dtype: DType | None = None,
    sparse: Literal[False] = False,
) -> Tensor:
    if x.dtype.kind == "f" and context.surely_on_jax:  # There a fraction matches no class.
        x = ops.where(ops.equal(x, ops.floor(x)), x, -1)
    return one_hot(x, num_classes, axis=axis, dtype=dtype)


@define("tf.sequence_mask")
def sequence_mask(lengths: Tensor, maxlen: Dim | None = None, dtype: DType = BOOL) -> Tensor:
    length = as_size(ops.max(lengths) if maxlen is None else maxlen, "the length of the mask")
    return ops.cast(ops.arange(length) < ops.cast(lengths, "int64")[..., None], dtype)


@define("{tf,keras.ops}.meshgrid")
def meshgrid(*x: Tensor, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    lines = [ops.reshape(each, [-1]) for each in x]
    axes = list(range(len(lines)))
    axes[:2] = axes[1::-1] if indexing == "xy" else axes[:2]
    grid = [lines[axis].shape[0] for axis in axes]
    return [
        ops.broadcast_to(ops.reshape(line, [-1 if n == axis else 1 for n in range(len(grid))]), grid)
        for line, axis in zip(lines, axes, strict=True)
    ]
