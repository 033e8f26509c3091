"""Random formulas, and the meaning of STL written out the slow way."""

import math

from specs.expressions.numeric import evaluate
from specs.expressions.tree import COMPARISONS

INF = math.inf
UNKNOWN = (-INF, INF)
TIMED = ("always", "eventually", "historically", "once", "until", "since", "unless")
STEPPED = ("next", "prev", "s_prev", "rise", "fall")


def random_formula(rng, depth, operators=(*TIMED, *STEPPED, "not", "and", "or", "->", "iff", "xor"), endless=0.2):
    if depth == 0:
        return f"({rng.choice('xy')} {rng.choice(['<', '<=', '>', '>=', '>=', '=='])} {rng.randint(0, 3)})"
    operator = rng.choice(operators)
    left, right = (random_formula(rng, level, operators, endless) for level in (depth - 1, rng.randrange(depth)))
    low = rng.choice([0, 0, 1, 2])
    window = f"[{low},{low + rng.randint(0, 3)}]" if operator in TIMED and rng.random() > endless else ""
    if operator in ("until", "since", "unless", "and", "or", "->", "iff", "xor"):
        return f"({left} {operator}{window} {right})"
    return f"({operator}{window}({left}))"


def negated(value):
    return (-value[1], -value[0])


def lowest(values):
    values = list(values)
    return tuple(min((value[side] for value in values), default=INF) for side in (0, 1))


def highest(values):
    return negated(lowest(map(negated, values)))


def meaning(formula, time, signals, max_gap=INF):
    """Bounds on the robustness at each cell (start, end, sample), with 0.001 for a comparison that is just met."""
    cells = []
    for index, moment in enumerate(time):
        cells.append((moment, moment, index))
        following = time[index + 1] if index + 1 < len(time) else INF
        if following == INF or following - moment > max_gap:
            cells.append((moment + 1e-4, following - 1e-4, None))

    def atom(part, sample):
        values = {name: column[sample] for name, column in signals.items()}
        left, right = (float(evaluate(operand, values)) for operand in part.operands)
        if math.isnan(left - right):
            return UNKNOWN
        size = abs(left - right) or 0.001
        return (size, size) if evaluate(part, values) else (-size, -size)

    def until(left, right, at, low, high, past):
        now = cells[at][0]
        start, end = (now - high, now - low) if past else (now + low, now + high)
        inside = [k for k, cell in enumerate(cells) if cell[1] >= start and cell[0] <= end]
        if not inside and end >= time[0]:
            passed = [k for k, cell in enumerate(cells) if (k <= at and cell[0] > end) or (k >= at and cell[1] < start)]
            return lowest([UNKNOWN, *(left[k] for k in passed)])
        return highest(lowest([right[k], *(left[k + 1 : at + 1] if past else left[at:k])]) for k in inside)

    def value(part, at, a, b):
        window, past = part.window, part.operator in ("once", "historically", "since")
        low, high = (window.low, INF if window.high is None else window.high) if window else (0, INF)
        true, denied = [(INF, INF)] * len(cells), [negated(entry) for entry in a]
        match part.operator:
            case "not":
                return denied[at]
            case "and" | "or":
                return (lowest if part.operator == "and" else highest)([a[at], b[at]])
            case "implies":
                return highest([denied[at], b[at]])
            case "iff" | "xor":
                same = lowest([highest([denied[at], b[at]]), highest([a[at], negated(b[at])])])
                return same if part.operator == "iff" else negated(same)
            case "next":
                return a[at + 1]
            case "prev" | "s_prev":
                return a[at - 1] if at else (INF, INF) if part.operator == "prev" else (-INF, -INF)
            case "rise":
                return lowest([a[at], *denied[max(0, at - 1) : at]])
            case "fall":
                return lowest([denied[at], *a[max(0, at - 1) : at]])
            case "eventually" | "once":
                return until(true, a, at, low, high, past)
            case "always" | "historically":
                return negated(until(true, denied, at, low, high, past))
            case "unless":
                return highest([negated(until(true, denied, at, 0, high, past)), until(a, b, at, low, high, past)])
        return until(a, b, at, low, high, past)

    def signal(part):
        if part.operator in COMPARISONS:
            return [UNKNOWN if sample is None else atom(part, sample) for _, _, sample in cells]
        operands = [signal(operand) for operand in part.operands]
        return [
            UNKNOWN if sample is None else value(part, at, operands[0], operands[-1])
            for at, (_, _, sample) in enumerate(cells)
        ]

    return signal(formula)
