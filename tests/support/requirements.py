"""Made-up requirements, in the forms in which requirements tools and people save them."""

import openpyxl

_KINDS = {"ReqIF.ForeignID": "INTEGER", "ReqIF.Text": "XHTML", "ReqIF.ChapterName": "XHTML", "ASIL": "ENUMERATION"}
_KINDS |= {"ReqIF.Prefix": "STRING"}


def _value(name, value):
    kind = _KINDS[name]
    reference = f"<DEFINITION><ATTRIBUTE-DEFINITION-{kind}-REF>{name}</ATTRIBUTE-DEFINITION-{kind}-REF></DEFINITION>"
    own, inner = {
        "XHTML": ("", f'<THE-VALUE><div xmlns="http://www.w3.org/1999/xhtml">{value}</div></THE-VALUE>'),
        "ENUMERATION": ("", f"<VALUES><ENUM-VALUE-REF>level-{value}</ENUM-VALUE-REF></VALUES>"),
    }.get(kind, (f' THE-VALUE="{value}"', ""))
    return f"<ATTRIBUTE-VALUE-{kind}{own}>{reference}{inner}</ATTRIBUTE-VALUE-{kind}>"


def _definition(name):
    kind = _KINDS[name]
    datatype = f"<TYPE><DATATYPE-DEFINITION-{kind}-REF>{kind}</DATATYPE-DEFINITION-{kind}-REF></TYPE>"
    return (
        f'<ATTRIBUTE-DEFINITION-{kind} IDENTIFIER="{name}" LONG-NAME="{name}">{datatype}</ATTRIBUTE-DEFINITION-{kind}>'
    )


def _object(number, values):
    listed = "".join(_value(*pair) for pair in {"ReqIF.ForeignID": number, **values}.items())
    kind = "<TYPE><SPEC-OBJECT-TYPE-REF>object</SPEC-OBJECT-TYPE-REF></TYPE>"
    return f'<SPEC-OBJECT IDENTIFIER="o{number}"><VALUES>{listed}</VALUES>{kind}</SPEC-OBJECT>'


def _children(tree):
    nodes = "".join(
        f'<SPEC-HIERARCHY IDENTIFIER="h{number}"><OBJECT><SPEC-OBJECT-REF>o{number}</SPEC-OBJECT-REF></OBJECT>'
        f"{_children(below)}</SPEC-HIERARCHY>"
        for number, below in tree.items()
    )
    return f"<CHILDREN>{nodes}</CHILDREN>" if tree else ""


def reqif(objects, tree, relations=()):
    """One module with numbered objects and a prefix. `relations` are (name, source, target)."""
    levels = "".join(
        f'<ENUM-VALUE IDENTIFIER="level-{name}" LONG-NAME="{name}"><PROPERTIES>'
        f'<EMBEDDED-VALUE KEY="{key}" OTHER-CONTENT=""/></PROPERTIES></ENUM-VALUE>'
        for key, name in enumerate("ABCD")
    )
    kinds = "".join(f'<SPEC-RELATION-TYPE IDENTIFIER="{name}" LONG-NAME="{name}"/>' for name, *_ in relations)
    links = "".join(
        f'<SPEC-RELATION IDENTIFIER="l{source}{target}"><TYPE><SPEC-RELATION-TYPE-REF>{name}</SPEC-RELATION-TYPE-REF>'
        f"</TYPE><SOURCE><SPEC-OBJECT-REF>o{source}</SPEC-OBJECT-REF></SOURCE>"
        f"<TARGET><SPEC-OBJECT-REF>o{target}</SPEC-OBJECT-REF></TARGET></SPEC-RELATION>"
        for name, source, target in relations
    )
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<REQ-IF xmlns="http://www.omg.org/spec/ReqIF/20110401/reqif.xsd"><CORE-CONTENT><REQ-IF-CONTENT>
<DATATYPES><DATATYPE-DEFINITION-ENUMERATION IDENTIFIER="ENUMERATION"><SPECIFIED-VALUES>{levels}</SPECIFIED-VALUES>
</DATATYPE-DEFINITION-ENUMERATION></DATATYPES>
<SPEC-TYPES>{kinds}<SPEC-OBJECT-TYPE IDENTIFIER="object" LONG-NAME="Object">
<SPEC-ATTRIBUTES>{"".join(map(_definition, list(_KINDS)[:-1]))}</SPEC-ATTRIBUTES></SPEC-OBJECT-TYPE>
<SPECIFICATION-TYPE IDENTIFIER="module" LAST-CHANGE="2026-01-01T00:00:00Z" LONG-NAME="Module">
<SPEC-ATTRIBUTES>{_definition("ReqIF.Prefix")}</SPEC-ATTRIBUTES></SPECIFICATION-TYPE></SPEC-TYPES>
<SPEC-OBJECTS>{"".join(_object(*pair) for pair in objects.items())}</SPEC-OBJECTS>
<SPEC-RELATIONS>{links}</SPEC-RELATIONS>
<SPECIFICATIONS><SPECIFICATION IDENTIFIER="s" LONG-NAME="Brakes"><VALUES>{_value("ReqIF.Prefix", "BRK-")}</VALUES>
<TYPE><SPECIFICATION-TYPE-REF>module</SPECIFICATION-TYPE-REF></TYPE>{_children(tree)}</SPECIFICATION></SPECIFICATIONS>
</REQ-IF-CONTENT></CORE-CONTENT></REQ-IF>"""


BRAKES = reqif(
    {
        1: {"ReqIF.ChapterName": "Braking"},
        2: {"ReqIF.Text": "The car stops <b>in time</b>:<ul><li><p>dry</p></li><li>wet</li></ul>", "ASIL": "C"},
        3: {"ReqIF.Text": 'It fails at most 10<sup>-6</sup> times\n an hour<del> or day</del>.<object data="a.png"/>'},
        4: {"ReqIF.Text": "The gap stays &gt; 2 m."},
    },
    {1: {2: {3: {}}, 4: {}}},
    [("satisfies", 4, 2), ("conflicts", 3, 4)],
)


def workbook(path):
    """With a cover sheet, title rows, a heading and a merged cell."""
    book = openpyxl.Workbook()
    book.active.append(["Brake controller", "Issue 4"])
    sheet = book.create_sheet("Requirements")
    for row in [
        ["System requirements"],
        ["Issue", 4],
        [],
        ["Req. ID", "Requirement text", "Parent", "ASIL", "Hazard", "Owner"],
        ["1 Braking"],
        ["BRK-2", "The car stops in time.", "-", "C", "H-1; H-2", "Chassis"],
        ["BRK-3", "=1+1", "BRK-2", "B", None, "@team"],
        ["BRK-4", "The gap stays > 2 m.", None, "QM"],
    ]:
        sheet.append(row)
    sheet["B7"].data_type = "s"
    sheet.merge_cells("C7:C8")
    book.save(path)
    return path
