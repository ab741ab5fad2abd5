"""Polars hands Arrow its text as views, which few of Arrow's functions take."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import spectrank as sr


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["wren", "crow"])])
def test_views_are_filled_and_keep_their_types(dtype):
    birds = ["wren", "crow"] * 20
    columns = {
        "bird": pl.Series([None, *birds[1:]], dtype=dtype),
        "mass": np.random.default_rng(0).normal([10, 500] * 20, 2),
        "name": [None, *(f"bird {k}" for k in range(39))],
        "photo": [None, *[b"a"] * 39],
    }
    table = pa.table(pl.DataFrame(columns))
    filled = sr.LowRankImputer(fill_categories=True, random_state=0).fit_transform(table)
    assert filled.schema.types == table.schema.types
    assert filled.to_pydict() == table.to_pydict() | {"bird": birds}
