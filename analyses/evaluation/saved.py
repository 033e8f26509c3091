"""Saved predictions, from the columns of a table."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from analyses.binding.columns import category_names, has_fractions, name_words, usual_column
from analyses.binding.labels import class_codes, distinct, positive_class
from analyses.binding.prediction_columns import CONFIDENCE, DECISION_WORDS, Scores, named_scores, usual_scores
from analyses.evaluation.predictions import Classified, Predictions, Regressed
from analyses.evaluation.scores import check_range
from analyses.evaluation.settings import PredictionSettings
from analyses.evaluation.truth import Truth
from specs.errors import suggest
from specs.tables.layout import UNITS
from specs.tables.table import DataTable, category_name

_TWO_READINGS = (
    "this can be the probability of the positive class (`probabilities`) or of the predicted one (`score`); say which"
)


@dataclass
class Saved:
    table: DataTable
    truth: Truth
    settings: PredictionSettings
    predicted: list[str]  # the columns of predicted classes or values, if there are any
    used: list[str]  # columns that hold something else
    taken: dict[str, Any] = field(default_factory=dict)  # which columns were read as what

    def read(self) -> Predictions:
        table, settings, predicted = self.table, self.settings, self.predicted
        if predicted and self._is_regression(predicted):
            return self._values(predicted)
        answer = predicted[0] if predicted else None
        scores = self._find_scores()
        if answer and (table.width(answer) > 1 or has_fractions(table, answer)):
            if scores is None or (settings.predicted and not (settings.probabilities or settings.logits)):
                scores = Scores([answer], None, logits=False)
            answer = None
        confidence = (
            table.column(settings.score) if settings.score else usual_column(table, CONFIDENCE, "score", self.used)
        )
        if answer and scores and self._is_lone(scores) and (confidence or self._is_confidence(scores, answer)):
            confidence, scores = confidence or scores.columns[0], None
        if answer:
            self.taken["predicted"] = answer
        if scores and answer is None:
            self._refuse_score_of_unknown_class(scores)
            self._refuse_unread_decision(scores)
        if scores:
            return self._scores(scores, answer)
        if answer:
            return self._answers(answer, confidence)
        usual = "a predicted class or value ('predicted'), probabilities ('p_0', 'p_1', ...) or logits ('logit_0', ...)"
        raise table.error(f"there is no column of predictions, such as {usual}; {suggest('', table.columns)}")

    def _find_scores(self) -> Scores | None:
        settings, labels = self.settings, self.truth.classes_with()
        if named := settings.probabilities or settings.logits:
            return named_scores(self.table, named, settings.probabilities is None, labels)
        return None if settings.score else usual_scores(self.table, labels, {*self.used, *self.predicted})

    def _refuse_score_of_unknown_class(self, scores: Scores) -> None:
        """A `score` that is never below 1/2 is likely that of a predicted class, whose column was not recognised."""
        column, named = scores.columns[0], self.settings.predicted
        if named or not self._is_lone(scores) or "score" not in column.casefold():
            return
        if len(self.truth.classes_with()) == 2 and self.table.numbers(column).min() >= 0.5:
            raise self.table.error(f"{_TWO_READINGS}, with `label` and `predicted`", column=column)

    def _refuse_unread_decision(self, scores: Scores) -> None:
        """The top score must not decide in place of a saved decision, which may have another threshold."""
        if self.settings.probabilities or self.settings.logits or self.settings.predicted:
            return
        classes = set(map(category_name, self.truth.classes_with()))
        for column in self.table.columns:
            unread = column not in {*self.used, *scores.columns} and self.table.width(column) == 1
            if unread and DECISION_WORDS.intersection(name_words(column)):
                answers = set(category_names(self.table, column).tolist())
                if len(answers) > 1 and answers <= classes:
                    key = "logits" if scores.logits else "probabilities"
                    cause = f"this may be the decision; name it as `predicted`, or name the `{key}` to let them decide"
                    raise self.table.error(cause, column=column)

    def _is_regression(self, predicted: list[str]) -> bool:
        """Fractions beside two classes are the probability of one."""
        if self.settings.task:
            return self.settings.task == "regression"
        truth = self.truth.table, self.truth.columns[0]
        if self.truth.width > 1 or has_fractions(*truth):
            return True
        fractions = self.table.width(predicted[0]) == 1 and has_fractions(self.table, predicted[0])
        return fractions and len(distinct(*truth)[0]) > 2

    def _is_lone(self, scores: Scores) -> bool:
        explained = self.settings.probabilities or scores.logits or scores.classes
        return not explained and sum(map(self.table.width, scores.columns)) == 1

    def _is_confidence(self, scores: Scores, answer: str) -> bool:
        """Whether a lone `probability` is that of the predicted class, and not that of the positive class of two."""
        if len(self.settings.classes or self.truth.classes_with((self.table, answer))) > 2:
            return True
        values, said = self.table.numbers(scores.columns[0]), distinct(self.table, answer)[1]
        if values.min() < 0.5:
            return False
        # A threshold on one class's probability would part the two answers.
        one, other = values[said == 0], values[said != 0]
        if len(other) and one.max() > other.min() and other.max() > one.min():
            return True
        raise self.table.error(_TWO_READINGS, column=scores.columns[0])

    def _values(self, predicted: list[str]) -> Regressed:
        truth, values = self.truth.table.matrix(self.truth.columns), self.table.matrix(predicted)
        if truth.shape != values.shape:
            raise self.table.error(f"a row has {values.shape[1]} predicted values, but {truth.shape[1]} true ones")
        for true, said in zip(self.truth.columns, predicted, strict=False):
            units = {self.truth.table.unit(true).casefold(), self.table.unit(said).casefold()}
            if len(units) > 1 and all(map(UNITS.fullmatch, units)):
                raise self.table.error(f"'{true}' and '{said}' have different units; save both in one")
        if not self.settings.predicted and not self.settings.label:
            pair = [*self.truth.columns, *predicted]
            others = [self.table.find(f"x{name[1:]}") if name[0] in "yY" else None for name in pair]
            if all(others):
                cause = f"beside '{others[0]}' and '{others[-1]}', '{pair[0]}' is one coordinate of several"
                raise self.table.error(f"{cause}; list those to be judged as `label` and `predicted`")
        self.taken["predicted"] = predicted
        named = len(self.truth.columns) == truth.shape[1]
        outputs = self.truth.columns if named else [str(at) for at in range(truth.shape[1])]
        return Regressed(truth=truth, predicted=values, outputs=outputs)

    def _scores(self, scores: Scores, answer: str | None) -> Classified:
        values, classes = self.table.matrix(scores.columns), self.settings.classes
        self.taken["logits" if scores.logits else "probabilities"] = scores.columns
        if values.shape[1] == 1:
            classes = self._pair(scores)
        elif classes and scores.classes and set(classes) == set(scores.classes):
            values = values[:, [scores.classes.index(name) for name in classes]]
        elif classes and scores.classes and not all(map(str.isdecimal, scores.classes)):
            raise self.table.error(f"the columns score other classes than `classes`: {', '.join(scores.classes[:12])}")
        decide = None if answer is None else partial(class_codes, self.table, answer)
        return self.truth.beside_scores(values, scores.logits, classes or scores.classes, classes is not None, decide)

    def _pair(self, scores: Scores) -> list[str]:
        """Two classes, the second of which has the score."""
        labels = self.truth.classes_with()
        pair = self.settings.classes or (["0", "1"] if set(labels) <= {"0", "1"} else labels)
        named = scores.classes[0] if scores.classes else self.settings.positive
        event = positive_class(pair, named, ordered=bool(self.settings.classes))
        if len(pair) != 2 or event is None:
            cause = "one score a row needs two classes, with the scored one named as `positive`"
            raise self.table.error(f"{cause}; the labels are {', '.join(pair[:6])}", column=scores.columns[0])
        return [pair[1 - event], pair[event]]

    def _answers(self, answer: str, score: str | None) -> Classified:
        classes = self.settings.classes or self.truth.classes_with((self.table, answer))
        confidence = None
        if score is not None:
            check_range(stated := self.table.numbers(score))
            confidence = np.clip(stated, 0, 1)
            self.taken["score"] = score
        members = self.truth.as_classes(classes, ordered=bool(self.settings.classes))
        return Classified(predicted=class_codes(self.table, answer, classes), confidence=confidence, **members)
