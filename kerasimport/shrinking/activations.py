"""Lets layers compute in integers, through `onnxruntime.quantization`."""

import tempfile
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QDQQuantizer, QuantType, create_calibrator
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.quant_utils import add_infer_metadata

from kerasimport.ir import NDArray
from kerasimport.shrinking.levels import TOP, balanced, even_steps
from kerasimport.shrinking.weights import PRODUCTS, OnnxWeight, all_nodes

_TOP_OF_7_BITS = 64
# These stay in integers if all that they read is. Any other might hold ids, or a mask's -1e9.
_BETWEEN = ("Relu", "Clip", "Add", "Concat", "MaxPool", "GlobalAveragePool", "Reshape", "Transpose")


class _Feeds(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterable[Mapping[str, NDArray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Mapping[str, NDArray] | None:
        return next(self._feeds, None)


class Calibrated:
    """A model, and the range that each of its activations had on the feeds."""

    def __init__(self, model: onnx.ModelProto, feeds: Iterable[Sequence[NDArray]]) -> None:
        self._model = onnx.shape_inference.infer_shapes(model)
        self._metadata = {entry.key: entry.value for entry in model.metadata_props}
        add_infer_metadata(self._model)  # Or the quantiser would infer them again, through a file.
        names = [value.name for value in model.graph.input]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            onnx.save_model(self._model, source := Path(folder, "model.onnx"))
            calibrator = create_calibrator(source, [*PRODUCTS, *_BETWEEN], str(Path(folder, "ranges.onnx")))
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of NaN, left out below.
                calibrator.collect_data(_Feeds(dict(zip(names, feed, strict=True)) for feed in feeds))
                found = calibrator.compute_data()
        bounded = {name: each for name, each in found.items() if np.isfinite(each.range_value).all()}
        self._ranges = TensorsData(found.calibration_method, bounded)

    def can_compute(self, weight: OnnxWeight) -> bool:
        """Whether only products outside loops read it, and their operands and results were finite."""
        ends = [name for node in weight.readers for name in (node.input[0], node.output[0])]
        return weight.is_multiplied and all(name in self._ranges for name in ends)

    def quantized(self, weights: Collection[OnnxWeight], in_7_bits: bool) -> onnx.ModelProto:
        """A copy in which the layers of these weights compute in integers.

        On x86 without VNNI, signed 8-bit weights overflow ONNX Runtime's 16-bit sums, and the results are far
        off. Signed ones of 7 bits do not, and are the quickest. Unsigned ones of 8 are the most exact.
        """
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        _round_ahead(model.graph, weights, _TOP_OF_7_BITS if in_7_bits else TOP)
        nodes = self._with_followers({node.name for weight in weights for node in weight.readers})
        options = {"OpTypesToExcludeOutputQuantization": ["Gemm"]}  # Scores in 8 bits would often tie.
        types, op_types = (QuantType.QInt8, QuantType.QUInt8), [*PRODUCTS, *_BETWEEN]
        QDQQuantizer(
            model, True, in_7_bits, *types, self._ranges, nodes, [], op_types, options
        ).quantize_model()
        if not in_7_bits:
            _make_unsigned(model.graph)
        _put_in_order(model.graph)
        model.producer_name, model.producer_version = self._model.producer_name, self._model.producer_version
        model.graph.ClearField("value_info")
        onnx.helper.set_model_props(model, self._metadata)
        return model

    def _with_followers(self, products: Collection[str]) -> list[str]:
        nodes, integers = [], set[str]()
        for node in self._model.graph.node:
            operands = node.input if node.op_type in ("Add", "Concat") else node.input[:1]
            follows = node.op_type in _BETWEEN and integers >= {*operands} and node.output[0] in self._ranges
            if follows or node.name in products:
                nodes.append(node.name)
                integers.update(node.output if node.op_type != "Gemm" else ())
        return nodes


def _round_ahead(graph: onnx.GraphProto, weights: Collection[OnnxWeight], top: int) -> None:
    """To the levels that the quantiser will choose, since it would round each value on its own."""
    axes = {weight.name: weight.axes for weight in weights}
    for tensor in graph.initializer:
        if (name := tensor.name) in axes:
            steps = even_steps(value := onnx.numpy_helper.to_array(tensor), axes[name], top)
            tensor.CopyFrom(onnx.numpy_helper.from_array(balanced(value / steps, axes[name]) * steps, name))


def _make_unsigned(graph: onnx.GraphProto) -> None:
    """The same values. The quantiser can write them so, but then lets a dead channel's bias overflow."""
    read = {name for node in graph.node if node.op_type == "DequantizeLinear" for name in node.input}
    for tensor in graph.initializer:
        if tensor.name in read and tensor.data_type == onnx.TensorProto.INT8:
            levels = onnx.numpy_helper.to_array(tensor).astype("int16") + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(levels.astype("uint8"), tensor.name))


def _put_in_order(graph: onnx.GraphProto) -> None:
    """The quantiser appends its nodes, and its own sort overlooks what the body of a loop reads."""
    producers = {name: node for node in graph.node for name in node.output}
    ordered = onnx.GraphProto()

    def add(node: onnx.NodeProto) -> None:
        for name in node.output:
            del producers[name]
        inner = (each for attribute in node.attribute for each in all_nodes(attribute.g))
        for name in [name for each in (node, *inner) for name in each.input]:
            if name in producers:
                add(producers[name])
        ordered.node.append(node)

    for node in graph.node:
        if node.output[0] in producers:
            add(node)
    graph.ClearField("node")
    graph.node.extend(ordered.node)
