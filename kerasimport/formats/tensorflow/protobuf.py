"""Parses protobufs by a schema of annotated classes, so that mypy checks each use of a field.

A field is `name: Annotated[type, number]`. Its type is a scalar, a `Proto`, or a list or a dict of those.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NewType, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto
from google.protobuf.message import DecodeError, Message

from kerasimport.formats.damage import DamageError

Fixed32 = NewType("Fixed32", int)
ZigZag = NewType("ZigZag", int)
Float32 = NewType("Float32", float)

_SCALARS: dict[object, int] = {
    int: FieldDescriptorProto.TYPE_INT64,  # Also for int32 and enums, which are encoded alike.
    Fixed32: FieldDescriptorProto.TYPE_FIXED32,
    ZigZag: FieldDescriptorProto.TYPE_SINT64,
    Float32: FieldDescriptorProto.TYPE_FLOAT,
    float: FieldDescriptorProto.TYPE_DOUBLE,
    bool: FieldDescriptorProto.TYPE_BOOL,
    str: FieldDescriptorProto.TYPE_STRING,
    bytes: FieldDescriptorProto.TYPE_BYTES,
}


class Proto:
    """The fields of one message. Those that it does not list are skipped."""

    if TYPE_CHECKING:

        def HasField(self, name: str) -> bool: ...

        def ListFields(self) -> list[tuple[FieldDescriptorProto, object]]: ...


Parsed = TypeVar("Parsed", bound=Proto)
Item = TypeVar("Item")


def parse(schema: type[Parsed], data: bytes = b"") -> Parsed:
    try:
        message: Parsed = _message_classes()[schema.__name__].FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise DamageError("a protobuf in it is truncated or invalid") from error
    return message


def numbered(items: Sequence[Item], number: int) -> Item:
    """What a message refers to by its place in a list."""
    if not 0 <= number < len(items):
        raise DamageError(f"it refers to object {number} of {len(items)}")
    return items[number]


@cache
def _message_classes() -> dict[str, type[Message]]:
    """In a pool of their own, which cannot clash with a TensorFlow in the same process."""
    # In this edition every field knows whether it is set, and text is checked as UTF-8.
    file = descriptor_pb2.FileDescriptorProto(name="schema", syntax="editions", edition="EDITION_2023")
    for schema in Proto.__subclasses__():
        message = file.message_type.add(name=schema.__name__)
        for name, annotation in get_type_hints(schema, include_extras=True).items():
            _add_field(message, name, *get_args(annotation))
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


def _add_field(message: DescriptorProto, name: str, kind: type, number: int) -> None:
    field = message.field.add(name=name, number=number)
    if container := get_origin(kind):
        field.label = FieldDescriptorProto.LABEL_REPEATED
        *key, kind = get_args(kind)
    if container is dict:
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", key[0], 1)
        _add_field(entry, "value", kind, 2)
        field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{message.name}.{entry.name}"
    elif kind in _SCALARS:
        field.type = _SCALARS[kind]
    else:
        field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{kind.__name__}"
