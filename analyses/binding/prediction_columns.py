"""Recognises the columns of a table of saved predictions by their usual names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from analyses.binding.columns import UsualNames, name_words, usual_column
from specs.tables.table import DataTable

_PREDICTION_WORDS = ("y_pred", "pred", "predict", "predicted", "prediction", "y_hat")
DECISION_WORDS = frozenset({*_PREDICTION_WORDS, "predictions", "preds", "yhat", "ypred", "decision"})
_PROBABILITY_WORDS = ("probabilities", "probability", "probas", "proba", "probs", "prob")
_PROBABILITY_NAMES = (
    *_PROBABILITY_WORDS,
    *(f"{first}_{word}" for first in ("y", *_PREDICTION_WORDS, "model", "class") for word in _PROBABILITY_WORDS),
    *("y_score", "y_scores", "y_pred_score", "softmax"),
)
_LOGIT_NAMES = ("logits", "logit", "y_logits", "y_logit", "pred_logits", "pred_logit")

PREDICTED: UsualNames = (
    ("pred_label", "predicted_label", "prediction_label", "y_pred", "y_preds", "predicted_class", "pred_class")
    + ("predicted", "prediction", "predictions", "pred", "preds", "y_hat"),
    ("predict", "output", "estimate"),
)
CONFIDENCE: UsualNames = (("confidence", "conf", "confidences", "max_prob", "max_probability", "top_probability"),)
PROBABILITIES: UsualNames = (
    _PROBABILITY_NAMES,
    ("scores", "score", "pred_score", "predicted_score", "prediction_score", "p"),
)
LOGITS: UsualNames = (_LOGIT_NAMES,)

_PROBABILITY_PREFIXES = (*_PROBABILITY_NAMES, "prediction_score", "score", "p", "class")
_TELLING_WORDS = {*_PREDICTION_WORDS, *_PROBABILITY_WORDS, "predictions", "preds", "yhat", "ypred", "softmax"}
_TELLING_WORDS |= {"logit", "logits", "score", "scores", "confidence", "conf"}


@dataclass(frozen=True)
class Scores:
    columns: list[str]
    classes: list[str] | None  # where the columns' names tell them
    logits: bool


def named_scores(table: DataTable, named: list[str], logits: bool, labels: list[str]) -> Scores:
    """The columns that a plan lists, with the classes that their names tell. `labels` are the classes that occur."""
    columns = [table.column(name) for name in named]
    for prefix in (*_PROBABILITY_PREFIXES, *_LOGIT_NAMES):
        if len(found := _classes_by_column(columns, prefix)) == len(columns):
            return Scores(columns, list(found.values()), logits)
    return Scores(columns, columns if set(labels) <= set(columns) else None, logits)


def usual_scores(table: DataTable, labels: list[str], apart: Collection[str | None]) -> Scores | None:
    """The columns with a score for each class, or for one class of two. `labels` are the classes that occur."""
    free = [column for column in table.columns if column not in apart]
    if not table.headed:
        return Scores(free, None, False) if free else None
    telling = [column for column in free if re.match("p|class", column, re.IGNORECASE) or looks_predicted(column)]
    arrays_only = [*apart, *(column for column in free if table.width(column) == 1)]
    for key, ranks, prefixes in (
        ("probabilities", PROBABILITIES, _PROBABILITY_PREFIXES),
        ("logits", LOGITS, _LOGIT_NAMES),
    ):
        for prefix in prefixes:
            found = _classes_by_column(telling, prefix)
            if len(found) > 1 or (found and set(found.values()) <= set(labels) and len(labels) <= 2):
                return Scores(list(found), list(found.values()), key == "logits")
        if whole := usual_column(table, ranks, key, set(arrays_only)):
            return Scores([whole], None, key == "logits")
    if len(labels) > 1 and (of_labels := set(map(table.find, labels))) <= set(free):
        columns = [column for column in free if column.isdecimal() or column in of_labels]
        return Scores(columns, columns, False)
    for word in _PROBABILITY_WORDS if len(labels) > 1 else ():
        by_label = [table.find(f"{label}_{word}") for label in labels]
        if set(by_label) <= set(free):
            return Scores(list(filter(None, by_label)), labels, False)
    if single := usual_column(table, PROBABILITIES, "probabilities", apart):
        return Scores([single], None, False)
    return Scores([single], None, True) if (single := usual_column(table, LOGITS, "logits", apart)) else None


def looks_predicted(name: str) -> bool:
    """Whether the name suggests a prediction or a score, so that leaving its column out needs a word."""
    return not _TELLING_WORDS.isdisjoint(name_words(name)) or re.match(r"(?i)(p_|y_?hat)", name) is not None


def _classes_by_column(columns: list[str], prefix: str) -> dict[str, str]:
    """The class of each column that is named like `p_cat`, `P(cat)` or `p3`."""
    start = prefix.partition("_")[0]
    if not (columns := [column for column in columns if column[: len(start)].casefold() == start]):
        return {}
    pattern = re.compile(rf"{prefix}(?:[\s_.:(\[]+(?:class[\s_]*)?(?=[\w-])|(?=\d))(.+?)[)\]]?", re.IGNORECASE)
    return {column: match[1] for column in columns if (match := pattern.fullmatch(column))}
