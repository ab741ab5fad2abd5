"""The stored names of a table's model, and the shapes that its arrays must have."""

import numpy as np

from ...storage.records import Record, Stored
from ..table.imputer import LowRankImputer
from . import mixed
from .common import MATRIX_FIT
from .shapes import (
    Check,
    check_calibration,
    check_estimate,
    check_factor_prior,
    check_mixture,
    check_posterior,
    check_row_ridge,
    check_suspects,
    check_transform,
    expect,
    expect_optional,
    expect_positions,
)

TABLE_FIT = MATRIX_FIT | {"columns": "columns_", "model": "filler_"}
ESTIMATORS: dict[str, Stored] = {"LowRankImputer": Stored(LowRankImputer, **TABLE_FIT)}


def _table_candidate(record: Record, columns: int, levels: list[int]) -> None:
    if record.kind == "designed_model":
        record, columns = record["model"], mixed.design_width(record["design"], columns, levels)
    if record.kind == "linked_factors":
        expect(record["link"], means=(columns,), scales=(columns,))
    if record.kind in ("factor_model", "linked_factors"):
        prior = record["row_prior"]
        rank = len(prior["intercept"]) - prior["has_bias"]
        check_posterior(record["columns"], columns, rank)
        check_factor_prior(prior, rank, [])
        return
    check_mixture(record["mixture"], columns)
    if transform := record["transform"]:
        check_transform(transform, columns)


def check_table(fitted: Record, components: int = 2) -> None:
    """Check a table's model, whose intervals rest on so many `components` of variance."""
    table, count = fitted["model"], len(fitted["columns"])
    expect_positions(fitted, "columns", fitted["n_features"])
    check_estimate(fitted, None, count)
    each = (count,)
    expect(table["columns"], means=each, scales=each, counts=each, groups=each, limits=(2, count))
    expect_optional(table["columns"], count, "whole", "least")
    model, varying = table["model"], int(np.count_nonzero(table["columns"]["scales"] > 0))
    check_calibration(table["calibration"], components, varying or None)
    check_suspects(table, None, count)
    mixed.check_kinds_and_constraints(table, count, varying, fitted["n_features"])
    if weights := table.fields.get("weights"):
        expect(weights, units=(3, count), least=each, rows=(len(weights["hashes"]), count))
    if screen := table.fields.get("screen"):
        expect(screen, ranges=(2, count))
        if detector := screen["detector"]:
            expect(
                detector, means=each, units=each, loadings=(count, None), noise=each, scales=each
            )
    if model.kind == "linked_ridge":
        expect(model["link"], means=(varying,), scales=(varying,))
        expect(model, offsets=(varying,))
        model = model["ridge"]
    if model.kind == "row_ridge":
        check_row_ridge(model, varying)
        return
    expect(model, weights=(len(model["candidates"]),))
    expect_optional(model, varying, "origins", "shares")
    levels, fits = mixed.level_counts(table), [fit for each in model["candidates"] for fit in each]
    for fit in filter(None, [*fits, model.fields.get("guard")]):
        _table_candidate(fit, varying, levels)
    if forests := model.fields.get("forests"):
        mixed.check_column_forests(forests, varying, levels)


CHECKS: dict[str, Check] = {"LowRankImputer": check_table}
