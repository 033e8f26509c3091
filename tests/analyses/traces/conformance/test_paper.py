"""Published figures of "Detection of Unknown Errors in Human-Centered Systems", Tables 1 and 2."""

import numpy as np
import pytest

from analyses.traces.conformance.mining import deviation

# p1, p2, p3, p4, n, VoI, G_b
REFERENCE = [0.098, 0.035, 0.028, 0.05, 0.1406, 199.6, -80]
HEALTHY = [
    [0.0982, 0.0329, 0.0256, 0.0530, 0.1405, 198.134, -80.2774],
    [0.0979, 0.0332, 0.0274, 0.0533, 0.1407, 198.134, -85.0589],
    [0.0980, 0.0348, 0.0262, 0.0528, 0.1405, 198.134, -85.0973],
    [0.0981, 0.0343, 0.0267, 0.0515, 0.1405, 198.134, -80.6921],
    [0.0979, 0.0317, 0.0273, 0.0548, 0.1407, 198.134, -82.7676],
    [0.0980, 0.0328, 0.0275, 0.0534, 0.1404, 198.134, -82.3447],
]
BLOCKED = [
    [0.098, 0.033, 0.018, 0.065, 0.1404, 268.55, -51.46],
    [0.098, 0.034, 0.018, 0.053, 0.1402, 287.92, -68.32],
    [0.098, 0.034, 0.019, 0.068, 0.1401, 235.25, -58.68],
    [0.098, 0.033, 0.020, 0.068, 0.1400, 216.14, -48.12],
    [0.098, 0.034, 0.019, 0.068, 0.1405, 180.48, -69.76],
    [0.098, 0.0269, 0.0194, 0.058, 0.1402, 155.89, -54.104],
    [0.098, 0.0339, 0.0218, 0.0579, 0.1402, 307.06, -60.73],
    [0.098, 0.0344, 0.0217, 0.0503, 0.1401, 143.43, -64],
    [0.098, 0.0348, 0.0229, 0.0655, 0.139, 169.20, -48.26],
    [0.0983, 0.0349, 0.0187, 0.0554, 0.1400, 317.86, -55.12],
]
OFFSET = 0.0632


def test_the_residues_and_their_range_reproduce():
    residues = deviation(HEALTHY, REFERENCE) - OFFSET
    assert residues == pytest.approx([0.0225, 0.0028, 0.0011, -0.0168, 0.0328, 0.0048], abs=5e-5)
    margin = np.sort(residues)[3]
    assert [residues.min() - margin, residues.max() + margin] == pytest.approx([-0.0216, 0.0376], abs=5e-5)


def test_all_ten_blockages_are_outside_the_range():
    assert np.count_nonzero(deviation(BLOCKED, REFERENCE) - OFFSET > 0.0376) == 10
