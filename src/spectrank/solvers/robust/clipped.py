"""A dense matrix as low rank plus sparse, by projected descent on a robust loss.

It is like alternating projections (Netrapalli et al., 2014), but residuals are clipped at a level
that follows their own size in each row and column, and the rank is whatever stands above the
spectrum of the clipped residuals. On exact data that level falls to zero.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from ...checks import Floats, Integers, Mask, Numbers
from ...kernels.arrays import is_on_gpu, namespace, on_host, times, to_device_of, weighted
from ...kernels.linalg import adjoint, inner, qr, squared_norm, svd
from ...kernels.threads import over_ranges
from ...lowrank import LowRank, factors_to_device
from ..driver import State

T = TypeVar("T")

# The level is the first of these times the mean size, in which a residual counts for at most the
# second times the level. It then falls while under half of a row is corrupted.
_CLIP, _COUNTED = 2.5, 0.7
_REJECTED, _FADE = 4.0, 0.5  # Past two levels a pull fades, until it is gone at four.
_FIRST_WIDTH, _SPARE = 8, 3  # The directions that are searched at first, and beyond the rank.
_KEPT = 0.8  # A direction in use stays until it is this far below the level at which one enters.
_ROUNDING = 1e-14  # Of the typical value.
_SINGLE = 1e-6  # Of the clipped residuals, which are in float32.
_BLOCK_CELLS = 1 << 15  # So that a block's temporaries stay in the cache.
_PIECES = 8
_STEADY = 4  # Steps at one rank. The search for a new direction needs a few.
SHORT_SIDE, _TRIAL_STEPS, _LENIENCY = 64, 40, 0.4
_MOST_FREEDOM = 0.45  # Parameters for each cell. With half, any values would fit half their cells.
_COLLAPSE = 0.15  # Fitting noise with that much freedom leaves more of it than this.
_BEYOND_TOL = 100.0  # A smaller residual, over the tolerance, may be the iteration's own error.
_SAMPLE = 1 << 17  # Cells, for the size of the noise.
_NORMAL_MEDIAN, _RAYLEIGH_MEDIAN = 0.6745, 1.1774  # Of the modulus, where each part has variance 1.


class ClippedProjections:
    """The iteration, on `values` of a typical size of 1, with 0 wherever not `seen`.

    They are real or complex, and must be within the range of float32.

    Attributes:
        estimate: The low-rank part, on the device of the values.
        levels: The clipping levels of the rows and of the columns. A cell has the higher of two.
    """

    def __init__(self, values: Numbers, seen: Mask | None, max_rank: int, seed: int) -> None:
        self._values, self._seen, self._max_rank = values, seen, max_rank
        (rows, cols), xp = values.shape, namespace(values)
        self._rng = np.random.default_rng(seed)
        self._clipped = xp.empty(values.shape, np.complex64 if np.iscomplexobj(values) else "f4")
        self._counts = (
            (cols, rows) if seen is None else [np.maximum(seen.sum(k), 1) for k in (1, 0)]
        )
        self.estimate = factors_to_device(LowRank.zeros((rows, cols)), xp)
        self.levels = xp.full(rows, _CLIP, np.float32), xp.full(cols, _CLIP, np.float32)
        self._block = self.estimate.Vt.T

    def start_from(self, estimate: LowRank, typical_residual: float) -> None:
        """Go on from a thin SVD that is near the answer, so that no gross error pulls at all."""
        self.estimate, self._block = estimate, adjoint(estimate.Vt)
        for levels in self.levels:
            levels.fill(_CLIP * typical_residual + _ROUNDING)

    def _over_rows(self, work: Callable[[slice], T]) -> list[T]:
        """Return `work` on each block of rows, in order."""
        rows, cols = self._values.shape
        length = rows if is_on_gpu(self._values) else max(_BLOCK_CELLS // cols, 8)
        starts = range(0, rows, length)
        pieces = min(_PIECES, len(starts))

        def piece(first: int, last: int) -> list[T]:
            return [work(slice(start, start + length)) for start in starts[first:last]]

        edges = [len(starts) * k // pieces for k in range(pieces + 1)]
        return [part for parts in over_ranges(piece, edges) for part in parts]

    def _clip(self, block: Numbers) -> tuple[Numbers, float, float]:
        """Renew the clipped residuals C, and then the levels.

        Returns C @ block, a bound on the spectrum that noise like C would have (Bandeira and van
        Handel, 2016), and the mean size in C.
        """
        left, right = weighted(self.estimate.U, self.estimate.s), self.estimate.Vt.copy()
        (by_row, by_col), block = self.levels, block.astype(self._clipped.dtype)
        ones = np.ones_like(by_col), np.ones_like(by_row)

        def work(rows: slice) -> tuple[Numbers, ...]:
            out, level = self._clipped[rows], np.maximum(by_row[rows, None], by_col)
            out[...] = self._values[rows] - left[rows] @ right
            if self._seen is not None:
                out *= self._seen[rows]
            sizes = np.abs(out)
            # Hampel's function: a residual counts up to the level, and then ever less.
            pulls = np.minimum(sizes, level)
            np.minimum(pulls, np.maximum(_FADE * (_REJECTED * level - sizes), 0), out=pulls)
            if np.iscomplexobj(out):
                out *= pulls / np.maximum(sizes, _ROUNDING**2)
            else:
                np.copysign(pulls, out, out=out)
            np.minimum(sizes, np.multiply(level, _COUNTED, out=level), out=sizes)
            sums = sizes @ ones[0], ones[1][rows] @ sizes
            sizes = np.square(pulls, out=pulls)
            return out @ block, *sums, sizes @ ones[0], ones[1][rows] @ sizes

        images, row_sums, col_sums, row_squares, col_squares = zip(
            *self._over_rows(work), strict=True
        )
        sums = np.concatenate(row_sums), sum(col_sums)
        rows, cols = (
            np.maximum(_CLIP * x / n, _ROUNDING) for x, n in zip(sums, self._counts, strict=True)
        )
        self.levels = rows.astype(np.float32), cols.astype(np.float32)
        norms = (
            float(np.concatenate(row_squares).max()),
            float(np.stack(col_squares).sum(axis=0).max()),
        )
        size = float(rows.mean()) / _CLIP
        return np.concatenate(images).astype(self._values.dtype), sum(map(math.sqrt, norms)), size

    def _adjoint_times(self, block: Numbers) -> Numbers:
        block = block.conj().astype(self._clipped.dtype)
        first, *rest = self._over_rows(lambda rows: self._clipped[rows].T @ block[rows])
        return sum(rest, first).conj().astype(self._values.dtype)

    def _step_length(self, columns: Numbers, slopes: Numbers) -> float:
        """Return the step that is best for squared error along the move (Tanner and Wei, 2013)."""
        if (seen := self._seen) is None:
            return 1.0
        right = adjoint(slopes)
        observed = sum(self._over_rows(lambda at: squared_norm(columns[at] @ right * seen[at])))
        return squared_norm(slopes) / observed if observed else 1.0

    def _widened(self, width: int) -> Numbers:
        block, width = self._block, min(width, *self._values.shape)
        if (added := width - block.shape[1]) <= 0:
            return block[:, :width]
        fresh = to_device_of(block, self._rng.standard_normal((len(block), added)))
        return qr(np.hstack([block, fresh]))[0]

    def states(self, tol: float) -> Iterator[State]:
        """Step until the rank has settled and the estimate moves by under `tol` of its size."""
        for state in self._steps(tol, 1.0, self._max_rank):
            if state.finished and self._finds_more_rank(state.objective, tol):
                break
            yield state
        yield from self._steps(tol, 1.0, self._max_rank)

    def _finds_more_rank(self, size: float, tol: float) -> bool:
        """Admit weaker directions for a while, and keep them if they remove most of the `size`.

        Along a short side, true directions can be no stronger than noise of their size would be.
        """
        (rows, cols), before = self._values.shape, (self.estimate, self.levels, self._block)
        if min(rows, cols) > SHORT_SIDE or size <= _BEYOND_TOL * tol:
            return False
        cells = rows * cols if self._seen is None else int(self._seen.sum())
        ranks = np.arange(1, min(self._max_rank, rows, cols) + 1)
        most = np.count_nonzero(ranks * (rows + cols - ranks) <= _MOST_FREEDOM * cells)
        if most > self.estimate.rank:
            for state in islice(self._steps(tol, _LENIENCY, int(most)), _TRIAL_STEPS):
                if state.objective < _COLLAPSE * size:
                    return True
        self.estimate, self.levels, self._block = before
        return False

    def _steps(self, tol: float, leniency: float, max_rank: int) -> Iterator[State]:
        width, step, steady = _FIRST_WIDTH, 1.0, 0
        while True:
            U, s, V = self.estimate.U, self.estimate.s, adjoint(self.estimate.Vt)
            block = self._widened(width)
            image, noise, size = self._clip(block)
            # One step of subspace iteration on the estimate plus step * C.
            columns = qr(times(weighted(U, s), inner(V, block)) + step * image)[0]
            step = self._step_length(columns, slopes := self._adjoint_times(columns))
            rows, core = qr(times(weighted(V, s), inner(U, columns)) + step * slopes)
            a, values, bt = svd(core)
            needed = leniency * step * noise * np.where(np.arange(len(values)) < len(s), _KEPT, 1)
            rank = min(int(np.cumprod(values > needed + _ROUNDING * values[0]).sum()), max_rank)
            self._block = times(rows, a)
            left = times(columns, adjoint(bt[:rank]))
            self.estimate = LowRank(left, values[:rank], adjoint(self._block[:, :rank]))

            live = inner(columns, U)
            moves = squared_norm(image[:, : len(s)]) + squared_norm(times(slopes, live))
            steady = steady + 1 if rank == len(s) else 0
            rounding = _SINGLE * noise * math.sqrt(rank)
            is_still = step * (math.sqrt(moves) - rounding) <= tol * math.hypot(*s, _ROUNDING)
            finished = is_still and steady >= _STEADY
            yield State(size, rank=rank, finished=finished)
            width = (
                2 * width
                if rank + _SPARE > len(values)
                else max(rank + _SPARE + rank // 4, _FIRST_WIDTH)
            )
            width = min(width, max_rank + _SPARE)

    def resolution(self, tol: float) -> float:
        """Return the size below which a residual may be the iteration's own error."""
        norm = math.hypot(*self.estimate.s, 1)
        return _BEYOND_TOL * max(tol, _ROUNDING) * norm / math.sqrt(self._values.size)

    def gross_errors(self, tol: float) -> tuple[Integers, Integers]:
        """Return the rows and the columns of the cells that noise would not explain."""
        left, right = weighted(self.estimate.U, self.estimate.s), self.estimate.Vt.copy()
        (by_row, by_col), count = self.levels, self._values.size
        floor = self.resolution(tol)

        def scaled(rows: slice) -> tuple[Numbers, Floats]:
            residuals = self._values[rows] - left[rows] @ right
            residuals = residuals if self._seen is None else residuals * self._seen[rows]
            return residuals, np.abs(residuals) / np.maximum(by_row[rows, None], by_col)

        sample = on_host(scaled(some := slice(None, None, 1 + count // _SAMPLE))[1])
        if self._seen is not None:
            sample = np.append(sample[on_host(self._seen[some])], 0)
        # Gaussian noise stays below this (Donoho and Johnstone, 1994).
        median = _RAYLEIGH_MEDIAN if np.iscomplexobj(self._values) else _NORMAL_MEDIAN
        limit = math.sqrt(2 * math.log(count + 1)) * float(np.median(sample)) / median

        def work(rows: slice) -> Integers:
            residuals, sizes = scaled(rows)
            cells = np.flatnonzero((sizes > limit) & (np.abs(residuals) > floor))
            return on_host(cells) + rows.start * len(by_col)

        cells = np.concatenate(self._over_rows(work))
        return cells // len(by_col), cells % len(by_col)
