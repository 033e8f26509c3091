"""Failed, killed and simultaneous runs into one folder."""

import errno
import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import workbench
from benchmarks.crashes import trials
from workbench.pipeline.destination import Destination


def content(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leftovers(project):
    return list(project.folder.rglob("*.workbench-*"))


@pytest.fixture(params=["bare", "with a note", "working directory", "mount point", "no swap", "no links"])
def layout(request, project, monkeypatch):
    """Each way in which a bundle can get into its folder."""
    project.out.mkdir()
    if request.param in ("with a note", "no links"):
        project.write("out/note.txt", "mine")
    if request.param == "working directory":
        monkeypatch.chdir(project.out)
    if request.param == "mount point":
        monkeypatch.setattr(os.path, "ismount", lambda path: path == project.out)
    if request.param == "no swap":
        monkeypatch.setattr("workbench.pipeline.destination.exchange", lambda *_: False)
    if request.param == "no links":
        monkeypatch.setattr(os, "link", lambda *_: os.stat(""))
    return request.param


def test_a_bundle_is_replaced_and_nothing_else_is_left(project, layout):
    project.out.chmod(0o750)
    assert project.ask("holds", "holds").run() == 0
    before = project.out.stat()
    assert project.ask("violated").run() == project.recheck() == 1
    assert sorted(os.listdir(project.out / "inputs")) == ["1.csv", "plan.yaml"]
    assert project.out.stat().st_mode == before.st_mode
    assert (project.out.stat().st_ino != before.st_ino) == (layout == "bare" and sys.platform != "win32")
    assert (project.out / "note.txt").exists() == (layout in ("with a note", "no links"))
    assert not leftovers(project) and not (project.out / "STALE").exists()


@pytest.mark.parametrize("mistake", ["plan", "baseline", "key", "content"])
def test_a_failed_run_leaves_the_earlier_bundle_whole_and_says_that_it_is_stale(project, capsys, mistake):
    project.ask("holds").run()
    before = content(project.out)
    if mistake == "content":
        project.plan.write_text("requirements: 1")
    if mistake == "plan":
        project.plan = project.folder / "plna.yaml"
    assert project.run(*([f"--{mistake}", "missing"] if mistake in ("baseline", "key") else [])) == 2
    after = content(project.out)
    assert after.pop("STALE") and after == before
    assert project.recheck() == (0 if mistake == "plan" else 3)
    assert "A later run into this folder did not finish" in capsys.readouterr().out
    assert project.recheck("--against", project.plan) == (4 if mistake in ("plan", "content") else 0)
    for new in (project.out, project.out / "evidence.json"):
        assert workbench.diff(project.out, new).exit_status == 1
    assert project.ask("holds").run() == 0
    assert not (project.out / "STALE").exists()


@pytest.mark.parametrize("plans", [("plna.yaml", "broken.yaml"), ("broken.yaml", "plna.yaml")])
def test_a_mistyped_plan_does_not_hide_another_failed_run(project, plans):
    project.ask("holds").run()
    (project.folder / "broken.yaml").write_text("requirements: 1")
    for name in plans:
        project.plan = project.folder / name
        assert project.run() == 2
    assert project.recheck() == 3


@pytest.mark.parametrize("name", ["inputs/plan.yaml", "report.pdf", "SHA256SUMS", "attestation.intoto.json"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_changed_file_is_never_overwritten(project, name, when):
    def edit(*_):
        with (project.out / name).open("a") as file:
            file.write("\n# mine\n")

    project.ask("holds").run()
    if when == "before":
        edit()
    with pytest.raises(workbench.InputError, match="changed since a run wrote it"):
        workbench.run(project.plan, project.out, jobs=1, progress=edit if when == "during" else None)
    assert (project.out / name).read_text().endswith("# mine\n")


def test_a_changed_file_that_is_not_in_the_way_stays(project):
    project.ask("holds", "holds").run()
    project.write("out/inputs/2.csv", "mine")
    assert project.ask("holds").run() == project.recheck() == 0
    assert (project.out / "inputs/2.csv").read_text() == "mine"


def test_a_link_out_of_the_folder_is_not_followed(project, tmp_path):
    project.out.mkdir()
    (tmp_path / "elsewhere").mkdir()
    (project.out / "inputs").symlink_to(tmp_path / "elsewhere")
    assert project.ask("holds").run() == 2
    assert not os.listdir(tmp_path / "elsewhere")


def test_a_run_in_the_middle_of_another_changes_neither_its_result_nor_the_cache(project, tmp_path):
    project.ask("holds", "holds")
    shutil.copytree(project.folder, tmp_path / "good")
    project.write("2.csv", "violated")

    def other_run(done, *_):
        if done == 1:
            assert workbench.run(tmp_path / "good/plan.yaml", project.out, jobs=1).exit_status == 0
            assert (project.out / "STALE").exists()  # the outer run has yet to finish

    assert workbench.run(project.plan, project.out, jobs=1, progress=other_run).exit_status == 1
    assert project.recheck() == project.run(out=tmp_path / "fresh") == 1
    assert not (project.out / "STALE").exists()


def test_a_result_on_a_changed_copy_is_neither_published_nor_cached(project):
    def tamper(*_):
        for copy in project.folder.glob(".*/bundle/inputs/2.csv"):
            copy.write_text("holds")

    with pytest.raises(workbench.InputError, match="changed during the run"):
        workbench.run(project.ask("holds", "violated").plan, project.out, jobs=1, progress=tamper)
    assert project.run() == 1


def test_a_run_stopped_at_any_step_of_publishing_loses_nothing(project, layout, monkeypatch):
    """From the chosen step on, no change reaches the disk, as after a kill."""
    project.ask("holds").run()
    old = content(project.out)
    for allowed in itertools.count():
        steps, first = itertools.count(), content(project.out)
        new = {name: text + b"%d" % allowed for name, text in old.items() if name not in ("SHA256SUMS", "note.txt")}

        def mortal(function, steps=steps, allowed=allowed):
            return lambda *given, **named: function(*given, **named) if next(steps) < allowed else sys.exit()

        with suppress(SystemExit), monkeypatch.context() as patch, Destination(project.out) as destination:
            destination.draft.add(new)
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            destination.publish()
            patch.undo()
            break
        with Destination(project.out):
            pass
        found = content(project.out)
        assert found.items() >= new.items() or found.items() >= first.items()
        assert "INCOMPLETE" not in found and not leftovers(project)
    assert content(project.out).items() >= new.items()
    assert layout == "bare" or allowed > 20


def test_a_disk_that_fills_at_any_write_leaves_the_earlier_bundle(project, monkeypatch):
    original = Path.open
    project.ask("holds").run()
    before = content(project.out)
    project.ask("violated")
    for allowed in itertools.count():
        writes = itertools.count()

        def open_until_full(path, mode="r", *arguments, allowed=allowed, writes=writes, **keywords):
            stream = original(path, mode, *arguments, **keywords)
            if "r" not in mode and next(writes) >= allowed:
                stream.close()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return stream

        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", open_until_full)
            status = project.run()
        if status == 1:
            break
        assert status == 2 and not leftovers(project)
        assert content(project.out).items() >= before.items()
    assert allowed > 8
    assert project.recheck() == 1


def test_two_runs_at_once_that_are_killed_at_random(tmp_path):
    assert sum(trials(tmp_path, count=2, seed=1).values()) == 2
