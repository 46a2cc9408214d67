"""An Embedding's quantised table."""

from dataclasses import dataclass, replace

from kerasimport import Layer, Tensor, ops
from kerasimport.errors import UnsupportedError

from .codes import packed_size, round_inputs, scale_groups, unpack_bits
from .kernels import Projection, group_count, holds_int4, scaled_product
from .modes import Quantization, lacks_policy


@dataclass(frozen=True)
class QuantizedTable:
    """Each tensor but `groups` has a row for each token."""

    layer: Layer
    is_packed: bool
    codes: Tensor
    scale: Tensor
    zero: Tensor | None = None
    groups: Tensor | None = None

    def rows(self, ids: Tensor) -> Tensor:
        codes, scale = (ops.take(each, ids, wrap=False) for each in (self.codes, self.scale))
        if self.zero is None or self.groups is None:
            return ops.cast(self._unpacked(codes), self.layer.dtype) / scale[..., None]
        codes, zero = self._unpacked(codes), ops.take(self.zero, ids, wrap=False)
        return scale_groups(codes, scale, zero, self.groups, -1)

    def logits(self, x: Tensor) -> Tensor:
        codes = self._unpacked(self.codes)
        if self.zero is None or self.groups is None:
            rounds = not (self.is_packed and self.layer.writer.has_grouped_int4)
            projection = Projection(ops.matmul, codes.shape[::-1], None, self.scale.shape)
            return scaled_product(self.layer, x, ops.transpose(codes), self.scale, projection, rounds)
        x, factor = round_inputs(self.layer, x, [-1], by_default=False)
        y = x @ ops.transpose(scale_groups(codes, self.scale, self.zero, self.groups, -1))
        return y if factor is None else y / factor

    def _unpacked(self, codes: Tensor) -> Tensor:
        return unpack_bits(codes, 4, self.layer.read("output_dim", int)) if self.is_packed else codes


def quantized_tables(layer: Layer, scheme: Quantization) -> tuple[QuantizedTable, QuantizedTable]:
    """The table for ids, and the one for the way back."""
    if scheme.mode not in ("int8", "int4"):
        raise UnsupportedError(f"Keras has no embedding that is quantised to {scheme.mode}")
    count, width = layer.read("input_dim", int), layer.read("output_dim", int)
    is_packed = scheme.mode == "int4" or (lacks_policy(layer) and holds_int4(layer, (count, width)))
    groups = [] if scheme.group_size is None else [group_count(layer, scheme, width, 1)]
    parts = [("", (count, packed_size(width, 1 + is_packed)), "int8"), ("_scale", (count, *groups), None)]
    parts += [("_zero", (count, *groups), "int8")] * len(groups)
    tensors = [layer.weight(f"embeddings{end}", shape, dtype, False) for end, shape, dtype in parts]
    table = QuantizedTable(layer, is_packed, *tensors)
    if groups:
        table = replace(table, groups=layer.weight("g_idx", (width,), "int32", False))
    if layer.get("tie_weights", True):
        return table, table
    if groups and layer.stored and layer.stored[-1].dtype.kind == "f":  # As Keras 3.14 and 3.15 store them.
        parts[-1] = ("_zero", (count, *groups), None)
    tensors = [
        layer.weight(f"reverse_embeddings{end}", shape[::-1], dtype, False) for end, shape, dtype in parts
    ]
    return table, replace(QuantizedTable(layer, is_packed, *map(ops.transpose, tensors)), groups=table.groups)
