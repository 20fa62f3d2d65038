"""`tf.train.Example`s from TFRecord files, plain or gzipped, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.importers.protobuf import message_class

MAX_EXAMPLE_BYTES = 2**30
Example = dict[str, list[Any]]
EXAMPLE = (
    ("Bytes", ((1, "value", "bytes[]"),)),
    ("Floats", ((1, "value", "float[]"),)),
    ("Integers", ((1, "value", "int64[]"),)),
    ("Feature", ((1, "bytes", "Bytes"), (2, "floats", "Floats"), (3, "integers", "Integers"))),
    ("Entry", ((1, "key", "string"), (2, "value", "Feature"))),
    ("Features", ((1, "entry", "Entry[]"),)),
    ("Example", ((1, "features", "Features"),)),
)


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
        entries = message_class(EXAMPLE).FromString(content).features.entry
    except DecodeError as error:
        raise InputError(f"it does not hold tf.train.Example records: {error}") from error
    return {e.key: [*e.value.bytes.value, *e.value.floats.value, *e.value.integers.value] for e in entries}
