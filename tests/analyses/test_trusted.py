"""The manual's account of what is trusted is the source's."""

import re

import grimp
import pytest

from analyses.trusted import PARTS, ROOT, trusted_lines

MANUAL = (ROOT / "docs" / "certificates.md").read_text()
# What trusted code may import without trusting it: none of these can turn a failure into a proof.
HARMLESS = ("analyses.context", "analyses.evidence", "encoders.batching", "specs.errors", "specs.files", "specs.locate")


def stated(name):
    return int(re.search(rf"^\| {re.escape(name)}[^|]* \| ([\d,]+) \|", MANUAL, re.MULTILINE)[1].replace(",", ""))


def test_the_manual_gives_the_number_of_trusted_lines():
    counted = {part.name: part.lines() for part in PARTS}
    counted |= {"**For VNN-LIB": trusted_lines()["vnnlib"], "**For a plan": trusted_lines()["plan"]}
    assert {name: stated(name) for name in counted} == pytest.approx(counted, rel=0.03, abs=50)


def test_the_checker_the_claims_and_the_judge_import_nothing_that_is_not_counted():
    graph = grimp.build_graph("analyses", "encoders", "specs", exclude_type_checking_imports=True, cache_dir=None)
    counted = {".".join(path.relative_to(ROOT).with_suffix("").parts) for part in PARTS for path in part.files()}
    core = [name for name in counted & graph.modules if name.startswith(("analyses.claims", "analyses.proofs"))]
    imported = {each for name in [*core, "analyses.judging.proof"] for each in graph.find_upstream_modules(name)}
    outside = {name for name in imported - counted if not name.startswith((*HARMLESS, "specs.tables"))}
    assert {name for name in outside if not graph.find_children(name)} == {"analyses.proofs.exact"}  # on request only
