"""Panels, in which every series is on its own scale."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from panels import INDICATORS, countries, from_across, from_long, header_years, to_across, to_long
from scipy.signal import lfilter

import spectrank as sr
from spectrank.distributions.marginal import Standardisation
from spectrank.distributions.series_scales import SeriesScales
from spectrank.tables.time.clock import Stamps
from spectrank.tables.time.timeline import Timeline

GAPPY, WHOLE = countries()
GAPS = GAPPY[INDICATORS].isna()
LONG = to_long(GAPPY)


@pytest.fixture(scope="module")
def wide():
    return sr.TimeSeriesImputer("year", "country").fit(GAPPY)


@pytest.fixture(scope="module")
def long():
    return sr.TimeSeriesImputer("year", ["country", "indicator"]).fit(LONG)


def relative_errors(filled):
    return (filled[INDICATORS] / WHOLE[INDICATORS] - 1).abs().where(GAPS)


def stack(rows, names=None):
    """A long frame of one series for each row."""
    frame = pd.DataFrame(rows, names).rename_axis(index="id", columns="time")
    return frame.melt(ignore_index=False).reset_index().sort_values(["id", "time"])


def test_growing_amounts_go_on_into_ragged_ends(wide):
    errors = relative_errors(wide.transform(GAPPY))
    carried = GAPPY.groupby("country")[INDICATORS].transform(
        lambda series: series.interpolate(limit_direction="both")
    )
    assert errors.people.median() < 0.1 * relative_errors(carried).people.median()
    assert errors.people.max() < 0.03
    assert errors.output.median() < 0.02
    assert not len(wide.outliers_)


def test_the_intervals_of_small_series_hold_and_are_small(wide):
    low, high = (end[INDICATORS] for end in wide.transform_interval(GAPPY))
    held = ((low <= WHOLE[INDICATORS]) & (WHOLE[INDICATORS] <= high)).astype(float).where(GAPS)
    assert held.mean().min() > 0.75
    assert (high / low).people.max() < 1.2


def test_every_layout_gives_the_same_answers(wide, long):
    across = to_across(GAPPY).sample(frac=1, random_state=0)
    by_header = sr.TimeSeriesImputer(header_years(across)).fit(across)
    shuffled = LONG.sample(frac=1, random_state=1)
    for ask in (
        lambda imputer, table: imputer.transform(table),
        lambda imputer, table: imputer.transform_interval(table)[1],
        lambda imputer, table: imputer.sample(table)[0],
    ):
        expected = ask(wide, GAPPY)[INDICATORS]
        assert_allclose(from_long(ask(long, shuffled))[INDICATORS], expected, rtol=1e-9)
        assert_allclose(from_across(ask(by_header, across))[INDICATORS], expected, rtol=1e-9)


def test_indicators_inform_each_other(long):
    errors = (from_long(long.transform(LONG)) - WHOLE.set_index(GAPPY.index)[["rate"]]).rate
    has_output = GAPS.rate & ~GAPS.output & ~GAPS.output.shift(fill_value=True)
    assert errors[has_output & (GAPPY.year > 1990)].std() < 0.3 * WHOLE.rate.std()


def test_a_long_table_may_leave_out_the_rows_of_its_gaps(long):
    kept = LONG.value.notna() | (LONG.indicator == "rate")
    filled = long.transform(LONG[kept])
    has_all = from_long(LONG[kept].assign(value=1.0)).notna().any(axis=1)
    assert has_all.all()
    assert_allclose(filled.value, long.transform(LONG).value[kept])


def test_its_attributes_are_those_of_the_callers_columns(wide, long):
    assert_allclose(wide.mean_, GAPPY[INDICATORS].mean())
    assert_allclose(long.scale_, [LONG.value.std(ddof=0)])
    assert (wide.group_, long.group_) == (["country"], ["country"])
    assert [wide.kinds_[name] for name in INDICATORS] == ["positive", "positive", "number"]
    assert long.kinds_["value"] == "number"
    assert long.result_.estimate.shape == (len(LONG), 1)


def test_a_typo_in_a_small_series_is_named_at_the_callers_row():
    table = LONG.copy()
    people = table[(table.indicator == "people") & (table.year == 2005)].value
    row = people.idxmin()
    table.loc[row, "value"] *= 100
    table.loc[row + 1, "value"] = np.nan
    imputer = sr.TimeSeriesImputer("year", ["country", "indicator"])
    assert imputer.fit_transform(table).value[row + 1] == pytest.approx(people.min(), rel=0.05)
    assert imputer.outliers_.tolist() == [[row, 3]]


def test_what_is_said_of_cells_follows_them_into_the_wide_table(long):
    gaps = LONG.value.isna()
    filled = long.transform(LONG)
    first = gaps & (gaps.cumsum() == 1)
    chosen = long.transform(LONG, where=first.to_frame("value"))
    assert_array_equal(chosen.value.isna(), gaps & ~first)

    floors = np.where(first, 2 * filled.value, np.nan)[:, None]
    assert (long.transform(LONG, limits=(floors, None)).value >= 2 * filled.value)[first].all()

    row = LONG.index[(LONG.indicator == "people") & (LONG.year == 2005) & ~gaps][0]
    wrong = LONG.assign(value=LONG.value.mask(LONG.index == row, 1.0))
    refilled = long.transform(wrong, cell_weight=1.0 * (LONG.index != row)[:, None])
    assert refilled.value[row] == pytest.approx(LONG.value[row], rel=0.01)

    rates = gaps & (LONG.indicator == "rate")
    shifted = long.sample(LONG, shift={"value": 5})[0].value - long.sample(LONG)[0].value
    assert_allclose(shifted[rates], 5)


def test_sums_and_categories_of_a_long_table():
    parts = GAPPY.assign(rate=(WHOLE.people + WHOLE.output / 1e3).mask(GAPS.rate))
    table = to_long(parts.assign(output=parts.output / 1e3))
    table["unit"] = table.indicator.str.upper()
    sides = np.where(table.country < "land 08", "east", "west")
    table["side"] = pd.Series(sides).mask(table.index % 7 == 0)
    imputer = sr.TimeSeriesImputer("year", ["country", "indicator"]).fit(table)
    filled = imputer.transform(table)
    totals = from_long(filled)
    assert_allclose(totals.people + totals.output, totals.rate, rtol=1e-6)
    assert any({"people", "output", "rate"} <= set(rule.split()) for rule in imputer.relations_)
    assert_array_equal(filled.side, sides)
    assert_array_equal(imputer.transform_proba(table, "side").idxmax(axis=1), sides)
    assert imputer.applies(table).all(axis=None)


def test_a_country_that_lacks_an_indicator_gets_it_from_its_others():
    table = GAPPY.assign(output=GAPPY.output.mask(GAPPY.country == "land 03"))
    imputer = sr.TimeSeriesImputer("year", "country")
    ratios = (imputer.fit_transform(table).output / WHOLE.output)[table.country == "land 03"]
    assert 1 / 3 < ratios.min() < ratios.max() < 3


def test_an_empty_indicator_is_named_by_its_rows():
    table = LONG.assign(value=LONG.value.mask(LONG.indicator == "rate"))
    with pytest.warns(sr.FallbackWarning, match="column 'value' at row 960, 961"):
        sr.TimeSeriesImputer("year", ["country", "indicator"]).fit_transform(table)


def test_rates_among_amounts_are_filled_as_well_as_alone():
    rng = np.random.default_rng(0)
    euros = 2e4 * np.exp(rng.normal(0.02, 0.02, (30, 30)).cumsum(axis=1))
    whole = np.vstack([euros, rng.normal(2, 1.4, (30, 30))])
    gaps = rng.random(whole.shape) < 0.15
    imputer = sr.TimeSeriesImputer(dict(enumerate(range(1990, 2020))))
    errors = np.ma.array(imputer.fit_transform(np.where(gaps, np.nan, whole)) - whole, mask=~gaps)
    assert errors[30:].std() < 1.1 * 1.4
    assert (errors[:30] / euros).std() < 0.025


def test_tiny_series_beside_huge_ones_lose_no_digits():
    rng = np.random.default_rng(0)
    whole = 10.0 ** rng.uniform(-6, 14, (40, 1)) * rng.normal(0, 1, (40, 25)).cumsum(axis=1)
    gaps = np.zeros(whole.shape, bool)
    gaps[:, 5::7] = True
    table = stack(np.where(gaps, np.nan, whole))
    imputer = sr.TimeSeriesImputer("time", "id").fit(table)
    steps = np.diff(whole).std(axis=1, keepdims=True)
    for answer in imputer.transform(table), *imputer.transform_interval(table):
        assert np.abs((answer.value.to_numpy().reshape(40, 25) - whole) / steps).max() < 5


def test_a_year_that_is_empty_across_the_header_follows_its_neighbours():
    across = to_across(WHOLE).query("indicator == 'people'").drop(columns="indicator")
    gappy = across.assign(**{"2000": np.nan, "2019": np.nan})
    for table in gappy, gappy.drop(columns="country"):
        filled = sr.TimeSeriesImputer(header_years(across)).fit_transform(table)
        assert_allclose(filled[["2000", "2019"]], across[["2000", "2019"]], rtol=0.01)


@pytest.mark.parametrize("shared", [0, 2], ids=["apart", "moving together"])
@pytest.mark.parametrize("level", [1000, -1000])
def test_a_new_series_is_filled_on_its_own_scale(shared, level):
    rng = np.random.default_rng(0)
    shocks = rng.standard_normal((5, 200)) + shared * rng.standard_normal(200)
    whole = lfilter([1], [1, -0.7], shocks) * [[1], [1], [1], [1], [30]]
    whole += [[20], [30], [40], [50], [level]]
    table = stack(np.where(rng.random(whole.shape) < 0.2, np.nan, whole))
    imputer = sr.TimeSeriesImputer("time", "id").fit(table[table.id < 4])
    new = table[table.id == 4]
    gaps = new.value.isna()
    errors = (imputer.transform(new).value - whole[4])[gaps]
    plain = (new.value.interpolate(limit_direction="both") - whole[4])[gaps]
    assert errors.pow(2).mean() < 1.02 * plain.pow(2).mean()
    low, high = (end.value for end in imputer.transform_interval(new))
    assert 0.75 < ((low < whole[4]) & (whole[4] < high))[gaps].mean() < 1
    assert bool(imputer.fitted_.layout.pivots) == bool(shared)


def test_a_causal_fill_of_a_new_series_ignores_the_future():
    imputer = sr.TimeSeriesImputer("year", "country", causal=True).fit(GAPPY[60:])
    new = GAPPY[:60]
    other = new.assign(**{name: new[name].mask(new.year > 2005, -1) for name in INDICATORS})
    early = new.year <= 2005
    assert_allclose(*(imputer.transform(x)[INDICATORS][early] for x in (new, other)), rtol=1e-9)


def test_a_shock_that_all_series_share_is_carried_into_a_gap():
    rng = np.random.default_rng(0)
    whole = 100 + (rng.normal(0, 3, 25) + rng.normal(0, 0.5, (40, 25))).cumsum(axis=1)
    gaps = (np.arange(40)[:, None] < 10) & (np.arange(25) >= 19)
    table = stack(np.where(gaps, np.nan, whole))
    filled = sr.TimeSeriesImputer("time", "id").fit_transform(table).value.to_numpy()
    assert np.sqrt(np.mean((filled.reshape(40, 25) - whole)[gaps] ** 2)) < 1.5


def test_a_long_network_is_filled_as_its_wide_table_is():
    rng = np.random.default_rng(0)
    shocks = rng.standard_normal((4, 150)) + 2 * rng.standard_normal(150)
    rows = np.where(rng.random(shocks.shape) < 0.1, np.nan, lfilter([1], [1, -0.8], shocks))
    filled = sr.TimeSeriesImputer("time", "id").fit_transform(stack(rows, [*"abcd"]))
    assert_allclose(filled.value, sr.TimeSeriesImputer().fit_transform(rows.T).T.ravel())


def test_a_long_panel_is_saved_whole_and_goes_on_from_its_last_years(tmp_path):
    past = LONG.year < 2015
    imputer = sr.TimeSeriesImputer("year", ["country", "indicator"]).fit(LONG[past])
    sr.save(imputer, tmp_path / "model")
    filled = sr.load(tmp_path / "model").transform(LONG[~past])
    pd.testing.assert_frame_equal(filled, imputer.transform(LONG[~past]))
    people = filled.indicator == "people"
    assert_allclose(filled.value[people], to_long(WHOLE).value[~past][people], rtol=0.05)


def test_a_long_panel_can_be_assessed(long):
    assert sr.assess(long, LONG).hidden_on == "runs"


@given(st.integers(0, 1000), st.floats(-30, 30))
def test_a_series_units_are_reversible_and_follow_any_change_of_unit(seed, power):
    rng = np.random.default_rng(seed)
    walks = rng.normal(0, 0.3, (6, 12, 2)).cumsum(axis=1).reshape(-1, 2)
    table = np.column_stack([np.exp(3 * walks[:, 0]), walks[:, 1]])
    timeline = Timeline.of(Stamps(np.tile(np.arange(12.0), 6)), np.repeat(np.arange(6), 12))[0]

    def scale(values):
        scales = SeriesScales.fit(values, timeline)
        units = scales.measure(values, timeline, False, Standardisation.fit(values))
        assert_allclose(units.inverse(units.forward(values)), values, rtol=1e-9)
        return units.forward(values)

    assert_allclose(np.mean(scale(table) ** 2, axis=0), 1)
    assert_allclose(scale(table * 10**power), scale(table), atol=1e-6)


@pytest.mark.parametrize("times", [5, 40])
def test_rows_across_the_header_may_be_in_any_units(times):
    rng = np.random.default_rng(0)
    whole = 10.0 ** np.linspace(-3, 13, 8)[:, None] * (20 + rng.normal(size=(8, times)).cumsum(1))
    gappy = np.where(np.eye(8, times, 1) > 0, np.nan, whole)
    filled = sr.TimeSeriesImputer(dict(enumerate(range(times)))).fit_transform(gappy)
    assert_allclose(filled, whole, rtol=0.25)


def test_series_that_never_move_give_the_screen_nothing_to_judge():
    table = stack(np.random.default_rng(0).lognormal(0, 3, (30, 1)) * np.ones(4))
    gappy = table.assign(value=table.value.mask(table.index % 7 == 0))
    assert_allclose(sr.TimeSeriesImputer("time", "id").fit_transform(gappy), table)
