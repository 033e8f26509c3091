"""Brings a programme's requirements into a plan, and takes their results back out."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from specs.errors import InputError
from specs.files import FilePath, read_text
from specs.plan.document import LARGEST_DOCUMENT
from specs.requirements.editing import written
from specs.requirements.merge import Imported, merge
from specs.requirements.read import read_requirements

_PLAN = """\
# Declare your models, give each requirement a check or a review, then: workbench run
version: 1
title: {title}
stage: verification-and-validation

# models:
#   controller: {{path: controller.onnx, inputs: [speed, gap], outputs: [brake]}}

requirements:
"""


def import_requirements(
    source: FilePath,
    plan: FilePath = "plan.yaml",
    *,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Imported:
    """Add the requirements of a spreadsheet or a ReqIF file to a plan, new or not, and update those that it has.

    The plan's checks, comments and edits stay. `sheet` names a worksheet or a ReqIF specification. `columns` gives the
    source's name for any of `id`, `text`, `parent`, `level` and `hazard`.
    """
    found, target = read_requirements(source, sheet, columns or {}), Path(plan).resolve()
    if target.exists():
        before = read_text(plan, LARGEST_DOCUMENT)
    else:
        before = _PLAN.format(title=written(f"Verification and validation of {Path(source).stem}"))
    after, report = merge(before.replace("\r\n", "\n"), os.fspath(plan), found, os.fspath(source))
    _replace(target, (after.replace("\n", "\r\n") if "\r\n" in before else after).encode())
    return report


def _replace(target: Path, content: bytes) -> None:
    """In one step, so that a full disk cannot cost the user's checks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        (draft := Path(folder, target.name)).write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def export(evidence: FilePath, out: FilePath = "traceability.xlsx") -> Path:
    """Write an evidence folder's traceability matrix as a workbook. An existing file is never replaced."""
    from reports.spreadsheet import render_spreadsheet
    from specs.locate import STALE_FILE
    from workbench.pipeline.bundle import read_intact_evidence

    target = Path(out)
    if target.suffix.lower() != ".xlsx":
        raise InputError("the name must end in .xlsx", target)
    content = render_spreadsheet(*read_intact_evidence(evidence), stale=Path(evidence, STALE_FILE).exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise InputError("this file exists and is left alone; choose another with --out", target) from None
    return target
