"""A forest of extremely randomised trees, which favours the features that it has found useful."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...kernels.threads import over_items, over_ranges, piece_count, thread_count
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions

_IN_BAG, _MOST_IN_BAG = 0.7, 12_000  # A tree's share of the rows, and what 16 bits can index.
_FEWEST_TRIES = 4
_EVEN_SHARE = 0.25  # Of the chances, so that no feature is lost for good.
_TICKETS = 32  # In the lottery, for a feature with the mean chance.
_WORK_PER_VOTE = 200  # In multiplications.
_MOST_VOTED = 8192  # Rows that go down a tree together, about. Their votes must stay in the cache.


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

    @cached_property
    def _labels_and_values(self) -> tuple[Any, Any]:
        return _split_targets(self.targets, self.classes)

    def predicted(self, features: Floats) -> Floats:
        """Return mean class shares or numbers, of shape (leaf sizes, rows, classes or 1)."""
        nobody = np.empty((len(features), 0), bool)
        return self.sum_votes(_as_singles(features), nobody) / len(self.targets)

    def sum_votes(self, table: Any, is_in_bag: Mask) -> Floats:
        """Return that as a sum, for a `table` of float32. A tree skips a row that `is_in_bag`.

        The mask has a column for each tree, or none at all.
        """
        from ...kernels.cpu.tree_loops import vote, voting_room

        count = len(table)
        out = np.zeros((count, len(self.leaf_sizes), max(self.classes, 1)))
        forest = self.nodes, self.thresholds, self.starts, *self._labels_and_values, self.leaf_sizes

        def piece(first: int, last: int) -> None:
            rows = slice(first, last)
            vote(table[rows], is_in_bag[rows], *forest, out[rows], *voting_room(last - first))

        # A row's sum is the same in any piece, and larger pieces share more of each tree's nodes.
        pieces = min(piece_count(_WORK_PER_VOTE * count * len(self.targets)), thread_count())
        pieces = max(pieces, count // _MOST_VOTED)
        over_ranges(piece, [count * at // pieces for at in range(pieces + 1)])
        return out.swapaxes(0, 1)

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


def _as_singles(features: Floats) -> Any:
    return np.ascontiguousarray(features.clip(-1e30, 1e30), np.float32)


def _split_targets(targets: Any, classes: int) -> tuple[Any, Any]:
    """Return targets as the kernels take them: a class has the value 1, and a number class 0."""
    if classes:
        return targets.astype(np.uint8), np.ones(targets.shape, np.float32)
    return np.zeros(targets.shape, np.uint8), targets.astype(np.float32)


class ForestGrower:
    """A forest that grows by batches of trees. Its arguments are those of `Forest`, but for two.

    Each of the `judged` rows is predicted by the trees that lack it, from its row of any `tested`
    features, or else from its own.
    """

    def __init__(
        self,
        features: Floats,
        targets: Any,
        leaf_sizes: Sequence[int],
        seed: list[int],
        judged: Integers,
        tested: Floats | None = None,
        classes: int = 0,
    ) -> None:
        self._features = _as_singles(features)
        self._targets, self._classes = _split_targets(targets, classes), classes
        self._by_label = self._targets[0].argsort(kind="stable").astype(np.uint32)
        self._rng, self._leaf_sizes = np.random.default_rng(seed), np.array(leaf_sizes)
        self._gains, self._batches = np.zeros(features.shape[1]), list[Forest]()
        self._places = np.argsort(self._by_label)[judged]
        self._tested = self._features[judged] if tested is None else _as_singles(tested)
        self._votes = np.zeros((len(leaf_sizes), len(judged), max(classes, 1)))
        self._voters = np.zeros((len(judged), 1))

    def grow(self, count: int) -> None:
        """Add `count` trees, whose features are drawn by the earlier ones' gains."""
        from ...kernels.cpu.tree_loops import grow, growing_room

        rows, width = self._features.shape
        gains = np.maximum(self._gains, 0) + 1e-12
        chances = np.cumsum(_EVEN_SHARE / width + (1 - _EVEN_SHARE) * gains / gains.sum())
        lottery = chances.searchsorted((np.arange(_TICKETS * width) + 0.5) / (_TICKETS * width))
        tries = max(_FEWEST_TRIES, round(width**0.5 * (1 if self._batches else 2)))
        size = min(max(int(_IN_BAG * rows), 1), _MOST_IN_BAG)
        # Each shuffle serves three trees, so that every row is left out about equally often.
        turns = [self._rng.permutation(rows) for _ in range(0, count, 3)]
        states = self._rng.integers(1, 1 << 63, (count, 1), np.uint64)
        problem = self._features, *self._targets, int(self._leaf_sizes[-1]), lottery, tries

        def tree(at: int) -> tuple[Any, ...]:
            places = turns[at // 3] - at % 3 * rows // 3
            is_in_bag = ((places >= 0) & (places < size)) | (places < size - rows)
            own, gains = self._by_label.compress(is_in_bag), np.zeros(width)
            nodes, cuts = np.empty((2 * size, 3), np.int16), np.empty(2 * size, np.float32)
            used = grow(*problem, states[at], own, nodes, cuts, gains, *growing_room(size))
            targets = self._targets[not self._classes].take(own)
            return nodes[:used], cuts[:used], targets, gains, is_in_bag[self._places]

        nodes, cuts, targets, all_gains, marks = zip(*over_items(tree, range(count)), strict=True)
        starts = np.cumsum([0, *map(len, nodes)])
        trees = np.concatenate(nodes), np.concatenate(cuts), starts, np.array(targets)
        self._batches.append(Forest(*trees, self._classes, self._leaf_sizes))
        self._gains += np.sum(all_gains, axis=0)
        self._votes += self._batches[-1].sum_votes(self._tested, np.column_stack(marks))
        self._voters[:, 0] += count - np.sum(marks, axis=0)

    @property
    def left_out(self) -> Floats:
        """These are the predictions of the judged rows, with the shape of `Forest.predicted`."""
        return self._votes / np.maximum(self._voters, 1)

    @property
    def forest(self) -> Forest:
        parts = ((x.nodes, x.thresholds, np.diff(x.starts), x.targets) for x in self._batches)
        nodes, thresholds, sizes, targets = map(np.concatenate, zip(*parts, strict=True))
        starts = np.append(0, np.cumsum(sizes))
        return Forest(nodes, thresholds, starts, targets, self._classes, self._leaf_sizes)
