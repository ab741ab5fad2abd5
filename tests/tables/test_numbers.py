from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectrank.files.precision import Precision
from spectrank.tables.text.parsing import parse, parse_plain

OPEN = -np.inf, np.inf


def read(cells, decimal="."):
    return parse(pa.array(cells), decimal, frozenset([""]))


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("+.5", ".", 0.5),
        ("1,5E-3", ",", 0.0015),
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("\u22121\xa0234,5 €", ",", -1234.5),
        ("($1,200)", ".", -1200),
        ("12.5-", ".", -12.5),
        ("\uff11\uff12\uff0e\uff15", ".", 12.5),
        *(
            (word, ".", np.nan)
            for word in ["1,23", "1.2.3", "12:30", "1/2", "<5", "3-4", "(5", "1_0"]
        ),
        *((word, ",", np.nan) for word in ["1.5", "31.01.2024", "0.123", "--5", "e5"]),
    ],
)
def test_a_cell_is_its_number_or_a_word(cell, decimal, value):
    parsed = read([cell], decimal)
    np.testing.assert_array_equal(parsed.values, [value])
    assert parsed.words[0] == np.isnan(value)


@pytest.mark.parametrize(
    ("cells", "fill", "text"),
    [
        (["1", "20", "300"], 41.6, "42"),
        (["1.0", "20.0"], 41.6, "42.0"),
        (["1.5", "2", "2.25"], -0.001, "0.00"),
        (["0.1", "0.2", "0.30000000000000004"], 0.456, "0.5"),
        ([*(f"{k}.5" for k in range(20)), "3.3333333333"], 7.777, "7.8"),
        (["1.23E-12", "4.56E+03"], 7.891e-9, "7.89E-09"),
        (["0.00123", "12.3", "4560", "0.987"], 0.045678, "0.0457"),
        (["1e-20", "0.5", "2e-20"], 3.3e-20, "3e-20"),
        (["12%", "7%"], 9.6, "10%"),
        (["-$1,200.50", "$3.25"], -1234567.891, "-$1,234,567.89"),
    ],
)
def test_a_fill_looks_like_its_column(cells, fill, text):
    parsed = read(cells)
    precision = Precision.of(parsed.values, parsed.notation)
    assert precision.texts(precision.rounded(np.array([fill]), OPEN)) == [text]


@settings(max_examples=200)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "NA", "-9", "0", "12", " 3.5", "4,25", "-0.10", "07", "1e3", "x"]),
            min_size=2,
            max_size=2,
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(".,"),
)
def test_columns_read_together_are_as_if_read_alone(columns, decimal):
    columns, gaps = list(map(pa.array, columns)), frozenset(["", "na", "-9"])
    for cells, together in zip(columns, parse_plain(columns, decimal, gaps), strict=True):
        alone = parse(cells, decimal, gaps)
        assert bool(together) != (alone.words.any() or bool({"07", "1e3"} & {*cells.to_pylist()}))
        if together and not np.isnan(alone.values).all():
            np.testing.assert_array_equal(together.values, alone.values)
            assert (together.spellings, together.notation) == (alone.spellings, alone.notation)


@settings(max_examples=200)
@given(
    st.integers(0, 6),
    st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 8)), min_size=3, max_size=3).map(sorted),
    st.sampled_from([-1, 0, 1]),
)
def test_rounding_keeps_within_a_step_and_within_the_bounds(places, ordered, way):
    low, value, high = ordered
    step = Decimal(10) ** -places
    parsed = read([f"{step * k:f}" for k in (1, 3, 17, 111)])
    precision = Precision.of(parsed.values, parsed.notation)
    written = float(precision.texts(precision.rounded(np.array([value]), (low, high), way))[0])
    assert low <= written <= high
    assert abs(written - value) <= float(step) * 1.001
    free = precision.rounded(np.array([value]), OPEN, way)[0]
    assert way * (free - value) >= -float(step) / 1000
