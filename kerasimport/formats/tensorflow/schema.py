"""TensorFlow's and Keras's messages, trimmed to the fields that are read."""

from __future__ import annotations

from typing import Annotated

from kerasimport.formats.tensorflow.protobuf import Fixed32, Proto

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


class OpDef(Proto):
    name: Annotated[str, 1]


class NodeDef(Proto):
    name: Annotated[str, 1]
    op: Annotated[str, 2]
    attr: Annotated[dict[str, AttrValue], 5]


class AttrValue(Proto):
    tensor: Annotated[TensorProto, 8]


class TensorProto(Proto):
    dtype: Annotated[int, 1]
    tensor_shape: Annotated[TensorShapeProto, 2]
    tensor_content: Annotated[bytes, 4]
    int_val: Annotated[list[int], 7]
    string_val: Annotated[list[bytes], 8]
    int64_val: Annotated[list[int], 10]


class TensorShapeProto(Proto):
    dim: Annotated[list[ShapeDim], 2]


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


class SavedConcreteFunction(Proto):
    bound_inputs: Annotated[list[int], 2]


class SavedConstant(Proto):
    operation: Annotated[str, 1]


# keras_metadata.pb


class SavedMetadata(Proto):
    nodes: Annotated[list[MetadataNode], 1]


class MetadataNode(Proto):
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
