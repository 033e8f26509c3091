import numpy as np
import pytest

import workbench

TRACES = {
    "masked": {"time": np.arange(3.0), "gap": np.ma.array([5.0, 9e36, 4.0], mask=[False, True, False])},
    "none": {"time": np.arange(3.0), "gap": np.array([5.0, None, 4.0], dtype=object)},
    "records": np.genfromtxt(
        ["time,gap", "0,5", "1,", "2,4"], delimiter=",", names=True, usemask=True, filling_values=9
    ),
}


@pytest.mark.parametrize("form", TRACES)
def test_a_missing_value_stays_missing_in_a_plan_built_in_python(project, form):
    settings = {"formula": "always (gap > 2)", "traces": TRACES[form]}
    [record] = workbench.run({"requirements": [{"id": "a", "text": "Far.", "stl": settings}]}, project.out, jobs=1)
    assert record.outcome == workbench.check("stl", settings).outcome == "inconclusive"
