import pytest

from tests.support.monitors import deviation_monitor


@pytest.fixture(scope="session")
def deviation(tmp_path_factory):
    return deviation_monitor(tmp_path_factory.mktemp("monitors") / "deviation.zip")
