"""The functions that converters are written with. Each builds nodes of the IR, so every engine runs it."""

from kerasimport.ir import Dim, Operand, Shape, Window
from kerasimport.ir.arithmetic import cast, constant, matmul
from kerasimport.ir.primitives.text import Vocabulary
from kerasimport.ir.sizes import ceil_divide
from kerasimport.ir.sizes import maximum as largest_size
from kerasimport.ir.sizes import minimum as smallest_size
from kerasimport.ir.sizes import product as size_product
from kerasimport.ops.activations import (
    clip,
    elu,
    gelu,
    hard_sigmoid,
    leaky_relu,
    log_softmax,
    relu,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    tanh,
)
from kerasimport.ops.contraction import batch_dot, einsum
from kerasimport.ops.elementwise import (
    abs,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    ceil,
    cos,
    cosh,
    equal,
    erf,
    exp,
    expm1,
    floor,
    isinf,
    isnan,
    log,
    log1p,
    logical_xor,
    maximum,
    minimum,
    not_equal,
    round,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    stop_gradient,
    tan,
    where,
)
from kerasimport.ops.image import aspect_box, crop_centre, resize
from kerasimport.ops.normalization import batch_norm, layer_norm, local_response_norm
from kerasimport.ops.recurrence import RecurrentCell, lstm_update, rnn
from kerasimport.ops.reduction import (
    all,
    any,
    argmax,
    argmin,
    cumsum,
    l2_normalize,
    max,
    mean,
    min,
    prod,
    sum,
    top_k,
    var,
)
from kerasimport.ops.shaping import (
    arange,
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    full,
    moveaxis,
    one_hot,
    ones,
    pad,
    repeat,
    reshape,
    split,
    squeeze,
    stack,
    take,
    take_along_axis,
    tile,
    transpose,
    zeros,
)
from kerasimport.ops.spatial import (
    Border,
    average_pool,
    conv,
    conv_transpose,
    depthwise_conv,
    interpolate,
    make_window,
    max_pool,
    pnorm_pool,
    upsample,
    window_taps,
)
from kerasimport.ops.structures import map_tensors, mixes_rows, tensors_in
from kerasimport.ops.text import bincount, hash_bins, hash_cross, lookup, standardize, tokenize

__all__ = [
    "Border", "Dim", "Operand", "RecurrentCell", "Shape", "Vocabulary", "Window", "abs", "all", "any",
    "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "argmax", "argmin", "aspect_box",
    "average_pool", "batch_dot", "batch_norm", "bincount", "broadcast_to", "cast", "ceil", "ceil_divide",
    "clip", "concatenate", "constant", "conv", "conv_transpose", "cos", "cosh", "crop_centre", "cumsum",
    "depthwise_conv", "einsum", "elu", "equal", "erf", "exp", "expand_dims", "expm1", "flip", "floor", "full",
    "gelu", "hard_sigmoid", "hash_bins", "hash_cross", "interpolate", "isinf", "isnan", "l2_normalize",
    "largest_size", "layer_norm", "leaky_relu", "local_response_norm", "log", "log1p", "log_softmax",
    "logical_xor", "lookup", "lstm_update", "make_window", "map_tensors", "matmul", "max", "max_pool",
    "maximum", "mean", "min", "minimum", "mixes_rows", "moveaxis", "not_equal", "one_hot", "ones", "pad",
    "pnorm_pool", "prod", "relu", "repeat", "reshape", "resize", "rnn", "round", "selu", "sigmoid", "sign",
    "silu", "sin", "sinh", "size_product", "smallest_size", "softmax", "softplus", "softsign", "split",
    "sqrt", "square", "squeeze", "stack", "standardize", "stop_gradient", "sum", "take", "take_along_axis",
    "tan", "tanh", "tensors_in", "tile", "tokenize", "top_k", "transpose", "upsample", "var", "where",
    "window_taps", "zeros",
]  # fmt: skip
