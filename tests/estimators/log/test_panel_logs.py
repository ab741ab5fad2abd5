"""A panel given as a log holds out cells in the shape of its gaps."""

import numpy as np
import pytest

import spectrank as sr
from spectrank.selection.gap_runs import panel_folds

WALKS = np.random.default_rng(0).normal(0, 1, (60, 24)).cumsum(axis=1)
ENDS = np.arange(24) >= 24 - np.where(np.arange(60) % 3, 0, 3 + np.arange(60) % 7)[:, None]


@pytest.mark.parametrize("turn", [np.asarray, np.transpose], ids=["units by times", "turned"])
def test_intervals_hold_at_the_ends_that_some_units_lack(turn):
    whole, gaps = turn(WALKS), turn(ENDS)
    model = sr.MatrixCompletion(sr.Trace(3), biases="joint").fit(np.argwhere(~gaps), whole[~gaps])
    low, high = model.predict_interval(np.argwhere(gaps))
    assert np.mean((low <= whole[gaps]) & (whole[gaps] <= high)) > 0.8


def test_scattered_gaps_and_tables_with_no_time_keep_scattered_folds():
    rng = np.random.default_rng(1)
    assert panel_folds(np.where(ENDS, np.nan, WALKS), 500, 0)
    assert not panel_folds(np.where(rng.random(ENDS.shape) < 0.2, np.nan, WALKS), 500, 0)
    assert not panel_folds(np.where(ENDS, np.nan, rng.standard_normal(ENDS.shape)), 500, 0)
