"""TensorFlow's and Keras's messages, trimmed to the fields that are read."""

from __future__ import annotations

from typing import Annotated

from kerasimport.formats.tensorflow.protobuf import Fixed32, Float32, Proto, ZigZag

DT_INT32, DT_STRING, DT_INT64, DT_BFLOAT16 = 3, 7, 9, 14  # Of the enum DataType.


# saved_model.pb


class SavedModel(Proto):
    meta_graphs: Annotated[list[MetaGraphDef], 2]


class MetaGraphDef(Proto):
    graph_def: Annotated[GraphDef, 2]
    asset_file_def: Annotated[list[AssetFileDef], 6]
    object_graph_def: Annotated[SavedObjectGraph, 7]


class AssetFileDef(Proto):
    filename: Annotated[str, 2]


class GraphDef(Proto):
    node: Annotated[list[NodeDef], 1]
    library: Annotated[FunctionDefLibrary, 2]


class FunctionDefLibrary(Proto):
    function: Annotated[list[FunctionDef], 1]


class FunctionDef(Proto):
    signature: Annotated[OpDef, 1]
    node_def: Annotated[list[NodeDef], 3]
    ret: Annotated[dict[str, str], 4]
    attr: Annotated[dict[str, AttrValue], 5]
    control_ret: Annotated[dict[str, str], 6]


class OpDef(Proto):
    name: Annotated[str, 1]
    input_arg: Annotated[list[ArgDef], 2]
    output_arg: Annotated[list[ArgDef], 3]


class ArgDef(Proto):
    name: Annotated[str, 1]
    type: Annotated[int, 3]


class NodeDef(Proto):
    name: Annotated[str, 1]
    op: Annotated[str, 2]
    input: Annotated[list[str], 3]
    attr: Annotated[dict[str, AttrValue], 5]


class AttrValue(Proto):
    several: Annotated[AttrList, 1]
    s: Annotated[bytes, 2]
    i: Annotated[int, 3]
    f: Annotated[Float32, 4]
    b: Annotated[bool, 5]
    type: Annotated[int, 6]
    shape: Annotated[TensorShapeProto, 7]
    tensor: Annotated[TensorProto, 8]
    func: Annotated[NameAttrList, 10]


class AttrList(Proto):
    s: Annotated[list[bytes], 2]
    i: Annotated[list[int], 3]
    f: Annotated[list[Float32], 4]
    b: Annotated[list[bool], 5]
    type: Annotated[list[int], 6]
    func: Annotated[list[NameAttrList], 9]


class NameAttrList(Proto):
    name: Annotated[str, 1]


class TensorProto(Proto):
    dtype: Annotated[int, 1]
    tensor_shape: Annotated[TensorShapeProto, 2]
    tensor_content: Annotated[bytes, 4]
    float_val: Annotated[list[Float32], 5]
    double_val: Annotated[list[float], 6]
    int_val: Annotated[list[int], 7]
    string_val: Annotated[list[bytes], 8]
    scomplex_val: Annotated[list[Float32], 9]
    int64_val: Annotated[list[int], 10]
    bool_val: Annotated[list[bool], 11]
    dcomplex_val: Annotated[list[float], 12]
    half_val: Annotated[list[int], 13]
    uint32_val: Annotated[list[int], 16]
    uint64_val: Annotated[list[int], 17]


class TensorShapeProto(Proto):
    dim: Annotated[list[ShapeDim], 2]
    unknown_rank: Annotated[bool, 3]


class ShapeDim(Proto):
    size: Annotated[int, 1]


class SavedObjectGraph(Proto):
    nodes: Annotated[list[SavedObject], 1]
    concrete_functions: Annotated[dict[str, SavedConcreteFunction], 2]


class SavedObject(Proto):
    children: Annotated[list[ObjectReference], 1]
    user_object: Annotated[SavedUserObject, 4]
    asset: Annotated[SavedAsset, 5]
    function: Annotated[SavedTfFunction, 6]
    variable: Annotated[SavedVariable, 7]
    bare_concrete_function: Annotated[SavedBareFunction, 8]
    constant: Annotated[SavedConstant, 9]


class ObjectReference(Proto):
    node_id: Annotated[int, 1]
    local_name: Annotated[str, 2]


class SavedUserObject(Proto):
    identifier: Annotated[str, 1]
    metadata: Annotated[str, 3]


class SavedAsset(Proto):
    asset_file_def_index: Annotated[int, 1]


class SavedTfFunction(Proto):
    concrete_functions: Annotated[list[str], 1]
    function_spec: Annotated[FunctionSpec, 2]


class FunctionSpec(Proto):
    fullargspec: Annotated[StructuredValue, 1]
    is_method: Annotated[bool, 2]


class SavedBareFunction(Proto):
    concrete_function_name: Annotated[str, 1]
    argument_keywords: Annotated[list[str], 2]


class SavedConcreteFunction(Proto):
    bound_inputs: Annotated[list[int], 2]
    canonicalized_input_signature: Annotated[StructuredValue, 3]
    output_signature: Annotated[StructuredValue, 4]


class SavedVariable(Proto):
    trainable: Annotated[bool, 3]
    name: Annotated[str, 6]


class StructuredValue(Proto):
    none_value: Annotated[NoneValue, 1]
    float64_value: Annotated[float, 11]
    int64_value: Annotated[ZigZag, 12]
    string_value: Annotated[str, 13]
    bool_value: Annotated[bool, 14]
    tensor_spec_value: Annotated[TensorSpecProto, 33]
    list_value: Annotated[ListValue, 51]
    tuple_value: Annotated[ListValue, 52]
    dict_value: Annotated[DictValue, 53]
    named_tuple_value: Annotated[NamedTupleValue, 54]


class NoneValue(Proto):
    pass


class TensorSpecProto(Proto):
    name: Annotated[str, 1]
    shape: Annotated[TensorShapeProto, 2]
    dtype: Annotated[int, 3]


class ListValue(Proto):
    values: Annotated[list[StructuredValue], 1]


class DictValue(Proto):
    fields: Annotated[dict[str, StructuredValue], 1]


class NamedTupleValue(Proto):
    values: Annotated[list[PairValue], 2]


class PairValue(Proto):
    key: Annotated[str, 1]
    value: Annotated[StructuredValue, 2]


class SavedConstant(Proto):
    operation: Annotated[str, 1]


# keras_metadata.pb


class SavedMetadata(Proto):
    nodes: Annotated[list[MetadataNode], 1]


class MetadataNode(Proto):
    node_id: Annotated[int, 2]
    node_path: Annotated[str, 3]
    metadata: Annotated[str, 5]


# Checkpoints


class BundleHeaderProto(Proto):
    num_shards: Annotated[int, 1]
    endianness: Annotated[int, 2]


class BundleEntryProto(Proto):
    dtype: Annotated[int, 1]
    shape: Annotated[TensorShapeProto, 2]
    shard_id: Annotated[int, 3]
    offset: Annotated[int, 4]
    size: Annotated[int, 5]
    crc32c: Annotated[Fixed32, 6]
    slices: Annotated[list[TensorSliceProto], 7]


class TensorSliceProto(Proto):
    extent: Annotated[list[SliceExtent], 1]


class SliceExtent(Proto):
    start: Annotated[int, 1]
    length: Annotated[int, 2]


class TrackableObjectGraph(Proto):
    nodes: Annotated[list[TrackableObject], 1]


class TrackableObject(Proto):
    children: Annotated[list[ObjectReference], 1]
    attributes: Annotated[list[SerializedTensor], 2]


class SerializedTensor(Proto):
    name: Annotated[str, 1]
    checkpoint_key: Annotated[str, 3]
