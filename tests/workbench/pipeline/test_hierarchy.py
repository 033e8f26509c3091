"""Parents, several checks, open requirements and reviews, from the plan to `recheck` and `diff`."""

import json
import re
import shutil

import pytest
import yaml

import workbench
from reports.junit import render_junit
from reports.sarif import render_sarif
from reports.status import status_of, tally
from tests.support.bundles import reseal

REVIEW = {"document": "minutes.txt", "by": "Safety board", "date": "2024-05-06", "result": "accepted"}


def check(outcome, **settings):
    return {"scripted": {"data": f"{outcome}.csv", **settings}}


def run(project, requirements, **sections):
    for word in ("holds", "violated", "inconclusive", "malformed"):
        project.write(f"{word}.csv", word)
    listed = [{"id": name, "text": "It works.", **keys} for name, keys in requirements.items()]
    project.plan.write_text(yaml.safe_dump({"requirements": listed, **sections}, sort_keys=False))
    return project.run(), {record["id"]: status_of(record) for record in project.records}


def waiver(name, fingerprint):
    return {"requirement": name, "reason": "Known.", "approver": "QA", "expires": "2999-01-01", "hashes": fingerprint}


def flagged(project, requirements):
    shutil.copytree(project.out, old := project.folder / "old", dirs_exist_ok=True)
    run(project, requirements)
    return {change.id for change in workbench.diff(old, project.out) if change.required}


def test_a_requirement_without_a_check_is_open_and_cannot_be_waived(project):
    assert run(project, {"A": {}}, waivers=[waiver("A", "0" * 64)]) == (3, {"A": "inconclusive"})
    assert "cannot be waived" in project.records[0]["waiver"]["problem"]
    assert project.recheck() == 3
    assert flagged(project, {"A": check("holds")}) == set()
    assert flagged(project, {"A": {}}) == {"A"}


@pytest.mark.parametrize(
    ("own", "child", "status", "outcome"),
    [
        ("holds", check("holds"), 0, "holds"),
        ("holds", check("violated"), 1, "violated"),
        ("violated", check("holds"), 1, "violated"),
        ("holds", check("inconclusive"), 3, "inconclusive"),
        ("holds", {}, 3, "inconclusive"),
        ("holds", check("malformed"), 2, "error"),
        ("holds", {"stl": {"formula": "always (x > 0)", "traces": "x.csv"}, **check("violated")}, 1, "violated"),
        ("holds", {"data_quality": {"data": "x.csv"}}, 3, "inconclusive"),  # it only measures
    ],
)
def test_a_parent_holds_only_with_its_checks_and_all_below_it(project, own, child, status, outcome):
    project.write("x.csv", "time,x\n0,1\n1,2\n")
    found = run(project, {"C": {"parent": "B", **child}, "A": check(own), "B": {"parent": "A"}})
    assert (found[0], found[1]["A"], found[1]["A/scripted"]) == (status, outcome, own)
    assert sum(project.evidence["decision"]["counts"].values()) == 3
    assert project.recheck() == (3 if status == 2 else status)


def test_checks_of_one_kind_keep_their_own_options_and_attachments(project):
    proof = check("holds", basis="certified")
    status, found = run(project, {"A": {"seed": 3, "checks": [proof, proof | {"seed": 4}, proof | {"name": "wet"}]}})
    assert (status, list(found)) == (0, ["A", "A/scripted", "A/scripted-2", "A/wet"])
    assert [record["requirement"]["options"]["seed"] for record in project.records[1:]] == [3, 4, 3]
    assert len({record["attachments"][0] for record in project.records[1:]}) == 3
    assert project.records[0]["basis"] == "aggregated"
    assert flagged(project, {"A": {"seed": 3, "checks": [proof, proof | {"seed": 4}]}}) == {"A", "A/wet"}


@pytest.mark.parametrize(
    ("requirements", "message"),
    [
        ({"A": {"parent": "B"}, "B": {"parent": "A"}}, "cycle: [AB] -> [AB] -> [AB]"),
        ({"A": {"parent": "A"}}, "cycle: A -> A"),
        ({"A": {"parent": "Z"}}, "unknown parent 'Z'"),
        ({"A": {"checks": [{"name": "x"}]}}, "exactly one"),
        ({"A": check("holds"), "A/scripted": {"parent": "A"}}, "used twice"),
        ({"R0": {}} | {f"R{level + 1}": {"parent": f"R{level}"} for level in range(30)}, "30 levels"),
    ],
)
def test_a_broken_hierarchy_is_refused(project, capsys, requirements, message):
    assert run(project, requirements)[0] == 2
    assert re.search(rf"line \d+: .*{message}", capsys.readouterr().err)


def test_a_waiver_reaches_up_but_never_down(project):
    plan = {"A": {}, "B": {"parent": "A", "level": "SIL 1", **check("violated")}}
    run(project, plan)
    fingerprint = project.records[1]["fingerprint"]
    assert run(project, plan, waivers=[waiver("A", fingerprint)]) == (1, {"A": "violated", "B": "violated"})
    waivers = [waiver("B", fingerprint)]
    assert run(project, plan, waivers=waivers) == (0, {"A": "waived", "B": "waived"})
    assert project.recheck() == 0
    assert run(project, plan | {"C": {"parent": "A"}}, waivers=waivers)[1]["A"] == "violated"
    assert run(project, plan | {"B": plan["B"] | {"level": "SIL 3"}}, waivers=waivers)[0] == 1
    for above in ({"A": {"level": "SIL 3"}}, {"A": {"parent": "TOP"}, "TOP": {"hazard": "H-1"}}):
        assert run(project, plan | above, waivers=waivers)[0] == 1


def test_a_forged_parent_fails_recheck(project):
    run(project, {"A": {}, "B": {"parent": "A", **check("holds")}})
    parent, child = project.records
    reseal(project.out, project.evidence, [parent | {"basis": "certified"}, child])
    assert [line.id for line in workbench.recheck(project.out, jobs=1) if line.outcome == "error"] == ["record"]


def test_a_changed_text_bars_a_pass_even_from_the_cache(project):
    assert run(project, {"A": check("holds")})[0] == 0
    assert run(project, {"A": {"previous_text": "It runs.", **check("holds")}}) == (3, {"A": "inconclusive"})
    assert run(project, {"A": {"previous_text": "It runs."}, "B": {"parent": "A", **check("holds")}})[0] == 3


def test_a_changed_text_passes_neither_by_a_waiver_nor_by_only_measuring(project):
    changed = {"previous_text": "It runs."}
    for checks in (check("holds"), {"checks": [check("holds")] * 2}):
        run(project, {"A": changed | checks})
        waivers = [waiver(record["id"], record["fingerprint"] or "0" * 64) for record in project.records]
        assert run(project, {"A": changed | checks}, waivers=waivers)[0] == project.recheck() == 3
    project.write("x.csv", "time,x\n0,1\n1,2\n")
    measuring = {"data_quality": {"data": "x.csv"}}
    assert [run(project, {"A": own | measuring})[0] for own in ({}, changed)] == [0, 3]
    assert "changed the text" in project.records[0]["reason"]


@pytest.fixture
def review(project):
    project.write("minutes.txt", "Agreed in private.")
    assert run(project, {"A": {"review": REVIEW}})[0] == 3
    return REVIEW | {"covers": re.search(r"covers: (\w+)", project.records[0]["reason"])[1]}


def test_a_review_never_reads_as_a_proof(project, review):
    proof = {"parent": "P", **check("holds", basis="certified")}
    run(project, {"P": {}, "A": proof, "B": proof})
    assert flagged(project, {"P": {}, "A": {"parent": "P", "review": review}, "B": proof}) == {"P", "A"}
    evidence = project.evidence
    assert [record["basis"] for record in evidence["records"]] == ["aggregated", "reviewed", "certified"]
    assert tally(evidence) == "3 requirements: 3 holds. 2 resting on review, not on proof."
    assert render_junit(evidence).count(b"by review, not by proof") == 2
    assert [result["ruleId"] for result in json.loads(render_sarif(evidence))["runs"][0]["results"]] == ["P", "A"]
    assert project.recheck() == 0


def test_a_review_lapses_with_its_text_or_its_document(project, review):
    assert run(project, {"A": {"review": review}})[0] == 0
    assert run(project, {"A": {"review": review, "text": "It works at night."}})[0] == 3
    project.write("minutes.txt", "Not agreed.")
    assert run(project, {"A": {"review": review}})[0] == 3
    assert "lapsed" in project.records[0]["reason"]


def test_a_review_that_has_not_taken_place_does_not_pass(project, review):
    assert run(project, {"A": {"review": review | {"date": "2999-01-01"}}})[0] == 2
    assert "in the future" in project.records[0]["reason"]


def test_a_confidential_document_is_only_hashed(project, review):
    assert run(project, {"P": {}, "A": {"parent": "P", "review": review}}, confidential="minutes.txt")[0] == 0
    assert not any(b"in private" in path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    assert (project.recheck(), project.recheck("--against", project.plan)) == (3, 0)
