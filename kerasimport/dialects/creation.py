"""Functions that make tensors, and those that ask about them."""

from typing import Any

from kerasimport import ops
from kerasimport.dialects.context import Context
from kerasimport.dialects.known import as_int, as_size, as_sizes, known
from kerasimport.dialects.table import define
from kerasimport.dialects.values import EPSILON, dtype_name, dtype_of, floatx, only, tensor
from kerasimport.errors import ShapeError
from kerasimport.ir import Tensor, sizes
from kerasimport.ir.types import same_size

define("K.int_shape keras.ops.shape T.shape Tensor.get_shape")(lambda x: tensor(x).shape)
define("K.ndim keras.ops.ndim")(lambda x: tensor(x).ndim)
define("K.dtype keras.ops.dtype")(lambda x: dtype_name(tensor(x).dtype))
define("K.count_params keras.ops.size")(lambda x: sizes.product(tensor(x).shape))
define("tf.rank tf.raw_ops.Rank")(lambda input: tensor(tensor(input).ndim))
define("K.epsilon keras.config.epsilon")(lambda: EPSILON)
define("K.floatx keras.config.floatx")(lambda context: dtype_name(context.dtype))
define("K.backend")(lambda context: context.writer.release.backend)
define("tf.TensorShape")(lambda dims: tuple(dims))
define("tf.{,dtypes.}as_dtype np.{finfo,iinfo,dtype}", dtype="type_value")(
    lambda dtype: dtype_name(dtype_of(dtype))
)


@define("{K,keras.config}.image_data_format")
def image_data_format(context: Context) -> str:
    context.warn("it asks for Keras's image_data_format, which is not saved. Assumed: channels_last")
    return "channels_last"


@define("{tf,K}.shape tf.raw_ops.Shape", x="input")
def shape(x: Any, out_type: Any = None) -> Tensor:
    return tensor(list(tensor(x).shape), out_type or "int32")


@define("tf.size tf.raw_ops.Size")
def size(input: Any, out_type: Any = None) -> Tensor:
    return tensor(sizes.product(tensor(input).shape), out_type or "int32")


@define("tf.ensure_shape tf.raw_ops.EnsureShape", x="input")
def ensure_shape(x: Any, shape: Any) -> Tensor:
    x = tensor(x)
    if len(shape) != x.ndim:
        raise ShapeError(f"a tensor of rank {x.ndim} cannot have the shape {shape!r:.60}")
    pairs = zip(x.shape, known(shape, "the shape"), strict=True)
    return ops.reshape(
        x, [has if wants in (None, -1) else same_size(has, wants, "the sizes") for has, wants in pairs]
    )


@define("Tensor.set_shape")
def set_shape(x: Any, shape: Any) -> None:
    ensure_shape(x, shape)


@define("tf.constant")
def constant(value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    x = tensor(value, dtype)
    if shape is None:
        return x
    if sizes.product(x.shape) == 1:
        return ops.full(as_sizes(shape), ops.reshape(x, ()))
    return ops.reshape(x, as_sizes(shape))


define("K.constant")(
    lambda context, value, dtype=None, shape=None: constant(value, floatx(context, dtype), shape)
)
define("K.variable")(lambda context, value, dtype=None: tensor(value, floatx(context, dtype)))


@define("tf.fill tf.raw_ops.Fill", shape="dims", fill_value="value")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return ops.broadcast_to(tensor(fill_value, dtype), as_sizes(shape))


@define("keras.ops.full")
def full_of_floats(context: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return full(shape, fill_value, dtype if context.follows_numpy else floatx(context, dtype))


@define("keras.ops.full_like")
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return full(tensor(x).shape, fill_value, dtype or tensor(x).dtype)


def _define_filled(name: str, value: int) -> None:
    define(f"tf.{name}")(lambda shape, dtype="float32": full(shape, value, dtype))
    define(f"{{K,keras.ops,T}}.{name}")(
        lambda context, shape, dtype=None: full(shape, value, floatx(context, dtype))
    )
    define(f"{{tf,K,keras.ops,T}}.{name}_like tf.raw_ops.{name.title()}Like", x="input tensor")(
        lambda x, dtype=None, optimize=True: full_like(x, value, dtype)
    )


_define_filled("zeros", 0)
_define_filled("ones", 1)


@define("tf.{,linalg.}eye")
def eye(num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = "float32") -> Tensor:
    rows = as_size(num_rows)
    matrix = ops.one_hot(
        ops.arange(rows), rows if num_columns is None else as_size(num_columns), dtype_of(dtype)
    )
    return ops.broadcast_to(matrix, (*(() if batch_shape is None else as_sizes(batch_shape)), *matrix.shape))


define("K.eye keras.ops.identity", size="n")(
    lambda context, size, dtype=None: eye(size, dtype=floatx(context, dtype))
)


@define("keras.ops.eye")
def shifted_eye(context: Context, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return ops.one_hot(ops.arange(as_size(N)) + k, as_size(N if M is None else M), floatx(context, dtype))


@define("tf.one_hot tf.raw_ops.OneHot")
def one_hot(
    indices: Any, depth: Any, on_value: Any = None, off_value: Any = None, axis: Any = None, dtype: Any = None
) -> Tensor:
    plain = on_value is None and off_value is None
    y = ops.one_hot(tensor(indices), as_size(depth, "depth"), dtype_of(dtype or "float32") if plain else bool)
    if not plain:
        dtype = dtype or tensor(off_value if on_value is None else on_value).dtype
        on, off = (
            tensor(default if n is None else n, dtype) for n, default in ((on_value, 1), (off_value, 0))
        )
        y = ops.where(y, on, off)
    return ops.moveaxis(y, -1, -1 if axis is None else as_int(axis))


@define("{K,keras.ops}.one_hot", x="indices", num_classes="nb_classes")
def keras_one_hot(
    context: Context, x: Any, num_classes: Any, axis: Any = -1, dtype: Any = None, sparse: Any = False
) -> Tensor:
    only("sparse", sparse, False)
    x = tensor(x)
    if x.dtype.kind == "f" and context.surely_on_jax:  # There a fraction matches no class.
        x = ops.where(ops.equal(x, ops.floor(x)), x, -1)
    return one_hot(x, num_classes, axis=axis, dtype=dtype)


@define("tf.sequence_mask")
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = "bool") -> Tensor:
    length = as_size(ops.max(tensor(lengths)) if maxlen is None else maxlen, "the length of the mask")
    return ops.cast(ops.arange(length) < ops.cast(tensor(lengths), "int64")[..., None], dtype_of(dtype))


@define("{tf,keras.ops}.meshgrid")
def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    only("indexing", indexing, "xy", "ij")
    lines = [ops.reshape(tensor(each), [-1]) for each in x]
    axes = list(range(len(lines)))
    axes[:2] = axes[1::-1] if indexing == "xy" else axes[:2]
    grid = [lines[axis].shape[0] for axis in axes]
    return [
        ops.broadcast_to(ops.reshape(line, [-1 if n == axis else 1 for n in range(len(grid))]), grid)
        for line, axis in zip(lines, axes, strict=True)
    ]
