import json

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from reports.consistency import stray_report
from reports.junit import render_junit
from reports.markdown import render_markdown
from reports.render import REPORT_FILES
from reports.sarif import render_sarif
from tests.support.evidence import entry, sample_evidence, sample_records, write_bundle


def with_text(text):
    return sample_evidence([entry(sample_records()[1], "SR-1", text, reason=text)])


def sarif_run(evidence):
    (run,) = json.loads(render_sarif(evidence))["runs"]
    return run


def test_junit_passes_only_what_holds():
    (suite,) = JUnitXml.fromstring(render_junit(sample_evidence()))
    results = [[type(result).__name__ for result in case.result] for case in suite]
    assert results == [[], ["Failure"], ["Failure"], [], ["Skipped"], ["Error"], ["Skipped"]]
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (7, 2, 1, 2)
    assert len({case.name for case in suite}) == 7


def test_junit_takes_any_text():
    (suite,) = JUnitXml.fromstring(render_junit(with_text('<a b="c">&]]>\x00\ud800\uffff 制動')))
    assert [case.name for case in suite] == ['SR-1: <a b="c">&]]>[U+0000][U+D800][U+FFFF] 制動']


def test_sarif_points_at_the_lines_of_the_plan():
    run = sarif_run(sample_evidence())
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [
        ("SR-2", "error"),
        ("SR-3", "warning"),
        ("SR-5", "note"),
        ("SR-6", "error"),
    ]
    assert [place["region"]["startLine"] for place in places] == [13, 16, 22, 25]
    assert places[0]["artifactLocation"]["uri"] == "safety%20case/plan.yaml"
    assert "waived by Safety board" in run["results"][2]["message"]["text"]


def test_sarif_rules_have_the_texts_that_github_requires():
    evidence = sample_evidence()
    for rule, record in zip(sarif_run(evidence)["tool"]["driver"]["rules"], evidence["records"], strict=True):
        for key in ("shortDescription", "fullDescription", "help"):
            assert rule[key]["text"].startswith(record["requirement"]["text"][:20])


def test_sarif_text_has_no_links_or_placeholders():
    (result,) = sarif_run(with_text("always[0,5](x) {0}"))["results"]
    assert result["message"]["text"] == "SR-1 violated: always[0,5] (x) {{0}}"


def test_a_removed_requirement_is_reported():
    change = {"id": "SR-9", "change": "removed", "flagged": True, "detail": "It is gone."}
    evidence = sample_evidence(count=1) | {"baseline": {"changes": [change, {**change, "flagged": False}]}}
    assert [result["message"]["text"] for result in sarif_run(evidence)["results"]] == ["SR-9 removed: It is gone."]
    assert render_markdown(evidence).count(b"| SR-9 | removed | It is gone. |") == 1


@pytest.mark.parametrize("text", ["a | b", "*a* _b_ `c` ~~d~~", "<img src=x> &lt;", "![a](b)", "a\\", "$x$ # y"])
def test_markdown_shows_text_as_it_was_written(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render_markdown(with_text(text)).decode())
    last = [token for token in tokens if token.type == "inline"][-1]
    assert [(child.type, child.content) for child in last.children] == [("text", text)]


def test_markdown_mentions_nobody():
    assert b"@team" not in render_markdown(with_text("Ask @team"))


def test_markdown_puts_the_worst_first_and_stays_short():
    summary = render_markdown(sample_evidence(count=200, points=2)).decode()
    assert "200 requirements: 58 holds, 29 violated, 29 inconclusive, 28 error, 28 waived, 28 measured." in summary
    assert summary.index("**violated**") < summary.index("**error**")
    assert summary.endswith("And 140 more, in the report.\n")


def test_a_version_1_summary_may_put_an_error_before_a_violation(tmp_path):
    evidence = sample_evidence()
    write_bundle(evidence, tmp_path)
    reports, record = (
        {name: (tmp_path / name).read_bytes() for name in REPORT_FILES},
        (tmp_path / "evidence.json").read_bytes(),
    )

    def stray(headline, version):
        summary = reports["summary.md"].replace(b"Requirements are violated", headline)
        return stray_report(
            evidence | {"version": version}, record, reports | {"summary.md": summary}, tmp_path, same_renderer=False
        )

    assert stray(b"The evidence is incomplete", 1) is None
    assert stray(b"The evidence is incomplete", 2) == stray(b"Every requirement holds", 1) == "summary.md"


def test_the_summary_and_the_page_say_what_was_reused(tmp_path):
    record = sample_records()[0]
    write_bundle(sample_evidence([entry(record, "A", reused="2026-12-01T00:00:00Z"), entry(record, "B")]), tmp_path)
    for name, places in (("summary.md", 1), ("report.html", 2)):  # the page has the matrix too
        text = (tmp_path / name).read_text()
        assert "1 of 2 results reused from the cache" in text
        assert text.count("certified, reused") == places
