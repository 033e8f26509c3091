from pathlib import Path

import pytest

import workbench
from workbench.cli import COMMANDS, main


def test_every_function_is_public_and_documented():
    modules = {path.stem for path in Path(workbench.__file__).with_name("api").glob("[a-z]*.py")}
    assert modules == {name for name in workbench.__all__ if name.islower() and name.isidentifier() and name[0] != "_"}
    assert all(getattr(workbench, name).__doc__ for name in modules)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_function(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: workbench {command}")
    assert callable(getattr(workbench, command.replace("-", "_")))


def test_a_record_displays_in_a_notebook_as_text():
    html = workbench.Record("holds", "proved", "7.2.3.3", "<b>x</b> stays small")._repr_html_()
    assert "&lt;b&gt;x" in html and "<b>x" not in html
