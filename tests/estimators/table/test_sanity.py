"""The checks of the sweep over real tables, on generated tables with the same awkward columns."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit
from table_checks import Imputation, MaskedTable

import spectrank as sr

pytestmark = pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")


def redundant(rng, z):
    """A copy, a rescaled copy, and one category both as a word and as numbers."""
    side = z + rng.normal(size=len(z)) > 0
    high = (60 + 10 * z).round()
    words = np.where(side, "high", "low")
    return {"high": high, "again": high, "metric": high / 1.8, "side": words, "flag": side * 1.0}


def nearly_constant(rng, z):
    rare = rng.random(len(z)) < 0.04
    return {"fixed": np.full(len(z), 35.9), "rare": rare * 1.0, "full": np.where(z < -1.8, 92, 100)}


def skewed(rng, z):
    amount = np.exp(1.2 * z + 0.5 * rng.normal(size=len(z)))
    return {"amount": amount, "visits": rng.poisson(np.exp(z)), "rain": np.maximum(z - 0.5, 0)}


def grouped(rng, z):
    group = rng.integers(6, size=len(z))
    level = rng.uniform(5, 80, 6)[group]
    names = np.array(list("abcdef"))[group]
    return {"site": names, "stratum": group + 1, "area": level, "crop": level * expit(z)}


def ranks(rng, z):
    return {"rank": np.argsort(np.argsort(z)) + 1, "serial": np.arange(1, len(z) + 1)}


def generated(parts, rows, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    columns = {"score": 50 + 12 * (z + rng.normal(size=rows)), "change": z + rng.normal(size=rows)}
    for part in parts:
        columns |= part(rng, z)
    return MaskedTable(pd.DataFrame(columns), seed)


PARTS = [redundant, nearly_constant, skewed, grouped, ranks]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(PARTS), min_size=2, max_size=3, unique=True),
    st.sampled_from([70, 250]),
    st.integers(0, 1000),
)
def test_no_value_is_changed_far_or_of_the_wrong_sign(parts, rows, seed):
    """Errors and coverage rest on a few hidden cells, so some seeds fail those checks by chance."""
    table = generated(parts, rows, seed)
    faults = table.faults(Imputation.by(sr.LowRankImputer(), table.seen))
    assert [fault for fault in faults if fault.startswith(("changed", "no ", "far", "neg"))] == []


@pytest.mark.parametrize("parts", list(combinations(PARTS, 2)))
def test_awkward_columns_together_pass_every_check(parts):
    """One cell can decide the squared error of a log-normal column, so its logs are judged."""
    table = generated(parts, 250, 0)
    found = Imputation.by(sr.LowRankImputer(), table.seen)
    assert [fault for fault in table.faults(found) if not fault.endswith("error in amount")] == []
    if skewed in parts:
        logs = np.log(table.whole.amount)
        assert (np.log(found.filled.amount) - logs)[table.hidden.amount].std() < 0.7 * logs.std()


@pytest.mark.parametrize("part", PARTS)
def test_new_rows_like_the_fitted_ones_give_nothing_absurd(part):
    table = generated([part], 300, 0)
    imputer = sr.LowRankImputer().fit(table.seen[::2])
    ends = imputer.transform_interval(table.seen)
    found = Imputation(imputer.transform(table.seen), ends, imputer.sample(table.seen, 4))
    assert table.faults(found) == []


def test_redundant_columns_leave_the_draws_as_wide_as_the_data():
    """A draw that was only cut short would still be too wide."""
    table = generated([redundant], 150, 1)
    gaps, truth = table.hidden.score, table.whole.score
    draws = np.array(
        [each.score[gaps] for each in sr.LowRankImputer().fit(table.seen).sample(table.seen, 100)]
    )
    assert draws.std(axis=0).max() < 1.3 * truth.std()
    assert draws.mean() == pytest.approx(truth[gaps].mean(), abs=0.4 * truth.std())


def spoilt(table, name, value):
    filled = table.whole.astype({name: float})
    filled.loc[table.hidden[name].idxmax(), name] = value
    return filled


def test_the_checks_find_each_fault():
    table = generated([ranks], 300, 0)
    whole = table.whole

    def faults(*answers, **more):
        return " ".join(table.faults(Imputation(*answers, **more)))

    assert faults(whole, (whole, whole), [whole], 5) == ""
    assert "far fill of 650 in rank" in faults(spoilt(table, "rank", 650))
    assert faults(whole, draws=[spoilt(table, "rank", 650)]) == ""
    assert faults(whole, draws=[spoilt(table, "rank", 1300)]) == "far draw of 1300 in rank"
    assert faults(spoilt(table, "rank", -1)) == "negative fill in rank"
    assert faults(spoilt(table, "rank", np.nan)) == "no fill in rank"
    assert "changed score" in faults(whole.assign(score=whole.score + 1e-9))
    assert "times the mean's error in rank" in faults(table.seen.fillna(whole.max()))
    assert faults(whole, (table.seen.fillna(whole.mean()), whole)).startswith("coverage of 0.")
    assert faults(whole, suspects=20) == "20 suspects"
    assert table.error(table.seen.fillna(table.seen.mean())) == pytest.approx(1)


def test_the_energy_distance_is_that_of_its_formula():
    table = generated([grouped], 40, 0)
    other = table.seen.ffill().bfill()
    x, y = (pd.get_dummies(each).to_numpy(float) for each in (table.whole, other))
    x, y = x / x.std(axis=0), y / x.std(axis=0)
    expected = 20 * (2 * cdist(x, y).mean() - cdist(x, x).mean() - cdist(y, y).mean())
    assert table.energy_distance([other]) == pytest.approx(expected, rel=1e-5)
