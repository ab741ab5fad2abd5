"""A made-up panel of countries, years and indicators, in each of its layouts."""

import numpy as np
import pandas as pd

INDICATORS = ["people", "output", "rate"]


def countries(count=16, years=30, seed=0):
    """Return it with gaps and whole. Sizes differ a thousandfold, and output follows the rate."""
    rng = np.random.default_rng(seed)
    shape = count, years
    rate = 2 + 2 * rng.standard_normal(shape)
    growth = rng.normal(0.02, 0.01, (count, 1)) + rng.normal(0, 0.001, shape).cumsum(axis=1)
    people = np.exp(rng.uniform(11, 18, (count, 1)) + growth.cumsum(axis=1))
    output = people * np.exp(7 + (rate / 100 + rng.normal(0, 0.002, shape)).cumsum(axis=1))
    whole = pd.DataFrame(
        {
            "country": np.repeat([f"land {k:02}" for k in range(count)], years),
            "year": np.tile(1990 + np.arange(years), count),
            "people": people.ravel().round(),
            "output": output.ravel().round(),
            "rate": rate.ravel().round(3),
        }
    )
    ends = rng.integers(-6, 6, (count, 1, 3))
    ages = np.arange(years)[:, None]
    gaps = (rng.random((*shape, 3)) < 0.05) | (ages < ends - 1) | (ages > years + ends)
    gappy = whole.copy()
    gappy[INDICATORS] = whole[INDICATORS].mask(gaps.reshape(-1, 3))
    return gappy, whole


def to_long(wide):
    return wide.melt(["country", "year"], var_name="indicator")


def to_across(wide):
    across = to_long(wide).pivot(index=["country", "indicator"], columns="year", values="value")
    return across.rename(columns=str).rename_axis(columns=None).reset_index()


def from_long(long):
    wide = long.pivot(index=["country", "year"], columns="indicator", values="value")
    return wide[INDICATORS].rename_axis(columns=None).reset_index()


def from_across(across):
    return from_long(across.melt(["country", "indicator"], var_name="year").astype({"year": int}))


def header_years(across):
    return {name: int(name) for name in across.columns if name.isdigit()}
