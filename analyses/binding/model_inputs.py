"""Finds a model's inputs among the columns of a data set."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from analyses.binding.codings import text_codes
from analyses.binding.data import image_rows
from analyses.binding.model import BoundModel
from analyses.binding.ports import Contradiction, PortNames, listed
from analyses.binding.shapes import axis_order, significant
from analyses.context import Context
from encoders.axes import shape_text
from encoders.network import Floats
from encoders.runtime import Port
from encoders.spans import consecutive
from specs.codings import Codings
from specs.tables.images import ImageTable
from specs.tables.table import DataTable

ARRAY_NAMES = ("x", "inputs", "input", "features", "images", "data")


def input_columns(table: DataTable, model: BoundModel, others: Collection[str | None] = ()) -> list[str]:
    """The columns that hold the inputs, in the model's order. `others` are in use for something else.

    They are found by the plan's names, or else by the ports'. Position counts only where one side has no names.
    """
    if isinstance(table, ImageTable) and model.image:
        return [table.image_column]
    inputs = model.inputs
    groups = [group for group, _ in groupby(inputs.groups)]  # those that take turns fit no array of their own
    ports = PortNames({port.name: port.size for port in model.onnx.inputs})
    for names in (groups, inputs.names, [aliases[0] for aliases in inputs.aliases]):
        found = [column for name in names if (column := table.find(name))]
        if len(found) == len(names) and sum(map(table.width, found)) == len(inputs):
            return found
    rest = [column for column in table.columns if column not in others]
    if table.headed and (by_port := _named_as_ports(table, rest, ports)):
        return by_port
    whole = table.find(*ARRAY_NAMES)
    if whole in rest and table.width(whole) == len(inputs) > 1:
        rest = [whole]
    elif table.headed and not _has_no_names(model):
        return [table.column(name) for name in inputs.names]
    hint = "name the model's `inputs` in the plan as the data does"
    if (count := sum(map(table.width, rest))) != len(inputs):
        raise table.error(f"the model has {len(inputs)} inputs, but the data has {count} columns for them; {hint}")
    if model.reordered:
        cause = "the columns have no names, and the plan lists the inputs in another order than the model's file"
        raise table.error(f"{cause}; add a header, or put the columns and `inputs` in this order: {listed(groups)}")
    if not table.headed:
        return rest
    try:
        return _in_order_of_numbers(ports.order({column: table.width(column) for column in rest}, list(ports.sizes)))
    except Contradiction as clash:
        raise table.error(f"the columns do not seem to be in the model's order: {clash}; {hint}") from None


def _has_no_names(model: BoundModel) -> bool:
    """Whether the plan leaves the inputs unnamed, or gives one name to them all."""
    inputs = model.inputs
    return bool(inputs.aliases) or (len(set(inputs.groups)) == 1 and (len(inputs) > 1 or inputs.groups == ("X",)))


def _named_as_ports(table: DataTable, columns: Sequence[str], ports: PortNames) -> list[str] | None:
    """One column for each port, with its name and its size. A lone port for one value is no more than `input`."""
    by_port: dict[str | None, list[str]] = defaultdict(list)
    for column in columns:
        by_port[ports.named_by(column)].append(column)
    fit = all(list(map(table.width, by_port[port])) == [size] for port, size in ports.sizes.items())
    return [by_port[port][0] for port in ports.sizes] if fit and sum(ports.sizes.values()) > 1 else None


def _in_order_of_numbers(columns: list[str]) -> list[str]:
    """Columns such as `f2, f0, f1` may have been shuffled, or sorted as text. Lags may count down."""
    matches = [match for column in columns if (match := re.fullmatch(r"(\D*)(\d{1,9})\W*", column))]
    if len(matches) == len(columns) and len({match[1] for match in matches}) == 1:
        numbers = [int(match[2]) for match in matches]
        counts_back = numbers == sorted(numbers, reverse=True) and re.search(r"lag|-$", matches[0][1], re.IGNORECASE)
        if numbers != sorted(numbers) and not counts_back:
            raise Contradiction(f"they are {listed(columns)}")
    return columns


def input_rows(table: DataTable, model: BoundModel, context: Context, others: Collection[str | None] = ()) -> Floats:
    """[rows, inputs] in the engineer's units."""
    if isinstance(table, ImageTable):
        return image_rows(table, model, context)
    columns = input_columns(table, model, others)
    if model.image and not model.image.is_unit_of(stored := table.matrix(columns)):
        cause = f"the pixels run from {stored.min():g} to {stored.max():g}, but `max_pixel` is {model.image.range[1]}"
        raise table.error(f"{cause}; save the values in that unit, before `mean` and `std`")
    owners, count = [column for column in columns for _ in range(table.width(column))], len(model.inputs)
    if len(owners) != count:
        raise table.error(f"the model has {count} inputs, but their columns hold {len(owners)} values a row")
    values, facts = _values(table, columns, model), {"input_columns": listed(columns)}
    facts |= _unusual_values(values, model)
    port_spans = zip(model.onnx.inputs, consecutive(port.size for port in model.onnx.inputs), strict=True)
    ports = {(span.start, span.stop): port for port, span in port_spans}
    for column, span in zip(columns, consecutive(map(table.width, columns)), strict=True):
        port = ports.get((span.start, span.stop))
        if port and model.image and significant(port.shape) != significant(model.image.shape):
            port = replace(port, shape=model.image.shape)  # a flat input has the axes that the plan gives it
        if port and _fit_axes(table, column, port, values[:, span]):
            facts[f"axes of {column}"] = f"{shape_text(table.shape(column))} moved to {shape_text(port.shape)}"
    context.bind(f"data {table.source}", **facts)
    return model.admit(values, lambda cause, row, index: table.error(cause, row, owners[index]))


def _values(table: DataTable, columns: Sequence[str], model: BoundModel) -> Floats:
    """Text as its codes, which the model learns. NaN is allowed where the domain or the model's graph expects it."""
    codings, expected = dict(model.inputs.codings), model.onnx.takes_missing_values and not model.onnx.takes_integers
    if not codings:
        return table.matrix(columns, missing=expected)
    kinds, blocks = model.onnx.input_kinds, []
    for column, span in zip(columns, consecutive(map(table.width, columns)), strict=True):
        coding = codings.get(span.start)
        if coding and coding.labels:
            known = list(map(str, model.onnx.categories.get(span.start, ())))
            codes, codings[span.start] = text_codes(table, column, coding, known)
            blocks.append(codes[:, None])
        else:
            allowed = bool(coding and coding.missing) or (model.onnx.takes_missing_values and kinds[span.start] == "f")
            blocks.append(table.matrix([column], missing=allowed))
    if codings != dict(model.inputs.codings):
        model.recode(Codings(codings))
    return np.hstack(blocks)


def _unusual_values(values: Floats, model: BoundModel) -> dict[str, str]:
    """For the record: how many rows lack an input, and how many have a category that the model does not know."""
    lacking, unknown = np.isnan(values).any(axis=1), np.zeros(len(values), bool)
    for index, known in model.onnx.categories.items():
        if (coding := model.inputs.codings.get(index)) and coding.labels:
            column = np.array(coding.labels)[values[:, index].astype(int)]
            lacking, unknown = lacking | (column == ""), unknown | ~np.isin(column, [*known, ""])
    counts = {"rows_with_missing_inputs": lacking.sum(), "rows_with_unknown_categories": unknown.sum()}
    return {key: f"{count:,}" for key, count in counts.items() if count}


def _fit_axes(table: DataTable, column: str, port: Port, values: Floats) -> bool:
    """Rearrange an array's flattened values, in place, for the port's axes. Says whether any has moved."""
    given = significant(table.shape(column))
    if (order := axis_order(given, significant(port.shape))) is None:
        cause = f"each row is {shape_text(table.shape(column))}, but input '{port.name}' takes {shape_text(port.shape)}"
        remedy = "store the array with the input's axes, or if the input's are free, state them with `shapes`"
        raise table.error(f"{cause}; {remedy}", column=column)
    if moved := order != tuple(range(len(order))):
        values[:] = values.reshape(-1, *given).transpose(0, *(axis + 1 for axis in order)).reshape(values.shape)
    return moved
