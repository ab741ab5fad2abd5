"""A mixture of Gaussian or Student distributions for the rows of a table that has gaps.

Arrays with an item for each component and row have shape (components, rows), and follow the order
of the sorted rows. In a batch of mixtures, every array has one more axis in front.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from ...checks import Floats
from ...kernels.gaps import AnyRows, RowsByPattern, padded_precisions
from ...storage.records import stored
from ...storage.shapes import expect

NEGLIGIBLE = 1e-3  # A smaller responsibility is dropped, so that the kernel can skip its row.


class Expectation(NamedTuple):
    """The result of an E step."""

    responsibilities: Floats
    scales: Floats
    """A row's scale is 1 / E[u], for Student's latent precision u: a far row is less sure."""
    log_odds: Floats
    """These are those of each component against the row's likeliest."""
    log_likelihood: float

    @classmethod
    def of(cls, log_densities: Floats, scales: Floats) -> "Expectation":
        best = log_densities.max(axis=-2, keepdims=True)
        if log_densities.shape[-2] == 1:
            return cls(np.ones(best.shape), scales, np.zeros(best.shape), float(best.sum()))
        odds = np.exp(log_odds := log_densities - best)
        totals = odds.sum(axis=-2, keepdims=True)
        odds *= odds >= NEGLIGIBLE * totals
        odds /= odds.sum(axis=-2, keepdims=True)
        return cls(odds, scales, log_odds, float(np.sum(best + np.log(totals))))


@stored("mixture", "proportions means degrees_of_freedom", covariances="scale_matrices")
@dataclass(frozen=True, eq=False)
class Mixture:
    """A finite mixture of multivariate Student distributions (Peel and McLachlan, 2000).

    Attributes:
        proportions: The mixing proportions, of shape (components,).
        means: The components' means, of shape (components, columns).
        scale_matrices: A Gaussian's covariances, of shape (components, columns, columns).
        degrees_of_freedom: The same for every component. Infinity makes them Gaussian.
    """

    proportions: Floats
    means: Floats
    scale_matrices: Floats
    degrees_of_freedom: float

    @classmethod
    def standard_normal(cls, columns: int) -> "Mixture":
        return cls(np.ones(1), np.zeros((1, columns)), np.eye(columns)[None], math.inf)

    @classmethod
    def batch(cls, mixtures: Sequence["Mixture"]) -> "Mixture":
        """Return some mixtures of one size as a batch."""
        arrays = zip(*((x.proportions, x.means, x.scale_matrices) for x in mixtures), strict=True)
        proportions, means, matrices = map(np.array, arrays)
        return cls(proportions, means, matrices, mixtures[0].degrees_of_freedom)

    def member(self, at: int) -> "Mixture":
        """Return one mixture of a batch."""
        arrays = self.proportions[at], self.means[at], self.scale_matrices[at]
        member = Mixture(*arrays, self.degrees_of_freedom)
        vars(member)["_inverses"] = tuple(each[at] for each in self._inverses)
        return member

    @cached_property
    def _inverses(self) -> tuple[Floats, Floats]:
        return padded_precisions(self.scale_matrices)

    @property
    def precisions(self) -> Floats:
        """These are the inverses of the scale matrices, padded for the kernels."""
        return self._inverses[0]

    @property
    def is_gaussian(self) -> bool:
        """This says whether it is one Gaussian, in which every row has the same weight."""
        return self.proportions.shape[-1] == 1 and math.isinf(self.degrees_of_freedom)

    def log_densities(self, rows: AnyRows, distances: Floats, log_dets: Floats) -> Floats:
        """Return the log of each component's proportion times its density at the observed cells.

        `distances` are squared Mahalanobis distances, and `log_dets` are the log determinants of
        the precision at each row's gaps.
        """
        cells, dof = rows.observed, self.degrees_of_freedom
        common = (np.log(self.proportions) - self._inverses[1] / 2)[..., None] - log_dets / 2
        if math.isinf(dof):
            return common - (distances + cells * math.log(2 * math.pi)) / 2
        counts = np.arange(cells.max() + 1)
        powers = (dof + counts) / 2
        constants = gammaln(powers) - gammaln(dof / 2) - counts / 2 * math.log(math.pi)
        constants += dof / 2 * math.log(dof)
        return common + constants[cells] - powers[cells] * np.log(dof + distances)

    def e_step(self, rows: AnyRows, wanted: Floats | None = None) -> Expectation:
        """Consider the pairs of component and row that are non-zero in `wanted`, or else all."""
        if wanted is None:
            wanted = np.ones((*self.proportions.shape, rows.observed.shape[-1]))
        distances, log_dets = rows.scores(self.means, self.precisions, wanted)
        scales, dof = np.ones(wanted.shape), self.degrees_of_freedom
        if math.isfinite(dof):
            np.divide(dof + distances, dof + rows.observed, out=scales, where=wanted > 0)
        return Expectation.of(self.log_densities(rows, distances, log_dets), scales)

    def row_log_densities(self, rows: RowsByPattern) -> Floats:
        """Return the log density of each row's observed cells, in the order of the table."""
        wanted = np.ones((len(self.proportions), len(rows.values)))
        distances, log_dets = rows.scores(self.means, self.precisions, wanted)
        return rows.unsorted(logsumexp(self.log_densities(rows, distances, log_dets), axis=0))

    def merged(self, ridge: float) -> "Mixture":
        """Return one distribution with the mixture's centre and spread, and `ridge` more noise."""
        centre = self.proportions @ self.means
        offsets = self.means - centre
        spread = np.tensordot(self.proportions, self.scale_matrices, 1)
        spread += offsets.T * self.proportions @ offsets + ridge * np.eye(len(centre))
        return Mixture(np.ones(1), centre[None], spread[None], self.degrees_of_freedom)

    def _responsibilities_and_scales(self, rows: RowsByPattern) -> tuple[Floats, Floats]:
        if self.is_gaussian:
            return np.ones((1, len(rows.values))), np.ones((1, len(rows.values)))
        return self.e_step(rows)[:2]

    def conditional_moments(self, rows: RowsByPattern, with_variance: bool) -> Floats:
        """Return each cell's mean, and its variance if asked, given its row's observed cells.

        The shape is (1 or 2, rows, columns), in the order of the table.
        """
        responsibilities, scales = self._responsibilities_and_scales(rows)
        scales /= 1 - 2 / (self.degrees_of_freedom + rows.observed)
        scaled = responsibilities * scales if with_variance else None
        means, squares = rows.moments(self.means, self.precisions, responsibilities, scaled)
        if not with_variance:
            return rows.unsorted(means)[None]
        return np.stack([rows.unsorted(means), rows.unsorted(np.maximum(squares - means**2, 0))])

    def draws(self, table: Floats, rng: np.random.Generator) -> Floats:
        """Draw each row's gaps once, by drawing a whole row and conditioning it on the observed."""
        rows = RowsByPattern(table)
        responsibilities, scales = self._responsibilities_and_scales(rows)
        chosen = rng.multinomial(1, rows.unsorted(responsibilities.T)).astype(bool)
        scale, noise = rows.unsorted(scales.T)[chosen], rng.standard_normal(table.shape)
        if math.isfinite(self.degrees_of_freedom):
            dof = self.degrees_of_freedom + rows.unsorted(rows.observed)
            scale = scale * dof / rng.chisquare(dof)
        for members, covariance in zip(chosen.T, self.scale_matrices, strict=True):
            noise[members] = noise[members] @ np.linalg.cholesky(covariance).T
        noise *= np.sqrt(scale)[:, None]
        rows = RowsByPattern(table - noise)
        weights = np.ascontiguousarray(chosen[rows.order].T, float)
        return rows.unsorted(rows.moments(self.means, self.precisions, weights, None)[0]) + noise

    def check_shapes(self, columns: int) -> None:
        count = len(self.proportions)
        expect(self, means=(count, columns), scale_matrices=(count, columns, columns))
