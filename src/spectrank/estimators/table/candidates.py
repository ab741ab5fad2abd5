"""The models that can fill a table's rows, and their weighted average."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...kernels.arrays import Namespace
from ...kernels.gaps import RowsByPattern
from ...kernels.sparse import CompressedRows
from ...solvers.learned.factor_prior import Prior
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.posterior import Beliefs, folded_in
from .normalising import Warp

_BLOCK_CELLS, _MOST_BLOCK_ROWS = 1 << 20, 1 << 15


def blocks(table: Floats, copies: int = 1) -> list[slice]:
    """Ranges of rows that bound the memory in use."""
    length = min(1 + _BLOCK_CELLS // (copies * max(table.shape[1], 1)), _MOST_BLOCK_ROWS)
    return [slice(start, start + length) for start in range(0, len(table), length)]


class Views:
    """A table, and its sorted rows after each warp, made once for all the models."""

    def __init__(self, table: Floats, xp: Namespace = np) -> None:
        self.table, self._xp = table, xp
        self._sorted: dict[int, RowsByPattern] = {}

    def after(self, warp: Warp | None) -> RowsByPattern:
        if id(warp) not in self._sorted:
            table = warp.forward(self.table) if warp else self.table
            self._sorted[id(warp)] = RowsByPattern(table, self._xp)
        return self._sorted[id(warp)]


@dataclass(frozen=True, eq=False)
class MixtureFill:
    """A distribution of the rows, after `warp` if there is one."""

    mixture: Mixture
    warp: Warp | None

    def moments(self, views: Views, spread: bool) -> Floats:
        """Each gap's mean and, if `spread`, its variance."""
        moments = self.mixture.moments(views.after(self.warp), spread or self.warp is not None)
        return self.warp.moments(moments, np.isnan(views.table)) if self.warp else moments

    def draws(self, table: Floats, rng: np.random.Generator) -> Floats:
        if self.warp is None:
            return self.mixture.draws(table, rng)
        return self.warp.backward(self.mixture.draws(self.warp.forward(table), rng))

    @property
    def name(self) -> str:
        count = len(self.mixture.shares)
        name = "one Gaussian" if self.mixture.is_gaussian else "one Student distribution"
        name = f"a mixture of {count}" if count > 1 else name
        return name if self.warp is None else f"{name} on unskewed columns"


@dataclass(frozen=True, eq=False)
class FactorFill:
    """Factors, and a noise level for each column: a covariance that is low-rank plus diagonal."""

    columns: Beliefs
    prior: Prior
    freedom: float
    noise: float

    def _rows(self, table: Floats) -> Beliefs:
        rows, cols = np.nonzero(~np.isnan(table))
        entries = CompressedRows.from_entries(rows, cols, table[rows, cols], 1.0, len(table))
        return folded_in(entries, [], self.prior, self.freedom, self.columns, self.noise)

    def _values(self, factors: Floats) -> Floats:
        means = self.columns.means
        return factors[:, :-1] @ means[:, :-1].T + means[:, -1]

    def moments(self, views: Views, spread: bool) -> Floats:
        rows = self._rows(views.table)
        means = self._values(rows.means)
        if not spread:
            return means[None]
        noises = self.noise / np.outer(rows.weights, self.columns.weights)
        return np.stack([means, rows.all_variances(self.columns) + noises])

    def draws(self, table: Floats, rng: np.random.Generator) -> Floats:
        rows = self._rows(table)
        covariances, rounding = rows.covariances(), 1e-13 * np.abs(rows.moments).max(axis=1)
        roots = np.linalg.cholesky(covariances + rounding[:, None, None] * np.eye(rows.rank + 1))
        moves = roots @ rng.standard_normal((len(table), rows.rank + 1, 1))
        noises = self.noise / np.outer(rows.weights, self.columns.weights)
        values = self._values(rows.means + moves[..., 0])
        return values + np.sqrt(noises) * rng.standard_normal(table.shape)

    @property
    def name(self) -> str:
        return f"a factor model of rank {self.columns.rank}"


Member = MixtureFill | FactorFill


def blended(moments: list[Floats], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """The mean and variance. Any weight left over goes to the column means, of variance 1."""
    mean, variance = out = np.zeros((2, *shape))
    for (means, _), weight in zip(moments, weights, strict=True):
        mean += weight * means
    variance += max(1 - weights.sum(), 0) * (1 + mean**2)
    for (means, variances), weight in zip(moments, weights, strict=True):
        variance += weight * (variances + (means - mean) ** 2)
    return out


@dataclass(frozen=True, eq=False)
class Blend:
    """Each kind of model has a weight, which the fits of that kind share equally."""

    kinds: list[list[Member]]
    weights: Floats

    def _members(self) -> Iterator[tuple[Member, float]]:
        for kind, weight in zip(self.kinds, self.weights.tolist(), strict=True):
            yield from ((member, weight / len(kind)) for member in kind)

    def fills(self, table: Floats) -> Floats:
        fills, views = np.zeros(table.shape), Views(table)
        for member, weight in self._members():
            fills += weight * member.moments(views, False)[0]
        return fills

    def doubts(self, table: Floats) -> Floats:
        """Each gap's variance, as the only part along the last axis."""
        views = Views(table)
        moments = [np.mean([each.moments(views, True) for each in kind], 0) for kind in self.kinds]
        return blended(moments, self.weights, table.shape)[1, ..., None]

    def shocks(self, table: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Draws of the gaps in standard units. Each row of a draw comes from one member."""
        shocks, views = rng.standard_normal((count, *table.shape)), Views(table)
        luck = rng.random((count, len(table)))
        for member, weight in self._members():
            draws, rows = np.nonzero((luck >= 0) & (luck < weight))
            luck -= weight
            if len(rows):
                means, variances = member.moments(views, True)[:, rows]
                deviations = np.sqrt(np.where(variances > 0, variances, np.inf))
                shocks[draws, rows] = (member.draws(table[rows], rng) - means) / deviations
        return shocks

    def shares(self) -> dict[str, float]:
        """The weight of each kind of model."""
        shares = {kind[0].name: float(w) for kind, w in zip(self.kinds, self.weights, strict=True)}
        rest = 1 - float(self.weights.sum())
        return shares | ({"the column means": rest} if rest > 1e-9 else {})
