"""Checks that a saved model's arrays agree with each other, since the kernels check no bounds.

They read records of the current version, so they use the stored names.
"""

import numpy as np

from ...storage.records import Record


def check_shapes(fitted: Record) -> None:
    """Raise `ValueError`, naming the array, unless an estimator's fitted state is consistent."""
    if "feature_names" in fitted.fields:
        _expect(fitted, feature_names=(fitted["n_features"],))
    _CHECKS[fitted.kind](fitted)


def _expect(record: Record, **shapes: tuple[int | None, ...]) -> None:
    """Check the shapes of some fields. None stands for any length."""
    for name, shape in shapes.items():
        _same(f"{record.kind}.{name}", np.shape(record[name]), shape)


def _optional(record: Record, length: int, *names: str) -> None:
    """Check the lengths of vectors that may be absent, or one value for all."""
    _expect(record, **{name: (length,) for name in names if np.ndim(record.fields.get(name, 0))})


def _same(name: str, found: tuple[int, ...], wanted: tuple[int | None, ...]) -> None:
    pairs = zip(found, wanted, strict=False)
    if len(found) != len(wanted) or any(length not in (own, None) for own, length in pairs):
        shown = str(wanted).replace("None", "any")
        raise ValueError(f"{name} has shape {found}, but the rest of the model needs {shown}")


def _positions(record: Record, name: str, size: int) -> None:
    values = record[name]
    if values.dtype.kind not in "iu" or ((values < 0) | (values >= size)).any():
        raise ValueError(f"{record.kind}.{name} must hold positions below {size}")


def _estimate(fitted: Record, rows: int | None, cols: int) -> None:
    _expect(fitted["result"]["estimate"], U=(rows, None), Vt=(None, cols))


def _calibration(record: Record, components: int | None, columns: int | None) -> None:
    _expect(record, component_weights=(components,), column_scales=(columns,), quantiles=(None,))
    _optional(record, len(record["column_scales"]), "skews", "tested_variances")


def _row_ridge(record: Record, columns: int) -> None:
    rank = len(record["weights"])
    _expect(record, basis=(columns, rank), weights=(rank,), gains=(rank,))


def _posterior(record: Record, count: int, rank: int) -> None:
    _expect(record, moments=(count, (rank + 2) * (rank + 3) // 2), noise_weights=(count,))


def _factor_prior(record: Record, rank: int, widths: list[int]) -> None:
    size = rank + record["has_bias"]
    _expect(record, covariance=(size, size), intercept=(size,))
    groups = zip(record["slopes"], record["slope_covariances"], widths, strict=True)
    for slopes, covariance, width in groups:
        _same("factor_prior.slopes", slopes.shape, (width, size))
        _same("factor_prior.slope_covariances", covariance.shape, (size, size))


def _table_candidate(record: Record, columns: int) -> None:
    if record.kind == "factor_model":
        prior = record["row_prior"]
        rank = len(prior["intercept"]) - prior["has_bias"]
        _posterior(record["columns"], columns, rank)
        _factor_prior(prior, rank, [])
        return
    count = len(record["mixture"]["proportions"])
    _expect(record["mixture"], means=(count, columns), covariances=(count, columns, columns))
    if transform := record["transform"]:
        _same("normalising_transform.knots", (len(transform["knots"]),), (columns,))
        for knots, images in zip(transform["knots"], transform["images"], strict=True):
            _same("normalising_transform.images", images.shape, (len(knots),))


def _table(fitted: Record) -> None:
    table, count = fitted["model"], len(fitted["columns"])
    _positions(fitted, "columns", fitted["n_features"])
    _estimate(fitted, None, count)
    each = (count,)
    _expect(table["columns"], means=each, scales=each, counts=each, groups=each, limits=(2, count))
    _optional(table["columns"], count, "whole")
    model, varying = table["model"], int(np.count_nonzero(table["columns"]["scales"] > 0))
    _calibration(table["calibration"], 2, varying or None)
    if model.kind == "row_ridge":
        _row_ridge(model, varying)
        return
    _expect(model, weights=(len(model["candidates"]),))
    for fits in model["candidates"]:
        for fit in fits:
            _table_candidate(fit, varying)


def _fitted_side(record: Record, count: int, rank: int, others: int) -> None:
    pattern, groups = record["design"]["pattern"], record["design"]["components"]
    _posterior(record["posterior"], count, rank)
    _expect(pattern, projection=(others, len(groups[0]["mean"]) - 1))
    for group in groups:
        _expect(group, loadings=(len(group["mean"]), None))
    widths = [group["loadings"].shape[1] for group in groups if group["loadings"].size]
    _factor_prior(record["prior"], rank, widths)


def _log(fitted: Record) -> None:
    model, estimate = fitted["model"], fitted["result"]["estimate"]
    rows, cols = (len(model[side]["vocabulary"]["ids"]) for side in ("rows", "cols"))
    rank, inference, seen = model["rows"]["factors"].shape[1], model["inference"], model["seen"]
    for axis, each in (model["rows"], (rows + 1,)), (model["cols"], (cols + 1,)):
        _expect(axis, factors=(*each, rank), biases=each, counts=each, groups=each)
    _estimate(fitted, None, int(np.count_nonzero(model["cols"]["counts"])))
    _expect(seen, indptr=(rows + 2,), indices=(int(seen["indptr"][-1]),))
    _positions(seen, "indices", cols)
    _calibration(model["calibration"], 3 if inference.kind == "row_ridge" else 2, 1)
    if inference.kind == "row_ridge":
        _row_ridge(inference, cols)
    else:
        _fitted_side(inference["rows"], rows + 1, rank, estimate["Vt"].shape[1])
        _fitted_side(inference["cols"], cols + 1, rank, len(estimate["U"]))


def _tensor(fitted: Record) -> None:
    shape = tuple(map(len, fitted["tucker"]["factors"]))
    _expect(fitted["model"], values=shape, error_scales=shape)
    _calibration(fitted["model"]["calibration"], None, None)


def _multi_task(fitted: Record) -> None:
    tasks, features = np.shape(fitted["intercept"]), fitted["n_features"]
    _expect(fitted, coefficients=(*tasks, features))
    _estimate(fitted, features, tasks[0] if tasks else 1)


def _trace_regression(fitted: Record) -> None:
    rows, cols = fitted["coefficients"].shape
    _estimate(fitted, rows, cols)


_CHECKS = {
    "LowRankImputer": _table,
    "MatrixCompletion": _log,
    "TensorImputer": _tensor,
    "MultiTaskRegressor": _multi_task,
    "TraceRegressor": _trace_regression,
}
