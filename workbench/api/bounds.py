"""`workbench.bounds`."""

import math
from typing import get_args

from analyses.engine.ranges import output_ranges
from analyses.evidence import Cell, Record, Side, Table
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, proof_assumptions
from encoders.network import Arithmetic
from encoders.problem import Models, SpecSource
from workbench.api._question import load_question


def bounds(model: Models, spec: SpecSource, *, arithmetic: Arithmetic | None = None) -> Record:
    """Guaranteed ranges of the outputs over the spec's input boxes, as the values `NAME_lower` and `NAME_upper`.

    What the spec says about outputs is ignored. A side that cannot be bounded is left out of the values.
    """
    question = load_question(model, spec, arithmetic, premise_only=True)
    lowest, highest = output_ranges(question.network, question.query.regions, question.arithmetic)
    ranges = list(zip(question.output_names, lowest.tolist(), highest.tolist(), strict=False))
    values = {
        f"{name}_{side}": end
        for name, *ends in ranges
        for side, end in zip(("lower", "upper"), ends, strict=True)
        if math.isfinite(end)
    }
    if len(values) == 2 * len(ranges):
        record = Record("holds", "proved", ABSTRACT_INTERPRETATION, "Every output stays in its range on the region.")
    else:
        reason = "Some outputs have no finite bound: the model may overflow or be undefined on the region."
        record = Record("inconclusive", "none", ABSTRACT_INTERPRETATION, reason)
    rows: list[list[Cell]] = [list(row) for row in ranges]
    record.method, record.required, record.values, record.hashes = "linear bounds", False, values, question.hashes
    record.tables = [Table("Guaranteed output ranges", ["output", "lower", "upper"], rows)]
    record.bounds = {name: side for side in get_args(Side) for name in (side, *values) if name.endswith(side)}
    record.details["arithmetic"] = question.arithmetic
    record.assumptions = proof_assumptions(question.arithmetic, question.network.element_type.__name__)
    return record
