"""Values and roles as offices, laboratories and shops write them, and advice that works."""

import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from commands import facts, read, refusal, run, write

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

RNG = np.random.default_rng(0)
SIZES = RNG.normal(size=60)
WHOLE = (np.outer(SIZES, [3, 5, 2]) + RNG.normal([20, 50, 9], 0.1, (60, 3))).round(1)


def table(changes=(), gap=""):
    """A header and rows of text, with a gap in `b` of the fourth."""
    rows = [["a", "b", "c"], *WHOLE.astype(str).tolist()]
    for (row, column), cell in {(4, 1): gap, **dict(changes)}.items():
        rows[row][column] = cell.format(rows[row][column])
    return rows


def fill(rows, options=""):
    """Return the summary, and the new numbers by their places."""
    write("in.csv", rows)
    summary = run(f"fill in.csv -o out.csv --penalty trace {options}")
    return summary, list_changes()


def list_changes():
    pairs = enumerate(zip(read("in.csv"), read("out.csv"), strict=True))
    cells = ((i, j, old, x) for i, (old, new) in pairs for j, x in enumerate(new))
    return {(i, j): float(x) for i, j, old, x in cells if old[j : j + 1] != [x]}


@pytest.mark.parametrize("flagged", [[7], range(5, 50)])
@pytest.mark.parametrize("flag", [" p", "e", "#", "*", " bep", " (r)", "[x]"])
def test_a_flagged_number_is_read_and_kept(flag, flagged):
    summary, changes = fill(table({(row, 1): "{}" + flag for row in flagged}))
    assert changes == fill(table())[1]
    assert f"read {len(flagged)} number" in summary


def test_flags_survive_another_format():
    write("in.csv", table({(7, 0): "{} p"}))
    run("fill in.csv -o out.parquet --penalty trace")
    assert pd.read_parquet("out.parquet").a[6] == f"{WHOLE[6, 0]} p"


@pytest.mark.parametrize("cell", ["20k", "20 M", "20000 g", "20 kg"])
def test_a_multiple_or_another_unit_is_no_flag(cell):
    write("in.csv", table({(7, 0): cell}))
    assert f"{cell!r} is not a number" in refusal("fill in.csv -o out.csv")


def test_labels_that_end_in_letters_are_no_flagged_numbers():
    stages = np.resize(["1", "2", "1a", "1b", "2a", "2b"], 61).tolist()
    write("in.csv", [[*row, x] for row, x in zip(table(), ["stage", *stages], strict=False)])
    assert facts("fill in.csv -o out.csv --penalty trace")["kinds"]["stage"] == "category"


@pytest.mark.parametrize("word", [":", "---", "***", "MM"])
def test_one_word_among_the_numbers_is_a_gap(word):
    summary, changes = fill(table({(9, 0): word, (1, 2): word}, gap=word))
    assert changes == fill(table({(9, 0): "", (1, 2): ""}))[1]
    assert f"took {word!r} for a gap" in summary
    write("in.csv", table({(9, 0): word}, gap=word))
    assert "is not a number" in refusal("fill in.csv -o out.csv --no-usual-missing")


@pytest.mark.parametrize(
    "rows",
    [
        table(gap="oops"),
        table({(9, 0): ":"}, gap="x"),
        table({(9, 0): "shut", (9, 1): "shut"}),
        [["rain", "snow"], *([k % 5, k % 3] for k in range(20)), ["T", 0], [3, "T"], [1, 1]],
    ],
)
def test_a_word_that_may_mean_something_is_not_overwritten(rows):
    write("in.csv", rows)
    assert "is not a number" in refusal("fill in.csv -o out.csv")


@pytest.mark.parametrize("layout", ["lead_remark lead", "lead lead_remark", "r1051 p1051"])
def test_a_sign_in_its_own_column_makes_a_limit(layout):
    lead = np.exp(SIZES / 2).round(2)
    is_low = lead < 0.8
    remarks = np.where(is_low, "<", np.where(np.arange(60) % 9, "", "E"))
    names = layout.split()
    own = [remarks if "r" in name else np.maximum(lead, 0.8) for name in names]
    rest = table()
    apart = fill([[*x, *y] for x, y in zip(rest, [names, *zip(*own, strict=True)], strict=True)])[1]
    joined = ["lead", *np.where(is_low, "<0.8", lead.astype(str))]
    together = fill([[*x, y] for x, y in zip(rest, joined, strict=True)])[1]
    assert list(apart.values()) == list(together.values())
    assert sum(value < 0.8 for value in apart.values()) == is_low.sum()


def test_the_blanks_among_rare_flags_are_no_gaps():
    flags = ["status", *np.resize(["e", *[""] * 5, "p", *[""] * 5], 60)]
    summary, changes = fill([[*row, x] for row, x in zip(table(), flags, strict=True)])
    assert (list(changes), "'status' (remarks on numbers)" in summary) == ([(4, 1)], True)


@pytest.mark.parametrize("name", ["POSTALCODE", "plz"])
def test_codes_that_repeat_are_filled_with_one_of_them(name):
    known = [10117, 20097, 31556, 50667, 80331]
    codes = [name, "", *np.take(known, np.digitize(SIZES, [-1, -0.3, 0.3, 1]))[1:]]
    assert fill([[*row, x] for row, x in zip(table(), codes, strict=True)])[1][1, 3] in known


def test_a_box_beside_a_sheet_hides_no_header():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["a", "b", "c"], *WHOLE[:30].tolist(), [], [*WHOLE[:30].mean(0), "mean"]]:
        sheet.append(row)
    sheet["B5"], sheet["F4"], sheet["G4"], sheet["F5"], sheet["G5"] = None, "rate", 0.2, "tax", 3
    book.save("in.xlsx")
    run("fill in.xlsx -o out.xlsx --penalty trace")
    filled = openpyxl.load_workbook("out.xlsx").active
    assert filled["B5"].value == pytest.approx(WHOLE[3, 1], abs=1)
    filled["B5"] = None
    assert list(filled.values) == list(openpyxl.load_workbook("in.xlsx").active.values)


def test_a_sheet_that_lists_the_series_is_not_the_data():
    book = openpyxl.Workbook()
    for row in [["Series", "Unit", "Count"], *([name, "kg", 60] for name in "abc")]:
        book.active.append(row)
    data = book.create_sheet("Data")
    for row in [*([f"Note {k}"] for k in range(400)), ["a", "b", "c"], *WHOLE.tolist()]:
        data.append(row)
    book.save("in.xlsx")
    found = facts("fill in.xlsx -o out.xlsx --penalty trace")["input"]
    assert (found["sheet"], found["header_row"], found["rows"]) == ("Data", 401, 60)


def test_a_remark_after_some_rows_stays():
    rows = [[*row, *["Provisional"] * (k in (1, 4, 60))] for k, row in enumerate(table())]
    assert fill(rows)[1] == fill(table())[1]


def order_lines(names):
    orders = np.sort(RNG.integers(150, size=600))
    columns = {
        "order_id": orders,
        "line_id": np.arange(600),
        "customer_id": RNG.integers(40, size=150)[orders],
        "product_id": RNG.integers(30, size=600),
        "quantity": RNG.integers(1, 5, 600),
        "date": (np.datetime64("2024-01-01") + orders).astype(str),
    }
    frame = pd.DataFrame(columns)[names.split()]
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "names",
    [
        "order_id customer_id product_id quantity",
        "line_id customer_id product_id quantity",
        "customer_id order_id product_id quantity",
        "order_id product_id customer_id quantity",
        "order_id date customer_id product_id quantity",
    ],
)
def test_order_lines_are_customers_and_products(names):
    order_lines(names)
    for command in "fit log.csv -o m", "evaluate log.csv":
        assert "pass --pairs customer_id product_id" in refusal(command)
    assert facts("fit log.csv -o m --rank")["columns"] == ["customer_id", "product_id"]


def test_order_lines_are_known_by_their_values():
    frame = order_lines("order_id customer_id product_id quantity")
    frame.set_axis(["Auftrag", "Kunde", "Artikel", "Menge"], axis=1).to_csv("log.csv", index=False)
    assert "pass --pairs Kunde Artikel" in refusal("fit log.csv -o m")
    run("fit log.csv -o m --pairs Kunde Artikel")
    assert len(sr.load("m").row_ids_) == frame.customer_id.nunique()


def test_a_spreadsheets_serial_dates_are_times():
    frame = order_lines("customer_id product_id")
    frame.assign(timestamp=45000 + RNG.uniform(0, 300, 600).round(4)).to_csv("log.csv", index=False)
    assert "since 'timestamp' is a time" in run("fit log.csv -o m")


NAMED = [["name", "b"], *([f"s{k}", row[1]] for k, row in enumerate(table()[1:]))]
ADVISED = {
    "--missing 'oops'": (table(gap="oops"), (4, 1)),
    "--ignore 'a'": (table({(9, 0): "2,5,8"}), (4, 1)),
    "--first-row 3": ([NAMED[0], ["Unit", "kg"], *NAMED[1:]], (5, 1)),
    "--first-row 2": ([["Latitude", 40.5], *NAMED], (5, 1)),
    "--last-row 61": ([*NAMED, ["Source", "a survey"]], (4, 1)),
    "--last-row 30": ([*table()[:30], ["Second site"], *table()[30:]], (4, 1)),
    "--last-row 12": ([*table()[:12], *[["Logger restarted"]] * 3, *table()[12:]], (4, 1)),
    "--pad": (
        [*(row[:1] + row[2:] + row[1:2] * bool(row[1]) for row in table()), [], ["End"]],
        (4, 2),
    ),
    "--limit 'b=VALUE'": (table(gap="ND"), (4, 1)),
    "--gaps-are-low": (table(gap="ND"), (4, 1)),
}


@pytest.mark.parametrize("advice", ADVISED)
def test_the_advised_flag_fills_the_gap_and_nothing_else(advice):
    rows, gap = ADVISED[advice]
    write("in.csv", rows)
    message = refusal("fill in.csv -o out.csv")
    assert advice in message
    assert list(fill(rows, advice.replace("VALUE", "60"))[1]) == [gap]
    for flag in re.findall(r"--[a-z-]+(?: '[^']*'| \d+)?", message.replace("VALUE", "60")):
        is_all = "--ignore" in flag and len(rows[0]) == 2  # No other column has numbers.
        changes = {} if is_all else fill(rows, flag)[1]
        named = shlex.split(flag)[-1]
        assert all(rows[i][j : j + 1] in ([], [""], ["ND"], [named]) for i, j in changes)


def test_no_padding_is_advised_where_spaces_hide_the_empty_cell():
    Path("in.txt").write_text("".join(f"{a:>6}{b:>6}{c:>6}\n" for a, b, c in table()))
    assert refusal("fill in.txt -o out.txt").endswith("which cells are empty")
    Path("in.txt").write_text("".join(f"{a:>6}{b or 'NA':>6}{c:>6}\n" for a, b, c in table()))
    assert facts("fill in.txt -o out.txt --penalty trace")["filled"] == 1
