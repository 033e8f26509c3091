"""ROS 1 and ROS 2 bags, through rosbags."""

from functools import partial
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from specs.tables.recordings.channels import Recording, Wanted
from specs.tables.recordings.messages import recording_of


def read(path: str, wanted: Wanted) -> Recording:
    """`path` is a bag's only file, or the `metadata.yaml` of its folder."""
    bag = Path(path).parent if path.endswith(".yaml") else Path(path)
    # Bags from before ROS 2 Iron do not define their types, so only the standard ones can be read.
    with AnyReader([bag], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:

        def decode(content: bytes, kind: str) -> object:
            return reader.deserialize(content, kind) if kind in reader.typestore.fielddefs else None

        messages = ((on.topic, time, partial(decode, content, on.msgtype)) for on, time, content in reader.messages())
        return recording_of(messages, wanted, path)
