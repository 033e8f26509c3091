import math
import random

import numpy as np
import pytest

from analyses.binding.logs import Trace
from analyses.traces.stl import kernels
from analyses.traces.stl.offline import judge
from analyses.traces.stl.online import Monitor
from analyses.traces.stl.reach import dense_offsets, fitting_cells
from analyses.traces.stl.timeline import dense_timeline, discrete_timeline
from analyses.traces.stl.trace import Options
from analyses.traces.stl.tree import build
from analyses.traces.stl.visitor import HIGH, LOW, Evaluation
from specs.expressions.parser import parse_formula
from tests.support.stl import STEPPED, TIMED, meaning, random_formula

SEEDS = range(8)


def random_trace(rng, length, periods=(1,), missing=0.0):
    time = np.cumsum([rng.choice(periods) for _ in range(length)]).astype(float)
    values = [[math.nan if rng.random() < missing else rng.randint(-1, 4) for _ in time] for _ in "xy"]
    return Trace(time, dict(zip("xy", np.array(values, dtype=float), strict=True)))


def bounds(nodes, trace, timeline):
    evaluation = Evaluation(trace, timeline, {})
    return np.array([evaluation.visit(nodes[-1], side) for side in (LOW, HIGH)]).T


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_definition_on_uneven_traces_with_holes(seed):
    rng = random.Random(seed)
    for _ in range(40):
        formula = parse_formula(random_formula(rng, 3))
        trace = random_trace(rng, rng.randint(1, 12), (0.5, 1, 1, 1.5, 4), missing=0.08)
        found = bounds(build(formula), trace, discrete_timeline(trace.time, 3))
        expected = np.array(meaning(formula, trace.time, trace.signals, 3))
        assert np.array_equal(np.sign(found), np.sign(expected)), str(formula)
        np.testing.assert_allclose(found, expected, atol=0.002, err_msg=str(formula))


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_stock_rtamt(seed):
    rtamt = pytest.importorskip("rtamt")
    rng = random.Random(seed)
    for _ in range(15):
        text = random_formula(rng, 3, (*TIMED[:-1], *STEPPED, "not", "and", "or", "->"))
        trace, nodes = random_trace(rng, 25), build(parse_formula(text))
        stock = rtamt.StlDiscreteTimeOfflineSpecification()
        for name in "xy":
            stock.declare_var(name, "float")
        stock.spec = text
        stock.parse()
        data = {"time": trace.time.tolist(), **{name: values.tolist() for name, values in trace.signals.items()}}
        expected = np.array(stock.evaluate(data))[:, 1]
        timeline = discrete_timeline(trace.time, 3)
        low, high = bounds(nodes, trace, timeline)[:-1].T
        assert np.all((low - 1e-9 <= expected) & (expected <= high + 1e-9)), text
        fitting = fitting_cells(nodes, timeline, "s")
        assert np.array_equal(low[:fitting], high[:fitting]), text


@pytest.mark.parametrize("seed", SEEDS)
def test_dense_time_agrees_with_a_fine_grid(seed):
    """With whole times and window ends, one instant between two whole times stands for all of them."""
    rng = random.Random(seed)
    for _ in range(10):
        operators = ("always", "eventually", "historically", "once", "not", "and", "or")
        formula = parse_formula(random_formula(rng, 3, operators))
        trace, nodes = random_trace(rng, 7, (1, 2, 3), missing=0.05), build(formula)
        timeline = dense_timeline(trace.time, math.inf, dense_offsets(nodes, "s"))
        grid = np.arange(trace.time[0], trace.time[-1] + 0.25, 0.5)
        held = {name: values[[trace.sample_at(time) for time in grid]] for name, values in trace.signals.items()}
        found = bounds(nodes, trace, timeline)[[timeline.between(time, time).start for time in grid]]
        np.testing.assert_allclose(found, meaning(formula, grid, held)[:-1], atol=0.002, err_msg=str(formula))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_blocks_and_streams_give_the_verdict_of_the_whole_trace(seed, dense):
    rng = random.Random(seed)
    for _ in range(12):
        operators = (*TIMED, "since", "once", "not", "and", "or", "->", *(() if dense else STEPPED))
        outer = rng.choice(["always", "always", "always[2,9]", "eventually", "not eventually", ""])
        formula = parse_formula(outer + random_formula(rng, 2 + seed % 2, operators, endless=0.3))
        rough = rng.random() < 0.5
        trace = random_trace(rng, 24, (0.5, 1, 1, 1, 1, 4) if rough else (1,), missing=0.03 * rough)
        options = Options(rng.choice([3, 3, None]), dense)
        whole = judge(formula, trace, options)
        monitor = Monitor(formula, options)
        alarms = [
            alarm
            for index, time in enumerate(trace.time)
            for alarm in monitor.extend([time], {name: [values[index]] for name, values in trace.signals.items()})
        ] + monitor.close()
        for other in (judge(formula, trace, options, block=2), monitor.verdict()):
            assert (other.low, other.high, other.fired) == (whole.low, whole.high, whole.fired), str(formula)
            if not dense:
                assert [watch.episodes for watch in other.watches] == [watch.episodes for watch in whole.watches]
        if options.max_gap or not rough:
            assert bool(alarms) == (whole.outcome == "violated"), str(formula)


def test_compiled_kernels_agree_with_numpy():
    values = np.random.default_rng(0).normal(size=kernels.INTERPRETED_CELLS + 50_000)
    trace = Trace(np.arange(len(values)) * 0.1, {"x": values})
    expected = np.lib.stride_tricks.sliding_window_view(values, 8)[:, 2:].max(axis=1).min()
    assert judge(parse_formula("always(eventually[0.2s,700ms](x >= -9))"), trace).robustness == expected + 9


def test_a_stream_keeps_only_what_its_windows_need():
    monitor = Monitor(parse_formula("always(once(x > 5) and historically[0,3](x > 0) -> F[0,4](x > 1))"), Options(3))
    for start in range(0, 1000, 100):
        assert not monitor.extend(np.arange(start, start + 100), {"x": np.full(100, 2 if start else 6)})
        assert monitor._judgement.samples_kept < 15
    alarms = [alarm for time in range(1000, 1010) for alarm in monitor.extend([time], {"x": [1]})]
    assert [(alarm.time, alarm.detected, alarm.formula) for alarm in alarms] == [(1000, 1004, "x > 1")]
