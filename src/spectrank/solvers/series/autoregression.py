"""A vector autoregression, and the exact posterior of its gaps by one sparse factorisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions
from .interpolation import interpolated

# A gap is also drawn, this weakly, to its interpolated value, so that no root can explode.
_ANCHOR, _FARTHEST = 1e-3, 100.0


@stored("autoregression", "lags counts slopes intercepts covariances degrees_of_freedom")
@dataclass(frozen=True, eq=False)
class Autoregression:
    """Each row is its intercept, plus each lagged row times its slopes, plus noise.

    The first rows of a series lack the longer lags, so there is an equation for each of several
    levels. In its methods `values` has shape (times, columns) with NaN in the gaps, and `ages`
    counts the earlier rows of each one's series.

    Attributes:
        lags: They ascend from 0, whose slopes are zero.
        counts: How many of them each level has. It ascends from 1.
        slopes: Of shape (levels, lags, columns that are read, columns that are predicted).
        intercepts, covariances: Of shapes (levels, columns) and (levels, columns, columns).
        degrees_of_freedom: If finite, the noise is Student's: all of it is larger at some times.
    """

    lags: Integers
    counts: Integers
    slopes: Floats
    intercepts: Floats
    covariances: Floats
    degrees_of_freedom: float = np.inf

    def check_shapes(self, columns: int) -> None:
        lags, counts = self.lags, self.counts
        expect(
            self, lags=(None,), counts=(None,), slopes=(len(counts), len(lags), columns, columns)
        )
        expect(self, intercepts=(len(counts), columns), covariances=(len(counts), columns, columns))
        expect_positions(self, "lags", 2**31)
        expect_positions(self, "counts", len(lags) + 1)
        ascends = (np.diff(lags) > 0).all() and (np.diff(counts) > 0).all()
        if not (ascends and (lags[0], counts[0], counts[-1]) == (0, 1, len(lags))):
            raise ValueError(
                "autoregression.lags must ascend from 0, and its counts from 1 to them all"
            )

    @property
    def is_integrated(self) -> bool:
        """This says whether it models the steps alone, so that no level draws a series back."""
        return np.allclose(self.slopes[-1].sum(axis=0), np.eye(self.slopes.shape[-1]), 0, 1e-12)

    def levels(self, ages: Integers) -> Integers:
        return self.lags[self.counts - 1].searchsorted(ages, "right") - 1

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        roots, weights = np.linalg.inv(np.linalg.cholesky(self.covariances)).mT, -self.slopes
        weights[:, 0] = np.eye(roots.shape[1])
        return weights @ roots[:, None], (self.intercepts[:, None] @ roots)[:, 0]

    def weigh_times(self, filled: Floats, ages: Integers, counts: Integers | int) -> Floats:
        """Return each time's expected precision, from a `filled` series with so many free values.

        Turbulence lasts, so each time is judged with its two neighbours.
        """
        if np.isinf(self.degrees_of_freedom):
            return np.ones(len(filled))
        weights, targets = self._whitened
        levels = self.levels(ages)
        squares = np.empty(len(filled))
        for level, count in enumerate(self.counts.tolist()):
            rows = np.flatnonzero(levels == level)
            terms = (filled[rows - self.lags[at]] @ weights[level, at] for at in range(count))
            squares[rows] = np.sum(sum(terms, -targets[level]) ** 2, axis=1)
        sums = np.stack([np.broadcast_to(counts, len(squares)), squares])
        padded = np.pad(sums, [(0, 0), (1, 1)], "edge")
        before = np.where(ages > 0, padded[:, :-2], sums)
        after = np.where(np.roll(ages, -1) > 0, padded[:, 2:], sums)
        free, size = self.degrees_of_freedom + (before + 2 * sums + after) / 4
        return free / size

    def condition(self, values: Floats, ages: Integers) -> "GapPosterior":
        """Return the gaps' posterior, at the precisions that the observed cells give each time."""
        anchors = interpolated(values, ages)[0]
        posterior = GapPosterior(self, values, ages, anchors, np.ones(len(values)))
        if np.isfinite(self.degrees_of_freedom):
            counts = np.count_nonzero(~np.isnan(values), axis=1)
            precisions = self.weigh_times(posterior.means, ages, counts)
            posterior = GapPosterior(self, values, ages, anchors, precisions)
        return posterior

    def moments(self, values: Floats, ages: Integers, causal: bool) -> Floats:
        """Return each cell's mean and variance, along a first axis."""
        if causal:
            return self._filtered(values, ages, values[:0])
        posterior = self.condition(values, ages)
        return np.stack([posterior.means, posterior.variances()])

    def draws(
        self, values: Floats, ages: Integers, causal: bool, rng: np.random.Generator
    ) -> Floats:
        """Draw all the gaps once, jointly."""
        if causal:
            return self._filtered(values, ages, rng.standard_normal(values.shape))[0]
        return self.condition(values, ages).draws(rng)

    def _filtered(self, values: Floats, ages: Integers, noise: Floats) -> Floats:
        from ...kernels.cpu.series_loops import kalman_filter

        out = np.zeros((2, *values.shape))
        depth = int(np.sum(self.lags == np.arange(len(self.lags)))) - 1
        out[0], equations = values, (self.slopes, self.intercepts, self.covariances)
        order = self.levels(ages), self.lags, self.counts, *map(np.ascontiguousarray, equations)
        kalman_filter(out[0], *order, max(depth, 1), np.ascontiguousarray(noise), _FARTHEST, out[1])
        return out


class GapPosterior:
    """The Gaussian posterior of a series' gaps. `means` is the series filled with theirs.

    `anchors` is the interpolated series, and `precisions` multiply that of each time's noise.
    """

    def __init__(
        self,
        model: Autoregression,
        values: Floats,
        ages: Integers,
        anchors: Floats,
        precisions: Floats,
    ) -> None:
        from ...kernels.cpu import series_loops as loops

        self._gaps = times, cols = np.nonzero(np.isnan(values))
        self.means = np.array(anchors, order="C")
        starts = times.searchsorted(np.arange(len(values) + 1))
        firsts = starts[times - np.minimum(ages[times], model.lags[-1])]
        offsets = np.append(0, np.cumsum(np.arange(1, len(times) + 1) - firsts))
        self._matrix: Any = firsts, offsets, np.zeros(offsets[-1])
        self._matrix[2][offsets[1:] - 1], moves = _ANCHOR, np.zeros(len(times))
        order = starts, np.ascontiguousarray(cols), model.levels(ages), model.lags, model.counts
        loops.assemble(
            self.means,
            *order,
            *map(np.ascontiguousarray, model._whitened),
            precisions,
            *self._matrix,
            moves,
        )
        loops.factor(*self._matrix)
        for is_forward in True, False:
            loops.substitute(*self._matrix, moves, is_forward)
        self.means[self._gaps] += moves

    def draws(self, rng: np.random.Generator) -> Floats:
        from ...kernels.cpu.series_loops import substitute

        out, noise = self.means.copy(), rng.standard_normal(len(self._gaps[0]))
        substitute(*self._matrix, noise, False)
        out[self._gaps] += noise
        return out

    def variances(self) -> Floats:
        """Return each cell's. This uses the factorisation up, so no draw can follow."""
        from ...kernels.cpu.series_loops import invert

        out, (_, offsets, profile) = np.zeros(self.means.shape), self._matrix
        invert(*self._matrix)
        out[self._gaps], self._matrix = np.maximum(profile[offsets[1:] - 1], 0), None
        return out
