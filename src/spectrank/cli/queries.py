"""`predict` and `recommend`: questions to a saved log."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import checks
from ..estimators.base import counted
from ..estimators.completion import MatrixCompletion
from ..estimators.ids import Vocabulary
from ..estimators.log.queries import UNSEEN
from ..files.arrays import check_arrays
from ..files.grid import Change
from ..files.models import read_model
from ..files.notation import Notation
from ..files.precision import Precision
from ..files.reading import Reading
from ..files.sheet import Sheet, loose, tidy
from ..files.source import Source
from ..files.writing import Rewrite, Target
from .job import Job
from .request import check_interval
from .roles import leading_columns, named_columns
from .summary import note_reading

_PREDICTION = "prediction"


def load_log(source: Source, unseen: str | None, device: str = "cpu") -> MatrixCompletion:
    if source.kind == "npz":
        check_arrays(source)
    model = read_model(io.BytesIO(source.data), source.name, device)
    if not isinstance(model, MatrixCompletion):
        raise ValueError(
            f"{source.name} holds a {type(model).__name__}; this needs a MatrixCompletion"
        )
    if unseen is not None:
        model.set_params(unseen=checks.choice("--unseen", unseen, UNSEEN))
    return model


def _known_as(item: Any, vocabulary: Vocabulary) -> Any:
    """A cell as the model's kind of id, since the fit may have read another format."""
    return item if item in vocabulary else vocabulary.from_text(tidy(str(item)))


def _ids(sheet: Sheet, column: int, vocabulary: Vocabulary) -> NDArray[Any]:
    as_text = all(isinstance(item, str) for item in vocabulary.ids)
    distinct, codes = sheet.ids(column, typed=not as_text)
    return np.array([_known_as(item, vocabulary) for item in distinct], object)[codes]


def _settled(sheet: Sheet, axes: list[tuple[int, Vocabulary]], titles: list[str]) -> Sheet:
    """Whether a first row of ids is a header shows in whether the model knows them."""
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


def _axes(model: MatrixCompletion) -> tuple[Vocabulary, Vocabulary]:
    return model.log_.rows.vocabulary, model.log_.cols.vocabulary


def _pair_columns(
    sheet: Sheet, model: MatrixCompletion, names: tuple[str, ...] | None
) -> tuple[Sheet, list[int]]:
    fitted = list(getattr(model, "feature_names_in_", ()))
    if names is None and fitted and sheet.has_header and all(map(sheet.find, fitted)):
        names = tuple(fitted)
    if names and sheet.has_header and not all(map(str.isdecimal, names)):
        return sheet, named_columns(sheet, names)
    roles = ["row id", "column id"]
    columns = named_columns(sheet, names) if names else leading_columns(sheet, roles)[:2]
    return _settled(sheet, list(zip(columns, _axes(model), strict=True)), fitted), columns


def _pairs(sheet: Sheet, columns: list[int], model: MatrixCompletion) -> NDArray[Any]:
    return np.column_stack([_ids(sheet, *each) for each in zip(columns, _axes(model), strict=True)])


def predict_pairs(
    job: Job,
    model: MatrixCompletion,
    source: Source,
    reading: Reading,
    output: Path,
    names: tuple[str, ...] | None,
    level: float | None,
) -> None:
    check_interval(level)
    with job.timing("read"):
        sheet, columns = _pair_columns(Sheet.read(source, reading), model, names)
        titles = [_PREDICTION, *(("low", "high") if level else ())]
        for title in filter(sheet.names.__contains__, titles):
            raise ValueError(f"{source.name} already has a {title!r} column; rename or remove it")
        rewrite = Rewrite(sheet, output, {})
        pairs = _pairs(sheet, columns, model)
    with job.timing("predict"):
        answers = [model.predict(pairs), *(model.predict_interval(pairs, level) if level else ())]
    with job.timing("write"):
        decimal = reading.decimal or ("," if sheet.decimal_marks == {","} else ".")
        exact, every = Precision(Notation(decimal)), np.arange(len(sheet))
        content = rewrite.content(
            [
                Change(len(sheet.names) + k, every, values, exact, title)
                for k, (title, values) in enumerate(zip(titles, answers, strict=True))
            ]
        )
    job.write(output, content)
    note_reading(job, sheet)
    row, col = (sheet.names[at] for at in columns)
    job.lines.append(f"predicted {counted(len(sheet), 'pair')} of {row!r} and {col!r}")
    job.facts |= {"columns": [row, col], "predicted": len(sheet)}


def _listed_ids(job: Job, path: Path, reading: Reading, name: str, axis: Vocabulary) -> list[Any]:
    """The distinct ids in the column called `name`, or else in the first."""
    sheet = Sheet.read(job.read(path), reading)
    at = (sheet.find(name) or leading_columns(sheet, ["id"]))[0]
    note_reading(job, sheet := _settled(sheet, [(at, axis)], [name]))
    return list(dict.fromkeys(_ids(sheet, at, axis)))


def _id_column(ids: list[Any]) -> Any:
    """In their own type, if they share one."""
    small = all(not isinstance(item, int) or abs(item) < 2**63 for item in ids)
    if len(set(map(type, ids))) == 1 and small:
        return pa.array(ids)
    return pa.array(map(str, ids), pa.string())


class Lists(NamedTuple):
    """Files of the rows to serve, the columns to choose among, and more pairs to count as seen."""

    rows: Path | None
    candidates: Path | None
    seen: list[Path]
    pair_columns: tuple[str, str] | None


def _seen_pairs(
    job: Job, model: MatrixCompletion, reading: Reading, lists: Lists, rows: list[Any]
) -> NDArray[Any]:
    """Those of `rows` alone, so that the log may be larger than the memory."""
    wanted, kept = set(rows), []
    for path in lists.seen:
        sheet = Sheet.read(job.read(path), reading)
        if len(sheet) or not sheet.grid.names:
            pairs = _pairs(*_pair_columns(sheet, model, lists.pair_columns), model)
            kept.append(pairs[np.fromiter(map(wanted.__contains__, pairs[:, 0]), bool, len(pairs))])
    pairs = np.vstack([np.empty((0, 2), object), *kept])
    files = counted(len(lists.seen), "file")
    job.lines.append(f"found {counted(len(pairs), 'seen pair')} of these rows in {files}")
    return pairs


def recommend_columns(
    job: Job,
    model: MatrixCompletion,
    reading: Reading,
    output: Path,
    n: int,
    lists: Lists,
    exclude_seen: bool,
) -> None:
    if lists.pair_columns and not lists.seen:
        raise ValueError("--columns names the columns of --seen, which was not given")
    if lists.seen and not exclude_seen:
        raise ValueError("--seen has no effect with --include-seen; pass one of them")
    if exclude_seen and not (lists.seen or model.log_.seen.complete):
        raise ValueError(
            "the model was fitted on a cluster, so it does not hold the seen cells; pass the log "
            "as --seen, or pass --include-seen"
        )
    target, names = Target(output), list(getattr(model, "feature_names_in_", ("row", "column")))
    rows, candidates = (
        axis.ids if path is None else _listed_ids(job, path, reading, name, axis)
        for path, name, axis in zip(lists[:2], names, _axes(model), strict=True)
    )
    seen = _seen_pairs(job, model, reading, lists, rows) if lists.seen else None
    rankings = model.recommend(rows, n, candidates=candidates, exclude_seen=exclude_seen, seen=seen)
    lengths = [len(ranking) for ranking in rankings]
    owners = np.repeat(np.arange(len(rows)), lengths)
    columns = [
        _id_column(rows).take(owners),
        _id_column([item for ranking in rankings for item in ranking]),
        pa.array([place + 1 for length in lengths for place in range(length)], pa.int64()),
        pa.array(np.concatenate([np.empty(0), *(ranking.scores for ranking in rankings)])),
    ]
    titles = [*names, "rank", _PREDICTION]
    job.write(output, target.new_table(titles, columns, reading.header is not False))
    served = f"{counted(len(rows), 'id')} in {names[0]!r}"
    job.lines.append(f"wrote {counted(len(owners), 'recommendation')} for {served}")
    job.facts["recommendations"] = len(owners)
