"""Zoned times as the ids of a log on a cluster."""

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from released_inputs import PAIRS, SQUARE
from released_models import zoned_frame

import spectrank as sr


@pytest.mark.parametrize("as_objects", [False, True])
def test_the_two_hours_that_share_a_name_stay_apart(client, as_objects):
    values = SQUARE[tuple(PAIRS.T)]
    log = zoned_frame().assign(value=values)
    hours = [each.isoformat() for each in log["when"].unique()]
    if as_objects:
        log["when"] = pd.Series([each.to_pydatetime() for each in log["when"]], dtype=object)
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(log, 3)
        pairs = lazy[["when", "sensor"]]
        model = sr.MatrixCompletion(sr.Trace(0.5), tol=1e-9).fit(lazy)
        found = model.predict(pairs).compute()
        best = model.recommend(model.row_ids_[5])
    by_number = sr.MatrixCompletion(sr.Trace(0.5), tol=1e-9).fit(PAIRS, values)
    assert [each.isoformat() for each in model.row_ids_] == hours
    assert_allclose(found, by_number.predict(PAIRS), atol=1e-3)
    assert best == by_number.recommend(5)
