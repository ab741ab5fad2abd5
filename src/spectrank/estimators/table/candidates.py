"""The kinds of model that can fill a table's rows. They all see standardised columns."""

from dataclasses import dataclass

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.normal_scores import NormalScores
from ...kernels.arrays import Namespace
from ...kernels.gaps import RowsByPattern
from ...solvers.learned.factor_prior import FactorPrior
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.posterior import Posterior
from ...solvers.learned.side_update import folded_in
from ...storage.records import stored
from .design.design import Design
from .linked import LinkedFactors
from .weights import CellWeights, by_row, tempered, widened

# A block is 8 MB of cells at most, and a mixture's responsibilities for its rows 16 MB.
_BLOCK_CELLS, _MOST_BLOCK_ROWS = 1 << 20, 1 << 15


def blocks(table: Floats | Mask, copies: int = 1) -> list[slice]:
    """Return ranges of rows that bound the memory in use, when each is held `copies` times."""
    length = min(1 + _BLOCK_CELLS // (copies * max(table.shape[1], 1)), _MOST_BLOCK_ROWS)
    return [slice(start, start + length) for start in range(0, len(table), length)]


class PreparedRows:
    """A table with NaN in its gaps, which is transformed and sorted once for all the models.

    Any `weights` have the shape of the table, and any `codes` are those of its rows' categories.
    If only some gaps are `asked` about, by their rows and columns, a model may skip the others.
    """

    def __init__(
        self,
        table: Floats,
        xp: Namespace = np,
        weights: CellWeights | None = None,
        codes: Integers | None = None,
        asked: Integers | None = None,
    ) -> None:
        self.table, self._xp, self.weights, self.codes = table, xp, weights, codes
        self.asked = asked
        self._designed: dict[Design, PreparedRows] = {}
        self.precise = table if weights is None else np.where(weights.vague, np.nan, table)
        """This is the table as a mixture sees it, since that cannot weigh a cell."""
        self._sorted: dict[NormalScores | None, RowsByPattern] = {}

    def holding(self, columns: Floats) -> "PreparedRows":
        """Return the same rows with the `columns` of a design."""
        return PreparedRows(
            columns, self._xp, widened(self.weights, columns.shape[1]), None, self.asked
        )

    def under(self, design: Design) -> "PreparedRows":
        """Return the rows as `design` maps them."""
        if design not in self._designed:
            self._designed[design] = self.holding(design.forward(self.table, self.codes))
        return self._designed[design]

    def after(self, transform: NormalScores | None) -> RowsByPattern:
        """Return the rows after `transform`, if any, sorted by their pattern of gaps."""
        if transform not in self._sorted:
            table = transform.forward(self.precise) if transform else self.precise
            self._sorted[transform] = RowsByPattern(table, self._xp)
        return self._sorted[transform]


@stored("mixture_model", "mixture transform is_spiked")
@dataclass(frozen=True, eq=False)
class MixtureModel:
    """A model in which the rows follow a `mixture`, after any normalising `transform`."""

    mixture: Mixture
    transform: NormalScores | None
    is_spiked: bool = False
    """This says whether it was fitted with a covariance that is low-rank plus diagonal."""

    def conditional_moments(self, rows: PreparedRows, with_variance: bool) -> Floats:
        """Return each gap's mean, and its variance at least if asked, along a first axis."""
        if self.transform is None:
            return self.mixture.conditional_moments(rows.after(None), with_variance)
        moments = self.mixture.conditional_moments(rows.after(self.transform), True)
        return self.transform.moments(
            moments, np.isnan(rows.precise) if rows.asked is None else rows.asked
        )

    def draws(self, rows: PreparedRows, rng: np.random.Generator) -> Floats:
        """Draw each row's gaps once, given its observed cells."""
        if self.transform is None:
            return self.mixture.draws(rows.table, rng)
        return self.transform.inverse(self.mixture.draws(self.transform.forward(rows.table), rng))

    @property
    def name(self) -> str:
        count = len(self.mixture.proportions)
        name = "one Gaussian" if self.mixture.is_gaussian else "one Student distribution"
        name = f"a mixture of {count}" if count > 1 else name
        name = "a factor analysis" if self.is_spiked else name
        return name if self.transform is None else f"{name} on unskewed columns"


@stored("factor_model", "columns row_prior degrees_of_freedom noise_variance weight_floor")
@dataclass(frozen=True, eq=False)
class FactorModel:
    """A factor analysis of the rows, whose covariance is low-rank plus diagonal.

    Its methods are those of `MixtureModel`.

    Attributes:
        columns: The posterior of each column's loadings, mean and noise level.
        row_prior: The prior on a row's factors.
        degrees_of_freedom: How many cells the gamma prior on a row's noise weight is worth.
        noise_variance: The noise's variance where the row's and column's noise weights are 1.
        weight_floor: This is added to the variance that each cell's weight stands for.
    """

    columns: Posterior
    row_prior: FactorPrior
    degrees_of_freedom: float
    noise_variance: float
    weight_floor: float = 0.0

    def _row_posterior(self, table: Floats, weights: CellWeights | None = None) -> Posterior:
        entries = by_row(table, tempered(weights, self.weight_floor))
        dof = self.degrees_of_freedom
        return folded_in(entries, [], self.row_prior, dof, self.columns, self.noise_variance)

    def _values(self, factors: Floats) -> Floats:
        means = self.columns.means
        return factors[:, :-1] @ means[:, :-1].T + means[:, -1]

    def _noise_variances(self, rows: Posterior) -> Floats:
        return self.noise_variance / np.outer(rows.noise_weights, self.columns.noise_weights)

    def conditional_moments(self, rows: PreparedRows, with_variance: bool) -> Floats:
        posterior = self._row_posterior(rows.table, rows.weights)
        means = self._values(posterior.means)
        if not with_variance:
            return means[None]
        variances = posterior.all_variances(self.columns) + self._noise_variances(posterior)
        return np.stack([means, variances])

    def draws(self, rows: PreparedRows, rng: np.random.Generator) -> Floats:
        posterior = self._row_posterior(rows.table)
        values = self._values(posterior.draws(rng))
        return values + np.sqrt(self._noise_variances(posterior)) * rng.standard_normal(
            values.shape
        )

    @property
    def name(self) -> str:
        return f"a factor model of rank {self.columns.rank}"


@stored("designed_model", "design model")
@dataclass(frozen=True, eq=False)
class DesignedModel:
    """A `model` of the columns of a `design`, which answers for the table's own.

    Its methods are those of `MixtureModel`.
    """

    design: Design
    model: MixtureModel | FactorModel

    def conditional_moments(self, rows: PreparedRows, with_variance: bool) -> Floats:
        scale, width = self.design.log_scale, rows.table.shape[1]
        moments = self.model.conditional_moments(
            rows.under(self.design), with_variance or bool(scale)
        )
        return scale.moments(moments[..., :width]) if scale else moments[..., :width]

    def draws(self, rows: PreparedRows, rng: np.random.Generator) -> Floats:
        draws = self.model.draws(rows.under(self.design), rng)[:, : rows.table.shape[1]]
        return self.design.log_scale.inverse(draws) if self.design.log_scale else draws

    @property
    def name(self) -> str:
        return self.model.name + self.design.words


RowModel = MixtureModel | FactorModel | LinkedFactors | DesignedModel


def designed(design: Design | None, model: RowModel) -> RowModel:
    """Return a `model` of the columns of any `design` as one of the table's own."""
    if design is None:
        return model
    assert isinstance(model, MixtureModel | FactorModel)
    return DesignedModel(design, model)


def is_on_log_scale(model: RowModel) -> bool:
    return isinstance(model, DesignedModel) and model.design.log_scale is not None
