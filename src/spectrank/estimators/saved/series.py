"""The stored names of a model in time, and the shapes that its arrays must have."""

import numpy as np

from ...storage.records import Record, Stored
from ..series.imputer import TimeSeriesImputer
from . import mixed
from .shapes import Check, expect, expect_positions
from .table import TABLE_FIT, check_table

ESTIMATORS: dict[str, Stored] = {
    "TimeSeriesImputer": Stored(
        TimeSeriesImputer, **TABLE_FIT, schedule="schedule_", dynamics="dynamics_"
    ),
}


def _autoregression(record: Record, width: int) -> None:
    lags, counts = record["lags"], record["counts"]
    expect(record, lags=(None,), counts=(None,), slopes=(len(counts), len(lags), width, width))
    expect(record, intercepts=(len(counts), width), covariances=(len(counts), width, width))
    expect_positions(record, "lags", 2**31)
    expect_positions(record, "counts", len(lags) + 1)
    ascends = (np.diff(lags) > 0).all() and (np.diff(counts) > 0).all()
    if not (ascends and (lags[0], counts[0], counts[-1]) == (0, 1, len(lags))):
        raise ValueError(
            "autoregression.lags must ascend from 0, and its counts from 1 to them all"
        )


def _dynamics(record: Record, width: int) -> None:
    if record.kind == "interpolation":
        expect(record, step_variances=(width,))
    elif record.kind == "own_pasts":
        expect(record, classes=(width,))
        expect_positions(record, "classes", len(record["models"]))
        for model in record["models"]:
            _autoregression(model, 1)
    elif record.kind == "dynamic_factors":
        expect(record, loadings=(width, None), scales=(width,))
        _autoregression(record["factors"], record["loadings"].shape[1])
        _dynamics(record["rest"], width)
    else:
        _autoregression(record, width)


def _series(fitted: Record) -> None:
    schedule, ensemble = fitted["schedule"], fitted["dynamics"]
    check_table(fitted, 3 if ensemble else 2)
    if not ensemble:
        return
    varying = int(np.count_nonzero(fitted["model"]["columns"]["scales"] > 0))
    expect(ensemble, weights=(len(ensemble["models"]) + 1, varying), periods=(None,))
    if schedule["recent"] is not None:
        expect(schedule, recent=(None, 3 + varying))
    width = 1 if schedule["across"] else varying
    for model in ensemble["models"]:
        expect(model, means=(width,), offsets=(None, width), scales=(width,))
        _dynamics(model["dynamics"], width)
        if model["log_scale"]:
            mixed.check_log_scale(model["log_scale"], width)


CHECKS: dict[str, Check] = {"TimeSeriesImputer": _series}
