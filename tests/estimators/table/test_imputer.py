import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from referees import gappy_table, rmse
from sklearn.datasets import load_wine
from sklearn.utils import estimator_checks

import spectrank as sr

nan = np.nan
TABLE, WHOLE = gappy_table()
GAPS = np.isnan(TABLE)


def error(filled):
    return rmse((filled / WHOLE.std(axis=0))[GAPS], (WHOLE / WHOLE.std(axis=0))[GAPS])


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@estimator_checks.parametrize_with_checks([sr.LowRankImputer(), sr.LowRankImputer(sr.Trace(0.5))])
@pytest.mark.usefixtures("one_fold")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_feature_names_and_set_output(check):
    check("LowRankImputer", sr.LowRankImputer(sr.Trace(0.5)))


def test_pandas_output():
    """scikit-learn's own check assumes that the default output is never a frame."""
    imputer = sr.LowRankImputer(sr.Trace(0.5))
    expected = pd.DataFrame(imputer.fit_transform(TABLE)).add_prefix("x")
    imputer.set_output(transform="pandas")
    pd.testing.assert_frame_equal(imputer.fit_transform(TABLE), expected)
    pd.testing.assert_frame_equal(imputer.transform(TABLE), expected)


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("auto", str),
        ("trace", sr.Trace),
        ("elastic_net", sr.ElasticNet),
        ("berhu", sr.Berhu),
        ("k-support", sr.KSupport),
    ],
)
def test_each_family_is_tuned(family, kind):
    table, imputer = TABLE.copy(), sr.LowRankImputer(family)
    filled = imputer.fit_transform(table)
    assert error(filled) < 0.25 * error(np.where(GAPS, np.nanmean(TABLE, axis=0), TABLE))
    assert_array_equal(filled[~GAPS], TABLE[~GAPS])
    assert_array_equal(table, TABLE)
    assert isinstance(imputer.penalty_, kind)
    assert imputer.converged_


def test_real_table_beats_the_mean():
    whole = load_wine().data
    hidden = np.random.default_rng(0).random(whole.shape) < 0.2
    table = np.where(hidden, nan, whole)
    misses = (sr.LowRankImputer().fit_transform(table) - whole) / np.nanstd(table, axis=0)
    assert rmse(misses[hidden], 0) < 0.82  # The column mean gives 1.05.


def test_no_structure_is_invented_in_noise():
    rng = np.random.default_rng(0)
    whole = rng.standard_normal((300, 20))
    hidden = rng.random(whole.shape) < 0.2
    filled = sr.LowRankImputer().fit_transform(np.where(hidden, nan, whole))
    assert rmse(filled[hidden], whole[hidden]) < 1.02 * rmse(whole[hidden], 0)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": sr.Trace(0.5)},
        {"penalty": sr.ElasticNet(0.5, 0.1)},
        {"penalty": sr.Berhu(0.5, 5, 3)},
        {"penalty": sr.KSupport(0.1, 1.5)},
        {"penalty": sr.Trace(0.5), "refit": True},
        {"penalty": sr.Trace(0.1), "max_rank": 2},
    ],
    ids=str,
)
def test_fills_are_those_of_the_solver_on_standardised_columns(options):
    mean, scale = np.nanmean(TABLE, axis=0), np.nanstd(TABLE, axis=0)
    op = sr.Entries(*np.nonzero(~GAPS), TABLE.shape)
    expected = sr.solve(op, ((TABLE - mean) / scale)[~GAPS], tol=1e-12, **options).estimate
    filled = sr.LowRankImputer(tol=1e-12, **options).fit_transform(TABLE)
    assert_allclose(((filled - mean) / scale)[GAPS], expected.to_dense()[GAPS], atol=1e-4)


@pytest.mark.parametrize("penalty", [sr.Trace(1e-6), "auto"])
def test_new_rows_alone_in_a_batch_and_after_saving(penalty, tmp_path):
    imputer = sr.LowRankImputer(penalty).fit(np.outer(np.arange(1, 21.0), [1, 2, 3]))
    alone = imputer.transform([[25, nan, 75]])
    assert_allclose(alone, [[25, 50, 75]], rtol=1e-3)
    assert_allclose(imputer.transform([[nan, nan, 9], [25, nan, 75], [1, 2, 3]])[1], alone[0])
    sr.save(imputer, tmp_path / "model")
    assert_array_equal(sr.load(tmp_path / "model").transform([[25, nan, 75]]), alone)


@pytest.mark.parametrize("factor", [1e-200, 1e200, np.geomspace(7, 1e-9, 8)])
def test_units_change_the_answer_by_their_factor_alone(factor):
    expected = sr.LowRankImputer().fit_transform(TABLE)
    assert_allclose(sr.LowRankImputer().fit_transform(TABLE * factor) / factor, expected, rtol=1e-6)


def test_complete_table_comes_back_unchanged():
    imputer = sr.LowRankImputer()
    assert_array_equal(imputer.fit_transform(np.diag([3, 1])), np.diag([3.0, 1.0]))
    assert np.isfinite(imputer.transform([[1, nan]])).all()


def test_empty_column_is_kept_and_named():
    with pytest.warns(sr.FallbackWarning, match="column 1"):
        imputer = sr.LowRankImputer().fit([[1, nan, 2], [2, nan, 4], [3, nan, 6]])
    assert_array_equal(imputer.transform([[4, 7, 8]]), [[4, 7, 8]])
    with pytest.warns(sr.FallbackWarning, match="column 1"):
        assert_allclose(imputer.transform([[4, nan, 8]]), [[4, 3, 8]])


def test_empty_row_gets_the_means():
    with pytest.warns(sr.FallbackWarning, match="row 60"):
        filled = sr.LowRankImputer().fit_transform(np.vstack([TABLE, np.full(8, nan)]))
    assert_allclose(filled[-1], np.nanmean(TABLE, axis=0))


def test_disconnected_groups_get_the_means():
    table = np.full((120, 16), nan)
    table[:60, :8] = table[60:, 8:] = TABLE
    with pytest.warns(sr.FallbackWarning, match="no row or column in common"):
        filled = sr.LowRankImputer("trace").fit_transform(table)
    assert_allclose(filled[:60, 8:], np.tile(np.nanmean(TABLE, axis=0), (60, 1)))
    assert error(filled[60:, 8:]) < 0.3


def test_constant_column_is_filled_exactly():
    table = np.column_stack([TABLE, np.where(GAPS[:, 0], nan, 0.1)])
    assert (sr.LowRankImputer().fit_transform(table)[:, -1] == 0.1).all()


def test_bounds_limit_the_fills_only():
    free = sr.LowRankImputer(sr.Trace(1)).fit_transform(TABLE)
    for low, high in [(0.01, 100), (None, 1), (np.nanmean(TABLE, axis=0), None)]:
        filled = sr.LowRankImputer(sr.Trace(1), bounds=(low, high)).fit_transform(TABLE)
        assert_array_equal(filled, np.where(GAPS, np.clip(free, low, high), TABLE))


def test_masked_cells_are_gaps_whatever_they_hide():
    masked = np.ma.masked_array(np.where(GAPS, np.inf, TABLE), GAPS)
    imputer = sr.LowRankImputer(sr.Trace(1))
    assert_array_equal(imputer.fit_transform(masked), imputer.fit_transform(TABLE))


COLUMNS = {
    "name": ["a", None, "c", "d", "e", "f"],
    "count": [1, 2, None, 4, 5, 6],
    "flag": [True, False, None, True, True, False],
    "size": [2.0, 4.0, 6.0, 8.0, None, 12.0],
    "whole": [3, 6, 9, 12, 15, 18],
}
NUMERIC = ["count", "size", "whole"]


def expected_numbers():
    numbers = np.array([COLUMNS[name] for name in NUMERIC], dtype=float).T
    return sr.LowRankImputer(sr.Trace(0.1)).fit_transform(numbers)


@pytest.mark.parametrize(
    "count_type", ["Int64", "Float64", "int64[pyarrow]", "Sparse[float]", object]
)
@pytest.mark.parametrize("labels", [list(COLUMNS), [4, 3, 2, 1, 0]])
def test_pandas_frame(count_type, labels):
    frame = pd.DataFrame(COLUMNS, index=pd.Index([9, 9, 7, 1, 5, 3], name="key"))
    frame = frame.astype({"count": count_type, "name": "category"}).set_axis(labels, axis=1)
    frame.columns.name = "measure"
    before, numeric = frame.copy(), [labels[1], *labels[3:]]
    expected = frame.copy()
    expected[numeric] = expected_numbers()
    expected.iloc[2, 2] = True  # The commoner flag.
    pd.testing.assert_frame_equal(sr.LowRankImputer(sr.Trace(0.1)).fit_transform(frame), expected)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("build", [pl.DataFrame, pa.table])
def test_other_frames(build):
    frame = build(COLUMNS)
    filled = sr.LowRankImputer(sr.Trace(0.1)).fit_transform(frame)
    flags = {"flag": [True, False, True, True, True, False]}
    numbers = dict(zip(NUMERIC, expected_numbers().T, strict=True))
    assert filled.equals(build(COLUMNS | flags | numbers))


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_new_frame_rows(build):
    imputer = sr.LowRankImputer(sr.Trace(0.01)).fit(build(COLUMNS))
    row = {"name": ["z"], "count": [None], "flag": [True], "size": [6.0], "whole": [9]}
    assert np.asarray(imputer.transform(build(row))["count"]) == pytest.approx(3, abs=0.3)
    with pytest.raises(TypeError, match=r"column 'count'.*row 0 is 'x'"):
        imputer.transform(build(row | {"count": ["x"]}))
    with pytest.raises(ValueError, match="feature names"):
        imputer.transform(build(dict(reversed(row.items()))))


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@settings(max_examples=60)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=7),
        elements=st.sampled_from([nan, 0, 1, -2, 0.1, 1e6]),
    ).filter(lambda table: not np.isnan(table).all()),
    st.sampled_from(["auto", "berhu", "ksupport", "elastic_net"]),
)
def test_any_table_comes_back_with_only_its_gaps_changed(table, family):
    imputer = sr.LowRankImputer(family)
    filled = imputer.fit_transform(table)
    low, high = imputer.transform_interval(table)
    assert ((low <= filled) & (filled <= high)).all()
    for answer in (filled, low, high, *imputer.sample(table, 2, where=np.isnan(table))):
        assert np.isfinite(answer).all()
        assert_array_equal(np.where(np.isnan(table), nan, answer), table)


@pytest.mark.parametrize(
    ("options", "table", "error", "message"),
    [
        ({}, [[2, -np.inf], [3, 1], [4, nan]], ValueError, "row 0, column 1 is infinite"),
        ({}, pd.DataFrame({"a": [1, np.inf]}), ValueError, "row 1, column 'a' is infinite"),
        ({}, [[nan, nan]], ValueError, "no observations"),
        ({}, pd.DataFrame({"a": [1.0]})[:0], ValueError, "no observations"),
        ({}, pd.DataFrame({"a": ["x"]}), ValueError, "no numeric column"),
        (
            {},
            pd.DataFrame({"n": [2**53 + 1, 1]}),
            ValueError,
            "column 'n' holds 9007199254740993",
        ),
        ({"penalty": "lasso"}, TABLE, ValueError, "penalty must be one of"),
        ({"penalty": 0.5}, TABLE, TypeError, "penalty must be"),
        ({"penalty": sr.Trace(0)}, TABLE, ValueError, "min_nuclear_norm"),
        ({"bounds": (2, 1)}, TABLE, ValueError, "no room"),
        ({"bounds": (nan, 1)}, TABLE, ValueError, "no room"),
        ({"bounds": ([1, 2], None)}, TABLE, ValueError, "1 value or 8"),
        ({"bounds": 3}, TABLE, ValueError, r"bounds must be \(low, high\)"),
        ({"random_state": -1}, TABLE, ValueError, "random_state"),
    ],
)
def test_bad_input_leaves_the_fitted_model_whole(options, table, error, message):
    imputer = sr.LowRankImputer(sr.Trace(1))
    expected, settings = imputer.fit_transform(TABLE), imputer.get_params()
    with pytest.raises(error, match=message):
        imputer.set_params(**options).fit(table)
    assert_array_equal(imputer.set_params(**settings).transform(TABLE), expected)


def test_warnings_and_errors_carry_their_place():
    frame = pd.DataFrame(TABLE[:, :3], columns=["a", "{b}", "c"])
    with pytest.warns(sr.FallbackWarning) as caught:
        sr.LowRankImputer("trace").fit(frame.fillna(frame.mean()).assign(**{"{b}": np.nan}))
    (warning,) = (each.message for each in caught)
    assert (warning.rows, warning.columns) == ((), [1])
    assert "column '{b}'," in str(warning)
    assert "column 'B'," in warning.worded([], "ABC")
    frame.iloc[5, 2] = np.inf
    with pytest.raises(ValueError, match="row 5, column 'c' is infinite") as raised:
        sr.LowRankImputer().fit(frame)
    assert (raised.value.rows, raised.value.columns) == ([5], [2])
