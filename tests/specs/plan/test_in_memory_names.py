import numpy as np

import workbench


def test_a_table_in_memory_is_named_after_its_setting():
    trace = {"time": np.arange(3), "x": np.array([1, 0, 1])}
    record = workbench.check("stl", {"formula": "always x > 0.5", "traces": [trace, trace]})
    assert "traces 1" in record.reason
