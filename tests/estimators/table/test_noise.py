"""Which tables are counts, and weights and new rows that do not match the fit."""

import numpy as np
import pandas as pd
import pytest
from noises import fitted, noisy
from numpy.testing import assert_array_equal

import spectrank as sr
from spectrank.selection.likelihoods import columns_like_counts


def test_whole_measurements_are_not_taken_for_counts():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 0.7, (200, 8)) * np.geomspace(0.1, 1000, 8)
    assert columns_like_counts(rng.poisson(rates).astype(float))
    rounded, scores = 100 * rng.poisson(rates + 1), np.minimum(rng.geometric(0.25, (200, 8)), 10)
    for table in rounded, scores, rng.normal(np.geomspace(100, 1e4, 8), 20, (200, 8)).round():
        assert not columns_like_counts(table.astype(float))


def test_a_new_value_outside_a_loss_is_refused_only_if_that_was_asked_for():
    ones, row = noisy("ones", (30, 6)).values, np.array([[2, np.nan, 0, 1, 0, 1]])
    table, log = (fitted(kind, ones) for kind in ("table", "log"))
    with pytest.warns(sr.FallbackWarning, match="2 is new"):
        filled = table.transform(row)
    assert filled[0, :2].tolist() == [2, table.transform(np.minimum(row, 1))[0, 1]]
    with pytest.warns(sr.FallbackWarning, match="2 is new"):
        folded = log.fold_in([(99, 0)], [2])
    assert folded.predict([(99, 1)]) == log.fold_in([(99, 0)], [1]).predict([(99, 1)])
    with pytest.raises(ValueError, match="row 0, column 0 is 2"):
        fitted("table", ones, loss="logistic").transform(row)


def test_a_frame_of_weights_is_matched_by_its_labels():
    data, imputer = noisy("error bars", (30, 6)), sr.LowRankImputer(sr.Trace(1))
    frame, weights = (pd.DataFrame(x, columns=[*"abcdef"]) for x in (data.values, data.weights))
    expected = imputer.fit_transform(data.values, cell_weight=data.weights)
    assert_array_equal(imputer.fit_transform(frame, cell_weight=weights.iloc[:, ::-1]), expected)
    with pytest.raises(ValueError, match="another order"):
        imputer.fit(frame, cell_weight=weights[::-1])
