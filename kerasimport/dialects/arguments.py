"""Reads a call's arguments, which come from a file, as the types that its function's signature names.

| Annotation | Takes |
|---|---|
| `Tensor`, or none | What a tensor can be made of. `AtLeast2D` and its kin also demand a rank |
| `Operand` | The same, but leaves plain values plain, so that they take the dtype of a tensor beside them |
| `bool`, `int`, `float`, `Dim`, `Ints`, `Shape`, `Known` | Plain values, and tensors known at import |
| `DType`, `DTypeName` | A dtype. Only its name tells a 16-bit float from float32 |
| `Literal[...]`, `None` | The values that are implemented |
| `list[X]` | The items along the first axis, of which there must be one |
| `A | B` | An `A` as it is, and anything else as a `B` |
| `object` | Anything: the function looks at it itself, or has no use for it |
"""

from collections.abc import Callable
from functools import cache, wraps
from inspect import BoundArguments, Parameter, signature
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from kerasimport.dialects.context import ArgumentError
from kerasimport.dialects.known import Known, as_int, as_ints, as_number, as_size, as_sizes, known
from kerasimport.dialects.values import DTypeName, dtype_of, dtype_spelled, only, tensor, unpack
from kerasimport.errors import ShapeError
from kerasimport.ir import Dim, DType, Operand, Shape, Tensor

Ints: TypeAlias = tuple[int, ...]
Axes: TypeAlias = Ints | None
AtLeast1D: TypeAlias = Annotated[Tensor, 1]
AtLeast2D: TypeAlias = Annotated[Tensor, 2]
AtLeast3D: TypeAlias = Annotated[Tensor, 3]
AtLeast4D: TypeAlias = Annotated[Tensor, 4]

_Reader: TypeAlias = Callable[[object, str], object]  # From a value and its parameter's name.


def read(call: BoundArguments) -> None:
    """Replace each argument of `call` by a value of its parameter's type, or refuse it."""
    for name, value in call.arguments.items():
        parameter = call.signature.parameters[name]
        reader = _reader(parameter.annotation)
        if parameter.kind == Parameter.VAR_POSITIONAL:
            call.arguments[name] = tuple(reader(item, name) for item in value)
        elif parameter.kind != Parameter.VAR_KEYWORD:
            call.arguments[name] = reader(value, name)


def checked(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function`, for a caller outside the table whose arguments come from a file too."""

    @wraps(function)
    def reading(*args: object, **kwargs: object) -> Tensor:
        read(call := signature(function).bind(*args, **kwargs))
        return function(*call.args, **call.kwargs)

    return reading


def as_tensor(value: Any, what: str, rank: int = 0) -> Tensor:
    try:
        x = tensor(value)
    except ShapeError:
        raise ArgumentError(f"{what} must be a tensor or an array of numbers, not {value!r:.60}") from None
    if x.ndim < rank:
        raise ArgumentError(f"{what} must have a rank of at least {rank}, not {x.ndim}")
    return x


def as_operand(value: Any, what: str) -> Operand:
    as_tensor(value, what)
    operand: Operand = list(value) if isinstance(value, range) else value
    return operand


def _as_flag(value: object, what: str) -> bool:
    return value is not None and bool(as_number(value, what))


def _as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{what} must be text, not {value!r:.60}")
    return value


def as_list(value: object, what: str) -> list[object]:
    if not (getattr(value, "ndim", 0) or isinstance(value, list | tuple)) or not (items := unpack(value)):
        raise ArgumentError(f"{what} must be a list with something in it, not {value!r:.60}")
    return items


def _members(annotation: object) -> tuple[object, ...]:
    return get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)


_READERS: dict[object, _Reader] = {
    Parameter.empty: as_tensor,
    Tensor: as_tensor,
    Operand: as_operand,
    bool: _as_flag,
    int: as_int,
    float: as_number,
    str: _as_text,
    Dim: as_size,
    Ints: as_ints,
    Shape: as_sizes,
    Known: known,
    DType: lambda value, _: dtype_of(value),
    DTypeName: lambda value, _: DTypeName(dtype_spelled(value)),
    None: lambda value, what: only(what, value, None),
    object: lambda value, _: value,
}
_BY_MEMBERS = {frozenset(_members(annotation)): reader for annotation, reader in _READERS.items()}


def _reader(annotation: object) -> _Reader:
    return _reader_of(*_members(annotation))


@cache
def _reader_of(*members: object) -> _Reader:
    if reader := _BY_MEMBERS.get(frozenset(members)):
        return reader
    first = NoneType if NoneType in members else members[0]
    if isinstance(first, type) and len(members) > 1:
        otherwise = _reader_of(*(member for member in members if member is not first))
        return lambda value, what: value if isinstance(value, first) else otherwise(value, what)
    origin, details = get_origin(first), get_args(first)
    if origin is Literal:
        return lambda value, what: only(what, value, *details)
    if origin is Annotated:
        return lambda value, what: as_tensor(value, what, details[1])
    assert origin is list, f"no argument can be read as {members}"
    each = _reader(details[0])
    return lambda value, what: [each(item, what) for item in as_list(value, what)]
