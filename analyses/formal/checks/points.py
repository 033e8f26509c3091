"""The rows of a data set, as the centres of neighbourhoods."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.formal.checks.classifier import Classifier, DecisionSettings
from analyses.formal.checks.neighbourhood import SameClass
from analyses.formal.checks.subject import Subject
from encoders.network import Floats, Neurons
from specs.plan.settings import File

if TYPE_CHECKING:
    from specs.tables.table import DataTable


class DataSettings(DecisionSettings):
    data: File
    """One row for each point, in the engineer's units."""
    label: str | None = None
    """The column of true classes or values. With it, a point that the model gets wrong is not robust."""
    group: str | None = None
    """The column that ties dependent rows, such as the run. Usual names are found; `none` means no column."""
    sample: int | None = Field(None, ge=1)
    """Use only so many rows, drawn with the plan's seed."""


@dataclass
class Points:
    table: "DataTable"
    rows: Neurons  # their positions in the table
    values: Floats  # [rows, inputs]
    label: str | None
    groups: np.ndarray | None

    @classmethod
    def read(cls, settings: DataSettings, subject: Subject, context: Context) -> "Points":
        from analyses.binding.model_inputs import LABEL_NAMES, input_rows
        from analyses.binding.prediction_columns import find_group
        from specs.tables.read import read_table

        table = read_table(context.source(settings.data), settings.data.name)
        label = None if settings.label is None else table.column(settings.label)
        surplus = sum(map(table.width, table.columns)) - len(subject.inputs)
        spare = table.find(*LABEL_NAMES) if surplus > 0 else None
        group = find_group(table, settings.group) if settings.group or surplus > bool(label or spare) else None
        if settings.group is None and group in map(table.find, set(subject.inputs.groups)):
            group = None
        values = input_rows(table, subject, context, [label or spare, group])
        rows = np.arange(len(values))
        if settings.sample is not None and settings.sample < len(rows):
            rows = np.sort(np.random.default_rng(context.options.seed).choice(rows, settings.sample, replace=False))
        subject.check_import(np.column_stack([values.min(axis=0), values.max(axis=0)]))
        return cls(table, rows, values[rows], label, None if group is None else table.labels(group)[rows])

    @property
    def names(self) -> list[str]:
        return [f"row {row + 1}" for row in self.rows]

    def class_goals(self, classifier: Classifier) -> list[SameClass]:
        """To keep the true class or, without labels, the model's own."""
        if self.label is None:
            decisions = [classifier.decision(classifier.subject.replay(row)) for row in self.values.tolist()]
        else:
            from analyses.binding.labels import class_codes

            decisions = class_codes(self.table, self.label, classifier.classes)[self.rows].tolist()
        goals = {decision: SameClass(classifier, decision) for decision in set(decisions)}
        return [goals[decision] for decision in decisions]
