"""Which of a panel's keys tell its variables apart, so that each of their items is a column."""

import numpy as np

from ...checks import Floats, Integers, Mask
from ...solvers.series.comovement import are_linked, score_steps
from ..groups import Groups
from ..time.timeline import Timeline
from .records import Records

MOST_COLUMNS = 100  # Past this, no model in time relates every column to every other.
_FEW_COLUMNS, _ROWS_IF_FEW, _ROWS_IF_MANY = 24, 10, 30  # The rows are for each column.
_DENSE = 0.5  # Of the wide table's cells: those that must have a record.
_UNLIKE = 10.0  # The F statistic from which a key's items differ in size.


def find_pivots(records: Records, values: Floats) -> list[int]:
    """Return the keys that are to run across, given the `values` of the records' numeric fields.

    Those are the keys whose series move together, and while another key is left those whose
    series differ in size, as a population and a rate do. The wide table must be full enough.
    """
    pivots: list[int] = []
    keys = [at for at, items in enumerate(records.items) if len(items) > 1]
    if not any(_is_affordable(records, values, [at]) for at in keys):
        return pivots
    timeline = Timeline.of(records.stamps, records.series)[0]
    scores = timeline.tabled(score_steps(timeline.gridded(values), timeline.ages), values)
    contrasts = {at: _contrast(records, values, at) for at in keys}
    for at in sorted(keys, key=lambda at: -contrasts[at]):
        is_unlike = contrasts[at] > _UNLIKE and len(pivots) + 1 < len(keys)
        if _is_affordable(records, values, [*pivots, at]) and (
            is_unlike or _move_together(records, scores[:, ~_mark_shared(records, values, at)], at)
        ):
            pivots.append(at)
    return sorted(pivots)


def mark_shared(values: Floats, rows: Integers) -> Mask:
    """Mark the fields on which the records of each of the wide table's `rows` agree."""
    groups = Groups(rows)
    differ = groups.reduce(np.fmin, values) < groups.reduce(np.fmax, values)
    return np.asarray(~differ.any(axis=0) & (groups.counts(values) > 1).any(axis=0))


def _mark_shared(records: Records, values: Floats, key: int) -> Mask:
    return mark_shared(values, records.label_rows([key]))


def _is_affordable(records: Records, values: Floats, pivots: list[int]) -> bool:
    lanes = int(records.label(pivots).max()) + 1
    if lanes > MOST_COLUMNS:
        return False
    rows = records.label_rows(pivots)
    count = int(rows.max()) + 1
    width = lanes * int(np.sum(~mark_shared(values, rows)))
    each = _ROWS_IF_FEW if width <= _FEW_COLUMNS else _ROWS_IF_MANY
    return 0 < width <= min(MOST_COLUMNS, count / each) and len(rows) >= _DENSE * lanes * count


def _contrast(records: Records, values: Floats, key: int) -> float:
    """Return the greatest F statistic by which a key explains the series' log sizes or spreads."""
    series = Groups(records.series)
    departures = values - series.means(values)[series.places]
    sizes = np.hstack([series.means(np.abs(each)) for each in (values, departures)])
    logs = np.log(np.where(sizes > 0, sizes, np.nan))
    items = Groups(records.keys[series.firsts, key])
    counts = items.counts(logs)
    means = items.means(logs)
    overall = np.nansum(logs, axis=0) / np.maximum(counts.sum(axis=0), 1)
    between = np.nansum(counts * (means - overall) ** 2, axis=0) / (len(items) - 1)
    spare = np.maximum(counts - 1, 0).sum(axis=0)
    within = np.nansum((logs - means[items.places]) ** 2, axis=0) / np.maximum(spare, 1)
    return float(np.max(between / (within + 1e-12) * (spare > 0)))


def _move_together(records: Records, scores: Floats, key: int) -> bool:
    """Say whether a key's series are linked in any field, from the `scores` of their steps."""
    rows = records.label_rows([key])
    wide = np.full((scores.shape[1], rows.max() + 1, len(records.items[key])), np.nan)
    wide[:, rows, records.keys[:, key]] = scores.T
    return are_linked(wide.reshape(-1, wide.shape[2]))
