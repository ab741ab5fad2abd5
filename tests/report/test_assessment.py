import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from referees import ratings_log, rmse
from tensors import gappy

import spectrank as sr
from spectrank.report.verdict import judge

RNG = np.random.default_rng(0)
TRUTH = RNG.standard_normal((600, 1)) + 0.3 * RNG.standard_normal((600, 6))
TRUTH[:, 5] = RNG.standard_normal(600)
TRUTH *= [1, 10, 100, 1, 1, 1]
GAPS = RNG.random(TRUTH.shape) < 0.15
GAPS[:, 5] &= np.arange(600) < 200
GAPS[7, :5], GAPS[7, 5] = True, False
FRAME = pd.DataFrame(np.where(GAPS, np.nan, TRUTH), columns=list("abcdez")).rename(
    index="r{}".format
)
FRAME.insert(1, "note", "text")


@pytest.fixture(scope="module")
def tested():
    model = sr.LowRankImputer(bounds=([-9, 0, *[None] * 5], None)).fit(FRAME)
    before = FRAME.copy(), model.fitted_
    test = sr.assess(model, FRAME)
    assert FRAME.equals(before[0])
    assert model.fitted_ is before[1]
    return model, test


def test_the_errors_foretell_those_at_the_real_gaps(tested):
    model, test = tested
    misses = model.transform(FRAME).drop(columns="note").to_numpy() - TRUTH
    real = [np.sqrt(np.mean(misses[GAPS[:, k], k] ** 2)) for k in range(6)]
    assert_allclose(test.column_errors, real, rtol=0.25)
    assert_allclose(test.baseline_errors, TRUTH.std(axis=0), rtol=0.1)
    assert_allclose(list(test.coverage.values()), list(test.coverage), atol=0.05)
    assert_array_equal(test.column_gaps, GAPS.sum(axis=0))


def test_the_verdict_names_the_noise_column_and_the_blind_row(tested):
    verdict = judge(tested[1], converged=True)
    assert (verdict.grade, [doubt.label for doubt in verdict.columns]) == ("yes", ["z"])
    assert verdict.rows[0].label == "r7"
    assert verdict.row_count < 15
    assert judge(tested[1], converged=False).grade == "care"


def verdict_on(table, **settings):
    return judge(sr.assess(sr.LowRankImputer(**settings).fit(table), table), converged=True)


def test_noise_is_not_trusted():
    assert verdict_on(np.where(GAPS, np.nan, RNG.standard_normal(GAPS.shape))).grade == "no"


def test_columns_that_go_missing_together_are_not_trusted():
    """Each predicts the others when one cell is hidden, but nothing predicts all three."""
    table = np.hstack([TRUTH[:, :3], TRUTH[:, 5:]])
    table[::4, :3] = np.nan
    verdict = verdict_on(table)
    assert verdict.grade == "no"
    assert "gaps come with gaps" in verdict.columns[0].reason


def test_the_same_holds_for_a_model_whose_intervals_cannot_tell():
    table = np.hstack([TRUTH[:, :2], RNG.standard_normal((600, 1)) + 0.1 * RNG.random((600, 12))])
    table[::4, :2] = np.nan
    test = sr.assess(sr.LowRankImputer("trace").fit(table), table)
    assert test.expected_ratio >= test.error_ratio > 0.9


def test_gaps_that_are_not_a_random_sample_are_pointed_out():
    table = TRUTH[:, :5].copy()
    table[table[:, 1] > 8, 0] = np.nan
    (doubt,) = (verdict := verdict_on(table)).columns
    assert (doubt.label, verdict.grade) == (0, "care")
    assert "standard deviations above" in doubt.reason


def test_intervals_that_fail_are_pointed_out():
    table = np.where(GAPS, np.nan, TRUTH)[:, [0, 3, 4]]
    table = table[~np.isnan(table).all(axis=1)]
    assert "too narrow" in " ".join(verdict_on(table, bounds=(-1, 1)).reasons)


@pytest.mark.parametrize("table", [[[1, 2], [3, np.nan]], np.eye(4), np.ones((40, 4))])
def test_tiny_or_constant_data_get_no_verdict_but_a_page(table, tmp_path):
    assert verdict_on(table).grade == "unknown"
    sr.write_report(sr.LowRankImputer().fit(table), tmp_path / "r.html", table)
    assert "nan" not in (tmp_path / "r.html").read_text("utf-8").split("<body>")[1].split()


def test_a_log_and_an_array():
    pairs, values, new, truth = ratings_log()
    model = sr.MatrixCompletion(max_rank=2, tol=1e-2).fit(pairs, values)
    test = sr.assess(model, pairs, values)
    assert rmse(test.predicted, test.actual) == pytest.approx(
        rmse(model.predict(new), truth), abs=0.1
    )
    array = gappy((9, 8, 7), (2, 2, 2))[0]
    test = sr.assess(sr.TensorImputer().fit(array), array)
    assert_allclose(test.observed_map, np.mean(~np.isnan(array), axis=1))
    assert test.error_ratio < 0.3


def test_rare_items_do_not_flatter_a_log_of_noise():
    pairs = np.column_stack([np.arange(1500) % 50, RNG.integers(500, size=1500)])
    values = RNG.standard_normal(1500)
    test = sr.assess(sr.MatrixCompletion("trace").fit(pairs, values), pairs, values)
    assert (test.baseline_name, judge(test, True).grade) == ("overall mean", "no")


def axes():
    return Figure().add_subplot()


def test_plots_draw_the_assessment(tested):
    model, test = tested
    bars = sr.plot_errors(test, axes())
    names = [label.get_text() for label in bars.get_yticklabels()]
    drawn = dict(zip(names, bars.containers[-1].datavalues, strict=True))
    assert_allclose([drawn[name] for name in "abcdez"], test.column_errors / test.baseline_errors)
    image = sr.plot_gaps(test, axes()).images[0].get_array()
    assert_allclose(image, GAPS.reshape(200, 3, 6).mean(axis=1))
    assert sr.plot_coverage(test, axes()).lines[-1].get_ydata().tolist() == [
        *test.coverage.values()
    ]
    points = sr.plot_predictions(test, axes()).collections[0].get_offsets()
    assert np.corrcoef(points.T)[0, 1] > 0.75
    assert_allclose(
        sr.plot_spectrum(model, axes()).containers[0].datavalues, model.result_.estimate.s
    )
    with pytest.raises(TypeError, match="the result of assess"):
        sr.plot_gaps(FRAME)


def test_a_solvers_result_is_plotted_on_a_new_figure():
    plt.switch_backend("agg")
    result = sr.solve(sr.Entries.from_mask(~GAPS), TRUTH[~GAPS], sr.Trace(20), tol=1e-8)
    ax = sr.plot_convergence(result)
    assert (ax.figure, ax.lines[0].get_ydata()[-1]) == (plt.gcf(), pytest.approx(result.objective))
    plt.close()


def test_a_saved_model_of_any_kind_has_a_page_without_its_data(tmp_path):
    sr.save(sr.MultiTaskRegressor().fit(TRUTH[:60, :2], TRUTH[:60, 3:]), tmp_path / "model")
    sr.write_report(model := sr.load(tmp_path / "model"), tmp_path / "r.html")
    assert "It has not been tested" in (tmp_path / "r.html").read_text("utf-8")
    with pytest.raises(TypeError, match="not from a MultiTaskRegressor"):
        sr.assess(model, TRUTH)


def test_it_tests_cells_like_the_gaps_and_says_what_predicts_them(tmp_path):
    whole = np.column_stack([TRUTH[:, 0], TRUTH[:, 0] / 18, TRUTH[:, 3], TRUTH[:, 5]])
    lost = np.random.default_rng(1).random(600) < 1 / (1 + np.exp(1 - 1.5 * whole[:, 3]))
    table = whole.copy()
    table[lost, :2] = np.nan
    test = sr.assess(model := sr.LowRankImputer().fit(table), table)
    real = rmse(model.transform(table)[lost, 0], whole[lost, 0])
    assert test.column_errors[0] == pytest.approx(real, rel=0.25)
    assert test.gap_companions == {0: [1], 1: [0]}
    ((column, correlation),) = test.gap_predictors[0]
    assert (column, correlation) == (
        3,
        pytest.approx(np.corrcoef(lost, whole[:, 3])[0, 1], abs=0.02),
    )
    observed, drawn = sr.plot_draws(test, axes()).containers
    assert_allclose(observed.datavalues, 1.35, atol=0.2)
    assert_allclose(drawn.datavalues, 1.35, atol=0.35)
    sr.write_report(model, tmp_path / "r.html", test)
    assert "higher 3 (r = 0." in (tmp_path / "r.html").read_text("utf-8")
