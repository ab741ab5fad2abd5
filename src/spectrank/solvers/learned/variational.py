"""Variational Bayes for y = row bias + column bias + u . v + noise, on values of unit size.

Rows and columns are updated in turn, as in alternating ridge, but each carries its covariance, and
the ridge is a prior that is learned. A direction that the data do not support collapses.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats
from ...kernels.arrays import namespace, times, to_device, to_device_of
from ...kernels.linalg import eigh, inner, padded, qr, svd
from ...kernels.sparse import Pair, Rows
from ...lowrank import LowRank, factors_to_device
from ..driver import Outcome, State
from .factor_prior import Prior
from .posterior import Beliefs, Side, with_ones

METHOD = "variational Bayes"

_LEAST_NOISE = 1e-11
_SINGLE_ENTRIES, _SINGLE_NOISE = 20_000, 1e-2  # Sweeps run in float32 above both.
_HELD_SWEEPS = 4  # New directions would all collapse if the variances were learned at once.
_FIRST_NOISE = 0.3  # Of what is unexplained when directions are added.
_FIRST_FREEDOM = 30.0
_RELAXATION = 1.5
_FEWEST_ENTRIES = 1000  # Tiny problems are held to the gain of one this size.
_LIVE = 3e-4  # The variance that a direction must explain, over the noise.
_POWER_STEPS, _REGRESSION_STEPS = 3, 2

Designs = tuple[list[Floats], list[Floats]]


def leading_right(matrix: Pair, count: int, rng: np.random.Generator) -> Floats:
    """Roughly the leading right singular vectors, from a few steps of subspace iteration."""
    dtype, columns = matrix[0].dtype, len(matrix[1].indptr) - 1
    block: Floats = to_device_of(matrix[0].indptr, rng.standard_normal((columns, count)))
    for _ in range(_POWER_STEPS):
        image = matrix[1].multiply(matrix[0].multiply(padded(block, dtype)))[:, :count]
        # Where the matrix has too few directions, the rest stay as they were.
        size = float(np.abs(image).max()) or 1.0
        block = qr(image + 1e-6 * size * block / np.abs(block).max())[0]
    return block


@dataclass(frozen=True, eq=False)
class Guess:
    """Where one side starts. `means` holds each row's factors and then its bias."""

    means: Floats
    prior: Prior
    weights: Floats
    freedom: float = _FIRST_FREEDOM


@dataclass(frozen=True, eq=False)
class Start:
    rows: Guess
    cols: Guess
    noise: float

    @classmethod
    def of_biases(
        cls,
        biases: tuple[Floats | None, Floats | None],
        noise: float,
        entries: Pair,
        designs: Designs,
    ) -> "Start":
        """A side whose biases are None has none."""

        def guess(offsets: Floats | None, side: Rows, design: list[Floats]) -> Guess:
            biased, count = offsets is not None, len(side.indptr) - 1
            offsets = np.zeros(count) if offsets is None else offsets
            covariance = np.eye(int(biased)) * (np.mean(offsets**2) + 0.01 * noise)
            means, ones = (
                to_device_of(side.indptr, offsets[:, None]),
                namespace(side.indptr).ones(count),
            )
            return Guess(means, Prior.about_zero(biased, covariance, design), ones)

        rows, cols = map(guess, biases, entries, designs)
        return cls(rows, cols, max(noise, _LEAST_NOISE))

    def to_device_of(self, entries: Rows) -> "Start":
        """On the device that holds `entries`."""
        xp = namespace(entries.indptr)
        rows, cols = (
            replace(guess, means=to_device(xp, guess.means), weights=to_device(xp, guess.weights))
            for guess in (self.rows, self.cols)
        )
        return Start(rows, cols, self.noise)

    def with_designs(self, designs: Designs) -> "Start":
        """For other features, whose slopes must be learned afresh."""

        def guess(old: Guess, design: list[Floats]) -> Guess:
            means = old.means[:, : len(old.prior.covariance)]
            covariance = old.prior.covariance
            prior = Prior.about_zero(old.prior.biased, covariance, design)
            for _ in range(_REGRESSION_STEPS if means.size else 0):
                prior = prior.learned(design, means, 0 * covariance, None)[0]
            return replace(old, prior=prior)

        rows, cols = map(guess, (self.rows, self.cols), designs)
        return Start(rows, cols, self.noise)

    @property
    def rank(self) -> int:
        return self.rows.means.shape[1] - 1

    def _mapped(self, maps: list[Floats], variance: float = 0.0) -> "Start":
        """With each side's factors times its map. A column of zeros is a new direction."""
        guesses = []
        for guess, factor_map in zip((self.rows, self.cols), maps, strict=True):
            mixing = np.pad(factor_map, ((0, 1), (0, 1)))
            mixing[-1, -1] = 1
            prior = guess.prior.mapped(mixing, np.where(mixing.any(axis=0), 0, variance))
            guesses.append(replace(guess, means=times(guess.means, mixing), prior=prior))
        return Start(guesses[0], guesses[1], self.noise)

    def widened(self, entries: Pair, rank: int, rng: np.random.Generator) -> "Start":
        """With new directions from the residual, which share out its variance."""
        fresh = rank - self.rank
        variance = math.sqrt(self.noise / fresh)
        wider = self._mapped([np.eye(self.rank, rank)] * 2, variance)
        left = padded(with_ones(self.rows.means, self.rank), float)
        right = padded(with_ones(self.cols.means, self.rank + 1), float)
        counts = [np.diff(side.indptr) for side in entries]
        a, b = ((count + count.mean()) ** -0.5 for count in counts)
        by_row = entries[0].residual(left, right, float)[0].scaled(a, b)
        by_col = entries[1].residual(right, left, float)[0].scaled(b, a)
        directions = leading_right((by_row, by_col), fresh, rng) * b[:, None]
        wider.cols.means[:, self.rank : rank] = directions * np.sqrt(
            variance / np.mean(directions**2, axis=0)
        )
        return replace(wider, noise=max(_FIRST_NOISE * self.noise, _LEAST_NOISE))


class Factorisation:
    def __init__(
        self, entries: Pair, designs: Designs, start: Start, rank: int, seed: int, saved: Any = None
    ) -> None:
        """It goes on from `saved`, the position of one of its states, if that is given."""
        self._entries, self._designs, self._size = entries, designs, entries[0].size
        self._held = _HELD_SWEEPS if rank > start.rank else 1
        self._record = math.inf, 0, 0
        if saved:
            start, lines, self._record = saved
            self._begin(start.to_device_of(entries[0]), lines.dtype)
            self.cols.lines[:] = to_device_of(self.cols.lines, lines)
        elif rank > start.rank:
            self._begin(start.widened(entries, rank, np.random.default_rng(seed)))
        else:
            self._begin(start)

    def _begin(self, start: Start, dtype: DTypeLike | None = None) -> None:
        self.noise = start.noise
        if dtype is None:
            dtype = np.float32 if self._is_coarse() else np.float64
        self.rows, self.cols = (
            Side(
                entries.astype(dtype),
                designs,
                guess.prior,
                guess.means,
                guess.weights,
                guess.freedom,
            )
            for entries, designs, guess in zip(
                self._entries, self._designs, (start.rows, start.cols), strict=True
            )
        )
        means: Floats = start.cols.means.astype(dtype)
        self.cols.lines = Beliefs.about(means, None, start.cols.weights).lines(dtype)

    def _is_coarse(self) -> bool:
        return self._size >= _SINGLE_ENTRIES and self.noise > _SINGLE_NOISE

    def position(self) -> Start:
        rows, cols = (Guess(s.means, s.prior, s.weights, s.freedom) for s in (self.rows, self.cols))
        return Start(rows, cols, self.noise)

    def _directions(self) -> tuple[Floats, list[Floats]]:
        """The size of each direction at the entries, and each side's map onto them."""
        roots = []
        for side in (self.rows, self.cols):
            factors = side.means[:, :-1]
            energies, axes = eigh(inner(factors, factors * side.counts[:, None]) / self._size)
            roots.append(axes * np.sqrt(np.maximum(energies, 0)))
        left, sizes, right = svd(roots[0].T @ roots[1])
        # Over all the entries, a direction must also be worth one parameter by Schwarz's rule.
        live = sizes**2 > max(_LIVE, math.log(self._size) / self._size) * self.noise
        scale = sizes[live] ** -0.5
        return sizes[live], [roots[1] @ right[live].T * scale, roots[0] @ left[:, live] * scale]

    def signal_to_noise(self) -> Floats:
        """The variance of each live direction, over the noise."""
        return self._directions()[0] ** 2 / self.noise

    def pruned(self) -> Start:
        return self.position()._mapped(self._directions()[1])

    def _sweep(self, held: bool) -> float:
        """Returns the free energy, which is minus a lower bound on the log evidence."""
        energy = 0.0
        for side, other in ((self.rows, self.cols), (self.cols, self.rows)):
            side.infer(other.lines, other.weights, self.noise, 1.0 if held else _RELAXATION)
            energy += side.learn(self.noise, held)
        squares = float(self.cols.weights @ self.cols.squares)
        if not held:
            self.noise = max(squares / self._size, _LEAST_NOISE)
        return energy + (self._size * math.log(2 * math.pi * self.noise) + squares / self.noise) / 2

    def states(self, tol: float) -> Iterator[State]:
        """Until two sweeps in a row each gain less than `tol` nats an entry."""
        (least, idle, sweeps), enough = self._record, max(self._size, _FEWEST_ENTRIES)

        def saved() -> Any:
            return self.position(), self.cols.lines, (least, idle, sweeps)

        while True:
            if self.cols.lines.dtype == np.float32 and not self._is_coarse():
                self._begin(self.position())
            energy, sweeps = self._sweep(sweeps < self._held), sweeps + 1
            gained = sweeps <= self._held + 1 or least - energy > tol * enough
            least, idle = min(least, energy), 0 if gained else idle + 1

            def conclude(energy: float = energy, settled: bool = idle >= 2) -> Outcome:
                return Outcome(self.estimate(), energy, None, settled)

            yield State(energy, None, self.position().rank, idle >= 2, conclude, position=saved)

    def estimate(self) -> LowRank:
        """The product of the factors' means."""
        left, right = self.rows.means[:, :-1], self.cols.means[:, :-1]
        if not left.shape[1]:
            return LowRank.zeros((len(left), len(right)))
        (left, a), (right, b) = qr(left), qr(right)
        U, s, Vt = svd(a @ b.T)
        return factors_to_device(LowRank(times(left, U), s, times(right, Vt.T).T), np)
