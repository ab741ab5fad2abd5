"""Which words in a file are levels, which are gaps, and which are spellings of one level."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, read, run, write

from spectrank.cli.inputs.roles import table_roles
from spectrank.cli.options import ColumnOptions
from spectrank.files.limits import Limits
from spectrank.files.reading import Reading
from spectrank.files.sheet import Sheet
from spectrank.files.source import Source

FILL = "fill --categories"
NOISE = np.random.default_rng(0).normal(size=300).round(2)
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}
READERS = {
    "csv": lambda name: pd.read_csv(name, keep_default_na=False, na_values=""),
    "xlsx": lambda name: pd.read_excel(
        name, engine="openpyxl", keep_default_na=False, na_values=""
    ),
    "parquet": pd.read_parquet,
}


def found_levels(words, gap="", means=None, other=None, **options):
    """The levels of a column of raw CSV cells, beside numbers whose first is the `gap`, if any."""
    numbers = [str((means or {}).get(x, 0) + y) for x, y in zip(words, NOISE, strict=False)]
    numbers[0] = numbers[0] if gap is None else gap
    rows = zip(words, numbers, other or ["k"] * len(words), strict=True)
    text = "\n".join(["word,size,other", *map(",".join, rows)])
    sheet = Sheet.read(Source("in", ".csv", text.encode(), Limits()), Reading())
    found = table_roles(sheet, ColumnOptions(**options)).categories.get(0)
    return found and set(found.kind.levels)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("levels", [("-", "+", "++"), ("AA", "Aa", "aa"), ("NA", "Asia", "?")])
def test_levels_are_kept_and_predict_in_every_output(suffix, levels):
    truth = pd.DataFrame({"word": levels * 30, "height": np.tile([100, 120, 140], 30) + NOISE[:90]})
    gappy = truth.copy()
    gappy.loc[3:5, "height"] = np.nan
    gappy.loc[6:8, "word"] = None
    getattr(gappy, WRITERS[suffix])(f"in.{suffix}", index=False)
    run(f"{FILL} in.{suffix} -o out.{suffix} --imputations 1 --long long.{suffix}")
    after = READERS[suffix](f"out.{suffix}")
    assert after.word.tolist() == truth.word.tolist()
    np.testing.assert_allclose(after.height, truth.height, atol=3)
    long = READERS[suffix](f"long.{suffix}")
    assert long.word[:90].fillna("").tolist() == gappy.word.fillna("").tolist()
    assert long.word[90:].notna().all()


@pytest.mark.parametrize(
    "word", ["-", "--", "\N{EM DASH}", "?", ".", "..", "null", "NULL", "Nan", "None", "n/a", "NA"]
)
def test_a_word_is_a_gap_if_the_numbers_spell_their_gaps_so(word):
    words = ["low", "high", word] * 10
    assert found_levels(words, gap="") == {"low", "high", word}
    assert found_levels(words, gap=word) == {"low", "high"}


@pytest.mark.parametrize(
    ("others", "word", "gap", "is_level"),
    [
        (["+", "++"], "-", "-", True),
        (["+", "-"], "?", "?", False),
        (["K", "Ca"], "Na", "NA", True),
        (["K", "Ca"], "Na", None, True),
        (["low", "high"], "-", None, True),
        (["low", "high"], "?", None, False),
        (["low", "high"], "NULL", None, False),
        (["low", "high"], "nan", "", False),
        (["low", "high"], "#N/A", "", False),
        (['"a, b"', '"c, d"'], "None", "", True),
        (['"Asia"', '"Europe"'], '"NA"', "NA", True),
        (['"AS"', '"EU"'], "NA", "NA", False),
        (['"Asia"', '"Europe"'], '"NA"', '"NA"', False),
    ],
)
def test_the_other_levels_and_the_quotes_are_evidence(others, word, gap, is_level):
    assert (word.strip('"') in found_levels([*others, word] * 10, gap)) == is_level


def test_a_word_among_codes():
    options = {"kind": ["word=category"]}
    assert found_levels(["1", "2", "None"] * 10, **options) == {"1", "2", "None"}
    assert found_levels(["1", "2", "NA"] * 10, **options) == {"1", "2"}


def test_the_gaps_of_another_category_are_evidence():
    assert "?" in found_levels(["yes", "no", "?"] * 10, gap=None, other=["a", "b", ""] * 10)


def test_a_level_and_a_gap_that_differ_only_by_quotes():
    lines = [f'"{("NA", "Asia")[k % 2]}",{10 + 40 * (k % 2) + NOISE[k]:.2f}' for k in range(40)]
    gappy = [line.replace('"', "") if k == 4 else line for k, line in enumerate(lines)]
    Path("in.csv").write_text("\n".join(['"region","size"', *gappy]))
    assert facts(f"{FILL} in.csv -o out.csv")["filled"] == 1
    assert Path("out.csv").read_text().splitlines()[1:] == lines


@pytest.mark.parametrize(
    ("counts", "means", "levels"),
    [
        ({"AA": 30, "Aa": 30, "aa": 30}, {}, {"AA", "Aa", "aa"}),
        ({"AA": 100, "Aa": 40, "aa": 1}, {}, {"AA", "Aa", "aa"}),
        ({"AA": 200, "Aa": 20, "aa": 1}, {"Aa": 2}, {"AA", "Aa", "aa"}),
        ({"mW": 100, "MW": 4, "kW": 50}, {"MW": 50}, {"mW", "MW", "kW"}),
        ({"Male": 100, "male": 10, "MALE": 1, "Female": 90}, {"Female": 5}, {"Male", "Female"}),
        ({"Male": 50, "Male.": 50, "Male ": 50, "Female": 90}, {}, {"Male", "Female"}),
        ({"x": 20, "X": 15, "": 60}, {}, None),
    ],
)
def test_spellings_are_one_level_only_if_they_are_rare_and_their_rows_alike(counts, means, levels):
    words = [word for word, count in counts.items() for _ in range(count)]
    assert found_levels(words, means=means) == levels


def test_levels_that_are_listed_stay_apart():
    words = ["AA"] * 50 + ["Aa"] * 3
    assert found_levels(words, kind=["word=ordered:aa,Aa,AA"]) == {"AA", "Aa"}


@pytest.mark.parametrize("separator", [",", ", ", "::", "   "])
def test_a_level_is_padded_like_the_others(separator):
    level = "Male " if separator == "," else "Male"
    rows = [[f"{10 + 40 * (k % 2) + NOISE[k]:.2f}", ("Female", level)[k % 2]] for k in range(40)]
    whole = "\n".join(map(separator.join, [["mass", "sex"], *rows]))
    rows[3][1] = "NA"
    Path("in.csv").write_text("\n".join(map(separator.join, [["mass", "sex"], *rows])))
    run(f"{FILL} in.csv -o out.csv" + " --separator spaces" * separator.isspace())
    assert Path("out.csv").read_text() == whole


def test_every_gap_of_a_long_file_is_an_empty_cell_and_na_is_a_level():
    rows = [[("NA", "EU")[k % 2], NOISE[k], NOISE[k + 40], f"name {k}"] for k in range(40)]
    rows[2][1:] = ["NA"] * 3
    write("in.csv", [["region", "y", "unused", "name"], *rows])
    summary = run(f"{FILL} in.csv -o out.csv --ignore unused --imputations 1 --long long.csv")
    assert "'NA' is no gap in 'region' of long.csv" in summary
    long = read("long.csv")[1:]
    assert [row[2] for row in long] == ["NA", "EU"] * 40
    assert long[2][3:] == ["", "", ""]
    assert long[42][4:] == ["", ""]
