import pytest

from analyses.engine.kernels import native


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(native, "_compile", lambda _: calls.append(1) or b"machine code")
    return calls


def test_kernels_are_compiled_once_unless_their_file_is_damaged(compilations, tmp_path):
    assert native._cached_code(native.NETWORK_KERNELS) == native._cached_code(native.NETWORK_KERNELS) == b"machine code"
    assert len(compilations) == 1
    (path,) = tmp_path.rglob("*.bin")
    path.write_bytes(path.read_bytes()[:-1])
    assert native._cached_code(native.NETWORK_KERNELS) == b"machine code"
    assert len(compilations) == 2


def test_kernels_work_where_nothing_can_be_kept(compilations, tmp_path, capsys):
    (tmp_path / "vnv-workbench").write_text("a file, where the folder should be")
    assert native._cached_code(native.NETWORK_KERNELS) == b"machine code"
    assert "XDG_CACHE_HOME" in capsys.readouterr().err
