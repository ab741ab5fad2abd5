"""A forest of extremely randomised trees, which favours the features that it has found useful."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...kernels.threads import over_items, over_ranges, piece_count
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions

_IN_BAG, _MOST_IN_BAG = 0.7, 12_000  # A tree's share of the rows, and what 16 bits can index.
_FEWEST_TRIES = 4
_EVEN_SHARE = 0.25  # Of the chances, so that no feature is lost for good.
_WORK_PER_VOTE, _MOST_PIECES = 200, 8  # The first is in multiplications.


@stored("forest", "nodes thresholds starts targets classes leaf_sizes")
@dataclass(frozen=True, eq=False)
class Forest:
    """Trees, as `tree_loops` describes them, laid end to end. Tree k's nodes begin at `starts[k]`.

    Attributes:
        targets: The targets of each tree's rows, in its order, of shape (trees, rows).
        classes: How many classes the targets are among, or 0 if they are numbers.
        leaf_sizes: The trees vote once for each of these, as if no node so small had been split.
    """

    nodes: Any
    thresholds: Any
    starts: Integers
    targets: Any
    classes: int
    leaf_sizes: Integers

    def predicted(self, features: Floats, voters: Sequence[Integers] | None = None) -> Floats:
        """Return mean class shares or numbers, of shape (leaf sizes, rows, classes or 1).

        With `voters`, each tree speaks only for its ascending rows there.
        """
        from ...kernels.cpu.tree_loops import vote

        columns, count = _by_feature(features), len(features)
        voters = [np.arange(count)] * len(self.targets) if voters is None else voters
        out = np.zeros((len(self.leaf_sizes), count, max(self.classes, 1)))
        labels, values = _labels_and_values(self.targets, self.classes)

        def piece(first: int, last: int) -> None:
            for k, (rows, ends) in enumerate(zip(voters, pairwise(self.starts), strict=True)):
                own, at = rows[slice(*rows.searchsorted([first, last]))], slice(*ends)
                tree = self.nodes[at], self.thresholds[at], labels[k], values[k]
                vote(columns, own, *tree, self.leaf_sizes, out)

        pieces = min(piece_count(_WORK_PER_VOTE * sum(map(len, voters))), _MOST_PIECES)
        over_ranges(piece, np.linspace(0, count, pieces + 1).astype(int).tolist())
        return out / np.maximum(np.bincount(np.concatenate(voters), minlength=count), 1)[:, None]

    def check_shapes(self, features: int, classes: int) -> None:
        """Check that every path down every tree stays within its arrays."""
        starts = self.starts
        expect(
            self, nodes=(starts[-1], 3), thresholds=(starts[-1],), targets=(len(starts) - 1, None)
        )
        if classes:
            expect_positions(self, "targets", classes)
        is_sound = self.classes == classes and starts[0] == 0 and (np.diff(starts) > 0).all()
        for first, last in pairwise(starts):
            feature, middle, left = self.nodes[first:last].T
            is_within = (left > np.arange(last - first)) & (left < last - first - 1)
            is_within &= (feature < features) & (middle > 0) & (middle < self.targets.shape[1])
            is_sound &= (is_within | (feature < 0)).all()
        if not is_sound:
            raise ValueError("forest.nodes do not make trees that suit the rest of the model")


def _by_feature(features: Floats) -> Any:
    return np.ascontiguousarray(np.clip(features.T, -1e30, 1e30), np.float32)


def _labels_and_values(targets: Any, classes: int) -> tuple[Any, Any]:
    """Return targets as the kernels take them: a class has the value 1, and a number class 0."""
    if classes:
        return targets.astype(np.uint8), np.ones(targets.shape, np.float32)
    return np.zeros(targets.shape, np.uint8), targets.astype(np.float32)


class ForestGrower:
    """A forest that grows by batches of trees. Its arguments are those of `Forest`."""

    def __init__(
        self,
        features: Floats,
        targets: Any,
        leaf_sizes: Sequence[int],
        seed: list[int],
        classes: int = 0,
    ) -> None:
        self._features, self._columns = features, _by_feature(features)
        self._targets, self._classes = _labels_and_values(targets, classes), classes
        self._rng, self._leaf_sizes = np.random.default_rng(seed), np.array(leaf_sizes)
        self._gains, self._trees = np.zeros(features.shape[1]), list[tuple[Any, Any, Any]]()

    def grow(self, count: int) -> None:
        """Add `count` trees, whose features are drawn by the earlier ones' gains."""
        from ...kernels.cpu.tree_loops import grow, workspace

        width, rows = self._columns.shape
        gains = np.maximum(self._gains, 0) + 1e-12
        chances = np.cumsum(_EVEN_SHARE / width + (1 - _EVEN_SHARE) * gains / gains.sum())
        tries = max(_FEWEST_TRIES, round(width**0.5 * (1 if self._trees else 2)))
        size = min(max(int(_IN_BAG * rows), 1), _MOST_IN_BAG)
        # Each shuffle serves three trees, so that every row is left out about equally often.
        orders = [self._rng.permutation(rows).astype(np.int32) for _ in range(0, count, 3)]
        states = self._rng.integers(1, 1 << 63, (count, 1), np.uint64)
        problem = self._columns, *self._targets, int(self._leaf_sizes[-1]), chances, tries

        def tree(at: int) -> tuple[tuple[Any, Any, Any], Floats]:
            own, gains = np.sort(np.roll(orders[at // 3], at * rows // 3)[:size]), np.zeros(width)
            nodes, cuts = np.empty((2 * size, 3), np.int16), np.empty(2 * size, np.float32)
            used = grow(*problem, states[at], own, nodes, cuts, gains, workspace(size))
            return (nodes[:used].copy(), cuts[:used].copy(), own), gains

        trees, all_gains = zip(*over_items(tree, range(count)), strict=True)
        self._trees += trees
        self._gains += np.sum(all_gains, axis=0)

    def left_out(self, rows: Integers, features: Floats | None = None) -> Floats:
        """Predict some `rows`, or other `features` for them, each by the trees that lack it."""
        voters = []
        for *_, own in self._trees:
            is_out = np.ones(len(self._features), bool)
            is_out[own] = False
            voters.append(np.flatnonzero(is_out[rows]))
        return self.forest.predicted(self._features[rows] if features is None else features, voters)

    @property
    def forest(self) -> Forest:
        nodes, thresholds, rows = zip(*self._trees, strict=True)
        starts, targets = np.cumsum([0, *map(len, nodes)]), self._targets[not self._classes]
        trees = np.concatenate(nodes), np.concatenate(thresholds), starts, targets[np.array(rows)]
        return Forest(*trees, self._classes, self._leaf_sizes)
