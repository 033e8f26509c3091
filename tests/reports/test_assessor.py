"""An assessor's jobs, on the reports of a real run of 23 requirements with violations, an error and a waiver."""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pypdfium2
import pytest
import yaml

import workbench
from tests.common.system import REQUIREMENTS, System
from workbench.cli import main

VIOLATED = ["closed_loop", "vnnlib", "-monotonic", "stl trace's", "monitor_stability"]
SIGNATORIES = [f"Role {letter}" for letter in "ABCDE"]
PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = System(faulty=True).write(tmp_path_factory.mktemp("plan"))
    plan = yaml.safe_load(path.read_text())
    inputs = [{"name": "a", "unit": "m"}, {"name": "b", "unit": "s"}]
    plan["models"]["sensor"] |= {"inputs": inputs}
    plan["models"]["earlier"] |= {"inputs": [*inputs], "outputs": [{"name": "level", "unit": "bar"}]}
    plan |= {"hazards": {"H-1": "Overflow"}, "signatories": [{"role": role} for role in SIGNATORIES]}

    def run(requirements):
        plan["requirements"] = [{"text": "No limit is violated.", "hazard": "H-1"} | each for each in requirements]
        path.write_text(yaml.safe_dump(plan))
        return workbench.run(path, path.parent / "evidence", jobs=1, cache=False).evidence

    waived = {"id": "W-1", "range": REQUIREMENTS["range"]}
    terms = {"reason": "A limiter covers it.", "approver": "Safety board", "expires": "2999-01-01"}
    plan["waivers"] = [{"requirement": "W-1", "hashes": [run([waived])["records"][0]["fingerprint"]], **terms}]
    passing = [{"id": f"P-{index}", "range": {"model": "sensor", "at_most": 3 + index / 100}} for index in range(16)]
    broken = {"id": "E-1", "attribution": REQUIREMENTS["attribution"] | {"data": "missing.csv"}}
    kinds = [name.strip("-").split()[0] for name in VIOLATED]
    run(
        [
            *passing,
            broken,
            waived,
            *({"id": name, kind: REQUIREMENTS[kind]} for name, kind in zip(VIOLATED, kinds, strict=True)),
        ]
    )
    return path.parent / "evidence"


@pytest.fixture
def report(page, bundle):
    page.set_viewport_size(DESKTOP)
    page.goto((bundle / "report.html").as_uri())
    return page


def text_of(pdf):
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pypdfium2.PdfDocument(pdf)]


def listed(page, state=""):
    return page.locator(f"details{state}:visible > summary > b").all_inner_texts()


def result(page, name):
    return page.locator("details", has=page.locator("summary > b").get_by_text(name, exact=True))


def top_of(element):
    return element.evaluate("element => element.getBoundingClientRect().top")


def test_the_decision_names_violations_first(bundle):
    cover = text_of(bundle / "report.pdf")[0]
    assert "Requirements are violated 5 of 23 requirements violated · 1 check could not run" in cover
    assert cover.index("vnnlib VIOLATED") < cover.index("E-1 ERROR")
    assert cover.index("sensor.onnx") < cover.index("smoother.onnx") < cover.index("detector.onnx")  # that is unused


def test_lists_show_every_requirement_worst_first_and_an_error_counts_for_its_clause(report):
    hazard = report.locator("tr", has_text="Overflow")
    assert hazard.locator("a").all_inner_texts() == [*VIOLATED, "E-1", "W-1", *(f"P-{index}" for index in range(16))]
    assert hazard.locator(".badge").all_text_contents() == ["violated", "error", "waived", "holds"]
    assert "no conclusion error E-1" in " ".join(
        report.locator("tr", has_text="Explainability").locator("td").all_text_contents()
    )


def test_a_result_opens_with_words_and_its_picture_and_ends_with_settings(bundle):
    text = " ".join(text_of(bundle / "report.pdf"))
    shown = text[text.index("Asked. Of the model sensor: the output never falls as a rises.") :]
    places = [shown.index(part) for part in ("Found.", "The output along", "Counterexample", "Settings:")]
    assert places == sorted(places)
    assert text.count("The ONNX lowering and the spec parser are trusted") == 1
    assert not re.search(r"\d\.\d{11,}", text)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("closed_loop", r"Step a \(m\) b \(s\) y"),
        ("vnnlib", r"X_1 input (\S+) b \1 s"),
        ("stl trace's", r"level = [\d.]+ bar"),
        ("monitor_stability", r"level\[-1\] bar"),
        ("-monotonic", "a input m"),
    ],
)
def test_a_counterexample_has_names_units_and_a_command_that_replays_it(report, bundle, name, row, monkeypatch, capsys):
    result(report, name).locator("summary").click()
    assert re.search(row, " ".join(result(report, name).locator("table").first.inner_text().split()))
    command = result(report, name).locator(".command").inner_text()
    assert command in " ".join(text_of(bundle / "report.pdf"))
    monkeypatch.chdir(bundle)
    assert main(shlex.split(command)[1:]) == 1
    assert re.search(rf"^{name} +confirmed +Recorded as violated .* It found: ", capsys.readouterr().out, re.MULTILINE)


def test_replaying_one_result_is_never_a_pass_and_needs_a_result(bundle):
    others = workbench.recheck(bundle, only="P-1", jobs=1)[-1]
    assert (others.outcome, others.required) == ("inconclusive", True)
    for name, cause in [("P-99", "no requirement 'P-99'"), ("E-1", "nothing to replay")]:
        with pytest.raises(workbench.InputError, match=cause):
            workbench.recheck(bundle, only=name, jobs=1)


def test_both_points_of_a_pair_are_on_its_map(bundle):
    records = {record["id"]: record for record in json.loads((bundle / "evidence.json").read_text())["records"]}
    plot = records["-monotonic"]["plots"][-1]
    assert plot["title"] == "Where the slope's sign is proved"
    assert plot["series"][-1]["x"] == records["-monotonic"]["tables"][0]["rows"][0][3:]


@pytest.mark.parametrize("screen", [DESKTOP, PHONE])
def test_the_first_screen_lists_the_findings(report, screen):
    report.set_viewport_size(screen)
    assert report.locator("#findings a").all_inner_texts() == [*VIOLATED, "E-1"]
    assert report.evaluate("findings.getBoundingClientRect().bottom") < screen["height"]


def test_inputs_and_attachments_open_from_their_names(report, bundle):
    addresses = report.evaluate("[...document.links].filter(link => !link.hash).map(link => link.href)")
    linked = {Path(url2pathname(urlparse(address).path)) for address in addresses}
    assert linked - {bundle / "evidence.json"} == {path for path in bundle.glob("*/**/*") if path.is_file()}
    result(report, "P-1").locator("summary").click()
    with report.expect_download() as download:
        result(report, "P-1").get_by_role("link", name="proofs.zip").click()
    assert download.value.path().read_bytes() == (bundle / "attachments/2-P-1/proofs.zip").read_bytes()


@pytest.mark.parametrize(
    ("link", "arrives_at"), [("hazard H-1", "Overflow"), ("Clause 7.2.3.3", "Solver-based"), ("searches.json", None)]
)
def test_links_lead_on_and_back_returns_to_the_place(report, link, arrives_at):
    report.fill("#search", "violated")
    result(report, "vnnlib").locator("summary").click()
    origin = result(report, "vnnlib").get_by_role("link", name=link)
    origin.scroll_into_view_if_needed()
    place = top_of(origin)
    origin.click()
    if arrives_at:
        assert arrives_at in report.inner_text("tr:has(:target)")
        assert 0 <= top_of(report.locator(":target")) < DESKTOP["height"]
    else:
        report.wait_for_url("**/searches.json")
    report.go_back()
    report.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert (listed(report), listed(report, "[open]")) == (VIOLATED, ["vnnlib"])
    assert top_of(origin) == pytest.approx(place, abs=2)


def test_back_restores_the_filter_that_a_link_had_to_clear(report):
    report.click("button[data-status=error]")
    origin = report.locator("tr", has_text="Overflow").get_by_role("link", name="P-3")
    origin.scroll_into_view_if_needed()
    place = top_of(origin)
    origin.click()
    assert listed(report, "[open]") == ["P-3"]
    report.go_back()
    report.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert listed(report) == ["E-1"]
    assert top_of(origin) == pytest.approx(place, abs=2)


def test_the_matrix_and_all_signatories_are_there(report):
    assert report.locator("section", has_text="Traceability matrix").locator("tbody tr").count() == 23
    assert report.locator("section").last.locator("td:first-child").all_inner_texts() == SIGNATORIES


def test_a_search_for_violated_gives_the_violated(report):
    report.fill("#search", "Violated")  # which the text of every requirement has
    assert listed(report) == VIOLATED
    report.fill("#search", "violated vnnlib")
    assert listed(report) == ["vnnlib"]


def test_printing_loses_nothing_and_needs_no_colour(report):
    report.click("button[data-status=error]")
    printed = "".join("".join(text_of(report.pdf(format="A4", print_background=False))).split())
    for part in ("figcaption", "svg text", "td", "dd"):
        texts = {"".join(text.split()) for text in report.locator(f"{part}:not(:has(.badge))").all_text_contents()}
        assert not [text for text in texts if text not in printed and len(text) < 40]
    assert listed(report, "[open]") == []
    report.emulate_media(media="print")
    report.set_viewport_size({"width": 700, "height": 1000})
    assert not report.evaluate("[...document.querySelectorAll('table')].some(table => table.offsetWidth > 700)")
    colours = report.locator(".badge, h1").evaluate_all("all => all.map(each => getComputedStyle(each).color)")
    assert "rgb(255, 255, 255)" not in colours


def test_a_phone_shows_legible_plots_and_the_basis(report):
    report.set_viewport_size(PHONE)
    report.click("#expand")
    sizes = report.evaluate("[...document.querySelectorAll('figure > svg')].map(svg => 7.5 * svg.getScreenCTM().a)")
    assert len(sizes) > 5
    assert min(sizes) >= 11
    assert result(report, "P-1").locator("summary").get_by_text("certified").is_visible()
    assert report.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize("screen", [DESKTOP, {"width": 660, "height": 800}, PHONE])
def test_the_filter_bar_hides_nothing(report, screen):
    report.set_viewport_size(screen)
    report.locator("#findings").get_by_role("link", name="vnnlib").click()
    summary = result(report, "vnnlib").locator("summary")
    assert (
        max(report.evaluate("filters.getBoundingClientRect().bottom"), 0) - 1 <= top_of(summary) < screen["height"] / 2
    )
