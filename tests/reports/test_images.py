import numpy as np
import pypdfium2

from analyses.evidence import Frame, Image, Record
from analyses.images import image_of
from analyses.judging.finding import Finding
from analyses.judging.judge import judge
from reports.notebook import record_html
from tests.support.evidence import entry, sample_evidence, write_bundle
from workbench.pipeline.evidence_file import to_record
from workbench.pipeline.withholding import withhold

MAGENTA = image_of(np.tile([1.0, 0, 1], (300, 512, 1)), "Row 7", [Frame(100, 60, 300, 200, "cyclist", "bad")])
RECORD = judge(Finding("7.4", "", images=[MAGENTA, image_of(np.eye(8)[..., None], "Grey")]))


def test_a_large_picture_is_reduced_with_its_frames():
    assert MAGENTA.frames == [Frame(50, 30, 150, 100, "cyclist", "bad")]
    assert to_record(RECORD.to_json()) == RECORD


def test_both_reports_show_it(tmp_path):
    write_bundle(sample_evidence([entry(RECORD, "SR-1")]), tmp_path)
    assert MAGENTA.png in (tmp_path / "report.html").read_text()
    pages = pypdfium2.PdfDocument(tmp_path / "report.pdf")
    [page] = [page for page in pages if "Row 7" in page.get_textpage().get_text_range()]
    assert "cyclist" in page.get_textpage().get_text_range()
    assert (page.render().to_numpy()[..., :3] == (255, 0, 255)).all(axis=2).sum() > 4000


def test_confidential_files_withhold_it():
    assert withhold(RECORD.to_json())["images"] == []


def test_a_damaged_picture_says_so():
    images = [Image("Cut", MAGENTA.png[:120]), Image("Markup", '"/><script>')]
    html = record_html(Record("holds", "observed", "7.4", "", images=images))
    assert html.count("This picture is damaged") == 2
    assert "<script" not in html
