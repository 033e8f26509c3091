"""Proposes ever smaller boxes on which a claim is ever easier to prove."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from analyses.claims.argument import Claim
from analyses.claims.builder import rows_network
from analyses.claims.terms import Box
from analyses.engine.decision import Options
from encoders.evaluate import output_values
from encoders.network import Floats, Network

MOST_FREE_INPUTS, MOST_CUTS, MOST_ROWS = 32, 48, 64
FIRST_CUTS = (0.1, 0.2, 0.25, 0.3, 0.4)  # of an input's range; later ones take half
POINTS = 24
NEW_INPUT, NARROWNESS = 1.02, 0.08
HARDEST = 1e100


def shrinking_boxes(
    claim: Claim,
    box: Box,
    options: Options,
    admits: Callable[[Floats], np.ndarray] | None,
    is_late: Callable[[], bool],
) -> list[Box]:
    """Each cuts one input's range: where that most lowers what one pass of bounds loses, over the sampled margin.

    Once late, it cuts the widest range unseen, unless that could leave no input that `admits` accepts.
    """
    from analyses.engine.bounds import Bounder

    cases = [case for region in claim.query.regions for case in region.cases]
    rows = list(dict.fromkeys(row for case in cases for row in case))
    free = [axis for axis, (low, high) in enumerate(box) if low < high]
    if not (0 < len(free) <= MOST_FREE_INPUTS and len(rows) <= MOST_ROWS and cases and all(cases)):
        return []
    assert isinstance(claim.network, Network)
    network, columns = rows_network(claim.network, rows), [[rows.index(row) for row in case] for case in cases]
    bounder = Bounder(network, options.arithmetic)
    shares = np.random.default_rng(options.seed).uniform(-0.25, 1.25, (POINTS, len(box))).clip(0, 1)

    def difficulties(parts: list[Box]) -> Floats:
        """Below 1 where the bounds alone prove the claim."""
        low, high = np.array(parts, dtype=float).transpose(2, 0, 1)
        points = (low[:, None] + shares * (high - low)[:, None]).reshape(-1, len(box))
        is_admitted = np.ones(len(points), bool) if admits is None else admits(points)
        values = np.where(is_admitted[:, None], output_values(network, points), np.inf)
        seen = values.reshape(len(parts), POINTS, -1).min(axis=1)
        ratios = np.nan_to_num((seen - bounder.outputs(low, high)[0]) / seen, nan=HARDEST, posinf=HARDEST)
        ratios = np.where(seen > 0, ratios, HARDEST)
        hardest = np.max([ratios[:, case].min(axis=1) for case in columns], axis=0)
        return np.where(is_admitted.reshape(len(parts), -1).any(axis=1), hardest, np.inf)

    def cost(axis: int, part: Box) -> float:
        """How much more a cut must gain if it makes the condition longer, or a narrow range narrower."""
        kept = float((part[axis][1] - part[axis][0]) / (box[axis][1] - box[axis][0]))
        return NEW_INPUT if kept == 1 else float(kept**-NARROWNESS)

    boxes, part = list[Box](), box
    while len(boxes) < MOST_CUTS and not (admits and is_late()):
        cuts = list(_cuts(part, free, FIRST_CUTS[len(boxes)] if len(boxes) < len(FIRST_CUTS) else 0.5))
        with np.errstate(all="ignore"):
            found = np.ones(len(cuts)) if is_late() else difficulties([smaller for _, smaller in cuts])
        best = int((found * [cost(axis, part) for axis, _ in cuts]).argmin())
        if found[best] == np.inf:
            break
        boxes.append(part := cuts[best][1])
        if found[best] < 1:
            break
    return boxes


def _cuts(box: Box, free: list[int], share: float) -> Iterator[tuple[int, Box]]:
    """About that share off either end of each range, at a round number."""
    for axis in free:
        low, high = box[axis]
        width = Fraction(share) * (high - low)
        unit = Fraction(10) ** math.floor(math.log10(width / 2))
        for ends in ((round((low + width) / unit) * unit, high), (low, round((high - width) / unit) * unit)):
            yield axis, [*box[:axis], ends, *box[axis + 1 :]]
