"""The model behind multiple imputations, refitted to a resample of the rows for each.

This is EM with the bootstrap (Honaker and King, 2010), with Bayesian weights (Rubin, 1981). The
fill's own model is shrunk to predict well, which would flatten weak effects. This one is barely
shrunk, and is chosen by the density that it gives to held-out rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...distributions.normal_scores import NormalScores
from ...selection import Candidate, HeldOut, Race, row_folds
from ...solvers.learned.curve import CURVE_BASIS, along_column, bending_column
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.mixture_em import Shrinkage, Splitter, fit_mixture, fit_mixtures
from .candidates import MixtureModel, PreparedRows, blocks
from .trials import MixtureFits, em_slowdown

_FEWEST_ROWS, _ROWS_PER_COLUMN = 20, 2  # With fewer, a full covariance needs the fill's shrinkage.
_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 3000, 20  # Enough to tell the shapes apart.
_SIZES = 2, 3, 5, 8, 16, 32, 64  # Close together at first, where one more component matters most.
_ROWS_EACH, _POOLED_ROWS = 12, 0.5  # A component needs rows of its own, and borrows some a column.
_DOF = 6.0  # Heavy tails, and still a finite kurtosis.
_SKEWED = 0.5  # A column with less skewness, or with no more than chance gives, is left as it is.
_SHRINKAGE_RATIO, _MOST_ON_PATH = 0.1, 10  # By decades, down to exact relations between columns.
_GAIN = 0.998  # A thousandth of a nat for a cell is not worth a costlier model.
# A step of EM leaves the fraction of missing information, often a half, of the way still to go.
# Large tables can afford only a few.
_STEPS, _FEW_STEPS, _LARGE = 14, 5, 20_000
_RIDGES = 0.01, 0.1, 1.0  # Of a column's variance: the noise that blurs a model, by decades.


class _Split(NamedTuple):
    """A fold's rows to fit and to score, with any transform that was fitted to the former."""

    train: PreparedRows
    test: PreparedRows
    transform: NormalScores | None


def has_enough_rows(table: Floats) -> bool:
    """Say whether a table is long enough for a `BootstrapMixture`."""
    return len(table) >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * table.shape[1])


class BootstrapFit(NamedTuple):
    """One draw of the distribution of a table's rows, which was fitted to `size` of them.

    Where columns are redundant, a mixture has almost no variance across the relations between them.
    A row that breaks one, by a drawn level or a slip, then lies many deviations out, and a Student
    distribution widens all its draws by as much. Such a row is drawn from a blurred copy if that is
    `size` times likelier, much as with the noise component of Banfield and Raftery (1993).
    """

    model: MixtureModel
    size: int

    def draws(self, table: Floats, rng: np.random.Generator) -> Floats:
        """Draw each row's gaps once, given its observed cells."""
        mixture, transform = self.model.mixture, self.model.transform
        if np.linalg.eigvalsh(mixture.scale_matrices).min() > min(_RIDGES):  # None is redundant.
            return self.model.draws(PreparedRows(table), rng)
        rows = PreparedRows(table).after(transform)
        ways = [mixture, *map(mixture.merged, _RIDGES)]
        log_odds = np.array([way.row_log_densities(rows) for way in ways])
        log_odds[0] += math.log(self.size)
        likeliest, out = log_odds.argmax(axis=0), np.empty(table.shape)
        for at in np.unique(likeliest).tolist():
            own = PreparedRows(table[likeliest == at])
            out[likeliest == at] = MixtureModel(ways[at], transform).draws(own, rng)
        return out


class BootstrapMixture:
    """An approximate posterior of the distribution of a table's rows, with standardised columns.

    Only the first `width` columns are drawn, and any others are scores for levels. No mixture with
    over `most_components` is tried.
    """

    def __init__(self, table: Floats, width: int, most_components: int, seed: int) -> None:
        table = table[~np.isnan(table[:, :width]).all(axis=1)]
        steps = (_FEW_STEPS if table.size > _LARGE else _STEPS) * em_slowdown(table)
        wanted = max(_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN * table.shape[1])
        sample = table[np.random.default_rng(seed).permutation(len(table))[:wanted]]
        ways = _splits(sample, width, seed)
        searches = (_best(splits, width, most_components, steps, seed) for splits in ways)
        models, self._shrinkage, _ = min(searches, key=lambda each: each.mse).fits
        self._steps, self._starts = steps, []
        seeded = len(models[0].mixture.means) > 1 and self._shrinkage.mean_basis is None
        for model in models if seeded else models[:1]:
            rows = [PreparedRows(table[block]).after(model.transform) for block in blocks(table)]
            mixture = fit_mixture(rows, model.mixture, self._shrinkage, 2 * steps).mixture
            self._starts.append((replace(model, mixture=mixture), rows))
        # Each variance is understated by the mean leverage: by the fit, and again by resampling.
        gaps = np.isnan(table[:, :width]).sum(axis=0) + 1e-9
        observed = len(table) - np.average(gaps, weights=gaps)
        self._inflation = (1 + min(table.shape[1] / observed, 0.5)) ** 2

    def draw(self, rng: np.random.Generator) -> BootstrapFit:
        """Return the model as refitted to randomly weighted rows."""
        model, rows = self._starts[rng.integers(len(self._starts))]
        law = 1 / self._inflation, self._inflation  # A mean of 1, and the inflation as a variance.
        weights: list[Floats] = [rng.gamma(*law, len(block.values)) for block in rows]
        fit = fit_mixture(rows, model.mixture, self._shrinkage, self._steps, row_weights=weights)
        inflated = self._inflation * fit.mixture.scale_matrices
        model = replace(model, mixture=replace(fit.mixture, scale_matrices=inflated))
        return BootstrapFit(model, sum(map(len, weights)))


def _splits(table: Floats, width: int, seed: int) -> Iterator[list[_Split]]:
    """Yield the folds as they are and then, if any column is skewed, with normal scores for it."""
    folds = row_folds(len(table), seed)
    plain = [_Split(PreparedRows(table[a]), PreparedRows(table[b]), None) for a, b in folds]
    yield plain
    counts = np.maximum(np.count_nonzero(~np.isnan(table), axis=0), 1)
    skewed = np.abs(np.nansum(table**3, axis=0) / counts) > _SKEWED + 2 * np.sqrt(6 / counts)
    skewed[width:] = False
    if skewed.any():
        knots = 2 + round(len(table) ** (1 / 3))  # As many as a histogram would have bins.
        fits = (NormalScores.fit(split.train.table, skewed * 1.0, knots) for split in plain)
        yield [split._replace(transform=fit) for split, fit in zip(plain, fits, strict=True)]


def _best(
    splits: list[_Split], width: int, most: int, steps: int, seed: int
) -> Candidate[MixtureFits]:
    """Return the likeliest of a Gaussian, a Student distribution, a curve, and larger mixtures."""
    training = [split.train.after(split.transform) for split in splits]
    (count, columns), tests = splits[0].train.table.shape, [split.test for split in splits]
    cells = sum(np.count_nonzero(~np.isnan(test.table[:, :width])) for test in tests)
    jacobian = sum(s.transform.log_jacobians(s.test.table).sum() for s in splits if s.transform)

    # Scores take few values, so their own density would reward components for nothing.
    levels = [PreparedRows(np.where(np.arange(columns) < width, np.nan, x.table)) for x in tests]

    def log_likelihood(mixture: Mixture, rows: PreparedRows, split: _Split) -> float:
        return mixture.e_step(rows.after(split.transform)).log_likelihood

    def scored(mixtures: list[Mixture], shrinkage: Shrinkage) -> Candidate[MixtureFits]:
        # A curve is tried only once a test has found a bend, so it is not charged for its terms.
        models, total = [], float(jacobian) + (0 if shrinkage.mean_basis is None else 2 * columns)
        for mixture, split, given in zip(mixtures, splits, levels, strict=True):
            models.append(MixtureModel(mixture, split.transform))
            total += log_likelihood(mixture, split.test, split)
            total -= log_likelihood(mixture, given, split) if width < columns else 0
        # The race is on squared errors, so this is the error that would have the same density.
        error = math.exp(min(-total / cells, 100))
        return Candidate(MixtureFits(models, shrinkage), HeldOut(np.zeros(1), np.array([error])))

    def advanced(fits: MixtureFits, shrinkage: Shrinkage, dof: float) -> Candidate[MixtureFits]:
        starts = [replace(model.mixture, degrees_of_freedom=dof) for model in fits.models]
        runs = fit_mixtures([[rows] for rows in training], starts, shrinkage, steps)
        return scored([run.mixture for run in runs], shrinkage)

    # This shrinkage fades as the rows come to outnumber the covariances, and then only falls.
    race, strength = Race[MixtureFits](_GAIN, patience=1), columns**2 / count
    fits = MixtureFits(
        [MixtureModel(Mixture.standard_normal(columns), None)] * len(splits), Shrinkage(0)
    )
    for _ in range(_MOST_ON_PATH):
        fits = race.enter(advanced(fits, Shrinkage(strength), math.inf)).fits
        if race.is_over:
            break
        strength *= _SHRINKAGE_RATIO
    shrinkage = replace(race.best.fits.shrinkage, to_pooled=_POOLED_ROWS * columns + 1)
    gaussians = [model.mixture for model in race.best.fits.models]
    race.enter(advanced(race.best.fits, shrinkage, _DOF))
    wholes, (train, test, transform) = race.best.fits.models, splits[0]
    rows = np.vstack([train.table, test.table])
    column = bending_column(gaussians[0], transform.forward(rows) if transform else rows)
    if column is not None and column < width:
        curves = [MixtureModel(along_column(gaussian, column), None) for gaussian in gaussians]
        curved = replace(shrinkage, mean_basis=CURVE_BASIS)
        race.enter(advanced(MixtureFits(curves, curved), curved, math.inf))
    race.patience, race.idle = 2, 0
    splitter = Splitter([whole.mixture for whole in wholes], training)
    for size in _SIZES:
        if race.is_over or size > min(most, count / max(_ROWS_EACH, columns)):
            break
        race.enter(scored(splitter.mixtures(size, shrinkage, 2 * steps, seed), shrinkage))
    return race.best
