"""Reads an ONNX file and its side files of weights, and rejects what is not a sound model."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from encoders.old_operator_set import upgrade
from encoders.other_formats import not_onnx
from encoders.protobuf import messages, raw_array, stored_tensors, to_array, type_name
from specs.errors import InputError
from specs.files import MAX_MODEL_BYTES, read_bytes

MAX_NODES = 20_000
SEARCHED_BYTES = 64
LFS_POINTER = b"version https://git-lfs"


class SideFiles(dict[str, bytes]):
    """The side files of a model by their stated location, read on first use and only from the model's folder."""

    def __init__(self, model: Path) -> None:
        super().__init__()
        self._model = model

    def __missing__(self, location: str) -> bytes:
        folder = self._model.parent.resolve()
        if "\0" in location or not (path := (folder / location).resolve()).is_relative_to(folder):
            raise InputError(f"the side file {location!r} is outside the model's folder", self._model)
        if not path.is_file():
            raise InputError(f"the side file {location!r}, which holds weights, is missing", self._model)
        self[location] = read_bytes(path, MAX_MODEL_BYTES - sum(map(len, self.values())))
        return self[location]


class ModelFile(NamedTuple):
    """A parsed model that holds its weights only once."""

    whole: bytes  # with the side files' weights inside, so that nothing later opens a file
    outline: "messages.ModelProto"  # whose initializers are empty where `weights` has them
    weights: dict[str, NDArray]  # views of `whole`
    upgraded: bool  # from operator set 6


def parse_model(content: bytes, name: str, side_files: dict[str, bytes]) -> ModelFile:
    proto = _checked(content, name, side_files)
    upgraded = upgrade(proto, name)
    whole = proto.SerializeToString() if side_files or upgraded else content
    weights: dict[str, NDArray] = {}
    end = 0
    for tensor in proto.graph.initializer:
        weights.pop(tensor.name, None)  # of two with one name, the last counts
        if tensor.HasField("raw_data") and type_name(tensor.data_type) in ("float32", "float64"):
            # protobuf hands out only copies, and does not say where they come from. Equal bytes serve as well.
            raw = tensor.raw_data
            start = whole.index(raw[:SEARCHED_BYTES], end)
            if whole.startswith(raw, start):
                end = start + len(raw)
                weights[tensor.name] = raw_array(tensor, memoryview(whole)[start:end])
                tensor.ClearField("raw_data")
    # A message frees the memory of its cleared fields only when it goes itself.
    return ModelFile(whole, messages.ModelProto.FromString(proto.SerializeToString()), weights, upgraded)


def _checked(content: bytes, name: str, side_files: dict[str, bytes]) -> "messages.ModelProto":
    if content.startswith(LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the model: run `git lfs pull`", name)
    try:
        proto = messages.ModelProto.FromString(content)
        if len(proto.graph.node) > MAX_NODES:
            raise InputError(f"the model has more than the limit of {MAX_NODES:,} nodes", name)
        tensors = list(stored_tensors(proto))
    except UnicodeError as error:
        raise InputError("the model is damaged: a name in it is not UTF-8 text", name) from error
    except DecodeError as error:
        raise InputError(not_onnx(content, name), name) from error
    if not proto.graph.output or not proto.opset_import:
        raise InputError(not_onnx(content, name), name)
    # In a tree ensemble, a NaN ends each set of categories.
    sets = [item.t for node in proto.graph.node for item in node.attribute if item.name == "membership_values"]
    size = 0
    for tensor in tensors:
        try:
            if tensor.data_location == messages.TensorProto.EXTERNAL:
                size += _inline(tensor, side_files)
            if size > MAX_MODEL_BYTES:
                raise ValueError(f"the weights are larger than the limit of {MAX_MODEL_BYTES >> 20} MiB")
            if "float" in type_name(tensor.data_type) and np.isnan(to_array(tensor)).any() and tensor not in sets:
                raise ValueError("the weights contain NaN")
        except (ValueError, TypeError) as error:
            raise InputError(str(error), name, f"tensor '{tensor.name}'") from error
    return proto


def _inline(tensor: "messages.TensorProto", side_files: dict[str, bytes]) -> int:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        content = side_files[location]
    except KeyError:
        raise ValueError(f"the weights are in the side file {location!r}: give the model as a path") from None
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", len(content) - offset))
    if not 0 <= offset <= offset + length <= len(content):
        raise ValueError(f"the side file {location!r} is truncated")
    tensor.raw_data = content[offset : offset + length]
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length
