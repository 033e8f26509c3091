"""The assurance argument in GSN."""

import io

import pypdfium2

from reports.content.argument import MOST_NODES_IN_BRIEF, Argument
from reports.content.cover import make_cover
from reports.content.document import compose
from reports.html import render_html
from reports.pdf import prepare, typeset
from tests.support.evidence import sample_evidence


def programme():
    rows = {
        "A": ("violated", "aggregated", {"kind": "aggregate", "hazards": ["H-1"], "parts": ["B", "C", "D", "E"]}),
        "B": ("holds", "reviewed", {"kind": "review", "parents": ["A"], "hazards": ["H-1", "H-3"], "level": "SIL 2"}),
        "C": ("inconclusive", "none", {"kind": "unchecked", "parents": ["A"], "text": "<b>Stops</b> #x " * 50}),
        "D": ("violated", "counterexample", {"kind": "property", "parents": ["A"]}),
        "E": ("holds", "certified", {"kind": "property", "parents": ["A"]}),
        "F": ("error", "none", {"kind": "property"}),
    }
    evidence = sample_evidence(count=1, points=5)
    (first,) = evidence["records"]
    evidence["records"] = [
        first
        | {"id": name, "outcome": outcome, "basis": basis, "assumptions": ["Dry.", f"Only {name}."]}
        | {"requirement": first["requirement"] | {"hazards": []} | own}
        for name, (outcome, basis, own) in rows.items()
    ]
    return evidence


def test_the_argument_shows_what_is_undeveloped_challenged_and_assumed():
    nodes = list(Argument(programme(), {"Dry.": "A1"}).nodes())
    assert [node.in_words() for node in nodes[1:]] == [
        "Level 2: Hazard H-2 is mitigated, undeveloped",
        "Level 2: Hazard H-1 is mitigated",
        "Level 3: A, violated",
        "Level 4: D, violated, counterexample, property",
        "Level 4: C, inconclusive, undeveloped",
        "Level 4: B [SIL 2], holds by review, not by proof, reviewed, review",
        "Level 4: E, holds, certified, property",
        "Level 2: Hazard H-3 is mitigated",
        "Level 3: 1 goal, drawn above, holds by review, not by proof",
        "Level 2: Argue over each requirement",
        "Level 3: F, error, undeveloped",
    ]
    assert [node.title for node in nodes if node.is_challenged] == ["D"]
    assert nodes[7].assumed == ["A1", "1 in its result"]


def test_the_cover_does_not_count_a_parent_as_a_check_that_could_not_run():
    evidence = programme()
    evidence["records"][0]["outcome"] = "error"
    assert "1 check could not run" in make_cover(evidence, "0" * 64).summary


def test_both_reports_draw_it_and_text_stays_text():
    document = compose(programme(), "0" * 64)
    page = render_html(document).decode()
    pdf = pypdfium2.PdfDocument(io.BytesIO(typeset(prepare(document), b"{}")))
    printed = "".join(each.get_textpage().get_text_range() for each in pdf)
    assert all(
        "Hazard H-2 is mitigated" in text and "holds by review, not by proof" in text for text in (page, printed)
    )
    assert "<b>Stops" not in page


def test_a_long_argument_is_cut_only_in_the_pdf_and_says_so():
    evidence = programme()
    evidence["records"] += [evidence["records"][-1] | {"id": f"F{number}"} for number in range(MOST_NODES_IN_BRIEF)]
    short, whole = (
        next(each.blocks for each in compose(evidence, "0" * 64, abridged=cut).sections if "argument" in each.title)
        for cut in (True, False)
    )
    assert "12 more nodes" in short[-1].text
    assert f"F{MOST_NODES_IN_BRIEF - 1}," in whole[-1].strips[-1][1]
