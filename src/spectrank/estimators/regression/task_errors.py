"""How far a task's predictions err, from held-out targets."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers
from ...selection import Calibration, HeldOut
from ...solvers.learned.task_prior import Lines
from ...storage.records import stored
from ...storage.shapes import expect


@stored("task_errors", "calibration feature_means feature_scales line_counts target_scales")
@dataclass(frozen=True, eq=False)
class TaskErrors:
    """The variance of an error: noise, and a part that grows with the features' size.

    That part falls as a task has more lines. `line_counts` and `target_scales` are by task.
    """

    calibration: Calibration
    feature_means: Floats
    feature_scales: Floats
    line_counts: Integers
    target_scales: Floats

    def half_widths(self, X: Floats, tasks: Integers, level: float) -> Floats:
        """Return them for the rows of `X`, in the shape of `tasks`: (rows, 1) or (1, tasks)."""
        sizes = _sizes((X - self.feature_means) / self.feature_scales)[:, None]
        components = _components(sizes, X.shape[1] + self.line_counts[tasks], 1.0)
        return (
            self.calibration.half_widths(components[..., None, :], level)[..., 0]
            * (self.target_scales[tasks])
        )

    def half_widths_unseen(self, X: Floats, coefficients: Floats, level: float) -> Floats:
        """Return them for a new task: a typical one's, with the spread of all the predictions.

        `coefficients` has each task's slopes and then its intercept.
        """
        count = len(coefficients)
        root = np.asarray(np.linalg.qr(coefficients - coefficients.mean(axis=0), mode="r"))
        spread = np.hypot.reduce(X @ root[:, :-1].T + root[:, -1], axis=1, initial=0)
        spread *= np.sqrt((count + 1) / count / max(count - 1, 1))
        typical = np.argsort(self.target_scales, kind="stable")[[[count // 2]]]
        own = self.half_widths(X, typical, level)[:, 0]
        return np.hypot(own, ndtri((1 + level) / 2) * spread)

    def check_shapes(self, features: int, tasks: int) -> None:
        self.calibration.check_shapes(2, 1)
        expect(self, feature_means=(features,), feature_scales=(features,))
        expect(self, line_counts=(tasks,), target_scales=(tasks,))


def calibrate_tasks(
    lines: Lines, at: Integers, held_out: HeldOut, by_task: bool
) -> tuple[Calibration, Floats]:
    """Return the calibration and any factors `by_task`, from the predictions of the lines `at`."""
    rest, counts = lines.take(at), np.bincount(lines.tasks)
    noise = 1.0 if lines.weights is None else lines.weights.mean() / lines.weights[at]
    evidence = lines.X.shape[1] + counts[rest.tasks] - 1
    components = _components(_sizes(rest.X[rest.samples]), evidence, noise)
    groups = (rest.tasks, lines.task_count) if by_task else (None, 1)
    fitted = Calibration.fit(held_out, components, 1.0, *groups)
    return Calibration(fitted.component_weights, np.ones(1), fitted.quantiles), fitted.column_scales


def _sizes(X: Floats) -> Floats:
    return 1 + np.vecdot(X, X)


def _components(sizes: Floats, evidence: Integers, noise: Floats | float) -> Floats:
    return np.stack(np.broadcast_arrays(noise, sizes / evidence), axis=-1)
