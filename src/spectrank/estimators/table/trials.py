"""Fitting candidate models to a table with some cells hidden, and scoring them there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from ...checks import Floats
from ...distributions.normal_scores import STRENGTH, NormalScores
from ...kernels.devices import device_namespace
from ...kernels.sparse import by_row_and_column
from ...selection import Candidate, HeldOut, Race
from ...selection.likelihoods import likeliest_dispersion
from ...solvers.learned.initial_state import InitialState
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.mixture_em import Shrinkage, Splitter, fit_mixtures
from ...solvers.learned.rank_selection import FactorFit, learn_factors
from ...solvers.options import FitOptions
from .candidates import FactorModel, MixtureModel
from .design.design import DesignPlan
from .diagnostics import has_normal_columns, has_spectral_gap, linear_share, most_sure_factors
from .linked import Link, LinkedFactors
from .validation import TableValidation
from .weights import CellWeights, part, tempered

# The shrinkage to the identity, over the rows: from strong, by half decades, to rounding.
_FIRST_SHRINKAGE, _SHRINKAGE_RATIO, _LEAST_SHRINKAGE = 0.3, 0.3, 1e-11
_PATH_STEPS, _MOST_ON_PATH = 3, 30  # Each shrinkage starts from the last, so a few steps do.
_MIXTURE_STEPS = 6  # Enough to move the components apart. Stopping there also regularises.
_MOST_SLOWDOWN = 6  # Where EM would crawl more than this, the factor model is the better tool.
_GAIN = 0.995  # A smaller fall in the held-out error is not worth a costlier model.
_DOF = 5.0  # Tails heavy enough to discount outlying rows, and still with a finite kurtosis.
_POOLED_ROWS = 0.15  # Rows' worth for each column, since a larger covariance needs more support.
_ROWS_EACH, _MOST_COMPONENTS = 8, 64  # A component with fewer rows would fit their noise.
_MOST_INVERSION = 1 << 27  # Components x columns^3, which keeps a step's inversions under a second.
_AMPLE_ROWS_PER_COLUMN = 30  # With these a full covariance is about as sure as factors are.
_FEW_ROWS_PER_COLUMN = 5  # With fewer, a spiked covariance's asymptotic shrinkage is too rough.
_FEW_WITH_LEVELS = 2  # Contrasts fit a factor model badly, and slow it.
# The squared error with categories, over that without.
_HELPS, _MATTERS, _DOMINATES = 0.97, 0.9, 0.7
_TRAILING = 1.1  # Times the squared error of a model on other scales.
_OUTCLASSED = 2.0  # With this many times a rival's squared error, a mixture would add nothing.
EXACT = 1e-12  # A squared error that leaves nothing to gain.
_NEARLY_EXACT = 0.01  # A squared error below which EM crawls.
_WIDE = 48  # Columns from which a factor model costs far less than the mixtures.
_NEGLIGIBLE_SHARE = 0.002  # Of the residuals' variance.
_SKEWED = 1.0  # A mean skewness from which a Gaussian is better after a transform.
_MOSTLY_AMOUNTS = 0.1  # Nats a value, over the table, from which factors too get a log scale.


class MixtureFits(NamedTuple):
    """One kind of mixture as fitted on each fold, and the shrinkage to refit it with."""

    models: list[MixtureModel]
    shrinkage: Shrinkage
    plan: DesignPlan = DesignPlan()


class FactorFits(NamedTuple):
    """All that is kept of a factor model's fits: where the first fold's ended, and its settings."""

    start: InitialState | None
    weight_floor: float = 0.0
    link: Link | None = None
    plan: DesignPlan = DesignPlan()


class Scales(NamedTuple):
    """One set of columns as they are, and with their amounts on a log scale if they have any.

    `gain` is what that scale gains in nats a value, over all the numeric columns.
    """

    plain: TableValidation
    logged: TableValidation
    gain: float

    @property
    def both(self) -> list[TableValidation]:
        """These are the two, or the one if they are the same."""
        return [self.plain] if self.logged is self.plain else [self.plain, self.logged]


def em_slowdown(table: Floats) -> int:
    """Return a multiple for the steps of EM, which slows once a column is under half observed."""
    least_fraction = max(np.count_nonzero(~np.isnan(table), axis=0).min(), 1) / len(table)
    return min(math.ceil(0.5 / least_fraction), _MOST_SLOWDOWN)


def _mixture_candidates(
    folds: TableValidation,
    transform: NormalScores | None,
    seed: int,
    rivals: Sequence[Candidate[Any]] = (),
) -> Iterator[Candidate[MixtureFits]]:
    """Yield a Gaussian, a Student distribution, then larger mixtures until two bring no gain.

    While they trail any of the `rivals`, a list that may grow meanwhile, one such is enough.
    """
    training, table = [rows.after(transform) for rows in folds.training], folds.training[0].table
    (count, columns), path_steps = table.shape, _PATH_STEPS * em_slowdown(table)

    def scored(mixtures: list[Mixture], shrinkage: Shrinkage) -> Candidate[MixtureFits]:
        models = [MixtureModel(mixture, transform, shrinkage.spiked) for mixture in mixtures]
        return Candidate(MixtureFits(models, shrinkage, folds.plan), folds.scored(models))

    def advanced(starts: list[Mixture], shrinkage: Shrinkage) -> list[Mixture]:
        fits = fit_mixtures([[rows] for rows in training], starts, shrinkage, path_steps)
        return [fit.mixture for fit in fits]

    path, strength = Race[MixtureFits](_GAIN, patience=1), max(_FIRST_SHRINKAGE * count, columns)
    mixtures = [Mixture.standard_normal(columns)] * len(training)
    for _ in range(_MOST_ON_PATH):
        mixtures = advanced(mixtures, Shrinkage(strength))
        path.enter(scored(mixtures, Shrinkage(strength)))
        if path.is_over:
            break
        strength = max(strength * _SHRINKAGE_RATIO, _LEAST_SHRINKAGE * count)

    sizes, size, gaussian = Race[MixtureFits](_GAIN, patience=2), 2, path.best.fits
    yield sizes.enter(path.best)
    if path.lowest > _OUTCLASSED * folds.rival or path.lowest < EXACT:
        return
    shrinkage = replace(gaussian.shrinkage, to_pooled=_POOLED_ROWS * columns + 1)
    starts = [replace(model.mixture, degrees_of_freedom=_DOF) for model in gaussian.models]
    yield scored(students := advanced(starts, shrinkage), shrinkage)
    if _factor_form(folds) == "spiked":
        spiked = Shrinkage(_LEAST_SHRINKAGE * count, spiked=True)
        yield scored(advanced(students, spiked), spiked)
    most = min(_MOST_COMPONENTS, _MOST_INVERSION / columns**3, count / max(_ROWS_EACH, columns / 2))
    splitter = Splitter(students, training)
    while size <= most and not sizes.is_over:
        mixtures = splitter.mixtures(size, shrinkage, _MIXTURE_STEPS, seed)
        yield sizes.enter(scored(mixtures, shrinkage))
        size *= 2
        if any(sizes.lowest > _TRAILING * each.mse for each in rivals):
            sizes.patience = 1


def _factor_form(folds: TableValidation) -> Literal["variational", "spiked", None]:
    """Say how to fit a factor model beside a full covariance, if the rows are few enough for one.

    A spiked covariance costs a fraction of variational Bayes, and is as good but for very few rows.
    """
    train, has_levels = folds.training[0].table, folds.plan.coding is not None
    rows_each = np.count_nonzero(~np.isnan(train)) / train.shape[1] ** 2
    if rows_each < (_FEW_WITH_LEVELS if has_levels else _FEW_ROWS_PER_COLUMN):
        return "variational"
    return "spiked" if rows_each < _AMPLE_ROWS_PER_COLUMN and not has_levels else None


def fit_factors(
    table: Floats,
    start: InitialState | None,
    options: FitOptions,
    weights: CellWeights | None = None,
    weight_floor: float = 0.0,
) -> tuple[FactorModel, FactorFit]:
    """Fit the factor model, in which only the columns have biases, to a table's observed cells."""
    rows, cols = np.nonzero(~np.isnan(table))
    shape, xp = (len(table), table.shape[1]), device_namespace(options.device)
    own = tempered(part(weights, (rows, cols)), weight_floor)
    entries = by_row_and_column(rows, cols, table[rows, cols], shape, 1.0, xp, own)
    start = start or InitialState.of_biases((None, np.zeros(shape[1])), 1.0, entries, ([], []))
    fit = learn_factors(entries, ([], []), start, options)
    side, noise_variance = fit.factorisation.rows, fit.factorisation.noise_variance
    columns = fit.factorisation.cols.posterior()
    return FactorModel(
        columns, side.prior, side.degrees_of_freedom, noise_variance, weight_floor
    ), fit


def _factor_candidate(
    folds: TableValidation,
    options: FitOptions,
    floor: float = 0.0,
    first: tuple[FactorModel, FactorFit] | None = None,
) -> Candidate[FactorFits]:
    fits = [first] if first else []
    for rows in folds.training[len(fits) :]:
        fits.append(fit_factors(rows.table, None, options, rows.weights, floor))
    held_out = folds.scored([model for model, _ in fits])
    return Candidate(
        FactorFits(fits[0][1].factorisation.position(), floor, plan=folds.plan), held_out
    )


def sufficient_factors(folds: TableValidation, options: FitOptions) -> Candidate[FactorFits] | None:
    """Return the factor model of a wide table, if it leaves nothing for the costly models to find.

    That is so if the columns are Gaussian, the factors few, and the residuals uncorrelated.
    """
    rows, cells = folds.training[0], folds.splits[0].held_out
    if folds.width < _WIDE or folds.weights is not None or _factor_form(folds) is None:
        return None
    if not (has_normal_columns(folds.table) and has_spectral_gap(rows.table)):
        return None
    first = fit_factors(rows.table, None, options)
    if first[0].columns.rank > most_sure_factors(rows.table):
        return None
    fitted = first[0].conditional_moments(rows, False)[0]
    errors = folds.column_means.actual[: len(cells)] - fitted.take(cells)
    if linear_share(rows.table - fitted, cells, errors) > _NEGLIGIBLE_SHARE:
        return None
    return _factor_candidate(folds, options, first=first)


def linked_candidate(
    folds: TableValidation, link: Link, options: FitOptions
) -> tuple[Candidate[FactorFits], HeldOut, Floats]:
    """Try a factor model under a link.

    Also return its predictions in the values' own units, and their variances on the link's scale.
    """
    fits = [
        LinkedFactors.fit(folds.link_of(link, at), rows.table, rows.weights, None, options)
        for at, rows in enumerate(folds.training)
    ]
    pairs = list(zip((model for model, _ in fits), folds.training, strict=True))
    answers = (model.means_and_log_variances(rows.table, rows.weights) for model, rows in pairs)
    means, log_variances = folds.at_held_out(answers)
    own = replace(folds.in_own_units(link, means), predicted=means)
    if math.isinf(link.likelihood.support[1]):
        link = replace(link, dispersion=likeliest_dispersion(own, log_variances))
    models = [replace(model, link=folds.link_of(link, at)) for at, (model, _) in enumerate(pairs)]
    kept = FactorFits(fits[0][1].factorisation.position(), link=link)
    return Candidate(kept, folds.scored(models)), own, log_variances


def first_linked_ratio(
    folds: TableValidation, link: Link, leader: Candidate[Any], options: FitOptions
) -> float:
    """Return a rough linked model's error on the first fold, over the `leader`'s."""
    rows, rough = folds.training[0], replace(options, tol=10 * options.tol)
    model = LinkedFactors.fit(folds.link_of(link, 0), rows.table, rows.weights, None, rough)[0]
    theirs = folds.first_alone().scored([model])
    ours = replace(theirs, predicted=leader.held_out.predicted[: len(theirs)])
    return theirs.mse / (ours.mse or 1)


def mixture_candidates(ways: Sequence[Scales], seed: int) -> list[Candidate[Any]]:
    """Try mixtures on the columns as they are and with less skew, in each of one or two `ways`.

    Of two, the second has categories. Then only the more promising series go past one Gaussian.
    """
    if len(ways) == 1 == len(ways[0].both) and has_normal_columns(ways[0].plain.table):
        return list(_mixture_candidates(ways[0].plain, None, seed))
    found: list[Candidate[Any]] = []
    series = [
        _mixture_candidates(folds, how, seed, found if len(ways) == 1 else ())
        for scales in ways
        for folds, how in ((scales.plain, None), (scales.logged, _unskewing(scales.logged)))
    ]
    found.extend(firsts := [next(each) for each in series])
    is_continued = np.ones(len(series), bool)
    if len(ways) > 1:
        errors = np.reshape([each.mse for each in firsts], (2, 2))
        without, with_levels = errors.min(axis=1)
        is_continued = (errors == errors.min(axis=1, keepdims=True)).ravel()
        # If categories hardly help, the numbers get all that they would without them.
        is_continued[:2] |= with_levels > _HELPS * without
        is_continued[:2] &= with_levels > _MATTERS * without
        is_continued[2:] |= with_levels <= _DOMINATES * without
    for at in sorted(np.flatnonzero(is_continued), key=lambda at: firsts[at].mse):
        found += list(series[at])
    return found


def _unskewing(folds: TableValidation) -> NormalScores:
    """Fit the transform of the numeric columns, which leaves any scores for levels as they are."""
    is_number = np.arange(folds.table.shape[1]) < folds.width
    return NormalScores.fit(folds.table, STRENGTH * is_number)


def first_gaussian_ratios(scales: Scales, leader: Candidate[Any], seed: int) -> tuple[float, float]:
    """Return one Gaussian's error on the first fold, alone and blended, over the `leader`'s."""
    folds, transform = scales.plain, None
    if np.abs(np.nanmean(folds.table[:, : folds.width] ** 3, axis=0)).mean() > _SKEWED:
        folds, transform = scales.logged, _unskewing(scales.logged)
    theirs = next(_mixture_candidates(folds.first_alone(), transform, seed)).held_out
    ours = replace(theirs, predicted=leader.held_out.predicted[: len(theirs)])
    gap = theirs.predicted - ours.predicted
    blends = (replace(ours, predicted=ours.predicted + share * gap) for share in (0.1, 0.3, 0.6, 1))
    return theirs.mse / (ours.mse or 1), min(blend.mse for blend in blends) / (ours.mse or 1)


def tried_candidates(
    ways: Sequence[Scales], mixed: Sequence[Scales], options: FitOptions
) -> list[Candidate[Any]]:
    """Try mixtures in the `mixed` ways, and the factor model wherever they may fall short."""
    found: list[Candidate[Any]] = []
    if ways[0].plain.kind != "every cell":
        found = mixture_candidates(mixed, options.seed)
        return [*found, *(each for way in ways for each in _factor_candidates(way, found, options))]
    for way in ways:  # So few cells can judge only one kind of model.
        rows, columns = way.plain.table.shape
        suits = way in mixed and rows > columns and way.plain.weights is None
        for folds in way.both:
            gaussians = _mixture_candidates(folds, None, options.seed)
            found.append(next(gaussians) if suits else _factor_candidate(folds, options))
    return found


def _factor_candidates(
    scales: Scales, mixtures: list[Candidate[Any]], options: FitOptions
) -> list[Candidate[Any]]:
    folds, ways = scales.plain, scales.both if scales.gain > _MOSTLY_AMOUNTS else scales.both[:1]
    if folds.weights is not None:
        # Error bars may be all of the noise, or only a part beside what the columns share.
        floors = 0.0, float(np.median(1 / folds.weights.relative))
        return [_factor_candidate(way, options, floor) for way in ways for floor in floors]
    train = folds.training[0].table
    if own := [each for each in mixtures if each.fits.plan.coding is folds.plan.coding]:
        best, leader = (min(some, key=lambda each: each.mse) for some in (own, mixtures))
        scarce = _factor_form(folds) == "variational"
        crawls = em_slowdown(train[:, : folds.width]) > 1 or best.mse < _NEARLY_EXACT
        if not (scarce or crawls) or leader.mse < _HELPS * best.mse:
            return []
        ways = ways[:1] if best.fits.plan.origins is None else ways[-1:]
    return [_factor_candidate(way, options) for way in ways]
