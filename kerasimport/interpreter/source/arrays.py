"""numpy's functions with which scripts make tables and windows, beyond those that the function table has."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from kerasimport.dialects.values import check_elements, on_constants
from kerasimport.errors import UnsupportedError
from kerasimport.interpreter.source.semantics import SourceSemantics
from kerasimport.support.structures import leaves

# Their results are hardly larger than their arguments.
_KEEPING = """sinc arctanh arcsinh arccosh exp2 rint trunc fabs radians degrees reciprocal nan_to_num fliplr
    flipud rot90 trace diagonal unique atleast_1d atleast_2d column_stack dstack copy ascontiguousarray
    count_nonzero logical_not linalg.norm linalg.inv linalg.det isscalar interp full_like delete"""
# Each whole number and each array's size multiplies that of their results, at most twice.
_GROWING = """hamming hanning blackman bartlett kaiser logspace geomspace diag tri triu_indices tril_indices
    indices kron split array_split hsplit vsplit floor_divide true_divide float_power logical_and logical_or
    equal not_equal greater less greater_equal less_equal hypot convolve"""
_LINEAR = ("hamming", "hanning", "blackman", "bartlett", "kaiser", "logspace", "geomspace")


def numpy_functions(python: SourceSemantics) -> dict[str, Callable[..., object]]:
    functions = {name: partial(_computed, python, name) for name in (_KEEPING + " " + _GROWING).split()}
    return {f"numpy.{name}": function for name, function in functions.items()}


def _computed(python: SourceSemantics, name: str, /, *args: object, **kwargs: object) -> object:
    given = [python.concrete(value) for value in (*args, *kwargs.values())]
    if "out" in kwargs:
        raise UnsupportedError(f"the argument 'out' of np.{name} is not supported")
    if name in _GROWING.split():
        with on_constants(f"np.{name}"):
            counts = [max(abs(x), 1) if isinstance(x, int) else max(np.size(x), 1) for x in given]  # type: ignore[arg-type]
        whole = math.prod(leaves(given, int) if name == "indices" else counts)
        check_elements([max(counts, default=1)] if name in _LINEAR else [whole, max(counts, default=1)])
    function = reduce(getattr, name.split("."), np)
    with on_constants(f"np.{name}"):
        result = function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))  # type: ignore[operator]
    return python.heap.born(python.paid_for(result))
