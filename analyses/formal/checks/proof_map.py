"""Where in the domain a claim is proved, for a requirement that fails or runs out of time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from analyses.claims.argument import Claim, Witness
from analyses.claims.builder import rows_network
from analyses.claims.pairs import Pair
from analyses.claims.subject import Subject, float_box
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.evidence import Cell, Plot, Series
from analyses.formal.display import label
from analyses.formal.verdict import share_text
from analyses.judging.finding import Finding
from analyses.judging.proof import Proof
from encoders.network import Floats, Network
from specs.query import Region

WORK = 4e9  # boxes times the square of the network's size, which is about two seconds
MOST_BOXES = 60_000
HALVINGS_PER_INPUT = 7
PIXELS = 24
PROVED, FAILS, OPEN = range(3)


@dataclass
class Cells:
    lower: Floats  # [B, n]
    upper: Floats
    state: NDArray[np.int_]
    share: Floats  # of the volume


def _region_boxes(regions: Sequence[Region]) -> Floats:
    """[regions, 2, n]"""
    return np.array([(region.lower, region.upper) for region in regions], dtype=float)


class _Classifier:
    """Classifies boxes by sound bounds on each row of the query."""

    def __init__(self, network: Network, regions: Sequence[Region], subject: Subject) -> None:
        from analyses.engine.bounds import Bounder

        rows = list(dict.fromkeys(row for region in regions for case in region.cases for row in case))
        self._bounder = Bounder(rows_network(network, rows), subject.arithmetic)
        self._strict = np.array([row.strict for row in rows] + [False])
        column = {row: index for index, row in enumerate(rows)}
        self._cases = [[[column[row] for row in case] for case in region.cases] for region in regions]
        self._boxes = _region_boxes(regions)

    def __call__(self, lower: Floats, upper: Floats) -> NDArray[np.int_]:
        least, most = self._bounder.outputs(lower, upper)
        refuted, met = np.where(self._strict, least >= 0, least > 0), most < 0
        possible, certain = np.zeros((2, len(lower)), bool)
        for (low, high), cases in zip(self._boxes, self._cases, strict=True):
            touches = ((lower <= high) & (upper >= low)).all(axis=1)
            within = ((lower >= low) & (upper <= high)).all(axis=1)
            for case in cases:
                possible |= touches & ~refuted[:, case].any(axis=1)
                certain |= within & met[:, case].all(axis=1)
        return np.where(certain, FAILS, np.where(possible, OPEN, PROVED))


def _subdivide(
    classify: Callable[[int, Floats, Floats], NDArray[np.int_]], hull: Floats, free: list[int], budget: float
) -> Cells:
    """Halve the open boxes along each free input in turn."""
    lower, upper, parts = hull[:1], hull[1:], []
    for depth in range(HALVINGS_PER_INPUT * len(free) + 1):
        state = classify(depth, lower, upper)
        budget -= len(state)
        last = depth == HALVINGS_PER_INPUT * len(free) or not 0 < 2 * (state == OPEN).sum() <= budget
        kept = (state != OPEN) | last
        parts.append((lower[kept], upper[kept], state[kept], np.full(kept.sum(), 0.5**depth)))
        if last:
            break
        lower, upper, axis = (
            np.repeat(lower[~kept], 2, axis=0),
            np.repeat(upper[~kept], 2, axis=0),
            free[depth % len(free)],
        )
        upper[0::2, axis] = lower[1::2, axis] = (lower[0::2, axis] + upper[0::2, axis]) / 2
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def add_map(
    finding: Finding,
    context: Context,
    claim: Claim,
    subject: Subject,
    domain: Box | None,
    witness: Witness | None,
    what: str = "It",
    pair: Pair | None = None,
) -> None:
    """Add the share proved and its map to the finding on a proof that is open or refuted.

    `what` names the claim where it is not the requirement itself. The witness of a `pair` stands for two points.
    """
    proof, network, regions = finding.grounds[0], claim.network, claim.query.regions
    assert isinstance(proof, Proof)
    if proof.standing.status == "holds" or proof.vacuity or not regions or not isinstance(network, Network):
        return
    if network.has_trees:  # whose interval bounds would leave nearly every box open
        return
    if subject.inputs.codings:  # a volume is no share of categories
        return
    classifier = cache(lambda: _Classifier(network, regions, subject))

    def classify(depth: int, lower: Floats, upper: Floats) -> NDArray[np.int_]:
        digits = context.recall(f"map, level {depth}", lambda: "".join(map(str, classifier()(lower, upper))))
        return np.array(list(digits), dtype=int)

    boxes, count = _region_boxes(regions), len(subject.inputs)
    hull = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
    free = np.flatnonzero(hull[0, :count] < hull[1, :count]).tolist()
    cells = _subdivide(classify, hull, free, min(MOST_BOXES, WORK / network.size**2))
    if (
        cells.state == PROVED
    ).all():  # it would contradict the verdict, and bounds that no checker saw cannot mend that
        return
    proved = min(float(cells.share[cells.state == PROVED].sum()), math.nextafter(1, 0))
    finding.values |= {"proved_share": proved, "failing_share": float(cells.share[cells.state == FAILS].sum())}
    finding.bounds |= {"proved_share": "lower", "proved_share_of_domain": "lower", "failing_share": "lower"}
    share = f" {what} is proved on {share_text(proved)} of the region that it concerns."
    share = "" if finding.values.get("proved_part_share", 0) > proved else share
    finding.grounds[0] = replace(proof, violated=proof.violated + share, unsettled=proof.unsettled + share)
    if domain is not None:
        widths = np.ptp(float_box(domain), axis=0)
        concerned = np.prod(np.ptp(hull, axis=0)[:count][widths > 0] / widths[widths > 0])
        finding.values["proved_share_of_domain"] = 1 - (1 - proved) * float(concerned)
    if free:
        labels = [label(subject.inputs, axis) for axis in range(count)]
        title = f"Where {'the requirement' if what == 'It' else what.lower()} is proved"
        points = [] if not witness else pair.points(witness) if pair else [witness]
        plot = (
            _boxes(title, cells, free, labels, points) if len(free) <= 2 else _heatmap(title, cells, hull, free, labels)
        )
        finding.plots.append(plot)


def _boxes(title: str, cells: Cells, free: list[int], labels: list[str], points: Sequence[Witness]) -> Plot:
    sides = np.stack([cells.lower[:, free], cells.upper[:, free]], axis=-1).reshape(len(cells.state), -1)
    corners = sides if len(free) == 2 else np.column_stack([sides, np.tile([0.0, 1.0], (len(sides), 1))])
    series = [
        Series("boxes", "proved", cells=corners[cells.state == PROVED].tolist(), tone="good"),
        Series("boxes", "not proved", cells=corners[cells.state == OPEN].tolist(), tone="unknown"),
        Series("boxes", "fails throughout", cells=corners[cells.state == FAILS].tolist(), tone="bad"),
    ]
    series = [each for each in series if each.cells]
    x, y, *_ = [*(list[Cell](float(point[axis]) for point in points) for axis in free), list[Cell]([0.5] * len(points))]
    note = ""
    if len(points) > 1:
        series.append(Series("line", "", x, y, tone="bad"))
        note = "The counterexample is a pair of points. The fault lies between them, so either may be in a proved area."
    if points:
        series.append(Series("scatter", "counterexample", x, y, tone="bad"))
    x_label, y_label, *_ = [*(labels[axis] for axis in free), ""]
    return Plot(title, series, x_label, y_label, note)


def _heatmap(title: str, cells: Cells, hull: Floats, free: list[int], labels: list[str]) -> Plot:
    """The proved share behind each pixel, over the two inputs on which it depends most."""
    proved = cells.state == PROVED
    edges = np.linspace(hull[0], hull[1], PIXELS + 1)

    def spread(axis: int) -> Floats:
        lower, upper = cells.lower[proved, axis, None], cells.upper[proved, axis, None]
        return np.diff(np.clip(edges[:, axis], lower, upper), axis=1) / (upper - lower) * PIXELS

    split = [axis for axis in free if np.ptp(cells.lower[:, axis])]
    ranked = sorted(split, key=lambda axis: -(cells.share[proved] @ spread(axis)).var()) + free
    across, up = sorted(list(dict.fromkeys(ranked))[:2])
    shares = (spread(up) * cells.share[proved, None]).T @ spread(across)
    middles = (edges[1:] + edges[:-1]) / 2
    x, y = (list[Cell](f"{value:.3g}" for value in middles[:, axis]) for axis in (across, up))
    heat = Series("heatmap", "share proved", x, y[::-1], high=[1.0], cells=shares[::-1].round(3).tolist())
    note = "Each pixel gives the proved share of all the inputs that it stands for, from none (white) to all."
    return Plot(title, [heat], labels[across], labels[up], note)
