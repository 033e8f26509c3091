"""The assurance argument: from hazards, through requirements, to evidence."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from reports.content.blocks import Block, Diagram, Paragraph, Section
from reports.plots.gsn import Node, draw_strips
from reports.status import Json, is_goal, requirements_in, rests_on_review, severity, status_of
from reports.text import counted

MOST_NODES_IN_BRIEF = 150
_KEY = (
    "In Goal Structuring Notation (GSN): a box is a goal, a slanted box a strategy, a circle evidence, and an oval "
    "marked A its assumptions, by their short names. A diamond marks an undeveloped goal, which nothing supports yet. "
    "A dashed arrow comes from evidence against a goal. Whether the requirements are enough is not checked."
)


def argument_sections(evidence: Json, assumptions: Mapping[str, str], *, abridged: bool) -> Iterator[Section]:
    """None for a flat list of checks, where it would only repeat the matrix."""
    records = evidence["records"]
    if not evidence["hazards"] and not any(is_goal(each) or each["requirement"]["hazards"] for each in records):
        return
    nodes = list(Argument(evidence, assumptions, abridged).nodes())
    blocks: list[Block] = [Paragraph(_KEY), Diagram(draw_strips(nodes[: MOST_NODES_IN_BRIEF if abridged else None]))]
    if abridged and len(nodes) > MOST_NODES_IN_BRIEF:
        rest = counted(len(nodes) - MOST_NODES_IN_BRIEF, "more node")
        blocks.append(Paragraph(f"The argument goes on, with {rest}. It is whole in report.html."))
    yield Section("Assurance argument", "", blocks)


class Argument:
    """Its nodes from the top down, worst first. Goals that hold share one node if drawn before, or when abridged."""

    def __init__(self, evidence: Json, assumptions: Mapping[str, str], abridged: bool = False) -> None:
        self.evidence, self.assumptions, self.abridged = evidence, assumptions, abridged
        self.records = {record["id"]: record for record in evidence["records"]}
        self.drawn: set[str] = set()

    def nodes(self) -> Iterator[Node]:
        traced: dict[str, list[Json]] = defaultdict(list, {name: [] for name in self.evidence["hazards"]})
        others = []
        for record in requirements_in(self.evidence):
            hazards, parents = record["requirement"]["hazards"], record["requirement"].get("parents", ())
            inherited = {name for parent in parents for name in self.records[parent]["requirement"]["hazards"]}
            for name in (name for name in dict.fromkeys(hazards) if name not in inherited):
                traced[name].append(record)
            if not hazards and not parents:
                others.append(record)
        claim = "Its hazards are mitigated, and it meets its requirements" if traced else "It meets its requirements"
        yield Node(0, self.evidence.get("item") or "The item", f"{claim}.")
        for name, records in sorted(traced.items(), key=lambda pair: min(map(severity, pair[1]), default=-1)):
            text, assumed = self.evidence["hazards"].get(name, ""), ["Its requirements", "are enough"] * bool(records)
            yield Node(1, f"Hazard {name} is mitigated", text, undeveloped=not records, assumed=assumed)
            yield from self._goals(records, 2)
        if others:
            yield Node(1, "Argue over each requirement", "Those that name no hazard.", is_strategy=True)
            yield from self._goals(others, 2)

    def _goals(self, records: Sequence[Json], depth: int) -> Iterator[Node]:
        folded = defaultdict(list)
        for record in sorted(records, key=severity):
            if status_of(record) == "holds" and (self.abridged or record["id"] in self.drawn):
                folded[rests_on_review(record)].append(record["id"])
            else:
                yield from self._goal(record, depth)
        for by_review, names in folded.items():
            title = f"{counted(len(names), 'goal')}, drawn {'in report.html' if self.abridged else 'above'}"
            yield Node(depth, title, ", ".join(names), "holds", by_review=by_review)

    def _goal(self, record: Json, depth: int) -> Iterator[Node]:
        requirement, status = record["requirement"], status_of(record)
        title = record["id"] + (f" [{requirement['level']}]" if requirement.get("level") else "")
        node = Node(depth, title, requirement["text"], status, by_review=rests_on_review(record))
        parts = [self.records[name] for name in requirement.get("parts", ())]
        is_decided = record["required"] and record["outcome"] in ("holds", "violated")
        node.undeveloped = not parts and not is_decided
        if record["id"] in self.drawn:
            node.text = "Drawn above."
            yield node
            return
        self.drawn.add(record["id"])
        if is_decided and not parts:
            node.evidence, node.is_challenged = [record["basis"], requirement["kind"]], record["outcome"] == "violated"
        named = [self.assumptions[text] for text in record["assumptions"] if text in self.assumptions]
        own, shown = len(record["assumptions"]) - len(named), sorted(named, key=lambda name: int(name[1:]))
        listed = ", ".join(shown) if len(shown) <= 4 else f"{', '.join(shown[:3])} +{len(shown) - 3}"
        node.assumed = [line for line in (listed, f"{own} in its result" if own else "") if line]
        yield node
        yield from self._goals(parts, depth + 1)
