"""Finds a model's inputs among the columns of a data set."""

from collections.abc import Collection

from analyses.binding.model import BoundModel
from analyses.context import Context
from encoders.network import Floats
from specs.tables.table import DataTable

ARRAY_NAMES = ("x", "inputs", "input", "features", "images", "data")
LABEL_NAMES = (
    *("true_label", "y_true", "true_class", "ground_truth", "label", "labels", "target", "targets"),
    *("truth", "actual", "true", "class", "y", "observed", "gt"),
)


def input_columns(table: DataTable, model: BoundModel, others: Collection[str | None] = ()) -> list[str]:
    """The columns that hold the inputs, in the model's order. `others` are in use for something else.

    Inputs that the plan names are found by name, never by position, unless the data has no names of its own.
    """
    inputs = model.inputs
    groups = list(dict.fromkeys(inputs.groups))
    for names in (groups, inputs.names):
        found = [column for name in names if (column := table.find(name))]
        if len(found) == len(names) and sum(map(table.width, found)) == len(inputs):
            return found
    rest = [column for column in table.columns if column not in others]
    whole = table.find(*ARRAY_NAMES)
    if whole in rest and table.width(whole) == len(inputs) > 1:
        return [whole]
    count = sum(map(table.width, rest))
    unnamed = len(groups) == 1 and (len(inputs) > 1 or groups == ["X"])
    if unnamed or not table.headed:
        if count == len(inputs):
            return rest
        hint = "name the model's `inputs` in the plan as the data does"
        raise table.error(f"the model has {len(inputs)} inputs, but the data has {count} columns for them; {hint}")
    return [table.column(name) for name in inputs.names]


def input_rows(table: DataTable, model: BoundModel, context: Context, others: Collection[str | None] = ()) -> Floats:
    """[rows, inputs] in the engineer's units."""
    inputs, values = model.inputs, table.matrix(input_columns(table, model, others))
    if values.shape[1] != len(inputs):
        raise table.error(f"the model has {len(inputs)} inputs, but their columns hold {values.shape[1]} values a row")
    return values
