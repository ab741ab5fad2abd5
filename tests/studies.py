"""Simulated studies, each as a whole table. `hide` makes the gaps."""

import numpy as np
import pandas as pd


def hide(table, share, columns=None, seed=1):
    """The table without a share of the cells in some columns, or in all."""
    gaps = np.random.default_rng(seed).random(table.shape) < share
    return table.mask(gaps & table.columns.isin(columns or table.columns))


def visits(patients=60, seed=0):
    rng = np.random.default_rng(seed)
    is_male = rng.random(patients) < 0.5
    each = pd.DataFrame(
        {
            "patient_id": 1000 + np.arange(patients),
            "height_cm": np.rint(rng.normal(164 + 12 * is_male, 7)),
            "sex": np.where(is_male, "M", "F"),
            "score": rng.normal(50, 10, patients),
        }
    )
    table = each.loc[each.index.repeat(4)].reset_index(drop=True)
    table.insert(1, "visit", np.tile([1, 2, 3, 4], patients))
    table["score"] = (table.score + rng.normal(0, 2.5, len(table))).round(1)
    return table


def schools(count=60, size=20, seed=0):
    """Pupils' scores have a variance of 4 between schools, and of 9 within them."""
    rng = np.random.default_rng(seed)
    school = np.repeat(rng.permutation(9000)[:count] + 1000, size)
    wealth = np.repeat(rng.normal(size=count), size)
    ses = 0.5 * wealth + rng.normal(size=count * size)
    score = np.repeat(rng.normal(0, 2, count), size) + 2 * ses + rng.normal(0, 3, count * size)
    return pd.DataFrame({"school": school, "wealth": wealth, "ses": ses, "score": score})


def survey(rows=400, seed=0):
    """Only smokers are asked how much, and every man has had no pregnancy."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 70, rows).round()
    smokes, is_male = rng.random((2, rows)) < [[0.4], [0.5]]
    return pd.DataFrame(
        {
            "age": age,
            "pressure": (100 + 0.5 * age + 5 * smokes + rng.normal(0, 8, rows)).round(),
            "smoker": np.where(smokes, "yes", "no"),
            "cigarettes": np.where(smokes, np.rint(rng.gamma(6, 2.5, rows)), np.nan),
            "sex": np.where(is_male, "M", "F"),
            "pregnancies": np.where(is_male, 0, rng.poisson(age / 20)),
        }
    )


def prices(days=250, seed=0):
    rng = np.random.default_rng(seed)
    close = 100 + rng.normal(0, 1.5, days).cumsum()
    start = np.append(100, close[:-1]) + rng.normal(0, 0.3, days)
    high = np.maximum(start, close) + np.abs(rng.normal(0, 0.7, days))
    low = np.minimum(start, close) - np.abs(rng.normal(0, 0.7, days))
    return pd.DataFrame({"Open": start, "High": high, "Low": low, "Close": close}).round(2)


def bodies(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 9, rows).round(1)
    weight = (np.exp(rng.normal(3.2, 0.16, rows)) * (height / 100) ** 2).round(1)
    bmi = (weight / (height / 100) ** 2).round(1)
    age = rng.uniform(20, 70, rows).round()
    return pd.DataFrame({"age": age, "weight": weight, "height": height, "bmi": bmi})


def spending(rows=800, seed=0):
    rng = np.random.default_rng(seed)
    income, age = rng.normal(size=(2, rows))
    spends = income + rng.normal(size=rows) > 0.47
    amounts = np.exp(3 + 0.5 * age + 0.7 * rng.normal(size=rows)).round(2)
    return pd.DataFrame({"income": income, "age": age, "spend": spends * amounts})


def winds(spread=35, rows=400, seed=0):
    """Two vanes that lie about north, and a pressure that goes with the wind from the east."""
    rng = np.random.default_rng(seed)
    wind = rng.normal(0, spread, rows)
    return pd.DataFrame(
        {
            "vane": np.rint(wind + rng.normal(0, 8, rows)) % 360,
            "mast": np.rint(wind + rng.normal(0, 8, rows)) % 360,
            "pressure": np.sin(np.radians(wind)) + rng.normal(0, 0.3, rows),
        }
    )
