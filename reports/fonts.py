"""The PDF's fonts, which come from packages so that every machine makes the same file."""

import re
import unicodedata
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from reports.text import code_point

# A package, and a font in it. They are tried in turn for each character; the other styles lie beside them.
_FONTS = (
    ("font_source_sans_pro", "files/SourceSansPro-Regular.ttf"),
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf"),
    ("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
)
_BEYOND_ASCII = re.compile(r"[ -~]?[^\x00-\x7f]+")


@cache
def font_files() -> list[Path]:
    """Found without importing the packages, since matplotlib is slow to import."""
    files = []
    for package, name in _FONTS:
        spec = find_spec(package)
        if not (spec and spec.origin):
            raise ModuleNotFoundError(f"the PDF's fonts need the package {package}")
        files.append((Path(spec.origin).parent / name).resolve(strict=True))  # without it, typst would print no text
    return files


def printable(text: str) -> str:
    """The text with each character that has no glyph spelled as its code point; PDF/A allows no empty boxes."""
    return text if text.isascii() else _BEYOND_ASCII.sub(lambda match: _spell(match[0]), text)


def _spell(text: str) -> str:
    """A letter and the marks on it are set in one font, so one font must have them all."""
    pieces: list[str] = []
    for character in text:
        if pieces and _attaches(character):
            joined = pieces[-1] + character
            pieces[-1:] = [joined] if _has_font(joined) else [pieces[-1], code_point(character)]
        else:
            alone = _has_font(character) and not _attaches(character)
            pieces.append(character if alone else code_point(character))
    return "".join(pieces)


def _attaches(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc", "Me") or character in "\u200c\u200d\uff9e\uff9f"


def _has_font(cluster: str) -> bool:
    return any(_characters(index).issuperset(cluster) for index in range(len(_FONTS)))


@cache
def _characters(index: int) -> frozenset[str]:
    from fontTools.ttLib import TTFont

    with TTFont(font_files()[index], lazy=True) as font:
        font.setGlyphOrder([str(glyph) for glyph in range(font["maxp"].numGlyphs)])  # spares parsing the outlines
        characters = map(chr, font.getBestCmap())
        return frozenset(character for character in characters if unicodedata.category(character) != "Co")
