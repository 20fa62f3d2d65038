"""Protocol buffers from a short description of the fields that we read, without their owners' large packages."""

from functools import cache
from typing import Any

Fields = tuple[tuple[int, str, str], ...]  # Number, name and type; `[]` after the type makes it repeated.


@cache
def message_class(messages: tuple[tuple[str, Fields], ...]) -> Any:
    """The last of `messages`."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax="proto3")
    for name, fields in messages:
        message = file.message_type.add(name=name)
        for number, key, written in fields:
            type, label = written.removesuffix("[]"), kinds.LABEL_REPEATED if "[]" in written else kinds.LABEL_OPTIONAL
            kind = {"type": getattr(kinds, f"TYPE_{type.upper()}")} if type.islower() else {"type_name": type}
            message.field.add(name=key, number=number, label=label, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(messages[-1][0]))
