import pytest

from specs.errors import InputError
from specs.memory import OUT_OF_MEMORY
from workbench.cli import main
from workbench.pipeline.jobs import failure


def caused(error, cause):
    error.__context__ = cause
    return error


UNMAPPED = OSError("libllvmlite.so: failed to map segment from shared object")


@pytest.mark.parametrize(
    ("error", "is_memory"),
    [
        (MemoryError(), True),
        (caused(OSError("Could not find/load shared object file 'libllvmlite.so'"), UNMAPPED), True),
        (RuntimeError("can't start new thread"), True),
        (InputError("onnxruntime cannot load it: std::bad_alloc", "m.onnx"), True),
        (caused(InputError("its header is damaged", "out of memory.npy"), MemoryError()), False),
        (OSError("libllvmlite.so: cannot open shared object file"), False),
    ],
)
def test_a_lack_of_memory_is_named_by_commands_and_in_records(monkeypatch, capsys, error, is_memory):
    def fail(_):
        raise error

    monkeypatch.setattr("workbench.cli.selftest.run", fail)
    assert main(["selftest"]) == (4 if is_memory else 2)
    assert (capsys.readouterr().err == f"workbench: {OUT_OF_MEMORY}\n") == is_memory
    assert (OUT_OF_MEMORY in failure(error).record["reason"]) == is_memory
