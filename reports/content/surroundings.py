"""What a result refers to in the rest of its report."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from fractions import Fraction

from reports.status import Json


@dataclass(frozen=True)
class Surroundings:
    """Empty for a bare record in a notebook."""

    domain: Json = field(default_factory=dict)
    models: Json = field(default_factory=dict)
    files: Json = field(default_factory=dict)
    assumptions: dict[str, str] = field(default_factory=dict)  # the short name of each that is stated once for all
    in_bundle: bool = False  # so that links have somewhere to go
    ties: dict[str, list[Json]] = field(default_factory=dict)  # by ID: a proof's target checks, and a target's proofs

    @classmethod
    def of(cls, evidence: Json, brief: Container[str]) -> "Surroundings":
        """`brief` has the IDs of the results that are too short to spell out any assumption."""
        records = evidence["records"]
        uses = Counter(text for record in records for text in dict.fromkeys(record["assumptions"]))
        named = {text for record in records if record["id"] in brief for text in record["assumptions"]}
        shared = [text for text, count in uses.items() if count > 1 or text in named]
        assumptions = {text: f"A{number}" for number, text in enumerate(shared, 1)}
        return cls(evidence["domain"], evidence["models"], evidence["files"], assumptions, True, _ties(records))

    def units(self, record: Json) -> dict[str, str]:
        """By quantity: as the record's own models declare it, or else as all those do that give it a unit."""
        used = record.get("requirement", {}).get("models", [])
        own = _declared_units(model for name, model in self.models.items() if name in used)
        declared = {name: units - {""} for name, units in _declared_units(self.models.values()).items()} | own
        return {name: unit for name, units in declared.items() if len(units) == 1 for unit in units if unit}


def _ties(records: list[Json]) -> dict[str, list[Json]]:
    """A target that fails casts doubt on every proof about its file. Any other speaks only for those that it covers."""
    ties = defaultdict(list)
    for target in (record for record in records if "target_of" in record["details"]):
        for record in records:
            is_proof = record["basis"] in ("certified", "proved") or record["details"].get("proofs")
            is_on_file = is_proof and target["details"]["target_of"] in record["hashes"].values()
            if is_on_file and (target["outcome"] == "violated" or _covers(target, record)):
                ties[target["id"]].append(record)
                ties[record["id"]].append(target)
    return dict(ties)


def _covers(target: Json, proof: Json) -> bool:
    """Whether the vectors span the proof's domain, and were read back from the outputs that it is about."""
    ran, proved = (record["requirement"]["domain"] for record in (target, proof))
    return (
        proof["details"].get("arithmetic") != "real"  # which assumes no envelope
        and proof["requirement"]["kind"] != "vnnlib"  # whose region is not the domain
        and all(_is_within(proved.get(name), ran.get(name)) for name in ran | proved)
        and all(
            name in proof["bound"] and set(proof["bound"][name].get("outputs", ())) <= set(facts["outputs"])
            for name, facts in target.get("bound", {}).items()
            if "outputs" in facts
        )
    )


def _is_within(inner: object, outer: object) -> bool:
    if isinstance(inner, list) and isinstance(outer, list):
        ends = [Fraction(str(end)) for end in (outer[0], *inner, outer[1])]
        return ends == sorted(ends)
    return inner == outer


def _declared_units(models: Iterable[Json]) -> dict[str, set[str]]:
    declared = defaultdict(set)
    for model in models:
        for side in (model["inputs"], model["outputs"]):
            for entry in side if isinstance(side, list) else ():
                declared[entry["name"]].add(entry["unit"] or "")
    return declared
