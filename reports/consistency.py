"""Whether a bundle's reports follow from its record."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from xml.etree import ElementTree

from reports.junit import render_junit
from reports.render import REPORT_FILES, render_reports
from reports.sarif import render_sarif
from reports.status import HEADLINES, Json, headline, tally

_ATTACHMENT = re.compile(rb"/Type\s*/EmbeddedFile\b.{0,400}?stream\r?\n", re.DOTALL)


def stray_report(
    evidence: Json, record: bytes, reports: Mapping[str, bytes], folder: Path, *, same_renderer: bool
) -> str | None:
    """The name of a report that belongs to another record. `record` is the content of evidence.json in `folder`.

    Our own reports must be the same to the byte. Those of another installation may be laid out differently, but must
    carry this record or its hash, or give its verdicts.
    """
    if same_renderer:
        rendered = render_reports(evidence, record, folder)
        return next((name for name in REPORT_FILES if reports[name] != rendered[name]), None)
    follows: dict[str, Callable[[bytes], bool]] = {
        "junit.xml": lambda report: _test_cases(report) == _test_cases(render_junit(evidence)),
        "report.sarif": lambda report: _findings(report) == _findings(render_sarif(evidence)),
        "summary.md": lambda report: any(line.encode() in report for line in _decision_lines(evidence)),
        "report.html": lambda report: sha256(record).hexdigest().encode() in report,
        "report.pdf": lambda report: _attachments(report, len(record) + 1) == [record],
    }
    for name in REPORT_FILES:
        try:
            if not follows[name](reports[name]):
                return name
        except (ValueError, LookupError, TypeError, RecursionError, ElementTree.ParseError, zlib.error):
            return name
    return None


def _decision_lines(evidence: Json) -> list[str]:
    """In version 1, an error gave the headline even beside a violation."""
    erred = evidence["version"] == 1 and evidence["decision"]["outcome"] == "error"
    return [f"**{words}.** {tally(evidence)}" for words in [headline(evidence), *[HEADLINES["error"]] * erred]]


def _test_cases(junit: bytes) -> list[tuple[str, list[str]]]:
    cases = ElementTree.fromstring(junit).iter("testcase")
    return [(case.attrib["name"].partition(": ")[0], [part.tag for part in case]) for case in cases]


def _findings(sarif: bytes) -> list[tuple[str, str]]:
    return [(result["ruleId"], result["level"]) for run in json.loads(sarif)["runs"] for result in run["results"]]


def _attachments(pdf: bytes, most_bytes: int) -> list[bytes]:
    return [zlib.decompressobj().decompress(pdf[found.end() :], most_bytes) for found in _ATTACHMENT.finditer(pdf)]
