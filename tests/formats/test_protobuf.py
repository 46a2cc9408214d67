"""The trimmed schemas parse what protobuf itself writes, and cost nothing where they are not needed."""

import subprocess
import sys

import onnx
import pytest
from cases import Case
from google.protobuf import descriptor_pool

from kerasimport.errors import BadFileError
from kerasimport.formats.tensorflow.protobuf import parse
from kerasimport.formats.tensorflow.schema import BundleEntryProto, NodeDef, SliceExtent, TensorProto


def test_numbers_packed_or_not():
    numbers = [0, -1, 2**40, -(2**63)]
    packed = onnx.TensorProto(int64_data=numbers, name="other")  # Its field 7 is `int_val` here.
    assert list(parse(TensorProto, packed.SerializeToString()).int_val) == numbers
    assert list(parse(TensorProto, b"\x38\x05\x38\x06").int_val) == [5, 6]
    assert parse(BundleEntryProto, b"\x35\xff\xff\xff\xff").crc32c == 2**32 - 1


def test_maps_and_presence():
    assert parse(NodeDef, b"\x2a\x09\x0a\x01k\x12\x04\x42\x02\x08\x07").attr["k"].tensor.dtype == 7
    assert parse(SliceExtent, b"\x10\x00").HasField("length")
    assert not parse(SliceExtent).HasField("length")


@pytest.mark.parametrize("data", [b"\x0a\x05ab", b"\x0a\x01\xff", b"\x0f"])
def test_damage(data):
    with pytest.raises(BadFileError, match="truncated or invalid"):
        parse(NodeDef, data)


def test_the_process_keeps_its_own_descriptors():
    assert parse(NodeDef).DESCRIPTOR.file.pool is not descriptor_pool.Default()


def test_other_containers_do_not_import_protobuf():
    paths = [str(Case(name).path) for name in ("k215_sharded_h5", "k215_sharded_keras")]
    code = f"import sys, kerasimport; [kerasimport.load(p) for p in {paths}]; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "h5py" in modules
    assert "protobuf" not in modules
