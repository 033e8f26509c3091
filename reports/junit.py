"""JUnit XML, with one test case for each requirement. Only a requirement that holds is a pass."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from reports.status import Json, Status, explanation, rests_on_review, status_of
from reports.text import one_line, shorten, value_text, visible

_ELEMENTS: dict[Status, str] = {
    "violated": "failure",
    "inconclusive": "failure",
    "error": "error",
    "waived": "skipped",
    "measured": "skipped",
}


def render_junit(evidence: Json) -> bytes:
    records = evidence["records"]
    counts = Counter(_ELEMENTS.get(status_of(record)) for record in records)
    totals = {
        "name": one_line(evidence["title"]),
        "tests": str(len(records)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "time": f"{sum(record['seconds'] for record in records):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped=str(counts["skipped"]), timestamp=evidence["created"][:19])
    suite.extend([_case(record, evidence["plan"]) for record in records])
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _case(record: Json, plan: Json) -> Element:
    requirement, status = record["requirement"], status_of(record)
    # The ID keeps names distinct: GitLab drops cases of the same name.
    name = ": ".join(filter(None, [visible(record["id"]), shorten(one_line(requirement["text"]), 160)]))
    name += " (by review, not by proof)" if rests_on_review(record) else ""
    case = Element("testcase", name=name, classname=requirement["kind"], time=f"{record['seconds']:.3f}")
    case.set("file", visible(plan["uri"]))
    if requirement["line"]:
        case.set("line", str(requirement["line"]))
    if status in _ELEMENTS:
        message = f"{status}: {one_line(explanation(record))}"
        values = (f"{name} = {value_text(record, name)}" for name in record["values"])
        SubElement(case, _ELEMENTS[status], message=message, type=status).text = visible("\n".join([message, *values]))
    return case
