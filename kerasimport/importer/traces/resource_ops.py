"""The ops that exist only inside traces: those of variables, lookup tables and tensor lists."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np

from kerasimport import ops
from kerasimport.dialects import Context, selection
from kerasimport.dialects.found import FoundSizes
from kerasimport.dialects.known import as_int, as_size, known_value
from kerasimport.dialects.tensor_lists import TensorList
from kerasimport.dialects.values import dtype_of
from kerasimport.errors import UnsupportedError
from kerasimport.formats.damage import DamageError
from kerasimport.formats.vocabularies import token_of
from kerasimport.importer.traces.values import (
    Asset,
    FailedTraceError,
    Failure,
    LookupTable,
    Value,
    VariableCell,
)
from kerasimport.ir import NDArray, Size, Tensor
from kerasimport.ir.primitives import constant_value
from kerasimport.ir.types import STRING

_Function = Callable[..., Value | list[Value]]
_F = TypeVar("_F", bound=_Function)
RESOURCE_OPS: dict[str, _Function] = {}
_WHOLE_LINE, _LINE_NUMBER = -2, -1
_signature = cache(inspect.signature)


def _op(*names: str) -> Callable[[_F], _F]:
    """Its operands are positional and checked by their annotations. Attributes that it names are keywords."""

    def enter(function: _F) -> _F:
        RESOURCE_OPS.update(dict.fromkeys(names, function))
        return function

    return enter


def apply_resource_op(op: str, operands: Sequence[Value], attributes: Mapping[str, object]) -> list[Value]:
    parameters = _signature(RESOURCE_OPS[op]).parameters.values()
    kinds = [each.annotation for each in parameters if each.kind is not each.KEYWORD_ONLY]
    if len(operands) != len(kinds) or not all(map(isinstance, operands, kinds)):
        raise UnsupportedError("its operands are not of the kinds that it takes")
    named = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY and each.name in attributes]
    result = RESOURCE_OPS[op](*operands, **{name: attributes[name] for name in named})
    return result if isinstance(result, list) else [result]


# Variables


@_op("ReadVariableOp")
def read(variable: VariableCell) -> Tensor:
    if isinstance(value := variable.read(), Failure):
        raise FailedTraceError(value)
    return value


@_op("ResourceGather")
def gather(variable: VariableCell, indices: Tensor, *, batch_dims: object = 0) -> Value:
    return selection.gather(read(variable), indices, batch_dims=as_int(batch_dims))


@_op("ResourceGatherNd")
def gather_nd(variable: VariableCell, indices: Tensor) -> Value:
    return selection.gather_nd(read(variable), indices)


@_op("VariableShape")
def variable_shape(variable: VariableCell, *, out_type: object = "int32") -> Value:
    return ops.constant(list(read(variable).shape), dtype_of(out_type))


@_op("VarIsInitializedOp")
def is_initialized(variable: VariableCell) -> Value:
    return ops.constant(True)


@_op("DisableCopyOnRead")
def nothing(variable: VariableCell) -> list[Value]:
    return []


# Lookup tables


def fill(table: LookupTable, keys: NDArray, values: NDArray) -> None:
    if keys.ndim != 1 or keys.shape != values.shape[:1] or keys.dtype.kind not in "Oiu":
        raise DamageError("a table's keys and values do not fit each other")
    unknown = ["[UNK]"] if keys.dtype == STRING else [-1]
    table.vocabulary, table.values = ops.Vocabulary(unknown + keys.tolist(), range(1)), ops.constant(values)


@_op("LookupTableImportV2", "InitializeTableV2")
def import_table(table: LookupTable, keys: Tensor, values: Tensor) -> list[Value]:
    def array(x: Tensor) -> NDArray:
        if (value := known_value(x) if constant_value(x) is None else constant_value(x)) is None:
            raise UnsupportedError("a table is filled with values that are unknown at import")
        return np.asarray(value, x.dtype)

    fill(table, array(keys), array(values))
    return []


def fill_from_text(
    table: LookupTable, asset: Asset, dtypes: Sequence[object], how: Mapping[str, object]
) -> None:
    """As InitializeTableFromTextFileV2. TensorFlow drops carriage returns anywhere in a line."""
    lines = token_of(asset.read()).replace("\r", "").removesuffix("\n").split("\n")
    lines = lines if (count := as_int(how.get("vocab_size", -1))) < 0 else lines[:count]

    def column(index: int, dtype: object) -> NDArray:
        if index == _LINE_NUMBER:
            return np.arange(len(lines)) + as_int(how.get("offset", 0))
        try:
            cells = [line if index == _WHOLE_LINE else line.split(str(delimiter))[index] for line in lines]
            return np.array(cells, object).astype(dtype_of(dtype))
        except (IndexError, ValueError, OverflowError):
            raise DamageError("a vocabulary's lines do not have the columns that its table reads") from None

    delimiter = how.get("delimiter", "\t")
    indices = [as_int(how.get(name)) for name in ("key_index", "value_index")]
    fill(table, *map(column, indices, dtypes))


@_op("LookupTableFindV2")
def find(table: LookupTable, keys: Tensor, default: Tensor) -> Value:
    if table.vocabulary is None or table.values is None:
        raise UnsupportedError("nothing in the file fills its table")
    first = ops.broadcast_to(default, (1, *table.values.shape[1:]))
    return ops.take(ops.concatenate([first, table.values], 0), ops.lookup(keys, table.vocabulary))


@_op("LookupTableSizeV2")
def table_size(table: LookupTable) -> Value:
    return ops.constant(len(table.vocabulary.ids) if table.vocabulary else 0)


# Tensor lists


def _shaped(items: TensorList, element_shape: Tensor) -> TensorList:
    """With items of that shape, if it is all known. Otherwise the first write tells."""
    sizes = known_value(element_shape)
    is_known = isinstance(sizes, list) and all(isinstance(n, Size) or n >= 0 for n in map(as_size, sizes))
    return items.shaped(tuple(map(as_size, sizes))) if is_known else items


@_op("TensorListReserve")
def reserve(element_shape: Tensor, count: Tensor, *, context: Context, element_dtype: object = None) -> Value:
    found = FoundSizes(context)
    return _shaped(TensorList(found.size(count), dtype_of(element_dtype), found=found), element_shape)


@_op("EmptyTensorList")
def empty(element_shape: Tensor, most: Tensor, *, element_dtype: object = None) -> Value:
    return _shaped(TensorList(0, dtype_of(element_dtype)), element_shape)


@_op("TensorListFromTensor")
def from_tensor(items: Tensor, element_shape: Tensor) -> Value:
    return TensorList.of(ops.moveaxis(items, 0, 0))  # Which refuses a scalar.


@_op("TensorListStack")
def stack(items: TensorList, element_shape: Tensor) -> Value:
    return _shaped(items, element_shape).stack()


@_op("TensorListConcatV2")
def concat(items: TensorList, element_shape: Tensor, leading_sizes: Tensor) -> list[Value]:
    rows = ops.moveaxis(items.stack(), 1, 1)
    joined = ops.reshape(rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:]))
    return [joined, ops.full(rows.shape[:1], rows.shape[1], "int64")]


@_op("TensorListGetItem", "TensorListGather")
def get_item(items: TensorList, index: Tensor, element_shape: Tensor) -> Value:
    return _shaped(items, element_shape).read(index)


@_op("TensorListSetItem")
def set_item(
    items: TensorList, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: object = False
) -> Value:
    return replace(items, grows=items.grows or bool(resize_if_index_out_of_bounds)).write(index, item)


@_op("TensorListScatterIntoExistingList")
def scatter(items: TensorList, rows: Tensor, indices: Tensor) -> Value:
    return replace(items, items=ops.scatter(items.shaped(rows.shape[1:]).stack(), indices, rows))


@_op("TensorListPushBack")
def push(items: TensorList, item: Tensor) -> Value:
    return TensorList.of(ops.concatenate([items.shaped(item.shape).stack(), item[None]], 0))


@_op("TensorListPopBack")
def pop(items: TensorList, element_shape: Tensor) -> list[Value]:
    return [TensorList.of(items.stack()[:-1]), items.stack()[-1]]


@_op("TensorListLength")
def length(items: TensorList) -> Value:
    return ops.constant(items.size, "int32")


@_op("TensorListResize")
def resize(items: TensorList, size: Tensor) -> Value:
    return items.resized(as_size(size, "a list's length"))
