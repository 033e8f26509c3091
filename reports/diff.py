"""What changed between two runs. A change is flagged unless it can be shown to take nothing from the evidence."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain, islice, product

from reports.named_files import judged_files, reference_models
from reports.status import Json, is_goal, rests_on_review, status_of
from reports.strength import Edit, edits
from specs.plan.settings import texts_in

_REALISM = {"real": 2, "mixed": 1, "simulated": 0, "unstated": 0}
_RANKS = {"holds": 3, "inconclusive": 2, "violated": 1, "error": 1}
_COUNTS = {"rows": "rows", "units": "independent units"}  # among the facts that a check bound
_COUNTED_VALUES = ("n", "samples", "runs_triggered")  # evidence of version 1 has no other counts than the first two
_PARTS = ("Classes", "Slices", "Groups", "Folds", "Columns")  # the tables with a row for each part of the data
_DECLARED = ("inputs", "outputs", "classes", "input_ports", "output_ports", "label_output", "shapes")


@dataclass(frozen=True)
class Change:
    id: str  # empty for a change to the plan as a whole
    change: str
    flagged: bool
    detail: str

    def to_json(self) -> Json:
        return asdict(self)


def changes(old: Json, new: Json) -> list[Change]:
    """Flagged changes first."""
    before = {record["id"]: record for record in old["records"]}
    after = {record["id"]: record for record in new["records"]}
    found, model_files = list(_plan_changes(old, new)), (_model_files(old), _model_files(new))
    for name in {**before, **after}:
        if name not in after:
            found.append(Change(name, "removed", True, f"It is no longer in the plan: {_text(before[name])}"))
        elif name not in before:
            status = status_of(after[name]) + " by review" * rests_on_review(after[name])
            found.append(Change(name, "added", False, f"It is new, and {status}: {_text(after[name])}"))
            found += _waiver_changes({"waiver": None}, after[name])
        else:
            pair = before[name], after[name]
            found += [*_outcome_changes(*pair), *_requirement_changes(old, new, *pair), *_waiver_changes(*pair)]
            found += [*_declaration_changes(old, new, *pair), *_reference_changes(old, new, after[name])]
            if "error" not in (before[name]["outcome"], after[name]["outcome"]):
                losses = chain(_file_losses(old, new, *pair, model_files), _count_losses(*pair))
                found += [*islice(losses, 1), *_binding_changes(*pair)]
                found += _file_changes(*pair, model_files, judged_files(after[name], new))
    return sorted(found, key=lambda change: not change.flagged)


def _text(record: Json) -> str:
    return str(record["requirement"]["text"])


def _plan_changes(old: Json, new: Json) -> Iterator[Change]:
    for name in (name for name in new["models"] if name in old["models"]):
        if _model_hashes(old, name) != _model_hashes(new, name):
            yield Change("", "changed", False, f"The model '{name}' has new content.")
    for clause in (clause for clause in new["not_applicable"] if clause not in old["not_applicable"]):
        yield Change("", "weakened", True, f"Clause {clause} is now not applicable: {new['not_applicable'][clause]}")
    if old["scope"] and old["scope"].split() != new["scope"].split():
        yield Change("", "changed", True, f"The scope may be narrower. It was: {old['scope']}")
    for name, text in old["hazards"].items():
        if name not in new["hazards"]:
            yield Change("", "removed", True, f"The hazard {name} is no longer in the plan: {text}")
        elif text.split() != new["hazards"][name].split():
            yield Change("", "changed", True, f"The hazard {name} may be narrower. It was: {text}")
    if copied := _no_longer_confidential(old, new):
        yield Change("", "changed", True, f"{copied[0]} was confidential, and is now copied into the evidence.")
    origins = {entry["name"]: entry["origin"] for entry in old["data"]}
    for entry in new["data"]:
        if _REALISM[was := origins.get(entry["name"], "unstated")] > _REALISM[now := entry["origin"]]:
            yield Change("", "weakened", True, f"The origin of {entry['name']} was {was} and is now {now}.")


def _no_longer_confidential(old: Json, new: Json) -> list[str]:
    """By name, content or folder, since the files of a marked folder have aliases."""
    marked = {name: entry["sha256"] for name, entry in old["files"].items() if entry.get("confidential")}
    folders = (pattern for pattern, names in old["patterns"].items() if marked.keys() >= set(names))
    known = {*marked, *marked.values(), *(name for pattern in folders for name in new["patterns"].get(pattern, ()))}
    return [
        name for name, each in new["files"].items() if known & {name, each["sha256"]} and "confidential" not in each
    ]


def _model_hashes(evidence: Json, name: str) -> list[str]:
    return [evidence["files"][file]["sha256"] for file in evidence["models"][name]["files"]]


def _outcome_changes(old: Json, new: Json) -> Iterator[Change]:
    was, now = (record["outcome"] if status_of(record) != "measured" else "measured" for record in (old, new))
    detail = f"The outcome was {was} and is now {now}: {new['reason']}"
    if was == now == "holds" and _basis(old) != _basis(new):
        certified = "certified" in (new["basis"], *map(new["details"].get, ("proofs", "weakest_basis")))
        detail = f"The basis was {_basis(old)} and is now {_basis(new)}."
        yield Change(new["id"], "improved" if certified else "regressed", not certified, detail)
    elif was == now:
        if status_of(old) == "waived" and status_of(new) != "waived" and now != "holds":
            yield Change(new["id"], "regressed", True, f"It is still {now}, and no waiver applies any more.")
    elif now == "measured":
        yield Change(new["id"], "weakened", True, "It now only measures, and requires nothing.")
    elif old["hashes"] == new["hashes"] and _is_unexplained(old, new):
        detail = f"The outcome was {was} and is now {now}, though it reads the same files: {new['reason']}"
        yield Change(new["id"], "changed", True, detail)
    elif _RANKS[now] > _RANKS.get(was, 2):
        yield Change(new["id"], "improved", False, detail)
    else:
        yield Change(new["id"], "regressed", True, detail)


def _is_unexplained(old: Json, new: Json) -> bool:
    """With the same files nothing was repaired, whatever the edit looks like. Only effort closes an open result."""
    if is_goal(old) or not old["required"] or new["outcome"] == "error":
        return False
    is_edited = any(edits(old["requirement"], new["requirement"]))
    return old["outcome"] == "violated" or ((old["outcome"], new["outcome"]) == ("inconclusive", "holds") and is_edited)


def _basis(record: Json) -> str:
    """A statistic of proofs also rests on the basis of those proofs."""
    if weakest := record["details"].get("weakest_basis"):
        return f"{record['basis']} ({weakest} at the weakest)"
    proofs = record["details"].get("proofs")
    return f"{record['basis']} on {proofs} points" if proofs else str(record["basis"])


def _requirement_changes(old_evidence: Json, new_evidence: Json, old: Json, new: Json) -> Iterator[Change]:
    for edit in edits(old["requirement"], new["requirement"]):
        contents = _contents(old_evidence, edit.old)
        if status_of(old) == "measured":
            yield Change(new["id"], "changed", False, f"It required nothing before: {edit}.")
        elif edit.direction == "reworded" or (contents and contents == _contents(new_evidence, edit.new)):
            yield Change(new["id"], "changed", False, f"It asks the same: {edit}.")
        elif edit.direction == "changed":
            yield Change(new["id"], "changed", True, f"It may be weaker: {edit}.")
        else:
            asks = "less" if edit.direction == "weakened" else "more"
            yield Change(new["id"], edit.direction, asks == "less", f"It asks {asks}: {edit}.")
    seeds = [record["requirement"]["options"].get("seed") for record in (old, new)]
    if (
        None not in seeds
        and seeds[0] != seeds[1]
        and new.get("seed") is not None
        and new["basis"] in ("statistical", "observed")
    ):
        yield Change(new["id"], "changed", True, f"It rests on other samples: seed {seeds[1]} instead of {seeds[0]}.")


def _contents(evidence: Json, setting: object) -> list[str]:
    """The hashes of the files that a setting names, if it is a path or a list of nothing else."""
    patterns = setting if isinstance(setting, list) else [setting]
    if not all(isinstance(pattern, str) and pattern in evidence["patterns"] for pattern in patterns):
        return []
    return [evidence["files"][name]["sha256"] for pattern in patterns for name in evidence["patterns"][pattern]]


def _waiver_changes(old: Json, new: Json) -> Iterator[Change]:
    if status_of(new) == "waived" and old["waiver"] != new["waiver"]:
        waiver = new["waiver"]
        detail = f"It is waived by {waiver['approver']} until {waiver['expires']}: {waiver['reason']}"
        yield Change(new["id"], "waived", True, detail)


def _declaration_changes(old: Json, new: Json, before: Json, after: Json) -> Iterator[Change]:
    """Other names or scaling turn the same words into another question."""
    was, now = before["requirement"]["models"], after["requirement"]["models"]
    renamed = product((name for name in was if name not in now), (name for name in now if name not in was))
    for old_name, name in [*((name, name) for name in now if name in was), *renamed]:
        for key in _DECLARED:
            if (old["models"][old_name].get(key) or None) != (new["models"][name].get(key) or None):
                detail = f"It may be weaker: the model '{name}' is declared with other `{key}`."
                yield Change(after["id"], "changed", True, detail)


def _reference_changes(old: Json, new: Json, record: Json) -> Iterator[Change]:
    for name in reference_models(record):
        if name in old["models"] and _model_hashes(old, name) != _model_hashes(new, name):
            detail = f"It may be weaker: the model '{name}', which it compares with, has new content."
            yield Change(record["id"], "changed", True, detail)


def _file_losses(
    old: Json, new: Json, before: Json, after: Json, model_files: tuple[set[str], set[str]]
) -> Iterator[Change]:
    was, now = map(_data_hashes, (before, after), model_files)
    if len(now) < len(was):
        dropped = next(name for name in was if name not in now)
        yield Change(
            after["id"], "weakened", True, f"It reads {len(now)} files instead of {len(was)}, without {dropped}."
        )
    # A new release replaces a set of logs, or adds to it. One that went or shrank beside kept ones may have failed.
    present = set(now.values())
    for _, text in texts_in(before["requirement"]["settings"]):
        names = old["patterns"].get(text, [])
        gone = [name for name in names if name in was and was[name] not in present]
        for name in gone if len(gone) < len(names) else ():
            if name not in now or new["files"][name]["bytes"] < old["files"][name]["bytes"]:
                fate = "is shorter" if name in now else "is no longer read"
                yield Change(after["id"], "weakened", True, f"{name} {fate}, while files beside it are unchanged.")


def _count_losses(before: Json, after: Json) -> Iterator[Change]:
    old, new = _counts(before), _counts(after)
    for name in (name for name in old if new.get(name, old[name]) < old[name]):
        detail = f"It rests on less data: {name} was {old[name]:,.0f} and is now {new[name]:,.0f}."
        yield Change(after["id"], "weakened", True, detail)


def _counts(record: Json) -> dict[str, float]:
    """For each data set, so that one cannot make up for another, and in all, since a new release may rename them."""
    counts = Counter({name: record["values"][name] for name in _COUNTED_VALUES if name in record["values"]})
    for (role, facts), (key, word) in product(record.get("bound", {}).items(), _COUNTS.items()):
        if isinstance(facts.get(key), int | float):
            counts.update({f"the number of {word} of {role}": facts[key], f"the number of {word}": facts[key]})
    for table in (table for table in record["tables"] if table["title"] in _PARTS):
        rows = (dict(zip(table["columns"], row, strict=False)) for row in table["rows"])
        counts[f"the number of {table['title'].lower()}"] = sum(row.get("n") != 0 for row in rows)
    return dict(counts)


def _binding_changes(before: Json, after: Json) -> Iterator[Change]:
    """The same words ask something else once a name stands for another column, port or unit."""
    if before["details"].get("withheld") or after["details"].get("withheld"):  # it has only the counts
        return
    was, now = before.get("bound", {}), after.get("bound", {})
    for role in (role for role in now if role in was):
        for key in (key for key in was[role] | now[role] if key not in _COUNTS):
            if (edit := Edit(f"{role}: {key}", was[role].get(key), now[role].get(key), "changed")).old != edit.new:
                yield Change(
                    after["id"], "changed", True, f"It may be weaker, since it is read in another way: {edit}."
                )


def _file_changes(
    before: Json, after: Json, model_files: tuple[set[str], set[str]], judged: set[str]
) -> Iterator[Change]:
    """New measurements come with every release, so only new content in another file is flagged."""
    was, now = map(_data_hashes, (before, after), model_files)
    moved = {digest for name, digest in was.items() if name not in now}
    altered = [name for name in now if was.get(name) != now[name] and (name in was or now[name] not in moved)]
    if asked := [name for name in altered if name not in judged]:
        yield Change(after["id"], "changed", True, f"It may be weaker: {asked[0]} has new content.")
    elif altered:
        others = f" and {len(altered) - 1} more" if altered[1:] else ""
        yield Change(after["id"], "changed", False, f"It reads new data: {altered[0]}{others}.")


def _model_files(evidence: Json) -> set[str]:
    named = (model["files"] for model in evidence["models"].values())
    return set().union(*named, *evidence["side_files"].values())


def _data_hashes(record: Json, model_files: set[str]) -> dict[str, str]:
    return {name: digest for name, digest in record["hashes"].items() if name not in model_files}
