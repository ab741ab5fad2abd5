"""Choosing a penalty from a family, by held-out error along warm-started paths.

Every family starts from the best trace norm, which it contains, and leaves it only for a
clearly lower error. Grids are relative to the data's spectrum, so units have no effect.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ...checks import Floats
from ...errors import logger
from ...lowrank import LowRank
from ...selection import PARTS, HeldOut
from ...solvers.options import FitOptions
from ...spectra import Berhu, ElasticNet, Penalty, Trace, berhu_to_ksupport
from .measured import Measured
from .search import GAIN, RATIO, PathSearch, PenaltyAt
from .trials import CrossValidation

FAMILIES = ("auto", "trace", "elastic_net", "berhu", "ksupport")

UNVALIDATED = 0.1  # Of the weight that gives zero: a mild guess, when nothing can be held out.
_KNEES = (0.9, 0.7, 0.4)  # Of the top singular value. A higher knee would be the trace norm.
_RIDGES = (0.03, 0.2, 1.0)  # The ridge's slope at the top value, over tau: from slight to equal.


class Choice(NamedTuple):
    """The penalty to fit to all the data, with any evidence for it and a fold's estimate."""

    penalty: Penalty
    max_rank: int | None
    held_out: HeldOut | None = None
    start: LowRank | None = None


def choose(family: str, data: Measured, options: FitOptions) -> Choice:
    """Return the member of `family` that is best on held-out values."""
    return options.in_stage("choice", partial(_chosen, family, data))


def _chosen(family: str, data: Measured, options: FitOptions) -> Choice:
    giving_zero, max_rank = as_member(family, 2 * data.gradient_bound() or 1.0), options.max_rank
    if data.is_zero():
        return Choice(giving_zero, max_rank)
    logger.info("tuning on held-out values")
    folds = CrossValidation(data, options)
    if not folds.size:
        tau = UNVALIDATED * data.path(0, options.device).top_singular_value()
        return Choice(as_member(family, tau or 1.0), max_rank)

    top = folds.top_singular_value()
    search, zero = PathSearch(folds, top, max_rank), folds.zero_trial()
    if not top:
        return Choice(giving_zero, max_rank, zero.held_out)
    best = trace = search.descend("trace", Trace, top * RATIO, zero, frugal=family == "auto")
    if not trace.trial.mse < GAIN * zero.mse:
        return Choice(giving_zero, max_rank, zero.held_out)
    if family == "auto":
        rank, limited = search.best_rank_limit(trace)
        if limited.trial.held_out.clearly_beats(trace.trial.held_out):
            best, max_rank = limited, rank
        elif trace.cut_short:
            best = search.vary("trace-continued", Trace, trace)
    for name, penalty_at in other_paths(family, trace.tau, trace.trial.fits[0].s):
        rival = search.vary(name, penalty_at, trace)
        is_best = rival.trial.mse < best.trial.mse
        if is_best and rival.trial.held_out.clearly_beats(trace.trial.held_out):
            best = rival

    # The noise's singular values, and so the best threshold, grow as the root of the entries.
    tau, start = best.tau * math.sqrt(PARTS / (PARTS - 1)), best.trial.fits[0]
    penalty = as_member(family, tau, start.s) if best.penalty_at is Trace else best.penalty_at(tau)
    return Choice(penalty, max_rank, best.trial.held_out, start)


def as_member(family: str, tau: float, s: Floats | None = None) -> Penalty:
    """Return the trace norm as `family` writes it. K-support needs a non-zero solution `s`."""
    if family == "berhu":
        return Berhu(tau, math.inf)
    if family == "elastic_net":
        return ElasticNet(tau, 0.0)
    if family == "ksupport" and s is not None and s.size:
        return berhu_to_ksupport(Berhu(tau, math.inf), s)
    return Trace(tau)


def other_paths(family: str, best_tau: float, s: Floats) -> Iterator[tuple[str, PenaltyAt]]:
    """Yield the family's other paths with their names, placed by the trace-norm solution `s`."""

    def with_knee(tau: float, knee: float) -> Penalty:
        return Berhu(tau, knee) if family == "berhu" else berhu_to_ksupport(Berhu(tau, knee), s)

    for slope in _RIDGES if s.size and family == "elastic_net" else ():
        yield f"ridge-{100 * slope:.0f}", partial(ElasticNet, mu=slope * best_tau / s[0])
    for fraction in _KNEES if s.size and family in ("berhu", "ksupport") else ():
        yield f"knee-{100 * fraction:.0f}", partial(with_knee, knee=fraction * s[0])
