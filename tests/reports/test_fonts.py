import pypdfium2
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

import workbench

NAME = "ব্রেক " * 8 + "արգելակ"


def write_font(path, embedding=0):
    """A triangle for each letter of the name."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((250, 600))
    pen.lineTo((500, 0))
    pen.closePath()
    letters = {ord(letter): f"uni{ord(letter):04X}" for letter in NAME.replace(" ", "")}
    glyphs, builder = [".notdef", *letters.values()], FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder(glyphs)
    builder.setupCharacterMap(letters)
    builder.setupGlyf(dict.fromkeys(glyphs, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (550, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"})
    builder.setupOS2(fsType=embedding)
    builder.setupPost()
    builder.save(path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("time,x\n0,1\n1,2\n")
    requirement = {"id": "R", "text": NAME, "stl": {"formula": "always (x <= 3)", "traces": "log.csv"}}

    def run(**keys):
        workbench.run({"title": NAME, "requirements": [requirement], **keys}, "out", jobs=1, cache=False)
        return pypdfium2.PdfDocument((tmp_path / "out/report.pdf").read_bytes())[0].get_textpage().get_text_range()

    return run


def test_a_font_that_the_plan_names_prints_letters_and_travels_with_the_bundle(run, tmp_path):
    write_font(tmp_path / "letters.ttf")
    cover = run(fonts="letters.ttf")
    assert "արգելակ" in cover
    assert "[U+" not in cover
    (tmp_path / "letters.ttf").unlink()
    assert workbench.recheck("out", jobs=1).exit_status == 0
    assert "[U+09AC]" in run()


@pytest.mark.parametrize(
    ("font", "cause"), [("none.ttf", "none.ttf"), ("log.csv", "not a single TrueType"), ("closed.ttf", "forbids")]
)
def test_an_unfit_font_is_refused(run, tmp_path, font, cause):
    write_font(tmp_path / "closed.ttf", embedding=2)
    with pytest.raises(workbench.InputError, match=cause):
        run(fonts=[font])
