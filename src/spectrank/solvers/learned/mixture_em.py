"""EM for a mixture (Dempster, Laird and Rubin, 1977) with gaps (Ghahramani and Jordan, 1994)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.gaps import RowsByPattern
from ...result import Result
from ..driver import State, drive
from .mixture import NEGLIGIBLE, Mixture

METHOD = "expectation-maximisation"

# For the rest of a run, a row keeps its 3 likeliest components and any within 10 nats of the best
# (at first, units of affinity). The others would hardly win it back, and are most of the work.
_CONTENDERS, _CONTENDER_NATS = 3, 10.0
_LEAST_VARIANCE = 1e-11  # Of a standardised column. It keeps exact data's covariance invertible.


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The priors on a mixture's covariances, each as the number of rows that it is worth.

    The pooled covariance is shrunk towards the identity, and each component's towards the pooled.
    Given a `mean_basis` of shape (components, terms), the means are confined to its span, and the
    components share the pooled covariance and keep their proportions.
    """

    to_identity: float
    to_pooled: float = 0.0
    mean_basis: Floats | None = None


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
    blocks: list[RowsByPattern],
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


def split_mixture(
    whole: Mixture, rows: RowsByPattern, size: int, prior: Shrinkage, steps: int, seed: list[int]
) -> Mixture:
    """Fit `size` components like `whole`, from k-means++ seeds (Arthur and Vassilvitskii, 2007)."""
    from sklearn.cluster import kmeans_plusplus  # Slow to import, and only this needs it.

    filled = np.tanh(whole.conditional_moments(rows, False)[0][rows.order] / 3)  # No outliers.
    state = np.random.SeedSequence(seed).generate_state(1)[0]
    centres = kmeans_plusplus(filled, size, random_state=state)[0]
    nearness, same = centres @ filled.T - np.sum(centres**2, axis=1)[:, None] / 2, [0] * size
    means, matrices = whole.means[same], whole.scale_matrices[same]
    start = Mixture(np.ones(size) / size, means, matrices, whole.degrees_of_freedom)
    return fit_mixture([rows], start, prior, steps, [nearness]).mixture


def em_steps(
    blocks: list[RowsByPattern],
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
    while True:
        counts, masses, loss = np.zeros(len(mixture.means)), np.zeros(len(mixture.means)), 0.0
        sums, products = np.zeros(mixture.means.shape), np.zeros(mixture.scale_matrices.shape)
        weights: Floats
        responsibilities: Floats
        for at, rows in enumerate(blocks):
            weights = responsibilities = np.ones((1, len(rows.values)))
            if affinities is not None:
                log_joint = affinities[at]
                is_best = log_joint.argmax(axis=0) == np.arange(len(log_joint))[:, None]
                weights = responsibilities = is_best * 1.0
            elif not mixture.is_gaussian:
                wanted = None if (marks := contenders[at]) is None else marks.astype(float)
                responsibilities, scales, log_joint = mixture.e_step(rows, wanted)
                weights = responsibilities / scales
            if row_weights is not None:
                weights, responsibilities = (
                    weights * row_weights[at],
                    responsibilities * row_weights[at],
                )
            first, second, distances, log_dets = rows.statistics(
                mixture.means, mixture.precisions, weights, responsibilities
            )
            if mixture.is_gaussian:
                log_joint = mixture.log_densities(rows, distances, log_dets)
            best, third = log_joint.max(axis=0), np.sort(log_joint, axis=0)[-_CONTENDERS:][0]
            contenders[at] = log_joint >= np.minimum(best - _CONTENDER_NATS, third)
            loss -= float(np.sum(best + np.log(np.exp(log_joint - best).sum(axis=0))))
            counts, masses = counts + responsibilities.sum(axis=1), masses + weights.sum(axis=1)
            sums, products = sums + first, products + second
        mixture, affinities = _m_step(mixture, shrinkage, counts, masses, sums, products), None
        yield mixture, loss


def _m_step(
    old: Mixture, prior: Shrinkage, counts: Floats, masses: Floats, sums: Floats, products: Floats
) -> Mixture:
    """Return the best mixture for the expected sufficient statistics about the `old` means.

    `counts` sums each component's responsibilities, and `masses` those over the rows' scales.
    """
    moves = sums / (masses[:, None] + NEGLIGIBLE * (len(counts) > 1))
    scatters, identity = products - sums[:, :, None] * moves[:, None], np.eye(sums.shape[1])
    pooled = scatters.sum(axis=0) + prior.to_identity * identity
    if (basis := prior.mean_basis) is not None:
        roots, free = np.sqrt(masses + NEGLIGIBLE)[:, None], old.means + moves
        means = basis @ np.linalg.lstsq(roots * basis, roots * free)[0]
        pooled += (misfits := roots * (means - free)).T @ misfits
    pooled = pooled / (counts.sum() + prior.to_identity) + _LEAST_VARIANCE * identity
    if basis is not None:
        return replace(old, means=means, scale_matrices=np.repeat(pooled[None], len(means), 0))
    covariances = pooled[None]
    if len(counts) > 1:
        covariances = scatters + prior.to_pooled * pooled
        covariances /= (counts + prior.to_pooled)[:, None, None]
        covariances += _LEAST_VARIANCE * identity
    proportions = (counts + 1) / (counts + 1).sum()
    return Mixture(proportions, old.means + moves, covariances, old.degrees_of_freedom)
