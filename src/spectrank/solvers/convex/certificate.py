"""The duality gap, which bounds how far an estimate's objective is above the optimum.

Any multiple u of any residual gives the bound -sum w l*(-u / w) - conjugate(A*(u)) <= min P, whose
first term is <u, y> - |u|^2 / 2 under plain squared error. The conjugate grows with each singular
value of A*(u), so upper bounds on them keep it a bound.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...checks import Floats
from ...lowrank import LowRank, as_product
from ...operators import EntriesTerm
from ...operators.terms.misfit import DualValue
from ...spectra import Penalty
from ..numerics.residual_spectrum import BoundedSpectrum, ExactSpectrum
from .refit import with_best_values

_EPS = float(np.finfo(np.float64).eps)
_INSIDE = 1 - 4 * _EPS  # Keeps a scale on the right side of a threshold, whatever the rounding.
# Up to this short side, forming R.T @ R takes fewer products than Lanczos is likely to.
_EXACT_SIDE = 64
_EXACT_WORK = 4e7  # Multiply-adds, about 20 ms, up to which R.T @ R is formed whatever its side.
# A cap on one certificate's time. Stopping early loosens the bound but keeps it valid.
_MAX_LANCZOS_STEPS = 2000
# From the first tolerance the boost's cost is left as it is, and from the second the estimate's own
# directions need no separate treatment. Each would take as long as a sweep.
_LOOSE, _TOP_ALONE, _TOP_STEPS = 0.03, 0.1, (7, 3, 4)


class Claim(NamedTuple):
    """An iterate submitted for certification. Only the orthonormality of its factors is trusted."""

    witness: LowRank
    """The iterate. Its residual is the dual point."""
    boost: float = 1.0
    """The multiple of the penalty that it was fitted to. Above 1, the estimate gets new values."""
    at_rank_limit: bool = False
    """If so it is likely to lack directions, which the test by the top value alone cannot find."""


class GapBound(NamedTuple):
    """An upper bound on the relative gap, with the directions that would reduce it."""

    gap: float | None
    """The bound, or None if work stopped once the gap was known to exceed the tolerance."""
    missing: Floats | None = None
    """Right singular directions that the estimate lacks, if any were found."""


@dataclass(frozen=True)
class Certificate:
    """An estimate with its objective, and the `gap` and `missing` directions of a `GapBound`."""

    estimate: LowRank
    objective: float
    gap: float | None
    missing: Floats | None


class Figures(NamedTuple):
    """What a gap needs: an estimate's objective and threshold, and the dual along r."""

    objective: float
    threshold: float
    dual: DualValue


class Conjugate(Protocol):
    """The two methods of a `Penalty` that a gap needs."""

    def conjugate(self, u: ArrayLike) -> float: ...

    def dual_scale(self, u: ArrayLike) -> float: ...


def relative_gap(
    penalty: Conjugate, figures: Figures, sigma: Floats, boost: float = 1.0, proof: bool = True
) -> float:
    """Return the gap proved by the best multiple of r, given A*(r)'s singular values `sigma`.

    Without `proof`, a loss that is not quadratic is only modelled, which saves a pass over it.
    """
    objective, threshold, data = figures
    if objective <= 0:
        return 0.0

    @cache
    def dual(scale: float) -> float:
        return data.model(scale) - penalty.conjugate(scale * sigma)

    feasible = penalty.dual_scale(sigma)
    if feasible < 1:
        unbounded = max(data.dot_data / data.squared_norm, 0) if data.squared_norm else 0.0
        scale = min(unbounded, feasible * _INSIDE)
    else:
        # The dual is concave in the scale, with a kink wherever a value crosses the threshold.
        kinks = threshold / sigma[sigma > threshold] * _INSIDE
        scales = np.unique(np.append(kinks, 1.0)).tolist()
        peak = bisect_left(
            range(len(scales) - 1), True, key=lambda k: not dual(scales[k + 1]) >= dual(scales[k])
        )
        scale = max(scales[peak], 1 / boost, key=dual)
    best = dual(scale)
    if proof and data.exact is not None:
        best = data.exact(scale) - penalty.conjugate(scale * sigma)
    return float(min(max(1 - best / objective, 0.0) + 16 * _EPS, 1.0)) if best > 0 else 1.0


def certify(
    data: EntriesTerm,
    penalty: Penalty,
    claim: Claim,
    tol: float,
    rng: np.random.Generator,
    dtype: DTypeLike = np.float64,
    insist: bool = False,
) -> Certificate:
    """Try to show that the gap is within `tol`. With `insist`, report it however large it is.

    `dtype` is a precision that is enough to hold the residual.
    """
    estimate = witness = claim.witness
    residual = data.residual(*as_product(witness), dtype)
    objective = float(residual.loss + penalty.value(witness.s))
    is_loose = tol >= _LOOSE and data.is_quadratic
    if claim.boost > 1 and witness.rank and not is_loose:
        rival = with_best_values(witness, residual, penalty)
        rival_objective = data.loss(*as_product(rival)) + penalty.value(rival.s)
        if rival_objective <= objective:
            estimate, objective = rival, rival_objective
    rounding = (1000 * _EPS * data.norm) ** 2 if penalty.value([1.0]) == 0 else data.rounding
    if objective <= rounding:
        # The optimum is 0, and this objective is rounding error.
        return Certificate(estimate, objective, 0.0, None)

    threshold = penalty.threshold(estimate.s)
    figures = Figures(objective, threshold, residual.dual)
    test = _GapTest(penalty, figures, claim.boost, tol, insist)
    short, basis = data.shape[1], estimate.Vt.T
    affordable = (data.size + short**2 / 4) * short <= _EXACT_WORK
    if affordable or short <= max(_EXACT_SIDE, 4 * estimate.rank):
        bound = test.exactly(ExactSpectrum(residual, basis))
    else:
        bound = GapBound(None)
        if tol >= _TOP_ALONE and is_loose and not claim.at_rank_limit:
            bound = test.by_top(BoundedSpectrum(residual, basis[:, :0]), rng, dtype)
        if bound.gap is None:
            bound = test.by_bounds(BoundedSpectrum(residual, basis), rng, dtype)
    return Certificate(estimate, objective, bound.gap, bound.missing)


@dataclass(frozen=True)
class _GapTest:
    """A test of whether the gap is within `tol`, from R's spectrum or from bounds on it."""

    penalty: Penalty
    figures: Figures
    boost: float
    tol: float
    insist: bool

    @property
    def level(self) -> float:
        """The eigenvalue of R.T @ R above which a direction is wanted."""
        return min(self.boost * self.figures.threshold, 1e150) ** 2

    def gap(self, sigma: Floats, proof: bool = False) -> float:
        return relative_gap(self.penalty, self.figures, sigma, self.boost, proof)

    def exactly(self, spectrum: ExactSpectrum) -> GapBound:
        gap = self.gap(spectrum.values, proof=True)
        if gap <= self.tol or self.insist:
            return GapBound(gap)
        return GapBound(gap, spectrum.directions_above(self.level))

    def by_top(
        self, whole: BoundedSpectrum, rng: np.random.Generator, dtype: DTypeLike
    ) -> GapBound:
        """Bound every singular value by the top one, if a few Lanczos steps make that enough."""
        lanczos, rounding = whole.outside(rng, dtype), 32 * float(np.finfo(dtype).eps)
        for steps in _TOP_STEPS:
            lanczos.advance(steps)
            ceiling = lanczos.upper_bound(lower := lanczos.lower_bound()) + rounding * lower
            if (
                math.isfinite(ceiling)
                and (gap := self.gap(whole.values_under(ceiling), True)) <= self.tol
            ):
                return GapBound(gap)
            if self.gap(whole.values_under(lower)) > self.tol:
                break
        return GapBound(None)

    def by_bounds(
        self, spectrum: BoundedSpectrum, rng: np.random.Generator, dtype: DTypeLike
    ) -> GapBound:
        """Bound the gap by Lanczos steps, until it passes or more steps could not make it pass."""
        known = spectrum.lower_values()
        if self.gap(known) > self.tol and not self.insist:
            return GapBound(None, spectrum.directions_above(self.level))
        top = float(known.max(initial=0)) ** 2
        if 256 * float(np.finfo(dtype).eps) * top > self.tol * self.level:
            dtype = np.float64
        rounding = 32 * float(np.finfo(dtype).eps)
        lanczos, lower, missing, target = spectrum.outside(rng, dtype), 0.0, None, self.tol
        while True:
            lanczos.advance(max(6, lanczos.steps // 5))
            previous, lower = lower, lanczos.lower_bound()
            ceiling = lanczos.upper_bound(lower) + rounding * max(top, lower)
            sigma = spectrum.values_under(ceiling) if math.isfinite(ceiling) else None
            gap = 1.0 if sigma is None else self.gap(sigma)
            if gap <= target:
                if (proved := 1.0 if sigma is None else self.gap(sigma, proof=True)) <= self.tol:
                    return GapBound(proved)
                target = gap - 1.1 * (proved - self.tol)  # The model of the loss was too hopeful.
            if lanczos.steps >= _MAX_LANCZOS_STEPS:
                break
            best_case = self.gap(spectrum.values_under(lower))
            if best_case <= target and gap > 1.02 * best_case:
                continue
            if self.insist:
                if gap <= 1.5 * best_case:
                    break
            elif lower - previous <= max(abs(lower - self.level) / 20, rounding * lower):
                missing = lanczos.directions_above(self.level) if lower > self.level else None
                break
        return GapBound(1.0 if sigma is None else self.gap(sigma, proof=True), missing)
