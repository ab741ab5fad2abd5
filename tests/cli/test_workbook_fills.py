"""A filled workbook holds its levels as they were, and no formula's result that is out of date."""

import re
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from commands import read, run, write
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook

pytestmark = pytest.mark.usefixtures("one_fold")

FILL = "fill --categories"
MASSES = (np.tile([10, 50], 20) + np.random.default_rng(0).normal(size=40)).round(1).tolist()
AWKWARD = ["a\vb", "a\rb", "b\r", "_x0041_", " b ", "<r>a\r&</r>", "_x0041_x0042_", "_x0041\r"]
read_excel = partial(pd.read_excel, engine="openpyxl")


def people(first, second):
    """Row 5 of the file lacks the second level."""
    rows = [[(first, second)[k % 2], mass] for k, mass in enumerate(MASSES)]
    rows[3][0] = None
    return [["word", "mass"], *rows]


def first_column(name):
    with CalamineWorkbook.from_path(name) as book:
        return [
            row[0] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]
        ]


def rewrite(name, edit):
    with zipfile.ZipFile(name) as archive:
        parts = {part: archive.read(part).decode() for part in archive.namelist()}
    with zipfile.ZipFile(name, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(part, edit(xml))


@pytest.mark.parametrize("level", AWKWARD)
def test_a_level_survives_a_new_workbook_and_then_an_edit(level):
    write("in.csv", people("a", level))
    run("fill in.csv -o in.xlsx --ignore word")
    run(f"{FILL} in.csv -o new.xlsx")
    run(f"{FILL} in.xlsx -o edited.xlsx")
    for name in "new.xlsx", "edited.xlsx":
        assert first_column(name) == ["a", level] * 20
        assert read_excel(name).word.nunique(dropna=False) == 2


@pytest.mark.parametrize(
    "levels", [("1.2", "1.10"), ("1.1", "1.10"), ("a", "b\rc"), ("many", 2), ("maybe", True)]
)
def test_a_level_keeps_the_type_of_its_cells(levels):
    book = openpyxl.Workbook()
    for row in people(*levels):
        book.active.append(row)
    book.save("in.xlsx")
    run(f"{FILL} in.xlsx -o out.xlsx --kind word=category")
    page = openpyxl.load_workbook("out.xlsx").active
    assert (page["A5"].value, page["A5"].data_type) == (page["A3"].value, page["A3"].data_type)


def test_a_level_that_a_formula_gave_is_written_as_escaped_text():
    with xlsxwriter.Workbook("in.xlsx") as book:
        page = book.add_worksheet()
        for k, row in enumerate(people("a", "b\v<")):
            page.write_row(k, 0, row)
        page.write_formula("A3", '="b"&CHAR(11)&"<"', None, "b_x000B_<")
    run(f"{FILL} in.xlsx -o out.xlsx")
    assert unescape(openpyxl.load_workbook("out.xlsx").active["A5"].value) == "b\v<"


# Only B4 of the sheet Data is a gap.
OUTDATED = {
    "A1": "=Data!B4*2",
    "A2": "=A3+1",
    "A3": "=SUM(Data!$B:$B)",
    "A4": "=SUM(Data!4:4)",
    "A5": "='Bob''s'!A1",
    "A6": '=INDIRECT("Data!B"&4)',
    "A7": "=heights",
    "A8": "=Data!C4",
    "A9": "=SUM(Data!B2:INDEX(Data!B5:B9,2))",
    "A10": "=SUM(Data:Sums!B4)",
    "A11": "=D2",
}
CURRENT = {
    "C1": "=SUM(Data!A2:A21)",
    "C2": "=C1+Data!B5+LOG10(1E+3)",
    "C3": '=IF(TRUE,"Data!B4 ""A1""",#N/A)',
    "C4": "=B4",
    "C5": "='Bob''s'!A2",
}


@pytest.fixture
def _book_of_formulas():
    with xlsxwriter.Workbook("in.xlsx") as book:
        page = book.add_worksheet("Data")
        page.write_row(0, 0, ["a", "b", "total"])
        for k, mass in enumerate(MASSES[:20], 1):
            other = 0 if k == 3 else 2 * mass
            page.write_row(k, 0, [mass, other or None])
            page.write_formula(k, 2, f"=A{k + 1}+B{k + 1}", None, mass + other)
        sums = book.add_worksheet("Sums")
        for place, formula in (OUTDATED | CURRENT).items():
            sums.write_formula(place, formula, None, 7)
        sums.write_array_formula("D1:D2", "{=Data!B3:B4}", None, 7)
        hidden = book.add_worksheet("Bob's")
        hidden.write_formula("A1", "=Sums!A2", None, 7)
        hidden.write_formula("A2", "=Data!A4", None, 7)
        hidden.hide()
        book.define_name("heights", "=Data!$B$4")


@pytest.mark.usefixtures("_book_of_formulas")
@pytest.mark.parametrize("is_shared", [False, True])
def test_only_the_results_that_rest_on_a_fill_are_dropped(is_shared):
    def share(xml):
        xml = xml.replace("<f>A2+B2<", '<f t="shared" ref="C2:C21" si="0">A2+B2<')
        return re.sub(r"<f>A\d+\+B\d+</f>", '<f t="shared" si="0"/>', xml)

    if is_shared:
        rewrite("in.xlsx", share)
    assert "until they are recalculated" in run("fill in.xlsx -o out.xlsx --imputations 1")
    before = read_excel("in.xlsx").total
    for name in "out.xlsx", "out-1.xlsx":
        pd.testing.assert_series_equal(read_excel(name).total, before.mask(before.index == 2))
        results = openpyxl.load_workbook(name, data_only=True)
        assert {results["Sums"][place].value for place in [*OUTDATED, "D1", "D2"]} == {None}
        assert {results["Sums"][place].value for place in CURRENT} == {7}
        assert [cell.value for cell in results["Bob's"]["A"]] == [None, 7]
        formulas = openpyxl.load_workbook(name)["Sums"]
        assert {place: formulas[place].value for place in OUTDATED} == OUTDATED


@pytest.mark.usefixtures("_book_of_formulas")
def test_no_other_format_gets_an_outdated_result():
    run("fill in.xlsx -o out.csv --imputations 1 --long long.csv")
    run("fill in.xlsx -o out.parquet")
    assert [k for k, row in enumerate(read("out.csv"), 1) if not row[2]] == [4]
    assert np.flatnonzero(pd.read_parquet("out.parquet").total.isna()).tolist() == [2]
    assert np.flatnonzero(pd.read_csv("long.csv").total.isna()).tolist() == [2, 22]


@pytest.mark.usefixtures("_book_of_formulas")
def test_a_workbook_with_nothing_to_fill_keeps_its_results():
    assert "recalculated" not in run("fill in.xlsx -o out.xlsx --ignore b")
    with zipfile.ZipFile("in.xlsx") as before, zipfile.ZipFile("out.xlsx") as after:
        assert all(before.read(part) == after.read(part) for part in before.namelist())
