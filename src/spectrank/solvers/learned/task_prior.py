"""Many regressions whose coefficients share a Gaussian prior, which EM learns.

This is the hierarchical model of Yu, Tresp and Schwaighofer (2005). Each task is solved in the
space of its own lines, so memory is linear in the lines.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.threads import over_items
from ..driver import State

METHOD = "expectation-maximisation"
_PRIOR_TASKS = 10.0  # The covariance is drawn towards its diagonal by this many tasks' worth.
_STILL = 1e-4  # Nats for each line. A smaller gain in one step no longer changes any prediction.
_LEAST_NOISE = 1e-10  # Of the targets' variance. It keeps the systems well conditioned.
_BLOCK_ITEMS = 1 << 18  # Of the features, in a batch of tasks.


class Lines(NamedTuple):
    """The targets y[i] of `tasks[i]`, whose features are `X[samples[i]]`, with any precisions."""

    X: Floats
    samples: Integers
    tasks: Integers
    y: Floats
    weights: Floats | None
    task_count: int

    def take(self, which: np.ndarray) -> "Lines":
        weights = None if self.weights is None else self.weights[which]
        samples, tasks, y = self.samples[which], self.tasks[which], self.y[which]
        return Lines(self.X, samples, tasks, y, weights, self.task_count)


class _Batch(NamedTuple):
    """Tasks with equally many lines, rotated so that they have no more lines than coefficients."""

    tasks: Integers
    design: Floats
    """Of shape (tasks, lines, coefficients)."""
    targets: Floats
    leading: Floats
    """The line that a free intercept fits exactly: 1, then the mean features and target."""


class _Expectations(NamedTuple):
    """What one batch adds to the M step."""

    slopes: Floats
    """Each task's gradient of its log likelihood in the prior mean."""
    information: Floats
    squares: float
    deviance: float


@dataclass(frozen=True)
class TaskPrior:
    """The `mean` and `covariance` of a task's coefficients, and the variance of the `noise`."""

    mean: Floats
    covariance: Floats
    noise: float


class HierarchicalFit:
    """The model of some lines. Its `intercepts` are "shared" under the prior, "free" or "none"."""

    def __init__(self, lines: Lines, intercepts: str) -> None:
        self._lines, self._intercepts = lines, intercepts
        self._count, self._unfitted = 0, 0.0  # The lines, and the squares that no fit can reduce.
        counts = np.bincount(lines.tasks, minlength=lines.task_count)
        order, starts = np.argsort(lines.tasks, kind="stable"), np.cumsum(counts) - counts
        self._batches = []
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            pieces = min(1 + len(alike) * count * lines.X.shape[1] // _BLOCK_ITEMS, len(alike))
            for tasks in np.array_split(alike, pieces):
                self._batches.append(self._rotate(tasks, order[starts[tasks, None] + range(count)]))
        width = lines.X.shape[1] + (intercepts == "shared")
        self._variance = float(np.mean(lines.y**2)) or 1.0
        spread = self._variance / 2 / (float(np.mean(lines.X**2)) * width or 1)
        self.prior = TaskPrior(np.zeros(width), spread * np.eye(width), self._variance / 2)

    def _rotate(self, tasks: Integers, at: Integers) -> _Batch:
        lines, is_free = self._lines, int(self._intercepts == "free")
        ones = np.ones((*at.shape, int(self._intercepts != "none")))
        table = np.concatenate([ones, lines.X[lines.samples[at]], lines.y[at, None]], axis=2)
        if lines.weights is not None:
            table *= np.sqrt(lines.weights[at, None] / lines.weights.mean())
        upper, end = np.asarray(np.linalg.qr(table, mode="r")), table.shape[2] - 1
        self._count += at.size - is_free * len(tasks)
        self._unfitted += float(np.sum(upper[:, end:, end] ** 2))
        leading = upper[:, 0] / upper[:, 0, :1] if is_free else upper[:, 0, :0]
        design = np.ascontiguousarray(upper[:, is_free:end, is_free:end])
        return _Batch(tasks, design, upper[:, is_free:end, end].copy(), leading)

    def _expect(self, batch: _Batch) -> _Expectations:
        prior, (tasks, length, width) = self.prior, batch.design.shape
        flat = batch.design.reshape(tasks * length, width)
        covariances = (flat @ prior.covariance).reshape(batch.design.shape) @ batch.design.mT
        covariances += prior.noise * np.eye(length)
        precisions, errors = np.linalg.inv(covariances), batch.targets - batch.design @ prior.mean
        pulls = np.einsum("tij,tj->ti", precisions, errors)
        information = flat.T @ (precisions @ batch.design).reshape(flat.shape)
        excess = np.sum(pulls**2) - np.einsum("tii->", precisions)
        deviance = np.linalg.slogdet(covariances / prior.noise)[1].sum() + np.sum(pulls * errors)
        slopes = np.einsum("ti,tij->tj", pulls, batch.design)
        return _Expectations(
            slopes, information, prior.noise * (errors.size + prior.noise * excess), deviance
        )

    def states(self) -> Iterator[State]:
        """Step until the likelihood has settled. The objective is its negative log for a line."""
        before, count = np.inf, max(self._count, 1)
        while True:
            sums, prior = over_items(self._expect, self._batches), self.prior
            deviance = sum(part.deviance for part in sums) + self._unfitted / prior.noise
            objective = (deviance / count + np.log(2 * np.pi * prior.noise)) / 2
            yield State(objective, finished=bool(abs(before - objective) < _STILL))
            before, slopes = objective, np.concatenate([part.slopes for part in sums])
            centred, S = slopes - slopes.mean(axis=0), prior.covariance
            excess = centred.T @ centred - sum(part.information for part in sums)
            covariance = S + S @ excess @ S / len(slopes)
            kept = len(slopes) / (len(slopes) + _PRIOR_TASKS)
            diagonal = np.diag(np.maximum(np.diag(covariance), 0))
            noise = (sum(part.squares for part in sums) + self._unfitted) / count
            self.prior = TaskPrior(
                prior.mean + S @ slopes.mean(axis=0),
                kept * (covariance + covariance.T) / 2 + (1 - kept) * diagonal,
                max(noise, _LEAST_NOISE * self._variance),
            )

    def coefficients(self) -> tuple[Floats, Floats]:
        """Return the posterior means: slopes of shape (tasks, features), and intercepts."""
        prior, count = self.prior, self._lines.task_count
        means, intercepts = np.tile(prior.mean, (count, 1)), np.zeros(count)
        for batch, sums in zip(self._batches, over_items(self._expect, self._batches), strict=True):
            means[batch.tasks] += sums.slopes @ prior.covariance
            if self._intercepts == "free":
                explained = np.vecdot(batch.leading[:, 1:-1], means[batch.tasks])
                intercepts[batch.tasks] = batch.leading[:, -1] - explained
        return (means[:, 1:], means[:, 0]) if self._intercepts == "shared" else (means, intercepts)
