"""Judges a recorded trace. It goes through in blocks that fit in the processor's cache, as a stream does."""

from dataclasses import replace

from analyses.binding.logs import Trace
from analyses.traces.stl.judgement import Judgement, Satisfaction
from analyses.traces.stl.trace import Options
from specs.expressions.states import with_states
from specs.expressions.tree import Expression, names, require_known

BLOCK = 1 << 16


def judge(formula: Expression, trace: Trace, options: Options | None = None, block: int = BLOCK) -> Satisfaction:
    options = options or Options()
    formula = with_states(formula, trace.states)
    require_known(formula, trace.signals, "signal", trace.name or None)
    trace = replace(trace, signals={name: trace.signals[name] for name in names(formula)})
    judgement = Judgement(formula, trace.unit, options.dense)
    period = trace.usual_period
    longest_period = options.longest_period(period, trace.unit)
    start = 0
    while start < len(trace.time):
        # What is kept is evaluated again, so a block must outweigh it for the total to stay linear.
        size = max(block, 3 * judgement.samples_kept)
        judgement.feed(trace[start : start + size], longest_period)
        start += size
    return judgement.close(period)
