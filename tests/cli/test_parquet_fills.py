"""A filled Parquet file opens in the library that wrote it, with its levels and types."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import facts, run

pytestmark = pytest.mark.usefixtures("one_fold")

FILL = "fill --categories"
DOSES = [0, 5, 10, 15] * 15
RESPONSES = (np.array(DOSES) + np.random.default_rng(0).normal(0, 0.5, 60)).round(1)


def with_gaps(items):
    return [None if 4 <= k < 8 else item for k, item in enumerate(items)]


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("Int64", "Float64"),
        ("UInt8", "Float64"),
        ("int32[pyarrow]", "double[pyarrow]"),
        (object, "float64"),
    ],
)
def test_pandas_opens_a_column_that_became_floats(dtype, expected):
    whole = pd.array(range(60), "Int16")
    frame = pd.DataFrame({"y": RESPONSES, "dose": pd.array(with_gaps(DOSES), dtype), "n": whole})
    frame.to_parquet("in.parquet")
    run("fill in.parquet -o out.parquet --decimals 2 --interval 0.9 --use dose")
    for name in "out.parquet", "out-low.parquet":
        after = pd.read_parquet(name)
        assert (after.dose.dtype, after.n.dtype) == (expected, "Int16")
        assert after.dose[8:].tolist() == DOSES[8:]
        assert (after.dose[4:8].to_numpy(float) % 1).any()


def test_only_the_metadata_that_gives_the_old_type_is_dropped():
    spark = b"org.apache.spark.sql.parquet.row.metadata"
    table = pa.table(
        {"y": RESPONSES, "x": with_gaps(range(60))}, metadata={spark: "{}", "by": "me"}
    )
    pq.write_table(table, "in.parquet")
    run("fill in.parquet -o out.parquet --decimals 2")
    assert pq.read_schema("out.parquet").field("x").type == pa.float64()
    metadata = pq.read_metadata("out.parquet").metadata
    assert (spark in metadata, metadata[b"by"]) == (False, b"me")


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("unit", [1, -0.25, Decimal("0.1")])
def test_a_categorical_of_numbers_is_filled_with_its_levels(unit, is_ordered):
    doses = [unit * dose for dose in DOSES]
    column = pd.Categorical(with_gaps(doses), ordered=is_ordered)
    pd.DataFrame({"dose": column, "y": RESPONSES}).to_parquet("in.parquet")
    found = facts(f"{FILL} in.parquet -o out.parquet --imputations 1 --long long.parquet")
    assert found["kinds"]["dose"] == ("ordered" if is_ordered else "category")
    if is_ordered:
        assert list(map(float, found["levels"]["dose"])) == sorted(map(float, set(doses)))
    assert pd.read_parquet("out.parquet").dose.tolist() == doses
    assert set(pd.read_parquet("long.parquet").dose[60:]) == set(doses)
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.parquet"), check_metadata=True)


def test_an_arrow_dictionary_of_numbers_is_a_category_unless_it_is_said_to_be_numbers():
    doses = pa.array(with_gaps(DOSES)).dictionary_encode()
    pq.write_table(pa.table({"dose": doses, "y": RESPONSES}), "in.parquet")
    assert facts(f"{FILL} in.parquet -o out.parquet")["kinds"]["dose"] == "category"
    assert facts(f"{FILL} in.parquet -o out.csv --kind dose=number")["kinds"]["dose"] == "number"


def test_views_of_text_are_filled_and_stay_views():
    words = [f"dose {dose}" for dose in DOSES]
    columns = {
        "word": with_gaps(words),
        "y": RESPONSES,
        "name": with_gaps(f"name {k}" for k in range(60)),
        "bytes": with_gaps([b"a"] * 60),
        "tags": [["a"]] * 60,
        "record": [{"a": "b"}] * 60,
    }
    table = pa.table(pl.DataFrame(columns))
    try:
        pq.write_table(table, "in.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this PyArrow writes no views")
    run(f"{FILL} in.parquet -o out.parquet --imputations 1 --long long.parquet")
    after = pq.read_table("out.parquet")
    assert after.schema == pq.read_schema("in.parquet")
    assert after.to_pydict() == table.to_pydict() | {"word": words}
    assert pq.read_table("long.parquet")["name"].to_pylist() == columns["name"] * 2
    pq.write_table(table.select(range(4)), "in.parquet")
    run(f"{FILL} in.parquet -o out.csv --imputations 1 --long long.xlsx")
    assert pd.read_csv("out.csv").word.tolist() == words
