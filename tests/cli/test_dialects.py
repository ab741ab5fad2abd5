"""Text files as people save them."""

import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from commands import NAMES, facts, invoke, read, refusal, run, towns, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

GAPPY, WHOLE = towns()
PLACES = [0, None, 1, 3, 2, 0]


def text_of(rows):
    cells = [
        [
            x if p is None else "" if x is None else f"{x:.{p}f}"
            for x, p in zip(r, PLACES, strict=True)
        ]
        for r in rows
    ]
    return "".join(",".join(row) + "\n" for row in [NAMES, *cells])


@cache
def clean_texts():
    """The clean file, and the same filled, by way of the library and plain rounding."""
    numbers = np.array([row[2:] for row in GAPPY], float)
    filled = sr.LowRankImputer("trace").fit_transform(numbers)
    assert_allclose(filled, [row[2:] for row in WHOLE], rtol=0.05, atol=0.05)
    return text_of(GAPPY), text_of([[*a[:2], *b] for a, b in zip(GAPPY, filled, strict=True)])


@pytest.fixture
def clean(one_fold):
    return clean_texts()


def european(text):
    return text.replace(",", ";").replace(".", ",")


def after_line(number, extra):
    return lambda text: "".join(
        line + extra * (k == number) for k, line in enumerate(text.splitlines(True))
    )


SAVED = {
    "clean": str,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "mixed line ends": lambda t: t.replace("\n", "\r\n", 7),
    "no last line end": str.rstrip,
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "european": european,
    "european with no header": lambda t: european(t.split("\n", 1)[1]),
    "thousands": lambda t: re.sub(r";(\d)(\d{3},)", r";\1.\2", european(t)),
    "thin thousands": lambda t: re.sub(r";(\d)(\d{3},)", ";\\1\u202f\\2", european(t)),
    "quoted currency": lambda t: re.sub(r",(\d)(\d{3}\.\d\d)", r',"$\1,\2"', t),
    "units": lambda t: re.sub(r",(1\d\d\.\d),", r",\1 cm,", t),
    "accounting": lambda t: re.sub(r"-(\d\.\d+)", r"(\1)", t),
    "all quoted": lambda t: "".join('"' + x.replace(",", '","') + '"\n' for x in t.splitlines()),
    "spaced": lambda t: re.sub(r"(Köln)( \d+)", r'"\1,\2"', t.replace(",", ", ")),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "sep line": lambda t: "sep=;\n" + european(t),
    "title": lambda t: "Towns, by size\n\n" + t,
    "padded title": lambda t: "Towns,,,,,\n,,,,,\nRows,30,,,,\n" + t,
    "details with numbers": lambda t: "Period,,2020,2024,,\n" + t,
    "tall title": lambda t: '"Towns\nby size"\n' + t,
    "group names": lambda t: ",,body,,money,\n" + t,
    "row of units": after_line(0, ",,cm,%,EUR,\n"),
    "two rows of units": after_line(0, ",,cm,%,EUR,\n,,Avg,Avg,Tot,Smp\n"),
    "row of formats": after_line(0, "5n,15s,14n,14n,8n,8n\n"),
    "row of codes": after_line(0, "Transform:,,5,2,5,1\n"),
    "questions": after_line(
        0, "No.,Where?,How tall?,Up?,Cost?,How many?\n" + '"{""id"":1}",' * 5 + "{}\n"
    ),
    "long preamble": lambda t: '# gauge 7, of 12,"cold\n#\n' * 150 + t,
    "comments over tabs": lambda t: "# a note 1 2\n" * 40 + t.replace(",", "\t"),
    "comments as wide as the table": lambda t: "% a, b, c, d, e, f\n" * 3 + t,
    "prose with more commas": lambda t: "We weigh, count, price, rank, sort, list, and map\n" + t,
    "details in two rows": lambda t: "Source,Site,Lat,Zone,Unit,Kind\nA,7,40.5,-7,EUR,raw\n" + t,
    "wide details and no header": lambda t: (
        "DESIGN" + ",1" * 9 + "\nDATA,1\n" + t.split("\n", 1)[1]
    ),
    "commented header": lambda t: "# towns\n# by size\n#" + t,
    "legend": lambda t: t + ",,,,,\nSpecial value,,,,,\n:,not available,,,,\n",
    "empty rows": after_line(4, "\n  \n,,,,,\n"),
    "no header": lambda t: t.split("\n", 1)[1],
    "title and no header": lambda t: "Towns\n" + t.split("\n", 1)[1],
    "unnamed index": lambda t: t.removeprefix("id"),
    "R row names": lambda t: t.removeprefix("id,"),
    "years": lambda t: t.replace("height,change,price,count", "2001,2002,2003,2004"),
    "years and a name": lambda t: t.replace("height,change,price", "2001,2002,2003"),
    "totals": lambda t: t + "Total,,5100.0,,75000.00,1500\n\nSource: a survey\n",
    "note in a full row": lambda t: t + ",,,,,\nSource: a survey,,,,,\n",
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_fill_is_the_clean_files_and_in_the_same_style(clean, saved):
    before, after = (SAVED[saved](text).encode() for text in clean)
    Path("in.csv").write_bytes(before)
    run("fill in.csv -o out.csv --penalty trace")
    assert Path("out.csv").read_bytes() == after


@pytest.mark.parametrize(
    ("mark", "encoding", "flag"),
    [
        ("\ufeff", "utf-8", ""),
        ("\ufeff", "utf-16-le", ""),
        ("\ufeff", "utf-16-be", ""),
        ("", "utf-16-le", ""),
        ("", "cp1252", ""),
        ("\ufeff", "utf-8", "--encoding utf-8"),
        ("", "utf-16-le", "--encoding utf-16-le"),
        ("", "mac-roman", "--encoding mac-roman"),
    ],
)
def test_the_encoding_survives(clean, mark, encoding, flag):
    before, after = ((mark + text.replace("price", "Größe")).encode(encoding) for text in clean)
    Path("in.csv").write_bytes(before)
    summary = facts(f"fill in.csv -o out.csv --penalty trace {flag}")
    assert (summary["left_alone"]["ids"], summary["modelled"][2]) == (["id"], "Größe")
    assert Path("out.csv").read_bytes() == after


@pytest.mark.parametrize(
    ("gap", "flag"),
    [*((gap, "") for gap in ["NA", "n/a", "?", " - ", "NULL"]), ("-999.0", "--missing -999")],
)
def test_spellings_of_a_gap(clean, gap, flag):
    Path("in.csv").write_text(re.sub(r",(?=[,\n])", f",{gap}", clean[0]), "utf-8")
    assert f"filled 18 gaps: 18 '{gap.strip().removesuffix('.0')}'" in run(
        f"fill in.csv -o out.csv --penalty trace {flag}"
    )
    assert Path("out.csv").read_text("utf-8") == clean[1]


def test_gzip_and_pipes(clean):
    before, after = (text.encode() for text in clean)
    assert invoke("fill - --penalty trace", stdin=gzip.compress(before)).stdout_bytes == after
    Path("in.csv.gz").write_bytes(gzip.compress(before))
    run("fill in.csv.gz -o out.tsv.gz --penalty trace")
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()) == after.replace(b",", b"\t")


def test_short_rows_need_a_flag(clean):
    Path("in.csv").write_text(clean[0].replace(",\n", "\n"), "utf-8")
    assert "row 5: it has 5 cells, not 6; pass --pad" in refusal("fill in.csv -o out.csv")
    run("fill in.csv -o out.csv --pad --penalty trace")
    assert Path("out.csv").read_text("utf-8") == clean[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1.234;1\n2.345;\n", "row 2, column 'a': '1.234' may have a decimal mark"),
        ("a\tb\n1,234\t1\n2,345\t\n", "pass --decimal . or --decimal ,"),
        ('a,b\n0.5,1\n0.25,2\n"1,5",3\n', "row 4, column 'a': '1,5' is not a number"),
        ('a,b\n0.125,1\n0.250,2\n"1,500",3\n', "row 4, column 'a': '1,500' is not a number"),
        ("a,b\n5%,1\n6%,2\n0.07,3\n", "row 4, column 'a': '0.07' is not a number like the rest"),
        ("a,b\n5 kg,1\n6 kg,2\n700 g,3\n", "'700 g' is not a number like the rest"),
        ("Title\n\na,b\n1,2\n\n3,oops\n5,6\n", "row 6, column 'b': 'oops'"),
        ("a,b\noops,2\n3,4\n5,6\n", "row 2, column 'a': 'oops'"),
        ("n,v\nx,oops\ny,4\nz,6\n", "row 2, column 'v': 'oops'"),
        ("a,b\n1,nd\n2,nd\n3,nd\n4,nd\n5,1\n6,2\n7,3\n", "pass --missing 'nd'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "row 3: it has 3 cells, not 2"),
        ("a,b,c\n1,2\n3,4\n5,6\n", "row 2: it has 2 cells, not 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "row 3: a cell opens with a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "row 2: a cell opens with a quote"),
        ("名前,値\n、,1\n".encode("cp932"), "--encoding"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-3], "damaged or truncated"),
        (b"\xd0\xcf\x11\xe0", "save it as a plain .xlsx"),
        (b"PK\x03\x04 and no more", "damaged or truncated"),
        (b"PAR1 and no more", "damaged or truncated"),
        ("\n \n", "has no table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(content, message):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert message in refusal("fill in.csv -o out.csv")
    assert not Path("out.csv").exists()


RISING = "".join(f"r{k},{k * 700},{k * 800},{k * 950},{k * 990}\n" for k in range(1, 9))


@pytest.mark.parametrize(
    ("first", "header"),
    [("land,1990,1995,2001,2002", 1), ("name,0,1,2,3", 1), ("r0,100,120,150,151", None)],
)
def test_a_first_row_of_numbers_is_told_from_data(first, header):
    Path("in.csv").write_text(f"{first}\n{RISING}")
    assert facts("fill in.csv -o out.csv")["input"]["header_row"] == header


def test_a_gap_in_the_first_cell_is_not_the_corner_of_a_header():
    write("in.csv", [[None, *WHOLE[0][3:]], *(row[2:] for row in WHOLE[1:])])
    run("fill in.csv -o out.csv --penalty trace")
    assert float(read("out.csv")[0][0]) == pytest.approx(WHOLE[0][2], abs=0.5)


def test_flags_override_each_guess():
    Path("in.csv").write_text("junk 1 2\nid x y\n1.000 1.001 ?\n2.000 - 2\n3.000 3.003 4\n9 9 9\n")
    flags = "--separator ' ' --decimal , --first-row 2 --header --last-row 5 --use id --ignore y"
    assert "'-' is not a number" in refusal(f"fill in.csv -o out {flags} --no-usual-missing")
    assert facts(f"fill in.csv -o out {flags}")["modelled"] == ["id", "x"]
    assert Path("out").read_text() == Path("in.csv").read_text().replace("-", "2.002")


def test_suspicious_values_draw_a_warning():
    rows = [[*row[:2], -999 if k == 3 else row[2], *row[3:]] for k, row in enumerate(GAPPY)]
    write("in.csv", [NAMES, *rows])
    assert "column 'height' holds -999" in run("fill in.csv -o out.csv --penalty trace")
    sums = np.nansum(np.array([row[2:] for row in GAPPY], float), axis=0).round(3)
    write("in.csv", [NAMES, *GAPPY, ["", "Yhteensä", *sums]])
    assert "row 32, as a summary of others" in run("fill in.csv -o out.csv --penalty trace")
    write("in.csv", [NAMES, *GAPPY, ["", "Yhteensä", *(1.0005 * sums).round(3)]])
    assert "with --last-row 31" in run("fill in.csv -o out.csv --penalty trace")


def test_ids_dates_and_text_are_not_modelled():
    names = ["n", "PatientID", "code", "long", "date", "when", "flag", "paid", "x"]
    rows = [
        [k, 7 * k % 11, f"{k:03}", 2**60 + k * k, 45000 + k, f"2024-01-{k:02}", "yes", k % 3, k % 5]
        for k in range(1, 13)
    ]
    write("in.csv", [names, *rows])
    summary = facts("fill in.csv -o out.csv --penalty trace")
    assert summary["left_alone"] == {"ids": names[:4], "dates": ["date"], "text": ["when", "flag"]}
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


LOG = [["user", "item", "rating", "timestamp"]] + [
    [u, i, 1 + (a + b) / 2, 1700000000 + a * 9 + b]
    for a, u in enumerate(["007", "7", "Zoë"])
    for b, i in enumerate(["tea", "jam", "pie"])
]


@pytest.mark.parametrize(
    "saved",
    [
        european,
        lambda t: t.replace(",", ", "),
        lambda t: t.split("\n", 1)[1],
        lambda t: "Ratings\n\n" + t + "\n,,,\n",
        lambda t: t.replace("ë", "e\u0308", 1).replace("tea", " tea ", 1),
        lambda t: "\n".join(",".join(line.split(",")[::-1]) for line in t.splitlines()),
        lambda t: "".join(f"{k or ''},{line}" for k, line in enumerate(t.splitlines(True))),
    ],
)
def test_a_log_gives_the_clean_files_model(saved):
    Path("log.csv").write_text(saved("".join(",".join(map(str, r)) + "\n" for r in LOG)), "utf-8")
    run("fit log.csv -o model")
    model = sr.load("model")
    assert (list(model.row_ids_), len(model.col_ids_)) == (["007", "7", "Zoë"], 3)
    assert_allclose(model.predict([row[:2] for row in LOG[1:]]), [row[2] for row in LOG[1:]])


def test_ids_that_look_alike_draw_a_warning():
    write("log.csv", [*LOG, ["7", "Tea", 1, 0]])
    assert "both 'tea' and 'Tea', which count as two ids" in run("fit log.csv -o model")


def test_predictions_follow_the_pairs_dialect():
    write("log.csv", LOG)
    run("fit log.csv -o model")
    Path("in.csv").write_bytes("Item;User;w\r\njam;Zoë;0,5\r\n\r\n".encode("cp1252"))
    run("predict model in.csv -o out.csv --interval 0.9")
    header, line, *rest = Path("out.csv").read_bytes().decode("cp1252").split("\r\n")
    assert (header, rest) == ("Item;User;w;prediction;low;high", ["", ""])
    assert line.startswith("jam;Zoë;0,5;2,")
    value, low, high = map(float, line.replace(",", ".").split(";")[3:])
    assert low <= value <= high
    assert value == pytest.approx(2.5)

    write("in.csv", [["Zoë", "tea"], ["Zoë", "pie"]])
    run("predict model in.csv -o out.csv")
    assert_allclose([float(row[2]) for row in read("out.csv")], [2, 3])


@st.composite
def tables(draw):
    """A file in a random dialect, and a pattern that allows any number in each of its gaps."""
    separator = draw(st.sampled_from(",;\t|"))
    decimal, end = draw(st.sampled_from(".,")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    mark, encoding = draw(
        st.sampled_from(
            [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("", "cp1252")]
        )
    )
    always, gap = draw(st.booleans()), draw(st.sampled_from(["", "NA", "null", "?"]))
    places = draw(st.lists(st.sampled_from([0, 1, 2, 4]), min_size=2, max_size=5))
    words = st.text(',;\t|"\r\n =é<1', max_size=6).map("t".__add__)
    notes = draw(st.lists(words, min_size=6, max_size=12))
    position, header = draw(st.integers(0, len(places))), draw(st.booleans())
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    values = np.outer(rng.uniform(-1, 1, len(notes)), rng.uniform(20, 90, len(places)))
    gaps = rng.random(values.shape) < 0.2
    gaps[:3] = False

    def cell(text):
        needed = always or set(text) & set(separator + '"\r\n')
        return '"' + text.replace('"', '""') + '"' if needed else text

    def line(cells, note):
        return [*cells[:position], note, *cells[position:]]

    above = draw(st.sampled_from([[], ["A title"], ["A title", ""]]))
    if header:
        above = [
            *above,
            separator.join(map(cell, line([f"x{k}" for k in range(len(places))], "n"))),
        ]
    lines, patterns = list(above), list(map(re.escape, above))
    for note, row, missing in zip(notes, values, gaps, strict=True):
        texts = [f"{x:.{p}f}".replace(".", decimal) for x, p in zip(row, places, strict=True)]
        shapes = [cell(r"-?\d+" + rf"[{decimal}]\d{{{p}}}" * bool(p)) for p in places]
        cells = [cell(gap if lost else text) for text, lost in zip(texts, missing, strict=True)]
        lines.append(separator.join(line(cells, cell(note))))
        allowed = np.where(missing, shapes, list(map(re.escape, cells))).tolist()
        patterns.append(re.escape(separator).join(line(allowed, re.escape(cell(note)))))
        if draw(st.integers(0, 9)) == 9:
            lines.append(""), patterns.append("")
    last = draw(st.sampled_from(["", end, end * 2]))
    content = (mark + end.join(lines) + last).encode(encoding)
    return content, encoding, mark + end.join(patterns) + last


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables())
def test_a_random_table_comes_back_with_only_its_gaps_changed(table):
    content, encoding, pattern = table
    Path("in.csv").write_bytes(content)
    run("fill in.csv -o out.csv --penalty hypentropy --quiet")
    assert re.fullmatch(pattern, Path("out.csv").read_bytes().decode(encoding))


def test_another_table_past_the_last_row_is_left_alone(clean):
    before, after = (text + "\n" + "1,2\n" * 150 for text in clean)
    Path("in.csv").write_text(before, "utf-8")
    run("fill in.csv -o out.csv --last-row 31 --penalty trace")
    assert Path("out.csv").read_text("utf-8") == after


def test_a_header_among_comments_keeps_its_names(clean):
    Path("in.csv").write_text("# towns\n#" + after_line(0, "#,,cm,%,EUR,n\n")(clean[0]), "utf-8")
    summary = facts("fill in.csv -o out.csv --penalty trace")
    assert (summary["modelled"], summary["input"]["header_row"]) == (NAMES[2:], 2)


def test_padding_leaves_the_comments_alone(clean):
    comments = "# a,b,c,d,e,f,g,h\n# a,b,c,d,e,f\n# a\n# b\n"
    Path("in.csv").write_text(comments + clean[0].replace(",\n", "\n"), "utf-8")
    run("fill in.csv -o out.csv --pad --penalty trace")
    assert Path("out.csv").read_text("utf-8") == comments + clean[1]


def test_rows_that_all_open_with_a_hash_are_no_comments(clean):
    before, after = (re.sub(r"(?m)^(?=.)", "#c", text) for text in clean)
    Path("in.csv").write_text(before, "utf-8")
    run("fill in.csv -o out.csv --penalty trace")
    assert Path("out.csv").read_text("utf-8") == after


PROSE = st.sampled_from(
    [
        "Line {} of 900",
        "Gauge {}, north bank, of the river",
        "Latitude:\t4{}.5",
        "Depth,{}",
        "Source: a survey; wave {}",
        "RH = humidity (in %), to 0.{} | see above",
        "",
    ]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    comments=st.lists(st.text(',;\t|" a1.', max_size=20), max_size=300).filter(
        lambda x: len(x) != 1
    ),
    prose=st.lists(st.tuples(PROSE, st.sampled_from([1, 2, 5, 70, 400])), max_size=3),
    notes=st.lists(
        st.sampled_from([",,cm,%,EUR,", "Step:,,1,2,1,5", "5n,9s,8n,8n,8n,8n"]), max_size=3
    ),
    legend=st.lists(
        st.sampled_from(["Flags", "p,provisional", ":,not available,,,,", "See A, B, C"])
    ),
    separator=st.sampled_from(",\t|"),
)
def test_what_surrounds_a_table_changes_nothing(clean, comments, prose, notes, legend, separator):
    above = [f"# {line}" for line in comments]
    above += [line.format(k) for line, count in prose for k in range(count)]
    below_header = after_line(0, "".join(f"{line}\n" for line in notes))
    tables = (below_header(text) + "\n".join(["", *legend]) for text in clean)
    before, after = ("\n".join([*above, x.replace(",", separator)]).encode() for x in tables)
    Path("in.csv").write_bytes(before)
    run("fill in.csv -o out.csv --penalty trace")
    assert Path("out.csv").read_bytes() == after


@pytest.mark.parametrize(("first", "rows"), [(1, 30), (2, 30), (5, 27)])
def test_the_first_row_may_be_the_header_or_lie_below_it(clean, first, rows):
    Path("in.csv").write_text(clean[0], "utf-8")
    summary = facts(f"fill in.csv -o out.csv --penalty trace --first-row {first}")
    assert (summary["modelled"], summary["input"]["rows"]) == (NAMES[2:], rows)


def test_a_cell_that_holds_a_value_is_never_offered_as_a_gap():
    Path("in.csv").write_text("a,b\n1,2\n3,4.5?!\n5,6\n7,8\n")
    message = refusal("fill in.csv -o out.csv")
    assert "'4.5?!' is not a number" in message
    assert "--missing" not in message
