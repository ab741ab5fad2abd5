"""What is not the table, or not a measurement, is left alone and mentioned."""

from pathlib import Path

import numpy as np
import openpyxl
import pytest
from commands import facts, read, refusal, run, write

pytestmark = pytest.mark.usefixtures("one_fold")

RNG = np.random.default_rng(0)
NUMBERS = (RNG.normal(size=(24, 1)) * [3, 5, 2] + RNG.normal([20, 50, 9], 0.3, (24, 3))).round(1)
HEADER = ["name", "a", "b", "c"]
ROWS = [[f"s{k}", *row] for k, row in enumerate(NUMBERS.tolist())]
GAPPY = [[*row[:2], "", row[3]] if k == 3 else row for k, row in enumerate(ROWS)]
KNOWN = np.array([[np.nan if x == "" else x for x in row[1:]] for row in GAPPY])


def saved(name, rows):
    if name.endswith("csv"):
        return write(name, rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    return book.save(name)


def cells(name):
    rows = read(name) if name.endswith("csv") else openpyxl.load_workbook(name).active.values
    return {
        (i, j): x for i, row in enumerate(rows) for j, x in enumerate(row) if x not in ("", None)
    }


def only_the_gap_is_filled(rows, suffix=".csv", options=""):
    saved(f"in{suffix}", rows)
    summary = run(f"fill in{suffix} -o out{suffix} --penalty trace {options}")
    before, after = cells(f"in{suffix}"), cells(f"out{suffix}")
    assert float(after.pop((4, 2))) == pytest.approx(NUMBERS[3, 1], abs=1.5)
    assert after == before
    return summary


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "box",
    [
        [["", ""], ["Rate", 0.2]],
        [["kind", "price"], ["x", 1.5], ["y", ""], ["z", 2.5]],
        [["t", k] for k in range(40)],
    ],
)
def test_a_box_beside_the_table(box, suffix):
    rows = [HEADER, *GAPPY, *[[""] * 4] * (len(box) - 25)]
    rows = [[*row, "", *(box[k] if k < len(box) else ["", ""])] for k, row in enumerate(rows)]
    assert "(beside the table)" in only_the_gap_is_filled(rows, suffix)


def test_a_row_of_dashes_under_the_header_is_no_data():
    write("in.csv", [HEADER, ["", "-", "-", "-"], *GAPPY])
    assert facts("fill in.csv -o out.csv --penalty trace")["filled"] == 1


def test_an_empty_column_within_a_table_is_no_edge():
    write("in.csv", [[*row[:2], "", *row[2:]] for row in [HEADER, *GAPPY]])
    assert facts("fill in.csv -o out.csv --penalty trace")["modelled"] == ["a", "b", "c"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("width", "length", "head"), [(4, 3, 200), (3, 40, 200), (6, 3, 9), (2, 3, 9)]
)
def test_a_second_table(width, length, head, suffix, monkeypatch):
    monkeypatch.setattr("spectrank.files.runs.HEAD_ROWS", head)
    second = [["site", *"pqrst"], *([f"t{k}", k + 0.5, "", 7, 8, 9] for k in range(length))]
    summary = only_the_gap_is_filled([HEADER, *GAPPY, [], *(row[:width] for row in second)], suffix)
    assert "has another table from row 27, which is left alone" in summary


@pytest.mark.parametrize("labels", [["Mean", "SD", "N"], ["Mittel", "Streuung", "Anzahl"]])
def test_statistics_at_the_foot(labels):
    figures = np.nanmean(KNOWN, 0), np.nanstd(KNOWN, 0, ddof=1), np.sum(KNOWN == KNOWN, 0)
    foot = [[label, *own.round(2)[:2], ""] for label, own in zip(labels, figures, strict=True)]
    assert "row 26, 27, 28, as a summary" in only_the_gap_is_filled([HEADER, *GAPPY, *foot])


@pytest.mark.parametrize("label", ["Subtotal", "Delsumma"])
def test_subtotals(label):
    sums = [[label, *np.nansum(part, 0).round(1)[:2], ""] for part in (KNOWN[:10], KNOWN[10:20])]
    rows = [HEADER, *GAPPY[:10], sums[0], *GAPPY[10:20], sums[1], *GAPPY[20:]]
    assert "row 12, 23, as a summary" in only_the_gap_is_filled(rows)


@pytest.mark.parametrize("seed", range(4))
def test_small_whole_numbers_are_no_summaries_by_chance(seed):
    scores = np.random.default_rng(seed).integers(0, 4, (40, 3)).tolist()
    write("in.csv", [HEADER, *([f"s{k}", *row] for k, row in enumerate([*scores, [2, "", 1]]))])
    assert facts("fill in.csv -o out.csv --penalty trace")["input"]["rows"] == 41


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ([7.5, *[""] * 23], "too few values"),
        (20240101 + RNG.integers(28, size=24), "codes"),
        (RNG.integers(2e9, 9e9, 24), "codes"),
        (np.random.default_rng(1).integers(10_000, 99_999, 24), "codes"),
        (5001 + RNG.permutation(30)[:24], "codes"),
    ],
)
def test_columns_that_measure_nothing(values, why):
    rows = [[*HEADER, "x"], *([*row, x] for row, x in zip(GAPPY, [*values[:-1], ""], strict=True))]
    assert f"'x' ({why}); --use models one" in only_the_gap_is_filled(rows)
    assert "x" in facts("fill in.csv -o out.csv --penalty trace --use x")["modelled"]


def test_codes_that_repeat_are_a_category():
    codes = [*RNG.choice([11, 24, 27, 52, 84], 23), ""]
    write("in.csv", [[*HEADER, "x"], *([*row, x] for row, x in zip(ROWS, codes, strict=True))])
    assert facts("fill in.csv -o out.csv --penalty trace")["kinds"]["x"] == "category"
    assert int(read("out.csv")[-1][-1]) in codes


def test_large_whole_amounts_are_no_codes():
    amounts = (NUMBERS[:, 1] * 1013).astype(int)
    write(
        "in.csv",
        [[*HEADER, "x"], *([*row, x] for row, x in zip(ROWS, ["", *amounts[1:]], strict=True))],
    )
    assert facts("fill in.csv -o out.csv --penalty trace")["filled"] == 1


@pytest.mark.parametrize(("scale", "warns"), [(0.1, True), (50, True), (-7, False)])
def test_a_repeated_value_far_from_the_rest_draws_a_warning(scale, warns):
    write(
        "in.csv", [["a", "b"], *([-200 if k % 6 == 0 else k * scale, k / 2] for k in range(1, 31))]
    )
    assert ("pass --missing -200" in run("fill in.csv -o out.csv --penalty trace")) == warns


def test_patterns_select_columns():
    rows = [
        [k + 0.5, 0 if k == 3 else 2 * k + 1, 3 * k + 1.5, k % 2 or ("" if k else 0)]
        for k in range(12)
    ]
    write("in.csv", [["LFQ s0", "LFQ s1", "LFQ s2", "Q-value"], *rows])
    found = facts("fill in.csv -o out.csv --missing 'lfq*=0' --only 'LFQ s?' --bounds 'LFQ*=0:'")
    assert (found["filled"], found["left_alone"]) == (1, {"not in --only": ["Q-value"]})
    assert (read("out.csv")[4][1], read("out.csv")[1][3]) == ("7", "0")
    assert facts("fill in.csv -o out.csv --ignore '*s?'")["modelled"] == ["Q-value"]
    assert "has no column 'X*'" in refusal("fill in.csv -o out.csv --only 'X*'")
    assert "names no column" in run("fill in.csv -o out.csv --missing 'X*=0'")


@pytest.mark.parametrize(
    ("before", "gap", "fill"),
    [
        ("1 2.0 3\n2 ? 6 \n3  6.0 9\n4 8.0 12\n", "?", "4.0"),
        ("   a\t  b  c\n   1\t2.0  3\n   2\t NA  6\n   3\t6.0  9\n   4\t8.0 12\n", "NA", "4.0"),
        ('"n" "a" "b" "c"\n"x y" 1 2.0 3\n"z" 2 NA 6\n"v w" 3 6.0 9\n"u" 4 8.0 12\n', "NA", "4.0"),
        ("1::2.0::3\n2::::6\n3::6.0::9\n4::8.0::12\n", "::::", "::4.0::"),
        ("PAR1,b,c\n1,2.0,3\n2,,6\n3,6.0,9\n4,8.0,12\n", ",,", ",4.0,"),
    ],
)
def test_other_separators_keep_their_bytes(before, gap, fill):
    Path("in.txt").write_text(before)
    run("fill in.txt -o out.txt")
    assert Path("out.txt").read_text() == before.replace(gap, fill)


def test_a_log_with_double_colons():
    Path("log.dat").write_text("1::10::5::99\n1::11::3::99\n2::10::4::99\n")
    assert facts("fit log.dat -o model.npz")["values"] == 3
    run("predict model.npz log.dat -o out.dat")
    assert Path("out.dat").read_text().startswith("1::10::5::99::")
