"""The posterior for rows that can speak for themselves: a mixture, refitted for each imputation."""

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.zero_mass import has_many_zeros
from ...losses import Likelihood
from ...models.categories.level_scores import MOST_SCORES, LevelCoding, find_crossed
from ...models.mixture import MixtureModel
from ...models.model import Model, standard_scores
from ...selection.table.work import affords_mixtures
from ...tables.cells import Cells
from ..number_model import NumberModel
from .bootstrap import MixtureBootstrap
from .clusters import MOST_COLUMNS, ClusterSampler
from .posterior import DrawGaps, ParameterPosterior
from .recalibration import Recalibration
from .strata import StratifiedBootstrap, find_strata
from .two_parts import TwoParts

_FEWEST_ROWS, _ROWS_PER_COLUMN = 20, 2  # With fewer, a full covariance needs the fill's shrinkage.
_ROWS_PER_SCORE = 8  # A short table's model can afford only some of its categories.
_CLEAR_NATS = 8.0  # On the held-out clusters, in all.
_FEWEST_COMPONENTS = 8  # A shape can matter to the draws though it did not to the fill.


class RefittedPosterior(ParameterPosterior):
    """The bootstrap of a mixture of some rows, none of them a copy.

    The mixture sees the standardised numbers, a flag for each column with many zeros, the scores of
    the categories, and a draw of each cluster's levels. Clustered rows that look Gaussian are
    drawn by the clusters' own sampler, which is then exact.
    """

    def __init__(self, model: NumberModel, cells: Cells) -> None:
        self._model = model
        self._groups = cells.groups
        self._clusters: ClusterSampler | None = None
        self._bootstrap: MixtureBootstrap | StratifiedBootstrap | None = None
        mixtures = [part.mixture for part in model.model.walk() if isinstance(part, MixtureModel)]
        self._most = max([_FEWEST_COMPONENTS, *(len(mixture.means) for mixture in mixtures)])
        columns = model.columns
        scaled = columns.standardise(cells).precise_values
        has_zeros = (has_many_zeros(cells.values) & ~model.is_discrete)[columns.varies]
        has_zeros &= _is_long(len(cells), len(has_zeros) + int(has_zeros.sum()))
        origins = columns.forward(np.zeros(cells.width))[columns.varies]
        self._parts = TwoParts(scaled, has_zeros, origins)
        numbers = Cells(
            self._parts.forward(scaled), cells.codes, cells.categories, groups=cells.groups
        )
        self._width = numbers.width
        # It sees the categories even if the fill does not, since a weak effect must not be lost.
        most = min(MOST_SCORES, len(cells) // _ROWS_PER_SCORE)
        if cells.groups is not None:
            most = min(most, MOST_COLUMNS - numbers.width)
        coding = LevelCoding(numbers, most_scores=most, pools=find_crossed(numbers))
        self._scores, design = coding.fit(numbers)
        self._table = design.values
        flags = columns.forward(columns.least + np.array([[0], [1]]))
        flags = np.where(columns.is_flag & ~model.is_discrete, flags, np.nan)[:, columns.varies]
        self._flags = np.hstack([flags, np.tile([[-1], [1]], int(has_zeros.sum()))])

    @classmethod
    def fit(cls, model: NumberModel, cells: Cells, seed: int) -> "RefittedPosterior | None":
        """Return the posterior, or None if the table is too wide for a full covariance."""
        posterior = cls(model, cells)
        return posterior if posterior._start(seed) else None

    def _start(self, seed: int) -> bool:
        """Fit what is to be drawn from, and say whether the table has allowed anything."""
        is_number = np.arange(self._table.shape[1]) < self._width
        if self._groups is None:
            if _affords_bootstrap(self._table):
                self._bootstrap = MixtureBootstrap(self._table, is_number, None, self._most, seed)
        elif self._table.shape[1] <= MOST_COLUMNS:
            self._clusters = ClusterSampler(self._table, self._groups, self._width, seed)
            self._bootstrap = self._try_mixtures(self._clusters, self._groups, is_number, seed)
        if self._bootstrap is not None:
            model = self._bootstrap.model
        elif self._clusters is not None:
            model = self._clusters.gaussian
        else:
            return False
        table = self._add_clusters(self._table, self._groups)
        self._recalibration = Recalibration(
            model, table, self._flags, np.random.default_rng([seed, 3])
        )
        return True

    def _try_mixtures(
        self, clusters: ClusterSampler, groups: Integers, is_number: Mask, seed: int
    ) -> MixtureBootstrap | StratifiedBootstrap | None:
        """Return a bootstrap given the clusters' levels, unless the rows then look Gaussian."""
        table = clusters.with_scores(self._table, groups)
        varies = is_number & ~clusters.is_constant
        if not (varies.any() and _affords_bootstrap(table)):
            return None
        is_scored = np.pad(varies, (0, table.shape[1] - len(varies)))
        departures = clusters.find_departures(self._table, groups)[:, varies]
        if (key := find_strata(self._table, departures, clusters.is_constant)) is not None:
            values = np.unique(self._table[~np.isnan(self._table[:, key]), key])
            return StratifiedBootstrap(key, values, table, is_scored, groups, self._most, seed)
        bootstrap = MixtureBootstrap(table, is_scored, groups, self._most, seed)
        return bootstrap if bootstrap.gain > _CLEAR_NATS else None

    def _add_clusters(self, table: Floats, groups: Integers | None) -> Floats:
        if self._clusters is None or groups is None:
            return table
        add = self._clusters.with_scores if self._bootstrap else self._clusters.with_levels
        return add(table, groups)

    def _draw_model(self, rng: np.random.Generator) -> Model:
        if self._clusters is None:
            assert self._bootstrap is not None
            return self._bootstrap.draw_model(rng)
        self._clusters.advance()
        if self._bootstrap is None:
            return self._clusters.gaussian
        return self._bootstrap.draw_model(rng, self._add_clusters(self._table, self._groups))

    def draw_parameters(self, rng: np.random.Generator) -> DrawGaps:
        model = self._model
        columns = model.columns
        mixture = self._draw_model(rng)

        def draw(cells: Cells) -> Floats:
            scaled = columns.standardise(cells).precise_values
            design = np.hstack([self._parts.forward(scaled), self._scores(cells.codes)])
            design = self._add_clusters(design, cells.groups)
            known = Cells.of(self._recalibration.draw_flags(mixture, design, rng))
            raw = mixture.draw(known, rng)
            wide = np.where(known.gaps, self._recalibration.reshape(raw), known.values)
            draws = self._parts.inverse(wide[:, : self._width])
            noise = rng.standard_normal(cells.values.shape) if (~columns.varies).any() else 0.0
            values = columns.means + columns.deviations * columns.spread_over_all(draws, noise)
            is_zero = columns.spread_over_all(draws, np.nan) == columns.forward(
                np.zeros(cells.width)
            )
            values[is_zero] = 0  # Standardising does not give it back exactly.
            if not isinstance(model.loss, Likelihood):
                return values
            means, variances = mixture.moments(known)[..., : draws.shape[1]]
            discrete = model.values_at(
                columns.inverse(columns.spread_over_all(means)),
                columns.deviations * columns.spread_over_all(np.sqrt(variances), 1.0),
                columns.spread_over_all(
                    standard_scores(raw[:, : draws.shape[1]], means, variances), noise
                ),
                cells.gaps,
            )
            return np.where(model.is_discrete, discrete, values)

        return draw


def _affords_bootstrap(table: Floats) -> bool:
    return _is_long(*table.shape) and affords_mixtures(table, len(table))


def _is_long(rows: int, columns: int) -> bool:
    return rows >= max(_FEWEST_ROWS, _ROWS_PER_COLUMN * columns)
