"""The report as one HTML file that needs no network."""

from functools import cache
from pathlib import Path

import jinja2

from reports.content.document import Document
from reports.status import COLOURS
from reports.text import visible


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["colours"] = COLOURS
    return environment


def render_html(document: Document) -> bytes:
    pieces = templates().get_template("report.html").generate(vars(document))
    return b"".join(visible(piece).encode() for piece in pieces)
