"""A small model of every estimator under every kind of penalty and map, and what to ask of it.

The answers are frozen in `releases/`, so add cases and leave these as they are. Later code asks its
questions of the stored models, and fits only the cases in `REFITTED`.
"""

from datetime import date, datetime, timedelta, timezone
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import released_inputs as data
from released_inputs import (
    COEFFICIENTS,
    CUBE,
    CURVE,
    DESIGN,
    EVERY_PAIR,
    FACTORS,
    MATRICES,
    PAIRS,
    SQUARE,
    TABLE,
    noise,
    with_gaps,
)
from studies import bodies, hide, prices, spending, survey, visits, winds

import spectrank as sr

PENALTIES = {
    "auto": "auto",
    "trace": sr.Trace(0.5),
    "elastic-net": sr.ElasticNet(0.4, 0.05),
    "berhu": sr.Berhu(0.4, 2.0),
    "ksupport": sr.KSupport(0.05, 1.5),
    "hypentropy": sr.Hypentropy(1e-3),
    "entropy": sr.Entropy(1e-3),
}


def ask_table(model, table=TABLE):
    answers = [model.transform(table), *model.transform_interval(table, 0.8)]
    numbers = [np.asarray(each)[:, model.columns_] for each in answers]
    return {"fills": numbers[0], "intervals": numbers[1:], "mean": model.mean_}


def ask_log(model, name=int):
    pairs = [(name(row), col) for row, col in [*EVERY_PAIR[::5].tolist(), (99, 0), (0, 99)]]
    model.set_params(unseen="ignore")
    features = {"row_features": {name(50): [0.5, "odd"]}} if name is not int else {}
    wider = model.fold_in([(name(50), 0), (name(50), 3)], [1.0, -1.0], **features)
    ranked = model.recommend(name(1), 3), model.similar_columns(2, 3), wider.recommend(name(50), 3)
    return {
        "predictions": model.predict(pairs),
        "intervals": model.predict_interval(pairs, 0.8),
        "rankings": np.concatenate(ranked),
        "scores": np.concatenate([ranking.scores for ranking in ranked]),
        "new row": wider.predict_interval([(name(50), 1)]),
    }


def ask_tensor(model):
    model.set_params(random_state=1)  # A fresh fit would then give other answers.
    return {
        "fills": model.transform(CUBE),
        "intervals": model.transform_interval(CUBE, 0.8),
        "tucker": model.tucker_.to_dense(),
    }


def ask_regressor(model, inputs):
    predictions = model.predict(inputs[:5])
    return {"predictions": [predictions.real, predictions.imag]}


def day(row):
    return date.fromordinal(738_000 + row)


def fit_table(penalty, table=TABLE, **settings):
    return sr.LowRankImputer(penalty, tol=1e-3, fill_categories=False, **settings).fit(table)


def fit_log(penalty, **settings):
    return sr.MatrixCompletion(penalty, tol=1e-3, **settings).fit(PAIRS, SQUARE[tuple(PAIRS.T)])


def fit_log_with_features():
    pairs = [(day(row), col) for row, col in PAIRS.tolist()]
    rows = {day(k): [FACTORS[k % 12, 0], "odd" if k % 2 else "even"] for k in range(14)}
    model = sr.MatrixCompletion(tol=1e-3, bounds=(-3, None))
    return model.fit(pairs, SQUARE[tuple(PAIRS.T)], row_features=rows, col_features=FACTORS)


def fit_tensor(penalty):
    return sr.TensorImputer(penalty, tol=1e-3).fit(CUBE)


def fit_tasks(penalty):
    targets = with_gaps(DESIGN @ COEFFICIENTS + 0.1 * noise(4, 30).T + 2)
    return sr.MultiTaskRegressor(penalty, tol=1e-3).fit(DESIGN, targets)


def fit_trace(penalty, phase=1):
    y = np.tensordot(MATRICES, COEFFICIENTS) + 0.1 * noise(40) + 2
    return sr.TraceRegressor(penalty, True, tol=1e-3).fit(MATRICES, phase * y)


ask_trace = partial(ask_regressor, inputs=MATRICES)
CASES = {
    f"{estimator}-{name}": (partial(fit, penalty), ask)
    for estimator, fit, ask, refused in [
        ("table", fit_table, ask_table, ["entropy"]),
        ("log", fit_log, ask_log, []),
        ("tensor", fit_tensor, ask_tensor, ["hypentropy", "entropy"]),
        ("tasks", fit_tasks, partial(ask_regressor, inputs=DESIGN), []),
        ("matrices", fit_trace, ask_trace, []),
    ]
    for name, penalty in PENALTIES.items()
    if name not in refused
} | {
    "table-mixtures": (partial(fit_table, "auto", CURVE), partial(ask_table, table=CURVE[:30])),
    "table-factors": (partial(fit_table, "auto", max_rank=2, bounds=(-1, None)), ask_table),
    "table-refit": (partial(fit_table, "berhu", refit=True), ask_table),
    "log-features": (fit_log_with_features, partial(ask_log, name=day)),
    "log-unbiased": (partial(fit_log, "auto", biases=None), ask_log),
    "matrices-complex": (partial(fit_trace, "trace", 1 + 1j), ask_trace),
}


def ask_suspects(model):
    return {
        "suspects": model.outliers_,
        "suspects' values": [model.outlier_values_, model.outlier_expected_],
    }


def ask_rows(model, table, **given):
    """The fills and intervals of the numeric gaps, and what the fit says that it found."""
    tables = [model.transform(table, **given), *model.transform_interval(table, 0.8, **given)]
    known, *numbers = (np.asarray(x)[:, model.columns_].astype(float) for x in [table, *tables])
    gaps = np.isnan(known)
    return ask_suspects(model) | {
        "fills": numbers[0][gaps],
        "intervals": [end[gaps] for end in numbers[1:]],
        "kinds": list(model.kinds_.values()),
        "relations": model.relations_,
    }


def ask_levels(model, table):
    asked = ask_rows(model, table)
    filled = pd.DataFrame(model.transform(table))
    for name, levels in model.levels_.items():
        asked[f"levels of {name}"] = levels
        asked[f"fills of {name}"] = filled[name].tolist()
        asked[f"probabilities of {name}"] = model.transform_proba(table, name)
    return asked


def ask_series(model, table):
    """About the start of the fitted table, and about rows that carry on from its end."""
    asked = ask_rows(model, table[:20]) | {"seasons": model.seasons_, "step": [model.step_]}
    if model.uses_time_ and isinstance(table.index, pd.DatetimeIndex):
        later = table[:3].shift(len(table), freq="h").copy()
        later.iloc[0] = np.nan
        asked["later fills"] = ask_rows(model, later)["fills"]
    return asked


def ask_ratings(model):
    pairs = data.RATED[::15]
    ranked = model.recommend(1, 3, exclude_seen=False)
    wider = model.fold_in([(50, 0), (50, 3), (2, 5)], [1, 0, 1])
    return ask_suspects(model) | {
        "predictions": model.predict(pairs),
        "intervals": model.predict_interval(pairs, 0.8),
        "rankings": ranked,
        "scores": ranked.scores,
        "more entries": wider.predict([(50, 1), (2, 1)]),
    }


def ask_times(model):
    pairs = [(hour(row), f"sensor {col}") for row, col in PAIRS[::9].tolist()]
    return {
        "predictions": model.predict(pairs),
        "ids": [each.isoformat() for each in model.row_ids_],
        "rankings": model.recommend(hour(3), 3, exclude_seen=False),
    }


def ask_zoned_frame(model):
    return {"predictions": model.predict(zoned_frame()[::9])}


def ask_ranker(model):
    ranked = [
        *model.recommend([2, 4], 3),
        model.recommend_for([1, 4], 3),
        model.similar_columns(2, 3),
        model.explain(0, 3, 2),
    ]
    return {
        "figures": [model.validation_ndcg_],
        "popularity": model.popularity_,
        "predictions": model.predict([(0, 1), (2, 5), (7, 7)]),
        "rankings": np.concatenate(ranked),
        "scores": np.concatenate([ranking.scores for ranking in ranked]),
    }


def ask_parts(model):
    return {"low rank": model.low_rank_.to_dense(), "errors": model.sparse_.toarray()}


def ask_array(model, array, **given):
    gaps = np.isnan(array)
    return ask_suspects(model) | {
        "fills": model.transform(array, **given)[gaps],
        "intervals": [end[gaps] for end in model.transform_interval(array, 0.8, **given)],
    }


def hour(row):
    return datetime(2024, 3, 1, row, tzinfo=timezone(timedelta(hours=1)))


def zoned_frame():
    """Pairs whose rows are hours in Paris, through the night on which the clocks go back."""
    hours = pd.date_range("2024-10-26 22:00", periods=12, freq="h", tz="Europe/Paris")
    return pd.DataFrame({"when": hours[PAIRS[:, 0]], "sensor": PAIRS[:, 1]})


def table_case(table, ask=ask_rows, rows=None, given=None, fill_categories=False, **settings):
    """A fit to a table with what is `given` of its cells, and questions about some `rows`."""

    def fit():
        model = sr.LowRankImputer(tol=1e-3, fill_categories=fill_categories, **settings)
        return model.fit(table, **given or {})

    return fit, partial(ask, table=table[:20] if rows is None else rows)


def ask_weighted(model, table):
    return ask_rows(model, table, cell_weight=data.PRECISIONS[: len(table)])


def ask_limited(model, table):
    return ask_rows(model, table, limits=(None, 4.2))


def series_case(table, **settings):
    def fit():
        return sr.TimeSeriesImputer(fill_categories=False, **settings).fit(table)

    return fit, partial(ask_series, table=table)


def ratings_case(values, weights=None, **settings):
    def fit():
        cells = tuple(data.RATED.T)
        model = sr.MatrixCompletion(tol=1e-3, **settings)
        given = None if weights is None else weights[cells]
        return model.fit(data.RATED, values[cells], sample_weight=given)

    return fit, ask_ratings


def array_case(array, **settings):
    def fit():
        return sr.TensorImputer(tol=1e-3, **settings).fit(array)

    return fit, partial(ask_array, array=array)


def fit_times():
    pairs = [(hour(row), f"sensor {col}") for row, col in PAIRS.tolist()]
    return sr.MatrixCompletion(sr.Trace(0.5), tol=1e-3).fit(pairs, SQUARE[tuple(PAIRS.T)])


def fit_zoned_frame():
    return sr.MatrixCompletion(sr.Trace(0.5), tol=1e-3).fit(zoned_frame(), SQUARE[tuple(PAIRS.T)])


def fit_ranker(rows, columns, liked=None):
    pairs = data.choices(rows, columns)
    return sr.Ranker(liked).fit(pairs, None if liked is None else 1 + pairs.sum(axis=1) % 5)


def fit_low_rank_ranker():
    with patch("spectrank.estimators.ranking.learning.MOST_EXACT", 5):  # As for a huge log.
        return fit_ranker(45, 18)


def fit_parts():
    matrix = np.outer(2 + noise(14), 2 + noise(10))
    return sr.RobustPCA().fit(data.spoiled(data.punched(matrix), (3, 4)))


KINDS = {"size": ["small", "medium", "large"], "note": "ignore"}
GROSS = data.spoiled(data.MEASURES, (5, 1))
# The second error is within the column's range, so only the rest of its row gives it away.
NEW_ERRORS = np.array([[0.5, 70, np.nan, 0.4], [-2, 2, np.nan, -2], [np.nan, 0.2, 0.1, 0.3]])
# A row far out, where a model that is linear in the amounts would go below zero.
FAR_AMOUNTS = np.vstack([data.amounts()[:20], [np.nan, np.nan, 3]])
BLOCK = data.related(30, 4).reshape(6, 5, 4)
CASES |= {
    "table-levels": table_case(data.mixed(), ask_levels, fill_categories=True, kinds=KINDS),
    "table-forests": table_case(
        data.waves(), ask_levels, data.waves()[:40], fill_categories=True, kinds={2: "category"}
    ),
    "table-amounts": table_case(data.amounts(), rows=FAR_AMOUNTS),
    "table-clusters": table_case(
        hide(visits(20), 0.2, ["height_cm", "sex", "score"]), fill_categories=True
    ),
    "table-conditions": table_case(hide(survey(150), 0.1).assign(empty=np.nan)),
    "table-relations": table_case(hide(pd.concat([prices(120), bodies(120)], axis=1), 0.05)),
    "table-zeros": table_case(hide(spending(150), 0.1, ["spend"])),
    "table-angles": table_case(
        hide(winds(500, 100), 0.2, ["vane"]), kinds={"vane": "angle", "mast": "angle"}
    ),
    "table-sums": table_case(data.sums(), max_rank=1),
    "table-suspects": table_case(GROSS, rows=np.vstack([GROSS[:10], NEW_ERRORS]), max_rank=1),
    "table-weights": table_case(
        data.MEASURES, ask_weighted, given={"cell_weight": data.PRECISIONS}, max_rank=1
    ),
    "table-limits": table_case(
        data.UNDETECTED, ask_limited, given={"limits": (None, 4.2)}, max_rank=1
    ),
    "table-soft-limit": table_case(data.UNDETECTED, given={"limits": "low"}, max_rank=1),
    "table-squared": table_case(data.MEASURES, penalty=sr.Trace(2), loss=sr.Squared()),
    "table-huber": table_case(GROSS, penalty=sr.Trace(2), loss=sr.Huber(1.0)),
    "table-poisson": table_case(data.punched(data.COUNTS), loss="poisson"),
    "table-logistic": table_case(data.punched(data.VOTES), loss="logistic"),
    "table-linked-ridge": table_case(
        data.punched(data.VOTES), penalty=sr.Trace(1), loss="logistic"
    ),
    "series-causal": series_case(data.hourly(np.exp(data.smooth(72, 1) / 3)), causal=True),
    "series-panel": series_case(data.panel(), time="day", group="site"),
    "series-factors": series_case(data.hourly(data.network())),
    "series-walk": series_case(data.hourly(data.normal(20, 1).cumsum(axis=0))),
    "series-seasons": series_case(data.hourly(data.SEASONAL)),
    "series-timeless": series_case(data.hourly(data.related(20, 3, 0.1))),
    "log-suspects": ratings_case(data.spoiled(data.RATINGS, tuple(data.RATED[40]))),
    "log-weights": ratings_case(data.RATINGS, np.exp(data.normal(10, 20).T)),
    "log-logistic": ratings_case(data.VOTES, loss="logistic"),
    "log-poisson": ratings_case(data.COUNTS, penalty=sr.Trace(3), loss="poisson"),
    "log-negative-binomial": ratings_case(data.COUNTS, loss=sr.NegativeBinomial(3)),
    "log-times": (fit_times, ask_times),
    "log-zoned-frame": (fit_zoned_frame, ask_zoned_frame),
    "tensor-suspects": array_case(data.spoiled(data.punched(BLOCK), (1, 2, 3))),
    "tensor-poisson": array_case(data.punched(np.floor(np.exp(BLOCK + 1))), loss="poisson"),
    "ranker-columns": (partial(fit_ranker, 45, 12), ask_ranker),
    "ranker-rows": (partial(fit_ranker, 12, 30, liked=3), ask_ranker),
    "ranker-low-rank": (fit_low_rank_ranker, ask_ranker),
    "robust-pca": (fit_parts, ask_parts),
}
# One quick case of each estimator, whose fitted attributes are part of the interface.
REFITTED = [case for case in CASES if case.endswith("-trace")]
REFITTED += ["series-timeless", "ranker-columns", "robust-pca"]


def answers(case, model):
    """Its case's answers as arrays of numbers or of text, and what a solver tells of its fit."""
    asked = CASES[case][1](model)
    if not isinstance(model, sr.Ranker):
        figures = model.rank_, model.n_iter_, model.converged_, model.gap_, model.validation_rmse_
        asked = {"figures": figures, **asked}
    arrays = {name: np.asarray(values) for name, values in asked.items()}
    return {name: x if x.dtype.kind == "U" else x.astype(float) for name, x in arrays.items()}
