"""Least squares reweighted for the log-determinant (Kümmerle and Mayrink Verdun, 2021).

Each iterate matches the measurements, as a tangent vector plus a correction, and is never formed.
Singular values above a smoothing level get less ridge the larger they are. The level follows the
largest value that does not stand clear of it, so no rank need be known, and it falls to zero.
"""

import math
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ...checks import Integers, Numbers
from ...kernels.arrays import on_host, to_device, weighted
from ...kernels.linalg import adjoint, squared_norm
from ...lowrank import LowRank
from ...operators.terms.constraint import Constraint
from ..driver import Outcome, State
from ..numerics.factors import as_svd
from .tangent import TangentSpace

_CLEAR = 4.0  # A value this many times the smoothing is taken for a direction of the matrix.
# The least fall in the smoothing. A faster one lets in false directions, unless no more may come.
_DECAY, _DECAY_AT_LIMIT = 0.95, 0.8
_SPARE = 3  # Triplets past those in use.
_RTOL, _MOST_STEPS = 0.05, 200  # For conjugate gradients, which start near their answer.
_SLOW_STEPS = 80  # So many suggest a direction that the measurements barely see.
_PATIENCE, _PROGRESS = 10, 0.9  # At a limit on the rank, the next value must fall so, in so long.
_REPAIRS = 3
_STRAY_ROWS, _STRAY_SHARE = 0.05, 0.4  # So few rows with so much of the error are reset.
_TEST_STEPS = 5000
_EPS = float(np.finfo(float).eps)
_Ending = Literal["matched", "slow", "stuck"]


def _random(data: Constraint, rng: np.random.Generator, *shape: int) -> Numbers:
    parts = rng.standard_normal((*shape, 2 if data.dtype is complex else 1))
    return to_device(data.xp, parts.view(data.dtype)[..., 0])


def is_determined(data: Constraint, W: LowRank, rng: np.random.Generator) -> bool:
    """Say whether the measurements fix a matrix of this rank, at least among those near `W`.

    They must outnumber its degrees of freedom, and give back a random tangent vector. What they
    cannot see of one is seldom under a thousandth of one coordinate's share.
    """
    free = data.degrees_of_freedom(W.rank)
    if data.count <= free < data.degrees_of_freedom(min(data.shape)):
        return False
    if not W.rank:
        return True
    space = TangentSpace(data, W.U, adjoint(W.Vt), np.zeros((W.rank, W.rank)), np.zeros(W.rank))
    error = space.constrained(_random(data, rng, sum(data.shape), W.rank))
    for _ in islice(space.improvements(error, -space.normal(error)), _TEST_STEPS):
        if squared_norm(error) < 1e-6:
            break
    return squared_norm(error) < 1e-6


class _Match(NamedTuple):
    """The match nearest `left @ adjoint(right)`, with its leading triplets and the smoothing."""

    left: Numbers
    right: Numbers
    leading: LowRank
    smoothing: float

    def count_above(self, level: float) -> int:
        return int(np.count_nonzero(self.leading.s > level))


class Reweighting:
    """The search for a match of at most some rank.

    Near the fewest measurements, a few rows can go astray together, or attract a direction that is
    barely measured. So when the steps grow slow, or a match is not determined, it starts again
    without those rows, or that direction.
    """

    def __init__(
        self, data: Constraint, rank: int | None, tol: float, rng: np.random.Generator
    ) -> None:
        self._data, self._tol, self._rng = data, tol, rng
        short = min(data.shape)
        self._enough = next(
            (k for k in range(short) if data.degrees_of_freedom(k) >= data.count), short
        )
        self._limit = min(rank or short, self._enough)
        self._tried = {0, 1}
        """These are the ranks from which no direction is to be dropped any more."""

    def states(self, start: LowRank | None = None) -> Iterator[State]:
        """Yield a `State` for each reweighting, from any `start` that nearly matches."""
        data, widest = self._data, min(self._limit + 1, self._enough)
        left, right = (data.xp.zeros((side, 1), data.dtype) for side in data.shape)
        point = _Match(left, right, self._leading(left, right, right[:, :0], 1), math.inf)
        if start is not None and (W := as_svd(data.to_working(start))).rank:
            left, right = weighted(W.U, W.s), adjoint(W.Vt)
            leading = self._leading(left, right, right, W.rank)
            point = _Match(left, right, leading, max(leading.s[-1], _EPS * leading.s[0]))
        most, match, suspended, misses = widest, None, None, []
        repairs = _REPAIRS
        while True:
            point, ending = yield from self._descent(point, most)
            W = self._estimate(point, most)
            if ending == "matched" and W.rank <= self._limit:
                if is_determined(data, W, self._rng):
                    yield self._state(W, True)
                match = W
            misses.append(W.truncated(self._limit))
            rank = min(point.count_above(_CLEAR * point.smoothing), most)
            if (
                rank == most <= self._limit
                and repairs
                and ending != "matched"
                and self._strays(point, np.arange(rank))
            ):
                point, repairs = self._restarted(point, np.arange(rank)), repairs - 1
            elif rank > self._limit or (ending != "stuck" and rank not in self._tried):
                self._tried.add(rank)
                suspended = (point, most) if ending == "slow" and rank <= self._limit else suspended
                point, most = self._restarted(point, self._most_seen(point, rank)), rank - 1
            elif suspended and match is None:
                (point, most), suspended = suspended, None
            elif match:
                yield self._state(match, True, "undetermined")
            else:
                yield self._state(min(misses, key=data.residual), True, "stalled")

    def _descent(self, point: _Match, most: int) -> Generator[State, None, tuple[_Match, _Ending]]:
        """Reweight with at most so many directions, for as long as that leads anywhere."""
        beyond: list[float] = []
        while True:
            s = np.append(point.leading.s, 0.0)
            clear = min(max(point.count_above(_CLEAR * point.smoothing), 1), most)
            rest = s[min(clear, len(s) - 1 - (clear < min(self._data.shape)))]
            decay = _DECAY_AT_LIMIT if clear == most else _DECAY
            smoothing = max(min(decay * point.smoothing, rest), _EPS * s[0])
            point = point._replace(smoothing=smoothing)
            W = self._estimate(point, most)
            if rest <= self._tol * s[0] and self._data.residual(W) <= self._tol:
                return point, "matched"
            beyond = [*beyond, rest] if clear == most or rest <= self._tol * s[0] else []
            if len(beyond) > _PATIENCE and rest >= _PROGRESS * beyond[-1 - _PATIENCE]:
                return point, "stuck"
            yield self._state(W.truncated(self._limit), False)
            point, steps = self._reweighted(point, min(point.count_above(smoothing * 1.001), most))
            if steps >= _SLOW_STEPS and clear not in self._tried:
                return point, "slow"

    def _estimate(self, point: _Match, most: int) -> LowRank:
        level = max(point.smoothing, self._tol * point.leading.s[0])
        return point.leading.truncated(min(point.count_above(level), most))

    def _state(self, W: LowRank, finished: bool, trouble: str | None = None) -> State:
        def conclude() -> Outcome:
            residual, estimate = self._data.residual(W), as_svd(self._data.from_working(W))
            return Outcome(estimate, W.rank, None, residual <= self._tol, residual, None, trouble)

        return State(W.rank, None, W.rank, finished, conclude)

    def _leading(self, left: Numbers, right: Numbers, basis: Numbers, rank: int) -> LowRank:
        width = min(rank + _SPARE, *self._data.shape)
        fresh = _random(self._data, self._rng, len(basis), max(width - basis.shape[1], 0))
        return self._data.leading(left, right, np.concatenate([basis[:, :width], fresh], 1))

    def _reweighted(self, point: _Match, rank: int) -> tuple[_Match, int]:
        """Return the next iterate, and the steps of conjugate gradients that it took."""
        kept, steps = point.leading.truncated(max(rank, 1)), 0
        ratios, V = np.maximum(kept.s / point.smoothing, 1.001), adjoint(kept.Vt)
        ridges = 1 / (np.outer(ratios, ratios) - 1), 1 / (ratios - 1)
        space = TangentSpace(self._data, kept.U, V, *ridges)
        x = space.shrunk(space.nearest(weighted(kept.U, kept.s), V), 1.0)
        remainder = space.projected(self._data.correction(*space.factors(x))) - space.ridge(x)
        for steps, share in enumerate(space.improvements(x, remainder)):
            if share < _RTOL or steps == _MOST_STEPS:
                break
        left, right = space.factors(x)
        leading = self._leading(left, right, adjoint(point.leading.Vt), kept.rank)
        return _Match(left, right, leading, point.smoothing), steps

    def _most_seen(self, point: _Match, rank: int) -> Integers:
        """Return the first `rank` directions but the one that adds least to the measurements."""
        left, V = weighted(point.leading.U, point.leading.s), adjoint(point.leading.Vt)
        parts = (self._data.measured_part(left[:, k, None], V[:, k, None]) for k in range(rank))
        return np.delete(np.arange(rank), np.argmin(list(map(squared_norm, parts))))

    def _strays(self, point: _Match, kept: Integers) -> list[Integers]:
        """Return any few rows, and few columns, that hold much of the other directions."""
        W, found, share = point.leading, list[Integers](), 0.0
        others = W.s * ~np.isin(np.arange(W.rank), kept)
        for factor in W.U, W.Vt.T:
            squares = np.abs(on_host(factor)) ** 2 @ others**2
            found.append(np.argsort(-squares)[: int(_STRAY_ROWS * len(squares))])
            share = max(share, squares[found[-1]].sum() / (squares.sum() or 1.0))
        return found if share > _STRAY_SHARE else []

    def _restarted(self, point: _Match, kept: Integers) -> _Match:
        """Start again from the `kept` directions, with zeros for any stray rows and columns."""
        W, xp, rank = point.leading, self._data.xp, len(kept)
        left, right = (f[:, to_device(xp, kept)] for f in (weighted(W.U, W.s), adjoint(W.Vt)))
        for factor, strays in zip((left, right), self._strays(point, kept), strict=False):
            factor[to_device(xp, strays)] = 0
        leading = self._leading(left, right, right, rank + 1)
        return _Match(
            left, right, leading, leading.s[min(rank, leading.rank - 1)] / _DECAY_AT_LIMIT
        )
