"""The rows of a data set, as the centres of neighbourhoods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from analyses.claims.ball import Euclidean
from analyses.claims.classifier import Classifier
from analyses.claims.neighbourhood import Brightness, Goal, Neighbourhood, SameClass, WithinLimits
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.checks.decisions import DecisionSettings, tolerance_grounds
from analyses.formal.checks.pairs import Amounts, amounts, reads_version_1
from analyses.formal.prover import Prover
from analyses.judging.finding import Open
from encoders.directed import directed
from encoders.network import Floats, Neurons
from specs.plan.settings import File

if TYPE_CHECKING:
    from specs.tables.images import ImageTable
    from specs.tables.table import DataTable

LISTED_POINTS = 5000
MANY_INPUTS = 16
SLIVER = 1 / 200  # of a range's width
FAR = 1e6  # times the largest value: stands for the end of an input without a range


class DataSettings(DecisionSettings):
    data: File
    """One row for each point, in the engineer's units."""
    images: File | None = None
    """The folder of the image files that a column of `data` names. `data` may also be a folder for each class."""
    label: str | None = None
    """The column of true classes or values. With it, a point that the model gets wrong is not robust.

    For image files, the folders or a column with a usual name give the classes, unless this is `none`.
    """
    group: str | None = None
    """The column that ties dependent rows, such as the run. Usual names are found; `none` counts every row."""
    sample: int | None = Field(None, ge=1)
    """Use only so many rows, drawn with the plan's seed."""


def model_and_table(
    settings: DataSettings, context: Context, kind: type[Subject] = Subject
) -> tuple[Subject, "DataTable"]:
    from analyses.binding.data import load_table

    table = load_table(context, settings.data, images=settings.images)
    return kind.of_any(context, settings.model, table), table


def domain_ends(subject: Subject, context: Context) -> Floats:
    """[2, inputs]: each input's range, rounded outward; where the domain gives none, that of a pixel or none."""
    otherwise = subject.image.range if subject.image else (-math.inf, math.inf)
    lower, upper = zip(*(ends or otherwise for ends in subject.inputs.ranges(context.domain)), strict=True)
    return np.array([directed(lower, -math.inf), directed(upper, math.inf)])


def unit_grounds(around: Sequence[Neighbourhood]) -> list[Open]:
    """Bars a pass where the points and the domain seem to be in different units.

    That is where most points lie further outside an input's range than it is wide, as 255 does for [0, 1], or where
    all the values of many inputs fill only a sliver of their ranges, as [0, 1] does of [0, 255]. Without a
    domain, it is where many inputs reach the model as such a sliver, or as bytes that move by less than 1.
    """
    (low, high), names = around[0].domain, around[0].goal.analysed.inputs.names
    centres, width = np.array([each.centre for each in around]), high - low
    advice = "Give the points and `domain` in the same units, and the model's scaling with `mean` and `std`."
    far = (np.maximum(low - centres, centres - high) > width) & (width > 0)
    for index, coding in around[0].goal.analysed.inputs.codings.items():  # a code is in no unit
        far[:, index] &= [coding.word(each.centre[index]) is None for each in around]
    if far.any(axis=1).mean() > 1 / 2:
        point, index = np.argwhere(far)[0]
        place = f"At {around[point].name}, {names[index]} is {centres[point, index]:g}"
        return [Open(f"{place}, far outside its range [{low[index]:g}, {high[index]:g}]. {advice}")]
    if len(names) >= MANY_INPUTS and np.isfinite(width).all() and 0 < np.ptp(centres) < SLIVER * width.min():
        values = f"All values lie in [{centres.min():g}, {centres.max():g}]"
        return [Open(f"{values}, a sliver of a range such as [{low[0]:g}, {high[0]:g}]. {advice}")]
    if len(names) >= MANY_INPUTS and np.isinf(width).all():
        inputs = around[0].goal.analysed.inputs
        tensor = inputs.to_tensor(centres)
        are_bytes = np.isin(tensor, range(256)).all() and tensor.max() > 127 and around[0].reach.max() < 1
        if are_bytes or (inputs.is_scaled and 0 < np.ptp(tensor) < SLIVER):
            values = f"The model is given values in [{tensor.min():g}, {tensor.max():g}]"
            return [Open(f"{values}, and no `domain` confirms their scale. {advice}")]
    return _constant_decision(around)


def _constant_decision(around: Sequence[Neighbourhood]) -> list[Open]:
    """Bars a pass where bounds show that the score is on one side of its threshold in the whole domain."""
    from analyses.engine.bounds import Bounder

    goal = around[0].goal
    if not isinstance(goal, SameClass) or goal.classifier.threshold is None or goal.analysed.opaque:
        return []
    subject, threshold = goal.analysed, float(goal.classifier.threshold)
    far = FAR * max(1, *(np.abs(each.centre).max() for each in around))
    limits = np.clip([each.limits for each in around], -far, far)
    ends = Bounder(subject.network, subject.arithmetic).outputs(limits[:, :1].min(axis=0), limits[:, 1:].max(axis=0))
    low, high = (subject.outputs.from_tensor(end).item() for end in ends)
    if low > threshold or high < threshold:
        stays = f"The score stays in [{low:.3g}, {high:.3g}] and never reaches the threshold of {threshold:g}"
        return [Open(f"{stays}, so a pass would be vacuous.")]
    return []


def _drawn(rows: Neurons, settings: DataSettings, context: Context) -> Neurons:
    if settings.sample is None or settings.sample >= len(rows):
        return rows
    return np.sort(np.random.default_rng(context.options.seed).choice(rows, settings.sample, replace=False))


@dataclass
class Points:
    table: "DataTable"
    rows: Neurons  # their positions in the table
    values: Floats  # [rows, inputs]
    label: str | None
    groups: np.ndarray | None
    original: np.ndarray  # whether each is no copy of another

    @classmethod
    def read(
        cls, settings: DataSettings, table: "DataTable", subject: Subject, context: Context, prover: Prover
    ) -> "Points":
        from analyses.binding.columns import LABEL_NAMES
        from analyses.binding.copies import FEWEST_ROWS
        from analyses.binding.model_inputs import input_rows
        from analyses.binding.units import bind_units
        from specs.tables.images import ImageTable

        if isinstance(table, ImageTable):
            return cls._of_images(settings, table, subject, context)
        label = None if settings.label is None else table.column(settings.label)
        surplus = sum(map(table.width, table.columns)) - len(subject.inputs)
        spare = table.find(*LABEL_NAMES) if surplus > 0 else None
        named = {name for index in range(len(subject.inputs)) for name in subject.inputs.spellings(index)}
        apart = [label or spare, *named] if surplus > bool(label or spare) else table.columns
        units = bind_units(context, f"data {table.source}", table, settings.group, apart)
        values = input_rows(table, subject, context, [label or spare, units.column])
        groups = np.zeros(len(values), int)
        groups[units.rows] = units.rows if units.groups is None else units.groups
        grouped = units.groups is not None
        if not grouped and settings.group is None and len(np.unique(values.sum(axis=1))) < FEWEST_ROWS:
            # So few different rows are not taken for copies, but they are no more than so many claims.
            distinct, codes = np.unique(values, axis=0, return_inverse=True)
            groups, grouped = codes.ravel(), len(distinct) < min(FEWEST_ROWS, len(values))
        rows = _drawn(np.arange(len(values)) if reads_version_1(prover) else units.rows, settings, context)
        subject.check_import(np.column_stack([values.min(axis=0), values.max(axis=0)]))
        return cls(table, rows, values[rows], label, groups[rows] if grouped else None, np.isin(rows, units.rows))

    @classmethod
    def _of_images(cls, settings: DataSettings, table: "ImageTable", subject: Subject, context: Context) -> "Points":
        """Only the files that are drawn are decoded. A folder's name or a column of labels is the true class."""
        from analyses.binding.columns import LABEL_NAMES
        from analyses.binding.data import image_rows, require_named_classes
        from analyses.binding.units import bind_units

        label = table.find(*LABEL_NAMES) if getattr(settings, "tolerance", None) is None else None
        if settings.label is not None:
            label = None if settings.label == "none" else table.column(settings.label)
        if label is not None:
            require_named_classes(table, subject.classes)
        context.bind(f"data {table.source}", label=label or "none: the model's own answer")
        units = bind_units(context, f"data {table.source}", table, settings.group, [label])
        rows = _drawn(units.rows, settings, context)
        values = image_rows(table, subject, context, rows)
        subject.check_import(np.column_stack([values.min(axis=0), values.max(axis=0)]))
        groups = None if units.groups is None else units.groups[rows]
        return cls(table, rows, values, label, groups, np.ones(len(rows), bool))

    def neighbourhoods(
        self, goals: Sequence[Goal], radii: Sequence[Fraction], perturbation: str, context: Context
    ) -> list[Neighbourhood]:
        kind = {"brightness": Brightness, "euclidean": Euclidean}.get(perturbation, Neighbourhood)
        domain, reach = domain_ends(goals[0].analysed, context), np.array(radii, dtype=float)
        return [
            kind(
                self.table.row_name(row), at, reach * np.abs(at) if perturbation == "relative" else reach, domain, goal
            )
            for row, at, goal in zip(self.rows, self.values, goals, strict=True)
        ]

    def goals(
        self, subject: Subject, classifier: Classifier | None, tolerance: Amounts | None, context: Context
    ) -> tuple[Sequence[Goal], list[Open]]:
        """To keep the class or else to stay within the tolerance; and what bars a pass."""
        if classifier:
            return self.class_goals(classifier), []
        assert tolerance is not None
        tolerances = amounts(subject.outputs, tolerance, context, "tolerance")
        return self.regression_goals(subject, tolerances, context), tolerance_grounds(subject, tolerances)

    def regression_goals(self, subject: Subject, tolerances: dict[int, Fraction], context: Context) -> list[Goal]:
        """To stay near the true value or, without labels, the model's own."""
        if self.label is None:
            references = [subject.replay(row) for row in self.values.tolist()]
        elif len(tolerances) == 1:
            references = [
                [value] * len(subject.outputs) for value in self.table.numbers(self.label)[self.rows].tolist()
            ]
        else:
            raise context.error("one label column needs a `tolerance` for one output", "label")
        goals: list[Goal] = []
        for row, at in zip(self.rows, references, strict=True):
            if not all(math.isfinite(at[key]) for key in tolerances):
                raise self.table.error("the model's output for this row is not finite", row)
            limits = {key: (Fraction(at[key]) - room, Fraction(at[key]) + room) for key, room in tolerances.items()}
            goals.append(WithinLimits(subject, limits))
        return goals

    def class_goals(self, classifier: Classifier) -> list[SameClass]:
        """To keep the true class or, without labels, the model's own."""
        if self.label is None:
            decisions = [classifier.decision(row) for row in self.values.tolist()]
        else:
            from analyses.binding.labels import class_codes

            decisions = class_codes(self.table, self.label, classifier.classes)[self.rows].tolist()
        goals = {decision: SameClass(classifier, decision) for decision in set(decisions)}
        return [goals[decision] for decision in decisions]
