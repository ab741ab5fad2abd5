"""A gap marker is never modelled, and is filled only if the caller names it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from commands import invoke, read, run, write
from numpy.testing import assert_allclose, assert_array_equal

import spectrank as sr
from spectrank.tables.markers import Markers


def readings():
    """Correlated values of 20 ± 5 in four columns, with a tenth as gaps."""
    rng = np.random.default_rng(0)
    whole = 20 + 5 * (0.95 * rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 4)))
    return np.where(rng.random(whole.shape) < 0.1, np.nan, whole.round(2))


def marked(cells, marker=-999):
    """The readings with `marker` at some cells, and with gaps there."""
    tables = readings(), readings()
    tables[0][cells], tables[1][cells] = marker, np.nan
    return tables


@pytest.mark.parametrize("marker", [-999, 9999, 999.9, -200, -9, 32767])
@pytest.mark.parametrize("cells", [np.s_[:45, 0], np.s_[:15, :2], np.s_[:180, 3]])
def test_a_marker_is_left_out_named_and_unchanged(cells, marker):
    table, clean = marked(cells, marker)
    imputer, is_marker = sr.LowRankImputer(), table == marker
    with pytest.warns(sr.MarkerWarning, match=f"holds {marker}, .* missing={marker}$"):
        filled = imputer.fit_transform(table)
    assert_array_equal(filled[is_marker], marker)
    assert_allclose(filled[~is_marker], sr.LowRankImputer().fit_transform(clean)[~is_marker])
    assert sorted(imputer.outliers_.tolist()) == np.argwhere(is_marker).tolist()


@pytest.mark.filterwarnings("ignore::spectrank.MarkerWarning")
@pytest.mark.parametrize("imputer", [sr.LowRankImputer("trace"), sr.TimeSeriesImputer()])
def test_every_answer_is_as_if_the_markers_were_gaps(imputer, tmp_path):
    def answers(table):
        sr.save(imputer.fit(table), tmp_path / "model")
        model = sr.load(tmp_path / "model")
        return np.array([*model.transform_interval(table), *model.sample(table, 2)])

    table, clean = marked(np.s_[::7, 0])
    assert_allclose(answers(table), np.where(table == -999, -999, answers(clean)))


def test_a_marker_that_only_new_rows_hold_is_not_modelled():
    imputer = sr.LowRankImputer().fit(readings())
    with pytest.warns(sr.MarkerWarning, match="column 0 holds -9999"):
        filled = imputer.transform([[-9999, 28, 28, np.nan]])
    assert filled[0] == pytest.approx([-9999, 28, 28, 28], abs=1.5)


@pytest.mark.parametrize("share", [0.2, 0.6])
def test_a_log_and_a_tensor_leave_markers_out_too(share):
    rng = np.random.default_rng(0)
    whole = 20 + np.einsum("i,j,k", *(rng.normal(size=n) for n in (40, 8, 5)))
    gaps, is_marker = (draws := rng.random(whole.shape)) < 0.1, draws > 1 - share
    array = np.where(gaps, np.nan, np.where(is_marker, -999, rng.normal(whole, 0.05)))
    imputer = sr.TensorImputer()
    assert_allclose(imputer.fit_transform(array)[gaps], whole[gaps], atol=0.5)
    table, gaps = array.reshape(40, 40), gaps.reshape(40, 40)
    model = sr.MatrixCompletion().fit(np.argwhere(~gaps), table[~gaps])
    assert_allclose(model.predict(np.argwhere(gaps)), whole.reshape(40, 40)[gaps], atol=0.5)
    for each in imputer, model:
        assert np.count_nonzero(each.outlier_values_ == -999) == is_marker.sum()


def found(values, codes=None):
    values = np.array(values, float)[:, None]
    codes = np.empty((len(values), 0), int) if codes is None else np.array(codes)[:, None]
    return sorted(Markers.find(values, codes).values)


def test_what_is_no_marker():
    ages = list(range(18, 90))
    assert found([*ages, -1, -1, -1]) == [-1]
    assert found([1, 2, 3, 4, 5] * 20 + [98, 98, 99, 99]) == [98, 99]
    assert found([*ages, 99, 99]) == []
    assert found([*range(100, 120), *[0] * 10]) == []
    assert found([-1, 0, 1] * 30) == []
    assert found([*ages, *[5000] * 10]) == [5000]
    assert found([*ages, *[5000] * 10], [0] * len(ages) + [1] * 10) == []
    assert found([*ages, *[5000, 5010, 5020] * 5]) == []


@pytest.mark.parametrize("missing", [-999, [-888, -999], {0: -999}, {0: np.array([-999.0])}])
def test_a_marker_that_is_given_is_filled(missing):
    table, clean = marked(np.s_[:45, 0])
    before = table.copy()
    filled = sr.LowRankImputer(missing=missing).fit_transform(table)
    assert_array_equal(filled, sr.LowRankImputer().fit_transform(clean))
    assert_array_equal(table, before)


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_codes_are_filled_in_numbers_and_levels_and_left_in_other_columns(build, tmp_path):
    columns = {
        "kind": ["wren", "crow"] * 20 + ["?", "crow"],
        "mass": [10, 500] * 20 + [10, -9],
        "span": np.array([1.5, 9.5] * 20 + [-99.9, 9.5], np.float32),
        "eggs": ["?", "4"] + ["6.5", "4"] * 20,
        "name": [*map("bird {}".format, range(41)), "?"],
    }
    imputer = sr.LowRankImputer(missing=["?", -9, -99.9]).fit(build(columns))
    sr.save(imputer, tmp_path / "model")
    filled = pa.table(sr.load(tmp_path / "model").transform(build(columns))).to_pydict()
    assert imputer.levels_ == {"kind": ["crow", "wren"]}
    assert (filled["kind"][40], filled["name"]) == ("wren", columns["name"])
    assert filled["eggs"][:3] == pytest.approx([6.5, 4, 6.5], rel=0.02)
    assert (filled["mass"][41], filled["span"][40]) == pytest.approx((500, 1.5), rel=0.02)


@pytest.mark.parametrize(
    ("missing", "error", "message"),
    [({"x": -9}, ValueError, "missing names column 'x'"), ([[1]], TypeError, "missing must be")],
)
def test_bad_codes_are_refused(missing, error, message):
    with pytest.raises(error, match=message):
        sr.LowRankImputer(missing=missing).fit(readings())


@pytest.mark.parametrize(
    ("null", "imputer"),
    [
        (pd.NA, sr.LowRankImputer("trace")),
        (pd.NA, sr.TensorImputer("trace")),
        ("?", sr.LowRankImputer("trace", missing="?")),
    ],
)
def test_a_null_among_objects_is_a_gap(null, imputer):
    table = readings()[:40]
    objects = table.astype(object)
    objects[np.isnan(table)] = null
    assert_allclose(imputer.fit_transform(objects), imputer.fit_transform(table))
    assert objects[np.isnan(table)][0] is null


def test_the_command_leaves_a_marker_out_and_fills_it_on_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, clean = marked(np.s_[::7, 0])
    for name, values in {"marked": table, "clean": clean}.items():
        write(f"{name}.csv", [list("abcd"), *np.where(np.isnan(values), "", values)])
    summary = run("fill marked.csv -o left.csv")
    assert summary.count("holds -999") == 1
    assert "--missing -999" in summary
    run("fill marked.csv -o filled.csv --missing -999")
    run("fill clean.csv -o expected.csv")
    left, filled, expected = (
        np.array(read(f"{name}.csv")[1:], float) for name in ("left", "filled", "expected")
    )
    assert_allclose(filled, expected)
    assert_allclose(left, np.where(table == -999, -999, expected))
    scores = [invoke(f"evaluate {name}.csv --penalty auto").stdout for name in ("marked", "clean")]
    assert scores[0].splitlines()[1].split()[:3] == scores[1].splitlines()[1].split()[:3]


@pytest.mark.parametrize("is_across", [False, True])
def test_a_column_of_a_series_that_varies_only_by_its_markers(is_across):
    walks = np.random.default_rng(0).normal(size=(60, 12)).cumsum(axis=int(is_across))
    walks[:, 4] = 1
    walks[[3, 9, 20], :5:2] = -999
    walks[30, 7], truth = np.nan, walks[30, 7]
    imputer = sr.TimeSeriesImputer(time=dict(enumerate(range(12))) if is_across else None)
    with pytest.warns(sr.MarkerWarning):
        assert imputer.fit_transform(walks)[30, 7] == pytest.approx(truth, abs=2.5)
