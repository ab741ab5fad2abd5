"""Factor analysis of censored rows, by EM with expectation propagation (Minka, 2001).

What is known of a limited cell is replaced by a Gaussian term, its site. Then an observed cell, a
plain gap and a limited one differ only in their precision.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...kernels.linalg import eigh, svd
from ...storage.records import stored
from ...storage.shapes import expect
from ..numerics.truncated_normal import log_density, truncated_moments
from .soft_limit import SoftLimit

_MOST_STEPS, _SETTLED = 150, 2e-3  # The second is a step's move of the limited cells' means.
_SWEEPS, _DAMPING = 20, 0.7  # Of expectation propagation, for rows that start afresh.
_PRIOR_ROWS, _LEAST_NOISE = 3.0, 1e-4  # A column's noise is shrunk to the median by so many rows.
_MOST_RANK, _SPARE_RANK = 20, 2  # The second is for directions that censoring has hidden.


class CensoredRows(NamedTuple):
    """Standardised rows, and which of their gaps lie between `ends` or are under a soft limit.

    A cell's noise variance is its column's over its item of `weights`, which are 1 in the gaps.
    They have the table's shape, or else one column.
    """

    table: Floats
    ends: Floats
    is_hard: Mask
    is_soft: Mask
    weights: Floats


class RowPosterior(NamedTuple):
    """The posterior of each row's factors, and what it says of each cell.

    Attributes:
        factors, covariances: Of shape (rows, rank), and (rows, rank, rank).
        openness: The share of a cell's value that its own site leaves to the factors.
        moments: Each cell's mean and variance, along a first axis.
        cavity: The same without the cell's own site.
    """

    factors: Floats
    covariances: Floats
    openness: Floats
    moments: Floats
    cavity: Floats


@stored("censored_factors", "means loadings noise soft_limit")
@dataclass(frozen=True, eq=False)
class CensoredFactors:
    """Rows are `means` + z @ `loadings`.T + noise with the variances `noise`, for z ~ N(0, I)."""

    means: Floats
    loadings: Floats
    noise: Floats
    soft_limit: SoftLimit | None = None

    def _products(self) -> Floats:
        return (self.loadings[:, :, None] * self.loadings[:, None]).reshape(len(self.means), -1)

    def _given(self, rows: CensoredRows, sites: Floats) -> RowPosterior:
        """Condition on the observed cells, and on the sites' precisions and weighted means."""
        seen = ~np.isnan(rows.table)
        count, rank = len(seen), self.loadings.shape[1]
        noise = self.noise / rows.weights
        products = self._products()
        openness = ~seen / (1 + noise * sites[0])
        precisions = np.where(seen, 1 / noise, sites[0] * openness)
        pulls = (sites[1] - sites[0] * self.means) * openness
        pulls = np.where(seen, (rows.table - self.means) / noise, pulls)
        information = (precisions @ products).reshape(count, rank, rank) + np.eye(rank)
        covariances = np.linalg.inv(information)
        factors = (covariances @ (pulls @ self.loadings)[..., None])[..., 0]
        signals = factors @ self.loadings.T
        variances = covariances.reshape(count, -1) @ products.T
        means = self.means + openness * signals + noise * pulls
        moments = np.stack([means, openness * (openness * variances + noise)])
        rest = np.maximum(1 - precisions * variances, 1e-9)
        cavity = self.means + (signals - pulls * variances) / rest, variances / rest + noise
        return RowPosterior(factors, covariances, openness, moments, np.stack(cavity))

    def tilted(self, rows: CensoredRows, cavity: Floats) -> Floats:
        """Return each cell's mean and variance given its own limits, and their log probability."""
        out = np.concatenate([cavity, np.zeros((1, *rows.table.shape))])
        means, variances = cavity[:, rows.is_hard]
        shifts, ratios, log_mass = truncated_moments(
            *(rows.ends[:, rows.is_hard] - means) / variances**0.5
        )
        out[:, rows.is_hard] = means + shifts * variances**0.5, variances * ratios, log_mass
        if self.soft_limit is not None:
            cols = np.nonzero(rows.is_soft)[1]
            out[:, rows.is_soft] = self.soft_limit.moments(cols, *cavity[:, rows.is_soft])
        return out

    def swept(self, rows: CensoredRows, sites: Floats) -> RowPosterior:
        """Move the `sites` in place, towards those that match the tilted moments."""
        cavity, limited = self._given(rows, sites).cavity, rows.is_hard | rows.is_soft
        means, variances = cavity[:, limited]
        new_means, new_variances, _ = self.tilted(rows, cavity)[:, limited]
        precisions = np.clip(1 / new_variances - 1 / variances, 0, 1e6)
        matched = np.stack(
            [precisions, new_means * (precisions + 1 / variances) - means / variances]
        )
        sites[:, limited] += _DAMPING * (matched - sites[:, limited])
        return self._given(rows, sites)

    def posterior(self, rows: CensoredRows) -> RowPosterior:
        """Return the posterior of new rows. It takes a fixed number of sweeps, so each is alone."""
        sites = np.zeros((2, *rows.table.shape))
        for _ in range(_SWEEPS):
            found = self.swept(rows, sites)
        return found

    def standardised_draws(self, posterior: RowPosterior, rng: np.random.Generator) -> Floats:
        """Draw the cells from their joint Gaussian posterior, with mean 0 and variance 1."""
        draws = rng.standard_normal((*posterior.factors.shape, 1))
        signals = (np.linalg.cholesky(posterior.covariances) @ draws)[..., 0] @ self.loadings.T
        noise = np.sqrt(posterior.openness * self.noise) * rng.standard_normal(signals.shape)
        return (posterior.openness * signals + noise) / np.sqrt(posterior.moments[1] + 1e-300)

    def m_step(self, posterior: RowPosterior, weights: Floats) -> "CensoredFactors":
        """Regress each column on the factors, and restandardise those (Liu, Rubin and Wu, 1998)."""
        factors, covariances, openness, (values, variances), _ = posterior
        count, rank = factors.shape
        terms = np.column_stack([factors - factors.mean(axis=0), np.ones(count)])
        products = terms[:, :, None] * terms[:, None]
        products[:, :rank, :rank] += covariances
        grams = np.tensordot(weights.T, products, 1)
        shared = np.tensordot(openness.T, covariances, 1)
        crossed = (weights * values).T @ terms
        crossed[:, :rank] += (shared @ self.loadings[..., None])[..., 0]
        # Each factor's loadings have a normal prior of their own size, and the mean a flat one.
        ridges = self.noise[:, None] / (np.mean(self.loadings**2, axis=0) + 1 / count)
        priors = np.pad(ridges, [(0, 0), (0, 1)])[..., None] * np.eye(rank + 1)
        slopes = np.linalg.solve(grams + priors, crossed[..., None])
        explained = np.vecdot(slopes[..., 0], 2 * crossed - (grams @ slopes)[..., 0])
        squares = np.sum(weights * (values**2 + variances), axis=0) - explained
        loadings, means = slopes[:, :rank, 0], slopes[:, rank, 0]
        informed = np.maximum(np.sum(1 - openness, axis=0), 1)
        # Fitted loadings leave too little noise, and err on new cells by about as much again.
        squares *= 1 + np.minimum((rank + 1) / informed, 0.5) * informed / count
        noise = (squares + _PRIOR_ROWS * np.median(squares) / count) / (count + _PRIOR_ROWS)
        if rank:
            loadings = loadings @ np.linalg.cholesky(products[:, :rank, :rank].mean(axis=0))
            loadings = loadings @ eigh(loadings.T @ loadings)[1]
        return replace(self, means=means, loadings=loadings, noise=np.maximum(noise, _LEAST_NOISE))

    def check_shapes(self, columns: int) -> None:
        expect(self, means=(columns,), loadings=(columns, None), noise=(columns,))
        if self.soft_limit is not None:
            expect(self.soft_limit, limits=(columns,))


class CensoredFit(NamedTuple):
    """A model, and each column's log likelihood given the others."""

    model: CensoredFactors
    log_likelihoods: Floats


def fit_censored(
    rows: CensoredRows, start: CensoredFactors, offsets: Floats | None, steps: int = _MOST_STEPS
) -> CensoredFit:
    """Alternate sweeps over the sites and M-steps. With no `offsets`, a soft limit is fixed."""
    model, sites, last = start, np.zeros((2, *rows.table.shape)), 0.0
    limited, seen = rows.is_hard | rows.is_soft, ~np.isnan(rows.table)
    observed = np.nonzero(seen)[1], rows.table[seen]
    for _ in range(steps):
        posterior, soft = model.swept(rows, sites), model.soft_limit
        if soft is not None and offsets is not None:
            cavity = posterior.cavity[:, rows.is_soft]
            gaps = np.nonzero(rows.is_soft)[1], cavity[0], cavity[1]
            soft = soft.improved(gaps, observed, offsets)
        model = replace(model.m_step(posterior, rows.weights), soft_limit=soft)
        means = posterior.moments[0][limited]
        if np.sum((means - last) ** 2) <= _SETTLED**2 * len(means):
            break
        last = means
    (means, variances), logs = posterior.cavity, model.tilted(rows, posterior.cavity)[2]
    logs[seen] = (log_density((rows.table - means) / variances**0.5) - np.log(variances) / 2)[seen]
    if model.soft_limit is not None:
        logs[seen] += model.soft_limit.log_chances(*observed)
    return CensoredFit(model, logs.sum(axis=0))


def independent_start(rows: CensoredRows) -> CensoredFactors:
    """Return independent standard columns, with any soft limit at their lowest values."""
    width, soft = rows.table.shape[1], None
    if rows.is_soft.any():
        least = np.fmin.reduce(rows.table, axis=0, initial=0)
        limits = np.where(
            rows.is_soft.any(axis=0),
            np.nan_to_num(least) / 2 + rows.is_soft.mean(axis=0) - 0.5,
            least - 1,
        )
        soft = SoftLimit(limits, 0.5, 0.02 * float(rows.is_soft.mean()))
    return CensoredFactors(np.zeros(width), np.empty((width, 0)), np.ones(width), soft)


def with_factors(independent: CensoredFactors, rows: CensoredRows) -> CensoredFactors:
    """Add the principal components that stand above the noise, or all that ample rows can fix."""
    (count, width), scales = rows.table.shape, np.sqrt(independent.noise)
    filled = (independent.posterior(rows).moments[0] - independent.means) / scales
    _, values, directions = svd(filled / count**0.5)
    edge, rank = (1 + (width / count) ** 0.5) ** 2, 0
    for _ in range(3):
        rest = np.sum(values[rank:] ** 2) / max(width - rank, 1) / max(1 - rank / count, 0.1)
        rank = int(np.count_nonzero(values**2 > edge * rest))
    rank = min(
        max(rank + _SPARE_RANK * (count > width), min(count // 15, 6)),
        width - 1,
        count // 3,
        _MOST_RANK,
    )
    loadings = 0.9 * directions[:rank].T * values[:rank]
    noise = np.maximum(1 - np.sum(loadings**2, axis=1), 0.05)
    return replace(independent, loadings=scales[:, None] * loadings, noise=scales**2 * noise)
