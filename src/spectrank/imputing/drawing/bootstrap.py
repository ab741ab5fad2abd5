"""A posterior of the distribution of a table's rows, by refitting a mixture to resamples of them.

This is EM with the bootstrap (Honaker and King, 2010), with Bayesian weights (Rubin, 1981). The
fill's own mixtures are shrunk to predict well, which would flatten weak effects. This one is barely
shrunk, and is chosen by the density that it gives to held-out rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.normal_scores import NormalScores
from ...models.mixture import MixtureModel, sort_by_pattern
from ...models.model import Generative, Model
from ...models.transformed import Transformed
from ...selection.holdout import row_folds
from ...selection.racing import Candidate, Race
from ...selection.scores import HeldOut
from ...selection.table.mixtures import sort_in_blocks, sort_rows
from ...selection.table.work import em_slowdown
from ...solvers.learned.curve import CURVE_BASIS, along_column, bending_column
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.mixture_em import Shrinkage, Splitter, fit_mixture, fit_mixtures
from ...tables.cells import Cells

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


class _RowSplit(NamedTuple):
    """A fold's rows to fit and to score, with any transform that was fitted to the former."""

    train: Cells
    test: Cells
    transform: NormalScores | None = None


class _Shape(NamedTuple):
    """One kind of mixture as fitted to each of some `splits`, under one `shrinkage`."""

    mixtures: list[Mixture]
    shrinkage: Shrinkage
    splits: list[_RowSplit]


@dataclass(frozen=True, eq=False)
class BlurredMixture(Generative):
    """A `mixture` that was fitted to `size` rows, with blurred copies for the rows that it misses.

    Where columns are redundant, a mixture has almost no variance across the relations between them.
    A row that breaks one, by a drawn level or a slip, then lies many deviations out, and a Student
    distribution widens all its draws by as much. Such a row is given to a blurred copy if that is
    `size` times likelier, much as with the noise component of Banfield and Raftery (1993).
    """

    mixture: Mixture
    size: int

    @property
    def name(self) -> str:
        return MixtureModel(self.mixture).name

    def _assign(self, cells: Cells) -> Iterator[tuple[Mask | slice, Cells, Model]]:
        """Yield each group of rows, by position and as cells, with the model that takes it."""
        if np.linalg.eigvalsh(self.mixture.scale_matrices).min() > min(_RIDGES):
            yield slice(None), cells, MixtureModel(self.mixture)
            return
        copies = [self.mixture, *map(self.mixture.merged, _RIDGES)]
        log_odds = np.array([copy.row_log_densities(sort_by_pattern(cells)) for copy in copies])
        log_odds[0] += math.log(self.size)
        likeliest = log_odds.argmax(axis=0)
        for at in np.unique(likeliest).tolist():
            yield likeliest == at, cells.take(likeliest == at), MixtureModel(copies[at])

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        moments = np.empty((1 + with_variance, *cells.values.shape))
        for rows, group, model in self._assign(cells):
            moments[:, rows] = model.moments(group, with_variance)
        return moments

    def draw(self, cells: Cells, rng: np.random.Generator) -> Floats:
        draws = np.empty(cells.values.shape)
        for rows, group, model in self._assign(cells):
            draws[rows] = model.draw(group, rng)
        return draws

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.mixture.check_shapes(columns)


class MixtureBootstrap:
    """The bootstrap of a standardised `table`, with at most `most_components` in its mixture.

    Shapes are judged by their density in the columns that are scored, given the others. Rows that
    share one of any `groups` are held out together.

    Attributes:
        gain: The nats by which the chosen shape beat every single Gaussian, on the held-out rows.
    """

    def __init__(
        self,
        table: Floats,
        is_scored: Mask,
        groups: Integers | None,
        most_components: int,
        seed: int,
    ) -> None:
        self._rows = ~np.isnan(table[:, is_scored]).all(axis=1)
        cells = replace(Cells.of(table), groups=groups).take(self._rows)
        self._steps = _FEW_STEPS if cells.values.size > _LARGE else _STEPS
        self._steps *= em_slowdown(cells.values)
        wanted = max(_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN * cells.width)
        sample = cells.take(np.random.default_rng(seed).permutation(len(cells))[:wanted])
        searches = [
            _ShapeSearch(splits, is_scored, self._steps)
            for splits in _split_rows_twice(sample, is_scored, seed)
        ]
        best = min((search.run(most_components, seed) for search in searches), key=lambda x: x.mse)
        gaussian = min(search.gaussian.mse for search in searches)
        self.gain = searches[0].cells * math.log(gaussian / best.mse) / 2
        mixtures, self._shrinkage, splits = best.fits
        # Mixtures differ by their seeds, which is part of the doubt about them.
        has_seeds = len(mixtures[0].means) > 1 and self._shrinkage.mean_basis is None
        self._starts = []
        for mixture, split in zip(mixtures if has_seeds else mixtures[:1], splits, strict=False):
            rows = sort_in_blocks(cells, split.transform)
            mixture = fit_mixture(rows, mixture, self._shrinkage, 2 * self._steps).mixture
            self._starts.append((mixture, split.transform, rows))
        # Each variance is understated by the mean leverage: by the fit, and again by resampling.
        gaps = cells.gaps[:, is_scored].sum(axis=0)
        # This is how many values there are in the column of a typical gap.
        observed = np.average(len(cells) - gaps, weights=gaps + 1e-9)
        self._inflation = (1 + min(cells.width / observed, 0.5)) ** 2

    def draw_model(self, rng: np.random.Generator, table: Floats | None = None) -> Model:
        """Return the mixture as refitted to randomly weighted rows, of any later `table`."""
        start, transform, rows = self._starts[rng.integers(len(self._starts))]
        if table is not None:
            rows = sort_in_blocks(Cells.of(table[self._rows]), transform)
        law = 1 / self._inflation, self._inflation  # A mean of 1, and the inflation as a variance.
        weights: list[Floats] = [rng.gamma(*law, len(block.values)) for block in rows]
        mixture = fit_mixture(
            rows, start, self._shrinkage, self._steps, row_weights=weights
        ).mixture
        return self._as_model(mixture, transform)

    @property
    def model(self) -> Model:
        """This is the mixture as fitted to the rows themselves."""
        return self._as_model(*self._starts[0][:2])

    def _as_model(self, mixture: Mixture, transform: NormalScores | None) -> Model:
        inflated = replace(mixture, scale_matrices=self._inflation * mixture.scale_matrices)
        model = BlurredMixture(inflated, int(self._rows.sum()))
        return model if transform is None else Transformed(transform, model)


def find_skewed(table: Floats) -> Mask:
    """Mark the clearly skewed columns of a standardised table."""
    counts = np.maximum(np.count_nonzero(~np.isnan(table), axis=0), 1)
    skewness = np.abs(np.nansum(table**3, axis=0) / counts)
    return skewness > _SKEWED + 2 * np.sqrt(6 / counts)


def count_knots(rows: int) -> int:
    """Return how many knots a map to normal scores gets: as many as a histogram would have bins."""
    return 2 + round(math.cbrt(rows))


def _split_rows_twice(cells: Cells, is_scored: Mask, seed: int) -> Iterator[list[_RowSplit]]:
    """Yield the folds as they are and then, if any column is skewed, with normal scores for it."""
    plain = [
        _RowSplit(cells.take(train), cells.take(test))
        for train, test in row_folds(len(cells), seed, cells.groups)
    ]
    yield plain
    if (is_skewed := find_skewed(cells.values) & is_scored).any():
        knots = count_knots(len(cells))
        yield [
            split._replace(transform=NormalScores.fit(split.train.values, is_skewed * 1.0, knots))
            for split in plain
        ]


class _ShapeSearch:
    """The search among a Gaussian, a Student distribution, a curve and larger mixtures.

    Attributes:
        cells: How many held-out values are scored.
        gaussian: The best single Gaussian, once it has run.
    """

    gaussian: Candidate[_Shape]

    def __init__(self, splits: list[_RowSplit], is_scored: Mask, steps: int) -> None:
        self._splits = splits
        self._is_scored = is_scored
        self._steps = steps
        self._training = [sort_rows(split.train, split.transform) for split in splits]
        self._count, self._columns = splits[0].train.values.shape
        self._levels = [
            split.test.with_values(np.where(is_scored, np.nan, split.test.values))
            for split in splits
        ]
        self.cells = sum(int(np.sum(~split.test.gaps & is_scored)) for split in splits)
        jacobians = (x.transform.log_jacobians(x.test.values).sum() for x in splits if x.transform)
        self._log_jacobian = float(sum(jacobians))

    def run(self, most_components: int, seed: int) -> Candidate[_Shape]:
        """Return the shape under which the held-out rows are likeliest."""
        race = Race[_Shape](_GAIN, patience=1)
        # This shrinkage fades as the rows come to outnumber the covariances, and then only falls.
        strength = self._columns**2 / self._count
        mixtures = [Mixture.standard_normal(self._columns)] * len(self._splits)
        for _ in range(_MOST_ON_PATH):
            mixtures = race.enter(self._advance(mixtures, Shrinkage(strength))).fits.mixtures
            if race.is_over:
                break
            strength *= _SHRINKAGE_RATIO
        self.gaussian = race.best
        gaussians = race.best.fits.mixtures
        shrinkage = replace(race.best.fits.shrinkage, to_pooled=_POOLED_ROWS * self._columns + 1)
        race.enter(
            self._advance([replace(x, degrees_of_freedom=_DOF) for x in gaussians], shrinkage)
        )
        splitter = Splitter(race.best.fits.mixtures, self._training, seed)
        if (column := self._find_bend(gaussians[0])) is not None:
            curves = [along_column(gaussian, column) for gaussian in gaussians]
            race.enter(self._advance(curves, replace(shrinkage, mean_basis=CURVE_BASIS)))
        race.patience, race.idle = 2, 0
        most = min(most_components, self._count / max(_ROWS_EACH, self._columns))
        for size in _SIZES:
            if race.is_over or size > most:
                break
            mixtures = splitter.mixtures(size, shrinkage, 2 * self._steps)
            race.enter(self._score(mixtures, shrinkage))
        return race.best

    def _find_bend(self, gaussian: Mixture) -> int | None:
        train, test, transform = self._splits[0]
        table = np.vstack([train.values, test.values])
        column = bending_column(gaussian, transform.forward(table) if transform else table)
        return column if column is not None and self._is_scored[column] else None

    def _advance(self, starts: list[Mixture], shrinkage: Shrinkage) -> Candidate[_Shape]:
        runs = fit_mixtures([[rows] for rows in self._training], starts, shrinkage, self._steps)
        return self._score([run.mixture for run in runs], shrinkage)

    def _score(self, mixtures: list[Mixture], shrinkage: Shrinkage) -> Candidate[_Shape]:
        total = self._log_jacobian
        if shrinkage.mean_basis is not None:
            # A test has already found the bend, so give back the nats that fitting it would cost.
            total += 2 * self._columns
        for mixture, split, levels in zip(mixtures, self._splits, self._levels, strict=True):
            total += mixture.row_log_densities(sort_rows(split.test, split.transform)).sum()
            # Scores take few values, so their own density would reward components for nothing.
            if not self._is_scored.all():
                total -= mixture.row_log_densities(sort_rows(levels, split.transform)).sum()
        # The race is on squared errors, so this is the error that would have the same density.
        error = math.exp(min(-total / self.cells, 100))
        shape = _Shape(mixtures, shrinkage, self._splits)
        return Candidate(shape, HeldOut(np.zeros(1), np.array([error])))
