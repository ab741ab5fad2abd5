"""A mixture of Gaussian or Student distributions for the rows of a table, learned by EM."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, softmax

from ...checks import Floats
from ...kernels.gaps import RowsByPattern, padded_precisions

_NEGLIGIBLE = 1e-3  # A row's share in a component.
_RIVALS, _RIVAL_NATS = 3, 10.0  # The components that a row may move to in the next step.
_LEAST_VARIANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Mixture:
    """Student components with `freedom` degrees, which is infinite for Gaussians."""

    shares: Floats
    centres: Floats
    covariances: Floats
    freedom: float

    @classmethod
    def independent(cls, columns: int) -> "Mixture":
        return cls(np.ones(1), np.zeros((1, columns)), np.eye(columns)[None], math.inf)

    @cached_property
    def _inverses(self) -> tuple[Floats, Floats]:
        return padded_precisions(self.covariances)

    @property
    def is_gaussian(self) -> bool:
        """Whether a row's weight does not depend on its cells."""
        return len(self.shares) == 1 and math.isinf(self.freedom)

    def log_densities(self, rows: RowsByPattern, distances: Floats, logs: Floats) -> Floats:
        """Of each component and row, at the observed cells."""
        cells, freedom = rows.observed, self.freedom
        common = (np.log(self.shares) - self._inverses[1] / 2)[:, None] - logs / 2
        if math.isinf(freedom):
            return common - (distances + cells * math.log(2 * math.pi)) / 2
        counts = np.arange(cells.max() + 1)
        constants = gammaln((freedom + counts) / 2) - counts / 2 * math.log(math.pi * freedom)
        tails = (freedom + cells) / 2 * np.log1p(distances / freedom)
        return common + constants[cells] - gammaln(freedom / 2) - tails

    def scores(self, rows: RowsByPattern, wanted: Floats | None = None) -> tuple[Floats, Floats]:
        wanted = np.ones((len(self.shares), len(rows.values))) if wanted is None else wanted
        return rows.scores(self.centres, self._inverses[0], wanted)

    def statistics(
        self, rows: RowsByPattern, weights: Floats, shares: Floats
    ) -> tuple[Floats, ...]:
        return rows.statistics(self.centres, self._inverses[0], weights, shares)

    def stretches(self, rows: RowsByPattern, distances: Floats, shares: Floats) -> Floats:
        """The factor on each row's covariance: a row far from a Student centre is less sure."""
        if math.isinf(self.freedom):
            return np.ones(shares.shape)
        return (self.freedom + np.where(shares > 0, distances, 0)) / (self.freedom + rows.observed)

    def _memberships(self, rows: RowsByPattern) -> tuple[Floats, Floats]:
        if self.is_gaussian:
            return np.ones((1, len(rows.values))), np.ones((1, len(rows.values)))
        distances, logs = self.scores(rows)
        shares = _shares(self.log_densities(rows, distances, logs))
        return shares, self.stretches(rows, distances, shares)

    def moments(self, rows: RowsByPattern, spread: bool) -> Floats:
        """Each gap's mean and, if `spread`, its variance, in the order of the table."""
        shares, stretches = self._memberships(rows)
        stretches /= 1 - 2 / (self.freedom + rows.observed)
        scaled = shares * stretches if spread else None
        means, squares = rows.moments(self.centres, self._inverses[0], shares, scaled)
        if not spread:
            return rows.unsorted(means)[None]
        return np.stack([rows.unsorted(means), rows.unsorted(np.maximum(squares - means**2, 0))])

    def draws(self, table: Floats, rng: np.random.Generator) -> Floats:
        """One draw of each row's gaps: a draw of the whole row, moved onto the observed cells."""
        rows = RowsByPattern(table)
        shares, stretches = (rows.unsorted(part.T) for part in self._memberships(rows))
        chosen = rng.multinomial(1, shares).astype(bool)
        stretch, noise = stretches[chosen], rng.standard_normal(table.shape)
        if math.isfinite(self.freedom):
            freedom = self.freedom + rows.unsorted(rows.observed)
            stretch = stretch * freedom / rng.chisquare(freedom)
        for members, covariance in zip(chosen.T, self.covariances, strict=True):
            noise[members] = noise[members] @ np.linalg.cholesky(covariance).T
        noise *= np.sqrt(stretch)[:, None]
        moved = RowsByPattern(table - noise)
        weights = np.ascontiguousarray(chosen[moved.order].T, float)
        return (
            moved.unsorted(moved.moments(self.centres, self._inverses[0], weights, None)[0]) + noise
        )


def _shares(log_densities: Floats) -> Floats:
    shares = softmax(log_densities, axis=0)
    shares[shares < _NEGLIGIBLE] = 0
    return shares / shares.sum(axis=0)


@dataclass(frozen=True)
class Shrinkage:
    """Priors, in rows' worth: of the pooled covariance to the identity, and of each to that."""

    to_identity: float
    to_pooled: float = 0.0


def learning(
    blocks: list[RowsByPattern],
    mixture: Mixture,
    shrinkage: Shrinkage,
    ranks: list[Floats] | None = None,
) -> Iterator[tuple[Mixture, float]]:
    """Steps of EM, each with the negative log likelihood before it.

    `ranks` scores the components for each block's rows, and the first step takes the best outright.
    """
    rivals: list[Floats | None] = [None] * len(blocks)
    while True:
        counts, masses, loss = np.zeros(len(mixture.shares)), np.zeros(len(mixture.shares)), 0.0
        sums, products = np.zeros(mixture.centres.shape), np.zeros(mixture.covariances.shape)
        weights: Floats
        shares: Floats
        for at, rows in enumerate(blocks):
            weights = shares = np.ones((1, len(rows.values)))
            if ranks is not None:
                fits = ranks[at]
                weights = shares = (fits.argmax(axis=0) == np.arange(len(fits))[:, None]) * 1.0
            elif not mixture.is_gaussian:
                wanted = rivals[at]
                scores = mixture.scores(rows, wanted if wanted is None else wanted.astype(float))
                fits = mixture.log_densities(rows, *scores)
                shares = _shares(fits)
                weights = shares / mixture.stretches(rows, scores[0], shares)
            parts = mixture.statistics(rows, weights, shares)
            if mixture.is_gaussian:
                fits = mixture.log_densities(rows, *parts[2:])
            best, ordered = fits.max(axis=0), np.sort(fits, axis=0)
            rivals[at] = fits >= np.minimum(best - _RIVAL_NATS, ordered[-min(_RIVALS, len(fits))])
            loss -= float(np.sum(best + np.log(np.exp(fits - best).sum(axis=0))))
            counts, masses = counts + shares.sum(axis=1), masses + weights.sum(axis=1)
            sums, products = sums + parts[0], products + parts[1]
        mixture, ranks = _maximised(mixture, shrinkage, counts, masses, sums, products), None
        yield mixture, loss


def _maximised(
    old: Mixture,
    shrinkage: Shrinkage,
    counts: Floats,
    masses: Floats,
    sums: Floats,
    products: Floats,
) -> Mixture:
    moves = sums / (masses[:, None] + _NEGLIGIBLE * (len(counts) > 1))
    scatters, identity = products - sums[:, :, None] * moves[:, None], np.eye(sums.shape[1])
    pooled = scatters.sum(axis=0) + shrinkage.to_identity * identity
    pooled = pooled / (counts.sum() + shrinkage.to_identity) + _LEAST_VARIANCE * identity
    covariances = pooled[None]
    if len(counts) > 1:
        covariances = scatters + shrinkage.to_pooled * pooled
        covariances /= (counts + shrinkage.to_pooled)[:, None, None]
        covariances += _LEAST_VARIANCE * identity
    shares = (counts + 1) / (counts + 1).sum()
    return Mixture(shares, old.centres + moves, covariances, old.freedom)
