"""Guaranteed ranges of the outputs over the domain, and the neurons whose sign never changes there."""

from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as DecimalContext
from fractions import Fraction

import numpy as np

from analyses.context import Context
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.formal.checks.graph import model_graph, outside
from analyses.formal.checks.kind import FormalSettings, entry_points, start_record
from analyses.formal.checks.prover import UNDECIDED, Prover
from analyses.formal.checks.subject import Box, Subject, samples
from analyses.formal.verdict import ABSTRACT_INTERPRETATION
from analyses.kinds import Kind
from encoders.network import Elementwise
from specs.errors import EvidenceError
from specs.formula import all_of, any_of
from specs.query import Region

DIGITS = 6
ROOM = 1e-5  # of a range's width, so that a proof with a certificate closes as the bounds did
CERTIFYING_SECONDS = 20.0
LISTED_OUTPUTS = 100
SAMPLES = 2000


class Settings(FormalSettings):
    pass


def _ranges(subject: Subject, box: Box) -> list[list[str]] | None:
    """As short decimals that lie outside the bounds; None if some output has no finite bound."""
    from analyses.engine.ranges import output_ranges

    graph, scope = model_graph(subject)
    network = graph.network([scope[name] for name in subject.outputs.names])
    lower, upper = zip(*box, strict=True)
    least, most = output_ranges(network, [Region(lower, upper, ())], subject.arithmetic)
    if not np.isfinite([least, most]).all():
        return None
    down, up = (DecimalContext(DIGITS, rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    room = ROOM * (most - least) + 1e-30
    return [
        [str(down.create_decimal(low)), str(up.create_decimal(high))]
        for low, high in zip(least - room, most + room, strict=True)
    ]


def _add_neurons(record: Record, subject: Subject, box: Box) -> None:
    from analyses.engine.bounds import neuron_bounds

    network, (lower, upper) = subject.network, zip(*box, strict=True)
    least, most = neuron_bounds(network, lower, upper, subject.arithmetic)
    layers = [layer for layer in network.layers if isinstance(layer, Elementwise) and layer.function == "relu"]
    counts = np.zeros((len(layers), 3), int)
    for own, layer in zip(counts, layers, strict=True):
        dead = most[layer.operands] <= 0
        own[:2] = dead.sum(), (~dead & (least[layer.operands] >= 0)).sum()
        own[2] = layer.size - own[:2].sum()
    dead, active, unstable = counts.sum(axis=0).tolist()
    record.values |= {"relu_neurons": dead + active + unstable, "stable_neurons": dead + active, "dead_neurons": dead}
    if not layers:
        return
    record.reason += (
        f" Of {dead + active + unstable} ReLU neurons, {dead + active} never change sign, and {dead} are dead."
    )
    names: list[Cell] = [f"{number} {layer.name}".strip() for number, layer in enumerate(layers, 1)]
    kinds = ("always off", "always on", "may switch")
    rows: list[list[Cell]] = [[name, *own] for name, own in zip(names, counts.tolist(), strict=True)]
    note = "From sound bounds, which the certificate does not cover. A neuron that may switch is not known to."
    record.tables.append(Table("ReLU neurons over the domain", ["Layer", *kinds], rows, note))
    series = [Series("bar", kind, names, column) for kind, column in zip(kinds, counts.T.tolist(), strict=True)]
    record.plots.append(Plot("Signs of the ReLU neurons", series, "layer", "neurons"))


def _add_table(record: Record, subject: Subject, box: Box, ranges: list[list[str]], seed: int) -> None:
    seen = subject.run(samples(box, max(50, SAMPLES * 10 // max(len(box), 10)), seed))
    columns = zip(subject.outputs.names, subject.outputs.units, ranges, seen.min(axis=0), seen.max(axis=0), strict=True)
    rows: list[list[Cell]] = [[name, unit, *map(float, ends), low, high] for name, unit, ends, low, high in columns]
    titles = ["Output", "Unit", "Never below", "Never above", "Lowest seen", "Highest seen"]
    note = "The true extremes lie between the guaranteed bounds and the values seen on samples."
    record.tables.insert(0, Table("Guaranteed output ranges", titles, rows, note))
    record.bounds |= {"Never below": "lower", "Never above": "upper"}


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    box = subject.box(context)
    if (ranges := prover.note("ranges", lambda: _ranges(subject, box))) is None:
        record = start_record(prover, UNDECIDED, subject, holds="")
        record.reason = "Some output has no finite bound: the model may overflow or be undefined on the domain."
    else:
        graph, scope = model_graph(subject)
        named = list(zip(subject.outputs.names, ranges, strict=True))
        escapes = any_of(outside(scope[name], *map(Fraction, ends)) for name, ends in named)
        claim = graph.claim(all_of([graph.within(box), escapes]))
        answer = prover.prove("ranges", claim, seconds=prover.time_for(CERTIFYING_SECONDS))
        if answer.witness:
            raise EvidenceError("an input was found whose outputs leave the computed ranges")
        answer = answer if answer.status == "holds" else prover.accept("ranges", "linear bounds")
        listed = ", ".join(f"{name} in [{float(low):g}, {float(high):g}]" for name, (low, high) in named[:4])
        record = start_record(
            prover, answer, subject, holds=f"On the whole domain: {listed}{', ...' * (len(named) > 4)}."
        )
        for name, (low, high) in named[:LISTED_OUTPUTS]:
            record.values |= {f"{name}_lower": float(low), f"{name}_upper": float(high)}
    record.clause, record.required = ABSTRACT_INTERPRETATION, False
    if ranges and not prover.rechecking:
        _add_neurons(record, subject, box)
        _add_table(record, subject, box, ranges, context.options.seed)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
