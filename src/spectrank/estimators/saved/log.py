"""The stored names of a log's model, and the shapes that its arrays must have."""

import numpy as np

from ...storage.records import Record, Stored
from ..log.completion import MatrixCompletion
from .common import MATRIX_FIT
from .shapes import (
    Check,
    check_calibration,
    check_compressed,
    check_estimate,
    check_factor_prior,
    check_posterior,
    check_row_ridge,
    check_suspects,
    expect,
)

ESTIMATORS: dict[str, Stored] = {
    "MatrixCompletion": Stored(MatrixCompletion, **MATRIX_FIT, model="log_"),
}


def _fitted_side(record: Record, count: int, rank: int, others: int) -> None:
    pattern, groups = record["design"]["pattern"], record["design"]["components"]
    check_posterior(record["posterior"], count, rank)
    expect(pattern, projection=(others, len(groups[0]["mean"]) - 1))
    for group in groups:
        expect(group, loadings=(len(group["mean"]), None))
    widths = [group["loadings"].shape[1] for group in groups if group["loadings"].size]
    check_factor_prior(record["prior"], rank, widths)


def _log(fitted: Record) -> None:
    model, estimate = fitted["model"], fitted["result"]["estimate"]
    rows, cols = (len(model[side]["vocabulary"]["ids"]) for side in ("rows", "cols"))
    rank, inference, seen = model["rows"]["factors"].shape[1], model["inference"], model["seen"]
    for axis, each in (model["rows"], (rows + 1,)), (model["cols"], (cols + 1,)):
        expect(axis, factors=(*each, rank), biases=each, counts=each, groups=each)
    check_estimate(fitted, None, int(np.count_nonzero(model["cols"]["counts"])))
    check_compressed(seen, rows + 1, cols)
    check_suspects(model, rows, cols)
    check_calibration(model["calibration"], 3 if inference.kind == "row_ridge" else 2, 1)
    if inference.kind == "row_ridge":
        check_row_ridge(inference, cols)
    else:
        _fitted_side(inference["rows"], rows + 1, rank, estimate["Vt"].shape[1])
        _fitted_side(inference["cols"], cols + 1, rank, len(estimate["U"]))


CHECKS: dict[str, Check] = {"MatrixCompletion": _log}
