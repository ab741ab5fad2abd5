"""The stored names of what a table's kinds of column and its constraints add, and their shapes."""

from itertools import pairwise

import numpy as np

from ...storage.records import Record
from .shapes import check_mixture, check_transform, expect, expect_positions, expect_same


def level_counts(table: Record) -> list[int]:
    """Return the number of levels in each of a table model's categories."""
    categories = table.fields.get("categories")
    return [len(kind["levels"]) for kind in categories["kinds"]] if categories else []


def _score_widths(record: Record, levels: list[int]) -> dict[int, int]:
    expect_positions(record, "categories", len(levels))
    pairs = list(zip(record["categories"].tolist(), record["scores"], strict=True))
    for at, scores in pairs:
        expect_same("level_scores.scores", scores.shape, (levels[at], None))
    return {at: scores.shape[1] for at, scores in pairs}


def check_log_scale(record: Record, columns: int) -> None:
    expect(record, origins=(columns,))
    count = int(np.count_nonzero(~np.isnan(record["origins"])))
    expect(record, means=(count,), scales=(count,), ranges=(2, count))


def design_width(record: Record, columns: int, levels: list[int]) -> int:
    """Check a design, and return the number of columns that its model sees."""
    if scale := record["log_scale"]:
        check_log_scale(scale, columns)
    scores = record["level_scores"]
    return columns + (sum(_score_widths(scores, levels).values()) if scores else 0)


def _features(record: Record, columns: int, levels: list[int]) -> tuple[int, dict[int, int]]:
    """Return the width of the features' design, and that of each category's scores in it."""
    expect_positions(record, "columns", columns)
    expect_positions(record, "uncoded", len(levels))
    expect(record, loadings=(columns, None))
    check_transform(record["transform"], len(record["columns"]))
    widths = _score_widths(record["level_scores"], levels)
    width = len(record["columns"]) + record["loadings"].shape[1] + sum(widths.values())
    check_mixture(record["gaussian"], width)
    return width, widths


def _forest(record: Record, features: int, classes: int) -> None:
    """Check that every path down every tree stays within its arrays."""
    nodes, starts, targets = record["nodes"], record["starts"], record["targets"]
    expect(record, nodes=(starts[-1], 3), thresholds=(len(nodes),), targets=(len(starts) - 1, None))
    if classes:
        expect_positions(record, "targets", classes)
    is_sound = record["classes"] == classes and starts[0] == 0 and (np.diff(starts) > 0).all()
    for first, last in pairwise(starts):
        feature, middle, left = nodes[first:last].T
        is_within = (left > np.arange(last - first)) & (left < last - first - 1)
        is_within &= (feature < features) & (middle > 0) & (middle < targets.shape[1])
        is_sound &= (is_within | (feature < 0)).all()
    if not is_sound:
        raise ValueError("forest.nodes do not make trees that suit the rest of the model")


def check_column_forests(record: Record, columns: int, levels: list[int]) -> None:
    width = _features(record["features"], columns, levels)[0] + len(record["features"]["uncoded"])
    expect_positions(record, "columns", columns)
    expect(record, columns=(len(record["forests"]),), weights=(len(record["forests"]),))
    for forest in record["forests"]:
        _forest(forest, width, 0)


def _categories(record: Record, columns: int, levels: list[int], size: int) -> None:
    expect_positions(record, "positions", size)
    expect(record, positions=(len(levels),))
    if not record["classifiers"]:
        return
    expect_same("categories.classifiers", (len(record["classifiers"]),), (len(levels),))
    width, widths = _features(record["features"], columns, levels)
    for at, classifier in enumerate(record["classifiers"]):
        expect(classifier, counts=(levels[at],), classes=(levels[at],))
        expect_positions(classifier, "classes", levels[at])
        own, classes = width - widths.get(at, 0), int(classifier["classes"].max()) + 1
        members = 1 + len(classifier["regressions"])
        for regression in filter(None, [*classifier["regressions"], classifier["unshrunk"]]):
            expect(regression, coefficients=(own + 1, classes), roots=(classes, own + 1, None))
        if forest := classifier["forest"]:
            _forest(forest, own + int(np.sum(record["features"]["uncoded"] != at)), classes)
            members += len(forest["leaf_sizes"])
        expect(classifier, weights=(members,))


def check_kinds_and_constraints(table: Record, columns: int, varying: int, size: int) -> None:
    """Check a table model of so many numeric `columns`, among `size` in all."""
    each, levels = (columns,), level_counts(table)
    if kinds := table["columns"].fields.get("kinds"):
        expect_same("column_summary.kinds", (len(kinds),), each)
    if categories := table.fields.get("categories"):
        _categories(categories, varying, levels, size)
    if limits := table.fields.get("limits"):
        expect(limits, rows=(len(limits["hashes"]), 2 * columns))
    if extent := table.fields.get("extent"):
        expect(extent, ends=(2, columns), fences=(2, columns), is_unsigned=each)
    if markers := table.fields.get("markers"):
        expect_positions(markers, "columns", columns)
        expect(markers, values=(len(markers["columns"]),), spans=(2, columns))
    if relations := table.fields.get("relations"):
        expect_positions(relations, "columns", columns)
        sums, used = len(relations["totals"]), len(relations["columns"])
        expect(relations, signs=(sums, used), tolerances=(sums,), scales=(used,), floors=(used,))
    if censoring := table.fields.get("censoring"):
        expect(censoring, middles=(2, columns), floors=each, counts=each)
        expect(censoring["scale"], is_log=each, means=each, scales=each)
        width = int(np.count_nonzero(censoring["scale"]["scales"] > 0))
        width += sum(_score_widths(censoring["level_scores"], levels).values())
        expect(censoring["factors"], means=(width,), loadings=(width, None), noise=(width,))
        if soft := censoring["factors"]["soft_limit"]:
            expect(soft, limits=(width,))
