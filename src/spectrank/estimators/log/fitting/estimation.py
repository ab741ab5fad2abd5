"""The routes from a log's entries to its factors: learned or penalised, less any suspects."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .... import checks
from ....checks import Floats, Integers
from ....errors import logger
from ....losses import SQUARED, Likelihood, Logistic, Loss
from ....lowrank import LowRank, at_cells
from ....models.row_ridge import RowRidge
from ....operators.terms.observed import Observed
from ....selection import Calibration
from ....selection.holdout import hide_in_panel
from ....selection.likelihoods import dispersion_under
from ....selection.outliers import fit_without_outliers
from ....selection.suspects import POINT_MASS
from ....selection.weights import WeightUnits
from ....solvers.options import FitOptions
from ....tables.bounds import NO_LIMITS, support_limits_of_entries
from ...base import LEARNED, SpectralEstimator
from ...penalised.tuning import Choice, choose
from ..biases import Biases, fit_biases_under
from ..factor_posterior import FactorPosterior, SideFeatures
from ..residual import BiasResiduals, EntriesUnderLoss, held_out_count_components
from . import noise
from .exact import exact_start
from .noise import Validated
from .screening import LeftOut, Marker, ValueSummary, find_ill_fitted, implausible, without
from .validation import CompletionProblem, link_shift, refitted, validate

JOINT = "joint"


class Estimates(NamedTuple):
    """The part of a `CompletionModel` that depends on how it was fitted."""

    offsets: Biases
    unit: float
    rows: Floats
    cols: Floats
    """These two hold each id's factors and then its bias, in the data's units."""
    inference: FactorPosterior | RowRidge
    calibration: Calibration
    limits: tuple[float, float]
    loss: Loss
    dispersion: float
    weight_units: WeightUnits

    def at(self, rows: Integers, cols: Integers) -> Floats:
        """Return the predictions on the scale of the link."""
        left, right = self.rows[:, :-1], self.cols[:, :-1]
        product = at_cells(LowRank(left, np.ones(left.shape[1]), right.T), rows, cols)
        return product + self.offsets.mean + self.rows[rows, -1] + self.cols[cols, -1]


def _weight_units(entries: Observed) -> WeightUnits:
    if not entries.is_weighted:
        return WeightUnits()
    return WeightUnits.of(lambda how: entries.summed(lambda cells: how(cells.weights)))


class CompletionEstimation(SpectralEstimator):
    """The methods of `MatrixCompletion` that fit its entries."""

    biases: str | float | None

    def _learns(self) -> bool:
        return self.biases != JOINT and super()._learns()

    def _fit_without_outliers(
        self, entries: Observed, features: SideFeatures, options: FitOptions
    ) -> tuple[Estimates, LeftOut]:
        """Fit without the implausible values, and without any that the model cannot come near."""
        summary = ValueSummary.of(entries)
        lone = implausible(entries, summary) if self._seeks_suspects else None
        entries = without(entries, lone)

        def fit(outliers: Marker | None) -> Estimates:
            stage = options if outliers is None else options.within("clean")
            return self._fit_once(without(entries, outliers), features, summary, stage)

        def search(first: Estimates | None) -> Marker | None:
            is_gaussian = first is None or first.loss == SQUARED
            if not (self._seeks_suspects and is_gaussian and summary.modal_share < POINT_MASS):
                return None
            stage = options.within("search")
            units = _weight_units(entries)
            return find_ill_fitted(
                entries.with_weights_over(units.mean, units.cap),
                None if first is None else (first.at, first.unit),
                lambda: self._problem(entries, features, self._biases(entries, SQUARED, stage)),
                stage,
            )

        estimates, ill_fitted = fit_without_outliers(fit, search, search_first=self._must_be_robust)
        return estimates, LeftOut(lone, ill_fitted, summary.median)

    def _biases(self, entries: Observed, loss: Loss, options: FitOptions) -> Biases:
        if self.biases is None:
            return Biases.zeros(entries.shape)
        given = None if self.biases in ("auto", JOINT) else checks.number("biases", self.biases, 0)
        shrinkage = None if given is None else (given, given)
        logger.info("fitting the biases")
        return options.stage.run("biases", lambda _: fit_biases_under(loss, entries, shrinkage))

    def _problem(
        self, entries: Observed, features: SideFeatures, biases: Biases
    ) -> CompletionProblem:
        """Return the Gaussian problem, with the weights in its own units."""
        units, limits = _weight_units(entries), support_limits_of_entries(entries)
        shrinkage = biases.shrinkage[0] / units.mean, biases.shrinkage[1] / units.mean
        entries = entries.with_weights_over(units.mean, units.cap)
        biases = biases._replace(shrinkage=shrinkage)
        return CompletionProblem(entries, biases, self.biases in ("auto", JOINT), features, limits)

    def _fit_once(
        self, entries: Observed, features: SideFeatures, summary: ValueSummary, options: FitOptions
    ) -> Estimates:
        """Fit the learned default or, if that was not asked for or loses to one, a penalty."""
        loss = self._forced_loss
        possible = None if loss else noise.possible_for(entries)
        loss = possible if isinstance(possible, Logistic) else loss
        if not self._learns():
            loss = loss or SQUARED
            biases = None if self.biases == JOINT else self._biases(entries, loss, options)
            return self._penalised(entries, loss, biases, NO_LIMITS, options)
        biases = self._biases(entries, loss or SQUARED, options)
        problem = self._problem(entries, features, biases)
        has_features = any(side.size for side in features)
        if isinstance(loss, Likelihood):
            problem = problem._replace(
                entries=entries, biases=biases, limits=NO_LIMITS, likelihood=loss
            )
            best = Validated(problem, validate(problem, options))
        elif not has_features and BiasResiduals(entries, biases, options.seed).is_zero():
            return self._penalised(entries, SQUARED, biases, problem.limits, options)
        else:
            best = noise.gaussian(problem, summary.modal_share, options)
            if best.validation.is_exact and (fit := self._noiseless(best, entries, options)):
                return fit
            best = noise.choose_noise(best, possible, entries, options)
        problem, validation = best
        if validation.needs_rival and not has_features:
            biases = problem.biases if problem.likelihood else biases
            rival = choose("auto", _measured(entries, problem.loss, biases, options), options)
            if validation.loses_to(rival, problem.likelihood):
                return self._penalised(
                    entries, problem.loss, biases, problem.limits, options, rival
                )
        units = WeightUnits() if problem.likelihood else _weight_units(entries)
        return self._learned(best, units, options)

    def _penalised(
        self,
        entries: Observed,
        loss: Loss,
        biases: Biases | None,
        limits: tuple[float, float],
        options: FitOptions,
        choice: Choice | None = None,
    ) -> Estimates:
        """Fit under a penalty, with fixed `biases` or, for None, joint ones."""
        data = _measured(entries, loss, biases, options)
        tuned_on = None
        if hide_in_panel(entries, options.seed):
            # Held-out runs favour ever weaker penalties, whose solves are slow to converge.
            tuned_on = _measured(entries, loss, biases, options, scattered=True)
        shrunk, held_out = self._fit_penalised(data, options, choice, tuned_on)
        ridge = RowRidge.of(
            shrunk, self.result_, self.penalty_, lambda: data.arrays[1], self.validation_rmse_
        )
        estimate = self.result_.estimate
        biases = data.biases_at(estimate)
        taken_off = Biases.zeros(entries.shape)._replace(mean=biases.mean)
        unit = (
            math.sqrt(
                (taken_off if self.biases in ("auto", JOINT) else biases).rss(entries)
                / entries.total_weight
            )
            or 1.0
        )
        rows = np.column_stack([estimate.U * estimate.s, biases.rows])
        cols = np.column_stack([estimate.Vt.T, biases.cols])
        components = held_out_count_components(entries, options.seed)
        calibration = Calibration.fit(held_out, components, unit)
        typical = 1.0 if isinstance(loss, Likelihood) else _weight_units(entries).typical
        how = limits, loss, dispersion_under(loss, held_out), WeightUnits(typical=typical)
        return Estimates(biases, unit, rows, cols, ridge, calibration, *how)

    def _noiseless(
        self, best: Validated, entries: Observed, options: FitOptions
    ) -> Estimates | None:
        """Take the factors from `min_rank`, if it can determine them."""
        problem, validation = best
        found = validation.start and exact_start(problem, validation.start, options)
        if not found or found[0].rank > (self.max_rank or math.inf):
            return None
        best = Validated(problem, validation._replace(start=found[0]))
        fit = self._learned(best, _weight_units(entries), replace(options, max_rank=found[0].rank))
        self.result_ = replace(found[1], estimate=self.result_.estimate)
        return fit

    def _learned(self, best: Validated, units: WeightUnits, options: FitOptions) -> Estimates:
        (problem, validation), offsets = best, best.problem.offsets
        posterior, result, unit, setback = refitted(problem, validation, options)
        result = replace(result, estimate=replace(result.estimate, s=unit * result.estimate.s))
        held_out = validation.held_out.clipped(*problem.limits)
        self._record(LEARNED, self.max_rank, result, held_out.rmse)
        rows, cols = unit * posterior.rows.posterior.means, posterior.cols.posterior.means
        cols[:, -1] *= unit
        for side, biases in (rows, offsets.rows), (cols, offsets.cols):
            side[: len(biases), -1] += biases
        components = held_out.variances / unit**2 if held_out else np.empty((0, 2))
        calibration = Calibration.fit(held_out, components, unit)
        calibration = calibration.after_refit(*setback) if setback else calibration
        if validation.is_exact:  # Errors of rounding say nothing of those for a thin or new row.
            calibration = calibration.tested_on(components[:, 0], np.zeros(len(components), int))
        dispersion = dispersion_under(problem.loss, held_out, components[:, 0])
        how = problem.limits, problem.loss, dispersion
        offsets = offsets._replace(mean=offsets.mean + link_shift(problem, posterior))
        return Estimates(offsets, unit, rows, cols, posterior, calibration, *how, units)


def _measured(
    entries: Observed,
    loss: Loss,
    biases: Biases | None,
    options: FitOptions,
    scattered: bool = False,
) -> BiasResiduals | EntriesUnderLoss:
    if loss == SQUARED and biases is not None:
        return BiasResiduals(entries, biases, options.seed, scattered)
    return EntriesUnderLoss(entries, loss, biases, options, scattered=scattered)
