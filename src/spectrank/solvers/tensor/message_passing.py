"""The posterior mean under a learned Gaussian prior, by message passing. See docs/mathematics.md.

The observed cells are summed up as a whole tensor with noise in it, from which the prior gives an
estimate. Each side is sent only what it did not already know. So the misses on observed cells are
those of leave-one-out, and they measure the noise.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.arrays import namespace
from ...kernels.modes import along, mode_sums
from .covariance import Covariance
from .learner import Draft, Learner, Observed

_DAMPING = 0.3
_MARGIN = 0.02  # The least share of the misses that is put down to noise.
_SEEDING_STEPS = 6  # For each of the prior's two stages.
_SETBACK = 1.5  # While settling, when no held-out cells can show that the steps diverge.
_ROUNDING = 1e-12


class _Beliefs(NamedTuple):
    prior: Covariance
    blur: Floats
    """The variance of the noise in the summary, for each direction of the clumped mode."""
    error: float
    """The mean squared miss."""


class _Gaussian(Learner):
    _settling_steps = 10
    _worst = 100.0
    """A step whose mean squared miss is greater has run away. The data have a variance near 1."""

    @abstractmethod
    def _refitted(self, prior: Covariance, scores: Floats, freedom: Floats) -> Covariance:
        """The prior's second stage. The first is stationary and separable."""

    def start(self, seed: Floats | None, error: float) -> None:
        assert seed is not None
        data, error = self._data, max(error, _ROUNDING)
        prior = Covariance.white(seed.shape)
        blur = np.full(seed.shape[data.clumps.mode], error)
        self._summary = seed - data.seen * (seed - data.values)
        for refit in (Covariance.with_bands_refitted, self._refitted):
            for _ in range(_SEEDING_STEPS):
                prior = refit(prior, *self._weighed(prior, blur, scored=True)[1:])
        self.draft = Draft(seed, _Beliefs(prior, blur / data.share, error))

    def _resume(self, draft: Draft) -> None:
        self.draft, self._worst = draft, _SETBACK * draft.state.error
        self._summary = draft.estimate + self._misses(draft.estimate) / self._data.share

    def _misses(self, estimate: Floats) -> Floats:
        misses = self._data.values - estimate
        misses *= self._data.seen
        return misses

    def _weighed(self, prior: Covariance, blur: Floats, scored: bool) -> tuple[Floats, Any, Floats]:
        """The summary's coefficients, their scores, and the share of each that is believed."""
        coefficients = prior.transform(self._summary.copy())
        freedom = prior.variances(namespace(coefficients))
        freedom += _ROUNDING**2  # Subnormal numbers are slow.
        scores = freedom + along(blur, self._data.clumps.mode, freedom)
        freedom /= scores
        if not scored:
            return coefficients, None, freedom
        np.sqrt(np.divide(freedom, scores, out=scores), out=scores)
        scores *= coefficients
        return coefficients, scores, freedom

    def step(self, gain: float | None) -> None:
        prior, blur, _ = self.draft.state
        (mode, _, clumped), share = self._data.clumps, self._data.share
        fibre_count = self._summary.size // len(blur)
        estimate, scores, freedom = self._weighed(prior, blur, scored=gain is not None)
        new_prior = prior if gain is None else self._refitted(prior, scores, freedom)
        del scores

        # Take out each cell's pull on its own estimate. Where gaps are whole fibres, each direction
        # along them is a problem of its own.
        own = mode_sums(freedom, mode) / fibre_count
        own = np.minimum(clumped * own + (1 - clumped) * own.mean(), (1 - _MARGIN) * share)
        freedom -= along(own, mode, freedom)
        freedom /= along(1 - own, mode, freedom)
        estimate *= freedom
        del freedom
        estimate = prior.transform(estimate, inverse=True)

        misses = self._misses(estimate)
        turned = prior.modes[mode].transform(misses.copy(), mode) if clumped else misses
        squares = mode_sums(np.square(turned), mode) / (fibre_count * share) + _ROUNDING
        del turned
        error = float(squares.mean())
        if not error < self._worst:
            return  # The draft stands, and its lack of gains ends the run.
        squares = squares if clumped else np.full(len(squares), error)
        doubt = np.minimum(blur * own / (1 - own), (1 - _MARGIN) * squares)
        blur = blur + _DAMPING * (squares / share - doubt - blur)
        old, new = prior.modes[mode], new_prior.modes[mode]
        if clumped and old.basis is not new.basis:
            blur = np.square(new.directions @ old.directions.T) @ blur
        self.draft = Draft(estimate, _Beliefs(new_prior, blur, error))

        misses /= share
        misses += estimate
        misses *= _DAMPING
        self._summary *= 1 - _DAMPING
        self._summary += misses


class Smooth(_Gaussian):
    """Cosines along every mode, with a variance for each cell of frequency bands."""

    name = "smooth"

    def _refitted(self, prior: Covariance, scores: Floats, freedom: Floats) -> Covariance:
        return prior.with_factors_refitted(scores, freedom)


class Kronecker(_Gaussian):
    """A full covariance for each mode."""

    name = "mode covariances"

    def _refitted(self, prior: Covariance, scores: Floats, freedom: Floats) -> Covariance:
        return prior.with_bases_refitted(scores, freedom)


class RootKronecker(Kronecker):
    """The same on square roots, for counts and other data whose spread grows with their level."""

    name = "mode covariances of roots"

    def __init__(self, data: Observed) -> None:
        self._floor = float(data.values[data.seen].min())
        self._centre, self._scale = 0.0, 1.0
        roots = self._roots(data.values)[data.seen]
        self._centre, self._scale = float(roots.mean()), float(roots.std()) or 1.0
        super().__init__(replace(data, values=self._roots(data.values)))

    def _roots(self, values: Floats) -> Floats:
        return (np.sqrt(np.maximum(values - self._floor, 0)) - self._centre) / self._scale

    def start(self, seed: Floats | None, error: float) -> None:
        assert seed is not None
        super().start(self._roots(seed), error)

    def predicted(self, cells: Any) -> Floats:
        roots = np.maximum(super().predicted(cells) * self._scale + self._centre, 0)
        # The mean of a square exceeds the square of the mean by the variance.
        return roots**2 + (self._floor + self.draft.state.error * self._scale**2)
