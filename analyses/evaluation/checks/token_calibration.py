"""The `token_calibration` check: whether a sequence model's confidence in each token can be trusted."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from analyses.binding.columns import LABEL_RANKS, UsualNames, usual_column
from analyses.binding.labels import Codes, distinct
from analyses.binding.model_inputs import input_rows
from analyses.binding.prediction_columns import CONFIDENCE, LOGITS, PREDICTED, PROBABILITIES
from analyses.context import Context
from analyses.evaluation.calibration import LOG_LOSS_RANGE, add_reliability, binned_error, mean_log_loss
from analyses.evaluation.classification import share
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.predictions import partition
from analyses.evaluation.sample import Sample
from analyses.evaluation.scores import as_probabilities, check_range, top_label
from analyses.evaluation.settings import DataSettings
from analyses.evaluation.subject import Subject, refuse_two_sources
from analyses.evidence import Plot
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.network import Floats
from specs.errors import suggest
from specs.tables.cells import CellError
from specs.tables.table import DataTable

SEQUENCES = ("sequence", "sequence_id", "seq", "seq_id", "sentence", "sentence_id")
LOG_CONFIDENCE = ("logprob", "log_prob", "log_probability")
POSITION_RANGES = 8


class Settings(DataSettings):
    """Either a row for each token, with its sequence, or a row for each sequence, with labels and scores as arrays."""

    model: str | None = None
    """A model whose output has a score for each position and token."""
    sequence: str | None = None
    label: str | None = None
    predicted: str | None = None
    score: str | None = None
    """The column with the probability of the predicted token, or the array `probabilities` or `logits`."""
    padding: str = "-100"
    """The label of positions that do not count."""
    bins: int = Field(15, ge=1, le=1000)


@dataclass(frozen=True)
class Tokens:
    rows: NDArray[np.intp]  # where in the table each token is
    sequences: Codes
    hits: NDArray[np.bool_]
    confidence: Floats
    given: Floats | None = None  # the probability of the true token
    least: Floats | None = None  # that of the least likely one


def assess(settings: Settings, context: Context) -> Finding:
    sample = Sample(settings, context)
    table = sample.table
    label = _column(table, settings.label, (*LABEL_RANKS, ["true_token"]), "label")
    if settings.model is not None and table.width(label) == 1:
        raise context.error("a model needs a row for each sequence, with its labels as an array", "model")
    tokens = _from_arrays(sample, label, settings) if table.width(label) > 1 else _from_rows(sample, label, settings)
    if not len(tokens.rows):
        raise table.error("every label is padding", column=label)
    _, first, sequences = np.unique(tokens.sequences, return_index=True, return_inverse=True)
    groups = sequences if sample.groups is None else sample.groups[tokens.rows]
    sample.group = sample.group or "sequence"
    figures, level = sample.figures(len(sequences), groups), settings.confidence
    context.bind(sample.role, label=label, units=figures.units)
    figures.add_share("accuracy", *share(tokens.hits, groups, level))
    add_reliability(figures, tokens.confidence, tokens.hits, groups, settings.bins)
    if tokens.given is not None and tokens.least is not None:
        loss, (low, high) = mean_log_loss(tokens.given, tokens.least, groups, level)
        figures.add("log_loss", loss, (low, high), LOG_LOSS_RANGE)
        ends = math.exp(low), math.exp(high) if high < 700 else math.inf
        figures.add("perplexity", math.exp(loss), ends, (1, math.exp(LOG_LOSS_RANGE[1])))

    flawless, joint = np.bincount(sequences, ~tokens.hits) == 0, np.ones(len(first))
    np.multiply.at(joint, sequences, tokens.confidence)
    outer = None if sample.groups is None else groups[first]
    figures.add_share("sequence_accuracy", *share(flawless, outer, level))
    error = binned_error([(joint, flawless)], outer, settings.bins, False, level)
    figures.add_share("sequence_ece", error.value, error.interval)
    figures.plots.append(_by_position(figures, tokens, sequences, groups, settings.bins))
    headline = ["accuracy", "ece", "sequence_ece"]
    return conclude(figures, settings, context, "Annex A", "token-level calibration", headline)


def _column(table: DataTable, named: str | None, usual: UsualNames, key: str) -> str:
    if found := table.column(named) if named else usual_column(table, usual, key):
        return found
    raise table.error(
        f"there is no column such as '{usual[0][0]}'; name it with `{key}`; {suggest(usual[0][0], table.columns)}"
    )


def _from_rows(sample: Sample, label: str, settings: Settings) -> Tokens:
    """Tokens are compared as they are written: letter case counts."""
    table = sample.table
    sequences = distinct(table, _column(table, settings.sequence, [SEQUENCES], "sequence"))[1]
    predicted = _column(table, settings.predicted, (*PREDICTED, ["predicted_token"]), "predicted")
    truth, said = (np.array([text.removesuffix(".0") for text in table.texts(name)]) for name in (label, predicted))
    score = _column(table, settings.score, (*CONFIDENCE, PROBABILITIES[0], LOG_CONFIDENCE), "score")
    confidence = np.exp(table.numbers(score)) if score == table.find(*LOG_CONFIDENCE) else table.numbers(score)
    try:
        check_range(confidence)
    except CellError as error:
        raise table.error(error.cause, error.row, score) from None
    rows = np.flatnonzero((truth != settings.padding) & sample.kept)
    return Tokens(rows, sequences[rows], (truth == said)[rows], confidence[rows].clip(0, 1))


def _from_arrays(sample: Sample, label: str, settings: Settings) -> Tokens:
    table = sample.table
    labels, saved = table.matrix([label]), usual_column(table, (PROBABILITIES[0], *LOGITS), "score")
    if saved and settings.model is None:
        if settings.score is None:
            refuse_two_sources(sample.context, table, saved, [label, saved, *sample.identifiers], "score")
        elif table.column(settings.score) != saved:
            raise sample.context.error(f"beside an array of labels, the scores are the array '{saved}'", "score")
        scores, logits = table.matrix([saved]), saved == table.find(*LOGITS[0])
    elif not sample.context.models:
        raise table.error("there is no entry 'probabilities' or 'logits' of shape [sequences, positions, tokens]")
    else:
        subject = Subject(sample.context, settings.model, table)
        if not subject.model.scores:
            raise sample.context.model_error(
                subject.model.name, "the model needs `outputs: probabilities` or `outputs: logits`", "outputs"
            )
        scores, logits = (
            subject.run(input_rows(table, subject.model, sample.context, [label, *sample.identifiers])),
            subject.model.scores == "logits",
        )
    if scores.shape[1] % labels.shape[1]:
        raise table.error(f"{scores.shape[1]} scores a row do not divide among {labels.shape[1]} positions")
    padding = int(settings.padding) if settings.padding.removeprefix("-").isdecimal() else math.nan
    _refuse_other_padding(table, labels, padding)
    rows, positions = np.nonzero((labels != padding) & sample.kept[:, None])
    probabilities, truth = scores.reshape(*labels.shape, -1)[rows, positions], labels[rows, positions]
    try:
        probabilities = as_probabilities(probabilities, logits) if len(rows) else probabilities
        confidence, predicted = top_label(probabilities)
        if (unknown := np.flatnonzero(~np.isin(truth, np.arange(probabilities.shape[1])))).size:
            raise CellError(f"unknown label {truth[unknown[0]]:g}; if it is padding, say so with `padding`", unknown[0])
    except CellError as error:
        raise table.error(f"at position {positions[error.row]}, {error.cause}", rows[error.row]) from None
    given = probabilities[np.arange(len(rows)), truth.astype(int)]
    return Tokens(rows, rows, predicted == truth, confidence, given, probabilities.min(axis=1))


def _refuse_other_padding(table: DataTable, labels: Floats, padding: float) -> None:
    """Padding is easy to predict, so counting it would flatter every figure."""
    if (mask := table.find("attention_mask", "mask")) and table.width(mask) == labels.shape[1]:
        masked = np.unique(labels[table.matrix([mask]) == 0])
        if len(masked) == 1 and masked[0] != padding:
            raise table.error(f"every masked position has the label {masked[0]:.0f}; give it as `padding`", column=mask)


def _by_position(figures: Figures, tokens: Tokens, sequences: Codes, groups: Codes, bins: int) -> Plot:
    positions = np.empty(len(sequences), dtype=np.intp)
    for rows in partition(sequences, sequences.max() + 1):
        positions[rows] = np.arange(len(rows))
    width, found = positions.max() // POSITION_RANGES + 1, {}
    for rows in partition(positions // width, positions.max() // width + 1):
        error = binned_error(
            [(tokens.confidence[rows], tokens.hits[rows])], groups[rows], bins, False, figures.confidence
        )
        ends = dict.fromkeys([positions[rows].min() + 1, positions[rows].max() + 1])
        found["–".join(map(str, ends))] = error.value, *error.interval
    return Plot("ECE by position in the sequence", [estimates("", found)], "position", "ECE")


KIND = Kind(Settings, assess)
