"""A small model of every estimator under every kind of penalty and map, and what to ask of it.

The data are frozen with the answers in `releases/`, so add cases and leave these as they are.
"""

from datetime import date
from functools import partial

import numpy as np
import pandas as pd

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


def noise(*shape):
    """Of variance 1, and the same in every version of NumPy, which a generator's is not."""
    return (np.sqrt(2) * np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2)).reshape(shape)


def with_gaps(array):
    return np.where(noise(*array.shape[::-1]).T > 1.2, np.nan, array)


FACTORS = noise(12, 2)
SQUARE = FACTORS @ FACTORS.T + 0.05 * noise(12, 12)
EVERY_PAIR = np.argwhere(np.ones((12, 12)))
PAIRS = np.argwhere(~np.isnan(with_gaps(SQUARE)))
TABLE = (
    pd.DataFrame(with_gaps(SQUARE[:, :5] * [1, 10, 100, 1, 1])).add_prefix("x").assign(c=7, t="a")
)
CURVE = with_gaps(np.exp(noise(150, 1) * [1, -1, 0] + noise(150, 1) ** 2 * [0, 0, 1]))
CURVE = CURVE[~np.isnan(CURVE).all(axis=1)] + 0.05 * noise(150, 3)[~np.isnan(CURVE).all(axis=1)]
CUBE = with_gaps(np.multiply.outer(SQUARE[:5, :4], [1, 2, 3]) + 0.05 * noise(5, 4, 3))
DESIGN, MATRICES = noise(30, 4), noise(40, 4, 4)
COEFFICIENTS = FACTORS[:4] @ FACTORS[:4].T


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
    return sr.LowRankImputer(penalty, tol=1e-3, **settings).fit(table)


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


def answers(case, model):
    """Its case's answers, and what every estimator tells of its fit."""
    figures = [model.rank_, model.n_iter_, model.converged_, model.gap_, model.validation_rmse_]
    asked = {"figures": figures, **CASES[case][1](model)}
    return {name: np.asarray(values, float) for name, values in asked.items()}
