"""Two models give the same outputs within a tolerance, or the same class, on the whole domain."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Self

from pydantic import model_validator

from analyses.binding.codings import port_coding
from analyses.binding.default_inputs import column_names
from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities
from analyses.claims.argument import NO_PROOF, AnyClaim, Argument, Premise, Witness
from analyses.claims.labels import LabelScores, by_hidden_scores, has_own_label
from analyses.claims.pairs import Pair
from analyses.claims.parent import Match
from analyses.claims.same_class import SameClassIfConfident
from analyses.claims.subject import Subject
from analyses.claims.terms import term_of
from analyses.context import Context
from analyses.formal.checks.decisions import BY_SCORES, DecisionSettings, bind_classifier, tolerance_grounds
from analyses.formal.checks.pairs import (
    Amount,
    Amounts,
    amounts,
    decide_after_sampling,
    show_pair,
    worst_output,
    worst_samples,
)
from analyses.formal.checks.proof_map import add_map
from analyses.formal.compression import find_matches, least_bound, saturation, saturation_table
from analyses.formal.display import named_point
from analyses.formal.findings import proof_finding
from analyses.formal.kind import with_prover
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from encoders.runtime import Port
from specs.codings import Codings
from specs.files import sha256
from specs.plan.settings import Stricter
from specs.tables.names import caseless

CONFIDENT_SAMPLES = 16
BOUND_BUDGET = 1000  # subproblems for each try at a bound on the difference
SIDE_BUDGET = 100  # where that bound only stands beside a tolerance that was not proved


class Settings(DecisionSettings):
    model: str
    reference: str
    """The model to compare with. Inputs and outputs are matched by name if both use the same names, else in order."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """How far every output may differ, or how far each named one may. With neither this nor `margin`, it measures."""
    margin: Annotated[Amount | None, Stricter.LOWER] = None
    """For classifiers: the class must be the same wherever the reference's best score leads all others by this much."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if {"tolerance", "margin"} & self.model_fields_set and self.tolerance is None and self.margin is None:
            raise ValueError("`tolerance` or `margin` is blank; give a number or, only to measure, leave the key out")
        if self.margin is not None and (self.tolerance is not None or not self.margin):
            raise ValueError("`margin` must be above 0, and takes the place of `tolerance`")
        if self.margin is None and (self.winner or self.threshold is not None):
            raise ValueError("`winner` and `threshold` go with `margin`")
        return self


def _places(names: Sequence[str], among: Sequence[str], what: str, context: Context) -> list[int]:
    """For each name, its counterpart's position."""
    if len(names) != len(among):
        raise context.error(f"the models have different numbers of {what}", "reference")
    position = {name: index for index, name in enumerate(among)}
    if position.keys() == set(names):
        return [position[name] for name in names]
    if misplaced := [name for index, name in enumerate(names) if position.get(name, index) != index]:
        raise context.error(
            f"'{misplaced[0]}' is in another place in each model; give all {what} the same names", "reference"
        )
    return list(range(len(names)))


def _require_same_units(own: Quantities, other: Quantities, places: list[int], context: Context) -> None:
    for name, unit, place in zip(own.names, own.units, places, strict=True):
        if unit and other.units[place] not in ("", unit):
            units = f"'{name}' is in {unit} in one model and in {other.units[place]} in the other"
            raise context.error(f"{units}; declare both in one unit, with `mean` and `std`", "reference")


def _require_same_classes(subject: Subject, reference: Subject, counterpart: list[int], context: Context) -> None:
    """A single score stands for the second of two classes, and so no matching of names can put those in order."""
    own, other = (list(map(caseless, each.classes or ())) for each in (subject, reference))
    stored = subject.onnx.class_labels
    if own and other and set(own) != set(other) and not (stored and stored == reference.onnx.class_labels):
        both = " in one model and ".join(listed(each.classes or []) for each in (subject, reference))
        raise context.error(f"the classes are {both} in the other; name them alike with `classes`", "reference")
    matched = [other[place] for place in counterpart] if len(other) == len(counterpart) else other
    if set(own) == set(other) and own != matched:
        raise context.error("the models have their classes in different orders", "reference")


def _port_elements(quantities: Quantities, ports: Sequence[Port]) -> list[str]:
    """For quantities that the plan does not name: where each lies in the file. For others, nothing."""
    unnamed = quantities.aliases or set(quantities.groups) in ({"X"}, {"Y"})
    return [f"{port.name}[{index}]" for port in ports for index in range(port.size)] if unnamed else []


def _require_same_ports(
    own: Sequence[Port], other: Sequence[Port], places: list[int], side: str, context: Context
) -> None:
    """Where two files have the same ports in different orders, names that go by position pair the wrong ones."""
    one, two = ([port.name for port in ports for _ in range(port.size)] for ports in (own, other))
    if one != two and sorted(one) == sorted(two) and one != [two[place] for place in places]:
        name, there = next((name, two[place]) for name, place in zip(one, places, strict=True) if name != two[place])
        cause = f"the {side} '{name}' of one model would be matched with '{there}' of the other"
        raise context.error(f"{cause}; give the order of each model's {side}s with `{side}_ports`", "reference")


def _input_places(own: Subject, other: Subject, context: Context) -> list[int]:
    one, two = (_port_elements(each.inputs, each.onnx.inputs) for each in (own, other))
    if not one or set(one) != set(two):
        one, two = (
            column_names(each.onnx.inputs) if each.inputs.aliases else list(each.inputs.names) for each in (own, other)
        )
    places = _places(one, two, "inputs", context)
    if not all(context.models[each.name].input_ports for each in (own, other)):
        _require_same_ports(own.onnx.inputs, other.onnx.inputs, places, "input", context)
    return places


def _output_places(own: Subject, other: Subject, context: Context) -> list[int]:
    ports = [list(map(each.onnx.port, each.tensors)) for each in (own, other)]
    one, two = map(_port_elements, (own.outputs, other.outputs), ports)
    if not one or set(one) != set(two):
        one, two = list(own.outputs.names), list(other.outputs.names)
    places = _places(one, two, "outputs", context)
    if not all(context.models[each.name].output_ports for each in (own, other)):
        _require_same_ports(ports[0], ports[1], places, "output", context)
    return places


def _decide_differently(subject: Subject, reference: Subject) -> bool:
    """Whether both have a label output, and equal scores need not give equal labels."""
    if not (subject.label and reference.label):
        return False
    rules = [(each.threshold, each.sign) for each in (subject.label, reference.label)]
    return has_own_label(subject) or has_own_label(reference) or rules[0] != rules[1]


def _share_codings(subject: Subject, reference: Subject, sources: list[int], context: Context) -> None:
    """Both models get the same values, which the first one's names declare. If one is a black box, both are."""
    own, kinds = subject.inputs.codings, subject.onnx.input_kinds
    ranges = subject.inputs.coded_ranges(context.domain)
    for index, (source, port) in enumerate(zip(sources, reference.input_types, strict=True)):
        name, kind, is_whole = subject.inputs.names[source], port.kind, source in own and own[source].whole
        takes = f"model '{reference.name}' takes '{reference.inputs.names[index]}'"
        if (kind == "O") != (kinds[source] == "O"):
            raise context.error(f"'{name}' is text in one model and a number in the other", "reference")
        if kind != "f" and (not is_whole or own[source].missing):
            advice = f"give '{name}' `integer: true` in `domain`, and no `missing`"
            raise context.error(f"{takes} as an integer; {advice}", "reference")
        if kind in "iub" and (ends := ranges[source]) and port_coding(port).inward(*ends) != ends:
            raise context.error(f"{takes} as {port.name}, which cannot hold the whole range of '{name}'", "reference")
        if source in own and own[source].missing and reference.inputs.scales(index):
            raise context.error(f"{takes} with a `mean` or a `std`, so '{name}' cannot be missing", "reference")
    reference.recode_for_proofs(Codings({index: own[source] for index, source in enumerate(sources) if source in own}))
    subject.opaque = reference.opaque = subject.opaque or reference.opaque


def _content(subject: Subject, inputs: Iterable[int], outputs: Iterable[int]) -> str:
    """A hash of the file and of how it is read, with its inputs and outputs in this order."""
    sides = (subject.inputs, inputs), (subject.outputs, outputs)
    scaling = [[(index, own.means[index], own.stds[index]) for index in order] for own, order in sides]
    files = subject.onnx.sha256, sorted(map(sha256, subject.onnx.side_files.values()))
    return sha256(repr((files, subject.tensors, scaling)).encode())


def _difference(pair: Pair, witness: Witness) -> str:
    if not isinstance(pair.subjects[0], LabelScores):
        return worst_output(pair, witness)[0]
    runs = zip(pair.subjects, pair.points(witness), strict=True)
    one, other = ((model.classes or [])[model.replay(point).index(1)] for model, point in runs)
    return f"their labels are '{one}' and '{other}'"


def _pair(settings: Settings, context: Context) -> tuple[Pair, list[Open], dict[str, str]]:
    """The two runs, what bars a pass, and a hash of each side's content."""
    subject, reference = Subject.of_any(context, settings.model), Subject.of_any(context, settings.reference)
    if settings.margin is not None:
        subject, reference = (by_hidden_scores(each) or each for each in (subject, reference))
    tolerance = Fraction() if settings.tolerance is None else settings.tolerance
    tolerances = amounts(subject.outputs, tolerance, context, "tolerance")
    barred = [ground for model in (subject, reference) for ground in tolerance_grounds(model, tolerances)]
    if settings.tolerance is not None and _decide_differently(subject, reference):
        subject, reference = LabelScores.from_label(subject), LabelScores.from_label(reference)
        tolerances = dict.fromkeys(range(len(subject.outputs)), Fraction())
    sources, counterpart = _input_places(reference, subject, context), _output_places(subject, reference, context)
    _require_same_units(reference.inputs, subject.inputs, sources, context)
    _require_same_units(subject.outputs, reference.outputs, counterpart, context)
    _require_same_classes(subject, reference, counterpart, context)
    _share_codings(subject, reference, sources, context)
    box = subject.box(context)
    reference.check_import([box[index] for index in sources])
    pair = Pair(
        (subject, reference), box, [term_of(1 + index) for index in sources], tolerances, counterpart=counterpart
    )
    if _is_compressed(pair):
        found = context.recall("matches", lambda: find_matches(pair, context.options.seed))
        pair = replace(pair, matches=[Match(int(parent), int(twin), float(factor)) for parent, twin, factor in found])
    compared = {
        f"Model '{subject.name}'": _content(subject, sources, range(len(counterpart))),
        f"reference '{reference.name}'": _content(reference, range(len(sources)), counterpart),
    }
    return pair, barred, compared


def _is_compressed(pair: Pair) -> bool:
    return not any(each.opaque for each in pair.subjects) and any(each.kernel_assumptions() for each in pair.subjects)


def _both(pair: Pair) -> str:
    return " and ".join(f"'{subject.name}'" for subject in pair.subjects)


def _within_tolerance(pair: Pair, context: Context, prover: Prover) -> Finding:
    (subject, reference), argument = pair.subjects, pair.argument()
    sampled, largest = worst_samples(pair, context.options.seed)
    standing, failure = decide_after_sampling(prover, argument, pair.copies, sampled), ""
    if witness := standing.witness:
        failure = f"{_both(pair)} differ at {named_point(subject.inputs, witness)}: {_difference(pair, witness)}."
    bound = None
    if _is_compressed(pair) and not isinstance(subject, LabelScores):
        is_proved = standing.status == "holds"
        bound = (
            max(pair.tolerances.values())
            if is_proved
            else _proved_bound(pair, largest, SIDE_BUDGET, context, prover)[1]
        )
    holds = f"{_both(pair)} agree within the tolerance on the whole domain."
    finding = proof_finding(context, prover, argument, subject, reference, holds=holds, violated=failure)
    _add_differences(finding, largest, bound)
    if witness:
        show_pair(finding, pair, witness, (subject.name, reference.name))
    if standing.status != "holds":
        add_map(finding, context, pair.tightest, subject, None, witness)
    return finding


def _proved_bound(
    pair: Pair, largest: float, budget: int, context: Context, prover: Prover
) -> tuple[Argument, Fraction | None]:
    """The argument that no limited output differs by more than a bound, and that bound if it is proved."""

    def within(bound: Fraction) -> Pair:
        return replace(pair, tolerances=dict.fromkeys(pair.tolerances, bound))

    def lemma(bound: Fraction) -> AnyClaim:
        return (limited := within(bound)).closeness or limited.tightest

    if any(each.opaque for each in pair.subjects):
        return NO_PROOF, None
    text = context.recall("bound", lambda: least_bound(lemma, largest, prover, budget))
    if text is None:
        return NO_PROOF, None
    argument = within(bound := Fraction(text)).argument()
    standing = prover.decide(argument, budget=prover.budget_within(2 * budget))
    return argument, bound if standing.status == "holds" else None


def _add_differences(finding: Finding, largest: float, bound: Fraction | None) -> None:
    finding.values["largest_sampled_difference"] = largest
    if bound is not None:
        finding.values["proved_difference"], finding.bounds["proved_difference"] = float(bound), "upper"


def _measured(pair: Pair, context: Context, prover: Prover) -> Finding:
    largest = worst_samples(pair, context.options.seed)[1]
    argument, bound = _proved_bound(pair, largest, BOUND_BUDGET, context, prover)
    seen = f"The largest difference on samples is {largest:.4g}."
    holds = f"{_both(pair)} differ by at most {float(bound or 0):g} on the whole domain. {seen}"
    finding = proof_finding(context, prover, argument, *pair.subjects, holds=holds, unsettled=seen)
    _add_differences(finding, largest, bound)
    finding.required = False
    return finding


def _same_class(settings: Settings, margin: Fraction, pair: Pair, context: Context, prover: Prover) -> Finding:
    subject, reference = pair.subjects
    one, other = (replace(bind_classifier(settings, each, context), through_softmax=True) for each in pair.subjects)
    if (one.subject, other.subject) != pair.subjects:
        raise context.error(f"a label output need not follow the scores; {BY_SCORES}", "margin")
    stated = SameClassIfConfident(pair, (one, other), margin)
    sampled, largest = worst_samples(pair, context.options.seed)
    standing, failure = decide_after_sampling(prover, stated.argument, stated.copies, sampled), ""
    leading = f"'{reference.name}' prefers a class by {float(margin):g} or more"
    premise = Premise(stated.never_confident(), f"Nowhere {leading}", f"No input was found at which {leading}")
    if witness := standing.witness:
        name = one.classes[stated.confident_class(witness) or 0]
        place = named_point(subject.inputs, witness)
        failure = f"At {place}, '{reference.name}' is confident of '{name}', but '{subject.name}' does not choose it."
    elif standing.status == "holds":
        prover.find_example(stated.never_confident(), samples(pair.box, CONFIDENT_SAMPLES, context.options.seed))
    holds = f"'{subject.name}' gives the same class wherever {leading}."
    argument = one.by_rules(stated.argument)
    finding = proof_finding(
        context, prover, argument, subject, reference, holds=holds, violated=failure, premises=[premise]
    )
    _add_differences(finding, largest, None)
    if witness:
        show_pair(finding, pair, witness, (subject.name, reference.name))
    return finding


def _add_saturation(finding: Finding, pair: Pair, context: Context) -> None:
    subject = pair.subjects[0]
    if rows := context.recall("saturation", lambda: saturation(subject, pair.box, context.options.seed)):
        finding.tables.append(saturation_table(subject.name, rows))
        finding.details["saturating_nodes"] = list(dict.fromkeys(name for name, _, share, _ in rows if share))


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    pair, barred, compared = _pair(settings, context)
    if settings.margin is not None:
        finding = _same_class(settings, settings.margin, pair, context, prover)
    elif settings.tolerance is None:
        finding = _measured(pair, context, prover)
    else:
        finding = _within_tolerance(pair, context, prover)
    finding.grounds += barred
    finding.compared = compared
    if _is_compressed(pair):
        _add_saturation(finding, pair, context)
    return finding


KIND = Kind(Settings, with_prover(assess))
