"""Folds, scores, races and stacking, against brute force and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_rel

from spectrank import Entries
from spectrank.operators.terms.observed import InMemory
from spectrank.selection import holdout
from spectrank.selection.gap_patterns import find_runs
from spectrank.selection.racing import Candidate, Race
from spectrank.selection.scores import HeldOut
from spectrank.selection.stacking import stacked


def with_error(name, rmse):
    return Candidate(name, HeldOut(np.zeros(1), np.array([rmse])))


@given(st.integers(1, 40), st.integers(1, 12), st.floats(0.1, 1), st.integers(0, 99))
def test_each_fold_splits_the_observed_cells(rows, columns, fraction, seed):
    seen = np.random.default_rng(seed).random((rows, columns)) < fraction
    seen[0, 0] = True
    by_table = holdout.scattered_folds(seen, seed)
    for train, held_out in by_table + holdout.tensor_folds(seen, find_runs(seen), seed):
        assert train.any()
        assert len(held_out)
        assert_array_equal(np.sort([*np.flatnonzero(train), *held_out]), np.flatnonzero(seen))
    cells = [cell for fold in by_table for cell in fold.held_out]
    assert len(set(cells)) == len(cells)
    entries = InMemory(Entries.from_mask(seen), np.ones(seen.sum()))
    by_log = [rest.op.flat_positions().tolist() for _, rest in holdout.entry_folds(entries, seed)]
    assert by_log == [fold.held_out.tolist() for fold in by_table]


@pytest.mark.parametrize(("count", "folds"), [(9, 0), (500, 5), (9000, 3), (50_000, 1)])
def test_larger_data_take_fewer_folds(count, folds):
    hidden = holdout.report_folds(count, 3, 0)
    assert [len(fold) for fold in hidden] == [count // 10] * folds
    assert len(np.unique(hidden)) == count // 10 * folds


@given(st.integers(0, 999), st.floats(0.8, 1.2))
def test_a_clear_win_is_a_paired_t_above_one(seed, ratio):
    actual, first, second = np.random.default_rng(seed).standard_normal((3, 50))
    t = ttest_rel((ratio * second - actual) ** 2, (first - actual) ** 2).statistic
    wins = HeldOut(actual, first).clearly_beats(HeldOut(actual, ratio * second))
    assert wins == (t * np.sqrt(50 / 49) > 1)


def test_scores_of_joined_folds():
    folds = HeldOut(np.array([1.0]), np.array([4.0])), HeldOut(np.zeros(2), np.array([4j, 0]))
    joined = HeldOut.joined(folds)
    assert (joined.mse, joined.mae, joined.rmse**2) == pytest.approx((25 / 3, 7 / 3, 25 / 3))
    assert folds[0].clipped(0, 2).rmse == 1
    assert HeldOut.joined([]).rmse is None


@pytest.mark.parametrize(
    ("cumulative", "idle"), [(False, [0, 1, 2, 3, 4]), (True, [0, 1, 2, 0, 1])]
)
def test_small_gains_add_up_only_in_a_cumulative_race(cumulative, idle):
    race, seen = Race(0.9, patience=3, cumulative=cumulative), []
    for at, mse in enumerate([1, 0.96, 0.92, 0.88, 2]):
        race.enter(with_error(at, mse**0.5))
        seen.append(race.idle)
    assert (seen, race.best.fits, race.is_over) == (idle, 3, not cumulative)


def test_stacking_weighs_independent_errors_by_their_precision():
    errors = np.random.default_rng(0).standard_normal((3, 20_000)) * [[2], [1], [30]]
    candidates = [Candidate(at, HeldOut(0 * each, each)) for at, each in enumerate(errors)]
    kept = stacked(candidates[:-1], candidates[-1], np.arange(20_000), 0)
    assert [candidate.fits for candidate, _ in kept] == [1, 0]
    assert_allclose([weight for _, weight in kept], [0.8, 0.2], atol=0.01)
    twin = Candidate("baseline", HeldOut(0 * errors[1], errors[1]))
    assert stacked([candidates[1]], twin, np.arange(20_000), 0) == [(twin, 1.0)]


@given(st.integers(3, 90), st.integers(2, 12), st.sampled_from("rsd"), st.integers(0, 99))
def test_folds_hold_out_only_observed_cells_whatever_the_gaps(rows, columns, pattern, seed):
    table = np.random.default_rng(seed).standard_normal((rows, columns))
    lost = {"r": np.arange(rows) > 0.6 * rows, "s": np.arange(rows) % 3 == 0, "d": table[:, -1] > 0}
    table[lost[pattern], : 1 + seed % (columns - 1)] = np.nan
    for train, held_out in holdout.table_folds(table, seed).folds:
        assert_array_equal(
            np.sort([*np.flatnonzero(train), *held_out]), np.flatnonzero(table == table)
        )


def test_held_out_cells_copy_the_pattern_and_the_rows_of_the_real_gaps():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1500, 5))
    lost = rng.random(1500) < 1 / (1 + np.exp(1.2 - 1.5 * table[:, 4]))
    table[lost, :2] = np.nan
    folds, kind = holdout.table_folds(table, 0)
    hidden = np.array([~fold.train & ~np.isnan(table) for fold in folds])
    assert kind == "other rows"
    assert_array_equal(hidden[..., 0], hidden[..., 1])
    drivers = table[np.nonzero(hidden[..., 0])[1], 4]
    assert drivers.mean() == pytest.approx(table[lost, 4].mean(), abs=0.15)


def test_a_panels_trailing_block_is_copied_to_other_series():
    table = np.random.default_rng(0).standard_normal((31, 38))
    table[-12:, 0] = np.nan
    folds, kind = holdout.table_folds(table, 0)
    rows = np.concatenate([fold.held_out for fold in folds]) // 38
    assert (kind, set(rows)) == ("other columns", set(range(19, 31)))


def test_scattered_gaps_are_taken_for_scattered():
    rng = np.random.default_rng(0)
    tables = np.where(rng.random((50, 200, 8)) < 0.2, np.nan, rng.standard_normal((50, 200, 8)))
    assert sum(holdout.table_folds(table, 0).kind == "scattered" for table in tables) >= 48
