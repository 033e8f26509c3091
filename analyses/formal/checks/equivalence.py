"""Two models give the same outputs within a tolerance, on the whole domain."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Annotated

from analyses.binding.default_inputs import column_names
from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities
from analyses.claims.argument import Witness
from analyses.claims.labels import LabelScores, has_own_label
from analyses.claims.pairs import Pair
from analyses.claims.subject import Subject
from analyses.claims.terms import term_of
from analyses.context import Context
from analyses.formal.checks.decisions import tolerance_grounds
from analyses.formal.checks.pairs import (
    Amounts,
    amounts,
    decide_after_sampling,
    show_pair,
    worst_output,
    worst_samples,
)
from analyses.formal.checks.proof_map import add_map
from analyses.formal.display import named_point
from analyses.formal.findings import proof_finding
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.runtime import Port
from specs.codings import Codings
from specs.files import sha256
from specs.plan.settings import Stricter
from specs.tables.names import caseless


class Settings(FormalSettings):
    model: str
    reference: str
    """The model to compare with. Inputs and outputs are matched by name if both use the same names, else in order."""
    tolerance: Annotated[Amounts, Stricter.LOWER]
    """How far every output may differ, or how far each named one may."""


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
    for index, (source, kind) in enumerate(zip(sources, reference.onnx.input_kinds, strict=True)):
        name, is_whole = subject.inputs.names[source], source in own and own[source].whole
        if (kind == "O") != (kinds[source] == "O"):
            raise context.error(f"'{name}' is text in one model and a number in the other", "reference")
        if kind != "f" and (not is_whole or own[source].missing):
            cause = f"model '{reference.name}' takes '{reference.inputs.names[index]}' as an integer"
            raise context.error(f"{cause}; give '{name}' `integer: true` in `domain`, and no `missing`", "reference")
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


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject, reference = Subject.of_any(context, settings.model), Subject.of_any(context, settings.reference)
    tolerances = amounts(subject.outputs, settings.tolerance, context, "tolerance")
    barred = [ground for model in (subject, reference) for ground in tolerance_grounds(model, tolerances)]
    if _decide_differently(subject, reference):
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

    argument, (sampled, largest) = pair.argument(), worst_samples(pair, context.options.seed)
    standing = decide_after_sampling(prover, argument, pair.copies, sampled)
    both, failure = f"'{subject.name}' and '{reference.name}'", ""
    if witness := standing.witness:
        failure = f"{both} differ at {named_point(subject.inputs, witness)}: {_difference(pair, witness)}."
    holds = f"{both} agree within the tolerance on the whole domain."
    finding = proof_finding(context, prover, argument, subject, reference, holds=holds, violated=failure)
    finding.grounds += barred
    finding.compared = {
        f"Model '{subject.name}'": _content(subject, sources, range(len(counterpart))),
        f"reference '{reference.name}'": _content(reference, range(len(sources)), counterpart),
    }
    finding.values["largest_sampled_difference"] = largest
    if witness:
        show_pair(finding, pair, witness, (subject.name, reference.name))
    if standing.status != "holds":
        add_map(finding, context, pair.copies if argument is pair.copies else pair.difference, subject, None, witness)
    return finding


KIND = Kind(Settings, with_prover(assess))
