"""Writes topics, each a time in seconds and fields, with each format's own library."""

import json
import struct

import numpy as np

EPOCH = 1_700_000_000 * 10**9


def messages(topics):
    found = [
        (round(time * 1e9) + EPOCH, topic, {name: float(values[row]) for name, values in fields.items()})
        for topic, (times, fields) in topics.items()
        for row, time in enumerate(times)
    ]
    return sorted(found, key=lambda message: message[0])


def write_mdf(path, topics):
    from asammdf import MDF, Signal

    with MDF(version="4.10") as mdf:
        for times, fields in topics.values():
            mdf.append([Signal(np.array(values, float), np.array(times), name=name) for name, values in fields.items()])
        return mdf.save(path.with_suffix(".mf4"), compression=2)


def write_json_lines(path, topics):
    lines = (json.dumps({"time": (time - EPOCH) / 1e9} | fields) for time, _, fields in messages(topics))
    path.write_text("\n".join(lines))
    return path


def write_csv(path, topics):
    names = [name for _, fields in topics.values() for name in fields]
    rows = [[(time - EPOCH) / 1e9, *(fields.get(name, "") for name in names)] for time, _, fields in messages(topics)]
    path.write_text("\n".join(",".join(map(str, row)) for row in [["time", *names], *rows]))
    return path


def write_mcap(path, topics, encoding="json"):
    from google.protobuf import descriptor_pb2, message_factory
    from mcap.writer import Writer

    with path.open("wb") as file:
        writer, channels, kinds = Writer(file), {}, {}
        writer.start()
        for topic, (_, fields) in topics.items():
            files = descriptor_pb2.FileDescriptorSet()
            described = files.file.add(name=f"{topic}.proto", syntax="proto3").message_type.add(name="Sample")
            for number, name in enumerate(fields, 1):
                described.field.add(name=name, number=number, type="TYPE_DOUBLE")
            kinds[topic] = message_factory.GetMessages(files.file)["Sample"]
            schema = writer.register_schema("Sample", encoding, files.SerializeToString()) if encoding != "json" else 0
            channels[topic] = writer.register_channel(f"/{topic}", encoding, schema)
        for time, topic, fields in messages(topics):
            content = json.dumps(fields).encode() if encoding == "json" else kinds[topic](**fields).SerializeToString()
            writer.add_message(channels[topic], time, content, time)
        writer.finish()
    return path


def write_bag(path, topics, storage="SQLITE3"):
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store, connections = get_typestore(Stores.EMPTY), {}
    if storage == "ROS1":
        path = path.with_suffix(".bag")
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        serialize = store.serialize_cdr
    with writer:
        for topic, (_, fields) in topics.items():
            kind = f"rig/msg/{topic.title()}"
            store.register(get_types_from_msg("\n".join(f"float64 {name}" for name in fields), kind))
            connections[topic] = writer.add_connection(f"/{topic}", kind, typestore=store)
        for time, topic, fields in messages(topics):
            kind = connections[topic].msgtype
            writer.write(connections[topic], time, serialize(store.types[kind](**fields), kind))
    return path


def write_ulog(path, topics):
    """pyulog writes only what it has read, so it is given the bare messages first."""
    from pyulog import ULog

    def packed(kind, content):
        return struct.pack("<HB", len(content), ord(kind)) + content

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    for topic, (_, fields) in topics.items():
        parts.append(
            packed("F", f"{topic}:uint64_t timestamp;{''.join(f'double {name};' for name in fields)}".encode())
        )
    parts += [packed("A", struct.pack("<BH", 0, number) + topic.encode()) for number, topic in enumerate(topics)]
    for time, topic, fields in messages(topics):
        head = list(topics).index(topic), (time - EPOCH) // 1000
        parts.append(packed("D", struct.pack(f"<HQ{len(fields)}d", *head, *fields.values())))
    path.write_bytes(b"".join(parts))
    ULog(str(path)).write_ulog(str(path))
    return path
