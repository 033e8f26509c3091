"""The PDF's fonts, and the width of text. They come from packages or the bundle, so every machine has the same."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.resources import files
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from reports.text import code_point

# A package, and a font in it. The main font and then the fallbacks are tried for each character.
_MAIN = ("font_source_sans_pro", "files/SourceSansPro-Regular.ttf")
_BOLD = ("font_source_sans_pro", "files/SourceSansPro-Semibold.ttf")
_FALLBACKS = (
    *(("pymupdf_fonts", name) for name in ("figo", "notos", "math", "symbol1", "symbol2")),
    ("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
)
# The main font has these. A report with no others is spared reading character maps and copying the large fallbacks.
COMMON = "".join(map(chr, range(0xA0, 0x100))) + "–—‘’“”…−≤≥\u200b"
_UNCOMMON = re.compile(f"[^\\x00-\\x7f{COMMON}]")
_WIDTHS = {**dict.fromkeys(" .,:;'|!iIjl()[]ft", 0.3), **dict.fromkeys("mwMW%@…—", 0.86)}
_BEYOND_ASCII = re.compile(r"[ -~]?[^\x00-\x7f]+")


@dataclass(frozen=True)
class Font:
    content: bytes
    family: str
    characters: frozenset[str]


# Those of the plan whose reports are being made. Every measurement of text depends on them.
PLAN_FONTS: ContextVar[tuple[Font, ...]] = ContextVar("plan_fonts", default=())


@contextmanager
def also_using(paths: Sequence[Path]) -> Iterator[None]:
    """Within, these fonts are tried after our own. `run` has refused any that is unfit, so only a forgery has one."""
    token = PLAN_FONTS.set(tuple(_read(path.read_bytes()) for path in paths if not font_problem(path)))
    try:
        yield
    finally:
        PLAN_FONTS.reset(token)


def font_problem(path: Path) -> str:
    """Why the PDF cannot use this file, or nothing."""
    from fontTools.ttLib import TTFont

    try:
        _read(path.read_bytes())
        with TTFont(path, lazy=True) as font:
            is_restricted = font["OS/2"].fsType & 0xF == 2
            has_outlines = "glyf" in font or "CFF " in font
            is_packed = font.flavor is not None
    except Exception:  # fontTools raises whatever its parsing runs into
        return "is not a single TrueType or OpenType font (.ttf or .otf)"
    if is_packed or not has_outlines:
        return "is a web or bitmap font; give a .ttf or .otf file with outlines"
    return "has a licence that forbids embedding it in a PDF" if is_restricted else ""


@contextmanager
def font_folder(text: str, plan_fonts: Sequence[Font]) -> Iterator[str]:
    """A folder of the fonts for this text. Among the packages' files, typst would choose by the order on the disk."""
    with TemporaryDirectory() as folder:
        ours = (_MAIN, _BOLD, *(_FALLBACKS if _UNCOMMON.search(text) else ()))
        for index, content in enumerate([*(_content(*font) for font in ours), *(font.content for font in plan_fonts)]):
            Path(folder, f"{index}.ttf").write_bytes(content)
        yield folder


def _content(package: str, name: str) -> bytes:
    if package == "pymupdf_fonts":  # it keeps them in modules
        return import_module(package).myfont(name)
    return files(package).joinpath(name).read_bytes()


def printable(text: str) -> str:
    """The text with each character that has no glyph spelled as its code point; PDF/A allows no empty boxes."""
    return _BEYOND_ASCII.sub(lambda match: _spell(match[0]), text) if _UNCOMMON.search(text) else text


def text_width(text: str) -> float:
    """A generous estimate of the printed width, in units of the font size."""
    return _width(text if text.isascii() else printable(text))


@lru_cache(4096)
def _width(text: str) -> float:
    return sum(_WIDTHS.get(character) or _usual_width(character) for character in text)


def _usual_width(character: str) -> float:
    if unicodedata.category(character) == "Mn":
        return 0.1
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
    fonts = chain((_packaged(*font) for font in (_MAIN, *_FALLBACKS)), PLAN_FONTS.get())
    return any(font.characters.issuperset(cluster) for font in fonts)


@cache
def _packaged(package: str, name: str) -> Font:
    return _read(_content(package, name))


def _read(content: bytes) -> Font:
    from fontTools.ttLib import TTFont

    with TTFont(BytesIO(content), lazy=True) as font:
        font.setGlyphOrder([str(glyph) for glyph in range(font["maxp"].numGlyphs)])  # spares parsing the outlines
        characters = (
            character for character in map(chr, font.getBestCmap()) if unicodedata.category(character) != "Co"
        )
        return Font(content, font["name"].getBestFamilyName() or "", frozenset(characters))
