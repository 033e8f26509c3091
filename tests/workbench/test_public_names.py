import ast
import inspect
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import workbench
from analyses.kinds import KINDS, kind_named
from specs.plan.models import ModelDeclaration
from specs.plan.options import RunOptions
from workbench.api.keywords import TAKES
from workbench.cli import COMMANDS, main

FUNCTIONS = [each for name in workbench.__all__ if inspect.isfunction(each := getattr(workbench, name))]
# These name a plan's models, or another simulator than the function's own.
ONLY_IN_PLANS = {"comparison": {"baseline"}, "simulation": {"plant", "command", "fmu"}}
NOT_SETTINGS = {"model", "domain", "prove", "save", "save_failures", "stream", "on_event", "on_alarm", "windows"}


def test_every_function_is_documented_and_spells_out_its_keywords():
    for function in FUNCTIONS:
        kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
        assert function.__doc__ and inspect.Parameter.VAR_KEYWORD not in kinds, function.__name__


def test_editors_see_the_names_that_are_loaded():
    imports = [n for n in ast.walk(ast.parse(Path(workbench.__file__).read_text())) if isinstance(n, ast.ImportFrom)]
    assert {alias.asname: n.module for n in imports for alias in n.names if alias.asname} == workbench._MODULES


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"vnnlib", "review"}))  # `verify`, and only in plans
def test_a_function_takes_the_settings_of_its_kind(kind):
    (function,) = [function for function in FUNCTIONS if function in TAKES and kind in TAKES[function].sources]
    takes, fields = TAKES[function], kind_named(kind).settings.model_fields
    parameters = {takes.renamed.get(name, name): each for name, each in inspect.signature(function).parameters.items()}
    shared = ModelDeclaration.model_fields | RunOptions.model_fields
    assert fields.keys() - parameters.keys() - {"model"} == ONLY_IN_PLANS.get(kind, set())
    assert parameters.keys() <= takes.settings_fields().keys() | shared.keys() | NOT_SETTINGS
    if "label_output" in parameters:
        assert shared.keys() - parameters.keys() == {"path"}
    for name, field in (shared | fields).items():
        default = parameters[name].default if name in parameters else inspect.Parameter.empty
        if name == "model" or default is inspect.Parameter.empty:
            continue
        if default is None:
            assert field.is_required() or field.get_default(call_default_factory=True) in (None, {}), name
        else:
            checked = TypeAdapter(field.rebuild_annotation()).validate_python(default)
            assert checked == field.get_default(call_default_factory=True), name


def test_help_shows_the_description_of_a_setting_once():
    for function, name in ((workbench.robustness, "radius"), (workbench.verify_monitor, "fault")):
        description = TAKES[function].settings_fields()[name].description
        shown = " ".join(pydoc.plain(pydoc.render_doc(getattr(workbench, function.__name__))).split())
        assert shown.count(" ".join(f"{name}: {description}".split())) == 1


def test_importing_the_package_loads_no_library():
    code = "import sys, workbench; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pydantic", "yaml"} & set(loaded)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_function(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: workbench {command}")
    assert callable(getattr(workbench, command.replace("-", "_")))


def test_a_record_displays_in_a_notebook_as_text():
    html = workbench.Record("holds", "proved", "7.2.3.3", "<b>x</b> stays small")._repr_html_()
    assert "&lt;b&gt;x" in html and "<b>x" not in html
