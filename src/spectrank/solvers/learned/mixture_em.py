"""EM for a mixture (Dempster, Laird and Rubin, 1977) with gaps (Ghahramani and Jordan, 1994)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.gaps import AnyRows, RowsByPattern, RowsInBatch
from ...result import Result
from ..driver import State, drive
from .mixture import NEGLIGIBLE, Expectation, Mixture
from .seeding import seed_distances
from .spiked import spiked_covariance

METHOD = "expectation-maximisation"

# For the rest of a run, a row keeps its 3 likeliest components, and up to 8 within 6 nats of the
# best (at first, units of affinity). The others would hardly win it back, and are most of the work.
_CONTENDERS, _MOST_CONTENDERS, _CONTENDER_NATS = 3, 8, 6.0
_BATCH_ITEMS = 1 << 17  # Responsibilities or covariances' items. More would leave the cache.
_NOISE_SHARE = 0.8  # Of a column's variance given the others, which also holds the factors' error.
_LEAST_VARIANCE = 1e-11  # Of a standardised column. It keeps exact data's covariance invertible.


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The priors on a mixture's covariances, each as the number of rows that it is worth.

    The pooled covariance is shrunk towards the identity, and each component's towards the pooled.
    Given a `mean_basis` of shape (components, terms), the means are confined to its span, and the
    components share the pooled covariance and keep their proportions. If `spiked`, the pooled
    covariance is low-rank plus diagonal.
    """

    to_identity: float
    to_pooled: float = 0.0
    mean_basis: Floats | None = None
    spiked: bool = False


class MixtureFit(NamedTuple):
    """A mixture after some steps of EM, the one from a step earlier, and the record of the run."""

    mixture: Mixture
    previous: Mixture
    result: Result

    def last_move(self, rows: RowsByPattern) -> Floats:
        """Return how far the last step moved each cell's fill, in the shape of the table."""
        before = self.previous.conditional_moments(rows, False)[0]
        return self.mixture.conditional_moments(rows, False)[0] - before


def fit_mixture(
    blocks: Sequence[AnyRows],
    start: Mixture,
    shrinkage: Shrinkage,
    steps: int,
    affinities: list[Floats] | None = None,
    row_weights: list[Floats] | None = None,
) -> MixtureFit:
    """Take exactly `steps` of `em_steps`, on purpose: the result claims no convergence."""
    latest = [start, start]

    def states() -> Iterator[State]:
        for mixture, loss in em_steps(blocks, start, shrinkage, affinities, row_weights):
            latest[:] = mixture, latest[0]
            yield State(loss)

    result = drive(states(), METHOD, steps)
    return MixtureFit(latest[0], latest[1], result)


def fit_mixtures(
    tables: Sequence[Sequence[RowsByPattern]],
    starts: Sequence[Mixture],
    shrinkage: Shrinkage,
    steps: int,
    affinities: Sequence[Floats] | None = None,
) -> list[MixtureFit]:
    """Do as `fit_mixture` does for each start, with the blocks of its own table.

    Small tables of one shape go in a batch, and share a result with their summed objective. Any
    `affinities` are for tables of one block.
    """
    (components, columns), fits = starts[0].means.shape, []
    length = 1 + _BATCH_ITEMS // (components * (len(tables[0][0].values) + columns**2))
    changes = np.flatnonzero(np.diff([len(blocks[0].values) for blocks in tables])) + 1
    for first, end in pairwise(sorted({*range(0, len(starts), length), *changes, len(starts)})):
        some = slice(first, end)
        blocks = list(map(RowsInBatch, zip(*tables[some], strict=True)))
        own = None if affinities is None else [np.array(affinities[some])]
        last, previous, result = fit_mixture(
            blocks, Mixture.batch(starts[some]), shrinkage, steps, own
        )
        fits += [
            MixtureFit(last.member(at), previous.member(at), result)
            for at in range(len(last.means))
        ]
    return fits


class Splitter:
    """Larger mixtures from single distributions, one for each of some tables."""

    def __init__(self, wholes: Sequence[Mixture], tables: Sequence[RowsByPattern]) -> None:
        self._wholes, self._tables = wholes, tables
        pairs = zip(wholes, tables, strict=True)
        fills = [whole.conditional_moments(rows, False)[0][rows.order] for whole, rows in pairs]
        self._points = np.zeros((len(fills), max(map(len, fills)), fills[0].shape[1]))
        for points, own in zip(self._points, fills, strict=True):  # Shorter ones repeat some rows.
            points[:] = np.resize(np.tanh(own / 3), points.shape)  # Outliers must attract no seeds.

    def mixtures(self, size: int, prior: Shrinkage, steps: int, seed: int) -> list[Mixture]:
        """Fit `size` components to each table."""
        same = [0] * size
        starts = [
            Mixture(
                np.ones(size) / size, x.means[same], x.scale_matrices[same], x.degrees_of_freedom
            )
            for x in self._wholes
        ]
        nearness = -seed_distances(self._points, size, np.random.default_rng([seed, size])) / 2
        own = [x[:, : len(rows.values)] for x, rows in zip(nearness, self._tables, strict=True)]
        fits = fit_mixtures([[rows] for rows in self._tables], starts, prior, steps, own)
        return [fit.mixture for fit in fits]


def em_steps(
    blocks: Sequence[AnyRows],
    mixture: Mixture,
    shrinkage: Shrinkage,
    affinities: list[Floats] | None = None,
    row_weights: list[Floats] | None = None,
) -> Iterator[tuple[Mixture, float]]:
    """Yield the mixture after each step, with the negative log likelihood before that step.

    `blocks` are the table's rows. If each has `affinities`, of shape (components, rows), the first
    step gives every row wholly to the component for which that is greatest, and they stand in for
    the log densities in that step's loss. `row_weights` count in the fit, but not in the loss.
    """
    contenders: list[Floats | None] = [None] * len(blocks)
    size = mixture.proportions.shape[-1]
    while True:
        totals, loss = list[Floats](), 0.0
        weights: Floats
        responsibilities: Floats
        for at, rows in enumerate(blocks):
            weights = responsibilities = np.ones(
                (*mixture.means.shape[:-2], 1, rows.observed.shape[-1])
            )
            if affinities is not None:
                found = Expectation.of(affinities[at], weights)
                is_best = found.log_odds.argmax(-2, keepdims=True) == np.arange(size)[:, None]
                weights = responsibilities = is_best * 1.0
            elif not mixture.is_gaussian:
                found = mixture.e_step(rows, contenders[at])
                responsibilities = found.responsibilities
                weights = found.responsibilities / found.scales
            if row_weights is not None:
                weights, responsibilities = (
                    x * row_weights[at] for x in (weights, responsibilities)
                )
            first, second, distances, log_dets = rows.statistics(
                mixture.means, mixture.precisions, weights, responsibilities
            )
            if mixture.is_gaussian:
                found = Expectation.of(mixture.log_densities(rows, distances, log_dets), weights)
            if size > _CONTENDERS:
                contenders[at] = _contenders(found.log_odds)
            own = [responsibilities.sum(axis=-1), weights.sum(axis=-1), first, second]
            totals = list(map(np.add, totals, own)) if at else own
            loss -= found.log_likelihood
        mixture, affinities = _m_step(mixture, shrinkage, *totals), None
        yield mixture, loss


def _contenders(log_odds: Floats) -> Floats:
    ranked = np.sort(log_odds, axis=-2)
    least = np.minimum(ranked[..., -_CONTENDERS, None, :], -_CONTENDER_NATS)
    least = np.maximum(least, ranked[..., -_MOST_CONTENDERS:, :][..., :1, :])
    return (log_odds >= least) * 1.0


def _m_step(
    old: Mixture, prior: Shrinkage, counts: Floats, masses: Floats, sums: Floats, products: Floats
) -> Mixture:
    """Return the best mixture for the expected sufficient statistics about the `old` means.

    `counts` sums each component's responsibilities, and `masses` those over the rows' scales.
    """
    size, columns = sums.shape[-2:]
    moves, identity = sums / (masses[..., None] + NEGLIGIBLE * (size > 1)), np.eye(columns)
    scatters, rows = products - sums[..., None] * moves[..., None, :], counts.sum(-1, keepdims=True)
    pooled = scatters.sum(axis=-3, keepdims=True) + prior.to_identity * identity
    if (basis := prior.mean_basis) is not None:
        roots, free = np.sqrt(masses + NEGLIGIBLE)[..., None], old.means + moves
        means = basis @ (np.linalg.pinv(roots * basis) @ (roots * free))
        misfits = (roots * (means - free))[..., None, :, :]
        pooled += misfits.mT @ misfits
    pooled = pooled / (rows[..., None, None] + prior.to_identity) + _LEAST_VARIANCE * identity
    if basis is not None:
        return replace(old, means=means, scale_matrices=np.repeat(pooled, size, -3))
    if prior.spiked:
        noise = _NOISE_SHARE / old.precisions.diagonal(0, -2, -1)[..., :columns]
        pooled = spiked_covariance(pooled, float(rows.mean()), noise)
    if size > 1:
        scatters += prior.to_pooled * pooled
        scatters /= (counts + prior.to_pooled)[..., None, None]
        pooled = scatters + _LEAST_VARIANCE * identity
    return Mixture((counts + 1) / (rows + size), old.means + moves, pooled, old.degrees_of_freedom)
