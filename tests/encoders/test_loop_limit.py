import numpy as np
import pytest

from encoders.model import load_model
from specs.errors import InputError
from tests.support.models import loop_model


def test_an_endless_loop_is_refused(monkeypatch):
    monkeypatch.setattr("encoders.runtime.MAX_LOOP_SECONDS", 0.1)
    with pytest.raises(InputError, match="a Loop has not ended within the limit"):
        load_model(loop_model(None)).replay([0.5])


def test_a_loop_that_ends_is_left_alone():
    assert load_model(loop_model(2)).replay([0.5]) == pytest.approx(np.tanh(np.tanh(0.5)))
