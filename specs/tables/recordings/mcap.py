"""MCAP, through the library of that name, with messages in JSON, Protobuf or ROS's encodings."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from mcap.reader import NonSeekingReader

from specs.tables.recordings.channels import Recording, Wanted
from specs.tables.recordings.messages import Message, recording_of

Decoder = Callable[[bytes], Any]


def read(path: str, wanted: Wanted) -> Recording:
    with open(path, "rb") as file:
        return recording_of(_messages(file), wanted, path)


def _messages(file: BinaryIO) -> Iterator[Message]:
    decoders: dict[int, Decoder] = {}
    for schema, channel, message in NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False):
        if channel.id not in decoders:
            decoders[channel.id] = _decoder(channel.message_encoding, schema)
        yield channel.topic, message.log_time, partial(decoders[channel.id], message.data)


def _decoder(encoding: str, schema: Any) -> Decoder:
    """A topic in any other encoding has no channels."""
    if encoding == "json":
        return lambda content: found if isinstance(found := json.loads(content), dict) else {"data": found}
    if encoding == "protobuf":
        return _protobuf_decoder(schema)
    if schema and schema.data and schema.encoding in ("ros1msg", "ros2msg", "ros2idl"):
        return _ros_decoder(schema)
    return lambda content: None


def _protobuf_decoder(schema: Any) -> Decoder:
    from google.protobuf import descriptor_pb2, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(schema.data).file
    kind = message_factory.GetMessages(files)[schema.name]
    return lambda content: kind.FromString(content)


def _ros_decoder(schema: Any) -> Decoder:
    from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

    store, text = get_typestore(Stores.EMPTY), schema.data.decode()
    name = schema.name if schema.name.count("/") > 1 else schema.name.replace("/", "/msg/")
    if schema.encoding == "ros2idl":
        for part in text.split("=" * 80 + "\nIDL: ")[1:]:
            store.register(get_types_from_idl(part.partition("\n")[2]))
    else:
        store.register(get_types_from_msg(text, name))
    deserialize = store.deserialize_ros1 if schema.encoding == "ros1msg" else store.deserialize_cdr
    return lambda content: deserialize(content, name)
