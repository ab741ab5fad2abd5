"""Every pair of features in one call: each still does its work, or the call is refused.

One table has work for them all, in columns of their own. A feature that is off leaves its columns
plain, so that each check is of its own feature.
"""

from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from referees import rmse

import spectrank as sr

ROWS, LIMIT, CEILING = 240, 0.6, 0.5
pytestmark = pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")


class Study:
    """A table with work for some `features`, and an imputer that is fitted to it with those."""

    def __init__(self, features):
        rng = np.random.default_rng(0)
        self.features = features
        shared, first, second = rng.normal(size=(3, ROWS))
        species = np.where(shared > 0, "crow", "wren")
        self.whole = pd.DataFrame(
            {
                "gauge": shared + 0.1 * rng.normal(size=ROWS),
                "twin": shared + 0.1 * rng.normal(size=ROWS),
                "metal": np.exp(shared + 0.3 * rng.normal(size=ROWS)),
                "free": rng.normal(size=ROWS),
            }
        )
        if "categories" in features:
            self.whole["species"] = species
            self.whole["nest"] = rng.choice(["reed", "oak"], ROWS)
            self.whole["height"] = 10.0 * (self.whole.nest == "oak") + rng.normal(size=ROWS)
        if "sums" in features:
            self.whole = self.whole.assign(a=first, b=second, total=first + second)
        if "time" in features:
            self.whole["tide"] = np.sin(np.arange(ROWS) / 7)
        self.gaps = pd.DataFrame(rng.random(self.whole.shape) < 0.12, columns=self.whole.columns)
        self.gaps["metal"] = (self.whole.metal < LIMIT) & ("limits" in features)
        self.gaps["gauge"] = False
        self.gaps["nest"] = False
        self.gaps = self.gaps[self.whole.columns]
        self.table = self.whole.mask(self.gaps)
        self.given = {}
        self.is_garbled = (np.arange(ROWS) % 3 == 0) & ("weights" in features)
        if "weights" in features:
            self.table.loc[self.is_garbled, "gauge"] = 2 * rng.normal(size=ROWS)[self.is_garbled]
            numbers = self.table.select_dtypes("number")
            weights = pd.DataFrame(100.0, numbers.index, numbers.columns)
            weights.loc[self.is_garbled, "gauge"] = 0.01
            self.given["cell_weight"] = weights
        if "limits" in features:
            self.given["limits"] = None, {"metal": LIMIT}
        settings = {"bounds": {"free": (-CEILING, CEILING)}} if "bounds" in features else {}
        settings |= {"loss": "squared"} if "loss" in features else {}
        estimator = sr.TimeSeriesImputer if "time" in features else sr.LowRankImputer
        self.imputer = estimator(**settings).fit(self.table, **self.given)

    @cached_property
    def answers(self):
        """The fill, or else some draws."""
        if "draws" in self.features:
            return self.imputer.sample(self.table, 6, **self.given)
        return [self.imputer.transform(self.table, **self.given)]

    def at_gaps(self, name, rows=True):
        rows = self.gaps[name] & rows
        return np.array([answer[name][rows] for answer in self.answers]), self.whole[name][rows]

    def error(self, name, rows=True):
        answers, truth = self.at_gaps(name, rows)
        return rmse(answers.mean(axis=0), truth.to_numpy())

    def check_weights(self):
        """A vague value misleads neither the fit nor its own row."""
        assert self.error("twin", ~self.is_garbled) < 0.25
        assert self.error("twin", self.is_garbled) < 0.75
        if "limits" in self.features:
            answers, truth = self.at_gaps("metal", ~self.is_garbled & self.gaps.twin.eq(False))
            assert np.corrcoef(answers.mean(axis=0), truth)[0, 1] > 0.6
        if "categories" in self.features:
            answers, truth = self.at_gaps("species", self.is_garbled)
            assert np.mean(answers == truth.to_numpy()) > 0.75

    def check_limits(self):
        answers, truth = self.at_gaps("metal")
        assert 0 < answers.min() <= answers.max() <= LIMIT
        assert answers.mean() == pytest.approx(truth.mean(), rel=0.12)

    def check_categories(self):
        answers, truth = self.at_gaps("species")
        assert np.mean(answers == truth.to_numpy()) > 0.8
        assert self.error("height") < 1.6

    def check_sums(self):
        for answer in self.answers:
            assert np.abs(answer.a + answer.b - answer.total).max() < 1e-6

    def check_bounds(self):
        assert np.abs(self.at_gaps("free")[0]).max() <= CEILING
        ends = self.imputer.transform_interval(self.table, **self.given)
        assert [end.free[self.gaps.free].abs().max() for end in ends] == [CEILING] * 2

    def check_loss(self):
        """Squared error takes every value at its word."""
        spoiled = self.table.copy()
        spoiled.loc[spoiled.free.first_valid_index(), "free"] = 1e4
        assert len(self.imputer.fit(spoiled, **self.given).outliers_) == 0
        assert self.imputer.mean_[3] > 30

    def check_time(self):
        assert self.error("tide") < 0.1

    def check_draws(self):
        answers, truth = self.at_gaps("twin", ~self.is_garbled)
        spread = answers.std(axis=0, ddof=1).mean()
        assert 0.6 < spread / rmse(answers.mean(axis=0), truth.to_numpy()) < 1.5


FEATURES = "weights", "limits", "categories", "sums", "bounds", "time", "draws", "loss"


@pytest.mark.usefixtures("one_fold")
@pytest.mark.parametrize("pair", list(combinations(FEATURES, 2)), ids=" and ".join)
def test_each_of_two_features_does_its_work(pair):
    if set(pair) == {"time", "loss"}:
        with pytest.raises(TypeError, match="loss"):
            Study(pair)
        return
    study = Study(pair)
    for feature in pair:
        getattr(study, f"check_{feature}")()
