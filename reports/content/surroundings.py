"""What a result refers to in the rest of its report."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from reports.status import Json


@dataclass(frozen=True)
class Surroundings:
    """Empty for a bare record in a notebook."""

    domain: Json = field(default_factory=dict)
    models: Json = field(default_factory=dict)
    files: Json = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the quantities that the plan declares in one unit
    assumptions: dict[str, str] = field(default_factory=dict)  # the short name of each that is stated once for all
    in_bundle: bool = False  # so that links have somewhere to go

    @classmethod
    def of(cls, evidence: Json, brief: Container[str]) -> "Surroundings":
        """`brief` has the IDs of the results that are too short to spell out any assumption."""
        records = evidence["records"]
        uses = Counter(text for record in records for text in dict.fromkeys(record["assumptions"]))
        named = {text for record in records if record["id"] in brief for text in record["assumptions"]}
        shared = [text for text, count in uses.items() if count > 1 or text in named]
        assumptions = {text: f"A{number}" for number, text in enumerate(shared, 1)}
        return cls(evidence["domain"], evidence["models"], evidence["files"], _units(evidence), assumptions, True)


def _units(evidence: Json) -> dict[str, str]:
    declared = defaultdict(set)
    for model in evidence["models"].values():
        for side in (model["inputs"], model["outputs"]):
            for entry in side if isinstance(side, list) else ():
                declared[entry["name"]].add(entry["unit"])
    return {name: unit for name, (unit, *others) in declared.items() if unit and not others}
