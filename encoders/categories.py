"""The categories that a model's file lists for its inputs, in the nodes that encode them."""

from collections.abc import Sequence

import numpy as np

from encoders.protobuf import attributes, messages, names_read
from encoders.runtime import Port, RuntimeFailure, Session
from encoders.spans import consecutive

Category = str | int | float

ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats", "classes_strings")
FIRST_MARK = 1 << 22  # no category is likely to be so large, and float32 holds every mark


def file_categories(outline: "messages.ModelProto", whole: bytes, ports: Sequence[Port]) -> dict[int, list[Category]]:
    """By the input's position. Each input is run as a mark of its own, to see which reach an encoder unchanged."""
    if not any(node.op_type in ENCODERS for node in outline.graph.node):
        return {}
    model, count = messages.ModelProto.FromString(whole), sum(port.size for port in ports)
    marks = FIRST_MARK + np.arange(count)
    feeds = {}
    for port, span in zip(ports, consecutive(port.size for port in ports), strict=True):
        own = marks[span].astype(str) if port.dtype == object else marks[span]
        feeds[port.name] = own.astype(port.dtype).reshape(port.shape)
    reached, nodes, encoders = set(feeds) | {tensor.name for tensor in model.graph.initializer}, [], []
    for node in outline.graph.node:
        if reached.issuperset(filter(None, names_read(node))):
            if node.op_type in ENCODERS and not _imputes_text(node):
                encoders.append(node)
            else:
                nodes.append(node)
                reached.update(node.output)
    wanted = list(dict.fromkeys(node.input[0] for node in encoders))
    graph = messages.GraphProto(name="categories", node=_leading_to(nodes, wanted), input=model.graph.input)
    graph.initializer.extend(model.graph.initializer)
    graph.output.extend(messages.ValueInfoProto(name=name) for name in wanted if name not in feeds)
    model.graph.CopyFrom(graph)
    computed = [value.name for value in graph.output]
    try:
        results = Session(model.SerializeToString()).run(computed, feeds) if computed else []
    except RuntimeFailure:  # the model says what is wrong when it runs itself
        return {}
    seen = feeds | dict(zip(computed, results, strict=True))
    found: dict[int, list[Category]] = {}
    for node in encoders:
        known: list[Category] = next((attributes(node)[name] for name in LISTS if name in attributes(node)), [])
        for value in seen[node.input[0]].ravel().tolist():
            if str(value).removesuffix(".0").isdecimal() and 0 <= (index := int(float(value)) - FIRST_MARK) < count:
                found[index] = list(dict.fromkeys([*found.get(index, []), *(each for each in known if each == each)]))
    return {index: known for index, known in found.items() if known}


def _imputes_text(node: "messages.NodeProto") -> bool:
    """skl2onnx writes an imputer of text as a Where, and two LabelEncoders with one key each."""
    return node.op_type == "LabelEncoder" and sum(len(attributes(node).get(name, ())) for name in LISTS) == 1


def _leading_to(nodes: Sequence["messages.NodeProto"], tensors: Sequence[str]) -> list["messages.NodeProto"]:
    needed, kept = set(tensors), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(names_read(node))
            kept.append(node)
    return kept[::-1]
