"""Which models of a table to average: what is tried, and what the held-out cells keep."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats
from ...losses import Likelihood
from ...models.factors import FactorModel
from ...models.mixture import MixtureModel
from ...models.stack import guard_moments, pool_moments
from ..racing import Candidate
from ..scores import HeldOut
from ..stacking import stacked
from .clusters import try_clusters
from .factors import try_factors, try_factors_alone
from .folds import FoldedTable
from .likelihood import LinkedSearch
from .mixtures import try_costly_mixtures, try_mixtures
from .search import FAR_BETTER, Family, ModelSearch, Trial, best_of

FAMILIES: list[Family] = [try_mixtures, try_factors, try_clusters]
"""These are tried in turn. A model with nothing to tune joins them as `family_of(TheModel.fit)`."""

_CLEARLY = 2.0  # Standard errors. Among many columns, some lose by one through chance.
_MATERIAL = 0.2  # Of a column's variance. A mean wins by less where held-out cells miss its tail.
_VARIANCE_QUANTILE = 0.99  # Cells with more variance count for less, as no model can know them.
_EXACT = 1e-12  # A squared error that leaves nothing to gain.
_LEAST_NATS = 1.5  # Noise seldom gets odds of 4.5 to 1 on cells that the fit has not seen.


class Guard(NamedTuple):
    """The `trial` on a log scale that guards the others, in the columns with `origins`."""

    trial: Trial
    origins: Floats


class Selection(NamedTuple):
    """The `trials` to average, heaviest first.

    Attributes:
        weights: Of shape (trials, columns). What they leave of 1 goes to the column means.
        likelihood: Any that has won the linked columns.
    """

    trials: list[Trial]
    weights: Floats
    guard: Guard | None = None
    likelihood: Likelihood | None = None

    def held_out(self, folds: FoldedTable) -> HeldOut:
        """Return the average's predictions of the held-out cells."""
        moments = [trial.held_out.moments for trial in self.trials]
        return folds.record(pool_moments(moments, self.weights[:, folds.cols], folds.cols.shape))

    def hand_over(self, trial: Trial | None, shares: Floats) -> "Selection":
        """Give each column's `shares` of the weight to a `trial`, or for None to the means."""
        trials = list(self.trials)
        weights = list((1 - shares) * self.weights)
        if trial is not None:
            if not any(trial is each for each in trials):
                trials.append(trial)
                weights.append(np.zeros(len(shares)))
            weights[[trial is each for each in trials].index(True)] += shares
        kept = [
            at for at in np.argsort([-x.sum() for x in weights], kind="stable") if weights[at].any()
        ]
        table = np.reshape([weights[at] for at in kept], (len(kept), len(shares)))
        return self._replace(trials=[trials[at] for at in kept], weights=table)


def select_models(search: ModelSearch) -> Selection:
    """Try each family, stack the trials, and let a likelihood take the columns that suit it."""
    linked = search.linked
    # A model under a link sees no categories or clusters, so those bring rivals even if forced.
    sees_more = search.folds.cells.groups is not None or search.views[-1].plain.design.coding
    if linked and linked.is_forced and not sees_more:
        trial = LinkedSearch(search, linked).attempt(linked.link.likelihood)[0]
        return Selection([trial], np.ones((1, len(linked.columns))), None, linked.link.likelihood)
    if factors := try_factors_alone(search):
        return _stack([factors], search)
    found: list[Trial] = []
    for family in FAMILIES:
        found += family(search, found)
    selection = _stack(found, search)
    linked_search = LinkedSearch(search, linked) if linked else None
    rivals = selection.held_out(search.folds), best_of(found).held_out
    attempt = linked_search.run(*rivals) if linked_search else None
    # These come last, since they are worth their minutes only if they promise to beat all the rest.
    if costly := try_costly_mixtures(search, [*found, attempt.fit] if attempt else found):
        found += costly
        selection = _stack(found, search)
        rivals = selection.held_out(search.folds), best_of(found).held_out
    if not (linked and linked_search and attempt):
        return selection
    if not linked_search.is_preferred(attempt, *rivals):
        return _stack([*found, attempt.fit], search) if linked.columns.all() else selection
    guard = selection.guard
    if guard:
        origins = np.where(linked.columns, np.nan, guard.origins)
        guard = None if np.isnan(origins).all() else Guard(guard.trial, origins)
    selection = selection.hand_over(attempt.fit, linked.columns * 1.0)
    return selection._replace(guard=guard, likelihood=attempt.likelihood)


def _stack(found: list[Trial], search: ModelSearch) -> Selection:
    """Weigh the trials by their errors on the held-out cells."""
    folds = search.folds
    guard = _choose_guard(found, search)
    found = [_apply_guard(trial, guard, folds) for trial in found]
    means: Candidate[Any] = Candidate(None, folds.column_means)
    exact = [x for x in found if x.mse < _EXACT and isinstance(x.fits.example, FactorModel)]
    if folds.kind == "every cell":  # They come simplest first, and each must earn its place.
        leader = means
        for trial in found:
            leader = trial if _has_evidence(trial.held_out, leader.held_out) else leader
        weighted = [(leader, 1.0)]
    elif exact:  # Mixtures would add nothing, and hide the rank.
        weighted = [(best_of(exact), 1.0)]
    else:
        variances = best_of(found).held_out.variances[:, 0] + 1e-30
        precisions = np.minimum(np.quantile(variances, _VARIANCE_QUANTILE) / variances, 1)
        if means.held_out.weights is not None:
            precisions *= means.held_out.weights
        scales = means.held_out.scales * np.sqrt(precisions)
        weighted = stacked(found, means, folds.rows, search.options.seed, scales)
    kept = [pair for pair in weighted if pair[0] is not means]
    weights = np.outer([weight for _, weight in kept], np.ones(folds.cells.width))
    selection = Selection([trial for trial, _ in kept], weights, guard)
    if folds.is_panel:  # A column's held-out cells then say little of its own gaps.
        return selection
    ours = selection.held_out(folds).clipped(*search.ends)
    # The column means come first, as None, since a model must then beat them too.
    for rival in [None, *sorted(filter(_is_quick, found), key=lambda trial: trial.mse)]:
        theirs = (rival or means).held_out.clipped(*search.ends)
        if (shares := _find_shares(ours, theirs, folds)).any():
            selection = selection.hand_over(rival, shares)
            ours = selection.held_out(folds).clipped(*search.ends)
    return selection


def _find_shares(stack: HeldOut, rival: HeldOut, folds: FoldedTable) -> Floats:
    """Return how much of each column a `rival` is to take over from the `stack`.

    Weights that suit the whole table can be far from the best in one column: one that is nearly
    determined, or one that nothing predicts. A rival that clearly and greatly beats the stack there
    takes the share that would have erred least. Elsewhere it takes none.
    """
    ours = folds.column_errors(stack)
    theirs = folds.column_errors(rival)
    is_material = (theirs < FAR_BETTER * ours) | (ours - theirs > _MATERIAL)
    shares = np.zeros(len(ours))
    for column in np.flatnonzero(is_material & (ours > _EXACT)).tolist():
        before, after = (each.take(folds.cols == column) for each in (stack, rival))
        if after.clearly_beats(before, _CLEARLY):
            step = after.predicted - before.predicted
            shares[column] = min(-before.residuals @ step / (step @ step), 1)
    return shares


def _has_evidence(model: HeldOut, rival: HeldOut) -> bool:
    """Say whether a model beats a rival by its pseudo-Bayes factor (Geisser and Eddy, 1979).

    A relation between two cells is scored at both, so each counts as half.
    """
    return model.mse < rival.mse * math.exp(-4 * _LEAST_NATS / len(model))


def _choose_guard(found: list[Trial], search: ModelSearch) -> Guard | None:
    """Choose the best model on a log scale that is quick to refit, and the columns that it guards.

    Those are the sure amounts, and the doubtful ones that are predicted better as logarithms.
    """
    logged = [trial for trial in found if trial.fits.design.is_logged]
    plain = [trial for trial in found if not trial.fits.design.is_logged]
    if not logged:
        return None
    as_logs, as_values = (search.folds.column_errors(best_of(x).held_out) for x in (logged, plain))
    is_guarded = search.amounts.is_sure | (as_logs < as_values)
    origins = np.where(is_guarded, search.amounts.origins, np.nan)
    return (
        None if np.isnan(origins).all() else Guard(best_of([*filter(_is_quick, logged)]), origins)
    )


def _is_quick(trial: Trial) -> bool:
    """Say whether a trial is quick to refit, as all are but Student distributions and mixtures."""
    parts = trial.fits.example.walk()
    return all(part.mixture.is_gaussian for part in parts if isinstance(part, MixtureModel))


def _apply_guard(trial: Trial, guard: Guard | None, folds: FoldedTable) -> Trial:
    """Return a trial with the predictions that it would give in a stack with this `guard`."""
    if guard is None or trial.fits.design.is_logged:
        return trial
    origins = folds.units.forward(guard.origins[folds.cols])
    moments = guard_moments(trial.held_out.moments, guard.trial.held_out.moments, origins)
    return Candidate(trial.fits, folds.record(moments))
