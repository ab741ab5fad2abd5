"""The variational EM update of one side of a factor model: its rows, or its columns."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ...checks import Floats, Integers
from ...kernels.arrays import namespace, on_host, times
from ...kernels.linalg import lower_triangle
from ...kernels.sparse import PosteriorStep, Rows
from .factor_prior import FactorPrior
from .posterior import Posterior, packed_zeros
from .sites import Sites

_ABSENT_BIAS = 1e24  # A precision that holds a bias at zero, and is still finite in float32.
_DOF_RANGE = 2.0, 1e4  # From a Student noise with no variance to one that is all but Gaussian.
_FIXED_DOF = 1e30  # The kernel takes this for infinity.
_DOF_STEPS = np.array([[0.7], [1.0], [1.4], [4.0]])  # Falls are small, as residuals are shrinking.
_DOF_ROWS = 2048  # Enough to learn one number from.
_FOLD_IN_STEPS = 4  # A row's noise weight and its factors depend on each other, but weakly.
_FOLD_IN_RENEWALS = 20  # Its sites depend on them far more.


@dataclass(frozen=True, eq=False)
class SideParameters:
    """The point estimates of one side, from which its updates can start.

    Attributes:
        means: Each row's factors and then its bias, of shape (rows, rank + 1).
        noise_weights: As in `Posterior`. Their prior is a gamma distribution with a mean of 1.
        degrees_of_freedom: How many entries that prior is worth. It makes the noise Student's.
            If it is infinite, the weights stay at 1.
    """

    means: Floats
    prior: FactorPrior
    noise_weights: Floats
    degrees_of_freedom: float = 30.0  # Nearly Gaussian, until the residuals say otherwise.


class SideUpdate:
    """One side's working arrays, which each E step and M step overwrites.

    `entries` are grouped by this side, and `designs` are the regressors of its prior. `rss` is each
    row's expected residual sum of squares, weighted by the other side's noise weights.
    """

    def __init__(self, entries: Rows, designs: list[Floats], start: SideParameters) -> None:
        self.entries, self.designs, self.prior = entries, designs, start.prior
        self.means, self.noise_weights = start.means.copy(), start.noise_weights.copy()
        self.degrees_of_freedom = start.degrees_of_freedom
        self.counts, self.rss = np.diff(entries.indptr), np.zeros_like(self.noise_weights)
        rank, self._xp = self.means.shape[1] - 1, namespace(self.means)
        self._steps: tuple[Floats, Floats, Floats] | None = None
        self._lower = lower_triangle(rank + 1)
        self.packed, self._split = packed_zeros(len(self.means), rank, entries.dtype, self._xp)

    def parameters(self) -> SideParameters:
        return SideParameters(self.means, self.prior, self.noise_weights, self.degrees_of_freedom)

    def centre_weights(self) -> float:
        """Scale the noise weights to their prior's mean before an E step, and return the factor.

        With the noise variance scaled too, no entry's precision changes. EM alone would take many
        sweeps over that move, as parameter expansion does not (Qi and Jaakkola, 2007).
        """
        factor = len(self.noise_weights) / float(self.noise_weights.sum())
        self.noise_weights *= factor
        return factor

    def e_step(
        self, packed: Floats, noise_weights: Floats, noise_variance: float, relaxation: float
    ) -> None:
        """Update each row's posterior, given the other side's packed moments and noise weights.

        The means move `relaxation` times as far as the exact update would take them.
        """
        size, free = self.means.shape[1], len(self.prior.covariance)
        precision, lower = self.prior.precision(_ABSENT_BIAS), self._lower
        self._expected = self.prior.means(self.designs, len(self.means), self._xp)
        shifts = times(self._expected, precision[:free])
        self.packed = self.entries.held(self.packed)
        noise, dof = float(noise_variance), min(float(self.degrees_of_freedom), _FIXED_DOF)
        step = PosteriorStep(
            noise_weights, self._split, precision[lower], shifts, noise, dof, relaxation
        )
        out = self.means, self.noise_weights, self.rss, self.packed
        triangle, log_det = self.entries.posterior(packed, step, out)
        total = np.empty((size, size))
        total[lower] = total.T[lower] = triangle
        self.summed_covariance = total[:free, :free]
        constant = free + (size - free) * math.log(_ABSENT_BIAS)
        self._entropy = (log_det + len(self.means) * constant) / 2

    def m_step(self, noise_variance: float, fix_variances: bool) -> float:
        """Update the priors, and return this side's part of the free energy."""
        # Well above rounding, which the covariance's inverse amplifies, and far below any signal.
        jitter = None if fix_variances else float(np.finfo(self.packed.dtype).eps) ** 0.6
        means = self.means[:, : len(self.summed_covariance)]
        self.prior, energy = self.prior.m_step(
            self.designs, means, self.summed_covariance, jitter, self._expected
        )
        n, w, dof = self.counts, self.noise_weights, self.degrees_of_freedom
        if math.isinf(dof):
            return energy - self._entropy
        # This is the noise weights' part, with Stirling's formula for their gamma functions.
        terms = dof * (w - 1) - (dof + n) * np.log(w) + np.log1p(n / dof)
        energy += float(terms.sum()) / 2
        if not fix_variances:
            self._update_degrees_of_freedom(noise_variance)
        return energy - self._entropy

    @cached_property
    def _halved_counts(self) -> tuple[slice, Floats, Floats, Integers]:
        """These are some rows, half their counts, and the distinct halves with their repeats."""
        some = slice(None, None, 1 + len(self.counts) // _DOF_ROWS)
        halves = on_host(self.counts[some]) / 2
        return some, halves, *np.unique(halves, return_counts=True)

    def _list_steps(self) -> tuple[Floats, Floats, Floats]:
        """Return half the degrees of freedom to try, those plus half each count, and constants."""
        _, n, halves, repeats = self._halved_counts
        a = (self.degrees_of_freedom * _DOF_STEPS).clip(*_DOF_RANGE) / 2
        return a, a + n, (gammaln(a + halves) - gammaln(a) + a * np.log(a)) @ repeats

    def _update_degrees_of_freedom(self, noise_variance: float) -> None:
        """Take a step up the marginal likelihood of the rows' residuals, which is Student's."""
        a, shapes, constants = steps = self._steps or self._list_steps()
        rates = on_host(self.rss[self._halved_counts[0]]) / (2 * noise_variance)
        log_likelihoods = constants - np.vecdot(shapes, np.log(a + rates))
        best = 2 * a.item(log_likelihoods.argmax())
        self._steps = steps if best == self.degrees_of_freedom else None  # It soon stays put.
        self.degrees_of_freedom = best

    def posterior(self) -> Posterior:
        """Return a copy of the current posterior, on the host."""
        size = self.means.shape[1] + 1
        weights = self.noise_weights[:, None].astype(self.packed.dtype)
        moments = self.packed[:, : size * (size + 1) // 2] / weights
        return Posterior(on_host(moments), on_host(self.noise_weights.copy()))


def folded_in(
    entries: Rows,
    designs: list[Floats],
    prior: FactorPrior,
    dof: float,
    other: Posterior,
    noise: float,
    sites: Sites | None = None,
) -> Posterior:
    """Return the posteriors of new rows, with the `other` side and the priors held as fitted.

    `dof` are the noise weights' degrees of freedom, and `noise` is the noise variance.
    """
    count, packed = len(entries.indptr) - 1, other.packed(float)
    zeros = np.zeros((count, other.rank + 1))
    side = SideUpdate(entries, designs, SideParameters(zeros, prior, np.ones(count), dof))
    if sites:
        side.packed = Posterior.of(zeros, None, np.ones(count)).packed(float)
    for _ in range(_FOLD_IN_RENEWALS if sites else _FOLD_IN_STEPS):
        if sites:
            side.entries = sites.renewed(0, entries, other.rank, (side.packed, packed))[0]
        side.e_step(packed, other.noise_weights, noise, 1.0)
    return side.posterior()
