import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from referees import rmse
from scipy.special import ndtr

import spectrank as sr

nan = np.nan


def metals(rows=400, correlation=0.8, seed=0):
    """Log-normal columns, their limits, and the table less the third below those."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, 3))
    whole = np.exp(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own) * [1, 10, 100]
    limits = np.quantile(whole, 1 / 3, axis=0)
    return whole, limits, np.where(whole < limits, nan, whole)


WHOLE, LIMITS, TABLE = metals()
GAPS = np.isnan(TABLE)


@pytest.fixture(scope="module")
def fitted():
    return sr.LowRankImputer().fit(TABLE, limits=(nan, LIMITS))


def test_fills_are_near_the_best_possible(fitted):
    filled, population = fitted.transform(TABLE), metals(200_000, seed=1)[0]
    patterns, best = (population < LIMITS) @ [1, 2, 4], np.log(WHOLE)
    for pattern in range(
        1, 8
    ):  # A regression within each pattern of a large sample is nearly exact.
        own, rows = np.log(population[patterns == pattern]), pattern == GAPS @ [1, 2, 4]
        seen = (pattern & np.array([1, 2, 4])) == 0
        slopes = np.linalg.lstsq(np.column_stack([own[:, seen], np.ones(len(own))]), own)[0]
        best[rows] = np.column_stack([best[rows][:, seen], np.ones(rows.sum())]) @ slopes
    errors = [
        rmse(logs[GAPS], np.log(WHOLE)[GAPS])
        for logs in (np.log(filled), best, np.log(LIMITS / 2**0.5) + 0 * WHOLE)
    ]
    assert errors[0] < min(1.02 * errors[1], 0.86 * errors[2])
    assert np.abs(np.log(filled / WHOLE).mean(axis=0)).max() < 0.05


def test_fills_intervals_and_draws_lie_inside(fitted):
    (low, high), draws = fitted.transform_interval(TABLE), fitted.sample(TABLE, 5)
    for answer in fitted.transform(TABLE), low, high, *draws:
        assert ((answer > 0) & (answer <= LIMITS))[GAPS].all()
        assert_array_equal(answer[~GAPS], TABLE[~GAPS])
    assert 0.85 < np.mean(((low <= WHOLE) & (high >= WHOLE))[GAPS]) < 0.95
    assert_allclose(np.cov(np.log(np.vstack(draws)).T), np.cov(np.log(WHOLE).T), atol=0.12)


def test_new_rows_have_the_columns_limits_unless_they_bring_their_own(fitted, tmp_path):
    sr.save(fitted, tmp_path / "model")
    assert_allclose(
        sr.load(tmp_path / "model").transform(TABLE[:9]),
        fitted.transform(TABLE, limits=(nan, LIMITS))[:9],
    )
    new = [[nan, 40, 400]]
    assert LIMITS[0] / 2 < fitted.transform(new)[0, 0] < LIMITS[0]
    assert 2 < fitted.transform(new, limits=(None, None))[0, 0] < 6


def test_limits_inform_the_other_gaps():
    lost = (np.arange(400) % 4 == 0)[:, None] & [False, False, True]
    table = np.where(lost, nan, np.where([True, True, False], TABLE, WHOLE))
    filled = sr.LowRankImputer().fit_transform(table, limits=(nan, [*LIMITS[:2], nan]))
    cells = lost & GAPS[:, :2].all(axis=1, keepdims=True)
    assert filled[cells].mean() == pytest.approx(WHOLE[cells].mean(), rel=0.25)


def test_limits_on_either_side_that_vary_by_cell():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(600, 1)) + 0.6 * rng.normal(size=(600, 3))
    floors, ceilings = rng.choice([-1, -0.3], whole.shape), 1.2
    low = np.where(whole > ceilings, ceilings, nan)
    high, gaps = np.where(whole < floors, floors, nan), (whole < floors) | (whole > ceilings)
    filled = sr.LowRankImputer().fit_transform(np.where(gaps, nan, whole), limits=(low, high))
    assert not ((filled < low) | (filled > high)).any()
    for side in np.isfinite(low), np.isfinite(high):
        assert filled[side].mean() == pytest.approx(whole[side].mean(), abs=0.08)


def test_every_form_of_limits_agrees(fitted):
    frame = pd.DataFrame(TABLE, columns=list("abc")).assign(site=list(map(str, range(400))))
    by_name = dict(zip("cba", LIMITS[::-1], strict=True))
    forms = by_name, pd.Series(by_name), pd.DataFrame(by_name, frame.index), [*LIMITS, None]
    for form in forms:
        filled = sr.LowRankImputer().fit_transform(frame, limits=(None, form))
        assert_allclose(filled[list("abc")], fitted.transform(TABLE))


def test_wide_limits_change_nothing():
    table = np.log(np.where(np.random.default_rng(0).random(WHOLE.shape) < 0.1, nan, WHOLE))[:100]
    assert_allclose(
        sr.LowRankImputer().fit_transform(table, limits=(-50, 50)),
        sr.LowRankImputer().fit_transform(table),
    )


def test_limits_that_the_fit_did_not_have_still_hold():
    imputer, new = sr.LowRankImputer().fit(WHOLE), [[nan, 40, 400]]
    given = {"limits": (nan, 0.5)}
    answers = (
        imputer.transform(new, **given),
        *imputer.transform_interval(new, **given),
        *imputer.sample(new, 9, **given),
    )
    assert all(0.1 < answer[0, 0] < 0.5 for answer in answers)


def test_a_column_that_is_all_below_its_limit():
    table = np.column_stack([TABLE, np.full(400, nan)])
    with pytest.warns(sr.FallbackWarning, match="column 3 has too few values within its limits"):
        filled = sr.LowRankImputer().fit_transform(table, limits=(nan, [*LIMITS, 0.2]))
    assert_allclose(filled[:, 3], 0.1)


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@pytest.mark.parametrize(("is_logged", "chance"), [(True, 0), (False, 0.05)])
def test_a_soft_limit_is_learned(is_logged, chance):
    rng = np.random.default_rng(0)
    logs = 25 + 2 * rng.normal(size=(600, 1)) + 0.7 * rng.normal(size=(600, 6))
    gaps = rng.random(logs.shape) < np.maximum(ndtr((23.5 - logs) / 0.7), chance)
    seen, imputer = np.where(gaps, nan, logs), sr.LowRankImputer()
    ours = imputer.fit_transform(seen if is_logged else np.exp2(seen), limits="low")
    ours, shifted = (
        ours if is_logged else np.log2(ours),
        np.nanmean(seen, 0) - 1.8 * np.nanstd(seen, 0),
    )
    rivals = sr.LowRankImputer().fit_transform(seen), shifted + 0 * logs
    assert rmse(ours[gaps], logs[gaps]) < 0.8 * min(rmse(each[gaps], logs[gaps]) for each in rivals)
    means = [(x if is_logged else np.exp2(x))[gaps].mean() for x in (ours, logs)]
    assert abs(np.diff(means if is_logged else np.log2(means))) < 0.2  # A fill is a mean.
    blank = imputer.transform(np.full((1, 6), nan))
    assert (blank if is_logged else np.log2(blank)).max() < 22.5


@pytest.mark.parametrize(
    ("limits", "error", "message"),
    [
        ("high", ValueError, "limits must be"),
        (0.5, ValueError, "limits must be"),
        ((2, 1), ValueError, r"the limits at row \d+, column \d leave no room"),
        ((nan, [1, 2]), ValueError, r"shape \(2,\), which does not broadcast"),
        ((nan, "x"), TypeError, "one side is 'x'"),
        ((nan, {0: 1, 7: 1}), ValueError, "limits name column 7"),
    ],
)
def test_bad_limits_are_named(limits, error, message):
    with pytest.raises(error, match=message):
        sr.LowRankImputer().fit(TABLE, limits=limits)


def test_a_soft_limit_needs_its_fit(fitted):
    with pytest.raises(ValueError, match="pass it to a fit"):
        fitted.transform(TABLE, limits="low")


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 9), st.integers(1, 3)),
        elements=st.sampled_from([nan, 0, 1, 2, 7.5, 1e5]),
    ),
    st.sampled_from(["low", (nan, 0.5), (3, nan), (-2, -1), (1, 1), (1e9, 2e9)]),
    st.sampled_from(["auto", "trace"]),
)
def test_any_table_keeps_to_its_limits(table, limits, penalty):
    table[0, 0], imputer = 4, sr.LowRankImputer(penalty)
    filled, gaps = imputer.fit_transform(table, limits=limits), np.isnan(table)
    (low, high), ends = imputer.transform_interval(table), (nan, nan) if limits == "low" else limits
    assert ((low <= filled) & (filled <= high)).all()
    for answer in filled, low, high, *imputer.sample(table, 2):
        assert np.isfinite(answer).all()
        assert_array_equal(answer[~gaps], table[~gaps])
        assert not ((answer < ends[0]) | (answer > ends[1]))[gaps].any()
