"""`tf.train.Example`s from TFRecord files, plain or gzipped, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from data_prep.errors import InputError

MAX_EXAMPLE_BYTES = 2**30
Example = dict[str, list[Any]]


def read_examples(path: Path) -> Iterator[Example]:
    with path.open("rb") as file:
        zipped = not _is_sound(header := file.read(12)) and header.startswith(b"\x1f\x8b")
    try:
        with (gzip.open if zipped else open)(path, "rb") as stream:
            while header := stream.read(12):
                if not _is_sound(header):
                    raise InputError("not a TFRecord file, or a damaged one")
                if (size := struct.unpack("<Q", header[:8])[0]) > MAX_EXAMPLE_BYTES:
                    raise InputError(f"an example is larger than the limit of {MAX_EXAMPLE_BYTES // 2**30} GiB")
                if len(content := stream.read(size + 4)) != size + 4 or not _is_sound(content):
                    raise InputError("an example is damaged or cut short; download the file again")
                yield _decode(content[:-4])
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"it is damaged or cut short ({error}); download it again") from error


def one(example: Example, key: str) -> Any:
    value = example[key][0]
    return value.decode() if isinstance(value, bytes) else value


def _is_sound(content: bytes) -> bool:
    """Whether it ends with the masked CRC-32C of the rest."""
    import google_crc32c

    crc = google_crc32c.value(content[:-4])
    return content[-4:] == struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _decode(content: bytes) -> Example:
    from google.protobuf.message import DecodeError

    try:
        entries = _example_class().FromString(content).features.entry
    except DecodeError as error:
        raise InputError(f"it does not hold tf.train.Example records: {error}") from error
    return {e.key: [*e.value.bytes.value, *e.value.floats.value, *e.value.integers.value] for e in entries}


@cache
def _example_class() -> Any:
    """Messages with the wire format of TensorFlow's."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field: Any = descriptor_pb2.FieldDescriptorProto
    lists = {"Bytes": field.TYPE_BYTES, "Floats": field.TYPE_FLOAT, "Integers": field.TYPE_INT64}
    messages: dict[str, list[tuple[str, Any]]] = {name: [("value", type)] for name, type in lists.items()}
    messages["Feature"] = [(name.lower(), name) for name in lists]
    messages["Entry"] = [("key", field.TYPE_STRING), ("value", "Feature")]
    messages |= {"Features": [("entry", "Entry")], "Example": [("features", "Features")]}
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        label = field.LABEL_REPEATED if name in (*lists, "Features") else field.LABEL_OPTIONAL
        for number, (key, type) in enumerate(fields, 1):
            kind = {"type_name": type} if isinstance(type, str) else {"type": type}
            message.field.add(name=key, number=number, label=label, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
