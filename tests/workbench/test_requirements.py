"""Requirements from a spreadsheet or ReqIF, into a plan and out again."""

import zipfile

import openpyxl
import pypdfium2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from specs.errors import InputError
from specs.plan.yaml_reader import parse_yaml
from specs.requirements.editing import written
from specs.requirements.merge import OUTSIDE_PARENT
from tests.support.requirements import BRAKES, reqif, workbook
from workbench.cli import main
from workbench.pipeline.plan import load_plan

CHECK = "    stl: {formula: always (gap > 2), traces: log.csv}  # agreed with QA\n"


@pytest.fixture
def plan(tmp_path):
    return tmp_path / "plan.yaml"


def take(plan, rows, **options):
    (source := plan.with_name("source.csv")).write_text(rows)
    return workbench.import_requirements(source, plan, **options)


def read(plan):
    return {requirement.id: requirement for requirement in load_plan(plan).plan.requirements}


def edit(plan, old, new):
    assert old in plan.read_text()
    plan.write_text(plan.read_text().replace(old, new, 1))


@pytest.mark.parametrize("packed", [False, True])
def test_reqif_gives_text_hierarchy_relations_and_enumerations(plan, packed):
    (source := plan.with_name("brakes.reqif")).write_bytes(BRAKES.replace("UTF-8", "UTF-16").encode("utf-16"))
    if packed:
        with zipfile.ZipFile(source := plan.with_name("brakes.reqifz"), "w") as archive:
            archive.writestr("export/brakes.reqif", BRAKES)
    assert workbench.import_requirements(source, plan).skipped == ["object o1: Braking"]
    assert [(each.id, each.text, each.parent, each.level, each.attributes) for each in read(plan).values()] == [
        ("BRK-2", "The car stops in time:\n- dry\n- wet", None, "ASIL C", None),
        (
            "BRK-3",
            "It fails at most 10^-6 times an hour. [not imported: a.png]",
            ["BRK-2"],
            None,
            {"conflicts": "BRK-4"},
        ),
        ("BRK-4", "The gap stays > 2 m.", ["BRK-2"], None, None),
    ]


def test_an_object_of_the_type_text_is_a_requirement_only_with_an_id(plan):
    content = reqif({1: {"ReqIF.Text": "Stops."}, 2: {"ReqIF.Text": "Prose.", "ReqIF.ForeignID": ""}}, {1: {}, 2: {}})
    done = take(plan, content.replace('LONG-NAME="Object"', 'LONG-NAME="TEXT"'))
    assert (done.added, done.skipped) == (["BRK-1"], ["object o2: Prose."])


@pytest.mark.parametrize("name", ["brakes.reqif", "brakes.xlsx"])
def test_a_source_reaches_a_signed_pdf_and_a_spreadsheet(plan, tmp_path, name):
    source, out, key = tmp_path / name, tmp_path / "out", Ed25519PrivateKey.generate()
    workbook(source) if name.endswith("xlsx") else source.write_text(BRAKES)
    pem = serialization.Encoding.PEM
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (tmp_path / "pub").write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    (tmp_path / "log.csv").write_text("time,gap\n0,3\n1,4\n")
    assert main(["init", str(source), "--out", str(plan)]) == 0
    plan.write_text(plan.read_text() + CHECK)
    run = workbench.run(plan, out, key=tmp_path / "key", jobs=1, cache=False)
    assert [record.outcome for record in run] == ["inconclusive", "inconclusive", "holds"]
    lines = {line.id: line.outcome for line in workbench.recheck(out, key=tmp_path / "pub", jobs=1)}
    assert lines == {"hashes": "holds", "signature": "holds", "record": "inconclusive", "BRK-4": "holds"}
    text = "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(out / "report.pdf"))
    assert all(words in text for words in ("The gap stays > 2 m.", "ASIL C", "1 without a check"))

    rows = list(openpyxl.load_workbook(workbench.export(out, tmp_path / "matrix.xlsx")).active.iter_rows())
    assert [(row[1].value, row[5].value) for row in rows[1:]] == [
        (requirement.text, record.outcome) for requirement, record in zip(read(plan).values(), run, strict=True)
    ]
    assert {cell.data_type for row in rows for cell in row if cell.value is not None} == {"s"}
    with pytest.raises(InputError, match="left alone"):
        workbench.export(out, tmp_path / "matrix.xlsx")


def test_a_workbook_with_title_rows_and_merged_cells(plan):
    assert workbench.import_requirements(workbook(plan.with_name("a.xlsx")), plan).skipped == ["row 5: 1 Braking"]
    assert [(each.text, each.parent, each.level, each.hazard, each.attributes) for each in read(plan).values()] == [
        ("The car stops in time.", None, "ASIL C", ["H-1", "H-2"], {"Owner": "Chassis"}),
        ("=1+1", ["BRK-2"], "ASIL B", None, {"Owner": "@team"}),
        ("The gap stays > 2 m.", ["BRK-2"], "QM", None, None),
    ]


def test_importing_again_keeps_checks_comments_and_edits(plan):
    first = "ID,Text,Level,Owner,Due\nA,Stops.,SIL 1,QA,May\nB,Turns.,SIL 1,QA,May\nC,Goes.,SIL 1,QA,May\nD,Old.,,,\n"
    take(plan, first)
    edit(plan, "    text: Stops.\n", f"    text: Stops.  # see the minutes\n{CHECK}")
    edit(plan, "text: Turns.\n    level: SIL 1", "text: Turns left.\n    level: SIL 4")
    plan.write_text(plan.read_text() + "\n# Nothing is waived.\nwaivers: []\n")
    before = plan.read_text()
    take(plan, first)
    assert plan.read_text() == before

    second = "ID,Text,Level,Owner,Site\nA,Stops soon.,SIL 2,QA,X\nB,Turns.,SIL 2,Ops,\nC,Goes on.,,,\nE,New.,,,\n"
    done, found = take(plan, second), read(plan)
    assert (done.added, done.updated, done.reworded, done.absent) == (["E"], ["B"], ["A", "C"], ["D"])
    assert done.conflicts == ["B: level stays SIL 4; the source has SIL 2"]
    assert [(each.text, each.previous_text, each.level, each.attributes) for each in found.values()] == [
        ("Stops soon.", "Stops.", "SIL 2", {"Owner": "QA", "Site": "X"}),
        ("Turns left.", None, "SIL 4", {"Owner": "Ops"}),
        ("Goes on.", "Goes.", None, None),
        ("Old.", None, None, None),
        ("New.", None, None, None),
    ]
    assert all(kept in plan.read_text() for kept in (CHECK, "# see the minutes", "# Nothing is waived.\nwaivers: []"))
    take(plan, second.replace("soon", "at once"))
    assert read(plan)["A"].previous_text == "Stops."


@pytest.mark.parametrize(
    "item",
    [
        "- {id: A, text: Stöps., timeout: 5}  # ours\n",
        "  - id: A\n    text: >  # ours\n      Stöps.\n\n    timeout: 5",
        "- text: Stöps.\r\n  # ours\r\n  timeout: 5\r\n  id: A\r\n",
    ],
)
def test_a_plan_written_by_hand_is_edited_in_place(plan, item):
    plan.write_bytes(f"requirements:\n{item}".encode())
    take(plan, "ID,Text,Parent,Owner\nA,Halts.,B,QA\nB,Is safe.,SYS-1,\n")
    first, second = read(plan).values()
    assert (first.text, first.previous_text, first.parent, first.timeout) == ("Halts.", "Stöps.", ["B"], 5)
    assert second.attributes == {"Parent outside the plan": "SYS-1"}
    assert "# ours" in plan.read_text()


def test_an_edit_that_would_reach_further_is_refused(plan):
    plan.write_text(text := "title: &t Stops.\nrequirements:\n- {id: A, text: *t}\n")
    with pytest.raises(InputError, match="left alone"):
        take(plan, "ID,Text\nA,Halts.\n")
    assert plan.read_text() == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,Text\nA,x\nA,y\n", "line 3: the ID 'A' is used twice"),
        ("ID,Text,Owner\n,x,QA\n", "line 2: this requirement has nothing in 'ID'"),
        ("ID,Text\nA,x\nB,y\nC,Stops, then waits\n", "line 4: the row has more cells"),
        ("ID,Text,Parent\nA,x,B\nB,y,A\n", "cycle"),
        ("ID,Requirement,Description\nA,x,y\n", "--column text=NAME"),
        ("Nr,Anforderung\nA,x\n", "--column id=NAME"),
        (BRAKES[:-30], "not valid XML"),
        (BRAKES.replace("<REQ-IF ", "<!DOCTYPE REQ-IF><REQ-IF "), "no DOCTYPE"),
        (BRAKES.replace('IDENTIFIER="o3"', 'IDENTIFIER="o9"'), "o3: a specification lists it"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_source_is_refused_and_writes_nothing(plan, content, message):
    with pytest.raises(InputError, match=message):
        take(plan, content)
    assert not plan.exists()


def test_sources_that_share_an_id_lose_no_text(plan):
    texts = ["The brakes work.", "The lamps work.", "The horn works."]
    assert [take(plan, f"ID,Text\n1,{text}\n").reworded for text in texts] == [[], ["1"], ["1"]]
    assert all(text in plan.read_text() for text in texts)


def test_columns_can_be_named(plan):
    take(plan, "Nr;Anforderung\n1.10;Hält an, sofort.\n", columns={"id": "nr", "text": "Anforderung"})
    assert read(plan)["1.10"].text == "Hält an, sofort."


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=1) | st.sampled_from(["null", "a: b", "a #b", "*a", "1", "a, b", "a ", "<<"]))
def test_any_text_reads_back_as_it_was_written(text):
    assert parse_yaml(f"a: {written(text)}\nb: [{written(text)}]")[0] == {"a": text, "b": [text]}


def test_a_source_without_a_column_takes_nothing_away(plan):
    whole = "ID,Text,Parent,Level,Hazard\nA,Stops.,,,\nB,Brakes.,A,SIL 2,H-1\n"
    take(plan, whole)
    before = plan.read_text()
    take(plan, "ID,Text\nA,Stops.\nB,Brakes.\n")
    assert plan.read_text() == before
    take(plan, whole.replace("H-1", "H-2"), columns={"level": ""})
    assert [(each.parent, each.level, each.hazard) for each in read(plan).values()][1] == (["A"], None, ["H-2"])


def test_a_parent_that_is_imported_later_gets_its_children(plan):
    take(plan, software := "ID,Text,Parent\nSW-1,Brakes.,SYS-1; SYS-2\n")
    for name, parents, attributes in (
        ("SYS-1", ["SYS-1"], {OUTSIDE_PARENT: "SYS-2"}),
        ("SYS-2", ["SYS-1", "SYS-2"], None),
    ):
        assert take(plan, f"ID,Text\n{name},Stops.\n").updated == ["SW-1"]
        assert (read(plan)["SW-1"].parent, read(plan)["SW-1"].attributes) == (parents, attributes)
    assert not take(plan, software).conflicts
    assert read(plan)["SW-1"].parent == ["SYS-1", "SYS-2"]


def test_modules_that_are_imported_one_by_one_keep_their_ids_and_links(plan):
    system = reqif({1: {"ReqIF.Text": "Stops."}}, {1: {}})
    software = reqif({2: {"ReqIF.ForeignID": 1, "ReqIF.Text": "Brakes."}}, {2: {}}, [("satisfies", 2, 1)])
    with zipfile.ZipFile(source := plan.with_name("car.reqifz"), "w") as archive:
        for name, module in (("System", system), ("Software", software)):
            archive.writestr(f"{name}.reqif", module.replace("BRK-", "").replace('"Brakes"', f'"{name}"'))
    for name in ("System", "Software"):
        workbench.import_requirements(source, plan, sheet=name)
    found = [(each.id, each.text, each.parent) for each in read(plan).values()]
    assert found == [("System-1", "Stops.", None), ("Software-1", "Brakes.", ["System-1"])]
