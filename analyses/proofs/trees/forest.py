"""States some inequalities as one forest over cells: a violation reaches leaves whose values add up to `level` or more.

Besides the models' trees it has trees without values, which only rule out cells that cannot occur together.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations

import numpy as np

from analyses.proofs.cases import rounded
from analyses.proofs.lines import TINY
from analyses.proofs.trees.cells import Categories, Cells, Ints, Links
from analyses.proofs.trees.rows import Inequality, Scene
from encoders.network import LEAF, Ensemble, Floats
from encoders.spans import layer_spans
from specs.query import Case

MOST_NODES = 8_000_000
ROOT = -1
ROUNDOFF = 2.0**-50


class TooLarge(Exception):
    """The forest has more than `MOST_NODES`."""


def _scaled_alike(scene: Scene, *layers: Ensemble) -> Ints:
    """[pair, 2]: the features of two ensembles that have the same formula, and differ by their errors."""
    one, other = (
        {frozenset(scene.expand({neuron: Fraction(1)}).atoms.items()): neuron for neuron in own.tolist()}
        for own in (np.setdiff1d(a.operands, b.operands) for a, b in (layers, layers[::-1]))
    )
    return np.array([(one[key], other[key]) for key in one if key in other], np.int64).reshape(-1, 2)


class Nodes:
    """The nodes of all ensembles that matter, in one numbering. Node 0 is a leaf without value.

    Each tree is a pair of roots: its own and that of the same tree in a second copy of the model, or else node 0.
    """

    def __init__(self, scene: Scene, rows: Sequence[Inequality]) -> None:
        self.magnitude, self.error = np.zeros((2, len(rows)))
        parts = [(np.array([LEAF]), np.zeros(1), np.zeros((1, 2), np.int64), np.zeros((1, len(rows))))]
        layers: list[tuple[Ensemble, int, np.ndarray]] = []
        count = 1
        for layer, span in layer_spans(scene.network):
            if isinstance(layer, Ensemble):
                weights = np.array(
                    [[-float(row.atoms.get(n, 0)) for row in rows] for n in range(span.start, span.stop)]
                )
                sizes = abs(layer.values) @ abs(weights)
                largest = np.zeros((len(layer.roots), len(rows)))
                np.maximum.at(largest, layer.tree, sizes)
                self.magnitude += largest.sum(axis=0) * (1 + layer.size)
                self.error += scene.known.error[span] @ abs(weights)
                matters = np.asarray(largest.any(axis=1))
                tested = np.where(matters[layer.tree], np.append(layer.operands, LEAF)[layer.feature], LEAF)
                parts.append((tested, layer.threshold, layer.children + count, layer.values @ weights))
                layers.append((layer, count, matters))
                count += len(tested)
        self.neuron, self.threshold, self.children, self.values = map(np.concatenate, zip(*parts, strict=True))
        self.twin, self.rank = np.full(count, -1), np.arange(count)
        roots = {start: np.outer(layer.roots + start, [1, 0])[matters] for layer, start, matters in layers}
        twins = [np.empty((0, 2), np.int64)]
        for (one, start, matters), (other, twin_start, twin_matters) in combinations(layers, 2):
            own, copy = np.arange(len(one.tree)) + start, np.arange(len(other.tree)) + twin_start
            same = all(
                np.array_equal(getattr(one, key), getattr(other, key)) for key in ("roots", "children", "feature")
            )
            if same and np.array_equal(matters, twin_matters) and self.twin[start] < 0 and self.twin[twin_start] < 0:
                self.twin[own], self.twin[copy], self.rank[copy] = copy, own, own
                roots[start][:, 1] = roots.pop(twin_start)[:, 0]
                twins.append(np.column_stack([one.operands, other.operands]))
            else:
                twins.append(_scaled_alike(scene, one, other))
        self.roots, self.twin_operands = np.concatenate([np.empty((0, 2), np.int64), *roots.values()]), np.vstack(twins)

    def cancels(self) -> np.ndarray:
        """Whether a node and its twin make the same tests from there on, and end in opposite values."""
        twin, tests = self.twin, np.flatnonzero(self.neuron != LEAF)
        cancels = (twin >= 0) & (self.neuron == self.neuron[twin]) & (self.threshold == self.threshold[twin])
        cancels &= (self.values == -self.values[twin]).all(axis=1)
        while len(tests := tests[cancels[tests]]) and (spoilt := ~cancels[self.children[tests]].all(axis=1)).any():
            cancels[tests[spoilt]] = False
        return cancels


class Forest:
    """Node n is reached if its `parent` is, and `feature[n]` is in a cell from `low[n]` to `high[n]`.

    Every violation reaches, under each root, exactly one of the `leaves`. `layers` are runs of nodes whose parents all
    come earlier. `values` [leaf, row] and `level` [row] allow for every error but that of adding up values.
    """

    def __init__(self, scene: Scene, case: Case, rows: Sequence[Inequality]) -> None:
        self._rows, self._count = rows, 0
        self._nodes: list[tuple[Ints, ...]] = []
        self._leaves: list[tuple[Ints, Floats]] = []
        nodes, categories = Nodes(scene, rows), Categories(scene)
        is_test = nodes.neuron != LEAF
        neurons, thresholds = nodes.neuron[is_test], nodes.threshold[is_test]
        tested = np.flatnonzero(np.bincount(neurons, minlength=1))
        sources = sorted(set(categories.source[tested].tolist()) - {0})
        inputs = sorted({n for row in rows for n in row.atoms if n <= scene.network.input_count})
        cut = [(n, np.inf) for n in inputs]
        for neuron in sources:
            low, high = categories.pieces[neuron]
            cut += [(neuron, end) for end in np.append(np.nextafter(low, -np.inf), high).tolist()]
        more = np.array(cut).reshape(-1, 2)
        self.cells = Cells(scene, np.append(neurons, more[:, 0].astype(np.int64)), np.append(thresholds, more[:, 1]))
        self.links = links = Links(scene, case, self.cells, nodes.twin_operands)
        self.magnitude = nodes.magnitude + nodes.error + [abs(float(row.bound)) for row in rows] + TINY
        self._unfold(nodes, links)
        for one, other in links.pairs:
            own = self.cells.span(one)
            self._chains([(one, own, own), (other, links.near[own], links.far[own])])
        for neuron in sources:
            self._category(scene, categories, neuron, tested[categories.source[tested] == neuron])
        for neuron in inputs:
            self._input_term(scene, neuron, tested)
        self.parent, self.tree, self.feature, self.low, self.high = map(np.concatenate, zip(*self._nodes, strict=True))
        self.layers = np.cumsum([0, *(len(part[0]) for part in self._nodes)])
        leaves, values = map(np.concatenate, zip(*self._leaves, strict=True))
        order = np.argsort(self.tree[leaves], kind="stable")
        self.leaves, self.values = leaves[order], values[order]
        self.root_count = int(np.count_nonzero(self.parent == ROOT))
        self.level = np.array([rounded(-row.bound, -1) for row in rows]) - nodes.error - 4 * ROUNDOFF * self.magnitude

    def _add(self, parent: Ints, tree: Ints, feature: Ints | int, low: Ints | int, high: Ints | int) -> Ints:
        self._nodes.append(np.broadcast_arrays(parent, tree, feature, low, high))
        self._count += len(parent)
        if self._count > MOST_NODES:
            raise TooLarge
        return np.arange(self._count - len(parent), self._count)

    def _add_roots(self, count: int) -> Ints:
        """A tree is known by its root."""
        return self._add(np.full(count, ROOT), self._count + np.arange(count), 0, 0, 0)

    def _unfold(self, nodes: Nodes, links: Links) -> None:
        """Walk down each pair of trees, the two in step. A test that the path so far decides makes no node."""
        cells, cancels, is_leaf = self.cells, nodes.cancels(), nodes.neuron == LEAF
        features, last_left = np.zeros((2, len(is_leaf)), np.int64)
        features[~is_leaf] = cells.feature(nodes.neuron[~is_leaf])
        last_left[~is_leaf] = cells.last_up_to(nodes.neuron[~is_leaf], nodes.threshold[~is_leaf])
        rank = np.where(is_leaf, len(is_leaf), nodes.rank)
        at, made = nodes.roots.copy(), self._add_roots(len(nodes.roots))
        tree, depth, path = made, np.zeros(len(at), np.int64), np.zeros((3, 1, len(at)), np.int32)
        self._leaves.append((made[:0], nodes.values[:0]))
        while len(at):
            cancelled = cancels[at[:, 0]] & (nodes.twin[at[:, 0]] == at[:, 1])
            ended = cancelled | is_leaf[at].all(axis=1)
            self._leaves.append((made[ended], nodes.values[at[ended]].sum(axis=1) * ~cancelled[ended, None]))
            side = (rank[at[:, 1]] < rank[at[:, 0]]).astype(np.int64)
            node = at[np.arange(len(at)), side]
            feature, cut = features[node], last_left[node]
            is_own, end = path[0] == feature, len(cells.top)
            low = np.maximum(cells.first[feature], np.where(is_own, path[1], 0).max(axis=0))
            high = np.minimum(cells.last[feature], np.where(is_own, path[2], end).min(axis=0))
            if links.pairs:
                is_partner = path[0] == links.partner[feature]
                low = np.maximum(low, np.where(is_partner, links.near[path[1]], 0).max(axis=0))
                high = np.minimum(high, np.where(is_partner, links.far[path[2]], end).min(axis=0))
            possible = np.column_stack([low <= cut, cut < high]) & ~ended[:, None]
            old, way = np.nonzero(possible)
            at, made, tree, depth, path = at[old], made[old], tree[old], depth[old], path[:, :, old]
            at[np.arange(len(old)), side[old]] = nodes.children[node[old], way]
            new = np.flatnonzero(possible.all(axis=1)[old])
            old, is_right = old[new], way[new] == 1
            test = feature[old], np.where(is_right, cut[old] + 1, low[old]), np.where(is_right, high[old], cut[old])
            made[new] = self._add(made[new], tree[new], *test)
            if depth[new].max(initial=0) == path.shape[1]:
                path = np.pad(path, [(0, 0), (0, 1), (0, 0)])
            path[:, depth[new], new] = test
            depth[new] += 1

    def _chains(self, tests: Sequence[tuple[int, Ints, Ints]], values: Floats | None = None) -> None:
        """A tree with one path for each of the first test's ranges, along which the further tests follow."""
        count = len(tests[0][1])
        made = tree = self._add_roots(1).repeat(count)
        for neuron, low, high in tests:
            made = self._add(made, tree, self.cells.feature(neuron), low, high)
        self._leaves.append((made, np.zeros((count, len(self._rows))) if values is None else values))

    def _category(self, scene: Scene, categories: Categories, neuron: int, dependent: Ints) -> None:
        """A path for each piece of the input, with the cells that it leaves to the features that depend on it."""
        cells, (lower, upper), tests = self.cells, categories.pieces[neuron], []
        is_outside = (upper < scene.known.low[neuron]) | (lower > scene.known.high[neuron])
        for other in dict.fromkeys([neuron, *dependent.tolist()]):
            low, high = (cells.holding(other, ends[other, : len(lower)]) for ends in categories.ranges)
            last = cells.span(other)[-1]
            tests.append((other, np.where(is_outside, last + 1, low), np.minimum(high, last)))
        self._chains(tests)

    def _input_term(self, scene: Scene, neuron: int, tested: Ints) -> None:
        """An input's part in the rows, at its best in each of its own cells or in those of its scaled copy."""
        cells, carrier, known = self.cells, neuron, scene.known
        low, high = cells.bottom[cells.span(neuron)], cells.top[cells.span(neuron)]
        for other in tested[tested > scene.network.input_count].tolist() if len(low) == 1 else ():
            atoms, centre, radius = scene.expand({other: Fraction(1)})
            if list(atoms) == [neuron] and atoms[neuron] > 0:
                carrier, own = other, cells.span(other)
                low, high = (
                    np.array([rounded((Fraction(end) - centre + sign * radius) / atoms[neuron], sign) for end in ends])
                    for sign, ends in ((-1, cells.bottom[own].tolist()), (1, cells.top[own].tolist()))
                )
                break
        weights = np.array([-float(row.atoms.get(neuron, 0)) for row in self._rows])
        ends = np.clip([low, high], known.low[neuron], known.high[neuron])
        self.magnitude += abs(weights) * abs(ends).max()
        own = cells.span(carrier)
        self._chains([(carrier, own, own)], (ends[:, :, None] * weights).max(axis=0))
