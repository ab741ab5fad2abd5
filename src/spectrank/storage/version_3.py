"""The step to version 3 of the saved format, which gave the models of tables and logs new parts.

Records are migrated innermost first, so each function sees its fields in their new form. Fields
that version 1 lacked are absent from its records.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .records import Record

_OPEN = np.array([[-np.inf], [np.inf]])
_FLOOR_SHARES = {"amount": 1e-6, "count": 0.0}  # Of a column's least value.


def _record(kind: str, **fields: Any) -> Record:
    return Record(kind, fields)


def _without(record: Record, *names: str) -> dict[str, Any]:
    return {name: value for name, value in record.fields.items() if name not in names}


def _mixture_model(old: Record) -> Record:
    model = Record("mixture_model", _without(old, "transform"))
    transform = old["transform"]
    return _record("transformed", marginal=transform, model=model) if transform else model


def _designed_model(old: Record) -> Record:
    model: Record = old["model"]
    if scores := old["design"]["level_scores"]:
        model = _record("with_levels", scores=scores, model=model)
    if log_scale := old["design"]["log_scale"]:
        model = _record("transformed", marginal=log_scale, model=model)
    return model


def _ensemble(old: Record) -> Record:
    members = [_record("average", fits=fits) for fits in old["candidates"]]
    origins = old.fields.get("origins", np.nan)
    guard = old.fields.get("guard")
    weights = old["weights"][:, None]
    stack = _record("stack", members=members, weights=weights, guard=guard, origins=origins)
    if forests := old.fields.get("forests"):
        return _record("forest_correction", model=stack, origins=origins, **forests.fields)
    return stack


def _censoring(old: Record) -> Record:
    return Record("censoring", _without(old, "fingerprint"))


def _notes(old: Record) -> Record:
    return _record("cell_notes", fingerprint=None, notes=old["rows"], hashes=old["hashes"])


def _fitted_weights(old: Record) -> Record:
    return _record("weight_scale", units=old["units"], least=old["least"], notes=_notes(old))


def _fitted_limits(old: Record) -> Record:
    by_column = np.repeat(_OPEN, old["rows"].shape[1] // 2, axis=1)
    return _record("kept_limits", by_column=by_column, are_low=old["are_low"], notes=_notes(old))


def _number_model(old: Record) -> Record:
    """The kinds' floors and the ends of the scales, which the columns held, become rules."""
    summary = old["columns"]
    width = len(summary["means"])
    least = np.full(width, summary.fields.get("least", 0.0))
    whole = np.full(width, summary.fields.get("whole", False))
    kinds = list(summary.fields.get("kinds") or [_record("number")] * width)
    floors = np.array([_FLOOR_SHARES.get(kind.kind, np.nan) for kind in kinds]) * least
    floors[np.isnan(floors)] = -np.inf
    fences = np.array([np.where(floors >= 0, 0, -np.inf), np.full(width, np.inf)])
    loss = old.fields.get("loss", _record("squared"))
    return _record(
        "number_model",
        columns=Record(
            summary.kind, _without(summary, "limits", "kinds") | {"least": least, "whole": whole}
        ),
        kinds=kinds,
        model=old["model"],
        calibration=old["calibration"],
        origins=old["model"].fields.get("origins", np.nan),
        loss=loss,
        is_discrete=np.full(width, loss.kind in ("logistic", "poisson", "negative_binomial")),
        rules=[
            _record("floors", floors=floors, least=least, fences=fences),
            _record("scale_ends", ends=summary["limits"]),
            _record("bounds"),
        ],
    )


def _table_model(old: Record) -> Record:
    field = old.fields.get
    numbers = _number_model(old)
    rules = []
    if sums := field("relations"):
        is_whole = numbers["columns"]["whole"][sums["columns"]]
        ceilings = np.full(len(is_whole), np.inf)
        rules.append(_record("sums", ceilings=ceilings, is_whole=is_whole, **sums.fields))
    none = _record("categories", positions=np.empty(0, int), kinds=[], classifiers=[])
    categories = field("categories", none)
    levels = None
    if categories["classifiers"]:
        levels = Record("level_model", _without(categories, "positions", "kinds"))
    intake = _record(
        "intake",
        positions=categories["positions"],
        categories=categories["kinds"],
        screen=field("screen"),
        weights=field("weights"),
        limits=field("limits"),
    )
    model = _record(
        "whole_model", numbers=numbers, censored=field("censoring"), rules=rules, levels=levels
    )
    nothing = _record(
        "suspects", cells=np.empty((0, 2), int), values=np.empty(0), expected=np.empty(0)
    )
    return _record("fitted_table", intake=intake, model=model, suspects=field("suspects", nothing))


def _imputer(old: Record) -> Record:
    """A model in time, which stood beside the table's, now wraps the model of a row."""
    if "model" not in old.fields:  # It was pickled before any fit.
        return old
    model = old["model"]["model"]
    numbers = model["numbers"]
    dynamics = old.fields.get("dynamics")
    if dynamics:
        numbers.fields["model"] = _record(
            "in_time",
            by_row=numbers["model"],
            series=dynamics["models"],
            is_across=bool(old["schedule"]["across"]),
            **_without(dynamics, "models"),
        )
    if "schedule" in old.fields:
        centres = numbers["columns"]["means"]
        model["rules"].append(_record("bridges", centres=centres, spans_all=not dynamics))
    return Record(old.kind, _without(old, "model", "dynamics") | {"table": old["model"]})


def _multitask(record: Record) -> Record:
    return Record(record.kind, record.fields | {"tasks": None, "errors": None})


def _ranking_model(old: Record) -> Record:
    """Each cell's strength becomes one event's grade."""
    strengths = old["strengths"]
    grades = np.add(strengths > 0, strengths == 1, dtype=np.int8)
    history = _record("history", seen=old["seen"], width=len(old["popularity"]), grades=grades)
    wanted = 2 if old["grading"]["floor"] == -np.inf else 1
    scorer = _record("scorer", settings=old["settings"], wanted=wanted, filter=old["filter"])
    kept = _without(old, "seen", "strengths", "settings", "filter")
    return _record(old.kind, history=history, scorer=scorer, **kept)


def _ranker(old: Record) -> Record:
    return Record(old.kind, old.fields | {"time_gain": None}) if "model" in old.fields else old


_CHANGES: dict[str, Callable[[Record], Record]] = {
    "mixture_model": _mixture_model,
    "designed_model": _designed_model,
    "ensemble": _ensemble,
    "censoring": _censoring,
    "fitted_weights": _fitted_weights,
    "fitted_limits": _fitted_limits,
    "table_model": _table_model,
    "ranking_model": _ranking_model,
    "Ranker": _ranker,
    "LowRankImputer": _imputer,
    "TimeSeriesImputer": _imputer,
    "MultiTaskRegressor": _multitask,
}


def from_version_2(record: Record) -> Record:
    """Return a record of version 2 as one of version 3. Most kinds are the same in both."""
    return _CHANGES.get(record.kind, lambda same: same)(record)
