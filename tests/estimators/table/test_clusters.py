"""Rows that come in clusters: noticing them, filling them together, and drawing them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from referees import rmse
from studies import hide, schools, visits

import spectrank as sr

pytestmark = pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
WHOLE = visits()
LATER = hide(WHOLE, 0.25, ["height_cm", "sex", "score"]).where(WHOLE.visit > 1, WHOLE, axis=0)


def variances(table):
    """Those of the scores between schools and within them, given `ses`, by moments."""
    rest = (table.score - 2 * table.ses).groupby(table.school)
    within = rest.var().mean()
    return rest.mean().var() - within / rest.size().mean(), within


@pytest.fixture(scope="module")
def fitted():
    return sr.LowRankImputer().fit(LATER)


def test_a_patient_keeps_their_height_and_sex(fitted):
    assert fitted.group_ == ["patient_id"]
    assert fitted.rules_ == [f"{x} is constant within patient_id" for x in ("height_cm", "sex")]
    filled = fitted.transform(LATER)
    for table in filled, *fitted.transform_interval(LATER), *fitted.sample(LATER, 2):
        assert table[["height_cm", "sex"]].equals(WHOLE[["height_cm", "sex"]])
    gaps = LATER.score.isna()
    own_means = LATER.groupby("patient_id").score.transform("mean")
    assert rmse(filled.score[gaps], WHOLE.score[gaps]) < 1.03 * rmse(
        own_means[gaps], WHOLE.score[gaps]
    )


def test_a_slip_does_not_hide_what_is_constant(fitted):
    slipped = LATER.copy()
    slipped.loc[0, "height_cm"] *= 10
    imputer = sr.LowRankImputer().fit(slipped)
    assert imputer.rules_ == fitted.rules_
    assert imputer.transform(slipped).height_cm[1:].equals(WHOLE.height_cm[1:])


def test_new_clusters_are_inferred_from_the_rows_that_are_passed(fitted):
    whole = visits(seed=5).assign(patient_id=lambda x: x.patient_id + 500)
    gappy = hide(whole, 0.2, ["score"]).sample(frac=1, random_state=0)
    gaps = gappy.score.isna()
    assert rmse(fitted.transform(gappy).score[gaps], whole.score[gaps[gaps].index]) < 4
    alone = gappy[gaps][:1]
    low, high = fitted.transform_interval(alone)
    assert (high.score - low.score).item() > 20


def test_the_order_of_the_rows_does_not_matter(fitted):
    shuffled = LATER.sample(frac=1, random_state=0)
    assert_allclose(fitted.transform(shuffled).score.sort_index(), fitted.transform(LATER).score)


def test_a_cluster_with_no_value_gets_one(fitted):
    gappy = LATER.copy()
    gappy.loc[:39, ["height_cm", "sex"]] = np.nan
    draws = fitted.sample(gappy, 4)
    for table in fitted.transform(gappy), *fitted.transform_interval(gappy), *draws:
        assert table.groupby("patient_id")[["height_cm", "sex"]].nunique().max().max() == 1
    assert len({draw.height_cm[0] for draw in draws}) > 1


def test_a_few_rows_are_drawn_about_their_cluster(fitted):
    rows = WHOLE[WHOLE.patient_id == WHOLE.patient_id[WHOLE.score.idxmax()]].copy()
    rows.iloc[0, -1] = np.nan
    draws = [draw.score.iloc[0] for draw in fitted.sample(rows, 60)]
    assert np.mean(draws) == pytest.approx(rows.score.mean(), abs=2)
    assert 1.5 < np.std(draws) < 4.5


def test_a_row_with_no_id_is_on_its_own(fitted):
    gappy = LATER.assign(patient_id=LATER.patient_id.mask(LATER.index < 40))
    gaps = gappy.height_cm.isna() & gappy.patient_id.isna()
    low, high = fitted.transform_interval(gappy)
    assert gaps.any()
    assert ((high.height_cm - low.height_cm)[gaps] > 10).all()


@pytest.mark.parametrize("form", ["integers", "text", "index", "array"])
def test_an_id_is_noticed_in_any_form_and_draws_keep_both_variances(form):
    whole = schools(size=10, count=120)
    gappy = hide(whole, 0.35, ["ses", "score"])
    given = {
        "integers": gappy,
        "text": gappy.assign(school="s" + gappy.school.astype(str)),
        "index": gappy.set_index("school"),
        "array": gappy.to_numpy(),
    }[form]
    imputer = sr.LowRankImputer().fit(given)
    assert imputer.group_ == [0 if form == "array" else "school"]
    draws = [np.asarray(x)[:, -2:].astype(float) for x in imputer.sample(given, 6)]
    found = np.mean([variances(whole.assign(ses=x[:, 0], score=x[:, 1])) for x in draws], axis=0)
    assert_allclose(found, variances(whole), rtol=0.2)


def test_without_clusters_the_variance_between_them_is_lost():
    whole = schools(size=10, count=120)
    gappy = hide(whole, 0.35, ["score"])
    imputer = sr.LowRankImputer(group=False).fit(gappy)
    assert imputer.group_ == imputer.rules_ == []
    assert variances(imputer.sample(gappy)[0])[0] < 0.7 * variances(whole)[0]
    assert_allclose(imputer.transform(gappy[:5]), imputer.transform(gappy)[:5])


def test_a_slope_that_differs_between_kinds_of_cluster_is_kept():
    whole = schools(count=100, size=30)
    is_private = whole.school % 2
    whole = whole.assign(score=whole.score + 1.5 * is_private * whole.ses)
    whole["sector"] = np.where(is_private, "private", "public")
    gappy = hide(whole, 0.3, ["ses", "score"])

    def difference(table):
        rest = table[["ses", "score"]] - table.groupby("school")[["ses", "score"]].transform("mean")
        slopes = [np.polyfit(x.ses, x.score, 1)[0] for _, x in rest.groupby(table.sector)]
        return slopes[0] - slopes[1]

    draws = sr.LowRankImputer().fit(gappy).sample(gappy, 5)
    assert np.mean(list(map(difference, draws))) == pytest.approx(difference(whole), abs=0.25)


def test_a_category_follows_its_cluster():
    rng = np.random.default_rng(0)
    whole = schools(count=80, size=12)
    chances = np.repeat(rng.beta(0.5, 0.5, 80), 12)
    whole["bus"] = np.where(rng.random(len(whole)) < chances, "yes", "no")
    gappy = hide(whole, 0.4, ["bus"])
    imputer = sr.LowRankImputer(group="school").fit(gappy)
    spreads = [
        (x.bus == "yes").groupby(x.school).mean().var() for x in (whole, *imputer.sample(gappy, 4))
    ]
    assert np.mean(spreads[1:]) == pytest.approx(spreads[0], rel=0.15)


def test_a_measurement_in_whole_numbers_is_no_id():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, 1500)
    bent = np.column_stack([age**2, np.sin(age / 6), age > 45]) * [0.01, 3, 3]
    table = np.column_stack([age, bent + 0.3 * rng.normal(size=bent.shape)])
    assert sr.LowRankImputer().fit(table).group_ == []


def test_a_price_is_no_id_though_goods_at_one_price_are_alike():
    rng = np.random.default_rng(0)
    price = rng.integers(300, 500, 1500)
    sizes = price[:, None] / 50 + 0.3 * rng.normal(size=(1500, 3))
    colour = rng.normal(size=500)[price] + rng.normal(size=1500)
    assert sr.LowRankImputer().fit(np.column_stack([price, sizes, colour])).group_ == []
    shuffled = rng.permutation(500)[price]
    assert sr.LowRankImputer().fit(np.column_stack([shuffled, sizes, colour])).group_ == [0]


def test_an_amount_that_is_mostly_zero_is_no_id():
    rng = np.random.default_rng(0)
    fee = rng.integers(1, 30, 2000) * (rng.random(2000) < 0.3)
    table = np.column_stack([fee, 2 * rng.normal(size=(30, 2))[fee] + rng.normal(size=(2000, 2))])
    assert sr.LowRankImputer().fit(table).group_ == []
    assert sr.LowRankImputer().fit(table[fee > 0]).group_ == [0]


def test_the_numbering_of_a_few_levels_is_no_id():
    rng = np.random.default_rng(0)
    finish = rng.integers(10, size=600)
    sizes = 2 * rng.normal(size=(10, 2))[finish] + rng.normal(size=(600, 2))
    table = pd.DataFrame({"finish": finish, "a": sizes[:, 0], "b": sizes[:, 1]})
    assert sr.LowRankImputer().fit(table).group_ == ["finish"]
    named = table.assign(kind=np.array(list("abcdefghij"))[finish])
    assert sr.LowRankImputer().fit(named).group_ == []


def test_several_columns_name_a_cluster_and_pass_through():
    gappy = LATER.assign(site=LATER.patient_id % 3, patient_id=LATER.patient_id // 3)
    imputer = sr.LowRankImputer(group=["site", "patient_id"], rules=False).fit(gappy)
    filled = imputer.transform(gappy)
    assert imputer.rules_ == []
    assert filled.site.equals(gappy.site)
    assert_allclose(filled.height_cm, WHOLE.height_cm, atol=0.1)


def test_a_wide_table_has_clusters_too():
    rng = np.random.default_rng(0)
    whole = np.repeat(rng.normal(size=(15, 50)), 6, axis=0) + 0.3 * rng.normal(size=(90, 50))
    gaps = rng.random(whole.shape) < 0.1
    table = np.column_stack([np.where(gaps, np.nan, whole), np.repeat(np.arange(15), 6)])
    imputer = sr.LowRankImputer(group=50).fit(table)
    assert rmse(imputer.transform(table)[:, :50][gaps], whole[gaps]) < 0.4
    assert 0.38 < rmse(imputer.sample(table)[0, :, :50][gaps], whole[gaps]) < 0.55


def test_a_saved_model_holds_no_cluster(fitted, tmp_path):
    sr.save(fitted, tmp_path / "model.npz")
    assert sr.load(tmp_path / "model.npz").transform(LATER).equals(fitted.transform(LATER))
    with np.load(tmp_path / "model.npz") as arrays:
        assert not any(60 in array.shape for array in arrays.values())


def test_a_series_keeps_what_is_constant_in_it():
    imputer = sr.TimeSeriesImputer(time="visit", group="patient_id").fit(LATER)
    assert_array_equal(imputer.transform(LATER).sex, WHOLE.sex)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"group": "ward"}, ValueError, "group names 'ward', but the table has"),
        ({"group": True}, TypeError, "group must name columns"),
        ({"group": "patient_id", "penalty": "trace"}, ValueError, "does not go with a penalty"),
    ],
)
def test_a_group_that_cannot_be_used_is_refused(settings, error, message):
    with pytest.raises(error, match=message):
        sr.LowRankImputer(**settings).fit(LATER)


def test_the_report_tests_rows_with_their_clusters(fitted):
    found = sr.assess(fitted, LATER)
    assert list(found.rules) == fitted.rules_
    is_score = np.array(found.column_labels)[found.columns] == "score"
    assert rmse(found.predicted[is_score], found.actual[is_score]) < 4.5
