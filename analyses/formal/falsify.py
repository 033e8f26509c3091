"""Looks for a violation by sampling and projected gradient steps."""

import numpy as np

from analyses.formal.split_tree import pass_cost
from analyses.formal.target import Target
from encoders.evaluate import input_gradient, neuron_values
from encoders.network import Floats

ROUND_WEIGHTS = 1 << 25  # weights times points in one evaluation
BATCH_NEURONS = 1 << 22
MOMENTUM = 0.7


class Falsifier:
    def __init__(self, target: Target, seed: int) -> None:
        self._target, self._random = target, np.random.default_rng(seed)
        rows = target.rows
        self._row_of_term = np.repeat(np.arange(rows.row_count), np.diff(rows.term_start))
        self._has_rows = bool(np.diff(rows.case_start).all())
        room = min(ROUND_WEIGHTS // pass_cost(target), BATCH_NEURONS // (target.graph.size + len(rows.neuron)))
        self._samples = int(np.clip(room, 8, 256))
        self._climbers = min(self._samples, 32)
        self._rounds = 0
        self.best = 0.5 * (target.low + target.high)
        self._least = np.inf

    def attempt(self, hint: Floats | None = None) -> None:
        """One round. Later rounds climb for longer."""
        target = self._target
        if not self._has_rows:
            target.offer(self.best)
            return
        with np.errstate(all="ignore"):
            points = self._sample()
            if hint is not None:
                points[1] = np.clip(hint, *target.runnable_box)
            margins = self._evaluate(points)[2]
            # The cases nearest to being met get most of the climbers, each from the best points for it.
            ranked = np.argsort(margins.min(axis=0))
            places = np.arange(self._climbers)
            cases = ranked[(places // 2 + self._rounds * (places % 2)) % len(ranked) * (places % 4 > 0)]
            order = np.argsort(margins[:, cases], axis=0)
            self._climb(points[order[places, places]], cases, min(15 * (self._rounds + 1), 100))
        self._rounds += 1

    def _sample(self) -> Floats:
        low, high = self._target.runnable_box
        # Stretching past the box and clipping puts many points on its faces and corners.
        stretch = self._random.choice([1.0, 1.5, 10.0], (self._samples, 1))
        places = np.clip(0.5 + stretch * (self._random.random((self._samples, len(low))) - 0.5), 0.0, 1.0)
        places[0] = 0.5
        return low + places * (high - low)

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Values of the neurons, the rows and the cases. Offers the best point if it looks like a violation."""
        target, rows = self._target, self._target.rows
        target.crew.check()
        values = neuron_values(target.network, points)
        terms = np.concatenate([values[:, rows.neuron] * rows.coefficient, np.zeros((len(points), 1))], axis=1)
        sums = np.add.reduceat(terms, rows.term_start[:-1], axis=1) * (np.diff(rows.term_start) > 0)
        row_values = np.nan_to_num(sums + rows.constant, nan=np.inf)
        margins = np.maximum.reduceat(row_values, rows.case_start[:-1], axis=1)
        least = margins.min(axis=1)
        best = int(least.argmin())
        if least[best] < self._least:
            self._least, self.best = least[best], points[best].copy()
        if least[best] <= 0:
            target.offer(points[best])
        return values, row_values, margins

    def _climb(self, points: Floats, cases: np.ndarray, steps: int) -> None:
        target, rows = self._target, self._target.rows
        low, high = target.runnable_box
        numbers = np.arange(rows.row_count)
        in_case = (rows.case_start[cases, None] <= numbers) & (numbers < rows.case_start[cases + 1, None])
        drift = np.zeros_like(points)
        for size in np.geomspace(0.4, 0.1 / steps, steps):
            values, row_values, _ = self._evaluate(points)
            worst = np.where(in_case, row_values, -np.inf).argmax(axis=1)
            climber, term = np.nonzero(self._row_of_term == worst[:, None])
            seeds = np.zeros_like(values)
            np.add.at(seeds, (climber, rows.neuron[term]), rows.coefficient[term])
            slope = np.nan_to_num(input_gradient(target.network, values, seeds)) * (high - low)
            drift = MOMENTUM * drift + slope / (np.abs(slope).sum(axis=1, keepdims=True) + 1e-300)
            points = np.clip(points - size * (high - low) * np.sign(drift), low, high)
        self._evaluate(points)
