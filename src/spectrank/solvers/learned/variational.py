"""Variational Bayes for y = row bias + column bias + u . v + noise (Lim and Teh, 2007).

The values must have about unit size. Rows and columns are updated in turn, as in alternating ridge,
but each carries its posterior covariance, and the ridge is a prior that is learned. A direction
that the data do not support collapses.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats
from ...kernels.arrays import times, to_device_of
from ...kernels.linalg import eigh, inner, qr, svd
from ...kernels.sparse import Pair, Rows
from ...lowrank import LowRank, factors_to_device
from ..driver import Outcome, State
from .initial_state import LEAST_NOISE, Designs, InitialState
from .posterior import Posterior
from .side_update import SideUpdate
from .sites import Sites

# Sweeps run in float32 above both: fewer entries gain no speed, and less noise needs the digits.
_SINGLE_ENTRIES, _SINGLE_NOISE = 20_000, 1e-2
_WARM_UP_SWEEPS = 4  # New directions would all collapse if the variances were learned at once.
_SITE_WARM_UP_SWEEPS = 10  # Sites tell less, so a weak direction takes longer to show.
_OFFER_SWEEPS = 30  # New directions have mostly taken hold by then, or collapsed.
_RELAXATION = 1.5  # Alternating updates undershoot. Any value below 2 still lowers the energy.
_SITE_RELAXATION = 1.25  # Less, since the sites lag behind a long step.
_LINK_VARIANCE = 3.0  # New directions share this at first, on a link's scale, whatever the noise.
_FEWEST_ENTRIES = 1000  # Tiny problems are held to the gain of one this size, or they would crawl.
_CLEARLY_IN_USE = 30  # Times the least signal.
_LEAST_SIGNAL = 3e-4  # A direction with less variance, over the noise, changes no prediction.


class VariationalFactorisation:
    """The iteration that fits the factor model at one fixed rank, by variational EM.

    It widens `start` to `rank` if need be. Given `saved`, the position of one of its states, it
    goes on from there instead. With `sites` the values follow their likelihood, the noise weights
    must be fixed, and `noise_variance` is the reciprocal of the sites' mean precision.
    """

    def __init__(
        self,
        entries: Pair,
        designs: Designs,
        start: InitialState,
        rank: int,
        seed: int,
        saved: Any = None,
        sites: Sites | None = None,
    ) -> None:
        self._sites = sites
        self._entries, self._designs, self._size = entries, designs, entries[0].size
        is_offering = rank > start.rank
        warm_up = _SITE_WARM_UP_SWEEPS if sites else _WARM_UP_SWEEPS
        self._warm_up = warm_up if is_offering else 1
        # Centring the weights moves the noise variance, by which new directions are judged.
        self._uncentred = _OFFER_SWEEPS if is_offering else self._warm_up
        # Over all the entries, a direction must also be worth one parameter (Schwarz, 1978).
        self._least_signal = max(_LEAST_SIGNAL, math.log(self._size) / self._size)
        self._counters = math.inf, 0, 0  # The least energy, the idle sweeps and all the sweeps.
        rng = np.random.default_rng(seed)
        if saved:
            start, packed, self._counters = saved
            self._begin(start.to_device_of(entries[0]), packed.dtype)
            self.cols.packed[:] = to_device_of(self.cols.packed, packed)
        elif rank > start.rank and sites:
            self._begin(start, np.float64)
            linearised = self._renew(0)[0], self._renew(1)[0]
            wider = replace(start, noise_variance=_LINK_VARIANCE).widened(linearised, rank, rng)
            self._begin(replace(wider, noise_variance=self.noise_variance))
        elif rank > start.rank:
            self._begin(start.widened(entries, rank, rng))
        else:
            self._begin(start)

    def _begin(self, start: InitialState, dtype: DTypeLike | None = None) -> None:
        self.noise_variance = start.noise_variance
        if dtype is None:
            dtype = np.float32 if self._single_precision_suffices() else np.float64
        self._values = self._entries[0].astype(dtype), self._entries[1].astype(dtype)
        self.rows = SideUpdate(self._values[0], self._designs[0], start.rows)
        self.cols = SideUpdate(self._values[1], self._designs[1], start.cols)
        for side in (self.rows, self.cols) if self._sites else (self.cols,):
            means: Floats = side.means.astype(dtype)
            side.packed = Posterior.of(means, None, side.noise_weights).packed(dtype)

    def _renew(self, side: int) -> tuple[Rows, float]:
        """Return one side's sites and the expected loss, and take note of their precision."""
        assert self._sites is not None
        rank, packed = self.rows.means.shape[1] - 1, (self.rows.packed, self.cols.packed)
        sites, loss, precision = self._sites.renewed(side, self._values[side], rank, packed)
        self.noise_variance = self._size / precision
        return sites, loss

    def _single_precision_suffices(self) -> bool:
        return self._size >= _SINGLE_ENTRIES and self.noise_variance > _SINGLE_NOISE

    def position(self) -> InitialState:
        """Return the current point estimates, from which another fit can start."""
        return InitialState(self.rows.parameters(), self.cols.parameters(), self.noise_variance)

    def _directions(self) -> tuple[Floats, list[Floats]]:
        """Return the RMS size of each direction in use, and each side's map onto them."""
        roots = []
        for side in (self.rows, self.cols):
            factors = side.means[:, :-1]
            variances, axes = eigh(inner(factors, factors * side.counts[:, None]) / self._size)
            roots.append(axes * np.sqrt(np.maximum(variances, 0)))
        left, sizes, right = svd(roots[0].T @ roots[1])
        used = sizes**2 > self._least_signal * self.noise_variance
        scale = sizes[used] ** -0.5
        return sizes[used], [roots[1] @ right[used].T * scale, roots[0] @ left[:, used] * scale]

    def signal_to_noise(self) -> Floats:
        """Return the variance of each direction in use, over that of the noise."""
        return self._directions()[0] ** 2 / self.noise_variance

    def pruned(self) -> InitialState:
        """Return the position without the directions that have collapsed."""
        return self.position().transformed(self._directions()[1])

    def _sweep(self, fix_variances: bool, centre_weights: bool) -> float:
        """Update both sides, and return the free energy: minus the evidence lower bound."""
        energy, relaxation = 0.0, 1.0 if fix_variances else _RELAXATION
        for side, other in ((self.rows, self.cols), (self.cols, self.rows)):
            if centre_weights:
                self.noise_variance = max(side.centre_weights() * self.noise_variance, LEAST_NOISE)
            side.e_step(other.packed, other.noise_weights, self.noise_variance, relaxation)
            energy += side.m_step(self.noise_variance, fix_variances)
        rss = float(self.cols.noise_weights @ self.cols.rss)
        if not fix_variances:
            self.noise_variance = max(rss / self._size, LEAST_NOISE)
        noise = self.noise_variance
        return energy + (self._size * math.log(2 * math.pi * noise) + rss / noise) / 2

    def _sweep_on_sites(self, fix_variances: bool) -> float:
        """Do as `_sweep` does, under the likelihood."""
        if self.rows.entries is self._values[0]:
            self.rows.entries = self._renew(0)[0]
        energy, relaxation = 0.0, 1.0 if fix_variances else _SITE_RELAXATION
        for at, (side, other) in enumerate(((self.rows, self.cols), (self.cols, self.rows))):
            side.e_step(other.packed, other.noise_weights, 1.0, relaxation)
            energy += side.m_step(1.0, fix_variances)
            other.entries, loss = self._renew(1 - at)
        return energy + loss

    def _has_found_rank(self) -> bool:
        """Say whether some directions have collapsed, and the rest are far from doing so."""
        strengths = self.signal_to_noise()
        is_clear = (strengths > _CLEARLY_IN_USE * self._least_signal).all()
        return bool(is_clear and 0 < len(strengths) < self.rows.means.shape[1] - 1)

    def states(self, tol: float, until_rank: bool = False) -> Iterator[State]:
        """Sweep until two sweeps in a row each gain less than `tol` nats an entry.

        With `until_rank`, stop as soon as the rank is plain, since narrower sweeps cost far less.
        """
        (least, idle, sweeps), entries = self._counters, max(self._size, _FEWEST_ENTRIES)

        def saved() -> Any:
            return self.position(), self.cols.packed, (least, idle, sweeps)

        def conclude() -> Outcome:
            return Outcome(self.estimate(), energy, gap=None, converged=idle >= 2)

        while True:
            if self.cols.packed.dtype == np.float32 and not self._single_precision_suffices():
                self._begin(self.position())
            fix_variances = sweeps < self._warm_up
            if self._sites:
                energy = self._sweep_on_sites(fix_variances)
            else:
                energy = self._sweep(fix_variances, centre_weights=sweeps >= self._uncentred)
            sweeps += 1
            gained = sweeps <= self._warm_up + 1 or least - energy > tol * entries
            least, idle = min(least, energy), 0 if gained else idle + 1
            rank = self.rows.means.shape[1] - 1
            is_over = idle >= 2 or (
                until_rank and sweeps > 2 * self._warm_up and self._has_found_rank()
            )
            yield State(energy, rank=rank, finished=is_over, conclude=conclude, position=saved)

    def estimate(self) -> LowRank:
        """Return the product of the factors' posterior means, without the biases, on the host."""
        left, right = self.rows.means[:, :-1], self.cols.means[:, :-1]
        if not left.shape[1]:
            return LowRank.zeros((len(left), len(right)))
        (left, a), (right, b) = qr(left), qr(right)
        U, s, Vt = svd(a @ b.T)
        return factors_to_device(LowRank(times(left, U), s, times(right, Vt.T).T), np)
