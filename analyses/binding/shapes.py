"""Gives each free axis of a model's inputs its length, and fits a data set's arrays to the inputs' axes."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul
from typing import TYPE_CHECKING

from analyses.binding.ports import PortNames
from encoders.axes import FreeAxis, Shapes, fits, shape_text, shapes_of_size
from encoders.runtime import Port
from specs.errors import InputError, suggest
from specs.plan.models import ModelDeclaration

if TYPE_CHECKING:
    from encoders.model import Model
    from specs.tables.table import DataTable

Shape = tuple[int, ...]


def with_lengths(
    onnx: "Model", declared: ModelDeclaration, data: "DataTable | None", error: Callable[[str, str], InputError]
) -> "Model":
    """The model with the shapes that the plan states, or else the only ones that its `inputs` or the data allow."""
    ports = {port.name: port for port in onnx.inputs}
    for name, shape in declared.shapes.items():
        if name not in ports:
            raise error(f"the file has no input '{name}'; {suggest(name, ports)}", "shapes")
        if not fits(ports[name], shape):
            raise error(f"input '{name}' takes {shape_text(ports[name].declared)}, not {shape_text(shape)}", "shapes")
    if declared.shapes:
        onnx = onnx.with_shapes({name: tuple(shape) for name, shape in declared.shapes.items()})
    axes = [axis for axis in onnx.free_axes() if axis.port not in onnx.shapes]
    if not axes:
        return onnx
    count = sum(variable.size for variable in declared.inputs or ())
    # Names for one step may just as well be those of the features of a longer sequence.
    shapes = shapes_of_size(onnx.inputs, axes, count) if count > onnx.input_count else None
    if shapes is None and data is not None:
        shapes = _shapes_in(data, onnx.inputs, axes)
    if shapes is None:
        example = shapes_hint(onnx.inputs, axes)
        raise error(f"{axes[0]} has a free length, and a result holds for one length only; add `{example}`", "shapes")
    return onnx.with_shapes(shapes)


def shapes_hint(ports: Sequence[Port], axes: Sequence[FreeAxis]) -> str:
    """The plan's key, with a word where each length goes."""
    places = {(axis.port, axis.position) for axis in axes}
    entries = []
    for port in ports:
        shape = ["LENGTH" if (port.name, at) in places else length for at, length in enumerate(port.shape)]
        if "LENGTH" in shape:
            entries.append(f"{json.dumps(port.name)}: {shape_text(shape)}")
    return f"shapes: {{{', '.join(entries)}}}"


def _shapes_in(data: "DataTable", ports: Sequence[Port], axes: Sequence[FreeAxis]) -> Shapes | None:
    """From the array that is named as each port or, for a model with one input, from the only array that fits."""
    names, shapes = PortNames({port.name: port.size for port in ports}), {}
    arrays = [column for column in data.columns if data.shape(column)]
    for port in ports:
        if free := {axis.position for axis in axes if axis.port == port.name}:
            namesakes = [column for column in arrays if names.named_by(column) == port.name]
            candidates = namesakes or (arrays if len(ports) == 1 else [])
            readings = {shape for column in candidates for shape in _readings(data.shape(column), port, free)}
            if len(readings) != 1:
                return None
            shapes[port.name] = readings.pop()
    return shapes


def _readings(row: Shape, port: Port, free: set[int]) -> set[Shape]:
    """The port's shapes that an array's rows can fill: as they are if that is possible, or else with channels moved."""
    for arrangements in ([row], [_arranged(row, order) for order in _channel_moves(row)]):
        shapes = set()
        for given in arrangements:
            # The rows lack the batch axis, and may lack one for a single channel.
            kept = [at for at, length in enumerate(port.shape) if at in free or length > 1]
            for places in (range(len(port.shape)), range(1, len(port.shape)), kept):
                lengths = dict(zip(places, given, strict=False))
                shape = tuple(lengths.get(at, 1) for at in range(len(port.shape)))
                fixed = all(at in free or length == port.shape[at] for at, length in enumerate(shape))
                if len(places) == len(given) and fixed and free <= lengths.keys():
                    shapes.add(shape)
        if shapes:
            return shapes
    return set()


def _channel_moves(shape: Shape) -> set[Shape]:
    """The orders of axes that take the last to the front, or the first to the back, if its length marks it out."""
    axes = tuple(range(len(shape)))
    moves = ((-1, axes[-1:] + axes[:-1]), (0, axes[1:] + axes[:1]))
    return {order for moved, order in moves if shape.count(shape[moved]) == 1}


def _arranged(shape: Shape, order: Shape) -> Shape:
    return tuple(shape[axis] for axis in order)


def significant(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def axis_order(given: Shape, wanted: Shape) -> Shape | None:
    """How to transpose an array's rows so that they fill a port, or None without exactly one reading.

    Neither shape has axes of length 1. Axes may be joined or parted, which keeps the order of the values.
    """
    given_ends, wanted_ends = (set(accumulate(shape, mul)) for shape in (given, wanted))
    if math.prod(given) == math.prod(wanted) and (given_ends <= wanted_ends or wanted_ends <= given_ends):
        return tuple(range(len(given)))
    orders = [order for order in _channel_moves(given) if _arranged(given, order) == wanted]
    return orders[0] if len(orders) == 1 else None
