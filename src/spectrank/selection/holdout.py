"""Which observed values are held out. Every fit, and the report, takes its folds from here."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from ..checks import Floats, Integers, Mask, Numbers
from ..kernels.modes import fibres
from ..operators import Entries, Operator
from ..operators.entries import cell_hashes, hashed_parts
from ..operators.terms.observed import EntryGroup, Observed
from ..solvers.tensor.learner import GapRuns
from .donors import on_earlier_rows, on_matched_rows
from .gap_patterns import find_runs, gap_odds, slice_counts
from .gap_runs import panel_folds
from .missingness import Missingness

T = TypeVar("T")

PARTS = 10  # A fold holds out a tenth, so that what is fitted to the rest is like the final fit.
_MOST_FOLDS = 5  # Each is one more fit. Small data take several, to steady the score.
# An RMSE from n values is uncertain by about 1 / sqrt(2 n), so a few thousand give it to 1 or 2%.
_WANTED, _WANTED_IN_TENSOR, _WANTED_IN_REPORT = 4000, 3000, 2000
# Weights between similar models hang on much smaller differences, and each column is calibrated.
_STACKED_IN_COLUMN, _AMPLE_FOR_STACKING = 300, 20_000
# Scoring more than these in a log, a tensor or the report would cost time, and decide nothing.
_MOST_SCORED, _MOST_IN_TENSOR, _AMPLE_IN_REPORT = 200_000, 100_000, 20_000
_AMPLE_IN_COLUMN = 100  # The report also judges each column, and this gives its error to 7%.
_WANTED_RUNS = 350  # A run's cells err together, so it is runs that steady a slice's error.
_ROW_PARTS = 5  # A fold of whole rows holds out a fifth of them.
_WANTED_ROWS = 600  # A row's density rests on all its cells, so it is a steady score.
_REPORT_SEED = 1 << 32  # Added to a fit's seed, it keeps the report's split apart from the fit's.
_TINY = 60  # Observed cells. Half of so few could not tell a pattern from chance.
_FEWEST_COPIED = 10  # Fewer copies of the gaps would say less than scattered cells do.
_BARELY = 0.02  # Of a column's cells: a fifth of what a scattered fold would hold out.
_FEWEST_SERIES, _PANEL_SHAPE = 8, 3  # A panel has columns to spare, and few rows for each.
_DENSE = 0.5  # Of its cells: those that a log must have, to be a panel.
_MOST_TENSOR_CELLS = 1 << 20  # Of all the folds together, since each holds whole tensors.


class Fold(NamedTuple):
    """One split of the observed values: a mask of those to `train` on, and the rest's positions."""

    train: Mask
    held_out: Integers
    """These are positions in `train.ravel()`."""


def _enough(
    folds: Iterable[T], size: Callable[[T], int], wanted: int, most: int = PARTS
) -> list[T]:
    """Take the first folds that are not empty, until they hold out `wanted` values between them."""
    taken: list[T] = []
    for fold in filter(size, folds):
        taken.append(fold)
        if sum(map(size, taken)) >= wanted or len(taken) >= min(most, _MOST_FOLDS):
            break
    return taken


def _parts_to_hold_out(sizes: Integers, wanted: int) -> list[int]:
    return _enough(np.flatnonzero(sizes < sizes.sum()).tolist(), sizes.item, wanted)


def measurement_folds(op: Operator, seed: int, wanted: int = _WANTED) -> list[Fold]:
    """Split an operator's measurements at random. Too few of them give no fold."""
    parts = op.shuffled_parts(PARTS, seed)
    chosen = _parts_to_hold_out(np.bincount(parts), wanted)
    return [Fold(parts != part, np.flatnonzero(parts == part)) for part in chosen]


class TableFolds(NamedTuple):
    """A table's folds, and how their cells were chosen."""

    folds: list[Fold]
    kind: Literal["scattered", "every cell", "other rows", "other columns"]
    """The last two have the real gaps' patterns, copied onto other rows or onto other columns."""


def count_wanted_for_stacking(seen: Mask) -> int:
    """Return how many of a table's `seen` cells to hold out, for a stack of its models.

    Short of ample cells it is more than one fold has, since a mixture gains from a second's seeds.
    """
    one_and_a_half = 3 * int(np.count_nonzero(seen)) // (2 * PARTS)
    return min(max(_STACKED_IN_COLUMN * seen.shape[1], one_and_a_half), _AMPLE_FOR_STACKING)


def table_folds(
    table: Floats, seed: int, wanted: int = _WANTED, has_categories: bool = False
) -> TableFolds:
    """Split the observed cells of standardised columns, so that those held out are like gaps.

    Where the table also `has_categories`, a row can spare its only number.
    """
    seen = ~np.isnan(table)
    if np.count_nonzero(seen) <= _TINY:
        return TableFolds(_every_cell(seen, seed, has_categories), "every cell")
    return _copied_gaps(table, seed, wanted) or TableFolds(
        scattered_folds(seen, seed, wanted), "scattered"
    )


def scattered_folds(seen: Mask, seed: int, wanted: int = _WANTED) -> list[Fold]:
    """Split a table's `seen` cells, by a hash of each one's row and column numbers."""
    cells, folds = np.flatnonzero(seen), []
    for fold in measurement_folds(Entries.from_mask(seen), seed, wanted):
        train = np.zeros(seen.shape, bool)
        train[seen] = fold.train
        folds.append(Fold(train, cells[fold.held_out]))
    return folds


def _every_cell(seen: Mask, seed: int, may_empty_rows: bool) -> list[Fold]:
    """Hold out each cell in turn, with few others from its row or column, as in a Latin square."""
    rng = np.random.default_rng(seed)
    parts = np.add.outer(*map(rng.permutation, seen.shape)) % PARTS
    folds = []
    for part in range(PARTS):
        train = seen & (parts != part)
        train |= seen & ~((train.any(axis=1, keepdims=True) | may_empty_rows) & train.any(axis=0))
        folds.append(Fold(train, np.flatnonzero(seen & ~train)))
    return [fold for fold in folds if len(fold.held_out)]


def _copied_gaps(table: Floats, seed: int, wanted: int, top_up: bool = True) -> TableFolds | None:
    """Hold out copies of the real gaps, or return None if scattered cells would do as well.

    With `top_up`, columns that the copies barely touch are tested at scattered cells in other rows.
    """
    missingness, rng = Missingness.of(table), np.random.default_rng(seed)
    if missingness.is_scattered:
        return None
    (rows, columns), seen = table.shape, ~np.isnan(table)
    # In a panel with times as rows, a series is too short to spare its own end.
    panel = missingness.in_runs and columns >= _FEWEST_SERIES and rows <= _PANEL_SHAPE * columns
    copies: Iterator[Mask]
    if panel:
        copies = map(np.transpose, on_matched_rows(table.T, np.zeros(rows), 1 / PARTS, rng))
    elif missingness.in_runs:
        copies = on_earlier_rows(~seen, 1 / PARTS, rng)
    else:
        # The fourth power favours the columns that drive the gaps over those that go with them.
        relevance = np.max(missingness.correlations**4, axis=0)
        copies = on_matched_rows(table, relevance, 1 / PARTS, rng)
    parts = rng.integers(PARTS, size=seen.shape, dtype=np.int8)

    def fold(part: int, hidden: Mask) -> Fold:
        if top_up and not panel and hidden.any():
            untouched = hidden.sum(axis=0) < _BARELY * seen.sum(axis=0)
            is_free_row = ~hidden.any(axis=1, keepdims=True)
            hidden = hidden | ((parts == part) & seen & untouched & is_free_row)
        return Fold(seen & ~hidden, np.flatnonzero(hidden))

    folds = _enough(map(fold, range(PARTS), copies), lambda fold: len(fold.held_out), wanted)
    if sum(len(fold.held_out) for fold in folds) < _FEWEST_COPIED:
        return None
    return TableFolds(folds, "other columns" if panel else "other rows")


def row_folds(count: int, seed: int, groups: Integers | None = None) -> list[Fold]:
    """Split a table's rows, to judge a model of their distribution. Any `groups` stay whole."""
    places = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    if places.max() + 1 < _ROW_PARTS:  # So few clusters could not be spared.
        places = np.arange(count)
    parts = np.random.default_rng(seed).permutation(places.max() + 1)[places] % _ROW_PARTS
    chosen = _parts_to_hold_out(np.bincount(parts), _WANTED_ROWS)
    return [Fold(parts != part, np.flatnonzero(parts == part)) for part in chosen]


def entry_folds(
    entries: Observed, seed: int, scattered: bool = False
) -> Iterator[tuple[Observed, Observed]]:
    """Yield each fold of a log, as its training entries and the held-out ones to be scored.

    The split is by a hash of the cell, so the entries stay where they are, even on a cluster. But
    a panel whose gaps lie in runs holds out runs like those, unless asked for `scattered` cells.
    """
    if not scattered and (hidden := hide_in_panel(entries, seed)):
        return (_split_by_table(entries, each) for each in hidden)

    def parts(cells: EntryGroup) -> Integers:
        return hashed_parts(cells.rows, cells.cols, PARTS, seed)

    def uniforms(cells: EntryGroup) -> Floats:
        return cell_hashes(cells.rows, cells.cols, seed + 1) / 2.0**64

    def split(part: int, fraction: float) -> tuple[Observed, Observed]:
        train = entries.where(lambda cells: parts(cells) != part)
        held_out = entries.where(lambda cells: parts(cells) == part)
        if fraction >= 1:
            return train, held_out
        # A few cells, much repeated, might otherwise leave the sample empty.
        least: float = held_out.reduced(lambda cells: uniforms(cells).min(), min)
        return train, held_out.where(lambda cells: uniforms(cells) <= max(fraction, least))

    sizes: Numbers = entries.summed(lambda cells: np.bincount(parts(cells), minlength=PARTS))
    return (split(part, _MOST_SCORED / sizes[part]) for part in _parts_to_hold_out(sizes, _WANTED))


def hide_in_panel(entries: Observed, seed: int) -> list[Mask]:
    """Return each fold's cells, if a log is nearly a whole table with time along one side."""
    cells = math.prod(entries.shape)
    if not (entries.size > _TINY and _DENSE * cells <= entries.size <= _MOST_SCORED):
        return []
    rows, cols, values = entries.listed(lambda group: np.column_stack(group[:3])).T
    table = np.full(entries.shape, np.nan)
    table[rows.astype(int), cols.astype(int)] = values
    return panel_folds(table, _WANTED, seed)


def _split_by_table(entries: Observed, hidden: Mask) -> tuple[Observed, Observed]:
    train = entries.where(lambda cells: ~hidden[cells.rows, cells.cols])
    return train, entries.where(lambda cells: hidden[cells.rows, cells.cols])


def tensor_folds(seen: Mask, runs: GapRuns, seed: int) -> list[Fold]:
    """Split a tensor's `seen` cells as its gaps lie: in `runs`, and more often in thin slices.

    Each fold holds out a tenth or less, and leaves no slice empty. Tiny data may have none.
    """
    rng, mode = np.random.default_rng(seed), runs.mode
    fraction = min(1 / PARTS, _MOST_IN_TENSOR / int(np.count_nonzero(seen)))
    scattered = fraction * (1 - runs.fraction) * gap_odds(seen)
    draws: list[Any] = [(rng.random(seen.shape, np.float32), scattered)]
    if runs.fraction:
        shape = [-(-n // runs.length) if k == mode else n for k, n in enumerate(seen.shape)]
        run_numbers = np.arange(seen.shape[mode]) // runs.length
        by_run = rng.random(shape, np.float32).take(run_numbers, mode)
        draws.append((by_run, fraction * runs.fraction))

    def fold(part: int) -> Fold:
        train = seen.copy()
        for uniforms, chance in draws:
            train &= (uniforms - part / PARTS) % 1 >= chance
        for k in range(seen.ndim):
            emptied = slice_counts(train, k) == 0
            fibres(train, k)[:, emptied] = fibres(seen, k)[:, emptied]
        return Fold(train, np.flatnonzero(seen & ~train))

    folds, most = map(fold, range(PARTS)), _MOST_TENSOR_CELLS // seen.size
    wanted = max(_WANTED_IN_TENSOR, int(_WANTED_RUNS * runs.length * runs.fraction))
    return _enough(folds, lambda fold: len(fold.held_out), wanted, most)


def report_folds(count: int, columns: int, seed: int) -> list[Integers]:
    """Return disjoint sets of positions among `count` observed cells, for the report to hide."""
    size = min(count // PARTS, max(_AMPLE_IN_REPORT, _AMPLE_IN_COLUMN * columns), _MOST_SCORED)
    folds = len(_enough([size] * PARTS, int, _WANTED_IN_REPORT))
    rng = np.random.default_rng([seed, 1])  # Apart from the split that the fit is tuned on.
    return list(np.sort(rng.choice(count, (folds, size), replace=False)))


def table_report_folds(table: Floats, seed: int) -> TableFolds | None:
    """Return copies of a table's real gaps for the report to hide, unless those are scattered."""
    if np.count_nonzero(~np.isnan(table)) <= _TINY:
        return None
    return _copied_gaps(table, seed + _REPORT_SEED, _WANTED_IN_REPORT, top_up=False)


def tensor_report_folds(seen: Mask, seed: int) -> list[Fold]:
    """Return runs of a tensor's cells for the report to hide, if its real gaps lie in runs."""
    runs = find_runs(seen)
    return tensor_folds(seen, runs, seed + _REPORT_SEED) if runs.fraction else []
