"""Finding the values of one column under which another is always the same, or always blank."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from ..checks import Floats, Integers, Mask
from ..tables.cells import Cells
from ..tables.groups import Groups, agreement_nats
from .conditions import Condition, Fixed, Skipped

_MOST_VARIABLES, _MOST_CHOICES = 300, 12  # A number with more values is no answer to a question.
_WORK, _FEWEST_ROWS = 2e7, 1000  # Keys x variables x rows, in the first search.
_NATS = 7.0  # Beyond the log of the number of tests, so that 1 table in 1,000 has a false rule.
_FEWEST_WITNESSES = 30  # With fewer, even a rule that fails one time in ten may not have failed.


def find_conditions(cells: Cells) -> list[Condition]:
    """Search a sample of the rows, and keep what holds in them all."""
    variables = cells.observed_variables
    if not 2 <= variables.shape[1] <= _MOST_VARIABLES:
        return []
    head = np.sort(variables[:: 1 + len(variables) // _FEWEST_ROWS], axis=0)
    distinct = 1 + np.count_nonzero(head[1:] > head[:-1], axis=0)
    is_category = np.arange(len(distinct)) >= cells.width
    keys = np.flatnonzero((distinct > 1) & (is_category | (distinct <= _MOST_CHOICES))).tolist()
    if not keys:
        return []
    search = _ConditionSearch(
        cells, variables, _NATS + math.log(distinct[keys].sum() * len(distinct))
    )
    rows = max(int(_WORK / len(keys) / len(distinct)), _FEWEST_ROWS)
    sample = np.arange(len(cells))[:: 1 + len(cells) // rows]
    found: list[Condition] = []
    for key in keys:
        rules = list(search.run(key, sample, np.flatnonzero(np.arange(len(distinct)) != key)))
        if rules and len(sample) < len(cells):
            targets = np.unique([rule.target for rule in rules])
            rules = list(search.run(key, np.arange(len(cells)), targets))
        found += rules
    return _drop_converses(found)


def _drop_converses(rules: list[Condition]) -> list[Condition]:
    """Of two rules that say the same, keep the one whose key has fewer values."""
    kept: dict[tuple[type, int, int], Condition] = {}
    for rule in sorted(rules, key=lambda rule: len(rule.choices)):
        converse = kept.get((Fixed, rule.target, rule.key))
        if not (isinstance(rule, Fixed) and isinstance(converse, Fixed) and converse.implies(rule)):
            kept[type(rule), rule.key, rule.target] = rule
    return list(kept.values())


def _fisher_nats(alike: Floats, others: float, matches: float) -> Floats:
    """Return -log p in Fisher's exact test of rows that are all `alike`, against the `others`.

    Those have so many `matches` among them.
    """
    with_others = gammaln(others + alike + 1) - gammaln(others + 1)
    return with_others - gammaln(matches + alike + 1) + gammaln(matches + 1)


class _ConditionSearch:
    """The search of a table's `variables` for conditions whose evidence comes to so many `nats`."""

    def __init__(self, cells: Cells, variables: Floats, nats: float) -> None:
        self._cells = cells
        self._variables = variables
        self._nats = nats
        self._is_blank = np.isnan(cells.variables)
        if cells.limits is not None:
            self._is_blank[:, : cells.width] &= ~cells.limits.cells
        # The rows of a cluster are one witness to a column that is constant in it, not several.
        self._is_witness = np.ones(variables.shape, bool)
        if cells.groups is not None:
            clusters = Groups(cells.groups)
            is_leader = clusters.find_leaders(~self._is_blank) == np.arange(len(cells))[:, None]
            self._is_witness = is_leader | ~clusters.find_constant(variables)

    def _starts_run(self, key: int) -> Mask:
        """Mark the rows that are witnesses in time: the first of each run with the same key."""
        order = self._cells.order
        starts = np.ones(len(self._cells), bool)
        if order is not None and order.timeline.columns is None:
            rows = np.argsort(order.timeline.places)
            rows = rows[~np.isnan(self._variables[rows, key])]
            starts[rows[1:]] = np.diff(self._variables[rows, key]) != 0
        return starts

    def run(self, key: int, rows: Integers, targets: Integers) -> Iterator[Condition]:
        """Yield the conditions that some `rows` show between a `key` and some `targets`."""
        rows = rows[~np.isnan(self._variables[rows, key])]
        if not len(rows):
            return
        groups = Groups(self._variables[rows, key])
        cells = np.ix_(rows, targets)
        table = self._variables[cells]
        is_witness = self._is_witness[cells] & self._starts_run(key)[rows, None]
        blanks = groups.reduce(np.add, self._is_blank[cells] * 1.0)
        witnesses = groups.reduce(np.add, is_witness * 1.0)
        counts = groups.reduce(np.add, (is_witness & ~np.isnan(table)) * 1.0)
        shared = groups.shared(table)
        is_empty = blanks == groups.sizes[:, None]
        may_fix = np.where(np.isnan(shared), 0, np.maximum(counts - 1, 0)).sum(axis=0)
        for at in np.flatnonzero(may_fix >= _FEWEST_WITNESSES - 1).tolist():
            holds = self._find_fixed(groups, table[:, at], shared[:, at], counts[:, at])
            if holds.any():
                fixed = np.where(holds, shared[:, at], np.nan)
                yield Fixed(key, int(targets[at]), groups.labels, holds, fixed)
        if len(groups) ** 2 > len(rows):  # Its values name records, and are no answers.
            return
        for at in np.flatnonzero(is_empty.any(axis=0) & ~is_empty.all(axis=0)).tolist():
            others = groups.sizes[~is_empty[:, at]].sum()
            spare = blanks[~is_empty[:, at], at].sum()
            rate = (spare + 0.5) / (others + 1)
            # Where other values of the key are nearly always blank too, these may be so by chance.
            worst = np.max(((blanks[:, at] + 0.5) / (groups.sizes + 1))[~is_empty[:, at]])
            counted = witnesses[:, at]
            exact = _fisher_nats(counted, others, spare)
            holds = is_empty[:, at] & (np.minimum(-counted * math.log(worst), exact) > self._nats)
            # What a site has one value of, it can lack only as a whole.
            is_of_key = (~np.isnan(shared[:, at]) | is_empty[:, at]).all() and len(groups) > 2
            if holds.any() and not is_of_key:
                share = 1 - groups.sizes[holds].sum() / len(rows)
                yield Skipped(
                    key, int(targets[at]), groups.labels, holds, float(rate), float(share)
                )

    def _find_fixed(self, groups: Groups, column: Floats, shared: Floats, counts: Floats) -> Mask:
        """Mark the groups whose one `shared` value of a `column` is no coincidence."""
        is_fixed = ~np.isnan(shared)
        totals = groups.counts(column)
        varies = ~is_fixed & (totals > 0)
        if not varies.any():
            is_tested = counts > 1
            is_clear = agreement_nats(shared[is_tested], counts[is_tested]) > self._nats
            return is_tested & is_clear
        holds: Mask = is_fixed & (counts >= _FEWEST_WITNESSES)
        for at in np.flatnonzero(holds).tolist():
            # The chance is that of the group that varies and yet comes nearest to this value.
            matches = np.bincount(groups.places, column == shared[at])
            share = np.max(((matches + 0.5) / (totals + 1))[varies])
            # That share is no sure guide if few rows differ, as beside a rare flag.
            differs = shared != shared[at]
            exact = _fisher_nats(counts[at], totals[differs].sum(), matches[differs].sum())
            holds[at] = min(-(counts[at] - 1) * math.log(share), exact) > self._nats
        return holds
