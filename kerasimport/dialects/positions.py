"""The order of the real functions' parameters, where it is not that of their entries.

`_` is a parameter that both have in that place. `name` names the op, and comes last unless it is listed.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

_ORDERS = {
    "tf1.{,math.}arg{max,min}": "_ _ name dimension output_type",
    "tf1.{,math.}reduce_{all,any,logsumexp,max,mean,min,prod,sum}": "_ _ _ name reduction_indices keep_dims",
    "tf1.{,nn.}{depth_to_space,space_to_depth}": "_ _ name data_format",
    "tf1.{ones,zeros}_like": "_ _ name optimize",
    "tf1.{shape,size}": "_ name out_type",
    "tf1.boolean_mask": "_ _ name axis",
    "tf1.convert_to_tensor": "_ _ name preferred_dtype dtype_hint",
    "tf1.gather": "_ _ _ name axis batch_dims",
    "tf1.{,manip.}gather_nd": "_ _ name batch_dims",
    "tf1.image.resize": "_ _ _ align_corners preserve_aspect_ratio name",
    "tf1.{,linalg.}matmul": "_ _ _ _ _ _ _ _ name",
    "tf1.{math,nn}.top_k": "_ _ _ name",
    "tf1.nn.conv1d": "_ _ _ _ use_cudnn_on_gpu data_format name input dilations",
    "tf1.nn.conv2d": "_ _ _ _ use_cudnn_on_gpu data_format dilations name filters",
    "tf1.nn.conv{2d,3d}_transpose": "_ _ _ _ _ _ name input filters dilations",
    "tf1.nn.convolution": "_ _ padding strides dilation_rate name data_format filters dilations",
    "tf1.nn.crelu": "_ name axis",
    "tf1.nn.depthwise_conv2d": "_ _ _ _ rate name data_format dilations",
    "tf1.nn.embedding_lookup": "_ _ partition_strategy name validate_indices max_norm",
    "tf1.nn.moments": "_ _ _ name keep_dims keepdims",
    "tf1.nn.separable_conv2d": "_ _ _ _ _ rate name data_format dilations",
    "tf1.pad": "_ _ _ name constant_values",
    "tf1.transpose": "_ _ name conjugate",
    "K.{ones,zeros}_like tf.{ones,zeros}_like": "_ _ name layout",
    "K.map_fn": "_ _ name dtype",
    "K.random_{binomial,bernoulli}": "_ p dtype seed name",
    "K.variable": "_ _ name",
    "keras.ops.convert_to_tensor": "_ _ sparse ragged",
    "keras.ops.top_k": "_ _ _ is_stable",
    "tf.convert_to_tensor": "_ _ _ name",
    "tf.fill tf.ones tf.zeros": "_ _ name layout",
    "tf.image.rgb_to_{grayscale,hsv}": "_ name",
    "tf.image.non_max_suppression": "_ _ _ _ _ name",
    "tf.image.non_max_suppression_with_scores": "_ _ _ _ _ _ name",
    "tf.image.resize_{area,bicubic,bilinear,nearest_neighbor}": "_ _ _ name half_pixel_centers",
    "tf.linalg.set_diag": "_ _ name k align",
    "tf.nn.max_pool_with_argmax": "_ _ _ _ data_format output_dtype include_batch_in_index",
    "tf.linspace": "_ _ _ name axis",
    "tf.matrix_transpose tf.linalg.{matrix_transpose,transpose}": "_ name conjugate",
    "tf.raw_ops.GatherV2": "_ _ axis batch_dims name",
    "tf.raw_ops.NonMaxSuppressionV4": "_ _ _ _ _ pad_to_max_output_size name",
    "tf.raw_ops.Pad{,V2}": "_ _ constant_values name",
    "tf.raw_ops.{RandomStandardNormal,TruncatedNormal}": "_ dtype seed seed2 name",
    "tf.raw_ops.Split": "axis value num_split name",
    "tf.vectorized_map": "_ _",
    "T.{ones,zeros}_like": "_ _",
    "T.{sum,prod}": "_ _ dtype keepdims",
    "T.mean": "_ _ dtype op keepdims",
    "T.{std,var}": "_ _ ddof keepdims",
}


def expand(names: str) -> list[str]:
    """The names in a list with a shell's braces."""
    found = []
    for name in names.split():
        head, brace, rest = name.partition("{")
        options, _, tail = rest.partition("}")
        found += expand(" ".join(head + each + tail for each in options.split(","))) if brace else [name]
    return found


def by_name(groups: Mapping[str, T]) -> dict[str, T]:
    return {name: value for names, value in groups.items() for name in expand(names)}


ORDERS = by_name(_ORDERS)


def by_keyword(order: str, args: Sequence[object]) -> tuple[list[object], dict[str, object]] | None:
    """The arguments that stay positional, and the others by name. None if they cannot have this order."""
    words = order.split()
    if all(value is None for value in args[len(words) :]):  # TensorFlow keeps old spellings at the end.
        args = args[: len(words)]
    named = {word: value for word, value in zip(words, args, strict=False) if word != "_"}
    # A dtype is a kind of text here, but no name.
    if len(args) > len(words) or type(named.pop("name", None)) not in (str, type(None)):
        return None
    return list(args[: words.count("_")]), named
