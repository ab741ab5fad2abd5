"""Workbooks, Parquet and sparse matrices. Other libraries write the inputs and read the outputs."""

import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from commands import NAMES, facts, invoke, read, refusal, run, towns, write
from numpy.testing import assert_allclose

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

GAPPY, WHOLE = towns()
FILL = "fill --penalty trace"
read_excel = partial(pd.read_excel, engine="openpyxl")


@pytest.fixture
def filled():
    """The rows that the same table gives as a CSV file."""
    write("plain.csv", [NAMES, *GAPPY])
    run(f"{FILL} plain.csv -o plain.csv")
    return [[int(a), b, *map(float, rest)] for a, b, *rest in read("plain.csv")[1:]]


def parts(name):
    with zipfile.ZipFile(name) as archive:
        return {part: archive.read(part) for part in archive.namelist()}


def values(name, sheet=0):
    return [list(row) for row in openpyxl.load_workbook(name).worksheets[sheet].values]


def plain_workbook(name, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)


def test_a_workbook_keeps_everything_but_its_gaps(filled):
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet("Cover").write_row(0, 0, ["Made in", 2024])
        page, money = book.add_worksheet("Data"), book.add_format({"num_format": "0.00 €"})
        page.merge_range("B1:E1", "Towns")
        page.write_row(2, 1, [*NAMES, "twice", "seen"], book.add_format({"bold": True}))
        for k, row in enumerate(GAPPY, 3):
            page.write_row(k, 1, [*row, f"=2*D{k + 1}"])
            page.write_datetime(k, 8, date(2024, 1, k - 2), book.add_format({"num_format": 14}))
            if row[4] is not None:
                page.write(k, 5, row[4], money)
        page.write_blank("D4", None, book.add_format({"italic": True}))
        page.write("E5", "NA")
        page.write_row("F34", ["=SUM(F4:F33)", "=SUM(G4:G33)"])
        page.write("D34", "=SUM(D4:D33)")
        page.write_comment("B3", "a comment")
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$D$4:$D$33"})
        page.insert_chart("L3", chart)
    summary = facts(f"{FILL} in.xlsx -o out.xlsx")
    assert summary["input"]["passed_over"] == {"above": [1], "below": [34]}
    assert summary["left_alone"]["formulas"] == ["twice"]
    assert "until they are recalculated" in summary["warnings"][0]

    expected = values("in.xlsx", 1)
    for row, new in zip(expected[3:], filled, strict=False):
        row[1:7] = new
    assert values("out.xlsx", 1) == expected
    page = openpyxl.load_workbook("out.xlsx")["Data"]
    assert (page["D4"].font.italic, page["F6"].number_format) == (True, "0.00 €")
    before, after = parts("in.xlsx"), parts("out.xlsx")
    assert before.keys() == after.keys()
    changed = [part for part in before if before[part] != after[part]]
    assert set(changed) <= {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}
    assert after["xl/workbook.xml"].count(b'fullCalcOnLoad="1"') == 1
    assert "it has 'Cover', 'Data'" in refusal("fill in.xlsx -o out.xlsx --sheet Absent")


def test_formulas_and_merged_cells_are_never_overwritten():
    book = openpyxl.Workbook()
    for row in [NAMES, *GAPPY]:
        book.active.append(row)
    book.active["C2"], book.active["D3"] = '=IF(TRUE,"",1)', "#N/A"
    book.active.merge_cells("E3:E4")
    book.save("in.xlsx")
    assert "filled 16 gaps" in run(f"{FILL} in.xlsx -o out.xlsx")
    rows = values("out.xlsx")
    assert (rows[1][2], rows[2][3]) == ('=IF(TRUE,"",1)', pytest.approx(WHOLE[1][3], abs=0.05))
    assert b'r="E4"><v>' not in parts("out.xlsx")["xl/worksheets/sheet1.xml"]

    book.active["D3"] = "#DIV/0!"
    book.save("in.xlsx")
    assert "row 3, column 'change': '#DIV/0!'" in refusal("fill in.xlsx -o out.xlsx")


def repack(name, edit):
    contents = parts(name)
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, data in contents.items():
            archive.writestr(part, edit(data) if part.endswith("sheet1.xml") else data)


def test_a_sheet_whose_tags_have_a_prefix(filled):
    plain_workbook("in.xlsx", [NAMES, *GAPPY])
    repack("in.xlsx", lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"ns=", b"ns:x="))
    run(f"{FILL} in.xlsx -o out.xlsx")
    assert values("out.xlsx") == [NAMES, *filled]
    repack("in.xlsx", lambda xml: xml[:-50])
    assert "damaged or truncated" in refusal("fill in.xlsx -o out.xlsx")


def test_numbers_stored_as_text(filled):
    plain_workbook("in.xlsx", [NAMES, *([x if x is None else str(x) for x in r] for r in GAPPY)])
    run(f"{FILL} in.xlsx -o out.xlsx")
    rows = values("out.xlsx")[1:]
    assert [list(map(float, row[2:])) for row in rows] == [row[2:] for row in filled]
    assert rows[0][3] == str(GAPPY[0][3])


def test_true_numbers_among_text_with_decimal_commas():
    rows = [["a", "b"], ["1,5", 1.125], [2.125, "NA"], ["3,25", 3.375], [None, 2.625]]
    plain_workbook("in.xlsx", rows)
    run(f"{FILL} in.xlsx -o out.parquet")
    a, b = pq.read_table("out.parquet").to_pydict().values()
    assert (a[:3], b[::2], b[3]) == ([1.5, 2.125, 3.25], [1.125, 3.375], 2.625)


def test_text_stays_text_in_a_new_workbook():
    ids = ["=1+1", "+SUM(A1)", "@x", "007", "https://example.com", "{=A1}", str(2**53 + 1)]
    write("log.csv", [["=u", "i", "v"], *([u, i, k] for k, u in enumerate(ids) for i in ids[:2])])
    run("fit log.csv -o model")
    run("recommend model -o top.xlsx --include-seen -n 1")
    run("predict model log.csv -o pairs.xlsx")
    run("fill log.csv -o table.xlsx")
    for name in "top.xlsx", "pairs.xlsx", "table.xlsx":
        cells = [row[0] for row in openpyxl.load_workbook(name).active.rows]
        assert {(c.value, c.data_type, c.hyperlink) for c in cells} == {
            (text, "s", None) for text in ["=u", *ids]
        }


def test_parquet_keeps_its_types_and_metadata(filled):
    frame = pd.DataFrame(GAPPY, columns=NAMES).rename(columns={"id": "n"}).set_index("n")
    frame = frame.astype({"height": "f4", "count": "UInt8", "town": "category"})
    frame["price"] = [None if x != x else Decimal(f"{x:.2f}") for x in frame["price"]]
    frame = frame.assign(day=datetime(2024, 1, 1), tags=[[1, 2]] * len(frame))
    frame.to_parquet("in.parquet", compression="zstd")
    run(f"{FILL} in.parquet -o out.parquet")
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.drop_columns(NAMES[2:]) == before.drop_columns(NAMES[2:])
    assert pq.read_metadata("out.parquet").row_group(0).column(0).compression == "ZSTD"
    numbers = after.select(NAMES[2:]).to_pandas().astype(float)
    assert_allclose(numbers, [row[2:] for row in filled], rtol=1e-5)
    assert "only Parquet holds column 'tags'" in refusal("fill in.parquet -o out.csv")


def test_a_fill_fits_a_small_integer_type():
    table = pa.table({"x": [*range(0, 240, 20), 400], "y": [*range(0, 240, 20), None]})
    pq.write_table(table.cast(pa.schema({"x": pa.int64(), "y": pa.uint8()})), "in.parquet")
    run("fill in.parquet -o out.parquet")
    assert pq.read_table("out.parquet")["y"][-1] == pa.scalar(255, pa.uint8())


@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
def test_any_format_converts_to_any_other(filled, source):
    write("in.csv", [NAMES, *GAPPY])
    plain_workbook("in.xlsx", [NAMES, *GAPPY])
    pd.DataFrame(GAPPY, columns=NAMES).to_parquet("in.parquet")
    for target, reader in ("csv", pd.read_csv), ("xlsx", read_excel), ("pq", pd.read_parquet):
        run(f"{FILL} in.{source} -o out.{target}")
        frame = reader(f"out.{target}").astype({"id": int})
        assert [list(frame), *frame.to_numpy().tolist()] == [NAMES, *filled]


def test_ids_match_across_formats_and_keep_their_types():
    days = [date(2024, 1, 1), date(2024, 1, 2)]
    log = [["user", "day", "v"], *([u, d, u + d.day] for u in (1, 2) for d in days)]
    write("log.csv", log)
    plain_workbook("log.xlsx", log)
    pq.write_table(pa.table(list(map(list, zip(*log[1:], strict=True))), log[0]), "log.parquet")
    readers = {"csv": pd.read_csv, "xlsx": read_excel, "parquet": pd.read_parquet}
    for source in readers:
        run(f"fit log.{source} -o model")
        for pairs, reader in readers.items():
            run(f"predict model log.{pairs} -o out.{pairs} --unseen error")
            assert_allclose(reader(f"out.{pairs}")["prediction"], [2, 3, 3, 4])
    model = sr.load("model")
    assert (model.row_ids_.tolist(), model.col_ids_.tolist()) == ([1, 2], days)
    run("recommend model -o top.parquet --include-seen -n 1")
    assert pq.read_table("top.parquet").to_pydict()["day"] == [days[1]] * 2


@pytest.mark.parametrize("name", ["m.mtx", "m.npz"])
def test_a_sparse_matrix_keeps_its_zeros_and_repeats(name):
    save = {"m.mtx": scipy.io.mmwrite, "m.npz": scipy.sparse.save_npz}[name]
    save(name, scipy.sparse.coo_array(([0.0, 4, 2], ([0, 0, 1], [0, 1, 0]))))
    assert facts(f"fit {name} -o model")["values"] == 3
    assert sr.load("model").row_ids_.tolist() == [0, 1]
    assert invoke(f"predict model {name}").stdout.startswith("row,column,value,prediction\n0,0,0,")
    assert invoke(f"fill {name}").stdout.startswith("0,4\n2,")

    save(name, scipy.sparse.coo_array(([4.0, 5], ([0, 0], [1, 1]))))
    run(f"fit {name} -o model")
    assert sr.load("model").predict([(0, 1)]) == pytest.approx(4.5)
    assert "stores a cell twice" in refusal(f"fill {name} -o out.csv")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("real general\n2 2 3\n1 1 1\n", "damaged or truncated"),
        ("real general\n2 2 1\n5 1 1\n", "damaged or truncated"),
        ("real general\n2 2 1\n1 2 inf\n", "row 0, column 1"),
        ("pattern general\n2 2 1\n1 1\n", "holds pattern entries"),
        ("real general\n% a note\n2 2 2\n1 1 1\n1 2 3,5\n", "line 5: '1 2 3,5' is not a"),
        ("integer general\n2 2 1\n1 1 3.5\n", "line 3"),
        ("real general\n2 2 1\n1 1 3\0\n", "line 3"),
        ("real general\n9 9 99999999999\n1 1 1\n", "--max-cells"),
    ],
)
def test_a_bad_matrix_market_file(body, message):
    Path("m.mtx").write_text(f"%%MatrixMarket matrix coordinate {body}")
    assert message in refusal("fit m.mtx -o model")


def test_an_archive_that_is_no_sparse_matrix():
    np.savez("m.npz", x=np.eye(2))
    assert "not a matrix from scipy.sparse.save_npz" in refusal("fit m.npz -o model")
