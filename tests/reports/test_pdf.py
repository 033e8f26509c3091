import hashlib
import re

import numpy as np
import pypdfium2
import pytest

from analyses.evidence import Plot, Series, Table
from reports.content.document import MOST_IN_FULL
from reports.content.scope import scope_section
from reports.fonts import COMMON
from reports.render import REPORT_FILES
from reports.text import shorten
from tests.support.evidence import WAIVER, entry, sample_evidence, sample_records, write_bundle

NAMES = "制動距離 Тормоз φρένο فرامل בלם 제동 Nguyễn गति เบรก ∀⇒✓"
LONG_WORD = "Wunbroken" * 40
LONG_TEXT = "The aircraft shall keep its separation from all traffic in every phase of flight. " * 120


def open_pdf(evidence, folder):
    return pypdfium2.PdfDocument((write_bundle(evidence, folder) / "report.pdf").read_bytes())


def texts(pdf):
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pdf]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_bundle(sample_evidence(), tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def pages(bundle):
    return texts(pypdfium2.PdfDocument(bundle / "report.pdf"))


@pytest.fixture(scope="module", params=[MOST_IN_FULL, 17], ids=["whole", "abridged"])
def awkward(request, tmp_path_factory):
    """Every text is long, unbroken or not Latin, and every list is longer than the decision page can take."""
    text = f"{NAMES} ब्रेक {LONG_WORD}"
    record = sample_records()[1]
    record.reason, record.method, record.assumptions = text + LONG_TEXT[:300], text, [text]
    record.values = {LONG_WORD: 1.0}
    record.tables = [
        Table(text, [f"column_{index}" for index in range(25)], [[LONG_WORD[:60], *[-1 / 3e7] * 23, "rightmost"]]),
        Table("Tall", ["row"], [[f"row{index}"] for index in range(100)]),
    ]
    record.plots = [Plot(text, [Series("bar", text, [NAMES, LONG_WORD], [1, 2])], text, text, text)]
    waiver = {**WAIVER, "approver": text, "reason": text}
    records = [entry(record, f"{LONG_WORD[:70]}{index}", text, waiver=waiver) for index in range(5)]
    records += [
        entry(sample_records()[5], f"E{index}", reason=text, reused="2026-12-01T00:00:00Z") for index in range(15)
    ]
    records.append(entry(sample_records()[0], NAMES, LONG_TEXT + "line\n" * 90 + "Finis"))
    evidence = sample_evidence(records)
    change = {"id": "", "change": "removed", "flagged": True, "detail": text}
    evidence["baseline"] = {"title": text, "created": "2026-12-01", "sha256": "c" * 64, "changes": [change]}
    evidence |= dict.fromkeys(["title", "item", "organisation", "scope", "stage"], text)
    evidence["signatories"] = [{"role": text, "name": text}] * 3 + [{"role": "Fourth role", "name": ""}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reports.content.document.MOST_IN_FULL", request.param)
        return open_pdf(evidence, tmp_path_factory.mktemp("awkward"))


def test_the_same_record_gives_the_same_bytes(bundle, tmp_path):
    again = write_bundle(sample_evidence(), tmp_path)
    for name in REPORT_FILES:
        assert (again / name).read_bytes() == (bundle / name).read_bytes(), name


def test_it_declares_pdf_a_and_carries_the_record(bundle):
    content = (bundle / "report.pdf").read_bytes()
    assert b"<pdfaid:part>3</pdfaid:part>" in content
    assert b"2027-01-03T01:50:00" in content
    attachment = pypdfium2.PdfDocument(content).get_attachment(0)
    assert attachment.get_name().endswith("evidence.json")
    assert bytes(attachment.get_data()) == (bundle / "evidence.json").read_bytes()


def test_the_first_page_decides_and_is_bound_to_the_model(bundle, pages):
    evidence = sample_evidence()
    for expected in [
        "Requirements are violated 1 of 7 requirements violated · 1 check could not run",
        "SR-2 VIOLATED",
        "SR-5 WAIVED",
        evidence["files"]["controller.onnx"]["sha256"],
        evidence["files"]["controller.onnx.data"]["sha256"],
        hashlib.sha256((bundle / "evidence.json").read_bytes()).hexdigest(),
        "Approved by",
    ]:
        assert expected in pages[0]


@pytest.mark.parametrize(
    "expected",
    [
        "gap_m 12.500001 m",
        "real numbers and the model's floating point",
        "0.9655 [0.9566, 0.9731]",
        "Violated, but waived by Safety board until 2027-06-30",
        "H-2 Needless braking no requirement",
        "VIOLATED SR-2; ERROR SR-6; INCONCLUSIVE SR-3; WAIVED SR-5; HOLDS SR-1, SR-4; MEASURED SR-7",
        "Model checking no conclusion INCONCLUSIVE SR-3",
        "Explainability not applicable The controller has two inputs.",
        "Benchmarking not done",
        "runs.csv simulated",
        "self-test was not run",
        "pedestrian",
    ],
)
def test_it_says_what_an_assessor_looks_for(pages, expected):
    assert expected in " ".join(pages)


def test_changes_reuse_and_self_tests_are_shown(tmp_path):
    evidence = sample_evidence([entry(sample_records()[0], "SR-1", reused="2026-12-01T00:00:00Z")])
    change = {"id": "SR-9", "change": "removed", "flagged": True, "detail": "It is gone."}
    evidence["baseline"] = {"title": "Release 3", "created": "2026-12-01", "sha256": "c" * 64, "changes": [change]}
    evidence["tool"]["selftest"] = [{"id": "rounding", "outcome": "violated", "reason": "A trap was missed."}]
    first, *rest = texts(open_pdf(evidence, tmp_path))
    assert "1 change since the baseline to review" in first
    assert "1 of 1 result reused from the cache" in first
    assert " ".join(rest).count("certified, reused") == 2  # in the matrix and at the result
    assert "1 self-test of the tool failed" in first
    for expected in ["SR-9 removed yes It is gone.", "rounding failed", "reused from the run of 2026-12-01"]:
        assert expected in " ".join(rest)


def test_a_requirement_with_a_domain_of_its_own_says_so(tmp_path):
    usual, narrower = (entry(sample_records()[0], name) for name in ("SR-1", "SR-2"))
    usual["requirement"]["domain"], narrower["requirement"]["domain"] = {"gap_m": [0, 200]}, {"gap_m": [5, 200]}
    text = " ".join(texts(open_pdf(sample_evidence([usual, narrower]), tmp_path)))
    assert re.findall(r"Own domain gap_m: \[.*?\]", text) == ["Own domain gap_m: [5, 200]"]


def test_a_waived_failure_is_nowhere_green(tmp_path):
    def green_pixels(records):
        pdf = open_pdf(sample_evidence(records), tmp_path)
        images = [page.render(scale=0.5).to_numpy().astype(int) for page in pdf]
        return sum(((image[..., 1] - image[..., [0, 2]].max(axis=2)) > 25).sum() for image in images)

    assert green_pixels([entry(sample_records()[4], "SR-1", waiver=WAIVER)]) == 0
    assert green_pixels([entry(sample_records()[0], "SR-1")]) > 0


def test_markup_stays_text_and_no_character_vanishes(tmp_path):
    markup = '#panic("x") *b* _i_ $x^2$ <l> @r // -- \\u{41}'
    record = entry(sample_records()[0], "SR-1", markup, reason="a\x07b\u202ec\ue000d\U0001f697e\ud800f 制\u0651")
    text = " ".join(texts(open_pdf(sample_evidence([record]), tmp_path))).replace("\u200b", "")
    assert markup in text
    assert "a[U+0007]b[U+202E]c[U+E000]d[U+1F697]e[U+D800]f制[U+0651]" in text.replace(" ", "")


def test_awkward_text_leaves_the_decision_on_one_page(awkward):
    first, second, *_ = texts(awkward)
    assert "Signature and date" in first
    assert "Contents" in second


def test_awkward_text_stays_inside_the_margins(awkward):
    for page in list(awkward)[1:]:
        ink = page.render(scale=1, grayscale=True).to_numpy().reshape(842, -1) < 200
        assert not (ink[:, :46].any() or ink[:, -46:].any() or ink[-22:].any())


def test_awkward_text_is_all_there(awkward):
    text = " ".join(texts(awkward))
    for expected in [
        "制動距離",
        "Тормоз",
        "제동",
        "Nguyễn",
        "rightmost",
        "Finis",
        "Fourth role",
        "first 20 of 100 rows",
    ]:
        assert expected in text


def test_a_long_plan_prints_plots_only_for_findings_and_keeps_the_rest(tmp_path):
    evidence = sample_evidence(count=MOST_IN_FULL + 5, points=50)
    pdf = open_pdf(evidence, tmp_path)
    assert {record["id"] for record in evidence["records"]} <= {bookmark.get_title() for bookmark in pdf.get_toc()}
    text = " ".join(texts(pdf))
    assert "it shows 45 results in brief" in text
    for shown in ["gap_m 12.500001 m", "· Map", "· Trace", "0.9655 [0.9566, 0.9731]", "Assumptions: A1"]:
        assert text.count(shown) == 15, shown
    assert "A1 The rows are independent." in text
    assert "Confusion" not in text
    assert (tmp_path / "report.html").read_text().count("<figcaption>Confusion") == 15


def test_findings_past_the_limit_are_brief_and_the_worst_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr("reports.content.document.MOST_IN_FULL", 2)
    text = " ".join(texts(open_pdf(sample_evidence(), tmp_path)))
    assert "SR-2 · Map" in text
    assert "· States" not in text
    assert "Note: Violated, but waived by Safety board" in text


def test_common_characters_need_no_fallback_font(tmp_path):
    record = entry(sample_records()[0], "SR-1", COMMON, reason=COMMON)
    record["requirement"]["settings"] = {"then": COMMON}
    text = " ".join(texts(open_pdf(sample_evidence([record]) | {"title": COMMON[-30:]}, tmp_path)))
    assert set(COMMON) - set("\xa0\xad\u200bµ") <= set(text)


@pytest.mark.parametrize("word", ["W ", "mOQ ", "GHN ", "bdp ", "0. ", "&#= ", "Ж "])
def test_a_row_of_fixed_height_is_one_line(word, tmp_path):
    record = sample_records()[4]
    record.plots = []
    record.tables = [
        Table("Rows", ["a", "b"], [[word * count + "Z", "wide " * 40 * (count == 1)] for count in range(1, 50)])
    ]
    evidence = sample_evidence([entry(record, "SR-1")]) | {"hazards": {}}
    evidence["records"][0]["requirement"]["hazards"] = []  # so that no argument is drawn, whose labels are staggered
    tops = sorted(
        box[3] - 1000 * number
        for number, page in enumerate(open_pdf(evidence, tmp_path))
        for text in [page.get_textpage()]
        for at in range(text.count_chars())
        if text.get_text_range(at, 1) == word[0] and (box := text.get_charbox(at))
    )
    assert len(tops) > 1000
    assert not [gap for gap in np.diff(tops) if 3 < gap < 8]  # a second line would run into the next row


@pytest.mark.parametrize("scope_length", [0, 400, 1200, 2400])
def test_pages_are_numbered_wherever_the_scope_ends(scope_length, tmp_path):
    evidence = sample_evidence(count=2, points=20) | {"scope": LONG_TEXT[:scope_length]}
    pages = texts(open_pdf(evidence, tmp_path))
    assert all(f"Page {number} of {len(pages)}" in page for number, page in enumerate(pages, 1))


def test_no_text_is_cut_inside_a_number():
    words = "It is proved on 97.5% of the region, up to -1.25e-07 from it."
    for length in range(1, len(words)):
        assert not re.search(r"\d[.e-]*…", shorten(words, length))
    assert shorten(words, 20) == "It is proved on …"


def test_a_spec_is_not_listed_as_data():
    evidence = sample_evidence()
    evidence["records"][0]["requirement"]["settings"] = {"spec": "a.vnnlib", "data": "b.csv"}
    undeclared = {"files": [], "origin": "unstated", "description": "", "used_by": []}
    evidence["data"] = [{"name": name, **undeclared} for name in ("a.vnnlib", "b.csv")]
    assert [row[0].text for row in scope_section(evidence).blocks[-1].rows] == ["b.csv"]
