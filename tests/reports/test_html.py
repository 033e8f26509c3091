import numpy as np
import pypdfium2
import pytest

from analyses.evidence import Plot, Record, Series, Table
from reports.notebook import MOST_LISTED, record_html, run_html
from tests.support.evidence import entry, sample_evidence, sample_records, write_bundle
from workbench.api.records import Records

MARKUP = '</script></title></svg><b id="loose">\'&amp;{{ 1 + 1 }}'


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    return (write_bundle(sample_evidence(), tmp_path_factory.mktemp("bundle")) / "report.html").as_uri()


def listed(page):
    return page.locator("details:visible > summary > b").all_inner_texts()


def test_filters_combine(page, address):
    page.goto(address)
    assert len(listed(page)) == 7
    page.click("button[data-status=holds]")
    assert listed(page) == ["SR-1", "SR-4"]
    page.click("button[data-status=waived]")
    page.select_option("#check", "evaluation")
    assert listed(page) == ["SR-4", "SR-5"]
    page.fill("#search", "Safety BOARD")
    assert listed(page) == ["SR-5"]
    assert page.inner_text("#shown") == "1 of 7 shown"


def test_a_requirement_opens_to_its_counterexample_and_plot(page, address):
    page.goto(address)
    value = page.get_by_text("12.500001")
    assert not value.is_visible()
    page.click("summary:has-text('SR-2')")
    assert value.is_visible()
    assert page.locator("details[open] figure > svg").bounding_box()["height"] > 100


def test_a_link_reaches_a_requirement_that_is_filtered_out(page, address):
    page.goto(address)
    page.click("button[data-status=holds]")
    page.locator("td a", has_text="SR-3").first.click()
    assert page.locator("details[open]:visible > summary > b").all_inner_texts() == ["SR-3"]


def test_it_fits_a_phone(page, address):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(address)
    page.click("#expand")
    assert page.locator("details[open]").count() == 7
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_long_and_wide_table_is_printed_whole(page, tmp_path):
    rows = [[f"r{row}", *[0.123456] * 28, f"e{row}"] for row in range(60)]
    record = Record("holds", "observed", "7.3", "", tables=[Table("Wide", [f"c{at}" for at in range(30)], rows)])
    page.goto((write_bundle(sample_evidence([entry(record, "R")]), tmp_path) / "report.html").as_uri())
    printed = " ".join(each.get_textpage().get_text_range() for each in pypdfium2.PdfDocument(page.pdf(format="A4")))
    assert all(f"e{row}" in "".join(printed.split()) for row in range(60))


def marked_up():
    plot = Plot(MARKUP, [Series("bar", MARKUP, [MARKUP], [np.float32(1)])], MARKUP, MARKUP, MARKUP)
    table = Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP)
    return Record("violated", "observed", MARKUP, MARKUP, values={MARKUP: 1}, tables=[table], plots=[plot])


def test_markup_stays_text(page, tmp_path):
    evidence = sample_evidence([entry(marked_up(), MARKUP, MARKUP + "\x00\ud800")]) | {"title": MARKUP}
    page.goto((write_bundle(evidence, tmp_path) / "report.html").as_uri())
    assert page.locator("#loose").count() == 0
    assert listed(page) == [MARKUP]
    assert MARKUP + "[U+0000][U+D800]" in page.inner_text("summary")


def test_a_record_in_a_notebook_leaves_its_surroundings_alone(page):
    page.set_content(f"<h3 id='outside'>Notes</h3>{record_html(marked_up())}")
    assert page.locator("#loose, script").count() == 0
    assert page.locator("figure > svg").is_visible()
    assert page.evaluate("getComputedStyle(outside).color") == "rgb(0, 0, 0)"


def test_a_long_run_in_a_notebook_shows_its_worst_results():
    html = run_html(sample_evidence(count=140, points=20))
    assert html.count("<details") == MOST_LISTED
    assert html.count('class="record is-violated"') == 20
    assert 'class="record is-holds"' not in html
    assert "140 requirements: 40 holds" in html


def test_a_list_of_records_in_a_notebook_stays_text(page):
    page.set_content(Records([marked_up()])._repr_html_())
    assert page.locator("#loose, script").count() == 0
    assert MARKUP in page.inner_text("summary")


def test_a_record_shows_its_values_and_plots():
    html = record_html(sample_records()[3])
    assert "[0.9566, 0.9731]" in html
    assert html.count("<figure ") == 3


def test_a_plot_that_cannot_be_drawn_says_so():
    record = Record("holds", "observed", "7.3", "", plots=[Plot("Map", [Series("boxes", cells=[[0, 1]])])])
    assert "could not be drawn" in record_html(record)
