"""Which models of a table to average: what is tried, and what the held-out cells keep."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...kernels.gaps import row_costs
from ...losses import Likelihood, Logistic
from ...selection import Candidate, HeldOut, stacked
from ...selection.likelihoods import (
    FEWEST_COUNTS,
    as_counts,
    count_loss,
    first_dispersion,
    scored_by,
)
from ...selection.suspects import ResidualTail, size_counts
from ...solvers.options import FitOptions
from ...tables.amounts import Amounts
from .design.design import DesignPlan
from .design.level_scores import LevelCoding
from .design.log_scale import guarded
from .linked import Link
from .trials import (
    EXACT,
    FactorFits,
    MixtureFits,
    Scales,
    first_gaussian_ratios,
    first_linked_ratio,
    linked_candidate,
    mixture_candidates,
    sufficient_factors,
    tried_candidates,
)
from .validation import TableValidation

TRIAL_WORK = 4e7  # Work is in multiplications for one step of EM, by `row_costs`.
_MOST_ROW_WORK, _MOST_WORK, _MOST_COLUMNS = 2e5, 2e8, 1000  # Beyond, only factors are affordable.
# Cells whose variance is past this quantile count for less, as no model can know them.
_VARIANCE_QUANTILE = 0.99
_LEAST_NATS = 1.5  # Noise seldom gets odds of 4.5 to 1 on cells that the fit has not seen.
_WILD, _HOPELESS = 1.05, 1.2  # Times the best model's squared error.
_CLEARLY = 1.5  # Standard errors, for a gain that was itself chosen on the same cells.
_WORTH_MINUTES = 0.99  # Of the squared error. Costly mixtures must promise to gain more.

Weighted = list[tuple[Candidate[Any], float]]


class Guard(NamedTuple):
    """The candidate on a log scale that guards the others, in the columns with `origins`."""

    candidate: Candidate[Any]
    origins: Floats


class Chosen(NamedTuple):
    """The candidates to average, with their weights. What those leave goes to the means."""

    kept: Weighted
    guard: Guard | None = None


def row_work(table: Floats) -> float:
    costs = row_costs(np.isnan(table).sum(axis=1), table.shape[1])
    return float(costs.mean()) if len(table) else 1.0


def affords_mixtures(table: Floats, rows: int) -> bool:
    """Say whether models with a full covariance are quick enough for so many `rows` like these."""
    most = max(_MOST_ROW_WORK, _MOST_WORK / rows)
    return table.shape[1] <= _MOST_COLUMNS and row_work(table) < most


def _is_logged(candidate: Candidate[Any]) -> bool:
    return candidate.fits.plan.origins is not None


def _best(found: list[Candidate[Any]]) -> Candidate[Any]:
    return min(found, key=lambda each: each.mse)


def _guard(found: list[Candidate[Any]], folds: TableValidation, amounts: Amounts) -> Guard | None:
    """Choose a guard that is quick to refit. It spares doubtful amounts that need none."""
    logged, plain = ([each for each in found if _is_logged(each) == way] for way in (True, False))
    if not logged:
        return None
    errors = [
        np.bincount(folds.cols, _best(way).held_out.squared_errors, folds.width)
        for way in (logged, plain)
    ]
    stands: Mask = amounts.is_sure | (errors[0] < errors[1])
    origins = np.where(stands, amounts.origins, np.nan)
    quick = [
        x
        for x in logged
        if not isinstance(x.fits, MixtureFits) or x.fits.models[0].mixture.is_gaussian
    ]
    return None if np.isnan(origins).all() else Guard(_best(quick), origins)


def _under_guard(
    each: Candidate[Any], guard: Guard | None, folds: TableValidation
) -> Candidate[Any]:
    if guard is None or _is_logged(each):
        return each
    own, theirs = (
        np.stack([x.held_out.predicted, x.held_out.variances[:, 0]])
        for x in (each, guard.candidate)
    )
    means, variances = guarded(own, theirs, folds.in_fold_units(guard.origins))
    return Candidate(
        each.fits, replace(each.held_out, predicted=means, variances=variances[:, None])
    )


def _has_evidence(model: HeldOut, rival: HeldOut) -> bool:
    """Say whether a model beats a rival by its pseudo-Bayes factor (Geisser and Eddy, 1979).

    A relation between two cells is scored at both, so each counts as half.
    """
    return model.mse < rival.mse * math.exp(-4 * _LEAST_NATS / len(model))


def _stacked(
    found: list[Candidate[Any]], folds: TableValidation, amounts: Amounts, seed: int
) -> Chosen:
    means, guard = Candidate(None, folds.column_means), _guard(found, folds, amounts)
    found = [_under_guard(each, guard, folds) for each in found]
    if folds.kind == "every cell":  # They come simplest first, and each must earn its place.
        leader: Candidate[Any] = means
        for each in found:
            leader = each if _has_evidence(each.held_out, leader.held_out) else leader
        return Chosen([] if leader is means else [(leader, 1.0)], guard)
    if exact := [x for x in found if x.mse < EXACT and isinstance(x.fits, FactorFits)]:
        return Chosen([(_best(exact), 1.0)], guard)
    variances = _best(found).held_out.variances[:, 0] + 1e-30
    scales = np.sqrt(np.minimum(np.quantile(variances, _VARIANCE_QUANTILE) / variances, 1))
    if folds.weights is not None:
        scales *= np.sqrt(folds.weights.relative)
    weighted = stacked(found, means, folds.rows, seed, means.held_out.scales * scales)
    return Chosen([(each, weight) for each, weight in weighted if each is not means], guard)


def _blend(kept: Weighted, folds: TableValidation) -> HeldOut:
    fills = (weight * each.held_out.predicted for each, weight in kept)
    return replace(folds.column_means, predicted=sum(fills, folds.column_means.predicted))


def _with_levels_if_better(
    found: list[Candidate[Any]], folds: TableValidation, amounts: Amounts, seed: int
) -> Chosen:
    """Stack them all, but keep to the numbers alone unless the categories clearly add to those."""
    every, plain = (
        _stacked(found, folds, amounts, seed),
        [x for x in found if not x.fits.plan.coding],
    )
    if not 0 < len(plain) < len(found) or folds.kind == "every cell":
        return every
    alone = _stacked(plain, folds, amounts, seed)
    return (
        every
        if _blend(every.kept, folds).clearly_beats(_blend(alone.kept, folds), _CLEARLY)
        else alone
    )


def _all_scales(
    folds: TableValidation, amounts: Amounts, coding: LevelCoding | None
) -> list[Scales]:
    """Return the numbers alone, if they can predict each other, and then with any categories."""
    found, has_amounts = [], not np.isnan(amounts.origins).all()
    for levels in [None] * (folds.width > 1) + [coding] * bool(coding):
        plain = folds.under(DesignPlan(None, levels)) if levels else folds
        logged = folds.under(DesignPlan(amounts.origins, levels)) if has_amounts else plain
        found.append(Scales(plain, logged, float(amounts.gains.mean())))
    return found


def chosen(
    folds: TableValidation,
    rows: int,
    amounts: Amounts,
    coding: LevelCoding | None,
    link: Link | None,
    forced: bool,
    options: FitOptions,
) -> Chosen:
    """Try the models on a sample of so many `rows`, with the origins of `amounts` standardised.

    A model under any `link` stands alone if `forced`, or unless it is clearly beaten.
    """
    if link and forced:
        return Chosen([(linked_candidate(folds, link, options)[0], 1.0)])
    ways, most_work = (
        _all_scales(folds, amounts, coding),
        max(_MOST_ROW_WORK, TRIAL_WORK / len(folds.table)),
    )
    is_plain = not (link or coding) and len(ways[0].both) == 1 and folds.kind != "every cell"
    if is_plain and (factors := sufficient_factors(folds, options)):
        return _stacked([factors], folds, amounts, options.seed)
    mixed = [
        way for way in ways if affords_mixtures(way.plain.table, rows) and not options.max_rank
    ]
    # With very many gaps in each row, mixtures take minutes, so they must show promise first.
    costly = [way for way in mixed if row_work(way.plain.table) > most_work]
    found = tried_candidates(ways, [way for way in mixed if way not in costly], options)
    linked: list[Candidate[Any]] = []

    def gaussian(link: Link) -> HeldOut:
        kept = _stacked(found, folds, amounts, options.seed).kept
        return folds.in_own_units(link, _blend(kept, folds).predicted)

    def attempt(likelihood: Likelihood, _: int) -> tuple[Candidate[Any], HeldOut, Floats]:
        assert link is not None
        return linked_candidate(folds, replace(link, likelihood=likelihood), options)

    def has_promise(link: Link) -> bool:
        guess = replace(link, likelihood=count_loss(*first_dispersion(gaussian(link))))
        return first_linked_ratio(folds, guess, _best(found), options) < _HOPELESS

    if link and len(folds.cols) >= FEWEST_COUNTS and folds.width > 1:
        if isinstance(link.likelihood, Logistic):
            linked = [attempt(link.likelihood, 0)[0]]
        elif len(folds.training) == 1 or has_promise(link):
            linked = [as_counts(gaussian(link), attempt)[0]]
    for scales in costly:
        leader = _best(found + linked)
        is_linked = any(leader is each for each in linked)
        # A table with gross errors will be fitted again without them.
        if is_linked or not ResidualTail(size_counts(leader.held_out.residuals)).looks_contaminated:
            alone, blended = first_gaussian_ratios(scales, leader, options.seed)
            if alone < 1 or (blended < _WORTH_MINUTES and not is_linked):
                found = mixture_candidates([scales], options.seed) + found
    if link and linked:
        ours = folds.in_own_units(link, linked[0].held_out.predicted)
        likelihood = linked[0].fits.link.likelihood
        is_beaten = scored_by(likelihood, gaussian(link)).clearly_beats(scored_by(likelihood, ours))
        # Amounts can have a good deviance as counts, and yet be predicted wildly at the top.
        is_wild = linked[0].mse > _WILD * _best(found + linked).mse
        if not is_beaten and (isinstance(likelihood, Logistic) or not is_wild):
            return Chosen([(linked[0], 1.0)])
    return _with_levels_if_better(found + linked, folds, amounts, options.seed)
