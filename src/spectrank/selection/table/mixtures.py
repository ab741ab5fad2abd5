"""The trials of mixtures: how much to shrink them, how many components, and on which scales."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...distributions.normal_scores import STRENGTH, NormalScores
from ...kernels.components import GROUP
from ...kernels.gaps import RowsByPattern
from ...models.linked import LinkedFactors
from ...models.mixture import MixtureModel, Tempered, sort_by_pattern
from ...models.model import Model
from ...models.stack import Average
from ...models.transformed import Transformed, map_cells
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.mixture_em import Shrinkage, Splitter, fit_mixtures
from ...solvers.options import FitOptions
from ...tables.cells import Cells, split_rows
from ..holdout import PARTS
from ..racing import Candidate, Race
from ..suspects import ResidualTail, size_counts
from .diagnostics import has_normal_columns
from .folds import FoldedTable
from .search import (
    FAR_BETTER,
    FinalFit,
    ModelSearch,
    Recipe,
    Trial,
    View,
    best_of,
    on_first_fold,
    would_add,
)
from .work import affords_mixtures, em_slowdown, has_few_rows, is_costly, rows_per_column

# The shrinkage to the identity, over the rows: from strong, by half decades, to rounding. Longer
# strides cost accuracy where columns are collinear, as EM then lags behind them.
_FIRST_SHRINKAGE, _SHRINKAGE_RATIO, _LEAST_SHRINKAGE = 0.3, 0.3, 1e-11
_PATH_STEPS, _MOST_ON_PATH = 3, 30  # Each shrinkage starts from the last, so a few steps do.
_MIXTURE_STEPS = 4  # Enough to move the components apart. Stopping there also regularises.
_REFIT_STEPS = 5  # Only a few, since the held-out error was that of a mixture stopped early.
_STARTS = 16  # Each kind has its weight's share of so many starts, which average out their seeds.
_PROBE_ROWS = 100  # Enough to see whether the fills still move, at a small part of a step's cost.
_GAIN = 0.995  # A smaller fall in the held-out error is not worth a costlier model.
_SHARPER = 0.97  # A smaller fall in the geometric mean is not worth another step.
_DETERMINED = 1e-6  # A squared error that no reader of a column would notice.
_DOF = 5.0  # Tails heavy enough to discount outlying rows, and still with a finite kurtosis.
_POOLED_ROWS = 0.15  # Rows' worth for each column, since a larger covariance needs more support.
_ROWS_EACH, _MOST_COMPONENTS = 8, 64  # A component with fewer rows would fit their noise.
_MOST_INVERSION = 1 << 27  # Components x columns^3, which keeps a step's inversions under a second.
_AMPLE_ROWS = 100  # For each column. A full covariance then errs by under 1% more than the truth.
_SKEWED = 1.0  # A mean skewness from which a Gaussian is better after a transform.


def try_mixtures(search: ModelSearch, found: list[Trial]) -> list[Trial]:
    """Try mixtures wherever they are quick."""
    views = [view for view in _affordable_views(search) if not is_costly(view.plain.designed)]
    if search.folds.kind != "every cell":
        return _try_views(views, search.options)
    # So few cells can judge only one kind of model.
    is_plain = search.folds.cells.weights is None
    tall = [view for view in views if is_plain and np.greater(*view.plain.designed.shape)]
    return [next(_grow(folds, None, search.options)) for view in tall for folds in view.distinct]


def try_costly_mixtures(search: ModelSearch, found: list[Trial]) -> list[Trial]:
    """Try mixtures where they are slow, if one Gaussian shows promise on the first fold."""
    trials: list[Trial] = []
    for view in _affordable_views(search):
        if is_costly(view.plain.designed) and _shows_promise(view, found + trials, search.options):
            trials += _try_views([view], search.options)
    return trials


def _affordable_views(search: ModelSearch) -> list[View]:
    if search.options.max_rank:
        return []
    return [view for view in search.views if affords_mixtures(view.plain.designed, search.size)]


def _shows_promise(view: View, found: list[Trial], options: FitOptions) -> bool:
    leader = best_of(found)
    is_linked = isinstance(leader.fits.example, LinkedFactors)
    if not is_linked and ResidualTail(size_counts(leader.held_out.residuals)).looks_contaminated:
        return False  # The table will be fitted again without its gross errors.
    folds, transform = view.plain, None
    if np.abs(np.nanmean(folds.cells.values**3, axis=0)).mean() > _SKEWED:
        folds, transform = view.logged, _fit_unskewing(view.logged)
    gaussian = next(_grow(folds.first_alone(), transform, options)).held_out
    if is_linked:  # It will stand alone, so nothing is gained by a blend.
        return gaussian.mse < on_first_fold(leader.held_out, gaussian).mse
    return would_add(gaussian, leader.held_out)


def _try_views(views: Sequence[View], options: FitOptions) -> list[Trial]:
    """Try mixtures on the columns as they are and with less skew, in each of one or two `views`.

    Each view fits one Gaussian on both scales, and grows mixtures on the better. If it is the only
    view, it grows them on the other scale too, provided that they have gained much on the first,
    or that the other's Gaussian would add to them.
    """
    if len(views) == 1 == len(views[0].distinct) and has_normal_columns(views[0].plain.designed):
        return list(_grow(views[0].plain, None, options))
    found: list[Trial] = []
    for view in views:
        unskewing = _fit_unskewing(view.logged)
        growths = _grow(view.plain, None, options), _grow(view.logged, unskewing, options)
        gaussians = [next(growth) for growth in growths]
        as_given, unskewed = (each.held_out for each in gaussians)
        # A transform flattens the slopes beyond the data, so it displaces no scale by a tie.
        is_better = len(views) > 1 or unskewed.clearly_beats(as_given)
        better = int(is_better and unskewed.mse < as_given.mse)
        grown = list(growths[better])
        found += gaussians + grown
        leader = best_of([gaussians[better], *grown])
        is_curved = leader.mse < FAR_BETTER * gaussians[better].mse
        other = gaussians[1 - better].held_out
        if len(views) == 1 and (is_curved or would_add(other, leader.held_out)):
            found += growths[1 - better]
    return found


def _fit_unskewing(folds: FoldedTable) -> NormalScores:
    """Fit the transform of the numeric columns, which leaves any scores for levels as they are."""
    is_number = np.arange(folds.designed.shape[1]) < folds.cells.width
    return NormalScores.fit(folds.designed, STRENGTH * is_number)


def sort_rows(cells: Cells, transform: NormalScores | None) -> RowsByPattern:
    """Return the rows as a mixture is fitted to them, after any `transform`."""
    return sort_by_pattern(cells if transform is None else map_cells(transform, cells))


def sort_in_blocks(cells: Cells, transform: NormalScores | None) -> list[RowsByPattern]:
    """Do as `sort_rows` does, in blocks that bound the memory."""
    if len(blocks := split_rows(cells.values)) == 1:
        return [sort_rows(cells, transform)]
    return [sort_rows(cells.take(rows), transform) for rows in blocks]


class _MixtureKind(NamedTuple):
    """How a trial's mixtures are fitted: under a `shrinkage`, and after any `transform`."""

    shrinkage: Shrinkage
    transform: NormalScores | None

    def as_model(self, mixtures: list[Mixture], gaussian: Mixture) -> Model:
        """Return the average of some `mixtures`. Any but a Gaussian may fall back on this one."""
        fits: list[Model] = [MixtureModel(mixture, self.shrinkage.spiked) for mixture in mixtures]
        model = fits[0] if len(fits) == 1 else Average(fits)
        model = model if mixtures[0].is_gaussian else Tempered(model, MixtureModel(gaussian))
        return model if self.transform is None else Transformed(self.transform, model)


def _grow(
    folds: FoldedTable, transform: NormalScores | None, options: FitOptions
) -> Iterator[Trial]:
    """Yield a Gaussian, a Student distribution, then larger mixtures until one brings no gain."""
    training = [sort_rows(cells, transform) for cells in folds.training]
    count, columns = folds.training[0].values.shape
    steps = _PATH_STEPS * em_slowdown(folds.folds[0].known.values)  # No score is ever filled.

    def score(mixtures: list[Mixture], shrinkage: Shrinkage) -> Trial:
        kind = _MixtureKind(shrinkage, transform)
        models = [kind.as_model([x], y) for x, y in zip(mixtures, gaussians, strict=True)]
        refit = partial(_refit, mixtures, kind, gaussians[0], options)
        return Candidate(Recipe(folds.design, models[0], refit), folds.score(models))

    def advance(starts: list[Mixture], shrinkage: Shrinkage) -> list[Mixture]:
        fits = fit_mixtures([[rows] for rows in training], starts, shrinkage, steps)
        return [fit.mixture for fit in fits]

    path = Race[Recipe](_GAIN, patience=1)
    strength = max(_FIRST_SHRINKAGE * count, columns)
    mixtures = gaussians = [Mixture.standard_normal(columns)] * len(training)
    least_typical = math.inf
    for _ in range(_MOST_ON_PATH):
        mixtures = advance(mixtures, Shrinkage(strength))
        latest = path.enter(score(mixtures, Shrinkage(strength)))
        if latest is path.best:
            gaussians = mixtures
            shrinkage = Shrinkage(strength, to_pooled=_POOLED_ROWS * columns + 1)
        # A column that the others nearly determine wants far less shrinkage than the rest do. Its
        # gain is lost in the mean of the columns' errors, but shows in their geometric mean.
        errors = folds.column_errors(latest.held_out) + _DETERMINED
        typical = math.exp(np.log(errors).mean())
        if path.is_over and typical > _SHARPER * least_typical:
            break
        least_typical = min(typical, least_typical)
        strength = max(strength * _SHRINKAGE_RATIO, _LEAST_SHRINKAGE * count)
    sizes = Race[Recipe](_GAIN, patience=2)
    yield sizes.enter(path.best)
    if (errors < FAR_BETTER * folds.column_errors(path.best.held_out)).any():
        yield latest

    students = advance([replace(each, degrees_of_freedom=_DOF) for each in gaussians], shrinkage)
    yield score(students, shrinkage)
    if not (has_few_rows(folds) or folds.design.coding or rows_per_column(folds) > _AMPLE_ROWS):
        # It does the work of a factor model, far sooner.
        spiked = Shrinkage(_LEAST_SHRINKAGE * count, spiked=True)
        yield score(advance(students, spiked), spiked)

    most = min(_MOST_COMPONENTS, _MOST_INVERSION / columns**3, count / max(_ROWS_EACH, columns / 2))
    splitter = Splitter(students, training, options.seed)
    size = GROUP if most >= GROUP else 2  # Fewer components would take as long.
    while size <= most and not sizes.is_over:
        mixtures = splitter.mixtures(size, shrinkage, _MIXTURE_STEPS)
        yield sizes.enter(score(mixtures, shrinkage))
        size *= 2
        if not sizes.idle:  # Only the first has a second chance, in case it was too coarse to gain.
            sizes.patience = 1


def _refit(
    starts: list[Mixture],
    kind: _MixtureKind,
    gaussian: Mixture,
    options: FitOptions,
    cells: Cells,
    weight: float,
) -> FinalFit:
    """Take a few steps on all the rows, from as many of the folds' mixtures as `weight` merits."""
    # Each fold's mixture differs by its seeds, so several are kept. One component has no seeds.
    starts = starts[: math.ceil(weight * _STARTS) if len(starts[0].means) > 1 else 1]
    steps = min(options.max_iter or _REFIT_STEPS, _REFIT_STEPS)
    blocks = sort_in_blocks(cells, kind.transform)
    runs = fit_mixtures([blocks] * len(starts), starts, kind.shrinkage, steps)
    probe = cells.take(np.s_[:: 1 + len(cells) // _PROBE_ROWS])
    probe = probe.hide(np.add.outer(*map(np.arange, probe.values.shape)) % PARTS == 0)
    probed = sort_rows(probe, kind.transform)
    move = np.mean([run.last_move(probed) for run in runs], axis=0)
    model = kind.as_model([run.mixture for run in runs], gaussian)
    return FinalFit(model, runs[0].result, steps == _REFIT_STEPS, move)
