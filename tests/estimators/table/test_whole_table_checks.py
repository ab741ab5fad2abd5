"""The checks that take all of a table's columns at once agree with those of one column."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectrank.imputing.columns import ColumnSummary
from spectrank.imputing.screening.inquiry import has_error_scale
from spectrank.imputing.screening.screen import Screen
from spectrank.selection.suspects import plausible_range
from spectrank.tables.cells import Cells


def rough_table(seed, rows):
    """Columns with gaps, ties, heavy tails and gross errors, each in an amount of its own."""
    rng, shape = np.random.default_rng(seed), (rows, 40)
    table = (rng.standard_t(rng.uniform(0.5, 9, 40), shape) * rng.uniform(0.2, 9, 40)).round()
    table[rng.random(shape) < rng.uniform(-0.1, 0.3, 40)] *= 10 ** rng.uniform(0.5, 6)
    table[rng.random(shape) < rng.uniform(-0.5, 1.05, 40)] = np.nan
    return table, [column[~np.isnan(column)] for column in table.T]


@given(st.integers(0, 10**6), st.integers(1, 120))
def test_the_plausible_ranges(seed, rows):
    table, columns = rough_table(seed, rows)
    assert np.array_equal(
        Screen.of_tails(Cells.of(table)).ranges.T, list(map(plausible_range, columns))
    )


@given(st.integers(0, 10**6), st.integers(1, 120))
def test_the_columns_that_have_a_scale(seed, rows):
    table, columns = rough_table(seed, rows)
    expected = [len(x) >= 15 and 2 * (x == x[:, None]).sum(0).max() < len(x) for x in columns]
    assert has_error_scale(table).tolist() == expected


@pytest.mark.parametrize("linking_row", [None, 0, 1, 2, 3])
def test_one_row_of_a_long_table_links_its_columns(linking_row):
    table = np.random.default_rng(0).standard_normal((3000, 4))
    table[:1500, 2:] = table[1500:, :2] = np.nan
    if linking_row is not None:
        table[linking_row, 2] = 1
    a, b, c, d = ColumnSummary.of(table).groups
    assert (a == b, c == d, a == c) == (True, True, linking_row is not None)
