"""Guaranteed ranges of the outputs over the domain, and the neurons whose sign never changes there."""

from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as DecimalContext
from fractions import Fraction

import numpy as np

from analyses.claims.argument import LINEAR_BOUNDS, NO_PROOF, Argument, Rule
from analyses.claims.builder import model_builder
from analyses.claims.property import range_claim
from analyses.claims.subject import Subject
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.evidence import Cell, Plot, Series, Table
from analyses.formal.findings import proof_finding, start_finding
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.formal.verdict import ABSTRACT_INTERPRETATION
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from encoders.network import Elementwise, Floats
from specs.errors import EvidenceError
from specs.query import Region

DIGITS = 6
ROOM = 1e-5  # of a range's width, so that a proof with a certificate closes as the bounds did
CERTIFYING_SECONDS = 20.0
LISTED_OUTPUTS = 100
OUTPUTS_IN_A_REASON = 4
SAMPLES = 2000


class Settings(FormalSettings):
    pass


def _bounds(subject: Subject, box: Box) -> tuple[Floats, Floats]:
    from analyses.engine.ranges import output_ranges

    builder, scope = model_builder(subject)
    network = builder.network([scope[name] for name in subject.outputs.names])
    lower, upper = zip(*box, strict=True)
    return output_ranges(network, [Region(lower, upper, ())], subject.arithmetic)


def _as_decimals(least: Floats, most: Floats) -> list[list[str]] | None:
    """Short ones that lie outside the bounds; None if some output has no finite bound."""
    if not np.isfinite([least, most]).all():
        return None
    down, up = (DecimalContext(DIGITS, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    room = ROOM * (most - least) + 1e-30
    return [
        [str(down.create_decimal(low)), str(up.create_decimal(high))]
        for low, high in zip(least - room, most + room, strict=True)
    ]


def _argue(subject: Subject, box: Box, ranges: Box, prover: Prover) -> Argument:
    """A certificate if one is found in time, or else bounds that are computed here, since the ranges may be stored."""
    claim = range_claim(subject, box, ranges).named("ranges")
    answer = prover.prove(claim, seconds=prover.time_for(CERTIFYING_SECONDS))
    if answer.witness:
        raise EvidenceError("an input was found whose outputs leave the computed ranges")
    if answer.status == "holds":
        return claim
    bounds = zip(ranges, *(ends.tolist() for ends in _bounds(subject, box)), strict=True)
    enclosed = all(low <= least and most <= high for (low, high), least, most in bounds)
    return Rule(LINEAR_BOUNDS, uncertified=True) if enclosed else NO_PROOF


def _relu_signs(subject: Subject, box: Box) -> list[list[Cell]]:
    """For each ReLU layer: its name, and how many of its neurons are always off, always on, and neither."""
    from analyses.engine.bounds import neuron_bounds

    network, (lower, upper) = subject.network, zip(*box, strict=True)
    least, most = neuron_bounds(network, lower, upper, subject.arithmetic)
    layers = [layer for layer in network.layers if isinstance(layer, Elementwise) and layer.function == "relu"]
    rows: list[list[Cell]] = []
    for number, layer in enumerate(layers, 1):
        is_dead = most[layer.operands] <= 0
        dead, active = int(is_dead.sum()), int((~is_dead & (least[layer.operands] >= 0)).sum())
        rows.append([f"{number} {layer.name}".strip(), dead, active, layer.size - dead - active])
    return rows


def _add_signs(finding: Finding, rows: list[list[Cell]]) -> None:
    names, *columns = map(list, zip(*rows, strict=True))
    kinds = ("always off", "always on", "may switch")
    note = "From sound bounds, which the certificate does not cover. A neuron that may switch is not known to."
    finding.tables.append(Table("ReLU neurons over the domain", ["Layer", *kinds], rows, note))
    series = [Series("bar", kind, names, column) for kind, column in zip(kinds, columns, strict=True)]
    finding.plots.append(Plot("Signs of the ReLU neurons", series, "layer", "neurons"))


def _add_table(finding: Finding, subject: Subject, box: Box, ranges: list[list[str]], seed: int) -> None:
    seen = subject.run(samples(box, max(50, SAMPLES * 10 // max(len(box), 10)), seed))
    columns = zip(subject.outputs.names, subject.outputs.units, ranges, seen.min(axis=0), seen.max(axis=0), strict=True)
    rows: list[list[Cell]] = [[name, unit, *map(float, ends), low, high] for name, unit, ends, low, high in columns]
    titles = ["Output", "Unit", "Never below", "Never above", "Lowest seen", "Highest seen"]
    note = "The true extremes lie between the guaranteed bounds and the values seen on samples."
    finding.tables.insert(0, Table("Guaranteed output ranges", titles, rows, note))
    finding.bounds |= {"Never below": "lower", "Never above": "upper"}


def _guarantee(subject: Subject, box: Box, ranges: list[list[str]], context: Context, prover: Prover) -> Finding:
    argument = _argue(subject, box, [(Fraction(low), Fraction(high)) for low, high in ranges], prover)
    named = [(name, float(low), float(high)) for name, (low, high) in zip(subject.outputs.names, ranges, strict=True)]
    listed = [f"{name} in [{low:g}, {high:g}]" for name, low, high in named[:OUTPUTS_IN_A_REASON]]
    if len(named) > len(listed):
        listed.append("...")
    holds = f"On the whole domain: {', '.join(listed)}."
    signs = context.recall("signs", lambda: _relu_signs(subject, box))
    dead, active, unstable = (sum(row[column] for row in signs) for column in (1, 2, 3))
    if signs:
        holds += f" Of {dead + active + unstable} ReLU neurons, {dead + active} never change sign, and {dead} are dead."
    finding = proof_finding(context, prover, argument, subject, holds=holds)
    finding.method = finding.method or "linear bounds"
    for name, low, high in named[:LISTED_OUTPUTS]:
        finding.values |= {f"{name}_lower": low, f"{name}_upper": high}
    finding.values |= {"relu_neurons": dead + active + unstable, "stable_neurons": dead + active, "dead_neurons": dead}
    if signs:
        _add_signs(finding, signs)
    _add_table(finding, subject, box, ranges, context.options.seed)
    return finding


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject = Subject.of_any(context, settings.model)
    box = subject.box(context)
    if subject.opaque:
        finding, outputs = (
            start_finding(context, prover, subject),
            subject.run(samples(box, 1000, context.options.seed)),
        )
        seen = zip(subject.outputs.names, outputs.min(axis=0).tolist(), outputs.max(axis=0).tolist(), strict=True)
        rows = [list[Cell](row) for row in seen]
        finding.tables.append(Table("Outputs on 1,000 samples", ["Output", "Lowest seen", "Highest seen"], rows))
        finding.grounds = [Open(f"The outputs were only sampled, since {subject.opaque}.")]
    elif ranges := context.recall("ranges", lambda: _as_decimals(*_bounds(subject, box))):
        finding = _guarantee(subject, box, ranges, context, prover)
    else:
        finding = start_finding(context, prover, subject)
        unbounded = "Some output has no finite bound: the model may overflow or be undefined on the domain."
        finding.grounds, finding.details["status"] = [Open(unbounded)], "undecided"
    finding.clause, finding.required = ABSTRACT_INTERPRETATION, False
    return finding


KIND = Kind(Settings, with_prover(assess))
