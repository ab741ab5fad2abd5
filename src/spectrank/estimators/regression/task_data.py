"""A caller's targets, in wide or long form, as lines in the units that a fit works in."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from ... import checks
from ...checks import Floats, Mask
from ...errors import FallbackWarning, warn
from ...operators import MultiTask
from ...solvers.learned.task_prior import Lines
from ...tables.frames import moments
from ...tables.ids import Vocabulary, id_array
from ...wording import listing

_UNLIKE = (
    10.0  # A task whose targets spread this much more than the median task's is in its own unit.
)


class Units(NamedTuple):
    """What is taken off each column or task, and what it is then divided by."""

    means: Floats
    scales: Floats


class TaskData(NamedTuple):
    """Scaled lines, with their units. `intercepts` is as in `HierarchicalFit`."""

    lines: Lines
    features: Units
    targets: Units
    intercepts: str
    ids: Vocabulary | None = None


class Scaling(NamedTuple):
    """Whether to centre, and whether to scale."""

    centres: bool
    scales: bool

    def units(self, means: Floats, deviations: Floats) -> Units:
        if not self.centres:
            means, deviations = np.zeros_like(means), np.hypot(means, deviations)
        return Units(means, np.where(self.scales & (deviations > 0), deviations, 1.0))

    def of_columns(self, columns: Floats, weights: Floats | None) -> Units:
        return self.units(*moments(columns, np.isnan(columns), weights))


def read_wide(X: Floats, Y: Floats, sample_weight: Any, scaling: Scaling) -> TaskData:
    """Read targets of shape (samples, tasks), each column of which is in its own unit."""
    weights, seen = _observed(Y, sample_weight)
    if empty := np.flatnonzero(~seen.any(axis=0)).tolist():
        warn(
            f"nothing was observed for task {listing(empty)}, so an empty task falls back to the "
            "mean of the other tasks' means, or to 0 without an intercept",
            FallbackWarning,
        )
    features = scaling.of_columns(X, None if weights is None else weights.max(1, keepdims=True))
    targets = scaling.of_columns(np.where(seen, Y, np.nan), weights)
    samples, tasks = np.nonzero(seen)
    lines = Lines(
        X, samples, tasks, Y[seen], None if weights is None else weights[seen], Y.shape[1]
    )
    return _scaled(lines, features, targets, "free" if scaling.centres else "none")


def read_long(X: Floats, y: Floats, tasks: Any, sample_weight: Any, scaling: Scaling) -> TaskData:
    """Read one target for each row. The tasks share a unit, unless their spreads deny it."""
    if y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"with tasks, y must have one target for each row, got shape {y.shape}")
    weights, seen = _observed(y := y.reshape(-1, 1), sample_weight)
    ids, codes = Vocabulary.learn(names := task_ids(tasks, len(X)), "task", "tasks")
    if not seen.all():
        kept = seen[:, 0]
        X, y, weights = X[kept], y[kept], None if weights is None else weights[kept]
        ids, codes = Vocabulary.learn(names[kept], "task", "tasks")
    own = None if weights is None else weights[:, 0]
    lines = Lines(X, np.arange(len(X)), codes, y[:, 0], own, len(ids.ids))
    means, deviations = _task_moments(lines)
    usual = float(np.median(deviations[deviations > 0])) if deviations.any() else 0.0
    if scaling.scales and deviations.max() > _UNLIKE * usual:
        targets = scaling.units(means, np.where(deviations > 0, deviations, usual))
        intercepts = "free"
    else:
        pooled = scaling.of_columns(y, weights)
        targets, intercepts = Units(*(np.repeat(x, lines.task_count) for x in pooled)), "shared"
    data = _scaled(lines, scaling.of_columns(X, weights), targets, intercepts)
    return data._replace(intercepts=intercepts if scaling.centres else "none", ids=ids)


def _task_moments(lines: Lines) -> tuple[Floats, Floats]:
    unit = float(np.abs(lines.y).max()) or 1.0  # Squares of the raw values might overflow.
    y, weights = lines.y / unit, np.ones(len(lines.y)) if lines.weights is None else lines.weights
    totals = np.bincount(lines.tasks, weights)
    means = np.bincount(lines.tasks, weights * y) / totals
    deviations = np.sqrt(np.bincount(lines.tasks, weights * (y - means[lines.tasks]) ** 2) / totals)
    is_constant = deviations <= 1e-14 * np.abs(means)
    return means * unit, np.where(is_constant, 0, deviations * unit)


def _scaled(lines: Lines, features: Units, targets: Units, intercepts: str) -> TaskData:
    X = lines.X - features.means
    X /= features.scales
    y = (lines.y - targets.means[lines.tasks]) / targets.scales[lines.tasks]
    return TaskData(lines._replace(X=X, y=y), features, targets, intercepts)


def as_operator(lines: Lines) -> MultiTask:
    """Return the operator that measures these lines."""
    if np.array_equal(lines.samples, np.arange(len(lines.X))):
        return MultiTask(lines.X, lines.tasks, n_tasks=lines.task_count)
    seen = np.zeros((len(lines.X), lines.task_count), bool)
    seen[lines.samples, lines.tasks] = True
    return MultiTask(lines.X, seen)


def task_ids(tasks: Any, rows: int) -> np.ndarray:
    """Return `tasks` as an array with one id for each row."""
    ids = np.array(tasks, object) if isinstance(tasks, list | tuple) else id_array(tasks)
    if ids.shape != (rows,):
        raise ValueError(f"tasks must have one id for each of {rows} rows, got shape {ids.shape}")
    return ids


def read_targets(y: Any, samples: int) -> Floats:
    """Return checked targets, with NaN for those that are missing."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(y, np.ma.MaskedArray):
        y = np.ma.filled(y.astype(float), np.nan)
    y = checks.nulls_as_nan(y)
    Y = check_array(y, dtype=np.float64, ensure_all_finite=False, ensure_2d=False, input_name="y")
    if len(Y) != samples:
        raise ValueError(f"X and y differ in their samples: {samples} and {len(Y)}")
    for at in np.argwhere(np.isinf(Y))[:1].tolist():
        raise ValueError(f"Input y contains infinity, at y{at}; mark a missing target with NaN")
    return Y


def _observed(Y: Floats, sample_weight: Any) -> tuple[Floats | None, Mask]:
    """Return any checked weight for each target, and a mask of the targets that count."""
    weights, seen = None, ~np.isnan(Y)
    if sample_weight is not None:
        given = sample_weight if np.ma.isMaskedArray(sample_weight) else np.asarray(sample_weight)
        if given.shape == Y.shape:
            weights = checks.weights("sample_weight", given, Y.shape, seen)
        else:
            weights = checks.weights("sample_weight", given, Y.shape[:1])[:, None] * seen
        seen = weights > 0
    if not seen.any():
        raise ValueError("Input y contains NaN only, so there are no observations")
    return weights, seen
