"""A saved log, and a sheet's ids in the form in which that model knows them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import checks
from ...checks import Array
from ...estimators.log.base import UNSEEN
from ...estimators.log.completion import MatrixCompletion
from ...estimators.ranking.ranker import Ranker
from ...files.models import read_source
from ...files.sheet import Sheet
from ...files.source import Source
from ...tables.ids import Vocabulary
from ...tables.text.spellings import loose, tidy
from .log_roles import leading_columns, named_columns

LogModel = MatrixCompletion | Ranker


def load_log(source: Source, unseen: str | None, device: str = "cpu") -> LogModel:
    model = read_source(source, device)[0]
    if not isinstance(model, LogModel):
        raise ValueError(
            f"{source.name} holds a {type(model).__name__}; this needs a MatrixCompletion or a "
            "Ranker"
        )
    if unseen is not None:
        model.set_params(unseen=checks.choice("--unseen", unseen, UNSEEN))
    return model


def _known_as(item: Any, vocabulary: Vocabulary) -> Any:
    """Return a cell as the model's kind of id, since the fit may have read another format."""
    return item if item in vocabulary else vocabulary.from_text(tidy(str(item)))


def known_ids(sheet: Sheet, column: int, vocabulary: Vocabulary) -> Array:
    as_text = all(isinstance(item, str) for item in vocabulary.ids)
    distinct, codes = sheet.ids(column, typed=not as_text)
    return np.array([_known_as(item, vocabulary) for item in distinct], object)[codes]


def with_header_settled(
    sheet: Sheet, axes: list[tuple[int, Vocabulary]], titles: list[str]
) -> Sheet:
    """Decide whether a first row of ids is a header, by whether the model knows them."""
    if sheet.reading.header is not None or sheet.grid.names or not (len(sheet) or sheet.has_header):
        return sheet
    firsts = [sheet.names[at] if sheet.has_header else sheet.cell(0, at) for at, _ in axes]
    known = any(
        _known_as(first, axis) in axis for first, (_, axis) in zip(firsts, axes, strict=True)
    )
    titled = bool({*map(loose, firsts)} & {*map(loose, titles)})
    if sheet.has_header and known and not titled:
        return Sheet.of(sheet.source, replace(sheet.reading, header=False), sheet.grid)
    if not sheet.has_header and titled and not known:
        return Sheet.of(sheet.source, replace(sheet.reading, header=True), sheet.grid)
    return sheet


def pair_columns(
    sheet: Sheet, model: LogModel, names: tuple[str, ...] | None
) -> tuple[Sheet, list[int]]:
    fitted = list(getattr(model, "feature_names_in_", ()))
    if names is None and fitted and sheet.has_header and all(map(sheet.find, fitted)):
        names = tuple(fitted)
    if names and sheet.has_header and not all(map(str.isdecimal, names)):
        return sheet, named_columns(sheet, names)
    roles = ["row id", "column id"]
    columns = named_columns(sheet, names) if names else leading_columns(sheet, roles)[:2]
    axes = list(zip(columns, model._model.vocabularies, strict=True))
    return with_header_settled(sheet, axes, fitted), columns


def read_pairs(sheet: Sheet, columns: list[int], model: LogModel) -> Array:
    return np.column_stack(list(map(partial(known_ids, sheet), columns, model._model.vocabularies)))
