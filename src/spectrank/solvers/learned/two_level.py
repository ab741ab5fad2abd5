"""A Gaussian model of rows in clusters, each row being its cluster's levels plus its own noise.

It is fitted by EM and sampled by data augmentation, with gaps anywhere (Schafer and Yucel, 2002).
The work is linear in the rows and in the clusters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...checks import Floats, Integers
from ...storage.records import stored
from ...storage.shapes import expect
from .mixture import Mixture

_LEAST_VARIANCE = (
    1e-6  # Of a standardised column. One that is constant in clusters has this within.
)
_FIRST_SHARE = 0.05  # EM could not leave a variance of 0 between the clusters.
_PRIOR_DOF = 2  # It makes each correlation uniform beforehand.


class ClusteredRows:
    """A table of whole clusters, whose rows are sorted out by their cluster and by their gaps.

    Attributes:
        values: The table, with 0 in the gaps.
        clusters: Each row's position among the clusters, in the order of their labels.
        patterns, kinds: The distinct masks of observed cells, and each row's position among them.
        members, tallies: Sparse counts, of shape (clusters, rows) and (clusters, patterns).
    """

    def __init__(self, table: Floats, groups: Integers) -> None:
        seen = ~np.isnan(table)
        self.values = np.nan_to_num(table)
        self.clusters = np.unique(groups, return_inverse=True)[1]
        bits = np.ascontiguousarray(np.packbits(seen, axis=1))
        _, firsts, self.kinds, _ = np.unique_all(bits.view(f"S{bits.shape[1]}").ravel())
        self.patterns = seen[firsts]
        ones = np.ones(len(table))
        self.members = sparse.csr_array((ones, (self.clusters, np.arange(len(table)))))
        self.tallies = sparse.csr_array((ones, (self.clusters, self.kinds)))

    def apply(self, matrices: Floats, vectors: Floats) -> Floats:
        """Return each row's vector times the matrix of its pattern."""
        return np.einsum("nij,nj->ni", matrices[self.kinds], vectors)


class _Conditional(NamedTuple):
    """The posterior of the clusters' `levels`. A pattern's `gains` map its known noise to all."""

    levels: Floats
    covariances: Floats
    gains: Floats


@stored("two_level", "means between within")
@dataclass(frozen=True, eq=False)
class TwoLevel:
    """The columns' `means`, and their covariances `between` clusters and `within` them."""

    means: Floats
    between: Floats
    within: Floats

    @classmethod
    def independent(cls, shares: Floats) -> "TwoLevel":
        """Return standardised columns with these `shares` of their variance between clusters."""
        within = np.maximum(1 - shares, _LEAST_VARIANCE)
        return cls(0 * shares, np.diag(np.maximum(shares, _FIRST_SHARE)), np.diag(within))

    def _condition(self, rows: ClusteredRows) -> _Conditional:
        width = len(self.means)
        pairs = rows.patterns[:, :, None] & rows.patterns[:, None, :]
        precisions = pairs * np.linalg.inv(np.where(pairs, self.within, np.eye(width)))
        totals = (rows.tallies @ precisions.reshape(len(pairs), -1)).reshape(-1, width, width)
        covariances = np.linalg.inv(totals + np.linalg.inv(self.between))
        evidence = rows.members @ rows.apply(precisions, rows.values - self.means)
        levels = self.means + np.einsum("jik,jk->ji", covariances, evidence)
        return _Conditional(levels, covariances, self.within @ precisions)

    def moments(self, rows: ClusteredRows, with_variance: bool) -> Floats:
        """Return each cell's mean given its cluster's observed cells, and if asked its variance."""
        levels, covariances, gains = self._condition(rows)
        centres = levels[rows.clusters]
        means = centres + rows.apply(gains, rows.values - centres)
        if not with_variance:
            return means[None]
        rest = np.eye(len(self.means)) - gains
        noises = np.einsum("kij,ij->ki", rest, self.within)[rows.kinds]
        doubts = np.vecdot(rest[rows.kinds] @ covariances[rows.clusters], rest[rows.kinds])
        return np.stack([means, np.maximum(noises + doubts, 0)])

    def draw(self, rows: ClusteredRows, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw each cluster's levels, and then each row's departures from them."""
        means, covariances, gains = self._condition(rows)
        roots = np.linalg.cholesky((covariances + covariances.mT) / 2)
        levels = means + np.einsum("jik,jk->ji", roots, rng.standard_normal(means.shape))
        free = rng.standard_normal(rows.values.shape) @ np.linalg.cholesky(self.within).T
        return levels, free + rows.apply(gains, rows.values - levels[rows.clusters] - free)

    def improve(self, blocks: Sequence[ClusteredRows], prior_rows: float) -> "TwoLevel":
        """Take a step of EM. So many `prior_rows`, and as many clusters, have no correlation."""
        width = len(self.means)
        found = [self._condition(rows) for rows in blocks]
        levels = np.vstack([each.levels for each in found])
        between = sum(each.covariances.sum(axis=0) for each in found) + _scatter(levels)
        within = np.zeros((width, width))
        departures = []
        for rows, (own, covariances, gains) in zip(blocks, found, strict=True):
            departures.append(rows.apply(gains, rows.values - own[rows.clusters]))
            doubts = (rows.tallies.T @ covariances.reshape(len(own), -1)).reshape(gains.shape)
            within += np.sum(gains @ doubts @ gains.mT, axis=0)
            within += np.tensordot(np.bincount(rows.kinds), self.within - gains @ self.within, 1)
        noise = np.vstack(departures)
        return TwoLevel(
            levels.mean(axis=0) + noise.mean(axis=0),
            _shrink(between, len(levels), prior_rows),
            _shrink(within + _scatter(noise), len(noise), prior_rows),
        )

    def chain(
        self, blocks: Sequence[ClusteredRows], rng: np.random.Generator
    ) -> Iterator[tuple["TwoLevel", Floats]]:
        """Yield the model and all the clusters' levels, at each step of a Gibbs sampler from here.

        Each standard deviation between clusters has a half-t prior (Huang and Wand, 2013). Unlike
        a plain inverse Wishart, that does not push up one that is near 0. The prior on the noise
        fades as the rows come to outnumber its covariances.
        """
        model = self
        width = len(self.means)
        prior_rows = 1 + width**2 / sum(len(rows.values) for rows in blocks)
        noise_prior = prior_rows * self.within.diagonal()
        while True:
            drawn = [model.draw(rows, rng) for rows in blocks]
            levels, noise = (np.vstack(parts) for parts in zip(*drawn, strict=True))
            yield model, levels
            rates = _PRIOR_DOF * np.linalg.inv(model.between).diagonal() + 1
            prior = 2 * _PRIOR_DOF * rng.gamma((_PRIOR_DOF + width) / 2, 1 / rates)
            centre, between = _draw_gaussian(levels, prior, _PRIOR_DOF + width - 1, rng)
            # The noise gets a mean too, or where the levels are faint theirs could barely move.
            shift, within = _draw_gaussian(noise, noise_prior, prior_rows, rng)
            model = TwoLevel(centre + shift, between, within)

    @property
    def joint(self) -> Mixture:
        """This is the distribution of a row, and beside it that of its cluster's levels."""
        covariance = np.tile(self.between, (2, 2)) + np.kron([[1, 0], [0, 0]], self.within)
        return Mixture(np.ones(1), np.tile(self.means, (1, 2)), covariance[None], np.inf)

    def check_shapes(self, columns: int) -> None:
        square = columns, columns
        expect(self, means=(columns,), between=square, within=square)


def _scatter(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return centred.T @ centred


def _shrink(scatter: Floats, count: int, prior_rows: float) -> Floats:
    """Return the covariance of `count` points, with its correlations drawn towards 0."""
    covariance = (scatter + scatter.T) / 2 / count
    shrunk = count / (count + prior_rows) * covariance
    np.fill_diagonal(shrunk, np.maximum(covariance.diagonal(), _LEAST_VARIANCE))
    return shrunk


def _draw_gaussian(
    points: Floats, prior: Floats, prior_dof: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw the mean and the covariance of some `points`, by Bartlett's decomposition.

    The inverse Wishart `prior` has this diagonal for its scale, and so many degrees of freedom.
    """
    count, width = points.shape
    bartlett = np.tril(rng.standard_normal((width, width)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(prior_dof + count - 1 - np.arange(width))))
    root = np.linalg.solve(bartlett, np.linalg.cholesky(_scatter(points) + np.diag(prior)).T).T
    mean = points.mean(axis=0) + root @ rng.standard_normal(width) / np.sqrt(count)
    return mean, root @ root.T + _LEAST_VARIANCE * np.eye(width)
