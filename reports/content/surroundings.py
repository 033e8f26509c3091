"""What a result refers to in the rest of its report."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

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
    """A proof rests on each check of a target that runs one of its model files."""
    ties = defaultdict(list)
    for target in (record for record in records if "target_of" in record["details"]):
        for record in records:
            is_proof = record["basis"] in ("certified", "proved") or record["details"].get("proofs")
            if is_proof and target["details"]["target_of"] in record["hashes"].values():
                ties[target["id"]].append(record)
                ties[record["id"]].append(target)
    return dict(ties)


def _declared_units(models: Iterable[Json]) -> dict[str, set[str]]:
    declared = defaultdict(set)
    for model in models:
        for side in (model["inputs"], model["outputs"]):
            for entry in side if isinstance(side, list) else ():
                declared[entry["name"]].add(entry["unit"] or "")
    return declared
