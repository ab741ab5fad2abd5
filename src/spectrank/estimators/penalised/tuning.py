"""Choosing a penalty from a family, by held-out error along warm-started paths.

Every family starts from the best trace norm, which it contains, and leaves it only for a
clearly lower error. Grids are relative to the data's spectrum, so units have no effect.
"""

import logging
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...checks import Floats
from ...lowrank import LowRank
from ...spectra import Berhu, ElasticNet, Penalty, Trace, berhu_to_ksupport
from ...storage.checkpoints import stage
from .measured import PARTS, Measured
from .search import GAIN, RATIO, Search, Shape
from .trials import Holdout

_logger = logging.getLogger(__name__)

FAMILIES = ("auto", "trace", "elastic_net", "berhu", "ksupport")

UNVALIDATED = 0.1  # Of the weight that gives zero, when too few entries can be held out.
_KNEES = (0.9, 0.7, 0.4)  # Of the top singular value.
_RIDGES = (0.03, 0.2, 1.0)  # The ridge term's slope at the top singular value, over tau.


class Choice(NamedTuple):
    penalty: Penalty
    max_rank: int | None
    squares: Floats | None = None
    """The squared error of each held-out measurement, fold by fold."""
    start: LowRank | None = None


def choose(
    family: str, data: Measured, seed: int, max_rank: int | None, refit: bool, device: str
) -> Choice:
    """The member of `family` to fit to all of `data`."""
    return Choice(*stage("choice", lambda: _chosen(family, data, seed, max_rank, refit, device)))


def _chosen(
    family: str, data: Measured, seed: int, max_rank: int | None, refit: bool, device: str
) -> Choice:
    silent = as_member(family, 2 * data.pull() or 1.0, None)
    if data.is_zero():
        return Choice(silent, max_rank)
    _logger.info("tuning on held-out values")
    holdout = Holdout(data, seed, refit, device)
    if not holdout.size:
        tau = UNVALIDATED * data.path(0, device).top_singular_value()
        return Choice(as_member(family, tau or 1.0, None), max_rank)

    top = holdout.top_singular_value()
    search, zero = Search(holdout, top, max_rank), holdout.zero_trial()
    if not top:
        return Choice(silent, max_rank, zero.squares)
    best = trace = search.descend(Trace, top * RATIO, zero, frugal=family == "auto")
    if not trace.trial.error < GAIN * zero.error:
        return Choice(silent, max_rank, zero.squares)
    if family == "auto":
        rank, limited = search.best_rank_limit(trace)
        if limited.trial.clearly_beats(trace.trial):
            best, max_rank = limited, rank
        elif trace.cut_short:
            best = search.vary(Trace, trace)
    for shape in other_shapes(family, trace.tau, trace.trial.estimates[0].s):
        rival = search.vary(shape, trace)
        if rival.trial.error < best.trial.error and rival.trial.clearly_beats(trace.trial):
            best = rival

    # The noise's singular values, and so the best threshold, grow as the root of the entries.
    tau = best.tau * math.sqrt(PARTS / (PARTS - 1))
    start = best.trial.estimates[0]
    penalty = as_member(family, tau, start.s) if best.shape is Trace else best.shape(tau)
    return Choice(penalty, max_rank, best.trial.squares, start)


def as_member(family: str, tau: float, s: Floats | None) -> Penalty:
    """The trace norm as `family` writes it. For k-support that takes a non-zero solution `s`."""
    if family == "berhu":
        return Berhu(tau, math.inf)
    if family == "elastic_net":
        return ElasticNet(tau, 0.0)
    if family == "ksupport" and s is not None and s.size:
        return berhu_to_ksupport(Berhu(tau, math.inf), s)
    return Trace(tau)


def other_shapes(family: str, best_tau: float, s: Floats) -> Iterator[Shape]:
    """The family's other members, placed by the best trace-norm solution `s`."""

    def ridged(mu: float) -> Shape:
        return lambda tau: ElasticNet(tau, mu)

    def kneed(knee: float) -> Shape:
        if family == "berhu":
            return lambda tau: Berhu(tau, knee)
        return lambda tau: berhu_to_ksupport(Berhu(tau, knee), s)

    if s.size and family == "elastic_net":
        yield from (ridged(share * best_tau / s[0]) for share in _RIDGES)
    elif s.size and family in ("berhu", "ksupport"):
        yield from (kneed(share * s[0]) for share in _KNEES)
