"""The PDF's fonts, which come from packages so that every machine makes the same file, and the width of text."""

import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from reports.text import code_point

# A package, and a font in it. The main font and then the fallbacks are tried for each character.
_MAIN = ("font_source_sans_pro", "files/SourceSansPro-Regular.ttf")
_FALLBACKS = (
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf"),
    ("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
)
_OTHER_STYLES = (
    ("font_source_sans_pro", "files/SourceSansPro-Semibold.ttf"),
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSansMono.ttf"),
)
# The main font has these. A report with no others is spared reading character maps and copying the large fallbacks.
COMMON = "".join(map(chr, range(0xA0, 0x100))) + "–—‘’“”…−≤≥\u200b"
_UNCOMMON = re.compile(f"[^\\x00-\\x7f{COMMON}]")
_WIDTHS = {**dict.fromkeys(" .,:;'|!iIjl()[]ft", 0.3), **dict.fromkeys("mwMW%@…—", 0.86)}
_BEYOND_ASCII = re.compile(r"[ -~]?[^\x00-\x7f]+")


@contextmanager
def font_folder(text: str) -> Iterator[str]:
    """A folder of the fonts for this text. Among the packages' files, typst would choose by the order on the disk."""
    with TemporaryDirectory() as folder:
        for package, name in (_MAIN, *_OTHER_STYLES, *(_FALLBACKS if _UNCOMMON.search(text) else ())):
            shutil.copy(_locate(package, name), folder)
        yield folder


def _locate(package: str, name: str) -> Path:
    """Without importing the package, since matplotlib is slow to import."""
    spec = find_spec(package)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"the PDF's fonts need the package {package}")
    return Path(spec.origin).parent / name


def printable(text: str) -> str:
    """The text with each character that has no glyph spelled as its code point; PDF/A allows no empty boxes."""
    return _BEYOND_ASCII.sub(lambda match: _spell(match[0]), text) if _UNCOMMON.search(text) else text


@lru_cache(4096)
def text_width(text: str) -> float:
    """A generous estimate of the printed width, in units of the font size."""
    return sum(_WIDTHS.get(character) or _usual_width(character) for character in printable(text))


def _usual_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 1.0
    return 0.66 if character.isupper() else 0.54


def fit(text: str, width: float) -> str:
    """The text cut in the middle to a width in units of the font size: names mostly differ at their ends."""
    kept, fitted = min(len(text) - 1, int(width * 3.4)), text
    while text_width(fitted) > width and kept > 0:
        fitted = text[: (kept + 1) // 2] + "…" + text[len(text) - kept // 2 :]
        kept -= 1
    return fitted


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
    return any(_characters(*font).issuperset(cluster) for font in (_MAIN, *_FALLBACKS))


@cache
def _characters(package: str, name: str) -> frozenset[str]:
    from fontTools.ttLib import TTFont

    with TTFont(_locate(package, name), lazy=True) as font:
        font.setGlyphOrder([str(glyph) for glyph in range(font["maxp"].numGlyphs)])  # spares parsing the outlines
        characters = map(chr, font.getBestCmap())
        return frozenset(character for character in characters if unicodedata.category(character) != "Co")
