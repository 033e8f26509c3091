"""Reads a check's data, and gets its predictions from the saved columns or from the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.model_inputs import LABEL_NAMES, input_rows
from analyses.context import Context
from analyses.evaluation.columns import CONFIDENCE, PREDICTED, ROW_NAMES, find_first, find_group, find_scores
from analyses.evaluation.figures import Figures
from analyses.evaluation.labels import Truth, distinct
from analyses.evaluation.predictions import Codes, Predictions, Regressed
from analyses.evaluation.require import parsed
from analyses.evaluation.saved import Saved, has_fractions
from analyses.evaluation.settings import DataSettings, PredictionSettings
from analyses.evaluation.subject import Subject, refuse_two_sources
from encoders.network import Floats
from specs.errors import suggest
from specs.expressions.numeric import evaluate
from specs.expressions.tree import names
from specs.plan.settings import File
from specs.tables.cells import CellError
from specs.tables.names import caseless
from specs.tables.read import read_table
from specs.tables.table import DataTable


def load_table(context: Context, file: File, sheet: str | None = None) -> DataTable:
    return read_table(context.source(file), file.name, sheet=sheet)


class Sample:
    """A table of rows, some of which may depend on each other."""

    def __init__(self, settings: DataSettings, context: Context, protected: str | None = None) -> None:
        self.table = load_table(context, settings.data, settings.sheet)
        self.group = find_group(self.table, settings.group, protected)
        self.groups = None if self.group is None else distinct(self.table, self.group)[1]
        self.context, self._confidence = context, settings.confidence
        self.taken: dict[str, Any] = {"group": self.group} if self.group else {}  # which columns were read as what

    def figures(self, rows: int, groups: Codes | None, confidence: float | None = None) -> Figures:
        """The start of a record on some of the rows."""
        figures = Figures(confidence or self._confidence, details={"columns": self.taken} if self.taken else {})
        figures.add("n", rows)
        units = "rows"
        if groups is not None:
            figures.add("groups", len(np.unique(groups)))
            units = f"groups of rows with one '{self.group}'"
        figures.assumptions.append(f"The {units} are drawn independently from the conditions of use.")
        return figures

    def meeting(self, text: str, key: str) -> NDArray[np.bool_]:
        """The rows that meet a condition. A name that is no column may be a value of a text column that it names."""
        with self.context.at(key):
            condition = parsed(text)
        table, values, words = self.table, dict[str, Any](), dict[str, int]()
        for name in filter(table.find, names(condition)):
            if table.is_numeric(name):
                values[name] = table.numbers(name)
            else:
                labels, codes = distinct(table, name)
                numbered = [words.setdefault(caseless(str(label)), len(words)) for label in labels]
                values[name] = np.array(numbered)[codes]
        for name in (name for name in names(condition) if name not in values):
            if caseless(name) not in words:
                raise self.context.error(
                    f"unknown column or value '{name}'; {suggest(name, [*table.columns, *words])}", key
                )
            values[name] = words[caseless(name)]
        return np.broadcast_to(evaluate(condition, values), len(table))


class LabelledSample(Sample):
    """`others` are columns that the check uses for something else than inputs or scores.

    `baseline` are those with another model's predictions.
    """

    def __init__(
        self,
        settings: PredictionSettings,
        context: Context,
        others: Sequence[str] = (),
        protected: str | None = None,
        baseline: Sequence[str] = (),
    ) -> None:
        super().__init__(settings, context, protected)
        self.settings, table = settings, self.table
        self._used = list(filter(None, [self.group, *map(table.find, [*others, *baseline])]))
        apart = [table.find(name) for name in [*baseline, *(settings.label or () if settings.labels is None else ())]]
        self._predicted = list(map(table.column, settings.predicted or find_first(table, PREDICTED, apart)))
        if twice := [column for column in self._predicted if column in apart]:
            raise context.error(f"the predictions in '{twice[0]}' would be compared with themselves", "predicted")
        self.subject = self._subject(list(filter(None, apart)))
        truth = self._truth()
        self.truth = truth if settings.task == "regression" else truth.without_one_hot()
        self.taken["label"] = truth.columns
        self._used += truth.columns if truth.table is table else []
        self.kept = np.ones(len(self.table), bool) if settings.where is None else self.meeting(settings.where, "where")
        if not self.kept.any():
            raise context.error("no row of the data meets this condition", "where")

    def inputs(self, table: DataTable) -> Floats:
        """The model's inputs in this table or in another of its form."""
        assert self.subject is not None
        return input_rows(table, self.subject.declared, self.context, [table.find(name) for name in self._used])

    def predictions(self) -> Predictions:
        """Those of the rows that `where` keeps."""
        try:
            if self.subject is None:
                found = Saved(self.table, self.truth, self.settings, self._predicted, self._used, self.taken).read()
            else:
                found = self._run(self.subject)
        except CellError as error:
            whose = "" if self.subject is None else f"in the output of model '{self.subject.declared.name}', "
            raise self.table.error(whose + error.cause, error.row) from None
        found = replace(found, groups=self.groups)
        return found if self.kept.all() else found.take(self.kept)

    def categories(self, column: str) -> tuple[list[Any], NDArray[Any]]:
        """A column's different values among the kept rows, and which of them each of those has."""
        labels, codes = np.unique(self.table.labels(column)[self.kept], return_inverse=True)
        return labels.tolist(), codes

    def _subject(self, apart: list[str]) -> Subject | None:
        """The model that is named or, for a table without predictions, the plan's only one."""
        settings, table = self.settings, self.table
        named = settings.predicted or settings.probabilities or settings.logits or settings.score
        if settings.model is not None:
            if named:
                raise self.context.error("give either a model or the columns of saved predictions", "model")
            return Subject(self.context, settings.model)
        if named or not self.context.models:
            return None
        scores = find_scores(table, settings, [], [*apart, *self._predicted]) if table.headed else None
        if not (saved := [*self._predicted, *(scores.columns if scores else ())]):
            return Subject(self.context, None)
        key = "predicted" if self._predicted else "logits" if scores and scores.logits else "probabilities"
        no_inputs = [*saved, *apart, *self._used, table.find(*CONFIDENCE), table.find(*settings.label or LABEL_NAMES)]
        refuse_two_sources(self.context, table, saved[0], no_inputs, key)
        return None

    def _usual_label(self, table: DataTable) -> list[str]:
        """The columns named as a regression model's outputs, or else the first with a label's usual name."""
        settings, subject = self.settings, self.subject
        if subject is None:
            saved = [*self._predicted, *(settings.probabilities or settings.logits or ())]
            return find_first(table, LABEL_NAMES, list(map(table.find, saved)) if table is self.table else ())
        inputs, outputs = set(map(table.find, set(subject.inputs.groups))), subject.outputs.names
        if subject.declared.scores or not all(map(table.find, outputs)):
            return find_first(table, LABEL_NAMES, inputs)
        for other in find_first(table, LABEL_NAMES, inputs.union(map(table.find, outputs))):
            # Beside true values, a column with an output's name is likely to be a log of that output.
            if table.width(other) > 1 or has_fractions(table, other):
                raise table.error(f"the true values can be '{outputs[0]}' or '{other}'; say which with `label`")
        return list(outputs)

    def _truth(self) -> Truth:
        settings = self.settings
        table = self.table if settings.labels is None else load_table(self.context, settings.labels)
        if len(table) != len(self.table):
            raise table.error(f"there are {len(table)} labels for {len(self.table)} rows of data")
        named = settings.label or self._usual_label(table)
        if not named and (table is self.table or (table.headed and len(table.columns) > 1)):
            cause = "there is no column of true labels, such as 'label' or 'y_true'; name it with `label`"
            raise table.error(f"{cause}; {suggest('label', table.columns)}")
        return Truth(table, [table.column(name) for name in named or table.columns], settings.positive)

    def _run(self, subject: Subject) -> Predictions:
        outputs, declared, truth = subject.run(self.inputs(self.table)), subject.declared, self.truth
        self.taken["model"] = declared.name
        if declared.scores:
            named = self.context.models[declared.name].classes
            classes = subject.classes if named else self.settings.classes or subject.classes
            return truth.beside_scores(outputs, declared.scores == "logits", classes, ordered=classes is not None)
        if self.settings.task != "classification" and truth.width == outputs.shape[1]:
            values = truth.table.matrix(truth.columns)
            return Regressed(truth=values, predicted=outputs, outputs=list(subject.outputs.names))
        cause = "to be evaluated as a classifier, the model needs `outputs: probabilities` or `outputs: logits`"
        raise self.context.model_error(
            declared.name, f"{cause}; for regression, `label` needs a column for each output", "outputs"
        )


def measured_columns(sample: Sample) -> list[str]:
    """The columns that describe a row, without those that only say which row it is."""
    table = sample.table
    apart = {sample.group, *map(table.find, ROW_NAMES)}
    return [name for name in table.columns if name not in apart and not table.is_dated(name)]
