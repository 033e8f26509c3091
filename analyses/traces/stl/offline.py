"""Judges a recorded trace. It goes through in blocks that fit in the processor's cache, as a stream does."""

from analyses.binding.logs import Trace
from analyses.binding.time import median_period
from analyses.traces.stl.judgement import Judgement, Satisfaction
from analyses.traces.stl.trace import Options
from specs.expressions.tree import Expression, names, require_known

BLOCK = 1 << 16


def judge(formula: Expression, trace: Trace, options: Options | None = None, block: int = BLOCK) -> Satisfaction:
    options = options or Options()
    require_known(formula, trace.signals, "signal", trace.name or None)
    trace = Trace(trace.time, {name: trace.signals[name] for name in names(formula)}, trace.name, trace.unit)
    judgement = Judgement(formula, trace.unit, options.dense)
    longest_period = options.longest_period(trace.time, trace.unit)
    start = 0
    while start < len(trace.time):
        # What is kept is evaluated again, so a block must outweigh it for the total to stay linear.
        size = max(block, 3 * judgement.samples_kept)
        judgement.feed(trace[start : start + size], longest_period)
        start += size
    return judgement.close(median_period(trace.time))
