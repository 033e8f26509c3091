"""Reads a check's data, and gets its predictions from the saved columns or from the model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import (
    LABEL_NAMES,
    ROW_NAMES,
    ColumnType,
    category_names,
    column_type,
    has_fractions,
    is_key,
    is_measurement,
    label_column,
    require_same_order,
    usual_column,
)
from analyses.binding.conditions import rows_meeting
from analyses.binding.data import load_table, require_named_classes
from analyses.binding.labels import Codes, positive_class
from analyses.binding.model import BoundModel
from analyses.binding.model_inputs import input_columns, input_rows
from analyses.binding.prediction_columns import CONFIDENCE, PREDICTED, looks_predicted, usual_scores
from analyses.binding.units import bind_units, may_name_units, names_units, vary_together
from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Classified, Predictions, Regressed
from analyses.evaluation.saved import Saved
from analyses.evaluation.settings import DataSettings, PredictionSettings
from analyses.evaluation.subject import Subject, refuse_two_sources
from analyses.evaluation.truth import Truth
from encoders.network import Floats
from specs.errors import suggest
from specs.plan.settings import File
from specs.tables.cells import CellError
from specs.tables.images import ImageTable
from specs.tables.table import DataTable, category_name

UNREAD_LISTED = 12
SPLIT_NAMES = ("split", "set", "subset", "dataset", "partition", "phase", "source")
TRAINING_FLAGS = {"is_train": "1", "is_training": "1", "in_sample": "1", "is_test": "0", "is_holdout": "0"}


class Sample:
    """A table of rows, some of which may depend on each other or be mere copies.

    Columns that are `apart` do not tie rows together. `labels` is a table of its own that goes with this one.
    """

    def __init__(
        self,
        settings: DataSettings,
        context: Context,
        apart: Sequence[str] = (),
        labels: File | None = None,
        role: str = "data",
        images: File | None = None,
    ) -> None:
        self.table = table = load_table(context, settings.data, settings.sheet, images)
        if labels is not None and isinstance(table, ImageTable):
            raise context.error("the labels of images are their folders, or a column beside their paths", "labels")
        self.labels = table if labels is None else load_table(context, labels)
        if len(self.labels) != len(table):
            raise self.labels.error(f"there are {len(self.labels)} labels for {len(table)} rows of data")
        if labels is not None:
            require_same_order(table, self.labels)
        self.context, self._confidence, self.types = context, settings.confidence, settings.types
        self.role, self.named_group = f"{role} {settings.data.name}", settings.group
        whole = table if labels is None else table.beside(self.labels)
        units = bind_units(context, self.role, whole, settings.group, apart)
        self.kept = np.zeros(len(table), bool)  # the rows that count
        self.kept[units.rows] = True
        self.group, self.groups = units.column, None if units.groups is None else np.zeros(len(table), np.intp)
        if self.groups is not None and units.groups is not None:
            self.groups[units.rows] = units.groups
        usual = [name for name in table.columns if names_units(name) and name not in map(table.find, apart)]
        # The columns that say whose row it is, whether or not two rows share a value.
        self.identifiers = list(dict.fromkeys(filter(None, [self.group, *(() if settings.group else usual)])))
        self.taken: dict[str, Any] = {"group": self.group} if self.group else {}  # which columns were read as what
        self.notes = [f"{units.copies:,} rows are copies of others, and do not count again."] if units.copies else []

    def figures(self, rows: int, groups: Codes | None, confidence: float | None = None) -> Figures:
        """The start of a record on some of the rows."""
        count = rows if groups is None else len(np.unique(groups))
        figures = Figures(confidence or self._confidence, count, details={"columns": self.taken} if self.taken else {})
        figures.add_count("n", rows, least=1)
        units = "rows"
        if groups is not None:
            figures.add_count("groups", count, least=1)
            units = f"groups of rows with one '{self.group}'"
        figures.assumptions += [f"The {units} are drawn independently from the conditions of use.", *self.notes]
        return figures

    def type_of(self, column: str) -> ColumnType:
        """The column's type, which the record then shows."""
        found = column_type(self.table, column, self.types)
        self.context.bind(self.role, **{f"type of {self.table.column(column)}": found})
        return found

    def categories(self, column: str) -> tuple[list[Any], NDArray[Any]]:
        """A column's different values among the kept rows, and which of them each of those has."""
        labels, codes = np.unique(self.table.labels(column)[self.kept], return_inverse=True)
        return labels.tolist(), codes

    def keep_where(self, condition: str | None) -> None:
        if condition is not None:
            self.kept &= self.meeting(condition, "where")
        if not self.kept.any():
            raise self.context.error("no row of the data meets this condition", "where")

    def independent_rows(self, rng: np.random.Generator) -> NDArray[np.intp]:
        """The rows that count, or one drawn from each group."""
        rows = np.flatnonzero(self.kept)
        if self.groups is None:
            return rows
        order = rng.permutation(rows)
        return order[np.unique(self.groups[order], return_index=True)[1]]

    def refuse_unnamed_group(self, errors: NDArray[Any], apart: Sequence[str] = ()) -> None:
        """No list has every name such as `engine_id`, but the kept rows' errors show whether such a column ties them.

        Columns that are `apart` have another role.
        """
        if self.groups is not None or self.named_group is not None:
            return
        table = self.table
        for column in filter(may_name_units, table.columns):
            is_free = table.width(column) == 1 and column not in map(table.find, apart)
            if is_free and vary_together(errors, table.distinct(column)[1][self.kept]):
                cause = f"rows with one '{column}' have similar errors, so they are not independent"
                advice = f"give `group: {column}` or, if its values are all that will occur in use, `group: none`"
                raise table.error(f"{cause}; {advice}")

    def inputs_for(self, subject: Subject) -> Callable[[DataTable], Floats]:
        """Reads a model's inputs from a table of this form, whose labels do not matter."""
        return lambda table: input_rows(
            table, subject.model, self.context, [table.find(*LABEL_NAMES), *self.identifiers]
        )

    def columns_taken(self) -> set[str]:
        return {name for names in self.taken.values() for name in ([names] if isinstance(names, str) else names)}

    def meeting(self, text: str, key: str) -> NDArray[np.bool_]:
        """The rows that meet the condition of the setting `key`."""
        with self.context.at(key):
            return rows_meeting(self.table, text, self.types)


class LabelledSample(Sample):
    """`others` are columns that the check uses for something else than inputs or scores.

    `apart` are those of them that do not tie rows together, and `baseline` has another model's predictions.
    Unless it `needs_truth`, a table without true labels will do.
    """

    def __init__(
        self,
        settings: PredictionSettings,
        context: Context,
        others: Sequence[str] = (),
        apart: Sequence[str] = (),
        baseline: Sequence[str] = (),
        role: str = "data",
        needs_truth: bool = True,
    ) -> None:
        super().__init__(settings, context, apart, settings.labels, role, settings.images)
        self.settings, table = settings, self.table
        self._baseline = baseline
        self._used = list(filter(None, [*self.identifiers, *map(table.find, [*others, *baseline])]))
        claimed = [table.find(name) for name in [*baseline, *(settings.label or () if settings.labels is None else ())]]
        usual = None if settings.predicted or settings.model else usual_column(table, PREDICTED, "predicted", claimed)
        self._predicted = list(map(table.column, settings.predicted or filter(None, [usual])))
        named = [*(settings.probabilities or settings.logits or ()), *filter(None, [settings.score])]
        if twice := [column for column in [*self._predicted, *map(table.column, named)] if column in claimed]:
            raise context.error(f"the predictions in '{twice[0]}' would be compared with themselves", "predicted")
        self.subject = self._subject(list(filter(None, claimed)))
        truth = self._truth(needs_truth)
        self.truth = truth if settings.task == "regression" else truth.without_one_hot()
        if settings.ignore:
            self._leave_out(settings.ignore)
        if truth.known:
            self.taken["label"] = truth.columns
            self._used += truth.columns if truth.table is table else []
        self.keep_where(settings.where)
        if role != "baseline":  # which is measured on the same rows
            self._refuse_training_rows()

    def inputs(self, table: DataTable) -> Floats:
        """The model's inputs in this table or in another of its form."""
        assert self.subject is not None
        return input_rows(table, self.subject.model, self.context, [table.find(name) for name in self._used])

    def predictions(self) -> Predictions:
        """Those of the rows that `where` keeps."""
        try:
            if self.subject is None and self.settings.output:
                raise self.context.error("this names a model's output; name saved ones with `predicted`", "output")
            if self.subject is None:
                found = Saved(self.table, self.truth, self.settings, self._predicted, self._used, self.taken).read()
            else:
                found = self._run(self.subject)
        except CellError as error:
            whose = "" if self.subject is None else f"in the output of model '{self.subject.model.name}', "
            raise self.table.error(whose + error.cause, error.row) from None
        self._note_unread()
        found = replace(found, groups=self.groups)
        found = found if self.kept.all() else found.take(self.kept)
        if self.truth.known and any(map(may_name_units, unread := self._unread())):
            errors = found.hits if isinstance(found, Classified) else np.abs(found.predicted - found.truth).sum(axis=1)
            self.refuse_unnamed_group(errors, [name for name in self.table.columns if name not in unread])
        units = len(found) if found.groups is None else int(found.groups.max()) + 1
        roles = {role: abridged(names) for role, names in self.taken.items() if role != "group"}
        self.context.bind(self.role, rows=len(found), units=units, **roles)
        return found

    def _leave_out(self, labels: list[str]) -> None:
        if not self.truth.known or self.truth.width > 1:
            raise self.context.error("this needs one column of true labels", "ignore")
        ignored = np.isin(category_names(self.truth.table, self.truth.columns[0]), list(map(category_name, labels)))
        if ignored.all():
            raise self.context.error("every row has a label that is ignored", "ignore")
        self.kept &= ~ignored
        self.truth = self.truth.filled(ignored)
        self.notes.append(f"{ignored.sum():,} rows do not count, since their label is {' or '.join(labels)}.")

    def _refuse_training_rows(self) -> None:
        """Rows that the table marks as trained on do not count beside others, unless the check names the column."""
        named = {*self._used, *map(self.table.find, re.findall(r"\w+", self.settings.where or ""))}
        for name in (*SPLIT_NAMES, *TRAINING_FLAGS):
            if (column := self.table.find(name)) and column not in named and self.table.width(column) == 1:
                parts = category_names(self.table, column)[self.kept]
                trained = np.isin(parts, TRAINING_FLAGS.get(name, ("train", "training", "x_train", "train_set", "fit")))
                if trained.any() and not trained.all():
                    cause = f"{trained.sum():,} of the rows are marked as training data; say which rows count"
                    raise self.table.error(f"{cause}, as in `where: {column} != {parts[trained][0]}`", column=column)

    def _unread(self) -> list[str]:
        read = {*self._used, *self.columns_taken()}
        if self.subject is not None:
            read.update(input_columns(self.table, self.subject.model, self._used))
        return [name for name in self.table.columns if name not in read]

    def _note_unread(self) -> None:
        """No column that looks like a prediction is left out without a word."""
        if unread := list(filter(looks_predicted, self._unread())):
            self.taken["not read"] = unread[:UNREAD_LISTED]
            listed = ", ".join(f"'{name}'" for name in unread[:UNREAD_LISTED])
            keys = "`predicted`, `probabilities`, `logits` or `score`"
            self.notes.append(f"Columns that look like predictions are not read: {listed}. To use one, give {keys}.")

    def _subject(self, apart: list[str]) -> Subject | None:
        """The model that is named or, for a table without predictions, the plan's only one."""
        settings, table = self.settings, self.table
        named = settings.predicted or settings.probabilities or settings.logits or settings.score
        if settings.model is not None:
            if named:
                raise self.context.error("give either a model or the columns of saved predictions", "model")
            return Subject(self.context, settings.model, table)
        if named or not self.context.models:
            return None
        scores = usual_scores(table, [], [*apart, *self._predicted]) if table.headed else None
        if not (saved := [*self._predicted, *(scores.columns if scores else ())]):
            return Subject(self.context, None, table)
        key = "predicted" if self._predicted else "logits" if scores and scores.logits else "probabilities"
        no_inputs = [
            *saved,
            *apart,
            *self._used,
            table.find(*CONFIDENCE[0]),
            table.find(*settings.label or LABEL_NAMES),
        ]
        refuse_two_sources(self.context, table, saved[0], no_inputs, key)
        return None

    def _usual_label(self, table: DataTable) -> list[str]:
        """The columns named as a regression model's outputs, or else the first with a label's usual name."""
        settings, subject = self.settings, self.subject
        if subject is None:
            saved = [*self._predicted, *(settings.probabilities or settings.logits or ()), *self._baseline]
            label = label_column(table, apart=list(map(table.find, saved)) if table is self.table else ())
            return [label] if label else []
        inputs, outputs = set(map(table.find, set(subject.inputs.groups))), settings.output or subject.outputs.names
        if subject.model.scores or not all(map(table.find, outputs)):
            return [label] if (label := label_column(table, apart=inputs)) else []
        other = label_column(table, apart=inputs.union(map(table.find, outputs)))
        # Beside true values, a column with an output's name is likely to be a log of that output.
        if other and (table.width(other) > 1 or has_fractions(table, other)):
            raise table.error(f"the true values can be '{outputs[0]}' or '{other}'; say which with `label`")
        return list(outputs)

    def _truth(self, needed: bool) -> Truth:
        settings, table = self.settings, self.labels
        named = settings.label or self._usual_label(table)
        if not named and not needed and table is self.table:
            return Truth.unknown(table, self._predicted, settings.positive)
        if not named and (table is self.table or (table.headed and len(table.columns) > 1)):
            cause = "there is no column of true labels, such as 'label' or 'y_true'; name it with `label`"
            raise table.error(f"{cause}; {suggest('label', table.columns)}")
        return Truth(table, [table.column(name) for name in named or table.columns], settings.positive)

    def _run(self, subject: Subject) -> Predictions:
        model, truth, names = subject.model, self.truth, self.settings.output or list(subject.outputs.names)
        if model.scores and self.settings.output:
            raise self.context.error("choose a classifier's output with its declaration's `output_ports`", "output")
        if model.scores:
            require_named_classes(self.table, model.classes or self.settings.classes)
        chosen = list(map(subject.output_index, self.settings.output or ())) or slice(None)
        (outputs, decisions), self.taken["model"] = subject.answers(self.table, self.inputs), model.name
        if model.scores:
            return self._classified(model, outputs, decisions)
        if self.settings.task != "classification" and truth.width == len(names):
            return Regressed(truth=truth.table.matrix(truth.columns), predicted=outputs[:, chosen], outputs=names)
        cause = "to be evaluated as a classifier, the model needs `outputs: probabilities` or `outputs: logits`"
        raise self.context.model_error(
            model.name, f"{cause}; for regression, `label` needs a column for each `output`", "outputs"
        )

    def _classified(self, model: BoundModel, outputs: Floats, decisions: Codes | None) -> Classified:
        """The classes are in the user's order, if one is given. The model's label output outranks its top score."""
        listed = self.settings.classes or self.context.models[model.name].classes
        classes = model.classes or listed
        if listed and classes and set(listed) != set(classes):
            if not all(map(str.isdecimal, classes)):
                raise self.context.error(
                    f"the classes of model '{model.name}' are {', '.join(classes[:12])}", "classes"
                )
            classes = listed
        decide = None if decisions is None else lambda _: decisions
        found = self.truth.beside_scores(outputs, model.scores == "logits", classes, classes is not None, decide)
        if model.label and (not model.label.follows_scores or model.label.sign < 0) and found.scores_oppose_predictions:
            found = replace(found, probabilities=None, confidence=None)
            self.notes.append(f"The scores are not used: they speak against the label output '{model.label.tensor}'.")
        if not listed:
            return replace(found, ordered=False)
        return replace(found.in_order(listed), positive=positive_class(listed, self.settings.positive, ordered=True))


def abridged(names: str | list[str]) -> str:
    listed = [names] if isinstance(names, str) else names
    return ", ".join(listed if len(listed) < 6 else [listed[0], "...", listed[-1]])


def measured_columns(sample: Sample) -> list[str]:
    """The columns that describe a row, without those that only say which row it is."""
    table = sample.table
    apart = {*sample.identifiers, *map(table.find, ROW_NAMES)}
    if (index := table.find("index")) and table.width(index) == 1 and is_measurement(table, index):
        apart.remove(index)
    return [
        name for name in table.columns if name not in apart and not table.is_dated(name) and not is_key(table, name)
    ]
