"""Depth-first branch and bound over boxes of cells, with the Lagrangian bound of `analyses.proofs.trees.checker`.

The multipliers follow deflected subgradient steps of Polyak's length, from those of the parent box.
"""

import math

import numpy as np

from analyses.engine.kernels.compiler import kernel
from analyses.engine.kernels.trees.layout import (
    ALLOWED,
    BOXES,
    DEPTH,
    ENOUGH,
    ENTRIES,
    FINISHED,
    FOUND,
    MARGIN,
    MOVES,
    OPENED,
    PAUSED,
    SHARE,
    SUBPROBLEMS,
    ForestJob,
)

NEVER = -1e300
# A step aims at a bound of -OVERSHOOT, where the rows' weighted spreads add up to 1.
STEP, OVERSHOOT, DEFLECTION, REWEIGHING = 1.5, 1e-4, 0.7, 0.3
# A box is split once a window of steps lowers its bound by less than this share.
WINDOW, ROOT_WINDOW, LEAST_GAIN = 8, 32, 0.25
CLIMB_EVERY, MOST_CHANGES, LEAST_CHANGE = 16, 64, 1e-9
CHOSEN, REACHED = 1, 2  # a node lies on the path to its tree's best leaf; the picked cells lead to it
NO_TEST, SEVERAL = -1, -2
CLOSED, CANDIDATE, OPEN = range(3)


@kernel
def gather(job: ForestJob) -> int:
    """List the live nodes of the present box, and return their number."""
    forest, live, count = job.forest, job.live, 0
    for feature in range(forest.features):
        lowest, highest, partner = job.cut_low[feature], job.cut_high[feature], forest.partner[feature]
        if partner >= 0:
            lowest = max(lowest, forest.near[job.cut_low[partner]])
            highest = min(highest, forest.far[job.cut_high[partner]])
        job.lowest[feature], job.highest[feature], live.is_open[feature] = lowest, highest, 0
        job.pick[feature] = min(max(job.pick[feature], lowest), highest)
    for node in range(forest.size):
        parent, feature = forest.parent[node], forest.feature[node]
        slot = live.slot[parent] if parent >= 0 else -1
        if parent < 0 or slot >= 0:
            low, high = max(forest.low[node], job.lowest[feature]), min(forest.high[node], job.highest[feature])
            if low > high:
                slot = -1
            elif parent < 0 or low > job.lowest[feature] or high < job.highest[feature]:
                live.node[count], live.parent[count], live.feature[count] = node, slot, feature
                live.low[count], live.high[count], live.leaf[count] = low + feature, high + feature, -1
                live.multiplier[count], live.direction[count] = job.multiplier[node], 0.0
                live.is_open[feature] = 1
                slot = count
                count += 1
            if slot >= 0 and forest.leaf[node] >= 0:
                live.leaf[slot] = forest.leaf[node]
        live.slot[node] = slot
    for feature in range(forest.features):
        if live.is_open[feature]:
            for cell in range(job.lowest[feature] + feature, job.highest[feature] + feature + 2):
                live.blame[cell] = live.lean[cell] = 0.0
    return count


@kernel
def weigh_leaves(job: ForestJob, count: int) -> None:
    forest, live = job.forest, job.live
    for index in range(count):
        worth = NEVER
        if live.leaf[index] >= 0:
            worth = 0.0
            for row in range(forest.rows):
                worth += job.weights[row] * forest.values[live.leaf[index] * forest.rows + row]
        live.worth[index] = live.best[index] = worth


@kernel
def bound(job: ForestJob, count: int) -> float:
    """The bound at the present multipliers; below 0, it closes the box. This picks each feature's best cell."""
    forest, live, total, paid = job.forest, job.live, 0.0, 0.0
    for index in range(count - 1, -1, -1):
        multiplier, parent = live.multiplier[index], live.parent[index]
        best = live.best[index] - multiplier
        live.earned[live.low[index]] += multiplier
        live.earned[live.high[index] + 1] -= multiplier
        paid += multiplier
        if parent < 0:
            total += best
        else:
            is_better = best > live.best[parent]
            live.best_child[parent] = index if is_better else live.best_child[parent]
            live.best[parent] = best if is_better else live.best[parent]
    for feature in range(forest.features):
        if live.is_open[feature]:
            earned, most, pick = 0.0, NEVER, job.pick[feature]
            for cell in range(job.lowest[feature], job.highest[feature] + 1):
                earned += live.earned[cell + feature]
                live.earned[cell + feature] = 0.0
                if earned > most or (earned == most and cell == job.pick[feature]):
                    most, pick = earned, cell
            live.earned[job.highest[feature] + feature + 1] = 0.0
            job.pick[feature] = pick
            live.lean[pick + feature] += 1.0
            total += most
    for row in range(forest.rows):
        wanted = forest.level[row] + job.figures[ENOUGH] * forest.spread[row]
        total += job.weights[row] * (forest.value_roundoff[row] - wanted)
    return total + forest.multiplier_roundoff * paid


@kernel
def compare(job: ForestJob, count: int) -> float:
    """Turn the direction towards agreement of the best leaves with the picked cells, and return its squared length.

    The picked cells' margin, which is the least by which they pass a row's level, is left among the figures.
    """
    forest, live, rows, length, unended = job.forest, job.live, job.forest.rows, 0.0, 0
    for row in range(2 * rows):
        live.sums[row] = 0.0
    for index in range(count):
        parent, leaf, state = live.parent[index], live.leaf[index], CHOSEN | REACHED
        if parent < 0:
            unended += 1
        else:
            pick = job.pick[live.feature[index]] + live.feature[index]
            is_met = (live.low[index] <= pick) & (pick <= live.high[index])
            is_chosen = live.state[parent] & (live.best_child[parent] == index)
            state = is_chosen | (live.state[parent] & (REACHED * is_met))
            direction = DEFLECTION * live.direction[index] + (is_chosen - is_met)
            direction = direction if (direction > 0.0) | (live.multiplier[index] > 0.0) else 0.0
            live.direction[index] = direction
            length += direction * direction
            if is_chosen > is_met:
                cut = live.high[index] if pick > live.high[index] else live.low[index] - 1
                live.blame[cut] += 1.0
        live.state[index] = state
        if (state != 0) & (leaf >= 0):
            unended -= state >> 1
            for row in range(rows):
                live.sums[row] += (state & CHOSEN) * forest.values[leaf * rows + row]
                live.sums[rows + row] += (state >> 1) * forest.values[leaf * rows + row]
    margin = NEVER if unended else -NEVER
    for row in range(rows):
        reached = live.sums[rows + row] + 2 * forest.value_roundoff[row]
        margin = min(margin, (reached - forest.level[row]) / forest.spread[row])
    job.figures[MARGIN] = margin
    return length


@kernel
def reweigh(job: ForestJob, rate: float) -> None:
    """Shift weight to the rows that the best leaves miss, by exponentiated gradient."""
    forest, sums, total, largest = job.forest, job.live.sums, 0.0, 1e-300
    for row in range(forest.rows):
        sums[row] = (sums[row] - forest.level[row]) / forest.spread[row]
        largest = max(largest, abs(sums[row]))
    for row in range(forest.rows):
        sums[row] = max(job.weights[row] * forest.spread[row], 1e-4) * math.exp(-rate * sums[row] / largest)
        total += sums[row]
    for row in range(forest.rows):
        job.weights[row] = sums[row] / total / forest.spread[row]


@kernel
def closes_by_one_row(job: ForestJob, count: int) -> bool:
    """Try each row alone and without multipliers, since the steps only come near such weights."""
    forest, live, rows = job.forest, job.live, job.forest.rows
    for row in range(rows):
        total = forest.value_roundoff[row] - forest.level[row] - job.figures[ENOUGH] * forest.spread[row]
        for index in range(count):
            live.best[index] = forest.values[live.leaf[index] * rows + row] if live.leaf[index] >= 0 else NEVER
        for index in range(count - 1, -1, -1):
            if live.parent[index] < 0:
                total += live.best[index]
            else:
                live.best[live.parent[index]] = max(live.best[live.parent[index]], live.best[index])
        if total < 0.0:
            for other in range(rows):
                job.weights[other] = other == row
            for index in range(count):
                live.multiplier[index] = 0.0
            return True
    return False


@kernel
def best_change(job: ForestJob, count: int) -> float:
    """Move the one feature that raises the weighted sum most, and return the gain. It follows `compare`."""
    live, gain, moved, target = job.live, 0.0, 0, 0
    for index in range(count):  # `best` gets each tree's present worth, and `best_child` each node's root
        root = live.best_child[index] = index if live.parent[index] < 0 else live.best_child[live.parent[index]]
        if (live.state[index] & REACHED) != 0 and live.leaf[index] >= 0:
            live.best[root] = live.worth[index]
    for index in range(count):  # `state` gets the last test that the picked cells fail, if all are of one feature
        parent, feature = live.parent[index], live.feature[index]
        failed = live.state[parent] if parent >= 0 else NO_TEST
        if failed != SEVERAL and not live.low[index] <= job.pick[feature] + feature <= live.high[index]:
            failed = index if failed == NO_TEST or live.feature[failed] == feature else SEVERAL
        live.state[index] = failed
        if failed >= 0 and live.leaf[index] >= 0:
            change = live.worth[index] - live.best[live.best_child[index]]
            live.earned[live.low[failed]] += change
            live.earned[live.high[failed] + 1] -= change
    for feature in range(job.forest.features):
        if live.is_open[feature]:
            total, first, last, partner = 0.0, job.lowest[feature], job.highest[feature], job.forest.partner[feature]
            if partner >= 0:
                first, last = job.forest.near[job.pick[partner]], min(last, job.forest.far[job.pick[partner]])
            for cell in range(job.lowest[feature], job.highest[feature] + 2):
                total += live.earned[cell + feature]
                live.earned[cell + feature] = 0.0
                if total > gain and first <= cell <= last:
                    gain, moved, target = total, feature, cell
    job.pick[moved] = target
    return gain


@kernel
def climb(job: ForestJob, count: int) -> bool:
    """Local search from the picked cells, one feature at a time. Whether it reaches a candidate."""
    forest = job.forest
    for feature in range(forest.features):
        if forest.partner[feature] >= 0:
            other = job.pick[forest.partner[feature]]
            pick = min(max(job.pick[feature], forest.near[other]), forest.far[other])
            job.pick[feature] = min(max(pick, job.lowest[feature]), job.highest[feature])
    for _ in range(MOST_CHANGES):
        compare(job, count)
        if job.figures[MARGIN] >= job.figures[ENOUGH]:
            return True
        if job.figures[MARGIN] == NEVER or best_change(job, count) < LEAST_CHANGE:
            break
    return False


@kernel
def tune(job: ForestJob, count: int) -> int:
    """Lower the bound until it closes the box, a candidate turns up, or it falls too slowly."""
    _forest, live, rows = job.forest, job.live, job.forest.rows
    if closes_by_one_row(job, count):
        return CLOSED
    weigh_leaves(job, count)
    lowest = earlier = -NEVER
    window = WINDOW if job.counts[DEPTH] else ROOT_WINDOW
    for step in range(1, 100 * window):
        excess = bound(job, count)
        if excess < 0.0:
            return CLOSED
        length = compare(job, count)
        if job.figures[MARGIN] >= job.figures[ENOUGH]:
            return CANDIDATE
        if excess < lowest:
            lowest = excess
            for index in range(count):
                live.kept[index] = live.multiplier[index]
            for row in range(rows):
                live.sums[2 * rows + row] = job.weights[row]
        if step == 1:
            earlier = excess
        elif step % window == 0:
            if earlier - lowest < LEAST_GAIN * lowest:
                break
            earlier = lowest
        size = STEP * (lowest + OVERSHOOT) / max(length, 1.0)
        for index in range(count):
            live.multiplier[index] = max(live.multiplier[index] + size * live.direction[index], 0.0)
            live.best[index] = live.worth[index]
        if rows > 1:
            reweigh(job, REWEIGHING / math.sqrt(step))
            weigh_leaves(job, count)
    for index in range(count):
        job.multiplier[live.node[index]] = live.multiplier[index] = live.kept[index]
    for row in range(rows):
        job.weights[row] = live.sums[2 * rows + row]
    return OPEN


@kernel
def choose_move(job: ForestJob, count: int) -> int:
    """Cut the feature on which the trees disagreed most, at the median of that. -1 if the box decides every test."""
    live, most, move = job.live, 0.0, -1
    for index in range(count):  # so that any open test can be chosen
        feature = live.feature[index]
        if live.parent[index] >= 0:
            is_upper = live.low[index] > job.lowest[feature] + feature
            live.blame[live.low[index] - 1 if is_upper else live.high[index]] += 1e-9
    for feature in range(job.forest.features):
        if live.is_open[feature]:
            first, last = job.lowest[feature] + feature, job.highest[feature] + feature
            total, picks = 0.0, live.lean[last]
            for cell in range(first, last):
                total += live.blame[cell]
                picks += live.lean[cell]
            if total > most:
                most, below, picked, cut = total, live.blame[first], live.lean[first], first
                while 2 * below < total and cut < last - 1:
                    cut += 1
                    below += live.blame[cut]
                    picked += live.lean[cut]
                move = 2 * (cut - feature) + (2 * picked < picks)
    return move


@kernel
def enter_half(job: ForestJob, depth: int, is_upper: bool) -> None:
    cut = job.move[depth] >> 1
    feature = job.forest.owner[cut]
    if is_upper:
        job.replaced[depth], job.cut_low[feature] = job.cut_low[feature], cut + 1
    else:
        job.replaced[depth], job.cut_high[feature] = job.cut_high[feature], cut


@kernel
def descend(job: ForestJob, count: int, move: int) -> None:
    """Go to the move's first half, and save the multipliers for its second, as far as there is room."""
    live, depth, rows = job.live, job.counts[DEPTH], job.forest.rows
    end = job.saved_end[depth]
    for index in range(count):
        if live.multiplier[index] > 0.0 and end < job.saved_room:
            job.saved_nodes[end], job.saved_multipliers[end] = live.node[index], live.multiplier[index]
            end += 1
    for row in range(rows):
        job.saved_weights[depth * rows + row] = job.weights[row]
    job.saved_end[depth + 1], job.move[depth], job.is_second[depth] = end, move, 0
    enter_half(job, depth, (move & 1) == 1)
    job.counts[DEPTH] += 1


@kernel
def backtrack(job: ForestJob) -> bool:
    """Go to the next box that is waiting, if there is one."""
    forest = job.forest
    for depth in range(job.counts[DEPTH] - 1, -1, -1):
        feature, was_upper = forest.owner[job.move[depth] >> 1], (job.move[depth] & 1) != job.is_second[depth]
        if was_upper:
            job.cut_low[feature] = job.replaced[depth]
        else:
            job.cut_high[feature] = job.replaced[depth]
        if not job.is_second[depth]:
            job.is_second[depth], job.counts[DEPTH] = 1, depth + 1
            enter_half(job, depth, not was_upper)
            for node in range(forest.size):
                job.multiplier[node] = 0.0
            for entry in range(job.saved_end[depth], job.saved_end[depth + 1]):
                job.multiplier[job.saved_nodes[entry]] = job.saved_multipliers[entry]
            for row in range(forest.rows):
                job.weights[row] = job.saved_weights[depth * forest.rows + row]
            job.saved_end[depth + 1] = job.saved_end[depth]
            return True
    return False


@kernel
def record_box(job: ForestJob, count: int) -> None:
    live, box, end, rows = job.live, job.counts[BOXES], job.counts[ENTRIES], job.forest.rows
    for index in range(count):
        if live.multiplier[index] > 0.0:
            job.entry_nodes[end], job.entry_multipliers[end] = live.node[index], live.multiplier[index]
            end += 1
    for row in range(rows):
        job.box_weights[box * rows + row] = job.weights[row]
    job.box_counts[box], job.counts[BOXES], job.counts[ENTRIES] = end - job.counts[ENTRIES], box + 1, end
    job.figures[SHARE] += 0.5 ** np.float64(job.counts[DEPTH])


@kernel
def forest_entry(job: ForestJob) -> int:
    """Search on from where the last call ended. After `FOUND` the same box is taken up again."""
    counts = job.counts
    while counts[SUBPROBLEMS] < counts[ALLOWED] and counts[MOVES] < job.move_room:
        if counts[ENTRIES] + job.forest.size > job.entry_room:
            break
        counts[SUBPROBLEMS] += 1
        count = gather(job)
        outcome = tune(job, count)
        move = choose_move(job, count) if outcome == OPEN else -1
        if outcome != CLOSED and move < 0:
            return FOUND
        if outcome == OPEN:
            counts[OPENED] += 1
            if counts[OPENED] % CLIMB_EVERY == 1 and climb(job, count):
                return FOUND
        job.moves[counts[MOVES]] = move
        counts[MOVES] += 1
        if outcome == OPEN:
            descend(job, count, move)
        else:
            record_box(job, count)
            if not backtrack(job):
                return FINISHED
    return PAUSED
