"""One category's probabilities: regressions and a forest, stacked on rows that they left out."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ...checks import Floats, Integers
from ...solvers.supervised.forest import Forest, ForestGrower
from ...solvers.supervised.multinomial import Multinomial, fit_multinomial, fit_ordinal
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions
from ...tables.kinds import Category, Ordered

_MOST_CLASSES = 256  # Rarer levels share the last. A tree keeps a label in one byte.
_MOST_ROWS, _MOST_VOTES = 60_000, 1 << 22  # The second is rows x classes.
_REGRESSION_WORK, _FEWEST_REGRESSED = 1e8, 600  # Rows x classes x features^2, and rows.
_AMPLE_REGRESSED = 10_000  # Rows. With more, it is the forest that gains.
_FIRST_TREES, _MORE_TREES = (9, 15), 60  # The first batches show whether a forest is worth growing.
_LEAF_SIZES = 64, 12, 2
_LEAST_GAIN = 0.002  # Nats a cell. Less is not worth a forest's time and size.
_ROWS_PER_COEFFICIENT, _SLIGHT_RIDGE = 10, 0.5
_STACKING_STEPS = 60
_POWER_PRIOR = 0.4  # The standard deviation of the log of the power.
_EXPONENTS, _SETTLED_EXPONENT, _MOST_POWER_STEPS = (-1, 1.5), 0.01, 12


@stored("classifier", "counts classes regressions forest weights power unshrunk")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A weighted average of class probabilities, raised to a `power` that calibrates it.

    Attributes:
        counts: How often each level was observed.
        classes: Each level's class. Only the rarest of very many share one.
        regressions, forest: The models.
        weights: That of the classes' frequencies, then each regression's, then each leaf size's.
        unshrunk: If the rows are ample, what draws use for all but the forest. Shrinkage that helps
            a fill would flatten a weak effect.
    """

    counts: Integers
    classes: Integers
    regressions: list[Multinomial]
    forest: Forest | None
    weights: Floats
    power: float
    unshrunk: Multinomial | None = None

    @classmethod
    def fit(
        cls, features: Floats, more: Floats, codes: Integers, kind: Category, seed: list[int]
    ) -> "Classifier":
        """Fit to rows whose level is known. Only the forest sees the features in `more`."""
        counts = np.bincount(codes, minlength=len(kind.levels))
        classes, rng = np.arange(len(counts)), np.random.default_rng(seed)
        if len(counts) > _MOST_CLASSES:
            classes = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _MOST_CLASSES - 1)
        sizes = np.bincount(classes, counts)
        if len(sizes) < 2 or len(codes) < 4 or not features.shape[1] + more.shape[1]:
            return cls(counts, classes, [], None, np.ones(1), 1.0)
        rows = rng.permutation(len(codes))[: min(_MOST_ROWS, _MOST_VOTES // len(sizes))]
        features, more = features[rows], more[rows]
        labels = classes[codes[rows]]
        affordable = int(_REGRESSION_WORK / len(sizes) / (features.shape[1] + 1) ** 2)
        some = slice(min(max(affordable, _FEWEST_REGRESSED), _AMPLE_REGRESSED))
        judged = labels[some]  # The rows that the regressions see, and that weigh the members.
        fits = [fit_multinomial(features[some], judged, len(sizes))]
        if isinstance(kind, Ordered) and 2 < len(counts) <= _MOST_CLASSES and features.shape[1]:
            fits.append(fit_ordinal(features[some], judged, kind.normal_scores(counts)))
        frequencies = sizes - np.eye(len(sizes))[judged] + 0.5
        frequencies /= frequencies.sum(axis=1, keepdims=True)
        members = np.array([frequencies, *(fit.left_out for fit in fits)])

        grower = ForestGrower(
            np.hstack([features, more]),
            labels,
            _LEAF_SIZES,
            [*seed, 1],
            np.arange(len(judged)),
            classes=len(sizes),
        )

        blend = plain = _Blend.fit(members, judged)

        def add_votes() -> _Blend:
            votes = grower.left_out + 1e-9
            return _Blend.fit(
                np.vstack([members, votes / votes.sum(axis=2, keepdims=True)]), judged
            )

        for count in _FIRST_TREES:
            grower.grow(count)
        forest = None
        if plain.nats + _LEAST_GAIN / 4 < add_votes().nats:  # So few trees are noisy.
            grower.grow(_MORE_TREES)
            if plain.nats + _LEAST_GAIN < (joined := add_votes()).nats:
                forest, blend = grower.forest, joined
        unshrunk = None
        if len(judged) >= _ROWS_PER_COEFFICIENT * (len(sizes) - 1) * features.shape[1]:
            unshrunk = fit_multinomial(features[some], judged, len(sizes), _SLIGHT_RIDGE).model
        regressions = [fit.model for fit in fits]
        return cls(counts, classes, regressions, forest, blend.weights, blend.power, unshrunk)

    @property
    def shares(self) -> Floats:
        """These are the levels' shares of the rows, none of them 0."""
        return (self.counts + 0.5) / (self.counts + 0.5).sum()

    def probabilities(
        self, features: Floats, more: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """Return each level's, of shape (rows, levels). With `rng`, the coefficients are drawn."""
        sizes = np.bincount(self.classes, self.counts)
        frequencies = (
            (sizes + 0.5) / (sizes + 0.5).sum() if rng is None else rng.dirichlet(sizes + 0.5)
        )
        mixed = np.tile(self.weights[0] * frequencies, (len(features), 1))
        for weight, regression in zip(self.weights[1:], self.regressions, strict=False):
            mixed += weight * regression.probabilities(features, rng)
        power = self.power
        if rng is not None and self.unshrunk is not None:
            mixed = mixed.sum(axis=1, keepdims=True) * self.unshrunk.probabilities(features, rng)
            power = 1.0 if self.forest is None else power
        if self.forest is not None:
            votes = self.forest.predicted(np.hstack([features, more]))
            mixed += np.tensordot(self.weights[-len(_LEAF_SIZES) :], votes, 1)
        within = self.counts / np.maximum(sizes, 1)[self.classes]
        by_level = softmax(power * np.log(mixed + 1e-300), axis=1)[:, self.classes] * within
        return by_level / by_level.sum(axis=1, keepdims=True)

    def check_shapes(self, levels: int, features: int, more: int) -> None:
        expect(self, counts=(levels,), classes=(levels,))
        expect_positions(self, "classes", levels)
        classes = int(self.classes.max()) + 1
        for regression in filter(None, [*self.regressions, self.unshrunk]):
            regression.check_shapes(features, classes)
        members = 1 + len(self.regressions)
        if self.forest is not None:
            self.forest.check_shapes(features + more, classes)
            members += len(self.forest.leaf_sizes)
        expect(self, weights=(members,))


class _Blend(NamedTuple):
    """The `weights` of some members and the `power` of their average, with the `nats` a row."""

    weights: Floats
    power: float
    nats: float

    @classmethod
    def fit(cls, members: Floats, labels: Integers) -> "_Blend":
        """Take the likeliest, for probabilities of shape (members, rows, classes)."""
        rows = np.arange(len(labels))
        weights = _stacking_weights(members[:, rows, labels] + 1e-12)
        # The classes go first in memory, where NumPy sums over them far sooner.
        logs = np.log(np.tensordot(weights, members, 1).T + 1e-300, order="C")
        return cls(weights, *_fit_power(logs - logs.max(axis=0), labels))


def _stacking_weights(likelihoods: Floats) -> Floats:
    """Return the likeliest weights for `likelihoods` of shape (members, rows), by EM."""
    count, rows = likelihoods.shape
    weights = np.full(count, 1 / count)
    for _ in range(_STACKING_STEPS):
        weights *= likelihoods @ (1 / rows / (weights @ likelihoods))
    weights[0] += 0.5 / rows  # So that no level is ever impossible.
    return weights / weights.sum()


def _fit_power(logs: Floats, labels: Integers) -> tuple[float, float]:
    """Return the likeliest power of an average, which is often too timid, and its nats a row.

    `logs` has shape (classes, rows). The steps are Fisher's scoring, on the power's logarithm.
    """
    own = logs[labels, np.arange(len(labels))].sum()
    exponent = 0.0
    for _ in range(_MOST_POWER_STEPS):
        power = math.exp(exponent)
        odds = np.exp(power * logs)
        totals = odds.sum(axis=0)
        odds *= logs
        means = odds.sum(axis=0) / totals
        variance = (np.einsum("ij,ij->j", odds, logs) / totals - means**2).sum()
        slope = power * (own - means.sum()) - exponent / _POWER_PRIOR**2
        step = slope / (power**2 * variance + 1 / _POWER_PRIOR**2)
        last, exponent = exponent, float(np.clip(exponent + np.clip(step, -0.5, 0.5), *_EXPONENTS))
        if abs(exponent - last) < _SETTLED_EXPONENT:
            break
    return power, float(power * own - np.log(totals).sum()) / len(labels)
