"""A table's columns have the same roles in a frame as in a file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spectrank as sr
from spectrank.cli.inputs.roles import table_roles
from spectrank.cli.options import ColumnOptions
from spectrank.files.limits import Limits
from spectrank.files.reading import Reading
from spectrank.files.sheet import Sheet
from spectrank.files.source import Source
from spectrank.tables.frames import Roles, Table
from spectrank.tables.kinds import GAP, UNKNOWN, Category

ROWS = np.arange(90)
RNG = np.random.default_rng(0)
TOWNS = ROWS % 3
ZIPS = np.array([10001, 60601, 94105])[TOWNS]
RENTS = (np.array([30, 10, 50])[TOWNS] + RNG.normal(size=90)).round(2)
SHUFFLED = RNG.permutation(90)
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def gappy(values, gap=None):
    """The values as a list, with a gap in row 4."""
    return [gap if row == 4 else value for row, value in enumerate(np.asarray(values).tolist())]


def role_in(position, numbers, categories):
    return "number" if position in numbers else "category" if position in categories else "alone"


def role_in_frame(frame):
    table = Table.read(sr.LowRankImputer(), frame)
    return role_in(1, table.positions, table.categories)


def role_in_file(columns):
    text = pd.DataFrame(columns, dtype=object).to_csv(index=False)
    sheet = Sheet.read(Source("in", ".csv", text.encode(), Limits()), Reading())
    roles = table_roles(sheet, ColumnOptions())
    return role_in(1, roles.modelled, roles.categories)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("zip", gappy(ZIPS), "category"),
        ("zip", ZIPS.tolist(), "category"),
        ("POSTALCODE", gappy(ZIPS), "category"),
        ("zip", gappy(np.array(["AB1", "CD2", "EF3"])[TOWNS]), "category"),
        ("zip", gappy(10001 + 97 * SHUFFLED), "alone"),
        ("area", gappy(np.array(["01", "02", "10"])[TOWNS]), "category"),
        ("region_id", gappy(TOWNS), "category"),
        ("patient_id", gappy(1000 + SHUFFLED), "alone"),
        ("patient_id", gappy(ROWS // 3), "alone"),
        ("account", [f"{k:05}" for k in SHUFFLED], "alone"),
        ("date", gappy(20240101 + ROWS % 28), "alone"),
        ("lines_of_code", gappy((RENTS * 10).astype(int)), "number"),
        ("sales_per_zip", gappy((RENTS * 10).astype(int)), "number"),
        ("grade", gappy(TOWNS + 1), "number"),
        ("weight", gappy(RENTS.astype(str), "?"), "number"),
        ("weight", gappy(RENTS.astype(str)), "number"),
        ("weight", gappy([f"{x:.2f}".replace(".", ",") for x in RENTS], "n/a"), "number"),
        ("rooms", gappy(TOWNS.astype(str), "?"), "number"),
        ("note", [f"flat {k}" for k in ROWS], "alone"),
    ],
)
def test_frames_and_files_agree(name, cells, role):
    columns = {"rent": RENTS.tolist(), name: cells}
    assert role_in_file(columns) == role
    assert [role_in_frame(build(columns)) for build in LIBRARIES] == [role] * 3


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", gappy(RNG.integers(20_000, 90_000, 90))),
        ("serial", gappy(5001 + SHUFFLED)),
        ("dose", [7.5] * 9 + [None] * 81),
        ("empty", [np.nan] * 90),
        ("state_code", gappy([37] * 90)),
        ("sale_date", gappy(16_000 + 3 * SHUFFLED)),
    ],
)
def test_whatever_may_be_a_measurement_is_modelled_for_a_pipeline(name, cells):
    assert role_in_frame(pd.DataFrame({"rent": RENTS, name: cells, "twice": 2 * RENTS})) == "number"


def test_a_matrix_holds_no_codes():
    values = np.column_stack([ROWS, gappy(RNG.choice([11, 24, 27, 52, 84], 90), np.nan), RENTS])
    for table in values, pd.DataFrame(values):
        assert_array_equal(Table.read(sr.LowRankImputer(), table).numbers, values)


@pytest.mark.parametrize("cells", [["1", "2", "3"], ["36 months", "60 months", "12 months"]])
def test_a_few_numerals_that_were_made_text_stay_levels(cells):
    assert role_in_frame(pd.DataFrame({"rent": RENTS, "term": gappy(cells * 30)})) == "category"


def test_many_codes_that_were_made_text_stay_so():
    shops = (ROWS // 3).astype(str)
    assert role_in_frame(pd.DataFrame({"rent": RENTS, "shop": shops})) == "category"
    with pytest.warns(UserWarning, match="'shop' holds numbers as text, so its gaps"):
        assert role_in_frame(pd.DataFrame({"rent": RENTS, "shop": gappy(shops)})) == "category"
    accounts = (70_000 + 7 * SHUFFLED).astype(str)
    assert role_in_frame(pd.DataFrame({"rent": RENTS, "account": accounts})) == "alone"


@pytest.mark.parametrize("build", LIBRARIES)
def test_codes_ids_and_text_are_filled_as_what_they_are(build, tmp_path):
    columns = {
        "patient_id": gappy(1000 + SHUFFLED),
        "zip": gappy(ZIPS),
        "rent": RENTS.tolist(),
        "twice": gappy((2 * RENTS).astype(str), "?"),
        "town": gappy(np.array(["York", "Gary", "Napa"])[TOWNS], "?"),
    }
    sr.save(sr.LowRankImputer().fit(build(columns)), tmp_path / "model")
    imputer = sr.load(tmp_path / "model")
    filled = pa.table(imputer.transform(build(columns))).to_pydict()
    assert filled["patient_id"] == columns["patient_id"]
    assert filled["zip"] == ZIPS.tolist()
    assert filled["town"][4] == "Gary"
    assert_allclose(filled["twice"], 2 * RENTS, atol=0.1)
    alone = pa.table(imputer.transform(build(columns)[4:5])).to_pydict()
    assert (alone["town"], alone["twice"]) == (["Gary"], [pytest.approx(filled["twice"][4])])


def test_objects_may_mix_numbers_with_a_word_for_gaps():
    frame = pd.DataFrame({"weight": pd.Series(gappy(RENTS, "?"), dtype=object)})
    assert_array_equal(Table.read(sr.LowRankImputer(), frame).numbers[:, 0], gappy(RENTS, np.nan))


def test_a_word_is_a_level_unless_the_numbers_spell_their_gaps_so():
    frame = pd.DataFrame({"rent": RENTS, "garage": ["None", "missing", "attached"] * 30})
    assert (Table.read(sr.LowRankImputer(), frame).codes >= 0).all()


@pytest.mark.parametrize("word", ["unknown", "<0.5", "1,234"])
def test_numbers_with_a_stray_word_stay_text_with_a_warning(word):
    frame = pd.DataFrame({"rent": RENTS, "weight": gappy(SHUFFLED.astype(str), word)})
    with pytest.warns(UserWarning, match=f"'weight' holds numbers as text, but also '{word}'"):
        assert role_in_frame(frame) == "alone"
    table = Table.read(sr.LowRankImputer(missing=word), frame)
    assert_array_equal(table.numbers[:, 1], gappy(SHUFFLED, np.nan))


def test_the_roles_of_a_fit_prevail():
    frame = pd.DataFrame({"zip": ZIPS, "text": RENTS.astype(str), "word": ["a", "?", None] * 30})
    Table.read(imputer := sr.LowRankImputer(), frame)
    table = Table.read(imputer, frame, Roles(np.array([0]), {2: Category(["a", "b"])}))
    assert_array_equal(table.numbers, ZIPS[:, None])
    assert table.codes[:3, 0].tolist() == [0, UNKNOWN, GAP]


def test_a_declared_kind_prevails():
    frame = pd.DataFrame({"zip": ZIPS, "grade": TOWNS.astype(str)})
    table = Table.read(sr.LowRankImputer(kinds={"zip": "number", "grade": "count"}), frame)
    assert_array_equal(table.numbers, np.column_stack([ZIPS, TOWNS]))


def test_weights_may_span_the_columns_of_a_numeric_type():
    frame = pd.DataFrame({"name": "x", "id": SHUFFLED, "rent": RENTS, "twice": 2 * RENTS})
    weights = RNG.uniform(1, 2, (90, 3))
    assert_array_equal(Table.read(sr.LowRankImputer(), frame).weights(weights), weights[:, 1:])
