"""What the checks on two runs share: amounts by name, the search for a counterexample, and its words."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities, positions
from analyses.claims.argument import Argument, Claim, Witness
from analyses.claims.black_box import BlackBox
from analyses.claims.deviation import Deviation
from analyses.claims.pairs import Pair
from analyses.claims.subject import float_box
from analyses.context import Context
from analyses.formal.display import points_table, show_counterexample, with_unit
from analyses.formal.prover import Prover, StoredProver
from analyses.formal.sampling import samples
from analyses.judging.finding import Finding
from analyses.judging.proof import Standing
from encoders.network import Floats
from specs.plan.settings import Exact

SAMPLED_NUMBERS = 40_000
SUSPECTS = 8
ROOM = 1.01  # so that a proof with a certificate closes as the bounds did
NO_BOUND = 1e300


def _not_negative(number: Fraction) -> Fraction:
    if number < 0:
        raise ValueError("must not be negative")
    return number


def no_percentage(
    given: Any, advice: str = "write an amount in the quantity's own unit, such as 0.01 for one point of a probability"
) -> Any:
    """5% would be read as 0.05 units, which is seldom 5% of anything."""
    for each in given.values() if isinstance(given, dict) else [given]:
        if isinstance(each, str) and each.strip().endswith("%"):
            raise ValueError(f"'{each[:40]}' does not say of what it is a share; {advice}")
    return given


NotNegative = Annotated[Exact, AfterValidator(_not_negative)]
Amount = Annotated[NotNegative, BeforeValidator(no_percentage)]
Amounts = Amount | dict[str, Amount]  # one for all, or one for each name that it concerns


def amounts(quantities: Quantities, given: Amounts, context: Context, key: str) -> dict[int, Fraction]:
    """By position. An element's own name outranks its group's."""
    if not isinstance(given, dict):
        return dict.fromkeys(range(len(quantities)), given)
    if not given:
        raise context.error("expected a number, or a number for at least one name", key)
    groups_first = sorted(given, key=lambda name: name in quantities.names)
    return {index: given[name] for name in groups_first for index in positions(quantities, name, context, key)}


def why_still(inputs: Quantities, names: Iterable[str], movable: np.ndarray, context: Context, key: str) -> str:
    """Why moving the inputs shows nothing: none of them is `movable`, or none that one of the names stands for."""
    if not movable.any():
        return "No input can move within the radius and the domain"
    still = [name for name in names if not movable[positions(inputs, name, context, key)].any()]
    return f"The domain or the model's precision keeps {still[0]} from moving" if still else ""


def how_inputs_move(inputs: Quantities) -> list[str]:
    """For a record: the inputs that a small change leaves alone, or moves only by whole steps."""
    rules = {
        "Categories stay as they are": lambda coding: coding.is_category,
        "Whole numbers move by whole steps only": lambda coding: coding.whole and not coding.is_category,
        "A missing value stays missing, and no other goes missing": lambda coding: coding.missing,
    }
    concerned = {
        words: list(dict.fromkeys(inputs.names[index] for index, coding in inputs.codings.items() if applies(coding)))
        for words, applies in rules.items()
    }
    return [f"{words}: {listed(names)}." for words, names in concerned.items() if names]


def categories_stay(inputs: Quantities, radii: Mapping[int, Fraction]) -> list[str]:
    """For a reason: the lists of numbers that a radius would reach across, were they not categories."""
    names = [
        inputs.names[index]
        for index, coding in inputs.codings.items()
        if coding.is_category and not coding.labels
        if any(above - below <= radii.get(index, 0) for below, above in pairwise(coding.levels))
    ]
    return [f"As categories, these were not moved: {listed(names)}."] if names else []


def moved_names(radius: Amounts) -> list[str]:
    return [name for name, amount in radius.items() if amount] if isinstance(radius, dict) else []


def reads_version_1(prover: Prover) -> bool:
    """Whether the answers come from an archive of version 1, whose claims must be stated as they were then."""
    return isinstance(prover, StoredProver) and bool(prover.by_name) and not prover.by_digest


def factors_slopes(context: Context) -> bool:
    """Evidence without this note states the slope of an activation such as SiLU layer by layer."""
    return bool(context.recall("factored slopes", lambda: context.stored is None))


def rounding_bounds(deviation: Deviation, outputs: Sequence[int]) -> list[float]:
    """Limits that the deviation's claim can be proved for, in the outputs' units."""
    from analyses.engine.bounds import Bounder

    claims, terms = deviation.terms
    chosen = [terms[output] for output in outputs]
    if not any(chosen):
        return [0.0] * len(chosen)
    bounder = Bounder(claims.network(chosen), deviation.subject.arithmetic)
    largest = np.abs(bounder.outputs(*(ends[None] for ends in float_box(deviation.box)))).max(axis=(0, 1))
    return [min(bound * ROOM, NO_BOUND) for bound in largest.tolist()]


def worst_samples(pair: Pair, seed: int) -> tuple[Floats, float]:
    """The samples that come nearest to a violation, and the largest change seen."""
    count = min(SAMPLED_NUMBERS // max(len(pair.box), 10), *(each.most_samples for each in pair.subjects))
    points = samples(pair.box, max(SUSPECTS, count), seed)
    one, other = pair.run(points := pair.codings.nearest(points))
    changes = np.abs(other - one)[:, list(pair.tolerances)]
    excess = (changes - np.array(list(pair.tolerances.values()), dtype=float)).max(axis=1)
    return points[np.argsort(np.nan_to_num(-excess, nan=-np.inf))[:SUSPECTS]], float(changes.max())


def decide_after_sampling(prover: Prover, argument: Argument, copies: Claim, sampled: Floats) -> Standing:
    """Try some points on the argument's two copies, before any lemma takes time."""
    if isinstance(copies.network, BlackBox):  # which has no lemmas
        return prover.decide(argument, lambda: sampled)
    first = prover.prove(copies.named("samples"), suspects=sampled, seconds=0)
    return prover.standing(argument) if first.is_final else prover.decide(argument)


def worst_output(pair: Pair, witness: Witness) -> tuple[str, float]:
    """The output that passes its tolerance most, with its two values in words; and their distance."""
    excess, (one, other), outputs = pair.excess(witness), pair.outputs(witness), pair.subjects[0].outputs
    key = max(excess, key=excess.__getitem__)
    distance, unit = abs(float(other[key] - one[key])), outputs.units[key]
    values = f"{with_unit(one[key])} and {with_unit(other[key], unit)}"
    return f"{outputs.names[key]} is {values}, which are {with_unit(distance, unit)} apart", distance


def show_pair(finding: Finding, pair: Pair, witness: Witness, titles: tuple[str, str]) -> None:
    (first, second), (one, other) = pair.subjects, pair.points(witness)
    finding.values["change"] = worst_output(pair, witness)[1]
    points: Mapping[str, Witness] = {titles[0]: one, titles[1]: other}
    if first is not second:
        finding.tables.insert(0, points_table(second, f"The same input on '{second.name}'", {"Value": other}))
        points = {titles[0]: one}
    show_counterexample(finding, first, points)
