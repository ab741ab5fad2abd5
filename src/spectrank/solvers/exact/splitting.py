"""The exact fit of least trace norm for any operator, by Douglas-Rachford splitting.

The iterate is Z = X + A*(mu). A step shrinks Z by a threshold to give the next X, then corrects
mu by a solve with A A*, so the operator's conditioning has no effect on the number of steps.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.linalg import squared_norm
from ...lowrank import LowRank
from ...operators import SensingTerm
from ..driver import Outcome, State
from ..numerics.anderson import Anderson
from ..numerics.shrinker import Shrinker
from .whitening import Whitener

# Anderson acceleration keeps up to 10 iterates, and fewer once they pass 2^25 floats (256 MB).
_MEMORY, _MOST_REMEMBERED = 10, 1 << 25
# The fewest steps between reviews of the threshold. A change clears Anderson's memory, which needs
# this long to refill.
_REVIEW = 10
# The data are called inconsistent once any exact fit is proved to need this many times the
# iterate's trace norm. It is large so that slow progress is not mistaken for that.
_IMPLAUSIBLE = 1e3
# The threshold, over the one that makes X and A*(mu) equally large. Any positive value converges,
# but slowly if far from 1.
_BALANCE = 0.5
# The factor within which a threshold is kept and a growing move is tolerated. Nearer 1, Anderson's
# memory would be cleared too often.
_SLACK = 1.5


class Splitting:
    """Douglas-Rachford splitting (Lions and Mercier, 1979), with Anderson acceleration.

    It alternates the trace norm's prox with the projection on the measurements.
    """

    def __init__(self, data: SensingTerm, rng: np.random.Generator, tol: float) -> None:
        self._data, self._tol, self._whitener = data, tol, Whitener(data, rng)
        self._shrinker = Shrinker(data.domain, rng, data.xp.zeros((data.shape[1], 0), data.dtype))

    def _bound(self, mu: Floats, values: Floats, top: float) -> float:
        """Return a lower bound on the trace norm of any matrix whose measurements are `values`.

        `top` is the largest of the `strengths` of A*(mu).
        """
        return float(mu @ values) / max(top, 1e-300)

    def _gap(self, X: LowRank, fitted: Floats, mu: Floats) -> float:
        data, norm = self._data, float(X.s.sum())
        top = float(data.dual_spectrum(data.backward(mu))[0]) * (1 + 1e-14)
        # X fits y only to within the tolerance, so the gap must hold for its own values too.
        least = min(self._bound(mu, values, top) for values in (data.y, fitted))
        return min(max(1 - least / norm, 0.0), 1.0) if norm else 0.0

    def _is_inconsistent(self, X: LowRank, change: Floats) -> bool:
        data = self._data
        slope = data.backward(change)
        top = max(float(data.dual_spectrum(slope)[0]), 1e-14 * math.sqrt(squared_norm(slope)))
        plausible = max(float(X.s.sum()), data.norm / math.sqrt(data.mean_square))
        return self._bound(change, data.y, top) > _IMPLAUSIBLE * plausible

    def _outcome(
        self, X: LowRank, fitted: Floats, mu: Floats, gap: float | None, trouble: str | None
    ) -> Outcome:
        data, tol = self._data, self._tol
        residual = math.sqrt(squared_norm(data.y - fitted)) / (data.norm or 1.0)
        gap = self._gap(X, fitted, mu) if gap is None else gap
        estimate, converged = data.from_working(X), max(gap, residual) <= tol
        shown = gap if residual <= tol else None
        return Outcome(estimate, float(estimate.s.sum()), shown, converged, residual, None, trouble)

    def states(self) -> Iterator[State]:
        """Yield a `State` for each step, until the residual and the gap are within `tol`."""
        data, y, tol = self._data, self._data.y, self._tol
        mu, before = self._whitener.solve(y), np.zeros_like(y)
        Z = data.backward(mu)
        threshold = _BALANCE * float(data.dual_spectrum(Z)[0]) or 1.0
        cells = Z.view(float).size
        memory = min(_MEMORY, _MOST_REMEMBERED // cells + 1)
        anderson = Anderson(memory, cells + 2 * len(y), cells, data.xp)
        least, wait, failures, count, due = math.inf, 0, 0, 0, _REVIEW
        while True:
            count, wait = count + 1, wait - 1
            X = self._shrinker.shrunk(Z, partial(_soft, by=threshold), data.shape[1])
            W: Numbers = X.to_dense()
            fitted = data.forward(W)
            change = self._whitener.solve(y - 2 * fitted + before)
            mu = mu + change
            dual = data.backward(mu)
            image = W + dual
            move = (image - Z).ravel().view(float)
            size = math.sqrt(move @ move)

            gap, trouble = None, None
            fits = squared_norm(y - fitted) <= (tol * data.norm) ** 2
            if fits and wait <= 0 and size <= 10 * tol * threshold * math.sqrt(data.shape[1]):
                gap, failures = self._gap(X, fitted, mu), failures + 1
                wait = 2 + failures
            if not fits and count == due and self._is_inconsistent(X, change):
                trouble = "inconsistent"
            finished = trouble is not None or (gap is not None and gap <= tol)
            ending = partial(self._outcome, X, fitted, mu, gap, trouble)
            yield State(float(X.s.sum()) * data.unit, gap, X.rank, finished, ending)

            if count == due:
                due += max(_REVIEW, count // 4)
                ratio = _BALANCE * math.sqrt(squared_norm(X.s) / (squared_norm(dual) or 1.0))
                if X.rank and not 1 / _SLACK < ratio < _SLACK:
                    threshold, mu = threshold * ratio, mu * ratio
                    Z, before = W + ratio * dual, fitted
                    anderson.forget()
                    least = math.inf
                    continue
            if size > _SLACK * least or self._shrinker.crowded:
                anderson.forget()
                least = size
            least = min(least, size)
            mixed = anderson.mixed(np.concatenate([image.ravel().view(float), fitted, mu]), move)
            Z = mixed[:cells].view(data.dtype).reshape(data.shape)
            before, mu = mixed[cells : cells + len(y)], mixed[cells + len(y) :]


def _soft(s: Floats, by: float) -> Floats:
    return np.maximum(s - by, 0)
