"""The manual's links resolve, and its examples run as they are written.

A page's `sh` and `python` blocks run in order, in a folder with the tour's files and data. Blocks that
install something or need other machines are left out, and so is one with `<!-- not run: REASON -->` on the line above.
The tutorial's session has a test of its own. A recipe starts in an empty folder, and must print what it shows.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench
from analyses.kinds import KINDS, kind_named
from specs.plan.document import validate
from specs.plan.yaml_reader import parse_yaml
from workbench.api.demo import write_inputs
from workbench.cli import main

ROOT = Path(__file__).parents[1]
REFERENCE = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = sorted(ROOT.glob("docs/recipes/*.md"))
PAGES = [*REFERENCE, *RECIPES, ROOT / "CHANGELOG.md"]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
LOCAL_COMMAND = re.compile(r"(workbench|cat|cd|cp|echo|head|openssl|printf|sed|tail) (?!.*--scheduler)|[\s#]|$")
SESSION = re.compile(r"^\$ (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d)\n)?", re.MULTILINE)
# An example may show a violation or an inconclusive result, but no refusal and no internal error.
PRELUDE = 'workbench() { "$PYTHON" -m workbench "$@" || { status=$?; [ $status = 1 ] || [ $status = 3 ]; }; }'


def examples(page):
    return [
        (language, text)
        for skipped, language, text in BLOCK.findall(page.read_text())
        if not skipped
        and (language == "python" or (language == "sh" and all(map(LOCAL_COMMAND.match, text.splitlines()))))
    ]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_checks_in_yaml_examples_are_valid(page):
    for _, language, text in BLOCK.findall(page.read_text()):
        if language == "yaml":
            data, places = parse_yaml(text, page.name)
            requirements = data if isinstance(data, list) else data.get("requirements", [data])
            for kind, settings in (item for each in requirements for item in each.items() if item[0] in KINDS):
                validate(kind_named(kind).settings, settings, places, kind)


@pytest.fixture(scope="module")
def tour_inputs(tmp_path_factory):
    write_inputs("tour", folder := tmp_path_factory.mktemp("tour"))
    return folder


@pytest.mark.parametrize("page", [page for page in REFERENCE if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tour_inputs, tmp_path, monkeypatch):
    inputs = shutil.copytree(tour_inputs, tmp_path / "demo/inputs")
    monkeypatch.chdir(tmp_path if page.parent == ROOT else inputs)  # the README has run `demo --out demo`
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    names = {"__name__": "__main__", "workbench": workbench}
    for language, text in examples(page):
        if language == "python":
            exec(text, names)
            continue
        done = subprocess.run(["bash", "-ec", f"{PRELUDE}\n{text}echo; pwd"], input="", capture_output=True, text=True)
        assert done.returncode == 0, text + done.stderr
        monkeypatch.chdir(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.name)
def test_recipes_give_what_they_show(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workbench.executors.choice.granted_cores", lambda: 1)
    names = {}
    for skipped, language, text in BLOCK.findall(page.read_text()):
        if language == "yaml":
            Path(text.split()[1]).write_text(text)  # named in its first comment
        if language == "python" and not skipped:
            exec(text, names)
        for command, shown, status in SESSION.findall(text):
            match shlex.split(command):
                case ["workbench", "demo", *name]:  # only its files are needed
                    (demo,) = name or ["tour"]
                    (inputs := Path(f"demo-{demo}/inputs")).mkdir(parents=True)
                    write_inputs(demo, inputs)
                case ["workbench", *arguments]:
                    assert main(arguments) == int(status or 0), command
                case _:
                    subprocess.run(command, shell=True, check=True)
            printed = capfd.readouterr().out
            assert all(line.removesuffix(" ...") in printed for line in shown.splitlines()), printed


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []
