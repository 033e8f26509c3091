"""Matches the labels in a column with a classifier's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from analyses.evaluation.predictions import Classified, Codes
from analyses.evaluation.scores import as_probabilities
from encoders.network import Floats
from specs.errors import suggest
from specs.tables.names import caseless
from specs.tables.table import DataTable

MAX_CLASSES = 50_000
EVENTS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("neg", "pos"), ("negative", "positive")}


@dataclass(frozen=True)
class Truth:
    """Where the true labels or values are."""

    table: DataTable
    columns: list[str]
    positive: str | None = None

    def without_one_hot(self) -> "Truth":
        """Rows of zeros with a single one, as Keras has them, become the position of the one."""
        values = self.table.matrix(self.columns) if self.width > 1 else None
        if values is None or not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            return self
        return Truth(
            DataTable(self.table.source, self.columns[:1], [values.argmax(axis=1)]), self.columns[:1], self.positive
        )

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
        truth = class_codes(self.table, self.columns[0], classes)
        return {"truth": truth, "classes": classes, "positive": positive, "ordered": ordered}

    def beside_scores(
        self,
        scores: Floats,
        logits: bool,
        classes: list[str] | None,
        ordered: bool,
        answers: tuple[DataTable, str] | None = None,
    ) -> Classified:
        """`answers` is the column of predicted classes, if they need not be those with the top score."""
        probabilities = as_probabilities(scores, logits)
        classes = classes or [str(at) for at in range(probabilities.shape[1])]
        if len(classes) != probabilities.shape[1]:
            raise self.table.error(f"there are {len(classes)} classes, but {scores.shape[1]} scores a row")
        predicted = None if answers is None else class_codes(*answers, classes)
        return Classified.of(probabilities, predicted, **self.as_classes(classes, ordered))


def distinct(table: DataTable, column: str) -> tuple[list[Any], Codes]:
    """The column's different labels in order, and which of them each row has."""
    names, codes = np.unique(table.labels(column), return_inverse=True)
    return names.tolist(), codes


def class_codes(table: DataTable, column: str, classes: Sequence[str]) -> Codes:
    """Each row's position in `classes`. Where no class is named by a number, a number is a position."""
    names, codes = distinct(table, column)
    known = {caseless(name): at for at, name in enumerate(classes)} | {name: at for at, name in enumerate(classes)}
    if set(known) >= {"true", "false"}:
        known |= {"0": known["false"], "1": known["true"]}
    elif not any(name.lstrip("-").isdigit() for name in classes):
        known |= {str(at): at for at in range(len(classes))}
    texts = [str(name) for name in names]
    positions = np.array([known.get(text, known.get(caseless(text), -1)) for text in texts])[codes]
    if (unknown := np.flatnonzero(positions < 0)).size:
        label = texts[codes[unknown[0]]]
        raise table.error(f"unknown label '{label}'; {suggest(label, classes)}", unknown[0], column)
    return positions


def classes_in(columns: Sequence[tuple[DataTable, str]]) -> list[str]:
    """The classes that occur, whatever their letter case. Beside a column of numbers, a word is a mistake."""
    found = [distinct(table, column)[0] for table, column in columns]
    for (table, column), names in zip(columns, found, strict=True):
        if len(names) > MAX_CLASSES:
            cause = f"{len(names):,} classes are past the limit of {MAX_CLASSES:,}; is the task regression?"
            raise table.error(cause, column=column)
    numbered = [names for names in found if isinstance(names[0], int)]
    if numbered:
        digits = {int(name) for names in found for name in names if str(name).removeprefix("-").isdecimal()}
        return [str(name) for name in sorted(digits)]
    folded = [{caseless(name) for name in names} for names in found]
    if len(found) > 1 and min(map(len, folded)) > 1 and not set.intersection(*folded):
        return classes_in(columns[:1])  # so that the other column's labels are reported as unknown
    spellings = {caseless(name): name for names in reversed(found) for name in names}
    return [spellings[key] for key in sorted(spellings)]


def positive_class(classes: Sequence[str], named: str | None, ordered: bool) -> int | None:
    """Which of two classes is the event: the one named, the usual one, or the second of the user's own list."""
    folded = [caseless(name) for name in classes]
    if named is not None:
        return folded.index(caseless(named)) if caseless(named) in folded else None
    if len(classes) != 2:
        return None
    return 0 if (folded[1], folded[0]) in EVENTS else 1 if ordered or tuple(folded) in EVENTS else None
