"""The true labels or values that predictions are measured against."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import has_fractions
from analyses.binding.labels import Codes, class_codes, classes_in, positive_class
from analyses.evaluation.predictions import Classified
from analyses.evaluation.scores import as_probabilities
from encoders.network import Floats
from specs.tables.table import DataTable


@dataclass(frozen=True)
class Truth:
    """Where the true labels or values are."""

    table: DataTable
    columns: list[str]
    positive: str | None = None
    known: bool = True  # if not, the column is a stand-in, and no figure may compare predictions with it

    @classmethod
    def unknown(cls, table: DataTable, predicted: list[str], positive: str | None) -> "Truth":
        """For data without labels. Its predicted classes, if it has any, still tell which classes there are."""
        if predicted and table.width(predicted[0]) == 1 and not has_fractions(table, predicted[0]):
            return cls(table, predicted[:1], positive, known=False)
        return cls(DataTable(table.source, ["output"], [np.zeros(len(table))]), ["output"], positive, known=False)

    def without_one_hot(self) -> "Truth":
        """Rows of zeros with a single one, as Keras has them, become the position of the one."""
        values = self.table.matrix(self.columns) if self.width > 1 else None
        if values is None or not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            return self
        return Truth(
            DataTable(self.table.source, self.columns[:1], [values.argmax(axis=1)]), self.columns[:1], self.positive
        )

    def filled(self, ignored: NDArray[np.bool_]) -> "Truth":
        """With another row's label in the rows that are ignored, so that theirs is no class."""
        rows = np.where(ignored, np.argmin(ignored), np.arange(len(ignored)))
        return replace(self, table=self.table.column_at(self.columns[0], rows))

    @property
    def width(self) -> int:
        return sum(map(self.table.width, self.columns))

    def classes_with(self, *others: tuple[DataTable, str]) -> list[str]:
        return classes_in([(self.table, self.columns[0]), *others])

    def as_classes(self, classes: list[str], ordered: bool) -> dict[str, Any]:
        """The members of `Classified` that do not depend on the predictions."""
        positive = positive_class(classes, self.positive, ordered)
        if self.positive is not None and (positive is None or len(classes) != 2):
            raise self.table.error(f"`positive` must name one of two classes, but they are {', '.join(classes[:6])}")
        truth = class_codes(self.table, self.columns[0], classes) if self.known else np.zeros(len(self.table), np.intp)
        return {"truth": truth, "classes": classes, "positive": positive, "ordered": ordered}

    def beside_scores(
        self,
        scores: Floats,
        logits: bool,
        classes: list[str] | None,
        ordered: bool,
        decide: Callable[[list[str]], Codes] | None = None,
    ) -> Classified:
        """`decide` gives the predictions as positions in the classes, if they need not be those with the top score."""
        probabilities = as_probabilities(scores, logits)
        classes = classes or [str(at) for at in range(probabilities.shape[1])]
        if len(classes) != probabilities.shape[1]:
            raise self.table.error(f"there are {len(classes)} classes, but {scores.shape[1]} scores a row")
        predicted = None if decide is None else decide(classes)
        return Classified.of(probabilities, predicted, **self.as_classes(classes, ordered))
