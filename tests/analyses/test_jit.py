import os
import subprocess
import sys

import pytest

SOURCE = "from analyses.jit import jit\n\n@jit\ndef double(x):\n    return 2 * x\n\nprint(double(21))\n"
ALLOCATING = """
import sys
import numpy as np
from analyses.jit import jit

@jit
def total(count):
    return np.zeros(count).size + count

print(total(5), "numba.np.linalg" in sys.modules)
"""


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_compiles_once_if_any_cache_can_be_written(tmp_path, home_is_writable):
    (tmp_path / "kernel.py").write_text(SOURCE)
    (tmp_path / "__pycache__").touch()  # a file in the folder's place blocks even root
    home = tmp_path / ("home" if home_is_writable else "__pycache__")
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, tmp_path / "kernel.py"]
    first, second = (subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2))
    assert first.stdout == second.stdout == "42\n"
    assert "compiling" in first.stderr
    assert ("compiling" not in second.stderr) == home_is_writable


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    (tmp_path / "kernel.py").write_text(ALLOCATING)
    printed = [subprocess.check_output([sys.executable, tmp_path / "kernel.py"], text=True) for _ in range(2)]
    assert printed == ["10 True\n", "10 False\n"]
