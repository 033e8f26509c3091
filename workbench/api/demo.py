"""Runs a bundled example, and leaves its inputs to copy and edit."""

import os
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

from specs.errors import InputError, suggest
from specs.files import FilePath
from workbench.api.run import Run, run
from workbench.pipeline.runner import Progress

EXAMPLES = Path(__file__).parent.parent / "examples"


def demo_names() -> list[str]:
    return sorted(plan.parent.name for plan in EXAMPLES.glob("*/plan.yaml"))


def _copy_files(name: str, folder: Path) -> None:
    """The example's files that are not in the folder yet."""
    for path in (EXAMPLES / name).iterdir():
        if path.is_file() and path.suffix != ".py" and not os.path.lexists(folder / path.name):
            shutil.copyfile(path, folder / path.name)  # without its permissions: the installation may be read-only


def write_inputs(name: str, folder: Path) -> None:
    _copy_files(name, folder)
    if (EXAMPLES / name / "generate.py").exists():
        import_module(f"workbench.examples.{name}.generate").generate(folder)


def demo(name: str = "tour", out: FilePath | None = None, *, progress: Progress | None = None) -> Run:
    """Write the example's evidence to `out`, by default `demo-NAME`. Its plan and files are in `inputs` there."""
    if name not in demo_names():
        raise InputError(f"unknown demo '{name}'; {suggest(name, demo_names())}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        write_inputs(name, folder)
        outcome = run(folder / "plan.yaml", out or f"demo-{name}", cache=False, progress=progress)
    _copy_files(name, outcome.folder / "inputs")  # those that the plan does not read, such as specs for `verify`
    return outcome
